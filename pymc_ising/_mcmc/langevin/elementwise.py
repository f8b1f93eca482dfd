"""Moves of one variable's elements in turn, with their inclusion indicators."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, gammaln

from ..._results.layout import log_statistics
from ..rows import Point
from .priors import Elements, ElementwisePrior, ElementwiseVariable, GaussianPrior
from .surrogate import Surrogate

Tested = Callable[[Surrogate, Callable[[slice], np.ndarray]], np.ndarray | None]

_WALKS = 3
_TARGET_ACCEPTANCE = 0.4
# A slab's value is offered from its prior this often, and otherwise from a Student t around zero.
_PRIOR_SHARE = 0.25
_FREEDOM = 4.0
_T_CONSTANT = gammaln((_FREEDOM + 1) / 2) - gammaln(_FREEDOM / 2) - np.log(_FREEDOM * np.pi) / 2
_LEAST_FACTOR = 1e-100


class Inclusion:
    """One indicator, and the mean over a draw's steps of its conditional probability (Gelfand and Smith 1990)."""

    def __init__(self, name: str, slab: ElementwiseVariable) -> None:
        self._name = name
        self._slab = slab
        # Both outcomes are summed, so that neither probability rounds to zero.
        self.totals = np.zeros((2, len(slab.coefficients)))

    def update(self, point: Point, log_odds: np.ndarray, is_included: np.ndarray) -> None:
        self._slab.include(point, is_included)
        self.totals[0] += expit(log_odds)
        self.totals[1] += expit(-log_odds)

    def stay(self, point: Point) -> None:
        is_included = self._slab.is_included(point)
        self.totals += is_included, ~is_included

    def take_statistics(self, rate: np.ndarray | None) -> dict[str, np.ndarray]:
        """`rate` is the one that the draw was made under, if it is random."""
        priors = None if rate is None else np.array([rate, 1 - rate])
        found = log_statistics(self._name, self.totals.reshape(2, *self._slab.shape), priors)
        self.totals[:] = 0
        return found


class GaussianMove:
    """Between a Gaussian variable and its coefficients, which the Gibbs pass moves."""

    def __init__(self, prior: GaussianPrior, rng: np.random.Generator) -> None:
        self._prior = prior
        self._rng = rng
        self.variable = prior.variable
        self.indices = prior.variable.coefficients

    def load(self, point: Point) -> None:
        self._mean, self._sd, factor, self.prior_log_odds = self._prior.parameters(point)
        if not ((self._sd > 0).all() and np.isfinite(self._mean).all()) or np.isnan(self.prior_log_odds).any():
            raise ValueError(
                f"The prior of {self.variable.name!r} has a standard deviation, a mean or an inclusion rate "
                "outside its range: check the model, and any `initvals`."
            )
        self._factor = np.where(np.abs(factor) < _LEAST_FACTOR, _LEAST_FACTOR, factor)
        self.precision = (self._factor * self._sd) ** -2.0
        self.natural = self.precision * self._factor * self._mean

    def write(self, point: Point, coefficients: np.ndarray) -> None:
        values = coefficients[self.indices] / self._factor
        if self.variable.indicator is not None:
            is_included = values != 0
            self.variable.include(point, is_included)
            drawn = self._mean + self._sd * self._rng.standard_normal(len(values))
            values = np.where(is_included, values, drawn)
        self.variable.write(point, values)


