"""perfctl ftrace with tracepoints, in instances. The function tracers are tested in guests."""

import ctypes
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import make_mounts_private, wait_for
from tracing import GETPPID, SYSCALLS, Job, Server, in_tracefs, instances, trace_json


def test_tracepoints_of_a_command_and_its_children(daemon):
    records = trace_json(daemon, "ftrace", "-e", f"sched:sched_process_ex*, {GETPPID}", "-e", "sched_process_fork",
                         "sh", "-c", f"{SYSCALLS} loop 3; exit 5", status=5)
    records = [record for record in records if (record["comm"], record["name"]) != ("sh", GETPPID)]
    assert [(record["comm"], record["name"].rsplit("_")[-1]) for record in records] == [
        ("sh", "exec"), ("sh", "fork"), ("syscalls", "exec"), *[("syscalls", "getppid")] * 3, ("syscalls", "exit"),
        ("sh", "exit")]
    assert records[1]["fields"]["child_pid"] == records[2]["tid"]
    assert records[2]["fields"]["filename"] == str(SYSCALLS)


def test_text_has_names_for_tasks_values_and_functions(daemon):
    script = ("import socket; open('/proc/self/comm', 'w').write('a\\n\\x1bb');"
              "socket.create_server(('127.0.0.1', 0))")
    text = daemon.ctl("ftrace", "-e", "sock:inet_sock_set_state,kmem:kmalloc", sys.executable, "-Sc", script).stdout
    assert all(re.match(r".+-\d+ +\[\d{3}\] +\d+\.\d{6}: \w+:\w+: ", line) for line in text.splitlines())
    assert re.search(r"a\\x0a\\x1bb-.* oldstate=TCP_CLOSE newstate=TCP_LISTEN .* saddr=\[127,0,0,1\]", text)
    assert re.search(r"call_site=[a-z_][\w.]+\+0x\w+ ptr=0x", text)
    assert "family=AF_INET " in text


def test_a_cgroup_is_followed_as_tasks_join_fork_and_leave(daemon, tree):
    inside, outside = tree.child("in"), tree.child("out")
    with Server(outside) as mover, Job(daemon, "ftrace", "-e", GETPPID, "--cgroup", inside.path) as job:
        [name] = instances(daemon.pid)

        def excepted():
            return str(mover.pid) in in_tracefs(f"cat instances/{name}/set_event_notrace_pid").split()

        def traced_of(count):
            # The marker's calls come after the mover's, so once they are in, all are.
            def marked():
                seen = len(job.records(marker.pid))
                marker.call(1)
                wait_for(lambda: len(job.records(marker.pid)) > seen, "the marker")
                return len(job.records(mover.pid))

            marked()
            before = marked()
            mover.call(count)
            marked()
            return marked() - before

        with Server(outside, "into", inside.child("made/later").folder) as marker:
            job.wait_until_traced(marker)
            assert traced_of(5) == 0
            inside.add(mover.pid)
            job.wait_until_traced(mover)
            assert traced_of(5) == 5
            outside.add(mover.pid)
            wait_for(excepted, "the leaver to be excepted")
            assert traced_of(5) == 0
            inside.add(mover.pid)
            wait_for(lambda: traced_of(5) >= 5, "the task to be traced again")
        job.stop()


