"""The engine's limits, hierarchies and events, and the methods that serve it."""

import ctypes
import json
import os
import signal
import statistics
import subprocess
from pathlib import Path

import pytest

from counting import (MS, STEPS, Auditor, assert_matches_cpu_stat, assert_near, compare_with_perf, key_of, stepping,
                      undisturbed)
from harness import WORKLOADS, Cgroup, VarlinkError, make_mounts_private, wait_for

MS_BIND = 0x1000


@pytest.fixture
def pmu_event():
    """An event that is read from a PMU, as hardware events are."""
    if not Path("/sys/bus/event_source/devices/msr/events/tsc").exists():
        pytest.skip("needs the msr PMU; the arm64 guest covers hardware events")
    return "msr/tsc/"


@pytest.fixture
def v1_tree(tree):
    mount = Path("/sys/fs/cgroup/systemd")
    if not (mount / "tasks").exists():
        pytest.skip("this host has no v1 hierarchy; the hybrid and v1 guests have one")
    with Cgroup.private(mount) as top:
        yield top


def events_of(daemon):
    return {event["name"]: event for event in daemon.call("GetCounts", cgroups=["/"])["events"]}


def reconfigure(daemon, text):
    daemon.config.write_text(f"[Counting]\n{text}\n")
    daemon.ctl("reload")


def test_a_pmu_event_agrees_with_perf(start_daemon, tree, pmu_event):
    daemon = start_daemon("--events", f"cpu-clock,{pmu_event}")
    assert compare_with_perf(daemon, tree, [pmu_event], "spin", 300)[pmu_event] > 0
    assert events_of(daemon)[pmu_event]["coverage"] == 1 and "coverage" not in daemon.row(tree)


def test_a_pmu_event_is_split_when_a_busy_task_is_moved(start_daemon, tree, pmu_event):
    """The time stamp counter keeps step with the clock, so each part has the same ratio."""
    daemon = start_daemon("--events", f"cpu-clock,{pmu_event}")
    stops = [tree.child(name) for name in "abc"]
    with stepping(stops[0], "pin", 1, "spin", 50, "join", stops[1].folder, "spin", 100_000) as process:
        wait_for(lambda: stops[1].usage_ns() > 100 * MS, "some work")
        stops[2].add(process.pid)
        wait_for(lambda: stops[2].usage_ns() > 50 * MS, "some work")
    ratios = [row[pmu_event] / row["cpu-clock"] for row in (daemon.row(cgroup)["self"] for cgroup in stops)]
    assert_near(min(ratios), max(ratios))


def test_the_clock_keeps_step_with_a_pmu_when_tasks_take_quick_turns(start_daemon, tree, pmu_event):
    """There, cpu-clock comes from the scheduler's clock."""
    daemon = start_daemon("--events", f"cpu-clock,{pmu_event}")

    def check():
        with tree.child("ring") as ring:
            members = [ring.child(str(i)) for i in range(12)]
            subprocess.run([WORKLOADS / "relay", "1", *(member.folder for member in members)], input=b"\n",
                           stdout=subprocess.DEVNULL, check=True)
            ring.run(STEPS, "spin", 300)
            rows = [daemon.row(cgroup)["self"] for cgroup in (ring, *members)]
        assert all(row["cpu-clock"] > MS for row in rows)
        # The median, since a hypervisor may stop the CPU between the readings of the two clocks.
        ratios = [row[pmu_event] / row["cpu-clock"] for row in rows]
        assert_near(statistics.median(ratios[1:]), ratios[0])

    undisturbed(daemon, check)


def test_forty_pmu_events_count_at_once(start_daemon, tree, pmu_event):
    daemon = start_daemon("--events", ",".join(f"msr/tsc,name=tsc{i}/" for i in range(40)))
    tree.run(STEPS, "spin", 100)
    counts = daemon.row(tree)["self"]
    assert len(counts) == 40 and counts["tsc39"] > 50 * MS
    assert_near(min(counts.values()), max(counts.values()))


def test_a_pause_shows_as_unmeasured(start_daemon, tree, pmu_event):
    daemon = start_daemon("--events", f"cpu-time,{pmu_event}")
    tree.run(STEPS, "spin", 20)
    daemon.ctl("pause")
    before = daemon.row(tree)["self"]
    tree.run(STEPS, "spin", 100)
    during = daemon.row(tree)["self"]
    assert during[pmu_event] == before[pmu_event] > 0 and during["cpu-time"] >= before["cpu-time"] + 100 * MS
    assert events_of(daemon)[pmu_event]["status"] == "paused" and "paused" in daemon.ctl("status").stdout

    daemon.ctl("resume")
    tree.run(STEPS, "spin", 20)
    assert daemon.row(tree)["self"][pmu_event] > during[pmu_event]
    event = events_of(daemon)[pmu_event]
    assert event["status"] == "counting" and 0 < event["coverage"] < 1


