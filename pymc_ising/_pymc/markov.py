"""A Markov chain as a PyMC model, and the check of its mode against the counts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from scipy.special import softmax

from .._base.checks import TooLargeError, some_of
from .._base.progress import ProgressBar
from .._markov import MarkovChainFit
from .._markov.chain import MAX_DENSE_CELLS
from .._markov.labels import MISSING, distinct_texts, state_names
from .._markov.tally import find_rows, group_rows, sum_by
from .chains.counted import flat_on_simplices, observe_sequences

_MAX_STEPS = 200
_FLAT_GRADIENT = 1e-11
# Keeps rounding in the gradient from driving a probability that has all but vanished.
_LEAST_CURVATURE = 1e-13


class _OpeningSteps(NamedTuple):
    """The steps inside openings, which have less than a full history. Empty at order 1."""

    pasts: np.ndarray
    opening: np.ndarray
    row: np.ndarray
    column: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorModeCheck:
    """The report of :func:`check_posterior_mode`. It is true if the fit agrees with the mode.

    Attributes
    ----------
    agrees : bool
        The search converged, and ``max_abs_diff`` is within ``tolerance``.
    max_abs_diff : float
        The largest difference between a probability at the mode and in the fit.
    tolerance : float
        The largest difference allowed.
    converged : bool
        The gradient vanished.
    initial : Series
        The mode found, labelled as in the fit.
    transition : DataFrame
        The mode found, NaN in rows that have none.
    n_on_boundary : int
        How many probabilities have a zero count, and so their mode at 0.
    never_left : Index
        The rows with no counts, whose posterior is flat.
    """

    agrees: bool
    max_abs_diff: float
    tolerance: float
    converged: bool
    initial: pd.Series
    transition: pd.DataFrame
    n_on_boundary: int
    never_left: pd.Index

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        lines = [
            f"The posterior mode {'agrees' if self.agrees else 'does NOT agree'} with the fit: the largest "
            f"difference is {self.max_abs_diff:.1e} (tolerance {self.tolerance:g})."
        ]
        if not self.converged:
            lines.append("The search did not converge.")
        if self.n_on_boundary:
            lines.append(f"Probabilities on the boundary, with a zero count: {self.n_on_boundary:,}.")
        if len(self.never_left):
            lines.append(f"Rows never left, which have no mode: {some_of(self.never_left)}.")
        return "\n".join(lines)


def markov_chain_model(fit: MarkovChainFit) -> pm.Model:
    r"""The PyMC model of a fit, with a flat prior on each simplex.

    .. math:: \log p(\pi, A \mid D) = \sum_j N^1_j \log \pi_j + \sum_{jk} N_{jk} \log A_{jk} + \text{const}

    The posterior mode is the maximum likelihood estimate; the posterior mean is not. The row of a state that is never
    left keeps its flat prior, whatever ``unvisited`` was. As in the fit, no step next to a gap counts. `MarkovChain`
    sums gaps out instead.

    A fit keeps its sequences if they hold at most 250,000 values, and did not come from a generator. They are then the
    observed variable ``sequences`` (sequence, step), with each state as its place in ``fit.states``, so the model has
    predictive draws and a log-likelihood for each sequence. Otherwise the likelihood is a potential of the counts.

    Parameters
    ----------
    fit : MarkovChainFit
        With at least two states and at most 4 million probabilities.

    Returns
    -------
    pymc.Model
        With ``initial`` (dim ``state``), the distribution of the first state, and ``transition`` (dims
        ``from_state``, ``to_state``). At higher orders, ``early_transition`` (dims ``opening``,
        ``to_state``) holds the steps taken before a full history exists.
    """
    return _build_model(fit, _count_tables(fit))


def check_posterior_mode(
    fit: MarkovChainFit, *, tolerance: float = 1e-4, progressbar: bool = True
) -> PosteriorModeCheck:
    """Find the mode of :func:`markov_chain_model` numerically, and compare it with the fit's tables.

    The search starts with all probabilities equal and follows the model's own gradient. A zero count puts
    the mode on the boundary, which the search approaches. The row of a state that is never left has no mode, and is not
    compared.

    Parameters
    ----------
    fit : MarkovChainFit
        With at least two states and at most 4 million probabilities.
    tolerance : float, default 1e-4
        The largest difference in any probability that counts as agreement.
    progressbar : bool, default True
        Show progress once the search has lasted a second.

    Returns
    -------
    PosteriorModeCheck
        With ``agrees`` and ``max_abs_diff``.
    """
    if not 0 < tolerance < 1:
        raise ValueError(f"`tolerance` must lie between 0 and 1, not {tolerance}.")
    tables = _count_tables(fit)
    totals = {name: counts.sum(axis=-1, keepdims=True) for name, counts in tables.items()}
    mode, converged = _find_mode(_build_model(fit, tables), totals, progressbar)
    mode = {name: np.where(totals[name] > 0, values, np.nan) for name, values in mode.items()}
    initial = pd.Series(_opening_mode(fit, mode), fit._index(fit._chain.longest_openings, "state"))
    transition = pd.DataFrame(mode["transition"], fit.counts.index, fit.counts.columns)
    left = totals["transition"][:, 0] > 0
    claimed = fit.transition.reindex_like(transition).to_numpy(float)
    prescribed = fit._chain.filled_rows(fit._chain.histories[~left]).toarray()
    difference = max(
        _largest_difference(initial.to_numpy(), fit.initial.reindex_like(initial).to_numpy(float)),
        _largest_difference(mode["transition"][left], claimed[left]),
        _largest_difference(prescribed, claimed[~left]),
    )
    return PosteriorModeCheck(
        agrees=converged and difference <= tolerance,
        max_abs_diff=difference,
        tolerance=tolerance,
        converged=converged,
        initial=initial.rename("initial"),
        transition=transition,
        n_on_boundary=sum(int(np.sum((tables[name] == 0) & (totals[name] > 0))) for name in tables),
        never_left=transition.index[~left],
    )


def _largest_difference(found: np.ndarray, claimed: np.ndarray) -> float:
    """NaN matches NaN, and is infinitely far from any number."""
    differences = np.nan_to_num(np.abs(found - claimed), nan=np.inf)
    return float(np.max(differences, where=~(np.isnan(found) & np.isnan(claimed)), initial=0.0))


def _early_steps(openings: np.ndarray) -> _OpeningSteps:
    opening, place = np.nonzero(openings[:, 1:] != MISSING)
    before = np.where(np.arange(openings.shape[1]) <= place[:, None], openings[opening], MISSING)
    pasts, row = group_rows(before)
    return _OpeningSteps(pasts, opening, row, openings[opening, place + 1])


def _opening_mode(fit: MarkovChainFit, mode: dict[str, np.ndarray]) -> np.ndarray:
    """The probability of each entry of `fit.initial`, as a product of the model's factors."""
    openings = fit._chain.longest_openings
    values = mode["initial"][openings[:, 0]]
    if "early_transition" in mode:
        early = _early_steps(openings)
        rows = find_rows(_early_steps(fit._chain.openings.rows).pasts, early.pasts)[early.row]
        np.multiply.at(values, early.opening, mode["early_transition"][rows, early.column])
    return values


