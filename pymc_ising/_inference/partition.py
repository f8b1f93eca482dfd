"""log Z, normalised likelihoods and marginals of a model with known parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from .._base.checks import RandomSeed, check_choice
from .._base.intake import read_values
from .._base.progress import ProgressBar
from .rows import blocks_of, n_rows_of, row_log_weights
from .sums import Model, sums_of, value_layout


@dataclass(frozen=True)
class LogPartition:
    """The log of a model's normalising constant."""

    value: float
    stderr: float
    method: str

    def __float__(self) -> float:
        return self.value


def log_partition(
    model: Model,
    *,
    method: str = "auto",
    data: Any = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> LogPartition:
    """log Z."""
    check_choice("method", method, ("auto", "exact"))
    parts = sums_of(model)
    with ProgressBar("Summing", len(parts), progressbar) as bar:
        return LogPartition(float(logsumexp([part.log_total(bar.advance) for part in parts])), 0.0, "exact")


def log_likelihood(model: Model, data: Any, *, progressbar: bool = True) -> np.ndarray:
    """The log probability of each row, with missing cells summed out."""
    parts = sums_of(model)
    shape, labels = value_layout(model)
    table = read_values(data, shape, model.encoding, labels)
    log_z = log_partition(model, progressbar=progressbar).value
    values = np.empty(n_rows_of(table))
    for rows, spins in blocks_of(table):
        weights = [row_log_weights(part, spins, lambda smaller: smaller.log_total()) for part in parts]
        values[rows] = logsumexp(weights, axis=0) - log_z
    return values.reshape(table.shape[:-1])[()]


def marginals(model: Model, *, progressbar: bool = True) -> np.ndarray:
    """The exact probability that each site is high."""
    parts = sums_of(model)
    with ProgressBar("Summing", len(parts), progressbar) as bar:
        totals, rates = zip(*(part.rates(bar.advance) for part in parts), strict=True)
    return np.clip(softmax(totals) @ rates, 0, 1).reshape(value_layout(model)[0])
