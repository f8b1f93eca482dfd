"""The K-state samplers against enumeration, and their vector kernels draw for draw against the scalar one."""

import networkx as nx
import numpy as np
import pytest

import pymc_ising as pmi
from pymc_ising._exact import categorical_plan
from pymc_ising._kernels.interactions import Interaction, OrdinalInteraction, PottsInteraction
from pymc_ising._kernels.layout import adjacency, colour_order, gathered_layout, shifted_layout
from pymc_ising._kernels.pairwise import PairwiseSites, add_neighbours, change_level
from pymc_ising._samplers import categorical
from pymc_ising._samplers.categorical import categorical_sampler
from pymc_ising._samplers.core import Chains, new_streams
from pymc_ising._samplers.gibbs import Reference
from tests import oracle as binary_oracle
from tests import oracle_categorical as oracle

FORMS = {"potts": PottsInteraction, "ordinal": OrdinalInteraction, "table": Interaction}
METHODS = [(kind, method) for kind in oracle.INTERACTIONS for method in ("gibbs", "tempering")] + [("potts", "cluster")]
SMALL = pmi.Graph(5, [(0, 1), (1, 2), (2, 3), (3, 4), (0, 2), (4, 1), (0, 4)])
COUNTS = [3, 4, 2, 4, 3]


def start(n_chains, n_nodes, n_states, seed=0):
    rng = np.random.default_rng(seed)
    return Chains(rng.integers(1, n_states + 1, (n_chains, n_nodes), np.int8), new_streams(n_chains, rng))


def sampler_with(name, graph, counts, interaction, like=None):
    """Gibbs by the named kernel. The reference takes the order of the kernel that it is `like`."""
    sampler = categorical_sampler(graph, counts, FORMS[interaction], "gibbs", 1)
    sites = categorical.categorical_sites(graph, counts, FORMS[interaction])
    build = {"shifted": shifted_layout, "gathered": gathered_layout}.get(like or name)
    layout = build and build(graph, 32)
    if name == "reference":
        sampler.kernel = Reference(categorical.run_reference, sites, layout.node if layout else colour_order(graph))
    elif name == "lanes":
        sampler.kernel = categorical.CategoricalLanes(graph, sites)
    else:
        sampler.kernel = categorical.CategoricalBlocks(sites, layout)
    return sampler


def given(clamp):
    return np.where(clamp, clamp - 1.0, np.nan)


@pytest.mark.parametrize("interaction", oracle.INTERACTIONS)
@pytest.mark.parametrize("name", ["reference", "shifted", "gathered", "lanes"])
def test_state_frequencies_of_each_kernel(name, interaction):
    """On 32 interleaved copies of a small model, which make a banded graph."""
    J, fields = oracle.random_parameters(SMALL, COUNTS, 0.8 if interaction == "potts" else 0.25)
    clamp = np.array([0, 0, 0, 3, 0])
    graph = pmi.Graph(5 * 32, (SMALL.edges[:, None, :] * 32 + np.arange(32)[:, None]).reshape(-1, 2))
    sampler = sampler_with(name, graph, np.repeat(COUNTS, 32), interaction)
    sampler.set_parameters(np.repeat(J, 32), np.repeat(fields.reshape(5, 4), 32, 0).ravel(), np.repeat(clamp, 32), 0.9)
    chains = start(5, graph.n_nodes, 4)
    sampler.advance(chains, 30)
    values = sampler.record(chains, 600, 8)[1].reshape(-1, 5, 32).swapaxes(1, 2) - 1
    right, wrong = (oracle.probabilities(SMALL, COUNTS, interaction, J, fields, b, given(clamp)) for b in (0.9, 1.0))
    oracle.assert_frequencies(values, COUNTS, right)
    assert oracle.frequency_p_value(values, COUNTS, wrong) < 1e-3


