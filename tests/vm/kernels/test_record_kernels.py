"""What perfctl record does differently from one kernel to the next."""

import os
import re
import subprocess

from harness import wait_for
from recordings import SAMPLED, perf, recording, reported, thread_counts
from vm.guest import run

VERSION = tuple(map(int, os.uname().release.split(".")[:2]))


def test_leader_sampling_with_inheritance(service, tmp_path):
    data = tmp_path / "perf.data"
    arguments = ("-e", "{page-faults,minor-faults}:S", "-c", 10, "-s", "-o", data, SAMPLED, "children", 2, 500)
    done = service.ctl("record", *arguments, status=int(VERSION < (6, 12)))
    assert ("--no-inherit" in done.stderr) == (VERSION < (6, 12))
    assert VERSION < (6, 12) or "PERF_RECORD_READ" in perf("report", data, "-D")
    assert reported(service.ctl("record", "--no-inherit", *arguments).stderr) > 0


def test_each_child_of_a_group_has_its_own_counts(service, tmp_path):
    data = tmp_path / "perf.data"
    service.ctl("record", "-s", "-F", 100, "-e", "{cpu-clock,page-faults}", "-o", data, SAMPLED, "children", 30, 500)
    threads = thread_counts(data).values()
    assert all(counts["cpu-clock"][1:] == counts["page-faults"][1:] != [0, 0] for counts in threads)
    faults = sorted(counts["page-faults"][0] for counts in threads)
    assert len(faults) == 31 and sum(500 <= count < 600 for count in faults) >= 30 and faults[-1] < 2000


def test_lost_samples_are_counted(service, tmp_path):
    done = tmp_path / "done"
    script = f"{SAMPLED} children 2 15000; touch {done}; read go; {SAMPLED} children 4 100"
    with recording(service, "-e", "page-faults", "-c", 1, "-m", 8, "-o", "-", "sh", "-c", script,
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        wait_for(done.exists, "the workload")
        stderr = running.wait()
    assert 30000 < reported(stderr) + reported(stderr, r"lost (\d+) samples") < 32000


def test_modules_have_symbols(service, tmp_path):
    """The guest reads the build folder through the 9p module."""
    data = tmp_path / "perf.data"
    service.ctl("record", "-e", "cpu-clock:k", "-g", "-F", 500, "-o", data, "sh", "-c", f"ls -lR {SAMPLED.parents[2]}")
    assert "v9fs_" in run("perf", "script", "-i", data, "-F", "ip,sym")
    assert run("perf", "buildid-list", "-k").strip() in run("perf", "buildid-list", "-i", data)
    script = run("perf", "script", "-i", data, "--show-mmap-events")
    mappings = "\n".join(line for line in script.splitlines() if "PERF_RECORD_MMAP2" in line)
    for name in (r"(/9p\.ko|\[9p\])", "/ls$"):
        assert re.search(rf"(?m)<\w{{40}}>.*{name}", mappings), mappings
