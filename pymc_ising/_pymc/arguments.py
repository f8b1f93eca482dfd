"""Reading the parameters and shapes given to a distribution, as numbers or as PyTensor variables."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy.sparse
from numpy.typing import ArrayLike
from pymc.pytensorf import constant_fold, floatX, rvs_in_graph
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from .._base.couplings import in_edge_order
from .._base.graph import Graph
from .._base.naming import in_site_order, names_of
from .._base.parameters import read_numbers

Parameter: TypeAlias = ArrayLike | TensorVariable
Shape = tuple[int | None, ...]


def is_symbolic(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_symbolic, value))
    return isinstance(value, Variable)


def has_dims(value: Any) -> bool:
    """Whether it is a variable of `pymc.dims`."""
    return isinstance(value, Variable) and hasattr(value.type, "dims")


def as_plain_tensor(value: Any) -> TensorVariable:
    if isinstance(value, list | tuple) and is_symbolic(value):
        return pt.stack([as_plain_tensor(part) for part in value])
    return pt.as_tensor_variable(value.values if has_dims(value) else value)


def read_tensor(name: str, value: Any, site_axis: int = -1) -> TensorVariable:
    if not is_symbolic(value):
        constant = pt.constant(floatX(read_numbers(name, value)))
        # For a graph that has no labels to match them to.
        constant.tag.site_names = names_of(value, site_axis)
        return constant
    tensor = as_plain_tensor(value)
    return tensor if tensor.dtype.startswith("float") else tensor.astype(pytensor.config.floatX)


def present_lengths(lengths: Sequence[Any]) -> Shape:
    """Lengths as they stand now, with no compiling and no draws. None for one that an input or a draw decides."""
    variables = [pt.as_tensor_variable(length) for length in lengths]
    known: list[int | None] = []
    for length in constant_fold(variables, raise_not_constant=False):
        if not isinstance(length, Variable):
            known.append(int(length))
        elif list(explicit_graph_inputs([length])) or rvs_in_graph([length]):
            known.append(None)
        else:
            known.append(int(pytensor.function([], length, mode=Mode("py", None))()))
    return tuple(known)


def present_shape(tensor: TensorVariable) -> Shape:
    if None not in tensor.type.shape:
        return tensor.type.shape
    return present_lengths(tuple(tensor.shape))


def may_equal(one: Shape, other: Shape) -> bool:
    """A length that is None may be any."""
    return len(one) == len(other) and all(a == b or None in (a, b) for a, b in zip(one, other, strict=True))


def read_couplings(J: Any, graph: Graph) -> TensorVariable:
    """Couplings that end in the edges, or in 1 where all edges share one."""
    wanted = f"be a scalar, or end in one value for each of the {graph.n_edges:,} edges"
    cure = "A matrix of numbers needs no `graph`; from a symbolic one, take `J[tuple(graph.edges.T)]`."
    if scipy.sparse.issparse(J):
        raise ValueError(f"With `graph`, `J` must {wanted}. {cure}")
    couplings = read_tensor("J", J if is_symbolic(J) else in_edge_order(J, graph))
    if not is_symbolic(J) and _is_coupling_matrix(couplings.data, graph.n_nodes):
        raise ValueError(f"With `graph`, `J` must {wanted}, but it looks like a coupling matrix. {cure}")
    return _end_in("J", couplings, (graph.n_edges,), wanted, cure)


def _is_coupling_matrix(J: np.ndarray, n_nodes: int) -> bool:
    """On a ring or a triangle, which has as many edges as nodes, it would pass for a batch."""
    if J.shape != (n_nodes, n_nodes) or J.diagonal().any() or not J.any():
        return False
    return np.array_equal(J, J.T) or not np.tril(J).any() or not np.triu(J).any()


def read_biases(
    name: str, value: Any, shape: tuple[int, ...], labels: Sequence[Hashable] | None = None
) -> TensorVariable:
    """Fields that end in the flat sites, or in 1 where all sites share one."""
    tensor = read_tensor(name, value if is_symbolic(value) else in_site_order(name, value, labels, shape))
    return _end_in(name, tensor, shape, f"be a scalar, or have a shape that ends in {shape}", "Batch axes lead.")


def read_state_fields(name: str, value: Any, shape: tuple[int, ...], width: int) -> TensorVariable:
    """Fields that end in (flat sites, `width`), where an axis of length 1 is shared."""
    tensor = read_tensor(name, value, site_axis=-2)
    wanted = f"be a scalar, or have the shape ({width},) or one that ends in {(*shape, width)}"
    if tensor.ndim <= 1:
        return _end_in(name, tensor, (width,), wanted, "")[None]
    tensor = _check_ending(name, tensor, (*shape, width), wanted, "Batch axes lead.")
    if len(shape) == 1:
        return tensor
    by_state = pt.moveaxis(tensor, -1, -1 - len(shape))
    return _end_in(name, by_state, shape, wanted, "").mT


def read_tables(J: Any, shape: tuple[int, ...]) -> TensorVariable:
    """Couplings that end in (edges, K, K), or in (1, K, K) where all edges share a table."""
    tables = read_tensor("J", J)
    wanted = f"have the shape {shape[1:]}, or one that ends in {shape}"
    return _check_ending("J", tables[None] if tables.ndim == 2 else tables, shape, wanted, "Batch axes lead.")


def read_weights(W: Any) -> TensorVariable:
    """Weights whose last two lengths are static."""
    weights = read_tensor("W", W)
    shape = present_shape(weights)
    if len(shape) < 2 or 0 in shape[-2:]:
        raise ValueError(f"`W` must have a shape that ends in (visible, hidden), not {shape}.")
    if None in shape[-2:]:
        raise ValueError("The size of `W` must be known: give it with `pytensor.tensor.specify_shape`.")
    return pt.specify_shape(weights, (*weights.type.shape[:-2], *shape[-2:]))


def check_batches(batches: dict[str, Shape], wanted: Shape | None) -> None:
    """The parameters' leading axes must broadcast, and to the variable's own if it has stated them."""
    described = ", ".join(f"`{name}` has {batch}" for name, batch in batches.items())
    try:
        joint = np.broadcast_shapes(*(tuple(1 if n is None else n for n in batch) for batch in batches.values()))
    except ValueError:
        raise ValueError(f"The parameters' batch axes do not broadcast: {described}.") from None
    if wanted is None:
        return
    pairs = zip(joint[::-1], wanted[::-1], strict=False)
    if len(joint) > len(wanted) or any(have != 1 and want not in (None, have) for have, want in pairs):
        raise ValueError(f"The variable's batch axes are {wanted}, but among its parameters {described}.")


def _check_ending(name: str, tensor: TensorVariable, core: tuple[int, ...], wanted: str, cure: str) -> TensorVariable:
    """The tensor with static last axes, each of the core's length or 1."""
    shape = present_shape(tensor)
    n_core = len(core)
    if len(shape) < n_core or any(
        have not in (None, 1, want) for have, want in zip(shape[-n_core:], core, strict=True)
    ):
        raise ValueError(f"`{name}` must {wanted}, but its shape is {shape}. {cure}".strip())
    ending = tuple(1 if have == 1 else want for have, want in zip(shape[-n_core:], core, strict=True))
    return pt.specify_shape(tensor, (*tensor.type.shape[:-n_core], *ending))


def _end_in(name: str, tensor: TensorVariable, core: tuple[int, ...], wanted: str, cure: str) -> TensorVariable:
    if tensor.ndim == 0:
        return tensor[None]
    tensor = _check_ending(name, tensor, core, wanted, cure)
    n_core = len(core)
    static_batch = tensor.type.shape[:-n_core]
    ending = tensor.type.shape[-n_core:]
    if n_core == 1:
        return tensor
    batch = tuple(tensor.shape)[:-n_core]
    if set(ending) != {1} and ending != core:
        tensor = pt.broadcast_to(tensor, (*batch, *core))
        ending = core
    size = int(np.prod(ending))
    return pt.specify_shape(tensor.reshape((*batch, size)), (*static_batch, size))
