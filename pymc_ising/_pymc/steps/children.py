"""What the rest of a model says about a field: log factors by cell where it is separable, and what is left."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.shape import Shape, Shape_i
from scipy.sparse import csr_array, vstack

from ..._kernels.coloured import colour_sites
from ..._kernels.pairwise import Incidence
from ..elements import NOTHING, UnknownStructureError
from .gaussian import GaussianChildren
from .glm import CountChildren
from .locality import Locality
from .summands import OpenedTerm, all_true, open_terms, with_all_cells

# Larger data is taken to be unchanged while it is the same array.
_MOST_TO_COMPARE = 2**16


class Children:
    """The terms of the model's factors that depend on `value`, split by whether they are sums over its cells.

    For a separable term, one evaluation for each of `levels`, with all cells at it, gives every cell's log factors:
    `by_level` are those tensors, for `log_factors` to add up. `valid` says whether all passed the terms' checks of
    their parameters, in which case every mixture of them does.

    The other terms are `coupled`, and `structure` is what their graph proves of them, if that is of use.
    """

    def __init__(
        self,
        model: pm.Model,
        terms: Mapping[Variable, Variable],
        value: Variable,
        levels: Sequence[int],
        point: dict[Variable, np.ndarray],
    ) -> None:
        self.terms = list(terms.values())
        self._size = point[value].size
        self._n_levels = len(levels)
        opened, locality = open_terms(self.terms, value, point)
        by_factor = dict(zip(terms, opened, strict=True))
        coupled = {factor: term for factor, term in by_factor.items() if locality.coupled.intersection(term.tensors)}
        self.coupled = [terms[factor] for factor in coupled]
        self._separate([term for factor, term in by_factor.items() if factor not in coupled], locality, levels)
        self.structure = _structure(model, coupled, locality, levels) if coupled else None
        relied_on = locality.evaluation.relied_on
        self._relied_on = [x for x in ancestors(relied_on, _shapes(relied_on)) if isinstance(x, SharedVariable)]
        self._data = [x for x in ancestors(self.terms) if isinstance(x, SharedVariable)]
        self._shapes = self._read_shapes()
        self._seen = [_snapshot(x.container.value) for x in self._relied_on]

    def _separate(self, terms: list[OpenedTerm], locality: Locality, levels: Sequence[int]) -> None:
        summands = [summand for term in terms for summand in term.summands]
        outputs = [summand.weighted for summand in summands]
        outputs.append(all_true([check for term in terms for check in term.checks]))
        evaluations = [with_all_cells(outputs, locality.field, level, locality.shape) for level in levels]
        self.valid = pt.all([evaluation.pop() for evaluation in evaluations])
        self.by_level: list[Variable] = []
        self._cells: list[np.ndarray | None] = []
        for summand, *at_levels in zip(summands, *evaluations, strict=True):
            cells = locality.cells[summand.part].ravel()
            self._cells.append(None if np.array_equal(cells, np.arange(self._size)) else cells - NOTHING)
            self.by_level.append(pt.stack([one.astype("float64").ravel() for one in at_levels]))

    @np.errstate(invalid="ignore")
    def log_factors(self, by_level: Sequence[np.ndarray]) -> np.ndarray:
        """Shape (levels, cells)."""
        parts = [
            part if cells is None else np.array([np.bincount(cells, row, self._size + 1)[1:] for row in part])
            for cells, part in zip(self._cells, by_level, strict=True)
        ]
        return sum(parts[1:], parts[0]) if parts else np.zeros((self._n_levels, self._size))

    def is_outdated(self) -> bool:
        """Whether `pm.set_data` has changed a shape, an index or a weight that the analysis rests on."""
        for data, seen in zip(self._relied_on, self._seen, strict=True):
            now = _snapshot(data.container.value)
            if now is not seen and not (isinstance(now, bytes) and isinstance(seen, bytes) and now == seen):
                return True
        return self._read_shapes() != self._shapes

    def _read_shapes(self) -> list[tuple[int, ...] | None]:
        return [getattr(x.container.value, "shape", None) for x in self._data]


class LocalChildren:
    """Children whose every observation depends on a few cells, such as counts under a blur.

    `logp` has the observations' log-probabilities, up to a constant, so long as `valid` is true.
    `pattern` says which cells each may depend on. No observation, and no element of a check, depends on two cells of
    one of the `colours`. Raises `UnknownStructureError` unless a colour has two cells on average.
    """

    def __init__(self, terms: Sequence[OpenedTerm], locality: Locality) -> None:
        summands = [summand for term in terms for summand in term.summands]
        outer = [check for term in terms for check in term.outer_checks if locality.depends(check)]
        inner = [check for term in terms for check in term.inner_checks if locality.depends(check)]
        parts = [summand.weighted for summand in summands] + [pt.switch(check, 0.0, -np.inf) for check in outer]
        if not parts:
            raise UnknownStructureError
        self.logp = pt.concatenate([part.astype("float64").ravel() for part in parts])
        self.valid = all_true([check for term in terms for check in term.checks if check not in outer])
        patterns = locality.patterns([*(summand.part for summand in summands), *outer, *inner])
        # A check adds nothing to `logp`, but its cells too must change apart.
        self.pattern = vstack(patterns, format="csr")
        if inner:
            self.logp = pt.concatenate([self.logp, pt.zeros(sum(part.shape[0] for part in patterns[len(parts) :]))])
        if 2 * np.diff(self.pattern.indptr).max(initial=0) > locality.n_cells:
            raise UnknownStructureError
        colour = colour_sites(incidence(self.pattern.T.tocsr()), incidence(self.pattern))
        if 2 * (colour.max() + 1) > locality.n_cells:
            raise UnknownStructureError
        self.colours = np.split(np.argsort(colour, kind="stable"), np.bincount(colour).cumsum()[:-1])


def _structure(
    model: pm.Model, terms: dict[Variable, OpenedTerm], locality: Locality, levels: Sequence[int]
) -> GaussianChildren | LocalChildren | None:
    for kind in (GaussianChildren, CountChildren):
        with contextlib.suppress(UnknownStructureError):
            return kind(model, terms, locality, levels)
    with contextlib.suppress(UnknownStructureError):
        return LocalChildren(list(terms.values()), locality)
    return None


def _snapshot(data: Any) -> Any:
    is_small = isinstance(data, np.ndarray | np.generic) and data.size <= _MOST_TO_COMPARE
    return data.tobytes() if is_small else data


def _shapes(variables: set[Variable]) -> list[Variable]:
    return [x for x in ancestors(variables) if x.owner and isinstance(x.owner.op, Shape | Shape_i)]


def incidence(matrix: csr_array) -> Incidence:
    matrix.sort_indices()
    return Incidence(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32))
