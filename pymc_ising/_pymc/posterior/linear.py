"""The few numbers that all couplings and fields depend on linearly: the coefficients.

With ``J = tau * z`` and ``b = b0 + covariates @ slopes``, they are ``tau * z``, ``b0`` and ``slopes``. In
them log Z is convex with nearly constant curvature, whatever the priors and transforms, and however many rows
there are.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
import scipy.sparse
from pytensor.compile.ops import ViewOp
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.variable import TensorVariable

from ..._base.arrays import distinct_rows
from ..._base.checks import TooLargeError
from ..._simulation.batch import Batch
from ..compiled import Point, plain_function
from ..elements import UnknownStructureError
from ..linearity import jacobian, linear_inputs, varying_with
from ..terms import Rows, Term, parents_of
from .probing import check_links, sparse_matrix

MAX_COEFFICIENTS = 250_000
# Up to this many distinct rows of parameters are taken one at a time.
_FEW_ROWS = 16


def find_coefficients(
    blocks: Sequence[TensorVariable], unknowns: Sequence[TensorVariable]
) -> tuple[list[TensorVariable], list[TensorVariable]]:
    """Equivalent blocks, and the variables in their graph beyond which it is not known to be linear."""
    graph = FunctionGraph(outputs=list(blocks), copy_inputs=False, copy_orphans=False)
    MergeOptimizer().rewrite(graph)
    blocks = _gather_random_factors(list(graph.outputs), unknowns)
    return blocks, _boundary(blocks, varying_with(blocks, unknowns))


def _boundary(blocks: Sequence[TensorVariable], varying: set) -> list[TensorVariable]:
    def has_whole_numbers(variable: TensorVariable) -> bool:
        return any(x in varying and not x.dtype.startswith("float") for x in (variable, *variable.owner.inputs))

    return linear_inputs(blocks, varying, has_whole_numbers)


def factors_of(variable: TensorVariable) -> list[TensorVariable]:
    """What a variable is the product of, each without the leading axes that broadcasting gave it."""
    node = variable.owner
    op = getattr(node.op, "scalar_op", node.op) if node else None
    is_copy = isinstance(op, ps.Identity | ViewOp) or (isinstance(op, ps.Cast) and variable.dtype.startswith("float"))
    if is_copy or isinstance(op, ps.Mul) or (isinstance(op, DimShuffle) and op.is_left_expand_dims):
        return [factor for source in node.inputs for factor in factors_of(source)]
    if isinstance(op, ps.TrueDiv):
        return [*factors_of(node.inputs[0]), pt.reciprocal(node.inputs[1].astype("float64"))]
    return [variable]


def _gather_random_factors(blocks: list[TensorVariable], unknowns: Sequence[TensorVariable]) -> list:
    """Turn ``group * tau * z`` into ``group * (tau * z)``, whose random part does not grow with the rows.

    Products of the same random factors become one variable, wherever they stand.
    """
    products: dict[frozenset, TensorVariable] = {}
    replacements = {}
    for variable in _boundary(blocks, varying_with(blocks, unknowns)):
        factors = factors_of(variable)
        varying = varying_with(factors, unknowns)
        random = [factor for factor in factors if factor in varying]
        if len(random) > 1 and variable.dtype.startswith("float"):
            product = products.setdefault(frozenset(Counter(random).items()), pt.mul(*random).astype("float64"))
            whole = functools.reduce(operator.mul, (factor for factor in factors if factor not in varying), product)
            replacements[variable] = variable.type.filter_variable(
                pt.atleast_Nd(whole, n=variable.ndim).astype(variable.dtype)
            )
    return graph_replace(blocks, replacements) if replacements else blocks


class UnitMap(NamedTuple):
    """The couplings and fields in one unit's conditional, the coefficients behind them, and the maps between."""

    couplings: np.ndarray
    fields: np.ndarray
    members: np.ndarray
    from_couplings: scipy.sparse.csr_array
    from_fields: scipy.sparse.csr_array


