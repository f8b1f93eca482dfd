"""The step methods themselves."""

import logging
from typing import Any

import numpy as np
import pymc as pm
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state

from ..._base.checks import check_choice, check_count
from ..._families import ClusterMoves
from ..._samplers import CHAIN_METHODS
from ..._simulation.moving import MovingSampler, Outcome
from ..compiled import Point
from ..variables import field_of
from .conditional import Conditional, ConditionalTarget
from .coupled import SWEEPS_BESIDE_OTHER_STEPS, CoupledSweeps, sweeps_for
from .single import SingleVariableStep
from .sitewise import SiteBySite

_log = logging.getLogger("pymc")

_STATISTICS = {
    "energy": np.float64,
    "magnetization": np.float64,
    "flip_rate": np.float64,
    "symmetric": bool,
    "method": np.int8,
    "swap_rate": np.float64,
    "round_trips": np.float64,
    "tries_clusters": bool,
}


@dataclass_state
class FieldGibbsState(StepMethodState):
    tune: bool
    history: dict[int, dict[str, Any]]


class FieldGibbs(SingleVariableStep):
    _state_class = FieldGibbsState
    history: dict[int, dict[str, Any]]

    def __init__(
        self,
        vars: Any = None,
        *,
        sweeps: int | None = None,
        method: str = "auto",
        model: pm.Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = False,
    ) -> None:
        self._set_up(vars, model, compile_kwargs, rng, {**_STATISTICS, f"{self.name}_sweeps": np.int64})
        self.sweeps = 1 if sweeps is None else check_count("sweeps", sweeps)
        self.method = check_choice("method", method, ("auto", *CHAIN_METHODS, "exact"))
        self._analyse(self._model.initial_point(0) if initial_point is None else initial_point)
        self._has_said_slow = False
        coupled = self._coupled_sweeps
        if self._conditional.coupled and not coupled:
            self._say_slow("has observations that may each depend on most of its sites")
        elif sweeps is None and coupled:
            self.sweeps = coupled.default_sweeps
        elif sweeps is None and self._conditional.parameters_move:
            self.sweeps = SWEEPS_BESIDE_OTHER_STEPS

    @classmethod
    def competence(cls, var: Any, has_grad: bool) -> Competence:
        field = field_of(var)
        is_served = field is not None and field.family.name == cls._family_name
        return Competence.IDEAL if is_served else Competence.INCOMPATIBLE

    def set_rng(self, rng: Any) -> None:
        super().set_rng(rng)
        self.history = {}

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Sweep the field, given the rest of the point."""
        value = np.asarray(point[self._value.name])
        if value.shape != self._conditional.shape or self._conditional.children.is_outdated():
            self._analyse(point)
        conditional = self._conditional
        space = conditional.family.space
        if not self.history and not np.isin(value, space.values).all():
            allowed = " or ".join(map(str, space.values))
            raise ValueError(f"The starting values of {self._value.name!r} must all be {allowed}.")
        before = space.to_states(value.ravel())
        states = conditional.template.copy()
        states.ravel()[conditional.cells] = before
        target = conditional.target(point)
        if target.remainder is None:
            outcomes = self._by_kernel(target, states)
        else:
            point = dict(point)
            method = self._with_remainder(target, states, point)
            outcomes = [Outcome(exponents, method) for exponents in target.exponents(states)]
        after = states.ravel()[conditional.cells]
        moved = space.to_values(after, self._value.dtype).reshape(value.shape)
        return {**point, self._value.name: moved}, [self._report(target, outcomes, states, before, after)]

    def _say_slow(self, cause: str) -> None:
        if not self._has_said_slow:
            _log.info(f"A child of {self._value.name!r} {cause}, so they are drawn one by one: exact, but far slower.")
        self._has_said_slow = True

    def _analyse(self, point: Point) -> None:
        self._conditional = Conditional(
            self._model, self._value, point, self.method == "tempering", self._compile_kwargs
        )
        self._sampler = MovingSampler(self.method, self._conditional.may_temper)
        self._coupled_sweeps: CoupledSweeps | None = sweeps_for(self._conditional, self._model, self._compile_kwargs)
        self.history = {}

    def _by_kernel(self, target: ConditionalTarget, states: np.ndarray) -> list[Outcome]:
        outcomes = []
        for number, (rows, density) in enumerate(target.groups):
            state = self.history.setdefault(number, {})
            if not isinstance(rows, slice):
                # Such groups may have other members at the next step, so they remember nothing.
                state = {"method": "gibbs" if self.method == "auto" else self.method}
            own = states[rows]
            outcomes.append(self._sampler.step(state, own, density, self.sweeps, self.tune, self.rng))
            states[rows] = own
        return outcomes

    def _with_remainder(self, target: ConditionalTarget, states: np.ndarray, point: Point) -> int:
        """Move the states, and any slabs in the point. Returns the method's code."""
        state = self.history.setdefault(0, {})
        coupled = self._coupled_sweeps if target.remainder is self._conditional.coupled else None
        if coupled and coupled.run(state, target, states, point, self.sweeps, self.rng):
            return coupled.method
        self._say_slow("has an invalid parameter for some values of its sites")
        SiteBySite(self._conditional).run(state, target, states, point, self.sweeps, self.rng)
        return SiteBySite.method

    def _report(
        self,
        target: ConditionalTarget,
        outcomes: list[Outcome],
        states: np.ndarray,
        before: np.ndarray,
        after: np.ndarray,
    ) -> dict[str, Any]:
        family = self._conditional.family
        pairs = zip(outcomes, target.groups, strict=True)
        exponent = sum((outcome.exponents + group.density.offset).sum() for outcome, group in pairs)
        if target.extra is not None:
            exponent -= family.field_terms(target.extra, states).sum()
        values = (
            -exponent,
            family.magnetization(family.order_totals(after[None])[0], len(after)),
            np.count_nonzero(after != before) / len(after),
            target.is_symmetric,
            *max(outcomes, key=lambda outcome: outcome.method)[1:],
            isinstance(family, ClusterMoves),
            self.sweeps,
        )
        return dict(zip(self.stats_dtypes[0], values, strict=True))


