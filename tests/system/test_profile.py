"""perfctl profile on demand."""

import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from harness import BUILD, Daemon, VarlinkError, wait_for
from profiling import (CHAINS, LIBRARY, MARKUP, MODES, UNFINISHED, Folded, check_mode, inside, parsers, profile,
                       profile_modes, real_programs)

# At such rates a hardware event would make the kernel lower its limit for everybody.
CLOCK = ("-e", "cpu-clock")
FAST = ("-F", 1999, *CLOCK)
NOBODY = 65534
WHOLE = ("_start", "main", "aligned", "burn_all", "burn")


def run_script(daemon, script, *options):
    return profile(daemon, *FAST, *options, "--", "sh", "-ec", script)


def test_chains_have_their_shares(daemon):
    stacks = profile(daemon, *FAST, "--", CHAINS, "shares", 2)
    for name, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        assert stacks.share("_start", "main", "shares", name, f"{name}_inner", "burn") == pytest.approx(share, abs=0.03)


@pytest.fixture(scope="module")
def modes(daemon, tmp_path_factory):
    return profile_modes(daemon, tmp_path_factory.mktemp("modes"), 0.08, *FAST)


@pytest.mark.parametrize("mode", MODES)
def test_whole_stacks(modes, mode):
    check_mode(modes, mode)


@pytest.mark.parametrize("name", real_programs(1))
def test_debians_programs_reach_their_entry_point(daemon, name):
    stacks = profile(daemon, *FAST, "--", *real_programs(4)[name])
    own = {stack: weight for stack, weight in stacks.items() if stack[0] == name}
    # While a process is torn down, it has a stack only in the kernel.
    alive = sum(weight for stack, weight in own.items() if "do_exit" not in stack and "do_execveat_common" not in stack)
    entries = ("_start", "clone3", "clone", "__clone3", "__clone", "_dl_start_user", "[ld-linux-x86-64.so.2]")
    reached = sum(weight for stack, weight in own.items() if stack[1] in entries or stack[1].startswith("libc.so.6+"))
    assert alive > 100 and reached >= 0.99 * alive, [stack for stack in own if stack[1] not in entries]
    assert stacks.share(UNFINISHED) <= 0.01


def test_short_lived_processes_have_whole_stacks(daemon):
    stacks = run_script(daemon, "for i in $(seq 250); do ls / >/dev/null; done")
    assert stacks.weight("ls", "__libc_start_main") > 10
    assert stacks.share(UNFINISHED) < 0.02, [stack for stack in stacks if UNFINISHED in stack]


def test_stack_past_the_limit_is_marked_and_reported(daemon, tmp_path):
    done = daemon.ctl("profile", *FAST, "-o", tmp_path / "deep.folded", "--", CHAINS, "deep", 0.1, 600)
    stacks = Folded((tmp_path / "deep.folded").read_text())
    assert stacks.weight("chains", UNFINISHED, *["descend"] * 500, "burn") == stacks.weight("burn") > 0
    assert f"{100 * stacks.share(UNFINISHED):.1f}% of its stacks are unfinished" in done.stderr


def test_default_event(daemon):
    assert profile(daemon, "-F", 49, "--", CHAINS, "aligned", 0.3).weight(*WHOLE) > 0


def test_symbols_of_another_mount_namespace(daemon, tmp_path):
    script = f"mount -t tmpfs none {tmp_path}; cp {CHAINS} {tmp_path}/hidden; exec {tmp_path}/hidden aligned 0.2"
    stacks = profile(daemon, *FAST, "--", "unshare", "--mount", "sh", "-ec", script)
    assert stacks.weight("hidden", *WHOLE) > 0.8 * stacks.weight("hidden")
    assert not (tmp_path / "hidden").exists()


def test_symbols_of_an_overlay(daemon, tmp_path):
    for name in ("lower", "upper", "work", "merged"):
        (tmp_path / name).mkdir()
    shutil.copy(CHAINS, tmp_path / "lower/layered")
    script = (f"cd {tmp_path}; mount -t overlay -o lowerdir=lower:upper none merged; "
              "exec merged/layered aligned 0.2")
    if "overlay" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no overlayfs")
    stacks = profile(daemon, *FAST, "--", "unshare", "--mount", "sh", "-ec", script)
    assert stacks.weight("layered", *WHOLE) > 0.8 * stacks.weight("layered")


