"""perfctl record: build ids, and what perf makes of a recording after an upgrade."""

import shlex
import subprocess

import pytest

from recordings import SAMPLED, Burner, perf, recording, symbols

CLOCK = ("-e", "cpu-clock")


def id_of(*what):
    return subprocess.run(["perf", "buildid-list", *what], capture_output=True, text=True, check=True).stdout.strip()


def listed(data):
    """Pairs of a path and its build id, which is empty if there is none."""
    return {(line[41:], line[:40].strip()) for line in perf("buildid-list", data).splitlines()}


class Program:
    """A copy of the workload, and another build of it, in which burn() and its argument are named "next"."""

    def __init__(self, folder):
        self.path, self.next = folder / "program", folder / "next"
        self.id = id_of("-i", SAMPLED)
        self.next_id = self.id[::-1]
        code = SAMPLED.read_bytes()
        self.path.write_bytes(code)
        self.next.write_bytes(code.replace(bytes.fromhex(self.id), bytes.fromhex(self.next_id))
                              .replace(b"\0burn\0", b"\0next\0").replace(b"\0burn.", b"\0next."))
        self.path.chmod(0o755)
        self.next.chmod(0o755)

    def upgrade(self):
        self.next.replace(self.path)


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # perf's cache may know the workload
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    return Program(tmp_path)


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def check_upgrade(program, files):
    for data in files:
        assert (str(program.path), program.id) in listed(data) and symbols(data)["burn"]
    program.upgrade()
    for data in files:
        report = perf("report", data, "--stdio", "--sort", "dso,sym")
        assert "program" in report and "[.] next" not in report and "[.] burn" not in report


@pytest.mark.parametrize("options", [[], ["--overwrite"], ["--call-graph=dwarf", "-F", 500]])
def test_a_new_process(daemon, data, program, options):
    daemon.ctl("record", *CLOCK, *options, "-o", data, "--", program.path, "burn", 30)
    check_upgrade(program, [data])


def test_a_pipe(daemon, data, program):
    with data.open("wb") as file:
        subprocess.run(daemon.ctl_command("record", *CLOCK, "-o", "-", "--", program.path, "burn", 30), stdout=file,
                       check=True)
    check_upgrade(program, [data])


def test_a_running_process_in_each_switched_file(daemon, data, program):
    with Burner(program.path) as burner:
        with recording(daemon, *CLOCK, "--switch-output", "-p", burner.pid, "-o", data) as running:
            burner.burn(30)
            running.command("snapshot")
            burner.burn(30)
            running.stop()
    files = list(data.parent.glob("perf.data.2*"))
    assert len(files) == 2
    check_upgrade(program, files)


def test_a_process_that_outlived_its_file_has_the_old_id(daemon, data, program):
    with Burner(program.path) as burner:
        program.upgrade()
        with recording(daemon, *CLOCK, "-p", burner.pid, "-o", data) as running:
            burner.burn(30)
            running.stop()
    assert (f"{program.path} (deleted)", program.id) in listed(data)


@pytest.mark.parametrize("replace", ["mv next program", "cp next program", "rm program; cp next program"])
def test_a_file_that_is_replaced_between_two_runs(daemon, data, program, replace):
    """Whether perfd gets to see the first file is a matter of timing. It must not take the second for it."""
    script = f"./program burn 40; {replace}; exec ./program next 40"
    daemon.ctl("record", *CLOCK, "-o", data, "--", "sh", "-c", script, cwd=data.parent)
    found = {pair for pair in listed(data) if pair[0].startswith(str(program.path))}
    second = (str(program.path), program.next_id)
    assert second in found and len(found) == 2
    assert found - {second} <= {(str(program.path), program.id), (f"{program.path} (deleted)", "")}
    lines = [line.split() for line in perf("script", data, "-F", "pid,ip,sym").splitlines()]
    assert len({line[0] for line in lines if line[2] == "next"}) == 1


def test_a_process_in_another_mount_namespace_has_its_own_files_id(daemon, data, program):
    script = f"mount --bind next program && exec {shlex.quote(str(program.path))} serve"
    with recording(daemon, *CLOCK, "-o", data, "--", "unshare", "-m", "sh", "-c", script, cwd=data.parent,
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
        running.process.stdout.readline()
        running.process.stdin.write(b"30\n")
        running.process.stdout.readline()
        running.command("snapshot")
        running.wait()
    assert (str(program.path), program.next_id) in listed(data)


def test_the_kernel_the_vdso_and_libraries(daemon, data):
    daemon.ctl("record", *CLOCK, "-o", data, "--", SAMPLED, "children", 4, 5000)
    assert id_of("-k") in {value for _, value in listed(data)}
    mappings = [line for line in perf("script", data, "--show-mmap-events").splitlines() if "RECORD_MMAP2" in line]
    libc = next(line for line in mappings if "/libc.so" in line)
    assert f"<{id_of('-i', libc.split()[-1])}>" in libc
    assert "<" in next(line for line in mappings if line.endswith("[vdso]"))


def test_a_program_that_is_written_and_ends_while_recording(daemon, data, program):
    script = "cp program fresh; ./fresh burn 30; true"
    daemon.ctl("record", *CLOCK, "-o", data, "--", "sh", "-c", script, cwd=data.parent)
    assert (str(data.with_name("fresh")), program.id) in listed(data)
