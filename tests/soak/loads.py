"""The loads. Each runs in a process of its own until it is told to stop, and fails on any wrong answer."""

import asyncio
import contextlib
import gzip
import http.client
import json
import multiprocessing
import os
import random
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

from harness import VarlinkError
from soak.supervisor import MEMBER
from system.counting import STEPS, Auditor


class Scene:
    """What the loads share with the process that directs them."""

    def __init__(self, daemon, tree, leaves, config, scarcity, scale):
        self.daemon, self.tree, self.leaves, self.config = daemon, tree, leaves, config
        self.scarcity, self.scale = scarcity, scale
        # A sanitizer slows the daemon and holds on to freed memory. It looks for leaks by itself, at the exit.
        self.sanitized = "san.so" in Path(f"/proc/{daemon.pid}/maps").read_text()
        self.timed = scale == 1 and not self.sanitized
        self.stopping = multiprocessing.Event()
        self.faults = multiprocessing.RawValue("i")  # odd during a fault
        self.latencies = multiprocessing.Queue()
        self.auditor = Auditor()

    @contextlib.contextmanager
    def fault(self):
        self.faults.value += 1
        yield
        self.faults.value += 1

    @contextlib.contextmanager
    def excused_by_faults(self):
        """During a fault a request may be refused or cut off. What does arrive must still be right."""
        before = self.faults.value
        try:
            yield
        except (OSError, EOFError, VarlinkError, http.client.IncompleteRead):
            if before % 2 == 0 and self.faults.value == before:
                raise

    def repeat(self, pause):
        while not self.stopping.wait(pause):
            yield

    def small_query(self):
        return {"cgroups": [random.choice(self.leaves).path]}

    def scrape(self):
        if not (address := (self.daemon.call("GetStatus")["features"].get("http") or {}).get("listen")):
            raise OSError("the status has no address")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.addheaders = [("Accept-Encoding", "gzip")]
        with opener.open(f"http://{address}/metrics", timeout=120) as reply:
            return gzip.decompress(reply.read()).decode().splitlines()

    def audit(self):
        self.auditor.check(self.daemon.call("GetCounts", events=["cpu-time", "page-faults"]))


def audit(scene):
    for _ in scene.repeat(0.5):
        with scene.excused_by_faults():
            scene.audit()


def probe(scene):
    """Root's small queries are the dearest, since each takes a fresh snapshot."""
    times = []
    for _ in scene.repeat(0.02):
        query, faults, start = scene.small_query(), scene.faults.value, time.monotonic()
        with scene.excused_by_faults():
            rows = scene.daemon.call("GetCounts", **query)["cgroups"]
            assert [row["path"] for row in rows] == query["cgroups"]
            if faults == scene.faults.value and faults % 2 == 0:
                times.append(time.monotonic() - start)
    scene.latencies.put(times)


def work(scene):
    for _ in scene.repeat(0.1):
        stops = random.sample(scene.leaves, 20)
        scene.tree.run(STEPS, *[word for stop in stops for word in ("join", stop.folder, "spin", 1, "touch", 10)])


def scrape(scene):
    seen = {}
    for _ in scene.repeat(scene.period):
        with scene.excused_by_faults():
            lines = scene.scrape()
            now = {series: float(value) for series, _, value in (line.rpartition(" ") for line in lines)
                   if "cpu-time" in series and "/live/" in series}
            assert now and all(value >= seen.get(series, 0) for series, value in now.items())
            seen = now


