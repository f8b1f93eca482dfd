"""A Markov chain's transition matrix."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from .._base.checks import check_count
from .._markov import MarkovChainFit
from ._canvas import MOST_TICKS, PLAIN, axes, colour_bar, label_ticks, text_of
from ._reading import largest

_MOST_NUMBERS = 10


def plot_transitions(fit: MarkovChainFit, *, limit: int = MOST_TICKS, ax: Axes | None = None) -> Axes:
    """Draw a transition matrix, one row per starting state. A row with no estimate is grey.

    Parameters
    ----------
    fit
        A result of `fit_markov_chain`.
    limit
        The most rows, and the most columns, to show. If there are more, the most visited are chosen.
    ax
        The axes to draw on. By default, new ones.
    """
    if not isinstance(fit, MarkovChainFit):
        raise TypeError(f"`fit` must be a result of `fit_markov_chain`, not a {type(fit).__name__}.")
    limit = check_count("limit", limit)
    chain = fit._chain
    if not len(chain.histories):
        raise ValueError(f"No sequence is as long as the order, {fit.order}, so the matrix has no row.")
    rows = largest(chain.totals, limit)
    columns = rows if fit.order == 1 else largest(np.asarray(chain.counts.sum(axis=0)), limit)
    origins = fit._index(chain.histories[rows])
    matrix = np.array([fit.next_probabilities(origin).to_numpy()[columns] for origin in origins])

    side = min(8.0, 3.2 + 0.11 * max(matrix.shape))
    ax = axes(ax, (side + 1.2, side))
    top = np.max(matrix, where=matrix > 0, initial=0) or 1.0
    colours = colormaps["Blues"].with_extremes(bad="#cccccc")
    # The square root keeps small probabilities visible.
    image = ax.imshow(matrix, cmap=colours, norm=PowerNorm(0.5, 0, top), aspect="auto", interpolation="nearest")
    colour_bar(ax, image, "probability")
    label_ticks(ax, "x", fit.states[columns])
    label_ticks(ax, "y", origins if fit.order == 1 else (", ".join(map(text_of, history)) for history in origins))
    ax.set(xlabel="to", ylabel="from")
    if max(matrix.shape) <= _MOST_NUMBERS:
        for (row, column), value in np.ndenumerate(matrix):
            colour = "white" if value > 0.4 * top else "black"
            ax.text(column, row, _cell_text(value), ha="center", va="center", color=colour, size="small", **PLAIN)
    if matrix.size < chain.n_cells:
        whole = f"{len(chain.histories):,}×{chain.n_states:,}"
        ax.set_title(f"The most visited {len(rows)}×{len(columns)} of {whole}", fontsize="medium")
    return ax


def _cell_text(value: float) -> str:
    if np.isnan(value):
        return ""
    return "0" if value == 0 else "<0.01" if value < 0.005 else f"{value:.2f}"
