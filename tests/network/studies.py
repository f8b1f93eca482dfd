"""Simulated studies, and exact answers for small ones. Nothing here shares arithmetic with the package.

`thresholds` are (items, levels), with -inf for a level that an item lacks, and `J` is a symmetric matrix.
"""

import itertools

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax


def draw_rows(thresholds, J, fields, rng, sweeps=40):
    """One row for each row of linear fields, by Gibbs sweeps."""
    scores = np.tile(np.isfinite(thresholds).sum(axis=1) // 2, (len(fields), 1))
    levels = np.arange(thresholds.shape[1])
    for _, item in itertools.product(range(sweeps), range(len(J))):
        logits = thresholds[item] + np.outer(fields[:, item] + scores @ J[item], levels)
        scores[:, item] = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    return scores


def draw_waves(thresholds, J, lagged, fields, n_waves, rng, sweeps=40):
    """A long frame with `id` and `wave`, and a person for each row of `fields`. Earlier waves are left out."""
    waves = [np.tile(np.isfinite(thresholds).sum(axis=1) // 2, (len(fields), 1))]
    for _ in range(n_waves + 6):
        waves.append(draw_rows(thresholds, J, fields + waves[-1] @ lagged, rng, sweeps))
    index = pd.MultiIndex.from_product([range(n_waves), range(len(fields))], names=["wave", "id"])
    return pd.DataFrame(np.vstack(waves[-n_waves:]), index, list("abcdefghijklmnop")[: len(J)]).reset_index()


def bell_thresholds(n_levels, J, lagged, curvature=0.5):
    """Under which every item is centred on its middle level."""
    centred = np.arange(n_levels) - (n_levels - 1) / 2
    return -curvature * centred**2 + np.outer(centred[0] * (J + lagged).sum(axis=0), np.arange(n_levels))


def all_states(thresholds):
    return np.array(list(itertools.product(*map(range, np.isfinite(thresholds).sum(axis=1)))))


def state_probabilities(thresholds, J, field):
    states = all_states(thresholds)
    own = thresholds[np.arange(len(J)), states].sum(axis=1)
    return softmax(own + states @ field + np.einsum("si,ij,sj->s", states, J, states) / 2)


def given_the_rest(thresholds, J, field, row):
    """As (items, levels). The row has NaN where missing."""
    states, chances = all_states(thresholds), state_probabilities(thresholds, J, field)
    agrees = (states == row) | np.isnan(row)
    weights = [chances * np.delete(agrees, item, axis=1).all(axis=1) for item in range(len(J))]
    return np.array([np.bincount(states[:, i], own, thresholds.shape[1]) / own.sum() for i, own in enumerate(weights)])


def statistics_of(scores, regressors, n_levels):
    """What multiplies the couplings, the slopes and the thresholds. The leading axes broadcast."""
    first, second = np.triu_indices(len(n_levels), 1)
    slopes = regressors[..., :, None] * scores[..., None, :]
    levels = [scores[..., item] == level for item, count in enumerate(n_levels) for level in range(1, count)]
    parts = scores[..., first] * scores[..., second], slopes.reshape(*slopes.shape[:-2], -1), np.stack(levels, -1)
    return np.concatenate([np.broadcast_to(part, (*slopes.shape[:-2], part.shape[-1])) for part in parts], axis=-1)


def exact_selection(scores, regressors, n_levels, slab_sd, threshold_sd, rng, n_draws=40_000):
    """Inclusion, mean and sd of the couplings and then the slopes, at even odds, and the effective number of draws.

    Every model is listed under a Gaussian likelihood, and draws from those are reweighted by the enumerated one.
    """
    states = np.array(list(itertools.product(*map(range, n_levels))))
    kinds, counts = np.unique(regressors, axis=0, return_counts=True)
    table = statistics_of(states, kinds[:, None], n_levels)
    observed = statistics_of(scores, regressors, n_levels).sum(axis=0)
    mode = np.zeros(len(observed))
    for _ in range(20):
        chances = softmax(table @ mode, axis=1)
        means = np.einsum("ks,ksp->kp", chances, table)
        hessian = np.einsum("k,ks,ksp,ksq->pq", counts, chances, table, table) - means.T * counts @ means
        mode += np.linalg.solve(hessian, observed - counts @ means)
    # A wider proposal has lighter weights.
    hessian *= 0.9
    n_fixed = sum(n_levels) - len(n_levels)
    n_selected = len(mode) - n_fixed
    masks = np.array([(*each, *[1] * n_fixed) for each in itertools.product((0, 1), repeat=n_selected)])
    precisions = hessian * masks[:, None] * masks[:, :, None] + np.diag(
        np.repeat([slab_sd**-2.0, threshold_sd**-2.0], [n_selected, n_fixed])
    )
    roots = np.linalg.cholesky(precisions)
    whitened = np.linalg.solve(roots, (masks * (hessian @ mode))[..., None])[..., 0]
    evidence = (whitened**2).sum(axis=1) / 2 - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    chosen = rng.choice(len(masks), n_draws, p=softmax(evidence))
    normals = whitened[chosen] + rng.standard_normal((n_draws, len(mode)))
    draws = masks[chosen] * np.linalg.solve(roots[chosen].swapaxes(1, 2), normals[..., None])[..., 0]
    log_z = sum(
        count * (draws @ own[0] - log_softmax(draws @ own.T, axis=1)[:, 0])
        for count, own in zip(counts, table, strict=True)
    )
    weights = softmax(draws @ observed - log_z + ((draws - mode) @ hessian * (draws - mode)).sum(axis=1) / 2)
    selected = draws[:, :n_selected]
    mean = weights @ selected
    return weights @ (selected != 0), mean, np.sqrt(weights @ (selected - mean) ** 2), 1 / (weights @ weights)


def as_tables(couplings, thresholds, n_levels):
    """From a model's couplings on a complete graph, and its thresholds."""
    J = np.zeros((len(n_levels),) * 2)
    J[np.triu_indices(len(J), 1)] = couplings
    table = np.pad(np.reshape(thresholds, (len(J), -1)), [(0, 0), (1, 0)])
    return np.where(np.arange(table.shape[1]) < np.array(n_levels)[:, None], table, -np.inf), J + J.T
