"""What counting adds to a context switch and to a page fault, among 1,000 cgroups."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from bench import interleave, report
from bench.rivals import SOFTWARE, empty_program, grow, perf_counting
from harness import WORKLOADS, Cgroup, Daemon

Rival = Callable[[], contextlib.AbstractContextManager[object]]
Timer = Callable[[], float]

CPU = max(os.sched_getaffinity(0))


@contextlib.contextmanager
def relay(cgroups: Sequence[Cgroup]) -> Iterator[Timer]:
    command = [str(WORKLOADS / "relay"), str(CPU), *(str(cgroup.folder) for cgroup in cgroups)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        def switch_ns() -> float:
            assert process.stdin and process.stdout
            process.stdin.write(b"\n")
            return float(process.stdout.readline())

        yield switch_ns


def fault_ns(cgroup: Cgroup) -> float:
    faults, start = 50_000, time.monotonic_ns()
    cgroup.run(WORKLOADS / "steps", "pin", CPU, *["touch", 500] * (faults // 500))
    return (time.monotonic_ns() - start) / faults


def added(rival: Rival, timer: Timer) -> float:
    """Noise only ever adds time, so the least of several timings is taken, with the rival and without."""
    before = min(timer(), timer())
    with rival():
        counted = min(timer() for _ in range(4))
    time.sleep(0.1)
    return counted - min(before, timer(), timer())


def compare(timer: Timer, rivals: Mapping[str, Rival], rounds: int = 5) -> dict[str, float]:
    return interleave({name: partial(added, rival, timer) for name, rival in rivals.items()}, rounds)


def pmu_events() -> str:
    if Path("/sys/bus/event_source/devices/cpu").exists():
        return "cycles,instructions,cache-misses,branch-misses"
    return ",".join(f"msr/tsc,name=tsc{i}/" for i in range(4))


def run() -> None:
    with Cgroup.private() as top:
        leaves = grow(top, 1000)
        perfd: Rival = partial(Daemon, "--events", f"cpu-time,{SOFTWARE}")
        perf: Rival = partial(perf_counting, top, SOFTWARE, "--bpf-counters")

        with relay([leaves[0], leaves[-1]]) as timer:
            report("a switch with no counting", "ns", min(timer() for _ in range(5)))
            cost = compare(timer, {"perfd": perfd, "perf": perf}, 7)
            report("added between cgroups, software events", "ns", cost["perfd"], cost["perf"], "0.125")
            plain = added(partial(perf_counting, top, SOFTWARE), timer)
            report("  the same, beside plain --for-each-cgroup", "ns", cost["perfd"], plain)
            cost = compare(timer, {"perfd": partial(Daemon, "--events", pmu_events()),
                                   "perf": partial(perf_counting, top, pmu_events(), "--bpf-counters")})
            report("added between cgroups, four PMU events", "ns", cost["perfd"], cost["perf"], "0.5")

        with relay([leaves[0], leaves[0]]) as timer:
            cost = compare(timer, {"perfd": perfd, "empty": empty_program}, 7)
            report("added inside one cgroup, beside an empty program", "ns", cost["perfd"], cost["empty"], "+60 ns")

        with relay([top.child(name + "/level" * 40) for name in "ab"]) as timer:
            report("added between cgroups 40 levels down", "ns", compare(timer, {"perfd": perfd})["perfd"])

        with relay(leaves[:400]) as timer:
            cost = compare(timer, {"perfd": perfd, "perf": perf, "empty": empty_program})
            report("added when 400 cgroups take turns", "ns", cost["perfd"], cost["perf"])
            report("  the same, beside an empty program", "ns", cost["perfd"], cost["empty"])

        cost = compare(partial(fault_ns, leaves[0]), {"perfd": perfd, "perf": perf}, 9)
        report("added to a page fault", "ns", cost["perfd"], cost["perf"], "1")
