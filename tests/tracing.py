"""What the tests of trace and ftrace share."""

import contextlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import WORKLOADS, Cgroup, Daemon, Json, wait_for

SYSCALLS = WORKLOADS / "syscalls"
GETPPID = "syscalls:sys_enter_getppid"


def in_tracefs(script: str) -> str:
    """Runs a shell script at the top of tracefs, which is mounted only for it."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["unshare", "-m", "sh", "-ec", f"mount -t tracefs none {folder}; cd {folder}; {script}"]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def instances(pid: int) -> list[str]:
    return [name for name in in_tracefs("ls instances").split() if name.startswith(f"perfd-{pid}-")]


def job_fds(daemon: Daemon) -> list[str]:
    """The daemon's fds of the kinds that tracing opens."""
    links = []
    for fd in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(fd))
    return [link for link in links if re.search(r"^pipe:|pidfd|anon_inode:.*bpf|/instances/perfd-", link)]


def parse_lines(text: str) -> list[Json]:
    """The whole lines. A file that is still being written may end in the middle of one."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def trace_json(daemon: Daemon, tool: str, *arguments: object, **options: Any) -> list[Json]:
    with tempfile.NamedTemporaryFile() as output:
        daemon.ctl(*tool.split(), "--json", "-o", output.name, *arguments, **options)
        return parse_lines(Path(output.name).read_text())


class Server:
    """A process that calls getppid when it is told to."""

    def __init__(self, cgroup: Cgroup, *arguments: object):
        self.process = cgroup.spawn(SYSCALLS, *(arguments or ["serve"]), stdin=subprocess.PIPE,
                                    stdout=subprocess.PIPE, bufsize=0)
        self.pid = self.call(0)

    def call(self, count: int) -> int:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"%d\n" % count)
        return int(self.process.stdout.readline())

    def end(self) -> None:
        if self.process.returncode is None:
            self.process.communicate()

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()


class Job:
    """A running trace with a control pipe. Its JSON goes to a file, or to `output`."""

    def __init__(self, daemon: Daemon, tool: str, *arguments: object, output: int | None = None):
        self.file = tempfile.NamedTemporaryFile()
        commands, self.commands = os.pipe()
        self.acks, acks = os.pipe()
        command = daemon.ctl_command(*tool.split(), "--json", "-o", "-", "--control", f"fd:{commands},{acks}",
                                     *arguments)
        self.process = subprocess.Popen(command, stdout=self.file if output is None else output,
                                        stderr=subprocess.PIPE, text=True, pass_fds=[commands, acks])
        os.close(commands)
        os.close(acks)
        self.tell("ping")

    def tell(self, command: str) -> None:
        os.write(self.commands, f"{command}\n".encode())
        assert os.read(self.acks, 16).startswith(b"ack"), self.process.communicate()[1]

    def records(self, pid: int | None = None) -> list[Json]:
        return [record for record in parse_lines(Path(self.file.name).read_text())
                if pid is None or record.get("tid") == pid]

    def wait_until_traced(self, server: Server) -> None:
        wait_for(lambda: server.call(1) and self.records(server.pid), "the task to be traced")

    def wait(self, status: int = 0) -> str:
        """Returns the client's stderr."""
        errors = self.process.communicate(timeout=120)[1]
        assert self.process.returncode == status, errors
        return str(errors)

    def stop(self) -> str:
        self.tell("stop")
        return self.wait()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()
        os.close(self.commands)
        os.close(self.acks)
        self.file.close()