def test_a_task_that_leaves_is_hidden_at_once_and_one_that_joins_is_reported(start_daemon, tree):
    """While the daemon is stopped, the kernel's lists stay wrong."""
    daemon, inside, outside = start_daemon(), tree.child("in"), tree.child("out")
    shell = inside.spawn("sh", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with Server(inside) as mover, Server(outside) as joiner, \
            Job(daemon, "ftrace", "-e", GETPPID, "--cgroup", inside.path) as job:
        daemon.process.send_signal(signal.SIGSTOP)
        for cgroup, calls in (inside, 1), (outside, 20), (inside.child("below"), 300), (outside, 4000):
            cgroup.add(mover.pid)
            mover.call(calls)
        outside.add(shell.pid)
        shell.communicate(f"{SYSCALLS} mix; {SYSCALLS} loop 5".encode())
        inside.add(joiner.pid)
        daemon.process.send_signal(signal.SIGCONT)
        job.wait_until_traced(joiner)
        assert ": 1 joined" in job.stop()
        assert [record["tid"] for record in job.records() if record["tid"] != joiner.pid] == [mover.pid] * 301


def test_children_in_a_cgroup_are_traced_from_birth(daemon, tree):
    shell = tree.spawn("sh", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    with Job(daemon, "ftrace", "-e", GETPPID, "--cgroup", tree.path) as job:
        shell.communicate(f"{SYSCALLS} mix; {SYSCALLS} loop 5".encode())
        job.stop()
        assert sum(record["comm"] == "syscalls" for record in job.records()) == 1005


def test_jobs_run_side_by_side(daemon, tree):
    with Server(tree) as one, Server(tree) as two, Job(daemon, "ftrace", "-e", GETPPID, "-p", one.pid) as first:
        with Job(daemon, "ftrace", "-e", "sys_exit_getppid", "-p", two.pid) as second:
            assert len(instances(daemon.pid)) == 2
            one.call(3)
            two.call(4)
            second.stop()
            assert [(r["tid"], r["name"]) for r in second.records()] == [(two.pid, "syscalls:sys_exit_getppid")] * 4
        one.call(2)
        one.end()
        first.wait()
        assert [(r["tid"], r["name"]) for r in first.records()] == [(one.pid, GETPPID)] * 5
    assert instances(daemon.pid) == []


def test_no_instance_outlives_a_killed_daemon(daemon, start_daemon, tree):
    victim = start_daemon()
    killed = victim.pid
    with Server(tree) as server, Job(daemon, "ftrace", "-e", GETPPID, "-p", server.pid) as bystander:
        with Job(victim, "ftrace", "-e", GETPPID, "-p", server.pid) as job:
            [name] = instances(killed)
            victim.kill()
            job.wait(1)
        # Another daemon on this host may have swept it already.
        assert in_tracefs(f"cat instances/{name}/tracing_on 2>&- || echo 0") == "0\n"
        victim.start()
        wait_for(lambda: not instances(killed), "the sweep")
        server.call(2)
        bystander.stop()
        assert len(bystander.records()) == 2


def test_it_works_where_tracefs_is_not_mounted(start_daemon):
    def hide_tracefs():
        libc = ctypes.CDLL(None)
        detach = 2
        make_mounts_private()
        for line in reversed(Path("/proc/self/mounts").read_text().splitlines()):
            if line.split()[2] in ("tracefs", "debugfs"):
                libc.umount2(line.split()[1].encode(), detach)

    daemon = start_daemon(preexec_fn=hide_tracefs)
    assert len(trace_json(daemon, "ftrace", "-e", GETPPID, SYSCALLS, "loop", 3)) == 3
    assert len(trace_json(daemon, "trace", "-e", "getppid", SYSCALLS, "loop", 3)) == 3
    assert "tracefs" not in Path(f"/proc/{daemon.pid}/mounts").read_text()


def test_a_missing_tracer_gets_the_names_of_those_that_exist(daemon):
    tracers = in_tracefs("cat available_tracers").strip()
    assert f'no tracer "graph"; it has: {tracers}\n' in daemon.ctl("ftrace", "-t", "graph", "true", status=1).stderr


@pytest.mark.parametrize("arguments, status, message", [
    ("-e sched:nothing true", 1, 'no tracepoint "sched:nothing"'),
    ("-e ..:.. true", 1, "no tracepoint"),
    (f"-e {'*' * 201} true", 1, "at most 200 bytes"),
    (f"-e {GETPPID} -m 5G true", 1, "at most 4 GiB"),
    ("-t nop -G vfs_read true", 1, "need the tracer function_graph"),
    ("latency true", 2, "name the function"),
    ("--json latency true", 2, "name the function"),
    ("latency -T vfs_read", 2, "name what to trace"),
    (f"trace -e {GETPPID} -- latency", 127, "latency"),
    ("--graph-opts deep true", 2, "depth=N"),
    ("-m much true", 2, "much"),
    ("-T vfs_read", 2, "name what to trace"),
])
def test_bad_input_is_named(daemon, arguments, status, message):
    assert message in daemon.ctl("ftrace", *arguments.split(), status=status).stderr
    assert instances(daemon.pid) == []
