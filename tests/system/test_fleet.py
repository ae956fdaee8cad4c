"""perfctl report --prometheus, against a real Prometheus."""

import contextlib
import json
import re
import socket
import subprocess
import time
import urllib.parse

import pytest

from conftest import need_root
from counting import MS, STEPS
from fleet import POD_UID, Runtimes, container_id
from harness import PERFCTL, Cgroup, Daemon, wait_for
from scraping import LISTEN, address_of, backfill, fetch, prometheus

HOUR, STEP = 3600, 60
PAST = (int(time.time()) - 48 * HOUR) // (2 * HOUR) * 2 * HOUR
ODD_NAME = r'a\x2db "c".service'


def made_up_past():
    """Four hours of two hosts, in OpenMetrics, with a scrape at second 7 of each minute and none in the last hour.

    Host "old" has counted for long, and cannot be scraped for ten minutes. The other starts, and later reboots.
    Each uses one CPU. On "old", a job runs twice, each time seen in one scrape, and a vast count overflows 64 bits.
    """
    lines = []
    for minute in range(180):
        now = PAST + minute * STEP + 7
        starts = {} if 30 <= minute < 40 else {"old": PAST - 1000 * HOUR}
        if minute >= 10:
            starts["[::1]:9"] = PAST + (10 if minute < 100 else 100) * STEP
        for host, start in starts.items():
            samples = [("counting_start_time_seconds", "", start),
                       ("event_info", ',event="cpu-time",unit="ns",scale="1"', 1),
                       ("host_events_total", ',event="cpu-time"', (now - start) * 10**9)]
            if host == "old":
                samples.append(("host_events_total", ',event="vast"', minute * 2**60))
            if host == "old" and minute in (77, 90):
                samples.append(("cgroup_events_total", ',event="cpu-time",cgroup="/job"', minute * MS))
            lines += [f'perfd_{name}{{instance="{host}"{labels}}} {value} {now}\n' for name, labels, value in samples]
    return lines


