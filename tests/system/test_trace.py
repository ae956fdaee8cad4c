"""perfctl trace, against strace and against workloads whose calls are known."""

import os
import platform
import re
import subprocess
import sys
from collections import Counter

import pytest

from harness import VarlinkError, wait_for
from tracing import GETPPID, SYSCALLS, Job, Server, job_fds, trace_json


def strace_counts(tmp_path, *command):
    subprocess.run(["strace", "-c", "-f", "-U", "name,calls,errors", "-o", tmp_path / "strace", *command],
                   check=True, stdout=subprocess.PIPE)
    rows = [line.split() + ["0"] for line in (tmp_path / "strace").read_text().splitlines()]
    return {row[0]: (int(row[1]), int(row[2])) for row in rows if row[1:2] and row[1].isdigit() and row[0] != "total"}


@pytest.mark.parametrize("command", [[SYSCALLS, "mix"], [SYSCALLS, "refused"], ["ls", "-l", "/usr"]],
                         ids=["mix", "seccomp", "ls"])
def test_counts_equal_those_of_strace(daemon, tmp_path, command):
    *records, summary = trace_json(daemon, "trace", "-S", "--", *command)
    counts = {row["name"]: (row["calls"], row["errors"]) for row in summary["syscalls"]}
    assert summary["lost"] == 0
    assert Counter(r["name"] for r in records if r["result"] is not None) == {n: c[0] for n, c in counts.items()}
    for row in summary["syscalls"]:
        times = [record["durationNs"] for record in records if record["name"] == row["name"]]
        assert (row["minNs"], row["maxNs"], row["totalNs"]) == (min(times), max(times), sum(times))

    # strace leaves a number without a name out of its table.
    assert counts.pop("syscall_1000", None) == ((1, 1) if "mix" in command else None)
    assert counts == strace_counts(tmp_path, *command)


def test_summary_alone(daemon):
    [summary] = trace_json(daemon, "trace", "--summary", SYSCALLS, "loop", 200_000)
    assert [(r["calls"], r["errors"]) for r in summary["syscalls"] if r["name"] == "getppid"] == [(200_000, 0)]
    table = daemon.ctl("trace", "-s", "-e", "close", SYSCALLS, "mix").stderr
    assert re.fullmatch(r"syscall +calls +errors .*\nclose +(\d+) +50 .*\ntotal +\1 +50 .*\n", table)


def test_a_line_has_the_name_arguments_result_and_duration(daemon):
    text = daemon.ctl("trace", "sh", "-c", "exec 2>&-; true >>/nonexistent/file; exit 3", status=3).stderr
    lines = [re.fullmatch(r" *\d+\.\d{3} \( *\d+\.\d{3} ms\): sh/\d+ (.*)", line)[1] for line in text.splitlines()]
    assert re.fullmatch(r'execve\(".*/sh", \["sh", "-c", "exec .*"\], 0x\w+\) = 0', lines[0])
    assert ('openat(AT_FDCWD, "/nonexistent/file", O_WRONLY|O_CREAT|O_APPEND, 0666) = -1 ENOENT '
            '(No such file or directory)') in lines
    assert lines[-1] == "exit_group(3) = ?"


def test_paths_stay_text(daemon):
    script = r"import os; os.access(b'/a\"b\n\x1b[2J\xff', 0); os.access('/' + 'x' * 4000, 0)"
    paths = [r["args"][-2] for r in trace_json(daemon, "trace", "-e", "*access*", sys.executable, "-Sc", script)]
    assert paths[-2:] == ['/a"b\n\x1b[2J\ufffdff', "/" + "x" * 4000]
    assert r'"/a"b\x0a\x1b[2J\xff", F_OK' in daemon.ctl("trace", "-e", "*access*", sys.executable, "-Sc", script).stderr


def test_choosing_calls(daemon):
    def names(*options):
        return {record["name"] for record in trace_json(daemon, "trace", *options, SYSCALLS, "mix")}

    assert names("-e", " Close, getpp*", "-e", "trace=wait4") == {"close", "getppid", "wait4"}
    assert names("-e", "!close,getppid") == names() - {"close", "getppid"}
    assert 'no system call "opne"' in daemon.ctl("trace", "-e", "opne", "true", status=1).stderr
    assert "name what to trace" in daemon.ctl("trace", status=2).stderr


def test_failure_and_duration(daemon):
    failed = trace_json(daemon, "trace", "--failure", SYSCALLS, "mix")
    assert all(record["result"] == -1 for record in failed)
    assert sum(r["name"] == "close" and r["errno"] == "EBADF" and r["args"] == [-1] for r in failed) == 50
    slow = trace_json(daemon, "trace", "--duration", "49.5", "sleep", "0.05")
    assert "clock_nanosleep" in [record["name"] for record in slow]
    assert min(record["durationNs"] for record in slow) >= 49_500_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only on x86-64 can a 64-bit program make 32-bit calls")
