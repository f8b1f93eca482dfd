"""Keeping a variable's sites, its parameters, its data and the model's coords in one order."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pymc as pm
from pymc.data import MinibatchOp
from pytensor.compile import optdb
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape

from .._base.checks import some_of, warn
from .._base.naming import Labels, label_texts, names_of, places_of
from .._compat import INDEXING_OPS, minibatch_source
from .._families import Family
from .variables import FieldRV

_TAG = "ising_orders"


@dataclass(frozen=True)
class Order:
    """Dimensions that must list `labels` in this order, if they list them at all."""

    # The model's own mapping, which `pm.set_data` changes in place.
    coords: Mapping[str, Any]
    dims: tuple[str, ...]
    labels: tuple[Hashable, ...]
    # Whether the graph or the data has these names. If not, they are only those of the first dimension.
    is_firm: bool

    def complaint(self) -> str:
        for dim in self.dims:
            places = places_of(self.labels, self.coords.get(dim) or ())
            if places and places != sorted(places):
                owner = "the graph or model does" if self.is_firm else f"{self.dims[0]!r} had when the model was built"
                return (
                    f"The dimension {dim!r} has another order than {owner}, so results would be "
                    f"mislabelled. Order it, and any data on it, as {some_of(self.labels)}."
                )
        return ""

    @property
    def is_only_doubtful(self) -> bool:
        """Dimensions that moved together are harmless if the graph and the priors treat all sites alike."""
        return not self.is_firm and len({self.coords.get(dim) for dim in self.dims}) == 1


def settle_orders(
    model: pm.Model, family: Family, dims: Any, blocks: Sequence[Variable], observed: Any
) -> tuple[Labels | None, list[Order]]:
    """The names that columns are matched to, and the orders that the model's dimensions must keep."""
    couplings, site_fields, *_ = blocks
    axis = -len(family.block_shapes[1])
    site_dims = _site_dims(model, family.value_shape, dims, site_fields, axis, observed)
    labels = family.site_labels or borrow_labels(family.value_shape, dims, site_fields, axis, observed)
    edge_axis = -len(family.block_shapes[0]) if family.coupling_graph else -1
    edge_dims = tuple(_dims_behind(model, couplings, edge_axis))
    _spell_out_tuples(model, [*(dims or ()), *site_dims, *edge_dims])
    orders = []
    if site_dims:
        names = tuple(labels or model.coords[site_dims[0]])
        orders.append(Order(model.coords, tuple(site_dims), names, labels is not None))
    if edge_dims and (edge_labels := family.coupling_labels):
        orders.append(Order(model.coords, edge_dims, tuple(edge_labels), True))
    for order in orders:
        if complaint := order.complaint():
            raise ValueError(complaint)
    return labels, orders


def _spell_out_tuples(model: pm.Model, dims: Sequence[str]) -> None:
    """PyMC would make a matrix of a MultiIndex, and fail on it once all the sampling is done."""
    for dim in dims:
        if any(isinstance(label, tuple) for label in model.coords.get(dim) or ()):
            model.coords[dim] = tuple(label_texts(model.coords[dim]))


def borrow_labels(shape: tuple[int, ...], dims: Any, fields: Any, axis: int, observed: Any) -> Labels | None:
    """For a graph without labels: the data's columns, in the order of the variable's dimension or of its fields."""
    if len(shape) > 1 or isinstance(observed, Variable) or not (columns := names_of(observed)):
        return None
    model = pm.modelcontext(None)
    orders = {f"the dimension {dim!r}": model.coords[dim] for dim in _site_dims(model, shape, dims, fields, axis, None)}
    named = [getattr(source.tag, "site_names", None) for source in _behind(fields, axis)] or [names_of(fields, axis)]
    orders["the fields"] = next(filter(None, named), ())
    for owner, labels in orders.items():
        if places := places_of(labels, columns):
            if places != sorted(places) and not (dims and labels is model.coords.get(dims[-1])):
                warn(
                    f"The columns of the data were put in the order of {owner}, and the graph's nodes are taken to "
                    "be in that order too. Give the graph `labels` to say so."
                )
            return labels
    return None


def _site_dims(model: pm.Model, shape: tuple[int, ...], dims: Any, fields: Any, axis: int, observed: Any) -> list[str]:
    own = dims[-1:] if dims and len(shape) == 1 else ()
    found = dict.fromkeys([*own, *_dims_behind(model, fields, axis), *_dims_behind(model, observed, -1)])
    return [dim for dim in found if len(model.coords.get(dim) or ()) == math.prod(shape)]


def _dims_behind(model: pm.Model, tensor: Any, axis: int) -> Iterator[str]:
    """The dimensions with coords that become this axis of `tensor`, which is counted from the end."""
    for variable in _behind(tensor, axis) if model.coords else ():
        dims = model.named_vars_to_dims.get(variable.name) or getattr(variable.type, "dims", ())
        if len(dims) >= -axis and model.coords.get(dims[axis]):
            yield dims[axis]


def _behind(tensor: Any, axis: int) -> Iterator[Variable]:
    pending = [tensor] if isinstance(tensor, Variable) else []
    seen = set()
    while pending:
        seen.add(variable := pending.pop())
        yield variable
        pending += [source for source in _sources(variable, axis) if source not in seen]


def _sources(variable: Variable, axis: int) -> Sequence[Variable]:
    """The inputs that have the same last axes."""
    if (node := variable.owner) is None:
        return ()
    op = getattr(node.op, "core_op", node.op)
    if isinstance(op, MinibatchOp):
        return [minibatch_source(variable)]
    if isinstance(op, Elemwise | SpecifyShape | ViewOp) or getattr(op, "is_left_expand_dims", False):
        return node.inputs
    if isinstance(op, Dot) and axis == -1:
        return node.inputs[1:]
    picks_rows = isinstance(op, INDEXING_OPS) and len(getattr(op, "idx_list", node.inputs[1:])) == 1
    if (picks_rows and node.inputs[0].ndim > -axis) or type(op).__name__ == "TensorFromXTensor":
        return node.inputs[:1]
    return ()


def keep_orders(rng: Variable, orders: Sequence[Order]) -> None:
    """A variable's generator carries them, since it reaches both `logp` and forward draws, and they see no model."""
    setattr(rng.tag, _TAG, [*getattr(rng.tag, _TAG, ()), *orders])


def check_orders(rng: Variable, may_raise: bool = True, is_strict: bool = False) -> None:
    """`pm.set_data` can reorder coords after the variable was built."""
    for order in getattr(rng.tag, _TAG, ()):
        if complaint := order.complaint():
            if may_raise and (is_strict or not order.is_only_doubtful):
                raise ValueError(complaint)
            warn(complaint)


@node_rewriter([FieldRV])
def local_check_orders(fgraph: FunctionGraph, node: Apply) -> None:
    """For predictive draws. PyTensor would swallow an error here."""
    check_orders(node.inputs[0], may_raise=False)


optdb.register("local_check_orders", in2out(local_check_orders), "fast_run", "fast_compile", position=-11)
