"""What a step method needs to know about one of our variables."""

from dataclasses import dataclass

import numpy as np
from pymc.distributions.distribution import PartialObservedRV
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._symbolic.family import Family, IsingFamily
from .variables import FieldRV, shared_blocks


class PartlyObserved(PartialObservedRV):
    """Splits a variable of ours into its observed and its missing cells, both flat and in C order.

    Its inputs are the whole variable, the constant mask of missing cells, and the constant observed spins.
    """


@dataclass(frozen=True)
class Field:
    """An Ising or RBM variable in a model's graph.

    The whole value has the shape (*batch, *family.value_shape), in the family's coding. An RBM's value holds
    the visible units, then the hidden ones if it is `joint`. If `clamp` is None, the variable's value is the
    whole value. If not, it is the vector ``whole[clamp == 0]`` of the missing cells.

    Attributes
    ----------
    whole
        The random variable of the whole value.
    blocks
        (J, b) or (W, b_visible, b_hidden) in the family's coding, ending in (edges,), (nodes,) or in
        (visible, hidden), (visible,), (hidden,). Leading axes broadcast against the batch; a block that the
        whole batch shares has none. They refer to random variables: see `Model.replace_rvs_by_values`.
    clamp
        For a partly observed variable, int8 spins of the whole value's shape: ±1 where observed, 0 where
        missing.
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

    @property
    def encoding(self) -> str:
        return self.family.encoding

    @property
    def graph(self) -> Graph | None:
        """None for an RBM, whose `family` has `n_visible` and `n_hidden`."""
        return self.family.graph if isinstance(self.family, IsingFamily) else None


def field_of(rv: TensorVariable) -> Field | None:
    """The field behind a model's variable, or behind either part of a partly observed one. None for any other."""
    if rv.owner is None:
        return None
    whole, clamp = rv, None
    if isinstance(rv.owner.op, PartlyObserved):
        whole, clamp = rv.owner.inputs[0], rv.owner.inputs[2].data
    op = whole.owner.op
    if not isinstance(op, FieldRV):
        return None
    return Field(whole, tuple(op.family.expand(shared_blocks(op, op.dist_params(whole.owner)))), clamp)
