"""What sets the size of a step in each direction, and the noise that goes with it."""

from typing import NamedTuple

import numpy as np

from .noise import ChainNoise

# Noise for this many steps is made at once, which reads the curvature only once.
_STEPS_AT_ONCE = 32


class Corrections(NamedTuple):
    """Where steps must be shorter than the Fisher information alone would make them."""

    # Rows along which the chains lag, and their autocorrelation ρ from step to step there. Their noise adds up too. To
    # first order in the step size, taking the information times (1 + ρ) / (1 − ρ) undoes both.
    slow_directions: np.ndarray
    autocorrelations: np.ndarray
    # Columns whose outer products are added to the curvature, where log Z is far from quadratic.
    damping: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Corrections":
        return cls(np.zeros((0, size)), np.zeros(0), np.zeros((size, 0)))


class Metric:
    """`noise` holds the estimated curvature, dense or as blocks plus a low rank, and the chains' own noise.

    The score is overrelaxed by α = (1 − r) / (1 + r), r being `refreshed`. That lengthens a step by the factor 1 + α,
    so the surrogate's own step size is shorter by as much.
    """

    def __init__(self, noise: ChainNoise, step_size: float, corrections: Corrections, refreshed: float = 1.0) -> None:
        slow, autocorrelations, damping = corrections
        measured = noise.curvature
        lagging = measured.along(slow, (1 + autocorrelations) / (1 - autocorrelations))
        self.curvature = measured.damped(damping).stiffened(lagging)
        self.noise = noise
        self.step_size = step_size
        self.corrections = corrections
        self.overrelaxation = (1 - refreshed) / (1 + refreshed)
        self.surrogate_step_size = own = step_size / (1 + self.overrelaxation)
        self._refreshed = refreshed
        taken = sum(noise.along(slow)) / (measured.quadratic(slow) + 1e-30) / refreshed
        self._of_corrections = np.hstack([lagging * np.sqrt(np.maximum(1 / own - taken, 0)), damping / np.sqrt(own)])
        self._waiting: list[np.ndarray] = []

    def in_sds(self, gradient: np.ndarray) -> np.ndarray:
        """How far a gradient in the working basis would move each coefficient, in units of the surrogate's sd."""
        return np.abs(gradient) * np.sqrt(self.step_size / self.curvature.operator.diagonal)

    def added_noise(self, rng: np.random.Generator) -> np.ndarray:
        """For one step's gradient, in the working basis."""
        if not self._waiting:
            normals = rng.standard_normal((self._of_corrections.shape[1], _STEPS_AT_ONCE))
            columns = self.noise.complement(self.surrogate_step_size, self._refreshed, _STEPS_AT_ONCE, rng)
            columns += self._of_corrections @ normals
            columns *= (1 - self.overrelaxation**2) ** 0.5
            self._waiting = list(np.ascontiguousarray(self.curvature.working_gradient(columns).T))
        return self._waiting.pop()