class LinearMap:
    """One term's distinct couplings and fields, flat, as ``offset + matrix @ coefficients``."""

    def __init__(self, at_zero: Batch, matrix: scipy.sparse.csr_array) -> None:
        self.at_zero = at_zero
        self.family = at_zero.family
        self.matrix = matrix
        self.transposed = matrix.T.tocsr()
        self.n_coefficients = matrix.shape[1]
        self._units: dict[int, UnitMap] = {}

    def __call__(self, coefficients: np.ndarray) -> Batch:
        base = self.at_zero
        change = self.matrix @ coefficients
        return replace(
            base,
            couplings=base.couplings + change[: base.couplings.size].reshape(base.couplings.shape),
            fields=base.fields + change[base.couplings.size :].reshape(base.fields.shape),
        )

    @property
    def enters_couplings(self) -> np.ndarray:
        return np.bincount(self.matrix[: self.at_zero.couplings.size].indices, minlength=self.n_coefficients) > 0

    def of_unit(self, unit: int) -> UnitMap:
        if unit not in self._units:
            base = self.at_zero
            couplings, fields = self.family.unit_parameters(unit)
            coupling_places = (np.arange(len(base.couplings))[:, None] * base.couplings.shape[1] + couplings).ravel()
            field_places = (np.arange(len(base.fields))[:, None] * base.fields.shape[1] + fields).ravel()
            rows = self.matrix[np.append(coupling_places, base.couplings.size + field_places)]
            members, columns = np.unique(rows.indices, return_inverse=True)
            entries = rows.data.astype(np.float32), columns, rows.indptr
            local = scipy.sparse.csc_array(entries, (len(members), rows.shape[0]))
            bound = len(coupling_places)
            self._units[unit] = UnitMap(couplings, fields, members, local[:, :bound].tocsr(), local[:, bound:].tocsr())
        return self._units[unit]


