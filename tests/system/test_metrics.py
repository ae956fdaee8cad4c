"""/metrics and the HTTP server."""

import contextlib
import os
import re
import resource
import socket
import subprocess
from pathlib import Path

import pytest

from counting import MS, STEPS, assert_near
from fleet import POD_UID, Runtimes, container_id
from harness import SOURCE, Cgroup, cpu_ns, wait_for
from scraping import LISTEN, Scrape, address_of, fetch

TEN_EVENTS = "cpu-time,cpu-clock,task-clock,cs,migrations,faults,minor-faults,major-faults,cgroup-switches,faults:u"


@pytest.fixture
def serve(start_daemon, tree):
    """Starts a daemon that listens, and watches only the test's subtree."""
    def start(config="", events="cpu-time,context-switches"):
        return start_daemon(*LISTEN, config=f"[Counting]\nInclude={tree.path}\nEvents={events}\n{config}\n")
    return start


def scrape(daemon):
    daemon.call("GetCounts", cgroups=["/"])  # scrapes in quick succession would share a snapshot
    return Scrape(address_of(daemon))


def work(cgroup, ms=10):
    """Returns what the kernel has charged to the cgroup so far."""
    cgroup.run(STEPS, "spin", ms)
    return cgroup.usage_ns()


def assert_nothing_fell(before, after):
    for key, value in before.samples.items():
        assert not key[0].endswith("_total") or after.samples[key] >= value, key


def assert_cgroups_add_up(metrics):
    assert sum(metrics.by("cgroup").values()) == metrics.value("perfd_host_events_total", event="cpu-time")


def test_no_port_is_open_by_default(daemon):
    fds = subprocess.run(["ls", "-l", f"/proc/{daemon.pid}/fd"], capture_output=True, text=True).stdout
    sockets = set(re.findall(r"socket:\[(\d+)\]", fds))
    lines = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*")).splitlines()
    assert sockets and not sockets & {line.split()[9] for line in lines}


def test_promtool_accepts_every_family_and_names_come_back(serve, tree):
    names = ['a "b"', r"a\x2db\\n.service", "{x=1},é"]
    for name in names:
        tree.child(name)
    os.mkdir(bytes(tree.folder) + b"/\xff")
    daemon = serve("[Metrics]\nStyle=perfd cadvisor\nContext=cpu memory io pressure", "default,runqueue-wait,cycles")
    metrics = scrape(daemon)
    subprocess.run(["promtool", "check", "metrics"], input=metrics.text.encode(), check=True)
    assert set(metrics.by("cgroup")) == {"/", tree.path} | {f"{tree.path}/{name}" for name in [*names, "\ufffdff"]}
    assert set(metrics.by("unit")) == {names[1]}
    assert 0 < metrics.value("process_cpu_seconds_total") <= cpu_ns(daemon.pid) / 1e9

    # What the rules and the manual use must exist. Throttling has its own test.
    families = set(re.findall(r"^# TYPE (\w+)", metrics.text, re.M))
    used = re.findall(r"(?<![:\w])(?:perfd|process)_\w+", (SOURCE / "etc/prometheus/perfd.rules.yml").read_text())
    assert {name for name in used if "periods" not in name} <= families
    manual = (SOURCE / "docs/metrics.md").read_text()
    assert not {name for name in families if name.removeprefix("perfd_cgroup_") not in manual}


def test_the_rules_pass_their_tests():
    subprocess.run(["promtool", "test", "rules", SOURCE / "tests/system/rules.yml"], check=True)


def test_a_restarted_service_keeps_its_series(serve, tree):
    daemon = serve()
    first = tree.child("system.slice/db.service")
    work(first.child("worker"))
    used = work(first)
    before = scrape(daemon)
    first.remove()
    second = tree.child("system.slice/db.service")
    used += work(second)
    after = scrape(daemon)
    assert_nothing_fell(before, after)
    assert_cgroups_add_up(after)
    assert after.by("cgroup")[first.path] == sum(daemon.row(cgroup)["self"]["cpu-time"] for cgroup in (first, second))
    assert_near(after.by("unit")["db.service"], used, 2 * MS)
    assert after.by("slice")["system.slice"] == after.by("unit")["db.service"]


