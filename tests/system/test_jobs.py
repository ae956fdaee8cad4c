"""What holds for every job, shown with stat: its workload, its targets and each way of ending."""

import contextlib
import os
import pty
import resource
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import PERFCTL, VarlinkError, wait_for
from stat_jobs import STEADY, Controlled, Toucher, daemon_holdings, parse, started, stat, value

NOBODY = 65534


def running(daemon):
    return daemon.call("io.perfd.Jobs.List")["jobs"]


def test_the_job_ends_with_its_last_target_though_a_pipe_is_open(daemon):
    with Toucher() as first, Toucher() as second:
        with Controlled(daemon.ctl_command(), "-e", "faults", "-p", f"{first.pid}\n{second.pid}") as job:
            first.touch(100)
            first.leave()
            first.process.wait()
            job.tell("ping")
            second.touch(1000)
            second.leave()
            assert value(job.wait()[0]) == pytest.approx(1100, abs=50)


def test_a_thread_ends_its_job_though_its_process_lives(daemon):
    with Toucher(mode="thread") as target, Controlled(daemon.ctl_command(), "-e", "faults", "-t", target.tid) as job:
        target.touch(1000)
        target.leave()
        assert value(job.wait()[0]) == pytest.approx(1000, abs=50)
        assert target.process.poll() is None


def test_a_workload_ends_a_system_wide_job(daemon):
    with Toucher() as target:
        for arguments in ["-a"], ["-p", target.pid], ["-G", "/"]:
            assert len(stat(daemon, *arguments, "-e", "cs", "sh", "-c", "exit 3", status=3)) == 1


def test_a_workloads_orphans_do_not_hold_the_job(daemon, tree):
    assert stat(daemon, "-e", "cs", "sh", "-c", "sleep 600 >/dev/null 2>&1 &", preexec_fn=tree.add)


@pytest.mark.parametrize("command, status", [(["sh", "-c", "exit 42"], 42), (["sh", "-c", "kill -KILL $$"], 137),
                                             (["/nonexistent"], 127), (["/etc/passwd"], 126)])
def test_exit_status(daemon, command, status):
    done = daemon.ctl("stat", "--", *command, status=status)
    assert ("Performance counter stats" in done.stderr) == (command[0] == "sh")


def test_counting_starts_at_the_exec(daemon):
    """The search of the PATH takes a thousand system calls, and comes before the exec that succeeds."""
    environment = os.environ | {"PATH": ":".join(["/x"] * 1000 + [str(STEADY.parent)])}
    assert 0 < value(stat(daemon, "-e", "raw_syscalls:sys_enter", "steady", "touch", 1, env=environment)[0]) < 200


def test_a_workload_does_not_run_if_its_job_fails(daemon, tmp_path):
    daemon.ctl("stat", "-e", "no-such-event", "touch", tmp_path / "ran", status=1)
    assert not (tmp_path / "ran").exists()


def test_the_workload_inherits_only_what_the_caller_has(daemon):
    script = "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; pwd; echo $MARK; cat"
    options = {"input": "typed\n", "cwd": "/usr", "env": os.environ | {"MARK": "x"}}
    direct = subprocess.run(["sh", "-c", script], capture_output=True, text=True, **options).stdout
    assert daemon.ctl("stat", "-r", 2, "sh", "-c", script, **options).stdout == direct + direct.removesuffix("typed\n")


def test_the_workload_runs_as_the_caller(start_daemon):
    daemon = start_daemon(config="[Daemon]\nAdminGroup=nogroup\n")
    daemon.socket.chmod(0o666)
    command = [shutil.copy(PERFCTL, daemon.folder), "--socket", daemon.socket, "stat", "-e", "cs", "id", "-u"]
    admin, guest = (subprocess.run(command, capture_output=True, text=True, user=NOBODY, group=group, extra_groups=[])
                    for group in (NOBODY, NOBODY - 1))
    assert (admin.returncode, admin.stdout) == (0, f"{NOBODY}\n"), admin.stderr
    assert (guest.returncode, guest.stdout) == (1, "")


@pytest.mark.parametrize("method, parameters", [
    ("Stat.Run", {"job": {}, "events": "cs"}), ("Record.Run", {"job": {}, "outputFd": 0}),
    ("Record.SwitchFile", {"recording": 1, "outputFd": 0}), ("Jobs.List", {}), ("Jobs.Stop", {"id": 1})])
