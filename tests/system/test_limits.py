"""Stated limits, met by programs that have little memory and CPU time; and clients that leave in mid-call."""

import contextlib
import gzip
import json
import os
import resource
import signal
import subprocess

import pytest

from bench.rivals import work_in_each
from conftest import need_root
from etm import container
from harness import PERFCTL, PERFD, Daemon, VarlinkError, wait_for
from stat_jobs import Controlled, daemon_holdings

TASK = {"pid": os.getpid()}


def cap():
    """A sanitizer reserves terabytes."""
    if b"libasan" not in PERFD.read_bytes():
        resource.setrlimit(resource.RLIMIT_DATA, (768 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.fixture(scope="module")
def capped():
    need_root()
    with Daemon(config="[Profile]\nCgroups=/no-such-cgroup\n", preexec_fn=cap) as daemon:
        yield daemon


def stat(job=(), **parameters):
    return "io.perfd.Stat.Run", {"job": dict(job), "events": "cs", **parameters}


REQUESTS = {
    "intervalMs must be from 10 to": ("WatchCounts", {"intervalMs": 86_400_001}),
    "at most 1024 patterns": ("GetCounts", {"cgroups": ["a"] * 600, "units": ["a"] * 425}),
    "at most 4096 bytes": ("io.perfd.Context.Get", {"pods": ["a" * 4097]}),
    "at least 1 ms": stat(intervalNs=999_999),
    "at most 2000 targets": stat({"tasks": [TASK] * 2001}),
    "at most 2 control pipes": stat({"controls": [{"commandFd": 0}] * 3}),
    "at most 256 cgroup patterns": stat(cgroupPatterns=["a"] * 257),
    "with its repeats written out": stat(cgroupPatterns=["((a{200}){200}){200}"]),
    "at most 40 can be counted": stat(cgroups=["/"], events=",".join(f"software/config=3,name=e{i},config1=1/"
                                                                     for i in range(41))),
    "needs a shorter name": stat(cgroups=["/"], events=f"software/config={'0' * 260}3,config1=1/"),
}


@pytest.mark.parametrize("words", REQUESTS)
def test_a_request_past_a_limit_is_refused(capped, words):
    method, parameters = REQUESTS[words]
    with capped.connect() as connection, open(os.memfd_create("output")) as output:
        connection.send(method, parameters, [output.fileno()], more=True)
        with pytest.raises(VarlinkError) as caught:
            connection.receive()
    assert words in caught.value.parameters["message"]


def test_buffers_above_a_quarter_of_the_memory_are_refused(capped, tree, tmp_path):
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 30
    sleepers = [tree.spawn("sleep", 600) for _ in range(gigabytes // 4 + 2)]
    done = capped.ctl("record", "--per-thread", "-m", "1G", "-o", tmp_path / "perf.data",
                      "-p", ",".join(str(sleeper.pid) for sleeper in sleepers), status=1)
    assert "a quarter of this host's memory" in done.stderr


@contextlib.contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def refusal(connection):
    try:
        connection.receive()
    except VarlinkError as error:
        return error.parameters["message"]


def test_only_so_many_requests_wait_for_the_continuous_profile(capped):
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(capped.connect()) for _ in range(300)]
        output = stack.enter_context(open(os.memfd_create("output")))
        with stopped(capped):
            for connection in connections:
                connection.send("io.perfd.Profile.GetPast", {"outputFd": 0, "sinceNs": 1}, [output.fileno()])
        refusals = [refusal(connection) for connection in connections]
    assert set(refusals) == {None, "64 requests for profiles are waiting already"} and refusals.count(None) >= 64


@pytest.mark.parametrize("stalls", [False, True])
def test_stat_by_cpu_keeps_up_with_many_cgroups_or_says_what_it_left_out(capped, tree, stalls):
    """Forty events take six of a cgroup's places."""
    cgroups = [tree.child(str(i)) for i in range(12_000)]
    events = ",".join(f"software/config=2,name=e{i}/" for i in range(40))
    with Controlled(capped.ctl_command(), "-A", "-e", events, "-G", tree.path) as job:
        with stopped(capped) if stalls else contextlib.nullcontext():
            work_in_each(cgroups)
        job.tell("stop")
        assert job.process.wait() == 0
        assert ("turns of a cgroup on a CPU are left out" in job.output()) == stalls


CALLS = [("Pause", {}), ("Resume", {}), ("io.perfd.Service.Reload", {}), ("io.perfd.History.GetReport", {}),
         ("io.perfd.Context.Get", {}), ("io.perfd.Events.List", {}), ("io.perfd.Trace.ListFunctions", {}),
         ("io.perfd.Profile.GetPast", {"outputFd": 0, "sinceNs": 1}),
         ("io.perfd.Profile.Run", {"job": {"tasks": [TASK]}, "outputFd": 0}),
         stat(cgroups=["/"], perCpu=True)]


def test_clients_may_leave_before_any_answer(start_daemon):
    daemon = start_daemon(config="[Profile]\nCgroups=/no-such-cgroup\n")
    with stopped(daemon):
        for method, parameters in CALLS * 3:
            with daemon.connect() as connection, open(os.memfd_create("output")) as output:
                connection.send(method, parameters, [output.fileno()], more=True)
    wait_for(lambda: daemon.call("GetStatus")["connections"] == 1, "the calls to end")
    wait_for(lambda: not daemon_holdings(daemon)["/memfd:output (deleted)"], "their files to be closed")
    assert daemon.call("io.perfd.History.GetReport")["rows"]


def many_events():
    attr = container.record(container.ATTR, container.Container(0, True).attr)
    return b"PERFILE2" + (16).to_bytes(8, "little") + attr * 16_385


FILES = {
    "there are too many events": ([PERFCTL, "decode", "-i"], many_events),
    "larger than 256 MiB": ([PERFCTL, "profile", "--format=folded", "-i"], lambda: gzip.compress(bytes(257 << 20), 1)),
}


@pytest.mark.parametrize("words", FILES)
def test_a_file_past_a_limit_is_refused(tmp_path, words):
    command, contents = FILES[words]
    (tmp_path / "file").write_bytes(contents())
    done = subprocess.run([*command, tmp_path / "file"], capture_output=True, text=True, preexec_fn=cap)
    assert done.returncode == 1 and words in done.stderr


def test_a_cadvisor_file_past_its_limit_is_refused(tmp_path):
    (tmp_path / "perf.json").write_text(json.dumps({"core": {"events": ["cs"], "custom_events": [{}] * 1025}}))
    (tmp_path / "perfd.conf").write_text(f"[Counting]\nCadvisorFile={tmp_path}/perf.json\n")
    done = subprocess.run([PERFD, "--config", tmp_path / "perfd.conf", "--check-config"], capture_output=True,
                          text=True, preexec_fn=cap)
    assert done.returncode == 1 and "over 1024 custom events" in done.stderr
