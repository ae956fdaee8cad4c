"""perfctl stat beside perf stat: a short command, and intervals over many cgroups."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial

from bench import interleave, peer_perf, report, wall_ms
from bench.rivals import SOFTWARE, grow, work_in_each
from harness import Cgroup, Daemon, cpu_ns

INTERVALS = 6


def interval_cpu_ms(command: Sequence[str], daemon: Daemon | None, interval_ms: int, lines_each: int) -> float:
    """The CPU time of one interval that is printed to a file, without the start and the first two."""
    with tempfile.NamedTemporaryFile() as output:
        with subprocess.Popen([*command, "-I", str(interval_ms), "-o", output.name]) as process:
            marks, lines = [], 0
            for intervals in 2, 2 + INTERVALS:
                while lines < intervals * lines_each:
                    if process.poll() is not None:
                        raise RuntimeError(f"{command} failed")
                    time.sleep(interval_ms / 10000)
                    lines += output.read().count(b"\n")
                time.sleep(interval_ms / 10000)
                marks.append(cpu_ns(process.pid) + (cpu_ns(daemon.pid) if daemon else 0))
            process.terminate()
    return (marks[1] - marks[0]) / INTERVALS / 1e6


def run_intervals(daemon: Daemon, count: int, shape: str, interval_ms: int, forms: Sequence[str]) -> None:
    with Cgroup.private() as tree:
        cgroups = grow(tree, count, shape)
        work_in_each(cgroups)
        cgroups[-1].spawn("sh", "-c", "while sleep 0.01; do :; done")
        lines = len(SOFTWARE.split(",")) * (len(list(os.walk(tree.folder))) - 1)
        for form in forms:
            arguments = ["stat", "-a", *form.split(), "-e", SOFTWARE, "--for-each-cgroup", f"^{tree.path[1:]}/.*"]
            ours = interval_cpu_ms(daemon.ctl_command(*arguments), daemon, interval_ms, lines)
            theirs = interval_cpu_ms([str(peer_perf()), *arguments, "--bpf-counters"], None, interval_ms, lines)
            report(f"stat -I {form or 'as text'}, {count:,} cgroups, {shape}: CPU per interval", "ms", ours, theirs,
                   "0.2" if count == 1000 else "")


def run() -> None:
    with Daemon() as daemon:
        commands = {"ours": daemon.ctl_command("stat", "--", "true"), "perf": ["perf", "stat", "--", "true"]}
        times = interleave({name: partial(wall_ms, command, 20) for name, command in commands.items()})
        report("stat -- true: wall time", "ms", times["ours"], times["perf"], "0.5")
        # A second after the last task event closes, the kernel unhooks perf from the scheduler again.
        times = interleave({name: partial(wall_ms, command, 1, 1.3) for name, command in commands.items()}, 3)
        report("stat -- true after a pause: wall time", "ms", times["ours"], times["perf"], "0.5")
        run_intervals(daemon, 10, "usual", 100, ["-j"])
        run_intervals(daemon, 1000, "usual", 100, ["-j", "-x,", ""])
        run_intervals(daemon, 1000, "long-named", 100, ["-j"])
        run_intervals(daemon, 10000, "usual", 500, ["-j"])
