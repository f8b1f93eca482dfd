"""A move for the hyperparameters of slabs and of their factors, and for inclusion rates.

Excluded slabs are draws from their prior, and pin its scale down, so they are summed out. And in ``tau * z`` the data
pin `tau` given `z`, so here `z` moves against it and the coefficients stay (Yu and Meng 2011).
"""

import math

import numpy as np

from ..rows import Point
from .priors import HyperPrior

_PROPOSALS = 4
_TARGET_ACCEPTANCE = 0.44


class HyperMove:
    def __init__(self, prior: HyperPrior, rng: np.random.Generator) -> None:
        self._prior = prior
        self._rng = rng
        self._scales: dict[int, float] = {}
        self._count = 0

    @np.errstate(all="ignore")
    def __call__(self, point: Point, tune: bool) -> None:
        """Random-walk Metropolis on each element. The excluded slabs must be drawn afresh afterwards."""
        logp, coefficients = self._prior.density(point)
        self._count += 1
        for element in [*range(point[self._prior.name].size)] * _PROPOSALS:
            scale = self._scales.get(element, 0.3)
            proposed, log_jacobian = self._propose(point, element, scale)
            new_logp, new_coefficients = self._prior.density(proposed)
            # The hyperparameter may also reach the coefficients in other ways, which this move cannot judge.
            is_unchanged = not coefficients.size or np.allclose(new_coefficients, coefficients, 1e-6, 1e-12)
            is_accepted = is_unchanged and new_logp - logp + log_jacobian > -self._rng.exponential()
            if is_accepted:
                point.update(proposed)
                logp = new_logp
            if tune:
                change = (is_accepted - _TARGET_ACCEPTANCE) / math.sqrt(self._count)
                self._scales[element] = max(scale * math.exp(change), 1e-3)

    def _propose(self, point: Point, element: int, scale: float) -> tuple[Point, float]:
        values = np.array(point[self._prior.name])
        values.flat[element] += scale * self._rng.standard_normal()
        proposed = {**point, self._prior.name: values}
        log_jacobian = 0.0
        factors = zip(self._prior.scaled, self._prior.factors(point), self._prior.factors(proposed), strict=True)
        for variable, old, new in factors:
            ratios = np.where(variable.is_included(point), old / new, 1.0)
            variable.write(proposed, ratios * variable.read(point))
            log_jacobian += np.log(np.abs(ratios)).sum()
        return proposed, log_jacobian