@pytest.mark.parametrize(("interaction", "method"), [*METHODS, ("table", "gibbs"), ("table", "tempering")])
def test_state_frequencies_of_each_method(interaction, method):
    """Two chains with their own fields and clamps. One state is ruled out, and one clamp holds a ruled-out state."""
    scale = 1.2 if interaction == "potts" else 0.25
    J = oracle.random_parameters(SMALL, COUNTS, scale, interaction=interaction)[0]
    fields = np.array([oracle.random_parameters(SMALL, COUNTS, seed=seed)[1] for seed in (1, 2)])
    fields[0, 1 * 4 + 2] = -1e30
    clamp = np.array([[0, 0, 0, 0, 0], [0, 2, 0, 0, 0]])
    sampler = categorical_sampler(SMALL, COUNTS, FORMS[interaction], method, 64)
    sampler.set_parameters(
        J,
        np.tile(np.where(np.arange(20) == 5, [[fields[0, 5]], [-1e30]], fields), (32, 1)),
        np.tile(clamp, (32, 1)),
        0.9,
    )
    chains = start(64, 5, 4)
    sampler.tune(chains, 64)
    totals, states = sampler.record(chains, 600, 6)
    for row in range(2):
        expected = oracle.probabilities(SMALL, COUNTS, interaction, J, fields[row], 0.9, given(clamp[row]))
        oracle.assert_frequencies(states[row::2] - 1, COUNTS, expected)
    values = states[::2] - 1
    np.testing.assert_allclose(
        totals[::2, :, 0], oracle.exponents(values, SMALL, interaction, J, fields[0]), atol=1e-12
    )
    largest_class = (values[..., None] == np.arange(4)).sum(axis=2).max(axis=2)
    np.testing.assert_array_equal(totals[::2, :, 1], values.sum(axis=2) if interaction == "ordinal" else largest_class)
    if method == "tempering":
        assert totals[..., 3].sum(axis=1).min() > 0


@pytest.mark.parametrize("case", ["symmetric", "fields", "clamp", "counts", "repelling", "by edge", "mixed signs"])
def test_cluster_moves_alone_keep_the_distribution(case, monkeypatch):
    """Exact draws stay exact. The Gibbs sweep is taken out, since it would repair much of any damage."""
    graph = pmi.lattice((2, 4))
    counts = [3, 2, 3, 3, 3, 2, 3, 3] if case == "counts" else [3] * 8
    by_edge, fields = oracle.random_parameters(graph, counts, 1.0)
    J = {"by edge": np.abs(by_edge), "mixed signs": by_edge, "repelling": np.full(10, -0.9)}.get(case, np.full(10, 0.9))
    fields *= case == "fields"
    clamp = (case == "clamp") * np.array([2, 0, 0, 0, 0, 0, 1, 0])
    expected = oracle.probabilities(graph, counts, "potts", J, fields, 1.0, given(clamp))
    chains = start(100_000, 8, 3)
    chains.spins[:] = before = np.random.default_rng(1).choice(oracle.all_states(counts), 100_000, p=expected) + 1
    sampler = categorical_sampler(graph, counts, PottsInteraction, "cluster", 100_000)
    monkeypatch.setattr(sampler._gibbs, "advance", lambda *_: None)
    sampler.set_parameters(J, fields, clamp)
    assert bool(len(sampler._bonding.strips.block)) == (np.ptp(J) == 0)
    sampler.advance(chains, 3)
    oracle.assert_frequencies(chains.spins - 1, counts, expected)
    assert (chains.spins != before).mean() > 0.3


