"""The variables of `markov_chain_model`: flat priors, and sequences whose likelihood is that of a fit's counts.

A past is a number in base K + 1, whose digits are its states plus one, with the latest last. An opening's shorter past
has leading zeros, so one table of rows serves the first state, the opening steps and the later ones.
"""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import extract_obs_data
from pytensor.graph.basic import Apply
from pytensor.tensor.variable import TensorVariable

from ..._markov.labels import MISSING
from ..._markov.simulate import walk_by_pasts
from ..._symbolic.python_op import PythonOp


def flat_on_simplices(name: str, shape: tuple[int, ...], dims: tuple[str, ...]) -> TensorVariable:
    """Unlike `pm.Flat` it can be drawn from, and needs no initial value, with which PyMC computes no log-likelihood."""
    return pm.CustomDist(
        name,
        np.full(shape, 1 / shape[-1]),
        dist=_uniform_rows,
        logp=_flat,
        support_point=_centre,
        signature="(k)->(k)",
        class_name="Flat",
        dims=dims,
        default_transform=pm.distributions.transforms.simplex,
    )


def _uniform_rows(centre: TensorVariable, size: TensorVariable) -> TensorVariable:
    weights = pm.Exponential.dist(pt.ones_like(centre))
    return weights / weights.sum(axis=-1, keepdims=True)


def _flat(value: TensorVariable, centre: TensorVariable) -> TensorVariable:
    return pt.zeros_like(value[..., 0])


def _centre(rv: TensorVariable, size: TensorVariable, centre: TensorVariable) -> TensorVariable:
    return centre


def observe_sequences(rows: TensorVariable, pasts: np.ndarray, codes: np.ndarray, n_states: int) -> TensorVariable:
    """`rows` follow the `pasts`, which are padded at their end. `codes` is (sequences, steps)."""
    order = pasts.shape[1]
    keys = np.zeros(len(pasts), np.int64)
    for column in pasts.T:
        keys = np.where(column == MISSING, keys, keys * (n_states + 1) + column + 1)

    def logp(value: TensorVariable, rows: TensorVariable) -> TensorVariable:
        states = np.nan_to_num(extract_obs_data(value), nan=MISSING).astype(np.int64)
        owners, cells, counts = _count_cells(states, keys, order, n_states)
        # Only cells with counts enter, so 0 × log 0 never arises.
        seen, places = np.unique(cells, return_inverse=True)
        return pt.zeros(len(states))[owners].inc(counts.astype(float) * pt.log(rows.ravel()[seen])[places])

    def draw(rows: TensorVariable, size: TensorVariable) -> TensorVariable:
        # A past that the data never reach has a row of its own, under the same flat prior.
        table = pm.Exponential.dist(1.0, shape=((n_states + 1) ** order, n_states))[keys].set(rows)
        return _Walk()(table, pm.Uniform.dist(shape=codes.shape))

    observed = pt.constant(np.where(codes == MISSING, np.nan, codes))
    options = {"signature": "(r,k)->(t)", "class_name": "Sequences", "dims": ("sequence", "step")}
    return pm.CustomDist("sequences", rows, dist=draw, logp=logp, observed=observed, **options)


def _count_cells(states: np.ndarray, keys: np.ndarray, order: int, n_states: int) -> tuple[np.ndarray, ...]:
    """Each sequence's count of each cell of the rows. No step is counted whose past has a gap."""
    pasts, is_counted = np.zeros_like(states), states != MISSING
    for lag in range(1, order + 1):
        pasts[:, lag:] += (states[:, :-lag] + 1) * (n_states + 1) ** (lag - 1)
        is_counted[:, lag:] &= states[:, :-lag] != MISSING
    row_of = np.full((n_states + 1) ** order, -1)
    row_of[keys] = np.arange(len(keys))
    rows = row_of[pasts[is_counted]]
    if (rows < 0).any():
        raise ValueError("The sequences have a history that the fitted ones lack, so the model has no row for it.")
    n_cells = len(keys) * n_states
    pairs, counts = np.unique(
        np.nonzero(is_counted)[0] * n_cells + rows * n_states + states[is_counted], return_counts=True
    )
    return *np.divmod(pairs, n_cells), counts


class _Walk(PythonOp):
    """Sequences from a row of weights for every past, and a uniform for every step."""

    __props__ = ()

    def make_node(self, table: TensorVariable, uniforms: TensorVariable) -> Apply:
        return Apply(self, [table, uniforms], [uniforms.type()])

    def compute(self, *inputs: np.ndarray) -> Sequence[np.ndarray]:
        return [walk_by_pasts(np.cumsum(inputs[0], axis=1, dtype=float), np.array(inputs[1], float))]

    def output_shapes(self, node: Apply, input_shapes: list) -> list:
        return input_shapes[1:]
