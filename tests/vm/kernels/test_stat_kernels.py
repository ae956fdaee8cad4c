"""What perfctl stat needs of each kernel: inherited groups, watching a thread, and a second engine."""

import pytest

from stat_jobs import STEADY, Controlled, Toucher, parse, perf_stat, stat, value


def test_a_group_agrees_with_perf_while_children_exit(service):
    arguments = ("-e", "{faults,minor-faults}", STEADY, "fork", 20, 500)
    lines, exact = stat(service, "-I", 20, *arguments), value(parse(perf_stat("-j", *arguments))[0])
    totals = [sum(value(line) for line in lines[i::2] if line["event-runtime"]) for i in range(2)]
    assert totals == pytest.approx([exact] * 2, rel=0.01)


def test_a_thread_ends_its_job(service):
    with Toucher(mode="thread") as target, Controlled(service.ctl_command(), "-e", "faults", "-t", target.tid) as job:
        target.touch(1000)
        target.leave()
        assert value(job.wait()[0]) == pytest.approx(1000, abs=50)


@pytest.mark.parametrize("options", [["-e", "faults"], ["-e", "faults:u"], ["-e", "faults", "-A"]],
                         ids=["shared", "private", "per-cpu"])
def test_cgroups(service, tree, options):
    with Toucher(tree.child("below")) as target, Controlled(service.ctl_command(), *options, "-G", tree.path) as job:
        target.touch(500)
        assert sum(map(value, job.stop())) == pytest.approx(500, abs=5)


def test_cgroups_by_cpu(service, tree):
    with Controlled(service.ctl_command(), "-A", "-e", "faults", "--for-each-cgroup", f"^{tree.path[1:]}/") as job:
        tree.child("late").run("taskset", "-c", 1, STEADY, "touch", 2000)
        assert [int(line["cpu"]) for line in job.stop() if value(line) >= 2000] == [1]
