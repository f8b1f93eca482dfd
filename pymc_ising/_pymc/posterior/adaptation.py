"""The Langevin step's warm-up, which sets the curvature, the step size, the sweeps and the steps a draw."""

import math
from typing import NamedTuple

import numpy as np

from .curvature import Coefficients
from .information import information_for
from .kernel import LangevinKernel
from .start import climb

# Windows double from this many steps, and are longer if the steps are smaller than usual.
_FIRST_WINDOW = 32
_USUAL_STEP_SIZE = 0.2
# However short `tune` is, warm-up takes this many windows, and up to that many while they still change much.
_LEAST_WINDOWS = 3
_PATIENT_WINDOWS = 6
_DOUBLINGS = 2
_DAMPING = 1.5
# Along a gradient that had to be tamed, so many times the curvature is added. More would freeze that direction.
_WALL_DAMPING = 8
_FEW_WALLS = 3
# The chains' autocorrelation from step to step is aimed at the first, or at the second once sweeps take this long.
_WANTED_MEMORY = 0.16
_ALLOWED_MEMORY = 0.4
_CHEAP_SECONDS = 1e-3
_FIRST_SWEEPS = 8
# A window understates the memory of a few chains, which seldom change mode in it. So they take ample sweeps.
_FEW_PAIRS = 8
_FEW_CHAINS_SWEEPS = 160
_FEW_CHAINS_SECONDS = 3e-3
_WANTED_DISPERSION = 1.15
_WANTED_TAMING = 0.004
_CLEAR_TAMING = 0.05
_LEAST_STEP_SIZE = 0.015
# The step size is not lowered so far that a draw would last longer than this.
_LONGEST_DRAW = 0.3
# A slow posterior gets up to this many times the steps a draw, while a draw lasts less than this long.
_MAX_THINNING = 8
_SECONDS_A_DRAW = 0.04
_SECONDS_A_TUNING_DRAW = 0.0025
_WATCHED_COEFFICIENTS = 600
# An uncertain indicator keeps its value for a time that grows as the root of the rows. So selection takes this many
# steps a draw for that many rows, and up to twice as many while a draw lasts less than this long.
_SELECTION_STEPS = 8
_SELECTION_ROWS = 400
_SELECTION_SECONDS = 0.08


class FixedSettings(NamedTuple):
    """What the user fixed."""

    sweeps: int | None
    steps: int | None
    step_size: float | None


