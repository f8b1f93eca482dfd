"""Where the auxiliary chains start near a first-order transition.

A chain from the data keeps the data's phase, so log Z would lack the other one, and the posterior would reach past the
transition. Each chain therefore starts in a phase that is drawn with its probability at the proposal. The gradient of
the phases' log odds is the difference of their mean statistics, which carries one weighing to all proposals.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit

from ..._simulation.batch import Batch
from ..._simulation.phases import Phases, pilot_phases

# In nats: an error of the log odds that is always harmless, and log odds past which a row keeps to one phase.
_HARMLESS = 0.5
_DECISIVE = 5.0


class PhaseStarts:
    def __init__(self, phases: Phases, at: Batch) -> None:
        """`at` has one member, with the parameters of the weighing."""
        self.phases = phases
        self._at = at
        self._slopes = [np.zeros(at.family.n_couplings), np.zeros(at.family.n_fields)]
        # A phase that every run left has infinite odds against it.
        if math.isfinite(phases.odds):
            for sign, states in zip((-1, 1), phases.states, strict=False):
                by_coupling, by_field = at.family.statistics(states)
                self._slopes[0] += sign * by_coupling / len(states)
                self._slopes[1] += sign * by_field.mean(axis=0)

    def serves(self, here: Batch, around: Sequence[Batch]) -> bool:
        """Whether the odds are precise beside their changes between proposals, or too great for any to overturn."""
        shifts = self._shifts(here)
        reach = np.sqrt(sum((self._shifts(each) - shifts) ** 2 for each in around) / 2)
        low, high = self.phases.low + shifts, self.phases.high + shifts
        is_far = np.maximum(low, -high) > 2 * reach + _DECISIVE + math.log(len(here))
        return bool(is_far.all() or (is_far | (high - low < _HARMLESS + reach / 4)).all())

    def starts(self, data: np.ndarray, parameters: Batch, rng: np.random.Generator) -> np.ndarray:
        phases = self.phases
        is_ordered = rng.random(len(data)) < expit(phases.odds + self._shifts(parameters))
        must_change = is_ordered != (parameters.family.exponents(phases.density, data) > phases.boundary)
        starts = data.copy()
        for row in np.flatnonzero(must_change):
            starts[row] = rng.choice(phases.states[int(is_ordered[row])])
        return starts

    def _shifts(self, parameters: Batch) -> np.ndarray:
        """Each member's log odds, less those of the weighing."""
        by_coupling, by_field = self._slopes
        here, there = (
            (each.couplings @ by_coupling)[each.coupling_row] + (each.fields @ by_field)[each.field_row]
            for each in (parameters, self._at)
        )
        return here - there


def find_phases(here: Batch, around: Sequence[Batch], method: str) -> tuple[int, PhaseStarts | None]:
    """As `pilot_phases`, at these parameters and at the weakest and the strongest of those `around` them."""

    def is_enough(at: Batch, phases: Phases) -> bool:
        return PhaseStarts(phases, at).serves(here, around)

    most_sweeps = 0
    for member in np.unique(here.coupling_row, return_index=True)[1]:
        own = [each.of(np.array([member])) for each in (here, *around)]
        by_strength = sorted(own, key=lambda each: each.family.influence(each.density_of(0)))
        for at in (own[0], by_strength[0], by_strength[-1]):
            # A fixed seed leaves the step's own random numbers as they would be without the pilot.
            rng = np.random.default_rng(0)
            sweeps, phases = pilot_phases(at.density_of(0), method, rng, partial(is_enough, at), prefers_odds=True)
            if phases:
                return 0, PhaseStarts(phases, at)
            most_sweeps = max(most_sweeps, sweeps)
    return most_sweeps, None
