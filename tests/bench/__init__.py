"""What the benchmarks share. Each bench_NAME.py has a run() that measures perfd beside its peer."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from harness import SOURCE


@cache
def peer_perf() -> Path:
    """A perf with --bpf-counters, which Debian's lacks. The first call builds it."""
    folder = Path(os.environ.get("PERFD_CACHE", "/var/cache/perfd-dev")) / "peer"
    if not (folder / "perf").exists():
        subprocess.run([SOURCE / "tests/bench/build-peer", folder], check=True)
    return folder / "perf"


def interleave(rivals: Mapping[str, Callable[[], float]], rounds: int = 5) -> dict[str, float]:
    """Lets the rivals take turns, so that noise hits all alike, and returns each one's median."""
    results = [{name: measure() for name, measure in rivals.items()} for _ in range(rounds)]
    return {name: statistics.median(result[name] for result in results) for name in rivals}


def wall_ms(command: list[str], runs: int = 1, pause: float = 0) -> float:
    """The median time of a command whose output is dropped."""
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
    times = []
    for _ in range(runs):
        time.sleep(pause)
        start = time.perf_counter()
        if os.waitpid(os.posix_spawnp(command[0], command, os.environ, file_actions=quiet), 0)[1]:
            raise RuntimeError(f"{command} failed")
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def report(measure: str, unit: str, ours: float, peer: float | None = None, target: str = "") -> None:
    versus = f"peer {peer:10.4g}  ratio {ours / peer:6.3f}" if peer else " " * 29
    print(f"{measure:<66} {ours:10.4g} {unit:<8} {versus}  {target and 'target ' + target}", flush=True)
