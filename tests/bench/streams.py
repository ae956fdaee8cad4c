"""What a stream of trace lines costs, for the benchmarks of trace and ftrace."""

import resource
import statistics
import subprocess
import tempfile
from collections.abc import Sequence

from bench import report
from harness import Daemon, cpu_ns


def cpu_seconds(daemon: Daemon) -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return children.ru_utime + children.ru_stime + cpu_ns(daemon.pid) / 1e9


def stream(daemon: Daemon, command: Sequence[str], marker: bytes) -> tuple[int, int, float]:
    """Returns the lines on stdout, those with the marker, and the CPU seconds of the command and the daemon."""
    with tempfile.TemporaryFile() as output:
        before = cpu_seconds(daemon)
        subprocess.run(command, stdout=output, stderr=subprocess.DEVNULL, check=True)
        seconds = cpu_seconds(daemon) - before
        output.seek(0)
        text = output.read()
    return text.count(b"\n"), text.count(marker), seconds


def compare(daemon: Daemon, title: str, ours: list[str], perf: list[str], workload: list[str], marker: bytes,
            rounds: int) -> None:
    """The workload's last argument is how often the marker is due. A tracer is charged all that it adds: its
    start, its own CPU time, and what the workload spends in the kernel on its behalf."""
    alone = stream(daemon, workload, marker)[2]
    runs = [[stream(daemon, [*tool, "--", *workload], marker) for tool in (ours, perf)] for _ in range(rounds)]
    rates = [statistics.median(lines / (seconds - alone) / 1000 for lines, _, seconds in tool) for tool in zip(*runs)]
    losses = [statistics.mean(100 - 100 * seen / int(workload[-1]) for _, seen, _ in tool) for tool in zip(*runs)]
    report(f"{title}: lines per CPU-second", "thousand", rates[0], rates[1], "2")
    report(f"{title}: lost", "%", losses[0], losses[1], f"{losses[1]:.3g}")
