"""Small operations on arrays that NumPy and SciPy have only in slower forms."""

from collections.abc import Iterable

import numpy as np
import scipy.sparse


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each set of equal ones, and each row's set."""
    if len(rows) > 1:
        # Sorting one number a row is far quicker than sorting rows; the test below catches a clash.
        with np.errstate(invalid="ignore", over="ignore"):
            keys = np.einsum("rp,p->r", rows, np.sin(np.arange(1.0, rows.shape[1] + 1)))
        _, firsts, sets = np.unique(keys, return_index=True, return_inverse=True)
        if np.array_equal(rows, rows[firsts][sets]):
            return firsts, sets
    return np.arange(len(rows)), np.arange(len(rows))


def members_by(keys: np.ndarray) -> list[np.ndarray]:
    """The places of each distinct key, with the keys and the places in rising order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []


def sparse_columns(columns: Iterable[np.ndarray], height: int) -> scipy.sparse.csc_array:
    """A sparse matrix from dense columns, of which only one is held at a time."""
    places = []
    entries = []
    for column in columns:
        places.append(np.flatnonzero(column))
        entries.append(column[places[-1]])
    starts = np.cumsum([0, *map(len, places)])
    return scipy.sparse.csc_array((np.concatenate(entries), np.concatenate(places), starts), (height, len(places)))
