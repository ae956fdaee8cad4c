"""Recording CoreSight trace, against a sysfs tree and rings that the test builds."""

import re
import shutil
import subprocess

import pytest

from decoding import branches, lines, perf_branches
from etm import container
from etm.session import Session, Setup
from harness import BUILD
from recordings import perf

ETM4 = {"trcidr/trcidr0": "0x28000ea1", "trcidr/trcidr1": "0x4100f422", "trcidr/trcidr2": "0x20001088",
        "trcidr/trcidr8": "0x0", "mgmt/trcauthstatus": "0x8c"}
ETE = ETM4 | {"mgmt/trcdevarch": "0x47705a13", "ts_source": "1"}
ETM3 = {"mgmt/etmccer": "0x344008f2", "mgmt/etmidr": "0x410cf250"}


@pytest.fixture
def record(tmp_path):
    def run(event, layout="per-thread", units=(ETM4, ETM4), source="", context_bit=14):
        files = {"type": "8", "format/timestamp": "config:28", "format/retstack": "config:29",
                 "format/cycacc": "config:12", "format/contextid": f"config:{context_bit}",
                 "sinks/tmc_etr0": "0x1a2b3c4d"}
        files |= {f"cpu{cpu}/{name}": value for cpu, unit in enumerate(units) for name, value in unit.items()}
        shutil.rmtree(tmp_path / "cs_etm", ignore_errors=True)
        for name, value in files.items():
            (path := tmp_path / "cs_etm" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        command = [BUILD / "tests/system/record_trace", tmp_path, event, layout, source, tmp_path / "perf.data"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return tmp_path / "perf.data"
    return run


def registers(data, name):
    return [int(value, 16) for value in re.findall(rf"\t{name}\s+([0-9a-f]+)", perf("report", data, "-D"))]


def test_the_metadata_describes_each_unit(record):
    data = record("cs_etm/@tmc_etr0,cycacc,retstack/u", units=(ETM4, ETE))
    assert registers(data, "Magic number") == [0x4040404040404040, 0x5050505050505050]
    assert registers(data, "TRCCONFIGR") == [1 << 4 | 1 << 12] * 2
    assert registers(data, "TRCTRACEIDR") == [0x10, 0x12]
    assert registers(data, "TRCIDR2") == [0x20001088] * 2
    assert registers(data, "TRCDEVARCH")[-1] == 0x47705a13
    attr = perf("evlist", data, "-v")
    assert "config2 }: 0x1a2b3c4d" in attr and "|CPU|" in attr


@pytest.mark.parametrize("context_bit, config", [(14, 1 << 6), (15, 1 << 7 | 1 << 15)])
def test_shared_buffers_get_timestamps_and_context_ids(record, context_bit, config):
    data = record("cs_etm//", "per-cpu", context_bit=context_bit)
    assert registers(data, "TRCCONFIGR") == [1 << 11 | config] * 2
    assert f"config: {1 << 28 | 1 << context_bit:#x}," in perf("evlist", data, "-v")


def test_etmv3_goes_without_context_ids(record):
    data = record("cs_etm//", "per-cpu", units=(ETM3, ETM3))
    assert registers(data, "ETMCR") == [1 << 28] * 2 and registers(data, "ETMIDR") == [0x410cf250] * 2


@pytest.mark.parametrize("event, units, message", [
    ("cs_etm/@tmc_etf9/", (ETM4, ETM4), 'no CoreSight sink "tmc_etf9"'),
    ("cs_etm//", (ETM4,), "CPU 1 has no CoreSight trace unit"),
    ("cs_etm//", (ETM4, {"trcidr/trcidr0": "0x1"}), "registers of CPU 1"),
    ("cs_etm/timestamp/", (ETM4, ETM4 | {"trcidr/trcidr0": "0xea1"}), "CPU 1 cannot trace timestamps"),
    ("cs_etm/contextid/", (ETM3, ETM3), "CPU 0 cannot trace that context id"),
])
def test_what_the_hardware_lacks_is_named(record, event, units, message):
    with pytest.raises(RuntimeError, match=message):
        record(event, units=units)


LAYOUTS = {"per-thread": Setup("thread", cpus=2), "per-cpu": Setup("cpu", clock="counter", ids="cid", cpus=2)}


def traced(layout, slices):
    """Two processes take turns on two CPUs. Each slice fits a ring, and together they wrap it many times."""
    session = Session(LAYOUTS[layout])
    threads = [session.start(pid, session.program(f"/bin/p{pid}", syscalls=False)) for pid in (100, 200)]
    for _ in range(slices):
        session.run(session.rng.choice(threads), session.rng.randrange(2), 4)
    return session, threads[0]


def through_rings(record, layout, session, folder):
    """Returns the options that decode the recording."""
    _, source, *options = session.write(folder / "traced")
    return ["-i", record("cs_etm//", layout, source=source), *options]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_trace_that_went_through_the_rings_decodes(record, layout, tmp_path):
    session, _ = traced(layout, 60)
    options = through_rings(record, layout, session, tmp_path)
    assert branches(lines(*options)) == session.truth.branches
    by_perf = sorted(perf_branches(*options))
    assert by_perf == sorted(perf_branches(*session.write(tmp_path / "traced"))) and len(by_perf) > 100


@pytest.mark.parametrize("layout", LAYOUTS)
def test_full_buffer_is_a_marked_gap(record, layout, tmp_path):
    session, thread = traced(layout, 10)
    before = list(session.truth.branches)
    session.report(thread, 1, session.frame(1, session.trace(thread, 1, 200))[:96], container.TRUNCATED)
    session.truth.branches.clear()
    session.run(thread, 1, 4)
    samples, after = lines(*through_rings(record, layout, session, tmp_path)), session.truth.branches
    assert branches(samples[:len(before)]) == before and branches(samples[-len(after):]) == after
    assert {i: s["gap"] for i, s in enumerate(samples) if "gap" in s} == {len(samples) - len(after) - 1: "truncated"}