def spread(matrix: scipy.sparse.csr_array, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix` times each column, which stands in the stretch of parameters that its entry of `rows` names."""
    length, count = columns.shape
    if matrix.shape[1] == length:
        return matrix @ columns.astype(np.float32, copy=False)
    if matrix.shape[1] <= _FEW_ROWS * length:
        product = np.empty((matrix.shape[0], count), np.float32)
        for row in range(matrix.shape[1] // length):
            chosen = np.flatnonzero(rows == row)
            stretch = matrix[:, row * length : (row + 1) * length]
            product[:, chosen] = stretch @ columns.take(chosen, axis=1).astype(np.float32, copy=False)
        return product
    places = (rows[:, None] * length + np.arange(length)).ravel()
    starts = np.arange(count + 1) * length
    placed = scipy.sparse.csc_array((columns.T.ravel().astype(np.float32), places, starts), (matrix.shape[1], count))
    return (matrix @ placed).toarray()


class Factorisation:
    """Some terms' couplings and fields as linear functions of `parts`, whose elements are the coefficients."""

    def __init__(self, terms: Sequence[Term], point: Point) -> None:
        self._terms = terms
        self.unknowns = parents_of(terms)
        self._blocks, self.parts = find_coefficients([block for term in terms for block in term.blocks], self.unknowns)
        self._values = [point[value.name] for value in self.unknowns]
        with np.errstate(all="ignore"):
            self._shapes = [part.shape for part in plain_function(self.unknowns, self.parts)(*self._values)]
        self._bounds = np.cumsum([0, *map(math.prod, self._shapes)]).tolist()
        self.size: int = self._bounds[-1]

    @property
    def coefficients(self) -> TensorVariable:
        """As one vector, in terms of the value variables."""
        return pt.concatenate([part.ravel() for part in self.parts]).astype("float64")

    def coefficients_at(self, numbers: np.ndarray) -> TensorVariable:
        """Some of them, from a graph without the parts that hold none."""
        parts = [part for part in self.parts if np.isin(self.numbers(part), numbers).any()]
        held = np.concatenate([self.numbers(part) for part in parts], axis=None)
        vector = pt.concatenate([part.ravel() for part in parts]).astype("float64")
        return vector if np.array_equal(held, numbers) else vector[np.searchsorted(held, numbers)]

    def numbers(self, part: TensorVariable) -> np.ndarray:
        """The place among the coefficients of each of a part's elements."""
        index = self.parts.index(part)
        return np.arange(*self._bounds[index : index + 2]).reshape(self._shapes[index])

    def maps(self) -> list[LinearMap]:
        """Each term's map from the coefficients."""
        if self.size > MAX_COEFFICIENTS:
            raise TooLargeError(
                f"The Langevin step would work on {self.size:,} numbers, and its limit is {MAX_COEFFICIENTS:,}. Use "
                "fewer parameters, or apply any non-linear function before they are spread over rows or sites. "
                "For known parameters or a point estimate, see `fit_younes`."
            )
        vector = pt.vector(dtype="float64")
        stand_ins = {
            part: part.type.filter_variable(vector[start:stop].reshape(shape).astype(part.dtype))
            for part, shape, (start, stop) in zip(self.parts, self._shapes, pairwise(self._bounds), strict=True)
        }
        # The unknowns may still give shapes. One part may feed another, which older `graph_replace` refuses.
        blocks = clone_replace(self._blocks, stand_ins)
        function = plain_function([vector, *self.unknowns], blocks)
        point = {vector: np.zeros(self.size), **dict(zip(self.unknowns, self._values, strict=True))}
        return _linear_maps(
            lambda coefficients: function(coefficients, *self._values),
            lambda: jacobian(blocks, [vector], point),
            [self.numbers(part) for part in self.parts],
            [term.rows for term in self._terms],
        )


def _linear_maps(
    blocks_at: Callable[[np.ndarray], list],
    read_matrix: Callable[[], scipy.sparse.csr_array],
    parts: list[np.ndarray],
    all_rows: list[Rows],
) -> list[LinearMap]:
    size = sum(part.size for part in parts)

    def matrices(coefficients: np.ndarray) -> list[np.ndarray]:
        return [
            block.reshape(math.prod(block.shape[:-1]), -1 if block.size else 0) for block in blocks_at(coefficients)
        ]

    # Rows that are equal at a random point are equal everywhere.
    sets = [distinct_rows(block) for block in matrices(np.random.default_rng(0).standard_normal(size))]

    def distinct(coefficients: np.ndarray) -> list[np.ndarray]:
        return [block[firsts].astype(float) for block, (firsts, _) in zip(matrices(coefficients), sets, strict=True)]

    offsets = distinct(np.zeros(size))
    whole = blocks_at(np.zeros(size))
    try:
        # Probing takes an evaluation for each coefficient where many enter one field, as centred couplings do.
        matrix = read_matrix()[_places(whole, [firsts for firsts, _ in sets])]
        matrix.eliminate_zeros()
        check_links(matrix.nnz)
    except UnknownStructureError:
        flat_offset = np.concatenate(offsets, axis=None)
        matrix = sparse_matrix(lambda vector: np.concatenate(distinct(vector), axis=None) - flat_offset, parts)

    maps = []
    start = 0
    for number, rows in enumerate(all_rows):
        J = 2 * number
        b = 2 * number + 1
        layout = rows.parameters(whole[J], whole[b])
        at_zero = Batch(
            rows.family, offsets[J], sets[J][1][layout.coupling_row], offsets[b], sets[b][1][layout.field_row]
        )
        maps.append(LinearMap(at_zero, matrix[start : (start := start + offsets[J].size + offsets[b].size)]))
    return maps


def _places(blocks: list[np.ndarray], rows: list[np.ndarray]) -> np.ndarray:
    """Where these rows of each block lie among all the blocks' elements, flat and side by side."""
    starts = np.cumsum([0, *(block.size for block in blocks)])
    widths = (block.shape[-1] for block in blocks)
    stretches = zip(starts[:-1], widths, rows, strict=True)
    return np.concatenate(
        [start + own[:, None] * width + np.arange(width) for start, width, own in stretches], axis=None
    )