def test_jit_map_of_a_container(daemon):
    script = f"exec 3<{CHAINS}; mount -t tmpfs none /tmp; exec /proc/self/fd/3 jit 0.2 compiled"
    stacks = profile(daemon, *FAST, "--", "unshare", "--mount", "--pid", "--fork", "sh", "-ec", script)
    assert stacks.share("main", "jit", "compiled", "burn") > 0.7


@pytest.mark.parametrize("change", ["rm {0}", "cp /usr/bin/xz {0}.new; mv {0}.new {0}"])
def test_symbols_of_a_binary_that_has_gone(daemon, tree, tmp_path, change):
    program = shutil.copy(CHAINS, tmp_path / "gone")
    process = tree.spawn(program, "aligned", 100)
    subprocess.run(change.format(program), shell=True, check=True)
    assert profile(daemon, *FAST, "-p", process.pid, "--", CHAINS, "shares", 0.2).share("gone", *WHOLE) > 0.9
    process.kill()
    process.wait()


def test_separate_debug_file(start_daemon, tmp_path):
    notes = subprocess.run(["readelf", "-n", CHAINS], capture_output=True, text=True, check=True).stdout
    first, rest = re.search(r"Build ID: (..)(\w+)", notes).groups()
    debug = tmp_path / f".build-id/{first}/{rest}.debug"
    debug.parent.mkdir(parents=True)
    subprocess.run(["strip", "-o", tmp_path / "bare", CHAINS], check=True)
    daemon = start_daemon(config=f"[Profile]\nDebugDirectory={tmp_path}\n")

    shutil.copy(LIBRARY, debug)
    stacks = profile(daemon, *FAST, "--", tmp_path / "bare", "aligned", 0.1)
    (stack, _), = stacks.most_common(1)
    assert stack[:3] == ("bare", "_start", "__libc_start_main")
    symbols = subprocess.run(["nm", CHAINS], capture_output=True, text=True, check=True).stdout
    assert stack[-1] == "bare+0x" + re.search(r"0*(\w+) t burn$", symbols, re.M)[1]

    subprocess.run(["objcopy", "--only-keep-debug", CHAINS, debug], check=True)
    assert profile(daemon, *FAST, "--", tmp_path / "bare", "aligned", 0.1).share(*WHOLE) > 0.8


def test_damaged_file_costs_only_its_own_symbols(daemon, tmp_path):
    damaged = bytearray(LIBRARY.read_bytes())
    sections = int.from_bytes(damaged[0x28:0x30], "little")
    damaged[sections:] = b"\xfe" * (len(damaged) - sections)
    (tmp_path / "damaged.so").write_bytes(damaged)
    stacks = profile(daemon, *FAST, "--", CHAINS, "library", 0.1, tmp_path / "damaged.so")
    (stack, _), = stacks.most_common(1)
    assert stack[-2:] == ("burn_all", "burn") and "damaged.so" in stack[-3]


def test_parser_has_no_privileges_and_is_replaced_if_it_dies(daemon):
    command = daemon.ctl_command("profile", *FAST, "--format=folded", "--", "sh", "-c",
                                 f"echo started; read line; exec {CHAINS} aligned 0.1")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          text=True) as client:
        assert client.stderr.readline() == "started\n"
        parser, = parsers(daemon)
        status = dict(line.split(":\t", 1) for line in Path(f"/proc/{parser}/status").read_text().splitlines())
        os.kill(parser, signal.SIGKILL)
        output, _ = client.communicate("\n")
    assert status["Uid"].split() == status["Gid"].split() == ["65534"] * 4
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert Folded(output).share(*WHOLE) > 0.7
    assert parsers(daemon) == []


def test_cgroup_is_its_subtree_and_nothing_else(daemon, tree):
    unit = tree.child(f"{tree.folder.name}.service")
    script = (f"{inside(unit.child('a/b'), CHAINS, 'aligned', 0.1)}; {inside(unit, CHAINS, 'mangled', 0.1)}; "
              + inside(tree.child("other"), CHAINS, "signals", 0.1))
    stacks = run_script(daemon, script, unit.folder.name)
    assert min(stacks.weight("aligned"), stacks.weight("store::index::insert")) > 50
    assert stacks.weight("signals") == 0


def test_two_cgroups_are_compared(daemon, tree):
    new, old = tree.child("new"), tree.child("new-not")
    script = f"{inside(new, CHAINS, 'aligned', 0.1)}; {inside(old, CHAINS, 'signals', 0.1)}"
    output = daemon.ctl("profile", *FAST, "--format=folded", "--cgroup", new.path, "--diff", old.folder, "--",
                        "sh", "-ec", script).stdout
    rows = [line.rsplit(" ", 2) for line in output.splitlines()]
    assert {(before != "0", after != "0") for stack, before, after in rows if "aligned" in stack} == {(False, True)}
    assert {(before != "0", after != "0") for stack, before, after in rows if "signals" in stack} == {(True, False)}


