"""A private daemon, a private cgroup subtree and a Varlink client, for tests and benchmarks."""

import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

SOURCE = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("PERFD_BUILD", SOURCE / "build"))
SHARED = SOURCE.parent / "shared"
PERFD = Path(os.environ.get("PERFD", BUILD / "perfd"))
PERFCTL = Path(os.environ.get("PERFCTL", BUILD / "perfctl"))
WORKLOADS = BUILD / "tests/workloads"

T = TypeVar("T")
Json = dict[str, Any]


def wait_for(condition: Callable[[], T], what: str, timeout: float = 60) -> T:
    """Polls until the condition is true. The timeout only catches hangs: it is no measure of speed."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.005)
    return result


def make_mounts_private() -> None:
    """Later mounts stay with this process and its children. perf mounts tracefs unasked, and leaves it."""
    new_namespace, recursively_dependent = 0x20000, 0x84000
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.unshare(new_namespace) != 0 or libc.mount(None, b"/", None, recursively_dependent, None) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a mount namespace")


def cpu_ns(pid: int) -> int:
    """The CPU time of all threads of a process."""
    return time.clock_gettime_ns((~pid << 3) | 2)


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def cgroup_mount() -> Path:
    """The hierarchy that perfd counts by default."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    v2 = [m[1] for m in mounts if m[2] == "cgroup2"]
    named = [m[1] for m in mounts if m[2] == "cgroup" and "name=systemd" in m[3].split(",")]
    return Path((v2 + named)[0])


