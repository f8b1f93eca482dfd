"""Where a network's nodes stand: a force-directed layout, adjusted so that names and edges keep clear of each other.

A node is a box with its name inside. Lengths are in points, and a box is given by half its width and height.
"""

import networkx as nx
import numpy as np

_STARTS = 8
_MOST_EDGES_FOR_STARTS = 400
_PASSES = 24
_CANDIDATES = 20
_CLEARANCE = 2.0
# The costs of one box on another, of an edge under a box, of a near neighbour, and of straying from the layout.
_OVERLAP = 40.0
_HIDDEN_EDGE = 2.5
_CROWDING = 5.0
_STRAYING = 0.8


def force_layout(
    n_nodes: int, ends: np.ndarray, weights: np.ndarray, is_drawn: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fruchterman and Reingold's (1991) layout in a unit square: of several, the one whose edges cross least."""
    typical = weights[is_drawn].mean() if is_drawn.any() else weights.max(initial=0) or 1.0
    strengths = np.minimum(weights / typical, 2.5) ** 1.5 * np.where(is_drawn, 1, 0.5)
    graph = nx.empty_graph(n_nodes)
    graph.add_weighted_edges_from(zip(*ends.T.tolist(), strengths.tolist(), strict=True))
    # A hidden hub keeps parts that no edge joins from flying apart.
    graph.add_weighted_edges_from((n_nodes, node, 0.3) for node in range(n_nodes))
    n_starts = _STARTS if is_drawn.sum() <= _MOST_EDGES_FOR_STARTS and n_nodes < 200 else 1
    layouts = [nx.spring_layout(graph, iterations=150, seed=int(seed)) for seed in rng.integers(2**31, size=n_starts)]
    options = [np.array([layout[node] for node in range(n_nodes)]) for layout in layouts]
    if n_starts > 1:
        options.sort(key=lambda places: _crossings(places[ends[is_drawn]], strengths[is_drawn]))
    return _evened(options[0])


def _crossings(segments: np.ndarray, weights: np.ndarray) -> float:
    starts, steps = segments[:, 0], segments[:, 1] - segments[:, 0]
    offsets = segments[None] - starts[:, None, None]
    sides = steps[:, None, None, 0] * offsets[..., 1] - steps[:, None, None, 1] * offsets[..., 0]
    straddles = sides.prod(axis=2) < -1e-12
    return float(weights @ (straddles & straddles.T) @ weights)


def _evened(places: np.ndarray) -> np.ndarray:
    """The long axis level, and far outliers drawn in, so that the crowded middle gets more of the page."""
    places = places - places.mean(axis=0)
    if len(places) > 2:
        places = places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]
        places /= np.maximum(places.std(axis=0), 1e-9)
        radii = np.maximum(np.hypot(*places.T), 1e-9)
        even = np.sqrt((radii.argsort().argsort() + 0.5) / len(radii))
        places *= ((even + radii / radii.max()) / radii)[:, None]
    spans = np.ptp(places, axis=0)
    return np.where(spans > 1e-9, (places - places.min(axis=0)) / np.maximum(spans, 1e-9), 0.5)


def tidy(
    start: np.ndarray,
    boxes: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    page: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move one node at a time to the best of a few nearby places, in ever smaller steps. `weights` go up to 1."""
    places = start.copy()
    spacing = np.sqrt(page.prod() / len(places))
    # In a dense network, dodging every edge would scatter the layout.
    hiding = _HIDDEN_EDGE / max(1, len(ends) / (2.5 * len(places))) ** 2
    for reach in spacing * np.geomspace(0.8, 0.08, _PASSES):
        for node in rng.permutation(len(places)):
            options = places[node] + reach * rng.normal(size=(_CANDIDATES, 2)) * np.linspace(0, 1, _CANDIDATES)[:, None]
            options = options.clip(boxes[node], page - boxes[node])
            costs = _STRAYING * np.square((options - start[node]) / spacing).sum(axis=1)
            costs += _crowding(node, options, places, boxes, spacing)
            costs += hiding * _hidden_edges(node, options, places, boxes, ends, 0.15 + weights)
            places[node] = options[costs.argmin()]
    return places


def _crowding(node: int, options: np.ndarray, places: np.ndarray, boxes: np.ndarray, spacing: float) -> np.ndarray:
    gaps = np.delete(np.abs(options[:, None] - places) - boxes[node] - boxes, node, axis=1)
    depths = _CLEARANCE - gaps.max(axis=2)
    nearness = (1 - np.hypot(*gaps.clip(0).T).T / (0.55 * spacing)).clip(0)
    return (_OVERLAP * (depths > 0) * (1 + depths / spacing) + _CROWDING * nearness**2).sum(axis=1)


def _hidden_edges(
    node: int, options: np.ndarray, places: np.ndarray, boxes: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """An edge that passes under a third node seems to end there."""
    is_own = (ends == node).any(axis=1)
    first, second = places[ends[~is_own].T]
    costs = _depth_under(first, second, options[:, None], boxes[node]) @ weights[~is_own]
    neighbours = ends[is_own].sum(axis=1) - node
    depths = _depth_under(options[:, None, None], places[neighbours, None], places, boxes)
    depths[:, :, node] = 0
    depths[:, np.arange(len(neighbours)), neighbours] = 0
    return costs + depths.sum(axis=2) @ weights[is_own]


def _depth_under(first: np.ndarray, second: np.ndarray, centres: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """0 for a segment that misses the ellipse round a box, and 0.5 to 1 for one that meets it."""
    radii = 1.1 * boxes + _CLEARANCE
    x, y = ((first[..., axis] - centres[..., axis]) / radii[..., axis] for axis in (0, 1))
    dx, dy = ((second[..., axis] - first[..., axis]) / radii[..., axis] for axis in (0, 1))
    along = (-(x * dx + y * dy) / (dx**2 + dy**2 + 1e-12)).clip(0, 1)
    distances = (x + along * dx) ** 2 + (y + along * dy) ** 2
    return np.where(distances < 1, 1 - distances / 2, 0)


def largest_scale(places: np.ndarray, boxes: np.ndarray) -> float:
    """The factor, up to 1, by which all boxes must shrink so that no two touch."""
    first, second = np.triu_indices(len(places), 1)
    ratios = np.abs(places[first] - places[second]) / (boxes[first] + boxes[second])
    return float(min(1.0, 0.95 * ratios.max(axis=1).min(initial=2.0)))
