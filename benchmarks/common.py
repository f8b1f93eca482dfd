"""What the benchmarks share. Import it first: it pins the numerical libraries to one thread."""

import os
import sys
import time
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

DATA_FOLDER = Path(os.environ.get("PYMC_ISING_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name):
    """The path of a real data set, or None after saying why the work is skipped."""
    path = DATA_FOLDER / name
    if path.exists():
        return path
    print(f"skipped: {name} is absent; set PYMC_ISING_DATA to the folder that holds it", file=sys.stderr)
    return None


def best_seconds(work, repeats=3, clock=time.perf_counter):
    """The shortest of several runs, after one run that warms the caches."""
    work()
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def print_table(header, rows):
    """A Markdown table, ready for the manual."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
