"""A network as a matrix: of evidence, or of weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .._base.checks import TooLargeError
from .._base.graph import Graph
from .._results.centrality import Scales, read_scales
from ._canvas import (
    BLUE,
    INK,
    PLAIN,
    RED,
    as_result,
    colour_bar,
    legend,
    panel_axes,
    text_of,
)
from ._couplings import NetworkPanel, Networks, read_panels

_MOST_NODES = 2000
_MOST_NAMES = 150
_EVIDENCE = {"present": BLUE, "undecided": "#a9cde6", "absent": "#ececec"}
_COUPLINGS = LinearSegmentedColormap.from_list("couplings", ["#7a2f00", RED, "#f7f7f7", BLUE, "#003350"])


def plot_evidence(
    source: Networks,
    graph: Graph | None = None,
    *,
    var_name: str = "J",
    threshold: float = 10.0,
    scales: Scales | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Show for every pair of nodes whether its edge is present, undecided or absent. It needs selection.

    Parameters
    ----------
    source, graph, var_name, threshold, ax
        As in `plot_network`.
    scales
        As in `centrality`. The nodes are put in the order of their scales, with lines between those.
    """
    panels = read_panels(source, graph, var_name, 0.95, threshold)
    if not all(panel.rule.startswith("Bayes") for panel in panels):
        raise ValueError(
            f"There are no Bayes factors for {var_name!r}. Sample with selection, as `network_model` does, and pass "
            "the whole result. Without selection, `plot_edges` shows the intervals."
        )
    all_axes = _matrix_axes(ax, panels)
    for one, panel in zip(all_axes, panels, strict=True):
        codes = pd.Index(list(_EVIDENCE)).get_indexer(panel.table["evidence"])
        _draw_matrix(one, panel, codes, scales, cmap=ListedColormap(list(_EVIDENCE.values())), vmin=0, vmax=2)
        texts = [f"{name} ({panel.has(name).sum():,})" for name in _EVIDENCE]
        handles = [Patch(color=colour) for colour in _EVIDENCE.values()]
        title = f"At a Bayes factor of {threshold:g}"
        legend(one, handles, texts, title=title, alignment="left", handlelength=1, **_key_place(panel))
    return as_result(all_axes)


def plot_couplings(
    source: Networks,
    graph: Graph | None = None,
    *,
    var_name: str = "J",
    level: float = 0.95,
    threshold: float = 10.0,
    scales: Scales | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    raw: bool = False,
) -> Any:
    """Show the mean weight of every edge as a matrix, with a dot on the edges that have evidence.

    Parameters
    ----------
    source, graph, var_name, level, threshold, ax, raw
        As in `plot_network`. Panels share one scale of colours.
    scales
        As in `plot_evidence`.
    """
    panels = read_panels(source, graph, var_name, level, threshold, raw)
    reach = max(np.abs(panel.means).max(initial=0) for panel in panels) or 1.0
    all_axes = _matrix_axes(ax, panels)
    for one, panel in zip(all_axes, panels, strict=True):
        image, cells = _draw_matrix(one, panel, panel.means, scales, cmap=_COUPLINGS, vmin=-reach, vmax=reach)
        if panel.rule:
            present = panel.has("present")
            colours = np.where(np.abs(panel.means[present]) > 0.35 * reach, "white", INK)
            one.scatter(cells[present, 0], cells[present, 1], min(9, 130 / panel.graph.n_nodes), colours, linewidths=0)
            dot = Line2D([], [], marker="o", markersize=2.5, color=INK, linestyle="")
            legend(one, [dot], [panel.rule], handletextpad=0, **_key_place(panel))
    box = (1.03, 0.0, 0.03, 1.0) if panels[-1].graph.is_directed else (0.8, 0.52, 0.03, 0.36)
    colour_bar(all_axes[-1], image, panels[0].quantity(var_name), box)
    return as_result(all_axes)


def _key_place(panel: NetworkPanel) -> dict[str, Any]:
    """A triangle leaves a corner free."""
    if not panel.graph.is_directed:
        return {"loc": "upper right"}
    return {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "ncols": 3, "columnspacing": 1}


def _matrix_axes(ax: Axes | Sequence[Axes] | None, panels: list[NetworkPanel]) -> list[Axes]:
    n_nodes = panels[0].graph.n_nodes
    if n_nodes > _MOST_NODES:
        raise TooLargeError(f"A matrix is drawn up to {_MOST_NODES:,} nodes, and this has {n_nodes:,}.")
    if n_nodes < 2:
        raise ValueError("A matrix of edges needs at least two nodes.")
    side = float(np.clip(2.6 + 0.085 * n_nodes, 3.6, 11))
    return panel_axes(ax, len(panels), (side, side))


