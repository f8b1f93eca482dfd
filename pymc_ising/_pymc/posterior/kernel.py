"""A proximal Langevin step on persistent chains, for many parameters. It is approximate.

Let φ be the coefficients, F the Fisher information in them, and A = F / h for a step size h. Each step

1. advances the chains and takes g, the data's statistics less the chains' (Younes 1989);
2. adds Gaussian noise to g, so that with the chains' own noise its covariance is A − F (see `noise.py`);
3. makes moves that leave prior × exp(g·δ − δ·A·δ / 2) invariant, δ being the change in φ.

If log Z were quadratic this would be a Gibbs sampler with g as an auxiliary variable, exact for any h and any prior,
point masses included (compare Titsias and Papaspiliopoulos 2018). The error comes only from the change of F across the
posterior and from its estimate, both of which h scales down, and from slow chains.
"""

import numpy as np

from .chains import Ensembles
from .curvature import Curvature
from .mixing import GradientMonitor, Tamer
from .moves import Moves
from .noise import ChainNoise
from .surrogate import Surrogate

# Noise for this many steps is made at once, which reads the curvature only once.
_STEPS_AT_ONCE = 32


class LangevinKernel:
    """One chain's state. Warm-up sets the rest, by `aim`."""

    curvature: Curvature
    noise: ChainNoise
    step_size: float
    monitor: GradientMonitor

    def __init__(self, chains: Ensembles, moves: Moves, coefficients: np.ndarray, rng: np.random.Generator) -> None:
        self.chains = chains
        self.moves = moves
        self.coefficients = coefficients
        self.tamer = Tamer(len(coefficients))
        # Columns whose outer products are in A but not in F, to shorten the steps in a few directions only.
        self.damping = np.zeros((len(coefficients), 0))
        self._rng = rng

    @property
    def seconds(self) -> float:
        """About how long a step takes."""
        return self.chains.step_seconds + self.moves.seconds(self.curvature)

    def aim(self, noise: ChainNoise, step_size: float, slow: np.ndarray, memories: np.ndarray) -> None:
        """`memories` are the chains' autocorrelations ρ from step to step along the `slow` directions.

        Such chains lag, and their noise adds up. To first order in h, taking F times (1 + ρ) / (1 − ρ) undoes both.
        """
        measured = noise.curvature
        lagging = measured.along(slow, (1 + memories) / (1 - memories))
        curvature = measured.damped(self.damping).stiffened(lagging)
        self.tamer.rebase(curvature)
        self.curvature = curvature
        self.noise = noise
        self.step_size = step_size
        self.monitor = GradientMonitor(noise, self.moves.is_selected, step_size, self._rng)
        taken = sum(noise.along(slow)) / ((measured.times(slow.T).T * slow).sum(axis=1) + 1e-30)
        shares = np.maximum(1 / step_size - taken, 0)
        self._stiffening_noise = np.hstack([lagging * np.sqrt(shares), self.damping / np.sqrt(step_size)])
        self._waiting: list[np.ndarray] = []

    def step(self, tune: bool) -> float:
        """Returns the moves' acceptance rate."""
        gradient, noise = self.chains.advance(self.coefficients)
        self.monitor.add(gradient, noise)
        score = self._with_noise(self.tamer(self.curvature.sheared_score(gradient), self.step_size))
        surrogate = Surrogate(self.curvature, self.step_size, score, self.coefficients)
        acceptance = self.moves(surrogate, tune)
        self.coefficients = surrogate.coefficients
        return acceptance

    def _with_noise(self, sheared: np.ndarray) -> np.ndarray:
        if not self._waiting:
            normals = self._rng.standard_normal((self._stiffening_noise.shape[1], _STEPS_AT_ONCE))
            columns = self.noise.complement(self.step_size, _STEPS_AT_ONCE, self._rng)
            columns += self._stiffening_noise @ normals
            self._waiting = list(np.ascontiguousarray(self.curvature.sheared_score(columns).T))
        return sheared + self._waiting.pop()
