"""Which uses of indicators are served, which are refused, and what a run records."""

import logging

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_ising as pmi
from pymc_ising._pymc.posterior import langevin
from pymc_ising._pymc.posterior.routes import choose_route
from pymc_ising._pymc.posterior.structure import ModelStructure
from pymc_ising._pymc.terms import parents_of, start_of, terms_of
from pymc_ising._results.network import NetworkDraws
from tests.pymc.posteriors import QUIET

LARGE = pmi.complete(30)
EDGES = LARGE.n_edges
GROUP = np.arange(6) % 3
CONTRASTS = np.array([[1.0, 0], [-1, 1], [0, -1]])
SHORT = {"tune": 5, "chains": 1, "langevin": {"steps": 2}, **QUIET}


def coins(*shape):
    return np.random.default_rng(0).choice([-1, 1], shape)


def included(*shape, name="included"):
    return pm.Bernoulli(name, 0.5, shape=shape or EDGES)


def slab(*shape, name="slab"):
    return pm.Normal(name, shape=shape or EDGES)


def terms_for(couplings, graph=LARGE):
    with pm.Model() as model:
        pmi.Ising("x", couplings(), graph=graph, observed=coins(6, graph.n_nodes))
    return model, terms_of(model)


def route_for(couplings, graph=LARGE, method="auto"):
    model, terms = terms_for(couplings, graph)
    return choose_route(terms, method, start_of(model, parents_of(terms)), {}).method


@pytest.mark.parametrize(
    ("couplings", "is_gaussian"),
    [
        (lambda: slab() * included() / 3, True),
        (lambda: included() * pm.Deterministic("scaled", pm.HalfNormal("tau") * slab()), True),
        (lambda: pm.HalfCauchy("local", 1, shape=EDGES) * slab() * included(), True),
        (lambda: slab(name="J") + (GROUP[:, None] - 1) * included() * slab(), True),
        (lambda: (slab(name="J") + CONTRASTS @ (included(2, EDGES) * slab(2, EDGES)))[GROUP], True),
        (lambda: included() * (pm.Normal("centre") + slab()), False),
        (lambda: included() * pm.Uniform("slab", -1, 2, shape=EDGES), False),
        (lambda: included() * pm.NormalMixture("slab", [0.5, 0.5], [-1, 1], 0.3, shape=EDGES), False),
    ],
)
def test_served_forms(couplings, is_gaussian):
    [found] = ModelStructure(terms_for(couplings)[1]).slabs
    assert (found.rv.name, found.indicator.name, found.is_gaussian) == ("slab", "included", is_gaussian)


def with_potential():
    indicator = included()
    pm.Potential("sparse", -indicator.sum())
    return indicator * slab()


def used_twice():
    indicator = included()
    return indicator * slab() + GROUP[:, None] * indicator * slab(name="difference")


@pytest.mark.parametrize(
    "couplings",
    [
        with_potential,
        used_twice,
        lambda: 0.3 * included(),
        lambda: included() * pm.Normal("shared"),
        lambda: (included() + 0.01) * slab(),
        lambda: included() * included(name="other") * slab(),
        lambda: pt.tanh(included() * slab()),
        lambda: included() * pm.Flat("slab", shape=EDGES),
        lambda: included() * pm.ZeroSumNormal("slab", shape=EDGES),
        lambda: pm.Normal("slab", shape=EDGES) * pm.Binomial("included", 2, 0.5, shape=EDGES),
    ],
)
def test_other_forms_are_refused_with_the_cure(couplings):
    with pytest.raises(pmi.TooLargeError, match=r"discrete '(included|other)'.*`included \* slab`"):
        route_for(couplings)


def test_another_form_on_a_small_graph_takes_the_exact_route():
    assert route_for(lambda: 0.3 * included(6), pmi.complete(4)) == "exact"
    with pytest.raises(ValueError, match="exchange step cannot move"):
        route_for(lambda: included(6) * slab(6), pmi.complete(4), "exchange")


def small_model(rate=lambda: 0.5):
    with pm.Model("study") as model:
        J = pm.Deterministic("J", pm.Bernoulli("included", rate(), shape=3) * pm.StudentT("slab", 4, shape=3))
        pmi.Ising("x", J, graph=pmi.complete(["a", "b", "c"]), observed=coins(20, 3))
    return model


def test_a_seed_gives_the_same_selection_in_any_process():
    model = small_model()
    places = ({}, {"cores": 2, "mp_ctx": "fork"})
    first, second = (pmi.sample(5, model=model, **{**SHORT, "chains": 2, **where}) for where in places)
    assert set(first["posterior"].data_vars) == {"study::J", "study::included", "study::slab"}
    np.testing.assert_array_equal(first["posterior"]["study::slab"], second["posterior"]["study::slab"])
    assert pmi.edge_table(first, "study::J").equals(pmi.edge_table(second, "study::slab"))


def test_the_couplings_alone_are_enough_and_the_time_is_told(caplog, monkeypatch):
    monkeypatch.setattr(langevin, "_NOTABLE_SECONDS", 0)
    with caplog.at_level(logging.INFO, "pymc"):
        whole, part = (pmi.sample(5, model=small_model(), var_names=names, **SHORT) for names in (None, ["study::J"]))
    assert pmi.edge_table(whole, "study::J").equals(pmi.edge_table(part, "study::J"))
    assert "5 draws will take about" in caplog.text


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (lambda: np.array([0.1, 0, 1]), lambda draws: [0.1, 0, 1]),
        (
            lambda: pm.Beta("density", 1, 4) * np.array([1, 0.5, 1]),
            lambda draws: draws["study::density"].values[..., None] * [1, 0.5, 1],
        ),
        (lambda: pm.Uniform("u") ** 2, lambda draws: draws["study::u"].values[..., None] ** 2),
    ],
)
@pytest.mark.parametrize("method", ["langevin", "exact"])
def test_each_draw_s_prior_is_recorded(rate, expected, method):
    idata = pmi.sample(4, model=small_model(rate), method=method, **SHORT)
    table = pmi.edge_table(idata, "study::J")
    rates = np.broadcast_to(expected(idata["posterior"]), (1, 4, 3))
    # The step's probabilities were found under the draw before, and the exact route's are the draws themselves.
    recorded = np.exp(NetworkDraws(idata, "study::J", None).log_priors()[0])
    is_forced = np.isin(rates[0, 0], [0, 1])
    wanted = rates[:, 1:] if method == "exact" else rates[:, :-1]
    np.testing.assert_allclose(recorded[:, 1:, ~is_forced], wanted[..., ~is_forced], rtol=1e-5)
    np.testing.assert_allclose(table["inclusion"][is_forced], rates[0, 0, is_forced], atol=1e-12)
    assert table["bayes_factor"].isna().tolist() == is_forced.tolist()
