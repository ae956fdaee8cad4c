"""perfctl record: files, pipes, snapshots, and what goes wrong with them."""

import os
import signal
import subprocess

import pytest

from harness import VarlinkError, wait_for
from recordings import SAMPLED, Burner, perf, recording, reported, samples, symbols

CLOCK = ("-e", "cpu-clock")
FLOOD = ("-e", "page-faults", "-c", "1")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def dumps(data):
    return sorted(data.parent.glob("perf.data.2*"))


def has_no_jobs(daemon):
    return not daemon.call("io.perfd.Jobs.List")["jobs"]


def test_an_existing_file_is_kept_as_old_but_only_by_a_job_that_starts(daemon, data):
    old = data.with_name("perf.data.old")
    data.write_text("newer")
    old.write_text("older")
    daemon.ctl("record", "-e", "no-such-event", "-o", data, "--", "true", status=1)
    assert (data.read_text(), old.read_text()) == ("newer", "older")
    daemon.ctl("record", "-o", data, "--", "true")
    assert old.read_text() == "newer" and "dummy" in perf("evlist", data)
    assert sorted(data.parent.iterdir()) == [data, old]


def test_a_pipe_carries_the_recording_and_not_the_workloads_output(daemon):
    command = daemon.ctl_command("record", *CLOCK, "-g", "-o", "-", "--", "sh", "-c", f"echo hello; {SAMPLED} burn 40")
    done = subprocess.run(command, capture_output=True, check=True)
    report = subprocess.run(["perf", "report", "-i", "-", "--stdio"], input=done.stdout, capture_output=True)
    assert b"[.] burn" in report.stdout and b"cpu-clock" in report.stdout and b"hello" in done.stderr


def test_a_stalled_pipe_loses_counted_samples_and_holds_nobody_up(daemon, data):
    script = f"{SAMPLED} children 4 15000 && touch {data}.done"
    with recording(daemon, *FLOOD, "-m", 8, "-o", "-", "--", "sh", "-c", script, stdout=subprocess.PIPE) as running:
        wait_for(data.with_name("perf.data.done").exists, "the workload")
        assert daemon.call("GetCounts")["cgroups"]
        data.write_bytes(running.process.stdout.read())
        stderr = running.wait()
    lost = reported(stderr, r"lost (\d+) samples")
    assert 60000 <= reported(stderr) + lost < 61000 and lost > 0
    assert "Total Lost Samples: 0\n" not in perf("report", data, "--stdio")


@pytest.mark.parametrize("ending", ["client", "daemon", "reader"])
def test_a_stalled_pipe_does_not_keep_a_job(start_daemon, data, ending):
    daemon = start_daemon()
    script = f"{SAMPLED} children 2 20000 && touch {data}.done"
    reader, writer = os.pipe()
    with open(reader) as pipe, open(writer, "w") as kept:
        with recording(daemon, *FLOOD, "-o", "-", "--", "sh", "-c", script, stdout=kept) as running:
            wait_for(data.with_name("perf.data.done").exists, "the workload")
            if ending == "daemon":
                daemon.stop()
            elif ending == "reader":
                pipe.close()
                assert "Broken pipe" in running.wait(1)
        if ending != "daemon":
            wait_for(lambda: has_no_jobs(daemon), "the job to end")
        assert os.get_blocking(writer)


def test_a_killed_client_leaves_all_samples(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "-p", burner.pid, "-o", data) as running:
        burner.burn(30)
        running.process.kill()
        wait_for(lambda: has_no_jobs(daemon), "the job to end")
    assert symbols(data)["burn"] > 5


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_the_daemons_end_leaves_a_readable_file(start_daemon, data, how):
    daemon = start_daemon()
    with Burner() as burner, recording(daemon, *CLOCK, "-p", burner.pid, "-o", data) as running:
        burner.burn(30)
        if how == "kill":
            running.command("snapshot")
        getattr(daemon, how)()
        running.wait(1)
    assert symbols(data)["burn"] > 5


@pytest.mark.parametrize("output", ["-o disk/perf.data", "-o - >disk/perf.data"])
def test_a_full_disk_leaves_a_readable_file(daemon, data, output):
    (data.parent / "disk").mkdir()
    record = " ".join(daemon.ctl_command("record", *FLOOD, "-e", "sched:sched_process_exec"))
    script = (f"mount -t tmpfs -o size=200k none disk; {record} {output} -- {SAMPLED} children 1 20000; "
              "echo $?; cp disk/perf.data .")
    done = subprocess.run(["unshare", "-m", "sh", "-c", script], cwd=data.parent, capture_output=True, text=True)
    assert "No space left on device" in done.stderr and done.stdout != "0\n"
    events = [event for event, in samples(data, "event")]
    assert len(events) == reported(done.stderr) > 2000


