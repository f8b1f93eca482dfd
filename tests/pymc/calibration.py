"""Simulation-based calibration: if a sampler is right, a truth drawn from the prior has a uniform rank."""

import numpy as np
import pymc as pm
from scipy import stats

import pymc_ising as pmi
from tests.pymc.posteriors import QUIET, draw_rows

KEPT, THINNING = 19, 8
GRAPH, N_ROWS, SCALE = pmi.complete(4), 60, 0.3
# Each route's arguments, and how many couplings and fields it infers.
ROUTES = {
    "exact": ({"method": "exact", "nuts_sampler": "pymc"}, 6, 4),
    "exchange": ({"method": "exchange"}, 1, 1),
    "exchange by chains": ({"method": "exchange", "exchange": {"sweeps": 100}}, 1, 1),
    "langevin": ({"method": "langevin"}, 6, 4),
}


def ranks(route, replicates, seed):
    """For each replicate and parameter, how many of the kept draws lie below the truth."""
    arguments, n_couplings, n_fields = ROUTES[route]
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, SCALE, shape=n_couplings + n_fields)
        data = pm.Data("data", np.ones((N_ROWS, GRAPH.n_nodes)))
        pmi.Ising("x", theta[:n_couplings], theta[n_couplings:], graph=GRAPH, observed=data)
    found = []
    for rng in np.random.default_rng(seed).spawn(replicates):
        truth = rng.normal(0, SCALE, n_couplings + n_fields)
        J, b = (part.squeeze() for part in np.split(truth, [n_couplings]))
        model.set_data("data", draw_rows(pmi.IsingModel(J, b, graph=GRAPH), N_ROWS, rng))
        options = {**QUIET, "random_seed": rng, "tune": 60, "chains": 1, **arguments}
        draws = pmi.sample(KEPT * THINNING, model=model, **options)["posterior"]["theta"].values[0]
        found.append((draws[::THINNING] < truth).sum(axis=0))
    return np.array(found)


def p_values(ranks):
    """Two tests, for a posterior that is off centre and for one of the wrong width.

    A replicate's parameters are correlated, so each parameter is tested alone, with Bonferroni's correction.
    """
    centred, everywhere = ranks - KEPT / 2, np.arange(KEPT + 1) - KEPT / 2
    found = {}
    for name, power in (("centre", 1), ("width", 2)):
        null = everywhere**power
        z = ((centred**power).mean(axis=0) - null.mean()) / null.std() * np.sqrt(len(ranks))
        found[name] = min(1.0, 2 * stats.norm.sf(np.abs(z).max()) * len(z))
    return found
