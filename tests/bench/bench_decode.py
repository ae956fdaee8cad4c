"""perfctl decode beside perf script, on the same fields, at 300,000 and 10 million branches."""

import resource
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from bench import report
from etm.session import Session, Setup
from harness import PERFCTL

DISTINCT_BRANCHES, SLICE_BRANCHES = 300_000, 1000
FIELDS = "comm,pid,tid,cpu,flags,ip,addr,sym,symoff,dso"
# Layouts that Debian's perf knows. It has no time to print for the first, and we print one all the same.
PER_THREAD, PER_CPU = Setup("thread-old"), Setup("cpu", clock="counter", ids="cid")


def write(setup: Setup, turns: int, folder: Path) -> tuple[list[str], int]:
    """Processes migrate over four CPUs. Returns the options that decode it, and the number of branches."""
    session = Session(setup)
    threads = [session.start(pid, session.program(f"/bin/p{pid}", functions=400)) for pid in range(100, 130)]
    slices = []
    while len(session.truth.branches) < DISTINCT_BRANCHES:
        thread, cpu = session.rng.choice(threads), session.rng.randrange(setup.cpus)
        head, body = session.execute(thread, cpu, SLICE_BRANCHES, plain=True)
        slices.append((thread, cpu, head, session.frame(cpu, body)))
    for thread, cpu, head, body in slices * turns:
        session.report(thread, cpu, session.frame(cpu, head + session.timestamp()) + body)
    return session.write(folder), turns * len(session.truth.branches)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], rounds: int) -> tuple[float, float]:
    """Returns CPU seconds, all on one thread, and peak MB. Without time(1), the peak would include our own."""
    results = []
    for _ in range(rounds):
        start = children_seconds()
        done = subprocess.run(["time", "--format=%M", *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                              check=True)
        results.append((children_seconds() - start, int(done.stderr.split()[-1]) / 1000))
    return median(seconds for seconds, _ in results), max(peak for _, peak in results)


def compare(layout: str, setup: Setup, turns: int, folder: Path) -> None:
    options, branches = write(setup, turns, folder)
    title, rounds = f"decode {branches:,} branches, {layout}", 5 if turns == 1 else 1
    ours = [str(PERFCTL), "decode", *options]
    fields = FIELDS + ",time" * (setup.clock != "none")
    peer = measure(["perf", "script", *options, "--itrace=b", "--ns", "-F", fields], rounds)
    seconds, peak = measure([*ours, "--itrace=b"], rounds)
    report(title, "CPU s", seconds, peer[0], "0.33")
    report(f"{title}: memory", "MB", peak, peer[1], "flat")
    for form in "--json", "--format=folded":
        report(f"{title}: {form}", "CPU s", measure([*ours, form], rounds)[0], peer[0])


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        for turns in 1, 34:
            compare("per CPU", PER_CPU, turns, Path(name))
            compare("per thread", PER_THREAD, turns, Path(name))