def run_jobs(scene):
    home = scene.tree.child("jobs")
    jobs = [["stat"], ["stat", "-I", 20, "--for-each-cgroup", f"{home.path}.*"], ["record", "-g", "-o", "-"],
            ["trace"], ["trace", "--summary"], ["ftrace", "-e", "sched:sched_switch"], ["profile"], ["report"]]
    for _ in scene.repeat(0.05):
        jobs.append(job := jobs.pop(0))
        workload = [] if job == ["report"] else ["--", STEPS, "nap", 500, "spin", 50]
        with scene.excused_by_faults(), home.spawn(*scene.daemon.ctl_command(*job, *workload), stdin=subprocess.DEVNULL,
                                                   stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as client:
            if ending := random.choice([0, signal.SIGINT, signal.SIGKILL]):
                time.sleep(random.uniform(0, 0.3))
                client.send_signal(ending)
            errors = client.communicate(timeout=120)[1]
            if not ending and client.returncode != 0:
                raise OSError(f"{job}: {errors[-500:]}")


def reload(scene):
    for _ in scene.repeat(scene.period):
        extra = random.choice(["", ",alignment-faults", ",runqueue-wait,emulation-faults"])
        draft = scene.daemon.config.with_suffix(".new")
        draft.write_text(f"{scene.config}Events=default{extra}\n")
        draft.rename(scene.daemon.config)
        with scene.excused_by_faults():
            scene.daemon.call("io.perfd.Service.Reload")


async def receive(reader):
    reply = json.loads((await reader.readuntil(b"\0"))[:-1])
    if "error" in reply:
        raise VarlinkError(reply)
    return reply["parameters"]


def send(writer, method, parameters, **flags):
    writer.write(json.dumps({"method": f"io.perfd.{method}", "parameters": parameters, **flags}).encode() + b"\0")


async def poll(scene, reader, writer):
    while True:
        send(writer, "GetCounts", query := scene.small_query())
        assert [row["path"] for row in (await receive(reader))["cgroups"]] == query["cgroups"]
        await asyncio.sleep(random.uniform(1, 3))


async def watch(scene, reader, writer):
    send(writer, "WatchCounts", {"cgroups": [scene.tree.path], "intervalMs": 1000}, more=True)
    total = 0
    while True:
        [row] = (await receive(reader))["cgroups"]
        assert total <= (total := row["total"]["cpu-time"])


async def stall(scene, reader, writer):
    writer.transport.pause_reading()
    send(writer, "GetCounts", {}, more=True)
    await asyncio.sleep(random.uniform(2, 10))


async def vanish(scene, reader, writer):
    send(writer, "GetCounts", {})
    await reader.readexactly(100)


async def client(scene, habit):
    while True:
        await asyncio.sleep(random.uniform(0, 3))
        with scene.excused_by_faults():
            reader, writer = await asyncio.open_unix_connection(scene.daemon.socket)
            with contextlib.closing(writer):
                await habit(scene, reader, writer)


def clients(scene, uid=MEMBER):
    """Half of them. With all, and those that have just left, one user would pass its limit on connections."""
    async def run():
        habits = [stall, vanish, watch, *[poll] * 7] * max(int(25 * scene.scale), 3)
        tasks = [asyncio.create_task(client(scene, habit)) for habit in habits]
        while not scene.stopping.is_set():
            for failed in (await asyncio.wait(tasks, timeout=0.1, return_when=asyncio.FIRST_EXCEPTION))[0]:
                failed.result()

    os.setgid(MEMBER)
    os.setuid(uid)
    asyncio.run(run())


def more_clients(scene):
    clients(scene, MEMBER - 1)


def run_nicely(load, scene):
    """The daemon stands for one on a large host, where the loads would not have to share its CPU."""
    os.nice(0 if load is probe else 10)
    load(scene)


@contextlib.contextmanager
def under_load(scene, period=1):
    """Scrapes and reloads come every `period` seconds. The list gets the times of the small queries at the end."""
    scene.period = period
    loads = [multiprocessing.Process(target=run_nicely, args=(load, scene), name=load.__name__, daemon=True)
             for load in (audit, probe, work, scrape, run_jobs, reload, clients, more_clients)]
    scene.stopping.clear()
    for load in loads:
        load.start()
    try:
        yield (times := [])
        scene.stopping.set()
        if loads[1].exitcode in (None, 0):
            times += scene.latencies.get(timeout=180)
        for load in loads:
            load.join(180)
            assert load.exitcode == 0, f"the load {load.name} failed"
    finally:
        for load in loads:
            load.kill()