def _count_tables(fit: MarkovChainFit) -> dict[str, np.ndarray]:
    """The counts behind each variable, read from the tables that the user sees."""
    if not isinstance(fit, MarkovChainFit):
        raise TypeError(f"`fit` must come from `fit_markov_chain`, not be a {type(fit).__name__}.")
    chain = fit._chain
    size = len(fit.states)
    if size < 2:
        raise ValueError("A chain with one state has no free probability. List the others in `states`.")
    openings = chain.histories if fit.order == 1 else chain.openings.rows
    early = _early_steps(openings)
    n_cells = chain.n_cells + len(early.pasts) * size
    if n_cells > MAX_DENSE_CELLS:
        raise TooLargeError(
            f"The model would hold {n_cells:,} probabilities, and the limit is {MAX_DENSE_CELLS:,} "
            "(2,000 states at order 1). Merge rare states, or lower `order`."
        )
    starts = fit.initial_counts.to_numpy()
    tables = {"initial": sum_by(openings[:, 0], starts, size), "transition": fit.counts.to_numpy()}
    if len(early.pasts):
        cells = sum_by(early.row * size + early.column, starts[early.opening], len(early.pasts) * size)
        tables["early_transition"] = cells.reshape(-1, size)
    if len(chain.histories) == 0:
        raise ValueError(f"No sequence has {fit.order} states in a row. Fit a lower `order`.")
    return tables


