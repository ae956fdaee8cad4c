"""perfctl report."""

import csv
import io
import json
import os
import subprocess
import time

import pytest

from conftest import need_root
from counting import MS, STEPS, assert_near
from fleet import POD_UID, Runtimes
from harness import Cgroup, Daemon, VarlinkError, wait_for

CID = "ab" * 32
POD = f"kubepods.slice/kubepods-pod{POD_UID.replace('-', '_')}.slice/cri-containerd-{CID}.scope"
AWKWARD = ['a "b", c\\d', "'); DROP TABLE series; --", "\x1b]0;title\x07", "=1+1.service", "日本語"]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A daemon whose history holds a pod, a service that ran twice and awkward names. All of them are gone."""
    need_root()
    runtimes = Runtimes(tmp_path_factory.mktemp("runtimes"))
    runtimes.add_pod("shop", "cart-0", POD_UID)
    runtimes.add_container("shop", "cart-0", "app", CID)
    config = f"[History]\nInterval=200ms\n{runtimes.config}"
    with Cgroup.private() as tree, Daemon(config=config) as daemon:
        usage = {}
        for name in [POD, "web.slice/nginx.service", "web.slice/nginx.service", *AWKWARD, os.fsdecode(b"\xff")]:
            with tree.child(name) as cgroup:
                cgroup.run(STEPS, "spin", 50 if "slice" in name else 1)
                usage[name] = usage.get(name, 0) + cgroup.usage_ns()
        wait_for(lambda: rows(daemon, "--namespace", "shop", "--container", "app"), "the pod's names")
        daemon.stop()
        daemon.config.write_text("[History]\nInterval=200ms\n")
        daemon.start()
        yield daemon, tree, usage


def report(daemon, *arguments, **options):
    return json.loads(daemon.ctl("report", "--json", *arguments, **options).stdout)


def rows(daemon, *arguments):
    return {row["key"]: row["counts"] for row in report(daemon, *arguments)["rows"]}


@pytest.mark.parametrize("by, key, cgroup", [
    ("cgroup", "{}/web.slice/nginx.service", "web.slice/nginx.service"),
    ("unit", "nginx.service", "web.slice/nginx.service"),
    ("slice", "web.slice", "web.slice/nginx.service"),
    ("namespace", "shop", POD),
    ("Pod", "shop/cart-0", POD),
    ("container", "shop/cart-0/app", POD),
])
def test_names_outlive_the_cgroup_and_the_daemon(host, by, key, cgroup):
    daemon, tree, usage = host
    counts = rows(daemon, "--since", "2h", "--by", by, f"{tree.path}/*")[key.format(tree.path)]
    assert_near(counts["cpu-time"], usage[cgroup], 2 * MS)


@pytest.mark.parametrize("by", ["cgroup", "unit", "slice", "namespace", "pod", "container"])
def test_rows_add_up_to_the_host(daemon, by):
    [before] = daemon.call("GetCounts", cgroups=["/"])["cgroups"]
    whole = report(daemon, "--by", by)
    [after] = daemon.call("GetCounts", cgroups=["/"])["cgroups"]
    for event, total in whole["total"].items():
        assert sum(row["counts"][event] for row in whole["rows"]) == total
        assert before["total"].get(event, 0) <= total <= after["total"][event]


def test_adjacent_periods_add_up(host):
    daemon, tree, _ = host
    whole = daemon.call("io.perfd.History.GetReport", cgroups=[f"{tree.path}/*"])
    cuts = [whole["sinceNs"] + (whole["untilNs"] - whole["sinceNs"]) * i // 7 for i in range(8)]
    parts = [daemon.call("io.perfd.History.GetReport", cgroups=[f"{tree.path}/*"], sinceNs=since, untilNs=until)
             for since, until in zip(cuts, cuts[1:])]
    assert sum(part["total"].get("cpu-time", 0) for part in parts) == whole["total"]["cpu-time"] > 0


def test_a_period_without_data(host):
    daemon, *_ = host
    period = ["--since", "2020-01-01 00:00 UTC", "--until", "2020-01-02 00:00 UTC"]
    empty = report(daemon, *period)
    assert (empty["rows"], empty["gaps"]) == ([], [{"sinceNs": 1577836800 * 10**9, "untilNs": 1577923200 * 10**9}])
    table = daemon.ctl("report", *period, env={**os.environ, "TZ": "UTC"}).stdout
    assert "No data from 2020-01-01 00:00:00 to 2020-01-02 00:00:00 UTC" in table
    assert "No data from" in daemon.ctl("report", "--csv", *period).stderr


def test_every_format_gives_names_back(host):
    daemon, tree, _ = host
    by_key = rows(daemon, f"{tree.path}/*")
    assert {f"{tree.path}/{name}" for name in [*AWKWARD, "\ufffdff"]} <= set(by_key)

    lines = csv.DictReader(io.StringIO(daemon.ctl("report", "--csv", f"{tree.path}/*").stdout))
    assert {line.pop("cgroup"): {event: int(count) for event, count in line.items()} for line in lines} == by_key
    assert "\n'=1+1.service," in daemon.ctl("report", "--csv", "--by", "unit").stdout

    table = daemon.ctl("report", f"{tree.path}/*").stdout
    assert "\x1b" not in table and "/\\x1b]0;title\\x07\n" in table and "/日本語\n" in table
    assert table.splitlines()[3].endswith("/nginx.service") and "  total\n" in table


def test_filters_and_sorting(host):
    daemon, tree, _ = host
    assert list(rows(daemon, "--pod", "cart-*", f"{tree.path}/*")) == [f"{tree.path}/{POD}"]
    assert f"{tree.path}/web.slice/nginx.service" in rows(daemon, "nginx.service")
    faults = [counts["page-faults"] for counts in rows(daemon, "--sort", "page-faults").values()]
    assert faults == sorted(faults, reverse=True)
    assert "no such event" in daemon.ctl("report", "--sort", "nothing", status=1).stderr


def test_a_large_report_comes_in_pieces(daemon, tree):
    folders = [tree.child(f"{i:0250}").folder for i in range(700)]
    tree.run(STEPS, *(word for folder in folders for word in ("join", folder, "nap", 1)))
    with daemon.connect() as connection:
        replies = list(connection.stream("io.perfd.History.GetReport", cgroups=[f"{tree.path}/*"]))
    keys = [row["key"] for reply in replies for row in reply["rows"]]
    assert len(replies) > 1 and sorted(keys) == sorted(rows(daemon, f"{tree.path}/*"))
    assert set(keys) == {row["path"] for row in daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]
                         if any(row["self"].values())}


def systemd_seconds(text, environment):
    lines = subprocess.check_output(["systemd-analyze", "timestamp", "--", text], env=environment, text=True)
    return float(lines.partition("UNIX seconds: @")[2].split()[0])


@pytest.mark.parametrize("text", [
    "2024-07-01 14:30:15", "2024-07-01 14:30:15.25", "2024-01-01 14:30", "2024-07-01", "24-07-01 14:30",
    "Mon 2024-07-01 14:30", "monday 2024-07-01", "2024-07-01 14:30 UTC", "2024-07-01 14:30 CEST",
    "2024-10-27 12:00", "@1700000000", "@1700000000.5", "yesterday", "yesterday UTC",
    "-2h", "-1h 30min", "3 days ago", "1week ago", "2 months 5 days ago", "-1y",
])
def test_times_mean_what_they_mean_to_systemd(daemon, text):
    environment = {**os.environ, "TZ": "Europe/Berlin"}
    earliest = systemd_seconds(text, environment)
    [gap] = report(daemon, f"--since={text}", env=environment)["gaps"]
    assert earliest - 1e-5 <= gap["sinceNs"] / 1e9 <= systemd_seconds(text, environment) + 1e-5


@pytest.mark.parametrize("text", ["2024-07-01T14:30:00Z", "2024-07-01T16:30+02:00", "2024-07-01 23:30 Asia/Tokyo",
                                  " 2024-07-01 14:30 utc\r"])
def test_zones_and_stray_spaces(daemon, text):
    assert report(daemon, "--since", text)["gaps"][0]["sinceNs"] == 1719844200 * 10**9


@pytest.mark.parametrize("arguments, words", [
    (["--since", "teatime"], "is not a time"),
    (["--since", "2024-02-30"], "is not a time"),
    (["--since", "Tue 2024-07-01"], "is not a time"),
    (["--since", "1700000000"], "is not a time"),
    (["--since", "+1h"], "in the future"),
    (["--since", "1h", "--until", "2h"], "before --since"),
    (["--by", "colour"], "--by takes"),
    (["--by", "host"], "needs --prometheus"),
    (["--json", "--csv"], "cannot be combined"),
])
def test_wrong_usage(daemon, arguments, words):
    assert words in daemon.ctl("report", *arguments, status=2).stderr


def test_the_method_refuses_a_backward_period(daemon):
    with pytest.raises(VarlinkError, match="end before it begins"):
        daemon.call("io.perfd.History.GetReport", sinceNs=time.time_ns(), untilNs=1)
