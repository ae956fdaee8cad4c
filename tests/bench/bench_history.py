"""perfctl top beside systemd-cgtop, and reports over 30 days. bench_fleet.py has the cost of writing."""

import contextlib
import os
import pty
import random
import sqlite3
import subprocess
import termios
from collections.abc import Iterator
from functools import partial

from bench import interleave, report, wall_ms
from bench.rivals import grow
from harness import WORKLOADS, Cgroup, Daemon, cpu_ns, wait_for

MINUTE_NS = 60 * 10**9
UPDATES = 5


@contextlib.contextmanager
def crowd_in(top: Cgroup, interval_ms: int) -> Iterator[None]:
    """Every cgroup has a process that runs in every interval."""
    with subprocess.Popen([WORKLOADS / "crowd", str(interval_ms)], cwd=top.folder, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as crowd:
        if not (crowd.stdout and crowd.stdout.readline()):
            raise RuntimeError("the crowd did not start")
        yield


@contextlib.contextmanager
def watching(top: Cgroup, config: str = "") -> Iterator[Daemon]:
    with Daemon(config=f"[Counting]\nInclude={top.path}\n{config}") as daemon:
        wait_for(lambda: bool(daemon.call("GetStatus")["features"]["history"]["writes"]), "the first write")
        yield daemon


def cpu_ms(command: list[str], daemon: Daemon | None, on_screen: bool) -> float:
    """For each update, with the start and the daemon's part."""
    ours, theirs = pty.openpty() if on_screen else os.pipe()
    if on_screen:
        termios.tcsetwinsize(theirs, (50, 200))
    before = cpu_ns(daemon.pid) if daemon else 0
    process = subprocess.Popen(command, stdin=theirs if on_screen else subprocess.DEVNULL, stdout=theirs,
                               env={**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
    os.close(theirs)
    with contextlib.suppress(OSError):
        while os.read(ours, 1 << 16):
            pass
    _, process.returncode, usage = os.wait4(process.pid, 0)
    os.close(ours)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    served = cpu_ns(daemon.pid) - before if daemon else 0
    return (float(usage.ru_utime + usage.ru_stime) * 1000 + served / 1e6) / UPDATES


def compare_top(daemon: Daemon, top: Cgroup, count: int, interval_ms: int, rounds: int) -> None:
    """Each needs one more reading than it shows rates."""
    ours = daemon.ctl_command("top", "-d", f"{interval_ms}ms", "-n", UPDATES)
    peer = ["systemd-cgtop", "-d", f"{interval_ms}ms", "-n", str(UPDATES + 1), "--depth=99", top.path]
    rivals = {
        "screen": partial(cpu_ms, ours, daemon, True),
        "peer screen": partial(cpu_ms, peer, None, True),
        "batch": partial(cpu_ms, ours, daemon, False),
        "peer batch": partial(cpu_ms, [*peer, "--batch"], None, False),
    }
    if count <= 1000:
        rivals["all rows"] = partial(cpu_ms, [*ours, "--limit", "0"], daemon, False)
    cost = interleave(rivals, rounds)
    target = "1/3" if count >= 1000 else ""
    title = f"top, CPU for an update, {count} busy cgroups"
    report(f"{title}, screen", "ms", cost["screen"], cost["peer screen"], target)
    report(f"{title}, batch", "ms", cost["batch"], cost["peer batch"], target)
    if "all rows" in cost:
        report(f"{title}, batch, all rows", "ms", cost["all rows"], cost["peer batch"])


def tally(keys: list[int], chance: random.Random, minutes: int, last_key: int = 0) -> bytes:
    out = bytearray()
    for key in keys:
        for number in key - last_key, chance.randint(1, minutes << (33 if key % 4096 <= 2 else 14)):
            while number > 127:
                out.append(number & 127 | 128)
                number >>= 7
            out.append(number)
        last_key = key
    return bytes(out)


def add_30_days(daemon: Daemon, top: Cgroup, jobs_a_minute: int) -> None:
    """Fills in the past as roll-ups leave it: 6 hours by the minute, 3 days by the quarter, the rest by the hour."""
    chance = random.Random(1)
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db", timeout=60)) as db, db:
        paths = (f"/{os.path.relpath(folder, top.mount)}" for folder, _, _ in os.walk(top.folder))
        db.executemany("INSERT OR IGNORE INTO series (path) VALUES (?)", ([path] for path in paths))
        events = [event for [event] in db.execute("SELECT id FROM events WHERE id <= 7 ORDER BY id")]
        series = [number for [number] in db.execute("SELECT id FROM series ORDER BY id")]
        [[end]], job = db.execute("SELECT min(start_ns) FROM periods"), series[-1] + 1
        keys = [number * 4096 + event for number in series for event in events]
        for level, (minutes, periods) in enumerate([(1, 6 * 60), (15, 66 * 4), (60, 27 * 24)]):
            lasting = [tally(keys, chance, minutes) for _ in range(4)]
            for _ in range(periods):
                jobs = range(job, job := job + jobs_a_minute * minutes)
                db.executemany("INSERT INTO series (id, path, unit, slice) VALUES (?1, '/jobs.slice/' || ?2, ?2, ?3)",
                               ((number, f"job-{number:064}.scope", "jobs.slice") for number in jobs))
                brief = tally([number * 4096 + event for number in jobs for event in events], chance, 1, keys[-1])
                db.execute("INSERT INTO periods VALUES (NULL, ?, ?, ?, 0, ?)",
                           (end - minutes * MINUTE_NS, end, level, chance.choice(lasting) + brief))
                end -= minutes * MINUTE_NS
        db.execute("UPDATE spans SET start_ns = ?", (end,))


def time_reports(top: Cgroup, count: int, jobs_a_minute: int = 0) -> None:
    # Ten times the usual history does not fit the default cap.
    with watching(top, config="[History]\nMaxSize=1G\n") as daemon:
        add_30_days(daemon, top, jobs_a_minute)
        title = f"report, 30 days, {count} busy cgroups" + (f", {jobs_a_minute * 43200} jobs" if jobs_a_minute else "")
        forms = ["", "--json", "--by=slice"] if count == 1000 else [""]
        reports = {form: partial(wall_ms, daemon.ctl_command("report", "--since", "30d", *form.split()))
                   for form in forms}
        for form, ms in interleave(reports, 3).items():
            report(f"{title} {form}", "ms", ms, target="1000" if count == 1000 and not jobs_a_minute else "")
        report(f"{title}: the file", "MB", (daemon.state / "history.db").stat().st_size / 1e6)


def run() -> None:
    for count, interval_ms, rounds in (10, 100, 3), (1000, 200, 3), (10000, 1000, 1):
        with Cgroup.private() as top:
            grow(top, count)
            with crowd_in(top, interval_ms), watching(top) as daemon:
                compare_top(daemon, top, count, interval_ms, rounds)
            time_reports(top, count)
            if count == 1000:
                time_reports(top, count, jobs_a_minute=5)
