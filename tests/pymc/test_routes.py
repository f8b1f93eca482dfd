"""Which route `sample` takes, and what it does with `pm.sample`'s arguments."""

import logging
from unittest.mock import Mock

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_ising as pmi
from pymc_ising._pymc.compiled import plain_function
from pymc_ising._pymc.elements import UnknownStructureError
from pymc_ising._pymc.posterior import linear
from pymc_ising._pymc.posterior.routes import choose_route
from pymc_ising._pymc.terms import parents_of, start_of, terms_of
from tests.pymc.posteriors import QUIET

SHORT = {"tune": 5, "chains": 1, **QUIET}


def coins(*shape):
    return np.random.default_rng(0).choice([-1, 1], shape)


def by_edge(graph, **kwargs):
    return pm.Normal("J", shape=graph.n_edges, **kwargs)


@pytest.mark.parametrize(
    ("graph", "n_rows", "couplings", "expected"),
    [
        (pmi.complete(18), 355, by_edge, "exact"),
        (pmi.lattice(2000), 1, lambda _: pm.Normal("J"), "exact"),
        (pmi.lattice((14, 179)), 1, lambda _: pm.Normal("J"), "exchange"),
        (pmi.lattice((100, 100)), 1, lambda graph: pm.Normal("J", shape=2)[graph.edge_direction], "exchange"),
        (pmi.complete(26), 500, by_edge, "langevin"),
        (pmi.complete(50), 2000, by_edge, "langevin"),
        (pmi.complete(50), 20_000, lambda _: pm.Normal("J"), "langevin"),
        (pmi.complete(16), 500, lambda graph: by_edge(graph) * np.linspace(0, 1, 500)[:, None], "langevin"),
        (pmi.complete(16), 500, lambda graph: by_edge(graph) * (np.arange(500) % 2)[:, None], "exact"),
        (pmi.complete(26), 500, lambda graph: by_edge(graph) * pm.Bernoulli("on", 0.5), "exact"),
        (pmi.complete(4), 50, lambda graph: by_edge(graph) * pm.Bernoulli("on", 0.5, shape=6), "langevin"),
        (pmi.complete(50), 10, lambda _: 0.01, "exact"),
    ],
)
def test_choice_by_cost(graph, n_rows, couplings, expected):
    with pm.Model() as model:
        pmi.Ising("x", couplings(graph), graph=graph, observed=coins(n_rows, *graph.shape))
    terms = terms_of(model)
    assert choose_route(terms, "auto", start_of(model, parents_of(terms)), {}).method == expected


def test_other_variables_keep_their_steps_and_the_choice_is_told(caplog):
    graph = pmi.lattice((30, 30))
    with (
        pm.Model("study", coords={"row": range(30), "column": range(30)}),
        caplog.at_level(logging.INFO, "pymc"),
    ):
        scale = pm.HalfNormal("scale", initval=0.01)
        x = pmi.Ising("x", pm.Normal("J", 0, scale), graph=graph, dims=("row", "column"))
        pm.Normal("y", pm.Deterministic("signal", x * 0.5), observed=pm.Data("image", 1.0 * coins(30, 30)))
        pm.Potential("bound", pt.switch(pm.Poisson("count", 3) < 10, 0, -np.inf))
        idata = pmi.sample(100, target_accept=0.9, **{**SHORT, "chains": 2, "compute_convergence_checks": True})
    for text in (
        "Ising method: exchange, because",
        "Exchange: [study::J]",
        "NUTS: [study::scale]",
        "Metropolis: [study::count]",
        "IsingGibbs: [study::x]",
        "ESS below 100",
    ):
        assert text in caplog.text
    posterior = idata["posterior"]
    assert posterior["study::x"].dims == ("chain", "draw", "row", "column")
    assert {"study::signal", "study::count"} < set(posterior.data_vars)
    assert posterior.attrs["ising_method"] == "exchange"
    assert "out of reach" in posterior.attrs["ising_reason"]
    assert posterior.attrs["ising_sweeps"] == idata["sample_stats"]["exchange_sweeps"].max() >= 8


def test_initial_values_and_given_steps_reach_the_copy():
    with pm.Model():
        x = pmi.Ising("x", 50.0, graph=pmi.complete(5), initval=-1)
        pmi.Ising("y", 50.0, graph=pmi.complete(5), initval=1)
        pmi.Ising("z", pm.Normal("J"), graph=pmi.complete(3), observed=coins(3, 3))
        step = pmi.IsingGibbs([x], method="gibbs")
        idata = pmi.sample(3, method="exchange", step=step, ising_gibbs={"method": "gibbs"}, target_accept=0.9, **SHORT)
    assert (idata["posterior"]["x"].values.max(), idata["posterior"]["y"].values.min()) == (-1, 1)