def test_empty_baseline_is_pointed_out(daemon, tree):
    new, old = tree.child("new"), tree.child("old")
    done = daemon.ctl("profile", *FAST, new.path, "--diff", old.path, "--", "sh", "-c",
                      inside(new, CHAINS, "aligned", 0.05))
    assert f"no samples to compare with in --diff {old.path}" in done.stderr


def test_saved_profiles_are_shown_and_compared(daemon, tmp_path):
    for mode in ("aligned", "signals"):
        daemon.ctl("profile", *FAST, "-o", tmp_path / f"{mode}.pprof", "--", CHAINS, mode, 0.05)
    assert profile(daemon, "-i", tmp_path / "aligned.pprof").share(*WHOLE) > 0.7
    output = daemon.ctl("profile", "-i", tmp_path / "aligned.pprof", "--diff", tmp_path / "signals.pprof",
                        "--format=folded").stdout
    assert re.search(r"aligned;burn_all;burn 0 \d+\n", output) and re.search(r"in_handler;burn_all;burn \d+ 0", output)


def test_pprof_has_the_names_of_the_cgroup(start_daemon, tree, tmp_path):
    uid = "0f3c1b9a-1111-2222-3333-444455556666"
    (tmp_path / f"pods/shop_web-0_{uid}").mkdir(parents=True)
    daemon = start_daemon(config=f"[Names]\nPodLogs={tmp_path}/pods\n")
    pod = tree.child(f"kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/app.scope")
    daemon.ctl("profile", *FAST, "--cgroup", tree.path, "-o", tmp_path / "cpu.pb.gz", "--", "sh", "-c",
               inside(pod, CHAINS, "aligned", 0.1))
    raw = subprocess.run(["go", "tool", "pprof", "-raw", tmp_path / "cpu.pb.gz"], capture_output=True, text=True,
                         check=True).stdout
    for text in (f"cgroup:[{pod.path}]", "unit:[app.scope]", "pod:[web-0]", "namespace:[shop]", " burn_all ",
                 "samples/count cpu/nanoseconds", f"Period: {10**9 // 1999}"):
        assert text in raw


def test_html_by_the_name_of_the_file(daemon, tmp_path):
    script = (f"exec 3<{CHAINS}; mount -t tmpfs none /tmp; exec /proc/self/fd/3 jit 0.1 {shlex.quote(MARKUP)}")
    daemon.ctl("profile", *FAST, "-o", tmp_path / "out.html", "--", "unshare", "--mount", "sh", "-ec", script)
    page = (tmp_path / "out.html").read_text()
    assert "<html" in page and "burn_all" in page and "jit " in page and "<b>jit" not in page


def test_off_cpu_is_the_time_blocked(daemon):
    stacks = profile(daemon, "--off-cpu", "--", CHAINS, "naps", 0.32)
    long, short = (stacks.weight("_start", "main", "naps", name, "usleep", "schedule")
                   for name in ("long_nap", "short_nap"))
    # A sleep is never short, but its timer starts a moment before the thread blocks, and a busy host adds to it.
    assert long > 0.12e9 and short > 0.02e9
    assert not any("bpf_" in frame for stack in stacks for frame in stack)


def test_off_cpu_counts_a_thread_that_is_still_blocked_and_not_one_that_is_preempted(daemon, tree):
    script = (f"{inside(tree, 'sleep', 100)} >/dev/null 2>&1 & "
              f"until grep -qs 'sleep) S' /proc/$!/stat; do :; done; {inside(tree, CHAINS, 'aligned', 0.1)}")
    stacks = profile(daemon, "--off-cpu", "--cgroup", tree.path, "--", "taskset", "-c", min(os.sched_getaffinity(0)),
                     "sh", "-c", f"{script} & {inside(tree, CHAINS, 'aligned', 0.1)}; wait $!; sleep 0.1")
    assert stacks.weight("sleep", "clock_nanosleep") > 0.1e9
    assert stacks.weight("burn") == 0


def test_other_events_are_counted(daemon):
    stacks = profile(daemon, "-e", "syscalls:sys_enter_clock_nanosleep", "--", CHAINS, "naps", 0.16)
    assert stacks.weight("main", "long_nap") == stacks.weight("main", "short_nap") == 2
    faults = profile(daemon, "-e", "page-faults/period=1/", "--", CHAINS, "deep", 0, 400)
    assert faults.total() > 20 and faults.weight("_start") > 0


