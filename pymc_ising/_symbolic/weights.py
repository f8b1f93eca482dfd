"""What a family gives PyTensor for `logp`.

Values are flat, with the sites on the last axis, and in the coding of the parameters. Leading axes of values
and parameters broadcast. Integer values take the parameters' float type, so float32 stays float32.
"""

from functools import reduce, singledispatch

import pytensor
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._families import Family


@singledispatch
def in_support(family: Family, x: TensorVariable) -> TensorVariable:
    """Whether each value is one that the family has."""
    return reduce(pt.or_, (pt.eq(x, value) for value in family.space.values)).all(axis=-1)


@singledispatch
def log_weights(family: Family, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    """The log of the unnormalised weight of each value."""
    raise NotImplementedError(family.name)


@singledispatch
def log_pseudo_likelihood(family: Family, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable:
    """For each value, the sum of each site's log probability given the others (Besag 1975)."""
    raise NotImplementedError(family.name)


@singledispatch
def total_log_weight(family: Family, x: TensorVariable, *blocks: TensorVariable) -> TensorVariable | None:
    """The sum of `log_weights` under shared parameters, from sufficient statistics. None if there are none."""
    return None


def binary_pseudo_likelihood(x: TensorVariable, log_odds: TensorVariable) -> TensorVariable:
    return -pt.softplus(pt.switch(x > 0, -log_odds, log_odds)).sum(axis=-1)


def as_floats(*tensors: object) -> list[TensorVariable]:
    """The tensors in one float type: the widest among the float arrays, which scalar constants do not widen."""
    variables = [pt.as_tensor_variable(tensor) for tensor in tensors]
    floats = [variable for variable in variables if variable.dtype.startswith("float")]
    deciding = [variable.dtype for variable in floats if variable.ndim or not isinstance(variable, pt.TensorConstant)]
    dtype = max([*deciding, "float32"]) if deciding else pytensor.config.floatX
    return [variable.astype(dtype) for variable in variables]
