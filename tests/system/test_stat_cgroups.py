"""perfctl stat on cgroups."""

import csv
import functools
import os
import signal
import threading
from collections import Counter

import pytest

from counting import STEPS
from harness import wait_for
from stat_jobs import STEADY, Controlled, Toucher, daemon_holdings, parse, stat, value


def name(cgroup):
    return cgroup.path[1:]


def totals(lines, event="faults"):
    sums = Counter()
    for line in lines:
        if line["event"] == event:
            sums[line["cgroup"]] += value(line)
    return dict(sums)


def despite_lost_switches(test):
    """Some kernels hide the odd switch from BPF, and that turn's faults then go to another cgroup."""
    @functools.wraps(test)
    def attempts(**fixtures):
        for _ in range(3):
            try:
                return test(**fixtures)
            except AssertionError as error:
                print(f"trying again after: {error}")
        test(**fixtures)
    return attempts


def bpf_fds(daemon):
    return daemon_holdings(daemon)["anon_inode:bpf-prog"]


@pytest.mark.parametrize("event, options, private", [
    ("faults", [], False), ("faults", ["-A"], True), ("faults:u", [], True)], ids=["shared", "per-cpu", "private"])
@despite_lost_switches
def test_each_cgroup_gets_its_subtree(daemon, tree, event, options, private):
    a, deep, b, idle = tree.child("a"), tree.child("a/deep"), tree.child("b"), tree.child("idle")
    before = bpf_fds(daemon)
    with Toucher(deep) as first, Toucher(b) as second:
        names = ",".join(name(cgroup) for cgroup in (a, b, idle))
        with Controlled(daemon.ctl_command(), "-e", f"{event},cs,task-clock", *options,
                        "--for-each-cgroup", names) as job:
            assert (bpf_fds(daemon) > before) == private
            first.touch(1000)
            second.touch(300)
            lines = job.stop()
    wait_for(lambda: bpf_fds(daemon) == before, "the private engine to close")
    assert totals(lines, event) == pytest.approx({name(a): 1000, name(b): 300, name(idle): 0}, abs=5)


def test_cpu_time_agrees_with_cpu_stat(daemon, tree):
    with Controlled(daemon.ctl_command(), "-e", "cpu-time", "-G", tree.path) as job:
        tree.run(STEADY, "loop", 200)
        assert value(job.stop()[0]) == pytest.approx(tree.usage_ns(), rel=0.01, abs=2e6)


@despite_lost_switches
def test_only_the_chosen_cpus_count(daemon, tree):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    with Toucher(tree) as toucher, Controlled(daemon.ctl_command(), "-e", "faults", "-C", cpus[0], "-G",
                                              tree.path) as job:
        for cpu, pages in zip(cpus, (400, 1000)):
            os.sched_setaffinity(toucher.pid, {cpu})
            toucher.touch(pages)
        assert value(job.stop()[0]) == pytest.approx(400, abs=5)


@despite_lost_switches
def test_events_pair_with_cgroups_as_in_perf(daemon, tree):
    a, b = tree.child("a"), tree.child(f"unit-{tree.id}.service")
    with Toucher(a) as first, Toucher(b) as second:
        with Controlled(daemon.ctl_command(), "-e", "faults,faults,faults,cpu-clock",
                        "-G", f"{a.folder},,unit-{tree.id}") as job:
            first.touch(100)
            second.touch(700)
            lines = job.stop()
    assert [line["cgroup"] for line in lines] == [str(a.folder), "", f"unit-{tree.id}", ""]
    assert (value(lines[0]), value(lines[2])) == pytest.approx((100, 700), abs=5)
    assert value(lines[1]) >= 800


def by_cpu(lines, event, cgroup):
    return {int(line["cpu"]): value(line) for line in lines if (line["event"], line["cgroup"]) == (event, cgroup)}


@despite_lost_switches
def test_cpus_are_kept_apart_in_cgroups_made_later(daemon, tree):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    events = "alignment-faults,emulation-faults,major-faults,minor-faults,faults,cpu-time"  # more than one block
    with Controlled(daemon.ctl_command(), "-A", "-e", events, "--for-each-cgroup", f"^{name(tree)}.*") as job:
        late = tree.child("late")
        with Toucher() as toucher:
            late.add(toucher.pid)
            for cpu, pages in zip(cpus, (400, 1000)):
                os.sched_setaffinity(toucher.pid, {cpu})
                toucher.touch(pages)
        late.run("taskset", "-c", cpus[1], STEADY, "loop", 200)
        lines = job.stop()
    faults = by_cpu(lines, "faults", name(late))
    assert 400 <= faults[cpus[0]] < 1000 <= faults[cpus[1]] and by_cpu(lines, "faults", name(tree)) == faults
    assert sum(faults.values()) == pytest.approx(daemon.row(tree)["total"]["page-faults"], abs=5)
    times = by_cpu(lines, "cpu-time", name(late))
    assert sum(times.values()) == pytest.approx(late.usage_ns(), rel=0.01, abs=2e6)
    assert times[cpus[1]] > 0.8 * late.usage_ns()


