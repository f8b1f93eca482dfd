"""A dense mass matrix for NUTS on the exact log Z, where couplings are strongly correlated. It changes only the speed.

Warm-up starts from Hessians, each of which costs one gradient an unknown. Then each window of draws gives the matrix
under which the draws and their gradients have the same covariance, as in nutpie's adaptation. For a Gaussian that is
exact with far fewer draws than a sample covariance needs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.blocking import RaveledVars
from pymc.step_methods.hmc.quadpotential import QuadPotential
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import ancestors

from ..claims import claimed_variables
from ..linearity import linear_inputs, varying_with
from ..terms import Term, parents_of, start_of

# With fewer unknowns PyMC's own NUTS is quick, and with more a dense matrix costs more than a gradient.
_UNKNOWNS = range(30, 801)
_TUNE = 400
# The warm-up draws after which the Hessian replaces the matrix, and those after which it is averaged in.
_FRESH_HESSIANS = (1, 2, 4, 7, 10, 15)
_AVERAGED_HESSIANS = (20, 25, 30, 35, 40)
_WINDOW_ENDS = (0.3, 0.55, 0.85)
# In standard deviations, by the present matrix.
_DIFFERENCE = 0.02
_MOST_WIDENING = 16.0
# A Gaussian's trajectory turns after a time of π. Steps of the upper size get there in 7, where the lower needs 15.
_WORTH_STRETCHING = (0.35, 0.49)
# With more hyperparameters than this, a posterior is seldom near a Gaussian.
_MOST_HYPERPARAMETERS = 4
_RECENT_DRAWS = 30
_JITTER_TRIES = 10
# The settings that the dense step takes. Any other in `nuts` is for another metric, or for nutpie.
_SETTINGS = (
    "target_accept",
    "max_treedepth",
    "early_max_treedepth",
    "Emax",
    "step_scale",
    "step_rand",
    "adapt_step_size",
    "gamma",
    "k",
    "t0",
)
_OWN_CHOICES = {"potential", "scaling", "is_cov", "init", "step", "n_init", "jitter_max_retries", "nuts_sampler_kwargs"}


def gather_nuts_settings(kwargs: dict[str, Any]) -> None:
    """Move settings such as `max_treedepth` into `nuts`. `pm.sample` takes them bare only if it makes the sole step."""
    if kwargs.get("nuts_sampler_kwargs") is not None:
        # PyMC 6 refuses `nuts` beside this.
        return
    settings = dict(kwargs.pop("nuts", None) or {})
    for name in filter(kwargs.__contains__, _SETTINGS):
        if name in settings:
            raise ValueError(f"`{name}` was given twice: give it either on its own or in `nuts`.")
        settings[name] = kwargs.pop(name)
    if settings:
        kwargs["nuts"] = settings


def use_dense_nuts(model: pm.Model, terms: Sequence[Term], kwargs: dict[str, Any]) -> None:
    """Add the step to the gathered arguments of `pm.sample`, if it will pay and they leave the choice open."""
    settings = kwargs.get("nuts", {})
    has_own_choice = any(kwargs.get(name) is not None for name in _OWN_CHOICES) or set(settings).difference(_SETTINGS)
    if has_own_choice or kwargs.get("nuts_sampler") not in (None, "pymc"):
        return
    unknowns = model.continuous_value_vars
    if not claimed_variables(model).keys().isdisjoint(unknowns):
        return
    if not _is_near_gaussian(model, terms) or sum(v.size for v in start_of(model, unknowns).values()) not in _UNKNOWNS:
        return
    point = model.initial_point(0)
    try:
        function = model.logp_dlogp_function(
            unknowns, ravel_inputs=True, initial_point=point, **(kwargs.get("compile_kwargs") or {})
        )
    except (NotImplementedError, NullTypeGradError):
        return
    function.trust_input = True
    function.set_extra_values(point)
    if kwargs.get("tune") is None:
        kwargs["tune"] = _TUNE
    kwargs.pop("nuts", None)
    potential = DenseMass(function, sum(point[value.name].size for value in unknowns), kwargs["tune"])
    kwargs["step"] = (JitteredNUTS if "target_accept" in settings else StretchedNUTS)(
        unknowns, model=model, potential=potential, logp_dlogp_func=function, initial_point=point, **settings
    )


def _is_near_gaussian(model: pm.Model, terms: Sequence[Term]) -> bool:
    """Whether the likelihood is log-concave in the unknowns, and their priors have few random parameters."""
    parents = parents_of(terms)
    if not parents or any(term.family.n_latent for term in terms):
        return False
    unknowns = model.continuous_value_vars
    blocks = [block for term in terms for block in term.blocks]
    if not set(linear_inputs(blocks, varying_with(blocks, parents))).issubset(unknowns):
        return False
    sources = set(ancestors([source for value in unknowns for source in model.values_to_rvs[value].owner.inputs]))
    hyperparameters = start_of(model, [model.rvs_to_values[rv] for rv in model.free_RVs if rv in sources]).values()
    are_continuous = all(value.dtype.kind == "f" for value in hyperparameters)
    return are_continuous and sum(value.size for value in hyperparameters) <= _MOST_HYPERPARAMETERS


class JitteredNUTS(pm.NUTS):
    """Starts each chain within ±1 of its initial point, as `pm.sample` does only for a step of its own making."""

    def astep(self, q0: RaveledVars) -> tuple[RaveledVars, list[dict[str, Any]]]:
        for _ in range(0 if self.iter_count else _JITTER_TRIES):
            start = (q0.data + self.rng.uniform(-1, 1, q0.data.shape)).astype(q0.data.dtype)
            if all(np.isfinite(part).all() for part in self._logp_dlogp_func([start])):
                return super().astep(RaveledVars(start, q0.point_map_info))
        return super().astep(q0)


class StretchedNUTS(JitteredNUTS):
    """After warm-up it lengthens its steps a little, if that halves each tree. A hard posterior's are too short."""

    _duration = 0.0

    def astep(self, q0: RaveledVars) -> tuple[RaveledVars, list[dict[str, Any]]]:
        q, [stats] = super().astep(q0)
        weight = max(1 / self.iter_count, 1 / _RECENT_DRAWS)
        self._duration += weight * (stats["tree_size"] * self.step_size - self._duration)
        return q, [stats]

    def stop_tuning(self) -> None:
        least, enough = _WORTH_STRETCHING
        step_size = self.step_adapt.current(False)
        # Trajectories that last over twice a Gaussian's are the sign of a funnel, where longer steps would diverge.
        if self.tune and least < step_size < enough and self._duration < 2 * np.pi:
            self.potential.widen(enough / step_size)
        super().stop_tuning()


