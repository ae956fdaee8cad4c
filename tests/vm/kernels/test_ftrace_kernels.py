"""The tracers on each supported kernel."""

import os
import re
import signal
from collections import Counter

import pytest

from harness import wait_for
from tracing import GETPPID, SYSCALLS, Job, Server, in_tracefs, trace_json

SMALL = ("-m", "4M")


def test_system_calls(service, tree):
    *records, summary = trace_json(service, "trace", "-S", SYSCALLS, "mix")
    assert records[0]["args"][:2] == [str(SYSCALLS), [str(SYSCALLS), "mix"]]
    assert sum(record["args"][:3] == ["AT_FDCWD", "/dev/zero", "O_RDONLY|O_CLOEXEC"] for record in records) == 75
    assert {record["args"][1] for record in records if record["args"][3:] == ["AT_EMPTY_PATH"]} == {""}
    assert [row["calls"] for row in summary["syscalls"] if row["name"] == "getppid"] == [1000]
    with Job(service, "trace", "-e", "getppid", "--cgroup", tree.path) as job:
        tree.child("later").run(SYSCALLS, "loop", 7)
        job.stop()
        assert len(job.records()) == 7


def test_functions_of_a_cgroup(service, tree):
    inside = tree.child("in")
    with Server(tree) as mover, Job(service, "ftrace", "-T", "*sys_getppid", *SMALL, "--cgroup", inside.path) as job:
        mover.call(5)
        assert trace_json(service, "ftrace", "-e", GETPPID, *SMALL, SYSCALLS, "loop", 1)[0]["comm"] == "syscalls"
        assert job.records() == []
        inside.add(mover.pid)
        job.wait_until_traced(mover)
        job.stop()
        assert {(record["tid"], record["type"]) for record in job.records()} == {(mover.pid, "function")}


def test_function_graph_nests_and_filters(service):
    records = trace_json(service, "ftrace", "-G", "vfs_read", "-g", "rw_verify_area", "--graph-opts", "noirqs", "-e",
                         "sys_enter_close", "-T", "vfs_*,rw_verify_area,security_file_permission,read_zero", *SMALL,
                         SYSCALLS, "files", 4)
    stack = []
    for record in records:
        if record["type"] == "entry":
            assert record["depth"] == len(stack)
            stack.append(record)
        elif record["type"] == "exit":
            entry = stack.pop()
            assert entry["name"] == record["name"] and record["durationNs"] > 0
    calls = Counter((record["name"], record["depth"]) for record in records if record["type"] == "exit")
    assert calls["read_zero", 1] == 4
    assert {name for name, depth in calls if depth == 0} == {"vfs_read"}
    assert not any(name == "rw_verify_area" for name, _ in calls)
    assert sum(record["type"] == "tracepoint" for record in records) >= 4


def test_the_default_is_a_graph_of_everything(service):
    text = service.ctl("ftrace", SYSCALLS, "files", 3).stdout
    assert "LOST" not in text and len(re.findall(r"\| +read_zero\(\)", text)) == 3
    # The kernel's filter changes just before a switch, so the task that gives way has a few lines.
    tasks = Counter(line.split("-")[0].strip() for line in text.splitlines())
    assert tasks["syscalls"] > 0.95 * tasks.total()


def test_threshold_and_latency(service):
    sleeps = ("-T", "hrtimer_nanosleep,vfs_read", *SMALL, "sleep", "0.2", "0.1")
    slow = trace_json(service, "ftrace", "--graph-opts", "thresh=250000", *sleeps)
    assert "hrtimer_nanosleep" in [record["name"] for record in slow]
    assert all(record["type"] == "exit" and record["durationNs"] >= 250e6 for record in slow)

    [histogram] = trace_json(service, "ftrace latency", "-T", "read_zero", *SMALL, SYSCALLS, "files", 500)
    assert histogram["count"] == sum(bucket["count"] for bucket in histogram["buckets"]) == 500
    assert histogram["buckets"][-1]["fromNs"] <= histogram["maxNs"] < histogram["buckets"][-1]["toNs"]
    assert "# 3 calls: min" in service.ctl("ftrace", "latency", "-nT", "read_zero", *SMALL, SYSCALLS, "files", 3).stdout


def test_listing_and_unknown_functions(service):
    assert service.ctl("ftrace", "-F", "vfs_rea[d]").stdout == "vfs_read\n"
    for glob in "no_such_function", "vfs_read:traceoff":
        assert f'matches "{glob}"' in service.ctl("ftrace", "-T", glob, *SMALL, "true", status=1).stderr
    assert in_tracefs("ls instances; cat current_tracer") == "nop\n"


def test_graphs_run_side_by_side(service, tree):
    probe = "mkdir instances/probe; cat instances/probe/available_tracers; rmdir instances/probe"
    if "function_graph" not in in_tracefs(probe):
        pytest.skip(f"Linux {os.uname().release} has function_graph only at the top level")
    common = ("-T", "vfs_read,vfs_write", *SMALL, "-p")
    with Server(tree) as server, Job(service, "ftrace -t function_graph -G vfs_read", *common, server.pid) as reads:
        with Job(service, "ftrace -t function_graph -G vfs_write", *common, server.pid) as writes:
            assert in_tracefs("cat current_tracer") == "nop\n"
            server.call(1)
            server.end()
            for job, name in (reads, "vfs_read"), (writes, "vfs_write"):
                job.wait()
                assert {record["name"] for record in job.records()} == {name}


def test_a_task_that_leaves_a_cgroup_is_hidden_at_once(service, tree):
    with Server(tree.child("in")) as mover, \
            Job(service, "ftrace", *SMALL, "-T", "*sys_getppid", "--cgroup", f"{tree.path}/in") as job:
        mover.call(1)
        traced = len(wait_for(lambda: job.records(mover.pid), "the first call"))
        os.kill(service.pid, signal.SIGSTOP)
        tree.add(mover.pid)
        mover.call(100)
        os.kill(service.pid, signal.SIGCONT)
        job.stop()
        assert traced <= len(job.records(mover.pid)) <= 2
