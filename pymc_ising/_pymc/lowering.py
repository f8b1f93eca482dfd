"""A model written with `pymc.dims`, as the same model in plain tensors, which are all that our steps read."""

from collections.abc import Callable, Sequence

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Constant, Variable, clone_get_equiv
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.variable import TensorVariable

from .arguments import as_plain_tensor, has_dims
from .delegate import rebuilt


def lowered_model(model: pm.Model) -> pm.Model:
    """The model itself, if it has no such variable. Names, data and plain value variables stay the same."""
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
    return rebuilt(model, twins, values, transforms)


def _lowered(variables: Sequence[Variable]) -> list[TensorVariable]:
    outputs = list(map(as_plain_tensor, variables))
    clone = clone_get_equiv(list(graph_inputs(outputs)), outputs, copy_inputs=False, copy_orphans=False)
    return rewrite_graph([clone[output] for output in outputs], include=("lower_xtensor",))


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
        # Importing it warns on PyTensor 2, so only those who use it should.
        from pytensor.xtensor import as_xtensor

        stand_in = value.type()
        result = function(as_xtensor(stand_in, dims=self._dims))
        [plain] = _lowered([result.transpose(*(dim for dim in self._dims if dim in result.type.dims))])
        return graph_replace(plain, {stand_in: value}, strict=False)
