"""perfctl top, in tmux and in batch mode."""

import contextlib
import os
import pty
import re
import statistics
import subprocess
from pathlib import Path

import pytest

from counting import STEPS, stepping
from fleet import POD_UID, Runtimes, container_id
from harness import Cgroup, wait_for
from terminal import Terminal

COLOR = re.compile(r"\x1b\[(\d+;)*[349][0-8][;m]")


@pytest.fixture
def slices(tree):
    """a.slice is idle, and something in b.slice is busy."""
    tree.child("a.slice/idle.service")
    with stepping(tree.child("b.slice/busy.service"), "nap", 10**9):
        yield tree


def top(daemon, tree, *arguments, **options):
    return Terminal(daemon.ctl_command("top", "-d", "100ms", *arguments, f"{tree.path}*"), **options)


def in_order(*names):
    return lambda screen: re.search(".*".join(map(re.escape, names)), screen, re.DOTALL)


def updates(text):
    """Batch output as a list of {cgroup: {column: text}}."""
    result = []
    for block in text.strip().split("\n\n"):
        _, heading, *lines = block.splitlines()
        *titles, _ = heading.split()
        fields = [line.split(maxsplit=len(titles)) for line in lines]
        result.append({row[-1]: dict(zip(titles, row)) for row in fields})
    return result


def test_views_sorting_and_folding(daemon, slices):
    with top(daemon, slices) as terminal:
        terminal.wait(in_order("CPU%", "THROT%", "├─b.slice", "│ └─busy.service", "└─a.slice", "idle.service"))
        terminal.wait(lambda screen: re.search("[▁-█]{3}.*busy.service", screen))
        terminal.press("r")
        terminal.wait(in_order("├─a.slice", "└─b.slice"))
        terminal.press("r", "<")
        terminal.press("Down", "Space")
        terminal.shows("├─+ a.slice", "busy.service", without="idle.service")
        terminal.press("Right")
        terminal.shows("idle.service")
        terminal.press("i")
        terminal.shows("idle hidden", "busy.service", without="a.slice")
        terminal.press("t")
        terminal.shows("own counts", "/busy.service", without="└─")
        terminal.press("q")
        terminal.shows("exit 0", without="CPU%")


def test_search_details_and_help(daemon, slices):
    with top(daemon, slices) as terminal:
        terminal.shows("busy.service")
        terminal.press("/", "IDLEq", "BSpace", "Enter")
        terminal.shows("Search: IDLE ", "idle.service", without="b.slice")
        terminal.press("End", "Enter")
        terminal.shows(f"{slices.path}/a.slice/idle.service", "unit idle.service", "slice a.slice", "page-faults")
        terminal.press("Escape")
        terminal.shows("busy.service", "unit idle.service", without="Search:")
        terminal.press("?")
        terminal.shows("Fold and unfold", "Not measured")
        terminal.press("x")
        terminal.shows("busy.service")


def test_pods_and_containers_go_by_name(start_daemon, tree, tmp_path):
    runtimes, cid = Runtimes(tmp_path), container_id()
    runtimes.add_pod("shop", "cart-0", POD_UID)
    runtimes.add_container("shop", "cart-0", "app", cid)
    tree.child(f"kubepods/pod{POD_UID}/{cid}")
    with top(start_daemon(config=runtimes.config), tree, "--namespace", "shop") as terminal:
        terminal.shows(" shop/cart-0\n", "└─app\n")
        terminal.press("t")
        terminal.shows(" shop/cart-0/app\n")


def test_resizing(daemon, slices):
    with top(daemon, slices, "--delay", "1h") as terminal:
        terminal.shows("busy.service", without="WRITE/s")
        terminal.tmux("resize-window", "-x", 200, "-y", 50)
        terminal.wait(lambda screen: "WRITE/s" in screen and "quit" in screen.splitlines()[49])
        terminal.press("Enter")
        for columns, lines in (20, 16), (3, 2), (1, 1), (80, 24):
            terminal.tmux("resize-window", "-x", columns, "-y", lines)
            terminal.wait(lambda screen: "WRITE/s" not in screen)
        terminal.wait(lambda screen: "busy.service" in screen and "quit" in screen.splitlines()[23])


def test_colour_and_ascii(daemon, slices):
    with top(daemon, slices) as terminal:
        terminal.shows("busy.service")
        assert COLOR.search(terminal.screen("-e"))
    with top(daemon, slices, NO_COLOR="1", LC_ALL="C") as terminal:
        assert terminal.shows("`-busy.service").isascii()
        assert not COLOR.search(terminal.screen("-e"))


def test_names_cannot_inject_escape_sequences(daemon, tree):
    for name in "\x1b]2;owned\x07", "\x1b[2Jclear", "\x9b31mred", os.fsdecode(b"\x9b\xff"), "%s%n", "日本語" * 25:
        tree.child(name)
    shown = [r"\x1b]2;owned\x07", r"\x1b[2Jclear", "31mred", "%s%n", "日本語"]
    with top(daemon, tree) as terminal:
        terminal.shows(*shown, "…")
        terminal.press("/", "owned", "Enter", "End", "Enter")
        terminal.shows(f"{tree.path}/{shown[0]}")
        assert "owned" not in terminal.tmux("display-message", "-p", "#{pane_title}")
    text = daemon.ctl("top", "-d", "100ms", f"{tree.path}*").stdout
    assert all(name in text for name in shown) and text.replace("\n", "").isprintable()


