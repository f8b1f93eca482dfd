"""One step of the sampler. It is approximate: `docs/langevin.md` says how, and what bounds the error.

Let φ be the coefficients, F the Fisher information in them, and A = F / h for a step size h. Each step

1. advances the chains and takes g, the data's statistics less the chains' (Younes 1989);
2. adds Gaussian noise to g, so that with the chains' own noise its covariance is A − F (see `noise.py`);
3. makes moves that leave prior × exp(g·δ − δ·A·δ / 2) invariant, δ being the change in φ.

If log Z were quadratic this would be a Gibbs sampler with g as an auxiliary variable, exact for any h and any prior,
point masses included (compare Titsias and Papaspiliopoulos 2018).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .metric import Metric
from .settings import LangevinSettings
from .surrogate import Surrogate

# From the coefficients, an estimate of the log-likelihood's gradient, and an independent copy of its noise.
GradientEstimator = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
# Moves a surrogate's coefficients so that the prior times the surrogate is invariant. Returns its acceptance rate.
PriorMove = Callable[[Surrogate], float]

# The usual gradient follows the last thirty or so.
_FORGETTING = 0.03


class LangevinState(NamedTuple):
    coefficients: np.ndarray
    # In the metric's working basis. A prior at odds with the data keeps it away from zero.
    usual_gradient: np.ndarray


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
    gradient, noise = estimate_gradient(state.coefficients)
    surplus = metric.curvature.working_gradient(gradient) - state.usual_gradient
    taming = taming_factor(metric.in_sds(surplus), settings)
    score = state.usual_gradient + surplus / taming + metric.added_noise(rng)
    surrogate = Surrogate(metric.curvature, metric.step_size, score, state.coefficients)
    acceptance = move(surrogate)
    moved = LangevinState(surrogate.coefficients, state.usual_gradient + _FORGETTING * surplus / taming)
    return moved, StepInfo(acceptance, gradient, noise, surplus, taming)


def taming_factor(sizes: np.ndarray, settings: LangevinSettings) -> float:
    """How many times too long a gradient is. Shortening it biases the draws, so that must be rare.

    With sparse data, log Z is flat up to a wall where some unseen state takes over. The gradient there would throw
    the parameters against the opposite wall, and on from there (compare Brosse, Durmus, Moulines and Sabanis 2019).
    """
    length = np.linalg.norm(sizes) / (settings.largest_mean * math.sqrt(len(sizes)) + settings.largest_entry)
    return float(max(1.0, length, sizes.max() / settings.largest_entry))
