"""Hamiltonian moves on a prior times a Gaussian in the coefficients, with a Metropolis test (Neal 2011)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..rows import Point, Unknowns
from .curvature import Curvature
from .geometry import Factor, JointPrior, MassMatrix, Probe, probe
from .surrogate import Surrogate

_QUARTER_TURN = math.pi / 2
_MAX_STEPS = 128
_FIRST_WIDTH = 0.05
_NEWTON_STEPS = 4
# Up to this many unknowns, the metric follows the hyperparameters at every draw.
_QUICK_TO_FACTORISE = 400

Product = Callable[[np.ndarray], np.ndarray]


class Position(NamedTuple):
    unknowns: np.ndarray
    coefficients: np.ndarray


class Hamiltonian:
    """Kicks of tan(ε/2) and drifts of sin ε make the leapfrog exact for a unit Gaussian.

    So with Normal priors one step gives an independent draw, and other priors take as many as they need.
    """

    def __init__(self, prior: JointPrior, target_accept: float, rng: np.random.Generator) -> None:
        self._prior = prior
        self._target = target_accept
        self._rng = rng
        self._angle = _QUARTER_TURN
        self._adaptations = 0

    @property
    def n_steps(self) -> int:
        return math.ceil(_QUARTER_TURN / self._angle - 1e-9)

    @np.errstate(over="ignore", invalid="ignore")
    def move(self, start: Position, score: np.ndarray, precision: Product, metric: Factor) -> tuple[Position, float]:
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
            product = precision(change)
            logp, _, gradient = self._prior(unknowns, score - product)
            force = metric.solve(gradient)
            if not np.isfinite(force).all():
                return start, 0.0
            momentum = momentum + kick * force
        gain = logp + (score - product / 2) @ change - momentum @ momentum / 2 - before
        acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
        return (Position(unknowns, coefficients) if self._rng.random() < acceptance else start), acceptance

    def adapt(self, acceptance: float) -> None:
        self._adaptations += 1
        angle = self._angle * math.exp((acceptance - self._target) / self._adaptations**0.6)
        # A margin above a quarter turn keeps a stray rejection from doubling the steps.
        self._angle = min(max(angle, _QUARTER_TURN / _MAX_STEPS), 1.5 * _QUARTER_TURN)

    def restart_adaptation(self) -> None:
        self._adaptations = min(self._adaptations, 10)


class JointMove:
    """For the variables that cannot move one element at a time, and for all of a small model's."""

    _metric: MassMatrix

    def __init__(self, prior: JointPrior, unknowns: Unknowns, target_accept: float, rng: np.random.Generator) -> None:
        self._prior = prior
        self._unknowns = unknowns
        self._hamiltonian = Hamiltonian(prior, target_accept, rng)
        self._widths = np.full(unknowns.size, _FIRST_WIDTH)
        self._probes: list[Probe] = []

    @property
    def n_steps(self) -> int:
        return self._hamiltonian.n_steps

    def logp(self, point: Point) -> float:
        return self._prior(self._read(point))[0]

    def __call__(self, surrogate: Surrogate, point: Point, tune: bool) -> float:
        start = Position(self._read(point), surrogate.coefficients)
        end, acceptance = self._hamiltonian.move(start, surrogate.slope(), surrogate.times, self._metric.factor)
        self._write(end, surrogate, point)
        if tune:
            self._hamiltonian.adapt(acceptance)
        return acceptance

    @np.errstate(over="ignore", invalid="ignore")
    def optimise(self, surrogate: Surrogate, point: Point) -> None:
        """Newton steps, each as long as it gains."""
        unknowns = self._read(point)
        score = surrogate.slope()
        factor = self._metric.factor

        def expand(unknowns: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            logp, coefficients, _ = self._prior(unknowns)
            change = coefficients - surrogate.coefficients
            product = surrogate.times(change)
            return logp + (score - product / 2) @ change, coefficients, self._prior(unknowns, score - product)[2]

        height, coefficients, gradient = expand(unknowns)
        for _ in range(_NEWTON_STEPS):
            jump = factor.solve(factor.solve(gradient), transposed=True)
            # Without a limit, a variable on the log scale could sink far into a flat tail.
            for share in 0.5 ** np.arange(20) / max(1.0, np.abs(jump).max()):
                if (there := expand(unknowns + share * jump))[0] > height:
                    unknowns = unknowns + share * jump
                    height, coefficients, gradient = there
                    break
        self._write(Position(unknowns, coefficients), surrogate, point)

    def measure(self, point: Point) -> None:
        self._probes.append(
            probe(self._prior, self._read(point), self._widths, self._probes[-1] if self._probes else None)
        )

    def rescale(self, curvature: Curvature, step_size: float, point: Point, n_measurements: int) -> None:
        if n_measurements == 1:
            self.measure(point)
        self._probes = self._probes[-n_measurements:]
        self._metric = MassMatrix(curvature, step_size, self._probes)
        self._centre = self._unknowns.read(point)
        self._widths = self._metric.widths
        self._hamiltonian.restart_adaptation()

    def follow_hyperparameters(self, point: Point) -> None:
        """The metric may depend on the other variables, which stand still in this move, but not on the unknowns."""
        is_cheap = self._unknowns.size <= _QUICK_TO_FACTORISE
        if self._probes and self._metric.is_prior_diagonal and self._prior.function.has_others and is_cheap:
            self._prior.function.condition_on(point)
            self._metric.use_prior(self._prior.differences(self._centre, self._widths)[1] / self._widths)

    def _read(self, point: Point) -> np.ndarray:
        self._prior.function.condition_on(point)
        return self._unknowns.read(point)

    def _write(self, position: Position, surrogate: Surrogate, point: Point) -> None:
        point.update(self._unknowns.write({}, position.unknowns))
        surrogate.jump(position.coefficients)
