"""The covariance N of the chains' estimate of the gradient, and the noise that a step must add to it.

The curvature over the step size h is at least the Fisher information F plus N. What is added makes up the rest. Where
N is large, the curvature holds h N beside F, so steps are shorter in those directions alone.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import solve_triangular

from .curvature import Curvature, cholesky

_PROBES = 16


class Variances(NamedTuple):
    """Along some directions, with the curvature's floor."""

    fisher: np.ndarray
    noise: np.ndarray


class ChainNoise(Protocol):
    curvature: Curvature
    # About N / F in a typical direction.
    share: float
    # The variance in each coefficient, or a bound on it.
    diagonal: np.ndarray

    def along(self, directions: np.ndarray) -> Variances: ...

    def complement(self, step_size: float, refreshed: float, count: int, rng: np.random.Generator) -> np.ndarray:
        """Columns of noise with covariance A − F − N / `refreshed`, in the coefficients' own basis."""


class ProportionalNoise:
    """N is `share` times F, and the curvature is F."""

    def __init__(self, curvature: Curvature, share: float) -> None:
        self.curvature = curvature
        self.share = share
        self.diagonal = share * curvature.diagonal

    def along(self, directions: np.ndarray) -> Variances:
        fisher = self.curvature.quadratic(directions)
        return Variances(fisher, self.share * fisher)

    def complement(self, step_size: float, refreshed: float, count: int, rng: np.random.Generator) -> np.ndarray:
        taken = 1 + self.share / refreshed
        noise = math.sqrt(max(1 / step_size - taken, 0)) * self.curvature.noise(count, rng)
        return self.curvature.original_gradient(noise) + _of_floor(self.curvature, taken, count, rng)


class DenseNoise:
    """Both as whole matrices. The curvature must be F + h N, for the step size that is then used."""

    def __init__(self, curvature: Curvature, fisher: np.ndarray, noise: np.ndarray, share: float) -> None:
        self.curvature = curvature
        self._noise = noise.astype(np.float32)
        self._root = cholesky(fisher + np.diag(curvature.padding)).astype(np.float32)
        self.share = share
        self.diagonal = np.diag(noise) + curvature.diagonal

    def along(self, directions: np.ndarray) -> Variances:
        noise = (directions @ self._noise * directions).sum(axis=1)
        floor = directions**2 @ self.curvature.padding
        return Variances(((directions @ self._root) ** 2).sum(axis=1), noise + self.share * floor)

    def complement(self, step_size: float, refreshed: float, count: int, rng: np.random.Generator) -> np.ndarray:
        assert refreshed == 1
        normals = math.sqrt(1 / step_size - 1) * rng.standard_normal((len(self._root), count), np.float32)
        return self._root @ normals + _of_floor(self.curvature, 1.0, count, rng)


def typical_share(root: np.ndarray, part: np.ndarray, rng: np.random.Generator) -> float:
    """About the mean eigenvalue of a covariance against the one with this Cholesky factor, from random probes."""
    probes = solve_triangular(root, rng.standard_normal((len(root), _PROBES)), lower=True, trans="T")
    return float(np.mean(probes * (part @ probes)))


def _of_floor(curvature: Curvature, share: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """The floor is in the curvature but not in F or N, so it gets back the share that was left out for those."""
    padded = np.flatnonzero(curvature.padding)
    noise = np.zeros((curvature.size, count), np.float32)
    noise[padded] = np.sqrt(share * curvature.padding[padded, None]) * rng.standard_normal((len(padded), count))
    return noise