def test_only_admins_may_call(daemon, method, parameters):
    """A member of the socket's group is refused by the daemon, and an outsider by the socket's mode."""
    os.chown(daemon.socket, 0, NOBODY)
    with daemon.connect_as(NOBODY, NOBODY) as connection, pytest.raises(VarlinkError, match="PermissionDenied"):
        connection.send(f"io.perfd.{method}", parameters, more=method.endswith("Run"))
        connection.receive()
    with pytest.raises(PermissionError):
        daemon.connect_as(NOBODY - 1, NOBODY - 1)


@pytest.mark.parametrize("job, parameters, words", [
    ({"tasks": [{"pid": os.getpid()}] * 2001}, {}, "at most 2000 targets"),
    ({"controls": [{"commandFd": 0}] * 3}, {}, "at most 2 control pipes"),
    ({"controls": [{"commandFd": 0}]}, {}, "names no fd"),
    ({"timeoutNs": -1}, {}, "negative"),
    ({}, {"intervalNs": 999999}, "at least 1 ms"),
    ({}, {"cgroupPatterns": ["a+"] * 257}, "at most 256"),
    ({}, {"cgroupPatterns": ["^" + "a" * 4096]}, "at most 4096 bytes"),
    ({}, {"cgroupPatterns": ["((a{99}){99}){99}"]}, "repeats written out"),
    ({}, {"cgroupPatterns": [r"(a*)*\1"]}, "back-references"),
    ({}, {"events": ""}, "event"),
])
def test_limits_are_named(daemon, job, parameters, words):
    with daemon.connect() as connection, pytest.raises(VarlinkError, match=words):
        next(connection.stream("io.perfd.Stat.Run", job=job, **{"events": "cs"} | parameters))


def test_ctrl_c_reaches_the_workload_once_and_it_decides(daemon):
    script = ("import signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); open('/dev/tty').close()\n"
              "print('waiting'); signal.sigwait([2]); print('caught'); input(); sys.exit(7 + len(signal.sigpending()))")
    pid, terminal = pty.fork()
    if pid == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a suite that runs in the background inherits SIG_IGN
        os.execv(PERFCTL, daemon.ctl_command("stat", "-e", "cs", "/usr/bin/python3", "-c", script))
    seen = b""
    for awaited, typed in (b"waiting", b"\x03"), (b"caught", b"\n"), (b"seconds sys", b""):
        while awaited not in seen:
            seen += os.read(terminal, 4096)
        os.write(terminal, typed)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
    os.close(terminal)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_job_with_a_report(daemon, number):
    with Controlled(daemon.ctl_command(), "-a", "-e", "cs") as job:
        job.process.send_signal(number)
        assert len(job.wait()) == 1
    command = daemon.ctl_command("stat", "-j", "-e", "cs", STEADY, "obey")
    with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                 preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as client:
        client.stdout.readline()
        client.send_signal(number)
        assert client.wait(60) == 128 + number
        assert len(parse(client.stderr.read())) == 1


def test_stop_ends_the_workload(daemon):
    with Controlled(daemon.ctl_command(), "-e", "cs", "sleep", 600) as job:
        assert len(job.stop()) == 1


def test_jobs_can_be_listed_stopped_and_limited(start_daemon):
    daemon = start_daemon(config="[Jobs]\nMaxJobs=1\n")
    with Controlled(daemon.ctl_command(), "-a", "-e", "cs") as job:
        assert "MaxJobs" in daemon.ctl("stat", "true", status=1).stderr
        (listed,) = running(daemon)
        assert (listed["type"], listed["clientPid"]) == ("stat", job.process.pid)
        daemon.call("io.perfd.Jobs.Stop", id=listed["id"])
        assert len(job.wait()) == 1
    daemon.ctl("stat", "true")


def test_at_shutdown_jobs_report(start_daemon):
    daemon = start_daemon()
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(Controlled(daemon.ctl_command(), *arguments)) for arguments in (
            ["-e", "cs", "-a"], ["-e", "{cs,faults}", "sleep", 600], ["-e", "faults:u", "-G", "/"])]
        daemon.stop()
        for job in jobs:
            assert job.wait(status=1) and "perfd is stopping" in job.output()


