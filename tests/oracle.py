"""Exact answers by plain enumeration, sharing no arithmetic with the package."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi

ENCODINGS = ["spin", "binary"]
# The chance that one check of a right sampler fails. The suite has a few hundred such checks.
FALSE_ALARM = 1e-6


def all_states(n, encoding):
    """Every state, in the order that `state_numbers` counts them."""
    return np.array(list(itertools.product((-1, 1) if encoding == "spin" else (0, 1), repeat=n)))


def state_numbers(values):
    return (np.asarray(values) > 0) @ 2 ** np.arange(np.shape(values)[-1])[::-1]


def exponents(model):
    """The exponent of every state. An RBM's states have the visible units first."""
    if isinstance(model, pmi.RBMModel):
        states = all_states(sum(model.W.shape), model.encoding)
        v, h = np.split(states, [len(model.W)], axis=1)
        return v @ model.b_visible + h @ model.b_hidden + np.einsum("si,ij,sj->s", v, model.W, h)
    states = all_states(model.graph.n_nodes, model.encoding)
    total = states @ model.b.ravel()
    for (i, j), coupling in zip(model.graph.edges, model.J, strict=True):
        total = total + coupling * states[:, i] * states[:, j]
    return total


def log_z(model):
    return logsumexp(exponents(model))


def probabilities(model, beta=1.0, clamp=None, log_factor=0.0):
    """The probability of every state, given the cells of `clamp` that are not NaN."""
    weights = beta * exponents(model) + log_factor
    if clamp is not None:
        clamp = np.ravel(clamp)
        allowed = ((all_states(len(clamp), model.encoding) == clamp) | np.isnan(clamp)).all(axis=1)
        weights = np.where(allowed, weights, -np.inf)
    return np.exp(weights - logsumexp(weights))


def frequency_p_value(values, expected):
    """Pearson's test of nearly independent draws, shaped (..., sites)."""
    return counts_p_value(np.bincount(state_numbers(values).ravel(), minlength=len(expected)), expected)


def counts_p_value(counts, expected):
    """Pearson's test, with rare states pooled."""
    if counts[expected == 0].any():
        return 0.0
    wanted = counts.sum() * expected
    order = np.argsort(wanted)
    pooled = max(np.searchsorted(np.cumsum(wanted[order]), 20) + 1, np.sum(wanted < 10))
    counts, wanted = (np.append(c[order[pooled:]], c[order[:pooled]].sum()) for c in (counts, wanted))
    assert len(counts) > 1, "too few draws or states to test anything"
    return stats.chi2.sf(((counts - wanted) ** 2 / wanted).sum(), len(counts) - 1)


def assert_frequencies(values, expected):
    assert frequency_p_value(values, expected) > FALSE_ALARM


def random_ising(graph, encoding="spin", scale=0.5, seed=0):
    """A frustrated model with fields, about as strongly coupled in either coding."""
    rng = np.random.default_rng(seed)
    J, b = rng.normal(0, scale, graph.n_edges), rng.normal(0, 0.4, graph.shape)
    return pmi.IsingModel(J, b, graph=graph).to_encoding(encoding)


def random_rbm(n_visible, n_hidden, encoding="binary", scale=0.7, seed=0):
    rng = np.random.default_rng(seed)
    W = rng.normal(0, scale, (n_visible, n_hidden))
    return pmi.RBMModel(W, rng.normal(0, 0.4, n_visible), rng.normal(0, 0.4, n_hidden), encoding=encoding)
