"""One estimate of log Z from many annealing runs, with an error that allows for the weights not yet seen."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

# Past this tail index, importance sampling's error cannot be estimated well. At 1 the tail's mean would be infinite.
_RELIABLE_TAIL = 0.7
_HEAVIEST_TAIL = 0.9


class PooledRuns(NamedTuple):
    value: float
    stderr: float
    n_runs: int
    effective_runs: float
    tail_index: float

    @property
    def has_collapsed(self) -> bool:
        return self.effective_runs < max(min(10, 0.6 * self.n_runs), self.n_runs / 50)

    @property
    def is_reliable(self) -> bool:
        return not self.has_collapsed and self.tail_index <= _RELIABLE_TAIL


def pool_runs(log_weights: np.ndarray) -> PooledRuns:
    """The log of the mean weight.

    The sample variance alone misleads: runs that miss the rare large weights give both a low mean and a low variance.
    So the error also holds what a Pareto tail, fitted to the largest weights, puts beyond the largest that this many
    runs should reach. The index is Hill's (1975). The tail's length and the limit of 0.7 follow Vehtari, Simpson,
    Gelman, Yao and Gabry (2024), "Pareto smoothed importance sampling".
    """
    n_runs = len(log_weights)
    value = float(logsumexp(log_weights)) - math.log(n_runs)
    relative = np.sort(log_weights) - value
    weights = np.exp(relative)
    n_tail = math.ceil(min(n_runs / 5, 3 * math.sqrt(n_runs)))
    tail_index = float(np.mean(relative[-n_tail:] - relative[-n_tail - 1]))
    # One standard error higher, as the unlucky runs also make the tail look light.
    index = min(tail_index * (1 + n_tail**-0.5), _HEAVIEST_TAIL)
    unseen = weights[-n_tail - 1] * n_tail**index * index / (1 - index) / n_runs
    stderr = math.hypot(weights.std(ddof=1) / math.sqrt(n_runs), math.log1p(unseen))
    # A mean that rests on one weight can be too high by as much as that weight adds.
    stderr = max(stderr, math.log(n_runs) - float(logsumexp(relative[:-1])) - math.log1p(1 / (n_runs - 1)))
    return PooledRuns(value, stderr, n_runs, float(n_runs**2 / (weights @ weights)), tail_index)


def better_of(first: PooledRuns, second: PooledRuns) -> PooledRuns:
    """Either may have missed modes. This is the one that is surely higher, with an error that reaches the other."""
    best = max(first, second, key=lambda each: each.value - 2 * each.stderr)
    return best._replace(stderr=math.hypot(best.stderr, max(first.value, second.value) - best.value))


def pool_reverse_runs(estimates: np.ndarray) -> PooledRuns:
    """The mean of the runs' logs, which stays on the cautious side even where they start at data, and its error.

    That mean lies above log Z. The runs' harmonic mean estimates by how much, and the error includes it.
    """
    value = float(estimates.mean())
    overshoot = value + float(logsumexp(-estimates)) - math.log(len(estimates))
    stderr = math.hypot(estimates.std(ddof=1) / math.sqrt(len(estimates)), overshoot)
    return PooledRuns(value, stderr, len(estimates), len(estimates), 0.0)