class Cgroup:
    """A cgroup that the test owns. `path` is its name in perfd's replies, `folder` its place on disk."""

    def __init__(self, folder: Path, mount: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.mount = folder, mount
        self.path = f"/{folder.relative_to(mount)}"
        self.id = folder.stat().st_ino

    @classmethod
    def private(cls, mount: Path | None = None) -> "Cgroup":
        mount = mount or cgroup_mount()
        return cls(mount / f"perfd-test-{os.urandom(4).hex()}", mount)

    def child(self, name: str) -> "Cgroup":
        return Cgroup(self.folder / name, self.mount)

    def add(self, pid: int = 0) -> None:
        (self.folder / "cgroup.procs").write_text(str(pid))

    def spawn(self, *command: object, **options: Any) -> subprocess.Popen[Any]:
        return subprocess.Popen([str(word) for word in command], preexec_fn=self.add, **options)

    def run(self, *command: object, **options: Any) -> subprocess.CompletedProcess[Any]:
        return subprocess.run([str(word) for word in command], preexec_fn=self.add, check=True, **options)

    def usage_ns(self) -> int:
        return int((self.folder / "cpu.stat").read_text().split()[1]) * 1000

    def remove(self) -> None:
        """Ends the processes that the test put into this subtree, and removes it."""
        for folder, _, _ in os.walk(self.folder, topdown=False):
            wait_for(lambda: _try_remove(Path(folder)), f"{folder} to empty")

    def __enter__(self) -> "Cgroup":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def _try_remove(folder: Path) -> bool:
    try:
        folder.rmdir()
    except FileNotFoundError:
        pass
    except OSError:
        for pid in (folder / "cgroup.procs").read_text().split():
            try:
                os.kill(int(pid), signal.SIGKILL)
            except ProcessLookupError:
                pass
        return False
    return True


class VarlinkError(Exception):
    def __init__(self, reply: Json):
        super().__init__(reply)
        self.error, self.parameters = reply["error"], reply.get("parameters", {})


class Connection:
    def __init__(self, path: Path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(120)
        self.pending = bytearray()
        try:
            self.socket.connect(str(path))
        except OSError:
            self.socket.close()
            raise

    def send(self, method: str, parameters: Json | None = None, fds: Sequence[int] = (), **flags: bool) -> None:
        name = method if "." in method else f"io.perfd.{method}"
        message = json.dumps({"method": name, "parameters": parameters or {}, **flags}).encode() + b"\0"
        sent = socket.send_fds(self.socket, [message], fds) if fds else 0
        if sent < len(message):
            self.socket.sendall(message[sent:])

    def receive_bytes(self) -> bytes:
        searched = 0
        while (end := self.pending.find(0, searched)) < 0:
            searched = len(self.pending)
            if not (piece := self.socket.recv(1 << 20)):
                raise EOFError("the daemon closed the connection")
            self.pending += piece
        message = bytes(self.pending[:end])
        del self.pending[:end + 1]
        return message

    def receive(self) -> Json:
        reply: Json = json.loads(self.receive_bytes())
        if "error" in reply:
            raise VarlinkError(reply)
        return reply

    def call(self, method: str, **parameters: Any) -> Json:
        self.send(method, parameters)
        result: Json = self.receive().get("parameters", {})
        return result

    def stream(self, method: str, **parameters: Any) -> Iterator[Json]:
        self.send(method, parameters, more=True)
        while True:
            reply = self.receive()
            yield reply.get("parameters", {})
            if not reply.get("continues"):
                return

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()


class Daemon:
    """perfd on a private socket, state folder and configuration. Leaving the block checks that it ends cleanly."""

    def __init__(self, *arguments: object, config: str = "", **options: Any):
        self.folder = Path(tempfile.mkdtemp(prefix="perfd-"))
        self.folder.chmod(0o755)
        self.socket, self.state = self.folder / "io.perfd", self.folder / "state"
        self.config, self.log = self.folder / "perfd.conf", self.folder / "log"
        self.config.write_text(config)
        self.command = [str(word) for word in (PERFD, "--config", self.config, "--socket", self.socket,
                                               "--state-dir", self.state, *arguments)]
        self.options = options
        try:
            self.start()
        except BaseException:
            self.kill()
            shutil.rmtree(self.folder)
            raise

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log, **self.options)
        self.pid = self.process.pid
        wait_for(self._answers, "perfd to answer")

    def _answers(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"perfd exited with {self.process.returncode}:\n{self.log.read_text()}")
        try:
            return bool(self.call("org.varlink.service.GetInfo"))
        except (OSError, EOFError):
            return False

    def connect(self) -> Connection:
        return Connection(self.socket)

    def connect_as(self, uid: int, gid: int, groups: Sequence[int] = ()) -> Connection:
        """The peer's credentials are those of the moment of connecting."""
        own_gid, own_groups = os.getegid(), os.getgroups()
        try:
            os.setgroups(groups)
            os.setegid(gid)
            os.seteuid(uid)
            return self.connect()
        finally:
            os.seteuid(0)
            os.setegid(own_gid)
            os.setgroups(own_groups)

    def call(self, method: str, **parameters: Any) -> Json:
        with self.connect() as connection:
            return connection.call(method, **parameters)

    def row(self, cgroup: Cgroup) -> Json:
        """The cgroup's row, living or removed."""
        rows = self.call("GetCounts", cgroups=[f"/{Path(cgroup.path).parts[1]}*"])["cgroups"]
        row: Json = next(row for row in rows if cgroup.id in (row["id"], row.get("formerId")))
        return row

    def ctl_command(self, *arguments: object) -> list[str]:
        return [str(word) for word in (PERFCTL, "--socket", self.socket, *arguments)]

    def ctl(self, *arguments: object, status: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs perfctl, and checks its exit status unless that is None."""
        done = subprocess.run(self.ctl_command(*arguments), capture_output=True, text=True, **options)
        if status is not None and done.returncode != status:
            raise AssertionError(f"perfctl exited with {done.returncode}, not {status}:\n{done.stderr}")
        return done

    def fds(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def resident_bytes(self) -> int:
        return resident_bytes(self.pid)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.kill()
        if status not in (0, -signal.SIGKILL):
            raise AssertionError(f"perfd exited with {status}:\n{self.log.read_text()}")

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)
