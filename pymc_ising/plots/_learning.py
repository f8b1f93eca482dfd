"""Learning curves."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._base.checks import some_of
from .._learn import BoltzmannFit
from ._canvas import axes, legend, text_of

_DEFAULT_SCORES = ("log_likelihood", "pseudo_log_likelihood", "gradient")
_AXIS_NAMES = {
    "log_likelihood": "log-likelihood of a row",
    "pseudo_log_likelihood": "pseudo-log-likelihood of a row",
    "gradient": "gradient, in sampling errors",
}


def plot_learning(
    fits: BoltzmannFit | Mapping[Any, BoltzmannFit], score: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a score against the epoch: solid on the training rows, and dashed on any validation rows.

    Parameters
    ----------
    fits
        A result of `fit_younes` or `fit_cd`, or a dict from names to several.
    score
        A column of their ``history``. By default the log-likelihood, or the pseudo-log-likelihood if that replaces it.
    ax
        The axes to draw on. By default, new ones.
    """
    named = dict(fits) if isinstance(fits, Mapping) else {None: fits}
    if not named or not all(isinstance(fit, BoltzmannFit) for fit in named.values()):
        raise TypeError("`fits` must be a result of `fit_younes` or `fit_cd`, or a dict from names to such results.")
    if any(fit.history.empty for fit in named.values()):
        raise ValueError("A fit that has not finished one epoch has no curve.")
    first, *rest = (fit.history for fit in named.values())
    shared = [column for column in first if all(column in history for history in rest)]
    score = next(name for name in _DEFAULT_SCORES if name in shared) if score is None else score
    if score not in shared:
        raise ValueError(f"`score` must be a column of every history: {some_of(shared, 12)}; not {score!r}.")
    ax = axes(ax)
    lines = []
    texts = []
    for name, fit in named.items():
        colour = None
        for column, rows, dashes in ((score, "training", "-"), (f"validation_{score}", "validation", "--")):
            if column in fit.history:
                curve = fit.history.dropna(subset=column)
                marker = "." if len(curve) < 30 else ""
                lines += ax.plot(curve["epoch"], curve[column], linestyle=dashes, marker=marker, color=colour)
                colour = lines[-1].get_color()
                alone = f"validation_{score}" not in fit.history
                texts.append(rows if name is None else text_of(name) + ("" if alone else f", {rows}"))
    if texts != ["training"]:
        legend(ax, lines, texts)
    ax.set(xlabel="epoch", ylabel=_AXIS_NAMES.get(score, score.replace("_", " ")))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if score in ("gradient", "learning_rate"):
        ax.set_yscale("log")
    return ax
