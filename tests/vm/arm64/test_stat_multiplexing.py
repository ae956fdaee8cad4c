"""perfctl stat on a PMU with seven counters, of which one counts only cycles."""

import pytest

from stat_jobs import STEADY, Controlled, parse, perf_stat, stat, value

INSTRUCTIONS = "instructions:u"


def group(size):
    return "{%s}" % ",".join([INSTRUCTIONS] * size)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("--events", "cpu-time")


def test_instructions_agree_with_perf(daemon):
    arguments = ("-e", f"{INSTRUCTIONS},cycles:u", STEADY, "loop", 20)
    ours, theirs = stat(daemon, *arguments), parse(perf_stat("-j", *arguments))
    assert value(ours[0]) == pytest.approx(value(theirs[0]), rel=0.01)
    assert ours[0]["metric-unit"] == "insn per cycle"


def test_groups_take_turns_whole(daemon):
    exact = value(stat(daemon, "-e", INSTRUCTIONS, STEADY, "loop", 100)[0])
    lines = stat(daemon, "-e", f"{group(4)},{group(4)}", STEADY, "loop", 100)
    for members in lines[:4], lines[4:]:
        assert len({(line["event-runtime"], line["pcnt-running"]) for line in members}) == 1
        assert [value(line) for line in members] == pytest.approx([exact] * 4, rel=0.25)
    assert lines[0]["pcnt-running"] + lines[4]["pcnt-running"] == pytest.approx(100, abs=5)
    assert 20 < lines[0]["pcnt-running"] < 80


def test_exiting_children_do_not_inflate_a_multiplexed_group(daemon):
    work = (STEADY, "fork", 100, 200)
    exact = value(stat(daemon, "-e", "instructions", *work)[0])
    events = ",".join(["{%s,faults}" % ",".join(["instructions"] * 4)] * 2)
    lines = stat(daemon, "-I", 50, "-e", events, *work)
    measured = [line for line in lines if line["event"] == "instructions" and line["event-runtime"]]
    assert sum(value(line) * line["pcnt-running"] / 100 for line in measured) / 4 == pytest.approx(exact, rel=0.25)


def test_a_group_that_never_gets_the_pmu_is_not_counted(daemon):
    lines = stat(daemon, "-e", f"{group(4)}:D,{group(4)}", STEADY, "loop", 5)
    assert all(value(line) > 0 and line["pcnt-running"] == 100 for line in lines[:4])
    assert {(line["counter-value"], line["pcnt-running"]) for line in lines[4:]} == {("<not counted>", 0)}


@pytest.mark.parametrize("target", [["true"], ["-a", "true"]], ids=["task", "cpus"])
def test_a_group_that_is_too_large_is_named(daemon, target):
    assert "too large for the PMU" in daemon.ctl("stat", "-e", group(7), *target, status=1).stderr
    assert len(stat(daemon, "-e", group(6), *target)) == 6
    assert len(stat(daemon, "-e", f"{group(7)}:W", *target)) == 7


def test_cgroups_get_hardware_counts(daemon, tree):
    exact = value(stat(daemon, "-e", INSTRUCTIONS, STEADY, "loop", 50)[0])
    with Controlled(daemon.ctl_command(), "-e", f"{{{INSTRUCTIONS},cycles:u}}", "-G", tree.path) as job:
        tree.run("sh", "-c", f"exec {STEADY} loop 50")
        assert value(job.stop()[0]) == pytest.approx(exact, rel=0.1)
    large = "{%s}" % ",".join(f"armv8_pmuv3/inst_retired,name=i{i}/" for i in range(7))
    assert "too large for the PMU" in daemon.ctl("stat", "-e", large, "-G", "/", "true", status=1).stderr


def test_cgroups_get_scaled_counts_by_cpu(daemon, tree):
    exact = value(stat(daemon, "-e", INSTRUCTIONS, STEADY, "loop", 100)[0])
    events = ",".join(f"armv8_pmuv3/inst_retired,name=i{i}/u" for i in range(8))
    with Controlled(daemon.ctl_command(), "-A", "-e", events, "-G", tree.path) as job:
        tree.run("taskset", "-c", 1, "sh", "-c", f"exec {STEADY} loop 100")
        lines = [line for line in job.stop() if int(line["cpu"]) == 1]
    assert [value(line) for line in lines] == pytest.approx([exact] * 8, rel=0.25)
    assert all(40 < line["pcnt-running"] < 95 for line in lines)
