"""A proximal Langevin step on persistent chains, for many parameters. It is approximate.

Let φ be the coefficients, F the Fisher information in them, and A = F / h for a step size h. Each step

1. advances the chains and takes g, the data's statistics less the chains', as in Younes' algorithm;
2. adds Gaussian noise to g, so that with the chains' own noise its covariance is A − F;
3. moves the unknowns by Hamiltonian Monte Carlo under prior × exp(g·δ − δ·A·δ / 2), δ being the change in φ.

If log Z were quadratic this would be a Gibbs sampler with g as an auxiliary variable, exact for any h and any
prior. The error comes only from the change of F across the posterior, which h scales down, and from slow
chains.
"""

import math
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import check_count
from ..._base.memory import check_memory
from ..compiled import Point, PointFunction
from ..terms import Rows, Term
from .ensemble import Ensembles
from .find_mode import find_mode
from .geometry import Factor, Metric, Prior, Probe, probe
from .hamiltonian import Hamiltonian, Position
from .linear import LinearMap, linear_maps
from .mixing import FAR_TOO_FLAT, Noise, Tamer
from .parameter_step import ParameterStep, check_start

# Warm-up windows double from this many steps. Each measures the curvature a few times, evenly spread.
_FIRST_WINDOW = 32
_LOOKS = 8
# However short `tune` is, warm-up takes this many windows, and up to that many while the curvature still
# changes.
_LEAST_WINDOWS = 3
_PATIENT_WINDOWS = 5
_PAIRS_A_COEFFICIENT = 10
_FEW_PAIRS = 320
_AMPLE_PAIRS = 4000
_MANY_PAIRS = 20_000
_WANTED_MEMORY = 0.1
# A slow posterior gets up to this many times the steps a draw, while a draw lasts less than this long.
_MAX_THINNING = 8
_SECONDS_A_DRAW = 0.04
# Up to this many unknowns, the metric follows the hyperparameters at every draw.
_QUICK_TO_FACTORISE = 400
_DRAWS_BETWEEN_SCOUTS = 100
_SCOUT_STEPS = 25


class Langevin(ParameterStep):
    name = "langevin"
    stats_dtypes_shapes: ClassVar[dict] = {
        "langevin_accept": (np.float64, []),
        "langevin_steps": (np.int64, []),
        "langevin_sweeps": (np.int64, []),
        "langevin_autocorrelation": (np.float64, []),
        "langevin_disagreement": (np.float64, []),
        "langevin_curvature": (np.float64, []),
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
        step_size: float = 0.25,
        target_accept: float = 0.8,
    ) -> None:
        super().__init__(vars, point)
        if not (isinstance(step_size, numbers.Real) and 0 < step_size <= 0.5):
            raise ValueError(f"`step_size` must be above 0 and at most 0.5, not {step_size!r}.")
        self.step_size: float = float(step_size)
        self.target_accept: float = target_accept
        self.sweeps: int | None = None if sweeps is None else check_count("sweeps", sweeps)
        self.steps: int | None = None if steps is None else check_count("steps", steps)
        self.rows: list[Rows] = [term.rows for term in terms]
        coefficients, maps = linear_maps(terms, self.vars, point)
        self.maps: list[LinearMap] = maps
        size = self.maps[0].matrix.shape[1]
        n_bytes = 28.0 * (size**2 + self.unknowns.size**2)
        check_memory(n_bytes, "The Langevin step's matrices", "Use fewer parameters.")
        self.prior: Prior = Prior(self._compile(model, coefficients, compile_kwargs), size)

    def _compile(self, model: pm.Model, coefficients: TensorVariable, options: dict | None) -> PointFunction:
        vector, (logp, coefficients) = self._of_vector([self._remaining_logp(model), coefficients])
        score = pt.vector(dtype="float64")
        try:
            gradient = pt.grad(rewrite_pregrad(logp + (score * coefficients).sum()), vector)
        except (NotImplementedError, NullTypeGradError) as error:
            raise ValueError(
                "The Langevin step needs the gradient of the priors and of the couplings, and PyTensor has "
                f'none ({error}). With few parameters, use method="exchange".'
            ) from error
        return PointFunction(model, [vector, score], [logp, coefficients, gradient], options)

    def start(self) -> "LangevinChain":
        return LangevinChain(self)


