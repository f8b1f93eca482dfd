"""Couplings as a network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.typing import ColorType

from .._base.checks import RandomSeed, TooLargeError, as_generator
from .._base.graph import Graph
from .._results.centrality import Scales, read_scales
from ._arrows import draw_arrows
from ._canvas import BLUE, GREY, INK, PLAIN, RED, as_result, class_colours, legend, panel_axes, text_of
from ._couplings import NetworkPanel, Networks, PanelGraph, read_panels
from ._layout import force_layout, largest_scale, tidy
from ._nodes import RING, Nodes, boxes_of, draw_nodes, name_fixed_nodes
from ._reading import Positions, read_positions

_MOST_EDGES = 50_000
_MOST_LABELS = 200
_MOST_NODES_LAID_OUT = 1000
# Past this many edges, some pass under a node wherever it stands.
_MOST_EDGES_AVOIDED = 400
_FONT_SIZE = 9.0
# The share of the page that the nodes may cover.
_NODES_SHARE = 0.13
_WIDEST = 5.0
_THINNEST = 0.3
# In points.
_DOT_RADIUS = 4.0


def plot_network(
    source: Networks,
    graph: Graph | None = None,
    *,
    var_name: str | Sequence[str] = "J",
    level: float = 0.95,
    positions: Positions | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    scales: Scales | None = None,
    colors: Sequence[ColorType] | None = None,
    threshold: float = 10.0,
    undecided: bool = False,
    widest: float | None = None,
    raw: bool = False,
    predictability: bool = False,
    random_seed: RandomSeed = 0,
) -> Any:
    """Draw the edges that the data support: blue if positive, red if negative, and wider if stronger.

    Under selection, those are the edges that `edge_table` calls present. Otherwise they are those whose central
    interval excludes zero. Groups, or a dict of results, get a panel each, with one layout and one scale of widths.
    Directed edges are arrows and loops.

    Parameters
    ----------
    source
        A result of sampling, or one of its variables, with one coupling per edge. Or a model on a graph or a fit of
        one, which have no uncertainty to show. Or a dict of any of these by title.
    graph
        The graph of a posterior's couplings, if `sample` did not record it and its coordinates do not name the edges.
    var_name
        The couplings' name in the result, such as ``"difference"`` or ``"effects"``. Or a list of names, such as
        ``["J", "lagged"]``, for a panel each.
    level, threshold
        As in `edge_table`.
    positions
        The x and y of each node: an array, or a dict by label. By default a force-directed layout, or a lattice's grid.
    ax
        The axes to draw on, one per panel. By default, new ones.
    scales
        The scale or community of each node, which sets its colour, as in `centrality`.
    colors
        One colour per scale.
    undecided
        Also draw the undecided edges, faint and dashed.
    widest
        The weight that gets the widest line, to match another figure. By default the largest that is drawn.
    raw
        Draw the couplings themselves, in place of the standardised weights of `edge_table`. A model, or a result
        without rows of items, has only those.
    predictability
        Draw a ring round each node, filled for the share of its variance that `centrality` reports as explained.
    random_seed
        Another seed gives another layout.

    Returns
    -------
    The axes, or an array of them if there are several panels. Either has a ``figure``.
    """
    panels = read_panels(source, graph, var_name, level, threshold, raw, predictability)
    links = panels[0].graph
    if predictability and all(panel.shares is None for panel in panels):
        raise ValueError('`predictability` needs the whole result of a `network_model`, and its "J" or "lagged".')
    if (n_edges := max(panel.graph.n_edges for panel in panels)) > _MOST_EDGES:
        raise TooLargeError(f"A network is drawn up to {_MOST_EDGES:,} edges, and this has {n_edges:,}.")
    if widest is not None and not widest > 0:
        raise ValueError(f"`widest` must be a positive weight, not {widest}.")
    places = _fixed_places(links) if positions is None else read_positions(positions, panels[0].nodes)
    members, scale_names = read_scales(scales, panels[0].nodes[: links.n_items])
    fills = 0.6 + 0.4 * class_colours(len(scale_names), colors) if scale_names else np.full((1, 3), 0.97)
    node_fills = np.vstack([fills[members], np.ones((links.n_covariates, 3))])
    side = float(np.clip(2.2 + 0.55 * np.sqrt(links.n_nodes), 4, 9))
    all_axes = panel_axes(ax, len(panels), (1.1 * side + 1.3 * bool(scale_names) / len(panels), side + 0.2))
    drawn = [(panel.has("present") | (undecided & panel.has("undecided"))) & (panel.means != 0) for panel in panels]
    nodes = _place_nodes(
        panels,
        drawn,
        places,
        _page_of(all_axes[0], 1.3 * 72 * bool(scale_names) / len(panels)),
        RING * predictability,
        as_generator(random_seed),
    )
    strongest = max(np.abs(panel.means[own]).max(initial=0) for panel, own in zip(panels, drawn, strict=True))
    strongest = widest or strongest or 1.0
    points = min(_WIDEST, max(1.0, 36 / np.sqrt(links.n_nodes))) / strongest
    for one, panel, own in zip(all_axes, panels, drawn, strict=True):
        _draw_edges(one, panel, own, nodes, points)
        draw_nodes(one, nodes, node_fills, panel.shares)
        key = _add_key(one, panel, own, strongest, points)
        if panel.title:
            one.set_title(panel.title, **PLAIN)
    # Loops take room, and the panels must keep one scale.
    corners = np.vstack([one.dataLim.get_points() for one in all_axes])
    for one in all_axes if any(panel.graph.is_directed for panel in panels) else ():
        one.update_datalim(corners)
        one.autoscale_view()
    if scale_names:
        handles = [Patch(facecolor=fill, edgecolor=INK, linewidth=0.6) for fill in fills]
        all_axes[-1].add_artist(key).set_clip_on(False)
        legend(
            all_axes[-1],
            handles,
            [*map(text_of, scale_names)],
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            handlelength=1.2,
        )
    return as_result(all_axes)


def _fixed_places(graph: PanelGraph) -> np.ndarray | None:
    if len(graph.shape) == 2:
        rows, columns = np.divmod(np.arange(graph.n_nodes), graph.shape[1])
        return np.column_stack([columns, -rows]).astype(float)
    if graph.n_nodes <= _MOST_NODES_LAID_OUT:
        return None
    angles = 2 * np.pi * np.arange(graph.n_nodes) / graph.n_nodes
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _page_of(ax: Axes, legend_width: float) -> np.ndarray:
    """About the width and height, in points, that the axes will have once the figure is laid out."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    page = np.array(box.size) * 72 / ax.figure.dpi * ((1.25, 1.1) if ax.figure.get_constrained_layout() else 1)
    return np.maximum(page - (legend_width, 0), page / 2)


