"""Calibration on data sets drawn from the prior: against each one's exact posterior, and by the ranks of the truth."""

import arviz as az
import numpy as np
import pymc as pm
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import pymc_ising as pmi
from tests import oracle
from tests.pymc.posteriors import LIMIT, QUIET, draw_rows

KEPT, THINNING = 19, 8
GRAPH, N_ROWS, SCALE = pmi.complete(4), 60, 0.3
# Each route's arguments, and how many couplings and fields it infers.
ROUTES = {
    "exact": ({"method": "exact", "nuts_sampler": "pymc"}, 6, 4),
    "exchange": ({"method": "exchange"}, 1, 1),
    "exchange by chains": ({"method": "exchange", "exchange": {"sweeps": 100}}, 1, 1),
    "langevin": ({"method": "langevin"}, 6, 4),
}
# In exact posterior standard deviations. The second is halfway between a right width and one that is 20% off.
MEAN_TOLERANCE, SD_TOLERANCE = 0.15, 0.1


def fits(route, replicates, n_draws, tune, seed):
    """For each replicate: parameters from the prior, data simulated from them, and the route's draws."""
    arguments, n_couplings, n_fields = ROUTES[route]
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, SCALE, shape=n_couplings + n_fields)
        data = pm.Data("data", np.ones((N_ROWS, GRAPH.n_nodes)))
        pmi.Ising("x", theta[:n_couplings], theta[n_couplings:], graph=GRAPH, observed=data)
    for rng in np.random.default_rng(seed).spawn(replicates):
        truth = rng.normal(0, SCALE, n_couplings + n_fields)
        J, b = (part.squeeze() for part in np.split(truth, [n_couplings]))
        rows = draw_rows(pmi.IsingModel(J, b, graph=GRAPH), N_ROWS, rng)
        model.set_data("data", rows)
        options = {**QUIET, "random_seed": rng, "tune": tune, "chains": 1, **arguments}
        yield truth, rows, pmi.sample(n_draws, model=model, **options)["posterior"]["theta"].values[0]


def sufficient_statistics(rows, n_parameters):
    """One column per parameter. With two parameters, all edges share a coupling and all sites a field."""
    blocks = rows[:, GRAPH.edges].prod(axis=2), rows
    return np.column_stack([block.sum(axis=1) if n_parameters == 2 else block for block in blocks])


def exact_moments(rows, n_parameters):
    """The posterior's mean and covariance, by importance sampling of the enumerated likelihood."""
    by_state = sufficient_statistics(oracle.all_states(GRAPH.n_nodes, "spin"), n_parameters)
    observed = sufficient_statistics(rows, n_parameters).sum(axis=0)

    def log_posterior(theta):
        log_z = logsumexp(theta @ by_state.T, axis=-1)
        return theta @ observed - len(rows) * log_z - (theta**2).sum(axis=-1) / (2 * SCALE**2)

    mode = optimize.minimize(lambda theta: -log_posterior(theta), np.zeros(n_parameters)).x
    information = len(rows) * np.cov(by_state.T, aweights=softmax(by_state @ mode), ddof=0)
    proposal = stats.multivariate_t(mode, np.linalg.inv(information + np.eye(n_parameters) / SCALE**2), df=10, seed=0)
    points = proposal.rvs(100_000)
    weights = softmax(log_posterior(points) - proposal.logpdf(points))
    assert 1 / (weights**2).sum() > 50_000, "the reference is too rough"
    return weights @ points, np.cov(points.T, aweights=weights)


def standardised(draws, mean, covariance):
    """Columns of mean 0 and sd 1 if the draws are right: each parameter, then the whitened ones for correlations."""
    centred = draws - mean
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), centred.T).T
    return np.hstack([centred / np.sqrt(np.diag(covariance)), whitened])


def faults(scores):
    """What is wrong with standardised draws, shaped (replicates, draws, columns).

    Each tolerance must span `LIMIT` Monte Carlo standard errors, so that noise neither fails nor passes a sampler.
    """
    found = set()
    for column in np.moveaxis(scores, -1, 0):
        sd = np.sqrt(np.mean(column**2))
        mean_error, sd_error = az.mcse(column / sd), az.mcse((column / sd) ** 2) / 2
        checks = {
            "off centre": np.abs(column.mean()) > MEAN_TOLERANCE,
            "too wide": sd > 1 + SD_TOLERANCE,
            "too narrow": sd < 1 - SD_TOLERANCE,
            "too few effective draws": not LIMIT * max(mean_error / MEAN_TOLERANCE, sd_error / SD_TOLERANCE) < 1,
        }
        found |= {name for name, has_failed in checks.items() if has_failed}
    return found


def ranks(route, replicates, seed):
    """For each replicate and parameter, how many of the kept draws lie below the truth. Right ranks are uniform."""
    runs = fits(route, replicates, KEPT * THINNING, 60, seed)
    return np.array([(draws[::THINNING] < truth).sum(axis=0) for truth, _, draws in runs])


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
