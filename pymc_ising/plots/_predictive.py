"""Predictive checks: a statistic of the data against the same statistic of what a model draws."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.stats import binom, norm

from .._base.checks import TooLargeError, check_level
from .._base.levels import Levels
from ._canvas import BLUE, GREY, MOST_TICKS, PLAIN, RED, axes, label_ticks, legend, text_of
from ._reading import Draws
from ._replicates import Comparison, read_comparison

_MOST_SITES = 1000
_MOST_INTERVALS = 2000
_MOST_BARS = 30


def plot_means(
    predicted: Draws | ArrayLike,
    data: ArrayLike | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    levels: Levels | None = None,
) -> Axes:
    """Compare how often each site is high in the data, or its mean score, with what the model predicts.

    Parameters
    ----------
    predicted
        Replicates of the whole table: a result of `pymc.sample_posterior_predictive` or
        `sample_prior_predictive`. Or many single rows: a result of `simulate`, or an array. Rows are taken as
        independent, so thin a slow chain. They show nothing of the uncertainty in the model's parameters.
    data
        The observed rows. By default those that the result holds. Missing cells are left out on both sides.
    var_name
        The variable, if the result has more than one.
    level
        The probability in each interval.
    ax
        The axes to draw on. By default, new ones.
    levels
        As in `Ordinal`, if `data` holds graded answers that are not scores from 0.
    """
    level = check_level(level)
    tables = read_comparison(predicted, data, var_name, levels)
    band = _band_of_rates(tables, level) if tables.is_binary_rows else tables.band(_means, level)
    return _draw(
        ax,
        _means(tables.data),
        band,
        lambda site: tables.labels[site],
        "rate" if tables.is_binary else "mean score",
        level,
    )


def plot_correlations(
    predicted: Draws | ArrayLike,
    data: ArrayLike | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    levels: Levels | None = None,
) -> Axes:
    """Compare the correlation of each pair of sites in the data with what the model predicts.

    A pair with a constant site has no correlation, and is left out.

    Parameters
    ----------
    predicted, data, var_name, level, ax, levels
        As in `plot_means`.
    """
    level = check_level(level)
    tables = read_comparison(predicted, data, var_name, levels)
    n_sites = len(tables.labels)
    if n_sites < 2:
        raise ValueError("Correlations need at least two columns.")
    if n_sites > _MOST_SITES:
        raise TooLargeError(f"Pairs are drawn for up to {_MOST_SITES:,} sites, not {n_sites:,}. Choose some.")
    first, second = np.triu_indices(n_sites, 1)
    if not tables.is_binary_rows:
        band = tables.band(_correlations, level)
    else:
        known = (tables.data > 0).astype(float)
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


def plot_sum_scores(
    predicted: Draws | ArrayLike,
    data: ArrayLike | None = None,
    *,
    var_name: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    levels: Levels | None = None,
) -> Axes:
    """Compare the distribution of the rows' total scores, or numbers of high sites, with what the model predicts.

    A fully connected model matches means and correlations by construction, but it can fail this check. A row's total
    leaves out its missing cells, in the data and the replicates alike.

    Parameters
    ----------
    predicted, data, var_name, level, ax, levels
        As in `plot_means`.
    """
    level = check_level(level)
    tables = read_comparison(predicted, data, var_name, levels)
    is_answered = tables.data.any(axis=1)

    def totals(codes: np.ndarray) -> np.ndarray:
        return (codes.sum(axis=1, dtype=int) - np.count_nonzero(codes, axis=1))[is_answered]

    observed_totals = totals(tables.data)
    ends = tables.band(lambda codes: np.percentile(totals(codes), [0, 100]), level)
    lowest = int(min(observed_totals.min(), ends[1, 0]))
    count = int(max(observed_totals.max(), ends[2, 1])) + 1 - lowest
    width = -(-count // _MOST_BARS)
    limits = lowest - 0.5 + width * np.arange(-(-count // width) + 1)

    def frequencies(codes: np.ndarray) -> np.ndarray:
        return np.histogram(totals(codes), limits)[0]

    observed = frequencies(tables.data)
    centre, lower, upper = tables.band(frequencies, level)
    missed = (observed < np.floor(lower)) | (observed > np.ceil(upper))
    ax = axes(ax, (5.0, 3.3))
    band = ax.stairs(upper, limits, baseline=lower, fill=True, color=BLUE, alpha=0.25, linewidth=0)
    median = ax.stairs(centre, limits, baseline=None, color=BLUE, linewidth=1.1)
    ax.scatter(limits[1:] - width / 2, observed, 16, np.where(missed, RED, "black"), zorder=3, clip_on=False)
    key = Line2D([], [], marker="o", markersize=4, color="black", linestyle="")
    legend(ax, [key, (band, median)], ["observed", "predicted"])
    ax.set(xlabel="sum score" + f" (in bins of {width})" * (width > 1), ylabel="rows")
    if ax.get_yscale() == "linear":
        ax.set_ylim(bottom=0, auto=None)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    _count_misses(ax, missed, level)
    return ax


def _count_misses(ax: Axes, missed: np.ndarray, level: float) -> None:
    title = f"{missed.sum():,} of {len(missed):,} outside the {100 * level:g}% predictive interval"
    ax.set_title(title, fontsize="medium")


def _means(codes: np.ndarray) -> np.ndarray:
    """The mean score of each column, which for two values is the rate of high."""
    with np.errstate(invalid="ignore"):
        return codes.sum(axis=0, dtype=float) / np.count_nonzero(codes, axis=0) - 1


def _correlations(codes: np.ndarray) -> np.ndarray:
    """Pearson's r of each pair over the rows that have both, in the order of `numpy.triu_indices`."""
    values = codes.astype(float)
    known = np.sign(values)
    counts = known.T @ known
    sums = values.T @ known
    spreads = np.sqrt(counts * (np.square(values).T @ known) - sums**2)
    with np.errstate(invalid="ignore", divide="ignore"):
        matrix = (counts * (values.T @ values) - sums * sums.T) / (spreads * spreads.T)
    return matrix[np.triu_indices(len(matrix), 1)]


def _correlation_error(r: np.ndarray, first: np.ndarray, second: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The large-sample standard error of r for binary variables with these rates, by the delta method."""
    with np.errstate(invalid="ignore", divide="ignore"):
        skew_1, skew_2 = ((1 - 2 * rate) / np.sqrt(rate * (1 - rate)) for rate in (first, second))
        variance = 1 - r**2 + (r + r**3 / 2) * skew_1 * skew_2 - 0.75 * r**2 * (skew_1**2 + skew_2**2)
        return np.sqrt(np.maximum(variance, 0) / counts)


def _band_of_rates(tables: Comparison, level: float) -> np.ndarray:
    """The drawn rate and the interval's ends, as three rows."""
    counts = np.maximum(np.count_nonzero(tables.data, axis=0), 1)
    rates = _means(tables.drawn)
    # Fewer trials give the spread that the sampling errors of the data and of the draws have together.
    trials = np.ceil(counts * len(tables.drawn) / (counts + len(tables.drawn)))
    margin = 0.5 / len(tables.drawn)
    ends = binom.interval(level, trials, np.clip(rates, margin, 1 - margin))
    return np.array([rates, *(np.array(ends) / trials)])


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
    _count_misses(ax, missed, level)
    return ax
