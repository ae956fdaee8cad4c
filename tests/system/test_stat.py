"""perfctl stat on tasks and CPUs, with perf as the oracle."""

import os
import re
import signal
import subprocess

import pytest

from harness import wait_for
from stat_jobs import STEADY, Controlled, Toucher, parse, perf_stat, started, stat, value


@pytest.mark.parametrize("work", [("touch", 5000), ("fork", 20, 500)])
def test_counts_agree_with_perf(daemon, work):
    events = "page-faults,minor-faults,page-faults:u,{faults,minor-faults:u}"
    ours, theirs = stat(daemon, "-e", events, STEADY, *work), parse(perf_stat("-j", "-e", events, STEADY, *work))
    assert [line["event"] for line in ours] == [line["event"] for line in theirs]
    assert [value(line) for line in ours] == pytest.approx([value(line) for line in theirs], rel=0.01)


def shape(output):
    """The layout, without the figures and what depends on their size."""
    output = re.sub(r"[KMG]/sec", "/sec", output)
    output = re.sub(r" *\( \+- *[\d.]+% \)", "", output)
    output = re.sub(r"[\d.]+ \+- [\d.]+", "N +- N", output)
    return [re.sub(r" *\d+", "N", line).strip() for line in output.splitlines()]


@pytest.mark.parametrize("form", [[], ["-x;"], ["-j"]], ids=["text", "csv", "json"])
@pytest.mark.parametrize("how", [["true"], ["-r2", "true"], ["-aA", "-I20", "--interval-count=2"]],
                         ids=["once", "repeated", "intervals"])
def test_output_has_the_shape_of_perfs(daemon, form, how):
    arguments = [*form, "-e", "cpu-clock,page-faults", *how]
    ours = daemon.ctl("stat", *arguments, env=os.environ | {"LC_ALL": "C"}).stderr
    assert shape(ours) == shape(perf_stat(*arguments))


def test_default_events(daemon):
    lines = stat(daemon, "true")
    assert [line["event"] for line in lines] == ["task-clock", "context-switches", "cpu-migrations", "page-faults",
                                                 "cycles", "instructions", "branches", "branch-misses"]
    assert lines[0]["unit"] == "msec" and value(lines[0]) > 0


def test_an_event_that_the_host_lacks_does_not_stop_its_group(daemon):
    lines = stat(daemon, "-e", "{software/config=999/,faults,minor-faults}", "true")
    assert lines[0]["counter-value"] == "<not supported>"
    assert value(lines[1]) >= value(lines[2]) > 0


def test_no_inherit(daemon):
    assert value(stat(daemon, "-e", "faults", STEADY, "fork", 4, 1000)[0]) > 4000
    assert value(stat(daemon, "-e", "faults", "--no-inherit", STEADY, "fork", 4, 1000)[0]) < 1000


def test_attaching_counts_all_threads_once(daemon):
    with Toucher(mode="thread") as target, Toucher() as bystander:
        with Controlled(daemon.ctl_command(), "-e", "faults", "-p", f"{target.pid},{target.pid}") as job:
            target.touch(1000)
            bystander.touch(500)
            assert value(job.stop()[0]) == pytest.approx(1000, abs=10)


