"""The Langevin step's move for the couplings of several groups under selection. See `_kernels/groups.py`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from ..._kernels.coordinates import Operator
from ..._kernels.groups import ABSENT, COMMON, OWN, EdgePriors, Edges, Totals, cross_curvatures, group_pass
from ..._results import layout
from ..._results.groups import log_statistics
from ..rows import Point
from .any_difference import RateLadder
from .elementwise import Tested
from .priors import GroupPriors, GroupSlabPrior
from .surrogate import Surrogate

_STAND_IN_DRAWS = 100


class GroupSlab:
    """The slabs or the deviations, as (edges, ...) arrays in the couplings' units, and a Normal prior for them.

    Where the true prior is another, that Normal is a stand-in, and `excess` corrects for it.
    """

    def __init__(self, prior: GroupSlabPrior, rng: np.random.Generator) -> None:
        self._prior = prior
        self._variable = prior.gaussian.variable
        self._rng = rng
        self._stand_in: tuple[np.ndarray, np.ndarray] | None = None

    def load(self, point: Point) -> None:
        mean, sd, self._factor, log_odds = self._prior.gaussian.parameters(point)
        if (exact := self._prior.exact) is not None:
            if self._stand_in is None:
                draws = [exact(point, exact.draw(point, self._rng)).natural for _ in range(_STAND_IN_DRAWS)]
                low, high = np.nanquantile(draws, [0.05, 0.95], axis=0)
                self._stand_in = (low + high) / 2, (high - low) / 3.3
            mean, sd = self._stand_in
        self.mean, self.sd, self.rate = map(self._by_edge, (mean * self._factor, sd * self._factor, expit(log_odds)))

    def _by_edge(self, flat: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(flat.reshape(self._variable.shape).T)

    def read(self, point: Point) -> np.ndarray:
        values = self._variable.read(point)
        return self._by_edge(self._factor * (self._prior.exact(point, values).natural if self._prior.exact else values))

    def _values(self, point: Point, values: np.ndarray) -> np.ndarray:
        natural = values.T.ravel() / self._factor
        return self._prior.exact.transformed(point, natural) if self._prior.exact else natural

    def write(self, point: Point, values: np.ndarray, is_used: np.ndarray) -> None:
        """Those that no group uses are drawn from their prior."""
        if self._prior.exact:
            drawn = self._prior.exact.draw(point, self._rng)
        else:
            drawn = self._values(point, self.mean + self.sd * self._rng.standard_normal(values.shape))
        self._variable.write(point, np.where(is_used.T.ravel(), self._values(point, values), drawn))

    def excess(self, point: Point, values: np.ndarray, is_used: np.ndarray) -> float:
        """The log of the true prior over the stand-in."""
        if self._prior.exact is None:
            return 0.0
        is_used_flat = is_used.T.ravel()
        elements = self._prior.exact(
            point, np.where(is_used_flat, self._values(point, values), self._variable.read(point))
        )
        exact = self._by_edge(elements.logp - elements.log_jacobian - np.log(np.abs(self._factor)))
        stand_in = -(((values - self.mean) / self.sd) ** 2 + np.log(2 * np.pi * self.sd**2)) / 2
        return float((exact - stand_in)[is_used].sum())


class GroupMove:
    def __init__(self, priors: GroupPriors, rng: np.random.Generator) -> None:
        self._indicators = priors.indicators
        self._rng = rng
        self._is_gaussian = priors.is_gaussian
        self._slabs = GroupSlab(priors.slab, rng)
        self._deviations = GroupSlab(priors.deviation, rng)
        self.indices = np.ascontiguousarray(priors.coefficients.T)
        self.ladder = RateLadder(priors.rate)
        self._probed: Operator | None = None
        self._restart_totals()

    def _restart_totals(self) -> None:
        n_edges, n_groups = shape = self.indices.shape
        shapes = ((2, *shape), (2, *shape), (2, n_edges), (2, *shape, n_groups), (1,))
        self._totals = Totals(*map(np.zeros, shapes))
        self._n_passes = 0

    def __call__(self, surrogate: Surrogate, point: Point, tested: Tested, n_passes: int, spread: float) -> None:
        """A `spread` of 0 puts each coupling at its conditional mean."""
        edges, priors = self._read(point)
        if surrogate.operator is not self._probed:
            self._cross = cross_curvatures(surrogate.operator, surrogate.state, self.indices)
            self._probed = surrogate.operator
        for _ in range(n_passes if self._is_gaussian else 1):
            saved = [array.copy() for array in edges[1:]]
            if tested(surrogate, partial(self._pass, surrogate, point, edges, priors, spread)) is None:
                for array, values in zip(edges[1:], saved, strict=True):
                    array[:] = values
            self._n_passes += 1
        self._write(point, edges, surrogate.coefficients)

    def _pass(
        self, surrogate: Surrogate, point: Point, edges: Edges, priors: EdgePriors, spread: float, direction: slice
    ) -> np.ndarray:
        n_edges, n_groups = self.indices.shape
        order = np.arange(n_edges)[direction].copy()
        uniforms = self._rng.random((n_edges, n_groups + 2))
        normals = spread * self._rng.standard_normal(uniforms.shape)

        def update(some: np.ndarray, totals: Totals = self._totals) -> None:
            arrays = edges, priors, self._cross, some, direction.step == -1, uniforms, normals, totals
            group_pass(surrogate.operator, surrogate.state, *arrays)

        if self._is_gaussian:
            update(order)
        else:
            self._update_singly(
                surrogate, point, edges, order, partial(update, totals=Totals(*map(np.copy, self._totals)))
            )
        return order

    def _update_singly(
        self, surrogate: Surrogate, point: Point, edges: Edges, order: np.ndarray, update: Callable[[np.ndarray], None]
    ) -> None:
        """With a Metropolis test of each edge against the true priors."""

        def excess() -> float:
            return sum(slab.excess(point, *used) for slab, *used in self._in_use(edges, surrogate.coefficients))

        before = excess()
        for place, edge in enumerate(order):
            saved = surrogate.saved()
            own = [array[edge].copy() for array in edges[1:]]
            was_used = edges.kinds[edge].any()
            update(order[place : place + 1])
            after = excess() if was_used or edges.kinds[edge].any() else before
            if after - before > -self._rng.exponential():
                before = after
            else:
                surrogate.restore(saved)
                for array, values in zip(edges[1:], own, strict=True):
                    array[edge] = values
        self._totals.departures[0] += _departs(edges).sum()

    def _in_use(self, edges: Edges, coefficients: np.ndarray) -> list[tuple[GroupSlab, np.ndarray, np.ndarray]]:
        deviations = coefficients[self.indices] - edges.slab[:, None]
        return [(self._slabs, edges.slab, edges.kinds.any(axis=1)), (self._deviations, deviations, edges.kinds == OWN)]

    def _read(self, point: Point) -> tuple[Edges, EdgePriors]:
        slabs, deviations = self._slabs, self._deviations
        slabs.load(point)
        deviations.load(point)
        is_included, departs, drops = (point[name].T != 0 for name in self._indicators)
        rule = np.where(is_included, COMMON, ABSENT)[:, None]
        kinds = np.where(departs, np.where(drops & is_included[:, None], ABSENT, OWN), rule)
        edges = Edges(self.indices, np.ascontiguousarray(kinds, np.int8), is_included, slabs.read(point))
        rates = self.ladder.rates
        departure = deviations.rate if rates is None else np.ascontiguousarray(rates.T)
        return edges, EdgePriors(slabs.rate, slabs.mean, slabs.sd**2, departure, deviations.mean, deviations.sd**2)

    def _write(self, point: Point, edges: Edges, coefficients: np.ndarray) -> None:
        departs = _departs(edges)
        coins = self._rng.random(departs.shape) < 0.5
        drops = np.where(departs & edges.is_included[:, None], edges.kinds == ABSENT, coins)
        for name, states in zip(self._indicators, (edges.is_included, departs, drops), strict=True):
            point[name] = np.ascontiguousarray(states.T, point[name].dtype)
        for slab, values, is_used in self._in_use(edges, coefficients):
            slab.write(point, values, is_used)

    def refresh(self, point: Point, coefficients: np.ndarray) -> None:
        """Draw the slabs and deviations that no group uses from their priors."""
        self._write(point, self._read(point)[0], coefficients)

    def take_statistics(self) -> dict[str, np.ndarray]:
        """Those of the draw that has just ended, before any hyperparameter moves."""
        totals = self._totals
        self.ladder.record(totals.departures[0] / max(self._n_passes, 1))
        self._restart_totals()
        # The followers' priors may have moved too.
        self._probed = None
        found = {layout.ANY_DIFFERENCE: np.array(self.ladder.log_bayes_factor)}
        if not self._is_gaussian:
            return found
        earlier, later = np.triu_indices(self.indices.shape[1], 1)
        unequal = totals.unequal[:, :, earlier, later] + totals.unequal[:, :, later, earlier]
        in_group, evidence, unequal = (each.transpose(0, 2, 1) for each in (totals.in_group, totals.evidence, unequal))
        rates = self._slabs.rate, self._deviations.rate.T
        return found | log_statistics(in_group, evidence, unequal, totals.in_any, *rates)


def _departs(edges: Edges) -> np.ndarray:
    return edges.kinds != np.where(edges.is_included, COMMON, ABSENT)[:, None]
