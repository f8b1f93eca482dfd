import itertools
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_ising as pmi


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.booleans(), st.booleans())
def test_lattice_joins_exactly_the_neighbours(shape, periodic, diagonals):
    graph, sites = pmi.lattice(shape, periodic=periodic, diagonals=diagonals), list(np.ndindex(*shape))
    expected = set()
    for (i, first), (j, second) in itertools.combinations(enumerate(sites), 2):
        gaps = np.abs(np.subtract(first, second))
        gaps = np.minimum(gaps, shape - gaps) if periodic else gaps
        if (gaps.max() if diagonals else gaps.sum()) == 1:
            expected.add((i, j))
    assert sorted(tuple(sorted(edge)) for edge in graph.edges.tolist()) == sorted(expected)
    order = list(zip(graph.edge_direction, graph.edges[:, 0], strict=True))
    assert order == sorted(order)
    assert graph.shape == tuple(shape)


def test_edge_orders_and_labels():
    assert pmi.lattice((2, 2)).edges.tolist() == [[0, 2], [1, 3], [0, 1], [2, 3]]
    assert pmi.Graph(3, [(2, 1), (0, 2)]).edges.tolist() == [[2, 1], [0, 2]]
    np.testing.assert_array_equal(pmi.complete(5).edges.T, np.triu_indices(5, 1))
    assert pmi.complete(list("abc")).edge_labels == ("a -- b", "a -- c", "b -- c")


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (1, 0)], r"\(1, 0\), repeats the edge \(0, 1\)"),
        ([(0, 1), (2, 2)], r"\(2, 2\), is a self-loop"),
        ([(0, 3)], r"\(0, 3\), is out of range"),
        ([(-1, 0)], "out of range"),
        ([(0, 1.5)], "whole numbers"),
        ([(0, 1, 2)], "pairs"),
    ],
)
def test_bad_edges_are_named(edges, message):
    with pytest.raises(ValueError, match=message):
        pmi.Graph(3, edges)


def test_graphs_too_large_are_refused_at_once():
    for build in (lambda: pmi.complete(10**6), lambda: pmi.lattice((10**5, 10**5))):
        with pytest.raises(ValueError, match="limit"):
            build()


def test_graphs_are_immutable_and_told_apart_by_content():
    first, second = pmi.Graph(3, [(0, 1)]), pmi.Graph(3, [(0, 2)])
    copy = pickle.loads(pickle.dumps(first))
    assert (copy, hash(copy)) == (first, hash(first))
    assert first != second
    assert repr(first) != repr(second)
    with pytest.raises(AttributeError):
        first.n_nodes = 4
    with pytest.raises(ValueError, match="read-only"):
        copy.edges[0, 0] = 2


def test_conversions():
    source = nx.les_miserables_graph()
    graph = pmi.Graph.from_networkx(source)
    assert graph.labels == tuple(source.nodes)
    assert nx.utils.edges_equal(graph.to_networkx().edges, source.edges)
    np.testing.assert_array_equal(graph.to_scipy().toarray(), nx.to_numpy_array(source, weight=None))
    assert (pmi.Graph.from_scipy(graph.to_scipy()).to_scipy() != graph.to_scipy()).nnz == 0
    with pytest.raises(ValueError, match="directed"):
        pmi.Graph.from_networkx(source.to_directed())


@pytest.mark.parametrize(
    ("neighbours", "options"),
    [
        ([[2, 1], [0], [0], []], {}),
        ({0: [1, 2], 1: {0}, 2: (0,), 3: []}, {}),
        ([[2, 3], 1, [1], [0]], {"first": 1}),
        (np.array([2.0, 3, 1, 1]), {"counts": [2, 1, 1, 0], "first": 1}),
    ],
)
def test_neighbour_lists(neighbours, options):
    assert pmi.Graph.from_neighbours(neighbours, **options) == pmi.Graph(4, [(0, 1), (0, 2)])


def test_neighbour_lists_by_label():
    graph = pmi.Graph.from_neighbours({"Kent": ["Essex"], "Wight": [], "Essex": ["Kent"]})
    assert graph == pmi.Graph(3, [(0, 2)], labels=["Kent", "Wight", "Essex"])


@pytest.mark.parametrize(
    ("neighbours", "options", "message"),
    [
        ([[1, 2], [0], []], {}, "0 lists 2 as a neighbour, but not the reverse"),
        ([[2, 3], [1], [1]], {}, "include 3.*`first`"),
        ([[0, 1], [0]], {}, "of 0 include 0"),
        ({"a": ["b"]}, {}, "include 'b'"),
        ([2, 3, 1, 1], {"first": 1}, "as `counts`"),
        ([2, 3, 1, 1], {"first": 1, "counts": [2, 1]}, "add up to the 4"),
    ],
)
def test_faulty_neighbour_lists(neighbours, options, message):
    with pytest.raises(ValueError, match=message):
        pmi.Graph.from_neighbours(neighbours, **options)