@pytest.mark.parametrize("graph", [pmi.lattice((3, 45), periodic=True), pmi.lattice((41, 5), diagonals=True)], ids=repr)
def test_cluster_moves_across_many_vectors(graph):
    """The mean exponent of a strip near its transition, against elimination."""
    J = np.full(graph.n_edges, 1.0 if graph.shape[0] == 3 else 0.5)
    fields = np.zeros(graph.n_nodes * 3)
    sampler = categorical_sampler(graph, 3, PottsInteraction, "cluster", 1)
    sampler.set_parameters(J, fields)
    assert len(sampler._bonding.strips.block)
    chains = start(100, graph.n_nodes, 3)
    sampler.advance(chains, 60)
    means = sampler.record(chains, 300, keep_states=False)[0][..., 0].mean(axis=1)
    exact = J @ categorical_plan(graph, 3, PottsInteraction).solver.moments(J, fields)[1]
    assert abs(means.mean() - exact) < 5.3 * means.std() / 10 < 0.005 * exact


def test_the_compiled_alternation_gives_the_draws_of_separate_calls():
    graph = pmi.lattice((9, 22))
    rng = np.random.default_rng(0)
    fields = rng.normal(0, 0.5, (3, graph.n_nodes * 4))
    clamp = rng.choice(3, (3, graph.n_nodes), p=[0.9, 0.05, 0.05])
    results = []
    for compiled in (True, False):
        sampler = categorical_sampler(graph, 4, PottsInteraction, "cluster", 3)
        assert isinstance(sampler._gibbs.kernel, categorical.CategoricalBlocks)
        if not compiled:
            sampler._gibbs = sampler_with("reference", graph, 4, "potts", like="shifted")
        sampler.set_parameters(np.full(graph.n_edges, 1.0), fields, clamp)
        results.append(sampler.record(start(3, graph.n_nodes, 4), 10, 3))
    np.testing.assert_array_equal(results[0][1], results[1][1])
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-12)


GRAPHS = {
    "shifted": pmi.lattice((9, 22), periodic=True),
    "gathered": pmi.Graph(150, list(nx.random_regular_graph(3, 150, seed=0).edges)),
    "lanes": pmi.complete(11),
}


@pytest.mark.parametrize("scale", [0.5, 50.0, 1e40])
@pytest.mark.parametrize(("by_chain", "one_coupling"), [(False, True), (False, False), (True, False)])
@pytest.mark.parametrize("interaction", oracle.INTERACTIONS)
@pytest.mark.parametrize("name", GRAPHS)
def test_vector_kernels_give_the_scalar_draws(name, interaction, by_chain, one_coupling, scale):
    graph = GRAPHS[name]
    rng = np.random.default_rng(0)
    n_chains = 70 if name == "lanes" else 4
    rows = n_chains if by_chain else 1
    counts = np.append(rng.integers(1, 7, graph.n_nodes - 1), 6)
    J = rng.normal(0, scale, graph.n_edges) * (rng.random(graph.n_edges) < 0.7)
    fields = rng.normal(0, scale, (rows, graph.n_nodes * 6)) + np.repeat(rng.choice([0, 3e4], graph.n_nodes), 6)
    fields[rng.random(fields.shape) < 0.05] = -1e30
    clamp = rng.integers(1, counts + 1, (rows, graph.n_nodes)) * (rng.random((rows, graph.n_nodes)) < 0.2)
    results = []
    for sampler in (sampler_with(kernel, graph, counts, interaction, name) for kernel in (name, "reference")):
        chains = start(n_chains, graph.n_nodes, 6)
        sampler.set_parameters(-J, fields[:1, ::-1])
        sampler.advance(chains, 1)
        sampler.set_parameters(np.full_like(J, scale) if one_coupling else J, fields, clamp, 0.8)
        results.append(sampler.record(chains, 40, 2))
    np.testing.assert_array_equal(results[0][1], results[1][1])
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-9)


