"""On hybrid and pure v1 hosts, where systemd leaves every service in the root of perf_event."""

from pathlib import Path

import pytest

from harness import Cgroup
from vm.guest import WORK, assert_agrees, run, unit_property


def test_the_guest_has_v1_controllers():
    assert "perf_event:/\n" in Path("/proc/self/cgroup").read_text()


def test_services_are_charged_their_own_work(service):
    def counts(path):
        return service.call("GetCounts", cgroups=[path])["cgroups"][0]

    root = counts("/")["self"]["cpu-time"]
    usage = {}
    for name, rounds in (("light", 1), ("heavy", 4)):
        run("systemd-run", f"--unit={name}", "--remain-after-exit", "--service-type=oneshot", "-pCPUAccounting=yes",
            "sh", "-c", "; ".join(['"$$@"'] * rounds), "-", *WORK)
        usage[name] = int(unit_property(f"{name}.service", "CPUUsageNSec"))
    assert counts("/")["self"]["cpu-time"] - root < usage["heavy"]
    service.restart()
    for name, used in usage.items():
        # systemd moves a new process into one hierarchy after another, so the two start a little apart.
        assert counts(f"/system.slice/{name}.service")["total"]["cpu-time"] == pytest.approx(used, rel=0.03, abs=2e7)


def test_another_hierarchy_can_be_chosen_and_renames_are_followed(start_daemon):
    daemon = start_daemon(config="[Counting]\nHierarchy=cpuacct")
    with Cgroup.private(Path("/sys/fs/cgroup/cpu,cpuacct")) as top:
        child = top.child("before")
        child.run(*WORK)
        renamed = child.folder.rename(top.folder / "after")
        row = daemon.row(child)
        assert row["path"] == f"{top.path}/after"
        assert_agrees(row["total"]["cpu-time"], int((renamed / "cpuacct.usage").read_text()))
