"""What the tests of events, names and metrics share."""

import ctypes
import json
import os
import subprocess

from harness import make_mounts_private

MS_BIND = 0x1000
NOBODY = 65534
POD_UID = "0f5a1c2e-7b3d-4e6f-8a9b-0c1d2e3f4a5b"


def private_mounts(binds=()):
    """A preexec_fn that enters a mount namespace, and binds each (source, target) there."""
    libc = ctypes.CDLL(None)

    def enter():
        make_mounts_private()
        for source, target in binds:
            assert libc.mount(bytes(source), bytes(target), None, MS_BIND, None) == 0
    return enter


def write_tree(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}\n")


def assert_for_members_only(daemon, method, **parameters):
    request = json.dumps({"method": method, "parameters": parameters}) + "\0"

    def ask(group):
        return subprocess.run(["socat", "-t60", "-", f"UNIX-CONNECT:{daemon.socket}"], input=request, text=True,
                              capture_output=True, user=NOBODY, group=group, extra_groups=[])

    assert list(json.loads(ask(daemon.socket.stat().st_gid).stdout.rstrip("\0"))) == ["parameters"]
    assert "Permission denied" in ask(NOBODY).stderr


def container_id():
    return os.urandom(32).hex()


class Runtimes:
    """The folders of a kubelet and of Docker. None exists until something is written to it."""

    def __init__(self, top):
        self.pods, self.logs, self.docker = top / "log/pods", top / "log/containers", top / "docker/containers"
        self.config = f"[Names]\nPodLogs={self.pods}\nContainerLogs={self.logs}\nDockerContainers={self.docker}\n"

    def add_pod(self, namespace, pod, uid):
        (self.pods / f"{namespace}_{pod}_{uid}").mkdir(parents=True)

    def add_container(self, namespace, pod, container, cid):
        self.logs.mkdir(parents=True, exist_ok=True)
        (self.logs / f"{pod}_{namespace}_{container}-{cid}.log").symlink_to("0.log")

    def add_docker(self, name, cid):
        write_tree(self.docker, {f"{cid}/config.v2.json": json.dumps(
            {"ID": cid, "Config": {"Env": ["PASSWORD=swordfish"], "Name": "wrong"}, "Name": f"/{name}"})})