@pytest.mark.parametrize("coupling", [-6.9, -0.4, 0.0, 0.3, 6.9, 14.0])
@pytest.mark.parametrize("diagonals", [False, True])
def test_counted_neighbours_give_the_scalar_draws(coupling, diagonals):
    """Up to the strongest coupling that is counted, with fields that offset it and large constants in them."""
    graph = pmi.lattice((12, 22), diagonals=diagonals)
    rng = np.random.default_rng(0)
    fields = rng.normal(0, 0.1 + 2 * abs(coupling), (graph.n_nodes, 3))
    fields += rng.choice([0, -50, 1e4, -1e7, 1e12], (graph.n_nodes, 1)) * (np.arange(graph.n_nodes) > 150)[:, None]
    samplers = [sampler_with(kernel, graph, 3, "potts", "shifted") for kernel in ("shifted", "reference")]
    for sampler in samplers:
        sampler.set_parameters(np.full(graph.n_edges, coupling), fields.ravel())
    assert bool(len(samplers[0].kernel._weights.gains)) == (coupling < 14 or not diagonals)
    np.testing.assert_array_equal(*(sampler.record(start(4, graph.n_nodes, 3), 300)[1] for sampler in samplers))


@pytest.mark.parametrize(
    ("graph", "n_states"), [(pmi.lattice((40,)), 127), (pmi.lattice((3,)), 5), (pmi.Graph(1, []), 3)], ids=repr
)
@pytest.mark.parametrize("interaction", oracle.INTERACTIONS)
def test_extreme_sizes(graph, n_states, interaction):
    J, fields = oracle.random_parameters(graph, [n_states] * graph.n_nodes, 1 / n_states**2)
    for name in ("lanes", "shifted")[: 1 + (graph.n_nodes > 32)]:
        draws = []
        for sampler in (sampler_with(kernel, graph, n_states, interaction, name) for kernel in (name, "reference")):
            sampler.set_parameters(J, fields)
            draws.append(sampler.record(start(33, graph.n_nodes, n_states), 20)[1])
        np.testing.assert_array_equal(*draws)
        assert draws[0].max() == n_states


@pytest.mark.parametrize(("interaction", "method"), METHODS)
@pytest.mark.parametrize("graph", [SMALL, pmi.lattice((33, 34))], ids=repr)
def test_draws_do_not_depend_on_the_split(graph, interaction, method):
    fields = oracle.random_parameters(graph, [3] * graph.n_nodes)[1]
    sampler = categorical_sampler(graph, 3, FORMS[interaction], method, 35)
    sampler.set_parameters(np.full(graph.n_edges, 0.4), fields)
    chains = start(35, graph.n_nodes, 3)
    part = chains.copy(slice(30, 34))
    whole = sampler.record(chains, 2, 3)[1]
    sampler.advance(part, 1)
    sampler.advance(part, 3)
    np.testing.assert_array_equal(sampler.record(part, 1, 2)[1][:, 0], whole[30:34, 1])


@pytest.mark.parametrize(("interaction", "method"), METHODS)
def test_two_states_make_an_ising_model(interaction, method):
    model = binary_oracle.random_ising(SMALL, "spin" if interaction == "potts" else "binary")
    low = -model.b if interaction == "potts" else np.zeros(5)
    sampler = categorical_sampler(SMALL, 2, FORMS[interaction], method, 32)
    sampler.set_parameters(model.J * (2 if interaction == "potts" else 1), np.column_stack([low, model.b]).ravel())
    chains = start(32, 5, 2)
    sampler.tune(chains, 32)
    binary_oracle.assert_frequencies(sampler.record(chains, 500, 10)[1] - 1, binary_oracle.probabilities(model))


