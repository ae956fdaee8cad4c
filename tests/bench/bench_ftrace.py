"""The function tracers beside perf ftrace. That resets the top level of tracefs, so both run in a guest.
The guest is emulated: only the ratios mean anything."""

import subprocess

from bench.streams import compare
from harness import SOURCE, Daemon
from tracing import SYSCALLS

# With its default buffer, perf would pay for recording many lines that it never shows.
FUNCTIONS = "-m 16M -T vfs_* -T security_* -T read_zero"
TRACERS = [("function", FUNCTIONS, b" read_zero <-"),
           ("function_graph", f"{FUNCTIONS} -G vfs_* -G security_*", b" read_zero(")]


def in_the_guest() -> None:
    with Daemon() as daemon:
        for tracer, choice, marker in TRACERS:
            options = ["ftrace", "-t", tracer, *choice.split()]
            compare(daemon, f"{tracer}, emulated", daemon.ctl_command(*options), ["perf", *options],
                    [str(SYSCALLS), "files", "25000"], marker, 1)


def run() -> None:
    subprocess.run([SOURCE / "tests/vm/run", "/usr/bin/python3", "-m", __name__], check=True)


if __name__ == "__main__":
    in_the_guest()
