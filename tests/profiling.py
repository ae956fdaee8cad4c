"""What the tests and benchmarks of `perfctl profile` share."""

import platform
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from harness import WORKLOADS, Cgroup, Daemon

CHAINS, LIBRARY = WORKLOADS / "chains", WORKLOADS / "chains_library"
UNFINISHED = "[unfinished]"
IN_VDSO = "__kernel_clock_gettime" if platform.machine() == "aarch64" else "clock_gettime"
MARKUP = "</script><b>jit &amp; co"

# A mode of the workload, its argument, and the frames that its stacks hold, in order.
MODES: dict[str, tuple[object, list[str]]] = {
    "threads": ("", ["in_thread", "burn_all", "burn"]),
    "signals": ("", ["_start", "main", "signals", "raise", "in_handler", "burn_all", "burn"]),
    "vdso": ("", ["_start", "main", "vdso", IN_VDSO]),
    "library": (LIBRARY, ["_start", "main", "library", "in_library", "burn_all", "burn"]),
    "deep": (400, ["_start", "main", "deep", *["descend"] * 400, "burn_all", "burn"]),
    "aligned": ("", ["_start", "main", "aligned", "burn_all", "burn"]),
    "areas": ("", ["_start", "main", "areas", "burn_all", "burn"]),
    "kernel": ("", ["_start", "main", "kernel", "read", "vfs_read"]),
    "mangled": ("", ["_start", "main", "store::Index<int>::lookup", "store::index::insert", "burn"]),
    "jit": (MARKUP, ["_start", "main", "jit", MARKUP, "burn_all", "burn"]),
}

# Debian's own programs at work; each takes a size.
PYTHON = """
import json, re, sys, zlib
def walk(n): return [walk(n - 1) for _ in range(2)] if n else {"leaf": str(n) * 9}
for i in range(int(sys.argv[1])):
    text = json.dumps(walk(9))
    sorted(re.findall(r"\\w+", text)), json.loads(text), zlib.compress(text.encode())
"""
SQL = ("create table t(k, v); with recursive c(x) as (select 1 union all select x + 1 from c limit {}) "
       "insert into t select x % 977, hex(x * 7919) from c; create index i on t(v); "
       "select count(*) from (select k, max(v) from t group by k order by 2)")


def real_programs(size: int) -> dict[str, list[str]]:
    """Commands that take about `size` tenths of a second."""
    return {"python3": ["/usr/bin/python3", "-c", PYTHON, str(size * 70)],
            "xz": ["sh", "-c", f"head -c {size * 250_000} /usr/bin/python3 | xz -T2 --block-size=1M >/dev/null"],
            "sqlite3": ["sqlite3", ":memory:", SQL.format(size * 70_000)]}


class Folded(Counter[tuple[str, ...]]):
    """Weights by stack. A stack begins with its process's name."""

    def __init__(self, text: str):
        super().__init__()
        for line in text.splitlines():
            stack, weight = line.rsplit(" ", 1)
            self[tuple(stack.split(";"))] += int(weight)

    def weight(self, *frames: str) -> int:
        """That of the stacks which hold these frames in this order."""
        def holds(stack: Sequence[str]) -> bool:
            rest = iter(stack)
            return all(frame in rest for frame in frames)
        return sum(weight for stack, weight in self.items() if holds(stack))

    def share(self, *frames: str) -> float:
        return self.weight(*frames) / self.total()


def profile(daemon: Daemon, *arguments: object) -> Folded:
    return Folded(daemon.ctl("profile", "--format", "folded", *arguments).stdout)


def parsers(daemon: Daemon) -> list[int]:
    """The daemon's children."""
    lists = Path(f"/proc/{daemon.pid}/task").glob("*/children")
    return [int(pid) for children in lists for pid in children.read_text().split()]


def inside(cgroup: Cgroup, *command: object) -> str:
    """A shell command that runs a program in a cgroup."""
    line = f"echo $$ >{shlex.quote(str(cgroup.folder))}/cgroup.procs; exec {shlex.join(map(str, command))}"
    return shlex.join(["sh", "-c", line])


def profile_modes(daemon: Daemon, folder: Path, seconds: float, *options: object) -> Folded:
    """Runs each mode under its own name, one after the other, in one profile."""
    lines = []
    for mode, (argument, _) in MODES.items():
        (folder / mode).symlink_to(CHAINS)
        lines.append(f"{shlex.join([str(folder / mode), mode, str(seconds), str(argument)])} & wait $!")
    (folder / "pid").touch()
    try:
        return profile(daemon, *options, "--", "sh", "-ec", "; ".join(lines) + f"; echo $! >{folder}/pid")
    finally:
        Path(f"/tmp/perf-{(folder / 'pid').read_text().strip()}.map").unlink(missing_ok=True)


def check_mode(stacks: Folded, mode: str) -> None:
    # Folded stacks have no way to write a semicolon.
    frames = [frame.replace(";", ":") for frame in MODES[mode][1]]
    own, whole, unfinished = stacks.weight(mode), stacks.weight(mode, *frames), stacks.weight(mode, UNFINISHED)
    if whole <= own * 0.4 or unfinished > max(2, own / 50):
        raise AssertionError(f"{whole} of {own} are as expected, and {unfinished} unfinished:\n"
                             + "\n".join(f"{';'.join(s)[:400]} {n}" for s, n in stacks.items() if s[0] == mode))
