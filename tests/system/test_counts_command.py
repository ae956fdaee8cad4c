"""perfctl counts and status, as a person reads them."""

import json
import os
import subprocess

import pytest

from counting import STEPS
from harness import PERFCTL


@pytest.fixture
def busy(daemon, tree):
    for name, steps in [("b", ["spin", 40]), ("a", ["spin", 5, "touch", 3000]), ("b/deep/er", ["spin", 60])]:
        tree.child(name).run(STEPS, *steps)
    tree.child("gone").remove()
    return tree


def names(daemon, *arguments, **options):
    """The last column of the table."""
    title, *lines = daemon.ctl("counts", "-e", "cpu-time,page-faults", *arguments, **options).stdout.splitlines()
    return [line[title.index("cgroup"):] for line in lines]


def test_the_busiest_come_first_unless_sorted_otherwise(daemon, busy):
    def order(*options):
        return [name.removeprefix(busy.path) for name in names(daemon, f"{busy.path}/*", *options)]

    assert order() == ["/b", "/b/deep", "/b/deep/er", "/a", "/gone (removed)"]
    assert order("--sort", "page-faults", "-n", "1") == ["/a"]
    assert order("--sort", "path", "--reverse") == ["/gone (removed)", "/b/deep/er", "/b/deep", "/b", "/a"]
    assert order("--self", "-n", "2") == ["/b/deep/er", "/b"]


def test_the_tree_hangs_each_cgroup_from_its_nearest_listed_ancestor(daemon, busy):
    utf8 = {**os.environ, "LC_ALL": "C.UTF-8"}
    assert names(daemon, "--tree", f"{busy.path}*", env=utf8) == \
        [busy.path, "├─b", "│ └─deep", "│   └─er", "├─a", "└─gone (removed)"]
    assert names(daemon, "--tree", busy.path, f"{busy.path}/b/*r", env={"LC_ALL": "C"}) == [busy.path, "`-b/deep/er"]


def test_values_are_readable_or_exact(daemon, busy):
    total = daemon.row(busy)["total"]
    _, line = daemon.ctl("counts", "-x", "-e", "cpu-time", "-e", "page-faults", busy.path).stdout.splitlines()
    assert line.split() == [str(total["cpu-time"]), str(total["page-faults"]), busy.path]
    _, line = daemon.ctl("counts", "-e", "cpu-time,page-faults", busy.path).stdout.splitlines()
    assert line.split() == [f"{total['cpu-time'] / 1e6:.0f}", "ms", f"{total['page-faults'] / 1e3:.2f}k", busy.path]


def test_figures_are_derived_from_the_events_that_are_there(start_daemon, tree):
    daemon = start_daemon("--events", "software/config=2,name=instructions/,software/config=3,name=cycles/")
    tree.run(STEPS, "touch", 1000, "nap", 20)
    idle, total = tree.child("idle"), daemon.row(tree)["total"]
    title, first, second = (line.split() for line in daemon.ctl("counts", f"{tree.path}*").stdout.splitlines())
    assert title == ["instructions", "cycles", "IPC", "cgroup"]
    assert first[2] == f"{total['instructions'] / total['cycles']:.2f}"
    assert second == ["0", "0", "-", idle.path]


def test_json_is_the_replys_parameters(daemon, busy):
    printed = json.loads(daemon.ctl("counts", "--json", "-e", "cpu-clock", f"{busy.path}/*").stdout)
    reply = daemon.call("GetCounts", cgroups=[f"{busy.path}/*"], events=["cpu-clock"])
    assert printed.keys() == reply.keys() and printed["cgroups"] == reply["cgroups"]


@pytest.mark.parametrize("arguments, status, words", [
    (["counts", "--sort", "size"], 1, "choose one of: path cpu-time"),
    (["counts", "-e", "cycels"], 1, "is not counted"),
    (["counts", "/no/such/cgroup"], 1, "no cgroup matches"),
    (["counts", "-n", "ten"], 2, "not a whole number"),
    (["cuonts"], 2, "no command"),
])
def test_mistakes_are_named(daemon, arguments, status, words):
    assert words in daemon.ctl(*arguments, status=status).stderr


def test_without_a_daemon_it_says_how_to_start_one(tmp_path):
    done = subprocess.run([PERFCTL, "status"], env={"PERFD_SOCKET": tmp_path / "none"}, capture_output=True, text=True)
    assert done.returncode == 1 and "systemctl start perfd" in done.stderr


def test_status_shows_the_limit_and_the_cost(daemon):
    text = daemon.ctl("status").stdout
    assert f"pid {daemon.pid}" in text and "of at most 65536" in text and "resident" in text
    assert json.loads(daemon.ctl("status", "--json").stdout)["mapBytes"] > 0
