"""The core of a kind of model, and a member of it. What only some kinds offer is in `exact` and `protocols`.

The exponent is all the parameters times a state's statistics. States are int8 codes (see `_base/states.py`).
"""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._base.graph import Graph
from .._base.intake import Observations
from .._base.states import StateSpace
from .._exact.solver import Advance, Solver, unwatched
from .._kernels.interactions import Interaction
from .._samplers import PerfectSampler, Sampler
from .exact import exact_sums
from .shapes import Shapes
from .smoothing import ConditionalMeans


@dataclass(frozen=True, eq=False)
class Density:
    """exp(offset + exponent), with the parameters in the form that the family's kernels and solvers take.

    For samplers, `fields`, `offset` and `clamp` may have a leading axis, with one row a chain.
    """

    family: "Family"
    couplings: np.ndarray
    fields: np.ndarray
    offset: Any = 0.0
    clamp: np.ndarray | None = None

    @cached_property
    def memo(self) -> dict[str, Any]:
        """What the family has derived from these parameters."""
        return {}

    def tempered(self, beta: float) -> "Density":
        if beta == 1:
            return replace(self)
        return Density(self.family, beta * self.couplings, beta * self.fields, beta * self.offset, self.clamp)

    def given(self, known: np.ndarray | None) -> "Density":
        """The density of the units where `known` is 0 or absent. Its total is the weight of the others' states."""
        if known is None or not known.any():
            return self
        return self.family.condition(self, np.pad(known, (0, self.family.n_units - len(known))))

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        """The log of each value's term, with latent units summed out."""
        return self.offset + self.family.log_weights(self, states)

    @property
    def solver(self) -> Solver:
        """Raises `TooLargeError` past the limits."""
        return exact_sums(self.family).solver

    def log_z(self, advance: Advance = unwatched) -> float:
        return self.offset + self.solver.log_z(self.couplings, self.fields, advance)

    def marginals(self, advance: Advance = unwatched) -> tuple[float, np.ndarray]:
        """log Z, and the probabilities that `pymc_ising.marginals` gives, by site."""
        log_z, _, means = self.solver.moments(self.couplings, self.fields, advance)
        return self.offset + log_z, exact_sums(self.family).probabilities(means)[: self.family.n_sites]

    def draw_exactly(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.solver.draw(self.couplings, self.fields, n_draws, rng)

    def is_symmetric(self) -> bool:
        """Whether a global relabelling of the values, such as a sign flip, leaves the distribution as it is."""
        if self.clamp is not None and self.clamp.any():
            return False
        # A change of coding leaves rounding errors.
        tolerance = 1e-12 * max(self.couplings.max(initial=0.0), -self.couplings.min(initial=0.0))
        return bool(self.family.asymmetry(self).max() <= tolerance)


@dataclass(frozen=True)
class Family(Shapes):
    """An exponential family without its parameters. It is hashable, so PyTensor Ops can hold it."""

    name: ClassVar[str]
    has_conditional_means: ClassVar[bool] = False
    # Whether a coupling multiplies the values at its two ends, so that their sds standardise it.
    multiplies_values: ClassVar[bool] = False

    space: StateSpace
    # The last exact sums, which a sampler of other variables would otherwise repeat at each step.
    memo: dict = field(default_factory=dict, init=False, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "memo": {}}

    @abstractmethod
    def read(self, data: Any, name: str, labels: Sequence[Hashable] | None, shape: tuple[int, ...]) -> Observations:
        """A user's values of this shape, checked, with their columns in the order of `labels`."""

    # Parameters and statistics, in the user's coding

    @abstractmethod
    def density(self, couplings: np.ndarray, fields: np.ndarray) -> Density:
        """From couplings of any shape, and flat fields with any leading axes."""

    @np.errstate(invalid="ignore", over="ignore")
    def unpack(self, packed: np.ndarray) -> Density:
        """From all the blocks, flat and side by side."""
        return self.density(packed[: self.n_couplings], packed[self.n_couplings :])

    def moments(self, packed: np.ndarray) -> tuple[float, np.ndarray]:
        """log Z and its gradient, which is the mean of the statistics."""
        density = self.unpack(packed)
        log_z, pairs, sites = density.solver.moments(density.couplings, density.fields)
        return log_z + density.offset, np.concatenate(exact_sums(self).recode_means(pairs, sites), axis=None)

    @abstractmethod
    def statistics(self, states: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies the couplings, summed over the weighted states, and the fields, for each of them."""

    def totals(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same without weights, and both summed."""
        couplings, by_state = self.statistics(states)
        return couplings, np.ones(len(states), by_state.dtype) @ by_state

    @abstractmethod
    def statistic_columns(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies each coupling and each field, as integers with one column a state."""

    @abstractmethod
    def unit_parameters(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the couplings, and of the fields, in a unit's conditional distribution."""

    @abstractmethod
    def unit_statistics(self, states: np.ndarray, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """What would multiply those if the unit took each of its values, as integers (parameters, values, states)."""

    # Conditionals, for a density

    @abstractmethod
    def exponents(self, density: Density, states: np.ndarray) -> np.ndarray:
        """The exponent of each whole state, without the offset."""

    def log_weights(self, density: Density, states: np.ndarray) -> np.ndarray:
        """The same for many values and one row of fields, with latent units summed out."""
        return self.exponents(density, states)

    def conditional_means(self, density: Density, states: np.ndarray) -> ConditionalMeans:
        """For one row of fields, in the user's coding. Only if `has_conditional_means`."""
        raise NotImplementedError

    @abstractmethod
    def field_terms(self, fields: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The fields' part of each state's exponent."""

    @property
    @abstractmethod
    def unit_graph(self) -> Graph:
        """The graph on all the units, with one edge a coupling."""

    @property
    @abstractmethod
    def interaction(self) -> Interaction:
        """What an edge of `unit_graph` adds to the exponent, by the values of its ends."""

    @abstractmethod
    def field_table(self, fields: np.ndarray) -> np.ndarray:
        """What the fields add to the exponent, as (..., units, values): -inf where a unit lacks the value."""

    @abstractmethod
    def condition(self, density: Density, known: np.ndarray) -> Density:
        """See `Density.given`."""

    @abstractmethod
    def fields_from(self, log_factors: np.ndarray) -> tuple[np.ndarray, np.ndarray | None] | None:
        """Fields, and a clamp if need be, that weigh each unit's values by these (values, rows, units).

        None if some unit is left with no value.
        """

    @abstractmethod
    def asymmetry(self, density: Density) -> np.ndarray:
        """For each unit, how strongly its fields break the family's symmetry, on the scale of a spin's field."""

    # Samplers

    @abstractmethod
    def sampler(self, method: str, n_chains: int) -> Sampler:
        """`n_chains` counts the whole run's chains, however many this sampler is given."""

    def perfect_sampler(self, density: Density, n_draws: int) -> PerfectSampler | None:
        """Coupling from the past, where it applies."""
        return None

    def influence(self, density: Density) -> float:
        """A bound on how far a unit's neighbours together can sway it. Below 1, Gibbs sweeps mix (Dobrushin 1968)."""
        return math.inf

    @abstractmethod
    def order_totals(self, states: np.ndarray) -> np.ndarray:
        """The second of a sampler's totals, for each state."""

    @abstractmethod
    def magnetization(self, totals: np.ndarray, n_units: int) -> np.ndarray:
        """The order parameter, from those."""

    # Costs, estimated from counts

    @property
    def exact_seconds(self) -> float:
        """About how long log Z and its gradient take. Infinite past the limits, or without `ExactSums`."""
        return math.inf

    @property
    def is_tractable(self) -> bool:
        return math.isfinite(self.exact_seconds)

    @property
    def row_cost(self) -> int:
        """About how many nanoseconds `log_weights` takes a row."""
        return 8 * self.n_sites + 3 * self.n_couplings

    @property
    def sweep_work(self) -> int:
        """A rough size of one chain's Gibbs sweep."""
        return self.n_units + self.n_couplings

    @property
    def sweep_seconds(self) -> float:
        return 2e-9 * self.n_units + 1e-10 * self.n_couplings
