"""These tests change the machine, so they run only in a guest: see tests/vm/run."""

import socket
import subprocess
from pathlib import Path

import pytest

from vm.guest import Service


@pytest.fixture(autouse=True, scope="session")
def only_in_a_guest():
    if socket.gethostname() != "guest" or not Path("/job/script").exists():
        pytest.exit("the tests in tests/vm run only through tests/vm/run", 2)


@pytest.fixture
def service():
    """The installed service, running. It is left running, with its default configuration."""
    running = Service()
    try:
        running.start()
        yield running
        if running.config.exists():
            running.config.unlink()
            subprocess.run(["systemctl", "try-reload-or-restart", "perfd"], check=True)
    finally:
        # pytest shows this only for a test that failed.
        subprocess.run(["journalctl", "--lines=12", "--unit=perfd"])
