"""Counting and scoring the slow, obvious way."""

from collections import Counter
from fractions import Fraction

import pandas as pd
import pytest

ignore_warnings_of_the_data = pytest.mark.filterwarnings("ignore::UserWarning")


def windows(sequence, size):
    runs = (tuple(sequence[start : start + size]) for start in range(len(sequence) - size + 1))
    return [run for run in runs if None not in run]


def count_steps(sequences, order=1):
    return Counter(run for sequence in sequences for run in windows(sequence, order + 1))


def counted(fit):
    """The non-zero cells of `fit.counts`, keyed as in `count_steps`."""
    return {
        (*(row if fit.order > 1 else [row]), column): count
        for row, counts in zip(fit.counts.index, fit.counts.to_numpy(), strict=True)
        for column, count in zip(fit.counts.columns, counts, strict=True)
        if count
    }


def probability(sequence, data, order):
    """Of a sequence from the data, as an exact product of relative frequencies."""
    value = Fraction(1)
    for length in range(1, min(order, len(sequence)) + 1):
        head = list(sequence[:length])
        if None in head:
            break
        rivals = [list(other[:length]) for other in data if len(other) >= length]
        rivals = [rival for rival in rivals if rival[:-1] == head[:-1] and rival[-1] is not None]
        value *= Fraction(rivals.count(head), len(rivals))
    steps = count_steps(data, order)
    for run in windows(sequence, order + 1):
        value *= Fraction(steps[run], sum(n for other, n in steps.items() if other[:-1] == run[:-1]))
    return value


def assert_same_fit(fit, expected):
    pd.testing.assert_frame_equal(fit.counts, expected.counts)
    pd.testing.assert_series_equal(fit.initial_counts, expected.initial_counts)
