"""Every figure of a page of the manual, one command after another.

python benchmarks/run_all.py speed [--adabm PYTHON]    docs/benchmarks.md: about an hour, on an idle machine
python benchmarks/run_all.py accuracy [--jobs 2]       docs/accuracy.md: three hours of CPU time, and 10 GB

PYTHON is the interpreter of an environment that has adabmDCA: see tables.py.
"""

import argparse
import platform
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path

from llvmlite import binding

FOLDER = Path(__file__).resolve().parent
# These fill the compilers' caches for the benchmarks that time a single run.
WARM_UP = ["selection.py wenchuan bfi epi --draws 5 --tune 5 --chains 1"]
# A case that reports its peak memory has a process of its own.
PAGES = {
    "speed": [
        *(f"selection.py {case}" for case in ("wenchuan", "wenchuan --raw", "bfi", "select200", "spi", "epi")),
        "first_run.py",
        "sampling.py",
        "learning.py speed memory tables",
        "chains.py",
        "markov.py",
        "exact.py",
        "diagnostics.py speed",
        "predictive.py",
        "tables.py",
        "proteins.py",
        "segmentation.py",
        "networks.py epi",
        "children.py",
    ],
    "accuracy": [
        "selection.py select500",
        "selection.py adhd wenchuan7 defaults empty_levels maxent nodes200",
        "selection.py score --chains 1 --draws 800 --seeds 2",
        "ablation.py none",
        "posterior.py adhd nodes50 endive",
        "calibration.py --replicates 60",
        "verdicts.py",
        "annealing.py",
        "annealing.py modes",
        "learning.py ais small large clustered",
        "learning_labels.py",
        "diagnostics.py verdicts",
    ],
}


def describe_machine():
    features = binding.get_host_cpu_features()
    vectors = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "no known vectors")
    packages = ", ".join(f"{name} {version(name)}" for name in ("pymc-ising", "pymc", "pytensor", "numba", "numpy"))
    return f"{binding.get_host_cpu_name()} ({vectors}), Python {platform.python_version()}, {packages}"


def run(command, adabm):
    """Whether it succeeded, and its report. A command's messages are shown only if it fails."""
    script, *arguments = command.split()
    arguments += [adabm] if adabm and script == "tables.py" else []
    start = time.perf_counter()
    done = subprocess.run([sys.executable, FOLDER / script, *arguments], capture_output=True, text=True)
    skipped = [line for line in done.stderr.splitlines() if line.startswith("skipped:")]
    messages = f"FAILED\n{done.stderr}" if done.returncode else "\n".join(skipped)
    return not done.returncode, f"\n# {command} ({time.perf_counter() - start:.0f} s)\n\n{done.stdout}{messages}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("page", choices=PAGES)
    parser.add_argument("--adabm", metavar="PYTHON")
    parser.add_argument("--jobs", type=int, default=1, help="commands at a time, for accuracy only")
    options = parser.parse_args()
    if options.page == "speed" and options.jobs != 1:
        parser.error("speed is measured one command at a time")
    print(describe_machine(), flush=True)
    for command in WARM_UP if options.page == "speed" else ():
        run(command, None)
    have_passed = []
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for has_passed, report in pool.map(partial(run, adabm=options.adabm), PAGES[options.page]):
            have_passed.append(has_passed)
            print(report, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    sys.exit(not all(have_passed))
