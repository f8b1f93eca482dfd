"""The exchange step's auxiliary draw: exact where that is cheap, else a chain from the data, of tuned length.

An exact one comes from exact sums, or from coupling from the past.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..._simulation.batch import Batch
from ..._simulation.choice import Budget
from ..._simulation.phases import PROMPT_SWEEPS, uniform_states
from ..rows import SWEEP_COST, Rows
from .coupling import CoupledDraws
from .phases import PhaseStarts, find_phases

_MIN_SWEEPS = 8
# A draw may always take this many Gibbs sweeps, and more while it lasts less than this long.
_ALLOWED_SWEEPS = 400
_ALLOWED_SECONDS = 0.15
_MAX_SWEEPS = 4000
_CHEAP_SECONDS = 5e-4
# Coupling from the past may always take the first, and up to the second if that is no more than so many chains.
_COUPLING_SECONDS = (2e-3, 2e-2)
_COUPLING_CHAINS = 6
_PILOT_COPIES = 8
_PILOT_LOOKS = 48
_PILOT_SITES = 2**14
# A pilot is long enough once its looks are this close to independent.
_SETTLED_LOOKS = 3.0


class Auxiliary:
    """Draws a fresh copy of a term's rows at proposed parameters."""

    def __init__(self, rows: Rows, sweeps: int | None, rng: np.random.Generator) -> None:
        self._rows = rows
        self._family = rows.family
        self._rng = rng
        self._asked = sweeps
        self.method = "gibbs"
        self.sweeps = sweeps or _MIN_SWEEPS
        self.is_settled = True
        self._last_needed = 0
        self._coupled: CoupledDraws | None = None
        self.phase_starts: PhaseStarts | None = None
        self._crosses_slowly = False
        # The sweeps behind the last draw: 0 if it was exact.
        self.last_sweeps = 0

    def draw(self, start: np.ndarray, parameters: Batch) -> np.ndarray:
        self.last_sweeps = 0
        if self.method == "exact":
            return parameters.draw_exactly(self._rng)
        if self._coupled and (drawn := self._coupled.draw(parameters)) is not None:
            return drawn
        if self.phase_starts:
            start = self.phase_starts.starts(start, parameters, self._rng)
        return self.run_chain(start, parameters)

    def run_chain(self, start: np.ndarray, parameters: Batch) -> np.ndarray:
        self.last_sweeps = self.sweeps
        return parameters.advance(start, self._rows.samplers, self.method, self.sweeps, self._rng)

    def try_coupling(self, parameters: Batch) -> None:
        """For the end of warm-up, which needs no exact draws. The chain remains for proposals that cannot have one."""
        if self.method != "exact" and self._asked is None:
            seconds = float(np.clip(_COUPLING_CHAINS * self.chain_seconds, *_COUPLING_SECONDS))
            self._coupled = CoupledDraws.within(seconds, parameters.merged(), self._rng)

    def tune(self, data: np.ndarray, parameters: Batch, directions: Sequence[Batch], around: Sequence[Batch]) -> None:
        """Choose the method and the length. `directions` are the changes of parameters that proposals make.

        At the end of warm-up, `around` holds the parameters one proposal away, both ways along each axis.
        """
        n_sums = len(np.unique(directions[-1].merged().kinds))
        exact_seconds = n_sums * self._family.exact_seconds / 2 if self._asked is None else math.inf
        parameters = parameters.merged()
        if exact_seconds > _CHEAP_SECONDS:
            self.method = parameters.choose_method(self._rng)
            to_cross, self.phase_starts = find_phases(parameters, around, self.method) if around else (0, None)
            self._crosses_slowly = to_cross > PROMPT_SWEEPS
            self._tune_length(data, parameters, directions)
        unweighed = (
            self.phase_starts if self.phase_starts and not self.phase_starts.serves(parameters, around) else None
        )
        # Exactness is worth some time, and a good deal of it where the chain does not settle.
        chain_seconds = self.chain_seconds
        budget = Budget(max(_CHEAP_SECONDS, 3 * chain_seconds), 30 * chain_seconds)
        if budget.allows(exact_seconds, self.is_settled and not self.phase_starts):
            self.method = "exact"
            self.sweeps = 0
            self.is_settled = True
        elif unweighed:
            raise unweighed.phases.refusal(
                "The exchange step cannot place the transition precisely enough for this posterior. Fix the couplings, "
                'keep them to one side of it by their prior, or pass likelihood="pseudo".'
            )

    @property
    def chain_seconds(self) -> float:
        return self.sweeps * self._sweep_seconds

    @property
    def _sweep_seconds(self) -> float:
        return self._rows.count * self._family.sweep_seconds * SWEEP_COST.get(self.method, 1)

    def _tune_length(self, data: np.ndarray, parameters: Batch, directions: Sequence[Batch]) -> None:
        allowed = max(_ALLOWED_SWEEPS / SWEEP_COST[self.method], _ALLOWED_SECONDS / self._sweep_seconds)
        limit = max(int(np.clip(allowed, 4 * _MIN_SWEEPS, _MAX_SWEEPS)), self._asked or 0)
        needed = self._needed_sweeps(data, parameters, directions, limit)
        self.sweeps = self._asked or min(limit, max(needed, (needed + self._last_needed) // 2))
        self.is_settled = needed <= 2 * self.sweeps
        self._last_needed = min(needed, limit)

    def _needed_sweeps(self, data: np.ndarray, parameters: Batch, directions: Sequence[Batch], limit: int) -> int:
        """From pilots of doubling length. Past the limit if none settles."""
        n_rows = int(np.clip(_PILOT_SITES // self._family.n_units, 1, min(len(data), 64)))
        chosen = self._rng.choice(len(data), n_rows, replace=False)
        changes = [direction.of(chosen).merged() for direction in directions]
        gap = 1
        while gap <= limit:
            traces = self._pilot(data[chosen], parameters.of(chosen), changes, gap)
            if (looks := _memory(traces[:, _PILOT_LOOKS // 3 :])) <= _SETTLED_LOOKS:
                # What is left of the start adds up over the rows, faster than their noise does.
                forgetting = (3 + math.log(len(data)) / 4) * looks
                return max(_MIN_SWEEPS, math.ceil(gap * max(forgetting, 2 * _relaxation(traces))))
            gap *= 2
        return 4 * limit

    def _pilot(self, data: np.ndarray, parameters: Batch, changes: list[Batch], gap: int) -> np.ndarray:
        """Each change's exponent, as (copies, looks, changes). Even copies start at the data, odd ones at random."""
        spins = np.tile(data, (_PILOT_COPIES, 1, 1))
        # Chains need not cross between phases that have been weighed.
        if not self.phase_starts:
            spins[1::2] = self._rng.choice(self._family.space.codes, spins[1::2].shape)
        if self._crosses_slowly:
            # The data may be as disordered as the random starts.
            uniform, exponents = uniform_states(parameters.density_of(0))
            spins[3::4] = uniform[exponents.argmax()]
        repeated = parameters.of(np.tile(np.arange(len(data)), _PILOT_COPIES))
        traces = np.empty((_PILOT_COPIES, _PILOT_LOOKS, len(changes)))
        for look in range(_PILOT_LOOKS):
            moved = repeated.advance(spins.reshape(-1, data.shape[1]), self._rows.samplers, self.method, gap, self._rng)
            spins = moved.reshape(spins.shape)
            traces[:, look] = [[change.exponent(copy) for change in changes] for copy in spins]
        return traces


def _memory(traces: np.ndarray) -> float:
    """The longest autocorrelation time in looks. Copies that disagree count as correlated."""
    centred = traces - traces.mean(axis=(0, 1))
    variance = (centred**2).mean(axis=(0, 1))
    moves = variance > (1e-9 * np.abs(traces).max(axis=(0, 1))) ** 2
    centred = centred[..., moves]
    variance = variance[moves]
    times = np.ones(len(variance))
    is_positive = np.ones(len(variance), bool)
    for lag in range(1, traces.shape[1] // 3):
        correlation = (centred[:, lag:] * centred[:, :-lag]).mean(axis=(0, 1)) / variance
        is_positive &= correlation > 0.05
        times += 2 * correlation * is_positive
    return float(times.max(initial=1.0))


def _relaxation(traces: np.ndarray) -> int:
    """After how many looks the copies that began at the data are typical."""
    late = traces[:, _PILOT_LOOKS // 3 :]
    distance = np.abs(traces[::2].mean(axis=0) - late.mean(axis=(0, 1)))
    is_typical = (distance <= late.std(axis=(0, 1)) + 1e-9 * np.abs(late).max()).all(axis=1)
    return 1 + int(is_typical.argmax() if is_typical.any() else _PILOT_LOOKS)
