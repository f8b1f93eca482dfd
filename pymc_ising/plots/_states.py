"""States over time: those of hidden chains, and the prevalence that a multistate model expects."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from .._base.checks import check_level, some_of
from .._compat import InferenceData
from .._results.multistate import prevalence
from ._canvas import INK, PLAIN, axes, class_colours, label_ticks, legend, text_of, whole_ticks

_OUTSIDE = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}


def plot_states(
    states: xr.Dataset, *, sequence: Hashable = None, colors: Sequence[ColorType] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the probability of each state over time, behind the observations if they are numbers.

    Several sequences are drawn as one row each, sorted by their mean state, with the states' colours mixed by their
    probabilities.

    Parameters
    ----------
    states
        A result of `hidden_states`, or a selection from it.
    sequence
        The label of the one sequence to draw.
    colors
        One colour per state.
    ax
        The axes to draw on. By default, new ones.
    """
    if not isinstance(states, xr.Dataset) or not {"probability", "likeliest"} <= set(states.data_vars):
        raise TypeError(f"`states` must be a result of `hidden_states`, not a {type(states).__name__}.")
    *batch, step = states["likeliest"].dims
    if sequence is not None:
        if len(batch) != 1 or sequence not in states.get_index(batch[0]):
            known = (
                f"The sequences are {some_of(states.get_index(batch[0]))}" if len(batch) == 1 else "Use `states.sel`"
            )
            raise ValueError(f"There is no sequence {sequence!r}. {known}.")
        states = states.sel({batch[0]: sequence})
    probability = states["probability"].transpose(..., step, "state").values
    colours = class_colours(probability.shape[-1], colors)
    ax = axes(ax, (7.5, 3.6))
    if probability[..., 0, 0].size == 1:
        _draw_one(ax, states.squeeze([dim for dim in batch if dim in states.dims]), step, colours)
    else:
        _draw_many(ax, probability.reshape(-1, *probability.shape[-2:]), states.get_index(step), colours)
        ax.set_xlabel(text_of(step), **PLAIN)
    names = [f"state {text_of(name)}" for name in states["state"].values.tolist()]
    legend(ax, [Patch(color=colour) for colour in colours], names, ncols=min(len(names), 6), **_OUTSIDE)
    return ax


def _draw_one(ax: Axes, states: xr.Dataset, step: Hashable, colours: np.ndarray) -> None:
    states = states.isel({step: states["likeliest"].values >= 0})
    clock = states["times" if "times" in states else step].values
    clock = clock if clock.dtype.kind in "iufM" else np.arange(len(clock))
    shares = states["probability"].transpose("state", step).values
    ax.stackplot(clock, shares, colors=colours, alpha=0.55, step="mid", linewidth=0)
    ax.set(ylim=(0, 1), ylabel="probability")
    ax.set_xlabel("time" if "times" in states else text_of(step), **PLAIN)
    ax.margins(x=0)
    if "observed" in states:
        twin = ax.twinx()
        twin.plot(clock, states["observed"].values, ".-", color=INK, linewidth=0.8, markersize=3)
        twin.set_ylabel("observed")
        twin.margins(x=0)
        if "labels" in states["observed"].attrs:
            label_ticks(twin, "y", states["observed"].attrs["labels"])


def _draw_many(ax: Axes, probability: np.ndarray, steps: Sequence, colours: np.ndarray) -> None:
    is_known = np.isfinite(probability[..., 0])
    means = np.nansum(probability @ np.arange(len(colours)), axis=1) / np.maximum(is_known.sum(axis=1), 1)
    picture = np.where(is_known[..., None], probability @ colours, 1.0).clip(0, 1)
    labels = np.asarray(steps)
    is_even = labels.dtype.kind in "iu" and (np.diff(labels) == 1).all()
    first = labels[0] if is_even else 0
    extent = (first - 0.5, first + len(labels) - 0.5, len(picture), 0)
    ax.imshow(picture[np.argsort(means, kind="stable")], aspect="auto", interpolation="nearest", extent=extent)
    ax.set_ylabel("sequences, sorted")
    whole_ticks(ax)


def plot_prevalence(
    idata: InferenceData, *, level: float = 0.95, colors: Sequence[ColorType] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the share of people in each state since their first visit, as observed and as a `multistate_model` expects.

    The observed shares are Aalen–Johansen estimates, which allow for people who leave the study. A change is placed
    midway between its two visits, so they are rough where visits are far apart. The expected shares are for the same
    people, with their covariates, and with any misclassification.

    Parameters
    ----------
    idata
        A result of sampling the model, which may have been saved and loaded.
    level
        The probability of the band round each expected share. It leaves out the sampling error of the observed one.
    colors
        One colour per state.
    ax
        The axes to draw on. By default, new ones.
    """
    tail = (1 - check_level(level)) / 2
    found = prevalence(idata)
    colours = class_colours(len(found.states), colors)
    lower, middle, upper = np.quantile(found.expected, [tail, 0.5, 1 - tail], axis=0)
    ax = axes(ax, (6.5, 4.2))
    changes = np.append(found.changes, max(found.changes[-1], found.grid[-1]))
    for state, colour in enumerate(colours):
        ax.fill_between(found.grid, lower[:, state], upper[:, state], color=colour, alpha=0.2, linewidth=0)
        ax.plot(found.grid, middle[:, state], "--", color=colour, linewidth=1)
        ax.step(changes, np.append(found.observed[:, state], found.observed[-1, state]), color=colour, where="post")
    ax.set(xlim=(0, found.grid[-1]), ylim=(0, 1), xlabel="time since the first visit", ylabel="share of people")
    ax.spines[["top", "right"]].set_visible(False)
    handles = [*(Patch(color=colour) for colour in colours), *(Line2D([], [], color=INK, ls=ls) for ls in ("-", "--"))]
    names = [*(f"state {text_of(name)}" for name in found.states), "observed", "expected"]
    legend(ax, handles, names, ncols=min(len(names), 6), columnspacing=1.0, **_OUTSIDE)
    return ax
