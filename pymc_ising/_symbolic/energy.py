"""Energies as PyTensor graphs, for `logp` and for the learners.

Values are flat, with the sites on the last axis, and in the coding of the parameters. Leading axes of values
and parameters broadcast. Integer values take the parameters' float type, so float32 stays float32.
"""

from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph

# A matrix product beats gathering both ends of each edge once this share of the matrix is filled.
_DENSE_SHARE = 1 / 40
_LARGEST_DENSE = 8192


def as_floats(*tensors: Any) -> list[TensorVariable]:
    """The tensors in one float type: the widest among the float arrays, which scalar constants do not widen."""
    variables = [pt.as_tensor_variable(tensor) for tensor in tensors]
    floats = [variable for variable in variables if variable.dtype.startswith("float")]
    deciding = [variable.dtype for variable in floats if variable.ndim or not isinstance(variable, pt.TensorConstant)]
    dtype = max([*deciding, "float32"]) if deciding else pytensor.config.floatX
    return [variable.astype(dtype) for variable in variables]


def ising_energy(x: Any, J: Any, b: Any, graph: Graph) -> TensorVariable:
    """Minus the exponent of each value: `x` and `b` end in the nodes, `J` in the edges. Scalars serve too."""
    x, J, b = as_floats(x, J, b)
    if _by_matrix(x, J, graph):
        return -((x @ _upper_matrix(J, graph) + b) * x).sum(axis=-1)
    first, second = graph.edges.T
    return -(x[..., first] * x[..., second] * J).sum(axis=-1) - (x * b).sum(axis=-1)


def ising_statistics(x: Any, graph: Graph) -> tuple[TensorVariable, TensorVariable]:
    """Each edge's product and each site's value, summed over all the values: minus the total energy's gradient."""
    rows = as_floats(x)[0].reshape((-1, graph.n_nodes))
    first, second = graph.edges.T
    if _is_dense(graph):
        return (rows.T @ rows)[first, second], rows.sum(axis=0)
    return (rows[:, first] * rows[:, second]).sum(axis=0), rows.sum(axis=0)


def ising_local_fields(x: Any, J: Any, b: Any, graph: Graph) -> TensorVariable:
    """For each site, its field plus its neighbours' values times their couplings."""
    x, J, b = as_floats(x, J, b)
    if _by_matrix(x, J, graph):
        upper = _upper_matrix(J, graph)
        return x @ (upper + upper.T) + b
    first, second = graph.edges.T
    to_first, to_second = x[..., second] * J, x[..., first] * J
    fields = pt.zeros((*tuple(to_first.shape)[:-1], graph.n_nodes), dtype=x.dtype)
    return fields[..., first].inc(to_first)[..., second].inc(to_second) + b


def rbm_energy(v: Any, h: Any, W: Any, a: Any, c: Any) -> TensorVariable:
    """Minus the exponent of each pair of layers. `W` ends in (visible, hidden); `a` and `c` are the biases."""
    v, h, W, a, c = as_floats(v, h, W, a, c)
    return -(v * a).sum(axis=-1) - ((times_matrix(v, W) + c) * h).sum(axis=-1)


def rbm_free_energy(v: Any, W: Any, a: Any, c: Any, encoding: str) -> TensorVariable:
    """Minus the log of each visible vector's weight, with the hidden layer summed out."""
    v, W, a, c = as_floats(v, W, a, c)
    return -(v * a).sum(axis=-1) - log_two_states(times_matrix(v, W) + c, encoding).sum(axis=-1)


def log_two_states(field: TensorVariable, encoding: str) -> TensorVariable:
    """The log of exp(field * value), summed over a unit's two values."""
    return pt.softplus(field) if encoding == "binary" else pt.softplus(field + field) - field


def times_matrix(rows: TensorVariable, matrix: TensorVariable) -> TensorVariable:
    """Each row times its matrix. One shared matrix makes one BLAS call."""
    if matrix.ndim == 2 and rows.ndim <= 2:
        return pt.dot(rows, matrix)
    return (rows[..., None, :] @ matrix)[..., 0, :]


def _is_dense(graph: Graph) -> bool:
    return graph.n_nodes <= _LARGEST_DENSE and graph.n_edges >= _DENSE_SHARE * graph.n_nodes**2


def _by_matrix(x: TensorVariable, J: TensorVariable, graph: Graph) -> bool:
    return x.ndim > 1 and J.ndim <= 1 and _is_dense(graph)


def _upper_matrix(J: TensorVariable, graph: Graph) -> TensorVariable:
    """Each coupling once, at the place of its edge."""
    size = graph.n_nodes
    places = graph.edges @ [size, 1]
    return pt.zeros(size * size, dtype=J.dtype)[places].inc(J).reshape((size, size))
