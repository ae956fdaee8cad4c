"""What it costs to read the counts, and to keep the daemon running."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import interleave, report
from bench.rivals import SOFTWARE, grow, perf_reading, work_in_each
from harness import Cgroup, Daemon, cpu_ns, resident_bytes

MB = 1e6


def daemon_cpu_ms(daemon: Daemon, read: Callable[[], object], pause: float = 0.1) -> float:
    """Reads come a while apart, as perf's do, so that the processor's caches are no warmer."""
    def once() -> int:
        time.sleep(pause)
        before = cpu_ns(daemon.pid)
        read()
        time.sleep(0.005)
        return cpu_ns(daemon.pid) - before

    return statistics.median(once() for _ in range(5)) / 1e6


def read_all(daemon: Daemon) -> None:
    with daemon.connect() as connection:
        connection.send("GetCounts")
        connection.receive_bytes()


def compare_reads(top: Cgroup, leaves: list[Cgroup], count: int) -> None:
    memory = {}

    def perfd() -> float:
        with Daemon("--events", SOFTWARE) as daemon:
            work_in_each(leaves)
            cost = daemon_cpu_ms(daemon, partial(read_all, daemon))
            memory["perfd"] = resident_bytes(daemon.pid) / MB
            return cost

    def perf() -> float:
        with perf_reading(top, 100 + count // 25) as (pid, next_read):
            work_in_each(leaves)
            next_read()
            before = cpu_ns(pid)
            for _ in range(3):
                next_read()
            memory["perf"] = resident_bytes(pid) / MB
            return (cpu_ns(pid) - before) / 3e6

    cost = interleave({"perfd": perfd, "perf": perf}, 3)
    report(f"daemon CPU for one full JSON read, {count:,} cgroups", "ms", cost["perfd"], cost["perf"], "0.1")
    report(f"resident memory, {count:,} cgroups", "MB", memory["perfd"], memory["perf"], "0.167" * (count == 1000))


def compare_starts(top: Cgroup) -> None:
    def perfd() -> float:
        start = time.monotonic()
        with Daemon() as daemon:
            read_all(daemon)
            return time.monotonic() - start

    def perf() -> float:
        start = time.monotonic()
        with perf_reading(top, 50) as (_, next_read):
            next_read()
            return time.monotonic() - start - 0.05

    cost = interleave({"perfd": perfd, "perf": perf}, 3)
    report("start to first answer, 10,000 cgroups", "s", cost["perfd"], cost["perf"], "0.333")


def map_megabytes(events: str, n_cpus: int) -> float:
    """What the kernel charges for the daemon's maps, with those that grow with CPUs scaled up."""
    with Daemon("--events", events) as daemon:
        infos = [path.read_text().split() for path in Path(f"/proc/{daemon.pid}/fdinfo").iterdir()]
        ids = {int(words[words.index("map_id:") + 1]) for words in infos if "map_id:" in words}
        maps = [m for m in json.loads(subprocess.check_output(["bpftool", "-j", "map"])) if m["id"] in ids]
    here = next(m["max_entries"] for m in maps if m["name"] == "cpus")
    return float(sum(m["bytes_memlock"] * (n_cpus / here if m["name"] in ("cpus", "perf_events") else 1)
                     for m in maps) / MB)


def report_idle() -> None:
    with Daemon() as daemon:
        time.sleep(2)
        before, seconds = cpu_ns(daemon.pid), 21
        time.sleep(seconds)
        report("an idle daemon, 1,000 cgroups", "% CPU", (cpu_ns(daemon.pid) - before) / seconds / 1e7, target="0.05")


def run() -> None:
    for count in (1000, 10_000):
        with Cgroup.private() as top:
            compare_reads(top, grow(top, count), count)
            if count == 1000:
                report_idle()
                continue
            compare_starts(top)
            report("maps for 10,000 cgroups, 256 CPUs, 8 software events", "MB",
                   map_megabytes(f"cpu-time,{SOFTWARE},alignment-faults", 256), target="32")
            if os.path.exists("/sys/bus/event_source/devices/msr"):
                report("  the same, 8 PMU events", "MB",
                       map_megabytes(",".join(f"msr/tsc,name=tsc{i}/" for i in range(8)), 256), target="32")
