"""Likelihoods, state probabilities and paths of chains with known parameters, in NumPy."""

from typing import NamedTuple

import numpy as np

from .._kernels import forward_backward as kernels
from .._kernels.forward_backward import IMPOSSIBLE, IN_LOGS, LEAST_TRANSITION, SCALED, Trellis


class Filtered(NamedTuple):
    """Each step's state probabilities given the evidence up to it, but for a factor. `forms` says if they are logs."""

    log_likelihoods: np.ndarray
    probabilities: np.ndarray
    forms: np.ndarray


def frozen(array: np.ndarray, dtype: type) -> np.ndarray:
    """A contiguous view that cannot be written to, so that each kernel is compiled for one array type only."""
    view: np.ndarray = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def make_trellis(*arrays: np.ndarray) -> Trellis:
    """From the arrays of a `Trellis`, in order."""
    fields = [frozen(array, np.float64 if place < 3 else np.int64) for place, array in enumerate(arrays)]
    return Trellis._make([*fields, kernels.unroll(fields[0].shape[1])])


def filter_forward(trellis: Trellis) -> Filtered:
    n_steps, n_states = trellis.log_evidence.shape
    probabilities, totals = np.empty((n_steps, n_states)), np.empty(len(trellis.initial_of))
    kernels.shift_evidence(trellis, probabilities, totals)
    np.exp(probabilities, out=probabilities)
    is_faint = ((trellis.tables < LEAST_TRANSITION) & (trellis.tables != 0)).any()
    forms = np.full(len(totals), IN_LOGS if is_faint else SCALED, np.int8)
    kernels.filter_forward(trellis, probabilities, totals, forms, np.empty(n_states))
    return Filtered(totals, probabilities, forms)


def gradients(
    trellis: Trellis, probabilities: np.ndarray, forms: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Of the weighted log-likelihoods, in `initial`, `tables` and `log_evidence`. Impossible sequences add nothing."""
    found = tuple(np.zeros(array.shape) for array in trellis[:3])
    filtered = frozen(probabilities, np.float64), frozen(forms, np.int8)
    kernels.smooth_backward(trellis, *filtered, frozen(weights, np.float64), found, np.empty(found[0].shape[1]))
    return found


def state_probabilities(trellis: Trellis, filtered: Filtered) -> np.ndarray:
    """At each step, given all of its sequence's evidence."""
    return gradients(trellis, filtered.probabilities, filtered.forms, np.ones(len(filtered.forms)))[2]


def draw_paths(trellis: Trellis, filtered: Filtered, uniforms: np.ndarray) -> np.ndarray:
    """One state for each step, from the joint distribution given the evidence."""
    if (filtered.forms == IMPOSSIBLE).any():
        raise ValueError(
            f"There is no path to draw for sequence {np.argmax(filtered.forms == IMPOSSIBLE)}: its parameters are not "
            "finite probabilities, or they rule out what was observed."
        )
    path = np.empty(len(uniforms), np.int64)
    work = np.empty(trellis.initial.shape[1])
    kernels.sample_backward(trellis, filtered.probabilities, filtered.forms, frozen(uniforms, np.float64), path, work)
    return path


def likeliest_paths(logs: Trellis) -> np.ndarray:
    """For a trellis whose `initial` and `tables` are logs too."""
    path = np.empty(len(logs.table_of), np.int64)
    kernels.maximise(logs, np.empty(logs.log_evidence.shape), path)
    return path
