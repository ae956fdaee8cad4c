"""perf's --control protocol."""

import fcntl
import os
import select
import signal
import socket
import subprocess
import time

import pytest

from harness import cpu_ns, wait_for
from stat_jobs import ACK, Controlled, Toucher, parse, read_exactly, started, value


def converse(command, pid):
    """Everything that a stat job answers and says."""
    with Controlled(command, "-e", "faults,cs", "-p", pid, "-D", -1) as job:
        for line in ("enable", "disable", "enable cs", "disable cs", "enable none", "enablex", "evlist", "evlist -q",
                     "evlist -F", "nonsense\nsnapshot\n\nping"):
            job.tell(line)
        job.process.send_signal(signal.SIGINT)
        job.process.wait(60)
        unread = os.read(job.acks, 100) if select.select([job.acks], [], [], 0)[0] else b""
        return unread, [line for line in job.output().splitlines() if not line.startswith("{")]


def test_answers_are_perfs(daemon):
    with Toucher() as target:
        assert converse(daemon.ctl_command(), target.pid) == converse(["perf"], target.pid)


def test_enable_and_disable(daemon):
    with Toucher() as target, Controlled(daemon.ctl_command(), "-e", "{faults,minor-faults},faults:u",
                                         "-p", target.pid, "-D", -1) as job:
        for command, pages in (("ping", 1000), ("enable", 100), ("disable faults:u", 200), ("disable", 400),
                               ("enable faults:u", 800)):
            job.tell(command)
            target.touch(pages)
        assert [value(line) for line in job.stop()] == pytest.approx([300, 300, 900], abs=5)


def unread_bytes(fd):
    return int.from_bytes(fcntl.ioctl(fd, 0x541B, bytes(4)), "little")  # FIONREAD


def test_commands_may_be_split_or_joined(daemon):
    with Controlled(daemon.ctl_command(), "-a", "-e", "cs") as job:
        for piece in b"dis", b"able c", b"s\r\nping\0ena", b"ble\n" + b"x" * 5000 + b"ping\n", b"ping\n" * 1000:
            os.write(job.commands, piece)
            wait_for(lambda: unread_bytes(job.commands) == 0, "the piece to be read")
        assert read_exactly(job.acks, 1003 * len(ACK)) == 1003 * ACK
        os.write(job.commands, b"stop")
        job.wait()
        assert os.read(job.acks, 100) == ACK
        assert job.output().startswith("Event cs disabled\nEvents enabled\n{")


def test_writers_come_and_go(daemon, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    commands, (acks, ack_writer) = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), os.pipe()
    command = daemon.ctl_command("stat", "-a", "-e", "cs", f"--control=fd:{commands},{ack_writer}")
    with started(*command, pass_fds=(commands, ack_writer), stderr=subprocess.PIPE) as client:
        for _ in range(3):
            fifo.write_text("ping\n")
            assert read_exactly(acks, len(ACK)) == ACK
        before = cpu_ns(daemon.pid) + cpu_ns(client.pid)
        time.sleep(0.3)
        assert cpu_ns(daemon.pid) + cpu_ns(client.pid) - before < 50e6, "something spins on the closed pipe"
        assert client.poll() is None
        assert os.get_blocking(ack_writer), "the script's own fd was changed"
        fifo.write_text("stop\n")
        assert client.wait(60) == 0
    for fd in commands, acks, ack_writer:
        os.close(fd)


def test_a_socket_serves_both_ways_and_may_close(daemon):
    ours, theirs = socket.socketpair()
    with ours, theirs, Toucher() as target:
        command = daemon.ctl_command("stat", "-j", "-e", "faults", "-p", target.pid,
                                     f"--control=fd:{theirs.fileno()},{theirs.fileno()}")
        with started(*command, pass_fds=[theirs.fileno()], stderr=subprocess.PIPE) as client:
            ours.send(b"ping\n")
            assert read_exactly(ours.fileno(), len(ACK)) == ACK
            ours.send(b"ping\n")
            ours.close()
            target.touch(500)
            target.leave()
            assert value(parse(client.communicate(timeout=60)[1])[0]) >= 500


def test_unread_acknowledgements_block_nothing(daemon):
    with Controlled(daemon.ctl_command(), "-a", "-e", "cs") as job:
        os.write(job.commands, b"ping\n" * 20000 + b"stop\n")
        assert len(job.wait()) == 1


def test_a_regular_file_is_refused(daemon, tmp_path):
    (tmp_path / "file").touch()
    assert "must be a pipe" in daemon.ctl("stat", f"--control=fifo:{tmp_path}/file", "true", status=1).stderr
