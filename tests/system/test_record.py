"""perfctl record: its events and targets, as the installed perf reads them."""

import contextlib
import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import wait_for
from recordings import SAMPLED, Burner, perf, recording, reported, samples, symbols, thread_counts
from stat_jobs import STEADY, daemon_holdings

CLOCK = ("-e", "cpu-clock")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def test_a_command_is_sampled_from_its_exec_and_its_status_returned(daemon, tmp_path, data):
    done = daemon.ctl("record", "--", "sh", "-c", f"{SAMPLED} burn 60; exit 7", status=7, cwd=tmp_path)
    found = symbols(data)
    assert found.most_common(1)[0][0] == "burn"
    assert found.total() == reported(done.stderr)
    assert data.stat().st_mode & 0o777 == 0o600
    report = perf("report", data, "--stdio", "--header", "--sort", "comm,sym")
    assert "sampled  [.] burn" in report and "cmdline : perfctl record -- sh -c" in report


def test_a_period_gives_one_sample_for_so_many_events(daemon, data):
    daemon.ctl("record", "-e", "page-faults", "-c", 100, "-BNT", "-o", data, "--", SAMPLED, "children", 1, 10000)
    periods = samples(data, "period")
    assert 98 <= len(periods) <= 103 and periods[0] == ["100"]


def test_a_frequency_is_kept_and_limited(daemon, data):
    daemon.ctl("record", *CLOCK, "-F", 500, "-o", data, "--", SAMPLED, "burn", 20)
    assert {period for period, in samples(data, "period")} == {"2000000"}
    done = daemon.ctl("record", *CLOCK, "-F", 10**9, "-o", data, "--", "true")
    assert "perf_event_max_sample_rate" in done.stderr


@pytest.mark.parametrize("option", ["-g", "--call-graph=dwarf", "--call-graph= DWARF, 4096"])
def test_call_graphs_of_a_running_process(daemon, data, option):
    with Burner() as burner, recording(daemon, *CLOCK, option, "-F", 500, "-p", burner.pid, "-o", data) as running:
        burner.burn(30)
        running.stop()
    stacks = [stack.split()[1::2] for stack in perf("script", data, "--no-inline", "-F", "ip,sym").split("\n\n")]
    assert ["burn", "outer", "serve"] in [stack[:3] for stack in stacks]


def test_kernel_samples_have_symbols(daemon, data):
    daemon.ctl("record", "-e", "cpu-clock:k", "-o", data, "--", SAMPLED, "children", 4, 5000)
    kernel = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
    found = symbols(data)
    assert sum(count for name, count in found.items() if name in kernel or "bpf_" in name) > 0.9 * found.total()


@pytest.mark.parametrize("how", ["pid", "tid", "per-thread", "cpu"])
def test_a_running_target_has_symbols_and_ends_the_job(daemon, data, how):
    """With -C, the job has a system-wide side event too."""
    with Burner() as burner:
        target = {"pid": ["-p", burner.pid], "tid": ["-t", burner.tid],
                  "per-thread": ["--per-thread", "-p", burner.pid],
                  "cpu": ["-C", ",".join(map(str, os.sched_getaffinity(0))), "-p", burner.pid]}[how]
        with recording(daemon, *CLOCK, *target, "-o", data) as running:
            burner.burn(30)
            burner.end()
            running.wait()
    top = Counter((comm, tid, name) for comm, tid, _, name in samples(data, "comm,tid,ip,sym")).most_common(1)
    assert top[0][0] == ("burner", str(burner.tid), "burn")


def test_several_targets_end_after_the_last(daemon, data):
    with Burner() as first, Burner() as last:
        with recording(daemon, *CLOCK, "-p", f"{first.pid},{last.pid}", "-o", data) as running:
            first.burn(20)
            first.end()
            running.command("ping")
            last.burn(20)
            last.end()
            running.wait()
    assert {first.tid, last.tid} <= {int(tid) for tid, in samples(data, "tid")}


def test_a_cgroup_has_its_own_samples_even_of_a_task_that_moved_in(daemon, tree, data):
    with Burner() as outside, recording(daemon, *CLOCK, "-G", tree.path, "-o", data) as running:
        with Burner() as inside:
            tree.child("below").add(inside.pid)
            inside.burn(30)
        outside.burn(20)
        running.stop()
    found = samples(data, "pid,ip,sym")
    assert {int(pid) for pid, _, _ in found} == {inside.pid}
    assert Counter(name for _, _, name in found).most_common(1)[0][0] == "burn"


