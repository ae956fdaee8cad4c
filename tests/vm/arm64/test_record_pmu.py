"""perfctl record on a PMU with seven counters."""

import pytest

from recordings import SAMPLED, perf, thread_counts


@pytest.mark.parametrize("graph", ["fp", "dwarf"])
def test_cycles_are_the_default_and_have_call_graphs(daemon, tmp_path, graph):
    data = tmp_path / "perf.data"
    daemon.ctl("record", "-F", 100, "--call-graph", graph, "-o", data, SAMPLED, "burn", 400)
    assert perf("evlist", data).startswith("cycles")
    stacks = [stack.split()[1::2] for stack in perf("script", data, "--no-inline", "-F", "ip,sym").split("\n\n")]
    assert ["burn", "outer", "main"] in [stack[:3] for stack in stacks]


def test_groups_that_take_turns_report_only_what_was_scheduled(daemon, tmp_path):
    data = tmp_path / "perf.data"
    groups = [[f"{name}{i}" for i in range(4)] for name in "ab"]
    events = ",".join("{%s}" % ",".join(f"cycles/name={name}/" for name in group) for group in groups)
    daemon.ctl("record", "-s", "-c", 10**8, "-e", events, "-o", data, "taskset", "-c", 0, SAMPLED, "children", 12, 2000)

    threads = thread_counts(data)
    assert len(threads) == 13
    for counts in threads.values():
        assert counts["a0"][1] >= 0.9 * (counts["a0"][2] + counts["b0"][2])
        for group in groups:
            assert len({tuple(counts[name][1:]) for name in group}) == 1
            # QEMU counts a cycle for each nanosecond.
            assert all(counts[name][0] == pytest.approx(counts[name][2], rel=0.25, abs=2e6) for name in group)
    running = [sum(counts[group[0]][2] for counts in threads.values()) for group in groups]
    assert 0.2 < running[0] / sum(running) < 0.8


def test_a_group_that_is_too_large_is_refused(daemon, tmp_path):
    events = "{%s}" % ",".join(["cycles"] * 9)
    assert "too large" in daemon.ctl("record", "-e", events, "-o", tmp_path / "perf.data", "true", status=1).stderr
