"""Children whose every observation depends on a few cells, such as counts under a blur."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from scipy.sparse import csr_array, vstack

from ..._kernels.coloured import colour_sites
from ..._kernels.pairwise import Incidence
from ..elements import UnknownStructureError
from .locality import Locality
from .summands import OpenedTerm, all_true


class LocalChildren:
    """`logp` has the observations' log-probabilities, up to a constant, so long as `valid` is true.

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


def incidence(matrix: csr_array) -> Incidence:
    matrix.sort_indices()
    return Incidence(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32))