@pytest.mark.parametrize(("n_states", "scale"), [(3, 1.0), (4, 1e4), (4, 1e39), (13, 0.5), (21, 0.5), (127, 0.3)])
@pytest.mark.parametrize("n_rows", [1, 333])
def test_tables_give_the_reference_draws(n_states, scale, n_rows):
    """One row of fields and clamps, or one a chain. The last chains go on alone, after a change of one table."""
    rng = np.random.default_rng(0)
    counts = np.minimum([n_states, 2, n_states, n_states - 1, n_states], n_states)
    J = rng.normal(0, scale, SMALL.n_edges * n_states**2)
    fields, clamp = rng.normal(size=(n_rows, 5 * n_states)), 2 * (rng.random((n_rows, 5)) < 0.2)
    results = []
    for name, kernel in (("tables", categorical.CategoricalTables), ("reference", Reference)):
        sampler = categorical_sampler(SMALL, counts, Interaction, "gibbs", 333 if name == "tables" else 0)
        assert isinstance(sampler.kernel, kernel)
        chains = start(333, 5, 2)
        sampler.set_parameters(J, fields, clamp, -0.7)
        results.append(sampler.record(chains, 5, 3))
        sampler.set_parameters(np.where(np.arange(len(J)) == 1, 9.0, J), fields[-1], None, 1.3)
        sampler.advance(part := chains.copy(slice(300 if name == "tables" else 0, None)), 2)
        results[-1] += (part.spins[-33:],)
    np.testing.assert_equal(*results)


def test_tables_resolve_what_float32_cannot():
    """The couplings cancel but for their last digits."""
    J = np.array([1e8, -1e8])[:, None, None] * np.arange(3)[:, None] + np.random.default_rng(0).normal(size=(2, 3, 3))
    graph, clamp = pmi.Graph(3, [(0, 1), (0, 2)]), np.array([0, 2, 3])
    sampler = categorical_sampler(graph, 3, Interaction, "gibbs", 4000)
    sampler.set_parameters(J.ravel(), np.zeros(9), clamp)
    chains = start(4000, 3, 3)
    sampler.advance(chains, 2)
    expected = oracle.probabilities(graph, [3] * 3, "table", J.ravel(), np.zeros(9), 1.0, given(clamp))
    oracle.assert_frequencies(chains.spins - 1, [3] * 3, expected)


def test_the_kernels_for_children_take_a_table_an_edge():
    J, fields = oracle.random_parameters(SMALL, [4] * 5, interaction="table")
    levels = np.array([3, 0, 1, 2, 1], np.uint8)
    arrays = levels, fields.reshape(5, 4).copy(), np.empty(4)
    sites = PairwiseSites(adjacency(SMALL), J[None], np.zeros(1, np.uint32), Interaction.of(4), *arrays)
    add_neighbours(sites)
    for site, level in [(1, 2), (4, 3), (0, 0), (2, 3), (1, 1)]:
        before = oracle.exponents(levels, SMALL, "table", J, fields)
        rise = change_level(sites, site, level)
        assert rise == pytest.approx(oracle.exponents(levels, SMALL, "table", J, fields) - before)


def test_ordinal_models_refuse_cluster_moves():
    with pytest.raises(ValueError, match="Potts"):
        categorical_sampler(SMALL, COUNTS, OrdinalInteraction, "cluster", 1)


@pytest.mark.parametrize(("n_levels", "scale"), [(2, 0.5), (6, 0.05), (11, 0.02), (16, 0.01), (7, 30.0)])
def test_many_ordinal_chains_make_the_scalar_sweep_s_draws(n_levels, scale, monkeypatch):
    """Items differ in their levels, some couplings are zero, a level is ruled out, and the last vector is short."""
    rng, graph = np.random.default_rng(0), pmi.complete(13)
    counts = np.append(n_levels, rng.integers(2, n_levels + 1, 12))
    J = rng.normal(0, scale, graph.n_edges) * (rng.random(graph.n_edges) < 0.7)
    fields = rng.normal(size=13 * n_levels)
    fields[0] = -1e30
    monkeypatch.delattr(categorical.lanes, "run_lanes")
    ends = []
    for name in ("lanes", "reference"):
        sampler, chains = sampler_with(name, graph, counts, "ordinal"), start(150, 13, 2)
        sampler.set_parameters(J, fields, None, 0.9)
        sampler.advance(chains, 200)
        ends.append(chains.spins)
    np.testing.assert_array_equal(*ends)
