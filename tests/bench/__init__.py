"""What the benchmarks share. Each bench_NAME.py has a run() that measures perfd beside its peer."""

import os
import statistics
import subprocess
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


def report(measure: str, unit: str, ours: float, peer: float | None = None, target: str = "") -> None:
    versus = f"peer {peer:10.4g}  ratio {ours / peer:6.3f}" if peer else " " * 29
    print(f"{measure:<66} {ours:10.4g} {unit:<8} {versus}  {target and 'target ' + target}", flush=True)
