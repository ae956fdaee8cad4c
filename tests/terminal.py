"""A command in a tmux server of its own."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Sequence

from harness import wait_for


class Terminal:
    """When the command ends, the screen says "exit STATUS"."""

    def __init__(self, command: Sequence[str], columns: int = 80, lines: int = 24, **environment: str):
        self.folder = tempfile.TemporaryDirectory(prefix="perfd-")
        words = ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
        self.pid = int(self.tmux("new-session", "-d", "-P", "-F", "#{pane_pid}", "-x", columns, "-y", lines,
                                 "sh", "-c", f'trap : INT; {shlex.join(words)}; echo "exit $?"; exec cat'))

    def tmux_command(self, *arguments: object) -> list[str]:
        return ["tmux", "-u", "-f", os.devnull, "-S", f"{self.folder.name}/tmux", *map(str, arguments)]

    def tmux(self, *arguments: object) -> str:
        environment = {name: value for name, value in os.environ.items() if name not in ("NO_COLOR", "TMUX")}
        return subprocess.check_output(self.tmux_command(*arguments), encoding="utf-8",
                                       env={**environment, "LC_ALL": "C.UTF-8"})

    def is_running(self) -> bool:
        return not re.search(r"^exit \d+$", self.screen(), re.MULTILINE)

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

    def __exit__(self, failure: object, *_: object) -> None:
        """Interrupts the command, which must end well. A hang-up could wedge LeakSanitizer's last check."""
        try:
            if not failure and self.is_running():
                self.press("C-c")
                self.shows("exit 0")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            subprocess.run(self.tmux_command("kill-server"), stderr=subprocess.DEVNULL)
            self.folder.cleanup()
