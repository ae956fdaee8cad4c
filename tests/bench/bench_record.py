"""perfctl record beside perf record: the time to record `true`, and the cost of 20 kHz with call graphs."""

import os
import re
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from bench import interleave, peer_perf, report, wall_ms
from harness import Daemon, cpu_ns
from recordings import SAMPLED

SECONDS = 1.5
LEAN = ["--no-bpf-event", "--no-buildid", "--no-buildid-cache"]


def under_load(daemon: Daemon, command: list[str], folder: Path) -> tuple[float, float, float]:
    """Records a busy process. Returns the recorder's CPU ms, its lost samples, and the slowest GetCounts in ms."""
    with subprocess.Popen([SAMPLED, "burn", "60000"]) as busy, daemon.connect() as connection:
        try:
            daemon_ns, slowest = cpu_ns(daemon.pid), 0.0
            recorder = subprocess.Popen([*command, "-p", str(busy.pid), "--", "sleep", str(SECONDS)], cwd=folder,
                                        stderr=subprocess.DEVNULL)
            while not (ended := os.wait4(recorder.pid, os.WNOHANG))[0]:
                start = time.perf_counter()
                connection.call("GetCounts", cgroups=["/"])
                slowest = max(slowest, time.perf_counter() - start)
                time.sleep(0.05)
            recorder.returncode = ended[1]
            assert recorder.returncode == 0
        finally:
            busy.kill()
    # The daemon answers the same calls during perf's turn, and that share is counted for both.
    cpu_ms = (ended[2].ru_utime + ended[2].ru_stime) * 1000 + (cpu_ns(daemon.pid) - daemon_ns) / 1e6
    script = subprocess.check_output([peer_perf(), "script", "--show-lost-events", "-F", "tid", "-i", "perf.data"],
                                     cwd=folder, text=True)
    lost = re.findall(r"PERF_RECORD_LOST lost (\d+)", script)
    for file in folder.glob("perf.data*"):
        file.unlink()
    return cpu_ms, sum(map(int, lost)), slowest * 1000


def run() -> None:
    with Daemon() as daemon, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        record = ["record", "-o", str(folder / "perf.data")]  # or perf would write to a piped stdout
        peer = [str(peer_perf()), "--buildid-dir", str(folder / "ids"), *record]
        commands = {"ours": daemon.ctl_command(*record), "perf": peer, "lean": [*peer, *LEAN]}

        times = interleave({rival: partial(wall_ms, [*command, "--", "true"]) for rival, command in commands.items()})
        report("record -- true", "ms", times["ours"], times["perf"], "0.5")
        report("record -- true, perf without build ids and BPF events", "ms", times["ours"], times["lean"], "0.5")

        for graph in ("fp", "dwarf"):
            options = ["-e", "cpu-clock", "-F", "20000", "--call-graph", graph]
            rounds = [[under_load(daemon, commands[rival] + options, folder) for rival in ("ours", "lean")]
                      for _ in range(3)]
            ours, lean = ([sorted(values)[len(values) // 2] for values in zip(*runs)] for runs in zip(*rounds))
            title = f"record at 20 kHz, {graph} call graphs, {SECONDS} s"
            report(f"{title}: CPU", "ms", ours[0], lean[0], "1")
            report(f"{title}: lost", "samples", ours[1], lean[1], f"{lean[1]:g}")
            report(f"{title}: slowest GetCounts", "ms", ours[2], target="10")
