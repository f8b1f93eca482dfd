"""A network's numbers as charts: the intervals of edges and of centrality."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .._base.checks import check_count
from .._base.graph import Graph
from .._compat import InferenceData
from .._results.centrality import MEASURES, Scales, centrality
from ._canvas import (
    GREY,
    INK,
    PLAIN,
    as_result,
    axes,
    class_colours,
    edge_name,
    legend,
    name_rows,
    panel_axes,
    text_of,
)
from ._couplings import Networks, read_panels
from ._reading import largest

_MARKERS = "osD^v"


def plot_edges(
    source: Networks,
    graph: Graph | None = None,
    *,
    var_name: str = "J",
    level: float = 0.95,
    threshold: float = 10.0,
    limit: int = 30,
    ax: Axes | None = None,
    raw: bool = False,
) -> Axes:
    """Show the strongest edges with their intervals, in order. The dot is filled where the edge has evidence.

    Under selection, means and intervals include the draws in which the edge is absent.

    Parameters
    ----------
    source, graph, var_name, level, threshold, raw
        As in `plot_network`. Groups, or the entries of a dict, share the axes and get a colour each.
    limit
        The most edges to show.
    ax
        The axes to draw on. By default, new ones.
    """
    panels = read_panels(source, graph, var_name, level, threshold, raw)
    is_directed = panels[0].graph.is_directed
    if any(panel.graph.is_directed != is_directed for panel in panels):
        raise ValueError("Directed and undirected edges cannot share one chart. Draw each `var_name` on its own.")
    ends = [panel.graph.edges if is_directed else np.sort(panel.graph.edges, axis=1) for panel in panels]
    tables = [panel.table.set_axis(pd.MultiIndex.from_arrays(own.T)) for panel, own in zip(panels, ends, strict=True)]
    means = pd.concat([table["mean"] for table in tables], axis=1)
    shown = means.iloc[largest(means.abs().max(axis=1).to_numpy(), check_count("limit", limit))]
    shown = shown.mean(axis=1).sort_values(ascending=False, kind="stable").index
    ax = axes(ax, (5.0, 1.2 + len(shown) * (0.13 + 0.04 * len(panels))))
    rows = [table.reindex(shown) for table in tables]
    handles = _draw_intervals(
        ax, [own[["mean", "lower", "upper"]] for own in rows], [own["evidence"] == "present" for own in rows]
    )
    nodes = panels[0].nodes
    name_rows(ax, [edge_name(nodes[first], nodes[second], is_directed) for first, second in shown])
    some = f", {len(shown)} strongest of {len(means):,}" if len(shown) < len(means) else ""
    ax.set_xlabel(f"{panels[0].quantity(var_name)}\n({100 * level:g}% interval{some})", **PLAIN)
    keys = [(handle, panel.title) for handle, panel in zip(handles, panels, strict=True) if panel.title]
    if panels[0].rule:
        keys.append((Line2D([], [], marker="o", markersize=4, color=INK, linestyle=""), f"filled: {panels[0].rule}"))
    if keys:
        _legend_above(ax, *zip(*keys, strict=True))
    return ax


def plot_centrality(
    source: InferenceData | pd.DataFrame,
    *,
    var_name: str = "J",
    scales: Scales | None = None,
    level: float = 0.95,
    measures: Sequence[str] | str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    raw: bool = False,
) -> Any:
    """Show each node's centrality with its interval, one panel per measure, in the order of the first.

    Parameters
    ----------
    source
        A result of sampling, or the table that `centrality` made of one. Groups get a colour each.
    var_name, scales, level, raw
        As in `centrality`.
    measures
        Some of the measures that `centrality` gives, such as ``"strength"``, ``"out_strength"`` or
        ``"predictability"``. By default all but the last.
    ax
        The axes to draw on, one per measure. By default, new ones.
    """
    table = (
        source
        if isinstance(source, pd.DataFrame)
        else centrality(source, var_name, scales=scales, level=level, raw=raw)
    )
    known = [name for name in MEASURES if name in table]
    sums = [name for name in known if name != "predictability"]
    measures = sums if measures is None else [measures] if isinstance(measures, str) else list(measures)
    if not measures or not set(measures) <= set(known):
        raise ValueError(f"`measures` must be among {known}, which `centrality` gives. Bridge strength needs `scales`.")
    leading = list(table.columns[: table.columns.get_loc("node")])
    groups = dict(iter(table.groupby(leading, sort=False))) if leading else {(): table}
    order = table.groupby("node", sort=False)[measures[0]].mean().sort_values(ascending=False, kind="stable").index
    height = 1.0 + len(order) * (0.12 + 0.04 * len(groups))
    all_axes = panel_axes(ax, len(measures), (1.7 + 1.6 / len(measures), height))
    for one, name in zip(all_axes, measures, strict=True):
        columns = [name, f"{name}_lower", f"{name}_upper"]
        handles = _draw_intervals(one, [own.set_index("node").reindex(order)[columns] for own in groups.values()])
        name_rows(one, [text_of(node) for node in order])
        one.tick_params(labelleft=one is all_axes[0])
        one.set_xlabel(name.replace("_", " "))
    if leading:
        _legend_above(all_axes[-1], handles, [", ".join(map(text_of, key)) for key in groups])
    return as_result(all_axes)


def _draw_intervals(ax: Axes, tables: list[pd.DataFrame], filled: list[pd.Series] | None = None) -> list[Line2D]:
    """Each table has a mean, a lower and an upper end. Returns a legend's handle for each."""
    handles = []
    for number, (table, colour) in enumerate(zip(tables, class_colours(len(tables)), strict=True)):
        mean, lower, upper = table.to_numpy().T
        rows = np.arange(len(table)) + 0.7 * ((number + 0.5) / len(tables) - 0.5)
        faces = np.where(True if filled is None else filled[number].to_numpy()[:, None], [colour], 1.0)
        marker = _MARKERS[number % len(_MARKERS)]
        ax.hlines(rows, lower, upper, color=colour, linewidth=1.1)
        ax.scatter(mean, rows, 15, marker=marker, facecolors=faces, edgecolors=[colour], linewidths=0.9, zorder=3)
        handles.append(Line2D([], [], marker=marker, markersize=4, color=colour, linestyle=""))
    ax.axvline(0, color=GREY, linewidth=0.7, zorder=1)
    return handles


def _legend_above(ax: Axes, handles: Sequence[Line2D], labels: Sequence[str]) -> None:
    spacing = {"borderaxespad": 0, "handletextpad": 0.2, "columnspacing": 1}
    legend(ax, handles, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **spacing)
