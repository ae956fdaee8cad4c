"""perfctl stat, with perfd in its sandbox."""

import pytest

from stat_jobs import Controlled, Toucher, value


def test_another_users_process_and_a_cgroup_with_its_own_engine(service, tree):
    with Toucher(tree, user="nobody") as target:
        with Controlled(service.ctl_command(), "-e", "faults,syscalls:sys_enter_munmap", "-p", target.pid) as task, \
                Controlled(service.ctl_command(), "-e", "faults:u", "-G", tree.folder.name) as cgroup:
            target.touch(500)
            assert value(cgroup.stop()[0]) == pytest.approx(500, abs=5)
            assert [value(line) for line in task.stop()] == [pytest.approx(500, abs=5), 1]
