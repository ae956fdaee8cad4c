"""What the tests of stat, of jobs and of control pipes share."""

import contextlib
import json
import os
import select
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import WORKLOADS, Cgroup, Daemon, Json

STEADY = WORKLOADS / "steady"
ACK = b"ack\n\0"
PATIENCE = 60


def parse(output: str) -> list[Json]:
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def value(line: Json) -> float:
    return float(line["counter-value"])


def stat(daemon: Daemon, *arguments: object, **options: Any) -> list[Json]:
    return parse(daemon.ctl("stat", "-j", *arguments, timeout=10 * PATIENCE, **options).stderr)


def perf_stat(*arguments: object) -> str:
    command = ["perf", "stat", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}).stderr


def daemon_holdings(daemon: Daemon) -> Counter[str]:
    """The daemon's fds, and its mappings of kernel objects, by name. The history opens its files when it likes."""
    maps = Path(f"/proc/{daemon.pid}/maps").read_text().splitlines()
    held = Counter(f"mapping {line.split()[5]}" for line in maps if "anon_inode" in line or "memfd" in line)
    for fd in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if not (name := os.readlink(fd)).startswith(str(daemon.state)):
                held[name.partition(":[")[0] if name.startswith(("socket", "pipe")) else name] += 1
    return held


def read_exactly(fd: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        assert select.select([fd], [], [], PATIENCE)[0], f"got only {data!r}"
        piece = os.read(fd, size - len(data))
        assert piece, f"got only {data!r}"
        data += piece
    return data


@contextlib.contextmanager
def started(*command: object, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen([str(word) for word in command], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Toucher:
    """A process, or a thread of one, that takes page faults on request."""

    def __init__(self, cgroup: Cgroup | None = None, mode: str = "obey", **options: Any):
        self.process = subprocess.Popen([STEADY, mode], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                                        **options)
        if cgroup:
            cgroup.add(self.process.pid)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.pid, self.tid = self.process.pid, int(self.output.readline())
        self.touch(1)

    def touch(self, pages: int) -> None:
        self.input.write(b"%d\n" % pages)
        assert self.output.readline() == b"done\n"

    def leave(self) -> None:
        self.input.close()

    def __enter__(self) -> "Toucher":
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.process.kill()


class Controlled:
    """A stat command with control FIFOs. It is counting once the constructor returns."""

    def __init__(self, command: list[str], *arguments: object):
        self.folder = tempfile.TemporaryDirectory()
        self.fifo, acks, self.log = (Path(self.folder.name, name) for name in ("ctl", "ack", "log"))
        os.mkfifo(self.fifo)
        os.mkfifo(acks)
        self.commands, self.acks = os.open(self.fifo, os.O_RDWR), os.open(acks, os.O_RDWR)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "stat", "-j", f"--control=fifo:{self.fifo},{acks}", *map(str, arguments)], stderr=log)
        self.tell("ping")

    def tell(self, command: str) -> None:
        os.write(self.commands, f"{command}\n".encode())
        assert read_exactly(self.acks, len(ACK)) == ACK

    def output(self) -> str:
        text = self.log.read_text()
        return text[:text.rfind("\n") + 1]

    def wait(self, status: int = 0) -> list[Json]:
        assert self.process.wait(PATIENCE) == status, self.output()
        return parse(self.output())

    def stop(self) -> list[Json]:
        self.tell("stop")
        return self.wait()

    def __enter__(self) -> "Controlled":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.commands)
        os.close(self.acks)
        self.folder.cleanup()
