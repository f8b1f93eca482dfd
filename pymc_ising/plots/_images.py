"""Filters and samples as images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.image import AxesImage
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from .._base.checks import check_count
from .._base.containers import as_pandas
from .._learn import BoltzmannFit
from .._models import RBMModel
from .._models.labelled import LabelledRBMModel
from ._canvas import MOST_TICKS, ORANGE, axes, class_colours, colour_bar, label_ticks, legend, whole_ticks
from ._reading import (
    Draws,
    as_numbers,
    check_image_shape,
    count_classes,
    draws_of,
    evenly,
    labels_of,
    largest,
    model_of,
    pick_draws,
    shades_of,
)

# Each map has a colour for gaps that none of its values could be taken for.
_GAP = "#9db8cc"
_STATES = colormaps["Greys"].with_extremes(bad=_GAP)
_WEIGHTS = colormaps["RdBu"].with_extremes(bad="#808080")


def plot_filters(
    model: RBMModel | LabelledRBMModel | BoltzmannFit,
    shape: Sequence[int] | None = None,
    *,
    limit: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Show the weights of an RBM's hidden units: blue if positive and red if negative, on one scale.

    Parameters
    ----------
    model
        An `RBMModel` or a `LabelledRBMModel`, or a fit of one.
    shape
        The rows and columns of one image. By default a square, if the visible units make one and have no
        names. Otherwise the weights are drawn as a table, one row per hidden unit.
    limit
        The most hidden units to show. If there are more, those with the largest weights are chosen.
    ax
        The axes to draw on. By default, new ones.
    """
    model = model_of(model)  # type: ignore[assignment]
    if not isinstance(model, RBMModel | LabelledRBMModel):
        raise TypeError(f"`model` must be an RBM or a fit of one, not a {type(model).__name__}.")
    units = largest(np.linalg.norm(model.W, axis=0), check_count("limit", limit))
    weights = model.W.T[units]
    folded = _image_shape(shape, model.n_visible, model.labels)
    reach = float(np.abs(weights).max()) or 1.0
    ax = axes(ax)
    image = _show_rows(ax, weights, folded, model.labels, cmap=_WEIGHTS, vmin=-reach, vmax=reach)
    colour_bar(ax, image, "weight")
    if folded is None:
        ax.set_ylabel("hidden unit")
        ticks = evenly(len(units), 20)
        ax.set_yticks(ticks, units[ticks])
    if len(units) < model.n_hidden:
        ax.set_title(f"The {len(units)} strongest of {model.n_hidden:,} hidden units", fontsize="medium")
    return ax


def plot_samples(
    source: Draws | ArrayLike,
    shape: Sequence[int] | None = None,
    *,
    var_name: str | None = None,
    limit: int = 36,
    ax: Axes | None = None,
) -> Axes:
    """Show states side by side, with high sites black and missing ones orange. More classes get a colour each.

    Parameters
    ----------
    source
        A result of sampling, whose draws are picked evenly from all its chains; or an array with one state,
        or one set of probabilities, in each row.
    shape
        The rows and columns of one image. By default a lattice's own, or a square if the sites make one and
        have no names. Otherwise the states are drawn as a table, one per row.
    var_name
        The variable, if the result has more than one field. An RBM's is ``"v"`` by default.
    limit
        The most states to show. For an array, the first rows are shown.
    ax
        The axes to draw on. By default, new ones.
    """
    limit = check_count("limit", limit)
    draws = draws_of(source, var_name, ("posterior", "prior"))
    if draws is None:
        labels = labels_of(source)
        source = as_pandas(source)
        picked = source[:limit] if np.ndim(source) > 1 else source  # type: ignore[index]
    else:
        labels = labels_of(draws)
        picked = pick_draws(draws, limit)
    n_classes = (draws is not None and draws.attrs.get("n_states")) or count_classes(picked, may_have_gaps=True)
    states = np.atleast_2d(as_numbers(picked, "source") if n_classes > 2 else shades_of(picked, "source"))
    if states.ndim > 3:
        raise ValueError(f"One state has shape {states.shape[1:]}, and an image needs one or two axes. Pass a slice.")
    if states.ndim == 3 and shape is None:
        shape = states.shape[1:]
    rows = states.reshape(len(states), -1)
    folded = _image_shape(shape, rows.shape[1], labels)
    ax = axes(ax)
    if n_classes > 2:
        classes = ListedColormap(class_colours(n_classes)).with_extremes(bad="white")
        _show_rows(ax, rows, folded, labels, cmap=classes, vmin=-0.5, vmax=n_classes - 0.5)
    else:
        _show_rows(ax, rows, folded, labels, cmap=_STATES, vmin=0, vmax=1)
    if np.isnan(rows).any():
        colour = "black" if n_classes > 2 else ORANGE
        _show_rows(ax, np.where(np.isnan(rows), 1.0, np.nan), folded, labels, cmap=ListedColormap([colour]))
        legend(ax, [Patch(color=colour)], ["missing"], loc="lower right", bbox_to_anchor=(1, 1), borderpad=0)
    return ax


def _image_shape(shape: Sequence[int] | None, size: int, labels: Sequence | None) -> tuple[int, int] | None:
    if shape is not None:
        return check_image_shape(shape, size)
    side = math.isqrt(size)
    return (side, side) if side * side == size > 16 and not labels else None


def _show_rows(
    ax: Axes, rows: np.ndarray, shape: tuple[int, int] | None, labels: Sequence | None, **style: Any
) -> AxesImage:
    """Draw each row as a tile of the given shape, or with no shape as a row of a table."""
    if shape is None:
        image = ax.imshow(rows, aspect="auto", interpolation="nearest", **style)
        whole_ticks(ax)
        if labels and len(labels) <= MOST_TICKS:
            label_ticks(ax, "x", labels)
        return image
    ax.set(xticks=[], yticks=[], frame_on=False)
    # The axes' own box, before any image has shrunk it.
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    mosaic = _mosaic(rows.reshape(-1, *shape), box.width / box.height)
    return ax.imshow(mosaic, interpolation="nearest", **style)


def _mosaic(tiles: np.ndarray, aspect: float) -> np.ndarray:
    """Tiles in reading order with NaN between them, in the grid that fills a box of this aspect best."""
    count, height, width = tiles.shape
    gap = max(1, min(height, width) // 50)

    def merit(columns: int) -> float:
        rows = -(-count // columns)
        return min(aspect / (columns * width), 1 / (rows * height)) * count / (rows * columns)

    columns = max(range(1, count + 1), key=merit)
    mosaic = np.full((-(-count // columns) * (height + gap) + gap, columns * (width + gap) + gap), np.nan)
    for number, tile in enumerate(tiles):
        top = number // columns * (height + gap) + gap
        left = number % columns * (width + gap) + gap
        mosaic[top : top + height, left : left + width] = tile
    return mosaic
