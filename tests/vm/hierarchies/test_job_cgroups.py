"""Jobs on cgroups, where perf events know only the perf_event hierarchy."""

from pathlib import Path

import pytest

from harness import Cgroup
from recordings import recording, reported
from stat_jobs import Controlled, Toucher, stat, value


def test_a_container_is_in_both_hierarchies(service, tree, tmp_path):
    mount, command = Path("/sys/fs/cgroup/perf_event"), service.ctl_command()
    arguments = ("-e", "faults", "-G", tree.path)
    with Cgroup(mount / tree.folder.name, mount) as twin, Toucher(tree) as target:
        twin.add(target.pid)
        with Controlled(command, *arguments) as whole, Controlled(command, "-A", *arguments) as by_cpu, \
                recording(service, *arguments, "-c", 1, "-o", tmp_path / "perf.data") as running:
            target.touch(500)
            counts = [value(whole.stop()[0]), sum(map(value, by_cpu.stop())), reported(running.stop())]
    assert counts == pytest.approx([500] * 3, abs=5)


def test_a_service_is_not(service, tmp_path):
    done = service.ctl("record", "-o", tmp_path / "perf.data", "-G", "perfd.service", "true", status=1)
    assert "/system.slice/perfd.service is not there" in done.stderr
    assert sum(map(value, stat(service, "-A", "-e", "cpu-time", "-G", "perfd.service", "true"))) > 0