def test_many_threads(daemon):
    script = ("import sys, threading, time\n"
              "for _ in range(100): threading.Thread(target=time.sleep, args=(600,), daemon=True).start()\n"
              "print(flush=True); input(); print(len(bytearray(b'x') * 10**6), flush=True); input()")
    with started("/usr/bin/python3", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with Controlled(daemon.ctl_command(), "-e", "faults,task-clock", "-p", target.pid) as job:
            print(file=target.stdin, flush=True)
            target.stdout.readline()
            assert all(value(line) > 0 for line in job.stop())


def test_cpus(daemon):
    cpus = sorted(os.sched_getaffinity(0))
    lines = stat(daemon, "-A", "-C", cpus[-1], "-e", "faults", "--", "taskset", "-c", cpus[-1], STEADY, "touch", 2000)
    assert [line["cpu"] for line in lines] == [str(cpus[-1])] and value(lines[0]) >= 2000
    lines = stat(daemon, "-aA", "-e", "cpu-clock", "--timeout", 20)
    assert len(lines) == os.cpu_count() and all(value(line) >= 19 for line in lines)


def test_groups_share_their_times_and_never_double_while_children_exit(daemon):
    events, work = "{faults,minor-faults,faults,task-clock}", (STEADY, "fork", 300, 50)
    lines = stat(daemon, "-I", 1, "-e", events, *work)
    intervals = [lines[i:i + 4] for i in range(0, len(lines), 4)]
    assert len(intervals) > 1
    for group in intervals:
        assert len({(line["interval"], line["event-runtime"], line["pcnt-running"]) for line in group}) == 1
    totals = [sum(value(group[i]) for group in intervals if group[i]["event-runtime"]) for i in range(3)]
    assert totals == pytest.approx([value(stat(daemon, "-e", "faults", *work)[0])] * 3, rel=0.05)
    assert totals[0] == totals[2]


def test_attaching_a_group_to_a_process_that_forks(daemon):
    with started(STEADY, "fork", 10**6, 10) as target:
        for _ in range(5):
            with Controlled(daemon.ctl_command(), "-e", "{faults,cs,task-clock}", "-p", target.pid, "-I", 5) as job:
                wait_for(lambda: any(line["event-runtime"] for line in parse(job.output())), "a count")
                job.stop()


def test_a_group_that_never_ran_is_not_counted(daemon):
    lines = stat(daemon, "-D", -1, "-e", "{faults,cs}", "true")
    assert [line["counter-value"] for line in lines] == ["<not counted>"] * 2


def test_delay_and_timeout(daemon):
    done = daemon.ctl("stat", "-j", "-e", "duration_time", "-D", 10, "--timeout", 20, "sleep", 600)
    assert done.stderr.startswith("Events disabled\n")
    assert parse(done.stderr)[0]["unit"] == "ns"
    assert "<not counted>" in daemon.ctl("stat", "-e", "faults", "-D", "10min", "true").stderr


def test_repeat(daemon, tmp_path):
    log = tmp_path / "runs"
    lines = stat(daemon, "-r", 3, "-e", "faults", "sh", "-c", f"echo >>{log}; exec {STEADY} touch $(wc -l <{log})000")
    assert log.read_text() == "\n" * 3
    assert 2000 < value(lines[0]) < 2500
    assert lines[0]["variance"] == pytest.approx(100 * 1000 / 3 ** 0.5 / value(lines[0]), abs=1)


def test_interrupting_repeats_shows_the_runs_so_far(daemon):
    command = daemon.ctl_command("stat", "-r", 100000, "-e", "faults", "echo")
    with started(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        client.stdout.read(4)
        client.send_signal(signal.SIGINT)
        assert re.search(r"'echo' \(\d+ runs\)", client.communicate()[1])


def test_output_file(daemon, tmp_path):
    path = tmp_path / "out"
    for options, runs in ([], 1), (["--append"], 2), ([], 1):
        assert daemon.ctl("stat", "-x,", "-e", "faults", "-o", path, *options, "true").stderr == ""
        assert re.fullmatch(r"(# started on .*\n\n\d+,,faults,.*\n){%d}" % runs, path.read_text())
    assert "No space left" in daemon.ctl("stat", "-o", "/dev/full", "true", status=1).stderr


def test_a_closed_output_ends_the_job(daemon):
    with started(*daemon.ctl_command("stat", "-a", "-I", 1, "-e", "cs"), stderr=subprocess.PIPE) as client:
        client.stderr.readline()
        client.stderr.close()
        assert client.wait(60) == 1


@pytest.mark.parametrize("arguments, status, words", [
    (["-e", "page-fualts", "true"], 1, "page-faults"),
    (["-p", "4194305"], 1, "No such process"),
    (["-p", "x"], 2, "list of ids"),
    (["-C", "8000"], 1, "CPU 8000 is not online"),
    (["-A", "true"], 2, "-A needs"),
    (["--interval-count", "1"], 2, "needs -I"),
    (["-I", "soon"], 2, "soon"),
    (["-r", "2", "-a"], 2, "needs a command"),
    (["-G", "/", "-p", "1"], 2, "not both"),
    (["--for-each-cgroup", "a[", "true"], 1, "not a regular expression"),
    (["--control", "pipe:x", "true"], 2, "fifo:"),
    (["--control", "fd:77", "true"], 1, "control fd 77"),
    (["--control", "fifo:/nonexistent", "true"], 1, "/nonexistent"),
])
def test_bad_input_is_named(daemon, arguments, status, words):
    assert words in daemon.ctl("stat", *arguments, status=status).stderr
