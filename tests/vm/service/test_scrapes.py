"""/metrics from the packaged service, on cgroup v2 with its controllers."""

from pathlib import Path

from harness import Cgroup, wait_for
from scraping import Scrape
from vm.guest import ENDLESS_WORK, WORK, run

ADDRESS = "127.0.0.1:9770"
UID = "c0ffee" * 5 + "00"


def test_series_and_names_survive_a_kill(service):
    logs = Path(f"/var/log/pods/shop_web_{UID}")
    logs.mkdir(parents=True)
    with Cgroup.private() as top:
        top.child(f"pod{UID}")
        wait_for(lambda: service.call("GetCounts", pods=["web"])["cgroups"], "the pod's name")
    logs.rmdir()
    service.configure(f"[Http]\nListen={ADDRESS}\n[Metrics]\nContext=cpu memory\n")
    run("systemd-run", "--wait", "--unit=brief", *WORK)
    run("systemd-run", "--unit=held", "-pCPUQuota=5%", "-pMemoryMax=64M", *ENDLESS_WORK)
    try:
        held = "/system.slice/held.service"
        wait_for(lambda: service.call("io.perfd.Context.Get", paths=[held])["cgroups"][0]["throttledNs"], "throttling")
        before = Scrape(ADDRESS)
    finally:
        run("systemctl", "stop", "held")
    assert before.value("perfd_cgroup_memory_limit_bytes", cgroup=held) == 64 << 20
    assert before.value("perfd_cgroup_cpu_throttled_seconds_total", cgroup=held) > 0

    killed = service.pid
    service.kill()
    wait_for(lambda: service.pid not in (0, killed) and service.show("SubState") == "running", "the restart")
    assert service.call("GetCounts", pods=["web"])["cgroups"]
    after = Scrape(ADDRESS)
    assert after.by("unit")["brief.service"] == before.by("unit")["brief.service"] > 0
    assert sum(after.by("cgroup").values()) == after.value("perfd_host_events_total", event="cpu-time")
    for key, value in before.samples.items():
        if key[0].startswith(("perfd_cgroup_", "perfd_unit_", "perfd_slice_")) and key[0].endswith("_total"):
            assert after.samples[key] >= value, key
