"""The counts are right, by cpu.stat and by perf. Guests run this file on other kernels too."""

import os
import signal
import subprocess

import pytest

from counting import (MS, STEPS, Auditor, assert_matches_cpu_stat, assert_near, compare_with_perf, proceed, stepping,
                      undisturbed, wait_until_blocked)
from harness import wait_for

FAULTS = ["page-faults", "minor-faults", "major-faults"]


def test_cpu_time_agrees_with_cpu_stat(daemon, tree):
    cgroups = [tree.child(name) for name in ("a", "b", "b/c")]
    for process in [cgroup.spawn(STEPS, "spin", 60 * (i + 1)) for i, cgroup in enumerate(cgroups)]:
        assert process.wait() == 0
    for cgroup in (tree, *cgroups):
        assert_matches_cpu_stat(daemon, cgroup)
    assert daemon.row(cgroups[1])["self"]["cpu-time"] >= 120 * MS
    assert daemon.row(tree)["self"]["cpu-time"] == 0


@pytest.mark.parametrize("events, steps, least", [
    (["cpu-clock"], ["spin", 400], 400 * MS),
    (["context-switches"], ["nap", 1000], 300),
    (["cpu-migrations", "context-switches"], ["hop", 300], 299),
    (["page-faults", "minor-faults"], ["touch", 5000], 5000),
    (FAULTS, ["major", 500], 0),
], ids=["clock", "switches", "migrations", "minor", "major"])
def test_events_agree_with_perf(daemon, tree, events, steps, least):
    assert compare_with_perf(daemon, tree, events, *steps)[events[0]] > least * 0.99


def test_faults_are_perfs_and_not_the_tasks(daemon, tree):
    ours = compare_with_perf(daemon, tree.child("runtime"), FAULTS, "protect", 100_000, slack=100)
    assert ours["page-faults"] >= 99_000 and ours["minor-faults"] < 1000
    ours = compare_with_perf(daemon, tree.child("neighbour"), FAULTS, "populate", 10_000, slack=100)
    assert ours["page-faults"] < 1000


def test_a_task_that_moves_itself_takes_nothing_along(daemon, tree):
    def check():
        with tree.child("before") as before, tree.child("after") as after:
            before.run(STEPS, "spin", 200, "touch", 3000, "join", after.folder, "spin", 500)
            assert_matches_cpu_stat(daemon, before)
            assert_matches_cpu_stat(daemon, after)
            assert daemon.row(after)["self"]["cpu-time"] >= 495 * MS
            assert daemon.row(after)["self"]["page-faults"] < 100 < 3000 < daemon.row(before)["self"]["page-faults"]

    undisturbed(daemon, check)


def test_a_task_that_hurries_through_many_cgroups_leaves_each_its_part(daemon, tree):
    def check():
        with tree.child("route") as route:
            stops = [route.child(str(i)) for i in range(100)]
            os.kill(daemon.pid, signal.SIGSTOP)
            try:
                route.run(STEPS, *[word for stop in stops for word in ("join", stop.folder, "touch", 10)], "join",
                          route.folder)
            finally:
                os.kill(daemon.pid, signal.SIGCONT)
            rows = daemon.call("GetCounts", cgroups=[f"{route.path}/*"])["cgroups"]
            assert [10 <= row["self"]["page-faults"] < 20 for row in rows if row["id"]] == [True] * 100

    undisturbed(daemon, check)


@pytest.mark.parametrize("work, stopped", [("spin", False), ("thread", True)])
def test_a_busy_task_that_is_moved_leaves_each_its_part(daemon, tree, work, stopped):
    """With the daemon stopped, the kernel side has to split the time alone."""
    stops = [tree.child(name) for name in "abc"]
    if stopped:
        os.kill(daemon.pid, signal.SIGSTOP)
    try:
        with stepping(stops[0], "pin", 1, work, 100_000) as process:
            for cgroup in stops:
                cgroup.add(process.pid)
                wait_for(lambda: cgroup.usage_ns() > 450 * MS, "enough work for a tick to be under 1%")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    for cgroup in stops:
        assert_matches_cpu_stat(daemon, cgroup)


def test_short_lived_cgroups_add_to_their_parent(daemon, tree):
    tree.run(STEPS, "visit", 200, cwd=tree.folder)
    assert_matches_cpu_stat(daemon, tree)
    visits = daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]
    assert len(visits) == 200
    assert all(row["id"] == 0 and row["formerId"] for row in visits)
    assert sum(row["self"]["cpu-time"] for row in visits) >= 990 * MS


def test_every_ancestor_of_a_deep_cgroup_is_counted(daemon, tree):
    chain = [tree]
    for level in range(40):
        chain.append(chain[-1].child(f"level{level}"))
    chain[-1].run(STEPS, "spin", 50)
    rows = daemon.call("GetCounts", cgroups=[f"{tree.path}*"])["cgroups"]
    assert [row["path"] for row in rows] == [cgroup.path for cgroup in chain]
    assert all(row["total"] == rows[-1]["self"] for row in rows)
    assert_matches_cpu_stat(daemon, chain[14])


def test_work_on_two_cpus_adds_up(daemon, tree):
    for process in [tree.spawn(STEPS, "pin", cpu, "spin", 300) for cpu in (0, 1)]:
        process.wait()
    assert daemon.row(tree)["self"]["cpu-time"] >= 600 * MS
    assert_matches_cpu_stat(daemon, tree)


