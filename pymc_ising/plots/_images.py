"""Fields, filters and samples as images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._base.checks import check_count
from .._learn import BoltzmannFit
from .._models import RBMModel
from .._models.labelled import LabelledRBMModel
from ._canvas import BLUE, MOST_TICKS, PLAIN, axes, colour_bar, label_ticks
from ._reading import Draws, check_binary, draws_of, evenly, labels_of, largest, model_of, pick_draws, shades_of

# Each map has a colour for gaps that none of its values could be taken for.
_STATES = colormaps["Greys"].with_extremes(bad="#9db8cc")
_WEIGHTS = colormaps["RdBu"].with_extremes(bad="#808080")


def plot_field(
    source: Draws | ArrayLike,
    var_name: str | None = None,
    *,
    shape: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the probability that each site of a field is high: an image in two dimensions, and bars in one.

    Parameters
    ----------
    source
        A result of `pymc.sample`, `sample` or `simulate`; one of its variables; or an array of probabilities,
        such as `marginals` returns.
    var_name
        The field, if the result has more than one.
    shape
        The rows and columns to fold a flat field into.
    ax
        The axes to draw on. By default, new ones.
    """
    draws = draws_of(source, var_name)
    if draws is None:
        rates = shades_of(source, "source")
        labels = labels_of(source)
        title = "P(high)"
    else:
        chains = check_binary(draws).values
        rates = np.mean([(chain > 0).mean(axis=0) for chain in chains], axis=0)
        labels = labels_of(draws)
        title = f"P({draws.name or 'site'} is high)"
    if shape is not None:
        rates = rates.reshape(_check_shape(shape, rates.size))
    if rates.ndim > 2:
        raise ValueError(
            f"The field has shape {rates.shape}, and a map needs one or two axes. Pass a slice, such as "
            "`idata['posterior']['x'][:, :, 0]`."
        )
    ax = axes(ax)
    if rates.ndim == 2:
        aspect = "equal" if max(rates.shape) <= 20 * min(rates.shape) else "auto"
        colour_bar(ax, ax.imshow(rates, cmap="cividis", vmin=0, vmax=1, aspect=aspect), title)  # type: ignore[arg-type]
        _whole_ticks(ax)
        return ax
    if len(rates) <= MOST_TICKS:
        ax.bar(np.arange(len(rates)), rates, color=BLUE)
        label_ticks(ax, "x", labels or range(len(rates)))
    else:
        ax.stairs(rates, np.arange(len(rates) + 1) - 0.5, fill=True, color=BLUE)
        ax.set_xlabel("site")
    ax.set_ylim(0, 1)
    ax.set_ylabel(title, **PLAIN)
    return ax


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
        names. Otherwise the weights are drawn as a table, one row a hidden unit.
    limit
        The most hidden units to show. Of more, those with the largest weights are chosen.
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
    """Show states side by side, with high sites black and missing ones blue.

    Parameters
    ----------
    source
        A result of sampling, whose draws are picked evenly from all its chains; or an array with one state,
        or one set of probabilities, in each row.
    shape
        The rows and columns of one image. By default a lattice's own, or a square if the sites make one and
        have no names. Otherwise the states are drawn as a table, one a row.
    var_name
        The variable, if the result has more than one field. An RBM's is ``"v"`` by default.
    limit
        The most states to show. Of an array, the first are shown.
    ax
        The axes to draw on. By default, new ones.
    """
    limit = check_count("limit", limit)
    draws = draws_of(source, var_name, ("posterior", "prior"))
    if draws is None:
        labels = labels_of(source)
        states = shades_of(source[:limit] if np.ndim(source) > 1 else source, "source")  # type: ignore[index]
    else:
        labels = labels_of(draws)
        states = shades_of(pick_draws(draws, limit), "source")
    states = np.atleast_2d(states)
    if states.ndim > 3:
        raise ValueError(f"One state has shape {states.shape[1:]}, and an image needs one or two axes. Pass a slice.")
    if states.ndim == 3 and shape is None:
        shape = states.shape[1:]
    rows = states.reshape(len(states), -1)
    folded = _image_shape(shape, rows.shape[1], labels)
    ax = axes(ax)
    _show_rows(ax, rows, folded, labels, cmap=_STATES, vmin=0, vmax=1)
    return ax


def _check_shape(shape: Sequence[int], size: int) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise ValueError(f"`shape` must be two numbers, the rows and columns of one image, not {shape!r}.")
    height, width = (check_count("shape", side) for side in shape)
    if height * width != size:
        raise ValueError(f"`shape` is {height}×{width}, but there are {size:,} sites.")
    return height, width


def _image_shape(shape: Sequence[int] | None, size: int, labels: Sequence | None) -> tuple[int, int] | None:
    if shape is not None:
        return _check_shape(shape, size)
    side = math.isqrt(size)
    return (side, side) if side * side == size > 16 and not labels else None


def _show_rows(
    ax: Axes, rows: np.ndarray, shape: tuple[int, int] | None, labels: Sequence | None, **style: Any
) -> AxesImage:
    """Draw each row as a tile of the given shape, or with no shape as a row of a table."""
    if shape is None:
        image = ax.imshow(rows, aspect="auto", interpolation="nearest", **style)
        _whole_ticks(ax)
        if labels and len(labels) <= MOST_TICKS:
            label_ticks(ax, "x", labels)
        return image
    ax.set(xticks=[], yticks=[], frame_on=False)
    box = ax.get_window_extent()
    return ax.imshow(_mosaic(rows.reshape(-1, *shape), box.width / box.height), **style)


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


def _whole_ticks(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