def _draw_matrix(
    ax: Axes, panel: NetworkPanel, values: np.ndarray, scales: Scales | None, **style: Any
) -> tuple[AxesImage, np.ndarray]:
    """The lower triangle. Also returns each edge's column and row."""
    if panel.graph.is_directed:
        return _draw_directed_matrix(ax, panel, values, scales, **style)
    n_nodes = panel.graph.n_nodes
    members, scale_names = read_scales(scales, panel.nodes)
    order = np.argsort(members, kind="stable")
    cells = np.sort(order.argsort()[panel.graph.edges], axis=1) - [0, 1]
    matrix = np.full((n_nodes - 1, n_nodes - 1), np.nan)
    matrix[cells[:, 1], cells[:, 0]] = values
    image = ax.imshow(matrix, interpolation="nearest", **style)
    ax.set(frame_on=False, xticks=[], yticks=[], autoscale_on=False)
    if n_nodes <= _MOST_NAMES:
        names = [text_of(panel.nodes[node]) for node in order]
        size = min(9.0, 0.72 * ax.get_position().height * ax.figure.bbox.height * 72 / ax.figure.dpi / n_nodes)
        ax.set_xticks(range(n_nodes - 1), names[:-1], rotation=90, fontsize=size, **PLAIN)
        ax.set_yticks(range(n_nodes - 1), names[1:], fontsize=size, **PLAIN)
        ax.tick_params(length=0)
        for draw in (ax.hlines, ax.vlines):
            draw(np.arange(n_nodes) - 0.5, -0.5, n_nodes - 1.5, "white", linewidth=min(1.0, 20 / n_nodes))
    for last in np.flatnonzero(np.diff(members[order])):
        ax.plot([-0.5, last + 0.5, last + 0.5], [last - 0.5, last - 0.5, n_nodes - 1.5], color=INK, linewidth=0.8)
    for number, name in enumerate(scale_names):
        middle = np.flatnonzero(members[order] == number).mean()
        style = {"rotation": -45, "rotation_mode": "anchor", "ha": "center", "va": "bottom", "fontsize": "x-small"}
        ax.annotate(text_of(name), (middle + 0.1, middle - 1.1), annotation_clip=False, **style, **PLAIN)
    if panel.title:
        ax.set_title(panel.title, **PLAIN)
    return image, cells


def _draw_directed_matrix(
    ax: Axes, panel: NetworkPanel, values: np.ndarray, scales: Scales | None, **style: Any
) -> tuple[AxesImage, np.ndarray]:
    """Edges go from a row to a column."""
    graph = panel.graph
    members = read_scales(scales, panel.nodes[: graph.n_items])[0]
    columns = np.argsort(members, kind="stable")
    rows = np.arange(graph.n_items, graph.n_nodes) if graph.n_covariates else columns
    cells = np.column_stack(
        [pd.Index(own).get_indexer(end) for own, end in zip((columns, rows), graph.edges.T[::-1], strict=True)]
    )
    matrix = np.full((len(rows), len(columns)), np.nan)
    matrix[cells[:, 1], cells[:, 0]] = values
    image = ax.imshow(matrix, interpolation="nearest", **style)
    ax.set(frame_on=False, autoscale_on=False, xlabel="to", ylabel="from")
    size = min(9.0, 0.72 * ax.get_position().width * ax.figure.bbox.width * 72 / ax.figure.dpi / len(columns))
    ax.set_xticks(
        range(len(columns)), [text_of(panel.nodes[node]) for node in columns], rotation=90, fontsize=size, **PLAIN
    )
    ax.set_yticks(range(len(rows)), [text_of(panel.nodes[node]) for node in rows], fontsize=size, **PLAIN)
    ax.tick_params(length=0)
    width = min(1.0, 20 / len(columns))
    ax.hlines(np.arange(len(rows)) - 0.5, -0.5, len(columns) - 0.5, "white", linewidth=width)
    ax.vlines(np.arange(len(columns)) - 0.5, -0.5, len(rows) - 0.5, "white", linewidth=width)
    for last in np.flatnonzero(np.diff(members[columns])):
        for draw in (ax.axvline,) if graph.n_covariates else (ax.axvline, ax.axhline):
            draw(last + 0.5, color=INK, linewidth=0.8)
    if panel.title:
        ax.set_title(panel.title, pad=30, **PLAIN)
    return image, cells