def test_overwrite_keeps_the_newest_samples_and_writes_each_once(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "--overwrite", "-m", "4K", "-p", burner.pid, "-o", data) as job:
        burner.burn(60)
        assert samples(data, "time") == []
        job.command("snapshot")
        first = samples(data, "time")
        job.command("snapshot")
        burner.burn(60)
        job.stop()
    times = samples(data, "time")
    room = os.sysconf("SC_PAGE_SIZE") // 48 * os.cpu_count()
    assert 0 < len(first) <= room and len(first) < len(times) <= 2 * room + 10
    assert times[:len(first)] == first and len({time for time, in times}) == len(times)
    assert symbols(data).most_common(1)[0][0] == "burn"


def test_overwrite_has_symbols_for_a_process_that_has_gone(daemon, data):
    daemon.ctl("record", *CLOCK, "--overwrite", "-m", 2, "-o", data, "--", "sh", "-c", f"{SAMPLED} burn 100; true")
    assert symbols(data).most_common(1)[0][0] == "burn"


@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_each_snapshot_makes_a_file_that_knows_the_workloads_children(daemon, data, options):
    with recording(daemon, *CLOCK, *options, "--switch-output", "-o", data, "--", "sh", "-c", f"{SAMPLED} serve; true",
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as running:
        def burn():
            running.process.stdin.write(b"20\n")
            running.process.stdout.readline()

        running.process.stdout.readline()
        burn()
        running.command("snapshot")
        assert len(dumps(data)) == 1
        burn()
        running.process.send_signal(signal.SIGUSR2)
        wait_for(lambda: len(dumps(data)) == 2 and data.exists() and data.stat().st_size, "the second file")
        running.command("ping")
        burn()
        stderr = running.wait()
    assert not data.exists() and stderr.count("Dump") == 3
    found = [symbols(path) for path in dumps(data)]
    assert [file.most_common(1)[0][0] for file in found] == ["burn"] * 3
    assert sum(file.total() for file in found) == reported(stderr)


def test_switching_by_size_loses_no_sample(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "--switch-output=8K", "-p", burner.pid, "-o", data) as running:
        wait_for(lambda: burner.burn(20) or len(dumps(data)) >= 2, "two files")
        stderr = running.stop()
    assert all(path.stat().st_size > 8192 for path in dumps(data)[:-1])
    assert sum(len(samples(path, "tid")) for path in dumps(data)) == reported(stderr)


def test_switching_by_time_keeps_the_newest_files(daemon, data):
    with Burner() as burner, recording(daemon, *CLOCK, "--switch-output=20ms", "--switch-max-files=2", "-p", burner.pid,
                                       "-o", data) as running:
        seen = set()
        wait_for(lambda: seen.update(dumps(data)) or len(seen) >= 4, "four files")
        stderr = running.stop()
    announced = [line.split()[-2] for line in stderr.splitlines() if "Dump" in line]
    assert sorted(map(str, data.parent.iterdir())) == announced[-2:]
    assert all("cpu-clock" in perf("evlist", path) for path in dumps(data))


def test_a_workload_that_cannot_run_fails(daemon, data):
    assert "no-such-program" in daemon.ctl("record", "-o", data, "--", "no-such-program", status=127).stderr


@pytest.mark.parametrize("method, parameters, mode, message", [
    ("Run", {"outputFd": 0}, "r", "not open for writing"),
    ("Run", {"outputFd": 0}, "a", "appends"),
    ("Run", {"outputFd": 5}, "w", "outputFd"),
    ("Run", {"outputFd": 0, "period": -1}, "w", "period"),
    ("SwitchFile", {"outputFd": 0, "recording": 99999}, "w", "no such recording"),
])
def test_the_socket_refuses_bad_requests(daemon, data, method, parameters, mode, message):
    data.touch()
    job = {"job": {"tasks": [{"pid": os.getpid()}]}} if method == "Run" else {}
    with daemon.connect() as connection, data.open(mode) as file, pytest.raises(VarlinkError, match=message):
        connection.send(f"io.perfd.Record.{method}", parameters | job, [file.fileno()], more=True)
        connection.receive()
