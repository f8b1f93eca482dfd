"""Where log Z is out of reach, every route is right or raises."""

import numpy as np
import pymc as pm
import pytest

import pymc_ising as pmi
from tests.pymc.posteriors import QUIET

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
GRAPH = pmi.complete(30)
ROWS = np.random.default_rng(0).choice([-1.0, 1.0], (4, 30))
HOLES = np.where(np.eye(4, 30), np.nan, ROWS)


def mixture():
    components = [pmi.Ising.dist(J, graph=GRAPH) for J in (0.0, 0.05)]
    pm.Mixture("x", pm.Dirichlet("w", [1, 1]), components, observed=ROWS)


MODELS = {
    "observed": lambda: pmi.Ising("x", pm.Normal("J"), graph=GRAPH, observed=ROWS),
    "hidden": lambda: pm.Normal("y", pmi.Ising("x", 0.01, pm.Normal("b"), graph=GRAPH), observed=ROWS),
    "missing cells": lambda: pmi.Ising("x", pm.Normal("J"), graph=GRAPH, observed=HOLES),
    "rbm": lambda: pmi.RBM("x", pm.Normal("W", shape=(30, 40)), observed=ROWS > 0),
    "mixture": mixture,
}
STOCK_ROUTES = {
    "sample": lambda: pm.sample(**QUIET),
    "metropolis": pm.Metropolis,
    "nutpie": lambda: pm.sample(nuts_sampler="nutpie", **QUIET),
    "find_MAP": lambda: pm.find_MAP(progressbar=False),
    "smc": lambda: pm.sample_smc(chains=1, cores=1, progressbar=False),
}


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("route", STOCK_ROUTES.values(), ids=STOCK_ROUTES)
def test_stock_routes_raise(build, route):
    with pm.Model():
        build()
        with pytest.raises(ValueError, match=r"out of reach.*pymc_ising\.sample"):
            route()


def test_advi_raises():
    with pm.Model():
        MODELS["observed"]()
        with pytest.raises(ValueError, match="out of reach"):
            pm.fit(10, progressbar=False)


def test_only_a_free_variable_with_fixed_parameters_drops_the_constant():
    with pm.Model() as model:
        x = pmi.Ising("x", pm.Data("J", 0.01), graph=GRAPH)
    assert model.compile_logp()({"x": np.ones(30, int)}) == pytest.approx(0.01 * GRAPH.n_edges)
    with pm.Model() as observed:
        pmi.Ising("x", 0.01, graph=GRAPH, observed=ROWS)
    for attempt in (
        observed.logp,
        pm.observe(model, {"x": ROWS[0].astype(int)}).logp,
        lambda: pm.logp(x, ROWS[0].astype(int)),
        lambda: pm.logp(pmi.Ising.dist(0.01, graph=GRAPH), x.type()),
    ):
        with pytest.raises(ValueError, match="out of reach"):
            attempt()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("observed", {"method": "exact"}, "out of reach"),
        ("observed", {"nuts_sampler": "nutpie"}, "`nuts_sampler` would take 'J'"),
        ("observed", {"idata_kwargs": {"log_likelihood": True}}, "log-likelihood"),
        ("missing cells", {"idata_kwargs": {"log_likelihood": ["x_observed"]}}, "log-likelihood"),
        ("hidden", {"idata_kwargs": {"log_prior": True}}, "out of reach"),
        ("mixture", {}, "inside another distribution"),
        ("observed", {"method": "nuts"}, "`method` must be one of"),
        ("observed", {"exchange": {"length": 3}}, "'length'"),
        ("observed", {"method": "langevin", "langevin": {"step_size": 2}}, "`step_size`"),
        ("hidden", {"draws": 10**10}, "var_names"),
    ],
)
def test_sample_refuses_before_it_starts(name, arguments, message):
    with pm.Model():
        MODELS[name]()
        with pytest.raises(ValueError, match=message):
            pmi.sample(**arguments, **QUIET)


def test_a_foreign_step_on_the_parameters_is_refused():
    with pm.Model():
        J = pm.Normal("J")
        step = pm.Metropolis([J])
        pmi.Ising("x", J, graph=GRAPH, observed=ROWS)
        with pytest.raises(ValueError, match="`step` would take 'J'"):
            pmi.sample(step=step)


def test_discrete_parents_are_refused():
    with pm.Model():
        pmi.Ising("x", pm.Normal("J", shape=GRAPH.n_edges) * pm.Bernoulli("on", 0.5), graph=GRAPH, observed=ROWS)
        with pytest.raises(ValueError, match=r"discrete 'on'.*`included \* slab`"):
            pmi.sample()
    with pm.Model():
        pmi.Ising("x", 0.01, pmi.Ising("layer", 0.01, graph=GRAPH), graph=GRAPH, observed=ROWS)
        with pytest.raises(ValueError, match="discrete 'layer'"):
            pmi.sample()


def test_a_forced_method_is_used_or_refused():
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), graph=pmi.complete(3), likelihood="exact", observed=ROWS[:, :3])
        with pytest.raises(ValueError, match='likelihood="exact"'):
            pmi.sample(method="exchange")
    with pm.Model():
        pmi.Ising("x", 0.1, graph=GRAPH)
        with pytest.raises(ValueError, match="no random parameter"):
            pmi.sample(method="langevin")


def test_the_copy_does_not_leak():
    with pm.Model() as model:
        MODELS["hidden"]()
        variables = dict(model.named_vars)
        idata = pmi.sample(5, tune=5, chains=1, idata_kwargs={"log_likelihood": True}, **QUIET)
        residuals = ROWS - idata["posterior"]["x"].values[:, :, None]
        np.testing.assert_allclose(idata["log_likelihood"]["y"], -(residuals**2 + np.log(2 * np.pi)) / 2)
        assert dict(model.named_vars) == variables
        with pytest.raises(ValueError, match="out of reach"):
            pm.compute_log_likelihood(idata)
