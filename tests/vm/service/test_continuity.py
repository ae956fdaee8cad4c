"""No count is lost while no daemon runs."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import wait_for
from vm.guest import ENDLESS_WORK, WORK, assert_agrees, run

UNIT_DROP_IN = Path("/run/systemd/system/perfd.service.d/test.conf")
GATE = Path("/run/perfd-test-gate")
LEDGER_VERSION_OFFSET = 8


@contextlib.contextmanager
def unit_settings(text):
    UNIT_DROP_IN.parent.mkdir(exist_ok=True)
    UNIT_DROP_IN.write_text(f"[Service]\n{text}\n")
    run("systemctl", "daemon-reload")
    try:
        yield
    finally:
        UNIT_DROP_IN.unlink()
        run("systemctl", "daemon-reload")


def epoch_of(service):
    return service.call("GetCounts", cgroups=["/"])["epoch"]


def loaded_programs():
    """The named BPF programs, but for systemd's own."""
    return re.findall(r"bpf_prog_\w{16}_(?!sd_)\w+", run("grep", "-F", "[bpf]", "/proc/kallsyms"))


def held_by_systemd():
    held = {}
    for fd in Path("/proc/1/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held[fd] = os.readlink(fd)
    return {fd: name for fd, name in held.items() if re.search("bpf-map|bpf.link|perf_event|memfd:perfd", name)}


def wait_for_successor(service, pid):
    wait_for(lambda: service.pid not in (0, pid) and service.show("SubState") == "running", "a new daemon", 200)


@contextlib.contextmanager
def nothing_is_lost(service, tree):
    """Keeps a CPU busy throughout the block, which replaces the daemon."""
    epoch, pid = epoch_of(service), service.pid
    busy = tree.child("busy")
    load = busy.spawn(*ENDLESS_WORK)
    yield
    wait_for_successor(service, pid)
    load.kill()
    load.wait()
    assert epoch_of(service) == epoch
    assert_agrees(service.row(busy)["total"]["cpu-time"], busy.usage_ns())
    assert_agrees(service.row(tree)["total"]["cpu-time"], tree.usage_ns())


@pytest.mark.parametrize("ending", ["restart", "kill"])
def test_cgroups_that_come_and_go_in_the_gap(service, tree, ending):
    old = tree.child("old")
    old.run(*WORK)
    faults = service.row(old)["total"]["page-faults"]
    hold = f"ExecStartPre=/bin/sh -c 'while test -e {GATE}; do sleep 0.2; done'"
    with unit_settings(hold), nothing_is_lost(service, tree):
        GATE.touch()
        try:
            service.kill() if ending == "kill" else run("systemctl", "restart", "--no-block", "perfd")
            wait_for(lambda: service.show("SubState") == "start-pre", "the gap")
            brief, new = tree.child("brief"), tree.child("new")
            usage = {}
            for cgroup in (old, brief, new):
                cgroup.run(*WORK)
                usage[cgroup] = cgroup.usage_ns()
            old.remove()
            brief.remove()
        finally:
            GATE.unlink()
    for cgroup in (old, brief, new):
        row = service.row(cgroup)
        assert (row["path"], row["id"]) == (cgroup.path, new.id if cgroup is new else 0)
        assert_agrees(row["total"]["cpu-time"], usage[cgroup])
        assert row["total"]["page-faults"] == pytest.approx(faults * (2 if cgroup is old else 1), rel=0.25)


def test_a_package_upgrade(service, tree):
    with nothing_is_lost(service, tree):
        run("dpkg", "--install", os.environ["PERFD_DEB"])


def test_a_start_that_fails_on_a_bad_file(service, tree):
    with nothing_is_lost(service, tree):
        service.config.write_text("nonsense")
        with pytest.raises(AssertionError, match="Job for perfd.service failed"):
            service.restart()
        service.config.unlink()


def test_the_watchdog_spares_an_idle_daemon_and_replaces_a_stuck_one(service, tree):
    with unit_settings("WatchdogSec=6\nWatchdogSignal=SIGKILL"):
        service.restart()
        pid = service.pid
        time.sleep(7)
        assert service.pid == pid
        with nothing_is_lost(service, tree):
            os.kill(pid, signal.SIGSTOP)
    service.restart()
    assert "Watchdog timeout" in run("journalctl", "--unit=perfd")


def test_another_versions_layout_begins_a_new_epoch(service, tree):
    epoch, programs = epoch_of(service), len(loaded_programs())
    [ledger] = [fd for fd, name in held_by_systemd().items() if "perfd-ledger" in name]
    with ledger.open("r+b") as stored:
        stored.seek(LEDGER_VERSION_OFFSET)
        stored.write(b"\xff")
    service.restart()
    assert epoch_of(service) > epoch
    assert any("another version" in entry["MESSAGE"] for entry in service.journal(f"_PID={service.pid}"))
    wait_for(lambda: len(loaded_programs()) == programs, "the kernel to free the old programs")
    tree.run(*WORK)
    assert_agrees(service.row(tree)["total"]["cpu-time"], tree.usage_ns())


def test_a_stop_leaves_nothing_attached(service):
    epoch = epoch_of(service)
    assert held_by_systemd() and loaded_programs()
    run("systemctl", "stop", "perfd.service")
    assert not held_by_systemd()
    wait_for(lambda: not loaded_programs(), "the kernel to free the programs")
    service.start()
    assert epoch_of(service) > epoch