def test_code_that_was_mapped_on_another_cpu_has_symbols(daemon, data):
    if len(cpus := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs two CPUs")
    with subprocess.Popen(["sh", "-c", f"read go; exec {SAMPLED} serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0, preexec_fn=lambda: os.sched_setaffinity(0, cpus[:1])) as shell:
        with recording(daemon, *CLOCK, "-C", cpus[1], "-p", shell.pid, "-o", data) as running:
            shell.stdin.write(b"go\n")
            tid = int(shell.stdout.readline())
            os.sched_setaffinity(tid, cpus[1:2])
            shell.communicate(b"30\n")
            running.wait()
    assert [str(tid), "burn"] in [[sample[0], sample[-1]] for sample in samples(data, "tid,ip,sym")]


def test_no_inherit_leaves_children_out(daemon, data):
    daemon.ctl("record", "-e", "page-faults", "-c", 1, "-i", "-o", data, "--", SAMPLED, "children", 2, 1000)
    tids = Counter(tid for tid, in samples(data, "tid"))
    assert len(tids) == 1 and tids.total() < 1000


@pytest.mark.parametrize("piped", [False, True])
def test_tracepoints_carry_their_formats(daemon, data, piped):
    command = daemon.ctl_command("record", "-e", "sched:sched_process_exec,sched:sched_process_exit", "-o",
                                 "-" if piped else data, "--", "sh", "-c", "/bin/echo to stdout; true")
    stdout = subprocess.run(command, capture_output=True, check=True).stdout
    text = subprocess.run(["perf", "script", "-i", "-" if piped else data], input=stdout, capture_output=True).stdout
    assert b"sched:sched_process_exec: filename=/bin/echo" in text
    assert b"sched:sched_process_exit: comm=echo" in text


def test_events_start_disabled_and_obey_the_pipe(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "-D", -1, "-p", burner.pid, "-o", data) as running:
        burner.burn(10)
        running.command("snapshot")
        assert samples(data, "tid") == []
        running.command("enable")
        burner.burn(20)
        running.command("disable cpu-clock")
        running.command("snapshot")
        enabled = len(samples(data, "tid"))
        burner.burn(10)
        assert reported(running.stop()) == enabled > 0


def test_each_short_lived_child_of_a_group_has_its_own_counts(daemon, data):
    pages = 300
    daemon.ctl("record", "-s", "-e", "{cpu-clock,page-faults,minor-faults}", "-o", data, "--",
               "taskset", "-c", min(os.sched_getaffinity(0)), SAMPLED, "children", 200, pages)
    threads = thread_counts(data)
    parent = next(int(line.split("(")[2].split(":")[0]) for line in perf("report", data, "-D").splitlines()
                  if "PERF_RECORD_FORK" in line)
    assert len(threads) == 201
    for tid, counts in threads.items():
        faults = counts["page-faults"][0]
        assert 200 < faults < 200 * pages / 10 if tid == parent else pages <= faults < pages + 100
        assert faults - 5 <= counts["minor-faults"][0] <= faults
        assert len({tuple(times) for _, *times in counts.values()}) == 1
        assert counts["cpu-clock"][0] > 10_000
    assert "minor-faults" in perf("report", data, "-T", "--stdio").split("PID")[-1]


def test_grandchildren_have_their_own_counts(daemon, data):
    daemon.ctl("record", "-s", "-e", "page-faults", "-o", data, "--", "taskset", "-c", min(os.sched_getaffinity(0)),
               "sh", "-c", f"{SAMPLED} children 30 500; true")
    faults = [counts["page-faults"][0] for counts in thread_counts(data).values()]
    assert len(faults) == 32 and sum(500 <= count < 600 for count in faults) >= 30


def test_the_targets_own_counts_leave_out_a_child_that_still_runs(daemon, data, tree):
    fifo = data.with_name("fifo")
    os.mkfifo(fifo)
    script = f"{STEADY} obey <>{fifo} >{fifo}.out 2>&1 & echo 5000 >{fifo}; " \
             f"until grep -q done {fifo}.out; do :; done; echo $$"
    pid = int(daemon.ctl("record", "-s", "-e", "page-faults", "-o", data, "--", "sh", "-c", script,
                         preexec_fn=tree.add).stdout)
    counts = thread_counts(data)
    assert 20 < counts[pid]["page-faults"][0] < 4000


@pytest.mark.parametrize("options", [["--per-thread"], [], ["--overwrite"], ["-m", "1", "-F", "20000", "-g"]])
def test_threads_that_still_run_have_counts_too(daemon, data, options):
    with Burner() as burner, recording(daemon, "-s", *CLOCK, *options, "-p", burner.pid, "-o", data) as running:
        burner.burn(30)
        running.stop()
    counts = thread_counts(data)
    assert counts[burner.tid]["cpu-clock"][0] > 25e6 > counts[burner.pid]["cpu-clock"][0]


@pytest.mark.parametrize("options", [[], ["-s"], ["--overwrite", "-m", "4M"]])
def test_leader_sampling_adds_up_across_children(daemon, data, options):
    done = daemon.ctl("record", "-e", "{page-faults,minor-faults}:S", "-c", 10, *options, "-o", data, "--",
                      SAMPLED, "children", 20, 1000, status=None)
    if done.returncode:
        assert "--no-inherit" in done.stderr
        pytest.skip("this kernel refuses :S with inheritance")
    sums = Counter()
    for tid, period, event in samples(data, "tid,period,event"):
        sums[tid, event.split(":")[0]] += int(period)
    assert len([count for count in sums.values() if 900 <= count < 1100]) == 2 * 20
    assert max(sums.values()) < 1100


def test_leader_sampling_of_one_thread(daemon, data):
    daemon.ctl("record", "-e", "{cpu-clock,task-clock}:S", "--no-inherit", "-o", data, "--", SAMPLED, "burn", 30)
    assert "{cpu-clock" in perf("evlist", data, "-g")
    sums = Counter()
    for period, event in samples(data, "period,event"):
        sums[event.split(":")[0]] += int(period)
    assert sums["task-clock"] == pytest.approx(sums["cpu-clock"], rel=0.2) and sums["task-clock"] > 20e6


def test_interrupting_ends_a_recording_whole(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "-p", burner.pid, "-o", data) as running:
        burner.burn(20)
        running.process.send_signal(signal.SIGINT)
        assert reported(running.wait()) == symbols(data).total() > 0


def test_recordings_leave_no_fds_rings_or_threads(start_daemon, data):
    daemon = start_daemon()

    def holdings():
        held = daemon_holdings(daemon)
        for path in Path(f"/proc/{daemon.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                held["recorders"] += (path / "comm").read_text() == "record\n"
        return held

    with daemon.connect() as connection:
        connection.call("GetCounts")
        before = holdings()
        for _ in range(5):
            daemon.ctl("record", "-g", "-s", "-o", data, "--", "true")
            daemon.ctl("record", "-e", "cpu-clock,cpu-time", "-o", data, "--", "true", status=1)
            daemon.ctl("record", "-o", "/dev/full", "--", "true", status=1)
            with Burner() as burner, recording(daemon, "--switch-output", "-p", burner.pid, "-o", data) as running:
                running.command("snapshot")
        wait_for(lambda: holdings() <= before, "the daemon to let go")


@pytest.mark.parametrize("arguments, status, message", [
    (["-F", "99", "-c", "5"], 2, "not both"),
    (["-F", "0"], 2, "too small"),
    (["--call-graph", "lbr"], 2, "fp or dwarf"),
    (["--call-graph", "dwarf,70000"], 1, "65528"),
    (["-m", "2G"], 1, "buffer"),
    (["--switch-output=1ms"], 2, "shortest time"),
    (["--switch-output=100"], 2, "such as 100M"),
    (["--switch-output", "-o", "-"], 2, "needs a file"),
    (["--switch-max-files", "2"], 2, "needs --switch-output"),
    (["-e", "cpu-clok"], 1, "cpu-clock"),
    (["-o", "missing/perf.data"], 1, "cannot create missing/perf.data"),
])
def test_bad_requests_name_the_cause_and_run_nothing(daemon, tmp_path, arguments, status, message):
    done = daemon.ctl("record", *arguments, "--", "touch", "ran", status=status, cwd=tmp_path)
    assert message in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_host_without_coresight_says_so(daemon, data):
    if Path("/sys/bus/event_source/devices/cs_etm").exists():
        pytest.skip("this host has CoreSight")
    done = daemon.ctl("record", "-e", "cs_etm/@tmc_etr0/u", "--per-thread", "-o", data, "--", "true", status=1)
    assert "CoreSight" in done.stderr and not data.exists()
