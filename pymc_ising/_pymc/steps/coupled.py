"""Sweeps under children in which one observation depends on several sites."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from scipy.sparse import csr_array

from ..._kernels.coloured import accept_pairs, choose_pairs, draw_colour
from ..._kernels.folded import GaussianTerm, gain_at, run_folded
from ..._kernels.glm import CountTerm, gain_from, run_glm
from ..._kernels.interactions import Interaction
from ..._kernels.layout import adjacency
from ..._kernels.pairwise import Incidence, PairwiseSites, add_neighbours, draw_sites
from ..._samplers.core import new_streams
from ..._simulation.moving import STEP_METHODS
from ..compiled import Point, PointFunction
from .children import LocalChildren, incidence
from .conditional import Conditional, ConditionalTarget
from .gaussian import GaussianChildren, GaussianValues
from .glm import CountChildren

# These cost about as much as one NUTS draw of the variables that wait for the field to mix.
SWEEPS_BESIDE_OTHER_STEPS = 10
# Folded sweeps take longer, so a large field takes fewer, unless NUTS also has its many slabs to move.
_MOST_SITES_FOR_ALL_SWEEPS = 1024
_FEWER_SWEEPS = 3
# A reflection costs several sweeps. Past this many sites, fewer steps offer one, down to this share.
_SITES_TO_REFLECT = 256
_LEAST_REFLECTIONS = 0.1
# Plain proposals are costly, and matter most far from the posterior. Their share halves over a chain's first steps, and
# falls to the second number. Every share leaves the posterior as it is.
_PLAIN_STEPS = 4
_LEAST_PLAIN_SHARE = 1 / 128


class CoupledSweeps(ABC):
    """The kernels' sites are all the units of all the rows, and `places` are the cells' among them."""

    method: ClassVar[int]
    default_sweeps = 1

    def __init__(self, conditional: Conditional) -> None:
        self._family = family = conditional.family
        self._interaction = Interaction(*family.interaction)
        self._shape = conditional.template.shape
        self._n_sites = conditional.template.size
        self._cells = conditional.cells
        self._places = np.arange(self._n_sites)[conditional.cells]
        self._latent = np.flatnonzero(np.arange(self._n_sites) % family.n_units >= family.n_sites)
        self._level_of_code = np.zeros(256, np.uint8)
        self._level_of_code[family.space.codes] = np.arange(len(family.space.codes))
        self._last: tuple[ConditionalTarget, np.ndarray, np.ndarray, np.ndarray] | None = None
        self._value_shape = conditional.shape
        self._values = np.array(family.space.values, conditional.value.dtype)

    def _incidence_of(self, by_cell: csr_array) -> tuple[Incidence, Incidence]:
        """Each site's observations, and each observation's sites."""
        starts = np.append(0, self._by_site(np.diff(by_cell.indptr)).cumsum())
        by_site = csr_array((by_cell.data, by_cell.indices, starts), (self._n_sites, by_cell.shape[1]))
        return incidence(by_site), incidence(by_site.T.tocsr())

    @abstractmethod
    def run(
        self,
        state: dict[str, Any],
        target: ConditionalTarget,
        states: np.ndarray,
        point: Point,
        sweeps: int,
        rng: np.random.Generator,
    ) -> bool:
        """Move `states`, and perhaps other variables in `point`. False, with nothing moved, if it cannot."""

    def _by_site(self, by_cell: np.ndarray) -> np.ndarray:
        if len(by_cell) == self._n_sites:
            return by_cell
        by_site = np.zeros((self._n_sites, *by_cell.shape[1:]), by_cell.dtype)
        by_site[self._cells] = by_cell
        return by_site

    def _levels(self, states: np.ndarray) -> np.ndarray:
        return self._level_of_code.take(states.ravel().view(np.uint8))

    def _value_at(self, levels: np.ndarray) -> np.ndarray:
        return self._values.take(levels[self._cells]).reshape(self._value_shape)

    def _start(self, target: ConditionalTarget, states: np.ndarray, rng: np.random.Generator) -> PairwiseSites:
        """A value comes without its latent units, so they are drawn first."""
        if not self._last or self._last[0] is not target:
            self._last = target, *self._tabulate(target)
        _, couplings, group, fields = self._last
        graph = self._family.unit_graph._derived(adjacency)
        scores = np.empty(fields.shape[1])
        sites = PairwiseSites(graph, couplings, group, self._interaction, self._levels(states), fields.copy(), scores)
        add_neighbours(sites)
        if len(self._latent):
            draw_sites(sites, self._latent, _key(rng))
        return sites

    def _tabulate(self, target: ConditionalTarget) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        codes = self._family.space.codes
        group = np.empty(self._shape[0], np.uint32)
        fields = np.empty((*self._shape, len(codes)))
        for number, (rows, density) in enumerate(target.groups):
            group[rows] = number
            fields[rows] = self._family.field_table(density.fields)
        if (clamp := target.clamp(self._shape)[..., None]).any():
            fields[(clamp != 0) & (clamp != codes)] = -np.inf
        couplings = np.array([density.couplings.ravel() for _, density in target.groups], float)
        return couplings, group, fields.reshape(-1, len(codes))

    def _finish(
        self,
        sites: PairwiseSites,
        states: np.ndarray,
        rng: np.random.Generator,
        child_gain: Callable[[np.ndarray], float],
    ) -> None:
        """Write the states, after offering to reflect them all, which single sites could take very long to do.

        `child_gain(levels)` is the rise in the children's log-probability.
        """
        assert self._last is not None
        target = self._last[0]
        states.ravel()[:] = self._family.space.codes.take(sites.levels)
        if rng.random() > max(_LEAST_REFLECTIONS, _SITES_TO_REFLECT / self._n_sites):
            return
        clamp = target.clamp(self._shape)
        reflected = np.where(clamp, clamp, self._family.space.reflect(states))
        new, old = (sum(map(np.sum, target.exponents(one))) for one in (reflected, states))
        if rng.logistic() < new - old + child_gain(self._levels(reflected)):
            states[:] = reflected


class FoldedSweeps(CoupledSweeps):
    """The children are further couplings and fields, so a sweep evaluates none of them."""

    method = STEP_METHODS.index("folded")

    def __init__(
        self, conditional: Conditional, children: GaussianChildren, model: pm.Model, compile_kwargs: dict
    ) -> None:
        super().__init__(conditional)
        self._incidence = self._incidence_of(children.pattern)
        self._children = children
        slabs = children.slabs
        prior = [slabs.mean, slabs.sd] if slabs else []
        self._evaluate = PointFunction(model, [], [*children.outputs, *prior], compile_kwargs)
        self._constant = self._evaluate() if self._evaluate.is_constant else None
        if conditional.parameters_move or self._evaluate.has_others:
            is_cheap = slabs or self._n_sites <= _MOST_SITES_FOR_ALL_SWEEPS
            self.default_sweeps = SWEEPS_BESIDE_OTHER_STEPS if is_cheap else _FEWER_SWEEPS

    def run(
        self,
        state: dict[str, Any],
        target: ConditionalTarget,
        states: np.ndarray,
        point: Point,
        sweeps: int,
        rng: np.random.Generator,
    ) -> bool:
        self._evaluate.condition_on(point)
        outputs = self._constant or self._evaluate()
        n_own = len(self._children.outputs)
        values = self._children.read(outputs[:n_own])
        if values is None:
            return False
        term = self._term(values)
        if slabs := self._children.slabs:
            mean, sd = (x[slabs.elements] for x in outputs[n_own:])
            coefficients = np.array(point[slabs.value.name], float, order="C")
            places = self._places[slabs.cells]
            term.slab[:] = rng.standard_normal(self._n_sites)
            term.slab[places] = (coefficients.take(slabs.elements) - mean) / sd
        sites = self._start(target, states, rng)
        state["steps"] = state.get("steps", 0) + 1
        self._finish(sites, states, rng, self._sweep(sites, term, values, sweeps, state["steps"], _key(rng)))
        if slabs:
            coefficients.put(slabs.elements, mean + sd * term.slab[places])
            point[slabs.value.name] = coefficients
        return True

    def _term(self, values: GaussianValues) -> GaussianTerm:
        centre = np.ascontiguousarray(self._by_site(values.centre))
        spread = centre[:0] if values.spread is None else np.ascontiguousarray(self._by_site(values.spread))
        slab, inputs, curvature = np.zeros((3, self._n_sites))
        precision, weighted = np.zeros((2, len(values.offset)))
        return GaussianTerm(
            *self._incidence, values.entries, precision, centre, spread, slab, weighted, inputs, curvature
        )

    def _sweep(
        self,
        sites: PairwiseSites,
        term: GaussianTerm,
        values: GaussianValues,
        sweeps: int,
        n_steps: int,
        key: np.uint64,
    ) -> Callable[[np.ndarray], float]:
        """`n_steps` counts the chain's steps so far. Returns the `child_gain` for `_finish`."""
        term.precision[:], term.weighted[:] = values.precision, values.precision * values.offset
        run_folded(sites, term, sweeps, key)
        return lambda levels: gain_at(term, levels, np.zeros(len(term.weighted)))


