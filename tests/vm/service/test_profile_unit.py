"""Profiles through the shipped unit, of a sandboxed service that runs as another user."""

import shutil
from pathlib import Path

from harness import wait_for
from profiling import CHAINS, UNFINISHED, profile
from vm.guest import run


def test_on_demand_and_continuous(service):
    program = Path(shutil.copy(CHAINS, "/run/chains"))
    program.chmod(0o711)
    service.configure("[Profile]\nCgroups=jitting.service reading.service\n")
    sandboxed = ("systemd-run", "--service-type=exec", "--property=DynamicUser=yes")
    run(*sandboxed, "--unit=jitting", program, "jit", 1000, "compiled")
    run(*sandboxed, "--unit=reading", program, "kernel", 1000)
    program.unlink()
    try:
        wait_for(lambda: service.call("GetStatus")["features"]["profile"]["samples"] > 40, "samples")
        for stacks in (profile(service, "-d", 2, "jitting", "reading"), profile(service, "--since", "10m")):
            assert stacks.weight("_start", "main", "jit", "compiled", "burn_all", "burn")
            assert stacks.weight("_start", "main", "kernel", "read", "vfs_read")
            assert stacks.weight("chains", UNFINISHED) <= 2
    finally:
        run("systemctl", "stop", "jitting", "reading")
        service.configure("")
