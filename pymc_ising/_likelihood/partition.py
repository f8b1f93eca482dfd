"""log Z, normalised likelihoods and marginals of a model with known parameters."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, softmax

from .._base.checks import RandomSeed, as_generator, check_choice, check_count, warn
from .._base.intake import Observations
from .._base.progress import ProgressBar
from .._exact.solver import unwatched
from .._families import Density
from .._models import PlainModel, check_model
from .._models.labelled import read_y
from .annealing import estimate_log_z
from .path import Effort
from .rows import mixed_log_weights

METHODS = ("auto", "exact", "ais", "reverse_ais")
# Rows of the data, evenly spaced, that set the base rates and start the reverse runs.
_MOST_ROWS = 10_000
# The default number of steps falls from the first figure to the second as a model's runs pass this many nanoseconds.
_MOST_STEPS = 10_000
_LEAST_STEPS = 1000
_DEFAULT_WORK = 2e11
# A row's missing cells are a smaller and better-held problem than the whole model, and there are many rows.
_ROW_RUNS = 1 / 4
_ROW_STEPS = 1 / 10


@dataclass(frozen=True)
class LogPartition:
    """The log of a model's normalising constant. ``float(result)`` is its value.

    Attributes
    ----------
    value : float
    stderr : float
        The Monte Carlo error, with an allowance for large weights that no run met, or for the overshoot of reverse
        AIS; 0 if the value is exact.
    method : str
        ``"exact"``, ``"ais"`` or ``"reverse_ais"``.
    effective_runs : float or None
        For AIS, the effective sample size of the importance weights.
    """

    value: float
    stderr: float
    method: str
    effective_runs: float | None = None
    _model: bytes = field(default=b"", repr=False, compare=False)

    def __float__(self) -> float:
        return self.value


class LogLikelihoods(np.ndarray):
    """An array of log probabilities that records how it was computed. Arithmetic on it gives a plain array.

    Attributes
    ----------
    method : str
        ``"exact"``, ``"ais"`` or ``"reverse_ais"``.
    stderr : float
        The Monte Carlo standard error of the mean over rows; 0 if the values are exact.
    """

    method: str
    stderr: float

    def __array_finalize__(self, source: Any) -> None:
        self.method = getattr(source, "method", "exact")
        self.stderr = getattr(source, "stderr", 0.0)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain if plain.ndim else plain[()]

    def __reduce__(self) -> tuple:
        return _marked, (np.asarray(self), self.method, self.stderr)

    def __repr__(self) -> str:
        note = "" if self.method == "exact" else f"  # by {self.method}, standard error {self.stderr:.2g}"
        return repr(np.asarray(self)) + note


def log_partition(
    model: PlainModel,
    *,
    method: str = "auto",
    data: ArrayLike | None = None,
    runs: int = 100,
    steps: int | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> LogPartition:
    r"""The log of the normalising constant, :math:`\log Z = \log \sum_x e^{-E(x)}`.

    Parameters
    ----------
    model
        A model with known parameters, such as an `IsingModel`.
    method
        ``"exact"`` sums over all states, and raises an error if the model is too large. ``"ais"`` is annealed
        importance sampling: an estimate that tends to be too low. ``"reverse_ais"`` tends to be too high, and so gives
        a conservative likelihood. ``"auto"`` is exact where it can be, and otherwise AIS. A model with several modes
        is annealed a second time, from a mixture of them, and no estimate is below the weight of known states.
    data
        Rows that are typical of the model, such as its training data. Annealing starts from independent sites with the
        same frequencies, and reverse runs start at the rows themselves. Without them, short pilot runs choose an RBM's
        base rates, and reverse runs start at draws from the model. They also help to find the modes.
    runs
        The number of annealing runs, for each class if there are classes.
    steps
        The sweeps in a run, each at its own temperature. By default 10,000, and down to 1,000 for huge models.
    progressbar
        Show progress once the work has lasted a second.
    random_seed
        The same seed gives the same estimate.

    Returns
    -------
    LogPartition
        With ``.value``, ``.stderr`` and ``.method``.

    Raises
    ------
    ValueError
        If annealing ends far below the total weight of states that are known, and so is wrong for certain.

    Warns
    -----
    UserWarning
        If the weights are so uneven that the value may be further off than its standard error says.
    """
    parts = check_model(model)._densities()
    method = _settle_method(parts, method)
    effort = _read_effort(parts[0], runs, steps)
    rows = None if data is None else _some_rows(model._read(data))
    if rows is not None and not len(rows):
        raise ValueError("There are no rows in `data`: leave it out.")
    log_z = _find_log_z(parts, method, effort, rows, True, as_generator(random_seed), progressbar)
    return replace(log_z, _model=_fingerprint(model))


def log_likelihood(
    model: PlainModel,
    data: ArrayLike,
    *,
    y: ArrayLike | None = None,
    method: str = "auto",
    log_z: LogPartition | None = None,
    runs: int = 100,
    steps: int | None = None,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> np.ndarray:
    r"""The normalised log probability of each row, :math:`\log \sum_\text{unseen} e^{-E} - \log Z`.

    Parameters
    ----------
    model
        A model with known parameters, such as an `IsingModel`.
    data
        One observation, or a batch of them. For an RBM, an observation holds the visible units. Missing cells are
        summed out: exactly where that is within the limits, and otherwise by annealing for each such row.
    y
        For a `LabelledRBMModel`, each row's class, to get :math:`\log p(v, y)`. An absent class is summed out.
    method
        How to find log Z, as in `log_partition`. ``"exact"`` raises an error if the model is too large.
    log_z
        This model's result from `log_partition`, to avoid computing it again.
    runs, steps, progressbar, random_seed
        As in `log_partition`.

    Returns
    -------
    numpy.ndarray
        One value per row. The array also has ``.method``, and ``.stderr``, the Monte Carlo error of its mean.
    """
    parts = check_model(model)._densities()
    rng = as_generator(random_seed)
    asked = check_choice("method", method, METHODS)
    effort = _read_effort(parts[0], runs, steps)
    table = model._read(data)
    classes = _read_classes(model, y, table)
    if log_z is None:
        method = _settle_method(parts, asked)
        rows = None if method == "exact" or not table.n_rows else _some_rows(table)
        log_z = _find_log_z(parts, method, effort, rows, False, rng, progressbar)
    elif not isinstance(log_z, LogPartition):
        raise TypeError(f"`log_z` must be the result of `log_partition`, not a {type(log_z).__name__}.")
    elif log_z._model != _fingerprint(model):
        raise ValueError("`log_z` belongs to another model or coding: pass this model's own, or leave it out.")
    total = _RowTotals(asked == "exact", effort, rng, parts, log_z)
    values = np.empty(table.n_rows)
    with ProgressBar("Scoring rows", len(values), progressbar) as bar:
        for block, spins in table.blocks():
            own_classes = None if classes is None else classes[block]
            values[block] = mixed_log_weights(parts, spins, own_classes, total, bar.advance) - log_z.value
    if total.collapsed:
        warn(f"The weights collapsed in {total.collapsed} of the sums over missing cells. Raise `steps`.")
    method = "ais" if total.errors and log_z.method == "exact" else log_z.method
    # The log of each row's estimate is low by half its variance, and that does not average out.
    row_variance = sum(error**2 for error in total.errors)
    stderr = math.hypot(log_z.stderr, math.hypot(math.sqrt(row_variance), row_variance / 2) / max(len(values), 1))
    values = values.reshape(table.shape[:-1])
    return values[()] if method == "exact" and not values.ndim else _marked(values, method, stderr)


def marginals(model: PlainModel, *, progressbar: bool = True) -> np.ndarray:
    """The exact marginal probability that each site is high (+1, or 1 in binary coding).

    For an RBM, the sites are its visible units. For a Potts or ordinal model, a last axis holds the probability of each
    value. A model that is too large for exact sums raises an error: average the draws of `simulate` instead.
    """
    parts = check_model(model)._densities()
    with ProgressBar("Summing", len(parts), progressbar) as bar:
        totals, rates = zip(*(part.marginals(bar.advance) for part in parts), strict=True)
    return np.tensordot(softmax(totals), rates, 1).clip(0, 1).reshape(*model._family.value_shape, *rates[0].shape[1:])


def _fingerprint(model: PlainModel) -> bytes:
    digest = hashlib.sha256(repr(model._family).encode())
    for block in model._parameters:
        digest.update(block.tobytes())
    return digest.digest()


def _find_log_z(
    parts: list[Density],
    method: str,
    effort: Effort,
    rows: np.ndarray | None,
    trust_rows: bool,
    rng: np.random.Generator,
    progressbar: bool,
) -> LogPartition:
    with ProgressBar("Summing" if method == "exact" else "Annealing", len(parts), progressbar) as bar:
        if method == "exact":
            return LogPartition(float(logsumexp([part.log_z(bar.advance) for part in parts])), 0.0, method)
        reverse = method == "reverse_ais"
        pooled = estimate_log_z(parts, effort, rng, bar.advance, reverse=reverse, rows=rows, trust_rows=trust_rows)
    if reverse:
        return LogPartition(pooled.value, pooled.stderr, method)
    if not pooled.is_reliable:
        symptom = "collapsed" if pooled.has_collapsed else f"have a heavy tail (Pareto index {pooled.tail_index:.2f})"
        warn(
            f"The AIS weights {symptom}: {effort.runs} runs count as {pooled.effective_runs:.1f}, and log Z may be too "
            'low by more than its standard error. Raise `steps`, and compare with method="reverse_ais".'
        )
    return LogPartition(pooled.value, pooled.stderr, method, pooled.effective_runs)


class _RowTotals:
    """Sums out one row's missing cells, by annealing where they are too many, and keeps the errors of that."""

    def __init__(
        self,
        must_be_exact: bool,
        effort: Effort,
        rng: np.random.Generator,
        parts: list[Density],
        log_z: LogPartition,
    ) -> None:
        self._must_be_exact = must_be_exact
        self._rng = rng
        self._parts = parts
        self._log_z = log_z
        self._effort = Effort(max(2, int(_ROW_RUNS * effort.runs)), math.ceil(_ROW_STEPS * effort.steps))
        self.errors: list[float] = []
        self.collapsed = 0

    def __call__(self, part: Density) -> float:
        if len(self._parts) == 1 and part is self._parts[0]:
            return self._log_z.value  # An empty row has probability 1.
        annealing_seconds = 1e-9 * self._effort.steps * (100_000 + self._effort.runs * part.family.row_cost)
        is_quicker = self._log_z.method != "exact" and annealing_seconds < part.family.exact_seconds / 4
        if self._must_be_exact or (part.family.is_tractable and not is_quicker):
            return part.log_z()
        pooled = estimate_log_z([part], self._effort, self._rng, unwatched)
        self.errors.append(pooled.stderr)
        self.collapsed += pooled.has_collapsed
        return pooled.value