class CountSweeps(FoldedSweeps):
    """The same for logistic and Poisson regressions, whose quadratic expansions give proposals."""

    method = STEP_METHODS.index("expanded")
    _children: CountChildren

    def _sweep(
        self,
        sites: PairwiseSites,
        term: GaussianTerm,
        values: GaussianValues,
        sweeps: int,
        n_steps: int,
        key: np.uint64,
    ) -> Callable[[np.ndarray], float]:
        trials, counts = np.array(values.precision).reshape(2, -1)
        whole = CountTerm(
            term, counts, trials, self._children.is_poisson, np.array(values.offset), np.zeros(len(counts))
        )
        run_glm(sites, whole, sweeps, max(_PLAIN_STEPS / (_PLAIN_STEPS + n_steps), _LEAST_PLAIN_SHARE), key)

        def child_gain(levels: np.ndarray) -> float:
            gain_at(term, levels, change := np.zeros(len(counts)))
            return gain_from(whole, change)

        return child_gain


class ColouredSweeps(CoupledSweeps):
    """One evaluation of the children for each other value serves a whole colour.

    Pairs of sites that share an observation are also changed together, which lets a chain move under a constraint.
    """

    method = STEP_METHODS.index("coloured")

    def __init__(
        self, conditional: Conditional, children: LocalChildren, model: pm.Model, compile_kwargs: dict
    ) -> None:
        super().__init__(conditional)
        self._incidence = self._incidence_of(children.pattern.T.tocsr())
        self._n_observations = children.pattern.shape[0]
        self._colours = [self._places[cells] for cells in children.colours]
        self._evaluate = PointFunction(model, [conditional.value], [children.logp, children.valid], compile_kwargs)

    def run(
        self,
        state: dict[str, Any],
        target: ConditionalTarget,
        states: np.ndarray,
        point: Point,
        sweeps: int,
        rng: np.random.Generator,
    ) -> bool:
        """A failed inner check ends this method for the chain: to choose afresh at each step would bias the draws."""
        if state.get("met_invalid"):
            return False
        self._evaluate.condition_on(point)
        sites = self._start(target, states, rng)
        logp = np.empty((len(self._values), self._n_observations))
        moved = states.copy()
        try:
            logp[0] = self._logp(sites.levels)
            for _ in range(sweeps):
                self._sweep(sites, logp, rng)
            self._finish(sites, moved, rng, lambda levels: float(self._logp(levels).sum()) - float(logp[0].sum()))
        except _InvalidParameterError:
            state["met_invalid"] = True
            return False
        states[:] = moved
        return True

    def _sweep(self, sites: PairwiseSites, logp: np.ndarray, rng: np.random.Generator) -> None:
        n_levels = len(logp)
        for places, key in zip(self._colours, new_streams(len(self._colours), rng), strict=True):
            levels = sites.levels.copy()
            own = levels.take(places)
            for shift in range(1, n_levels):
                levels[places] = (own + shift) % n_levels
                logp[shift] = self._logp(levels)
            draw_colour(sites, self._incidence[0], places, logp, key)
        attempts = 2 * len(self._places) // len(self._colours)
        for first_key, second_key in new_streams(2 * (1 + len(self._colours) // 3), rng).reshape(-1, 2):
            pairs = choose_pairs(sites, *self._incidence, attempts, first_key)
            levels = sites.levels.copy()
            levels[pairs.sites] = pairs.levels
            logp[1] = self._logp(levels)
            accept_pairs(sites, pairs, logp, second_key)

    def _logp(self, levels: np.ndarray) -> np.ndarray:
        logp, is_valid = self._evaluate(self._value_at(levels))
        if not is_valid:
            raise _InvalidParameterError
        return logp


class _InvalidParameterError(Exception):
    """A check failed whose effect on the log-probability is not known."""


def sweeps_for(conditional: Conditional, model: pm.Model, compile_kwargs: dict) -> CoupledSweeps | None:
    children = conditional.children.structure
    if isinstance(children, GaussianChildren):
        kind = CountSweeps if isinstance(children, CountChildren) else FoldedSweeps
        return kind(conditional, children, model, compile_kwargs)
    return None if children is None else ColouredSweeps(conditional, children, model, compile_kwargs)


def _key(rng: np.random.Generator) -> np.uint64:
    return new_streams(1, rng)[0]