def test_summary_and_progress_on_a_terminal(daemon, tree):
    process = tree.spawn(CHAINS, "aligned", 100)
    terminal, end = pty.openpty()
    with subprocess.Popen(daemon.ctl_command("profile", *CLOCK, "-d", 0, "-p", process.pid), stdout=subprocess.PIPE,
                          stderr=end, text=True) as client:
        os.close(end)
        shown = b""
        while not re.search(rb"Profiling: \d+ s, [1-9]\d+ samples", shown):
            shown += os.read(terminal, 4096)
        client.send_signal(signal.SIGINT)
        summary, _ = client.communicate()
    os.close(terminal)
    process.kill()
    process.wait()
    assert client.returncode == 0
    assert re.search(r"\d%.* burn\b", summary) and f"process {process.pid}" in summary


def test_ends(daemon, tree, tmp_path):
    daemon.ctl("profile", "--", "sh", "-c", "exit 7", status=7)
    assert "no samples" in daemon.ctl("profile", "-d", "50ms", "--cgroup", tree.path).stderr
    (tmp_path / "old.html").write_text("kept")
    for name in ("old.html", "new.html"):
        assert "no-such" in daemon.ctl("profile", "-o", tmp_path / name, f"{tree.path}/no-such", status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("arguments, status, words", [
    ("-F 0 -- true", 2, "samples a second"),
    ("-F 99999 -- true", 1, "from 1 to 10000"),
    ("-e cpu-clock/period=99999/ -- true", 1, "more than 10000"),
    ("-e page-faults/freq=10001/ -- true", 1, "more than 10000"),
    ("-e cpu-clokc -- true", 1, "cpu-clock"),
    ("-e cpu-time -- true", 1, "not sampled"),
    ("-e cpu-clock,page-faults -- true", 1, "one event"),
    ("--off-cpu -F 9 -- true", 2, "neither"),
    ("--format svg -- true", 2, "folded"),
    ("--since 1m -p 1", 2, "continuously"),
    ("--since 1m", 1, "Cgroups="),
    ("--diff 1h -- true", 2, "--since"),
    ("--diff other -- true", 2, "needs a cgroup"),
    ("-o /no/such/file -- true", 1, "/no/such/file"),
    ("-i /etc/passwd", 1, "/etc/passwd"),
])
def test_refusals(daemon, arguments, status, words):
    assert words in daemon.ctl("profile", *arguments.split(), status=status).stderr


@pytest.mark.parametrize("arguments", ["-d 1ms -p 1", "--since 1m"])
def test_only_admins_may_profile(daemon, arguments):
    os.chown(daemon.socket, 0, NOBODY)
    # The checkout may be in a home folder that others cannot enter.
    program = shutil.copy(BUILD / "libexec/perfctl-profile", daemon.folder)
    member, outsider = (daemon.ctl(*arguments.split(), status=1, executable=program, user=NOBODY, group=group,
                                   extra_groups=[]).stderr for group in (NOBODY, NOBODY - 1))
    assert "admin" in member.lower() and str(daemon.socket) in outsider


def test_too_many_cgroups(daemon, tree):
    paths = [tree.child(str(number)).path for number in range(17)]
    assert "at most 16" in daemon.ctl("profile", *paths, status=1).stderr


def test_output_must_be_a_regular_file(daemon):
    reading, writing = os.pipe()
    with daemon.connect() as connection, pytest.raises(VarlinkError, match="regular file"):
        connection.send("io.perfd.Profile.Run", {"job": {}, "outputFd": 0}, [writing], more=True)
        connection.receive()
    os.close(reading)
    os.close(writing)


def test_nothing_is_left_after_a_client_is_killed_or_the_daemon_stops(tree):
    def start():
        client = subprocess.Popen(daemon.ctl_command("profile", *FAST, "--format=folded", "--cgroup", tree.path, "--",
                                                     "sh", "-c", f"{inside(tree, CHAINS, 'aligned', 0.05)}; echo; cat"),
                                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        client.stderr.readline()
        return client

    with Daemon() as daemon:
        idle = daemon.fds()
        with start() as client:
            client.kill()
        wait_for(lambda: daemon.fds() <= idle and not parsers(daemon), "the sampler to close")
        with start() as client:
            stopper = threading.Thread(target=daemon.stop)
            stopper.start()
            assert Folded(client.stdout.read()).weight(*WHOLE) > 20
            stopper.join()
