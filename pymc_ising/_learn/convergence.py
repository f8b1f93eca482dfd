"""Whether a finished run can be trusted."""

import copy
import math

import numpy as np

from .machine import Machine
from .monitor import Monitor, relative_gradient
from .state import TrainingState

OVERFLOWED = "The fit diverged: its parameters overflowed, and the model is the last finite one. Lower `learning_rate`."
# A score may end this far below its start, in nats a row and as a share of the start, from noise alone.
_SLACK_NATS = 0.1
_SLACK_SHARE = 0.02
# The model's means may miss the data's by this many standard deviations of a cell, beyond Monte Carlo error.
_MEANS_TOLERANCE = 0.2
_QUICK_SECONDS = 0.2
_SETTLING_SWEEPS = 50
_MEASURED_SWEEPS = 50


def training_problems(
    machine: Machine, monitor: Monitor, state: TrainingState, values: np.ndarray, stopped: str
) -> list[str]:
    """Warnings about the parameters `values`, which the run returns."""
    settings = machine.settings
    start = state.first_score
    end = state.records[state.best_epoch - 1].get(monitor.metric)
    # A run resumed with other validation rows may have changed its metric.
    is_comparable = monitor.metric in state.records[0]
    if (
        is_comparable
        and start is not None
        and end is not None
        and not end >= start - _SLACK_NATS - _SLACK_SHARE * abs(start)
    ):
        cure = "raise `k`, or use `fit_younes`" if settings.algorithm == "cd" else "raise `k` or `chains`"
        return [
            f"The fit diverged: the {monitor.metric.replace('_', '-')} of a training row fell from {start:.5g} to "
            f"{end:.5g}. Lower `learning_rate`, or {cure}."
        ]
    if stopped != "finished":
        return []
    if (gradient := relative_gradient(machine, state)) > 1:
        return [
            f"The fit has not converged: its gradient is still {gradient:.2g} times the data's sampling error. "
            "Give it more `epochs`; `fit.resume` goes on from here."
        ]
    # Contrastive divergence does not aim to match the means, and nor does a machine without biases.
    if settings.algorithm == "younes" and settings.biases and (miss := _means_missed(machine, state, values)):
        return [
            f"The fit has not converged: the model's means miss the data's by {miss:.2g} standard deviations, so the "
            'free chains did not mix. Lower `learning_rate`, raise `k`, or use method="tempering".'
        ]
    return []


def _means_missed(machine: Machine, state: TrainingState, values: np.ndarray) -> float:
    """The root mean square miss, or 0 if it is tolerable. Moving parameters can hide one by pushing the chains."""
    parts = machine.model(values)._densities()
    columns = slice(machine.n_columns)
    wanted = state.means[columns].astype(float)
    noise = 0.02 / machine.settings.batch_size + 1 / state.data_shape[0]
    if len(parts) * parts[0].family.exact_seconds < _QUICK_SECONDS:
        totals, rates = map(np.array, zip(*(part.marginals() for part in parts), strict=True))
        found = np.exp(totals - np.logaddexp.reduce(totals)) @ rates[:, columns]
    else:
        chains = state.chains.copy()
        rng = copy.deepcopy(state.rng)
        found = np.zeros(machine.n_columns)
        values = values.astype(np.float32)
        done = state.updates * machine.settings.k
        machine.advance(values, chains, _SETTLING_SWEEPS, done, rng)
        for _ in range(_MEASURED_SWEEPS // 5):
            machine.advance(values, chains, 5, done, rng)
            found += (chains.spins[:, columns] > 0).mean(axis=0) / (_MEASURED_SWEEPS // 5)
        noise += 1 / len(chains.spins)
    miss = math.sqrt(np.mean((found - wanted) ** 2) / (np.mean(wanted * (1 - wanted)) + 1 / state.data_shape[0]))
    return miss if miss > _MEANS_TOLERANCE + 2 * math.sqrt(noise) else 0.0
