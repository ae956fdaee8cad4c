"""The always-on counts on a PMU, which here has six counters for instructions."""

import contextlib
import subprocess

import pytest

from harness import WORKLOADS, wait_for

LENGTH = 1_000_000_000
COUNTERS = 6


@pytest.fixture(autouse=True)
def no_other_daemon():
    subprocess.run(["systemctl", "stop", "perfd.socket", "perfd.service"], check=True)


def loop(cgroup, length=LENGTH):
    cgroup.run(WORKLOADS / "known_loop", length)


def instructions(daemon):
    [event] = daemon.call("GetCounts", cgroups=["/"], events=["instructions"])["events"]
    return event


@contextlib.contextmanager
def rival(event, copies):
    """Another program holds counters on every CPU."""
    command = ["perf", "stat", "-a", "-o", "/dev/null", "-e", ",".join([event] * copies), "sh", "-c", "echo; read x"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
        assert perf.stdout.readline()
        yield


def test_each_cgroup_gets_its_instructions_by_default_and_across_a_restart(service, tree):
    short, long = tree.child("short"), tree.child("long")
    # The first run also reads the program from the host, and QEMU counts the other CPU's work on the start.
    loop(tree.child("first"), LENGTH // 2)
    loop(short)
    loop(long)
    service.restart()
    loop(long)
    assert instructions(service)["status"] == "counting"
    assert service.row(short)["total"]["instructions"] == pytest.approx(LENGTH, rel=0.02)
    assert service.row(long)["total"]["instructions"] == pytest.approx(2 * LENGTH, rel=0.02)


def test_multiplexed_two_to_one_among_its_own_events(start_daemon, tree):
    names = [f"i{number}" for number in range(2 * COUNTERS)]
    daemon = start_daemon("--events", ",".join(f"instructions/name={name}/" for name in names))
    loop(tree)
    row = daemon.row(tree)
    assert row["total"] == pytest.approx(dict.fromkeys(names, LENGTH), rel=0.02)
    assert row["coverage"] == pytest.approx(dict.fromkeys(names, 0.5), abs=0.1)


def test_multiplexed_two_to_one_by_another_program(start_daemon, tree):
    daemon = start_daemon("--events", "instructions")
    with rival("instructions", 2 * COUNTERS - 1):
        loop(tree)
        row = daemon.row(tree)
        assert instructions(daemon)["status"] == "multiplexed"
    assert row["total"]["instructions"] == pytest.approx(LENGTH, rel=0.02)
    assert row["coverage"]["instructions"] == pytest.approx(0.5, abs=0.1)


def test_a_starved_event_is_marked_and_recovers(start_daemon, tree):
    daemon = start_daemon("--events", "instructions,cpu-time")
    during, after = tree.child("during"), tree.child("after")
    with rival("instructions:D", COUNTERS):
        wait_for(lambda: instructions(daemon)["status"] == "starved", "the mark")
        loop(during, LENGTH // 4)
        row = daemon.row(during)
    assert row["total"]["cpu-time"] > 0
    assert "instructions" not in row["total"], "what was never measured is not 0"

    wait_for(lambda: instructions(daemon)["status"] != "starved", "the recovery")
    loop(after)
    assert daemon.row(after)["total"]["instructions"] == pytest.approx(LENGTH, rel=0.02)
    assert daemon.row(during)["total"].get("instructions", 0) < LENGTH / 4 * 1.02


def test_a_pause_lends_the_counters(start_daemon, tree):
    daemon = start_daemon("--events", ",".join(f"instructions/name=i{n}/" for n in range(COUNTERS)))
    daemon.ctl("pause")
    report = subprocess.run(["perf", "stat", "-x,", "-e", "instructions", WORKLOADS / "known_loop", str(LENGTH // 4)],
                            capture_output=True, text=True, check=True).stderr
    assert report.split(",")[4] == "100.00"
    daemon.ctl("resume")
    loop(tree)
    assert daemon.row(tree)["total"]["i0"] == pytest.approx(LENGTH, rel=0.02)
