"""Groups under selection, on one edge between two yes/no items, where every answer is a sum over a grid."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi
from tests.pymc.conftest import _compile_nothing, default_backend  # noqa: F401
from tests.pymc.posteriors import QUIET

# Of the answers 00, 01, 10 and 11.
COUNTS = {"a": [30, 30, 30, 30], "b": [38, 22, 22, 38], "c": [35, 25, 22, 38]}
ANSWERS = pd.concat(
    [
        pd.DataFrame(np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0), columns=["u", "v"]).assign(group=name)
        for name, counts in COUNTS.items()
    ],
    ignore_index=True,
)
GRID = np.linspace(-8, 8, 801)
RATES = 1 - np.sqrt(1 - stats.beta.ppf((np.arange(400) + 0.5) / 400, 2, 3))


@cache
def likelihood(name):
    """Of the group's coupling, with its two Normal(0, 2) thresholds summed out. It is 1 at zero."""
    J, first, second = np.meshgrid(GRID, *[np.linspace(-3, 2, 51)] * 2, indexing="ij", sparse=True)
    exponents = np.broadcast_arrays(0 * J, second, first, first + second + J)
    logs = np.tensordot(COUNTS[name], exponents - logsumexp(exponents, axis=0), 1) - (first**2 + second**2) / 8
    return np.exp((totals := logsumexp(logs, axis=(1, 2))) - totals[len(GRID) // 2])


def exact(slab, deviation):
    """The Bayes factors: each group's own, for any group, for each pair, and for any difference."""
    step = GRID[1] - GRID[0]
    # As functions of the slab: the likelihood of a group without the edge, with the slab, and with its own coupling.
    ways = [
        [1 + 0 * GRID, likelihood(name), deviation.pdf(GRID - GRID[:, None]) @ likelihood(name) * step]
        for name in COUNTS
    ]
    chances = {0: np.array([1 - RATES, 0 * RATES, RATES]), 1: np.array([RATES / 2, 1 - RATES, RATES / 2])}
    own, shared, pairs, departs = np.zeros((3, 2)), np.zeros(2), np.zeros((3, 2)), np.zeros((2, 2))
    states = list(itertools.product([0, 1], itertools.product(range(3), repeat=3)))

    def events(kinds):
        return [any(kinds), *(one != other or one == 2 for one, other in itertools.combinations(kinds, 2))]

    def prior_of(rule, kinds):
        return chances[rule][list(kinds)].prod(axis=0) / 2

    event_priors = sum(np.outer(events(kinds), prior_of(rule, kinds)) for rule, kinds in states)
    for rule, kinds in states:
        product = np.prod([ways[group][kind] for group, kind in enumerate(kinds)], axis=0)
        evidence = slab.pdf(GRID) @ product * step if any(kinds) else 1.0
        prior = prior_of(rule, kinds)
        for group, kind in enumerate(kinds):
            if rule or kind != 1:
                others = np.delete(chances[rule][list(kinds)], group, axis=0).prod(axis=0)
                own[group, int(kind == 0)] += evidence * others.mean() * (0.5 if rule and kind else 1)
        for total, is_true, of_event in zip([shared, *pairs], events(kinds), event_priors, strict=True):
            total[int(not is_true)] += evidence * np.mean(prior / (of_event if is_true else 1 - of_event))
        departs[int(set(kinds) == {rule})] += prior.mean() * np.array([evidence, 1])
    by_name = {"J": own, "shared": shared[None], "difference": pairs}
    return {name: totals[:, 0] / totals[:, 1] for name, totals in by_name.items()}, np.divide(*np.divide(*departs.T))


def fit(slab, draws, **options):
    priors = {"coupling": slab, "difference": pm.Normal.dist(0, 0.6), "thresholds": pm.Normal.dist(0, 2)}
    model = pmi.network_model(ANSWERS, groups="group", priors=priors | {"difference_inclusion": pm.Beta.dist(2, 3)})
    return pmi.sample(draws, **{"tune": 200, "chains": 1, "model": model, **QUIET, **options})


def assert_factors(idata, slab, tolerance):
    factors, of_any = exact(slab, stats.norm(0, 0.6))
    for name, expected in factors.items():
        np.testing.assert_allclose(
            np.log(pmi.edge_table(idata, name)["bayes_factor"]), np.log(expected), atol=tolerance
        )
    assert np.log(pmi.centrality(idata).attrs["any_difference"]["bayes_factor"] / of_any) == pytest.approx(
        0, abs=tolerance
    )


@pytest.mark.slow
@pytest.mark.usefixtures("default_backend")
@pytest.mark.thorough
def test_every_bayes_factor_is_the_exact_one_also_at_another_width():
    # Reweighting needs some dozens of draws that lack a nearly certain edge.
    idata = fit(pm.Normal.dist(0, 1), 3500)
    assert_factors(idata, stats.norm(0, 1), 0.2)
    for name, scales in {"J": (2, 1.2), "shared": (2, 0.6), "difference": (1, 1.2)}.items():
        expected = exact(*(stats.norm(0, scale) for scale in scales))[0][name]
        found = pmi.prior_sensitivity(idata, name, widths=[2])["bayes_factor"]
        np.testing.assert_allclose(np.log(found), np.log(expected), atol=0.25)


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.usefixtures("default_backend")
@pytest.mark.parametrize(("method", "draws"), [("langevin", 2000), ("exact", 5000)])
def test_another_slab_and_the_exact_route(method, draws):
    assert_factors(fit(pm.Laplace.dist(0, 0.4), draws, method=method, chains=2), stats.laplace(0, 0.4), 0.35)
