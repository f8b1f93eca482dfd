"""A chain's parameters in any of their forms, as a trellis, and gradients back from it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from .._kernels.forward_backward import Trellis
from .generators import Intervals, rate_gradients, stationary_gradients, stationary_laws, transition_tables
from .paths import gradients, make_trellis


@dataclass(frozen=True)
class ChainForm:
    """How a chain starts, whether its matrices are rates, and the absorbing states whose entry is timed exactly."""

    start: Literal["given", "stationary", "first"]
    is_continuous: bool
    exact: tuple[int, ...] = ()


class ChainArrays(NamedTuple):
    """A `Trellis` whose `matrices` may be rates, followed by its `Intervals`, as arrays or as symbolic variables.

    A stationary chain has no `initial`, and `initial_of` then names the matrix whose law each sequence starts from. One
    that starts from its first state has a row of ones.
    """

    initial: Any
    matrices: Any
    log_evidence: Any
    initial_of: Any
    table_of: Any
    bounds: Any
    generator_of: Any
    lapses: Any
    timings: Any

    @property
    def intervals(self) -> Intervals:
        return Intervals(self.generator_of, self.lapses, self.timings)


def build_trellis(form: ChainForm, arrays: ChainArrays, tables: np.ndarray | None = None) -> Trellis:
    """`tables` are those of an earlier call, which saves the exponentials."""
    initial, initial_of = arrays.initial, arrays.initial_of
    if form.start == "stationary":
        used, initial_of = _used(initial_of, len(arrays.matrices))
        initial = stationary_laws(arrays.matrices[used])
    if not form.is_continuous:
        tables = arrays.matrices
    elif tables is None:
        _check_exact_states_show(arrays.log_evidence, form.exact)
        tables = transition_tables(arrays.matrices, arrays.intervals, form.exact)
    return make_trellis(initial, tables, arrays.log_evidence, initial_of, arrays.table_of, arrays.bounds)


def parameter_gradients(
    form: ChainForm, arrays: ChainArrays, trellis: Trellis, filtered: tuple[np.ndarray, ...], weights: np.ndarray
) -> list[np.ndarray]:
    """Of the weighted log-likelihoods, in the first three arrays. `filtered` is the probabilities and their forms."""
    of_initial, of_matrices, of_evidence = gradients(trellis, filtered[0], filtered[1], weights)
    if form.is_continuous:
        of_matrices = rate_gradients(arrays.matrices, arrays.intervals, form.exact, of_matrices)
    if form.start == "stationary":
        used, _ = _used(arrays.initial_of, len(arrays.matrices))
        of_matrices[used] += stationary_gradients(arrays.matrices[used], trellis.initial, of_initial)
        of_initial = np.zeros(arrays.initial.shape)
    return [of_initial, of_matrices, of_evidence]


def _used(numbers: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that occur, and the place of each among them."""
    is_used = np.bincount(numbers, minlength=count) > 0
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[numbers]


def _check_exact_states_show(log_evidence: np.ndarray, exact: tuple[int, ...]) -> None:
    """A density in time cannot be added to a probability. Evidence of all zeros is a gap."""
    for state in exact:
        rows = log_evidence[log_evidence[:, state] > -np.inf]
        if (((rows > -np.inf).sum(axis=1) > 1) & rows.any(axis=1)).any():
            raise ValueError(
                f"State {state} is in `exact`, so every observation must show whether the chain is in it, but some "
                "could come from it and from another state. Give it an outcome of its own, or add a response such as "
                "`pm.Bernoulli.dist([0, 0, 1])`."
            )
