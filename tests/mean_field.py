"""Exact answers for a Potts model on a complete graph, whose transition is of first order, from its class sizes."""

import numpy as np
from scipy.special import gammaln, logsumexp

import pymc_ising as pmi

N, K = 72, 10
GRAPH = pmi.complete(N)


def model(strength):
    return pmi.PottsModel(strength / N, n_states=K, graph=GRAPH)


def log_z(strength, largest=N):
    """Over the states in which no class has more than `largest` sites."""
    sizes = np.arange(largest + 1)
    one_class = strength / N * sizes * (sizes - 1) / 2 - gammaln(sizes + 1)
    totals = np.zeros(1)
    for _ in range(K):
        terms = np.full((len(totals), len(totals) + largest), -np.inf)
        for used, total in enumerate(totals):
            terms[used, used + sizes] = total + one_class
        totals = logsumexp(terms, axis=0)[: N + 1]
    return gammaln(N + 1) + totals[N]


def ordered_share(strength):
    return 1 - np.exp(log_z(strength, N // 2) - log_z(strength))


def is_ordered(states):
    return (states[..., None] == np.arange(K)).sum(axis=-2).max(axis=-1) > N // 2
