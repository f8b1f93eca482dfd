"""The target of the Langevin step's Hamiltonian move, and the metric that makes it look like a unit Gaussian."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg.blas import strsv

from ..._base.arrays import sparse_columns
from ..rows import ConditionalFunction
from .curvature import Curvature, cholesky

_LEAST_PRECISION = 1e-6
_COLUMNS_AT_ONCE = 512
# Past this many unknowns, only the last two Jacobians enter the metric.
_MANY_UNKNOWNS = 600


class JointPrior:
    """The log density outside the delegated terms, and the coefficients, as functions of the unknowns."""

    def __init__(self, function: ConditionalFunction, n_coefficients: int) -> None:
        self.function = function
        self.n_coefficients = n_coefficients
        self._no_score = np.zeros(n_coefficients)

    def __call__(self, unknowns: np.ndarray, score: np.ndarray | None = None) -> tuple[float, np.ndarray, np.ndarray]:
        """The log density, the coefficients, and the gradient of the first plus `score` times the second."""
        logp, coefficients, gradient = self.function(unknowns, self._no_score if score is None else score)
        return float(logp), coefficients.copy(), gradient.copy()

    def differences(self, unknowns: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the change in the coefficients, and in minus the gradient, across ± `shift`. 0 where undefined."""
        (_, ahead, slope_ahead) = self(unknowns + shift)
        (_, behind, slope_behind) = self(unknowns - shift)
        with np.errstate(invalid="ignore"):
            change = (ahead - behind) / 2
            bend = (slope_behind - slope_ahead) / 2
        return np.where(np.isfinite(change), change, 0.0), np.where(np.isfinite(bend), bend, 0.0)


class Probe(NamedTuple):
    """The Jacobian of the coefficients and the prior's curvature at one place.

    Differences as wide as the posterior stand in for derivatives, so that a kink, as in a Laplace prior,
    counts.
    """

    jacobian: scipy.sparse.csc_array
    curvature: scipy.sparse.csc_array
    slope: np.ndarray


def probe(prior: JointPrior, unknowns: np.ndarray, widths: np.ndarray, last: Probe | None) -> Probe:
    """Two evaluations an unknown, unless a test along one direction shows that `last` still holds."""
    slope = prior(unknowns)[2]
    if last is not None:
        shift = widths * np.sin(np.arange(1.0, len(widths) + 1))
        change, bend = prior.differences(unknowns, shift)
        if np.allclose(change, last.jacobian @ shift) and np.allclose(bend, last.curvature @ shift):
            return last._replace(slope=slope)
    size = len(widths)
    columns = (
        np.concatenate(prior.differences(unknowns, width * np.eye(1, size, index)[0])) / width
        for index, width in enumerate(widths)
    )
    both = sparse_columns(columns, prior.n_coefficients + size)
    return Probe(both[:-size], both[-size:], slope)


class Factor:
    """A positive definite matrix as R Rᵀ. Single precision halves the memory traffic that bounds each step."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.diagonal = np.diag(matrix).astype(float)
        self._lower = np.asfortranarray(cholesky(matrix), np.float32)

    def solve(self, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
        return strsv(self._lower, vector, lower=1, trans=transposed).astype(float)


class MassMatrix:
    """The mean curvature in the unknowns over some probes, from the coefficients' over the step size."""

    def __init__(self, of_coefficients: Curvature, step_size: float, probes: Sequence[Probe]) -> None:
        distinct = list({id(each.jacobian): each.jacobian for each in probes}.values())
        if all(_same(distinct[0], other) for other in distinct[1:]):
            distinct = distinct[:1]
        if distinct[0].shape[1] > _MANY_UNKNOWNS:
            distinct = distinct[-2:]
        total = sum(_sandwich(of_coefficients, jacobian) for jacobian in distinct)
        self._of_data = total / np.float32(step_size * len(distinct))
        curvature: Any = sum(each.curvature + each.curvature.T for each in probes) / (2 * len(probes))
        links = curvature - scipy.sparse.diags_array(curvature.diagonal())
        # A prior's squared slope has the same mean as its curvature, and is not negative in a heavy tail.
        self._floor = np.clip(np.mean([each.slope**2 for each in probes], axis=0) / 2, _LEAST_PRECISION, 0.5)
        self.is_prior_diagonal = not links.count_nonzero()
        self.use_prior(curvature.diagonal(), None if self.is_prior_diagonal else links.toarray())

    def use_prior(self, diagonal: np.ndarray, links: np.ndarray | None = None) -> None:
        matrix = self._of_data.astype(float)
        diagonal = np.maximum(diagonal, self._floor)
        if links is None:
            matrix[np.diag_indices(len(matrix))] += diagonal
        else:
            matrix += _made_positive(links + np.diag(diagonal))
        self.factor = Factor(matrix)

    @property
    def widths(self) -> np.ndarray:
        """About each unknown's spread given the others, but no more than a transform can bear."""
        return np.minimum(2 * self.factor.diagonal**-0.5, 1.0)


def _same(first: scipy.sparse.csc_array, second: scipy.sparse.csc_array) -> bool:
    return bool(abs(first - second).max() <= 1e-8 * abs(first).max())


def _sandwich(curvature: Curvature, sides: scipy.sparse.csc_array) -> np.ndarray:
    starts = range(0, sides.shape[1], _COLUMNS_AT_ONCE)
    products = (sides.T @ curvature.times(sides[:, start : start + _COLUMNS_AT_ONCE].toarray()) for start in starts)
    return np.hstack([product.astype(np.float32) for product in products])


def _made_positive(matrix: np.ndarray) -> np.ndarray:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.maximum(np.abs(values), _LEAST_PRECISION) @ vectors.T
    return matrix
