"""The sparse matrix of a linear function, from a few evaluations.

If each output depends on at most one of a set of inputs, setting those to 1 gives its entry, and setting them to
1, 2, 3, … tells which input it belongs to. A third, random evaluation shows whether that was so.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.sparse

from ..._base.memory import check_memory

Linear = Callable[[np.ndarray], np.ndarray]
Entries = tuple[np.ndarray, np.ndarray, np.ndarray]

# The Langevin step keeps the matrix in several forms: by rows, by columns, and in pieces for each unit.
_BYTES_AN_ENTRY = 100


def check_links(count: int) -> None:
    check_memory(
        _BYTES_AN_ENTRY * count,
        f"The {count:,} or more links from the free parameters to the rows' couplings and fields",
        "Let more rows share their parameters, as in `J[group]`, or use fewer rows or covariates.",
    )


def sparse_matrix(function: Linear, parts: Sequence[np.ndarray]) -> scipy.sparse.csr_array:
    """`parts` number the inputs, in arrays with the shapes that the function gives them."""
    size = sum(part.size for part in parts)

    def at(inputs: np.ndarray, values: np.ndarray) -> np.ndarray:
        vector = np.zeros(size)
        vector[inputs] = values
        return function(vector)

    pieces = []
    count = 0
    for piece in (piece for part in parts for piece in _entries(at, part)):
        pieces.append(piece)
        count += len(piece[0])
        check_links(count)
    entries, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
    return scipy.sparse.csr_array((entries, (rows, columns)), (len(function(np.zeros(size))), size))


def _entries(at: Callable[[np.ndarray, np.ndarray], np.ndarray], part: np.ndarray) -> Iterator[Entries]:
    """Of the whole part at once if that works, else of slices along the shortest axis for which it does."""
    if (found := _decode(at, part.ravel())) is not None:
        yield found
        return
    slicings = [np.moveaxis(part, axis, 0) for axis in np.argsort(part.shape) if part.shape[axis] > 1]
    works = (slices for slices in slicings if _decode(at, np.ravel(slices[len(slices) // 2])) is not None)
    for piece in next(works, slicings[0]):
        yield from _entries(at, np.asarray(piece))


def _decode(at: Callable[[np.ndarray, np.ndarray], np.ndarray], inputs: np.ndarray) -> Entries | None:
    ones = at(inputs, np.ones(len(inputs)))
    rows = np.flatnonzero(ones)
    if len(inputs) <= 1:
        return ones[rows], rows, np.repeat(inputs, len(rows))
    counted = at(inputs, np.arange(1.0, len(inputs) + 1))
    which = np.clip(np.rint(counted[rows] / ones[rows]) - 1, 0, len(inputs) - 1).astype(int)
    trial = np.random.default_rng(0).uniform(1, 2, len(inputs))
    expected = np.zeros_like(ones)
    expected[rows] = ones[rows] * trial[which]
    return (ones[rows], rows, inputs[which]) if np.allclose(at(inputs, trial), expected, 1e-6, 1e-12) else None
