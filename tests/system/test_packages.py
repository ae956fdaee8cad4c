"""Package-wide events. The CPU clock stands in for an uncore PMU, so their counts are the time that has passed."""

import os
import time
from pathlib import Path

import pytest

from fleet import private_mounts, write_tree
from soak.supervisor import Supervised

UNITS = 2

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for BPF")


@pytest.fixture
def daemon(tmp_path):
    files = {"software/type": 1}
    for unit in range(UNITS):
        files |= {f"uncore_clock_{unit}/{name}": text for name, text in
                  {"type": 1, "cpumask": min(os.sched_getaffinity(0)), "format/event": "config:0-7"}.items()}
    write_tree(tmp_path, files)
    with Supervised("--events", "cpu-time,uncore_clock/event=0,name=clock/", config="", environment={},
                    prepare=private_mounts([(tmp_path, Path("/sys/bus/event_source/devices"))])) as running:
        yield running


def lag_ns(daemon):
    """How far the count is behind the clock."""
    reply = daemon.call("GetCounts", cgroups=["/"], events=["clock"])
    return reply["monotonicNs"] - reply["events"][0]["host"] / UNITS


def test_they_count_on_while_no_daemon_runs(daemon):
    before = lag_ns(daemon)
    for reloads in 0, 1, 2:
        for _ in range(reloads):
            daemon.ctl("reload")
        daemon.kill()
        time.sleep(0.5)
        daemon.start()
    assert lag_ns(daemon) == pytest.approx(before, abs=0.25e9)


def test_a_pause_lasts_through_a_restart(daemon):
    daemon.ctl("pause")
    [paused] = daemon.call("GetCounts", cgroups=["/"], events=["clock"])["events"]
    daemon.kill()
    daemon.start()
    assert daemon.call("GetCounts", cgroups=["/"], events=["clock"])["events"][0]["host"] == paused["host"] > 0
