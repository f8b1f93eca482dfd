"""Hamiltonian moves on a prior times a Gaussian in the coefficients, with a Metropolis test."""

import math
from typing import NamedTuple

import numpy as np

from .geometry import Factor, Prior

_QUARTER_TURN = math.pi / 2
_MAX_LEAPS = 128


class Position(NamedTuple):
    unknowns: np.ndarray
    coefficients: np.ndarray


class Hamiltonian:
    """Kicks of tan(ε/2) and drifts of sin ε make the leapfrog exact for a unit Gaussian.

    So with Normal priors one leap gives an independent draw, and other priors take as many as they need.
    """

    def __init__(self, prior: Prior, target_accept: float, rng: np.random.Generator) -> None:
        self._prior, self._target, self._rng = prior, target_accept, rng
        self._angle, self._adaptations = _QUARTER_TURN, 0

    @property
    def leaps(self) -> int:
        return math.ceil(_QUARTER_TURN / self._angle - 1e-9)

    @np.errstate(over="ignore", invalid="ignore")
    def move(self, start: Position, pull: np.ndarray, stiffness: Factor, metric: Factor) -> tuple[Position, float]:
        """Leave invariant the prior times exp(pull·δ − δ·stiffness·δ / 2), δ being the coefficients' change.

        Returns the new position and the chance that it had.
        """
        leaps = self.leaps
        if leaps > 1:
            # Now and then shorter leaps get out of a narrow place, and a longer path crosses a wide one.
            leaps = math.ceil(leaps * 2 ** self._rng.uniform(-0.3, 1))
        angle = _QUARTER_TURN / leaps
        if leaps > 2:
            leaps = math.ceil(leaps * self._rng.uniform(1, 2))
        kick, drift = math.tan(angle / 2), math.sin(angle)

        unknowns, momentum = start.unknowns, self._rng.standard_normal(len(start.unknowns))
        logp, _, gradient = self._prior(unknowns, pull)
        before, force = logp - momentum @ momentum / 2, metric.solve(gradient)
        for _ in range(leaps):
            momentum = momentum + kick * force
            unknowns = unknowns + drift * metric.solve(momentum, transposed=True)
            coefficients = self._prior(unknowns)[1]
            change = coefficients - start.coefficients
            strain = stiffness.times(change, transposed=True)
            logp, _, gradient = self._prior(unknowns, pull - stiffness.times(strain))
            force = metric.solve(gradient)
            if not np.isfinite(force).all():
                return start, 0.0
            momentum = momentum + kick * force
        gain = logp + pull @ change - strain @ strain / 2 - momentum @ momentum / 2 - before
        chance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        return (Position(unknowns, coefficients) if self._rng.random() < chance else start), chance

    def adapt(self, chance: float) -> None:
        self._adaptations += 1
        angle = self._angle * math.exp((chance - self._target) / self._adaptations**0.6)
        # Room above a quarter turn keeps a stray rejection from doubling the leaps.
        self._angle = min(max(angle, _QUARTER_TURN / _MAX_LEAPS), 1.5 * _QUARTER_TURN)

    def restart_adaptation(self) -> None:
        self._adaptations = min(self._adaptations, 10)
