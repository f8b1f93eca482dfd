"""The pseudo-likelihood (Besag 1975) in the coefficients: a start for the Langevin step, and a block for each node.

A node's block is the information in its conditional distribution. It sees a pair however rarely both ends are on.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.special import log_softmax

from ..._simulation.batch import Batch
from ..linear_map import LinearMap, spread
from .curvature import Block, zero_blocks

_ENTRIES_IN_CACHE = 2**18
_LEAST_STATES = 256
# Smaller probabilities would be subnormal numbers in later products.
_LEAST_LOG_PROBABILITY = -40
# One unit's value, and its gradient and information in the coefficients that it depends on.
UnitExpansion = tuple[float, np.ndarray, np.ndarray]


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
    expanders = [_expander(sample, sample.linear(coefficients)) for sample in samples]
    value = 0.0
    gradient = np.zeros(len(coefficients))
    maps = [sample.linear for sample in samples]
    _, blocks = zero_blocks([block_members(maps, unit) for unit in units.tolist()])
    for unit, (members, matrix) in zip(units.tolist(), blocks, strict=True):
        for sample, expand_unit in zip(samples, expanders, strict=True):
            if unit < sample.linear.family.n_units and len(own := sample.linear.of_unit(unit).members):
                own_value, own_gradient, information = expand_unit(unit)
                places = np.searchsorted(members, own)
                value += own_value
                gradient[own] += own_gradient
                matrix[np.ix_(places, places)] += information
    return Expansion(value, gradient, [block for block in blocks if len(block.members)])


def _expander(sample: Sample, batch: Batch) -> Callable[[int], UnitExpansion]:
    if batch.family.multiplies_values and len(batch.couplings) == len(batch.fields) == 1:
        values = batch.family.space.to_values(np.ascontiguousarray(sample.states.T), np.float32)
        return partial(_expand_products, sample, batch, values)
    return partial(_expand_in_pieces, sample, batch)


def _expand_products(sample: Sample, batch: Batch, values: np.ndarray, unit: int) -> UnitExpansion:
    """Where a coupling multiplies two values, a state adds one outer product, and not one for each of the unit's."""
    family: Any = batch.family
    local = sample.linear.of_unit(unit)
    neighbours = values[family.neighbourhood(unit)[1]]
    by_field = family.unit_statistics(sample.states[:1], unit)[1][..., 0]
    # What multiplies the neighbours' input and each field, at each of the unit's values.
    table = np.vstack([family.space.values[: by_field.shape[1]], by_field])
    inputs = batch.couplings[0, local.couplings].astype(np.float32) @ neighbours
    logits = np.outer(table[0], inputs) + (batch.fields[0, local.fields] @ by_field)[:, None]
    log_probabilities = log_softmax(logits, axis=0)
    probabilities = np.exp(np.maximum(log_probabilities, _LEAST_LOG_PROBABILITY))
    observed = (family.space.codes[: len(logits), None] == sample.states[:, unit]) * sample.weights
    centred = table[..., None] - (table @ probabilities)[:, None]
    residuals = np.einsum("pvs,vs->ps", centred, observed)
    gradient = np.append(neighbours @ residuals[0].astype(np.float32), residuals[1:].sum(axis=1))
    centred *= np.sqrt(probabilities * sample.weights)
    covariances = np.einsum("pvs,vs->ps", centred, centred[0]).astype(np.float32)
    of_fields = centred[1:].reshape(len(by_field), -1)
    beside = neighbours @ covariances[1:].T
    neighbours *= np.sqrt(covariances[0])
    information = np.block([[neighbours @ neighbours.T, beside], [beside.T, of_fields @ of_fields.T]])
    matrix = scipy.sparse.hstack([local.from_couplings, local.from_fields], "csr")
    return float(np.vdot(log_probabilities, observed)), matrix @ gradient, matrix @ (matrix @ information).T


def _expand_in_pieces(sample: Sample, batch: Batch, unit: int) -> UnitExpansion:
    height = len(sample.linear.of_unit(unit).members) * len(batch.family.space.values)
    step = max(_ENTRIES_IN_CACHE // height, _LEAST_STATES)
    starts = range(0, len(sample.rows), step)
    pieces = (Sample(sample.linear, *(array[start : start + step] for array in sample[1:])) for start in starts)
    sums = zip(*(_expand_piece(piece, batch.of(piece.rows), unit) for piece in pieces), strict=True)
    return tuple(map(sum, sums))  # type: ignore[return-value]


def _expand_piece(sample: Sample, batch: Batch, unit: int) -> UnitExpansion:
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
    probabilities = np.exp(np.maximum(log_probabilities, _LEAST_LOG_PROBABILITY))
    centred = features.reshape(-1, n_values, n_states)
    centred -= np.einsum("cvs,vs->cs", centred, probabilities)[:, None]
    weights = sample.weights.astype(np.float32)
    observed = ((batch.family.space.codes[:n_values, None] == sample.states[:, unit]) * weights).ravel()
    gradient = features @ observed
    features *= np.sqrt(probabilities * weights).ravel()
    return float(log_probabilities.ravel().astype(float) @ observed), gradient, features @ features.T