def test_a_final_value_is_served_before_its_series_goes(serve, tree):
    daemon = serve("KeepRemoved=1s\n[Metrics]\nKeepRemoved=1ms")
    job = tree.child("batch.slice/job.service")
    used = work(job)
    job.remove()
    wait_for(lambda: not daemon.call("GetCounts", cgroups=[job.path])["cgroups"], "the row to go")
    assert_near(scrape(daemon).by("cgroup")[job.path], used, 2 * MS)
    wait_for(lambda: job.path not in scrape(daemon).by("cgroup"), "the series to go")
    assert_near(scrape(daemon).by("unit")["job.service"], used, 2 * MS)


def test_sums_hold_short_jobs_while_series_stay_bounded(serve, tree, tmp_path):
    runtimes = Runtimes(tmp_path)
    runtimes.add_pod("ci", "runner", POD_UID)
    pod = tree.child(f"batch.slice/runner.service/pod{POD_UID}")
    daemon = serve(f"MaxRemoved=8\n[Metrics]\nMaxCgroups=12\n{runtimes.config}")
    before = scrape(daemon)
    pod.run(STEPS, "visit", 30, "churn", 2000, cwd=pod.folder)
    after = scrape(daemon)
    total = daemon.row(pod)["total"]["cpu-time"]
    assert total > 150 * MS
    assert [after.by("namespace"), after.by("unit"), after.by("slice")] == [
        {"ci": total}, {"runner.service": total}, {"batch.slice": total}]
    assert len(after.by("cgroup")) <= 12 and after.value("perfd_cgroups_folded_total") > 0
    assert_nothing_fell(before, after)
    assert_cgroups_add_up(after)


def test_a_late_name_brings_its_past_work_and_cadvisor_has_its_labels(serve, tree, tmp_path):
    runtimes, cid = Runtimes(tmp_path), container_id()
    daemon = serve(f"[Metrics]\nStyle=cadvisor perfd\n{runtimes.config}")
    app = tree.child(f"pod{POD_UID}/{cid}")
    work(app.child("below"))
    assert not scrape(daemon).by("namespace")
    runtimes.add_container("shop", "web", "app", cid)
    wait_for(lambda: scrape(daemon).by("namespace"), "the namespace")
    metrics, total = scrape(daemon), daemon.row(app)["total"]["cpu-time"]
    names = {"container": "app", "pod": "web", "namespace": "shop"}
    assert metrics.by("namespace") == {"shop": total}
    assert metrics.value("perfd_cgroup_info", cgroup=app.path, container_id=cid, **names) == 1
    assert metrics.find("container_perf_events_total", id=app.path, event="cpu-time") == [
        (names | {"id": app.path, "event": "cpu-time", "cpu": ""}, total)]
    assert metrics.value("container_perf_events_scaling_ratio", id=app.path, event="cpu-time") == 1


def test_cadvisors_names_can_replace_ours_and_controllers_are_opt_in(serve, tree):
    assert not re.search("^(container_|perfd_cgroup_(pressure|memory|io|cpu))", scrape(serve()).text, re.M)
    metrics = scrape(serve("[Metrics]\nStyle=cAdvisor"))
    assert not metrics.by("cgroup")
    assert metrics.value("container_perf_events_total", id=tree.path, event="cpu-time") == 0


def test_a_reload_keeps_the_series_of_the_events_that_stay(serve, tree):
    daemon = serve()
    job = tree.child("job.service")
    work(job)
    job.remove()
    before = scrape(daemon)
    daemon.config.write_text(f"[Counting]\nInclude={tree.path}\nEvents=page-faults,cpu-time,cpu-time\n")
    daemon.ctl("reload")
    after = scrape(daemon)
    assert after.by("unit") == before.by("unit") and after.by("unit", "page-faults") == {"job.service": 0}
    assert not after.by("cgroup", "context-switches")
    assert_cgroups_add_up(after)


