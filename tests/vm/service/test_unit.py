"""The packaged service under systemd."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from harness import wait_for
from vm.guest import WORK, assert_agrees, run, unit_property


def test_it_starts_on_a_stock_kernel_and_says_so(service):
    assert Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "3\n"
    assert service.show("SubState") == "running"
    assert re.match(r"Counting [1-9]\d+ cgroups on \d CPUs", service.show("StatusText"))
    events = service.call("GetCounts", cgroups=["/"])["events"]
    assert {"cpu-time", "page-faults"} <= {event["name"] for event in events if event["status"] == "counting"}
    [entry] = service.journal("PERFD_EVENT=started", f"_PID={service.pid}")
    assert (entry["PRIORITY"], entry["_TRANSPORT"]) == ("6", "journal")
    assert entry["CODE_FILE"].endswith("daemon/main.c")


def test_the_units_are_sound_and_sandboxed(service):
    done = subprocess.run(["systemd-analyze", "verify", "--man=no", "perfd.service"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    report = run("systemd-analyze", "security", "perfd.service")
    assert float(re.search(r"exposure level for perfd.service: ([\d.]+)", report)[1]) <= 4.0


def test_a_transient_unit_agrees_with_systemd(service):
    run("systemd-run", "--unit=work", "--remain-after-exit", "--service-type=oneshot", *WORK)
    usage = int(unit_property("work.service", "CPUUsageNSec"))
    run("systemctl", "stop", "work.service")
    [row] = json.loads(service.ctl("counts", "--json", "work.service").stdout)["cgroups"]
    assert (row["path"], row["id"]) == ("/system.slice/work.service", 0)
    assert_agrees(row["total"]["cpu-time"], usage)


def test_reload(service, tree):
    tree.run(*WORK)
    before, pid = service.row(tree)["total"], service.pid
    with service.connect() as client:
        service.configure("[Counting]\nEvents=page-faults,cpu-time")
        assert len(client.call("GetCounts", cgroups=["/"])["events"]) == 2

    with pytest.raises(AssertionError, match="Job for perfd.service failed"):
        service.configure("[Counting]\nEvents=cycels")
    assert f"{service.config}:2: " in service.journal("PERFD_EVENT=reload-failed")[-1]["MESSAGE"]
    assert "the last reload failed" in service.show("StatusText")
    assert (service.pid, service.show("ActiveState")) == (pid, "active")
    after = service.row(tree)["total"]
    assert set(after) == {"page-faults", "cpu-time"} and after["page-faults"] == before["page-faults"]
    assert_agrees(after["cpu-time"], tree.usage_ns())


def test_work_on_a_cpu_that_left_and_returned_is_counted(service, tree):
    online = Path("/sys/devices/system/cpu/cpu1/online")

    def faults_on_cpu_1():
        cgroup = tree.child(str(len(list(tree.folder.iterdir()))))
        run("taskset", "-c", 1, "sh", "-c", f'echo 0 >{cgroup.folder}/cgroup.procs; exec "$@"', "-", *WORK)
        counts = service.row(cgroup)["total"]
        assert_agrees(counts["cpu-time"], cgroup.usage_ns())
        return counts["page-faults"]

    usual = faults_on_cpu_1()
    try:
        online.write_text("0")
        tree.run(*WORK)
        assert_agrees(service.row(tree)["total"]["cpu-time"], tree.usage_ns())
    finally:
        online.write_text("1")
    wait_for(lambda: faults_on_cpu_1() == pytest.approx(usual, rel=0.25), "the returned CPU's faults")
    assert usual > 10


def test_who_may_do_what(service):
    member = {"user": "nobody", "group": "nogroup", "extra_groups": ["perfd", "adm"]}
    assert json.loads(service.ctl("counts", "--json", **member).stdout)["cgroups"]
    assert "no permission" in service.ctl("reload", status=1, **member).stderr
    assert "perfd" in service.ctl("counts", status=1, **{**member, "extra_groups": ["adm"]}).stderr
    service.configure("[Daemon]\nAdminGroup=adm")
    service.ctl("reload", **member)


def test_a_client_starts_the_daemon(service):
    run("systemctl", "stop", "perfd.service")
    assert service.pid == 0
    assert service.call("GetCounts")["cgroups"]
    assert service.pid != 0
