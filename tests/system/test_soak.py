"""A small form of `make soak`."""

import subprocess
import sys

from conftest import need_root


def test_load_and_faults_lose_nothing():
    need_root()
    done = subprocess.run([sys.executable, "-m", "soak", "--scale", "0.03"],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0 and done.stdout.count("survived") == 6, done.stdout
