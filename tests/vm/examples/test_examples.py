"""Every example of perfctl in the README, the pages, the manuals and --help, as a user would paste it."""

import re
import subprocess
from pathlib import Path

import pytest

from etm.session import Setup, random_schedule
from harness import PERFCTL, SOURCE, cgroup_mount, wait_for
from system.fleet import POD_UID
from vm.guest import Service, run, unit_property

ROFF = {r"\-": "-", r"\(aq": "'", r"\(ha": "^"}
# These run until they are interrupted.
ENDLESS = re.compile(r"-I 1000|--switch-output|--duration 10")


def blocks():
    for page in SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md")):
        yield from re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.S | re.M)
    for page in sorted(SOURCE.glob("docs/man/perfctl*.1")):
        for block in re.findall(r"^\.EX\n(.*?)^\.EE", page.read_text(), re.S | re.M):
            yield re.sub("|".join(map(re.escape, ROFF)), lambda found: ROFF[found[0]], block)
    for command in re.findall(r"^  ([a-z]+) +[A-Z]", run(PERFCTL, "--help"), re.M):
        yield from re.findall(r"^  (perfctl .*)", run(PERFCTL, command, "--help"), re.M)


def examples():
    """A block that begins with another program is one script. test_fleet.py has a Prometheus to ask."""
    for block in blocks():
        if block.startswith("mkfifo"):
            yield block
        else:
            yield from (line for line in block.splitlines() if line.startswith("perfctl") and "prometheus" not in line)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """What the examples take for granted."""
    folder, service = tmp_path_factory.mktemp("examples"), Service()
    service.start()
    service.configure("[Profile]\nCgroups=nginx.service\n")
    run("systemd-run", "--unit=nginx", "sh", "-c", "while sleep 0.2; do cat /etc/passwd >/dev/null; done")
    Path("/usr/local/bin/make").symlink_to("/bin/true")
    Path(f"/var/log/pods/shop_web-1_{POD_UID}").mkdir(parents=True)
    (cgroup_mount() / f"kubepods/pod{POD_UID}" / "3f2a9c81d4e7".ljust(64, "0")).mkdir(parents=True)
    wait_for(lambda: service.call("GetCounts", pods=["web-1"])["cgroups"], "the pod's name")
    (folder / "board").mkdir()
    random_schedule(Setup(kernel=True), 1).write(folder / "board")
    yield folder
    run("systemctl", "stop", "nginx")


@pytest.mark.parametrize("example", list(dict.fromkeys(examples())))
def test_example(folder, example):
    if "decode" in example:
        run("cp", folder / "board/perf.data", folder)
    script = example.replace("4211", unit_property("nginx", "MainPID"))
    if ENDLESS.search(example):
        script = f"timeout --foreground --preserve-status --signal=INT 10 {script}"
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, errors="replace")
    print(done.stdout[:600], done.stderr[:600])
    if "cs_etm" in example and "has no CoreSight" in done.stderr:
        pytest.skip("needs CoreSight hardware")
    assert done.returncode == (2 if "/nonexistent" in example else 0)
