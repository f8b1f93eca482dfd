"""How the evidence for each edge moves with the width of the slab."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from .._base.checks import check_count
from .._compat import InferenceData
from .._results.edges import check_threshold
from .._results.sensitivity import prior_sensitivity
from ._canvas import GREY, INK, axes, edge_name, legend, name_rows, text_of

# The axis ends at this Bayes factor, or at the square of the threshold, and at its inverse.
_REACH = 1000.0


def plot_sensitivity(
    source: InferenceData | pd.DataFrame,
    *,
    var_name: str = "J",
    widths: Sequence[float] = (0.25, 0.5, 1, 2, 4),
    threshold: float = 10.0,
    limit: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Show each edge's Bayes factor at several widths of the slab, with a ring at the width that was sampled.

    An edge whose dots cross a dashed line has a verdict that depends on the prior. Widths at which reweighting cannot
    be trusted have no dot, and factors beyond the axis are drawn at its end.

    Parameters
    ----------
    source
        A result of sampling, or the table that `prior_sensitivity` made of one.
    var_name, widths, threshold
        As in `prior_sensitivity`.
    limit
        The most edges to show. Those nearest to being present come first.
    ax
        The axes to draw on. By default, new ones.
    """
    check_threshold(threshold)
    table = source if isinstance(source, pd.DataFrame) else prior_sensitivity(source, var_name, widths=widths)
    if not {"first", "second", "width", "bayes_factor"} <= set(table):
        raise ValueError("`source` must be a result of sampling, or a table from `prior_sensitivity`.")
    keys = list(table.columns[: table.columns.get_loc("width")])
    reach = max(_REACH, threshold**2)
    factors = table.pivot(index=keys, columns="width", values="bayes_factor").clip(1 / reach, reach).dropna(how="all")
    middle = np.log(factors).mean(axis=1)
    shown = (middle - np.log(threshold)).abs().nsmallest(check_count("limit", limit)).index
    shown = middle[shown].sort_values(ascending=False, kind="stable").index
    rows = factors.loc[shown]
    ax = axes(ax, (5.5, 1.4 + 0.17 * len(rows)))
    ax.hlines(range(len(rows)), rows.min(axis=1), rows.max(axis=1), color=GREY, linewidth=0.8)
    colours = colormaps["viridis"](np.linspace(0.05, 0.9, rows.shape[1]))
    handles = [
        ax.scatter(rows[width], range(len(rows)), 18, [colour], edgecolors=INK if width == 1 else "none", zorder=3)
        for width, colour in zip(rows.columns, colours, strict=True)
    ]
    is_directed = table.attrs.get("is_directed", False)
    name_rows(ax, [": ".join([*map(text_of, key[:-2]), edge_name(key[-2], key[-1], is_directed)]) for key in shown])
    for bound in (1 / threshold, threshold):
        ax.axvline(bound, color=INK, linestyle="--", linewidth=0.7)
    some = f" ({len(rows)} of {len(factors):,} edges)" if len(rows) < len(factors) else ""
    ax.set(xscale="log", xlabel=f"Bayes factor{some}")
    style = {
        "loc": "lower right",
        "bbox_to_anchor": (1, 1),
        "borderaxespad": 0,
        "handletextpad": 0,
        "columnspacing": 0.5,
    }
    legend(
        ax, handles, [f"×{width:g}" for width in rows.columns], title="width of the slab", ncols=len(handles), **style
    )
    return ax
