"""The move for groups, on a Gaussian likelihood whose posterior can be enumerated."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from pymc_ising._kernels.groups import ABSENT, COMMON, OWN, EdgePriors, Edges, Totals, cross_curvatures, group_pass
from pymc_ising._mcmc.langevin.any_difference import RateLadder, RatePrior
from pymc_ising._mcmc.langevin.curvature import Block, Coefficients, Curvature
from pymc_ising._mcmc.langevin.surrogate import Surrogate

SHAPE = N_EDGES, N_GROUPS = 2, 3
RNG = np.random.default_rng(0)
# Every coupling is correlated with every other, between groups too.
PRECISION = (ROOT := RNG.normal(size=(6, 12))) @ ROOT.T
ESTIMATES = np.array([0.1, 0.9, 1.0, -0.5, 0.1, 0.3])
PRIORS = EdgePriors(
    np.array([0.5, 0.3]),
    np.array([0.0, 0.2]),
    np.array([1.0, 0.5]),
    np.array([[0.2] * 3, [0.3, 0.1, 0.4]]),
    np.array([[0.0] * 3, [0.1] * 3]),
    np.full(SHAPE, 0.4),
)


def configurations(edge):
    """Each state of one edge, with each group's prior probability, and the mean and covariance of the couplings."""
    rate = PRIORS.departure[edge]
    by_rule = {False: [1 - rate, 0 * rate, rate], True: [rate / 2, 1 - rate, rate / 2]}
    for is_in, kinds in itertools.product([False, True], itertools.product([ABSENT, COMMON, OWN], repeat=N_GROUPS)):
        kinds = np.array(kinds)
        has, is_own = kinds != ABSENT, kinds == OWN
        chances = np.array(by_rule[is_in])[kinds, range(N_GROUPS)]
        mean = has * PRIORS.slab_mean[edge] + is_own * PRIORS.deviation_mean[edge]
        covariance = np.outer(has, has) * PRIORS.slab_variance[edge] + np.diag(is_own * PRIORS.deviation_variance[edge])
        if chances.all():
            yield is_in, kinds, chances, mean, covariance


def enumerated():
    totals = Totals(
        np.zeros((2, *SHAPE)), np.zeros((2, *SHAPE)), np.zeros((2, 2)), np.zeros((2, *SHAPE, 3)), np.zeros(1)
    )
    means = np.zeros(6)
    for pair in itertools.product(configurations(0), configurations(1)):
        is_in, kinds, chances, mean, _ = (np.array(each) for each in zip(*pair, strict=True))
        covariance = np.block([[pair[0][4], np.zeros((3, 3))], [np.zeros((3, 3)), pair[1][4]]])
        total = covariance + np.linalg.inv(PRECISION)
        weight = chances.prod() * np.where(is_in, PRIORS.inclusion, 1 - PRIORS.inclusion).prod()
        weight *= stats.multivariate_normal.pdf(ESTIMATES, mean.ravel(), total)
        means += weight * (mean.ravel() + covariance @ np.linalg.solve(total, ESTIMATES - mean.ravel()))
        has = kinds != ABSENT
        differ = (kinds[:, :, None] != kinds[:, None]) | (kinds == OWN)[:, None]
        totals.in_group[:] += weight * np.array([has, ~has])
        totals.evidence[:] += weight * np.array([has * np.where(is_in, 0.5, 1)[:, None], ~has]) / chances
        totals.in_any[:] += weight * np.array([has.any(axis=1), ~has.any(axis=1)])
        totals.unequal[:] += weight * np.array([differ, ~differ])
        totals.departures[:] += weight * (kinds != np.where(is_in, COMMON, ABSENT)[:, None]).sum()
    return [each / totals.in_any[:, 0].sum() for each in (*totals, means)]


def sampled(n_batches, n_passes, ignores_cross=False):
    """The mean of each batch."""
    traits = Coefficients(np.zeros(6, bool), np.zeros(6), np.full(6, np.nan))
    surrogate = Surrogate(
        Curvature([Block(np.arange(6), PRECISION)], traits, 1.0), 1.0, PRECISION @ ESTIMATES, np.zeros(6)
    )
    edges = Edges(np.arange(6).reshape(SHAPE), np.zeros(SHAPE, np.int8), np.zeros(2, bool), np.zeros(2))
    cross = cross_curvatures(surrogate.operator, surrogate.state, edges.indices) * (not ignores_cross)
    rng = np.random.default_rng(1)
    batches = []
    for _ in range(n_batches):
        totals = Totals(*map(np.zeros, [(2, *SHAPE), (2, *SHAPE), (2, 2), (2, *SHAPE, 3), 1]))
        means = np.zeros(6)
        for number in range(n_passes):
            randoms = rng.random((2, 5)), rng.normal(size=(2, 5))
            group_pass(
                surrogate.operator,
                surrogate.state,
                edges,
                PRIORS,
                cross,
                np.arange(2),
                number % 2 == 0,
                *randoms,
                totals,
            )
            means += surrogate.coefficients
        batches.append([each / n_passes for each in (*totals, means)])
    return [np.array(each) for each in zip(*batches, strict=True)]


def largest_error(found):
    """In standard errors."""
    errors = []
    for number, (batches, exact) in enumerate(zip(found, enumerated(), strict=True)):
        scores = (batches.mean(axis=0) - exact) / (stats.sem(batches) + 1e-9)
        errors.append(np.abs(scores[..., ~np.eye(3, dtype=bool)] if number == 3 else scores).max())
    return max(errors)


def test_every_probability_and_mean_is_the_enumerated_one():
    assert largest_error(sampled(40, 1000)) < 5.5
    assert largest_error(sampled(40, 1000, ignores_cross=True)) > 5.5


@pytest.mark.parametrize("beta", [None, (1.0, 9.0), (0.5, 0.5)])
@pytest.mark.parametrize("factors", [[0.1] * 40, [1.0] * 40, [3.0] * 40, [0.3] * 39 + [2000.0]])
def test_the_ladder_integrates_the_counts_of_independent_departures(beta, factors):
    prior = RatePrior(np.full(40, 0.1), beta)
    ladder = RateLadder(prior)
    while not ladder.is_done:
        ladder.record(0.0 if ladder.rates is None else expit(logit(ladder.rates) + np.log(factors)).sum())
    shares = (np.arange(100_000) + 0.5) / 100_000
    rates = np.array([0.1 / 1.1]) if beta is None else 1 - np.sqrt(1 - stats.beta.ppf(shares, *beta))
    of_none = np.mean((1 - rates) ** 40)
    of_all = np.mean(np.prod(1 - rates[:, None] + np.outer(rates, factors), axis=1))
    assert prior.of_none == pytest.approx(of_none, rel=0.01)
    assert ladder.log_bayes_factor == pytest.approx(np.log((of_all - of_none) / (1 - of_none)), abs=0.1, rel=0.03)
