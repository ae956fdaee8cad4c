"""What the tests of counting share: workloads, oracles and the rules that every reply keeps."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

from harness import WORKLOADS, wait_for

STEPS = WORKLOADS / "steps"
MS = 1_000_000


def assert_near(ours, oracle, slack=0):
    assert abs(ours - oracle) <= max(oracle / 100, slack), f"{ours} is not within 1% of {oracle}"


def assert_matches_cpu_stat(daemon, cgroup):
    assert_near(daemon.row(cgroup)["total"]["cpu-time"], cgroup.usage_ns(), 2 * MS)


def key_of(row):
    return row["id"] or row["formerId"]


class Auditor:
    """Checks each unfiltered reply: totals add up, and nothing ever falls."""

    def __init__(self):
        self.seen = {}

    def check(self, reply):
        sums, owners = {}, {}
        for row in reply["cgroups"]:
            key = key_of(row)
            sums[key] = {event: count + row.get("departed", {}).get(event, 0)
                         for event, count in row["self"].items()}
            if row["path"] != "/":
                for event, count in row["total"].items():
                    sums[owners[row["path"].rpartition("/")[0] or "/"]][event] += count
            owners[row["path"]] = key
        for row in reply["cgroups"]:
            assert row["total"] == sums[key_of(row)], row["path"]
            for event, count in self.seen.get(key_of(row), {}).items():
                assert row["total"][event] >= count, row["path"]
        self.seen = {key_of(row): row["total"] for row in reply["cgroups"]}
        return reply


@contextlib.contextmanager
def stepping(cgroup, *steps, **options):
    """Runs the steps in the cgroup. proceed() takes the process from one `await` to the next."""
    with cgroup.spawn(STEPS, *steps, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until_blocked(process):
    assert process.stdout.readline()
    wait_for(lambda: not Path(f"/proc/{process.pid}/syscall").read_text().startswith("running"), "it to block")


def proceed(process):
    process.stdin.write(b"\n")
    wait_until_blocked(process)


@contextlib.contextmanager
def perf_stat(pid, events):
    """Counts a process with perf while the block runs, and then fills in the dictionary that it gave."""
    counts = {}
    (commands_out, commands), (acks, acks_in) = os.pipe(), os.pipe()
    command = ["perf", "stat", "-j", "-D", "-1", f"--control=fd:{commands_out},{acks_in}", "-e", ",".join(events),
               "-p", str(pid)]
    with subprocess.Popen(command, pass_fds=(commands_out, acks_in), stderr=subprocess.PIPE, text=True) as perf:
        os.close(commands_out)
        os.close(acks_in)
        try:
            os.write(commands, b"enable\n")
            assert os.read(acks, 5), perf.stderr.read()
            yield counts
            os.write(commands, b"disable\n")
            os.read(acks, 5)
        finally:
            perf.send_signal(signal.SIGINT)
        for line in perf.stderr:
            if line.startswith("{"):
                result = json.loads(line.rstrip().rstrip("}").rstrip(", ") + "}")
                counts[result["event"]] = float(result["counter-value"]) * (MS if result["unit"] == "msec" else 1)
    os.close(commands)
    os.close(acks)


def undisturbed(daemon, check):
    """Around a switch that the kernel did not report, counts are split by estimate. Such a run may be repeated."""
    for tries_left in range(5, -1, -1):
        missed = daemon.call("GetStatus")["missedSwitches"]
        try:
            return check()
        except AssertionError:
            if not tries_left or daemon.call("GetStatus")["missedSwitches"] == missed:
                raise


def compare_with_perf(daemon, cgroup, events, *steps, slack=0):
    """Returns perfd's counts of a run, having checked them against perf's."""
    def check():
        ours, theirs = count_both_ways(daemon, cgroup, events, *steps)
        for event in events:
            assert_near(ours[event], theirs[event], slack)
        return ours

    return undisturbed(daemon, check)


def count_both_ways(daemon, cgroup, events, *steps):
    """perfd's and perf's counts of one and the same run."""
    with stepping(cgroup, "await", "ready", *steps, "await", "done") as process:
        wait_until_blocked(process)
        with perf_stat(process.pid, events) as theirs:
            before = daemon.row(cgroup)["self"]
            proceed(process)
            after = daemon.row(cgroup)["self"]
    return {event: after[event] - before[event] for event in events}, theirs
