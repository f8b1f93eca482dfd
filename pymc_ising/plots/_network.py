"""Couplings as a network."""

from itertools import chain
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from .._base.checks import TooLargeError, check_level
from .._base.couplings import in_edge_order
from .._base.graph import Graph, check_graph
from .._base.naming import in_label_order
from .._learn import BoltzmannFit
from .._models import IsingModel
from ._canvas import BLUE, GREY, PLAIN, RED, axes, legend, text_of
from ._reading import Draws, draws_of, labels_of, model_of

_MOST_EDGES = 50_000
_MOST_LABELS = 100
_MOST_LEVEL_LABELS = 12
_WIDEST = 5.0


def plot_network(
    source: Draws | IsingModel | BoltzmannFit,
    graph: Graph | None = None,
    *,
    var_name: str = "J",
    level: float = 0.95,
    positions: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw couplings as edges: blue if positive, red if negative, and as wide as they are strong.

    From a posterior, the width is the mean, and an edge whose central interval holds zero is faint and
    dashed.

    Parameters
    ----------
    source
        A result of sampling, or one of its variables, with one coupling an edge; or an `IsingModel` or a fit
        of one, which have no uncertainty to show.
    graph
        The graph of a posterior's couplings. It is not needed if their coordinates are its ``edge_labels``.
    var_name
        The couplings' name in the result.
    level
        The probability in each interval.
    positions
        The x and y of each node. By default a circle, or a lattice's own grid.
    ax
        The axes to draw on. By default, new ones.
    """
    level = check_level(level)
    graph, means, unsure = _read_couplings(source, graph, var_name, level)
    on_circle = positions is None and len(graph.shape) != 2
    positions = in_label_order("`positions`", positions, graph.labels or range(graph.n_nodes), axis=0, is_strict=False)
    places = _default_positions(graph) if positions is None else np.asarray(positions, float)
    if places.shape != (graph.n_nodes, 2) or not np.isfinite(places).all():
        raise ValueError(f"`positions` must be a finite x and y for each of the {graph.n_nodes} nodes.")
    ax = axes(ax, (6.0, 6.0))
    strongest = float(np.abs(means).max(initial=0)) or 1.0
    widest = min(_WIDEST, max(1.0, 40 / np.sqrt(graph.n_nodes)))
    for chosen, style in ((unsure, {"alpha": 0.25, "linestyle": "--"}), (~unsure, {"alpha": 0.9})):
        order = np.flatnonzero(chosen & (means != 0))
        order = order[np.argsort(np.abs(means[order]))]
        lines = LineCollection(
            list(places[graph.edges[order]]),
            linewidths=widest * np.abs(means[order]) / strongest,
            colors=[BLUE if mean > 0 else RED for mean in means[order]],
            **style,  # type: ignore[arg-type]
        )
        ax.add_collection(lines)
    _draw_nodes(ax, graph, places, on_circle)
    handles = [Line2D([], [], color=colour, linewidth=widest) for colour in (BLUE, RED)]
    texts = [f"+{strongest:.2g}", f"−{strongest:.2g}"]
    if unsure.any():
        handles.append(Line2D([], [], color=GREY, linestyle="--", linewidth=1))
        texts.append(f"{100 * level:g}% interval holds 0")
    legend(ax, handles, texts, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
    ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    return ax


def _read_couplings(
    source: object, graph: Graph | None, var_name: str, level: float
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The graph, the mean of each coupling, and whether its interval holds zero."""
    model = model_of(source)
    if isinstance(model, IsingModel):
        if graph is not None and not check_graph(graph)._describes(model.graph):
            raise ValueError("The model has its own graph, which differs from `graph`. Leave `graph` out.")
        return _check_size(model.graph), model.J, np.zeros(model.graph.n_edges, bool)
    draws = draws_of(source, var_name)
    if draws is None:
        raise TypeError(
            f"`source` must be a result of sampling, an IsingModel or a fit of one, not a {type(model).__name__}."
        )
    graph = _check_size(_graph_of(draws) if graph is None else check_graph(graph))
    if draws.shape[2:] != (graph.n_edges,):
        raise ValueError(
            f"One draw of {draws.name!r} has shape {draws.shape[2:]}, but the graph has {graph.n_edges:,} "
            "edges. Record one coupling an edge with `pm.Deterministic`, and name it in `var_name`."
        )
    if not np.isfinite(draws.values).all():
        raise ValueError(f"{draws.name!r} has draws that are NaN or infinite.")
    values = np.reshape(np.asarray(in_edge_order(draws, graph)), (draws.shape[0] * draws.shape[1], graph.n_edges))
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return graph, values.mean(axis=0), (lower <= 0) & (upper >= 0)


def _check_size(graph: Graph) -> Graph:
    if graph.n_edges > _MOST_EDGES:
        raise TooLargeError(f"A network is drawn up to {_MOST_EDGES:,} edges, and this has {graph.n_edges:,}.")
    return graph


def _graph_of(draws: xr.DataArray) -> Graph:
    pairs = [str(name).split(" -- ") for name in labels_of(draws) or ()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise ValueError(
            f"Pass `graph`, or give {draws.name!r} the graph's `edge_labels` as coordinates: nothing says "
            "which nodes each coupling joins."
        )
    numbers = {name: number for number, name in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
    return Graph(len(numbers), [(numbers[first], numbers[second]) for first, second in pairs], labels=numbers)


def _default_positions(graph: Graph) -> np.ndarray:
    if len(graph.shape) == 2:
        rows, columns = np.divmod(np.arange(graph.n_nodes), graph.shape[1])
        return np.column_stack([columns, -rows]).astype(float)
    angles = 2 * np.pi * np.arange(graph.n_nodes) / graph.n_nodes
    return np.column_stack([np.sin(angles), np.cos(angles)])


def _draw_nodes(ax: Axes, graph: Graph, places: np.ndarray, on_circle: bool) -> None:
    ax.scatter(
        places[:, 0],
        places[:, 1],
        s=min(70, 2500 / graph.n_nodes),
        c="white",
        edgecolors="black",
        linewidths=0.8,
        zorder=3,
    )
    ax.margins(0.08)
    if graph.n_nodes > _MOST_LABELS or not (on_circle or graph.labels):
        return
    texts = [text_of(label) for label in graph.labels or range(graph.n_nodes)]
    size = "medium" if len(texts) <= _MOST_LEVEL_LABELS else "small" if len(texts) <= 40 else "xx-small"
    spokes = len(texts) > _MOST_LEVEL_LABELS and max(map(len, texts)) > 2
    for text, (x, y) in zip(texts, places, strict=True):
        style = _outwards(x, y, spokes) if on_circle else {"xytext": (0, 7), "ha": "center"}
        ax.annotate(text, (x, y), textcoords="offset points", fontsize=size, **style, **PLAIN)
    if on_circle:
        reach = 1.12 + min(0.055 * max(map(len, texts)), 1.6)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach) if spokes else (-1.25, 1.25))


def _outwards(x: float, y: float, as_spoke: bool) -> dict[str, Any]:
    """The style of a name beside a node on the unit circle. Spokes cannot collide, however many there are."""
    left = x < -1e-9
    style = {"xytext": (8 * x, 8 * y), "ha": "right" if left else "left", "va": "center"}
    if as_spoke:
        return style | {"rotation": np.degrees(np.arctan2(y, x)) + 180 * left, "rotation_mode": "anchor"}
    return style if abs(x) > 1e-9 else style | {"ha": "center", "va": "bottom" if y > 0 else "top"}
