"""Exact sums for many rows that share their couplings but have fields of their own, as covariates give."""

import numpy as np
from scipy.special import logsumexp

from .._families import Density, Family
from .bridging import pair_exponents
from .rows import list_completions

# A table of all states may hold this many numbers, and is multiplied into about as many at once.
_MOST_ENTRIES = 2**20
_SECONDS_PER_TERM = 1e-8


def _n_levels(family: Family) -> np.ndarray:
    return np.searchsorted(family.space.codes, family.space.extremes(family.n_units)[0]) + 1


def enumeration_seconds(family: Family) -> float:
    """For one row's log Z by `AllStates`. Infinite if there are too many states."""
    log_entries = np.log2(_n_levels(family)).sum() + np.log2(family.n_couplings + family.n_fields)
    is_small = log_entries <= np.log2(_MOST_ENTRIES) and not family.n_latent
    return _SECONDS_PER_TERM * _n_levels(family).prod() if is_small else np.inf


class AllStates:
    """The statistics of every state, with which one matrix product serves all rows. A solver would take each alone."""

    def __init__(self, family: Family) -> None:
        scores = list_completions(np.full((1, family.n_units), -1), _n_levels(family))[0]
        self._of_couplings, self._of_fields = (
            columns.astype(float) for columns in family.statistic_columns(family.space.codes[scores])
        )

    def log_z(self, couplings: np.ndarray, fields: np.ndarray) -> np.ndarray:
        """From flat couplings and rows of flat fields, in the user's coding."""
        pairs = couplings @ self._of_couplings
        pieces = np.array_split(fields, 1 + len(fields) * len(pairs) // _MOST_ENTRIES)
        return np.concatenate([logsumexp(piece @ self._of_fields + pairs, axis=1) for piece in pieces])


class Completions:
    """Every way to fill some rows of states, listed once for all the draws."""

    def __init__(self, family: Family, states: np.ndarray) -> None:
        codes = family.space.codes
        scores, self._owners = list_completions(np.where(states, np.searchsorted(codes, states), -1), _n_levels(family))
        self._states = codes[scores]
        self._places = (self._owners[:, None] * family.n_units + np.arange(family.n_units)) * len(codes) + scores
        self._starts = np.flatnonzero(np.diff(self._owners, prepend=-1))

    def log_weights(self, density: Density) -> np.ndarray:
        """As `row_log_weights`, under a row of fields for each row."""
        of_fields = density.family.field_table(density.fields).take(self._places).sum(axis=1)
        return density.offset + np.logaddexp.reduceat(pair_exponents(density, self._states) + of_fields, self._starts)
