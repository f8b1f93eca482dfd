"""Each Gibbs kernel against enumeration, and the vector kernels draw for draw against the scalar one."""

import networkx as nx
import numba
import numpy as np
import pytest
from scipy.special import logit

import pymc_ising as pmi
from pymc_ising._kernels import dense, simd
from pymc_ising._kernels.layout import adjacency, colour_order, gathered_layout, shifted_layout
from pymc_ising._samplers import Chains, gibbs
from tests import oracle


def sampler_with(kernel, graph, J, fields, clamp=None, beta=1.0):
    sampler = gibbs.GibbsSampler(graph, 1)
    sampler._packed, sampler._general = None, dict.fromkeys([False, True], kernel)
    sampler.set_parameters(J, fields, clamp, beta)
    return sampler


def reference(graph, order):
    return gibbs.Reference(gibbs.run_reference, adjacency(graph), order)


def kernel_and_order(name, graph):
    if name in ("shifted", "gathered"):
        layout = (shifted_layout if name == "shifted" else gathered_layout)(graph, 32)
        return gibbs.Blocks(graph, layout), layout.node
    if name == "dense":
        return gibbs.Dense(graph), np.arange(graph.n_nodes, dtype=np.int32)
    order = colour_order(graph)
    return gibbs.Lanes(graph) if name == "lanes" else reference(graph, order), order


