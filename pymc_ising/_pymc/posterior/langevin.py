"""The Langevin step's place in `pm.sample`. The algorithm is in `kernel.py`, and its warm-up in `adaptation.py`."""

import numbers
import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import check_count
from ..._results import groups, layout
from ..arguments import present_shape
from ..compiled import Point
from ..rates import rate_of
from ..terms import Rows, Term
from .adaptation import Adaptation, FixedSettings
from .any_difference import LEAST_TUNING_DRAWS
from .chains import Ensembles
from .information import check_size, is_dense
from .kernel import LangevinKernel
from .linear import LinearMap
from .moves import Moves
from .parameter_step import ParameterStep
from .priors import Priors
from .report import logger
from .structure import ModelStructure

_DRAWS_BETWEEN_SCOUTS = 100
_SCOUT_STEPS = 25
# The time that the draws will take is logged after this many, if it is longer than that.
_TIMED_DRAWS = 3
_NOTABLE_SECONDS = 20


class Langevin(ParameterStep):
    """Under selection it adds variables for its arrays of statistics to `model`, the private copy."""

    name = "langevin"
    stats_dtypes_shapes: ClassVar[dict] = {
        "langevin_accept": (np.float64, []),
        "langevin_steps": (np.int64, []),
        "langevin_step_size": (np.float64, []),
        "langevin_sweeps": (np.int64, []),
        "langevin_autocorrelation": (np.float64, []),
        "langevin_disagreement": (np.float64, []),
        "langevin_curvature": (np.float64, []),
        "langevin_dispersion": (np.float64, []),
        "langevin_tamed": (np.float64, []),
    }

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
        super().__init__(vars, point)
        if step_size is not None and not (isinstance(step_size, numbers.Real) and 0 < step_size <= 0.5):
            raise ValueError(f"`step_size` must be above 0 and at most 0.5, not {step_size!r}.")
        self.settings = FixedSettings(
            None if sweeps is None else check_count("sweeps", sweeps),
            None if steps is None else check_count("steps", steps),
            None if step_size is None else float(step_size),
        )
        self.target_accept: float = target_accept
        self.announced_draws: int = announced_draws
        self.rows: list[Rows] = [term.rows for term in terms]
        structure = ModelStructure(terms)
        self.maps: list[LinearMap] = structure.linear.maps()
        check_size(self.maps)
        self.priors: Priors = Priors(structure, model, compile_kwargs)
        self.vars += [prior.value for prior in self.priors.hyper if prior.is_served]
        for slab in self.priors.slabs:
            name = slab.indicator_name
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

    def start(self) -> "LangevinChain":
        return LangevinChain(self)


class LangevinChain:
    _kernel: LangevinKernel

    def __init__(self, step: Langevin) -> None:
        self._step = step
        # Only a whole matrix can describe the noise of smoothed statistics well enough.
        self._chains = Ensembles(step.rows, step.maps, is_dense(step.maps[0].n_coefficients), step.rng)
        self._is_field = ~np.any([each.enters_couplings for each in step.maps], axis=0)
        self._moves = Moves(step.priors, self._is_field, step.target_accept, step.rng)
        self._adaptation: Adaptation | None = None
        self._steps = 0
        self._draws = 0
        self._disagreement = 0.0

    def draw(self, point: Point, tune: bool) -> tuple[Point, dict[str, Any]]:
        self._chains.condition_on(point)
        if self._draws or self._adaptation:
            self._moves.condition_on(point)
        else:
            self._kernel = LangevinKernel(self._chains, self._moves, self._moves.start(point), self._step.rng)
            self._adaptation = Adaptation(self._kernel, self._is_field, self._step.settings, self._step.rng)
        kernel = self._kernel
        if self._adaptation and tune:
            self._steps = self._adaptation.tuning_steps
            acceptances = [self._adaptation.step() for _ in range(self._steps)]
        else:
            if self._adaptation:
                self._steps = self._adaptation.finish()
                self._adaptation = None
                self._moves.finish_draw(kernel.coefficients, True)
                self._began = time.perf_counter()
            acceptances = [kernel.step(tune=False) for _ in range(self._steps)]
            self._draws += 1
            self._announce()
            self._scout()
        return self._moves.finish_draw(kernel.coefficients, tune), {
            "langevin_accept": float(np.mean(acceptances)),
            "langevin_steps": self._steps,
            "langevin_step_size": kernel.step_size,
            "langevin_sweeps": self._chains.sweeps,
            "langevin_autocorrelation": kernel.monitor.autocorrelation(margin=2.5),
            "langevin_disagreement": self._disagreement,
            "langevin_curvature": kernel.monitor.curvature(),
            "langevin_dispersion": kernel.monitor.dispersion(),
            "langevin_tamed": kernel.tamer.share,
        }

    def _announce(self) -> None:
        if self._draws == _TIMED_DRAWS:
            seconds = (time.perf_counter() - self._began) / _TIMED_DRAWS * self._step.announced_draws
            if seconds > _NOTABLE_SECONDS:
                length = f"{seconds / 60:,.0f} minutes" if seconds > 120 else f"{seconds:.0f} seconds"
                logger.info(
                    f"Warm-up is over. At {self._steps} Langevin steps a draw, this chain's "
                    f"{self._step.announced_draws:,} draws will take about {length}."
                )

    def _scout(self) -> None:
        """Chains that all sit in one mode look well mixed. Fresh ones from opposite ends show any other."""
        if self._draws % _DRAWS_BETWEEN_SCOUTS == 10:
            sweeps = _SCOUT_STEPS * max(self._chains.sweeps, 8)
            difference = self._chains.disagreement(self._kernel.coefficients, sweeps)
            self._disagreement = self._kernel.monitor.surprise(difference)