def test_a_task_that_never_switches_is_seen_while_it_runs(daemon, tree):
    with stepping(tree, "pin", 1, "spin", 100_000):
        wait_for(lambda: tree.usage_ns() > 100 * MS, "some work")
        before, ours, after = tree.usage_ns(), daemon.row(tree)["self"]["cpu-time"], tree.usage_ns()
    assert before - 2 * MS <= ours <= after + 2 * MS


def test_idle_time_belongs_to_no_cgroup(daemon, tree):
    def read():
        reply = daemon.call("GetCounts", cgroups=["/"], events=["cpu-clock"])
        return reply["monotonicNs"], reply["cgroups"][0]["total"]["cpu-clock"] + reply["events"][0]["idle"]

    def wake_every_cpu_and_read():
        tree.run(STEPS, *[word for cpu in os.sched_getaffinity(0) for word in ("pin", cpu)])
        return read()

    first = wake_every_cpu_and_read()
    start = wake_every_cpu_and_read()
    tree.run("sleep", "0.3")
    end = wake_every_cpu_and_read()
    last = wake_every_cpu_and_read()
    cpus = daemon.call("GetStatus")["cpus"]
    assert (end[0] - start[0]) * cpus <= last[1] - first[1]
    assert end[1] - start[1] <= (last[0] - first[0]) * cpus
    assert daemon.row(tree)["self"]["cpu-clock"] < last[0] - first[0] - 250 * MS


def test_a_cgroup_that_did_nothing_reads_zero(daemon, tree):
    counting = [event["name"] for event in daemon.call("GetCounts")["events"] if event["status"] == "counting"]
    assert len(counting) >= 7
    assert daemon.row(tree)["total"] == dict.fromkeys(counting, 0)


def test_a_path_made_again_is_a_new_cgroup(start_daemon, tree):
    # Slots are then used again, and in no order.
    daemon = start_daemon(config="[Counting]\nMaxRemoved=1\n")
    tree.run(STEPS, "churn", 20, cwd=tree.folder)
    wait_for(lambda: daemon.call("GetStatus")["removedCgroups"] <= 1, "slots to come free")
    daemon.config.write_text("")
    daemon.ctl("reload")
    first = tree.child("service")
    first.run(STEPS, "spin", 30)
    usage = first.usage_ns()
    first.remove()
    second = tree.child("service")
    old, new = daemon.call("GetCounts", cgroups=[second.path])["cgroups"]
    assert (old["id"], old["formerId"], new["id"]) == (0, first.id, second.id)
    assert_near(old["self"]["cpu-time"], usage, 2 * MS)
    assert new["self"]["cpu-time"] == 0


def test_cgroups_from_before_the_start_count_from_then(start_daemon, tree):
    old = tree.child("old/leaf")
    with stepping(old, "spin", 100, "await", "ready", "spin", 100, "await", "done") as process:
        wait_until_blocked(process)
        daemon = start_daemon()
        before = old.usage_ns()
        proceed(process)
        assert_near(daemon.row(old)["self"]["cpu-time"], old.usage_ns() - before, 2 * MS)


def test_totals_add_up_and_never_fall_while_cgroups_come_and_go(start_daemon, tree):
    homes = [tree.child(name) for name in "ab"]
    daemon = start_daemon(config="[Counting]\nMaxRemoved=8\n")
    auditor = Auditor()
    visitors = [home.spawn(STEPS, "visit", 40, cwd=home.folder) for home in homes]
    while any(visitor.poll() is None for visitor in visitors):
        auditor.check(daemon.call("GetCounts"))
    wait_for(lambda: daemon.call("GetStatus")["removedCgroups"] <= 8, "the oldest to be forgotten")
    auditor.check(daemon.call("GetCounts"))
    for home in homes:
        assert daemon.row(home)["departed"]["cpu-time"] > 100 * MS
        assert_matches_cpu_stat(daemon, home)


def test_the_most_events_load_and_one_more_is_refused(start_daemon, tree):
    names = [f"faults{i}" for i in range(41)]
    events = [f"software/config=2,name={name}/" for name in names]
    daemon = start_daemon("--events", ",".join(events[:40]))
    tree.run(STEPS, "touch", 1000)
    counts = daemon.row(tree)["self"]
    assert list(counts) == names[:40] and len(set(counts.values())) == 1 and counts["faults39"] >= 1000
    refused = subprocess.run([*daemon.command[:-1], ",".join(events)], capture_output=True, text=True)
    assert refused.returncode == 1 and "at most 40" in refused.stderr


def test_runqueue_wait_agrees_with_schedstat(start_daemon, tree):
    daemon = start_daemon("--events", "default,runqueue-wait")
    victim = tree.child("victim")
    with stepping(tree.child("neighbour"), "pin", 0, "say", "spinning", "spin", 100_000) as neighbour, \
            stepping(victim, "await", "ready", "pin", 0, "spin", 100, "await", "done") as process:
        neighbour.stdout.readline()
        wait_until_blocked(process)

        def read():
            with open(f"/proc/{process.pid}/schedstat") as schedstat:
                return daemon.row(victim)["self"]["runqueue-wait"], int(schedstat.read().split()[1])

        before = read()
        proceed(process)
        after = read()
    assert after[0] - before[0] == after[1] - before[1] > 20 * MS