def test_a_killed_daemon_does_not_strand_the_client(start_daemon):
    daemon = start_daemon()
    with Controlled(daemon.ctl_command(), "-e", "cs", "sleep", 600) as job:
        daemon.kill()
        assert job.wait(status=1) == []


def test_a_reused_pid_is_not_the_target(daemon):
    """The pidfd is of a process that is gone, and the number is another's by now."""
    with Toucher() as gone:
        pidfd = os.pidfd_open(gone.pid)
    with Toucher() as successor, daemon.connect() as connection:
        connection.send("io.perfd.Stat.Run", {"job": {"tasks": [{"pid": successor.pid, "pidFd": 0}]}, "events": "cs"},
                        [pidfd], more=True)
        os.close(pidfd)
        with pytest.raises(VarlinkError, match="No such process"):
            connection.receive()


def test_a_job_leaves_fds_for_the_daemon(start_daemon):
    daemon = start_daemon(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400)))
    assert "more fds than perfd has" in daemon.ctl("stat", "-e", ",".join(["cs"] * 320), "true", status=1).stderr
    daemon.ctl("stat", "true")


JOB_WAYS = ["stop", "timeout", "gone", "gone while opening", "bad target", "bad event", "cgroups"]


def run_one(daemon, target, method, way):
    """A job with a control pipe, ended in one of those ways."""
    reader, writer = os.pipe()
    fds = [reader, os.memfd_create("recording")]
    job = {"controls": [{"commandFd": 0}], "tasks": [{"pid": target.pid}, {"pid": target.pid, "tid": target.tid}]}
    request = {"job": job, "events": "{cs,faults},task-clock"}
    if method == "Record":
        request.update(outputFd=1, bufferBytes=4096, events="{cs:u,faults:u}")
    if way == "timeout":
        job["timeoutNs"] = 1
    elif way == "bad target":
        job["tasks"].append({"pid": target.pid, "tid": os.getpid()})
    elif way == "bad event":
        request["events"] += ",mem:0x1000:w" * 17  # more than there are registers
    elif way == "cgroups":
        job.update(tasks=[], timeoutNs=1)
        request["cgroups"] = ["/"]
    with daemon.connect() as connection:
        connection.send(f"io.perfd.{method}.Run", request, fds, more=True)
        if way == "stop":
            os.write(writer, b"stop\n")
        for fd in *fds, writer:
            os.close(fd)
        if way.startswith("bad"):
            with pytest.raises(VarlinkError, match="cannot attach|cannot open mem"):
                connection.receive()
        elif way != "gone while opening":
            assert "ready" in connection.receive()["parameters"]
            while way != "gone" and connection.receive().get("continues"):
                pass


def mappings(daemon):
    """All of them, by name. A sanitizer's allocator maps what it likes, so there only those with a name."""
    text = Path(f"/proc/{daemon.pid}/maps").read_text()
    names = Counter("".join(line.split()[5:]) for line in text.splitlines())
    if "san.so" in text:
        del names[""]
    return names


def test_after_a_thousand_jobs_nothing_is_left(start_daemon):
    daemon = start_daemon(config="[History]\nEnabled=no\n")
    kinds = [("Stat", way) for way in JOB_WAYS] + [("Record", way) for way in JOB_WAYS[:-1]]
    with daemon.connect() as connection:
        connection.call("GetCounts")
        wait_for(lambda: len(os.listdir(f"/proc/{daemon.pid}/task")) <= 2, "spare workers to end")
        before, mapped = daemon_holdings(daemon), mappings(daemon)
        with Toucher(mode="thread") as target:
            for i in range(1000):
                run_one(daemon, target, *kinds[i % len(kinds)])
                if i % 25 == 0:
                    wait_for(lambda: not running(daemon), "abandoned jobs to end")
        daemon.ctl("stat", "true")
        daemon.ctl("stat", "-e", "faults:u", "-G", "/", "true")
        with Controlled(daemon.ctl_command(), "-a", "-e", "cs"):
            pass
        wait_for(lambda: not running(daemon), "all jobs to end")
        wait_for(lambda: daemon_holdings(daemon) <= before, "all to be closed")
        wait_for(lambda: mappings(daemon) <= mapped, "all to be unmapped")
