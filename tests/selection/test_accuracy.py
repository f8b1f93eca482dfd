"""Selection against the enumeration of all graphs on four nodes."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import betaln, logsumexp

import pymc_ising as pmi
from pymc_ising._mcmc.langevin.settings import LangevinSettings
from pymc_ising._pymc.posterior import langevin
from tests.pymc.posteriors import LIMIT, QUIET, draw_rows
from tests.selection.graphs import Group, select, tables

pytestmark = pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
slow = pytest.mark.slow
GRAPH = pmi.complete(4)
TRUTH = pmi.IsingModel([1.6, 0, 0.8, -0.8, 0, 0.4], [-1, -0.5, 0, -0.5], graph=GRAPH, encoding="binary")
ROWS = draw_rows(TRUTH, 150)
RATES = np.array([0.2, 0.3, 0.5, 0.5, 0.7, 0.8])
SCALES = np.linspace(0.01, 4, 80)
# What the step's approximation and the importance sampling may add to the Monte Carlo error.
INCLUSION_ALLOWANCE = 0.01
# In posterior sds, and as a share.
MEAN_TOLERANCE = 0.3
SD_TOLERANCE = 0.12


def run(draws=400, **kwargs):
    return pmi.sample(draws, **{"tune": 150, "chains": 1, "langevin": {"steps": 12}, **QUIET, **kwargs})


def assert_matches(table, answer):
    size = len(table)
    assert table["inclusion_mcse"].max() < 0.03, "too few draws to test anything"
    assert (abs(table["inclusion"] - answer.inclusion) < LIMIT * table["inclusion_mcse"] + INCLUSION_ALLOWANCE).all()
    np.testing.assert_allclose((table["mean"] - answer.mean[:size]) / answer.sd[:size], 0, atol=MEAN_TOLERANCE)
    is_likely = answer.inclusion > 0.7
    np.testing.assert_allclose((table["sd"] / answer.sd[:size])[is_likely], 1, atol=SD_TOLERANCE)


def independent(distribution):
    return lambda values: distribution.logpdf(values).sum(axis=1)


def half_normal_scale(distribution):
    """The joint density of slabs whose common scale is HalfNormal(1)."""

    def log_density(values):
        by_scale = [
            distribution.logpdf(values / scale).sum(axis=1) - values.shape[1] * np.log(scale) for scale in SCALES
        ]
        return logsumexp(np.array(by_scale).T, axis=1, b=stats.halfnorm.pdf(SCALES) * np.diff(SCALES)[0])

    return log_density


def beta_binomial(is_in):
    return betaln(1 + is_in.sum(), 2 + (~is_in).sum())


def edgewise(is_in, rates=RATES):
    return np.log(np.where(is_in, rates, 1 - rates)).sum()


def exact(rows, of_graph, of_slabs, of_fields=stats.norm(0, 2), n_values=2):  # noqa: B008
    pairs, singles, agrees = tables(rows, n_values)
    size = pairs.shape[1]

    def log_prior(is_in, x):
        return of_graph(is_in) + of_slabs(x[:, :size][:, is_in]) + of_fields.logpdf(x[:, size:]).sum(axis=1)

    return select([Group(np.hstack([pairs, singles]), agrees)], size, log_prior)


def network(rate, slab, fields=None, rows=ROWS):
    J = pm.Deterministic("J", pm.Bernoulli("included", rate, shape=6) * slab)
    b = pm.Normal("b", 0, 2, shape=4) if fields is None else fields
    pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=rows)


@slow
def test_a_random_inclusion_rate():
    with pm.Model():
        network(pm.Beta("density", 1, 2), pm.Normal("slab", shape=6))
        # The rate and the indicators follow each other, which slows both.
        table = pmi.edge_table(run(1000))
    assert_matches(table, exact(ROWS, beta_binomial, independent(stats.norm())))
    for edge in (1, 4):
        # An edge's own factor is its odds when it alone is at even odds, and the others share the rate.
        own = exact(ROWS, lambda is_in, edge=edge: beta_binomial(np.delete(is_in, edge)), independent(stats.norm()))
        assert table["bayes_factor"][edge] == pytest.approx(own.inclusion[edge] / (1 - own.inclusion[edge]), rel=0.15)
    with pytest.raises(AssertionError):
        assert_matches(table, exact(ROWS, beta_binomial, independent(stats.norm(0, 3))))


@pytest.mark.parametrize(
    ("slab", "density"),
    [
        pytest.param(
            lambda: pm.Cauchy("slab", 0, 0.5, shape=6), independent(stats.cauchy(0, 0.5)), id="cauchy", marks=slow
        ),
        pytest.param(lambda: pm.HalfNormal("slab", shape=6), independent(stats.halfnorm()), id="positive", marks=slow),
        pytest.param(
            lambda: pm.Normal("slab", 0, pm.HalfNormal("scale"), shape=6),
            half_normal_scale(stats.norm),
            id="centred",
            marks=slow,
        ),
        pytest.param(
            # A Normal whose variance is exponential is a Laplace.
            lambda: pm.HalfNormal("scale") * pm.Exponential("local", 0.5, shape=6) ** 0.5 * pm.Normal("slab", shape=6),
            half_normal_scale(stats.laplace),
            id="local scales",
            marks=[slow, pytest.mark.thorough],
        ),
    ],
)
def test_any_slab_with_edgewise_rates(slab, density):
    with pm.Model():
        network(RATES, slab())
        table = pmi.edge_table(run())
    assert_matches(table, exact(ROWS, edgewise, density))


@slow
@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_missing_cells_and_fields_that_are_not_normal():
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.1, np.nan, ROWS)
    with pm.Model():
        network(RATES, pm.Normal("slab", shape=6), pm.Logistic("b", 1, 0.4, shape=4), rows)
        table = pmi.edge_table(run())
    assert_matches(table, exact(rows, edgewise, independent(stats.norm()), stats.logistic(1, 0.4)))


@slow
@pytest.mark.thorough
def test_rare_items_that_met_a_few_times():
    rows = np.zeros((3000, 4))
    rows[:12, 0] = rows[8:50, 1] = rows[45:70, 2] = rows[1::2, 3] = 1
    with pm.Model():
        network(0.02, pm.Normal("slab", 0, 1.5, shape=6), pm.Normal("b", 0, 5, shape=4), rows)
        table = pmi.edge_table(run(1500, tune=500))
    answer = exact(rows, lambda is_in: edgewise(is_in, 0.02), independent(stats.norm(0, 1.5)), stats.norm(0, 5))
    assert table["inclusion_mcse"].max() < 0.06, "too few draws to test anything"
    assert (abs(table["inclusion"] - answer.inclusion) < LIMIT * table["inclusion_mcse"] + INCLUSION_ALLOWANCE).all()


@slow
def test_ordinal_items_with_a_block_for_each_node(monkeypatch):
    monkeypatch.setattr(langevin, "DEFAULTS", LangevinSettings(dense_limit=0))
    rng = np.random.default_rng(0)
    rows = np.digitize(rng.normal(size=(120, 4)) + rng.normal(size=(120, 1)) * [1, 1, 0.5, 0.2], [-0.5, 0.7])
    with pm.Model():
        J = pm.Deterministic("J", pm.Bernoulli("included", RATES) * pm.Normal("slab", shape=6))
        pmi.Ordinal("x", J, pm.Normal("thresholds", 0, 2, shape=(4, 2)), graph=GRAPH, observed=rows)
        table = pmi.edge_table(run(600))
    assert_matches(table, exact(1.0 * rows, edgewise, independent(stats.norm()), n_values=3))


@slow
@pytest.mark.parametrize("form", ["batch", "variables"])
def test_differences_between_three_groups(form):
    contrast, group = np.array([-1.0, 0.0, 1.0]), np.arange(240) % 3
    rows = np.empty((240, 4))
    for number, weight in enumerate(contrast):
        J = TRUTH.J + weight * np.array([0, 0.8, 0, 0.4, 0, 0])
        rows[group == number] = draw_rows(pmi.IsingModel(J, TRUTH.b, graph=GRAPH, encoding="binary"), 80, number)
    with pm.Model():
        J, b = pm.Normal("J", shape=6), pm.Normal("b", shape=4)
        included, slab = pm.Bernoulli("included", pm.Beta("density", 1, 2), shape=6), pm.Normal("slab", shape=6)
        common = {"graph": GRAPH, "encoding": "binary"}
        if form == "batch":
            pmi.Ising("x", J + contrast[group][:, None] * included * slab, b, observed=rows, **common)
        for number, weight in enumerate(contrast if form == "variables" else ()):
            pmi.Ising(f"x{number}", J + weight * included * slab, b, observed=rows[group == number], **common)
        table = pmi.edge_table(run(), "slab")
    pairs, singles, agrees = tables(rows, 2)
    groups = [Group(np.hstack([w * pairs, pairs, singles]), agrees[group == g]) for g, w in enumerate(contrast)]

    def log_prior(is_in, x):
        return beta_binomial(is_in) + stats.norm.logpdf(x[:, np.append(is_in, [True] * 10)]).sum(axis=1)

    assert_matches(table, select(groups, 6, log_prior))
