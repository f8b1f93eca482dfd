"""Variables that another package's step claims stay with it, as pymc-bart's must."""

import numpy as np
import pymc as pm
import pytest
from pymc.step_methods.compound import BlockedStep, Competence

import pymc_ising as pmi
from pymc_ising._compat import registered_steps
from tests.pymc.posteriors import QUIET

SHORT = {**QUIET, "tune": 2, "chains": 1}


class Trees(BlockedStep):
    """Like pymc-bart's step, it alone knows its variable's prior. Here that is all at 0.25."""

    name = "trees"

    def __init__(self, vars, **kwargs):
        self.vars = vars
        self.stats_dtypes = [{}]

    @staticmethod
    def competence(var, has_grad):
        return Competence.IDEAL if var.name == "forest" else Competence.INCOMPATIBLE

    def set_rng(self, rng):
        pass

    def step(self, point):
        return {**point, "forest": np.full_like(point["forest"], 0.25)}, [{}]


@pytest.fixture(autouse=True)
def _registered():
    registered_steps().append(Trees)
    yield
    registered_steps().remove(Trees)


def network(n_nodes, is_parent=True):
    graph = pmi.complete(n_nodes)
    rows = np.random.default_rng(0).choice([-1, 1], (20, n_nodes))
    with pm.Model() as model:
        forest = pm.Normal("forest", shape=n_nodes)
        J = pm.Normal("J", 0, 0.01, shape=graph.n_edges if n_nodes < 10 else ())
        pmi.Ising("x", J, forest if is_parent else 0.0, graph=graph, observed=rows)
    return model


@pytest.mark.parametrize(
    ("n_nodes", "is_parent", "method", "route"),
    [(8, True, "auto", "exact"), (4, False, "exchange", "exchange"), (4, False, "langevin", "langevin")],
)
def test_a_claimed_variable_keeps_its_step(n_nodes, is_parent, method, route):
    idata = pmi.sample(3, model=network(n_nodes, is_parent), method=method, target_accept=0.9, **SHORT)
    assert (idata["posterior"]["forest"] == 0.25).all()
    assert idata["posterior"].attrs["ising_method"] == route


def test_selection_beside_a_claimed_field_takes_the_exact_route():
    with pm.Model():
        J = pm.Bernoulli("included", 0.5, shape=3) * pm.Normal("slab", shape=3)
        pmi.Ising("x", J, pm.Normal("forest", shape=3), graph=pmi.complete(3), observed=[[1, -1, 1]])
        idata = pmi.sample(3, **SHORT)
    assert (idata["posterior"]["forest"] == 0.25).all()


@pytest.mark.parametrize(("n_nodes", "method"), [(40, "auto"), (4, "exchange"), (4, "langevin")])
def test_a_route_without_log_z_refuses_to_take_it(n_nodes, method):
    with pytest.raises(ValueError, match=r"step Trees would take 'forest'.*pseudo"):
        pmi.sample(3, model=network(n_nodes), method=method, **SHORT)


@pytest.mark.parametrize("name", ["forest", "beta"])
def test_a_gibbs_step_draws_only_unclaimed_coefficients(name):
    with pm.Model():
        x = pmi.Ising("x", 0.0, graph=pmi.complete(3), encoding="binary")
        pm.Normal("y", np.ones((2, 3)) @ (pm.Normal(name, shape=3) * x), observed=[1.0, 2.0])
        assert (pmi.IsingGibbs([x])._conditional.children.structure.slabs is None) == (name == "forest")
