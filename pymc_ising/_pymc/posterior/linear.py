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

from ..._base.arrays import distinct_rows, sparse_columns
from ..._base.checks import TooLargeError
from ..._base.memory import check_memory
from ..._mcmc.linear_map import FactoredMap, LinearMap
from ..compiled import Point, plain_function
from ..elements import UnknownStructureError
from ..linearity import jacobian, linear_inputs, varying_with
from ..terms import Term, parents_of

MAX_COEFFICIENTS = 250_000
# The Langevin step keeps its matrix in several forms: by rows, by columns, and in pieces for each unit.
_BYTES_PER_ENTRY = 100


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


class Factorisation:
    """Some terms' couplings and fields as linear functions of `parts`, whose elements are the coefficients."""

    def __init__(self, terms: Sequence[Term], point: Point) -> None:
        self._terms = terms
        self.unknowns = parents_of(terms)
        blocks = [block for term in terms for block in _linear_blocks(term)]
        self._blocks, self.parts = find_coefficients(blocks, self.unknowns)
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
            self.size,
            self._terms,
        )


def _linear_blocks(term: Term) -> list[TensorVariable]:
    """The couplings, and the fields or their basis."""
    return [term.blocks[0], term.factored_fields.basis] if term.factored_fields else term.blocks


def _linear_maps(
    blocks_at: Callable[[np.ndarray], list],
    read_matrix: Callable[[], scipy.sparse.csr_array],
    size: int,
    terms: Sequence[Term],
) -> list[LinearMap]:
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

    def column(number: int) -> np.ndarray:
        return np.concatenate(distinct(np.eye(1, size, number)[0]), axis=None) - flat_offset

    whole = blocks_at(np.zeros(size))
    try:
        matrix = read_matrix()[_places(whole, [firsts for firsts, _ in sets])]
        matrix.eliminate_zeros()
        _check_entries(matrix.nnz)
    except UnknownStructureError:
        # Slow, but it needs nothing of the graph: one evaluation per coefficient.
        _check_entries(size * int(np.count_nonzero(column(size // 2))))
        matrix = sparse_columns(map(column, range(size)), len(flat_offset)).tocsr()

    maps: list[LinearMap] = []
    start = 0
    for number, term in enumerate(terms):
        J = 2 * number
        b = 2 * number + 1
        own = matrix[start : (start := start + offsets[J].size + offsets[b].size)]
        factored = term.factored_fields
        layout = term.rows.parameters(whole[J], factored.design @ whole[b] if factored else whole[b])
        at_zero = replace(layout, couplings=offsets[J], coupling_row=sets[J][1][layout.coupling_row])
        if factored:
            # Equal rows of the basis have been merged, so their columns of the design add up.
            maps.append(FactoredMap(at_zero, own, factored.design @ np.eye(len(offsets[b]))[sets[b][1]], offsets[b]))
        else:
            maps.append(LinearMap(replace(at_zero, fields=offsets[b], field_row=sets[b][1][layout.field_row]), own))
    return maps


def _check_entries(count: int) -> None:
    check_memory(
        _BYTES_PER_ENTRY * count,
        f"The {count:,} links from the free parameters to the rows' couplings and fields",
        "Let more rows share their parameters, as in `J[group]`, or use fewer rows or covariates.",
    )


def _places(blocks: list[np.ndarray], rows: list[np.ndarray]) -> np.ndarray:
    """Where these rows of each block lie among all the blocks' elements, flat and side by side."""
    starts = np.cumsum([0, *(block.size for block in blocks)])
    widths = (block.shape[-1] for block in blocks)
    stretches = zip(starts[:-1], widths, rows, strict=True)
    return np.concatenate(
        [start + own[:, None] * width + np.arange(width) for start, width, own in stretches], axis=None
    )
