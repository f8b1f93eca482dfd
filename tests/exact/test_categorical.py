"""The K-state solvers against plain enumeration, published values and the Ising solvers."""

import math

import networkx as nx
import numpy as np
import pytest

import pymc_ising as pmi
from pymc_ising._base.checks import TooLargeError
from pymc_ising._exact import categorical_plan, elimination, spin_plan
from pymc_ising._exact.categorical import (
    CategoricalElimination,
    CategoricalEnumeration,
)
from pymc_ising._exact.ordering import best_ordering
from pymc_ising._kernels.interactions import Interaction, OrdinalInteraction, PottsInteraction
from tests import oracle_categorical as oracle

FORMS = {"potts": PottsInteraction, "ordinal": OrdinalInteraction, "table": Interaction}
MODELS = {
    "one node": (pmi.Graph(1, []), [4]),
    "pair": (pmi.Graph(2, [(1, 0)]), [127, 3]),
    "complete": (pmi.complete(6), [3, 5, 2, 4, 1, 3]),
    "lattice": (pmi.lattice((3, 3)), [3] * 9),
    "forest": (pmi.Graph(8, [(0, 3), (1, 3), (2, 3), (3, 4), (6, 5)]), [2, 3, 4, 3, 2, 3, 2, 3]),
    "petersen": (pmi.Graph(10, list(nx.petersen_graph().edges)), [2, 3] * 5),
    "branches": (
        pmi.Graph(7, [(0, 4), (0, 5), (1, 5), (1, 6), (2, 4), (2, 6), (3, 4), (3, 5), (3, 6)]),
        [3, 2, 4, 2, 3, 4, 2],
    ),
}


def solver_by(way, graph, counts, interaction):
    counts = np.array(counts)
    interaction = FORMS[interaction].of(int(counts.max()))
    if way == "enumeration":
        return CategoricalEnumeration(graph, counts, interaction)
    return CategoricalElimination(graph, counts, interaction, best_ordering(graph, counts))


@pytest.mark.parametrize("scale", [0.5, 50.0, 2000.0])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("interaction", FORMS)
@pytest.mark.parametrize("way", ["enumeration", "elimination"])
def test_moments(way, interaction, name, scale):
    graph, counts = MODELS[name]
    J, fields = oracle.random_parameters(graph, counts, scale, interaction=interaction)
    fields *= scale
    fields[1] = -1e30
    solver = solver_by(way, graph, counts, interaction)
    expected = oracle.moments(graph, counts, interaction, J, fields)
    for found, wanted in zip(solver.moments(J, fields), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
    assert solver.log_z(J, fields) == pytest.approx(expected[0], rel=1e-12)


@pytest.mark.parametrize("strongest", [1.0, -700.0])
@pytest.mark.parametrize("name", ["complete", "forest", "branches"])
@pytest.mark.parametrize("interaction", FORMS)
@pytest.mark.parametrize("way", ["enumeration", "elimination"])
def test_draws(way, interaction, name, strongest):
    graph, counts = MODELS[name]
    J, fields = oracle.random_parameters(graph, counts, 0.3, interaction=interaction)
    J[0] = strongest
    fields[1] = -1e30
    codes = solver_by(way, graph, counts, interaction).draw(J, fields, 50_000, np.random.default_rng(0))
    assert codes.dtype == np.int8
    oracle.assert_frequencies(codes - 1, counts, oracle.probabilities(graph, counts, interaction, J, fields))


@pytest.mark.parametrize(("n_states", "log_z"), [(2, 104.880877933157), (3, 122.578320432422), (4, 137.616882778405)])
def test_transfer_matrix_values(n_states, log_z):
    graph = pmi.lattice((8, 10))
    found = categorical_plan(graph, n_states, PottsInteraction).solver.log_z(
        np.full(graph.n_edges, 0.6), np.zeros(80 * n_states)
    )
    assert found == pytest.approx(log_z, abs=1e-8)


@pytest.mark.parametrize("scale", [0.5, 200.0])
def test_two_states_make_an_ising_model_also_in_segments(scale, monkeypatch):
    graph = pmi.lattice((7, 30))
    rng = np.random.default_rng(0)
    J = rng.normal(0, scale, graph.n_edges)
    b = rng.normal(0, 0.5, graph.n_nodes)
    log_z, edge_means, site_means = spin_plan(graph).solver.moments(J, b)
    monkeypatch.setattr(elimination, "_ONE_SEGMENT", 2**10)
    solver = solver_by("elimination", graph, [2] * graph.n_nodes, "potts")
    assert len(solver._segments) > 3
    found = solver.moments(2 * J, np.column_stack([-b, b]).ravel())
    assert found[0] == pytest.approx(log_z + J.sum(), rel=1e-12)
    np.testing.assert_allclose(2 * found[1] - 1, edge_means, atol=1e-9)
    np.testing.assert_allclose(2 * found[2][1::2] - 1, site_means, atol=1e-9)


def test_the_cheaper_way_is_chosen_and_kept():
    items = pmi.complete(7)
    assert categorical_plan(items, (5,) * 7, OrdinalInteraction).solver.method == "enumeration"
    assert (
        categorical_plan(items, (5,) * 7, OrdinalInteraction).solver
        is categorical_plan(items, np.full(7, 5), OrdinalInteraction).solver
    )
    tree = pmi.Graph(31, list(nx.balanced_tree(2, 4).edges))
    assert categorical_plan(tree, 127, PottsInteraction).solver.method == "elimination"


@pytest.mark.parametrize("graph", [pmi.complete(17), pmi.lattice((12, 12)), pmi.lattice((100, 100))], ids=repr)
def test_past_the_limits(graph):
    assert math.isinf(categorical_plan(graph, 5, PottsInteraction).seconds)
    with pytest.raises(TooLargeError, match="5 states a node"):
        _ = categorical_plan(graph, 5, PottsInteraction).solver