class DenseMass(QuadPotential):
    """The inverse of the mass matrix is ``factor @ factor.T``: an estimate of the posterior's covariance."""

    def __init__(self, function: Callable, size: int, tune: int) -> None:
        super().__init__(rng=None)
        self.dtype = pytensor.config.floatX
        self._function = function
        self._size = size
        self._window_ends = [round(share * tune) for share in _WINDOW_ENDS]
        self.reset()

    def reset(self) -> None:
        self._count = 0
        self._window: list[tuple[np.ndarray, np.ndarray]] = []
        self._factor = np.eye(self._size)
        self._rescale(np.eye(self._size))

    def velocity(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.dot(self._covariance, x, out=out)

    def energy(self, x: np.ndarray, velocity: np.ndarray | None = None) -> float:
        return 0.5 * x @ (self.velocity(x) if velocity is None else velocity)

    def velocity_energy(self, x: np.ndarray, v_out: np.ndarray) -> float:
        return self.energy(x, self.velocity(x, v_out))

    def random(self) -> np.ndarray:
        return (self.rng.standard_normal(self._size) @ self._whitener).astype(self.dtype)

    def update(self, sample: np.ndarray, grad: np.ndarray, tune: bool) -> None:
        if not tune:
            return
        self._count += 1
        if self._count > self._window_ends[-1]:
            return
        if self._count in (*_FRESH_HESSIANS, *_AVERAGED_HESSIANS):
            self._follow_hessian(sample, grad)
        elif self._count > _AVERAGED_HESSIANS[-1]:
            self._window.append((sample.copy(), grad.copy()))
            if self._count in self._window_ends and len(self._window) > 1:
                self._follow_window()

    def widen(self, ratio: float) -> None:
        self._rescale(ratio * np.eye(self._size))

    def _follow_hessian(self, sample: np.ndarray, grad: np.ndarray) -> None:
        nearby = (sample + _DIFFERENCE * self._factor.T).astype(self.dtype)
        changes = np.array([grad - self._function([position])[1] for position in nearby])
        hessian = changes @ self._factor / _DIFFERENCE
        if not np.isfinite(hessian).all():
            return
        weight = 1 / (1 + sum(count <= self._count for count in _AVERAGED_HESSIANS))
        precision = weight * (hessian + hessian.T) / 2 + (1 - weight) * np.eye(self._size)
        self._rescale(_matrix_function(precision, lambda values: np.abs(values).clip(1 / _MOST_WIDENING) ** -0.5))

    def _follow_window(self) -> None:
        """The geometric mean of the draws' covariance and the gradients' precision, each shrunk to the old matrix."""
        draws, gradients = map(np.array, zip(*self._window, strict=True))
        prior_draws = 5 + self._size / 4
        of_draws, of_gradients = (
            (len(rows) * np.cov(rows, rowvar=False) + prior_draws * np.eye(self._size)) / (len(rows) + prior_draws)
            for rows in (draws @ self._whitener.T, gradients @ self._factor)
        )
        root = _matrix_function(of_gradients, np.sqrt)
        self._rescale(np.linalg.solve(root, _matrix_function(root @ of_draws @ root, lambda values: values**0.25)))

    def _rescale(self, change: np.ndarray) -> None:
        self._factor = self._factor @ change
        self._whitener = np.linalg.inv(self._factor)
        self._covariance = (self._factor @ self._factor.T).astype(self.dtype)


def _matrix_function(symmetric: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    values, vectors = np.linalg.eigh(symmetric)
    return vectors * function(values) @ vectors.T
