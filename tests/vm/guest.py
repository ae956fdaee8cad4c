"""The installed service, for tests that run in a guest."""

import json
import shutil
import subprocess
from pathlib import Path

from harness import Daemon, Json

DROP_INS = Path("/etc/perfd/perfd.conf.d")

# Some tenths of a second of computing, under emulation.
WORK = ("busybox", "awk", "BEGIN { for (i = 0; i < 50000; i++); }")
ENDLESS_WORK = ("busybox", "awk", "BEGIN { for (;;); }")


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def unit_property(unit: str, name: str) -> str:
    return run("systemctl", "show", "--value", "--property", name, unit).strip()


class Service(Daemon):
    """perfd under its shipped unit, with the calls of Daemon."""

    def __init__(self) -> None:
        self.socket, self.state = Path("/run/perfd/io.perfd"), Path("/var/lib/perfd")
        self.config = DROP_INS / "test.conf"

    def __getattr__(self, name: str) -> int:
        if name != "pid":
            raise AttributeError(name)
        return int(self.show("MainPID"))

    def show(self, name: str) -> str:
        return unit_property("perfd.service", name)

    def start(self) -> None:
        run("systemctl", "start", "perfd")

    def restart(self) -> None:
        run("systemctl", "restart", "perfd")

    def stop(self) -> None:
        run("systemctl", "stop", "perfd.socket", "perfd.service")

    def kill(self) -> None:
        run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "perfd")

    def configure(self, text: str) -> None:
        """Writes a drop-in and reloads."""
        self.config.write_text(text)
        run("systemctl", "reload", "perfd")

    def ctl_command(self, *arguments: object) -> list[str]:
        return [str(word) for word in (shutil.which("perfctl"), *arguments)]

    def journal(self, *matches: str) -> list[Json]:
        run("journalctl", "--sync")
        lines = run("journalctl", "--output=json", "SYSLOG_IDENTIFIER=perfd", *matches).splitlines()
        return [json.loads(line) for line in lines]


def assert_agrees(counted_ns: int, usage_ns: int) -> None:
    """perfd's promise for cpu-time against cpu.stat."""
    if not usage_ns or abs(counted_ns - usage_ns) > max(usage_ns / 100, 2e6):
        raise AssertionError(f"perfd counted {counted_ns} ns, and the kernel {usage_ns} ns")
