"""`Potts`, `Ordinal` and `Pairwise` in PyMC: densities, forward draws and Gibbs steps."""

import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi
from tests import oracle_categorical as oracle
from tests.pymc.posteriors import QUIET
from tests.symbolic.backends import function

from . import examples
from .examples import GRAPH, KINDS, distribution, example

each_kind = pytest.mark.parametrize("kind", KINDS)
with_tables = pytest.mark.parametrize("kind", [*KINDS, "table"])
pytestmark = pytest.mark.filterwarnings("ignore:Data in x")


def fields_of(model):
    return model.thresholds if isinstance(model, pmi.OrdinalModel) else model.b


def dist(model, J, fields, **options):
    return distribution(model).dist(J, fields, graph=model.graph, n_states=model.n_states, **options)


@with_tables
@pytest.mark.parametrize("graph", [GRAPH, pmi.lattice((2, 2))], ids=["flat", "lattice"])
def test_logp_and_its_gradient(kind, graph):
    model = example(kind, graph)
    states = examples.states(model)
    J, fields = pt.tensor(shape=model.J.shape), pt.tensor(shape=fields_of(model).shape)
    logp = pm.logp(dist(model, J, fields), states.reshape(-1, *graph.shape))
    found, total, *gradient = function([J, fields], [logp, logp.sum(), *pt.grad(logp[7], [J, fields])], "FAST_COMPILE")(
        model.J, fields_of(model)
    )
    np.testing.assert_allclose(np.exp(found), examples.probabilities(model))
    assert total == pytest.approx(found.sum())
    _, pairs, sites = oracle.moments(*examples.arguments(model))
    sites = sites.reshape(4, -1)
    np.testing.assert_allclose(gradient[0].ravel(), oracle.edge_statistics(states[7], graph, kind, 4) - pairs)
    width = fields_of(model).shape[-1]
    np.testing.assert_allclose(gradient[1].reshape(4, width), (np.eye(sites.shape[1])[states[7]] - sites)[:, -width:])


@with_tables
def test_values_outside_the_support(kind):
    values = np.array([[0, 0, 0, 0], [0, 3, 0, 0], [-1, 0, 0, 0], [0, 2, 0, 0]])
    logp = pm.logp(distribution(example(kind)).dist(example(kind)), values).eval()
    assert np.isfinite(logp).tolist() == [True, False, False, kind == "potts"]


@with_tables
@pytest.mark.parametrize("graph", [GRAPH, pmi.lattice((2, 2))], ids=["flat", "lattice"])
def test_batches_and_the_pseudo_likelihood(kind, graph):
    models = [example(kind, graph, seed) for seed in range(4)]
    states = examples.states(models[0])
    rows = states[[5, 17, 40, 71]]
    J, fields = np.array([model.J for model in models]), np.array(list(map(fields_of, models)))
    full, pseudo = [], []
    for model, row in zip(models, rows, strict=True):
        p = examples.probabilities(model)
        full.append(np.log(p[(states == row).all(axis=1)][0]))
        others_agree = [np.delete(states == row, site, axis=1).all(axis=1) for site in range(4)]
        pseudo.append(sum(full[-1] - np.log(p[agree].sum()) for agree in others_agree))
    for likelihood, expected in (("auto", full), ("pseudo", pseudo)):
        logp = pm.logp(dist(models[0], J, fields, likelihood=likelihood), rows.reshape(4, *graph.shape))
        np.testing.assert_allclose(logp.eval(), expected)
    alone = dist(models[0], J[0], fields[0], likelihood="pseudo")
    assert pm.logp(alone, rows.reshape(4, *graph.shape)).eval()[0] == pytest.approx(pseudo[0])


@pytest.mark.parametrize("shape", [(), (3,), (1, 1, 3), (2, 1, 3), (2, 2, 1)])
def test_shared_fields(shape):
    graph, b = pmi.lattice((2, 2)), np.random.default_rng(0).normal(size=shape)
    model = pmi.PottsModel(0.4, np.broadcast_to(b, (2, 2, 3)), n_states=3, graph=graph)
    logp = pm.logp(dist(model, 0.4, b), examples.states(model).reshape(-1, 2, 2))
    np.testing.assert_allclose(np.exp(logp.eval()), examples.probabilities(model))


@with_tables
def test_forward_draws(kind):
    models = [example(kind, seed=seed) for seed in range(2)]
    batch = dist(models[0], [model.J for model in models], list(map(fields_of, models)), size=(5000, 2))
    draws = pm.draw(batch, random_seed=0)
    for number, model in enumerate(models):
        examples.assert_frequencies(draws[:, number], model)


@each_kind
def test_forward_draws_by_chains(kind):
    """Thirty items that are all joined, but of which only four are coupled, have no exact sums."""
    small, large = example(kind, pmi.complete(4)), example(kind, pmi.complete(30))
    J = np.zeros(large.graph.n_edges)
    J[(large.graph.edges < 4).all(axis=1)] = small.J
    fields = np.vstack([fields_of(small), fields_of(large)[4:]])
    examples.assert_frequencies(pm.draw(dist(large, J, fields, size=3000, sweeps=20), random_seed=0)[:, :4], small)


