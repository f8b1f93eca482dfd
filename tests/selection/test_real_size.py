"""The Langevin step with about 170 parameters, on the compiled back end, against the enumerated likelihood."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import pymc_ising as pmi
from pymc_ising._mcmc.langevin.settings import LangevinSettings
from pymc_ising._pymc.posterior import langevin
from tests.pymc.posteriors import LIMIT, QUIET

pytestmark = pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
slow = pytest.mark.slow


def moments(J, b):
    """The means of all pairs and nodes, and the variance of the number of ones. A state is two halves."""
    size, half = len(b), len(b) // 2
    states = (np.arange(2**half)[:, None] >> np.arange(half) & 1).astype(np.float32)
    upper = np.diag(b).astype(np.float32)
    upper[np.triu_indices(size, 1)] = J
    first, second = ((states @ part * states).sum(axis=1) for part in (upper[:half, :half], upper[half:, half:]))
    chances = softmax(states @ upper[:half, half:] @ states.T + first[:, None] + second)
    across = states.T @ chances @ states
    within = [states.T * chances.sum(axis=axis) @ states for axis in (1, 0)]
    pairs = np.block([[within[0], across], [across.T, within[1]]])
    return np.append(pairs[np.triu_indices(size, 1)], np.diag(pairs)), pairs.sum() - np.trace(pairs) ** 2


def run(rows, prior, **kwargs):
    graph = pmi.complete(rows.shape[1])
    with pm.Model():
        J, b = prior("J", graph.n_edges), pm.Normal("b", 0, 2, shape=graph.n_nodes)
        pmi.Ising("x", J, b, graph=graph, encoding="binary", observed=rows)
        idata = pmi.sample(**{"draws": 500, "tune": 300, "chains": 1, "method": "langevin", **QUIET, **kwargs})
    return [idata["posterior"][name].values[0] for name in "Jb"]


def assert_stein_identities(rows, J, b, prior_slope, widths):
    """The score has mean 0, and its covariance with its own parameter is −1: too wide a posterior makes that larger."""
    means, variances = zip(*map(moments, J, b), strict=True)
    totals = np.append((rows.T @ rows)[np.triu_indices(rows.shape[1], 1)], rows.sum(axis=0))
    scores = totals - len(rows) * np.array(means) + np.hstack([prior_slope(J), -b / 4])
    sums = [part.sum(axis=1) for part in np.split(scores, [J.shape[1]], axis=1)]
    for series in (*sums, *scores.T):
        assert abs(series.mean()) < LIMIT * az.mcse(series[None]) + 0.1 * series.std()
    draws = np.hstack([J, b])
    assert np.sqrt(-np.mean(scores * (draws - draws.mean(axis=0)))) == pytest.approx(1, abs=widths[0])
    information = len(rows) * np.mean(variances) + b.shape[1] / 4
    assert sums[1].std() / np.sqrt(information) == pytest.approx(1, abs=widths[1])


def symptoms():
    rng = np.random.default_rng(0)
    return 1.0 * (rng.normal(size=(400, 18)) + 0.8 * rng.normal(size=(400, 1)) > np.linspace(0, 1.5, 18))


def normal(name, size):
    return pm.Normal(name, 0, 2, shape=size)


@pytest.mark.parametrize(
    ("dense_limit", "draws"), [pytest.param(2000, 500, id="dense"), pytest.param(0, 3000, id="blocks", marks=slow)]
)
def test_171_parameters(dense_limit, draws, monkeypatch, default_backend):
    monkeypatch.setattr(langevin, "DEFAULTS", LangevinSettings(dense_limit=dense_limit))
    assert_stein_identities(symptoms(), *run(symptoms(), normal, draws=draws), lambda J: -J / 4, (0.06, 0.15))


@slow
def test_171_parameters_one_at_a_time_under_a_laplace_prior(monkeypatch, default_backend):
    monkeypatch.setattr("pymc_ising._pymc.posterior.priors._FEW_UNKNOWNS", 0)
    draws = run(symptoms(), lambda name, size: pm.Laplace(name, 0, 0.4, shape=size), langevin={"steps": 4})
    assert_stein_identities(symptoms(), *draws, lambda J: -np.sign(J) / 0.4, (0.06, 0.15))
