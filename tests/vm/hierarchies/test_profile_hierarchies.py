"""Profiles go by the hierarchy that is counted, which on v1 is not perf's own."""

from harness import wait_for
from profiling import CHAINS, inside, profile


def test_on_demand_and_continuous(service, tree):
    service.configure(f"[Profile]\nCgroups={tree.path}/*.service\nFrequency=99\n")
    wait_for(lambda: service.call("GetStatus")["features"]["profile"]["sampling"], "sampling to begin")
    unit = tree.child("web.service")
    script = f"{inside(unit.child('a'), CHAINS, 'aligned', 0.3)}; {inside(tree, CHAINS, 'signals', 0.3)}"
    for stacks in (profile(service, unit.path, "--", "sh", "-ec", script), profile(service, "--since", "1h")):
        assert stacks.weight("_start", "main", "aligned", "burn") > 0 == stacks.weight("signals")
