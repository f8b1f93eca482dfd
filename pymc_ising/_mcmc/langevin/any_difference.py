"""The Bayes factor that groups differ at all, by path sampling (Gelman and Meng 1998).

Counting the draws without any difference fails where the evidence is strong, since there are none. But let θ be the
log odds that a group departs from an edge's rule, and k the number of departures. Then

    -log P(k = 0 | data, θ) = ∫ E[k | data, t] dt, over all t below θ.

So during warm-up θ is led up a ladder of values and down again, which cancels most of the chain's lag, and the mean
of k is taken on each rung. The effort is fixed: the figure does not depend on the length of the run.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, logit, logsumexp

from ..._results.groups import departure_rate

_RUNGS = 30
_DRAWS_A_VISIT = 5
# Draws at the model's own rate, before the ladder and after it.
_DRAWS_BEFORE = 40
_DRAWS_AFTER = 100
LEAST_TUNING_DRAWS = _DRAWS_BEFORE + 2 * _RUNGS * _DRAWS_A_VISIT + _DRAWS_AFTER
# The log of the departures that the prior expects on the lowest rung. One sure difference there puts the factor past
# the largest that is reported.
_LOWEST_LOG_COUNT = -9.0
# The share of a Beta prior that may lie above the highest rung.
_TAIL = 1e-5
_GRID = 1000


@dataclass(frozen=True)
class RatePrior:
    """`odds` are those of each departure: fixed, or in proportion to those of a rate with a Beta prior."""

    odds: np.ndarray
    # Of the rate at which two groups differ.
    beta: tuple[float, float] | None

    @cached_property
    def grid(self) -> np.ndarray:
        """The values of θ over which the prior is summed."""
        highest = math.log(self.odds.max())
        if self.beta is not None:
            highest = logit(departure_rate(np.minimum(stats.beta.isf(_TAIL, *self.beta), 1 - _TAIL)))
        return np.linspace(min(_LOWEST_LOG_COUNT - math.log(self.odds.size), highest - 1), highest, _GRID)

    @cached_property
    def weights(self) -> np.ndarray:
        below = np.zeros(_GRID - 1)
        if self.beta is not None:
            below = stats.beta.cdf(1 - expit(-(self.grid[1:] + self.grid[:-1]) / 2) ** 2, *self.beta)
        return np.diff(below, prepend=0, append=1)

    def rates(self, log_odds: float) -> np.ndarray:
        odds = math.exp(log_odds) * self.odds / self.odds.max()
        return odds / (1 + odds)

    @cached_property
    def _along_grid(self) -> np.ndarray:
        """The prior's mean count of departures, and its log probability of none."""
        return np.array([(rates.sum(), np.log1p(-rates).sum()) for rates in map(self.rates, self.grid)]).T

    @property
    def of_none(self) -> float:
        return float(self.weights @ np.exp(self._along_grid[1]))

    def log_bayes_factor(self, rungs: np.ndarray, counts: np.ndarray) -> float:
        """From the posterior's mean count of departures on each rung."""
        expected, log_of_none = self._along_grid
        # Their ratio to the prior's counts changes far more slowly than they do.
        counts = expected * np.interp(self.grid, rungs, counts / np.interp(rungs, self.grid, expected))
        # Below the grid, the count falls in proportion to the odds.
        surprise = counts[0] + cumulative_trapezoid(counts, self.grid, initial=0) + 1e-300
        of_some = logsumexp(log_of_none + surprise + np.log(-np.expm1(-surprise)), b=self.weights)
        return float(of_some - math.log(self.weights @ -np.expm1(log_of_none)))


class RateLadder:
    """The rates of departure for each draw of warm-up."""

    def __init__(self, prior: RatePrior) -> None:
        self._prior = prior
        self._rungs = np.linspace(prior.grid[0], prior.grid[-1], _RUNGS)
        up = np.arange(_RUNGS).repeat(_DRAWS_A_VISIT)
        self._schedule = [*[None] * _DRAWS_BEFORE, *up, *up[::-1]]
        self._counts = np.zeros(_RUNGS)
        self.log_bayes_factor = 0.0

    @property
    def is_done(self) -> bool:
        return not self._schedule

    @property
    def rates(self) -> np.ndarray | None:
        """None where the model's own hold."""
        rung = self._schedule[0] if self._schedule else None
        return None if rung is None else self._prior.rates(self._rungs[rung])

    def record(self, mean_count: float) -> None:
        """After each draw."""
        if self._schedule and (rung := self._schedule.pop(0)) is not None:
            self._counts[rung] += mean_count / (2 * _DRAWS_A_VISIT)
            if self.is_done:
                self.log_bayes_factor = self._prior.log_bayes_factor(self._rungs, self._counts)
