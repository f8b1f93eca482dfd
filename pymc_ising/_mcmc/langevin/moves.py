"""The second half of a Langevin step: moves that leave the prior times the surrogate likelihood invariant.

None adds an error of its own. They read and write one chain's point, and the surrogate's coefficients.
"""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ..rows import Point, check_start
from .curvature import Curvature
from .elementwise import GaussianMove, Inclusion, MetropolisMove
from .group_move import GroupMove
from .hamiltonian import JointMove
from .hyperparameters import HyperMove
from .priors import ElementwisePrior, Priors
from .settings import LangevinSettings
from .surrogate import Surrogate

_OPTIMISING_PASSES = 8
_LEAST_PRECISION = 1e-6


class StandIn:
    """A Gaussian in place of some fields' prior, so that they can follow the edges. A Metropolis test corrects it."""

    def __init__(self, prior: ElementwisePrior) -> None:
        self.prior = prior
        self.indices = prior.variable.coefficients
        self._moments = np.zeros((3, len(self.indices)))

    def watch(self, coefficients: np.ndarray) -> None:
        self._moments += coefficients[self.indices] ** np.arange(3)[:, None]

    def fit(self, point: Point, coefficients: np.ndarray) -> None:
        """The parabola through three points that span the values seen since last time."""
        self.watch(coefficients)
        _, centre, square = self._moments / self._moments[0]
        width = np.sqrt(np.maximum(3 * (square - centre**2), 0.1))
        low, middle, high = (self.prior(point, centre + side * width).logp for side in (-1, 0, 1))
        with np.errstate(invalid="ignore"):
            precision, slope = np.nan_to_num(
                [(2 * middle - low - high) / width**2, (high - low) / width / 2], True, 0, 0, 0
            )
        self.precision = np.maximum(precision, _LEAST_PRECISION)
        self.natural = slope + self.precision * centre
        self._moments[:] = 0

    def excess(self, point: Point, coefficients: np.ndarray) -> float:
        """The log of the true prior over the stand-in."""
        values = coefficients[self.indices]
        return self.prior(point, values).logp.sum() - values @ (self.natural - self.precision * values / 2)