def test_a_32_bit_call_has_its_own_name(daemon):
    if subprocess.run([SYSCALLS, "compat"]).returncode != 0:
        pytest.skip("this kernel has no 32-bit interface")
    [call] = trace_json(daemon, "trace", "-e", "dup,socket", SYSCALLS, "compat")
    assert (call["name"], call["args"], call["errno"]) == ("dup", [-7], "EBADF")


def test_an_exec_from_a_thread_is_followed(daemon):
    script = f"import os, threading; threading.Thread(target=os.execv, args=('{SYSCALLS}', ['x', 'loop', '5'])).start()"
    records = trace_json(daemon, "trace", "-e", "execve,getppid", sys.executable, "-Sc", script)
    assert [record["name"] for record in records] == ["execve"] * 2 + ["getppid"] * 5


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_it_ends_with_its_target_though_a_control_pipe_is_open(daemon, tree, option):
    with Server(tree) as server, Server(tree) as other:
        with Job(daemon, "trace", "-e", "getppid", option, server.pid) as job:
            other.call(3)
            server.call(5)
            server.end()
            job.wait()
            assert [record["pid"] for record in job.records()] == [server.pid] * 5


def test_a_cgroup_is_followed_exactly(daemon, tree):
    inside, outside = tree.child("in"), tree.child("out")
    with Server(outside) as mover, Job(daemon, "trace", "-e", "getppid", "--cgroup", inside.path) as job:
        mover.call(1)
        inside.child("made/later").add(mover.pid)
        mover.call(10)
        outside.add(mover.pid)
        mover.call(100)
        inside.run(SYSCALLS, "mix")
        job.stop()
        assert len(job.records(mover.pid)) == 10
        assert len(job.records()) == 1010


def test_it_needs_no_tracefs_and_leaves_nothing(start_daemon, tree):
    daemon = start_daemon()
    before = Counter(job_fds(daemon))
    with Server(tree) as server, Job(daemon, "trace", "-p", server.pid) as job:
        added = Counter(job_fds(daemon)) - before
        assert any("bpf" in link for link in added) and not any("instances" in link for link in added)
        job.stop()
    wait_for(lambda: not Counter(job_fds(daemon)) - before, "the job's fds to close")


def test_limits_are_refused(daemon, tree):
    assert "at most 1 GiB" in daemon.ctl("trace", "-m", "1025M", "true", status=1).stderr
    paths = [tree.child(str(number)).path for number in range(17)]
    assert "at most 16 cgroups" in daemon.ctl("trace", "--cgroup", ",".join(paths), "true", status=1).stderr
    with Server(tree.child("15")) as server, Job(daemon, "trace -e getppid", "-G", ",".join(paths[:16])) as job:
        server.call(3)
        job.stop()
        assert len(job.records()) == 3


def test_an_earlier_file_is_replaced_only_by_a_trace_that_runs(daemon, tmp_path):
    file = tmp_path / "trace"
    file.write_text("earlier\n" * 100)
    daemon.ctl("trace", "-o", file, "-e", "opne", "true", status=1)
    assert file.read_text() == "earlier\n" * 100
    daemon.ctl("trace", "-o", file, "-e", "exit_group", "true")
    assert re.fullmatch(r".* exit_group\(0\) = \?\n", file.read_text())
    daemon.ctl("trace", "-o", file, "-e", "reboot", "true")
    assert file.read_text() == ""


def test_the_output_must_be_a_pipe(daemon, tree, tmp_path):
    with daemon.connect() as connection, (tmp_path / "file").open("w") as file:
        job = {"cgroups": [{"path": tree.path}]}
        connection.send("io.perfd.Trace.Syscalls", {"job": job, "outputFd": 0}, [file.fileno()], more=True)
        with pytest.raises(VarlinkError, match="writing end of a pipe"):
            connection.receive()


def test_only_root_and_the_admin_group_may_trace(start_daemon, tree):
    user, members, admins, outsiders = 65534, 64001, 64002, 64003
    daemon = start_daemon(config=f"[Daemon]\nAdminGroup={admins}\n")
    os.chown(daemon.socket, 0, members)
    with pytest.raises(PermissionError):
        daemon.connect_as(user, outsiders)
    job = {"job": {"cgroups": [{"path": tree.path}]}, "outputFd": 0}
    for method, parameters in ("Syscalls", job), ("Functions", job), ("ListFunctions", {}):
        with daemon.connect_as(user, members) as connection, pytest.raises(VarlinkError, match="PermissionDenied"):
            next(connection.stream(f"io.perfd.Trace.{method}", **parameters))

    os.chown(daemon.socket, 0, admins)
    reading, writing = os.pipe()
    for method, parameters in ("Syscalls", job), ("Functions", {**job, "tracepoints": [GETPPID]}):
        with daemon.connect_as(user, admins) as connection:
            connection.send(f"io.perfd.Trace.{method}", parameters, [writing], more=True)
            assert "ready" in connection.receive()["parameters"]
    os.close(reading)
    os.close(writing)
