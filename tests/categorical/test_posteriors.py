"""The routes of `sample` on K-state variables, against exact posteriors."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_ising as pmi
from tests.datasets import data_file
from tests.pymc.posteriors import QUIET, assert_posterior, quadrature

from . import examples
from .examples import GRAPH

pytestmark = pytest.mark.filterwarnings("ignore:Data in x", "error::pymc_ising.MixingWarning")
each_route = pytest.mark.parametrize("method", [pytest.param("exact", marks=pytest.mark.slow), "exchange", "langevin"])
COUNTS = [3, 2, 4, 3]


def run(method, draws=400, tune=150):
    # Asking for sweeps makes the exchange step use chains, though exact sums are cheap here.
    idata = pmi.sample(draws, tune=tune, chains=1, method=method, exchange={"sweeps": 10}, nuts_sampler="pymc", **QUIET)
    assert idata["posterior"].attrs["ising_method"] == method
    return idata


def with_normal_priors(log_likelihood, *axes):
    return quadrature(lambda *point: stats.norm.logpdf(point).sum() + log_likelihood(*point), *axes)


@each_route
def test_ordinal_items_with_missing_cells(method):
    slope = np.array([1.0, 1.5, 1.0])

    def model(J, level):
        return pmi.OrdinalModel(J, level * slope, graph=GRAPH, n_states=COUNTS)

    rows = examples.draw_rows(model(0.25, -0.6), 60)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    with pm.Model():
        pmi.Ordinal("x", pm.Normal("J"), pm.Normal("level") * slope, graph=GRAPH, n_states=COUNTS, observed=rows)
        # The two are strongly correlated, which NUTS needs longer for.
        idata = run(method, 1000, 500) if method == "exact" else run(method)
    exact = with_normal_priors(
        lambda *point: examples.row_log_likelihoods(model(*point), rows).sum(),
        np.linspace(-0.1, 0.6, 31),
        np.linspace(-1.6, 0.4, 31),
    )
    assert_posterior(idata, ["J", "level"], *exact)


@pytest.mark.slow
@each_route
def test_potts_rows_with_a_covariate(method):
    dose, effect = np.repeat([0.0, 1.0], 30), np.array([0.0, 1.0, -0.5])

    def model(J, b):
        return pmi.PottsModel(J, b * effect, n_states=3, graph=GRAPH)

    rows = np.vstack([examples.draw_rows(model(0.5, b), 30) for b in (0.0, 0.6)])
    with pm.Model():
        b = pm.Normal("slope") * dose[:, None, None] * effect
        pmi.Potts("x", pm.Normal("J"), b, n_states=3, graph=GRAPH, observed=rows)
        idata = run(method)

    def log_likelihood(J, slope):
        halves = ((model(J, 0.0), rows[:30]), (model(J, slope), rows[30:]))
        return sum(examples.row_log_likelihoods(*half).sum() for half in halves)

    exact = with_normal_priors(log_likelihood, np.linspace(-0.2, 1.2, 31), np.linspace(-0.2, 1.5, 31))
    assert_posterior(idata, ["J", "slope"], *exact)


@pytest.mark.parametrize("method", ["exchange", "langevin"])
@pytest.mark.parametrize("is_hidden", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["observed", "hidden"])
def test_a_narrow_potts_lattice(method, is_hidden):
    graph, means = pmi.lattice((4, 40)), np.arange(3.0)

    def model(J, b=0.0):
        return pmi.PottsModel(J, b, n_states=3, graph=graph)

    x = pmi.simulate(model(0.7), 1, chains=1, method="exact", random_seed=0)["posterior"]["x"].values[0, 0]
    y = np.random.default_rng(0).normal(means[x], 0.4)
    with pm.Model():
        field = pmi.Potts("x", pm.Normal("J"), n_states=3, graph=graph, observed=None if is_hidden else x)
        pm.Normal("y", pt.constant(means)[field], 0.4, observed=y)
        idata = run(method, 600)

    def log_likelihood(J):
        if not is_hidden:
            return pmi.log_likelihood(model(J), x)
        evidence = stats.norm.logpdf(y[..., None], means, 0.4)
        return pmi.log_partition(model(J, evidence)).value - pmi.log_partition(model(J)).value

    assert_posterior(idata, ["J"], *with_normal_priors(log_likelihood, np.linspace(0, 1.5, 61)))


@each_route
def test_tables_with_missing_cells(method):
    base = examples.example("table")

    def model(J, b):
        return pmi.PairwiseModel(J * base.J, b * base.b, graph=GRAPH, n_states=COUNTS)

    rows = examples.draw_rows(model(0.8, 0.5), 60)
    rows[np.random.default_rng(0).random(rows.shape) < 0.05] = np.nan
    with pm.Model():
        pmi.Pairwise("x", pm.Normal("J") * base.J, pm.Normal("b") * base.b, graph=GRAPH, n_states=COUNTS, observed=rows)
        idata = run(method)
    exact = with_normal_priors(
        lambda *point: examples.row_log_likelihoods(model(*point), rows).sum(),
        np.linspace(-0.2, 1.8, 17),
        np.linspace(-1.2, 2.2, 17),
    )
    assert_posterior(idata, ["J", "b"], *exact)


def test_a_category_that_nobody_chose_leaves_the_posterior_finite():
    rows = np.random.default_rng(0).choice([1, 2, 4], (80, 3))
    with pm.Model():
        thresholds = pm.Normal("thresholds", 0, 5, shape=(3, 3))
        pmi.Ordinal("x", pm.Normal("J", shape=3), thresholds, graph=pmi.complete(3), levels=[1, 2, 3, 4], observed=rows)
        means = run("langevin", 200)["posterior"]["thresholds"].mean(["chain", "draw"]).values
    assert (np.abs(means[:, [0, 2]]) < 2).all()
    assert ((means[:, 1] > -12) & (means[:, 1] < -3)).all()


@pytest.mark.slow
def test_seven_wenchuan_items_by_langevin_match_the_exact_route(default_backend):
    answers = pd.read_csv(data_file("wenchuan.csv")).dropna().iloc[:, :7]
    graph = pmi.complete(answers.columns)
    with pm.Model():
        J, thresholds = pm.Normal("J", shape=graph.n_edges), pm.Normal("thresholds", 0, 10, shape=(7, 4))
        pmi.Ordinal("x", J, thresholds, graph=graph, levels=range(1, 6), observed=answers)
        exact, found = (pmi.sample(2000, chains=1, method=m, **QUIET)["posterior"] for m in ("exact", "langevin"))
    for name in ("J", "thresholds"):
        wanted, draws = exact[name].values[0], found[name].values[0]
        assert (np.abs(draws.mean(axis=0) - wanted.mean(axis=0)) < 0.2 * wanted.std(axis=0)).all()
        np.testing.assert_allclose(draws.std(axis=0), wanted.std(axis=0), rtol=0.15)
