"""The Varlink socket: the protocol, who may call what, and the limits."""

import contextlib
import errno
import json
import os
import re
import resource
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness import WORKLOADS, VarlinkError, cpu_ns, wait_for

INFO = "org.varlink.service.GetInfo"
READERS, ADMINS, USER = 64101, 64102, 64110
REQUEST_MAX = 1 << 20

# Every other method is for administrators. docs/protocol.md has the same list.
FOR_READERS = {INFO, "org.varlink.service.GetInterfaceDescription", "io.perfd.GetCounts", "io.perfd.WatchCounts",
               "io.perfd.GetStatus", "io.perfd.Events.List", "io.perfd.Events.Resolve", "io.perfd.Context.Get",
               "io.perfd.History.GetReport"}


def connect_as(daemon, uid=USER, groups=(READERS,)):
    """READERS stands in for the group perfd, which a test machine need not have."""
    os.chown(daemon.socket, 0, READERS)
    return daemon.connect_as(uid, uid, groups)


def error_of(connection):
    with pytest.raises(VarlinkError) as caught:
        connection.receive()
    return caught.value


def all_methods(daemon):
    for interface in daemon.call(INFO)["interfaces"]:
        text = daemon.call("org.varlink.service.GetInterfaceDescription", interface=interface)["description"]
        yield from (f"{interface}.{name}" for name in re.findall(r"^method (\w+)", text, re.MULTILINE))


def allowed_methods(daemon, connection):
    """Permission is checked before the parameters, so a wrong parameter shows it without running anything."""
    allowed = set()
    for method in all_methods(daemon):
        connection.send(method, {"noSuchParameter": 1})
        error = error_of(connection).error
        assert error in ("org.varlink.service.InvalidParameter", "org.varlink.service.PermissionDenied"), method
        if error.endswith("InvalidParameter"):
            allowed.add(method)
    return allowed


def test_socat_is_a_client(daemon):
    request = '{"method": "io.perfd.GetCounts", "parameters": {"cgroups": ["/"], "events": ["cpu-clock"]}}\0'
    reply = subprocess.run(["socat", "-t", "60", "-", f"UNIX-CONNECT:{daemon.socket}"], input=request, text=True,
                           capture_output=True, check=True).stdout
    assert reply.endswith("\0")
    assert [row["path"] for row in json.loads(reply[:-1])["parameters"]["cgroups"]] == ["/"]