def test_modifiers_and_tracepoints_agree_with_perf(start_daemon, tree):
    events = ["page-faults:u", "page-faults:k", "context-switches:u", "sched:sched_switch", "raw_syscalls:sys_enter"]
    daemon = start_daemon("--events", ",".join(events))
    ours = compare_with_perf(daemon, tree, events, "touch", 2000, "nap", 500)
    assert ours["page-faults:u"] >= 1980 and ours["raw_syscalls:sys_enter"] >= 495


def test_a_missing_event_has_its_reason_while_others_count(start_daemon, tree):
    daemon = start_daemon("--events", "cpu-time,software/config=999,name=unheard-of/")
    missing = events_of(daemon)["unheard-of"]
    assert missing["status"] == "unsupported" and missing["reason"] and "idle" not in missing
    assert list(daemon.row(tree)["total"]) == ["cpu-time"]


def test_each_default_event_counts_or_says_why_not(daemon):
    events = events_of(daemon)
    assert list(events)[7:] == ["cycles", "instructions", "cache-misses", "branch-misses"]
    assert all(event["status"] == "counting" or event["reason"] for event in events.values())


def test_reloads_under_load_lose_nothing_and_new_events_start_at_zero(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nEvents=cpu-time,page-faults,minor-faults\n")
    touches = [word for _ in range(60) for word in ("touch", 2000, "nap", 10)]
    reference = tree.child("reference")
    reference.run(STEPS, *touches)
    busy = tree.child("busy")
    with busy.spawn(STEPS, *touches) as process:
        while process.poll() is None:
            reconfigure(daemon, "Events=faults,major-faults,alignment-faults,page-faults,cpu-time")
            reconfigure(daemon, "Events=page-faults,cpu-time")
    assert_matches_cpu_stat(daemon, busy)
    assert_near(daemon.row(busy)["self"]["page-faults"], daemon.row(reference)["self"]["page-faults"])

    busy.remove()
    reconfigure(daemon, "Events=cpu-time,minor-faults,context-switches")
    assert daemon.row(reference)["total"]["minor-faults"] == daemon.row(reference)["total"]["context-switches"] == 0
    assert_matches_cpu_stat(daemon, tree)


def test_past_the_limit_work_goes_to_the_nearest_tracked_ancestor(start_daemon, tree):
    limit = 200 + 2 * sum(1 for _ in os.walk(tree.mount))
    daemon = start_daemon(config=f"[Counting]\nMaxCgroups={limit}\n")
    home, crowd = tree.child("home"), tree.child("crowd")
    for i in range(limit):
        crowd.child(str(i))
    late = home.child("late/later")
    late.run(STEPS, "spin", 50)
    assert daemon.call("GetStatus")["untrackedCgroups"] > 2
    assert "nearest" in daemon.ctl("status").stdout
    assert_matches_cpu_stat(daemon, home)

    crowd.remove()
    wait_for(lambda: daemon.call("GetCounts", cgroups=[late.path])["cgroups"], "a slot to come free")
    late.run(STEPS, "spin", 50)
    assert daemon.row(late)["self"]["cpu-time"] >= 50 * MS
    assert_matches_cpu_stat(daemon, home)


def test_rows_level_off_while_a_hundred_thousand_cgroups_come_and_go(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nMaxRemoved=500\n")
    fds, auditor, sizes = daemon.fds(), Auditor(), []
    for _ in range(10):
        with stepping(tree.child("worker"), "spin", 10) as process:
            tree.run(STEPS, "churn", 10_000, cwd=tree.folder)
            process.wait()
        tree.child("worker").remove()
        wait_for(lambda: daemon.call("GetStatus")["removedCgroups"] <= 500, "the oldest to be forgotten")
        auditor.check(daemon.call("GetCounts"))
        sizes.append(daemon.call("GetStatus")["mapBytes"])
    assert_matches_cpu_stat(daemon, tree)
    assert sizes[-1] < sizes[0] + (2 << 20)
    wait_for(lambda: daemon.fds() <= fds + 1, "the connections to close")


def test_cgroups_that_vanish_during_the_first_walk_do_not_stay_alive(start_daemon, tree):
    with stepping(tree, "churn", 100_000_000, cwd=tree.folder):
        daemon = start_daemon()
    on_disk = {tree.child(entry.name).id for entry in tree.folder.iterdir() if entry.is_dir()}
    wait_for(lambda: on_disk == {row["id"] for row in daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]
                                 if row["id"]}, "the living cgroups alone to have ids")


def test_cgroups_that_came_and_went_unseen_are_placed(daemon, tree):
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        inner = tree.child("outer/inner")
        inner.run(STEPS, "spin", 20)
        tree.child("outer").remove()
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    row = daemon.row(inner)
    assert (row["path"], row["id"]) == (inner.path, 0) and row["self"]["cpu-time"] >= 20 * MS


@pytest.mark.parametrize("before_start", [False, True], ids=["made-later", "walked"])
def test_names_come_back_as_they_are(start_daemon, daemon, tree, before_start):
    names = ['a\\x2d "b" c', "\t\x1b[31m", "café", "x" * 127, "y" * 254, "z" * 700]
    cgroups = [tree.child(name) for name in (*names, os.fsdecode(b"\xff"), os.fsdecode(b"\xfe"), "\ufffdff")]
    daemon = start_daemon() if before_start else daemon
    paths = [daemon.row(cgroup)["path"] for cgroup in cgroups]
    assert paths[:len(names)] == [cgroup.path for cgroup in cgroups[:len(names)]]
    assert len(set(paths)) == len(cgroups)
    assert "\x1b" not in daemon.ctl("counts", f"{tree.path}/*").stdout


def test_a_v1_hierarchy_is_counted_and_its_renames_followed(start_daemon, v1_tree):
    daemon = start_daemon(config="[Counting]\nHierarchy=systemd\n")
    leaf = v1_tree.child("old/leaf")
    with leaf.spawn(STEPS, "spin", 50, "join", v1_tree.folder, "spin", 100) as process:
        usage = os.wait4(process.pid, 0)[2]
    assert_near(daemon.row(v1_tree)["self"]["cpu-time"], 100 * MS, 10 * MS)
    assert 45 * MS < daemon.row(leaf)["self"]["cpu-time"] < (usage.ru_utime + usage.ru_stime) * 1e9 - 90 * MS
    (v1_tree.folder / "old").rename(v1_tree.folder / "new")
    assert daemon.row(leaf)["path"] == f"{v1_tree.path}/new/leaf"
    assert daemon.call("GetStatus")["cgroupVersion"] == 1


def test_a_v1_hierarchy_mounted_inside_the_tree_is_not_taken_for_cgroups(start_daemon, tree, v1_tree):
    covered = tree.child("covered")
    v1_tree.child("foreign")
    libc = ctypes.CDLL(None)

    def mount_privately():
        make_mounts_private()
        assert libc.mount(bytes(v1_tree.folder), bytes(covered.folder), None, MS_BIND, None) == 0

    daemon = start_daemon(preexec_fn=mount_privately)
    covered.run(STEPS, "spin", 30)
    assert [row["id"] for row in daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]] == [covered.id]
    assert_matches_cpu_stat(daemon, covered)


