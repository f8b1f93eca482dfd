"""Six classes and an unknown coupling on the Lake of Menteith: python benchmarks/segmentation.py [picture.png]"""

import sys
import time

from common import data_file, print_table

# isort: split
import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

MEANS = [33, 58, 71, 84, 95, 110]
QUIET = {"keep_states": False, "progressbar": False, "random_seed": 1}


def posterior(image, draws):
    with pm.Model():
        J = pm.Uniform("J", 0, 3, initval=1.0)
        x = pmi.Potts("x", J, n_states=6, graph=pmi.lattice(image.shape), dtype="int8")
        mu = pm.Normal("mu", MEANS, 10, transform=pm.distributions.transforms.ordered)
        pm.Normal("y", mu[x], pm.HalfNormal("sigma", 10, shape=6)[x], observed=image)
        start = time.process_time()
        idata = pmi.sample(draws, tune=draws, chains=2, cores=1, quiet=True, random_seed=1)
    return idata, time.process_time() - start


def by_path_sampling(fields):
    """The mean and sd of J without auxiliary draws: log Z is the integral of the mean agreements of long chains."""
    graph = pmi.lattice(fields.shape[1:])
    knots = np.linspace(1.255, 1.305, 11)
    means = []
    for J in knots:
        model = pmi.PottsModel(J, n_states=6, graph=graph)
        ordered = np.zeros(graph.shape)
        run = pmi.simulate(model, 12_000, chains=1, method="cluster", initial=ordered, **QUIET)
        means.append(-run["posterior"]["energy"].values.mean() / J)
    grid = np.linspace(knots[0], knots[-1], 1001)
    log_z = np.polynomial.Polynomial.fit(knots, means, 3).integ()(grid)
    logs = -pmi.PottsModel(1.0, n_states=6, graph=graph).energy(fields)[:, None] * grid - log_z
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    weights = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    return weights @ grid, np.sqrt(weights @ (grid - weights @ grid) ** 2)


if __name__ == "__main__" and (path := data_file("menteith.csv")):
    image = pd.read_csv(path, header=None).to_numpy(float)
    posterior(image, 2)
    idata, seconds = posterior(image, 1000)
    J, attrs = idata["posterior"]["J"].values, idata["posterior"].attrs
    checked = by_path_sampling(idata["posterior"]["x"].values[:, ::10].reshape(-1, *image.shape))
    row = (f"{J.mean():.4f} ± {J.std():.4f}", "{:.4f} ± {:.4f}".format(*checked), f"{az.ess(J):.0f}", f"{seconds:.0f}")
    print_table(["J", "J by path sampling", "ESS", "CPU s", "Auxiliary sweeps"], [(*row, attrs["ising_sweeps"])])
    if sys.argv[1:]:
        pmi.plots.plot_field(idata, "x").figure.savefig(sys.argv[1])
