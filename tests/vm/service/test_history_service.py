"""The history, with perfd under systemd."""

import json
import os
import signal

from harness import wait_for
from vm.guest import ENDLESS_WORK, WORK, assert_agrees, run


def cpu_times(service, tree):
    rows = json.loads(service.ctl("report", "--json", f"{tree.path}/*").stdout)["rows"]
    return {row["key"]: row["counts"]["cpu-time"] for row in rows}


def test_a_kill_and_a_step_of_the_clock_lose_nothing(service, tree):
    def wait_for_write():
        def writes():
            return service.call("GetStatus")["features"]["history"]["writes"]

        before = writes()
        wait_for(lambda: writes() > before, "a write")

    service.configure("[History]\nInterval=500ms\n")
    busy, brief = tree.child("busy"), tree.child("brief")
    load = busy.spawn(*ENDLESS_WORK)
    wait_for_write()
    run("date", "--set=-1hour")
    try:
        wait_for_write()
    finally:
        run("date", "--set=+1hour")

    # The stopped daemon cannot write what this job does.
    pid = service.pid
    os.kill(pid, signal.SIGSTOP)
    brief.run(*WORK)
    usage = brief.usage_ns()
    brief.remove()
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not os.path.exists(f"/proc/{pid}"), "the daemon to end")
    load.kill()
    load.wait()

    wait_for_write()
    times = cpu_times(service, tree)
    assert_agrees(times[brief.path], usage)
    assert_agrees(times[busy.path], busy.usage_ns())
    assert not list(service.state.glob("*.damaged-*"))


def test_members_of_the_group_get_reports_and_others_do_not(service):
    member = service.ctl("report", "--by", "unit", user="nobody", group="nogroup", extra_groups=["perfd"])
    assert "perfd.service" in member.stdout
    outsider = service.ctl("report", status=1, user="nobody", group="nogroup", extra_groups=[])
    assert "join the group perfd" in outsider.stderr
