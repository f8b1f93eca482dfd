"""Exact updates where a child couples the field's cells: its log-probability is evaluated for every change."""

import math
from collections.abc import Callable

import numpy as np

from .conditional import Conditional, Numbers


class SiteBySite:
    """Moves `spins`, and with them `value`, the flat array that `remainder` reads."""

    def __init__(
        self,
        conditional: Conditional,
        numbers: Numbers,
        spins: np.ndarray,
        value: np.ndarray,
        remainder: Callable[[], float],
    ) -> None:
        self._kind, self._low, self._groups = conditional.kind, conditional.low, numbers.groups
        self._spins, self._value, self._remainder = spins, value, remainder
        self._couplings: list = [None] * len(spins)
        self._fields, self._clamp = np.empty(spins.shape), np.zeros_like(spins)
        for rows, parameters, _ in numbers.groups:
            self._fields[rows], self._clamp[rows] = (
                parameters.fields,
                0 if parameters.clamp is None else parameters.clamp,
            )
            for row in np.arange(len(spins))[rows]:
                self._couplings[row] = parameters.J
        self._cells = np.arange(spins.size)[conditional.cells]
        self._places = np.column_stack(np.divmod(self._cells, spins.shape[1])).tolist()
        self._free = np.flatnonzero(self._clamp.ravel()[self._cells] == 0)
        self._auxiliary = np.setdiff1d(np.flatnonzero(self._clamp == 0), self._cells)
        np.copyto(spins, self._clamp, where=self._clamp != 0)
        self._copy_out()
        self._current = remainder()

    def sweep(self, rng: np.random.Generator) -> None:
        """Gibbs draws, then flips of pairs and of everything, which pass constraints that single flips cannot."""
        for place, noise in zip(self._auxiliary, rng.logistic(size=len(self._auxiliary)), strict=True):
            row, site = divmod(place, self._spins.shape[1])
            self._spins[row, site] = 1 if noise < self._log_odds(row, site) else -1
        for cell, noise in zip(self._free, rng.logistic(size=len(self._free)), strict=True):
            self._offer((cell,), noise)
        n_pairs = len(self._free) // 2
        if n_pairs:
            for pair, noise in zip(rng.choice(self._free, (n_pairs, 2)), rng.exponential(size=n_pairs), strict=True):
                self._offer(tuple(pair), -noise)
        self._offer_reversal(rng.logistic())

    def _offer(self, cells: tuple, threshold: float) -> None:
        """Flip the cells, and keep that if the log-probability rises by more than the threshold."""
        if not self._accepts(sum(map(self._flip, cells)), threshold):
            for cell in cells:
                self._flip(cell)

    def _offer_reversal(self, threshold: float) -> None:
        before, signs = self._exponent(), np.where(self._clamp, 1, -1).astype(np.int8)
        self._spins *= signs
        self._copy_out()
        if not self._accepts(self._exponent() - before, threshold):
            self._spins *= signs
            self._copy_out()

    def _accepts(self, own_gain: float, threshold: float) -> bool:
        proposed = self._remainder()
        if math.isfinite(self._current):
            accepted = threshold < own_gain + proposed - self._current
        else:
            # The chain started outside the support, and wanders until it finds it.
            accepted = math.isfinite(proposed) or threshold < 0
        if accepted:
            self._current = proposed
        return accepted

    def _flip(self, cell: int) -> float:
        """Returns the gain in the field's own exponent."""
        row, site = self._places[cell]
        self._spins[row, site] = spin = -self._spins[row, site]
        self._value[cell] = 1 if spin > 0 else self._low
        return spin * self._log_odds(row, site)

    def _log_odds(self, row: int, site: int) -> float:
        return self._kind.log_odds(self._couplings[row], self._fields[row], self._spins[row], site)

    def _exponent(self) -> float:
        return sum(self._kind.exponents(parameters, self._spins[rows]).sum() for rows, parameters, _ in self._groups)

    def _copy_out(self) -> None:
        self._value[:] = np.where(self._spins.ravel()[self._cells] > 0, 1, self._low)
