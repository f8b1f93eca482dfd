"""Private copies of a model: one that leaves some of our terms to our steps, and one without `pymc.dims`."""

from collections.abc import Callable, Mapping, Sequence

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable, clone_get_equiv
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.variable import TensorVariable

from .arguments import as_plain_tensor, has_dims
from .terms import Term


def delegated_copy(model: pm.Model, terms: Sequence[Term]) -> pm.Model:
    """A model whose `logp` leaves these terms out. It is wrong for anything but our steps, so it never leaves them.

    It shares the original's value variables and data, so steps built on the original work on it, and it keeps
    the initial values. PyMC's `clone_model` does neither.
    """
    initvals = model.rvs_to_initial_values
    outputs = [*model.named_vars.values(), *(v for v in initvals.values() if isinstance(v, Variable))]
    clone = clone_get_equiv(list(graph_inputs(outputs)), outputs, copy_inputs=False, copy_orphans=False)
    for term in terms:
        # The node is a fresh clone, and the new Op has the same inputs and outputs.
        clone[term.field.whole].owner.op = term.field.op.with_role("delegated")
    return _rebuilt(model, clone, model.rvs_to_values, model.rvs_to_transforms)


def _rebuilt(
    model: pm.Model,
    clone: Mapping[Variable, Variable],
    values: Mapping[Variable, Variable],
    transforms: Mapping[Variable, Transform | None],
) -> pm.Model:
    """The model in which each variable's clone stands for it. All three mappings are by the original's variables."""
    copy = pm.Model(check_bounds=model.check_bounds, model=None)
    for name, length in model.dim_lengths.items():
        copy.add_coord(name, model.coords[name], length=length)
    for rv in model.basic_RVs:
        copy.create_value_var(clone[rv], transform=transforms[rv], default_transform=None, value_var=values[rv])
    for kind in ("free_RVs", "observed_RVs", "potentials", "deterministics", "data_vars"):
        getattr(copy, kind).extend(clone[variable] for variable in getattr(model, kind))
    for name, variable in model.named_vars.items():
        copy.add_named_variable(clone[variable], model.named_vars_to_dims.get(name))
    for rv, initval in model.rvs_to_initial_values.items():
        copy.set_initval(clone[rv], clone[initval] if isinstance(initval, Variable) else initval)
    return copy


def lowered_model(model: pm.Model) -> pm.Model:
    """The same model in plain tensors, which are all that our steps read. It is itself if it has no `pymc.dims`.

    Names, data and plain value variables stay the same.
    """
    if not any(map(has_dims, model.named_vars.values())):
        return model
    symbolic = [initval for initval in model.rvs_to_initial_values.values() if isinstance(initval, Variable)]
    sources = [*(each for each in model.named_vars.values() if each.owner), *symbolic]
    twins = {each: each for each in model.named_vars.values()}
    for source, twin in zip(sources, _lowered(sources), strict=True):
        twins[source] = twin.copy() if twin.owner is None or twin in twins.values() else twin
        twins[source].name = source.name
    values = {rv: _plain_value(model.rvs_to_values[rv]) for rv in model.basic_RVs}
    transforms = {
        rv: _OnTensors(transform, rv.type.dims) if transform and has_dims(rv) else transform
        for rv, transform in model.rvs_to_transforms.items()
    }
    return _rebuilt(model, twins, values, transforms)


def _lowered(variables: Sequence[Variable]) -> list[TensorVariable]:
    outputs = list(map(as_plain_tensor, variables))
    clone = clone_get_equiv(list(graph_inputs(outputs)), outputs, copy_inputs=False, copy_orphans=False)
    outputs = rewrite_graph([clone[output] for output in outputs], include=(), custom_rewrite=in2out(_lower_view))
    return rewrite_graph(outputs, include=("lower_xtensor",))


@node_rewriter([ViewOp])
def _lower_view(fgraph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """A `Deterministic`, which PyTensor's own lowering passes by."""
    [source] = node.inputs
    return [_with_dims(node.op(source.values), source.type.dims)] if has_dims(source) else None


def _with_dims(tensor: TensorVariable, dims: tuple[str, ...]) -> Variable:
    # Importing it warns on PyTensor 2, so only those who use it should.
    from pytensor.xtensor import as_xtensor

    return as_xtensor(tensor, dims=dims)


def _plain_value(value: Variable) -> Variable:
    if not has_dims(value):
        return value
    if isinstance(value, Constant):
        return pt.constant(value.data)
    if value.owner or hasattr(value, "get_value"):
        return _lowered([value])[0]
    return pt.tensor(value.name, dtype=value.dtype, shape=value.type.shape)


class _OnTensors(Transform):
    def __init__(self, transform: Transform, dims: tuple[str, ...]) -> None:
        self.name = transform.name
        self._transform = transform
        self._dims = dims

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._apply(self._transform.forward, value)

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._apply(self._transform.backward, value)

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._apply(self._transform.log_jac_det, value)

    def _apply(self, function: Callable[[Variable], Variable], value: TensorVariable) -> TensorVariable:
        stand_in = value.type()
        result = function(_with_dims(stand_in, self._dims))
        [plain] = _lowered([result.transpose(*(dim for dim in self._dims if dim in result.type.dims))])
        return graph_replace(plain, {stand_in: value}, strict=False)
