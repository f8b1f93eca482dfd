"""Enumeration and elimination against the plain oracle."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pymc_ising as pmi
from pymc_ising._exact import elimination
from pymc_ising._exact.elimination import Elimination
from pymc_ising._exact.enumeration import Enumeration
from pymc_ising._exact.ordering import best_ordering
from tests import oracle


def random_graph(n_nodes, density, seed=0):
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(pmi.complete(n_nodes).edges)
    return pmi.Graph(n_nodes, rng.permuted(pairs[: int(density * len(pairs))], axis=1))


def by_elimination(graph):
    return Elimination(graph, best_ordering(graph))


GRAPHS = {
    "one spin": pmi.Graph(1, []),
    "two spins": pmi.complete(2),
    "no edges": pmi.Graph(4, []),
    "pieces": pmi.Graph(8, [(5, 1), (1, 7), (7, 5), (2, 6)]),
    "star": pmi.Graph(7, [(3, i) for i in (0, 1, 2, 4, 5, 6)]),
    "torus": pmi.lattice((3, 4), periodic=True),
    "sparse": random_graph(13, 0.3),
    "dense": random_graph(14, 0.8),
    "complete": pmi.complete(11),
}
each_solver = pytest.mark.parametrize("build", [Enumeration, by_elimination])
each_graph = pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)


def statistics(graph):
    states = oracle.all_states(graph.n_nodes, "spin")
    return np.hstack([states[:, graph.edges].prod(axis=2), states])


@each_solver
@each_graph
@pytest.mark.parametrize("scale", [0.5, 8, 50, 1e4])
def test_log_z_and_means(build, graph, scale):
    model, solver = oracle.random_ising(graph, scale=scale), build(graph)
    with np.errstate(all="raise"):
        log_z, *means = solver.moments(model.J, model.b.ravel())
        assert solver.log_z(model.J, model.b.ravel()) == pytest.approx(log_z, rel=1e-13)
    assert log_z == pytest.approx(oracle.log_z(model), rel=1e-12)
    expected = oracle.probabilities(model) @ statistics(graph)
    np.testing.assert_allclose(np.concatenate(means), expected, atol=1e-12 * max(scale, 10))


@each_solver
@pytest.mark.parametrize("J", [-50.0, -1e3, -1e200])
def test_full_frustration(build, J):
    # The ground states of 10 mutually opposed spins are the 252 even splits.
    graph = pmi.complete(10)
    log_z, edge_means, site_means = build(graph).moments(np.full(45, J), np.zeros(10))
    assert log_z == pytest.approx(-5 * J + np.log(252), rel=1e-13)
    assert np.abs(np.append(edge_means, site_means)).max() <= 1 + 1e-12
    if J > -1e6:
        np.testing.assert_allclose(edge_means, -1 / 9, atol=1e-10)


@each_solver
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e308])
def test_parameters_that_are_not_finite(build, bad):
    solver = build(pmi.complete(3))
    for J, b in (([1, bad, 1], [0, 0, 0]), ([1, 1, 1], [0, 0, bad])):
        assert np.isnan(solver.log_z(J, b))
        assert np.isnan(np.hstack(solver.moments(J, b))).all()
        with pytest.raises(ValueError, match="finite"):
            solver.draw(J, b, 1, np.random.default_rng(0))
    with pytest.raises(ValueError, match="must have the shapes"):
        solver.log_z([1.0], [0, 0, 0])


@each_solver
@each_graph
def test_draws(build, graph):
    model, solver = oracle.random_ising(graph), build(graph)
    spins = solver.draw(model.J, model.b.ravel(), 40_000, np.random.default_rng(1))
    assert spins.dtype == np.int8
    assert set(np.unique(spins)) == {-1, 1}
    oracle.assert_frequencies(spins, oracle.probabilities(model))
    assert solver.draw(model.J, model.b.ravel(), 0, np.random.default_rng(1)).shape == (0, graph.n_nodes)


@each_solver
@pytest.mark.parametrize("strength", [50, 500])
def test_draws_under_strong_frustration(build, strength):
    model = pmi.IsingModel(-strength, np.linspace(-0.5, 0.5, 7), graph=pmi.complete(7))
    spins = build(model.graph).draw(model.J, model.b, 20_000, np.random.default_rng(2))
    assert (np.abs(spins.sum(axis=1)) == 1).all()
    oracle.assert_frequencies(spins, oracle.probabilities(model))


@pytest.mark.parametrize("name", ["pieces", "sparse", "dense", "torus"])
def test_recomputed_segments_change_nothing(name, monkeypatch):
    model = oracle.random_ising(GRAPHS[name])
    J, b = model.J, model.b.ravel()
    whole = np.hstack(by_elimination(model.graph).moments(J, b))
    monkeypatch.setattr(elimination, "_ONE_SEGMENT", 4)
    solver = by_elimination(model.graph)
    assert len(solver._segments) > 1
    np.testing.assert_allclose(np.hstack(solver.moments(J, b)), whole, atol=1e-13)
    oracle.assert_frequencies(solver.draw(J, b, 20_000, np.random.default_rng(4)), oracle.probabilities(model))


@pytest.mark.parametrize(("n_nodes", "density", "scale"), [(21, 0.9, 0.3), (21, 0.9, 30), (27, 0.45, 0.5)])
def test_the_two_ways_agree_on_wide_tables(n_nodes, density, scale):
    model = oracle.random_ising(random_graph(n_nodes, density), scale=scale)
    first, second = (build(model.graph).moments(model.J, model.b) for build in (Enumeration, by_elimination))
    np.testing.assert_allclose(np.hstack(first), np.hstack(second), atol=1e-10)


@each_solver
def test_threads_share_a_solver(build):
    solver = build(GRAPHS["dense"])
    models = [oracle.random_ising(GRAPHS["dense"], seed=seed) for seed in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda model: np.hstack(solver.moments(model.J, model.b)), models))
    np.testing.assert_allclose(together, [np.hstack(solver.moments(m.J, m.b)) for m in models], atol=1e-13)
