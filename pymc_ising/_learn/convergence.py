"""Whether a run can be trusted.

The training chains cannot judge that. Stuck in some modes, they match the data's means while the model does not.
"""

import math
from typing import NamedTuple

import numpy as np

from .._samplers import Chains
from .machine import Machine
from .monitor import Monitor, relative_gradient
from .state import TrainingState
from .table import Table

OVERFLOWED = "The fit diverged: its parameters overflowed, and the model is the last finite one. Lower `learning_rate`."
# A score may end this far below its start, in nats a row and as a share of the start, from noise alone.
_SLACK_NATS = 0.1
_SLACK_SHARE = 0.02
# The model's probability of a value may miss the data's by this much, or by the data's own sampling error.
_MEANS_TOLERANCE = 0.03
_QUICK_SECONDS = 0.2
# Fresh chains are cooled over so many sweeps, and then looked at so often, at least so many sweeps apart.
_COOLING_SWEEPS = 100
_LOOKS = 50
_LEAST_SPACING = 2
# They make this share of the training's sweeps if they are tempered, since few ladders must weigh the modes.
_TEMPERED_SHARE = 1 / 5
# They have not mixed if more than this share of the variance lies between them.
_BETWEEN_CHAINS = 0.25


class MeansCheck(NamedTuple):
    """`miss` is the largest in the probability of a column's value, or 0 if it is tolerable or could be noise."""

    miss: float
    column: int
    has_mixed: bool


def check_means(machine: Machine, state: TrainingState, table: Table, values: np.ndarray) -> MeansCheck:
    """The model's means against those that the training chains had, which at the optimum are the data's."""
    settings = machine.settings
    # Contrastive divergence does not aim to match the means, and nor does a machine without biases.
    if settings.algorithm == "cd" or not settings.biases:
        return MeansCheck(0.0, 0, True)
    size = len(table.rates)
    # Where cells are missing, only a running mean over some fifty batches knows what the model makes of them.
    has_gaps = table.survey.known < table.size
    of_data = table.frequencies + table.pseudo_counts * bool(settings.prior)
    wanted = np.where(has_gaps, state.means[:size], of_data) - machine.split(state.drift)[1][:size]
    found, variances, between = _model_means(machine, state, table, values)
    variances = variances + has_gaps * np.abs(wanted * (1 - wanted)) / (100 * settings.batch_size)
    misses = np.abs(found - wanted)
    sure = misses - (1 + math.sqrt(2 * math.log(2 * size))) * np.sqrt(variances)
    worst = int(sure.argmax())
    is_tolerable = sure[worst] <= max(_MEANS_TOLERANCE, 0.5 / math.sqrt(table.size))
    column = worst * table.n_columns // size
    return MeansCheck(0.0 if is_tolerable else float(misses[worst]), column, between <= _BETWEEN_CHAINS)


def _model_means(
    machine: Machine, state: TrainingState, table: Table, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray | float, float]:
    """With the variances of their errors, and the share of the cells' variance that lies between chains."""
    settings = machine.settings
    tempered = _TEMPERED_SHARE * state.updates * settings.k * (settings.method == "tempering")
    spacing = max(_LEAST_SPACING, math.ceil(tempered / _LOOKS))
    parts = machine.model(values)._densities()
    if len(parts) * parts[0].family.exact_seconds < max(_QUICK_SECONDS, _LOOKS * spacing * machine.sweep_seconds):
        totals, rates = map(np.array, zip(*(part.marginals() for part in parts), strict=True))
        by_part = rates[:, : table.n_columns].reshape(len(parts), -1)
        return np.exp(totals - np.logaddexp.reduce(totals)) @ by_part, 0.0, 0.0
    rng = np.random.default_rng([state.shuffle_key, state.updates])
    chains = Chains.start(settings.chains, machine.family.n_units, rng, machine.family.space)
    values = values.astype(np.float32)
    for beta in np.linspace(0.1, 1, _COOLING_SWEEPS // 5, dtype=np.float32):
        machine.advance(beta * values, chains, 5, 0, rng)
    machine.advance(values, chains, spacing * _LOOKS // 5, 0, rng)
    counts = np.zeros((settings.chains, len(table.rates)), np.int8)
    for _ in range(_LOOKS):
        machine.advance(values, chains, spacing, state.updates * settings.k, rng)
        counts += table.indicators(chains.spins[:, : table.n_columns])
    by_chain = counts / np.float32(_LOOKS)
    found, variances = by_chain.mean(axis=0), by_chain.var(axis=0) * settings.chains / max(settings.chains - 1, 1)
    spreads = np.maximum(found * (1 - found), table.rates * (1 - table.rates))
    between = float(variances.sum() / spreads.sum())
    # A few chains can understate one column's variance by far.
    return found, np.maximum(variances, between * spreads) / settings.chains, between


def divergence(algorithm: str, monitor: Monitor, state: TrainingState) -> str | None:
    start = state.first_score
    end = state.records[state.best_epoch - 1].get(monitor.metric)
    # A run resumed with other validation rows may have changed its metric.
    if monitor.metric not in state.records[0] or start is None or end is None:
        return None
    if end >= start - _SLACK_NATS - _SLACK_SHARE * abs(start):
        return None
    cure = "raise `k`, or use `fit_younes`" if algorithm == "cd" else "raise `k` or `chains`"
    return (
        f"The fit diverged: the {monitor.metric.replace('_', '-')} of a training row fell from {start:.5g} to "
        f"{end:.5g}. Lower `learning_rate`, or {cure}."
    )


def lack_of_convergence(machine: Machine, state: TrainingState, table: Table, means: MeansCheck) -> str | None:
    if (gradient := relative_gradient(machine, state, table)) > 1:
        return (
            f"The fit has not converged: its gradient is still {gradient:.2g} times the data's sampling error. "
            "Give it more `epochs`; `fit.resume` goes on from here."
        )
    if means.miss:
        name = table.cells.labels[means.column] if table.cells.labels else means.column
        return (
            f"The fit has not converged: in column {name!r}, the model's probability of a value misses the data's by "
            f"about {means.miss:.2f}, so the free chains did not mix. Raise `epochs`, `k` or `weight_decay`"
            f"{'' if machine.settings.method == 'tempering' else ', or temper the chains with `method`'}."
        )
    return None
