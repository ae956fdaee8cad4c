"""perfctl decode on files that others wrote: real hardware's trace, and simpleperf's containers."""

import pytest

from decoding import lines
from harness import SHARED

DATA = SHARED / "coresight"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the outside CoreSight captures are not here")


def decode(name, *arguments):
    symfs = (DATA / name).parent / "symfs"
    return lines("-i", DATA / name, *arguments, *["--symfs", symfs] * symfs.is_dir())


@pytest.mark.parametrize("name", ["pt_old_fmt", "pt_cpu_fmt", "pt_cpu_fmt_hdr2", "pt_cpu_raw", "percpu_fmt_ts"])
def test_threads(name):
    found = [f"{s['tid']} {s['cpu']} {s['from'][2:]} {s['to'][2:]}" for s in decode(f"threads/{name}.data")]
    assert found == (DATA / "threads/truth.txt").read_text().splitlines()
    assert len(found) == 77


def test_juno():
    samples = decode("juno/uname.perf.data")
    expected = [line.split() for line in (DATA / "juno/expected.branches.txt").read_text().splitlines()]
    assert len(samples) == len(expected) == 3747
    for sample, (tid, *kind, source, _, target) in zip(samples, expected):
        assert (str(sample["tid"]), sample["from"][2:], sample["to"][2:]) == (tid, source, target)
        # perf takes a jump through a register for a return.
        assert " ".join(kind).startswith(sample["kind"]) or (kind, sample["kind"]) == (["return"], "jmp")
    assert len(decode("juno/uname.perf.data", "--itrace=i1i")) == 31566


@pytest.mark.parametrize("name, packets, gaps", [("perf_kernel", 23609, {"truncated"}),
                                                 ("perf_with_unformatted_trace", 21, set()),
                                                 ("perf_with_missing_aux_data", 0, {"missing data"})])
def test_android(name, packets, gaps):
    listed = decode(f"android/{name}.data", "--dump")
    assert sum("packet" in line for line in listed) == packets
    assert {line["gap"] for line in listed if "gap" in line} == gaps
    assert {sample["kind"] for sample in decode(f"android/{name}.data")} == {"gap"}
