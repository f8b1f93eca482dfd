"""The couplings of several groups under selection, as one Op that the Langevin step recognises."""

from typing import NamedTuple

from pytensor.compile.builders import OpFromGraph
from pytensor.tensor.variable import TensorVariable


class GroupParts(NamedTuple):
    """The first two are by edge, and the others by group and edge. `_kernels/groups.py` describes the prior."""

    included: TensorVariable
    slab: TensorVariable
    departs: TensorVariable
    # Whether a departure from an included edge drops it. This is a fair coin.
    drops: TensorVariable
    deviation: TensorVariable


class GroupCouplings(OpFromGraph):
    """From the `GroupParts`, each group's couplings."""


def group_couplings(parts: GroupParts) -> TensorVariable:
    inputs = [part.type() for part in parts]
    included, slab, departs, drops, deviation = inputs
    couplings = (1 - departs) * included * slab + departs * (1 - included * drops) * (slab + deviation)
    return GroupCouplings(inputs, [couplings], inline=True)(*parts)


def parts_of(variable: TensorVariable) -> GroupParts | None:
    is_ours = variable.owner is not None and isinstance(variable.owner.op, GroupCouplings)
    return GroupParts(*variable.owner.inputs) if is_ours else None
