"""The rules of the stream, for both tracers. Those that need a chosen read or error are unit tests."""

import os
import select
import subprocess
import time

import pytest

from harness import cpu_ns, wait_for
from tracing import GETPPID, SYSCALLS, Job, Server, in_tracefs, instances, job_fds, parse_lines, trace_json


@pytest.fixture(params=["trace -e getppid", f"ftrace -e {GETPPID}"], ids=["trace", "ftrace"])
def tool(request):
    return request.param


def assert_tracing_is_off(daemon, fds):
    assert instances(daemon.pid) == []
    wait_for(lambda: len(job_fds(daemon)) <= fds, "the job's fds to close")


def test_what_is_buffered_is_drained_when_the_target_exits(daemon, tool):
    records = trace_json(daemon, tool, SYSCALLS, "loop", 30_000)
    assert len(records) == 30_000
    times = [record["timeNs"] for record in records]
    assert times == sorted(times)


def test_control_pipes_switch_tracing(daemon, tool, tree):
    with Server(tree) as server, Job(daemon, tool, "-D", -1, "-p", server.pid) as job:
        server.call(1)
        job.tell("enable")
        server.call(10)
        wait_for(lambda: len(job.records()) == 10, "lines to come while the job runs")
        job.tell("disable")
        server.call(100)
        job.tell("enable")
        server.call(1000)
        job.stop()
        assert len(job.records()) == 1010


def test_a_slow_reader_costs_bounded_memory_and_losses_are_counted(daemon, tool, tree):
    reading, writing = os.pipe()
    with Server(tree) as server, Job(daemon, tool, "-m", "256K", "-p", server.pid, output=writing) as job:
        os.close(writing)

        def flood():
            for _ in range(100):
                server.call(1000)
                job.tell("ping")

        flood()
        resident = daemon.resident_bytes()
        flood()
        flood()
        assert daemon.resident_bytes() - resident < 4 << 20
        assert len(trace_json(daemon, "trace", "-e", "getppid", SYSCALLS, "loop", 7)) == 7

        server.end()
        with os.fdopen(reading) as output:
            records = parse_lines(output.read())
        lost = sum(record.get("lost", 0) for record in records)
        assert lost > 200_000
        assert lost + sum("name" in record for record in records) == 300_000
        assert f"dropped {lost} records" in job.wait()


def test_head_ends_the_job_and_the_workload(daemon, tool):
    fds = len(job_fds(daemon))
    command = daemon.ctl_command(*tool.split(), "-o", "-", SYSCALLS, "loop", 10**12)
    done = subprocess.run(["bash", "-c", 'set -o pipefail; "$@" | head -n 3', "-", *command], capture_output=True,
                          text=True, timeout=60)
    assert (done.returncode, done.stderr, done.stdout.count("getppid")) == (0, "", 3)
    assert_tracing_is_off(daemon, fds)


def test_a_pager_that_quits_ends_a_silent_job(daemon, tool, tree):
    fds = len(job_fds(daemon))
    reading, writing = os.pipe()
    with Job(daemon, tool, "--cgroup", tree.path, output=writing) as job:
        os.close(writing)
        os.close(reading)
        assert job.wait() == ""
    assert_tracing_is_off(daemon, fds)


def test_a_full_disk_ends_the_job(daemon, tool):
    fds = len(job_fds(daemon))
    done = daemon.ctl(*tool.split(), "-o", "/dev/full", SYSCALLS, "loop", 10**12, status=1, timeout=60)
    assert done.stderr == "perfctl: cannot write the trace: No space left on device\n"
    assert_tracing_is_off(daemon, fds)


def test_a_signal_ends_a_job_whose_reader_is_stuck(daemon, tree):
    reading, writing = os.pipe()
    with Server(tree) as server, Job(daemon, "trace", "-p", server.pid, output=writing) as job:
        server.call(50_000)
        wait_for(lambda: not select.select([], [writing], [], 0)[1], "the pipe to fill")
        job.process.terminate()
        assert "nobody reads" in job.wait(1)
    os.close(writing)
    with os.fdopen(reading) as output:
        assert output.read().endswith("}\n")


def test_a_client_that_is_killed_ends_the_job(daemon, tool, tree):
    fds = len(job_fds(daemon))
    with Job(daemon, tool, "--cgroup", tree.path) as job:
        job.process.kill()
    wait_for(lambda: not instances(daemon.pid), "the job to end")
    assert_tracing_is_off(daemon, fds)


def test_a_daemon_that_stops_delivers_what_it_has(start_daemon, tool, tree):
    daemon = start_daemon()
    with Server(tree) as server, Job(daemon, tool, "-p", server.pid) as job:
        server.call(100)
        daemon.stop()
        assert "perfd is stopping" in job.wait(1)
        assert len(job.records()) == 100
    assert instances(daemon.pid) == []


def test_the_block_option_neither_ends_the_stream_nor_spins(daemon, tree):
    with Server(tree) as server, Job(daemon, "ftrace", "-e", GETPPID, "-p", server.pid) as job:
        [name] = instances(daemon.pid)
        in_tracefs(f"echo 1 > instances/{name}/options/block")
        job.wait_until_traced(server)

        def rests():
            start, used = time.monotonic_ns(), cpu_ns(daemon.pid)
            time.sleep(0.4)
            return cpu_ns(daemon.pid) - used < (time.monotonic_ns() - start) / 16

        wait_for(rests, "the daemon to rest", 10)
        seen = len(job.records())
        server.call(5)
        wait_for(lambda: len(job.records()) >= seen + 5, "the stream to go on")
        job.stop()
