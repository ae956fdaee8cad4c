"""Runs the benchmarks named on the command line, or all of them."""

import importlib
import sys
from pathlib import Path

from harness import make_mounts_private

make_mounts_private()
known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
for name in sys.argv[1:] or known:
    if name not in known:
        sys.exit(f"there is no benchmark {name}; there are: {' '.join(known)}")
    print(f"# {name}", flush=True)
    importlib.import_module(f"bench.bench_{name}").run()
