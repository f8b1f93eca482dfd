"""Predictive checks: a statistic of the data against the same statistic of what a model draws."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.stats import binom, norm

from .._base.checks import TooLargeError, check_level
from .._base.intake import read_binary, shape_of
from .._base.memory import check_memory
from .._base.naming import in_label_order
from .._compat import result_group
from ._canvas import BLUE, GREY, MOST_TICKS, PLAIN, RED, axes, label_ticks, text_of
from ._reading import Draws, draws_of, labels_of, pick_draws

_MOST_REPLICATES = 1000
_MOST_SITES = 1000
_MOST_INTERVALS = 2000


def plot_means(
    predicted: Draws | ArrayLike,
    data: ArrayLike | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Compare how often each site is high in the data with what the model predicts.

    Parameters
    ----------
    predicted
        Replicates of the whole table: a result of `pymc.sample_posterior_predictive` or
        `sample_prior_predictive`. Or many single rows: a result of `simulate`, or an array. Rows are taken as
        independent, so thin a slow chain. They show nothing of the uncertainty in the model's parameters.
    data
        The observed rows. By default the result's ``observed_data``. Missing cells are left out on both
        sides.
    var_name
        The variable, if the result has more than one.
    level
        The probability in each interval.
    ax
        The axes to draw on. By default, new ones.
    """
    level = check_level(level)
    tables = _read_tables(predicted, data, var_name)
    band = _band_of_replicates(tables, _means, level) if tables.replicated else _band_of_rates(tables, level)
    return _draw(ax, _means(tables.data), band, lambda site: tables.labels[site], "rate", level)


