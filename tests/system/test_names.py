"""Units, containers, pods and namespaces: from a cgroup's path, and from the runtimes' folders."""

import json
import shutil

import pytest

from fleet import POD_UID, Runtimes, container_id
from harness import VarlinkError, wait_for

NAMES = ("unit", "slice", "containerId", "container", "podUid", "pod", "namespace")
CID, OUTER, STATIC_UID = container_id(), container_id(), "c0ffee" * 5 + "00"
POD = f"pod{POD_UID.replace('-', '_')}"
IN_POD = {"containerId": CID, "podUid": POD_UID}


def names_of(daemon, cgroup):
    rows = daemon.call("GetCounts", cgroups=[cgroup.path], names=True)["cgroups"]
    row, = (row for row in rows if cgroup.id in (row["id"], row.get("formerId")))
    return {name: row[name] for name in NAMES if name in row}


def await_name(daemon, cgroup, name):
    wait_for(lambda: name in names_of(daemon, cgroup), f"its {name}")
    return names_of(daemon, cgroup)


@pytest.fixture
def runtimes(tmp_path):
    return Runtimes(tmp_path)


@pytest.mark.parametrize("path, names", [
    ("plain/folder", {}),
    ("init.scope", {"unit": "init.scope", "slice": "-.slice"}),
    ("a.slice/a-b.slice", {"slice": "a-b.slice"}),
    (r"system.slice/a\x2db.service/worker", {"unit": r"a\x2db.service", "slice": "system.slice"}),
    ("system.slice/_cpu.service", {"unit": "cpu.service", "slice": "system.slice"}),
    ("user.slice/user@1.service/app.slice/x.service", {"unit": "user@1.service", "slice": "user.slice"}),
    *((f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-{POD}.slice/{runtime}-{CID}.scope",
       IN_POD | {"unit": f"{runtime}-{CID}.scope", "slice": f"kubepods-burstable-{POD}.slice"})
      for runtime in ("cri-containerd", "crio", "docker")),
    (f"kubepods/besteffort/pod{POD_UID}/{CID}/below", IN_POD),
    (f"kubepods/pod{POD_UID}/crio-{CID}", IN_POD),
    (f"kubepods/pod{POD_UID}/crio-conmon-{CID}", {"podUid": POD_UID}),
    (f"kubepods/pod{STATIC_UID}/{CID}", {"containerId": CID, "podUid": STATIC_UID}),
    (f"system.slice/containerd.service/kubepods-burstable-{POD}.slice:cri-containerd:{CID}",
     IN_POD | {"unit": "containerd.service", "slice": "system.slice"}),
    (f"docker/{CID}", {"containerId": CID}),
    (f"docker/{OUTER}/kubepods/pod{POD_UID}", {"podUid": POD_UID}),
    (f"docker/{OUTER}/kubepods/pod{POD_UID}/{CID}", IN_POD),
    (f"libpod_parent/libpod-{CID}", {"containerId": CID}),
    (f"user@1.service/user.slice/libpod-{CID}.scope/container",
     {"containerId": CID, "unit": "user@1.service", "slice": "-.slice"}),
    (f"machine.slice/libpod-conmon-{CID}.scope", {"unit": f"libpod-conmon-{CID}.scope", "slice": "machine.slice"}),
    (f"docker/{CID[1:]}", {}), (f"docker/0{CID}", {}), (f"tripod{POD_UID}", {}),
], ids=lambda value: value.replace(CID, "CID").replace(OUTER, "OUTER") if isinstance(value, str) else "")
def test_a_path_gives_its_names(daemon, tree, path, names):
    assert names_of(daemon, tree.child(path)) == names


def test_names_come_from_disk_and_secrets_do_not(start_daemon, tree, runtimes):
    runtimes.add_pod("kube-system", "etcd-node1", STATIC_UID)
    runtimes.add_container("kube-system", "etcd-node1", "etcd-main", CID)
    runtimes.add_docker('my "db"', OUTER)
    (runtimes.pods / "lost+found").mkdir()
    daemon = start_daemon(config=runtimes.config)
    pod = {"podUid": STATIC_UID, "pod": "etcd-node1", "namespace": "kube-system"}
    assert names_of(daemon, tree.child(f"pod{STATIC_UID}")) == pod
    etcd = tree.child(f"pod{STATIC_UID}/{CID}")
    assert names_of(daemon, etcd) == pod | {"containerId": CID, "container": "etcd-main"}
    assert names_of(daemon, tree.child(f"docker/{OUTER}")) == {"containerId": OUTER, "container": 'my "db"'}
    assert "swordfish" not in json.dumps(daemon.call("GetCounts", names=True)) + daemon.log.read_text()