class IsingGibbs(FieldGibbs):
    r"""Gibbs sweeps of an :class:`Ising` variable, or of its missing cells. `pymc.sample` assigns it by default.

    .. math:: p(x_k = +1 \mid \text{rest}) = \sigma\Big(2 b_k + 2 \sum_l J_{kl} x_l + \ell_k\Big)

    Here :math:`\ell_k` is the log likelihood ratio from the variable's children, that is, from the variables and
    potentials that depend on it. If their log density is a sum over sites, sweeps run at the speed of `simulate`.
    Otherwise `method` has no effect: a Normal child with a linear mean is folded into the couplings, and a logistic
    or Poisson regression is expanded to such a form for proposals. If each
    observation depends on only a few sites, those that share no observation are updated together. In any other case,
    sites are updated one by one. All of these methods are exact.

    For a variable ``x`` the sampler stats are ``x_energy`` (without the children), ``x_magnetization``,
    ``x_flip_rate``, ``x_symmetric``, ``x_method`` (0 Gibbs, 1 cluster, 2 tempering, 3 site by site, 4 folded,
    5 coloured, 6 exact, 7 expanded), ``x_swap_rate`` and ``x_round_trips``. For the advice of `diagnose` there are also
    ``x_tries_clusters`` and ``x_ising_gibbs_sweeps``.

    Parameters
    ----------
    vars
        The variables to sample: by default, all that this step can sample.
    sweeps
        The number of sweeps per draw. By default 1, or up to 10 if the field depends on other unknowns and its sweeps
        are cheap.
    method
        ``"gibbs"``, ``"cluster"``, ``"tempering"``, ``"exact"``, or ``"auto"``. That takes exact draws of the whole
        field on a thin graph, such as a chain or a tree, unless Gibbs sweeps are far cheaper and mix well. Otherwise it
        chooses by pilot runs during tuning.
    model, initial_point, compile_kwargs, rng, blocked
        As for PyMC's own steps.

    Examples
    --------
    >>> pm.sample(ising_gibbs={"sweeps": 10})  # doctest: +SKIP
    """

    name = "ising_gibbs"
    _family_name = "Ising"


class RBMGibbs(FieldGibbs):
    """Block Gibbs sweeps of an :class:`RBM` variable, or of its missing cells. `pymc.sample` assigns it by default.

    A sweep draws the hidden layer given the visible one, then the reverse. Arguments and stats are those of
    :class:`IsingGibbs`, and the energy is that of both layers.
    """

    name = "rbm_gibbs"
    _family_name = "RBM"


STEP_METHODS.extend([IsingGibbs, RBMGibbs])
