"""The Langevin sampler on the tests' suite of exact posteriors, with each of its rules switched off in turn.

python benchmarks/ablation.py [RULE ...] [--draws 1000] [--seed 1]

The rule "none" runs the whole suite with the defaults. Times are CPU seconds for one chain.
"""

import argparse
import logging
import math
import sys
import time
import warnings
from pathlib import Path

import common  # noqa: F401

# isort: split
import arviz as az

from pymc_ising._mcmc.langevin.settings import LangevinSettings
from pymc_ising._pymc.posterior import langevin

sys.path.append(str(Path(__file__).parents[1]))
from tests.selection import suite

# The settings that switch a rule off, and the cases on which it acts.
RULES = {
    "none": ({}, list(suite.CASES)),
    "ample-chains": ({"ample_chains": 1}, ["few rows"]),
    "ample-sweeps": ({"ample_sweeps": 1}, ["one field"]),
    "lag-correction": ({"notable_autocorrelation": 1.0}, ["many rows"]),
    "taming": ({"largest_entry": 1e9}, ["many rows"]),
    "damping": ({"most_damped": 0}, ["many rows"]),
    "retreat": ({"retreat": 0.0, "most_retreats": 0, "doublings": 0}, ["many rows"]),
    "sparse-data": ({"most_sparse": 1.0}, ["many rows of rare items"]),
    "variation": ({"wanted_variation": math.inf}, ["ten rows"]),
    "dispersion": ({"wanted_dispersion": math.inf}, ["many rows"]),
    "unseen-levels": ({"unseen_step_size": 1.0}, ["empty levels"]),
    "patience": ({"patient_windows": 3}, ["rare items"]),
    "selection-passes": ({"selection_passes": 1}, ["selection"]),
}


def report(name, draws, seed):
    model = suite.CASES[name]()
    start = time.process_time()
    idata = suite.sample(model, draws, random_seed=seed)
    seconds = time.process_time() - start
    size = float(az.ess(idata["posterior"]["J"].to_dataset())["J"].min())
    found = suite.accuracy(model, idata)._asdict()
    figures = ", ".join(f"{key} {value:.2f} ± {error:.2f}" for key, (value, error) in found.items())
    step_size, sweeps = (idata["sample_stats"][f"langevin_{key}"].values[0, -1] for key in ("step_size", "sweeps"))
    warned = ", WARNED" if "ising_warning" in idata["posterior"].attrs else ""
    print(
        f"  {name}: {seconds:.0f} s, ESS {size:.0f}, {figures}, step {step_size:.2f}, {sweeps} sweeps{warned}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rules", nargs="*", metavar="RULE", help=", ".join(RULES))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for logger in ("pymc", "pymc.ising"):
        logging.getLogger(logger).setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for rule in arguments.rules or RULES:
        print(f"switched off: {rule}", flush=True)
        settings, cases = RULES[rule]
        langevin.DEFAULTS = LangevinSettings(**settings)
        for case in cases:
            report(case, arguments.draws, arguments.seed)
