"""The contact map of a protein family."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .._base.checks import check_count, check_number, some_of
from .._base.containers import as_pandas
from .._base.naming import in_label_order
from .._learn import BoltzmannFit
from .._models import PairwiseModel
from .._models.alignments import coupling_strengths
from ._canvas import BLUE, INK, RED, axes

_TOUCHING = "#d9d9d9"


def plot_contacts(
    source: PairwiseModel | BoltzmannFit,
    distances: ArrayLike | None = None,
    *,
    top: int | None = None,
    separation: int = 5,
    cutoff: float = 8.0,
    leave_out: Hashable | Iterable[Hashable] = (),
    ax: Axes | None = None,
) -> Axes:
    """The pairs of sites with the highest corrected `coupling_strengths`, over the pairs that really touch.

    Parameters
    ----------
    source
        A `PairwiseModel`, or a fit of one. Sites are placed by their numbers, from 0.
    distances
        The true distances: a square matrix, or a table whose three columns are two sites and their distance. Sites go
        by the graph's labels, or else by their numbers. A pair that is absent or NaN is unknown.
    top
        How many pairs to show. By default, as many as there are sites.
    separation
        Only pairs at least this far apart along the sequence are ranked.
    cutoff
        Sites touch below this distance.
    leave_out
        As in `coupling_strengths`.
    ax
        The axes to draw on.
    """
    scores = coupling_strengths(source, leave_out=leave_out)["corrected"].to_numpy()
    graph = getattr(source, "model", source).graph  # type: ignore[union-attr]
    n_sites = graph.n_nodes
    ranked = graph.edges[np.argsort(-scores, kind="stable")]
    is_far = np.ptp(ranked, axis=1) >= check_count("separation", separation)
    pairs = ranked[is_far][: n_sites if top is None else check_count("top", top)]
    if not len(pairs):
        raise ValueError(f"No edge joins sites that are {separation} or more apart. Lower `separation`.")
    matrix = _read_distances(distances, graph.labels or range(n_sites))
    touches = matrix < check_number("cutoff", cutoff)
    is_right, is_unknown = touches[*pairs.T], np.isnan(matrix[*pairs.T])

    ax = axes(ax, (5.2, 5.6))
    ax.imshow(touches, cmap=ListedColormap(["none", _TOUCHING]), vmin=0, vmax=1, origin="lower", interpolation="none")
    handles: list = [] if distances is None else [Patch(color=_TOUCHING, label=f"closer than {cutoff:g}")]
    for chosen, colour, marker, label in (
        (is_right, BLUE, "o", "predicted, touching"),
        (~is_right & ~is_unknown, RED, "X", "predicted, apart"),
        (is_unknown, INK, "o", "predicted, distance unknown"),
    ):
        if chosen.any():
            x, y = np.vstack([pairs[chosen], pairs[chosen, ::-1]]).T
            size = np.clip((250 / n_sites) ** 2, 4, 60)
            handles.append(ax.scatter(x, y, s=size, c=colour, marker=marker, linewidths=0, label=label))
    title = f"The top {len(pairs)} pairs"
    if distances is not None:
        title = f"{is_right.sum()} of the top {len(pairs)} pairs touch"
        ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, frameon=False)
    ax.set(title=title, xlabel="site", ylabel="site")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax


def _read_distances(distances: ArrayLike | None, nodes: tuple[Hashable, ...] | range) -> np.ndarray:
    """A symmetric matrix, with NaN where unknown."""
    matrix = np.full((len(nodes), len(nodes)), np.nan)
    if distances is None:
        return matrix
    given = as_pandas(distances)
    if np.shape(given) == matrix.shape:
        matrix = np.asarray(in_label_order("`distances`", in_label_order("`distances`", given, nodes), nodes, 0), float)
    elif np.shape(given)[1:] == (3,):
        table = pd.DataFrame(given)
        sites = table.iloc[:, :2].to_numpy(object).ravel()
        number = {node: place for place, node in enumerate(nodes)}
        if unknown := list(dict.fromkeys(site for site in sites if site not in number)):
            raise ValueError(
                f"`distances` names the sites {some_of(unknown)}, but the model's are {some_of(nodes)}. Its columns "
                "must be two sites and their distance, and numbers count from 0."
            )
        matrix[*np.reshape([number[site] for site in sites], (-1, 2)).T] = table.iloc[:, 2].to_numpy(float)
    else:
        raise ValueError(f"`distances` must have the shape {matrix.shape}, or three columns, not {np.shape(given)}.")
    if (np.abs(matrix - matrix.T) > 1e-3).any():
        raise ValueError("`distances` gives a pair two different distances. Fill an unused triangle with NaN.")
    return np.fmin(matrix, matrix.T)
