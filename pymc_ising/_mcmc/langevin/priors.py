"""What the sampler needs to know of the priors: plain arrays, and functions of a point.

A variable is *elementwise* if each of its elements is behind one coefficient, its prior is a product over them, and
nothing else depends on it. Selection is a Bernoulli indicator times such a variable, the *slab*.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..rows import Point, Unknowns
from .any_difference import RatePrior
from .geometry import JointPrior

Function = Callable[[Point], Sequence[np.ndarray]]


@dataclass(frozen=True, eq=False)
class ElementwiseVariable:
    """An entry of the point, and the coefficient behind each of its elements, flat."""

    name: str
    shape: tuple[int, ...]
    coefficients: np.ndarray
    # Whether the coefficients are the values themselves.
    is_plain: bool = True
    indicator: str | None = None
    dtype: str = "float64"

    def shaped(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values, self.dtype).reshape(self.shape)

    def read(self, point: Point) -> np.ndarray:
        return point[self.name].ravel()

    def write(self, point: Point, values: np.ndarray) -> None:
        point[self.name] = self.shaped(values)

    def include(self, point: Point, is_included: np.ndarray) -> None:
        assert self.indicator is not None
        point[self.indicator] = is_included.reshape(self.shape).astype(point[self.indicator].dtype)

    def is_included(self, point: Point) -> np.ndarray:
        return np.ones(len(self.coefficients), bool) if self.indicator is None else point[self.indicator].ravel() != 0


class GaussianPrior(NamedTuple):
    variable: ElementwiseVariable
    # Each element's mean and sd, the factor that makes it a coefficient, and its prior log odds of inclusion.
    parameters: Function
    is_constant: bool = True


class Elements(NamedTuple):
    """At some values of a variable, all taken as included. `natural` are the values without their transform."""

    coefficients: np.ndarray
    logp: np.ndarray
    natural: np.ndarray
    log_jacobian: np.ndarray
    log_odds: np.ndarray


@dataclass(frozen=True, eq=False)
class ElementwisePrior:
    """Any other prior that is a product over the elements."""

    variable: ElementwiseVariable
    elements: Function
    # For a slab: natural values drawn from the prior, and the transform from those, if there is one.
    draw_natural: Callable[[Point, np.random.Generator], np.ndarray] | None = None
    transform: Callable[[Point, np.ndarray], np.ndarray] | None = None

    def __call__(self, point: Point, values: np.ndarray) -> Elements:
        return Elements(*self.elements({**point, self.variable.name: self.variable.shaped(values)}))

    @np.errstate(all="ignore")
    def transformed(self, point: Point, natural: np.ndarray) -> np.ndarray:
        """Not finite outside the support."""
        return natural if self.transform is None else self.transform(point, self.variable.shaped(natural)).ravel()

    def draw(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        assert self.draw_natural is not None
        return self.transformed(point, self.draw_natural(point, rng).ravel())


class GroupSlabPrior(NamedTuple):
    """`exact` is None if the prior is Normal. Otherwise `gaussian` gives only the factor and the log odds."""

    gaussian: GaussianPrior
    exact: ElementwisePrior | None


class GroupPriors(NamedTuple):
    """Those of `_kernels/groups.py`. The coefficients are (groups, edges)."""

    coefficients: np.ndarray
    slab: GroupSlabPrior
    deviation: GroupSlabPrior
    # Whether an edge is included, whether a group departs, and whether that drops the edge.
    indicators: list[str]
    rate: RatePrior

    @property
    def is_gaussian(self) -> bool:
        return self.slab.exact is None and self.deviation.exact is None


class HyperPrior(NamedTuple):
    """A slab's scale, a factor on it or an inclusion rate."""

    name: str
    # The log density with excluded slabs summed out, and any coefficients that depend on the hyperparameter.
    density: Function
    # The variables that it multiplies, and what each is multiplied by.
    scaled: list[ElementwiseVariable]
    factors: Function


@dataclass(frozen=True)
class Priors:
    """All of the sampler's variables, by the move that suits each."""

    coefficients: Function
    gaussian: list[GaussianPrior] = field(default_factory=list)
    others: list[ElementwisePrior] = field(default_factory=list)
    groups: GroupPriors | None = None
    hyper: list[HyperPrior] = field(default_factory=list)
    # The inclusion rates that are random, by indicator.
    rates: dict[str, Function] = field(default_factory=dict)
    # The variables that must move together.
    joint: tuple[JointPrior, Unknowns] | None = None

    @property
    def elementwise(self) -> list[ElementwiseVariable]:
        return [*(prior.variable for prior in self.gaussian), *(prior.variable for prior in self.others)]

    @property
    def slabs(self) -> dict[str, ElementwiseVariable]:
        """By indicator."""
        return {each.indicator: each for each in self.elementwise if each.indicator}