MEANS = np.array([-1.0, 0.3, 1.0, 2.0])
Y = np.array([0.8, -0.2, 1.5, 0.1])
CHILDREN = {
    "none": (lambda x: None, lambda x: 0.0),
    "by site": (
        lambda x: pm.Normal("y", pt.constant(MEANS)[x], observed=Y),
        lambda x: stats.norm.logpdf(Y, MEANS[x]).sum(axis=1),
    ),
    "ruling out": (
        lambda x: pm.Uniform("y", pt.constant(MEANS)[x] - 1.25, pt.constant(MEANS)[x] + 1.25, observed=Y),
        lambda x: stats.uniform.logpdf(Y, MEANS[x] - 1.25, 2.5).sum(axis=1),
    ),
    "several sites": (
        lambda x: pm.Laplace("y", x.max() + x[0], 1, observed=2.5),
        lambda x: stats.laplace.logpdf(2.5, x.max(axis=1) + x[:, 0]),
    ),
}


@pytest.mark.parametrize(
    ("kind", "child", "method"),
    [(kind, child, "gibbs") for kind in KINDS for child in CHILDREN]
    + [("potts", "by site", "cluster"), ("potts", "ruling out", "tempering"), ("ordinal", "by site", "tempering")]
    + [("table", "ruling out", "gibbs"), ("ordinal", "ruling out", "auto"), ("table", "several sites", "auto")],
)
def test_the_step_matches_enumeration(kind, child, method, caplog):
    model = example(kind)
    build, log_factor = CHILDREN[child]
    is_slow, name = child == "several sites", distribution(model).__name__
    with pm.Model(), caplog.at_level(logging.INFO, "pymc"):
        build(distribution(model)("x", model, initval=[1, 1, 2, 1]))
        settings = {f"{name.lower()}_gibbs": {"sweeps": 2 if is_slow else 6, "method": method}}
        idata = pm.sample(1000 if is_slow else 2000, tune=20, chains=1, **settings, **QUIET)
    assert f"{name}Gibbs: [x]" in caplog.text
    x, recorded = idata["posterior"]["x"].values, idata["sample_stats"]
    examples.assert_frequencies(x, model, examples.probabilities(model) * np.exp(log_factor(examples.states(model))))
    np.testing.assert_allclose(recorded["x_energy"], model.energy(x), atol=1e-9)
    assert (
        recorded["x_method"] == (3 if is_slow else {"gibbs": 0, "cluster": 1, "tempering": 2, "auto": 6}[method])
    ).all()


@with_tables
def test_missing_cells(kind):
    model = example(kind)
    rows = np.array([[0, np.nan, np.nan, np.nan], [2, 1, 0, 0], [np.nan, 1, np.nan, 2]])
    with pm.Model() as pymc_model:
        distribution(model)("x", model, observed=rows)
        settings = {f"{distribution(model).__name__.lower()}_gibbs": {"sweeps": 6}}
        idata = pm.sample(1500, tune=5, chains=1, **settings, **QUIET)
    for number in (0, 2):
        expected = examples.probabilities(model, clamp=rows[number])
        examples.assert_frequencies(idata["posterior"]["x"].values[0, :, number], model, expected)
    [own] = pymc_model.compile_logp(pymc_model["x_observed"], sum=False)(pymc_model.initial_point())
    np.testing.assert_allclose(own, examples.row_log_likelihoods(model, rows))


@each_kind
def test_a_random_log_z_out_of_reach_is_refused(kind):
    model = example(kind, pmi.complete(30))
    rows = np.zeros((2, 30), int)
    with pm.Model() as pymc_model:
        options = {"graph": model.graph, "n_states": model.n_states}
        distribution(model)("x", pm.Normal("J"), fields_of(model), observed=rows, **options)
        with pytest.raises(pmi.TooLargeError, match=f"{kind.title()} variable of 30 nodes.*random"):
            pymc_model.logp()
        with pytest.raises(pmi.TooLargeError, match="out of reach"):
            distribution(model)("y", model, likelihood="exact")


def test_a_mixture():
    models = [example("potts", seed=seed) for seed in range(2)]
    mixture = pm.Mixture.dist([0.3, 0.7], [pmi.Potts.dist(model) for model in models])
    expected = logsumexp([np.log(examples.probabilities(model)) for model in models], axis=0, b=[[0.3], [0.7]])
    np.testing.assert_allclose(pm.logp(mixture, examples.states(models[0])).eval(), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pmi.Potts("x", 1.0, graph=GRAPH), TypeError, "n_states"),
        (lambda: pmi.Potts("x", 1.0, np.zeros(4), n_states=3, graph=GRAPH), ValueError, r"\(3,\).*\(4, 3\)"),
        (lambda: pmi.Potts("x", example("ordinal")), TypeError, "pymc_ising.Ordinal"),
        (lambda: pmi.Ising("x", example("potts")), TypeError, "pymc_ising.Potts"),
        (lambda: pmi.Potts("x", example("potts"), n_states=4), ValueError, "own `n_states`"),
        (lambda: pmi.Potts("x", example("potts"), observed=[1, 2, 3, 3]), ValueError, "subtract 1"),
        (lambda: pmi.Ordinal("x", example("ordinal"), initval=2), ValueError, "column 1 holds 2"),
        (lambda: pmi.Ordinal("x", 1.0, graph=GRAPH), TypeError, "thresholds"),
        (lambda: pmi.IsingGibbs([pmi.Potts("x", example("potts"))]), ValueError, "is not one"),
    ],
)
def test_refusals(call, error, message):
    with pm.Model(), pytest.raises(error, match=message):
        call()