def test_a_start_outside_the_prior_is_refused():
    with pm.Model():
        J = pm.HalfNormal("J", default_transform=None)
        pmi.Ising("x", J, graph=pmi.complete(3), observed=coins(3, 3))
        for method in ("exchange", "langevin"):
            with pytest.raises(ValueError, match="starting point"):
                pmi.sample(method=method, initvals={"J": -1.0}, **SHORT)


@pytest.mark.parametrize(
    ("likelihood", "method", "label", "is_approximate"),
    [
        ("auto", "auto", "exact", 0),
        ("auto", "exchange", "exchange", 0),
        ("auto", "langevin", "langevin", 1),
        ("pseudo", "auto", "pseudo", 1),
    ],
)
def test_the_result_is_marked(likelihood, method, label, is_approximate):
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), graph=pmi.complete(3), likelihood=likelihood, observed=coins(20, 3))
        attributes = pmi.sample(3, method=method, **SHORT)["posterior"].attrs
    assert (attributes["ising_method"], attributes["ising_approximate"]) == (label, is_approximate)


def test_a_large_observed_variable_with_fixed_parameters_is_no_obstacle():
    with pm.Model():
        x = pmi.Ising("x", 0.01, graph=pmi.complete(30), observed=coins(30))
        pm.Normal("y", pm.Normal("mu") * x, observed=coins(30))
        assert pmi.sample(3, **SHORT)["posterior"].attrs["ising_method"] == "exact"


@pytest.mark.parametrize("method", ["exchange", "langevin"])
def test_a_seed_gives_the_same_draws_in_any_process(method):
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), graph=pmi.complete(4), observed=coins(20, 4))
        runs = [
            pmi.sample(5, method=method, **{method: {"sweeps": 9}, **SHORT, "chains": 2, **where})["posterior"][
                "J"
            ].values
            for where in ({}, {"cores": 2, "mp_ctx": "fork"})
        ]
    np.testing.assert_array_equal(*runs)
    assert not np.array_equal(*runs[0])


GROUP, COVARIATES = np.arange(8) % 2, np.random.default_rng(0).normal(size=(8, 2))


def normal(name, *shape):
    return pm.Normal(name, shape=shape)


@pytest.mark.parametrize(
    ("parameters", "n_coefficients", "n_coupling_rows"),
    [
        (lambda: (pm.HalfNormal("J"), 0.3), 1, 1),
        (lambda: (pm.HalfNormal("tau") * normal("z", 6), normal("b", 4)), 10, 1),
        (lambda: (normal("J", 2, 6)[GROUP], 0), 12, 2),
        (lambda: (pt.where(GROUP[:, None], normal("J", 6), 0.1 - normal("K") / 2), 0), 7, 2),
        (lambda: (normal("J", 6) + GROUP[:, None] * pm.HalfNormal("tau") * normal("z", 6), 0), 12, 2),
        (lambda: (0.2, normal("b", 4) + COVARIATES @ normal("slopes", 2, 4)), 12, 1),
        (lambda: (pt.zeros(6)[:2].set(normal("J", 2)), pt.tanh(COVARIATES @ normal("slopes", 2, 4))), 34, 1),
        (lambda: ((J := normal("J", 2, 6))[GROUP], (normal("b", 2, 4) - J @ np.tri(6, 4))[GROUP]), 20, 2),
        (lambda: ((z := normal("z", 6)) + z**2, pt.floor(z[0])), 13, 1),
    ],
)
@pytest.mark.parametrize("is_probed", [False, True])
def test_coefficients_are_few_and_give_the_parameters_back(
    parameters, n_coefficients, n_coupling_rows, is_probed, monkeypatch
):
    if is_probed:
        monkeypatch.setattr(linear, "jacobian", Mock(side_effect=UnknownStructureError))
    with pm.Model() as model:
        pmi.Ising("x", *parameters(), graph=pmi.complete(4), observed=coins(8, 4))
    [term] = terms_of(model)
    start = start_of(model, term.parents)
    factorisation = linear.Factorisation([term], start)
    [linear_map] = factorisation.maps()
    values = [np.random.default_rng(1).normal(size=value.shape) for value in start.values()]
    vector, *blocks = plain_function(term.parents, [factorisation.coefficients, *term.blocks])(*values)
    found, expected = linear_map(vector), term.rows.parameters(*blocks)
    assert (len(vector), len(found.couplings)) == (n_coefficients, n_coupling_rows)
    np.testing.assert_allclose(found.couplings[found.coupling_row], expected.couplings[expected.coupling_row])
    np.testing.assert_allclose(found.fields[found.field_row], expected.fields[expected.field_row])


def test_too_many_coefficients_are_refused():
    graph = pmi.complete(520)
    with pm.Model():
        pmi.Ising("x", by_edge(graph), graph=graph, observed=coins(3, 520))
        with pytest.raises(ValueError, match="complete graph of 500 nodes"):
            pmi.sample()
