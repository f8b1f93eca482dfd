"""Hamiltonian moves on a prior times a Gaussian in the coefficients, with a Metropolis test (Neal 2011)."""

import math
from typing import NamedTuple

import numpy as np

from .geometry import Factor, Prior

_QUARTER_TURN = math.pi / 2
_MAX_STEPS = 128


class Position(NamedTuple):
    unknowns: np.ndarray
    coefficients: np.ndarray


class Hamiltonian:
    """Kicks of tan(ε/2) and drifts of sin ε make the leapfrog exact for a unit Gaussian.

    So with Normal priors one step gives an independent draw, and other priors take as many as they need.
    """

    def __init__(self, prior: Prior, target_accept: float, rng: np.random.Generator) -> None:
        self._prior = prior
        self._target = target_accept
        self._rng = rng
        self._angle = _QUARTER_TURN
        self._adaptations = 0

    @property
    def n_steps(self) -> int:
        return math.ceil(_QUARTER_TURN / self._angle - 1e-9)

    @np.errstate(over="ignore", invalid="ignore")
    def move(self, start: Position, score: np.ndarray, precision: Factor, metric: Factor) -> tuple[Position, float]:
        """Leave invariant the prior times exp(score·δ − δ·precision·δ / 2), δ being the coefficients' change.

        Returns the new position and its acceptance probability.
        """
        n_steps = self.n_steps
        if n_steps > 1:
            # Now and then shorter steps get out of a narrow place, and a longer path crosses a wide one.
            n_steps = math.ceil(n_steps * 2 ** self._rng.uniform(-0.3, 1))
        angle = _QUARTER_TURN / n_steps
        if n_steps > 2:
            n_steps = math.ceil(n_steps * self._rng.uniform(1, 2))
        kick = math.tan(angle / 2)
        drift = math.sin(angle)

        unknowns = start.unknowns
        momentum = self._rng.standard_normal(len(start.unknowns))
        logp, _, gradient = self._prior(unknowns, score)
        before = logp - momentum @ momentum / 2
        force = metric.solve(gradient)
        for _ in range(n_steps):
            momentum = momentum + kick * force
            unknowns = unknowns + drift * metric.solve(momentum, transposed=True)
            coefficients = self._prior(unknowns)[1]
            change = coefficients - start.coefficients
            whitened = precision.times(change, transposed=True)
            logp, _, gradient = self._prior(unknowns, score - precision.times(whitened))
            force = metric.solve(gradient)
            if not np.isfinite(force).all():
                return start, 0.0
            momentum = momentum + kick * force
        gain = logp + score @ change - whitened @ whitened / 2 - momentum @ momentum / 2 - before
        acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        return (Position(unknowns, coefficients) if self._rng.random() < acceptance else start), acceptance

    def adapt(self, acceptance: float) -> None:
        self._adaptations += 1
        angle = self._angle * math.exp((acceptance - self._target) / self._adaptations**0.6)
        # A margin above a quarter turn keeps a stray rejection from doubling the steps.
        self._angle = min(max(angle, _QUARTER_TURN / _MAX_STEPS), 1.5 * _QUARTER_TURN)

    def restart_adaptation(self) -> None:
        self._adaptations = min(self._adaptations, 10)
