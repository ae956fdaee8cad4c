"""How much counting slows a real service: Redis and its benchmark, in two of 1,000 cgroups, on loopback."""

import socket
import subprocess
from functools import partial

from bench import report
from bench.bench_switch import CPU, compare
from bench.rivals import SOFTWARE, grow, perf_counting
from harness import Cgroup, Daemon, wait_for

PINNED = ("taskset", "-c", CPU)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def request_ns(cgroup: Cgroup, port: int, clients: int) -> float:
    done = cgroup.run(*PINNED, "redis-benchmark", "-p", port, "-c", clients, "-n", 20_000, "-t", "get", "--csv",
                      capture_output=True, text=True)
    return 1e9 / float(done.stdout.splitlines()[-1].split('"')[3])


def run() -> None:
    with Cgroup.private() as top:
        leaves, port = grow(top, 1000), free_port()
        server = leaves[0].spawn(*PINNED, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                                 stdout=subprocess.PIPE, text=True)
        with server:
            try:
                wait_for(lambda: server.stdout and "Ready to accept" in server.stdout.readline(), "Redis to start")
                for clients in (1, 50):
                    timer = partial(request_ns, leaves[-1], port, clients)
                    alone = min(timer() for _ in range(5))
                    cost = compare(timer, {"perfd": Daemon,
                                           "perf": partial(perf_counting, top, SOFTWARE, "--bpf-counters")})
                    report(f"slowdown of Redis, sharing one CPU with {clients} client(s)", "%",
                           cost["perfd"] / alone * 100, cost["perf"] / alone * 100)
            finally:
                server.terminate()
