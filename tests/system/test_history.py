"""The history on the real kernel and real disks. tests/unit/test_history.c has roll-ups, reboots and clock steps."""

import contextlib
import json
import os
import random
import sqlite3
import subprocess
import time

import pytest

from counting import MS, STEPS, assert_near
from harness import wait_for

OFTEN = "[History]\nInterval=100ms\n"


def health(daemon):
    return daemon.call("GetStatus")["features"]["history"]


def wait_for_write(daemon):
    """For one that began after this call."""
    writes = health(daemon)["writes"]
    wait_for(lambda: health(daemon)["writes"] > writes + 1, "a write")


def report(daemon, tree, **parameters):
    reply = daemon.call("io.perfd.History.GetReport", cgroups=[f"{tree.path}*"], **parameters)
    return {row["key"]: row["counts"] for row in reply["rows"]}


def assert_is_exact(daemon, cgroup):
    """The workloads have ended, so the counts stand still once their last task has left its CPU."""
    wait_for(lambda: report(daemon, cgroup) == {cgroup.path: daemon.row(cgroup)["self"]}, "equal counts", 20)


def query(daemon, sql):
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db", timeout=60)) as db:
        return db.execute(sql).fetchall()


def decode(blob):
    """A tally, as docs/history.md describes it."""
    numbers, value, shift, key = [], 0, 0, 0
    for byte in blob:
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            numbers.append(value)
            value = shift = 0
    for distance, count in zip(numbers[::2], numbers[1::2]):
        key += distance
        yield *divmod(key, 4096), count


def test_the_file_is_as_documented_and_holds_only_cgroups_that_worked(start_daemon, tree):
    daemon = start_daemon(config=OFTEN)
    busy, idle = tree.child("busy"), tree.child("idle")
    for _ in range(2):
        busy.run(STEPS, "spin", 20, "join", tree.folder)
        wait_for_write(daemon)
    assert_is_exact(daemon, busy)
    counted = daemon.row(busy)["self"]
    daemon.stop()

    assert query(daemon, "PRAGMA user_version") == [(1,)]
    assert (daemon.state / "history.db").stat().st_mode & 0o007 == 0
    paths = dict(query(daemon, "SELECT id, path FROM series"))
    events = dict(query(daemon, "SELECT id, name FROM events"))
    assert idle.path not in paths.values()
    stored = dict.fromkeys(counted, 0)
    for [blob] in query(daemon, "SELECT counts FROM periods"):
        for series, event, count in decode(blob):
            if paths.get(series) == busy.path:
                stored[events[event]] += count
    assert stored == counted


@pytest.mark.parametrize("config", ["", OFTEN])
def test_short_jobs_keep_their_own_rows(start_daemon, tree, config):
    daemon = start_daemon(config=f"{config}[Counting]\nMaxRemoved=8\n")
    for i in range(30):
        with tree.child(f"job-{i}") as job:
            job.run(STEPS, "spin", 5, "join", tree.folder, "nap", 1)
    wait_for(lambda: len(daemon.call("GetCounts", cgroups=[f"{tree.path}/*"])["cgroups"]) <= 8, "them to be forgotten")
    before = report(daemon, tree)
    daemon.stop()
    daemon.start()
    after = report(daemon, tree)
    for path in (f"{tree.path}/job-{i}" for i in range(30)):
        assert after[path] == before[path] and after[path]["cpu-time"] > 0
    assert_near(sum(counts["cpu-time"] for counts in after.values()), tree.usage_ns(), 2 * MS)


def test_restarts_add_up_and_leave_gaps(start_daemon, tree):
    daemon = start_daemon()
    down = []
    for _ in range(2):
        tree.run(STEPS, "spin", 50)
        daemon.stop()
        down.append(time.time_ns())
        daemon.start()
    tree.run(STEPS, "spin", 50)
    assert_near(report(daemon, tree)[tree.path]["cpu-time"], tree.usage_ns(), 2 * MS)
    gaps = json.loads(daemon.ctl("report", "--json").stdout)["gaps"]
    assert len(gaps) == 2 and all(gap["sinceNs"] < at < gap["untilNs"] for gap, at in zip(gaps, down))
    assert daemon.ctl("report").stdout.count("\nNo data from ") == 2