def test_late_names_are_picked_up_also_from_folders_that_were_missing(start_daemon, tree, runtimes):
    daemon = start_daemon(config=runtimes.config)
    app, database = tree.child(f"pod{POD_UID}/{CID}"), tree.child(f"docker/{OUTER}")
    assert names_of(daemon, app) == IN_POD
    (runtimes.docker / OUTER).mkdir(parents=True)
    runtimes.add_pod("shop", "web", POD_UID)
    assert await_name(daemon, app, "pod") == IN_POD | {"pod": "web", "namespace": "shop"}
    runtimes.add_docker("db", OUTER)
    assert await_name(daemon, database, "container")["container"] == "db"
    app.remove()
    runtimes.add_container("shop", "web", "app", CID)
    assert await_name(daemon, app, "container")["container"] == "app"


def test_names_outlive_their_files_and_their_cgroup(start_daemon, tree, runtimes):
    runtimes.add_pod("shop", "web", POD_UID)
    daemon = start_daemon(config=runtimes.config)
    pod = tree.child(f"pod{POD_UID}")
    pod.remove()
    shutil.rmtree(runtimes.pods)
    runtimes.add_pod("shop", "next", STATIC_UID)
    await_name(daemon, tree.child(f"pod{STATIC_UID}"), "pod")
    assert names_of(daemon, pod)["pod"] == "web"


def test_a_reload_changes_the_folders_and_a_bad_one_is_reported(start_daemon, tree, runtimes):
    daemon = start_daemon(config="[Names]\nPodLogs=/dev/null\nContainerLogs=\nDockerContainers=\n")
    assert "cannot list /dev/null" in daemon.log.read_text()
    daemon.config.write_text("[Names]\nPodLogs=log/pods\n")
    assert "absolute" in daemon.ctl("reload", status=1).stderr
    runtimes.add_pod("shop", "web", POD_UID)
    daemon.config.write_text(runtimes.config)
    daemon.ctl("reload")
    assert await_name(daemon, tree.child(f"pod{POD_UID}"), "pod")["pod"] == "web"


def test_filters_take_names(start_daemon, tree, runtimes):
    runtimes.add_pod("shop", "web-1", POD_UID)
    runtimes.add_pod("bank", "web-2", STATIC_UID)
    runtimes.add_container("shop", "web-1", "app", CID)
    daemon = start_daemon(config=f"{runtimes.config}[Counting]\nInclude={tree.path}\n")
    nginx, escaped = "system.slice/nginx.service", r"system.slice/a\x2d[b].service"
    shop, app, bank = f"pod{POD_UID}", f"pod{POD_UID}/{CID}", f"pod{STATIC_UID}"
    for path in (f"{nginx}/worker", escaped, app, bank):
        tree.child(path)
    for arguments, paths in {
        "nginx.service": {nginx, f"{nginx}/worker"},
        "--unit nginx": {nginx, f"{nginx}/worker"},
        "--unit system.slice": {"system.slice", nginx, f"{nginx}/worker", escaped},
        r"a\x2d[b].service": {escaped},
        "*/nginx.service/": {nginx},
        "--pod web-1": {shop, app},
        "--pod web-*": {shop, app, bank},
        f"--pod {STATIC_UID}": {bank},
        "--namespace bank": {bank},
        "--namespace bank --namespace shop": {shop, app, bank},
        "--namespace shop --pod web-2": set(),
        "app": {app},
        f"--container {CID[:12]}": {app},
    }.items():
        rows = json.loads(daemon.ctl("counts", "--json", *arguments.split()).stdout)["cgroups"]
        assert {row["path"].removeprefix(f"{tree.path}/") for row in rows} == paths, arguments


@pytest.mark.parametrize("pods, words", [(["a"] * 1025, "at most 1024 patterns"), (["a" * 4097], "4096 bytes")])
def test_a_filter_has_limits(daemon, pods, words):
    with pytest.raises(VarlinkError, match=words):
        daemon.call("GetCounts", pods=pods)
