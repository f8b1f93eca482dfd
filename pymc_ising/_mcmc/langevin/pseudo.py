"""The pseudo-likelihood (Besag 1975) in the coefficients: a start for the Langevin step, and a block for each node.

A node's block is the information in its conditional distribution. It sees a pair however rarely both ends are on.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from ..._simulation.batch import Batch
from ..linear_map import LinearMap, spread
from .curvature import Block

_ENTRIES_IN_CACHE = 2**18
_LEAST_STATES = 256


class Sample(NamedTuple):
    """Whole states of one term, the row whose parameters each has, and how many rows it stands for."""

    linear: LinearMap
    states: np.ndarray
    rows: np.ndarray
    weights: np.ndarray


class Expansion(NamedTuple):
    value: float
    gradient: np.ndarray
    blocks: list[Block]


def block_members(maps: Sequence[LinearMap], unit: int) -> np.ndarray:
    """The coefficients that a unit's conditional distribution depends on, in any term that has such a unit."""
    return np.unique(np.concatenate([each.of_unit(unit).members for each in maps if unit < each.family.n_units]))


def expand(samples: Sequence[Sample], coefficients: np.ndarray, units: np.ndarray) -> Expansion:
    """The log of these units' conditional probabilities, to second order."""
    parameters = [sample.linear(coefficients) for sample in samples]
    value = 0.0
    gradient = np.zeros(len(coefficients))
    blocks = []
    for unit in units.tolist():
        members = block_members([sample.linear for sample in samples], unit)
        matrix = np.zeros((len(members), len(members)), np.float32)
        for sample, batch in zip(samples, parameters, strict=True):
            if unit < batch.family.n_units and len(own := sample.linear.of_unit(unit).members):
                pieces = _pieces(sample, len(own) * len(batch.family.space.values))
                sums = zip(*(_expand_unit(piece, batch.of(piece.rows), unit) for piece in pieces), strict=True)
                own_value, own_gradient, information = map(sum, sums)
                places = np.searchsorted(members, own)
                value += own_value
                gradient[own] += own_gradient
                matrix[np.ix_(places, places)] += information
        if len(members):
            blocks.append(Block(members, matrix))
    return Expansion(value, gradient, blocks)


def _pieces(sample: Sample, height: int) -> Iterator[Sample]:
    step = max(_ENTRIES_IN_CACHE // height, _LEAST_STATES)
    for start in range(0, len(sample.rows), step):
        yield Sample(sample.linear, *(array[start : start + step] for array in sample[1:]))


def _expand_unit(sample: Sample, batch: Batch, unit: int) -> tuple[float, np.ndarray, np.ndarray]:
    local = sample.linear.of_unit(unit)
    by_coupling, by_field = batch.family.unit_statistics(sample.states, unit)
    n_values, n_states = by_field.shape[1:]
    logits = np.zeros((n_values, n_states), np.float32)
    features = np.zeros((len(local.members), n_values * n_states), np.float32)
    for statistics, values, rows, matrix, through in (
        (by_coupling, batch.couplings[:, local.couplings], batch.coupling_row, local.from_couplings, spread),
        (by_field, batch.fields[:, local.fields], batch.field_row, local.from_fields, sample.linear.spread_fields),
    ):
        table = statistics.astype(np.float32)
        columns = table.reshape(len(table), n_values * n_states)
        if len(values) == 1:
            logits += (values[0].astype(np.float32) @ columns).reshape(logits.shape)
        else:
            logits += np.einsum("pvs,sp->vs", table, values[rows].astype(np.float32))
        if matrix.nnz:
            features += through(matrix, columns, np.tile(rows, n_values))
    log_probabilities = log_softmax(logits, axis=0)
    probabilities = np.exp(np.maximum(log_probabilities, -40))
    centred = features.reshape(-1, n_values, n_states)
    centred -= np.einsum("cvs,vs->cs", centred, probabilities)[:, None]
    weights = sample.weights.astype(np.float32)
    observed = ((batch.family.space.codes[:n_values, None] == sample.states[:, unit]) * weights).ravel()
    gradient = features @ observed
    features *= np.sqrt(probabilities * weights).ravel()
    return float(log_probabilities.ravel().astype(float) @ observed), gradient, features @ features.T