def test_a_reload_that_changes_the_events(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nEvents=cpu-time,page-faults\n")
    tree.run(STEPS, "spin", 20, "touch", 1000)
    daemon.config.write_text("[Counting]\nEvents=context-switches,cpu-time\n")
    daemon.ctl("reload")
    tree.run(STEPS, "spin", 20, "nap", 100)
    counts = report(daemon, tree)[tree.path]
    assert counts["page-faults"] > 1000 and counts["context-switches"] > 0
    assert_near(counts["cpu-time"], tree.usage_ns(), 2 * MS)


def test_hidden_cgroups_add_to_their_parent(start_daemon, tree):
    daemon = start_daemon(config=f"[Counting]\nExclude={tree.path}/secret\n")
    tree.child("secret").run(STEPS, "spin", 20)
    [(path, counts)] = report(daemon, tree).items()
    assert path == tree.path
    assert_near(counts["cpu-time"], tree.usage_ns(), 2 * MS)


def test_kill_at_any_moment(start_daemon, tree):
    """Half of the kills aim at a transaction. Without systemd, the counts since the last write die too."""
    daemon, chance, kept = start_daemon(config=OFTEN), random.Random(1), 0
    for turn in range(4):
        tree.run(STEPS, "spin", 20)
        wait_for_write(daemon)
        written = report(daemon, tree)[tree.path]["cpu-time"]
        assert written > kept
        deadline = time.monotonic() + (0.3 if turn % 2 else chance.uniform(0, 0.1))
        while time.monotonic() < deadline and not (turn % 2 and (daemon.state / "history.db-journal").exists()):
            pass
        daemon.kill()
        daemon.start()
        kept = report(daemon, tree)[tree.path]["cpu-time"]
        assert_near(kept, written, 2 * MS)
    assert query(daemon, "PRAGMA integrity_check") == [("ok",)]
    assert "damaged" not in daemon.log.read_text()
    assert_near(kept, tree.usage_ns(), 2 * MS)


@pytest.mark.parametrize("spoil, repair, words", [
    ("cat /dev/zero >>{0}/filler || true", "rm {0}/filler", "full|No space"),
    ("until mount -o remount,ro {0}; do :; done", "mount -o remount,rw {0}", "readonly|Read-only"),
], ids=["full", "read-only"])
def test_a_bad_disk_is_reported_and_nothing_is_lost(start_daemon, tree, tmp_path, spoil, repair, words):
    def in_its_namespace(script):
        subprocess.run(["nsenter", "--mount", "--root", "--target", str(daemon.pid), "sh", "-c",
                        script.format(tmp_path)], check=True, stderr=subprocess.DEVNULL, timeout=60)

    daemon = start_daemon("--state-dir", tmp_path, config=OFTEN)
    daemon.stop()
    script = f'mount -t tmpfs -o size=8M none {tmp_path} && exec "$@"'
    daemon.command[:0] = ["unshare", "--mount", "sh", "-c", script, "-"]
    daemon.start()
    tree.run(STEPS, "spin", 20)
    wait_for_write(daemon)

    def fails():
        # A write that was under way may have given back the room of its journal.
        in_its_namespace(spoil)
        return health(daemon).get("problem")

    problem = wait_for(fails, "the failure")
    assert any(word in problem for word in words.split("|")), problem
    assert problem in daemon.log.read_text() and problem in daemon.ctl("status").stdout
    tree.run(STEPS, "spin", 20)
    assert_is_exact(daemon, tree)

    in_its_namespace(repair)
    wait_for_write(daemon)
    assert "problem" not in health(daemon) and "being written again" in daemon.log.read_text()
    assert_is_exact(daemon, tree)


def overwrite_a_page(file):
    with file.open("r+b") as opened:
        opened.seek(3 * 4096)
        opened.write(b"\xa5" * 4096)


@pytest.mark.parametrize("damage", [
    lambda file: file.write_text("This is no database.\n" * 20),
    lambda file: os.truncate(file, 10000),
    overwrite_a_page,
], ids=["text", "cut", "page"])
def test_a_damaged_file_is_set_aside(start_daemon, tree, damage):
    daemon, damaged = start_daemon(config=OFTEN), []
    for _ in range(2):
        daemon.stop()
        damage(daemon.state / "history.db")
        damaged.append((daemon.state / "history.db").read_bytes())
        daemon.start()
        wait_for(lambda: health(daemon)["writes"], "a write")
    assert [file.read_bytes() for file in sorted(daemon.state.glob("history.db.damaged-*"))] == damaged
    assert "is kept as history.db.damaged-" in health(daemon)["problem"]
    tree.run(STEPS, "spin", 5)
    assert_is_exact(daemon, tree)


def test_a_newer_file_is_refused_untouched(start_daemon):
    daemon = start_daemon(config=OFTEN)
    daemon.stop()
    query(daemon, "PRAGMA user_version = 2")
    before = {file: file.read_bytes() for file in daemon.state.glob("history*")}
    daemon.start()
    assert "a newer perfd wrote it" in wait_for(lambda: health(daemon).get("problem"), "the refusal")
    assert "a newer perfd wrote it" in daemon.ctl("report", status=1).stderr
    daemon.ctl("counts")
    daemon.stop()
    assert {file: file.read_bytes() for file in daemon.state.glob("history*")} == before


def test_another_programs_lock_loses_nothing(start_daemon, tree):
    daemon = start_daemon(config=OFTEN)
    wait_for_write(daemon)
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db", timeout=60)) as db:
        db.execute("BEGIN EXCLUSIVE")
        tree.run(STEPS, "spin", 120)
        assert daemon.row(tree)["self"]["cpu-time"] > 100 * MS
    wait_for_write(daemon)
    assert_is_exact(daemon, tree)


def test_what_is_too_old_goes(start_daemon, tree):
    daemon = start_daemon(config=f"{OFTEN}MaxAge=1s\n")
    tree.run(STEPS, "spin", 5)
    wait_for(lambda: not report(daemon, tree), "the work to age")
    assert query(daemon, f"SELECT count(*) FROM periods WHERE end_ns < (SELECT end_ns FROM state) - {10**9}") == [(0,)]


def test_two_daemons_do_not_share_a_file(start_daemon):
    first = start_daemon(config=OFTEN)
    wait_for_write(first)
    second = start_daemon("--state-dir", first.state, config=OFTEN)
    assert "another perfd keeps its history" in wait_for(lambda: health(second).get("problem"), "the refusal")


def test_switching_it_off_and_on(start_daemon, tree):
    daemon = start_daemon(config="[History]\nEnabled=no\n")
    assert "the history is off" in daemon.ctl("report", status=1).stderr
    tree.run(STEPS, "spin", 5)
    assert not (daemon.state / "history.db").exists()
    daemon.config.write_text(OFTEN)
    daemon.ctl("reload")
    wait_for_write(daemon)
    assert_is_exact(daemon, tree)