def copies(model, times):
    """Many separate copies of a small model, interleaved so that the graph is banded."""
    graph = model.graph
    edges = (graph.edges[:, None, :] * times + np.arange(times)[:, None]).reshape(-1, 2)
    J, fields = model.to_encoding("spin")._parameters
    return pmi.Graph(graph.n_nodes * times, edges), np.repeat(J, times), np.repeat(fields, times)


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
@pytest.mark.parametrize("name", ["reference", "shifted", "gathered", "lanes", "dense", "packed"])
def test_state_frequencies(name, encoding):
    small = pmi.lattice((2, 3), diagonals=True)
    model, times = oracle.random_ising(small, encoding, scale=0.4), 32
    if name == "packed":
        J = 0.3125 * np.sign(np.random.default_rng(1).normal(size=small.n_edges))
        model, times = (
            pmi.IsingModel(J, [[0.25, 0, -0.5], [0, 0.25, 0]], graph=small).to_encoding(encoding),
            512,
        )
    clamp = np.array([0, 0, 0, 0, 1, 0], np.int8)
    graph, J, fields = copies(model, times)
    if name == "packed":
        sampler = gibbs.GibbsSampler(graph, 1)
        sampler.set_parameters(J, fields, np.repeat(clamp, times), 0.9)
        assert isinstance(sampler.kernel, gibbs.Packed)
    else:
        sampler = sampler_with(kernel_and_order(name, graph)[0], graph, J, fields, np.repeat(clamp, times), 0.9)
    chains = Chains.start(5, graph.n_nodes, np.random.default_rng(0))
    sampler.advance(chains, 50)
    _, states = sampler.record(chains, 20_000 // times, 15)
    values = states.reshape(-1, small.n_nodes, times).swapaxes(1, 2)
    given = np.where(clamp, clamp, np.nan)
    oracle.assert_frequencies(values, oracle.probabilities(model, 0.9, given))
    assert oracle.frequency_p_value(values, oracle.probabilities(model, 0.95, given)) < 1e-3


def regular_graph(n_nodes):
    return pmi.Graph(n_nodes, list(nx.random_regular_graph(3, n_nodes, seed=0).edges))


@pytest.mark.parametrize("scale", [0.5, 50.0, 1e6, 1e40])
@pytest.mark.parametrize("by_chain", [False, True])
@pytest.mark.parametrize(
    ("name", "graph"),
    [
        ("shifted", pmi.lattice((37, 41))),
        ("shifted", pmi.lattice((6, 8, 40), periodic=True)),
        ("gathered", regular_graph(700)),
        ("lanes", regular_graph(100)),
        ("dense", pmi.complete(70)),
        ("dense", pmi.complete(128)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_shortcuts_change_no_draw(name, graph, by_chain, scale):
    rng = np.random.default_rng(2)
    n_chains = 35 if name == "lanes" else 3
    rows = (n_chains if by_chain else 1, graph.n_nodes)
    J = rng.normal(0, scale / np.sqrt(2 * graph.n_edges / graph.n_nodes), graph.n_edges)
    parameters = J, rng.normal(0, scale, rows), rng.choice([0, 0, 0, 0, 0, 0, 1, -1], rows), -1.3
    kernel, order = kernel_and_order(name, graph)
    start = Chains.start(n_chains, graph.n_nodes, rng)
    fast = sampler_with(kernel, graph, *parameters).record(start.copy(), 20, 2)
    plain = sampler_with(reference(graph, order), graph, *parameters).record(start.copy(), 20, 2)
    np.testing.assert_array_equal(fast[1], plain[1])
    np.testing.assert_allclose(fast[0], plain[0], rtol=1e-9, atol=1e-9 * scale)


def test_dense_totals_do_not_depend_on_how_draws_are_split():
    rng, graph = np.random.default_rng(0), pmi.complete(140)
    parameters = rng.normal(0, 0.1, graph.n_edges), rng.normal(0, 0.1, graph.n_nodes), None, 1.0
    start = Chains.start(2, graph.n_nodes, rng)
    sampler, chains = sampler_with(gibbs.Dense(graph), graph, *parameters), start.copy()
    totals, states = sampler.record(start, dense.DRAWS_AT_ONCE + 9)
    parts = [sampler.record(chains, draws)[0] for draws in (1, 8, dense.DRAWS_AT_ONCE)]
    np.testing.assert_array_equal(np.hstack(parts), totals)
    exact = states[..., graph.edges].prod(axis=-1) @ parameters[0] + states @ parameters[1]
    np.testing.assert_allclose(totals[..., 0], exact, rtol=0, atol=1e-9)


def test_quick_logits_bound_every_uniform_number():
    @numba.njit
    def fill(bits, middle, spread):
        for start in range(0, len(bits), 64):
            found = dense.logits(simd.load(bits, start, 64))
            simd.store(middle, start, found[0])
            simd.store(spread, start, found[1])

    middle, spread = np.empty((2, 2**16), np.float32)
    fill(np.arange(2**16, dtype=np.uint16), middle, spread)
    # A uniform number has 68 bits.
    edges = np.clip(logit(np.arange(2**16 + 1) / 2**16), -50, 50)
    assert (middle - spread < edges[:-1]).all()
    assert (middle + spread > edges[1:]).all()


@pytest.mark.parametrize(
    "graph",
    [pmi.lattice((45, 51)), pmi.lattice((16, 16, 16), periodic=True), pmi.lattice((64, 64), diagonals=True)],
    ids=["open", "cube", "diagonals"],
)
def test_packed_totals_and_conditionals(graph):
    rng = np.random.default_rng(3)
    model = pmi.IsingModel(0.2 * rng.choice([-1, 1], graph.n_edges), 0.1, graph=graph)
    sampler = gibbs.GibbsSampler(graph, 1)
    sampler.set_parameters(model.J, model.b.ravel())
    assert isinstance(sampler.kernel, gibbs.Packed)
    chains = Chains.start(2, graph.n_nodes, rng)
    sampler.advance(chains, 50)
    totals, states = sampler.record(chains, 100, 5)
    np.testing.assert_allclose(totals[..., 0], -model.energy(states), atol=1e-8)
    np.testing.assert_array_equal(totals[..., 1], states.sum(axis=-1))
    # In equilibrium x - tanh(local field) has mean zero, given everything else.
    x = states.reshape(-1, graph.n_nodes).T
    field = model.coupling_matrix(sparse=True) @ x + 0.1
    scores = ((x - np.tanh(field)) * field).mean(axis=0)
    assert abs(scores.mean()) < 5 * scores.std() / np.sqrt(len(scores))


def test_many_chains_skip_the_zeros_of_a_large_complete_graph():
    graph = pmi.complete(300)
    sampler = gibbs.GibbsSampler(graph, 64)
    for every, kind in ((1, gibbs.Dense), (50, gibbs.Lanes), (1, gibbs.Dense)):
        sampler.set_parameters(0.01 * (np.arange(graph.n_edges) % every == 0), np.zeros(300))
        assert isinstance(sampler.kernel, kind)


@pytest.mark.parametrize("encoding", ["spin", "binary"])
def test_pairs_that_are_counted_by_bits_are_the_products(encoding):
    family = pmi.IsingModel(0.1, graph=pmi.complete(70), encoding=encoding)._family
    spins = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (1111, 70))
    values = (spins if encoding == "spin" else spins > 0).astype(int)
    pairs, sites = family.totals(spins)
    np.testing.assert_array_equal(pairs, (values.T @ values)[np.triu_indices(70, 1)])
    np.testing.assert_array_equal(sites, values.sum(axis=0))
