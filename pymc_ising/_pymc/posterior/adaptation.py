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
_WANTED_MEMORY = 0.16
_WANTED_DISPERSION = 1.15
_WANTED_TAMING = 0.004
_LEAST_STEP_SIZE = 0.015
# The step size is not lowered so far that a draw would last longer than this.
_LONGEST_DRAW = 0.3
# A slow posterior gets up to this many times the steps a draw, while a draw lasts less than this long.
_MAX_THINNING = 8
_SECONDS_A_DRAW = 0.04
_WATCHED_COEFFICIENTS = 600
# An indicator changes about once in a hundred steps, so selection takes between this many a draw and that many.
_LEAST_SELECTION_STEPS = 12
_MOST_SELECTION_STEPS = 40
_SELECTION_SECONDS = 0.02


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
        chains.sweeps = settings.sweeps or chains.sweeps
        self._information = information_for(chains, rng)
        self._window = 0
        self._window_steps = 0
        self._has_changed = False
        self._watched = rng.permutation(np.flatnonzero(~kernel.moves.is_selected))[:_WATCHED_COEFFICIENTS]
        self._draws: list[np.ndarray] = []
        climb(kernel, is_field, rng)
        chains.sweep(kernel.coefficients)
        for _ in range(self._information.looks):
            self._information.look(kernel.coefficients)
        self._rebuild(settings.step_size or self._information.step_size, 0.0, 1)
        while not self._window:
            self.step()

    @property
    def tuning_steps(self) -> int:
        """A tuning draw is short, since only the windows count."""
        steps = self._settings.steps or self._usual_steps
        return int(np.clip(_SECONDS_A_DRAW / 8 / self._kernel.seconds, 1, steps))

    @property
    def _usual_steps(self) -> int:
        return math.ceil(self._information.time_a_draw / self._kernel.step_size)

    def step(self) -> float:
        kernel = self._kernel
        acceptance = kernel.step(tune=True)
        self._window_steps += 1
        length = (_FIRST_WINDOW << self._window) * min(math.ceil(_USUAL_STEP_SIZE / kernel.step_size), 4)
        is_due = self._has_changed or self._information.is_due(self._window)
        if is_due and not self._window_steps % (length // self._information.looks):
            self._information.look(kernel.coefficients)
            kernel.moves.look(kernel.coefficients)
        if not self._window_steps % self._usual_steps:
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
        limit = int(np.clip(_SECONDS_A_DRAW / (steps * kernel.seconds), 2, _MAX_THINNING))
        steps *= _thinning(np.array(self._draws[len(self._draws) // 3 :]), limit)
        if kernel.moves.inclusion:
            wanted = np.clip(_SELECTION_SECONDS / kernel.seconds, _LEAST_SELECTION_STEPS, _MOST_SELECTION_STEPS)
            return max(steps, int(wanted))
        return steps

    def _end_window(self, has_looked: bool) -> None:
        kernel = self._kernel
        has_moved = kernel.monitor.has_moved()
        has_more_sweeps = self._tune_sweeps()
        # Lagging chains and a stale curvature look like too large a step.
        is_early = self._window < 1 or (self._window < 3 and (has_moved or has_more_sweeps))
        step_size = kernel.step_size if is_early else self._wanted_step_size()
        self._has_changed = has_moved or step_size != kernel.step_size
        if step_size != kernel.step_size:
            self._draws = []
        if has_looked:
            # Earlier windows make the estimate more precise, unless they were measured somewhere else.
            kept = 0.0 if has_moved else min(0.6, 0.2 * (1 + self._window))
            self._rebuild(step_size, kept, self._information.looks * (1 if has_moved or self._window < 2 else 2))
        else:
            kernel.aim(kernel.curvature, step_size)
        self._window += 1
        self._window_steps = 0

    def _rebuild(self, step_size: float, kept: float, n_looks: int) -> None:
        kernel = self._kernel
        kernel.moves.refit(kernel.coefficients)
        traits = Coefficients(self._is_field, kernel.chains.floor, kernel.moves.carriers())
        kernel.aim(self._information.curvature(kernel.coefficients, traits, step_size, kept), step_size)
        kernel.moves.rescale(kernel.curvature, step_size, n_looks)

    def _wanted_step_size(self) -> float:
        """The excess dispersion is about proportional to the step size."""
        kernel = self._kernel
        dispersion = kernel.monitor.dispersion()
        is_tamed = kernel.tamer.share > _WANTED_TAMING + 2 / self._window_steps
        if self._settings.step_size or (dispersion <= _WANTED_DISPERSION and not is_tamed):
            return kernel.step_size
        factor = np.clip((_WANTED_DISPERSION - 1) / max(dispersion - 1, 1e-9), 0.3, 0.6)
        least = max(_LEAST_STEP_SIZE, self._information.time_a_draw * kernel.seconds / _LONGEST_DRAW)
        return min(kernel.step_size, max(float(factor) * kernel.step_size, least))

    def _tune_sweeps(self) -> bool:
        """Aim the chains' memory, which falls geometrically with the sweeps, at a small value. True if they rose."""
        chains = self._kernel.chains
        if self._settings.sweeps:
            return False
        memory = self._kernel.monitor.autocorrelation(margin=1.5)
        factor = math.log(_WANTED_MEMORY) / math.log(np.clip(memory, 0.02, 0.9))
        if factor < 1:
            # A short window cannot show that the chains are quick, only that they are slow.
            is_quick = self._window >= 2 and self._kernel.monitor.autocorrelation(margin=0.5) < _WANTED_MEMORY / 2
            factor = 0.7 if is_quick else 1.0
        wanted = max(2, round(chains.sweeps * factor))
        if wanted > 2 * chains.sweep_limit:
            changed = [part.try_cluster_moves(self._kernel.coefficients) for part in chains.parts]
            wanted = 4 if any(changed) else wanted
        last = chains.sweeps
        chains.sweeps = min(wanted, chains.sweep_limit)
        return chains.sweeps > 1.5 * last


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
