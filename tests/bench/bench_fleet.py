"""What a scrape costs the daemon, beside a read by perf's BPF counters; and what it costs Prometheus."""

import contextlib
import re
import resource
import statistics
import subprocess
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import interleave, report
from bench.rivals import SOFTWARE, grow, perf_reading, work_in_each
from harness import PERFCTL, Cgroup, Daemon, cpu_ns, wait_for
from scraping import LISTEN, address_of, backfill, fetch, prometheus

TEN_EVENTS = f"cpu-time,{SOFTWARE},task-clock,cgroup-switches,runqueue-wait"
SCRAPE_INTERVAL_S = 15


@contextlib.contextmanager
def supervisor() -> Iterator[str]:
    """A socket that swallows notifications. Under systemd, a scrape also pays for keeping its series."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "notify")
        with subprocess.Popen(["socat", "-u", f"UNIX-RECV:{path}", "/dev/null"]) as reader:
            try:
                wait_for(path.exists, "socat")
                yield str(path)
            finally:
                reader.kill()


@contextlib.contextmanager
def host(count: int, shape: str = "usual", config: str = "") -> Iterator[tuple[Daemon, Cgroup, list[Cgroup]]]:
    with Cgroup.private() as top, supervisor() as notify:
        cgroups = grow(top, count, shape)
        with Daemon(*LISTEN, config=f"[Counting]\nEvents={TEN_EVENTS}\nInclude={top.path}\n{config}",
                    env={"NOTIFY_SOCKET": notify}) as daemon:
            work_in_each(cgroups)
            yield daemon, top, cgroups


def cpu_ms(pid: int, action: Callable[[], object]) -> float:
    before = cpu_ns(pid)
    action()
    return (cpu_ns(pid) - before) / 1e6


def scrape(address: str, coding: str = "gzip") -> bytes:
    return fetch(address, "/metrics", Accept_Encoding=coding)[1]


def scrape_ms(daemon: Daemon, coding: str) -> float:
    address = address_of(daemon)
    time.sleep(0.11)  # or it would share the last one's snapshot
    return cpu_ms(daemon.pid, lambda: scrape(address, coding))


def scrapes(daemon: Daemon, top: Cgroup, count: int) -> None:
    with perf_reading(top, 300) as (perf, next_read):
        next_read()
        took = interleave({"plain": lambda: scrape_ms(daemon, "identity"), "gzip": lambda: scrape_ms(daemon, "gzip")})
        next_read()
        peer = statistics.median(cpu_ms(perf, next_read) for _ in range(3)) * 10 / 6
    report(f"Scrape of 10 events, {count} cgroups (perf: 6, scaled to 10)", "ms CPU", took["plain"], peer,
           f"{count / 100:g}" if count >= 1000 else "")
    report("  with gzip", "ms CPU", took["gzip"], peer)
    address, start = address_of(daemon), time.monotonic()
    report("  on the wire", "MB", len(scrape(address)) / 1e6, target="2" if count == 1000 else "")
    report("  until the last byte", "ms", (time.monotonic() - start) * 1e3, target="100" if count == 1000 else "")


def command(daemon: Daemon, *arguments: str) -> None:
    def spent() -> float:
        return cpu_ns(daemon.pid) / 1e6 + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) * 1e3

    before = spent()
    daemon.ctl(*arguments)
    report(f"  perfctl {' '.join(arguments)}, with the daemon", "ms CPU", spent() - before)


def steady_cost() -> None:
    """A minute's scrapes and write of the history, in a sixth of a minute, and the rest of its idle time."""
    with host(1000) as (daemon, _, cgroups):
        address = address_of(daemon)

        def minute() -> None:
            end = time.monotonic() + 10
            for left in reversed(range(60 // SCRAPE_INTERVAL_S)):
                work_in_each(cgroups)
                scrape(address)
                time.sleep(max(0, end - left * SCRAPE_INTERVAL_S / 6 - time.monotonic()))

        idle_ms = statistics.median(cpu_ms(daemon.pid, lambda: time.sleep(2)) for _ in range(3)) * 25
        daemon.config.write_text(daemon.config.read_text() + "[History]\nInterval=10s\n")
        daemon.ctl("reload")
        minute()
        report("History and a gzipped scrape every 15 s, 1000 busy cgroups", "% CPU",
               (cpu_ms(daemon.pid, minute) + idle_ms) / 600, target="0.2")


def own_metric(address: str, name: str) -> float:
    return sum(map(float, re.findall(rf"^{name}(?:\{{.*\}})? (\S+)", scrape(address, "identity").decode(), re.M)))


def server_cost(daemon: Daemon) -> None:
    with tempfile.TemporaryDirectory() as folder, prometheus(Path(folder), [address_of(daemon)], "3s") as address:
        def samples() -> float:
            time.sleep(0.2)
            return own_metric(address, "prometheus_tsdb_head_samples_appended_total")

        empty = own_metric(address, "process_resident_memory_bytes")
        first = wait_for(samples, "a scrape")
        before = own_metric(address, "process_cpu_seconds_total")
        wait_for(lambda: samples() >= 5 * first, "more scrapes")
        report("Prometheus: CPU per sample", "us", (own_metric(address, "process_cpu_seconds_total") - before) * 1e6
               / (4 * first))
        report("Prometheus: memory per series", "KB",
               (own_metric(address, "process_resident_memory_bytes") - empty) / 1e3 / first)


def disk_cost() -> None:
    """Scrapes of busy cgroups, stored as if they had been 15 s apart."""
    with host(20) as (daemon, _, cgroups), tempfile.TemporaryDirectory() as folder:
        lines = []
        for i in range(120):
            work_in_each(cgroups)
            daemon.call("GetCounts", cgroups=["/"])
            lines += [f"{line} {i * SCRAPE_INTERVAL_S}\n"
                      for line in scrape(address_of(daemon), "identity").decode().splitlines()
                      if line.startswith("perfd_cgroup_events_total") and ".scope" in line]
        backfill(Path(folder), lines)
        report("Prometheus: disk per sample of a busy cgroup", "bytes",
               sum(chunk.stat().st_size for chunk in Path(folder).glob("data/*/chunks/*")) / len(lines))


def fleet_report() -> None:
    """Beside the query that people would write, which misses short jobs."""
    start, seconds = int(time.time()) // 86400 * 86400 - 2 * 86400, 6 * 3600
    series = [("counting_start_time_seconds", ""), ("host_events_total", ',event="cs"'),
              *(("namespace_events_total", f',event="cs",namespace="{i}"') for i in range(10))]
    # One host of 25 reboots.
    lines = [f'perfd_{name}{{instance="{instance}"{labels}}} {second if instance else second % 9000} {start + second}\n'
             for instance in range(25) for name, labels in series for second in range(-600, seconds, SCRAPE_INTERVAL_S)]
    query = urllib.parse.urlencode(
        {"query": "sum by (namespace, event) (increase(perfd_namespace_events_total[6h]))", "time": start + seconds})
    with tempfile.TemporaryDirectory() as folder:
        backfill(Path(folder), lines)
        with prometheus(Path(folder), [], "1m") as address:
            def server_ms(action: Callable[[], object]) -> Callable[[], float]:
                def measure() -> float:
                    before = own_metric(address, "process_cpu_seconds_total")
                    action()
                    return (own_metric(address, "process_cpu_seconds_total") - before) * 1e3
                return measure

            ours = [str(PERFCTL), "report", "--prometheus", address, "--by=namespace", f"-S@{start}",
                    f"-U@{start + seconds}"]
            took = interleave({"report": server_ms(lambda: subprocess.check_output(ours, env={"HOME": folder})),
                               "increase": server_ms(lambda: fetch(address, f"/api/v1/query?{query}"))}, 3)
    report(f"Prometheus: a fleet report over {len(lines)} samples (peer: increase)", "ms CPU", took["report"],
           took["increase"])


def run() -> None:
    for count in (10, 1000, 10000):
        with host(count) as (daemon, top, _):
            scrapes(daemon, top, count)
            command(daemon, "context")
            command(daemon, "counts", "--unit", "container1.scope")
            if count == 10:
                command(daemon, "list")
            if count == 10000:
                server_cost(daemon)
    for shape, config in (("flat", ""), ("deep", ""), ("long-named", ""), ("usual", "Style=cadvisor"),
                          ("usual", "Context=cpu memory io pressure")):
        with host(1000, shape, f"[Metrics]\n{config}") as (daemon, _, _):
            for coding in ("identity", "gzip"):
                report(f"Scrape of 1000, {config or shape}, {coding}", "ms CPU",
                       statistics.median(scrape_ms(daemon, coding) for _ in range(3)))
    steady_cost()
    disk_cost()
    fleet_report()
