"""Runs perfctl decode, and perf, and reads what they print."""

import json
import subprocess
from collections import Counter

from etm.machine import Branch
from harness import PERFCTL


def decode(*arguments, status=0, **options):
    done = subprocess.run([PERFCTL, "decode", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def lines(*arguments, **options):
    return [json.loads(line) for line in decode(*arguments, "--json", **options).stdout.splitlines()]


def branches(samples):
    return [Branch(s["tid"], s["cpu"], s["kind"], int(s["from"], 16), int(s["to"], 16)) for s in samples]


def folded(*arguments):
    pairs = (line.rsplit(" ", 1) for line in decode(*arguments, "--format", "folded").stdout.splitlines())
    return Counter({stack: int(count) for stack, count in pairs})


def perf_branches(*arguments):
    """Sources and targets, without the trace ends, which perf drops at times."""
    output = subprocess.run(["perf", "script", *arguments, "--itrace=b", "-F", "ip,addr"], capture_output=True,
                            text=True, check=True).stdout
    pairs = [(int(line.split()[0], 16), int(line.split()[-1], 16)) for line in output.splitlines()]
    return [pair for pair in pairs if pair[1]]
