"""The log-likelihoods of a network's posterior: python benchmarks/networks.py accuracy|epi"""

import argparse
import logging
import time

from common import data_file, print_table

# isort: split
import arviz as az
import numpy as np
import pandas as pd
from scipy.special import logsumexp

import pymc_ising as pmi

QUIET = {"progressbar": False, "random_seed": 1}


def fit(answers, draws, **options):
    model = pmi.network_model(answers, select=False, **options)
    return pmi.sample(draws, tune=draws // 2, chains=2, cores=1, model=model, **QUIET), model


def elpd(values):
    """By plain importance sampling, which adds no noise of its own to a difference."""
    flat = values.values.reshape(-1, values.shape[-1])
    return -logsumexp(-flat, axis=0, b=1 / len(flat)).sum()


def accuracy(draws):
    """Annealing against exact sums, on the same draws."""
    rows = []
    for name, columns in {"adhd.csv": slice(1, 15), "wenchuan.csv": slice(7)}.items():
        if not (path := data_file(name)):
            continue
        table = pd.read_csv(path).dropna().iloc[:, columns]
        for rate in (0, 0.15):
            idata, model = fit(table.mask(np.random.default_rng(0).random(table.shape) < rate), draws)
            options = {"extend_inferencedata": False, "progressbar": False}
            (exact,) = pmi.compute_log_likelihood(idata, model, method="exact", **options).values()
            start = time.process_time()
            runs = [pmi.compute_log_likelihood(idata, model, method="ais", random_seed=s, **options) for s in range(2)]
            seconds = (time.process_time() - start) / 2
            errors = ", ".join(f"{elpd(run[exact.name]) - elpd(exact):+.2f}" for run in runs)
            stated = np.mean([run[exact.name].attrs["ising_elpd_mcse"] for run in runs])
            rows.append([f"`{name}`, {table.shape[1]} items", f"{rate:.0%}", errors, f"{stated:.2f}", f"{seconds:.0f}"])
    print_table(["Data", "Missing", "Error of elpd, two seeds", "Stated error", "CPU s"], rows)


def epi(draws):
    if not (path := data_file("epi.csv")):
        return
    answers = pd.read_csv(path)
    results = {}
    for name, graph in {"network": None, "independent": pmi.Graph(answers.shape[1], [])}.items():
        idata, model = fit(answers, draws, graph=graph)
        # The cost depends only on the number of draws, so a short run is repeated up to the default length.
        idata = idata.isel(draw=np.arange(1000) % draws)
        start = time.process_time()
        results[name] = pmi.compute_log_likelihood(idata, model, **QUIET)
        print(
            f"{name}: {time.process_time() - start:.0f} CPU s", idata["log_likelihood"]["x_observed"].attrs, flush=True
        )
    print(az.compare(results).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["accuracy", "epi"])
    parser.add_argument("--draws", type=int, default=100, help="of each of two chains")
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    globals()[arguments.part](arguments.draws)
