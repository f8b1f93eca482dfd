"""Axes, colours and labels, shared by all the plots."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

# Blue and vermilion stay apart under the common kinds of colour blindness.
BLUE = "#0072b2"
RED = "#d55e00"
GREY = "#8c8c8c"
INK = "#333333"
ORANGE = "#e69f00"
# The rest of Okabe and Ito's palette, which does so too.
_CLASSES = (BLUE, ORANGE, "#009e73", "#cc79a7", "#444444", RED, "#56b4e9", "#f0e442")
# Labels come from the data, where a dollar sign is not the start of a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_TICKS = 40
_LONGEST_LABEL = 40


def axes(ax: Axes | None, size: tuple[float, float] = (5.5, 4.2)) -> Axes:
    if ax is None:
        # Importing pyplot chooses a backend, which a caller with their own axes may not want.
        import matplotlib.pyplot as plt

        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"`ax` must be one matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def panel_axes(ax: Axes | Sequence[Axes] | None, count: int, size: tuple[float, float]) -> list[Axes]:
    """One axes a panel, in rows of up to three. `size` is one panel's."""
    if ax is None:
        import matplotlib.pyplot as plt

        columns = 2 if count == 4 else min(count, 3)
        rows = -(-count // columns)
        grid = plt.figure(figsize=(columns * size[0], rows * size[1]), layout="compressed").add_gridspec(rows, columns)
        return [plt.subplot(grid[number]) for number in range(count)]
    if count == 1:
        return [axes(ax)]  # type: ignore[arg-type]
    given = np.ravel(np.array(ax, object)).tolist()
    if len(given) != count:
        raise ValueError(f"There are {count} panels, so `ax` must be {count} axes, not {len(given)}.")
    return [axes(one) for one in given]


class Panels(np.ndarray):
    """An array of axes that has their `figure`, as a single one does."""

    @property
    def figure(self) -> Any:
        return self.flat[0].figure


def as_result(all_axes: list[Axes]) -> Axes | Panels:
    return all_axes[0] if len(all_axes) == 1 else np.array(all_axes).view(Panels)


def class_colours(count: int, given: Sequence[ColorType] | None = None) -> np.ndarray:
    """Red, green and blue, one row a class."""
    if given is not None:
        colours = to_rgba_array(given)
        if len(colours) < count:
            raise ValueError(f"`colors` has {len(colours)} colours, but {count} are needed.")
    elif count <= len(_CLASSES):
        colours = to_rgba_array(_CLASSES)
    else:
        colours = colormaps["tab20"](range(20)) if count <= 20 else colormaps["turbo"](np.linspace(0, 1, count))
    return colours[:count, :3]


def text_of(label: object) -> str:
    """A label on one line, with blanks and control characters made visible."""
    text = str(label)
    if not text.strip() or not text.isprintable():
        text = repr(text)
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 12]}…{text[-11:]}"


def edge_name(first: object, second: object, is_directed: bool) -> str:
    return f"{text_of(first)} {'→' if is_directed else '–'} {text_of(second)}"


def label_ticks(ax: Axes, which: str, labels: Iterable[object]) -> None:
    """One tick a label along "x" or "y", at 0, 1, 2 and so on."""
    texts = [text_of(label) for label in labels]
    style = {**PLAIN, "fontsize": "medium" if len(texts) <= 15 else "small"}
    if which == "x" and sum(map(len, texts)) > max(35, 2 * len(texts)):
        style |= {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    (ax.xaxis if which == "x" else ax.yaxis).set_ticks(range(len(texts)), texts, **style)


def name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names, fontsize="small", **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params("y", length=0)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color="#ececec", linewidth=0.6)
    ax.set_axisbelow(True)
    ax.spines[["left", "top", "right"]].set_visible(False)


def legend(ax: Axes, handles: Sequence[Artist | tuple[Artist, ...]], labels: Sequence[str], **options: Any) -> Legend:
    # Texts are set afterwards because matplotlib drops a label that starts with an underscore.
    drawn = ax.legend(handles, ["-"] * len(labels), fontsize="small", title_fontsize="small", frameon=False, **options)
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    return drawn


def colour_bar(
    ax: Axes, image: ScalarMappable, label: str, box: tuple[float, float, float, float] = (1.03, 0, 0.04, 1)
) -> None:
    """By default a bar that is as tall as the picture, whatever its aspect."""
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(box))
    bar.set_label(label, **PLAIN)


def whole_ticks(ax: Axes) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
