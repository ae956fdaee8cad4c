"""What a stream of trace lines costs, for the benchmarks of trace and ftrace."""

import statistics
import subprocess
import tempfile
from typing import NamedTuple

from bench import report
from harness import Cgroup, Daemon, cpu_ns


class Run(NamedTuple):
    lines: int
    marked: int
    tracer_s: float
    workload_s: float


def stream(daemon: Daemon, tool: list[str], workload: list[str], marker: bytes) -> Run:
    """perf does not wait for its workload, so CPU time is taken from cgroups."""
    with Cgroup.private() as top, tempfile.TemporaryFile() as output:
        tracer, traced, daemon_ns = top.child("tracer"), top.child("traced"), cpu_ns(daemon.pid)
        tracer.run(*tool, "sh", "-c", 'echo 0 >"$0" && exec "$@"', traced.folder / "cgroup.procs", *workload,
                   stdout=output, stderr=subprocess.DEVNULL)
        tracer_ns = tracer.usage_ns() + cpu_ns(daemon.pid) - daemon_ns
        output.seek(0)
        text = output.read()
        return Run(text.count(b"\n"), text.count(marker), tracer_ns / 1e9, traced.usage_ns() / 1e9)


def compare(daemon: Daemon, title: str, ours: list[str], perf: list[str], workload: list[str], marker: bytes,
            rounds: int) -> None:
    """The workload's last argument is how often the marker is due. What a job with nearly no lines costs is
    taken off, and reported apart."""
    alone_s = stream(daemon, [], workload, marker).workload_s

    def measure(tool: list[str]) -> tuple[float, ...]:
        empty = stream(daemon, [*tool, "--"], [*workload[:-1], "1"], marker)
        full = stream(daemon, [*tool, "--"], workload, marker)
        thousands, tracer_s = (full.lines - empty.lines) / 1000, full.tracer_s - empty.tracer_s
        return (thousands / tracer_s, thousands / (tracer_s + full.workload_s - alone_s),
                100 - 100 * (full.marked - empty.marked) / (int(workload[-1]) - 1), empty.tracer_s * 1000)

    runs = [[measure(ours), measure(perf)] for _ in range(rounds)]
    own, total, lost, start = zip(*([statistics.median(values) for values in zip(*tool)] for tool in zip(*runs)))
    report(f"{title}: lines per CPU-second", "thousand", own[0], own[1], "2")
    report(f"{title}: with the cost to the workload", "thousand", total[0], total[1])
    report(f"{title}: lost", "%", lost[0], lost[1], f"{lost[1]:.3g}")
    report(f"{title}: CPU to start and end", "ms", start[0], start[1])
