"""Small Potts, ordinal and pairwise models, and the oracle's view of them."""

import numpy as np

import pymc_ising as pmi
from tests import oracle_categorical as oracle

GRAPH = pmi.Graph(4, [(0, 1), (1, 2), (2, 3), (0, 2)])
KINDS = oracle.INTERACTIONS


def example(kind, graph=GRAPH, seed=0):
    """Couplings of both signs, fields by site, and for ordinal items unequal numbers of categories."""
    rng = np.random.default_rng(seed)
    if kind == "potts":
        fields = rng.normal(0, 0.4, (*graph.shape, 3))
        return pmi.PottsModel(rng.normal(0, 0.7, graph.n_edges), fields, n_states=3, graph=graph)
    counts = np.resize([3, 2, 4, 3], graph.shape)
    if kind == "table":
        J, b = rng.normal(0, 0.6, (graph.n_edges, 4, 4)), rng.normal(0, 0.4, (*graph.shape, 4))
        return pmi.PairwiseModel(J, b, graph=graph, n_states=counts)
    return pmi.OrdinalModel(
        rng.normal(0, 0.3, graph.n_edges), rng.normal(0, 0.4, (*graph.shape, 3)), graph=graph, n_states=counts
    )


def arguments(model):
    """The graph, counts, interaction, couplings and fields, as the oracle takes them."""
    counts = tuple(np.broadcast_to(model.n_states, model.graph.shape).ravel().tolist())
    if isinstance(model, pmi.PottsModel):
        return model.graph, counts, "potts", model.J, model.b
    if isinstance(model, pmi.PairwiseModel):
        return model.graph, counts, "table", model.J.ravel(), model.b
    return model.graph, counts, "ordinal", model.J, np.insert(model.thresholds, 0, 0, axis=-1)


def states(model):
    return oracle.all_states(arguments(model)[1])


def probabilities(model, **options):
    return oracle.probabilities(*arguments(model), **options)


def assert_frequencies(values, model, expected=None):
    expected = probabilities(model) if expected is None else expected
    oracle.assert_frequencies(np.asarray(values), arguments(model)[1], expected / expected.sum())


def draw_rows(model, count, seed=0):
    return np.random.default_rng(seed).choice(states(model), count, p=probabilities(model)).astype(float)


def row_log_likelihoods(model, rows):
    agrees = ((rows[:, None] == states(model)) | np.isnan(rows[:, None])).all(axis=2)
    return np.log(agrees @ probabilities(model))


def distribution(model):
    return getattr(pmi, type(model).__name__.removesuffix("Model"))
