"""Sums, draws and maxima over the paths of many Markov chains (Rabiner 1989).

A sequence is filtered in probabilities that are rescaled as they shrink. That fails silently if a state becomes too
improbable for a float and later turns out to be the only possible one, as in a chain that cannot go back. So a sequence
in which any possible state gets that improbable is filtered again in logs.
"""

from typing import NamedTuple

import numpy as np

from .compile import inlined, kernel, part

# How a sequence's filtered probabilities are stored.
SCALED, IN_LOGS, IMPOSSIBLE = range(3)
# Evidence is raised to this share of its step's largest, and smaller probabilities than the next two need logs. The
# product of the three is still a float, so no possible state rounds to zero, and raised evidence changes no sum.
LOG_LEAST_EVIDENCE = -345.0
_LEAST_PREDICTION = 1e-60
LEAST_TRANSITION = 1e-90
# The derivative in a transition of probability zero can exceed any float.
_LARGEST_RATIO = 1e100
# A step's probabilities may sum to this little, which spares most steps a division. The last step's sum to 1.
_LEAST_TOTAL = 1e-12
_MOST_UNROLLED = 4


class Trellis(NamedTuple):
    """Sequences laid end to end: sequence s has the steps ``bounds[s]`` to ``bounds[s + 1]``.

    It starts from ``initial[initial_of[s]]``, and enters any later step t by the matrix ``tables[table_of[t]]``.
    ``log_evidence[t, k]`` is the log density of what was seen at step t, in state k. `unrolled` is from `unroll`.
    """

    initial: np.ndarray
    tables: np.ndarray
    log_evidence: np.ndarray
    initial_of: np.ndarray
    table_of: np.ndarray
    bounds: np.ndarray
    unrolled: tuple


def unroll(n_states: int) -> tuple:
    """A tuple's length is part of its type, so kernels that take this are compiled for that many states, if few."""
    return (0,) * n_states if n_states <= _MOST_UNROLLED else ()


@inlined
def _count_states(trellis: Trellis) -> int:
    return np.uint64(len(trellis.unrolled) or trellis.initial.shape[1])


@kernel
def shift_evidence(trellis: Trellis, shifted: np.ndarray, totals: np.ndarray) -> None:
    """Take each step's largest log evidence from it, and add that to its sequence's total."""
    log_evidence = trellis.log_evidence
    n_states = _count_states(trellis)
    for sequence in range(totals.size):
        total = 0.0
        for step in range(np.uint64(trellis.bounds[sequence]), np.uint64(trellis.bounds[sequence + 1])):
            largest = -np.inf
            for state in range(n_states):
                largest = max(largest, log_evidence[step, state])
            total += largest
            for state in range(n_states):
                value = log_evidence[step, state] - largest
                shifted[step, state] = LOG_LEAST_EVIDENCE if -np.inf < value < LOG_LEAST_EVIDENCE else value
        totals[sequence] = total


@inlined
def _predict(trellis: Trellis, filtered: np.ndarray, step: int, state: int) -> float:
    """The probability of a state at a step, given the evidence before it."""
    table, before = np.uint64(trellis.table_of[step]), step - np.uint64(1)
    total = 0.0
    for source in range(_count_states(trellis)):
        total += filtered[before, source] * trellis.tables[table, source, state]
    return total


@part
def _filter_scaled(trellis: Trellis, sequence: int, filtered: np.ndarray) -> float:
    """Turn shifted evidence into filtered probabilities. Returns the log of its sum, or NaN if that needs logs."""
    n_states = _count_states(trellis)
    first, end = np.uint64(trellis.bounds[sequence]), np.uint64(trellis.bounds[sequence + 1])
    row = np.uint64(trellis.initial_of[sequence])
    log_total = 0.0
    for step in range(first, end):
        total = 0.0
        for state in range(n_states):
            predicted = trellis.initial[row, state] if step == first else _predict(trellis, filtered, step, state)
            if predicted < _LEAST_PREDICTION and predicted != 0:
                return np.nan
            filtered[step, state] *= predicted
            total += filtered[step, state]
        if not total >= _LEAST_PREDICTION:
            return np.nan
        if step + np.uint64(1) == end or not _LEAST_TOTAL < total <= 1:
            log_total += np.log(total)
            for state in range(n_states):
                filtered[step, state] /= total
    return log_total