class MetropolisMove:
    """For any other prior. All elements' proposals are evaluated at once, and then accepted or refused in turn.

    An excluded slab takes a value from a pseudo-prior, and its indicator is drawn given that (Carlin and Chib 1995).
    """

    def __init__(self, prior: ElementwisePrior, rng: np.random.Generator) -> None:
        self._prior = prior
        self._rng = rng
        self._variable = prior.variable
        self._indices = prior.variable.coefficients
        self._scales: np.ndarray | None = None
        self._counts = np.zeros(len(self._indices))
        # About what turns an untransformed value into a coefficient.
        self._factor = 1.0

    def __call__(
        self, surrogate: Surrogate, point: Point, tested: Tested, inclusion: dict[str, Inclusion], tune: bool
    ) -> None:
        if self._scales is None:
            self._scales = np.minimum(2.4 * surrogate.widths[self._indices], 1.0)
        if self._variable.indicator is not None:
            self._flip(surrogate, point, tested, inclusion[self._variable.indicator], tune)
        logp = self._prior(point, self._variable.read(point)).logp
        for _ in range(_WALKS):
            is_accepted, logp = self._walk(surrogate, point, tested, logp, self._scales, 0.7)
            if tune:
                is_included = self._variable.is_included(point)
                self._counts += is_included
                self._scales *= np.exp(is_included * (is_accepted - _TARGET_ACCEPTANCE) / (1 + self._counts) ** 0.4)

    def optimise(self, surrogate: Surrogate, point: Point) -> None:
        """Proposals of many sizes find a distant mode."""
        logp = self._prior(point, self._variable.read(point)).logp
        scales = np.sqrt(np.minimum(surrogate.widths[self._indices], 1.0))
        for _ in range(2 * _WALKS):
            logp = self._walk(surrogate, point, lambda _, run: run(slice(None)), logp, scales, 2.0)[1]

    def refresh(self, point: Point) -> None:
        if self._variable.indicator is not None:
            drawn = self._prior.draw(point, self._rng)
            is_kept = self._variable.is_included(point) | ~np.isfinite(drawn)
            self._variable.write(point, np.where(is_kept, self._variable.read(point), drawn))

    @np.errstate(invalid="ignore")
    def _walk(
        self, surrogate: Surrogate, point: Point, tested: Tested, logp: np.ndarray, scales: np.ndarray, jitter: float
    ) -> tuple[np.ndarray, np.ndarray]:
        size = len(logp)
        values = self._variable.read(point)
        proposed = values + scales * np.exp(self._rng.uniform(-jitter, jitter, size)) * self._rng.standard_normal(size)
        new = self._prior(point, proposed)
        targets = np.where(self._variable.is_included(point), new.coefficients, np.nan)
        thresholds = -self._rng.exponential(size=size)
        gains = self._pass(surrogate, tested, targets, thresholds, new.logp - logp)
        is_accepted = np.zeros(size, bool) if gains is None else gains > thresholds
        self._variable.write(point, np.where(is_accepted, proposed, values))
        return is_accepted, np.where(is_accepted, new.logp, logp)

    @np.errstate(invalid="ignore")
    def _flip(self, surrogate: Surrogate, point: Point, tested: Tested, inclusion: Inclusion, tune: bool) -> None:
        is_included = self._variable.is_included(point)
        values, elements, log_weights = self._offer(surrogate, point, is_included)
        targets = np.where(is_included, 0.0, elements.coefficients)
        signs = np.where(is_included, -1.0, 1.0)
        thresholds = self._rng.logistic(size=len(values))
        gains = self._pass(surrogate, tested, targets, thresholds, signs * (log_weights + elements.log_odds))
        if gains is None:
            inclusion.stay(point)
            return
        is_flipped = gains > thresholds
        inclusion.update(point, signs * gains, is_included ^ is_flipped)
        self._variable.write(point, np.where(is_flipped, values, self._variable.read(point)))
        ratios = np.abs(elements.coefficients / elements.natural)
        if tune and len(ratios := ratios[np.isfinite(ratios) & (ratios > 0)]):
            self._factor = float(np.median(ratios))

    def _offer(
        self, surrogate: Surrogate, point: Point, is_included: np.ndarray
    ) -> tuple[np.ndarray, Elements, np.ndarray]:
        """Values for all elements, and the log of the prior over the pseudo-prior there."""
        values = self._variable.read(point)
        if self._rng.random() < _PRIOR_SHARE:
            values = np.where(is_included, values, self._prior.draw(point, self._rng))
            return values, self._prior(point, values), np.zeros(len(values))
        widths = np.minimum(1.5 * surrogate.widths[self._indices], 10.0) / self._factor
        offered = self._prior.transformed(point, widths * self._rng.standard_t(_FREEDOM, len(values)))
        values = np.where(is_included, values, offered)
        # A placeholder keeps a prior's checks from failing for all elements at once.
        is_valid = np.isfinite(values)
        elements = self._prior(point, np.where(is_valid, values, self._variable.read(point)))
        squares = (elements.natural / widths) ** 2
        pseudo_logp = _T_CONSTANT - np.log(widths) - (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM)
        return values, elements, np.where(is_valid, elements.logp - elements.log_jacobian - pseudo_logp, -np.inf)

    def _pass(
        self, surrogate: Surrogate, tested: Tested, targets: np.ndarray, thresholds: np.ndarray, log_ratios: np.ndarray
    ) -> np.ndarray | None:
        def run(order: slice) -> np.ndarray:
            arrays = (np.ascontiguousarray(array[order]) for array in (self._indices, targets, thresholds, log_ratios))
            return surrogate.metropolis(*arrays)[order]

        return tested(surrogate, run)
