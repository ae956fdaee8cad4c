"""perfctl record, with perfd in its sandbox."""

from recordings import Burner, perf, recording, samples


def test_all_cpus_with_another_users_running_process(service, tmp_path):
    data = tmp_path / "perf.data"
    events = "cpu-clock/freq=200/,sched:sched_process_exit"
    with Burner(user="nobody") as burner, recording(service, "-a", "-g", "-e", events, "-o", data) as running:
        burner.burn(300)
        burner.end()
        assert "no symbols" not in running.stop()
    text = perf("script", data)
    assert " burn+0x" in text and " outer+0x" in text and " do_exit+0x" in text
    assert "sched:sched_process_exit: comm=burner" in text
    assert "bpf_prog_" in perf("report", data, "-D")
    assert [str(burner.tid)] in samples(data, "tid")