def test_a_thousand_cgroups_of_ten_events_fit_two_megabytes(serve, tree):
    for i in range(1000):
        Cgroup(tree.folder / f"kubepods/burstable/pod{POD_UID[:-4]}{i // 4:04}" / container_id(), tree.mount)
    metrics = scrape(serve(events=TEN_EVENTS))
    assert len(metrics.find("perfd_cgroup_events_total")) > 10000 and metrics.wire_bytes < 2e6


def test_http_as_clients_expect_it(serve):
    address = address_of(serve())
    for coding in ("identity", "gzip;q=0"):
        response, body = fetch(address, "/metrics", Accept_Encoding=coding)
        assert body.startswith(b"# HELP") and response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
    requests = [("/",), ("/nothing",), ("/metrics", "POST"), ("/metrics", "HEAD"), ("/metrics?a",)]
    assert [fetch(address, *request)[0].status for request in requests] == [200, 404, 405, 200, 400]
    assert fetch(address, "/metrics", Padding="x" * 17000)[0].status in (400, 413)


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def test_idle_and_vanishing_clients_cannot_keep_a_scraper_out(serve):
    daemon = serve("[Metrics]\nContext=pressure")
    address = address_of(daemon)
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(address)) for _ in range(100)]
        assert idle[0].recv(1) == b""
        for _ in range(20):
            with connect(address) as hasty:
                hasty.sendall(b"GET /metrics HTTP/1.1\r\nAccept-Encoding: gzip\r\n\r\n")
        assert scrape(daemon).value("perfd_http_dropped_total") >= 36


def test_readers_that_stall_hold_bounded_memory(serve, tree):
    deep = tree.child("/".join(["x" * 250] * 8))
    for i in range(500):
        deep.child(str(i))
    address = address_of(serve(events=TEN_EVENTS))
    with contextlib.ExitStack() as stack:
        def stall():
            reader = stack.enter_context(connect(address))
            reader.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
            return reader.recv(12)
        assert any(stall() == b"HTTP/1.1 503" for _ in range(60))
    wait_for(lambda: fetch(address, "/metrics", "HEAD")[0].status == 200, "the replies to be freed")


def test_with_no_fd_left_it_waits_and_then_serves(serve):
    daemon = serve()
    address, limits = address_of(daemon), resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)

    def sleeps():
        return int(Path(f"/proc/{daemon.pid}/status").read_text().partition("\nvoluntary_ctxt_switches:")[2].split()[0])

    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    with connect(address) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n")
        before = sleeps()
        wait_for(lambda: sleeps() > before + 2, "the loop to sleep")
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        assert client.recv(12) == b"HTTP/1.1 200"
    assert "accept" not in daemon.log.read_text()


def test_a_reload_opens_and_closes_the_port(start_daemon):
    daemon = start_daemon()

    def listen(address, status=0):
        daemon.config.write_text(f"[Http]\nListen={address}\n")
        return daemon.ctl("reload", status=status).stderr

    listen("localhost:0")
    assert "such as 127.0.0.1:9770" in listen("9770", 1)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in listen(f"127.0.0.1:{taken.getsockname()[1]}", 1)
    assert scrape(daemon).by("cgroup")
    listen("")
    assert "http" not in daemon.call("GetStatus")["features"]


def test_the_sums_can_be_served_alone(serve, tree):
    job = tree.child("job.service")
    daemon = serve("[Metrics]\nMaxCgroups=0")
    used = work(job)
    metrics = scrape(daemon)
    assert not metrics.by("cgroup") and metrics.value("perfd_cgroups_folded_total") == 0
    assert_near(metrics.by("unit")["job.service"], used, 2 * MS)
