"""perfctl stat beside perf stat: a short command, and intervals over many cgroups."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import partial

from bench import interleave, peer_perf, report
from harness import Cgroup, Daemon, cpu_ns

EVENTS = "cpu-clock,context-switches,cpu-migrations,page-faults,minor-faults,major-faults"


def wall_ms(command: Sequence[str], runs: int, pause: float = 0) -> float:
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    times = []
    for _ in range(runs):
        time.sleep(pause)
        start = time.perf_counter()
        if os.waitpid(os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0)[1]:
            raise RuntimeError(f"{command} failed")
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def interval_cpu_ms(command: Sequence[str], daemon: Daemon | None, interval_ms: int, cgroups: int) -> float:
    """The CPU time of one interval, without the start: from the second to the tenth, printed to a file."""
    with tempfile.NamedTemporaryFile() as output:
        with subprocess.Popen([*command, "-I", str(interval_ms), "-o", output.name]) as process:
            marks = []
            for lines in 2 * 6 * cgroups, 8 * 6 * cgroups:
                while lines > 0:
                    if process.poll() is not None:
                        raise RuntimeError(f"{command} failed")
                    time.sleep(interval_ms / 10000)
                    lines -= output.read().count(b"\n")
                time.sleep(interval_ms / 10000)
                marks.append(cpu_ns(process.pid) + (cpu_ns(daemon.pid) if daemon else 0))
            process.terminate()
    return (marks[1] - marks[0]) / 8e6


def run_intervals(daemon: Daemon, tree: Cgroup, cgroups: int, interval_ms: int, forms: Sequence[str]) -> None:
    for i in range(cgroups):
        cgroup = tree.child(f"{cgroups}/service-{i}")
    with cgroup.spawn("sh", "-c", "while sleep 0.01; do :; done") as load:
        for form in forms:
            arguments = ["stat", "-a", *form.split(), "-e", EVENTS, "--for-each-cgroup", f"^{tree.path[1:]}/{cgroups}/"]
            ours = interval_cpu_ms(daemon.ctl_command(*arguments), daemon, interval_ms, cgroups)
            theirs = interval_cpu_ms([str(peer_perf()), *arguments, "--bpf-counters"], None, interval_ms, cgroups)
            report(f"stat -I {form or 'as text'}, {cgroups:,} cgroups: CPU per interval", "ms", ours, theirs, "0.2")
        load.terminate()


def run() -> None:
    with Daemon() as daemon, Cgroup.private() as tree:
        commands = {"ours": daemon.ctl_command("stat", "--", "true"), "perf": ["perf", "stat", "--", "true"]}
        times = interleave({name: partial(wall_ms, command, 20) for name, command in commands.items()})
        report("stat -- true: wall time", "ms", times["ours"], times["perf"], "0.5")
        # A second after the last task event closes, the kernel unhooks perf from the scheduler again.
        times = interleave({name: partial(wall_ms, command, 1, 1.3) for name, command in commands.items()}, 3)
        report("stat -- true after a pause: wall time", "ms", times["ours"], times["perf"], "0.5")
        run_intervals(daemon, tree, 1000, 100, ["-j", "-x,", ""])