@pytest.mark.parametrize("request_text, words", [
    (b"", "not JSON"),
    (b"hello", "not JSON"),
    (b'{"method": "io.perfd.GetStatus"} {}', "not JSON"),
    (b"{'method': 'io.perfd.GetStatus'}", "double quotes"),
    (b'{"method": "\xff"}', "not JSON"),
    (b"[]", "not a JSON object"),
    (b"{}", "names no method"),
    (b'{"method": 1}', "must be of type string"),
    (b'{"method": "io.perfd.GetStatus", "parameters": []}', "must be of type object"),
    (b'{"method": "io.perfd.GetStatus", "params": {}}', 'unknown member "params"'),
    (b'{"method": "io.perfd.GetStatus\\u0000"}', "holds a NUL"),
    (b'{"method": "io.perfd.GetStatus", "upgrade": true}', "upgrades"),
    (b"[" * 33 + b"]" * 33, "too deep"),
    (b"[" + b"0," * 32768 + b"0]", "more than 32768 values"),
    (b"[" + b"[]," * 2048 + b"0]", "2048 objects and arrays"),
    (b" " * (REQUEST_MAX + 1), "longer than 1048576 bytes"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_request_gets_an_error_and_the_next_an_answer(daemon, request_text, words):
    with daemon.connect() as connection:
        connection.socket.sendall(request_text + b"\0")
        error = error_of(connection)
        assert error.error == "io.perfd.Failed" and words in error.parameters["message"]
        assert connection.call(INFO)["product"] == "perfd"


def test_the_longest_request_and_one_with_crlf(daemon):
    with daemon.connect() as connection:
        connection.socket.sendall(f'\r\n{{"method":\r\n"{INFO}"}}\r\n'.ljust(REQUEST_MAX).encode() + b"\0")
        assert connection.receive()["parameters"]["product"] == "perfd"


def test_a_request_without_its_nul(daemon):
    with daemon.connect() as connection:
        connection.socket.sendall(json.dumps({"method": INFO}).encode() + b"\n")
        connection.socket.shutdown(socket.SHUT_WR)
        assert "does not end with a NUL" in error_of(connection).parameters["message"]


@pytest.mark.parametrize("method, parameters, error, details", [
    ("io.nothing.Get", {}, "InterfaceNotFound", {"interface": "io.nothing"}),
    ("io.perfd.Nothing", {}, "MethodNotFound", {"method": "io.perfd.Nothing"}),
    ("io.perfd.GetCounts", {"cgroups": "/"}, "InvalidParameter", {"parameter": "cgroups"}),
    ("org.varlink.service.GetInterfaceDescription", {}, "InvalidParameter", {"parameter": "interface"}),
    ("io.perfd.WatchCounts", {}, "ExpectedMore", {}),
])
def test_varlinks_own_errors(daemon, method, parameters, error, details):
    with pytest.raises(VarlinkError) as caught:
        daemon.call(method, **parameters)
    assert (caught.value.error, caught.value.parameters) == (f"org.varlink.service.{error}", details)


def test_too_many_fds(daemon):
    with daemon.connect() as connection, open(os.devnull) as file:
        connection.call(INFO)
        before = daemon.fds()
        socket.send_fds(connection.socket, [b" "], [file.fileno()])
        connection.send(INFO, fds=[file.fileno()] * 253)
        assert error_of(connection).parameters["errno"] == errno.EMFILE
        wait_for(lambda: daemon.fds() <= before, "the fds to be closed")


def test_who_may_call_what(start_daemon):
    daemon = start_daemon(config=f"[Daemon]\nAdminGroup={ADMINS}\n")
    assert stat.filemode(daemon.socket.stat().st_mode) == "srw-rw----"
    with pytest.raises(PermissionError):
        connect_as(daemon, groups=())
    with connect_as(daemon) as reader, connect_as(daemon, groups=(READERS, ADMINS)) as admin:
        assert allowed_methods(daemon, reader) == FOR_READERS
        assert allowed_methods(daemon, admin) == set(all_methods(daemon))
        assert reader.call("io.perfd.History.GetReport")["rows"]

        daemon.config.write_text("")
        admin.call("io.perfd.Service.Reload")
        assert allowed_methods(daemon, admin) == FOR_READERS


def limit_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))


@contextlib.contextmanager
def many_files():
    """Yields a stack for connections, with room for thousands."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    try:
        with contextlib.ExitStack() as stack:
            yield stack
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_users_connections_cannot_lock_root_out(start_daemon):
    daemon = start_daemon(preexec_fn=limit_files)
    with many_files() as stack:
        for uid in range(USER, USER + 4):
            for _ in range(512):
                last = stack.enter_context(connect_as(daemon, uid))
            assert last.call(INFO)
            with connect_as(daemon, uid) as refused:
                assert error_of(refused).parameters["errno"] == errno.EUSERS
        with connect_as(daemon, USER + 4) as refused:
            assert "too many connections" in error_of(refused).parameters["message"]
        assert daemon.call("GetCounts", cgroups=["/"])["cgroups"]
        daemon.ctl("report")


def test_roots_connections_are_limited_too(start_daemon):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 8192:
        pytest.skip("needs a hard limit of 8192 open files")
    daemon = start_daemon()
    with many_files() as stack:
        assert stack.enter_context(daemon.connect()).call(INFO)
        for _ in range(4095):
            connection = stack.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(str(daemon.socket))
        with daemon.connect() as refused:
            assert error_of(refused).parameters["errno"] == errno.EUSERS


def test_accept_rests_while_no_fd_is_left(start_daemon):
    daemon = start_daemon(config="[History]\nEnabled=no\n")
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    with daemon.connect() as early:
        early.call(INFO)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (1, limits[1]))
        with daemon.connect() as late:
            try:
                late.send(INFO)
                wait_for(lambda: "cannot accept connections" in daemon.log.read_text(), "the warning")
                before = cpu_ns(daemon.pid)
                time.sleep(0.5)
                assert cpu_ns(daemon.pid) - before < 100e6
                assert early.call(INFO)
            finally:
                resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
            assert late.receive()
    assert daemon.log.read_text().count("cannot accept connections") == 1


def test_stalled_readers_delay_nobody_and_hold_bounded_memory(start_daemon, tree):
    for i in range(1000):
        tree.child(f"{i:0200}")
    daemon = start_daemon()
    with many_files() as stack:
        stalled = [stack.enter_context(connect_as(daemon)) for _ in range(400)]
        for connection in stalled:
            connection.send("WatchCounts", {"intervalMs": 100}, more=True)
            connection.socket.recv(1, socket.MSG_PEEK)
        assert len(daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]) == 1000

        # Each holds a snapshot and a piece of its reply, so the first were dropped, and the last can go on.
        with pytest.raises(EOFError):
            stalled[0].receive()
        assert stalled[-1].receive()["parameters"]["cgroups"]


def test_a_second_daemon_is_refused_and_a_stale_socket_replaced(start_daemon):
    daemon = start_daemon()
    second = subprocess.run(daemon.command, capture_output=True, text=True)
    assert second.returncode == 1 and "another perfd is running" in second.stderr
    assert daemon.call(INFO)

    daemon.kill()
    assert daemon.socket.is_socket()
    daemon.start()
    daemon.stop()
    assert not daemon.socket.exists()

    daemon.socket.write_text("mine")
    third = subprocess.run(daemon.command, capture_output=True, text=True)
    assert third.returncode == 1 and "is not a socket" in third.stderr
    assert daemon.socket.read_text() == "mine"


def test_one_users_requests_do_not_go_before_roots(start_daemon):
    """Root's snapshot is fresh, and the others share the latest. So its time tells who was served after root."""
    daemon = start_daemon()
    with contextlib.ExitStack() as stack:
        guests = [stack.enter_context(connect_as(daemon)) for _ in range(200)]
        root = stack.enter_context(daemon.connect())
        root.call("GetStatus")
        os.kill(daemon.pid, signal.SIGSTOP)
        wait_for(lambda: Path(f"/proc/{daemon.pid}/stat").read_text().split()[2] == "T", "the daemon to stop")
        for connection in *guests, root:
            connection.send("GetCounts", {"cgroups": ["/"]})
        os.kill(daemon.pid, signal.SIGCONT)
        own, *times = (connection.receive()["parameters"]["monotonicNs"] for connection in (root, *guests))
    assert sum(time < own for time in times) < 100


def test_a_refusal_without_memory_is_whole_or_silent(start_daemon, tmp_path):
    (one_in := tmp_path / "scarcity").write_bytes(b"\0")
    environment = {"LD_PRELOAD": str(WORKLOADS / "scarcity"), "SCARCITY_FILE": str(one_in),
                   "ASAN_OPTIONS": "verify_asan_link_order=0"}
    daemon = start_daemon(env=environment, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)))
    with contextlib.ExitStack() as stack, one_in.open("r+b", buffering=0) as file:
        for _ in range(32):
            stack.enter_context(connect_as(daemon)).call(INFO)
        os.pwrite(file.fileno(), b"\3", 0)
        outcomes = set()
        for _ in range(100):
            with connect_as(daemon) as connection, pytest.raises((VarlinkError, EOFError)) as caught:
                connection.receive()
            outcomes.add(caught.type)
        os.pwrite(file.fileno(), b"\0", 0)
    assert outcomes == {VarlinkError, EOFError}
