"""What "make install" leaves, or what is under $PERFD_PREFIX, works outside the build folder."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

import harness
from harness import BUILD, PERFCTL, SOURCE, wait_for


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if "PERFD_PREFIX" in os.environ:
        return Path(os.environ["PERFD_PREFIX"])
    staged = tmp_path_factory.mktemp("staged")
    subprocess.run(["make", "--silent", "-C", BUILD, "install", f"DESTDIR={staged}"], check=True,
                   env={**os.environ, "MAKEFLAGS": ""}, stdout=subprocess.DEVNULL)
    return next(staged.glob("**/bin/perfctl")).parent.parent


def test_it_counts(prefix, monkeypatch, start_daemon, tree):
    monkeypatch.setattr(harness, "PERFD", prefix / "sbin/perfd")
    monkeypatch.setattr(harness, "PERFCTL", prefix / "bin/perfctl")
    daemon = start_daemon(cwd="/")
    tree.run("true")
    [row] = json.loads(daemon.ctl("counts", "--json", tree.path, cwd="/").stdout)["cgroups"]
    assert row["total"]["cpu-time"] > 0
    if "PERFD_PREFIX" in os.environ:
        assert tree.path in daemon.ctl("report", "--since", "-1h", "--by", "cgroup", cwd="/").stdout


def commands_of(perfctl):
    usage = subprocess.check_output([perfctl, "--help"], text=True)
    commands = re.findall(r"^  ([a-z]+)  ", usage.partition("Commands:")[2], re.M)
    assert "reload" in commands
    return commands


def test_each_command_has_a_manual(prefix):
    titles = "".join(page.read_text().partition(".SH NAME\n")[2].partition("\n")[0]
                     for page in (prefix / "share/man/man1").iterdir()).replace("\\-", "-")
    assert [command for command in commands_of(prefix / "bin/perfctl") if f"perfctl-{command}" not in titles] == []
    assert (prefix / "share/man/man5/perfd.conf.5").exists() and (prefix / "share/man/man8/perfd.8").exists()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_offers_each_command_and_option(shell):
    script = {
        "bash": f'. {SOURCE}/etc/bash/perfctl; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _perfctl "$1"; '
                'echo "${COMPREPLY[@]}"',
        "zsh": '_describe() { print -r -- ${${(P)2}%%:*} }; words=("$@") CURRENT=$# PREFIX=$@[-1]; '
               f'. {SOURCE}/etc/zsh/_perfctl',
    }[shell]

    def offered(*words):
        return set(subprocess.check_output([shell, "-fc", script, shell, PERFCTL, *words], text=True).split())

    assert offered("") == set(commands_of(PERFCTL))
    for command in commands_of(PERFCTL):
        usage = subprocess.check_output([PERFCTL, command, "--usage"], text=True)
        assert offered(command, "--") == set(re.findall(r"(?<=\[)--[a-z][\w-]*", usage)), command


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion_at_a_prompt(prefix, tmp_path, shell):
    start, load = {
        "bash": ("bash --norc", f". {prefix}/share/bash-completion/completions/perfctl"),
        "zsh": ("zsh -f", f"fpath+=({prefix}/share/zsh/site-functions); autoload compinit; compinit -uD"),
    }[shell]
    environment = {"PATH": f"{prefix}/bin:{prefix}/sbin:/usr/bin:/bin", "HOME": str(tmp_path)}

    def tmux(*arguments):
        return subprocess.check_output(["tmux", "-S", tmp_path / "tmux", *arguments], text=True, env=environment)

    def expect(keys, text):
        tmux("send-keys", *keys)
        wait_for(lambda: text in tmux("capture-pane", "-p"), text)

    tmux("new-session", "-d", "-x200", f"env PATH={environment['PATH']} {start}")
    try:
        expect([f"{load}; echo $((6 * 7))x", "Enter"], "42x")
        expect(["C-u", "perfctl rel", "Tab"], "perfctl reload")
        expect(["C-u", "perfctl --socket /x stat --for-each-c", "Tab"], "stat --for-each-cgroup")
        expect(["C-u", "perfctl stat -- perfct", "Tab"], "stat -- perfctl")
        expect(["C-u", "perfd --check", "Tab"], "perfd --check-config")
    finally:
        tmux("kill-server")