class LangevinChain:
    _noise: Noise

    def __init__(self, step: Langevin) -> None:
        self._settings = step
        self._prior = step.prior
        self._rng = step.rng
        self._chains = Ensembles(step.rows, step.maps, step.rng)
        self._chains.sweeps = step.sweeps or self._chains.sweeps
        self._hamiltonian = Hamiltonian(step.prior, step.target_accept, step.rng)
        self._steps = step.steps or math.ceil(1 / step.step_size)
        self._is_started = self._is_frozen = self._has_moved = False
        self._windows_done = self._window_steps = self._draws = 0
        self._probes: list[Probe] = []
        self._tuning_draws: list[np.ndarray] = []
        self._disagreement = 0.0
        self._tamer = Tamer()

    def draw(self, unknowns: np.ndarray, point: Point, tune: bool) -> tuple[np.ndarray, dict[str, Any]]:
        self._prior.function.condition_on(point)
        self._chains.condition_on(point)
        self._position = Position(unknowns, self._prior(unknowns)[1])
        if not self._is_started:
            self._start()
        if not tune and not self._is_frozen:
            self._finish_tuning()
        self._follow_hyperparameters()
        acceptances = [self._step(tune) for _ in range(self._steps)]
        if tune:
            self._tuning_draws.append(self._position.unknowns.astype(np.float32))
        else:
            self._scout()
        return self._position.unknowns, {
            "langevin_accept": float(np.mean(acceptances)),
            "langevin_steps": self._steps,
            "langevin_sweeps": self._chains.sweeps,
            "langevin_autocorrelation": self._noise.autocorrelation(margin=2.5),
            "langevin_disagreement": self._disagreement,
            "langevin_tamed": self._tamer.share,
            "langevin_curvature": self._noise.curvature(),
        }

    def _step(self, tune: bool) -> float:
        gradient, noise = self._chains.advance(self._position.coefficients)
        self._noise.add(noise)
        score = self._tamer(gradient, self._precision) + self._added_noise()
        self._position, acceptance = self._hamiltonian.move(self._position, score, self._precision, self._metric.factor)
        if tune:
            self._hamiltonian.adapt(acceptance)
            self._learn()
        return acceptance

    def _added_noise(self) -> np.ndarray:
        """Its covariance is A less F and the chains' noise. The floor under F is part of A alone."""
        taken = 1 + self._chains.noise
        root = self._chains.floor_root
        share = max(1 - self._settings.step_size * taken, 0)
        main = self._precision.times(self._rng.standard_normal(root.shape[0]))
        return math.sqrt(share) * main + math.sqrt(taken) * (root @ self._rng.standard_normal(root.shape[1]))

    def _start(self) -> None:
        unknowns = self._position.unknowns
        logp, coefficients, _ = self._prior(unknowns)
        check_start(logp, coefficients)
        # Zero weights are a saddle of an RBM, and a spike of a hierarchical prior.
        jittered = unknowns + 0.01 * self._rng.standard_normal(len(unknowns))
        unknowns = jittered if np.isfinite(self._prior(jittered)[0]) else unknowns
        self._position, self._information, last = find_mode(unknowns, self._prior, self._chains)
        self._probes = [last]
        self._is_started = True
        self._rebuild()
        while not self._windows_done:
            self._step(tune=True)

    def _learn(self) -> None:
        self._window_steps += 1
        length = _FIRST_WINDOW << self._windows_done
        if self._window_steps % (length // _LOOKS):
            return
        unknowns, coefficients = self._position
        # With few chains, as on one large lattice, each pair costs a round of sweeps.
        least = np.clip(64 * self._chains.n_pairs, _FEW_PAIRS, _AMPLE_PAIRS)
        wanted = np.clip(_PAIRS_A_COEFFICIENT * len(coefficients), least, max(_MANY_PAIRS, 4 * len(coefficients)))
        self._measured += self._chains.measure(coefficients, int(wanted) // _LOOKS)[0]
        self._probes.append(probe(self._prior, unknowns, self._metric.widths, self._probes[-1]))
        if self._window_steps == length:
            self._end_window()

    def _end_window(self) -> None:
        self._measured /= _LOOKS
        old, new = (
            self._noise.along_directions(each + self._chains.floor) for each in (self._information, self._measured)
        )
        # Earlier windows make the estimate more precise, unless they were measured somewhere else.
        self._has_moved = has_moved = np.abs(np.log((new + 1e-30) / (old + 1e-30))).max() > math.log(3)
        kept = np.float32(0 if has_moved else min(0.6, 0.2 * (1 + self._windows_done)))
        self._information = kept * self._information + (1 - kept) * self._measured
        self._probes = self._probes[-_LOOKS * (1 if has_moved or self._windows_done < 2 else 2) :]
        self._tune_sweeps()
        self._rebuild()
        self._windows_done = self._windows_done + 1
        self._window_steps = 0

    def _rebuild(self) -> None:
        precision = (self._information + self._chains.floor) / np.float32(self._settings.step_size)
        self._precision = Factor(precision)
        self._metric = Metric(precision, self._probes)
        self._measured = np.zeros_like(self._information)
        self._centre = self._position.unknowns
        self._widths = self._metric.widths
        noise = np.float32(self._chains.noise)
        self._noise = Noise(precision * (noise * self._settings.step_size), self._chains.floor * noise, self._rng)
        self._hamiltonian.restart_adaptation()

    def _tune_sweeps(self) -> None:
        """Aim the chains' memory, which falls geometrically with the sweeps, at a small value."""
        chains = self._chains
        memory = self._noise.autocorrelation(margin=1)
        if self._settings.sweeps:
            return
        factor = math.log(_WANTED_MEMORY) / math.log(np.clip(memory, 0.02, 0.9))
        # A short window cannot show that the chains are quick, only that they are slow.
        factor = max(factor, 1.0 if self._window_steps < 4 * _FIRST_WINDOW else 0.7)
        wanted = max(2, round(chains.sweeps * factor))
        if wanted > 2 * chains.sweep_limit:
            changed = [part.try_cluster_moves(self._position.coefficients) for part in chains.parts]
            wanted = 4 if any(changed) else wanted
        chains.sweeps = min(wanted, chains.sweep_limit)

    def _finish_tuning(self) -> None:
        while self._window_steps < _FIRST_WINDOW or self._windows_done < (
            _PATIENT_WINDOWS if self._has_moved or self._noise.curvature() < FAR_TOO_FLAT else _LEAST_WINDOWS
        ):
            self._step(tune=True)
        if self._settings.steps is None:
            leapfrog_seconds = 1e-4 + 1e-9 * len(self._information) ** 2
            seconds = self._steps * (self._chains.step_seconds + self._hamiltonian.n_steps * leapfrog_seconds)
            limit = int(np.clip(_SECONDS_A_DRAW / seconds, 2, _MAX_THINNING))
            self._steps *= _thinning(np.array(self._tuning_draws[len(self._tuning_draws) // 3 :]), limit)
        self._noise.restart()
        self._tamer.restart()
        self._tuning_draws = []
        self._is_frozen = True

    def _follow_hyperparameters(self) -> None:
        """The metric may depend on the other variables, which stand still in this step, but not on the unknowns."""
        is_cheap = len(self._centre) <= _QUICK_TO_FACTORISE
        if self._prior.function.has_others and self._metric.is_prior_diagonal and is_cheap:
            self._metric.use_prior(self._prior.differences(self._centre, self._widths)[1] / self._widths)

    def _scout(self) -> None:
        """Chains that all sit in one mode look well mixed. Fresh ones from opposite ends show any other."""
        self._draws += 1
        if self._draws % _DRAWS_BETWEEN_SCOUTS == 10:
            sweeps = _SCOUT_STEPS * max(self._chains.sweeps, 8)
            self._disagreement = self._noise.surprise(self._chains.disagreement(self._position.coefficients, sweeps))


def _thinning(draws: np.ndarray, limit: int) -> int:
    """How many of these draws apart the slowest unknown is about half forgotten."""
    if len(draws) < 50:
        return 1
    centred = draws - draws.mean(axis=0)
    variance = (centred**2).mean(axis=0) + 1e-30
    margin = math.sqrt(math.log(1 + draws.shape[1]) / len(draws))
    for lag in range(1, limit):
        if ((centred[lag:] * centred[:-lag]).mean(axis=0) / variance).max() < 0.42 + margin:
            return lag
    return limit
