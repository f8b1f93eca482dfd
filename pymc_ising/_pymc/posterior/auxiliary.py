"""The exchange step's auxiliary draw: exact where that is cheap, else a chain from the data, of tuned length."""

import math
from collections.abc import Sequence

import numpy as np

from ..batch import Parameters
from .terms import Rows

# The cost of a sweep, relative to Gibbs.
SWEEP_COST = {"gibbs": 1, "cluster": 8, "tempering": 64}

_MIN_SWEEPS = 8
# A draw may always take this many Gibbs sweeps, and more while it lasts less than this long.
_ALLOWED_SWEEPS, _ALLOWED_SECONDS, _MAX_SWEEPS = 400, 0.02, 4000
_CHEAP_SECONDS = 5e-4
_PILOT_COPIES, _PILOT_LOOKS, _PILOT_SITES = 8, 48, 2**14
# A pilot is long enough once its looks are this close to independent.
_SETTLED_LOOKS = 3.0


class Auxiliary:
    """Draws a fresh copy of a term's rows at proposed parameters."""

    def __init__(self, rows: Rows, sweeps: int | None, rng: np.random.Generator) -> None:
        self._rows, self._machine, self._rng, self._asked = rows, rows.machine, rng, sweeps
        self.method, self.sweeps, self.is_settled = "gibbs", sweeps or _MIN_SWEEPS, True
        self._last_needed = 0

    def draw(self, start: np.ndarray, parameters: Parameters) -> np.ndarray:
        if self.method == "exact":
            return self._machine.draw_exactly(parameters, self._rng)
        return self._machine.advance(start, parameters, self.method, self.sweeps, self._rng)

    def tune(self, data: np.ndarray, parameters: Parameters, directions: Sequence[Parameters]) -> None:
        """Choose the method and the length. `directions` are the changes of parameters that proposals make."""
        generic = directions[-1].merged()
        n_sums = len(set(zip(generic.coupling_row.tolist(), generic.field_row.tolist(), strict=True)))
        exact_seconds = n_sums * self._machine.family.exact_seconds / 2 if self._asked is None else math.inf
        parameters = parameters.merged()
        if exact_seconds > _CHEAP_SECONDS:
            self._tune_chain(data, parameters, directions)
        # Exactness is worth some time, and a good deal of it where the chain does not settle.
        worth = (3 if self.is_settled else 30) * self.sweeps * self._sweep_seconds
        if exact_seconds <= max(_CHEAP_SECONDS, worth):
            self.method, self.sweeps, self.is_settled = "exact", 0, True

    @property
    def _sweep_seconds(self) -> float:
        return self._rows.count * self._machine.sweep_seconds * SWEEP_COST.get(self.method, 1)

    def _tune_chain(self, data: np.ndarray, parameters: Parameters, directions: Sequence[Parameters]) -> None:
        self.method = self._machine.choose_method(parameters, self._rng)
        allowed = max(_ALLOWED_SWEEPS / SWEEP_COST[self.method], _ALLOWED_SECONDS / self._sweep_seconds)
        limit = max(int(np.clip(allowed, 4 * _MIN_SWEEPS, _MAX_SWEEPS)), self._asked or 0)
        needed = self._needed_sweeps(data, parameters, directions, limit)
        self.sweeps = self._asked or min(limit, max(needed, (needed + self._last_needed) // 2))
        self.is_settled, self._last_needed = needed <= 2 * self.sweeps, min(needed, limit)

    def _needed_sweeps(
        self, data: np.ndarray, parameters: Parameters, directions: Sequence[Parameters], limit: int
    ) -> int:
        """From pilots of doubling length. Past the limit if none settles."""
        n_rows = int(np.clip(_PILOT_SITES // self._machine.n_sites, 1, min(len(data), 64)))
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

    def _pilot(self, data: np.ndarray, parameters: Parameters, changes: list[Parameters], gap: int) -> np.ndarray:
        """Each change's exponent, as (copies, looks, changes). Even copies start at the data, odd ones at random."""
        spins = np.tile(data, (_PILOT_COPIES, 1, 1))
        spins[1::2] = self._rng.choice(np.array([-1, 1], np.int8), spins[1::2].shape)
        repeated = parameters.of(np.tile(np.arange(len(data)), _PILOT_COPIES))
        traces = np.empty((_PILOT_COPIES, _PILOT_LOOKS, len(changes)))
        for look in range(_PILOT_LOOKS):
            moved = self._machine.advance(spins.reshape(-1, data.shape[1]), repeated, self.method, gap, self._rng)
            spins = moved.reshape(spins.shape)
            traces[:, look] = [[self._machine.exponent(copy, change) for change in changes] for copy in spins]
        return traces


def _memory(traces: np.ndarray) -> float:
    """The longest autocorrelation time in looks. Copies that disagree count as correlated."""
    centred = traces - traces.mean(axis=(0, 1))
    variance = (centred**2).mean(axis=(0, 1))
    moves = variance > (1e-9 * np.abs(traces).max(axis=(0, 1))) ** 2
    centred, variance = centred[..., moves], variance[moves]
    times, is_positive = np.ones(len(variance)), np.ones(len(variance), bool)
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
