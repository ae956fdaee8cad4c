"""The faults. Each checks that it really happened."""

import errno
import os
import resource
import signal
import time

from harness import cpu_ns, wait_for
from system.counting import STEPS, stepping


def status(scene):
    return scene.daemon.call("GetStatus")


def churn(scene, count):
    home = scene.tree.child("churn")
    home.run("nice", STEPS, "visit", 10, "churn", count, cwd=home.folder)


def kill(scene):
    epoch = status(scene)["epoch"]
    for _ in range(3):
        with stepping(scene.tree, "churn", 2000, cwd=scene.tree.child("churn").folder) as churner:
            time.sleep(0.05)
            scene.daemon.kill()
            churner.wait()
        churn(scene, 100)
        scene.daemon.start()
    assert status(scene)["adopted"] and status(scene)["epoch"] == epoch


def overflow(scene):
    before = status(scene)
    os.kill(scene.daemon.pid, signal.SIGSTOP)
    try:
        churn(scene, before["maxCgroups"])
    finally:
        os.kill(scene.daemon.pid, signal.SIGCONT)
    assert status(scene)["lostNotices"] > before["lostNotices"]


def no_fds(scene):
    daemon = scene.daemon
    limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with daemon.connect() as waiting:
        wait_for(lambda: "cannot accept" in daemon.log.read_text(), "accept to fail")
        churn(scene, 1000)
        start, before = time.monotonic_ns(), cpu_ns(daemon.pid)
        time.sleep(max(5 * scene.scale, 0.5))
        assert cpu_ns(daemon.pid) - before < (time.monotonic_ns() - start) / 2 or not scene.timed, "it spins"
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        assert waiting.call("GetStatus")


def full_disk(scene):
    def error():
        return status(scene)["features"]["history"].get("problem")

    filler = scene.daemon.state / "filler"

    def fill():
        with filler.open("ab", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as failure:
                assert failure.errno == errno.ENOSPC
        churn(scene, 100)
        return error()

    wait_for(fill, "the history to report the full disk")
    filler.unlink()
    wait_for(lambda: not error(), "writing to resume")


def scarce_memory(scene):
    def is_refused():
        scene.daemon.is_running()
        try:
            return not status(scene)
        except Exception:
            return True

    with scene.scarcity.open("r+b", buffering=0) as file:
        for one_in in (250, 50, 10):
            os.pwrite(file.fileno(), bytes([one_in]), 0)
            churn(scene, 1000)
            time.sleep(max(10 * scene.scale, 0.5))
        wait_for(is_refused, "an allocation to fail")
        os.pwrite(file.fileno(), b"\0", 0)


def too_many_cgroups(scene):
    with scene.tree.child("crowd") as crowd:
        for i in range(status(scene)["maxCgroups"]):
            os.mkdir(crowd.folder / str(i))
        crowd.child("late").run(STEPS, "spin", 100)
        assert status(scene)["untrackedCgroups"] > 0
        wait_for(lambda: status(scene)["removedCgroups"] == 0, "removed cgroups to give way")
    wait_for(lambda: status(scene)["untrackedCgroups"] == 0, "the rest to be tracked again")


# The kill comes first, so that what the others leak is still there at the end.
FAULTS = [kill, overflow, no_fds, full_disk, scarce_memory, too_many_cgroups]
