"""Children whose log-probability is −½ Σ w r², for residuals r that are linear in one number a cell.

That covers a Normal child with a mean such as ``blur(mu[x])`` or ``offset + X @ (beta * x)``, and the same written as a
potential. The noise, the weights and the offset may all be random.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.basic import NormalRV
from scipy.sparse import csr_array

from ..claims import claimed_variables
from ..elements import NOTHING, UnknownStructureError, core_op
from ..linearity import LinearForm, is_linear, linear_inputs, varying_with
from .locality import Locality
from .summands import OpenedTerm, Summand, all_true, with_all_cells


class GaussianValues(NamedTuple):
    """At one point, ``r = offset + A @ t``, and a cell's t is its level's `centre`, plus `spread` times its `slab`."""

    precision: np.ndarray
    offset: np.ndarray
    entries: np.ndarray
    centre: np.ndarray
    spread: np.ndarray | None


class GaussianChildren:
    """`pattern` is (cells, residuals), and has the places of A's entries. `read` takes the values of `outputs`.

    Raises `UnknownStructureError` unless the graph proves that form.
    """

    def __init__(
        self, model: pm.Model, terms: Mapping[Variable, OpenedTerm], locality: Locality, levels: Sequence[int]
    ) -> None:
        checks, residuals, precisions = self._read_terms(model, terms, locality)
        inputs = _sitewise_inputs(residuals, locality)
        self._form = LinearForm(residuals, inputs, locality.evaluation)
        self._arrange(np.concatenate([locality.cells[x] for x in inputs], axis=None), locality.n_cells, len(levels))
        may_have_slabs = len(inputs) == 1 and self._has_one_source
        self.slabs = _find_slabs(model, terms, inputs[0], self._source, locality) if may_have_slabs else None

        def at(outputs: list[Variable], level: int) -> list[Variable]:
            return with_all_cells(outputs, locality.field, level, locality.shape)

        by_level = pt.stack([_flat(at(inputs, level)) for level in levels], axis=1)
        self.outputs = at([all_true(checks), _flat(precisions), _flat(residuals)], levels[0])
        self.outputs += self.slabs.tables(by_level) if self.slabs else [by_level - by_level[:, :1]]
        self.outputs += at(self._form.weights, levels[0]) if self._form.weights else []

    def _read_terms(
        self, model: pm.Model, terms: Mapping[Variable, OpenedTerm], locality: Locality
    ) -> tuple[list[Variable], list[Variable], list[Variable]]:
        """The checks, the residuals and their precisions."""
        checks = [check for term in terms.values() for check in term.checks]
        if any(map(locality.depends, checks)):
            raise UnknownStructureError
        squares = [_read_square(summand, locality) for term in terms.values() for summand in term.summands]
        return checks, [residual for residual, _ in squares], [precision for _, precision in squares]

    def _arrange(self, cell_of_input: np.ndarray, n_cells: int, n_levels: int) -> None:
        """Gather the form's columns by cell. A's entries are fixed if each cell has one."""
        form = self._form
        entries = form.matrix.tocoo()
        cells = cell_of_input[form.source[entries.col]]
        is_kept = (cells != NOTHING) & (entries.data != 0)
        cells, rows, columns, data = (x[is_kept] for x in (cells, entries.row, entries.col, entries.data))
        self._column = np.zeros(n_cells, int)
        self._column[cells] = columns
        self._source = np.where(np.bincount(cells, minlength=n_cells), form.source[self._column], NOTHING)
        self._has_one_source = np.array_equal(self._source[cells], form.source[columns])
        if not (np.isfinite(data).all() and len(data) and (self._has_one_source or n_levels == 2)):
            raise UnknownStructureError
        n_rows = entries.shape[0]
        places, entry = np.unique(cells * n_rows + rows, return_inverse=True)
        self.pattern = csr_array((np.bincount(entry, data), np.divmod(places, n_rows)), (n_cells, n_rows))
        is_fixed = np.array_equal(self._column[cells], columns)
        self._gather = None if is_fixed else csr_array((data, (entry, columns)), (len(places), len(form.source)))

    def read(self, outputs: Sequence[np.ndarray]) -> GaussianValues | None:
        """None if a parameter is invalid here."""
        is_valid, precision, offset, *rest = outputs
        tables = rest[: 2 if self.slabs else 1]
        if not (is_valid and all(np.isfinite(x).all() for x in outputs[1:])) or (self.slabs and precision.min() < 0):
            return None
        multipliers = self._form.multipliers(rest[len(tables) :])
        if self._has_one_source:
            tables = [table.take(self._source, axis=0) for table in tables]
        else:
            multipliers *= tables[0][self._form.source, 1]
            tables = [np.tile([0.0, 1.0], (len(self._source), 1))]
        if self._gather is None and self._form.weights:
            tables = [table * multipliers[self._column, None] for table in tables]
        entries = self.pattern.data if self._gather is None else self._gather @ multipliers
        return GaussianValues(precision, offset, entries, tables[0], tables[1] if self.slabs else None)


def _flat(tensors: Sequence[Variable]) -> Variable:
    return pt.concatenate([tensor.astype("float64").ravel() for tensor in tensors])


def _read_square(summand: Summand, locality: Locality) -> tuple[Variable, Variable]:
    """The residuals and their precisions, if the summand is a weighted square."""
    residual = _root(summand.part, locality)
    shape = locality.evaluation.shape(residual)
    precision = pt.full(shape, -2.0, "float64") * (1.0 if summand.weight is None else summand.weight)
    # A scale on each residual is cheaper to keep here than in A.
    while factors := list(_outer_factors(residual, locality)):
        residual = next(x for x in residual.owner.inputs if locality.depends(x))
        precision *= pt.sqr(pt.mul(*factors))
    return residual, precision


def _root(square: Variable, locality: Locality) -> Variable:
    node = square.owner
    evaluation = locality.evaluation
    if node is None or node in evaluation.irregular or square.dtype not in ("float32", "float64", "int64"):
        raise UnknownStructureError
    op = core_op(node) if isinstance(node.op, Elemwise) else None
    root, *others = node.inputs
    is_square = (
        isinstance(op, ps.Sqr)
        or (isinstance(op, ps.Mul) and others == [root])
        or (isinstance(op, ps.Pow) and np.all(evaluation.fixed(others[0]) == 2))
    )
    if not is_square or evaluation.shape(root) != evaluation.shape(square):
        raise UnknownStructureError
    return root


def _outer_factors(tensor: Variable, locality: Locality) -> Iterator[Variable]:
    """What a tensor multiplies another of its shape by, if that is all it does."""
    node = tensor.owner
    if node is None or node in locality.evaluation.irregular or not isinstance(node.op, Elemwise):
        return
    varying = [x for x in node.inputs if locality.depends(x)]
    if is_linear(node, varying) and locality.evaluation.shape(varying[0]) == locality.evaluation.shape(tensor):
        if isinstance(core_op(node), ps.TrueDiv):
            yield 1 / node.inputs[1].astype("float64")
        elif isinstance(core_op(node), ps.Mul):
            yield from (x.astype("float64") for x in node.inputs if x not in varying)


def _sitewise_inputs(residuals: list[Variable], locality: Locality) -> list[Variable]:
    """Site-wise tensors that the residuals are linear in: if possible just one, which has no cell twice."""
    varying = {*locality.cells, *locality.coupled}
    for candidate, cells in reversed(locality.cells.items()):
        is_only_input = linear_inputs(residuals, varying, {candidate}.__contains__) == [candidate]
        if is_only_input and np.bincount(cells[cells != NOTHING]).max(initial=0) <= 1:
            return [candidate]
    inputs = linear_inputs(residuals, varying)
    if not inputs or locality.coupled.intersection(inputs):
        raise UnknownStructureError
    return inputs


@dataclass(frozen=True)
class Slabs:
    """Each of the `cells` has one of the `elements` of `value`, whose prior has this flat `mean` and `sd`.

    They are Normal coefficients that the cells switch on, as `beta` in ``X @ (beta * x)``. While a cell is off, its
    coefficient follows the prior and is seldom where the data would have it, so the cell seldom turns on. Drawing the
    two together removes that wait.
    """

    value: Variable
    mean: Variable
    sd: Variable
    cells: np.ndarray
    elements: np.ndarray

    def tables(self, by_level: Variable) -> list[Variable]:
        """A table at the prior mean, less its present first column, and its rise for one standard deviation."""
        shape = self.value.shape
        low, high = (
            graph_replace(by_level, {self.value: self.value.type.filter_variable(at.reshape(shape))})
            for at in (self.mean, self.mean + self.sd)
        )
        return [low - by_level[:, :1], high - low]


def _find_slabs(
    model: pm.Model, terms: Mapping[Variable, OpenedTerm], inputs: Variable, source: np.ndarray, locality: Locality
) -> Slabs | None:
    """`inputs` is the site-wise tensor that the terms are Gaussian in, and `source` each cell's element of it."""
    claimed = claimed_variables(model)
    for variable in (rv for rv in model.free_RVs if model.rvs_to_values[rv] not in claimed):
        value = model.rvs_to_values[variable]
        is_normal = isinstance(variable.owner.op, NormalRV) and model.rvs_to_transforms[variable] is None
        if not (is_normal and value.dtype == "float64" and _acts_only_through(inputs, variable, model, terms)):
            continue
        shape = locality.evaluation.shape(value)
        prior = model.replace_rvs_by_values(list(variable.owner.op.dist_params(variable.owner)))
        elements = Locality(locality.evaluation, value, shape).cells.get(inputs)
        if elements is None or locality.field in ancestors(prior):
            continue
        elements = elements.ravel()
        cells = np.flatnonzero((source != NOTHING) & (elements[source] != NOTHING))
        if len(cells) and np.bincount(elements[elements != NOTHING]).max() == 1:
            mean, sd = (pt.broadcast_to(x.astype("float64"), shape).ravel() for x in prior)
            return Slabs(value, mean, sd, cells, elements[source[cells]])
    return None


def _acts_only_through(
    inputs: Variable, variable: Variable, model: pm.Model, terms: Mapping[Variable, OpenedTerm]
) -> bool:
    """Whether `inputs` is linear in the variable, and the rest of the model sees it in no other way."""
    value = model.rvs_to_values[variable]
    if linear_inputs([inputs], varying_with([inputs], [value])) != [value]:
        return False
    others = [factor for factor in (*model.basic_RVs, *model.potentials) if factor not in terms]
    parents = [x for factor in others for x in (factor.owner.inputs if factor in model.basic_RVs else [factor])]
    if variable in ancestors(parents, model.basic_RVs):
        return False
    outputs = [x for term in terms.values() for x in (term.unchecked, *term.checks)]
    cut = graph_replace(outputs, {inputs: inputs.type()}, strict=False)
    return varying_with(cut, [value]).isdisjoint(cut)
