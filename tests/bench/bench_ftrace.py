"""The function tracers beside perf ftrace. That resets the top level of tracefs, so both run in a guest.
The guest is emulated: only the ratios mean anything."""

import subprocess

from bench.streams import compare
from harness import SOURCE, Daemon
from tracing import SYSCALLS

FUNCTIONS = [word for glob in ("vfs_*", "security_*", "read_zero") for word in ("-T", glob)]


def in_the_guest() -> None:
    with Daemon() as daemon:
        for tracer, marker in ("function", b" read_zero <-"), ("function_graph", b" read_zero("):
            options = ["ftrace", "-t", tracer, *FUNCTIONS]
            compare(daemon, f"ftrace -t {tracer}, emulated", daemon.ctl_command(*options), ["perf", *options],
                    [str(SYSCALLS), "files", "15000"], marker, 1)


def run() -> None:
    subprocess.run([SOURCE / "tests/vm/run", "/usr/bin/python3", "-m", __name__], check=True)


if __name__ == "__main__":
    in_the_guest()
