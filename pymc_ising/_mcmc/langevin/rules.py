"""The rules of warm-up, each a pure function of what a window showed. Only the thinning heeds what a step costs."""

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
    # The curvature's squared coefficient of variation across the posterior.
    variation: float


def least_sweeps(n_chains: int, n_sites: int, settings: LangevinSettings) -> int:
    """`n_sites` counts those of all the chains."""
    ample = min(round(settings.ample_sweeps / n_chains), settings.ample_updates // n_sites)
    return max(ample, settings.least_sweeps)


def next_sweeps(sweeps: int, window: Window, settings: LangevinSettings) -> int:
    """The autocorrelation falls geometrically with the sweeps. They change only as far as the evidence is clear."""
    low, high = np.clip(window.autocorrelation, 0.02, 0.9)
    wanted = settings.wanted_autocorrelation
    return round(sweeps * max(math.log(wanted) / math.log(np.clip(wanted, low, max(low, high))), 0.5))


def is_tamed(window: Window, settings: LangevinSettings) -> bool:
    return window.tamed > settings.wanted_taming + 2 / window.n_steps


def is_too_long(window: Window, settings: LangevinSettings) -> bool:
    """Whether the steps are too long for the change of curvature across the posterior."""
    return window.dispersion > settings.wanted_dispersion or is_tamed(window, settings)


def is_settled(window: Window, sweeps_growth: float, settings: LangevinSettings) -> bool:
    """Lagging chains and a stale curvature look like too long a step, so early windows cannot judge that."""
    is_late = window.number >= settings.least_windows + (window.has_moved or sweeps_growth > 1.3)
    return window.number >= 2 and (is_late or window.tamed >= settings.clear_taming)


def step_size_for_variation(step_size: float, window: Window, settings: LangevinSettings) -> float:
    """The error is about proportional to both. A small excess is not worth another window of warm-up."""
    least, most = settings.variation_bounds
    if window.number < 2 or window.variation < least:
        return step_size
    wanted = settings.wanted_variation / min(window.variation, most)
    return wanted if 1.25 * wanted < step_size else step_size


def refreshed_share(relative_step_size: float, noise_share: float) -> float:
    """The score is overrelaxed as far as leaves the chains no larger a part in its noise than they usually have."""
    return min(1.0, relative_step_size * (1 + noise_share) / 2)


def floor_under_pull(floor: np.ndarray, pull: np.ndarray, settings: LangevinSettings) -> np.ndarray:
    """The least curvature to assume for coefficients that a point mass holds at zero against the gradient `pull`.

    If two rare items met four times where 0.3 were expected, their edge's curvature is 0.3 while it is out and 4 while
    it is in. Steps made for the first overshoot. One event adds about twice the root of the floor to a statistic.
    """
    return np.maximum(floor, settings.pull_margin * 2 * np.sqrt(floor) * np.abs(pull))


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
