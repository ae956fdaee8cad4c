"""The controllers' figures, from v1 or v2 as this host has them. The guests have the other kind."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from counting import STEPS, stepping, wait_until_blocked
from fleet import assert_for_members_only
from harness import Cgroup, VarlinkError
from scraping import LISTEN, Scrape, address_of


def context_of(daemon, cgroup, *kinds):
    row, = daemon.call("io.perfd.Context.Get", paths=[cgroup.path], kinds=kinds)["cgroups"]
    return row


def number(cgroup, file, key):
    return int(re.search(rf"\b{key}[ =](\d+)", (cgroup.folder / file).read_text())[1])


@contextlib.contextmanager
def controlled(tree, controller):
    """The cgroup of the tree's path that has this controller."""
    for _, mount, kind, options, *_ in map(str.split, Path("/proc/self/mounts").read_text().splitlines()):
        if kind == "cgroup" and controller in options.split(","):
            with Cgroup(Path(mount + tree.path), Path(mount)) as twin:
                yield twin
            return
    if controller not in (tree.folder / "cgroup.controllers").read_text().split():
        pytest.skip(f"this host has not enabled the {controller} controller")
    yield tree


def test_throttling_is_that_of_the_controller(start_daemon, tree):
    daemon = start_daemon(*LISTEN, config="[Metrics]\nContext=cpu")
    with controlled(tree, "cpu") as cpu:
        quota = cpu.folder / ("cpu.max" if cpu is tree else "cpu.cfs_quota_us")
        quota.write_text("10000")
        cpu.run(STEPS, "spin", 30)
        quota.write_text("max" if cpu is tree else "-1")
        row, metrics = context_of(daemon, tree, "cpu"), Scrape(address_of(daemon))
        assert set(row) == {"path", "id", "periods", "throttledPeriods", "throttledNs"}
        assert 0 < row["throttledPeriods"] == number(cpu, "cpu.stat", "nr_throttled") <= row["periods"]
        assert row["throttledNs"] == number(cpu, "cpu.stat", r"throttled_\w+") * (1000 if cpu is tree else 1)
        assert metrics.value("perfd_cgroup_cpu_throttled_seconds_total", cgroup=tree.path) == row["throttledNs"] / 1e9
        assert metrics.value("perfd_cgroup_cpu_throttled_periods_total", cgroup=tree.path) == row["throttledPeriods"]
        assert metrics.value("perfd_cgroup_cpu_periods_total", cgroup=tree.path) >= row["periods"]


def test_memory_and_its_limit(daemon, tree):
    with controlled(tree, "memory") as memory:
        assert "memoryLimitBytes" not in context_of(daemon, tree, "memory")
        (memory.folder / ("memory.max" if memory is tree else "memory.limit_in_bytes")).write_text("256M")
        with stepping(memory, "populate", 2560, "await", "full") as process:
            wait_until_blocked(process)
            row = context_of(daemon, tree, "memory")
    assert 10 << 20 <= row["memoryBytes"] <= row["memoryLimitBytes"] == 256 << 20 and row["oomKills"] == 0


def test_pressure_is_that_of_the_kernel_and_its_series_never_falls(start_daemon, tree):
    if not (tree.folder / "cpu.pressure").exists():
        pytest.skip("this kernel does not account pressure")
    daemon = start_daemon(*LISTEN, config="[Metrics]\nContext=pressure")
    waited_ns = 0
    for _ in range(2):
        with tree.child("crowd") as crowd:
            for process in [crowd.spawn(STEPS, "pin", 0, "spin", 30) for _ in range(3)]:
                process.wait()
            least = number(crowd, "cpu.pressure", "total") * 1000
            row, metrics = context_of(daemon, crowd, "pressure"), Scrape(address_of(daemon))
            most = number(crowd, "cpu.pressure", "total") * 1000
        assert 0 < least <= row["cpuSomeNs"] <= most and "ioFullNs" in row and 0 <= row["cpuSomeAvg10"] <= 100
        served_ns = round(metrics.value("perfd_cgroup_pressure_cpu_some_seconds_total", cgroup=crowd.path) * 1e9)
        assert least <= served_ns - waited_ns <= most
        waited_ns = served_ns


def test_the_command_sorts_filters_and_prints_json(daemon, tree):
    tree.child("a.service")
    with controlled(tree, "memory") as memory, stepping(memory, "populate", 2560, "await", "full") as process:
        wait_until_blocked(process)
        text = daemon.ctl("context", "-k", "Memory", "--sort", "memory", "-n", 1, f"{tree.path}*").stdout
    assert re.fullmatch(rf" +memory +oom-kills  cgroup\n +[\d.]+ MiB +0  {tree.path}\n", text)
    reply = json.loads(daemon.ctl("context", "--json", "--unit", "a", f"{tree.path}*").stdout)
    assert [row["path"] for row in reply["cgroups"]] == [f"{tree.path}/a.service"]
    assert "no cgroup matches" in daemon.ctl("context", f"{tree.path}/none", status=1).stderr
    assert "cpu, memory, io or pressure" in daemon.ctl("context", "--kind", "disk", status=2).stderr
    daemon.ctl("context", "--sort", "size", status=2)


def test_members_of_the_group_may_ask(daemon):
    assert_for_members_only(daemon, "io.perfd.Context.Get", paths=["/"])


def test_too_many_cgroups_are_refused(daemon, tree):
    folders = [tree.folder / str(i) for i in range(16384)]
    for folder in folders:
        folder.mkdir()
    with pytest.raises(VarlinkError, match="more than 16384"):
        daemon.call("io.perfd.Context.Get", cgroups=[f"{tree.path}*"])
    for folder in folders:
        folder.rmdir()
