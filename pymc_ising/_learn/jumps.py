"""A move that takes an RBM's chains between the modes of clustered data, which Gibbs sweeps seldom do."""

import numpy as np
from scipy.special import expit

from .._base.coding import to_spins
from .._families.binary import sum_out_units


def jump(
    weights: np.ndarray, biases: np.ndarray, spins: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> None:
    """An independence Metropolis-Hastings move of the hidden layer, with the visible one summed out and drawn again.

    The proposal is p(h | v) for one of `rows`, which must not depend on the chains. For rows of data, near the optimum,
    that mixture is close to the model's p(h).
    """
    n_visible = len(weights)
    of_visible, of_hidden = np.split(biases, [n_visible])
    logits = (rows > 0).astype(weights.dtype) @ weights + of_hidden
    chances = expit(logits)[rng.integers(len(rows), size=len(spins))]
    hidden = np.array([spins[:, n_visible:] > 0, rng.random(chances.shape, np.float32) < chances], weights.dtype)
    inputs = hidden @ weights.T + of_visible
    by_row = hidden @ logits.T - sum_out_units(logits, "binary")
    top = by_row.max(axis=2)
    log_proposal = top + np.log(np.exp(np.maximum(by_row - top[..., None], -50)).sum(axis=2))
    old, new = hidden @ of_hidden + sum_out_units(inputs, "binary") - log_proposal
    moved = np.flatnonzero(new - old > -rng.exponential(size=len(spins)))
    visible = rng.random((len(moved), n_visible), np.float32) < expit(inputs[1, moved])
    spins[moved] = to_spins(np.hstack([visible, hidden[1, moved]]))