def test_left_out_cgroups_still_add_to_their_ancestors(start_daemon, tree):
    daemon = start_daemon(config=f"[Counting]\nInclude={tree.path}\nExclude=*/secret\n")
    shown = tree.child("shown")
    tree.child("secret/below").run(STEPS, "spin", 20)
    assert [row["path"] for row in daemon.call("GetCounts")["cgroups"]] == [tree.path, shown.path]
    assert_matches_cpu_stat(daemon, tree)


def test_a_large_snapshot_comes_in_bounded_replies_and_takes_no_fds(daemon, tree):
    fds = daemon.fds()
    paths = [tree.child(f"{'n' * 200}{i}").path for i in range(3000)]
    with daemon.connect() as connection:
        connection.send("GetCounts", {"cgroups": [f"{tree.path}/*"]}, more=True)
        replies = [connection.receive_bytes()]
        while json.loads(replies[-1]).get("continues"):
            replies.append(connection.receive_bytes())
    assert len(replies) > 1 and max(map(len, replies)) <= 1 << 20
    parts = [json.loads(reply)["parameters"] for reply in replies]
    assert len({part["timeNs"] for part in parts}) == 1
    sent = [row["path"] for part in parts for row in part["cgroups"]]
    assert sorted(sent) == sorted(paths)
    joined = json.loads(daemon.ctl("counts", "--json", f"{tree.path}/*").stdout)
    assert joined.keys() == parts[0].keys() and [row["path"] for row in joined["cgroups"]] == sent
    wait_for(lambda: daemon.fds() <= fds + 1, "the connections to close")


def test_an_event_that_is_not_counted_is_refused(daemon):
    with pytest.raises(VarlinkError, match="not counted; these are: cpu-time"):
        daemon.call("GetCounts", events=["cpu-tmie"])


def test_a_stream_of_changes_adds_up_to_the_snapshot(start_daemon, tree):
    still, busy = tree.child("still"), tree.child("busy")
    daemon = start_daemon(config="[Counting]\nMaxRemoved=3\n")
    glob, rows, times_sent = [f"{tree.path}*"], {}, 0
    with daemon.connect() as connection, busy.spawn(STEPS, "visit", 20, cwd=busy.folder) as process:
        for reply in connection.stream("WatchCounts", cgroups=glob, intervalMs=10, changedOnly=True):
            for forgotten in reply.get("forgotten", []):
                del rows[forgotten]
            rows.update({key_of(row): row for row in reply["cgroups"]})
            times_sent += any(row["id"] == still.id for row in reply["cgroups"])
            if process.poll() is not None and len(rows) <= 6 and \
                    rows == {key_of(row): row for row in daemon.call("GetCounts", cgroups=glob)["cgroups"]}:
                break
    assert times_sent == 1 and rows[busy.id]["departed"]["cpu-time"] > 50 * MS


def test_without_privileges_it_refuses_to_start_and_says_what_is_missing(daemon):
    command = ["setpriv", "--bounding-set=-all", *daemon.command, "--socket", daemon.folder / "other"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "CAP_BPF" in done.stderr