class Moves:
    def __init__(
        self, priors: Priors, is_field: np.ndarray, settings: LangevinSettings, rng: np.random.Generator
    ) -> None:
        self._priors = priors
        self._settings = settings
        self._rng = rng
        self._size = size = len(is_field)
        self.inclusion = {name: Inclusion(name, slab) for name, slab in priors.slabs.items()}
        self._groups = GroupMove(priors.groups, rng) if priors.groups else None
        self.selects = bool(priors.slabs or priors.groups)
        has_gaussian_slab = any(prior.variable.indicator is not None for prior in priors.gaussian)
        self.has_closed_form_slab = has_gaussian_slab or bool(priors.groups and priors.groups.is_gaussian)
        self._gaussian = [GaussianMove(prior, rng) for prior in priors.gaussian]
        variables = priors.elementwise
        self._is_shared = np.bincount(np.concatenate([[size], *(each.coefficients for each in variables)]))[:size] > 1
        self.is_selected = np.zeros(size, bool)
        for slab in priors.slabs.values():
            self.is_selected[slab.coefficients] = True
        if self._groups:
            self.is_selected[self._groups.indices] = True
        self._stand_ins = [
            StandIn(prior)
            for prior in priors.others
            if prior.variable.is_plain and is_field[prior.variable.coefficients].all()
        ]
        standing = [each.prior for each in self._stand_ins]
        self._metropolis = [MetropolisMove(prior, rng) for prior in priors.others if prior not in standing]
        self._joint = JointMove(*priors.joint, settings.target_accept, rng) if priors.joint else None
        self._hyper = [HyperMove(prior, rng) for prior in priors.hyper]
        self._acceptances: deque[bool] = deque(maxlen=100)
        # For each coefficient, as in `Inclusion`, from the Gibbs passes since the last draw.
        self._totals = np.zeros((2, size))
        # The same over a window of warm-up, and which coefficients get more than one pass a step.
        self._seen = np.zeros((2, size))
        self._is_active = np.ones(size, bool)
        self._is_stale = True
        self._passes = settings.selection_passes if self.has_closed_form_slab else 1

    def seconds(self, curvature: Curvature) -> float:
        """About how long one round of the moves takes."""
        product = 5e-5 + 5e-10 * (len(curvature.operator.entries) + curvature.operator.low_rank.size)
        n_products = self._passes + 5 * len(self._metropolis) + (2 * self._joint.n_steps if self._joint else 0)
        return n_products * (product + 3e-8 * self._size)

    @property
    def is_on_ladder(self) -> bool:
        """Whether warm-up is still measuring the evidence that groups differ."""
        return bool(self._groups and not self._groups.ladder.is_done)

    def start(self, point: Point) -> np.ndarray:
        """The coefficients, after a nudge: zero weights are a saddle of an RBM, and a spike of a hierarchical prior."""
        names = [each.name for each in self._priors.elementwise]
        nudged = dict(point)
        for name in (*names, *(self._priors.joint[1].names if self._priors.joint else ())):
            old = point[name]
            nudged[name] = np.asarray(old + 0.01 * self._rng.standard_normal(old.shape), old.dtype)
        check_start(self._logp(point), *self._priors.coefficients(point))
        self.condition_on(nudged if math.isfinite(self._logp(nudged)) else point)
        [coefficients] = self._priors.coefficients(self.point)
        self._fit_stand_ins(coefficients)
        return coefficients

    def _logp(self, point: Point) -> float:
        """Of the priors that can be zero."""
        logp = sum(prior(point, point[prior.variable.name]).logp.sum() for prior in self._priors.others)
        return logp + (self._joint.logp(point) if self._joint else 0.0)

    def condition_on(self, point: Point) -> None:
        self.point = dict(point)
        self._note_parents_moved()
        if self._joint:
            self._joint.follow_hyperparameters(self.point)

    def follower_precisions(self) -> np.ndarray:
        """The prior precision of each coefficient that may follow others, and NaN for the others."""
        self._load()
        precision = np.full(self._size, np.nan)
        precision[self._order] = self._prior_precision[self._order]
        return np.where(self.is_selected | self._is_shared, np.nan, precision)

    def __call__(self, surrogate: Surrogate, tune: bool) -> float:
        """Returns the lowest acceptance rate of the moves that should accept nearly always."""
        self._load(surrogate)
        acceptances = [self._gibbs(surrogate, 1 if self._groups else self._passes, tune)]
        if self._groups:
            self._groups(surrogate, self.point, self._tested, self._passes, 1.0)
        if self._metropolis:
            self._write(surrogate.coefficients)
        for move in self._metropolis:
            move(surrogate, self.point, self._tested, self.inclusion, tune)
            self._note_parents_moved()
        if self._joint:
            self._write(surrogate.coefficients, refresh=True)
            acceptances.append(self._joint(surrogate, self.point, tune))
            self._note_parents_moved()
        if tune:
            for each in self._stand_ins:
                each.watch(surrogate.coefficients)
        return min(acceptances)

    def optimise(self, surrogate: Surrogate) -> None:
        """Towards the mode, for the start."""
        for _ in range(_OPTIMISING_PASSES):
            self._load(surrogate)
            surrogate.gibbs([self._order], self._log_odds, self._rng, spread=0.0)
            if self._groups:
                self._groups(surrogate, self.point, lambda _, run: run(slice(None)), 1, 0.0)
            self._write(surrogate.coefficients)
            for move in self._metropolis:
                move.optimise(surrogate, self.point)
                self._note_parents_moved()
        self._write(surrogate.coefficients, refresh=True)
        if self._joint:
            self._joint.optimise(surrogate, self.point)
            self._note_parents_moved()
        self._fit_stand_ins(surrogate.coefficients)

    def finish_draw(self, coefficients: np.ndarray, tune: bool) -> Point:
        """The point, and the statistics of selection under the names of the step's outputs."""
        statistics = self._groups.take_statistics() if self._groups else {}
        for gaussian in self._gaussian:
            if indicator := gaussian.variable.indicator:
                self.inclusion[indicator].totals += self._totals[:, gaussian.indices]
        self._totals[:] = 0
        for name, inclusion in self.inclusion.items():
            rate = self._priors.rates.get(name)
            statistics |= inclusion.take_statistics(rate(self.point)[0] if rate else None)
        self._write(coefficients, refresh=not self._hyper)
        for move in self._hyper:
            move(self.point, tune)
        if self._hyper:
            self._note_parents_moved()
            self._write(coefficients, refresh=True)
        return {**self.point, **{name: np.asarray(values, np.float32) for name, values in statistics.items()}}

    def measure(self) -> None:
        if self._joint:
            self._joint.measure(self.point)

    def refit(self, coefficients: np.ndarray) -> None:
        """Before a new curvature is built."""
        if len(self._acceptances) > 20 and np.mean(self._acceptances) < self._settings.least_stand_in_acceptance:
            self._write(coefficients)
            self._metropolis += [MetropolisMove(each.prior, self._rng) for each in self._stand_ins]
            self._stand_ins = []
        self._acceptances.clear()
        self._fit_stand_ins(coefficients)

    def _fit_stand_ins(self, coefficients: np.ndarray) -> None:
        for each in self._stand_ins:
            each.fit(self.point, coefficients)
        self._is_stale = True

    def rescale(self, curvature: Curvature, step_size: float, n_measurements: int) -> None:
        """After a new curvature is built. The metric rests on so many of the last measurements."""
        if self._joint:
            self._joint.rescale(curvature, step_size, self.point, n_measurements)

    def _note_parents_moved(self) -> None:
        self._is_stale = self._is_stale or not all(prior.is_constant for prior in self._priors.gaussian)

    def _load(self, surrogate: Surrogate | None = None) -> None:
        """The Gaussian priors, in terms of the coefficients."""
        if self._is_stale:
            self._prior_precision, self._natural = np.zeros((2, self._size))
            self._log_odds = np.full(self._size, np.inf)
            for move in self._gaussian:
                move.load(self.point)
                self._log_odds[move.indices] = move.prior_log_odds
            parts: list[GaussianMove | StandIn] = [*self._gaussian, *self._stand_ins]
            for part in parts:
                self._prior_precision[part.indices] = part.precision
                self._natural[part.indices] = part.natural
            self._order = np.sort(np.concatenate([np.zeros(0, int), *(part.indices for part in parts)]))
            self._active_order = self._order[self._is_active[self._order]]
            self._is_stale = False
        if surrogate:
            surrogate.prior_precision[:] = self._prior_precision
            surrogate.natural[:] = self._natural

    def _gibbs(self, surrogate: Surrogate, n_passes: int, tune: bool) -> float:
        """Returns the share of the passes that were accepted."""
        if not len(self._order):
            return 1.0
        passes = [self._order, *[self._active_order] * (n_passes - 1)]
        # Each pass needs a test of its own against the stand-ins.
        tests = [[each] for each in passes] if self._stand_ins else [passes]
        n_accepted = 0
        for orders in tests:
            totals = self._tested(surrogate, partial(self._run_passes, surrogate, orders))
            n_accepted += totals is not None
            if totals is None:
                totals = np.zeros_like(self._totals)
                is_zero = surrogate.coefficients[orders[0]] == 0
                totals[:, orders[0]] = ~is_zero, is_zero
            self._totals += totals
            if tune:
                self._seen += totals
        return n_accepted / len(tests)

    def _run_passes(self, surrogate: Surrogate, orders: list[np.ndarray], direction: slice) -> np.ndarray:
        orders = [order[direction] for order in orders]
        return surrogate.gibbs(orders, self._log_odds, self._rng, overrelaxation=self._settings.pass_overrelaxation)

    def focus(self) -> None:
        """After a window of warm-up. Edges that were hardly ever included get only the first pass of each step."""
        self._is_active = self._seen[0] >= self._settings.least_active_inclusion * self._seen.sum(axis=0)
        self._seen[:] = 0
        self._is_stale = True

    def _tested(self, surrogate: Surrogate, run: Callable[[slice], np.ndarray]) -> np.ndarray | None:
        """The result of a pass, or None if the true priors of the stand-ins reject it."""
        if not self._stand_ins:
            return run(slice(None))
        saved = surrogate.saved()
        before = sum(each.excess(self.point, surrogate.coefficients) for each in self._stand_ins)
        # A pass is reversible if it is as likely to run backwards.
        result = run(slice(None, None, 1 if self._rng.random() < 0.5 else -1))
        after = sum(each.excess(self.point, surrogate.coefficients) for each in self._stand_ins)
        is_accepted = after - before > -self._rng.exponential()
        self._acceptances.append(is_accepted)
        if not is_accepted:
            surrogate.restore(saved)
        return result if is_accepted else None

    def _write(self, coefficients: np.ndarray, refresh: bool = False) -> None:
        """Bring the point up to date. To `refresh` is to draw every excluded slab from its prior."""
        self._load()
        for gaussian in self._gaussian:
            gaussian.write(self.point, coefficients)
        for each in self._stand_ins:
            each.prior.variable.write(self.point, coefficients[each.indices])
        for move in self._metropolis if refresh else ():
            move.refresh(self.point)
        if self._groups and refresh:
            self._groups.refresh(self.point, coefficients)
