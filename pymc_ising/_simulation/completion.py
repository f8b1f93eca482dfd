"""Draws of the missing cells of a table, each row's given its other cells."""

import numpy as np

from .._families import Density
from .._likelihood.rows import can_list, completions
from .independent import draw_table


def draw_completions(density: Density, rows: np.ndarray, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
    """The rows of states with each 0 filled in. A few gaps are listed, and more are a smaller model to draw from."""
    completed = rows.copy()
    gaps = np.count_nonzero(rows == 0, axis=1)
    for count in np.unique(gaps).tolist():
        members = np.flatnonzero(gaps == count)
        if can_list(density.family, count):
            for stretch, filled, log_weights in completions(density, rows[members], count):
                chosen = np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=1)
                completed[members[stretch]] = filled[np.arange(len(filled)), chosen]
            continue
        distinct, sets = np.unique(rows[members], axis=0, return_inverse=True)
        for number, row in enumerate(distinct):
            equal = members[sets.ravel() == number]
            drawn = draw_table(density.given(row), len(equal), rng, sweeps, len(distinct))
            completed[np.ix_(equal, row == 0)] = drawn[:, :count]
    return completed
