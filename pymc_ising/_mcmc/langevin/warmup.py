"""Warm-up, in windows that double. After each, `rules.py` sets the sweeps and step size, and the metric is renewed."""

import math

import numpy as np

from . import rules
from .chain import Chain
from .curvature import Coefficients
from .information import information_for
from .metric import Corrections, Metric
from .noise import ChainNoise
from .start import find_start

# The steps per draw are judged on at most this many coefficients.
_WATCHED = 600


class Warmup:
    """Making one finds the start and runs the first window. Then call `update` for each step, and `final` once."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._settings = settings = chain.settings
        self._information = information_for(chain.gradient, settings, chain.rng)
        self._window = 0
        self._window_steps = 0
        self._has_moved = False
        self._has_changed = False
        self._watched = chain.rng.permutation(np.flatnonzero(~chain.moves.is_selected))[:_WATCHED]
        self._draws: list[np.ndarray] = []
        # The mean gradient of each selected coefficient, over the same windows as the curvature.
        self._pull = np.zeros(len(chain.coefficients))
        start, has_retreated = find_start(chain.coefficients, chain.gradient, chain.moves, settings, chain.rng)
        chain.state = chain.state._replace(coefficients=start)
        self._doublings = settings.doublings if has_retreated else 0
        for _ in range(self._information.measurements):
            self._information.measure(start)
        self._renew_metric(self._information.step_size / 2**self._doublings, Corrections.none(len(start)), 0.0, 1)
        while not self._window:
            self.update()

    @property
    def steps_per_draw(self) -> int:
        """For a draw of warm-up."""
        settings = self._settings
        if self._chain.moves.is_on_ladder:
            return settings.steps or max(self._usual_steps, settings.ladder_steps)
        return 1

    @property
    def _usual_steps(self) -> int:
        return math.ceil(self._information.time_per_draw / self._chain.metric.step_size)

    def update(self) -> float:
        """Take a step. Returns its acceptance rate."""
        chain = self._chain
        acceptance = chain.step(tune=True)
        self._window_steps += 1
        length = self._settings.first_window << self._window
        is_due = self._has_moved or self._window < self._doublings or self._information.is_due(self._window)
        if is_due and not self._window_steps % (length // self._information.measurements):
            self._information.measure(chain.coefficients)
            chain.moves.measure()
        if not (self._window_steps % self._usual_steps or chain.moves.is_on_ladder):
            self._draws.append(chain.coefficients[self._watched])
        if self._window_steps == length:
            self._end_window(is_due)
        return acceptance

    def final(self) -> int:
        """Finish the windows that are needed. Returns the steps per draw."""
        chain, settings = self._chain, self._settings
        while self._window < (settings.patient_windows if self._has_changed else settings.least_windows):
            self.update()
        while self._window_steps < settings.first_window:
            self.update()
        chain.monitor.restart()
        return self._plan_steps()

    def _plan_steps(self) -> int:
        chain, settings = self._chain, self._settings
        if settings.steps:
            return settings.steps
        # The threshold of a level that nobody chose wanders slowly through its prior, and bears on nothing.
        watched = np.flatnonzero(chain.metric.curvature.is_informed[self._watched])
        draws = np.array([draw[watched] for draw in self._draws[len(self._draws) // 3 :]])
        moves, seconds = chain.moves, chain.step_seconds
        steps = rules.steps_per_draw(self._usual_steps, draws, seconds, moves.selects, settings)
        if not moves.selects:
            return steps
        return max(steps, rules.selection_steps(chain.gradient.n_rows, seconds, moves.has_closed_form_slab, settings))

    def _end_window(self, has_measured: bool) -> None:
        chain, settings = self._chain, self._settings
        window = chain.monitor.summary(self._window)
        directions, autocorrelations = chain.monitor.slow_directions()
        growth = self._tune_sweeps(window)
        chain.moves.focus()
        step_size, damping = chain.metric.step_size, chain.metric.corrections.damping
        is_too_long = rules.is_too_long(window, settings)
        if not settings.step_size:
            if is_too_long and rules.is_settled(window, growth, settings):
                step_size, damping = self._shorter_steps(window)
            step_size = min(step_size, rules.step_size_for_variation(chain.metric.step_size, window, settings))
            if self._window < self._doublings:
                step_size *= 2
        self._has_moved = window.has_moved
        self._has_changed = window.has_moved or is_too_long or step_size != chain.metric.step_size
        if step_size != chain.metric.step_size:
            self._draws = []
        corrections = Corrections(directions, autocorrelations**growth, damping)
        if has_measured:
            n_measurements = self._information.measurements * (1 if window.has_moved or self._window < 2 else 2)
            kept = rules.kept_share(window)
            self._pull = kept * self._pull + (1 - kept) * chain.moves.is_selected * chain.monitor.mean_gradient()
            self._renew_metric(step_size, corrections, kept, n_measurements)
        else:
            self._use(chain.metric.noise, step_size, corrections)
        # The steps that a draw would take if warm-up ended here.
        self.planned_steps = self._plan_steps()
        self._window += 1
        self._window_steps = 0

    def _renew_metric(self, step_size: float, corrections: Corrections, kept: float, n_measurements: int) -> None:
        chain, fixed = self._chain, self._settings.step_size
        chain.moves.refit(chain.coefficients)
        is_field, floor = chain.gradient.is_field, chain.gradient.floor
        floor = np.where(is_field, max(1, (fixed or step_size) / self._settings.unseen_step_size), 1) * floor
        floor = rules.floor_under_pull(floor, self._pull, self._settings)
        traits = Coefficients(is_field, floor, chain.moves.follower_precisions(), chain.gradient.overlaps)
        # What a poor estimate took off the step size, a better one gives back.
        share = min(step_size / self._information.step_size, 1)
        noise = self._information.estimate(chain.coefficients, traits, fixed or step_size, kept)
        self._use(noise, fixed or share * self._information.step_size, corrections)
        chain.moves.rescale(chain.metric.curvature, chain.metric.surrogate_step_size, n_measurements)

    def _use(self, noise: ChainNoise, step_size: float, corrections: Corrections) -> None:
        refreshed = rules.refreshed_share(step_size / self._information.step_size, noise.share)
        self._chain.use(Metric(noise, step_size, corrections, 1.0 if self._chain.gradient.is_smoothed else refreshed))

    def _shorter_steps(self, window: rules.Window) -> tuple[float, np.ndarray]:
        """A lower step size, or one more damped direction.

        With ample data log Z is quadratic except where some distant state takes over, so there damping comes first.
        """
        chain, settings = self._chain, self._settings
        step_size, damping = chain.metric.step_size, chain.metric.corrections.damping
        if damping.shape[1] >= settings.most_damped or not chain.gradient.has_ample_data(
            chain.metric.curvature.diagonal
        ):
            return max(step_size / 2, settings.least_step_size), damping
        if rules.is_tamed(window, settings):
            return step_size, np.hstack([damping, math.sqrt(settings.tamed_damping) * chain.monitor.most_tamed()])
        return step_size, np.hstack([damping, settings.dispersed_damping * chain.monitor.most_dispersed()])

    def _tune_sweeps(self, window: rules.Window) -> float:
        """Returns the factor by which they grew."""
        chain, gradient, settings = self._chain, self._chain.gradient, self._settings
        last = gradient.sweeps
        if not settings.sweeps:
            wanted = rules.next_sweeps(last, window, settings)
            if wanted > gradient.sweep_limit and gradient.try_cluster_moves(chain.coefficients):
                wanted = 0
            gradient.sweeps = int(np.clip(wanted, gradient.least_sweeps, gradient.sweep_limit))
        return gradient.sweeps / last
