"""Directs the soak."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.rivals import grow
from harness import WORKLOADS, Cgroup, make_mounts_private, wait_for
from soak.faults import FAULTS, churn, status
from soak.loads import Scene, under_load
from soak.supervisor import Supervised
from system.counting import assert_near

START = time.monotonic()


def say(text):
    print(f"{time.monotonic() - START:6.1f} s  {text}", flush=True)


def settle(scene, first=None):
    """The daemon's fds and heap once every client has left. They must come back to the `first`."""
    wait_for(lambda: status(scene)["connections"] == 1, "the clients to leave")
    # The map for further columns is made once, and stays.
    for events in ("default,alignment-faults", "default"):
        scene.daemon.config.write_text(f"{scene.config}Events={events}\nKeepRemoved=1s\n[Metrics]\nKeepRemoved=0s\n")
        scene.daemon.ctl("reload")
    # Removed cgroups and their series are kept for minutes, all over the heap that their crowd has left.
    wait_for(lambda: status(scene)["removedCgroups"] == 0, "removed cgroups to be forgotten")
    for _ in range(2):
        scene.scrape()
    scene.audit()
    scene.daemon.config.write_text(scene.config)
    scene.daemon.ctl("reload")

    def sample():
        time.sleep(0.05)
        words = Path(f"/proc/{scene.daemon.pid}/status").read_text().split()
        return scene.daemon.fds(), int(words[words.index("RssAnon:") + 1]) / 1000

    # A write of the history needs some of each for a moment.
    fds, memory = map(min, zip(*(sample() for _ in range(20))))
    say(f"{fds} fds, {memory:.1f} MB of heap")
    if first:
        wait_for(lambda: sample()[0] <= first[0], "the fds to level off")
        wait_for(lambda: scene.sanitized or sample()[1] < first[1] * 1.25 + 4, "the heap to level off")
    return first or (fds, memory)


def load(scene, period):
    """Returns the ms within which 99% of the small queries were answered."""
    count, rounds = int(100_000 * scene.scale), int(10 * period)
    with under_load(scene, period) as times:
        for _ in range(rounds):
            end = time.monotonic() + 3 * period / rounds
            churn(scene, -(-count // rounds))
            time.sleep(max(end - time.monotonic(), 0))
    slowest = statistics.quantiles(times, n=100)[-1] * 1000
    say(f"{count:,} cgroups came and went, with a scrape and a change of events every {period:g} s")
    say(f"of {len(times):,} small queries, half took under {statistics.median(times) * 1000:.1f} ms, "
        f"and 99% under {slowest:.1f} ms")
    return slowest


def run(scene):
    load(scene, 1)
    level = settle(scene)
    slowest = load(scene, max(15 * scene.scale, 1))
    settle(scene, level)

    with under_load(scene):
        for fault in FAULTS:
            with scene.fault():
                fault(scene)
            say(f"survived: {fault.__name__}")
    settle(scene, level)

    counted, oracle = scene.daemon.row(scene.tree)["total"]["cpu-time"], scene.tree.usage_ns()
    reported = sum(row["counts"].get("cpu-time", 0) for row in
                   scene.daemon.call("io.perfd.History.GetReport", cgroups=[f"{scene.tree.path}*"])["rows"])
    say(f"of cpu.stat's {oracle / 1e9:.1f} s, the counts have {counted / oracle:.3%} "
        f"and the history {reported / oracle:.3%}")
    assert_near(counted, oracle)
    assert_near(reported, oracle)
    assert slowest < 20 or not scene.timed


def main():
    parser = argparse.ArgumentParser("soak")
    parser.add_argument("--scale", type=float, default=1, help="a share of the full load; latency is judged only at 1")
    scale = parser.parse_args().scale
    make_mounts_private()

    with Cgroup.private() as tree, tempfile.NamedTemporaryFile() as scarcity:
        os.truncate(scarcity.name, 1)
        leaves = grow(tree.child("live"), int(10_000 * scale))
        limit = int(65536 * scale) + sum(1 for _ in os.walk(tree.mount)) - int(10_000 * scale)
        config = (f"[History]\nInterval=1s\n[Metrics]\nMaxCgroups={limit // 4}\n"
                  f"[Counting]\nMaxCgroups={limit}\nMaxRemoved={int(4096 * scale)}\n")
        environment = {"LD_PRELOAD": WORKLOADS / "scarcity", "SCARCITY_FILE": scarcity.name,
                       "ASAN_OPTIONS": "verify_asan_link_order=0", "TSAN_OPTIONS": "halt_on_error=1"}
        with tempfile.TemporaryDirectory() as disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64M", "soak", disk], check=True)
            try:
                with Supervised("--listen", "127.0.0.1:0", "--state-dir", disk, config=config,
                                environment=environment) as daemon:
                    daemon.state = Path(disk)
                    run(Scene(daemon, tree, leaves, config, Path(scarcity.name), scale))
            finally:
                subprocess.run(["umount", "--lazy", disk], check=True)


main()
