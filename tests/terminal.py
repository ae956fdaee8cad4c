"""A command in a tmux server of its own."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import wait_for


class Terminal:
    """When the command ends, the screen says "exit STATUS"."""

    def __init__(self, command: Sequence[str], columns: int = 80, lines: int = 24, **environment: str):
        self.folder = tempfile.TemporaryDirectory(prefix="perfd-")
        words = ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
        self.pid = int(self.tmux("new-session", "-d", "-P", "-F", "#{pane_pid}", "-x", columns, "-y", lines,
                                 "sh", "-c", f'trap : INT; {shlex.join(words)}; echo "exit $?"; exec cat'))

    def tmux(self, *arguments: object) -> str:
        command = ["tmux", "-u", "-f", os.devnull, "-S", f"{self.folder.name}/tmux", *map(str, arguments)]
        environment = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "TMUX")}
        return subprocess.check_output(command, encoding="utf-8", env={**environment, "LC_ALL": "C.UTF-8"})

    def command_pid(self) -> int:
        return int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    def press(self, *keys: str) -> None:
        self.tmux("send-keys", *keys)

    def screen(self, *options: str) -> str:
        return self.tmux("capture-pane", "-p", *options)

    def wait(self, condition: Callable[[str], object]) -> str:
        """Returns the first screen that meets the condition."""
        try:
            return wait_for(lambda: screen if condition(screen := self.screen()) else "", "the screen")
        except TimeoutError as error:
            raise TimeoutError(f"the screen stayed so:\n{self.screen()}") from error

    def shows(self, *texts: str, without: str = "\0") -> str:
        return self.wait(lambda screen: all(text in screen for text in texts) and without not in screen)

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        self.tmux("kill-server")
        self.folder.cleanup()
