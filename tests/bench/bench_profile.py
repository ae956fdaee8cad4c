"""perfctl profile beside perf record with DWARF call graphs and perf script, and what continuous profiling costs."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import report
from bench.rivals import grow
from harness import Cgroup, Daemon, Json, cpu_ns, wait_for
from profiling import UNFINISHED, Folded, inside, parsers, real_programs

TENTHS = 20
BUSY_S = 20
CHURN = "while :; do ls -l /usr/lib; sqlite3 :memory: 'select 1'; /usr/bin/python3 -Sc pass; date | xz; done"


def status(daemon: Daemon) -> Json:
    result: Json = daemon.call("GetStatus")["features"]["profile"]
    return result


def ours(daemon: Daemon, tools: Cgroup, hz: int, workload: str, folder: Path) -> tuple[float, int, Folded]:
    """CPU ms of perfd, its parser, perfctl and the BPF program, and bytes written."""
    before = tools.usage_ns()
    command = daemon.ctl_command("profile", "-v", "-F", hz, "-e", "cpu-clock", "-o", folder / "out.folded", "--")
    said = tools.run(*command, *shlex.split(workload), capture_output=True, text=True).stderr
    kernel_ms, = re.findall(r"([\d.]+) ms in the kernel", said)
    text = (folder / "out.folded").read_text()
    return (tools.usage_ns() - before) / 1e6 + float(kernel_ms), len(text), Folded(text)


def perfs(tools: Cgroup, hz: int, workload: str, folder: Path, lean: bool) -> tuple[float, int]:
    """The same for perf, but without its time in the timer's interrupt, or the output of perf script."""
    before = tools.usage_ns()
    perf = ("perf", "--buildid-dir", folder / "ids")
    tools.run(*perf, "record", "-F", hz, "-e", "cpu-clock", "--call-graph", "dwarf", "-o", folder / "perf.data",
              *(("-BN", "--no-bpf-event") if lean else ()), "--", *shlex.split(workload), capture_output=True)
    tools.run(*perf, "script", "-i", folder / "perf.data", *(("--no-inline",) if lean else ()),
              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return (tools.usage_ns() - before) / 1e6, (folder / "perf.data").stat().st_size


def on_demand(top: Cgroup) -> None:
    tools, work = top.child("tools"), top.child("work")
    with Daemon(preexec_fn=tools.add) as daemon, tempfile.TemporaryDirectory() as folder:
        idle = daemon.resident_bytes()
        for name, command in real_programs(TENTHS).items():
            for hz in (99, 999):
                cpu_ms, size, stacks = ours(daemon, tools, hz, inside(work, *command), Path(folder))
                peer_ms, peer_size = perfs(tools, hz, inside(work, *command), Path(folder), lean=False)
                title = f"profile {name}, {stacks.total()} samples at {hz} Hz"
                report(f"{title}: CPU", "ms", cpu_ms, peer_ms, "0.2")
                report(f"{title}: written", "kB", size / 1e3, peer_size / 1e3, "0.05")
            lean_ms, _ = perfs(tools, hz, inside(work, *command), Path(folder), lean=True)
            report(f"{title}: CPU, perf without ids or inlines", "ms", cpu_ms, lean_ms)
            report(f"{title}: whole stacks", "%", 100 - 100 * stacks.share(UNFINISHED), target="99")
        report("perfd's memory after those profiles, beside before", "MB", daemon.resident_bytes() / 1e6, idle / 1e6)


def among_cgroups(top: Cgroup) -> None:
    for count in (10, 1000, 10000):
        with top.child("many") as many, Daemon() as daemon:
            grow(many, count)
            unit = many.child(f"{top.folder.name}.service").folder.name
            start = time.perf_counter()
            daemon.ctl("profile", "-d", "1ms", unit)
            report(f"profile -d 1ms UNIT among {count} cgroups", "ms", (time.perf_counter() - start) * 1000)


def memory_mb(daemon: Daemon) -> float:
    """All of perfd: its own pages, its parser's, and its BPF maps."""
    areas = "".join(Path(f"/proc/{pid}/smaps").read_text() for pid in (daemon.pid, *parsers(daemon)))
    pages = sum(int(size) * 1024 for name, size in re.findall(r"(.*)\nSize:.*\n.*\n.*\nRss:\s+(\d+)", areas)
                if "bpf-map" not in name)
    maps = {}
    for info in Path(f"/proc/{daemon.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            maps.update({key: int(size) for size, key in re.findall(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)",
                                                                    info.read_text())})
    return (pages + sum(maps.values())) / 1e6


@contextlib.contextmanager
def continuously(top: Cgroup, settings: str, *command: str) -> Iterator[Daemon]:
    """Profiles a command that runs once for each CPU."""
    with (top.child("busy") as busy,
          Daemon(config=f"[Profile]\nCgroups={busy.path}\n{settings}", preexec_fn=top.child("tools").add) as daemon):
        wait_for(lambda: bool(status(daemon)["sampling"]), "sampling to begin")
        processes = [busy.spawn(*command, stdout=subprocess.DEVNULL) for _ in os.sched_getaffinity(0)]
        yield daemon
    for process in processes:
        process.wait()


def continuous_cost(top: Cgroup, name: str, *command: str) -> None:
    def used() -> tuple[int, int]:
        cost = top.child("tools").usage_ns() + status(daemon)["kernelNs"] - cpu_ns(only_counting.pid)
        return cost, top.child("busy").usage_ns()

    with Daemon() as only_counting, continuously(top, "", *command) as daemon:
        # Most tables are made in the first seconds.
        time.sleep(2)
        before = used()
        time.sleep(BUSY_S)
        cost, work = (now - then for now, then in zip(used(), before))
        report(f"continuous profile of {name}: CPU beyond counting", "%", 100 * cost / work, target="0.5")
        report(f"continuous profile of {name}: all memory", "MB", memory_mb(daemon), target="64")


def an_hour(top: Cgroup) -> None:
    """A hundred times as many slices a second, so 36 s fill the window as an hour does."""
    with continuously(top, "Frequency=1000\nInterval=100ms\nMaxAge=36s", "sh", "-c", CHURN) as daemon:
        for minutes in (20, 40, 60):
            time.sleep(12)
            report(f"short-lived processes, {status(daemon)['samples']} samples, as after {minutes} min: all memory",
                   "MB", memory_mb(daemon), target="64")
        start = time.perf_counter()
        stacks = Folded(daemon.ctl("profile", "--since", "1h", "--format=folded").stdout)
        report("profile --since, that whole window", "ms", (time.perf_counter() - start) * 1000)
        report("short-lived processes: whole stacks", "%", 100 - 100 * stacks.share(UNFINISHED))


def run() -> None:
    with Cgroup.private() as top:
        on_demand(top)
        among_cgroups(top)
        continuous_cost(top, "python3", *real_programs(10000)["python3"])
        an_hour(top)
