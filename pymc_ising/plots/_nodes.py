"""The nodes of a network: boxes with their names inside, and any rings round them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle, Circle, FancyBboxPatch, Patch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ._arrows import draw_rings
from ._canvas import INK, PLAIN
from ._layout import largest_scale, tidy

_SMALLEST_FONT = 5.0
# A ring's thickness, in font sizes.
RING = 0.36


class Nodes(NamedTuple):
    """In data coordinates: where the nodes stand, where their names do, and the names' boxes and font size."""

    places: np.ndarray
    texts: Sequence[str] = ()
    centres: np.ndarray = np.empty((0, 2))
    boxes: np.ndarray = np.empty((0, 2))
    font_size: float = 0.0
    # About the length of a point.
    unit: float = 1.0


def name_fixed_nodes(
    places: np.ndarray,
    texts: list[str],
    boxes: np.ndarray,
    font_size: float,
    page: np.ndarray,
    rng: np.random.Generator,
) -> Nodes:
    """Names shrink to fit on their nodes. If they would get too small, they move aside instead."""
    points_a_unit = (
        (0.85 * page / np.maximum(np.ptp(places, axis=0), 1e-300)).min() if np.ptp(places, axis=0).any() else 1.0
    )
    offset = page / 2 - points_a_unit * (places.min(axis=0) + places.max(axis=0)) / 2
    start = places * points_a_unit + offset
    centres = start
    if font_size * largest_scale(centres, boxes * font_size) < min(font_size, _SMALLEST_FONT):
        font_size = min(font_size, 1.3 * _SMALLEST_FONT)
        centres = tidy(centres, boxes * font_size, np.empty((0, 2), int), np.empty(0), page, rng)
    size = font_size * largest_scale(centres, boxes * font_size) / points_a_unit
    return Nodes(places, texts, places + (centres - start) / points_a_unit, boxes * size, size, 1 / points_a_unit)


def boxes_of(texts: Sequence[str]) -> np.ndarray:
    """Half the width and height of each name's box, at a font size of 1. Short names get equal circles."""
    font = FontProperties(size=10)
    widths = np.array([text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts]) / 20
    if widths.max(initial=0) <= 1.2:
        return np.full((len(texts), 2), max(widths.max(initial=0) + 0.25, 0.9))
    return np.column_stack([np.maximum(1.04 * widths + 0.5, 0.85), np.full(len(texts), 0.85)])


class _ScaledText(Text):
    """Text whose size is in data units, so that it fits its box however large the axes end up."""

    def __init__(self, x: float, y: float, text: str, size: float) -> None:
        super().__init__(x, y, text, ha="center", va="center_baseline", zorder=4, in_layout=False, **PLAIN)
        self._size = size

    def draw(self, renderer: RendererBase) -> None:
        pixels = np.diff(self.get_transform().transform([(0, 0), (0, self._size)])[:, 1]).item()
        self.set_fontsize(max(1.0, abs(pixels) / renderer.points_to_pixels(1)))
        super().draw(renderer)


def draw_nodes(ax: Axes, nodes: Nodes, fills: np.ndarray, shares: np.ndarray | None) -> None:
    places = nodes.places
    ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    if not nodes.texts:
        ax.scatter(
            places[:, 0], places[:, 1], min(70, 2500 / len(places)), fills, edgecolors=INK, linewidths=0.6, zorder=3
        )
        return
    boxes = nodes.boxes
    if shares is not None:
        draw_rings(ax, nodes.centres, boxes, RING * nodes.font_size, shares)
        boxes = boxes - RING * nodes.font_size
    for place, text, centre, box, fill in zip(places, nodes.texts, nodes.centres, boxes, fills, strict=True):
        if (np.abs(place - centre) > 0.7 * box).any():
            ax.plot(*np.transpose([place, centre]), "o-", color=INK, markevery=[0], markersize=3, linewidth=0.5)
        ax.add_patch(_outline(centre, box)).set(facecolor=fill, edgecolor=INK, linewidth=0.6, zorder=3)
        ax.add_artist(_ScaledText(centre[0], centre[1], text, nodes.font_size))
    ax.margins(0.015)
    ax.autoscale_view()


def _outline(centre: np.ndarray, box: np.ndarray) -> Patch:
    if box[0] == box[1]:
        return Circle(tuple(centre), box[0])
    return FancyBboxPatch(tuple(centre - box), 2 * box[0], 2 * box[1], boxstyle=BoxStyle.Round(0, box[1]))
