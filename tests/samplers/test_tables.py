"""The rows of a predictive table, where they share tempering ladders."""

import logging

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._base.states import SPIN
from pymc_ising._families import IsingFamily
from pymc_ising._simulation import independent
from pymc_ising._simulation.choice import Choice
from tests import oracle


def density_of(model):
    return IsingFamily(SPIN, model.graph).density(model.J, model.b)


def test_rows_along_ladders_match_enumeration():
    model = oracle.random_ising(pmi.complete(8), scale=0.8)
    rows = independent._along_ladders(density_of(model), Choice("tempering", ""), 4000, np.random.default_rng(0))
    oracle.assert_frequencies(rows, oracle.probabilities(model))


@pytest.mark.slow
def test_sums_over_a_large_frustrated_table():
    """On 100 dense nodes of four kinds, the sums of each kind's spins can be enumerated."""
    kinds = np.arange(100) % 4
    patterns = np.array([[1, 1, 1, 1], [1, 1, -1, -1], [1, -1, 1, -1]])
    between = np.einsum("p,pa,pb->ab", [0.022, 0.021, -0.02], patterns, patterns)
    fields = np.array([0.01, 0.0, -0.02, 0.02])
    graph = pmi.complete(100)
    density = density_of(pmi.IsingModel(between[*kinds[graph.edges].T], fields[kinds], graph=graph))
    sums = 2 * np.indices([26] * 4).reshape(4, -1).T - 25
    log_p = stats.binom.logpmf((sums + 25) // 2, 25, 0.5).sum(axis=1)
    log_p += np.einsum("sa,ab,sb->s", sums, between, sums) / 2 + sums @ fields
    exact = np.exp(log_p - logsumexp(log_p))

    def statistics(sums):
        overlaps = sums @ patterns.T
        return np.concatenate([overlaps, overlaps**2], axis=-1)

    mean = exact @ statistics(sums)
    sd = np.sqrt(exact @ (statistics(sums) - mean) ** 2)
    rng = np.random.default_rng(0)
    tables = np.array([independent.draw_table(density, 100, rng) for _ in range(12)])
    assert density.family.memo["choice"][1].method == "tempering"
    z = (statistics(tables.reshape(12, 100, 25, 4).sum(axis=2)).mean(axis=1) - mean) / sd * np.sqrt(100)
    assert np.abs(z.mean(axis=0)).max() * np.sqrt(12) < 5
    # Rows that leaned on one another would spread the tables' sums.
    assert (z**2).sum(axis=0).max() < stats.chi2.isf(oracle.FALSE_ALARM, 12)


def test_a_pilot_is_not_rerun_and_earlier_draws_change_nothing(monkeypatch):
    models = [oracle.random_ising(pmi.complete(40), scale=scale) for scale in (1.0, 0.1)]
    fresh = independent.draw_table(density_of(models[0]), 8, np.random.default_rng(1))
    pilots = []
    choose = independent.choose_draws
    monkeypatch.setattr(independent, "choose_draws", lambda *args: pilots.append(choose(*args)) or pilots[-1])
    family = density_of(models[0]).family
    for model in (models[1], models[0], models[0]):
        table = independent.draw_table(family.density(model.J, model.b), 8, np.random.default_rng(1))
    assert [pilot.method for pilot in pilots] == ["gibbs", "tempering"]
    np.testing.assert_array_equal(table, fresh)


def test_a_long_wait_is_announced_once(caplog):
    caplog.set_level(logging.INFO, "pymc.ising")
    density = density_of(oracle.random_ising(pmi.complete(40), scale=0.01))
    for n_tables, expected in [(1, 0), (10_000, 1), (10_000, 1)]:
        independent.draw_table(density, 2, np.random.default_rng(0), None, n_tables)
        assert caplog.text.count("500 take about") == expected
