"""Learning a protein family with the defaults. Name the parts to run, or none for all. Reading needs Biopython."""

import gzip
import resource

from common import data_file, print_table  # isort: skip

import numpy as np
import pandas as pd
from learning import QUIET, run, timed

import pymc_ising as pmi

N_STATES = 21


def read_family():
    from Bio import AlignIO

    if (path := data_file("PF00014.fasta.gz")) is None:
        raise FileNotFoundError
    with gzip.open(path, "rt") as file:
        return np.array(AlignIO.read(file, "fasta"))


def connected_correlations(values, weights=None):
    """For each pair of different sites, and each pair of their states."""
    ones = np.eye(N_STATES, dtype=np.float32)[values].reshape(len(values), -1)
    covariance = np.cov(ones, rowvar=False, aweights=weights, dtype=np.float32)
    sites = np.arange(ones.shape[1]) // N_STATES
    return covariance[sites[:, None] < sites]


def fresh_chains(model, n_chains=10_000, sweeps=200):
    draws = pmi.simulate(model, 1, tune=sweeps, chains=n_chains, method="gibbs", cores=1, **QUIET)
    return draws["posterior"]["x"].values[:, 0]


def family(**options):
    """PF00014. Sites touch below 8 Å, and pairs at least 5 apart are ranked."""
    letters = read_family()
    weights = pmi.similarity_weights(letters)
    fit, seconds = timed(lambda: pmi.fit_younes(letters, n_states=N_STATES, weights=weights, **QUIET, **options))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    distances = pd.read_csv(data_file("PF00014_distances.csv")).rename(columns={"i": "first", "j": "second"})
    pairs = pmi.coupling_strengths(fit).merge(distances).query("second - first >= 5")
    touch = (pairs.nlargest(letters.shape[1], "corrected")["angstroms"] < 8).mean()
    values = np.searchsorted(fit.model.states[0], letters.astype(str))
    found = connected_correlations(fresh_chains(fit.model))
    pearson = np.corrcoef(connected_correlations(values, weights), found)[0, 1]
    print_table(
        ["CPU seconds", "Peak GB", "Updates", "Top 53 that touch", "Pearson", "Warnings"],
        [
            [
                f"{seconds:.0f}",
                f"{memory:.2f}",
                fit.history["updates"].max(),
                f"{touch:.2f}",
                f"{pearson:.3f}",
                fit.problems,
            ]
        ],
    )


def growth():
    """The time of an update on simulated alignments, as the difference between runs of 20 and 60 updates."""
    table = []
    for n_sites in (50, 100, 200):
        rng = np.random.default_rng(0)
        founders = rng.integers(N_STATES, size=(20, n_sites))[rng.integers(20, size=2000)]
        rows = np.where(rng.random(founders.shape) < 0.5, founders, rng.integers(N_STATES, size=founders.shape))

        def seconds(epochs, rows=rows):
            stop = {"callback": lambda fit: len(fit.history) == epochs}
            return timed(lambda: pmi.fit_younes(rows, n_states=N_STATES, **stop, **QUIET))[1]

        short = seconds(1) if table else min(seconds(1), seconds(1))
        each = (seconds(3) - short) / 40
        table.append([n_sites, f"{1000 * each:.0f}", f"{1e6 * each / n_sites**2:.1f}"])
    print_table(["Sites", "ms per update", "µs per site²"], table)


if __name__ == "__main__":
    run({part.__name__: part for part in (family, growth)}, __doc__)
