"""The configuration's files, and reloading them."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import BUILD, PERFD, SOURCE, VarlinkError, wait_for


def perfd(*arguments):
    return subprocess.run([PERFD, *arguments], capture_output=True, text=True)


def assigned(*arguments):
    done = perfd("--dump-config", *arguments)
    assert done.returncode == 0, done.stderr
    return dict(re.findall(r"^(\w+)=(.*)", done.stdout, re.M))


def events_of(daemon):
    return [event["name"] for event in daemon.call("GetCounts", cgroups=["/"])["events"]]


def test_drop_ins_apply_in_order_and_options_last(tmp_path):
    main, drop_ins = tmp_path / "perfd.conf", tmp_path / "perfd.conf.d"
    main.write_text("[Counting]\nEvents=cpu-time\n[Daemon]\nAdminGroup=root\nStateDirectory=/main")
    drop_ins.mkdir()
    (drop_ins / "20-b.conf").write_text("[Counting]\nEvents=page-faults\n[Daemon]\nStateDirectory=/b")
    (drop_ins / "10-a.conf").write_bytes(b"\xef\xbb\xbf [counting] \r\n\r\n\tEVENTS = cpu-clock \r\n")
    for ignored in ("30-c.conf.dpkg-old", ".#10-a.conf", "10-a.conf~"):
        (drop_ins / ignored).write_text("nonsense")
    expected = {"AdminGroup": "root", "StateDirectory": "/b", "Events": "cpu-time,cpu-clock,page-faults"}
    assert assigned("--config", main) == expected
    assert assigned("--config", main, "--events", "major-faults", "--state-dir", "/option") == {
        **expected, "StateDirectory": "/option", "Events": "major-faults"}


@pytest.mark.parametrize("text, cause", [
    ("[Counting]\n\nEvents=cpu-time,page-fualts", "page-faults"),
    ("[Daemon]\n\nAdminGroup=no-such-group", 'there is no group "no-such-group"'),
    ("[Daemon]\n\nEvents=cycles", "Events belongs under [Counting]"),
    ("[Counting]\n\nCadvisorFile=/no/such.json", "/no/such.json: No such file"),
])
def test_check_config_names_file_line_and_cause(tmp_path, text, cause):
    main, drop_in = tmp_path / "perfd.conf", tmp_path / "perfd.conf.d/x.conf"
    main.touch()
    assert perfd("--config", main, "--check-config").returncode == 0
    drop_in.parent.mkdir()
    drop_in.write_text(text)
    done = perfd("--config", main, "--check-config")
    assert done.returncode == 1
    assert f"{drop_in}:3: " in done.stderr and cause in done.stderr


@pytest.mark.parametrize("line, copies, cause", [
    ("# padding", 110_000, "larger than the limit of 1 MiB"),
    ("Exclude=/a", 4097, ":4098: Exclude: a list holds up to 4096 items"),
    (f"Events=page-faults,{' ' * 1000}cpu-time", 65, ":66: Events: its lines add up to over 65536 bytes"),
], ids=["file", "list", "events"])
def test_limits(tmp_path, line, copies, cause):
    (tmp_path / "perfd.conf").write_text("[Counting]\n" + f"{line}\n" * copies)
    done = perfd("--config", tmp_path / "perfd.conf", "--check-config")
    assert done.returncode == 1 and cause in done.stderr


def test_a_named_file_must_exist_and_wrong_usage_is_2(tmp_path):
    done = perfd("--config", tmp_path / "missing", "--check-config")
    assert done.returncode == 1 and "missing: No such file" in done.stderr
    assert perfd("--no-such-option").returncode == perfd("word").returncode == 2


def test_the_shipped_file_shows_valid_defaults_and_the_manual_has_each_key(tmp_path):
    shipped = BUILD / "etc/perfd.conf"
    assert assigned("--config", shipped) == {}
    keys = re.findall(r"(?:^# .*\.\n)^#(\w+)=", shipped.read_text(), re.M)
    assert len(keys) == len(re.findall(r"^#\w+=", shipped.read_text(), re.M)) > 2, "each key needs its help"
    manual = (BUILD / "docs/man/perfd.conf.5").read_text()
    assert all(f"\n.B {key}=\n" in manual for key in keys)
    (tmp_path / "all.conf").write_text(re.sub(r"^#(?=\w)", "", shipped.read_text(), flags=re.M))
    assert perfd("--config", tmp_path / "all.conf", "--check-config").returncode == 0


def test_the_manuals_example_is_valid(tmp_path):
    example = re.search(r"\.EX\n(.*)\.EE", (SOURCE / "docs/man/perfd.conf.5.in").read_text(), re.S)[1]
    (tmp_path / "example.conf").write_text(example.replace("\\&", "").replace("\\-", "-"))
    assert "Exclude" in assigned("--config", tmp_path / "example.conf")


def test_events_from_a_cadvisor_file(start_daemon, tree, tmp_path):
    faults = {"name": "mine", "type": 1, "config": ["0x2"]}
    (tmp_path / "perf.json").write_text(json.dumps(
        {"core": {"events": ["context-switches", ["page-faults", "mine"]], "custom_events": [faults]}}))
    daemon = start_daemon(config=f"[Counting]\nCadvisorFile={tmp_path}/perf.json")
    assert {"context-switches", "page-faults", "mine"} <= set(events_of(daemon))
    tree.run("true")
    counts = daemon.row(tree)["total"]
    assert counts["mine"] == counts["page-faults"] > 0


def test_a_reload_keeps_counts_and_clients(start_daemon, tree):
    daemon = start_daemon(config="[Counting]\nEvents=cpu-time,page-faults,cpu-clock")
    tree.run("true")
    before = daemon.row(tree)["total"]
    with daemon.connect() as client:
        epoch = client.call("GetCounts", cgroups=["/"])["epoch"]
        daemon.config.write_text("[Counting]\nEvents=minor-faults,page-faults,cpu-time")
        daemon.ctl("reload")
        assert client.call("GetCounts", cgroups=["/"])["epoch"] == epoch
    after = daemon.row(tree)["total"]
    assert set(after) == {"minor-faults", "page-faults", "cpu-time"}
    assert after["page-faults"] == before["page-faults"] > 0 == after["minor-faults"]
    assert after["cpu-time"] >= before["cpu-time"] > 0
    tree.run("true")
    later = daemon.row(tree)["total"]
    assert later["page-faults"] > after["page-faults"] and later["minor-faults"] > 0


def test_a_bad_file_changes_nothing_and_sighup_reloads(start_daemon):
    daemon = start_daemon(config="[Counting]\nEvents=cpu-time")
    daemon.config.write_text("[Counting]\nEvents=cpu-clock\nEvents=page-fualts")
    assert f"{daemon.config}:3: " in daemon.ctl("reload", status=1).stderr
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.log.read_text().count("the running configuration stays") == 2, "the refusal")
    assert events_of(daemon) == ["cpu-time"]

    daemon.config.write_text("[Counting]\nEvents=cpu-clock")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: events_of(daemon) == ["cpu-clock"], "the new events")


def test_overlapping_reloads_are_all_answered_and_a_stop_may_cut_in(start_daemon):
    daemon = start_daemon(config="[Counting]\nEvents=cpu-time")
    with daemon.connect() as first, daemon.connect() as second:
        first.send("io.perfd.Service.Reload")
        with daemon.connect() as impatient:
            impatient.send("io.perfd.Service.Reload")
        draft = daemon.config.with_suffix(".new")
        draft.write_text("[Counting]\nEvents=page-faults")
        draft.rename(daemon.config)
        second.call("io.perfd.Service.Reload")
        assert events_of(daemon) == ["page-faults"]
        first.receive()
        daemon.config.write_text("[Counting]\nEvents=cpu-clock")
        first.send("io.perfd.Service.Reload")
        daemon.stop()


def test_the_admin_group_follows_a_reload(start_daemon):
    daemon = start_daemon()
    daemon.socket.chmod(0o666)
    os.setegid(4242)
    os.seteuid(4242)
    try:
        client = daemon.connect()
    finally:
        os.seteuid(0)
        os.setegid(0)
    with client:
        with pytest.raises(VarlinkError, match="PermissionDenied"):
            client.call("io.perfd.Service.Reload")
        daemon.config.write_text("[Daemon]\nAdminGroup=4242")
        daemon.ctl("reload")
        assert client.call("io.perfd.Service.Reload") == {}