def plot_correlations(
    predicted: Draws | ArrayLike,
    data: ArrayLike | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Compare the correlation of each pair of sites in the data with what the model predicts.

    A pair with a constant site has no correlation, and is left out.

    Parameters
    ----------
    predicted, data, var_name, level, ax
        As in `plot_means`.
    """
    level = check_level(level)
    tables = _read_tables(predicted, data, var_name)
    n_sites = len(tables.labels)
    if n_sites < 2:
        raise ValueError("Correlations need at least two columns.")
    if n_sites > _MOST_SITES:
        raise TooLargeError(f"Pairs are drawn for up to {_MOST_SITES:,} sites, not {n_sites:,}. Choose some.")
    first, second = np.triu_indices(n_sites, 1)
    if tables.replicated:
        band = _band_of_replicates(tables, _correlations, level)
    else:
        known = np.abs(tables.data).astype(float)
        rates = _means(tables.drawn)
        centre = _correlations(tables.drawn)
        counts = (known.T @ known)[first, second]
        # Both the data's r and the draws' r have a sampling error.
        size = counts * len(tables.drawn) / (counts + len(tables.drawn))
        error = _correlation_error(centre, rates[first], rates[second], size)
        band = np.clip(centre + norm.ppf((1 + level) / 2) * error * np.array([[0], [-1], [1]]), -1, 1)

    def name(pair: int) -> str:
        return f"{tables.labels[first[pair]]} -- {tables.labels[second[pair]]}"

    return _draw(ax, _correlations(tables.data), band, name, "correlation", level)


@dataclass(frozen=True)
class _Comparison:
    """Spins, with 0 for a missing cell. `drawn` is (rows, sites), or (replicates, rows, sites)."""

    data: np.ndarray
    drawn: np.ndarray
    labels: list

    @property
    def replicated(self) -> bool:
        return self.drawn.ndim == 3


def _read_tables(predicted: Draws | ArrayLike, data: ArrayLike | None, var_name: str | None) -> _Comparison:
    draws = draws_of(predicted, var_name, ("posterior_predictive", "prior_predictive", "posterior"))
    if data is None:
        observed = result_group(predicted, "observed_data")
        if draws is None or observed is None or draws.name not in observed:
            raise ValueError("Pass the observed rows as `data`: `predicted` does not hold them.")
        data = observed[draws.name]
    labels = labels_of(predicted if draws is None else draws)
    if len(shape := shape_of(data)) == 2:
        data = in_label_order("the data", data, labels or range(shape[1]))
    table = read_binary(data)
    labels = labels or labels_of(data)
    if len(table.shape) < 2 or table.shape[0] < 2:
        raise ValueError(f"The data need at least two rows, one a case, but have shape {table.shape}.")
    spins = table.states().reshape(table.shape[0], -1)
    if draws is not None and draws.shape[2:] == table.shape:
        predicted = pick_draws(draws, _MOST_REPLICATES)
    elif draws is not None:
        predicted = draws.values.reshape(-1, *draws.shape[2:])
    drawn = _fit_to_data(read_binary(predicted, name="`predicted`").states(), table.shape)
    return _Comparison(spins, drawn, labels if labels and len(table.shape) == 2 else list(range(spins.shape[1])))


def _fit_to_data(drawn: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    n_sites = int(np.prod(shape[1:]))
    if drawn.shape[1:] == shape:
        return drawn.reshape(len(drawn), shape[0], n_sites)
    if drawn.ndim > 1 and len(drawn) > 1 and (drawn.shape[1:] == shape[1:] or drawn[0].size == n_sites):
        return drawn.reshape(len(drawn), n_sites)
    raise ValueError(
        f"The data have shape {shape}, so `predicted` must hold several such tables, or several of their "
        f"rows; but it has shape {drawn.shape}."
    )


def _means(spins: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.count_nonzero(spins > 0, axis=0) / np.count_nonzero(spins, axis=0)


def _correlations(spins: np.ndarray) -> np.ndarray:
    """Pearson's r of each pair over the rows that have both, in the order of `numpy.triu_indices`."""
    values = spins.astype(float)
    known = np.abs(values)
    counts = known.T @ known
    sums = values.T @ known
    spreads = np.sqrt(counts**2 - sums**2)
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = (counts * (values.T @ values) - sums * sums.T) / (spreads * spreads.T)
    return matrix[np.triu_indices(len(matrix), 1)]


def _correlation_error(r: np.ndarray, first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The large-sample standard error of r for binary variables with these rates, by the delta method."""
    with np.errstate(invalid="ignore", divide="ignore"):
        skew_1, skew_2 = ((1 - 2 * rate) / np.sqrt(rate * (1 - rate)) for rate in (first, second))
        variance = 1 - r**2 + (r + r**3 / 2) * skew_1 * skew_2 - 0.75 * r**2 * (skew_1**2 + skew_2**2)
        return np.sqrt(np.maximum(variance, 0) / counts)


def _band_of_rates(tables: _Comparison, level: float) -> np.ndarray:
    """The drawn rate and the interval's ends, as three rows."""
    counts = np.maximum(np.count_nonzero(tables.data, axis=0), 1)
    rates = _means(tables.drawn)
    # Fewer trials give the spread that the sampling errors of the data and of the draws have together.
    trials = np.ceil(counts * len(tables.drawn) / (counts + len(tables.drawn)))
    margin = 0.5 / len(tables.drawn)
    ends = binom.interval(level, trials, np.clip(rates, margin, 1 - margin))
    return np.array([rates, *(np.array(ends) / trials)])


def _band_of_replicates(tables: _Comparison, statistic: Callable[[np.ndarray], np.ndarray], level: float) -> np.ndarray:
    """The median and the interval's ends, as three rows."""
    known = np.abs(tables.data)
    check_memory(24 * len(tables.drawn) * len(statistic(known)), "The replicates' statistics", "Pass fewer draws.")
    values = np.array([statistic(table * known) for table in tables.drawn])
    with warnings.catch_warnings():
        # A statistic that no replicate defines stays NaN, and is left out of the picture.
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.nanquantile(values, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)


def _draw(
    ax: Axes | None, observed: np.ndarray, band: np.ndarray, name: Callable[[int], object], what: str, level: float
) -> Axes:
    shown = np.flatnonzero(np.isfinite(observed) & np.isfinite(band).all(axis=0))
    if not len(shown):
        raise ValueError(f"No {what} is defined in both the data and the draws: their columns are constant or empty.")
    observed = observed[shown]
    (centre, lower, upper) = band[:, shown]
    excess = np.maximum(lower - observed, observed - upper)
    missed = excess > 1e-12
    colours = np.where(missed, RED, "black")
    if len(shown) <= MOST_TICKS:
        ax = axes(ax, (5.5, 1.6 + 0.2 * len(shown)))
        rows = np.arange(len(shown))
        ax.hlines(rows, lower, upper, color=BLUE, linewidth=5, alpha=0.4)
        ax.scatter(observed, rows, c=colours, s=18, zorder=3)
        label_ticks(ax, "y", map(name, shown.tolist()))
        ax.set(xlabel=f"{what}: observed (dot) and predicted (bar)", ylim=(len(rows) - 0.5, -0.5))
    else:
        ax = axes(ax, (4.8, 4.8))
        dense = len(shown) > _MOST_INTERVALS
        ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
        if not dense:
            ax.hlines(observed, lower, upper, color=BLUE, linewidth=1, alpha=0.25)
        ax.scatter(centre, observed, c=colours, s=2 if dense else 10, linewidths=0, zorder=3, rasterized=dense)
        span = (min(*ax.get_xlim(), *ax.get_ylim()), max(*ax.get_xlim(), *ax.get_ylim()))
        ax.set(xlabel=f"predicted {what}", ylabel=f"observed {what}", xlim=span, ylim=span)
        worst = int(excess.argmax())
        if missed[worst]:
            side = "right" if centre[worst] > (centre.min() + centre.max()) / 2 else "left"
            style = {"textcoords": "offset points", "fontsize": "small", "color": RED, "ha": side, **PLAIN}
            ax.annotate(text_of(name(shown[worst])), (centre[worst], observed[worst]), (0, 4), **style)
    ax.set_title(
        f"{missed.sum():,} of {len(shown):,} outside the {100 * level:g}% predictive interval", fontsize="medium"
    )
    return ax