@part
def _look_back(trellis: Trellis, logs: np.ndarray, step: int, state: int, ratios: np.ndarray) -> float:
    """`_predict` in logs. Fills `ratios` with the last step's filtered probabilities, over that prediction."""
    table = trellis.table_of[step]
    largest = -np.inf
    for source in range(ratios.size):
        if trellis.tables[table, source, state] != 0:
            largest = max(largest, logs[step - 1, source])
    if largest == -np.inf:
        ratios[:] = 0.0
        return largest
    total = 0.0
    for source in range(ratios.size):
        ratios[source] = min(np.exp(logs[step - 1, source] - largest), _LARGEST_RATIO)
        total += ratios[source] * trellis.tables[table, source, state]
    for source in range(ratios.size):
        ratios[source] /= total
    return largest + np.log(total)


@part
def _filter_in_logs(trellis: Trellis, sequence: int, logs: np.ndarray, ratios: np.ndarray) -> float:
    first = trellis.bounds[sequence]
    log_total = 0.0
    for step in range(first, trellis.bounds[sequence + 1]):
        largest = -np.inf
        for state in range(ratios.size):
            if step == first:
                predicted = np.log(trellis.initial[trellis.initial_of[sequence], state])
            else:
                predicted = _look_back(trellis, logs, step, state, ratios)
            logs[step, state] = predicted + trellis.log_evidence[step, state]
            if np.isnan(logs[step, state]):
                return np.nan
            largest = max(largest, logs[step, state])
        if largest == -np.inf:
            return largest
        total = 0.0
        for state in range(ratios.size):
            total += np.exp(logs[step, state] - largest)
        shift = largest + np.log(total)
        for state in range(ratios.size):
            logs[step, state] -= shift
        log_total += shift
    return log_total


@kernel
def filter_forward(
    trellis: Trellis, filtered: np.ndarray, totals: np.ndarray, forms: np.ndarray, work: np.ndarray
) -> None:
    """From the exponentials and totals of `shift_evidence` to filtered probabilities and log-likelihoods, in place."""
    for sequence in range(totals.size):
        total = _filter_scaled(trellis, sequence, filtered) if forms[sequence] == SCALED else np.nan
        totals[sequence] += total
        if np.isnan(total):
            totals[sequence] = _filter_in_logs(trellis, sequence, filtered, work)
            forms[sequence] = IN_LOGS if np.isfinite(totals[sequence]) else IMPOSSIBLE


@inlined
def _smooth_scaled(
    trellis: Trellis, filtered: np.ndarray, step: int, smoothed: np.ndarray, of_tables: np.ndarray, ratios: np.ndarray
) -> None:
    n_states = _count_states(trellis)
    table, before = np.uint64(trellis.table_of[step]), step - np.uint64(1)
    for state in range(n_states):
        predicted = _predict(trellis, filtered, step, state)
        ratios[state] = smoothed[step, state] * (1 / predicted) if predicted > 0 else 0.0
    for source in range(n_states):
        probability, total = filtered[before, source], 0.0
        if probability > 0:
            for state in range(n_states):
                total += trellis.tables[table, source, state] * ratios[state]
                of_tables[table, source, state] += probability * ratios[state]
        smoothed[before, source] = probability * total


