"""One step of the sampler. It is approximate: `docs/langevin.md` says how, and what bounds the error.

Let φ be the coefficients, F the Fisher information in them, and A = F / h for a step size h. Each step

1. advances the chains and takes g, the data's statistics less the chains' (Younes 1989);
2. draws a score from Normal(g, A − F), of whose noise the chains have given a part (see `noise.py`);
3. makes moves that leave prior × exp(score·δ − δ·A·δ / 2) invariant, δ being the change in φ.

If log Z were quadratic this would be a Gibbs sampler with the score as an auxiliary variable, exact for any h and any
prior, point masses included (compare Titsias and Papaspiliopoulos 2018). Step 2 may be overrelaxed (Adler 1981), which
keeps that true, and lessens the error where log Z is not quadratic (compare Leimkuhler and Matthews 2013).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .metric import Metric
from .settings import LangevinSettings
from .surrogate import Surrogate


class Statistics(NamedTuple):
    """The log-likelihood's gradient is the data's statistics less their mean under the model, which is estimated."""

    observed: np.ndarray
    expected: np.ndarray
    # An independent copy of the estimate's noise.
    noise: np.ndarray

    @property
    def gradient(self) -> np.ndarray:
        return self.observed - self.expected


GradientEstimator = Callable[[np.ndarray], Statistics]
# Moves a surrogate's coefficients so that the prior times the surrogate is invariant. Returns its acceptance rate.
PriorMove = Callable[[Surrogate], float]

# The usual gradient follows the last thirty or so.
_FORGETTING = 0.03


class LangevinState(NamedTuple):
    """Gradients are in the metric's working basis."""

    coefficients: np.ndarray
    # A prior at odds with the data keeps it away from zero.
    usual_gradient: np.ndarray
    # For overrelaxation: the last surrogate's slope at the coefficients, and the data's statistics in it.
    last: tuple[np.ndarray, np.ndarray] | None = None


class StepInfo(NamedTuple):
    acceptance: float
    gradient: np.ndarray
    noise: np.ndarray
    # How far the gradient was from the usual one, in the working basis, and the factor by which that was shortened.
    surplus: np.ndarray
    taming: float


def step(
    state: LangevinState,
    rng: np.random.Generator,
    estimate_gradient: GradientEstimator,
    metric: Metric,
    move: PriorMove,
    settings: LangevinSettings,
) -> tuple[LangevinState, StepInfo]:
    statistics = estimate_gradient(state.coefficients)
    curvature = metric.curvature
    gradient, surplus, taming = tame(curvature.working_gradient(statistics.gradient), state, metric, settings)
    score = gradient + metric.added_noise(rng)
    if state.last:
        slope, observed = state.last
        # Missing cells or latent units may have been drawn again since.
        if observed is not statistics.observed:
            slope = slope + curvature.working_gradient(statistics.observed - observed)
        score += metric.overrelaxation * (gradient - slope)
    surrogate = Surrogate(curvature, metric.surrogate_step_size, score, state.coefficients)
    acceptance = move(surrogate)
    last = (surrogate.working_slope(), statistics.observed) if metric.overrelaxation else None
    usual = state.usual_gradient + _FORGETTING * (gradient - state.usual_gradient)
    info = StepInfo(acceptance, statistics.gradient, statistics.noise, surplus, taming)
    return LangevinState(surrogate.coefficients, usual, last), info


def tame(
    gradient: np.ndarray, state: LangevinState, metric: Metric, settings: LangevinSettings
) -> tuple[np.ndarray, np.ndarray, float]:
    """The gradient to step by, and the surplus and the factor of `StepInfo`."""
    usual = state.usual_gradient
    surplus = gradient - usual
    if taming_factor(metric.in_sds(surplus), settings) == 1:
        return gradient, surplus, 1.0
    # A run of long gradients lengthens the usual one. Once it is over, that must not push the chain on.
    weighted = usual / metric.curvature.operator.diagonal
    usual = usual * np.clip(weighted @ gradient / (weighted @ usual + 1e-300), 0, 1)
    surplus = gradient - usual
    taming = taming_factor(metric.in_sds(surplus), settings)
    return usual + surplus / taming, surplus, taming


def taming_factor(sizes: np.ndarray, settings: LangevinSettings) -> float:
    """How many times too long a gradient is. Shortening it biases the draws, so that must be rare.

    With sparse data, log Z is flat up to a wall where some unseen state takes over. The gradient there would throw
    the parameters against the opposite wall, and on from there (compare Brosse, Durmus, Moulines and Sabanis 2019).
    """
    length = np.linalg.norm(sizes) / (settings.largest_mean * math.sqrt(len(sizes)) + settings.largest_entry)
    return float(max(1.0, length, sizes.max() / settings.largest_entry))
