"""What every command of perfctl does alike."""

import os
import subprocess

import pytest

from harness import PERFCTL

READERS = ["counts", "top", "report", "context", "status", "list"]
CLIENTS = [*READERS, "pause", "resume", "reload", "stat", "record", "trace", "ftrace", "profile"]


def perfctl(folder, *words):
    return subprocess.run([PERFCTL, "--socket", folder / "absent", *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("command", [*CLIENTS, "decode"])
def test_an_unknown_option_is_wrong_usage(tmp_path, command):
    done = perfctl(tmp_path, command, "--nonsense")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"perfctl {command} --help" in done.stderr


@pytest.mark.parametrize("command", CLIENTS)
def test_a_missing_daemon_is_named_and_no_file_is_left(tmp_path, command):
    workload = ["--", "true"] if command in ("stat", "record", "trace", "ftrace", "profile") else []
    done = perfctl(tmp_path, command, *workload)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"perfd is not running on {tmp_path}/absent" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", READERS)
def test_a_closed_stdout_is_a_failure(daemon, command):
    assert "cannot write the output" in daemon.ctl(command, status=1, preexec_fn=lambda: os.close(1)).stderr


def test_a_closed_stream_stays_closed_for_the_workload(daemon):
    daemon.ctl("stat", "-e", "cs", "--", "sh", "-c", "test ! -e /proc/$$/fd/0", preexec_fn=lambda: os.close(0))


@pytest.mark.parametrize("column", "path throttled memory read written cpu-psi memory-psi io-psi".split())
def test_top_and_context_name_columns_alike(daemon, column):
    daemon.ctl("context", "--sort", column, "--limit", 1, "/")
    daemon.ctl("top", "--sort", column, "--limit", 1, "--delay", "100ms", "/")


@pytest.mark.parametrize("command", ["counts", "top", "report"])
def test_sorting_ignores_letter_case(daemon, command):
    daemon.ctl(command, "--sort", "CPU-Time")


@pytest.mark.parametrize("command", ["stat", "record", "trace", "ftrace -e sched:sched_process_exec", "profile"])
def test_jobs_spell_cgroup_timeout_and_output_alike(daemon, tree, tmp_path, command):
    daemon.ctl(*command.split(), "--cgroup", tree.path, "--timeout", 50, "--output", tmp_path / "out")
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["counts", "context"])
def test_json_refuses_what_only_a_table_can_do(tmp_path, command):
    done = perfctl(tmp_path, command, "--json", "--limit", "1")
    assert done.returncode == 2 and "--limit" in done.stderr
