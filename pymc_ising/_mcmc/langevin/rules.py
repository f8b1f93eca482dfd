"""The rules of warm-up, each a pure function of what a window showed and of what a step costs."""

import math
from typing import NamedTuple

import numpy as np

from .settings import LangevinSettings


class Window(NamedTuple):
    """What the gradients of one window of warm-up showed."""

    number: int
    n_steps: int
    # Whether the curvature was far from the assumed one.
    has_moved: bool
    # A lower and an upper estimate for the auxiliary chains, from step to step.
    autocorrelation: tuple[float, float]
    # The score's variance over the Fisher information, and the share of gradients that were tamed.
    dispersion: float
    tamed: float


def window_length(number: int, step_size: float, settings: LangevinSettings) -> int:
    return (settings.first_window << number) * min(math.ceil(settings.usual_step_size / step_size), 4)


def first_sweeps(sweep_seconds: float, settings: LangevinSettings) -> int:
    return settings.sweeps or int(np.clip(settings.cheap_seconds / sweep_seconds, 3, settings.first_sweeps))


def next_sweeps(
    sweeps: int, window: Window, sweep_seconds: float, n_pairs: int, has_small_steps: bool, settings: LangevinSettings
) -> int:
    """The autocorrelation falls geometrically with the sweeps. They change only as far as the evidence is clear."""
    low, high = np.clip(window.autocorrelation, 0.02, 0.9)

    def sweeps_for(target: float) -> int:
        return round(sweeps * max(math.log(target) / math.log(np.clip(target, low, max(low, high))), 0.5))

    least = settings.first_sweeps * (settings.sweeps_for_small_steps if has_small_steps else 1)
    cheap = min(max(least, sweeps_for(settings.wanted_autocorrelation)), int(settings.cheap_seconds / sweep_seconds))
    if n_pairs <= settings.few_pairs:
        cheap = max(cheap, min(settings.sweeps_for_few_pairs, int(settings.seconds_for_few_pairs / sweep_seconds)))
    return max(2, cheap, sweeps_for(settings.allowed_autocorrelation))


def is_tamed(window: Window, settings: LangevinSettings) -> bool:
    return window.tamed > settings.wanted_taming + 2 / window.n_steps


def is_too_long(window: Window, settings: LangevinSettings) -> bool:
    """Whether the steps are too long for the change of curvature across the posterior."""
    return window.dispersion > settings.wanted_dispersion or is_tamed(window, settings)


def is_settled(window: Window, sweeps_growth: float, settings: LangevinSettings) -> bool:
    """Lagging chains and a stale curvature look like too long a step, so early windows cannot judge that."""
    is_late = window.number >= settings.least_windows + (window.has_moved or sweeps_growth > 1.3)
    return window.number >= 2 and (is_late or window.tamed >= settings.clear_taming)


def shorter_step_size(step_size: float, window: Window, unit_seconds: float, settings: LangevinSettings) -> float:
    """The excess dispersion is about proportional to the step size. A draw at step size 1 would take `unit_seconds`."""
    factor = np.clip((settings.wanted_dispersion - 1) / max(window.dispersion - 1, 1e-9), 0.3, 0.6)
    least = max(settings.least_step_size, unit_seconds / settings.longest_draw)
    return min(step_size, max(float(factor) * step_size, least))


def kept_share(window: Window) -> float:
    """Earlier windows make the estimate of the curvature more precise, unless they were measured somewhere else."""
    return 0.0 if window.has_moved else min(0.6, 0.2 * (1 + window.number))


def steps_per_draw(
    usual: int, draws: np.ndarray, step_seconds: float, selects: bool, settings: LangevinSettings
) -> int:
    """`draws` are those of some coefficients in warm-up, `usual` steps apart."""
    # Under selection a large network always has some slow coefficient.
    limit = np.clip(settings.seconds_per_draw / (usual * step_seconds), 1 if selects else 2, settings.most_thinning)
    return usual * _thinning(draws, int(limit))


def selection_steps(n_rows: int, step_seconds: float, is_closed_form: bool, settings: LangevinSettings) -> int:
    least = settings.selection_steps * (1 if is_closed_form else 1.5)
    wanted = least * math.sqrt(n_rows / settings.selection_rows)
    return int(np.clip(min(wanted, settings.selection_seconds / step_seconds), least, 2 * least))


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
