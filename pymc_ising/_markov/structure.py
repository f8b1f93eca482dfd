"""Communicating classes, periods and stationary laws."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse import csgraph, linalg

from .._base.checks import TooLargeError
from .chain import MAX_DENSE_CELLS, ChainCounts
from .tally import find_rows, group_rows

_MAX_DENSE_SOLVE = 1500
_MAX_FACTORED_ENTRIES = 2_000_000


class Structure(NamedTuple):
    """The chain as a first-order one over `histories`, and its classes in order of their first member."""

    histories: np.ndarray
    matrix: sp.csr_array
    members: list[np.ndarray]
    closed: np.ndarray
    unknown: np.ndarray
    periods: np.ndarray


def _moves(histories: np.ndarray, rows: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each possible step out of `histories`, and its probability."""
    cells = rows.tocoo()
    return np.column_stack([histories[cells.row], cells.col]).astype(np.int32), cells.data


def _square_matrix(chain: ChainCounts) -> tuple[np.ndarray, sp.csr_array]:
    histories = chain.histories
    moves = [_moves(histories, chain.transition(fill=False))]
    # At higher orders a filled row leads to histories never seen, which are filled in their turn.
    unfilled = histories[chain.totals == 0]
    n_filled = 0
    while chain.fills_rows and len(unfilled):
        n_filled += chain.n_filled_cells(len(unfilled))
        if n_filled > MAX_DENSE_CELLS:
            raise TooLargeError(
                f"Filling the rows never left takes over {MAX_DENSE_CELLS:,} cells, which is the limit. "
                "Merge rare states, lower `order`, or lead each sequence's end back to a start."
            )
        moves.append(_moves(unfilled, chain.filled_rows(unfilled)))
        reached = group_rows(moves[-1][0][:, 1:])[0]
        unfilled = reached[find_rows(histories, reached) < 0]
        histories = group_rows(np.concatenate([histories, unfilled]))[0]
    steps, values = map(np.concatenate, zip(*moves, strict=True))
    cells = [find_rows(histories, ends).astype(np.int32) for ends in (steps[:, :-1], steps[:, 1:])]
    return histories, sp.csr_array((values, tuple(cells)), shape=(len(histories),) * 2)


def find_structure(chain: ChainCounts) -> Structure:
    histories, matrix = _square_matrix(chain)
    if len(histories) == 0:
        raise ValueError(f"No sequence has {chain.order} states in a row. Fit a lower `order`.")
    n_classes, classes = csgraph.connected_components(matrix, connection="strong")
    roots = np.unique(classes, return_index=True)[1]
    classes = np.argsort(np.argsort(roots))[classes]
    edges = matrix.tocoo()
    inside = classes[edges.row] == classes[edges.col]
    leaks = np.bincount(classes[edges.row[~inside]], minlength=n_classes) > 0
    unknown = np.bincount(classes[np.diff(matrix.indptr) == 0], minlength=n_classes) > 0

    # A period is the gcd, over a class's edges, of how far each strays from breadth-first order.
    tails = edges.row[inside]
    heads = edges.col[inside]
    within = sp.csr_array((np.ones(len(tails)), (tails, heads)), shape=matrix.shape)
    depth = csgraph.dijkstra(within, indices=roots, min_only=True).astype(np.int64)
    periods = np.zeros(n_classes, np.int64)
    np.gcd.at(periods, classes[tails], depth[tails] + 1 - depth[heads])

    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1])
    return Structure(histories, matrix, members, ~leaks & ~unknown, unknown, periods)


def stationary_law(matrix: sp.csr_array, members: np.ndarray) -> np.ndarray:
    """The solution of π A = π on one closed class."""
    size = len(members)
    if size == 1:
        return np.ones(1)
    balance = (sp.eye_array(size) - matrix[members][:, members].T).tocsr()
    # Adding (Σπ) / size to both sides makes the system regular and its solution sum to one.
    uniform = np.full(size, 1 / size)
    if size <= _MAX_DENSE_SOLVE:
        law = np.linalg.solve(balance.toarray() + 1 / size, uniform)
    else:
        system = linalg.LinearOperator(balance.shape, lambda x: balance @ x + x.mean(), dtype=float)
        law = linalg.gmres(system, uniform, x0=uniform, rtol=1e-12, restart=50, maxiter=10)[0]
        if not np.abs(system @ law - uniform).sum() < 1e-11:
            law = _solve_by_factoring(balance, int(np.argmax(law)))
    law = np.maximum(law, 0)
    return law / law.sum()


def _solve_by_factoring(balance: sp.csr_array, pinned: int) -> np.ndarray:
    """For chains that mix too slowly to iterate. Their bottlenecks keep the factors sparse."""
    if balance.nnz > _MAX_FACTORED_ENTRIES:
        raise TooLargeError(
            f"The chain mixes too slowly for iteration, and its {balance.nnz:,} distinct steps are past the "
            f"direct solver's limit of {_MAX_FACTORED_ENTRIES:,}. Merge states."
        )
    others = np.delete(np.arange(balance.shape[0]), pinned)
    rest = balance[others]
    law = linalg.spsolve(rest[:, others].tocsc(), -rest[:, [pinned]].toarray().ravel())
    return np.insert(law, pinned, 1.0)
