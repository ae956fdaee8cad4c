"""The sampler reads kernel structures that change from release to release."""

import shutil
from pathlib import Path

import pytest

from harness import wait_for
from profiling import CHAINS, MODES, UNFINISHED, Folded, check_mode, profile, profile_modes


def test_whole_stacks(service, tmp_path):
    stacks = profile_modes(service, tmp_path, 0.6, "-F", 49)
    for mode in MODES:
        check_mode(stacks, mode)


def test_whole_host_and_one_thread(service, tree):
    with tree.spawn(CHAINS, "threads", 1000) as process:
        try:
            tasks = Path(f"/proc/{process.pid}/task")
            thread, = wait_for(lambda: {task.name for task in tasks.iterdir()} - {str(process.pid)}, "the thread")
            for target in ((), ("-t", thread)):
                assert profile(service, "-d", 1, *target).weight("in_thread", "burn") > 0
        finally:
            process.kill()


def test_off_cpu_and_tracepoints(service):
    blocked = profile(service, "--off-cpu", "--", CHAINS, "naps", 0.32)
    assert blocked.weight("_start", "main", "long_nap", "schedule") > 0.12e9
    calls = profile(service, "-e", "syscalls:sys_enter_clock_nanosleep", "--", CHAINS, "naps", 0.16)
    assert calls.weight("_start", "main", "long_nap") == 2


def test_dear_samples_are_cut_short_and_still_counted(service):
    """A walk of 500 frames takes far longer than the page fault that causes it, if nothing else wants the CPU."""
    done = service.ctl("profile", "-v", "--format=folded", "-e", "page-faults/period=1/", "--",
                       CHAINS, "faults", 0, 500)
    stacks = Folded(done.stdout)
    whole, cut = stacks.weight("_start", "descend", "touch_pages"), stacks.weight(UNFINISHED, "touch_pages")
    assert whole > 0 and cut > 0 and whole + cut >= 2000
    assert ("chains", UNFINISHED, "touch_pages") in stacks
    assert f"{stacks.total()} samples took" in done.stderr


def test_overlay(service, tmp_path):
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("this guest has no overlayfs")
    for name in ("lower", "upper", "work", "merged"):
        (tmp_path / name).mkdir()
    shutil.copy(CHAINS, tmp_path / "lower")
    script = (f"cd {tmp_path}; mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none merged; "
              "exec merged/chains aligned 1")
    stacks = profile(service, "--", "unshare", "--mount", "sh", "-ec", script)
    assert stacks.weight("_start", "main", "aligned", "burn") > 0.5 * stacks.weight("chains")


def test_continuous_profiling_follows_a_cpu_that_returns(start_daemon, tree):
    def samples():
        return daemon.call("GetStatus")["features"]["profile"]["samples"]

    daemon = start_daemon(config=f"[Profile]\nCgroups={tree.path}\nInterval=500ms\n")
    wait_for(lambda: daemon.call("GetStatus")["features"]["profile"]["sampling"], "sampling to begin")
    for state in "01":
        Path("/sys/devices/system/cpu/cpu1/online").write_text(state)
    with tree.spawn("taskset", "-c", 1, CHAINS, "aligned", 1000) as process:
        try:
            wait_for(lambda: samples() > 40, "samples from that CPU")
        finally:
            process.kill()
