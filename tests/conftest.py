"""The fixtures that all system tests share, and the closing line."""

import contextlib
import os

import pytest

from harness import Cgroup, Daemon, make_mounts_private


def pytest_configure():
    if os.geteuid() == 0:
        make_mounts_private()


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root, for BPF and cgroups")


@pytest.fixture
def tree():
    """A private cgroup subtree."""
    need_root()
    with Cgroup.private() as top:
        yield top


@pytest.fixture
def start_daemon():
    """Starts daemons with the arguments of Daemon, and stops them after the test."""
    need_root()
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Daemon(*arguments, **options))


@pytest.fixture(scope="module")
def daemon():
    """A daemon with default settings, shared by the tests of a file."""
    need_root()
    with Daemon() as running:
        yield running


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(stats.get(k, [])) for k in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
