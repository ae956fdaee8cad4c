"""Runs the C unit tests, and replays the fuzzers' corpora."""

import subprocess

import pytest

from harness import BUILD, SOURCE


@pytest.mark.parametrize("name", sorted(p.stem for p in (SOURCE / "tests/unit").glob("test_*.c")))
def test_unit(name, tmp_path):
    done = subprocess.run([BUILD / "tests/unit" / name], cwd=tmp_path, capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
    assert "SKIPPED" not in done.stdout, "a test that may have to skip belongs in tests/system"


@pytest.mark.parametrize("name", sorted(p.stem for p in (SOURCE / "tests/fuzz").glob("fuzz_*.c")))
def test_corpus(name):
    corpus = sorted((SOURCE / "tests/fuzz/corpus" / name.removeprefix("fuzz_")).iterdir())
    assert corpus
    subprocess.run([BUILD / "tests/fuzz" / name, *corpus], check=True)
