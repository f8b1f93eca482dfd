"""A field as a map: the probability of high, or the likeliest class and how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Patch
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from .._base.checks import check_choice
from .._base.containers import as_pandas
from .._base.graph import Graph, check_graph
from ._canvas import BLUE, MOST_TICKS, PLAIN, axes, class_colours, colour_bar, label_ticks, legend, whole_ticks
from ._reading import (
    Draws,
    Positions,
    check_image_shape,
    count_classes,
    draws_of,
    is_binary,
    labels_of,
    read_positions,
    shades_of,
)

_GROUPS = ("posterior", "posterior_predictive", "prior", "prior_predictive")
_SHOWS = ("both", "class", "uncertainty")
_MOST_LEGEND_CLASSES = 20
# A site whose likeliest class has this probability or less is drawn white.
_UNSURE = 0.5


class _SiteProbabilities(NamedTuple):
    """Of high, in the field's shape; or if `has_classes`, of each class, on one more axis."""

    values: np.ndarray
    has_classes: bool
    name: str
    labels: list | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[: self.values.ndim - self.has_classes]


def plot_field(
    source: Draws | ArrayLike,
    var_name: str | None = None,
    *,
    shape: Sequence[int] | None = None,
    group: str | None = None,
    positions: Positions | None = None,
    graph: Graph | None = None,
    show: str = "both",
    colors: Sequence[ColorType] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map a field: an image in two dimensions, dots at `positions`, or else bars.

    A binary field shows the probability that each site is high. One with more classes shows each site's likeliest
    class, fading to white as that class's probability falls to a half. Chains are pooled, so they must agree on the
    names of the classes.

    Parameters
    ----------
    source
        A result of sampling, predictive sampling or `simulate`; one of its variables; an array of probabilities,
        such as `marginals` returns; or one state.
    var_name
        The field, if the result has more than one.
    shape
        The rows and columns to reshape a flat field into.
    group
        The group of the result to read, such as ``"posterior_predictive"``. By default the first that has the field.
    positions
        For sites that are not on a grid, the x and y of each: an array, or a dict by label.
    graph
        With `positions`, the edges to draw beneath the sites.
    show
        For more than two classes: ``"class"`` alone, ``"uncertainty"`` alone, or ``"both"`` in one picture.
    colors
        One colour per class.
    ax
        The axes to draw on. By default, new ones.
    """
    check_choice("show", show, _SHOWS)
    draws = draws_of(source, var_name, _GROUPS if group is None else [group])
    field = _of_array(source) if draws is None else _of_draws(draws)
    if shape is not None:
        folded = check_image_shape(shape, int(np.prod(field.shape)))
        field = field._replace(values=field.values.reshape(*folded, *field.values.shape[len(field.shape) :]))
    if len(field.shape) > 2:
        raise ValueError(
            f"The field has shape {field.shape}, and a map needs one or two axes. Pass a slice, such as "
            "`idata['posterior']['x'][:, :, 0]`."
        )
    places = _read_places(field, positions, graph)
    palette = class_colours(field.values.shape[-1], colors) if field.has_classes else None
    ax = axes(ax)
    if places is None and len(field.shape) == 1:
        _draw_bars(ax, field, palette)
    elif palette is None:
        _draw_shades(ax, field.values, places, graph, "cividis", 1.0, f"P({field.name} is high)")
    elif show == "uncertainty":
        doubt = 1 - field.values.max(axis=-1)
        _draw_shades(ax, doubt, places, graph, "Greys", 1 - 1 / len(palette), "P(not the likeliest class)")
    else:
        _draw_classes(ax, field.values, places, graph, palette, fades=show == "both")
    return ax


def _of_draws(draws: xr.DataArray) -> _SiteProbabilities:
    chains = draws.values
    name = str(draws.name or "site")
    if is_binary(draws):
        rates = np.mean([(chain > 0).mean(axis=0) for chain in chains], axis=0)
        return _SiteProbabilities(rates, False, name, labels_of(draws))
    n_classes = draws.attrs.get("n_states") or (count_classes(chains) if draws.ndim > 2 else 0)
    if not n_classes:
        raise ValueError(
            f"{draws.name!r} is not an array of 0/1 or -1/+1 values, nor of classes. Name a field in `var_name`."
        )
    by_class = [np.mean([(chain == value).mean(axis=0) for chain in chains], axis=0) for value in range(n_classes)]
    return _SiteProbabilities(np.stack(by_class, axis=-1), True, name, labels_of(draws))


def _of_array(source: ArrayLike) -> _SiteProbabilities:
    source = as_pandas(source)
    if (n_classes := count_classes(source)) > 2:
        return _SiteProbabilities(np.eye(n_classes)[np.asarray(source, int)], True, "site", labels_of(source))
    shades = shades_of(source, "source")
    is_state = np.isin(shades, (0, 1)).all() and shades.ndim < 3
    has_classes = shades.ndim > 1 and not is_state and np.allclose(shades.sum(axis=-1), 1, atol=1e-6)
    return _SiteProbabilities(shades, has_classes, "site", None if has_classes else labels_of(source))


def _read_places(field: _SiteProbabilities, positions: Positions | None, graph: Graph | None) -> np.ndarray | None:
    if positions is None:
        if graph is not None:
            raise ValueError("`graph` is drawn at `positions`: pass the x and y of each site too.")
        return None
    n_sites = int(np.prod(field.shape))
    labels = field.labels if len(field.shape) == 1 else None
    if graph is not None:
        if check_graph(graph).n_nodes != n_sites:
            raise ValueError(f"The graph has {graph.n_nodes:,} nodes, but the field has {n_sites:,} sites.")
        labels = labels if graph.labels is None else list(graph.labels)
    return read_positions(positions, labels or range(n_sites))


def _draw_bars(ax: Axes, field: _SiteProbabilities, palette: np.ndarray | None) -> None:
    heights = field.values.T if field.has_classes else field.values[None]
    n_sites = heights.shape[1]
    floor = np.zeros(n_sites)
    for height, colour in zip(heights, [BLUE] if palette is None else palette, strict=True):
        if n_sites <= MOST_TICKS:
            ax.bar(np.arange(n_sites), height, bottom=floor, color=colour)
        else:
            ax.stairs(floor + height, np.arange(n_sites + 1) - 0.5, baseline=floor, fill=True, color=colour)
        floor = floor + height
    if n_sites <= MOST_TICKS:
        label_ticks(ax, "x", field.labels or range(n_sites))
    else:
        ax.set_xlabel("site")
    ax.set_ylim(0, 1)
    ax.set_ylabel("probability" if field.has_classes else f"P({field.name} is high)", **PLAIN)
    if palette is not None:
        _class_legend(ax, palette, fades=False)


def _draw_shades(
    ax: Axes, shades: np.ndarray, places: np.ndarray | None, graph: Graph | None, cmap: str, top: float, title: str
) -> None:
    if places is None:
        scale: ScalarMappable = _draw_image(ax, shades, cmap=cmap, vmin=0, vmax=top)
    else:
        scale = ScalarMappable(Normalize(0, top), cmap)
        _draw_dots(ax, scale.to_rgba(shades.ravel()), places, graph)
    colour_bar(ax, scale, title)


def _draw_classes(
    ax: Axes, values: np.ndarray, places: np.ndarray | None, graph: Graph | None, palette: np.ndarray, fades: bool
) -> None:
    colours = palette[values.argmax(axis=-1)]
    if fades:
        sureness = ((values.max(axis=-1, keepdims=True) - _UNSURE) / (1 - _UNSURE)).clip(0, 1)
        colours = 1 - sureness * (1 - colours)
    if places is None:
        _draw_image(ax, colours)
    else:
        _draw_dots(ax, colours.reshape(-1, 3), places, graph)
    _class_legend(ax, palette, fades=fades and values.max(axis=-1).min() < 1)


def _draw_image(ax: Axes, values: np.ndarray, **style: str | float) -> ScalarMappable:
    is_compact = max(values.shape[:2]) <= 20 * min(values.shape[:2])
    whole_ticks(ax)
    return ax.imshow(values, aspect="equal" if is_compact else "auto", **style)  # type: ignore[arg-type]


def _draw_dots(ax: Axes, colours: np.ndarray, places: np.ndarray, graph: Graph | None) -> None:
    if graph is not None:
        ax.add_collection(LineCollection(list(places[graph.edges]), colors="#c8c8c8", linewidths=0.6, zorder=1))
    size = float(np.clip(12_000 / len(places), 2, 200))
    ax.scatter(
        places[:, 0], places[:, 1], s=size, c=colours, edgecolors="#404040", linewidths=min(0.6, size / 80), zorder=2
    )
    ax.set_aspect("equal")


def _class_legend(ax: Axes, palette: np.ndarray, fades: bool) -> None:
    if len(palette) > _MOST_LEGEND_CLASSES:
        return
    colours = [*palette, *["white"] * int(fades)]
    names = [*map(str, range(len(palette))), *["unsure"] * int(fades)]
    handles = [Patch(facecolor=colour, edgecolor="#404040", linewidth=0.5) for colour in colours]
    legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1), title="class", handlelength=1, alignment="left")
