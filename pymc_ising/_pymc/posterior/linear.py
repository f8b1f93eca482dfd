"""The few numbers that all couplings and fields depend on linearly: the coefficients.

With ``J = tau * z`` and ``b = b0 + covariates @ slopes``, they are ``tau * z``, ``b0`` and ``slopes``. In
them log Z is convex with nearly constant curvature, whatever the priors and transforms, and however many rows
there are.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
import scipy.sparse
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import graph_replace
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from ..._base.arrays import distinct_rows, sparse_columns
from ..._base.checks import TooLargeError
from ..._compat import INDEXING_OPS
from ..._simulation.batch import Batch
from ..compiled import Point, plain_function
from ..terms import Rows, Term

# The step holds several square matrices of this side, and factorises them.
MAX_COEFFICIENTS = 12_000

# Linear in all their float inputs at once. The others are indices and shapes.
_REARRANGING = (Alloc, DimShuffle, Join, MakeVector, Repeat, Reshape, SpecifyShape, Sum, ViewOp, *INDEXING_OPS)
_ADDING = (ps.Add, ps.Sub, ps.Neg, ps.Identity, ps.Cast, ps.Second)


def find_coefficients(
    blocks: Sequence[TensorVariable], unknowns: Sequence[TensorVariable]
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """Equivalent blocks, and the variables in their graph beyond which it is not known to be linear."""
    graph = FunctionGraph(outputs=list(blocks), copy_inputs=False, copy_orphans=False)
    rewrite_graph(graph, include=("canonicalize",))
    blocks = _gather_random_factors(list(graph.outputs), unknowns)
    varying = _varying(blocks, unknowns)
    found = []
    seen = set()
    stack = [block for block in blocks if block in varying]
    while stack:
        if (variable := stack.pop()) in seen:
            continue
        seen.add(variable)
        if variable.owner and _is_linear(variable.owner, varying):
            stack += [source for source in variable.owner.inputs if source in varying]
        else:
            found.append(variable)
    return blocks, found


def _varying(outputs: Sequence[TensorVariable], unknowns: Sequence[TensorVariable]) -> set:
    varying = set(unknowns)
    for node in toposort(outputs):
        if not isinstance(node.op, Shape | Shape_i) and not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
    return varying


def _is_linear(node: Apply, varying: set) -> bool:
    moving = [index for index, source in enumerate(node.inputs) if source in varying]
    variables = [node.outputs[0], *(node.inputs[index] for index in moving)]
    if not all(getattr(variable.type, "dtype", "").startswith("float") for variable in variables):
        return False
    op = node.op.scalar_op if isinstance(node.op, Elemwise) else node.op
    op = op.core_op if isinstance(op, Blockwise) else op
    if isinstance(op, ps.Mul | Dot):
        return len(moving) == 1
    if isinstance(op, ps.TrueDiv):
        return moving == [0]
    if isinstance(op, ps.Switch):
        return 0 not in moving
    return isinstance(op, _REARRANGING + _ADDING)


def _gather_random_factors(blocks: list[TensorVariable], unknowns: Sequence[TensorVariable]) -> list:
    """Turn ``group * tau * z`` into ``group * (tau * z)``, whose random part does not grow with the rows."""
    varying = _varying(blocks, unknowns)
    for variable in ancestors(blocks):
        node = variable.owner
        if node and isinstance(getattr(node.op, "scalar_op", None), ps.Mul):
            random = [factor for factor in node.inputs if factor in varying]
            if 1 < len(random) < len(node.inputs):
                product = pt.mul(pt.mul(*random), *(factor for factor in node.inputs if factor not in varying))
                product = variable.type.filter_variable(product.astype(variable.dtype))
                return _gather_random_factors(graph_replace(blocks, {variable: product}), unknowns)
    return blocks


class LinearMap:
    """One term's distinct couplings and fields, flat, as ``offset + matrix @ coefficients``."""

    def __init__(self, at_zero: Batch, matrix: scipy.sparse.csr_array) -> None:
        self.at_zero = at_zero
        self.matrix = matrix
        self.transposed = matrix.T.tocsr()

    def __call__(self, coefficients: np.ndarray) -> Batch:
        base = self.at_zero
        change = self.matrix @ coefficients
        return replace(
            base,
            couplings=base.couplings + change[: base.couplings.size].reshape(base.couplings.shape),
            fields=base.fields + change[base.couplings.size :].reshape(base.fields.shape),
        )


def linear_maps(
    terms: Sequence[Term], unknowns: Sequence[TensorVariable], point: Point
) -> tuple[TensorVariable, list[LinearMap]]:
    """The coefficients as one vector, in terms of the value variables, and each term's map from them."""
    blocks, parts = find_coefficients([block for term in terms for block in term.blocks], unknowns)
    values = [point[value.name] for value in unknowns]
    shapes = [part.shape for part in plain_function(unknowns, parts)(*values)]
    bounds = np.cumsum([0, *map(math.prod, shapes)]).tolist()
    _check_size(max(bounds[-1], sum(value.size for value in values)))

    vector = pt.vector(dtype="float64")
    stand_ins = {
        part: part.type.filter_variable(vector[start:stop].reshape(shape).astype(part.dtype))
        for part, shape, start, stop in zip(parts, shapes, bounds[:-1], bounds[1:], strict=True)
    }
    # The unknowns may still give shapes.
    function = plain_function([vector, *unknowns], graph_replace(blocks, stand_ins, strict=False))
    maps = _probe(lambda coefficients: function(coefficients, *values), bounds[-1], [t.rows for t in terms])
    return pt.concatenate([part.ravel() for part in parts]).astype("float64"), maps


def _check_size(size: int) -> None:
    if size > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The Langevin step would work on {size:,} numbers, and its limit is {MAX_COEFFICIENTS:,}. Use "
            "fewer parameters, or apply any non-linear function before they are spread over rows or sites. "
            "For known parameters or a point estimate, see `fit_younes`."
        )


def _probe(blocks_at: Callable[[np.ndarray], list], size: int, all_rows: list[Rows]) -> list[LinearMap]:
    """A linear map is known from its value at zero and at each unit vector."""

    def matrices(coefficients: np.ndarray) -> list[np.ndarray]:
        return [
            block.reshape(math.prod(block.shape[:-1]), -1 if block.size else 0) for block in blocks_at(coefficients)
        ]

    # Rows that are equal at a random point are equal everywhere.
    sets = [distinct_rows(block) for block in matrices(np.random.default_rng(0).standard_normal(size))]

    def distinct(coefficients: np.ndarray) -> list[np.ndarray]:
        return [block[firsts].astype(float) for block, (firsts, _) in zip(matrices(coefficients), sets, strict=True)]

    offsets = distinct(np.zeros(size))
    flat_offset = np.concatenate(offsets, axis=None)
    columns = (np.concatenate(distinct(np.eye(1, size, index)[0]), axis=None) - flat_offset for index in range(size))
    matrix = sparse_columns(columns, len(flat_offset)).tocsr()

    maps = []
    start = 0
    whole = blocks_at(np.zeros(size))
    for number, rows in enumerate(all_rows):
        J = 2 * number
        b = 2 * number + 1
        layout = rows.parameters(whole[J], whole[b])
        at_zero = Batch(
            rows.family, offsets[J], sets[J][1][layout.coupling_row], offsets[b], sets[b][1][layout.field_row]
        )
        maps.append(LinearMap(at_zero, matrix[start : (start := start + offsets[J].size + offsets[b].size)]))
    return maps
