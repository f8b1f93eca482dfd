"""The Langevin sampler as a PyMC step."""

import numbers
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pymc as pm
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import check_count
from ..._mcmc.langevin.any_difference import LEAST_TUNING_DRAWS
from ..._mcmc.langevin.information import check_size
from ..._mcmc.langevin.sampler import STATISTICS, LangevinSampler
from ..._mcmc.langevin.settings import LangevinSettings
from ..._results import groups, layout
from ..arguments import present_shape
from ..compiled import Point
from ..rates import rate_of
from ..terms import Term
from .parameter_step import ParameterStep
from .priors import PriorCompiler
from .report import logger
from .structure import ModelStructure

DEFAULTS = LangevinSettings()
# The time that the draws will take is logged after this many, if it is longer than that.
_TIMED_DRAWS = 3
_NOTABLE_SECONDS = 20


class Langevin(ParameterStep):
    """Under selection it adds variables for its arrays of statistics to `model`, the private copy."""

    name = "langevin"
    stats_dtypes_shapes: ClassVar[dict] = {name: (dtype, []) for name, dtype in STATISTICS.items()}

    def __init__(
        self,
        vars: Sequence[TensorVariable],
        *,
        model: pm.Model,
        terms: Sequence[Term],
        point: Point,
        compile_kwargs: dict | None = None,
        sweeps: int | None = None,
        steps: int | None = None,
        step_size: float | None = None,
        target_accept: float = 0.8,
        announced_draws: int = 0,
    ) -> None:
        super().__init__(vars)
        if step_size is not None and not (isinstance(step_size, numbers.Real) and 0 < step_size <= 0.5):
            raise ValueError(f"`step_size` must be above 0 and at most 0.5, not {step_size!r}.")
        self.settings = replace(
            DEFAULTS,
            sweeps=None if sweeps is None else check_count("sweeps", sweeps),
            steps=None if steps is None else check_count("steps", steps),
            step_size=None if step_size is None else float(step_size),
            target_accept=target_accept,
        )
        self.announced_draws = announced_draws
        self.rows = [term.rows for term in terms]
        structure = ModelStructure(terms)
        self.maps = structure.linear.maps()
        check_size(self.maps, self.settings)
        compiler = PriorCompiler(structure, model, compile_kwargs)
        self.priors = compiler.compile()
        self.vars += compiler.served
        for name in self.priors.slabs:
            self._add_output(model, layout.log_odds_name(name), model[name])
            for output in layout.log_prior_names(name) if name in self.priors.rates else ():
                self._add_output(model, output, model[name] if rate_of(model[name]).ndim else None)
        if self.priors.groups:
            self.least_tuning_draws = LEAST_TUNING_DRAWS
            self._add_output(model, layout.ANY_DIFFERENCE, None)
            for name in (groups.IN_GROUP, groups.IN_ANY, groups.UNEQUAL) if self.priors.groups.is_gaussian else ():
                for output in (layout.log_odds_name(name), *layout.log_prior_names(name)):
                    self._add_output(model, output, model[name])

    def _add_output(self, model: pm.Model, name: str, like: TensorVariable | None) -> None:
        """With the shape and the dimensions of another variable, or as a scalar."""
        shape, dims = ((), None) if like is None else (present_shape(like), model.named_vars_to_dims.get(like.name))
        # Its density bears on nothing, but NUTS refuses a model in which it does not depend on the value.
        placeholder = pm.Normal.dist(0, 1e9, shape=shape, dtype="float32")
        rv = model.register_rv(placeholder, name, dims=dims)
        self.vars.append(model.rvs_to_values[rv])
        self.outputs.append(rv.name)

    def start(self) -> LangevinSampler:
        self._draws = 0
        return LangevinSampler(self.rows, self.maps, self.priors, self.settings, self.rng)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        point, [stats] = super().step(point)
        self._draws += not self.tune
        # The first draw also finishes the warm-up.
        if self._draws == 1:
            self._began = time.perf_counter()
        elif self._draws == 1 + _TIMED_DRAWS:
            self._announce((time.perf_counter() - self._began) / _TIMED_DRAWS, stats["langevin_steps"])
        return point, [stats]

    def _announce(self, seconds_per_draw: float, steps: int) -> None:
        if (seconds := seconds_per_draw * self.announced_draws) > _NOTABLE_SECONDS:
            length = f"{seconds / 60:,.0f} minutes" if seconds > 120 else f"{seconds:.0f} seconds"
            logger.info(
                f"Warm-up is over. At {steps} Langevin steps per draw, this chain's {self.announced_draws:,} draws "
                f"will take about {length}."
            )
