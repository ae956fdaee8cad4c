"""Every command, method and endpoint, in trees of several sizes and shapes. A figure is the ms of CPU that perfd and
perfctl take together; the least and the most over the shapes are shown."""

import resource
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from bench.rivals import SHAPES, grow, work_in_each
from harness import Cgroup, Daemon, Json, cpu_ns
from scraping import LISTEN, address_of, fetch

SIZES = (10, 1000, 10_000)
UNIT = "shapes.service"
COMMANDS = [
    "counts", "counts --tree", "counts --json", "counts --json --names", f"counts {UNIT}", "top --delay 100ms",
    "top --delay 100ms --limit 0", "report", "report --by unit --csv", "context", f"context {UNIT}", "status", "list",
    "pause", "resume", "reload", "stat -- true", f"stat -G {UNIT} -- true", "stat --for-each-cgroup .* -- true",
    "stat -A --for-each-cgroup .* -- true", "record -- true", f"trace --summary --cgroup {UNIT} -- true",
    f"ftrace -e sched:sched_process_exit --cgroup {UNIT} --timeout 1", f"profile -d 1ms {UNIT}",
    f"profile --since 1m {UNIT}"]
METHODS: dict[str, Json] = {
    "GetCounts": {}, "GetStatus": {}, "io.perfd.History.GetReport": {}, "io.perfd.Context.Get": {},
    "io.perfd.Events.Resolve": {"events": "cs"}, "io.perfd.Jobs.List": {}, "org.varlink.service.GetInfo": {}}
ENDPOINTS = [("/metrics", "identity"), ("/metrics", "gzip"), ("/debug/pprof/profile?seconds=1", "gzip")]


def cost_ms(daemon: Daemon, action: Callable[[], object]) -> float:
    def used_ms() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (children.ru_utime + children.ru_stime) * 1e3 + cpu_ns(daemon.pid) / 1e6

    before = used_ms()
    action()
    return used_ms() - before


def actions(daemon: Daemon, folder: str) -> Iterator[tuple[str, int, Callable[[], object]]]:
    """Each one's name, and how often to take it."""
    for command in COMMANDS:
        yield f"perfctl {command}", 3, partial(subprocess.run, daemon.ctl_command(*command.split()), cwd=folder,
                                               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    for method, parameters in METHODS.items():
        yield method, 3, partial(daemon.call, method, **parameters)
    for path, coding in ENDPOINTS:
        yield f"GET {path}, {coding}", 1 if "seconds" in path else 3, partial(fetch, address_of(daemon), path,
                                                                              Accept_Encoding=coding)


def measure(shape: str, count: int) -> dict[str, float]:
    with Cgroup.private() as top, tempfile.TemporaryDirectory() as folder:
        leaves = [top.child(f"system.slice/{UNIT}"), *grow(top, count, shape)]
        with Daemon(*LISTEN, config=f"[Profile]\nCgroups={leaves[0].path}\nServeHttp=yes\n") as daemon:
            work_in_each(leaves)
            return {name: statistics.median(cost_ms(daemon, action) for _ in range(rounds))
                    for name, rounds, action in actions(daemon, folder)}


def run() -> None:
    costs: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for shape in SHAPES:
        for count in SIZES:
            for name, cost in measure(shape, count).items():
                costs[name][count].append(cost)
    print(" " * 72 + "".join(f"{count:>17,}" for count in SIZES), " dearest")
    for name, by_size in costs.items():
        ranges = [f"{min(each):.1f}-{max(each):.1f}" for each in by_size.values()]
        print(f"{name[:72]:<72}" + "".join(f"{text:>17}" for text in ranges), "",
              max(zip(by_size[SIZES[-1]], SHAPES))[1], flush=True)
