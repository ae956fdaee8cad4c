"""Runs perfctl record, and reads its files with the installed perf."""

import contextlib
import os
import re
import select
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import WORKLOADS, Daemon

SAMPLED = WORKLOADS / "sampled"


def perf(command: str, path: Path, *options: str) -> str:
    done = subprocess.run(["perf", command, "-i", path, *options], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    assert not re.search("(?i)out of order|fail|unknown|invalid|incompatible", done.stderr), done.stderr
    return done.stdout


def samples(path: Path, fields: str) -> list[list[str]]:
    return [line.split() for line in perf("script", path, "-G", "-F", fields).splitlines()]


def symbols(path: Path) -> Counter[str]:
    return Counter(sample[1] for sample in samples(path, "ip,sym"))


def reported(stderr: str, pattern: str = r"\((\d+) samples\)") -> int:
    match = re.search(pattern, stderr)
    assert match, stderr
    return int(match[1])


def thread_counts(path: Path) -> dict[int, dict[str, list[int]]]:
    """For each thread and event: the count, time enabled and time running, summed over CPUs."""
    counts: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0, 0]))
    pattern = r"PERF_RECORD_READ: \d+ (\d+) (\S+) (\d+)\n... time enabled : (\d+)\n... time running : (\d+)"
    for tid, event, *numbers in re.findall(pattern, perf("report", path, "-D")):
        sums = counts[int(tid)][event]
        sums[:] = [old + int(new) for old, new in zip(sums, numbers)]
    return counts


class Burner:
    """A process that is already running, and burns CPU time on request in its second thread."""

    def __init__(self, program: Path = SAMPLED, **options: Any):
        self.process = subprocess.Popen([program, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                        **options)
        self.pid, self.tid = self.process.pid, self._answer()

    def _answer(self) -> int:
        assert self.process.stdout
        return int(self.process.stdout.readline())

    def burn(self, ms: int) -> None:
        assert self.process.stdin
        self.process.stdin.write(b"%d\n" % ms)
        self._answer()

    def end(self) -> None:
        if self.process.returncode is None:
            self.process.communicate()

    def __enter__(self) -> "Burner":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


class Recording:
    def __init__(self, process: subprocess.Popen[bytes], commands: int, acks: int):
        self.process, self.commands, self.acks = process, commands, acks

    def command(self, text: str) -> None:
        os.write(self.commands, f"{text}\n".encode())
        assert select.select([self.acks], [], [], 60)[0] and os.read(self.acks, 5) == b"ack\n\0"

    def wait(self, status: int = 0) -> str:
        """Returns what perfctl printed."""
        stderr = self.process.communicate(timeout=60)[1].decode()
        assert self.process.returncode == status, stderr
        return stderr

    def stop(self) -> str:
        self.command("stop")
        return self.wait()


@contextlib.contextmanager
def recording(daemon: Daemon, *arguments: object, **options: Any) -> Iterator[Recording]:
    """A perfctl record that has begun, with a control pipe that stays open."""
    (command_out, commands), (acks, ack_in) = os.pipe(), os.pipe()
    command = daemon.ctl_command("record", f"--control=fd:{command_out},{ack_in}", *arguments)
    with subprocess.Popen(command, stderr=subprocess.PIPE, pass_fds=(command_out, ack_in), **options) as process:
        os.close(command_out)
        os.close(ack_in)
        try:
            running = Recording(process, commands, acks)
            running.command("ping")
            yield running
        finally:
            process.kill()
            os.close(commands)
            os.close(acks)