@part
def _smooth_in_logs(
    trellis: Trellis, logs: np.ndarray, step: int, smoothed: np.ndarray, of_tables: np.ndarray, ratios: np.ndarray
) -> None:
    table = trellis.table_of[step]
    for state in range(ratios.size):
        _look_back(trellis, logs, step, state, ratios)
        for source in range(ratios.size):
            share = ratios[source] * smoothed[step, state]
            of_tables[table, source, state] += share
            smoothed[step - 1, source] += share * trellis.tables[table, source, state]


@kernel
def smooth_backward(
    trellis: Trellis,
    filtered: np.ndarray,
    forms: np.ndarray,
    weights: np.ndarray,
    gradients: tuple[np.ndarray, np.ndarray, np.ndarray],
    work: np.ndarray,
) -> None:
    """Add to zeros the gradient of the weighted log-likelihoods, in the trellis's first three arrays.

    That in the log evidence is the smoothed probabilities. Entries that lead to an unreachable state get zero.
    """
    of_initial, of_tables, smoothed = gradients
    for sequence in range(weights.size):
        first, last = trellis.bounds[sequence], trellis.bounds[sequence + 1] - 1
        if last < first or forms[sequence] == IMPOSSIBLE:
            continue
        is_scaled = forms[sequence] == SCALED
        for state in range(work.size):
            probability = filtered[last, state] if is_scaled else np.exp(filtered[last, state])
            smoothed[last, state] = weights[sequence] * probability
        if is_scaled:
            for step in range(last, first, -1):
                _smooth_scaled(trellis, filtered, np.uint64(step), smoothed, of_tables, work)
        else:
            for step in range(last, first, -1):
                _smooth_in_logs(trellis, filtered, step, smoothed, of_tables, work)
        row = trellis.initial_of[sequence]
        for state in range(work.size):
            if trellis.initial[row, state] > 0:
                of_initial[row, state] += smoothed[first, state] / trellis.initial[row, state]


@inlined
def _pick(weights: np.ndarray, uniform: float) -> int:
    total = 0.0
    for weight in weights:
        total += weight
    left, picked = uniform * total, 0
    for state in range(weights.size):
        if weights[state] > 0 and left >= 0:
            picked = state
            left -= weights[state]
    return picked


@kernel
def sample_backward(
    trellis: Trellis, filtered: np.ndarray, forms: np.ndarray, uniforms: np.ndarray, path: np.ndarray, work: np.ndarray
) -> None:
    """Draw each path from its last state back. No sequence may be impossible."""
    for sequence in range(forms.size):
        last = trellis.bounds[sequence + 1] - 1
        for step in range(last, trellis.bounds[sequence] - 1, -1):
            if forms[sequence] == IN_LOGS and step < last:
                _look_back(trellis, filtered, step + 1, path[step + 1], work)
            else:
                for state in range(work.size):
                    work[state] = filtered[step, state] if forms[sequence] == SCALED else np.exp(filtered[step, state])
            if step < last:
                for state in range(work.size):
                    work[state] *= trellis.tables[trellis.table_of[step + 1], state, path[step + 1]]
            path[step] = _pick(work, uniforms[step])


@kernel
def maximise(logs: Trellis, scores: np.ndarray, path: np.ndarray) -> None:
    """The likeliest paths (Viterbi 1967), for a trellis that is all in logs."""
    n_states = scores.shape[1]
    for sequence in range(logs.initial_of.size):
        first, end = logs.bounds[sequence], logs.bounds[sequence + 1]
        for step in range(first, end):
            for state in range(n_states):
                best = logs.initial[logs.initial_of[sequence], state] if step == first else -np.inf
                for source in range(n_states if step > first else 0):
                    best = max(best, scores[step - 1, source] + logs.tables[logs.table_of[step], source, state])
                scores[step, state] = best + logs.log_evidence[step, state]
        for step in range(end - 1, first - 1, -1):
            best, path[step] = -np.inf, 0
            for state in range(n_states):
                score = scores[step, state]
                if step < end - 1:
                    score += logs.tables[logs.table_of[step + 1], state, path[step + 1]]
                if score > best:
                    best, path[step] = score, state
