"""CPU seconds of a first run, from empty caches: a short run of the README's network, and the quick start.

Usage: python benchmarks/first_run.py
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from common import data_file, print_table

ROOT = Path(__file__).resolve().parents[1]
SHORT = "draws=20, tune=20, random_seed=1"
NETWORK = f"""
import sys, pandas as pd, pymc_ising as pmi
pmi.sample(model=pmi.network_model(pd.read_csv(sys.argv[1])), {SHORT})
"""
# A plain install has no nutpie.
REGRESSION = f"""
import numpy as np, pymc as pm
rng = np.random.default_rng(1)
x = rng.normal(size=(100, 3))
with pm.Model():
    pm.Normal("y", pm.Normal("a") + x @ pm.Normal("b", shape=3), pm.HalfNormal("sd"), observed=rng.normal(x.sum(1)))
    pm.sample(nuts_sampler="pymc", {SHORT})
"""


def cpu_seconds(folder, caches, *arguments):
    """Of Python with these arguments and of its workers, with both compilers' caches in the subfolder `caches`."""
    variables = {
        "PYTHONPATH": str(ROOT),
        "NUMBA_CACHE_DIR": f"{folder}/{caches}",
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/{caches}",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], env=os.environ | variables, cwd=folder, check=True, stdout=sys.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def row(name, first, baseline_name, baseline):
    return [name, f"{first:.1f}", baseline_name, f"{baseline:.1f}", f"{first / baseline:.2f}×"]


if __name__ == "__main__":
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        # Python's own bytecode is no part of the comparison, since pip writes it when it installs.
        imports = "import arviz, matplotlib.figure, numba.np.arraymath, pymc_ising, pytensor.link.numba.dispatch"
        cpu_seconds(folder, "imports", "-c", imports)
        if answers := data_file("wenchuan.csv"):
            network = cpu_seconds(folder, "network", "-c", NETWORK, answers.resolve())
            regression = cpu_seconds(folder, "regression", "-c", REGRESSION)
            rows.append(row("A short run of the network", network, "The same of a PyMC regression", regression))
        first, second = (cpu_seconds(folder, "quickstart", ROOT / "docs" / "quickstart.py") for _ in range(2))
        rows.append(row("The quick start", first, "Its second run", second))
    print_table(["From empty caches", "CPU seconds", "Compared with", "CPU seconds", "Ratio"], rows)