def _settle_method(parts: list[Density], method: str) -> str:
    if check_choice("method", method, METHODS) == "auto":
        return "exact" if parts[0].family.is_tractable else "ais"
    return method


def _read_effort(part: Density, runs: int, steps: int | None) -> Effort:
    runs = check_count("runs", runs, 2)
    if steps is None:
        steps = int(np.clip(_DEFAULT_WORK / (100 * part.family.row_cost), _LEAST_STEPS, _MOST_STEPS))
    return Effort(runs, check_count("steps", steps))


def _read_classes(model: PlainModel, y: Any, table: Observations) -> np.ndarray | None:
    if y is None:
        return None
    if model._classes is None:
        raise ValueError(f"`y` gives class labels, but a {type(model).__name__} has no classes.")
    return read_y([y] if len(table.shape) == 1 else y, table.n_rows, model._classes)[0]


def _some_rows(table: Observations) -> np.ndarray:
    stride = math.ceil(table.n_rows / _MOST_ROWS) or 1
    if len(table.shape) == 2:
        return table.states(slice(None, None, stride))
    return table.states().reshape(-1, table.shape[-1])[::stride]


def _marked(values: np.ndarray, method: str, stderr: float) -> LogLikelihoods:
    marked = values.view(LogLikelihoods)
    marked.method = method
    marked.stderr = stderr
    return marked
