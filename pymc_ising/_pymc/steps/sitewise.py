"""Exact updates under children of no known structure, whose log-probability is evaluated for every change."""

import math
from typing import Any

import numpy as np

from ..._kernels.pairwise import PairwiseSites, change_level
from ..._simulation.moving import STEP_METHODS
from ..compiled import Point, PointFunction
from .conditional import ConditionalTarget
from .coupled import CoupledSweeps


class SiteBySite(CoupledSweeps):
    """Barker (1965) updates, then changes of pairs, which pass constraints that single sites cannot."""

    method = STEP_METHODS.index("site by site")

    def run(
        self,
        state: dict[str, Any],
        target: ConditionalTarget,
        states: np.ndarray,
        point: Point,
        sweeps: int,
        rng: np.random.Generator,
    ) -> bool:
        assert target.remainder is not None
        target.remainder.function.condition_on(point)
        clamp = target.clamp(self._shape)
        np.copyto(states, clamp, where=clamp != 0)
        free = np.flatnonzero(clamp.ravel()[self._cells] == 0)
        for _ in range(sweeps):
            self._sweep(self._start(target, states, rng), target.remainder.function, free, states, rng)
        return True

    def _sweep(
        self,
        sites: PairwiseSites,
        remainder: PointFunction,
        free: np.ndarray,
        states: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        n_pairs = len(free) // 2
        self._propose(sites, remainder, free[:, None], rng.logistic(size=len(free)), rng)
        logp = self._propose(sites, remainder, rng.choice(free, (n_pairs, 2)), -rng.exponential(size=n_pairs), rng)
        self._finish(sites, states, rng, lambda levels: float(remainder(self._value_at(levels))[0]) - logp)

    def _propose(
        self,
        sites: PairwiseSites,
        remainder: PointFunction,
        sets: np.ndarray,
        thresholds: np.ndarray,
        rng: np.random.Generator,
    ) -> float:
        """Give each set of cells other values, and keep them if the log-probability rises by over its threshold.

        Returns the remainder's log-probability at the end.
        """
        n_levels = len(self._values)
        value = self._value_at(sites.levels)
        by_cell = value.ravel()
        current = float(remainder(value)[0])

        def change(cell: int, level: int) -> float:
            by_cell[cell] = self._values[level]
            return change_level(sites, self._places.item(cell), level)

        shifts = rng.integers(1, n_levels, sets.shape)
        for cells, own_shifts, threshold in zip(sets.tolist(), shifts.tolist(), thresholds.tolist(), strict=True):
            gain = 0.0
            undo = []
            for cell, shift in zip(cells, own_shifts, strict=True):
                undo.append((cell, old := sites.levels.item(self._places.item(cell))))
                gain += change(cell, (old - shift) % n_levels)
            if gain > -math.inf and _accepts(current, proposed := float(remainder(value)[0]), gain, threshold):
                current = proposed
            else:
                for cell, old in reversed(undo):
                    change(cell, old)
        return current


def _accepts(current: float, proposed: float, own_gain: float, threshold: float) -> bool:
    if math.isfinite(current):
        return threshold < own_gain + proposed - current
    # The chain started outside the support, and wanders until it finds it.
    return math.isfinite(proposed) or threshold < 0
