"""Exact updates where one observation depends on several sites: its log-probability is evaluated for every change."""

import math

import numpy as np

from .conditional import Conditional, ConditionalTarget


class SiteBySite:
    """Moves `states`, and with them `value`, which the target's remainder reads."""

    def __init__(
        self, conditional: Conditional, target: ConditionalTarget, states: np.ndarray, value: np.ndarray
    ) -> None:
        assert target.remainder is not None
        self._family = conditional.family
        self._target = target
        self._remainder = target.remainder.function
        self._states = states
        self._value = value
        self._flat_value = value.ravel()
        self._codes = self._family.space.codes.tolist()
        self._value_of = dict(zip(self._codes, self._family.space.values, strict=True))
        self._couplings: list = [None] * len(states)
        self._fields = np.empty((len(states), target.groups[0].density.fields.shape[1]))
        self._clamp = target.clamp(states.shape)
        for rows, density in target.groups:
            self._fields[rows] = density.fields
            for row in np.arange(len(states))[rows]:
                self._couplings[row] = density.couplings
        self._cells = np.arange(states.size)[conditional.cells]
        self._places = np.column_stack(np.divmod(self._cells, states.shape[1])).tolist()
        self._free = np.flatnonzero(self._clamp.ravel()[self._cells] == 0)
        self._latent = np.setdiff1d(np.flatnonzero(self._clamp == 0), self._cells)
        self._assign(states)
        self._current = float(self._remainder(value)[0])

    def sweep(self, rng: np.random.Generator) -> None:
        """Barker (1965) updates, then changes of pairs and of everything, which pass constraints that those cannot."""
        low = self._codes[0]
        high = self._codes[-1]
        for place, noise in zip(self._latent, rng.logistic(size=len(self._latent)), strict=True):
            row, unit = divmod(place, self._states.shape[1])
            self._states[row, unit] = low
            self._states[row, unit] = high if noise < self._gain(row, unit, high) else low
        self._propose(self._free[:, None], rng.logistic(size=len(self._free)), rng)
        if n_pairs := len(self._free) // 2:
            self._propose(rng.choice(self._free, (n_pairs, 2)), -rng.exponential(size=n_pairs), rng)
        before = self._states.copy()
        exponent = self._exponent()
        self._assign(self._family.space.reflect(before))
        if not self._accepts(self._exponent() - exponent, rng.logistic()):
            self._assign(before)

    def _propose(self, sets: np.ndarray, thresholds: np.ndarray, rng: np.random.Generator) -> None:
        """Give each set of cells other values, and keep them if the log-probability rises by over its threshold."""
        shifts = rng.integers(1, len(self._codes), sets.shape)
        for cells, own_shifts, threshold in zip(sets.tolist(), shifts.tolist(), thresholds, strict=True):
            gain = 0.0
            undo = []
            for cell, shift in zip(cells, own_shifts, strict=True):
                row, site = self._places[cell]
                undo.append((cell, old := self._states.item(row, site)))
                new = self._codes[self._codes.index(old) - shift]
                gain += self._gain(row, site, new)
                self._set(cell, new)
            if not self._accepts(gain, threshold):
                for cell, old in reversed(undo):
                    self._set(cell, old)

    def _accepts(self, own_gain: float, threshold: float) -> bool:
        proposed = float(self._remainder(self._value)[0])
        if math.isfinite(self._current):
            accepted = threshold < own_gain + proposed - self._current
        else:
            # The chain started outside the support, and wanders until it finds it.
            accepted = math.isfinite(proposed) or threshold < 0
        if accepted:
            self._current = proposed
        return accepted

    def _gain(self, row: int, unit: int, code: int) -> float:
        return self._family.gain(self._couplings[row], self._fields[row], self._states[row], unit, code)

    def _exponent(self) -> float:
        return sum(map(np.sum, self._target.exponents(self._states)))

    def _set(self, cell: int, code: int) -> None:
        self._states[*self._places[cell]] = code
        self._flat_value[cell] = self._value_of[code]

    def _assign(self, states: np.ndarray) -> None:
        self._states[:] = np.where(self._clamp, self._clamp, states)
        self._flat_value[:] = self._family.space.to_values(self._states.ravel()[self._cells])
