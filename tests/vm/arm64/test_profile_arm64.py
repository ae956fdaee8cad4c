"""The unwinder on arm64, driven by a real cycle counter."""

from pathlib import Path

import pytest

from profiling import CHAINS, MODES, UNFINISHED, check_mode, profile, profile_modes


@pytest.fixture
def daemon(start_daemon):
    """It leaves the cycle counter free. QEMU's other counters overflow late, at a system call, for perf too."""
    return start_daemon("--events", "cpu-time")


@pytest.fixture(autouse=True)
def unthrottled():
    """Else the deep stacks make the kernel lower its limit on sample rates, for all later tests."""
    limit = Path("/proc/sys/kernel/perf_cpu_time_max_percent")
    usual = limit.read_text()
    limit.write_text("0")
    yield
    limit.write_text(usual)


def test_whole_stacks(daemon, tmp_path):
    stacks = profile_modes(daemon, tmp_path, 0.3, "-F", 299)
    for mode in MODES:
        check_mode(stacks, mode)


def test_shares_by_cycles(daemon):
    stacks = profile(daemon, "-F", 997, "--", CHAINS, "shares", 1.5)
    for name, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert stacks.share("_start", "main", name, "burn") == pytest.approx(share, abs=0.03)


def test_weights_are_events(daemon):
    assert profile(daemon, "-F", 997, "-e", "instructions", "--", CHAINS, "aligned", 0.3).weight("burn") > 10**7


def test_python(daemon):
    stacks = profile(daemon, "-F", 997, "--", "/usr/bin/python3", "-c", "import argparse, json, decimal")
    assert stacks.weight("_start", "Py_BytesMain") > 50
    assert stacks.share(UNFINISHED) <= 0.01, [stack for stack in stacks if UNFINISHED in stack]


def test_off_cpu(daemon):
    assert profile(daemon, "--off-cpu", "--", CHAINS, "naps", 0.32).weight("_start", "main", "long_nap") > 0.12e9