class Adaptation:
    def __init__(
        self, kernel: LangevinKernel, is_field: np.ndarray, settings: FixedSettings, rng: np.random.Generator
    ) -> None:
        self._kernel = kernel
        self._is_field = is_field
        self._settings = settings
        chains = kernel.chains
        chains.sweeps = settings.sweeps or int(np.clip(_CHEAP_SECONDS / chains.sweep_seconds, 3, _FIRST_SWEEPS))
        self._slow = np.zeros((0, chains.n_coefficients)), np.zeros(0)
        self._information = information_for(chains, rng)
        self._window = 0
        self._window_steps = 0
        self._has_moved = False
        self._has_changed = False
        self._watched = rng.permutation(np.flatnonzero(~kernel.moves.is_selected))[:_WATCHED_COEFFICIENTS]
        self._draws: list[np.ndarray] = []
        # On the way from weaker couplings the curvature grows, so the step size doubles in the first windows.
        self._doublings = _DOUBLINGS if climb(kernel, is_field, rng) else 0
        for _ in range(self._information.looks):
            self._information.look(kernel.coefficients)
        self._rebuild(self._information.step_size / 2**self._doublings, 0.0, 1)
        while not self._window:
            self.step()

    @property
    def tuning_steps(self) -> int:
        """A tuning draw is short, since only the windows count."""
        if self._kernel.moves.is_on_ladder:
            return self._settings.steps or max(self._usual_steps, _SELECTION_STEPS)
        steps = self._settings.steps or self._usual_steps
        seconds = _SECONDS_A_TUNING_DRAW * (2 if self._has_small_steps else 1)
        return int(np.clip(seconds / self._kernel.seconds, 1, steps))

    @property
    def _has_small_steps(self) -> bool:
        return self._kernel.step_size < self._information.step_size

    @property
    def _usual_steps(self) -> int:
        return math.ceil(self._information.time_a_draw / self._kernel.step_size)

    def step(self) -> float:
        kernel = self._kernel
        acceptance = kernel.step(tune=True)
        self._window_steps += 1
        length = (_FIRST_WINDOW << self._window) * min(math.ceil(_USUAL_STEP_SIZE / kernel.step_size), 4)
        is_due = self._has_moved or self._window < self._doublings or self._information.is_due(self._window)
        if is_due and not self._window_steps % (length // self._information.looks):
            self._information.look(kernel.coefficients)
            kernel.moves.look()
        if not (self._window_steps % self._usual_steps or kernel.moves.is_on_ladder):
            self._draws.append(kernel.coefficients[self._watched])
        if self._window_steps == length:
            self._end_window(is_due)
        return acceptance

    def finish(self) -> int:
        """Returns the steps a draw."""
        kernel = self._kernel
        while self._window < (_PATIENT_WINDOWS if self._has_changed else _LEAST_WINDOWS):
            self.step()
        while self._window_steps < _FIRST_WINDOW:
            self.step()
        kernel.monitor.restart()
        kernel.tamer.restart()
        if self._settings.steps:
            return self._settings.steps
        steps = self._usual_steps
        # Under selection a large network always has some slow coefficient.
        limit = int(
            np.clip(_SECONDS_A_DRAW / (steps * kernel.seconds), 1 if kernel.moves.selects else 2, _MAX_THINNING)
        )
        # The threshold of a level that nobody chose wanders slowly through its prior, and bears on nothing.
        is_informed = (kernel.curvature.diagonal > 2 * kernel.curvature.padding)[self._watched]
        draws = np.reshape(self._draws[len(self._draws) // 3 :], (-1, len(is_informed) or 1))
        steps *= _thinning(draws[:, np.flatnonzero(is_informed)], limit)
        if kernel.moves.selects:
            least = _SELECTION_STEPS * (1 if kernel.moves.has_closed_form_slab else 1.5)
            wanted = least * math.sqrt(kernel.chains.n_rows / _SELECTION_ROWS)
            return max(steps, int(np.clip(min(wanted, _SELECTION_SECONDS / kernel.seconds), least, 2 * least)))
        return steps

    def _end_window(self, has_looked: bool) -> None:
        kernel = self._kernel
        self._has_moved = has_moved = kernel.monitor.has_moved()
        directions, memories = kernel.monitor.slow_directions()
        growth = self._tune_sweeps()
        self._slow = directions, memories**growth
        # Lagging chains and a stale curvature look like too large a step.
        is_unsettled = self._window < _LEAST_WINDOWS + (has_moved or growth > 1.3)
        is_early = self._window < 2 or (is_unsettled and kernel.tamer.share < _CLEAR_TAMING)
        step_size = kernel.step_size
        is_dispersed = kernel.monitor.dispersion() > _WANTED_DISPERSION
        is_tamed = kernel.tamer.share > _WANTED_TAMING + 2 / self._window_steps
        if (is_dispersed or is_tamed) and not (is_early or self._settings.step_size):
            step_size = self._shorten_steps(is_dispersed, is_tamed)
        if self._window < self._doublings and not self._settings.step_size:
            step_size *= 2
        self._has_changed = has_moved or is_dispersed or is_tamed or step_size != kernel.step_size
        if step_size != kernel.step_size:
            self._draws = []
        if has_looked:
            # Earlier windows make the estimate more precise, unless they were measured somewhere else.
            kept = 0.0 if has_moved else min(0.6, 0.2 * (1 + self._window))
            self._rebuild(step_size, kept, self._information.looks * (1 if has_moved or self._window < 2 else 2))
        else:
            kernel.aim(kernel.noise, step_size, *self._slow)
        self._window += 1
        self._window_steps = 0

    def _rebuild(self, step_size: float, kept: float, n_looks: int) -> None:
        kernel = self._kernel
        kernel.moves.refit(kernel.coefficients)
        traits = Coefficients(self._is_field, kernel.chains.floor, kernel.moves.carriers())
        step_size = self._settings.step_size or step_size
        noise = self._information.estimate(kernel.coefficients, traits, step_size, kept)
        step_size = self._settings.step_size or min(step_size, self._information.step_size)
        kernel.aim(noise, step_size, *self._slow)
        kernel.moves.rescale(kernel.curvature, step_size, n_looks)

    def _shorten_steps(self, is_dispersed: bool, is_tamed: bool) -> float:
        """Returns a lower step size, or damps one direction: where that would cost too much, or under smoothing.

        Smoothing needs ample data, and then log Z is quadratic except where some distant state takes over.
        """
        kernel = self._kernel
        # The excess dispersion is about proportional to the step size.
        factor = np.clip((_WANTED_DISPERSION - 1) / max(kernel.monitor.dispersion() - 1, 1e-9), 0.3, 0.6)
        least = max(_LEAST_STEP_SIZE, self._information.time_a_draw * kernel.seconds / _LONGEST_DRAW)
        if kernel.step_size > least and not (kernel.chains.is_smoothed and kernel.damping.shape[1] < _FEW_WALLS):
            return max(float(factor) * kernel.step_size, least)
        if is_tamed:
            kernel.damping = np.hstack([kernel.damping, math.sqrt(_WALL_DAMPING) * kernel.tamer.largest[:, None]])
        elif is_dispersed:
            kernel.damping = np.hstack([kernel.damping, _DAMPING * kernel.monitor.excess()])
        return kernel.step_size

    def _tune_sweeps(self) -> float:
        """Aim the chains' memory, which falls geometrically with the sweeps. Returns the factor that they grew by."""
        chains = self._kernel.chains
        if self._settings.sweeps:
            return 1.0
        # A rare state that takes over is found slowly, and hardly shows in the memory. Small steps are a sign of it.
        ample = _FIRST_SWEEPS * (3 if self._has_small_steps else 1)
        cheap = min(max(ample, self._sweeps_for(_WANTED_MEMORY)), int(_CHEAP_SECONDS / chains.sweep_seconds))
        if chains.n_pairs <= _FEW_PAIRS:
            cheap = max(cheap, min(_FEW_CHAINS_SWEEPS, int(_FEW_CHAINS_SECONDS / chains.sweep_seconds)))
        wanted = max(2, cheap, self._sweeps_for(_ALLOWED_MEMORY))
        if wanted > 2 * chains.sweep_limit:
            changed = [part.try_cluster_moves(self._kernel.coefficients) for part in chains.parts]
            wanted = 4 if any(changed) else wanted
        last = chains.sweeps
        chains.sweeps = min(wanted, chains.sweep_limit)
        return chains.sweeps / last

    def _sweeps_for(self, memory: float) -> int:
        """The sweeps change only as far as the window's evidence is clear."""
        low, high = (np.clip(self._kernel.monitor.autocorrelation(margin), 0.02, 0.9) for margin in (1.5, -0.5))
        factor = math.log(memory) / math.log(np.clip(memory, low, max(low, high)))
        return round(self._kernel.chains.sweeps * max(factor, 0.5))


def _thinning(draws: np.ndarray, limit: int) -> int:
    """How many of these draws apart the slowest coefficient is about half forgotten."""
    if len(draws) < 50 or not draws.size:
        return 1
    centred = draws - draws.mean(axis=0)
    variance = (centred**2).mean(axis=0) + 1e-30
    by_chance = math.sqrt(2 * math.log(1 + draws.shape[1]) / len(draws))
    for lag in range(1, limit):
        if ((centred[lag:] * centred[:-lag]).mean(axis=0) / variance).max() < 0.42 + by_chance:
            return lag
    return limit
