"""From sequences to a fit."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from .._base.checks import check_choice, some_of, warn
from .._base.progress import ProgressBar
from .chain import UNVISITED_RULES, check_order
from .labels import MISSING, Codebook, check_states, sort_labels
from .misreads import check_labels
from .panel import PanelColumns, read_sequences
from .reading import BLOCK_SIZE, CodeBlock, Sequences, pad_blocks
from .result import MarkovChainFit
from .tally import BlockCounter
from .waves import Interval

# A fit keeps its sequences for `markov_chain_model`, up to this many values, and this many cells once they are padded.
_MOST_KEPT = 250_000
_MOST_KEPT_CELLS = 1_000_000


def fit_markov_chain(
    sequences: Sequences,
    *,
    id: Hashable | list[Hashable] = None,
    time: Hashable = None,
    state: Hashable = None,
    interval: Interval | None = None,
    states: Iterable[Hashable] | None = None,
    missing: Hashable | Iterable[Hashable] = None,
    order: int = 1,
    unvisited: str = "nan",
    progressbar: bool = True,
) -> MarkovChainFit:
    r"""Fit a Markov chain by maximum likelihood, with no smoothing.

    .. math:: \hat\pi_j = \frac{N^1_j}{\sum_i N^1_i}, \qquad \hat A_{jk} = \frac{N_{jk}}{\sum_l N_{jl}}

    where :math:`N^1_j` counts the sequences that start in state :math:`j`, and :math:`N_{jk}` the steps
    from :math:`j` to :math:`k`.

    Parameters
    ----------
    sequences : iterable, str, array, Series or DataFrame
        One sequence (a flat list, a Series, a string of characters) or several (a list of lists, the rows
        of an array or frame, or a long frame with `id`, `time` and `state`). States are any hashable labels.
        None and NaN are missing values, and no transition is counted across one. A generator is read once, and never
        held in memory.
    id, time, state : optional
        For a frame with one row per person and time, in any order: the names of those columns or index levels.
        `id` may be a list of names, or left out for one sequence. Times are numbers, dates, periods or an ordered
        categorical. A skipped wave counts as missing, and two rows with the same id and time raise an error.
    interval : number or duration, optional
        The time from one wave to the next. By default, the shortest between two rows of one person.
    states : iterable, optional
        All the states, in the order wanted. Any other label in the data is then an error. By default,
        the labels seen, sorted.
    missing : label or list, optional
        The labels that stand for a missing value, such as ``["*", "%"]`` or ``-99``.
    order : int, default 1
        How many past states the next one depends on.
    unvisited : {"nan", "uniform", "absorbing", "raise"}, default "nan"
        How to fill the row of a state that is never left, which cannot be estimated: NaN with a warning, equal
        probabilities, or certainty of staying. ``"raise"`` raises an error for such data.
    progressbar : bool, default True
        Show progress once reading has lasted a second.

    Returns
    -------
    MarkovChainFit

    Examples
    --------
    >>> fit = fit_markov_chain("abaabab")
    >>> float(fit.transition.loc["a", "b"])
    0.75
    """
    order = check_order(order)
    check_choice("unvisited", unvisited, UNVISITED_RULES)
    book = Codebook(None if states is None else check_states(states), missing)
    counter = BlockCounter(order)
    n_values = 0
    blocks: list[CodeBlock] = []
    most_kept = 0 if isinstance(sequences, Iterator) else _MOST_KEPT
    with ProgressBar("Counting", None, progressbar) as bar:
        for block in read_sequences(sequences, PanelColumns(id, time, state, interval), book, order):
            counter.add(block, len(book))
            n_values += len(block.codes)
            blocks = [*blocks, block] if n_values <= most_kept else []
            if n_values > BLOCK_SIZE:  # Small data are slow only while numba compiles.
                bar.advance(note=f"{n_values:,} values")
    openings, opening_counts, steps, step_counts = counter.finish()
    if len(openings) == 0 and len(steps) == 0:
        raise ValueError(
            "`sequences` holds no start and no step to count: it is empty, its values are missing, "
            "or it is a generator that has been read before."
        )
    labels = tuple(book)
    kept = pad_blocks(blocks, order, _MOST_KEPT_CELLS) if blocks else None
    if not book.fixed:
        labels, places = sort_labels(list(labels))
        places = np.append(places, np.int32(MISSING))
        openings = places[openings]
        steps = places[steps]
        kept = None if kept is None else places[kept]
        check_labels(labels, n_values, len(getattr(sequences, "shape", ())))
    fit = MarkovChainFit(labels, order, unvisited, openings, opening_counts, steps, step_counts)
    fit._sequences = kept
    _report_missing_estimates(fit)
    return fit


def _report_missing_estimates(fit: MarkovChainFit) -> None:
    if len(fit._chain.openings.rows) == 0:
        warn("Every sequence opens with a missing value, so `initial` has no estimate and is NaN.")
    if len(fit.never_left) == 0 or fit.unvisited not in ("nan", "raise"):
        return
    cause = f"The data never leave {some_of(fit.never_left, 10)}, so those rows have no estimate"
    cure = 'To fill them, pass unvisited="uniform" or "absorbing".'
    if fit.unvisited == "raise":
        raise ValueError(f"{cause}. {cure}")
    warn(f"{cause} and are NaN. {cure}")
