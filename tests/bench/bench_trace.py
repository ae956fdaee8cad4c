"""perfctl trace, and ftrace with a tracepoint, beside perf trace."""

import subprocess
from functools import partial

from bench import interleave, peer_perf, report, wall_ms
from bench.rivals import grow
from bench.streams import compare
from harness import Cgroup, Daemon
from tracing import GETPPID, SYSCALLS, Job

CALLS = 200_000


def perf_trace(*options: str) -> list[str]:
    # perf mounts tracefs, and would leave it mounted.
    return ["unshare", "--mount", str(peer_perf()), "trace", *options]


def ns_per_call(*tracer: str) -> float:
    """The CPU time that the calling thread itself spends."""
    done = subprocess.run([*tracer, str(SYSCALLS), "loop", str(CALLS)], capture_output=True, check=True)
    return float(done.stdout)


def summary(daemon: Daemon) -> None:
    costs = interleave({"none": ns_per_call, "ours": partial(ns_per_call, *daemon.ctl_command("trace", "-s")),
                        "perf": partial(ns_per_call, *perf_trace("-s"))})
    report("trace --summary: added to a call", "ns", costs["ours"] - costs["none"], costs["perf"] - costs["none"],
           "0.333")


def streams(daemon: Daemon) -> None:
    loop, files = [str(SYSCALLS), "loop", str(CALLS)], [str(SYSCALLS), "files", str(CALLS // 4)]
    ours, perf = daemon.ctl_command("trace", "-o", "-"), perf_trace("-o", "/dev/stdout")
    compare(daemon, "trace, getppid", ours, perf, loop, b"getppid(", 3)
    compare(daemon, "trace, open to close", ours, perf, files, b"= 64\n", 1)
    compare(daemon, "ftrace, a tracepoint", daemon.ctl_command("ftrace", "-e", GETPPID),
            [*perf, "--no-syscalls", "-e", GETPPID], loop, GETPPID.encode(), 3)


def bystanders(daemon: Daemon) -> None:
    def beside_a_job() -> float:
        with Cgroup.private() as top, Job(daemon, "trace", "--cgroup", top.path) as job:
            cost = ns_per_call()
            job.stop()
        return cost

    def without_perfd() -> float:
        daemon.stop()
        cost = ns_per_call()
        daemon.start()
        return cost

    costs = interleave({"job": beside_a_job, "idle": ns_per_call, "none": without_perfd})
    report("a call after a job has ended, beside no perfd", "ns", costs["idle"], costs["none"], "1")
    report("a call while another cgroup is traced, beside no perfd", "ns", costs["job"], costs["none"])


def whole_jobs(daemon: Daemon, count: int) -> None:
    with Cgroup.private() as top:
        sleepers = [cgroup.spawn("sleep", "600") for cgroup in grow(top, count)[::count // 10]]
        commands = {"trace": daemon.ctl_command("trace", "--cgroup", top.path),
                    "ftrace": daemon.ctl_command("ftrace", "-e", GETPPID, "--cgroup", top.path),
                    "perf": perf_trace("-a", "-G", top.path[1:])}
        times = interleave({name: partial(wall_ms, [*command, "--", "true"]) for name, command in commands.items()}, 3)
    for sleeper in sleepers:
        sleeper.wait()
    for name in "trace", "ftrace":
        report(f"{name} --cgroup -- true, {count:,} cgroups", "ms", times[name], times["perf"])


def run() -> None:
    with Daemon() as daemon:
        summary(daemon)
        streams(daemon)
        bystanders(daemon)
        for count in 10, 1000, 10_000:
            whole_jobs(daemon, count)