def test_each_cpus_clock_adds_up_with_its_idle_time(daemon):
    lines = stat(daemon, "-A", "-e", "cpu-clock,cpu-clock", "-G", "/,", "sleep", 0.3)
    assert len(by_cpu(lines, "cpu-clock", "")) == os.cpu_count()
    for line in lines:
        whole_ms = line["event-runtime"] / 1e6
        assert value(line) < whole_ms * 1.05 and (line["cgroup"] or value(line) > whole_ms * 0.95)


def test_cpus_stay_apart_while_slots_are_used_again(start_daemon, tree):
    daemon = start_daemon(config=f"[Counting]\nMaxCgroups={sum(1 for _ in os.walk(tree.mount)) + 1000}\n")
    home = tree.child("home")
    with Controlled(daemon.ctl_command(), "-A", "-e", "cpu-time", "--for-each-cgroup",
                    f"{name(tree)},{name(home)}") as job:
        for _ in range(10):
            home.run(STEPS, "visit", 10, "churn", 300, cwd=home.folder)
        sums = totals(job.stop(), "cpu-time")
    assert sums[name(home)] == sums[name(tree)] == pytest.approx(tree.usage_ns(), rel=0.01, abs=2e6)


@pytest.mark.parametrize("options", [[], ["-A"]], ids=["together", "per-cpu"])
def test_a_pattern_follows_cgroups_that_come_and_go(daemon, tree, options):
    tree.child("other")
    with Controlled(daemon.ctl_command(), "-e", "faults", "-I", 10, *options,
                    "--for-each-cgroup", f"^{name(tree)}/job.*") as job:
        for _ in range(2):
            with tree.child("job1") as short:
                short.run(STEADY, "touch", 1000)
        kept = tree.child("job2")

        def last_interval():
            lines = parse(job.output())
            return {line["cgroup"] for line in lines if line["interval"] == lines[-1]["interval"]}

        wait_for(lambda: last_interval() == {name(kept)}, "the removed cgroup to leave the report")
        sums = totals(job.stop())
    assert sums.keys() == {name(short), name(kept)}
    assert sums[name(short)] == daemon.row(tree)["total"]["page-faults"] > 0 and sums[name(kept)] == 0


def test_counts_outlast_the_engines_memory_of_a_cgroup(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nMaxRemoved=8\n")
    with Controlled(daemon.ctl_command(), "-e", "faults", "--for-each-cgroup", f"^{name(tree)}/") as job:
        for i in range(30):
            daemon.process.send_signal(signal.SIGSTOP if i < 20 else signal.SIGCONT)
            with tree.child(f"c{i}") as short:
                short.run(STEADY, "touch", 100)
        sums = totals(job.stop())
    assert len(sums) == 30 and sum(sums.values()) == daemon.row(tree)["total"]["page-faults"]


@pytest.mark.parametrize("options", [[], ["-A"]], ids=["together", "per-cpu"])
def test_expansion_never_fails_for_a_vanishing_cgroup(daemon, tree, options):
    stays, done = tree.child("stays"), threading.Event()

    def churn():
        for _ in range(100):
            folders = [tree.folder / f"c{i}" for i in range(5)]
            for step in os.mkdir, os.rmdir:
                for folder in folders:
                    step(folder)
                if done.wait(0.001) and step is os.rmdir:
                    return

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        for _ in range(8):
            names = f"{name(tree)}/c0,{name(tree)}/gone,^{name(tree)}/"
            assert name(stays) in totals(stat(daemon, "-e", "faults", *options, "--for-each-cgroup", names, "true"))
    finally:
        done.set()
        thread.join()


def test_a_misspelt_cgroup_is_an_error(daemon, tree):
    assert "no cgroup or unit" in daemon.ctl("stat", "-G", f"{tree.path}/none", "true", status=1).stderr
    assert "no cgroup or unit" in daemon.ctl("stat", "-G", "/../..", "true", status=1).stderr
    assert "No cgroup has matched" in daemon.ctl("stat", "--for-each-cgroup", f"^{name(tree)}/.", "true").stderr


@despite_lost_switches
def test_disabled_time_is_left_out(daemon, tree):
    with Toucher(tree) as toucher, Controlled(daemon.ctl_command(), "-e", "faults,minor-faults", "-D", -1,
                                              "-G", tree.path) as job:
        for command, pages in ("ping", 1000), ("enable", 100), ("disable minor-faults", 200), ("disable", 400):
            job.tell(command)
            toucher.touch(pages)
        assert [value(line) for line in job.stop()] == pytest.approx([300, 100], abs=5)


@despite_lost_switches
def test_a_reload_that_moves_the_events_changes_nothing(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nEvents=cs,cpu-time,faults\n")
    with Toucher(tree) as toucher, Controlled(daemon.ctl_command(), "-e", "faults", "-G", tree.path) as job:
        toucher.touch(100)
        daemon.config.write_text("[Counting]\nEvents=faults,cpu-time\n")
        daemon.ctl("reload")
        toucher.touch(200)
        assert value(job.stop()[0]) == pytest.approx(300, abs=5)


def test_names_stay_text(daemon, tree):
    odd = tree.child('a,"b\\ \x1b[31m')
    arguments = ("-e", "faults", "--for-each-cgroup", f"^{name(tree)}/", "true")
    assert stat(daemon, *arguments)[0]["cgroup"] == name(odd)
    assert next(csv.reader([daemon.ctl("stat", "-x,", *arguments).stderr]))[3] == name(odd)
    assert "\x1b" not in daemon.ctl("stat", *arguments).stderr
