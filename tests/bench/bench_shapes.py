"""Reading the counts through each interface, in trees of several sizes and shapes."""

import statistics
import subprocess
import time
from functools import partial

from bench import report
from bench.bench_read import daemon_cpu_ms, read_all
from bench.rivals import SHAPES, grow, work_in_each
from harness import Cgroup, Daemon

COMMANDS = ["counts", "counts --tree", "counts --json", "counts --json --names", "counts */unit7.service", "status",
            "list", "reload"]


def command_ms(daemon: Daemon, command: str) -> float:
    def once() -> float:
        start = time.monotonic()
        subprocess.run(daemon.ctl_command(*command.split()), stdout=subprocess.DEVNULL, check=True)
        return time.monotonic() - start

    return statistics.median(once() for _ in range(5)) * 1000


def run() -> None:
    for shape in SHAPES:
        for count in (10, 1000, 10_000):
            with Cgroup.private() as top:
                leaves = [top.child("unit7.service"), *grow(top, count, shape)]
                with Daemon() as daemon:
                    work_in_each(leaves)
                    name = f"{count:,} {shape}"
                    report(f"{name}: GetCounts, daemon CPU", "ms", daemon_cpu_ms(daemon, partial(read_all, daemon), 0))
                    for command in COMMANDS:
                        report(f"{name}: perfctl {command}, wall time", "ms", command_ms(daemon, command))
