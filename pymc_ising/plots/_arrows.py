"""What is drawn against a node's outline: arrows, loops and rings.

An outline is a box with round ends, given by its centre and by half its width and height. Lengths are in data units,
of which `unit` make a point.
"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

_POINTS = np.linspace(0, 1, 200)[:, None]
# As a share of an arrow's length, so that it clears the arrow back.
_BEND = 0.16
_LOOP_RADIUS = 6.5
_GAP = 1.0
_TURNS = np.exp(2j * np.pi * np.arange(16) / 16)
_RING_TRACK = "#e3e3e3"
_RING_FILL = "#555555"


def draw_arrows(
    ax: Axes, ends: np.ndarray, centres: np.ndarray, boxes: np.ndarray, unit: float, style: dict, others: np.ndarray
) -> None:
    """`style` is that of the lines, with one width and colour each. `others` are all the edges that the panel draws."""
    pairs = set(map(tuple, others.tolist()))
    shafts, heads = [], []
    for (first, second), width in zip(ends.tolist(), style["linewidths"], strict=True):
        if first == second:
            curve = _loop(first, centres, boxes, others, (_LOOP_RADIUS + 0.7 * width) * unit)
        else:
            curve = _arc(centres[first], centres[second], _BEND * ((second, first) in pairs))
        is_clear = _distance(curve, centres[second], boxes[second]) > _GAP * unit
        curve = curve[: np.flatnonzero(is_clear).max(initial=1) + 1]
        shaft, head = _with_head(curve, (4.0 + 1.1 * width) * unit, (1.7 + 0.8 * width) * unit)
        shafts.append(shaft)
        heads.append(head)
    ax.add_collection(LineCollection(shafts, **style))
    ax.add_collection(PolyCollection(heads, facecolors=style["colors"], linewidths=0))


def _distance(points: np.ndarray, centre: np.ndarray, box: np.ndarray) -> np.ndarray:
    """From the outline, and negative inside it."""
    return np.linalg.norm((np.abs(points - centre) - (box - box[..., 1:])).clip(0), axis=-1) - box[..., 1]


def _arc(start: np.ndarray, end: np.ndarray, bend: float) -> np.ndarray:
    step = end - start
    return start + _POINTS * step + 2 * bend * _POINTS * (1 - _POINTS) * np.array([step[1], -step[0]])


def _loop(node: int, centres: np.ndarray, boxes: np.ndarray, edges: np.ndarray, radius: float) -> np.ndarray:
    """A circle that starts and ends under the node, on the side that is furthest from other nodes and from edges."""
    ways = np.column_stack([_TURNS.real, _TURNS.imag])
    box = boxes[node]
    options = centres[node] + ways * (box[1] + 0.6 * radius) + np.round(ways[:, :1]) * (box - box[1])
    lines = [_arc(centres[first], centres[second], 0)[::4] for first, second in edges if first != second]
    room = np.delete(_distance(options[:, None], centres, boxes), node, axis=1).min(axis=1, initial=np.inf)
    if lines:
        room = np.minimum(room, np.linalg.norm(options[:, None] - np.vstack(lines), axis=2).min(axis=1))
    outwards = ways @ (centres[node] - centres.mean(axis=0)) / np.ptp(centres, axis=0).max()
    best = np.argmax(np.minimum(room / radius, 2.5) + 0.5 * outwards + 0.1 * np.abs(ways[:, 1]))
    circle = -_TURNS[best] * radius * np.exp(-2j * np.pi * _POINTS[:, 0])
    return options[best] + np.column_stack([circle.real, circle.imag])


def _with_head(curve: np.ndarray, length: float, half_width: float) -> tuple[np.ndarray, np.ndarray]:
    """The curve up to the base of its head, and the head."""
    to_tip = np.linalg.norm(curve - curve[-1], axis=1)
    base = np.flatnonzero(to_tip >= min(length, 0.8 * to_tip.max())).max()
    along = (curve[-1] - curve[base]) / max(to_tip[base], 1e-300)
    across = half_width * np.array([-along[1], along[0]])
    return curve[: base + 1], np.array([curve[base] + across, curve[-1], curve[base] - across])


def draw_rings(ax: Axes, centres: np.ndarray, boxes: np.ndarray, thickness: float, shares: np.ndarray) -> None:
    """Just inside each outline, and filled clockwise from the top for its share of the length. NaN has no ring."""
    is_known = np.isfinite(shares)
    for colour, lengths in ((_RING_TRACK, np.ones(len(shares))), (_RING_FILL, shares)):
        nodes = zip(centres[is_known], boxes[is_known], lengths[is_known], strict=True)
        bands = [centre + _band(box, thickness, length) for centre, box, length in nodes]
        ax.add_collection(PolyCollection(bands, facecolors=colour, linewidths=0, zorder=2.9))


def _band(box: np.ndarray, thickness: float, share: float) -> np.ndarray:
    straight, radius = box[0] - box[1], box[1] - thickness / 2
    half_turn = np.pi * radius
    corners = np.cumsum([0, straight, half_turn, 2 * straight, half_turn, straight])
    along = share * corners[-1] * _POINTS[:, 0]
    angles = np.interp(along, corners, np.pi * np.array([0, 0, 1, 1, 2, 2]))
    spine = np.interp(along, corners, straight * np.array([0, 1, 1, -1, -1, 0]))
    outer, inner = (
        np.column_stack([spine + r * np.sin(angles), r * np.cos(angles)]) for r in (box[1], box[1] - thickness)
    )
    return np.vstack([outer, inner[::-1]])
