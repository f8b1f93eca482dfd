"""The RBM in PyTensor. `W` ends in (visible, hidden), and `a` and `c` are the biases."""

import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._families import RBMFamily
from .weights import as_floats, binary_pseudo_likelihood, log_pseudo_likelihood, log_weights


@log_weights.register(RBMFamily)
def _log_weights(family: RBMFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    x, W, a, c = as_floats(x, *blocks)
    v, h = family.split(x) if family.joint else (x, None)
    inputs = _times_matrix(v, W) + c
    by_hidden = inputs * h if family.joint else _log_two_states(inputs, family.space.encoding)
    return (v * a).sum(axis=-1) + by_hidden.sum(axis=-1)


@log_pseudo_likelihood.register(RBMFamily)
def _log_pseudo_likelihood(family: RBMFamily, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    values, W, a, c = as_floats(x, *blocks)
    v, h = family.split(values)
    low = family.space.values[0]
    inputs = _times_matrix(v, W) + c
    if family.joint:
        to_visible = _times_matrix(h, W.mT) + a
        rows = pt.zeros_like(to_visible[..., :1] + inputs[..., :1])
        return binary_pseudo_likelihood(x, (1 - low) * pt.concatenate([to_visible + rows, inputs + rows], axis=-1))
    if_low, if_high = (
        _log_two_states(inputs[..., None, :] + (value - v)[..., None] * W, family.space.encoding).sum(axis=-1)
        for value in family.space.values
    )
    return binary_pseudo_likelihood(x, (1 - low) * a + if_high - if_low)


def _log_two_states(field: TensorVariable, encoding: str) -> TensorVariable:
    """The log of exp(field * value), summed over a unit's two values."""
    return pt.softplus(field) if encoding == "binary" else pt.softplus(field + field) - field


def _times_matrix(rows: TensorVariable, matrix: TensorVariable) -> TensorVariable:
    """Each row times its matrix. One shared matrix makes one BLAS call."""
    if matrix.ndim == 2 and rows.ndim <= 2:
        return pt.dot(rows, matrix)
    return (rows[..., None, :] @ matrix)[..., 0, :]