def _build_model(fit: MarkovChainFit, tables: dict[str, np.ndarray]) -> pm.Model:
    states = state_names(fit.states.tolist())
    coords: dict = {"state": states, "from_state": states, "to_state": states}
    if fit.order > 1:
        coords["from_state"] = _history_names(fit, fit._chain.histories)
    if "early_transition" in tables:
        coords["opening"] = _history_names(fit, _early_steps(fit._chain.openings.rows).pasts)
    dims = {
        "initial": ("state",),
        "transition": ("from_state", "to_state"),
        "early_transition": ("opening", "to_state"),
    }
    codes = fit._sequences if (len(states) + 1) ** fit.order * len(states) <= MAX_DENSE_CELLS else None
    if codes is not None:
        coords |= {"sequence": range(len(codes)), "step": range(codes.shape[1])}
    with pm.Model(coords=coords, model=None) as model:
        variables = {name: flat_on_simplices(name, counts.shape, dims[name]) for name, counts in tables.items()}
        if codes is not None:
            pasts = [np.full((1, fit.order), MISSING), fit._chain.histories]
            pasts += [_early_steps(fit._chain.openings.rows).pasts] * ("early_transition" in tables)
            rows = pt.concatenate([pt.atleast_2d(variable) for variable in variables.values()])
            observe_sequences(rows, np.concatenate(pasts), codes, len(states))
            return model
        for name, counts in tables.items():
            # Only cells with counts enter, so 0 × log 0 never arises.
            seen = np.flatnonzero(counts)
            terms = counts.ravel()[seen].astype(float) * pt.log(variables[name].ravel()[seen])
            pm.Potential(f"{name}_likelihood", terms.sum())
    return model


def _history_names(fit: MarkovChainFit, histories: np.ndarray) -> list[str]:
    labels = fit.states.tolist()
    return distinct_texts(tuple(labels[code] for code in row if code != MISSING) for row in histories)


def _find_mode(
    model: pm.Model, weights: dict[str, np.ndarray], progressbar: bool
) -> tuple[dict[str, np.ndarray], bool]:
    """Damped Newton steps on each row's logits, from equal probabilities; and whether they converged.

    `weights` holds each row's number of observations. It sets the length of a step, but only the model's
    gradient decides where the steps end. A line search, as in `pm.find_MAP`, would compare values of the
    whole log density, in which a row seen once is lost in the rounding of rows seen a million times.
    """
    names = list(weights)
    values = [model.rvs_to_values[model[name]] for name in names]
    # Without the Jacobian, the mode is that of the probabilities and not of their logits.
    gradients = pytensor.grad(model.logp(jacobian=False), values)
    # A few dozen calls on whole arrays would not repay compiling.
    gradients_at = pytensor.function(values, gradients, mode=Mode(linker="py", optimizer="fast_compile"))
    logits = [np.zeros(model[name].type.shape) for name in names]
    largest = np.inf
    with ProgressBar("Finding the mode", None, progressbar) as bar:
        for _ in range(_MAX_STEPS):
            free = [_to_free(rows).astype(value.dtype) for rows, value in zip(logits, values, strict=True)]
            largest = 0.0
            for name, rows, gradient in zip(names, logits, gradients_at(*free), strict=True):
                gradient = _gradient_in_logits(gradient) / np.maximum(weights[name], 1)
                largest = float(np.maximum(largest, np.abs(gradient).max()))
                rows += np.clip(gradient / (softmax(rows, axis=-1) + _LEAST_CURVATURE), -1, 1)
            bar.advance(note=f"gradient {largest:.0e}")
            if not largest >= _FLAT_GRADIENT:
                break
    mode = {name: softmax(rows, axis=-1) for name, rows in zip(names, logits, strict=True)}
    return mode, largest < _FLAT_GRADIENT


def _to_free(logits: np.ndarray) -> np.ndarray:
    """PyMC's coordinates on a simplex: centred logits, less the last."""
    return (logits - logits.mean(axis=-1, keepdims=True))[..., :-1]


def _gradient_in_logits(gradient: np.ndarray) -> np.ndarray:
    """The chain rule through `_to_free`."""
    padded = np.concatenate([gradient, np.zeros_like(gradient[..., :1])], axis=-1)
    return padded - padded.mean(axis=-1, keepdims=True)
