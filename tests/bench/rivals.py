"""Trees of cgroups, and the programs that count them, for the benchmarks of counting."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence

from bench import peer_perf
from harness import BUILD, Cgroup, wait_for

# The default events that perf has too.
SOFTWARE = "cpu-clock,context-switches,cpu-migrations,page-faults,minor-faults,major-faults"

SHAPES: dict[str, Callable[[int], str]] = {
    "usual": lambda i: f"kubepods.slice/qos{i % 3}.slice/pod{i // 10}.slice/container{i}.scope",
    "flat": lambda i: f"unit{i}.service",
    "deep": lambda i: f"chain{i // 50}" + "/level" * (i % 50),
    "long-named": lambda i: f"{'s' * 200}{i % 10}.slice/{'u' * 230}{i}.service",
}


def grow(top: Cgroup, count: int, shape: str = "usual") -> list[Cgroup]:
    """Makes at least `count` cgroups, inner ones included, and returns the ones that the shape names."""
    made: list[Cgroup] = []
    folders: set[object] = set()
    while len(folders) < count:
        made.append(top.child(SHAPES[shape](len(made))))
        folders.update(made[-1].folder.relative_to(top.folder).parents[:-1])
        folders.add(made[-1].folder.relative_to(top.folder))
    return made


def work_in_each(cgroups: Sequence[Cgroup]) -> None:
    """Gives every cgroup counts of several digits."""
    if (child := os.fork()) == 0:
        for cgroup in cgroups:
            cgroup.add()
            bytearray(1 << 17)
        os._exit(0)
    os.waitpid(child, 0)


def perf_command(top: Cgroup, events: str, *options: str) -> list[str]:
    return [str(peer_perf()), "stat", "-a", "-e", events, "--for-each-cgroup", f"^{top.path[1:]}.*", *options]


def raise_fd_limit() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextlib.contextmanager
def perf_counting(top: Cgroup, events: str, *options: str) -> Iterator[None]:
    """perf counts every cgroup of the subtree while the block runs."""
    command = perf_command(top, events, *options, "-o", "/dev/null", "--", "sh", "-c", "echo; read -r line || true")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=raise_fd_limit) as perf:
        if not (perf.stdout and perf.stdout.readline()):
            raise RuntimeError("perf did not start")
        yield


@contextlib.contextmanager
def perf_reading(top: Cgroup, interval_ms: int) -> Iterator[tuple[int, Callable[[], int]]]:
    """Gives the pid of a perf that prints JSON at intervals, and a function that waits for its next whole read."""
    with tempfile.NamedTemporaryFile() as output:
        command = perf_command(top, SOFTWARE, "--bpf-counters", "-j", "-I", str(interval_ms), "-o", output.name)
        with subprocess.Popen(command) as perf:
            def is_asleep() -> bool:
                with open(f"/proc/{perf.pid}/wchan") as channel:
                    return "poll" in channel.read()

            def next_read() -> int:
                size = max(os.path.getsize(output.name), 100)
                wait_for(lambda: os.path.getsize(output.name) > size and is_asleep(), "perf to print")
                return os.path.getsize(output.name) - size

            try:
                yield perf.pid, next_read
            finally:
                perf.send_signal(signal.SIGKILL)


@contextlib.contextmanager
def empty_program() -> Iterator[None]:
    """A program that does nothing runs at every switch while the block does."""
    with subprocess.Popen(BUILD / "tests/bench/empty", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (holder.stdout and holder.stdout.readline()):
            raise RuntimeError("the empty program did not load")
        yield
