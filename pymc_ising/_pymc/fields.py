"""What a step method needs to know about one of our variables."""

from dataclasses import dataclass

import numpy as np
from pymc.distributions.distribution import PartialObservedRV
from pytensor.tensor.variable import TensorVariable

from .._families import Family
from .._symbolic.blocks import expand_blocks
from .variables import FieldRV, shared_blocks


class PartlyObserved(PartialObservedRV):
    """Splits a variable of ours into its observed and its missing cells, both flat and in C order.

    Its inputs are the whole variable, the constant mask of missing cells, and the constant observed states.
    """


@dataclass(frozen=True)
class Field:
    """A variable of ours in a model's graph.

    The whole value has the shape (*batch, *family.value_shape), in the family's coding. If `clamp` is None, the
    variable's value is the whole value. If not, it is the vector ``whole[clamp == 0]`` of the missing cells.

    Attributes
    ----------
    whole
        The random variable of the whole value.
    blocks
        The family's blocks, in its coding and at their full size. Leading axes broadcast against the batch; a block
        that the whole batch shares has none. They refer to random variables: see `Model.replace_rvs_by_values`.
    clamp
        For a partly observed variable, states of the whole value's shape, with 0 where missing.
    """

    whole: TensorVariable
    blocks: tuple[TensorVariable, ...]
    clamp: np.ndarray | None

    @property
    def op(self) -> FieldRV:
        return self.whole.owner.op

    @property
    def family(self) -> Family:
        return self.op.family


def field_of(rv: TensorVariable) -> Field | None:
    """The field behind a model's variable, or behind either part of a partly observed one. None for any other."""
    if rv.owner is None:
        return None
    whole = rv
    clamp = None
    if isinstance(rv.owner.op, PartlyObserved):
        whole = rv.owner.inputs[0]
        clamp = rv.owner.inputs[2].data
    op = whole.owner.op
    if not isinstance(op, FieldRV):
        return None
    return Field(whole, tuple(expand_blocks(op.family, shared_blocks(op, op.dist_params(whole.owner)))), clamp)