class Fleet:
    """Three daemons, each on its own subtree, and the Prometheus that scrapes them."""

    def __init__(self, stack, folder):
        self.folder, self.runtimes = folder, Runtimes(folder)
        self.trees = [stack.enter_context(Cgroup.private()) for _ in range(3)]
        self.daemons = [stack.enter_context(Daemon(
            *LISTEN, config=f"[Counting]\nInclude={tree.path}\n{self.runtimes.config}")) for tree in self.trees]
        self.hosts = [address_of(daemon) for daemon in self.daemons]
        backfill(folder, made_up_past())
        self.address = stack.enter_context(prometheus(folder, self.hosts, "1s", "--query.max-samples=5000"))

    def await_scrapes(self):
        """Until every host has been scraped from now on."""
        query = urllib.parse.urlencode({"query": f"timestamp(perfd_build_info) > {time.time() + 0.1}"})

        def scraped():
            time.sleep(0.1)
            return len(json.loads(fetch(self.address, f"/api/v1/query?{query}")[1])["data"]["result"]) == 3
        wait_for(scraped, "three scrapes")

    def run(self, url, *arguments):
        return subprocess.run([PERFCTL, "report", "--prometheus", url, *arguments], capture_output=True, text=True,
                              env={"HOME": self.folder})

    def report(self, by, since, until="now"):
        done = self.run(f"http://{self.address}/", "--json", "--by", by, "--since", since, "--until", until)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def rows_of(report, event="cpu-time"):
    return {row["key"]: row["counts"][event] for row in report["rows"] if row["counts"].get(event)}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A fleet on which services, containers and short jobs have done their work."""
    need_root()
    since = f"@{time.time():.3f}"
    with contextlib.ExitStack() as stack:
        fleet = Fleet(stack, tmp_path_factory.mktemp("fleet"))
        fleet.since = since
        for index, tree in enumerate(fleet.trees):
            uid, app, docker = f"{POD_UID[:-1]}{index}", container_id(), container_id()
            fleet.runtimes.add_pod("shop" if index else "bank", f"web-{index}", uid)
            fleet.runtimes.add_container("shop" if index else "bank", f"web-{index}", "app", app)
            fleet.runtimes.add_docker("db", docker)
            for path in (f"pod{uid}/{app}", f"system.slice/docker-{docker}.scope", f"docker/{container_id()}", "plain"):
                tree.child(path).run(STEPS, "spin", 5 + index)
        fleet.await_scrapes()
        for tree in fleet.trees:
            for unit in ("db.service", "db.service", ODD_NAME):
                with tree.child(f"system.slice/{unit}") as service:
                    service.run(STEPS, "spin", 50 if unit == ODD_NAME else 10)
        fleet.await_scrapes()
        yield fleet


@pytest.mark.parametrize("by", ["cgroup", "unit", "slice", "namespace", "pod", "container"])
def test_the_fleet_report_is_the_sum_of_the_local_ones(fleet, by):
    local = {}
    for daemon in fleet.daemons:
        for key, count in rows_of(json.loads(daemon.ctl("report", "--json", "--by", by).stdout)).items():
            local[key] = local.get(key, 0) + count
    report = fleet.report(by, fleet.since)
    rows = rows_of(report)
    assert sum(rows.values()) == report["total"]["cpu-time"]
    # The subtrees are at rest, so they agree exactly. The rest of the machine is not.
    for others in ("/", "(none)"):
        local.pop(others, None)
        rows.pop(others, None)
    assert rows == local and rows


def test_by_host_agrees_with_each_host_within_a_scrape(fleet):
    def totals():
        return [json.loads(daemon.ctl("report", "--json").stdout)["total"]["cpu-time"] for daemon in fleet.daemons]

    before = totals()
    fleet.await_scrapes()
    rows = rows_of(fleet.report("host", fleet.since))
    assert set(rows) == set(fleet.hosts)
    for host, least, most in zip(fleet.hosts, before, totals()):
        assert least <= rows[host] <= most


def test_outages_reboots_and_short_jobs_are_counted_once(fleet):
    period = f"@{PAST}", f"@{PAST + 4 * HOUR}"
    report = fleet.report("host", *period)
    # From the first scrape to the last; and from each boot to the last scrape after it.
    assert rows_of(report) == {"old": 179 * STEP * 10**9, "[::1]:9": (89 * STEP + 7 + 79 * STEP + 7) * 10**9}
    gap = report["gaps"][-1]
    assert gap["untilNs"] == (PAST + 4 * HOUR) * 10**9 and abs(gap["sinceNs"] / 1e9 - PAST - 3 * HOUR) <= 300
    assert rows_of(fleet.report("cgroup", *period))["/job"] == (77 + 90) * MS
    scale, = (event["scale"] for event in report["events"] if event["name"] == "vast")
    assert rows_of(report, "vast")["old"] * scale == pytest.approx(179 * 2**60)


def test_periods_add_up_wherever_they_are_cut(fleet):
    cuts = [f"@{PAST + seconds}" for seconds in (0, 601.5, 35 * STEP, 6003, 6100, 4 * HOUR)]
    parts = [rows_of(fleet.report("host", since, until)) for since, until in zip(cuts, cuts[1:])]
    whole = rows_of(fleet.report("host", cuts[0], cuts[-1]))
    assert {host: sum(part.get(host, 0) for part in parts) for host in whole} == whole


def test_a_table_and_mistakes(fleet):
    assert re.search(r" ms .* shop$", fleet.run(fleet.address, "--by=namespace", "--since=10min").stdout, re.M)
    assert "base URL" in fleet.run(f"{fleet.address}/nothing").stderr
    assert "five years" in fleet.run(fleet.address, "--since=2000-01-01").stderr
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = fleet.run(f"127.0.0.1:{deaf.getsockname()[1]}")
    assert done.returncode == 1 and "cannot ask Prometheus" in done.stderr