def test_it_follows_a_reload_and_says_when_the_daemon_leaves(start_daemon, slices):
    daemon = start_daemon()
    with top(daemon, slices, columns=200) as terminal:
        terminal.shows("MIGR/s", "idle.service")
        slices.child("a.slice").remove()
        slices.child("c.slice")
        terminal.shows("c.slice", without="a.slice")
        daemon.config.write_text("[Counting]\nEvents=context-switches\n")
        daemon.ctl("reload")
        terminal.shows("CSW/s", "busy.service", without="MIGR/s")
        daemon.stop()
        terminal.shows("perfd closed the connection", "exit 1")


def test_it_ends_when_its_terminal_goes(daemon):
    """The terminal is not its controlling one, so no signal tells it."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(daemon.ctl_command("top", "-d", "1h"), stdin=theirs, stdout=theirs,
                          env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"quit" not in shown:
            shown += os.read(ours, 4096)
        os.close(ours)
    assert process.returncode == 0


@contextlib.contextmanager
def batch(daemon, tree, *arguments):
    """Yields a function that waits for the next update."""
    command = daemon.ctl_command("top", "-b", "-n", 0, "-d", "100ms", *arguments, f"{tree.path}*")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield lambda: updates("".join(iter(lambda: process.stdout.readline().removeprefix("\n"), "")))[0]
        finally:
            process.kill()


def test_rates_agree_with_the_counts(daemon, tree):
    """Whatever share of a CPU the loop gets, it takes as many faults in each second of its own."""
    with stepping(tree, "say", "ready", "protect", 10**12) as process:
        process.stdout.readline()
        before = daemon.row(tree)["self"]
        rows = [update[tree.path] for update in updates(daemon.ctl("top", "-n", 5, "-d", "100ms", tree.path).stdout)]
        after = daemon.row(tree)["self"]
    assert len(rows) == 5
    ratios = [float(row["FAULT/s"].upper().replace("K", "e3").replace("M", "e6")) * 100 / float(row["CPU%"])
              for row in rows if float(row["CPU%"])]
    per_second = (after["page-faults"] - before["page-faults"]) / (after["cpu-time"] - before["cpu-time"]) * 1e9
    assert per_second / 3 < statistics.median(ratios) < per_second * 3


def test_a_job_between_two_updates_is_shown(daemon, tree):
    with batch(daemon, tree, "--hide-idle") as next_update:
        next_update()
        tree.run(STEPS, "visit", 3, cwd=tree.folder)
        wait_for(lambda: any("/visit-1" in name and float(row["CPU%"]) > 0 for name, row in next_update().items()),
                 "the job")
        wait_for(lambda: not next_update(), "the job to go")


@pytest.fixture
def limited(tree):
    """Cgroups of one path in the counted hierarchy and in that of the cpu controller, with 1% of a CPU."""
    cgroup, v1 = tree.child("limited"), Path("/sys/fs/cgroup/cpu")
    if (tree.folder / "cpu.max").exists():
        (tree.folder / "cgroup.subtree_control").write_text("+cpu")
        (cgroup.folder / "cpu.max").write_text("1000 100000")
        yield cgroup, cgroup
    elif (v1 / "cpu.cfs_quota_us").exists():
        with Cgroup(v1.resolve() / tree.folder.name, v1.resolve()) as twin:
            (twin.child("limited").folder / "cpu.cfs_quota_us").write_text("1000")
            yield cgroup, twin.child("limited")
    else:
        pytest.skip("the cpu controller is not enabled here")


def test_throttling_and_pressure(daemon, tree, limited):
    for i in range(1100):
        tree.child(f"idle-{i}")
    counted, controlled = limited
    with stepping(counted, "spin", 10**9) as process, batch(daemon, tree, "-s", "throttled", "-l", 1) as next_update:
        controlled.add(process.pid)
        [row] = wait_for(lambda: [row for path, row in next_update().items()
                                  if path == counted.path and row["THROT%"] not in ("-", "0.0")], "it to come first")
    assert (row["CPU-PSI"] != "-") == (counted.folder / "cpu.pressure").exists()


def test_batch_tree_and_rows(daemon, slices):
    text = daemon.ctl("top", "-d", "100ms", "--tree", "--sort", "path", "--limit", 4, f"{slices.path}*").stdout
    assert "5 cgroups" in text and list(*updates(text)) == [slices.path, "|-a.slice", "| `-idle.service", "`-b.slice"]


@pytest.mark.parametrize("arguments, status, words", [
    (["-d", "1ms"], 2, "from 100ms to 1h"),
    (["-n", "many"], 2, "many"),
    (["--sort", "colour"], 1, "the columns are: cpu-time"),
])
def test_errors(daemon, arguments, status, words):
    assert words in daemon.ctl("top", *arguments, status=status).stderr


def test_an_unknown_terminal(daemon, tree):
    with top(daemon, tree, TERM="nothing") as terminal:
        terminal.shows("use --batch", "exit 1")
