"""Continuous profiling: its window, and pprof over HTTP."""

import contextlib
import http.client
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness import wait_for
from profiling import CHAINS, parsers, profile


def status(daemon):
    return daemon.call("GetStatus")["features"]["profile"]


@pytest.fixture
def start(start_daemon):
    def start(cgroups, settings="", *arguments, hz=997):
        daemon = start_daemon(*arguments, config=f"[Profile]\nCgroups={cgroups}\nFrequency={hz}\n{settings}\n")
        wait_for(lambda: status(daemon)["sampling"], "sampling to begin")
        return daemon
    return start


def work(daemon, cgroup, mode, program=CHAINS):
    """Runs until it has been sampled well."""
    wanted = status(daemon)["samples"] + 60
    with cgroup.spawn(program, mode, 100) as process:
        try:
            wait_for(lambda: status(daemon)["samples"] >= wanted, "samples")
        finally:
            process.kill()


def moment():
    return f"@{time.time():.6f}"


def test_off_by_default(daemon):
    assert not status(daemon)["sampling"]
    assert parsers(daemon) == []


def test_spike_is_explained_afterwards(start, tree):
    web, batch = (f"{tree.folder.name}-{name}" for name in ("web", "batch"))
    daemon = start(f"{web}.service {tree.path}/batch*")
    work(daemon, tree.child(f"{web}.service/worker"), "aligned")
    work(daemon, tree.child(f"batch/{batch}"), "mangled")
    tree.child("unnamed").run(CHAINS, "signals", 0.05)
    # A unit that is restarted gets a new cgroup.
    tree.child(f"{web}.service").remove()
    work(daemon, tree.child(f"{web}.service"), "threads")

    stacks = profile(daemon, "--since", "10m", web)
    assert min(stacks.weight("_start", "main", "aligned", "burn"), stacks.weight("in_thread", "burn")) > 30
    assert stacks.weight("store::index::insert") == 0
    assert profile(daemon, "--since", "10m", "--unit", f"{web}.service") == stacks
    assert profile(daemon, "--since", "10m", f"{tree.path}/batch").share("store::index::insert") > 0.7
    assert profile(daemon, "--since", "10m").weight("signals") == 0
    assert "no samples" in daemon.ctl("profile", "--since", "10m", "unnamed").stderr

    output = daemon.ctl("profile", "--since", "10m", web, "--diff", batch, "--format=folded").stdout
    assert "aligned;burn_all;burn 0 " in output and "insert;burn_all;burn 0 " not in output


def test_new_cgroup_is_sampled_from_its_first_moment(start, tree):
    """None of these runs for long enough to be sampled twice."""
    daemon = start(f"{tree.path}/*.service", hz=19)
    units = (tree.child(f"{number}.service") for number in range(200))
    assert any(unit.run(CHAINS, "aligned", 0.02) and status(daemon)["samples"] for unit in units)


def test_periods_are_told_apart_and_compared(start, tree):
    daemon = start(tree.path)
    work(daemon, tree, "aligned")
    profile(daemon, "--since", "1h")
    middle = moment()
    profile(daemon, "--since", "1h")
    work(daemon, tree, "signals")
    before, after = profile(daemon, "--since", "1h", "--until", middle), profile(daemon, "--since", middle)
    assert (before.weight("signals"), after.weight("aligned")) == (0, 0)
    assert min(before.weight("aligned"), after.weight("signals")) > 30

    hour_after = f"@{float(middle[1:]) + 3600:.6f}"
    output = daemon.ctl("profile", "--since", middle, "--until", hour_after, "--diff", "1h", "--format=folded").stdout
    assert f"aligned;burn_all;burn {before.most_common(1)[0][1]} 0\n" in output
    assert f"in_handler;burn_all;burn 0 {after.most_common(1)[0][1]}\n" in output


def test_window_and_open_files_are_bounded(start, tree, tmp_path):
    def open_files():
        folder = Path(f"/proc/{daemon.pid}/fd")
        return {os.path.realpath(folder / name) for name in os.listdir(folder)}

    daemon = start(tree.path, "Interval=100ms\nMaxAge=1s")
    program = shutil.copy(CHAINS, tmp_path / "once")
    with tree.spawn(program, "aligned", 100) as process:
        try:
            wait_for(lambda: str(program) in open_files(), "the program to be opened")
            wait_for(lambda: profile(daemon, "--since", "1h").weight("aligned"), "samples")
        finally:
            process.kill()
    wait_for(lambda: str(program) not in open_files(), "the program to be closed")
    wait_for(lambda: not profile(daemon, "--since", "1h"), "the samples to age out")


def test_reload_changes_the_choice(start, tree):
    first, second = tree.child("first"), tree.child("second")
    daemon = start(first.path)
    work(daemon, first, "aligned")
    daemon.config.write_text(f"[Profile]\nCgroups={second.path}\nFrequency=997\n")
    daemon.ctl("reload")
    wait_for(lambda: status(daemon)["sampling"] and status(daemon)["samples"] == 0, "the new sampler")
    first.run(CHAINS, "mangled", 0.05)
    work(daemon, second, "signals")
    stacks = profile(daemon, "--since", "1h")
    assert min(stacks.weight("aligned"), stacks.weight("signals")) > 30
    assert stacks.weight("store::index::insert") == 0

    daemon.config.write_text("")
    daemon.ctl("reload")
    wait_for(lambda: status(daemon)["windowBytes"] == 0 and not status(daemon)["sampling"], "profiling to end")


def test_pprof_scrapes_it_as_it_does_a_go_program(start, tree, tmp_path):
    def refusal(query):
        with pytest.raises(urllib.error.HTTPError) as caught:
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}?{query}")
        with caught.value as error:
            return error.code

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = "%s:%d" % probe.getsockname()
    url = f"http://{address}/debug/pprof/profile"
    daemon = start(tree.path, "", "--listen", address)
    assert refusal("seconds=1") == 403
    daemon.config.write_text(daemon.config.read_text() + "ServeHttp=yes\n")
    daemon.ctl("reload")
    assert {refusal(f"seconds={text}") for text in ("0", "-1", "x", "601")} == {400}

    web = tree.child("web.service")
    work(daemon, web, "signals")
    profile(daemon, "--since", "1h")
    with web.spawn(CHAINS, "aligned", 100) as wanted, tree.spawn(CHAINS, "mangled", 100) as other:
        done = subprocess.run(["go", "tool", "pprof", "-raw", "-symbolize=none", f"{url}?seconds=1&unit=web.service"],
                              capture_output=True, text=True, env={**os.environ, "PPROF_TMPDIR": str(tmp_path)})
        wanted.kill()
        other.kill()
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("samples/count cpu/nanoseconds", "unit:[web.service]", " aligned "))
    assert "in_handler" not in done.stdout and "insert" not in done.stdout

    with contextlib.ExitStack() as waiting:
        for _ in range(16):
            connection = waiting.enter_context(contextlib.closing(http.client.HTTPConnection(address)))
            connection.request("GET", "/debug/pprof/profile?seconds=600")
        wait_for(lambda: refusal("seconds=0") == 503, "the limit on scrapes")
        daemon.stop()