def _place_nodes(
    panels: list[NetworkPanel],
    drawn: list[np.ndarray],
    places: np.ndarray | None,
    page: np.ndarray,
    ring: float,
    rng: np.random.Generator,
) -> Nodes:
    graph = panels[0].graph
    has_names = graph.n_nodes <= _MOST_LABELS and (places is None or bool(graph.labels) or ring > 0)
    texts = [text_of(label) for label in panels[0].nodes] if has_names else []
    boxes = boxes_of(texts) + ring
    font_size = min(_FONT_SIZE, np.sqrt(_NODES_SHARE * page.prod() / (4 * boxes.prod(axis=1).sum() or 1)))
    if places is not None:
        return (
            name_fixed_nodes(places, texts, boxes, font_size, page, rng)
            if texts
            else Nodes(places, unit=(np.ptp(places, axis=0) / page).max())
        )
    ends, weights, is_drawn = _pooled_edges(panels, drawn)
    unit = force_layout(graph.n_nodes, ends, weights, is_drawn, rng)
    if not texts:
        return Nodes(unit * page)
    font_size = min(font_size, (page / boxes.max(axis=0)).min() / 4)
    boxes = boxes * font_size
    avoided = np.argsort(-weights * is_drawn, kind="stable")[: min(is_drawn.sum(), _MOST_EDGES_AVOIDED)]
    importance = weights[avoided] / weights.max(initial=1e-300)
    places = tidy(boxes + unit * (page - 2 * boxes), boxes, ends[avoided], importance, page, rng)
    shrink = largest_scale(places, boxes)
    return Nodes(places, texts, places, shrink * boxes, shrink * font_size)


def _pooled_edges(panels: list[NetworkPanel], drawn: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The edges of any panel, their mean strength, and whether any panel draws them."""
    every = np.sort(np.concatenate([panel.graph.edges for panel in panels]), axis=1)
    ends, which = np.unique(every, axis=0, return_inverse=True)
    strengths = np.abs(np.concatenate([panel.means for panel in panels])) / len(panels)
    pooled, n_drawn = (np.bincount(which, terms, len(ends)) for terms in (strengths, np.concatenate(drawn)))
    is_link = np.not_equal(*ends.T)
    return ends[is_link], pooled[is_link], n_drawn[is_link] > 0


def _draw_edges(ax: Axes, panel: NetworkPanel, is_drawn: np.ndarray, nodes: Nodes, points: float) -> None:
    means = panel.means
    for is_present, linestyle in ((False, "--"), (True, "-")):
        chosen = is_drawn & (panel.has("present") == is_present)
        order = np.flatnonzero(chosen)[np.argsort(np.abs(means[chosen]))]
        widths = np.maximum(points * np.abs(means[order]), _THINNEST)
        # The more edges there are, the further the thin ones step back.
        opacity = (
            (0.35 + 10 / np.sqrt(1 + len(order)) * widths / 3).clip(max=0.9) if is_present else np.full(len(order), 0.4)
        )
        colours = [to_rgba(BLUE if mean > 0 else RED, alpha) for mean, alpha in zip(means[order], opacity, strict=True)]
        style: dict[str, Any] = {"linewidths": widths, "colors": colours, "linestyle": linestyle}
        ends = panel.graph.edges
        if panel.graph.is_directed:
            dots = nodes.places, np.full(nodes.places.shape, _DOT_RADIUS * nodes.unit)
            centres, boxes = (nodes.centres, nodes.boxes) if nodes.texts else dots
            draw_arrows(ax, ends[order], centres, boxes, nodes.unit, style, ends[is_drawn])
        else:
            ax.add_collection(LineCollection(list(nodes.places[ends[order]]), **style))


def _add_key(ax: Axes, panel: NetworkPanel, is_drawn: np.ndarray, strongest: float, points: float) -> Legend:
    unit = 10 ** np.floor(np.log10(strongest))
    size = unit * np.floor(strongest / unit + 1e-9)
    signs = [(1, BLUE, "+")] + [(-1, RED, "−")] * bool((panel.means[is_drawn] < 0).any())
    handles = [Line2D([], [], color=colour, linewidth=points * size, alpha=0.9) for _, colour, _ in signs]
    texts = [f"{sign}{size:g}" for _, _, sign in signs]
    if (is_drawn & ~panel.has("present")).any():
        handles.append(Line2D([], [], color=GREY, linestyle="--", linewidth=1))
        texts.append("undecided")
    title = f"{panel.has('present').sum():,} of {panel.graph.n_edges:,} edges: {panel.rule}" if panel.rule else None
    style = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 3, "columnspacing": 1, "handlelength": 1.4}
    return legend(ax, handles, texts, title=title, **style)
