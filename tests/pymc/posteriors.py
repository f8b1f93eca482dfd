"""Exact posteriors by quadrature, and a comparison whose tolerance is the Monte Carlo error."""

import arviz as az
import numpy as np
from scipy import stats
from scipy.special import logsumexp

from tests import oracle

QUIET = {"cores": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
LIMIT = stats.norm.isf(oracle.FALSE_ALARM / 2)


def row_log_likelihoods(model, rows):
    """Each row's log probability, with NaN cells and any hidden units summed out."""
    chances = oracle.probabilities(model)
    states = oracle.all_states(len(chances).bit_length() - 1, model.encoding)[:, : rows.shape[-1]]
    agrees = ((rows[:, None] == states) | np.isnan(rows[:, None])).all(axis=2)
    return np.log(agrees @ chances)


def quadrature(log_posterior, *axes):
    """The grid as (points, parameters), and each point's posterior weight."""
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))
    logs = np.array([log_posterior(*point) for point in grid])
    return grid, np.exp(logs - logsumexp(logs))


def errors(draws, values, weights):
    """How many standard errors the mean and the variance of (chains, draws) are off."""
    mean = weights @ values
    squares = (draws - mean) ** 2
    pairs = ((draws, mean), (squares, weights @ (values - mean) ** 2))
    return np.array([(x.mean() - exact) / (x.std() / np.sqrt(az.ess(x, method="mean"))) for x, exact in pairs])


def assert_posterior(idata, names, grid, weights):
    for name, values in zip(names, grid.T, strict=True):
        draws = idata["posterior"][name].values
        assert az.ess(draws) > 50, "too few effective draws to test anything"
        assert np.abs(errors(draws, values, weights)).max() < LIMIT, name


def draw_rows(model, count, seed=0):
    chances = oracle.probabilities(model)
    states = oracle.all_states(len(chances).bit_length() - 1, model.encoding)
    return states[np.random.default_rng(seed).choice(len(states), count, p=chances)].astype(float)
