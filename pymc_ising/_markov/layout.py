"""From padded arrays of sequences to steps laid end to end, so that work and memory follow the observations."""

from typing import NamedTuple

import numpy as np

from .._kernels.exponential import DOES_NOT_ENTER, ENTERS_NOW, UNTIMED
from .generators import Intervals


class StepLayout(NamedTuple):
    """`cells` are the steps' flat places in the padded array. The next two are as in a `Trellis`.

    In continuous time, `table_of` counts the distinct intervals, which the last three describe as `Intervals` does.
    """

    cells: np.ndarray
    table_of: np.ndarray
    bounds: np.ndarray
    generator_of: np.ndarray
    lapses: np.ndarray
    timings: np.ndarray


def lay_out(
    is_seen: np.ndarray, matrix_of: np.ndarray, times: np.ndarray | None, from_first_seen: bool, to_the_end: bool
) -> StepLayout:
    """All three arrays are (sequences, steps), and `matrix_of` is by the step that a transition leaves.

    A sequence ends at its last observation, unless it runs `to_the_end`.
    """
    length = is_seen.shape[1]
    has_any = is_seen.any(axis=1)
    seen_end = np.where(has_any, length - is_seen[:, ::-1].argmax(axis=1), 0)
    firsts = np.where(has_any, is_seen.argmax(axis=1), length) if from_first_seen else np.zeros(len(is_seen), np.int64)
    counts = np.maximum((length if to_the_end else seen_end) - firsts, 0)
    bounds = np.append(0, np.cumsum(counts))
    sequences = np.repeat(np.arange(len(counts)), counts)
    steps = np.arange(bounds[-1]) - (bounds[:-1] - firsts)[sequences]
    follows = steps > firsts[sequences]
    table_of = np.zeros(len(steps), np.int64)
    rows, columns = sequences[follows], steps[follows]
    table_of[follows] = matrix_of[rows, columns - 1]
    intervals = Intervals(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))
    if times is not None:
        timings = np.where(
            is_seen[rows, columns], ENTERS_NOW, np.where(columns < seen_end[rows], DOES_NOT_ENTER, UNTIMED)
        )
        intervals, table_of[follows] = _distinct(
            table_of[follows], lapses_of(times, is_seen)[rows, columns - 1], timings
        )
    return StepLayout(sequences * length + steps, table_of, bounds, *intervals)


def lapses_of(times: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    """The time from each step to the next. A step that has no time is padding, over which none passes."""
    is_timed = np.isfinite(times)
    if (is_seen & ~is_timed).any():
        sequence, step = np.argwhere(is_seen & ~is_timed)[0]
        raise ValueError(f"Step {step} of sequence {sequence} is observed, but has no time. Fill it in `times`.")
    latest = np.fmax.accumulate(np.where(is_timed, times, np.nan), axis=1)
    if (times < latest).any():
        sequence, step = np.argwhere(times < latest)[0]
        raise ValueError(
            f"`times` goes back from {latest[sequence, step]:g} to {times[sequence, step]:g} at step {step} of "
            f"sequence {sequence}. Sort each sequence by time, and pad its times with NaN."
        )
    return np.nan_to_num(np.diff(latest, axis=1))


def _distinct(generator_of: np.ndarray, lapses: np.ndarray, timings: np.ndarray) -> tuple[Intervals, np.ndarray]:
    """The distinct intervals from short to long, as neighbours share a vector, and the place of each among them."""
    order = np.lexsort((timings, generator_of, lapses))
    columns = [column[order] for column in (generator_of, lapses, timings)]
    is_new = np.any([np.diff(column, prepend=-1) != 0 for column in columns], axis=0)
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return Intervals(*(column[is_new] for column in columns)), places
