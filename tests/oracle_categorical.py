"""Exact answers for Potts and ordinal models by plain enumeration, sharing no arithmetic with the package.

Values count from 0. `counts` has each node's number of states, and `fields` is (nodes, K) or flat. The interaction
"table" has K × K couplings an edge, with a row for each value of its first end.
"""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax

from tests import oracle

INTERACTIONS = ["potts", "ordinal"]


def all_states(counts):
    """Every state, in the order that `frequency_p_value` counts them."""
    return np.array(list(itertools.product(*map(range, counts))))


def edge_statistics(values, graph, interaction, n_states=None):
    first, second = (np.asarray(values, int)[..., end] for end in graph.edges.T)
    if interaction == "table":
        return np.eye(n_states**2, dtype=bool)[first * n_states + second].reshape(*first.shape[:-1], -1)
    return first == second if interaction == "potts" else first * second


def exponents(values, graph, interaction, J, fields):
    own = np.reshape(fields, (graph.n_nodes, -1))[np.arange(graph.n_nodes), values]
    n_states = np.size(fields) // graph.n_nodes
    return own.sum(axis=-1) + edge_statistics(values, graph, interaction, n_states) @ np.asarray(J, float)


def probabilities(graph, counts, interaction, J, fields, beta=1.0, clamp=None):
    """The probability of every state, given the cells of `clamp` that are not NaN."""
    states = all_states(counts)
    weights = beta * exponents(states, graph, interaction, J, fields)
    if clamp is not None:
        weights[~((states == clamp) | np.isnan(clamp)).all(axis=1)] = -np.inf
    return softmax(weights)


def moments(graph, counts, interaction, J, fields):
    """log Z, the mean of each edge's statistic, and the probability of each node's each state, flat."""
    states = all_states(counts)
    weights = exponents(states, graph, interaction, J, fields)
    by_node = [np.bincount(column, softmax(weights), max(counts)) for column in states.T]
    by_edge = softmax(weights) @ edge_statistics(states, graph, interaction, max(counts))
    return logsumexp(weights), by_edge, np.ravel(by_node)


def frequency_p_value(values, counts, expected):
    """Pearson's test of nearly independent draws, shaped (..., sites)."""
    numbers = np.ravel_multi_index(np.reshape(values, (-1, len(counts))).T, counts)
    return oracle.counts_p_value(np.bincount(numbers, minlength=len(expected)), expected)


def assert_frequencies(values, counts, expected):
    assert frequency_p_value(values, counts, expected) > oracle.FALSE_ALARM


def random_parameters(graph, counts, scale=0.5, seed=0, interaction=None):
    """Couplings of both signs, and flat fields whose surplus entries would win if they were read."""
    rng = np.random.default_rng(seed)
    fields = rng.normal(0, 0.4, (graph.n_nodes, max(counts)))
    fields[np.arange(max(counts)) >= np.array(counts)[:, None]] = 9.0
    return rng.normal(0, scale, graph.n_edges * (max(counts) ** 2 if interaction == "table" else 1)), fields.ravel()
