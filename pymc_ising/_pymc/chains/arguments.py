"""Reading and checking the arguments of `MarkovChain` and `HiddenMarkov`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import extract_obs_data, rvs_in_graph
from pymc.util import check_dist_not_registered
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import check_choice, some_of
from ..._base.containers import as_pandas
from ..._base.naming import in_label_order, names_of
from ..._compat import LOOKUP_OPS
from ..._markov.generators import stationary_laws
from ..._markov.layout import lapses_of
from ..._markov.process import ChainForm
from ..arguments import as_plain_tensor, is_symbolic, present_shape, read_tensor
from .density import TOLERANCE, numbered
from .variable import ChainParameters, ChainSpec

NO_STEPS = pt.constant(np.nan)


def read_chain(transition: Any, initial: Any, rates: Any, times: Any, exact: Any, time_varying: bool) -> ChainSpec:
    if (transition is None) == (rates is None) or (rates is None) != (times is None):
        raise ValueError("Give `transition` for discrete time, or both `rates` and `times` for continuous time.")
    name, given = ("transition", transition) if rates is None else ("rates", rates)
    labels = None if is_symbolic(given) else names_of(given)
    matrices = read_tensor(name, given if labels is None else in_label_order(f"the rows of `{name}`", given, labels, 0))
    shape = present_shape(matrices)
    if len(shape) < 2 + time_varying or shape[-1] is None or shape[-1] != shape[-2] or shape[-1] < 2:
        wanted = "(..., steps - 1, K, K)" if time_varying else "(..., K, K)"
        raise ValueError(f"`{name}` must have the shape {wanted}, for K >= 2 states, not {shape}.")
    n_states = shape[-1]
    start: Any = check_choice("initial", initial, ("stationary", "first")) if isinstance(initial, str) else "given"
    form = ChainForm(start, rates is not None, _read_exact(exact, n_states, rates is not None))
    if (numbers := known_value(matrices)) is not None:
        _check_rates(numbers, form.exact) if form.is_continuous else _check_probabilities(name, numbers)
    matrices, matrix_of = _distinct(matrices, (n_states, n_states))
    matrix_of = matrix_of if time_varying else matrix_of[..., None]
    if start == "given":
        rows, initial_of = _read_initial(initial, n_states, labels)
    else:
        rows = pt.constant(np.ones((1, n_states)))
        initial_of = matrix_of[..., 0] if start == "stationary" else pt.constant(0, dtype="int64")
    if start == "stationary" and numbers is not None:
        _check_stationary(numbers[..., 0, :, :] if time_varying else numbers)
    clock = pt.constant(0.0) if times is None else read_sequences("`times`", times).astype("float64")
    return ChainSpec(form, n_states, ChainParameters(rows, initial_of, matrices, matrix_of, clock, NO_STEPS))


def known_value(tensor: TensorVariable) -> np.ndarray | None:
    """What a constant or an expression of data holds at present."""
    is_known = not rvs_in_graph([tensor]) and not list(explicit_graph_inputs([tensor]))
    return np.asarray(extract_obs_data(tensor)) if is_known else None


def _distinct(tensor: TensorVariable, core: tuple[int, ...]) -> tuple[TensorVariable, TensorVariable]:
    """The members of a batch along one axis, and an index into them. A lookup such as ``P[group]`` is left undone."""
    node = tensor.owner
    if node and isinstance(node.op, LOOKUP_OPS) and len(node.inputs) == 2:
        source, index = node.inputs
        is_first_axis = not isinstance(getattr(node.op, "idx_list", [0])[0], slice)
        if (
            is_first_axis
            and source.ndim == len(core) + 1
            and str(getattr(index, "dtype", "")).startswith(("int", "uint"))
        ):
            return pt.specify_shape(source, (None, *core)), pt.arange(source.shape[0], dtype="int64")[index]
    n_leading = tensor.ndim - len(core)
    tensor = pt.specify_shape(tensor, (*[None] * n_leading, *core))
    return tensor.reshape((-1, *core)) if n_leading else tensor[None], numbered(tensor, n_leading)


def _read_initial(initial: Any, n_states: int, labels: Any) -> tuple[TensorVariable, TensorVariable]:
    rows = read_tensor("initial", initial if is_symbolic(initial) else in_label_order("`initial`", initial, labels))
    if (shape := present_shape(rows))[-1:] != (n_states,):
        raise ValueError(
            f'`initial` must be "stationary", "first", or end in the probabilities of the {n_states} states, but has '
            f"the shape {shape}. To start in state 0, pass `np.eye({n_states})[0]`."
        )
    if (numbers := known_value(rows)) is not None:
        _check_probabilities("initial", numbers)
    return _distinct(rows, (n_states,))


def _read_exact(exact: Any, n_states: int, is_continuous: bool) -> tuple[int, ...]:
    states = np.ravel(exact)
    if states.size and not is_continuous:
        raise ValueError("`exact` needs continuous time. Give `rates` and `times` in place of `transition`.")
    if states.size and (states.dtype.kind not in "iu" or states.min() < 0 or states.max() >= n_states):
        raise ValueError(f"`exact` must list states from 0 to {n_states - 1}, not {some_of(states)}.")
    return tuple(sorted(set(states.tolist())))


def _entry(name: str, is_faulty: np.ndarray) -> tuple[str, tuple]:
    index = tuple(np.argwhere(is_faulty)[0].tolist())
    return f"{name}[{', '.join(map(str, index))}]" if index else f"`{name}`", index


def _check_probabilities(name: str, rows: np.ndarray) -> None:
    if (rows < 0).any():
        entry, index = _entry(name, rows < 0)
        raise ValueError(f"{entry} is {rows[index]:g}, which is no probability. A generator goes in `rates`.")
    if (is_off := ~(np.abs(rows.sum(axis=-1) - 1) <= TOLERANCE)).any():
        entry, index = _entry(name, is_off)
        raise ValueError(
            f"{entry} sums to {rows[index].sum():.8g}, not 1. Divide by the sum, and give a matrix one row for each "
            "state that is left."
        )


def _check_rates(rates: np.ndarray, exact: tuple[int, ...]) -> None:
    moves = rates * (1 - np.eye(rates.shape[-1]))
    if (moves < 0).any():
        entry, index = _entry("rates", moves < 0)
        raise ValueError(f"{entry} is {rates[index]:g}, but a rate off the diagonal cannot be negative.")
    leaving, diagonal = moves.sum(axis=-1), np.diagonal(rates, axis1=-2, axis2=-1)
    if (is_off := (diagonal != 0) & ~(np.abs(diagonal + leaving) <= TOLERANCE * leaving)).any():
        entry, index = _entry("rates", is_off)
        raise ValueError(
            f"{entry} sums to {rates[index].sum():.8g}, not 0. Give one row for each state that is left, and put minus "
            "the row's other rates on the diagonal, or zero."
        )
    if left := [state for state in exact if leaving[..., state].any()]:
        raise ValueError(
            f"`exact` lists {some_of(left)}, which `rates` can leave. Only an absorbing state can be exact."
        )


def _check_stationary(matrices: np.ndarray) -> None:
    if np.isnan(stationary_laws(matrices.reshape(-1, *matrices.shape[-2:]))).any():
        raise ValueError(
            "The chain has several closed classes, so no single stationary law. Give `initial` as numbers."
        )


def read_emissions(emission: Any, n_states: int) -> tuple[tuple[TensorVariable, ...], bool]:
    """One distribution, or a list with one for each response; and which of the two it was."""
    has_responses = isinstance(emission, list | tuple)
    emissions = tuple(emission) if has_responses else (emission,)
    if not emissions:
        raise ValueError("`emission` is an empty list. Give one distribution for each response.")
    for each in emissions:
        op = getattr(getattr(each, "owner", None), "op", None)
        if not isinstance(op, RandomVariable | SymbolicRandomVariable):
            raise TypeError(f"`emission` must be a distribution such as `pm.Normal.dist(means, 1)`, not {each!r}.")
        check_dist_not_registered(each)
        if has_responses and op.ndim_supp:
            raise ValueError("In a list of emissions, each is one response, and must be a scalar distribution.")
        if (batch := present_shape(each)[: each.ndim - op.ndim_supp])[-1:] != (n_states,):
            raise ValueError(
                f"The last batch axis of an emission must be the {n_states} states, but its batch has the shape "
                f"{batch}. Give it one parameter per state. A list has one emission per response, not per state."
            )
    return emissions, has_responses


def read_sequences(name: str, data: Any) -> TensorVariable:
    """Numbers with NaN for a gap. Sequences of different lengths are padded with NaN."""
    if isinstance(data, Variable):
        return as_plain_tensor(data)
    data = as_pandas(data)
    if isinstance(data, pd.Series) and data.dtype == object:
        data = data.tolist()
    if isinstance(data, list | tuple) and data and all(hasattr(each, "__len__") for each in data):
        rows = [_numbers(name, each) for each in data]
        longest = max(rows, key=len)
        values = np.full((len(rows), *longest.shape), np.nan)
        for padded, row in zip(values, rows, strict=True):
            padded[: len(row)] = row.reshape(len(row), *longest.shape[1:])
    else:
        values = _numbers(name, data)
    if np.isinf(values).any():
        raise ValueError(f"There is an infinite value in {name}. Correct it, or mark a gap with NaN.")
    return pt.constant(values)


def _numbers(name: str, data: Any) -> np.ndarray:
    cells = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(as_pandas(data))
    try:
        if cells.dtype.kind not in "biufO" or not cells.ndim:
            raise TypeError
        return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)
    except (TypeError, ValueError):
        raise TypeError(
            f"Expected sequences of numbers for {name}, not {some_of(cells.ravel()[:3])}. Code labels as 0, 1, 2 and "
            "so on, and dates as numbers. `multistate_model` and `fit_markov_chain` read labels and dates themselves."
        ) from None


def check_observed(chain: ChainSpec, name: str, values: np.ndarray) -> None:
    """For data whose shape has been checked."""
    gaps = ~(values < np.inf)
    event_axes = tuple(range(values.ndim - chain.event_ndim, values.ndim))
    is_seen = ~gaps.all(axis=event_axes)
    if not is_seen.any():
        raise ValueError(f"The data of {name!r} hold no observation: leave `observed` out to sample from the prior.")
    if is_seen.shape[-1] == 1 < is_seen.size:
        raise ValueError(
            f"The data of {name!r} have the shape {values.shape}, which is {is_seen.size:,} sequences of one step "
            "each. For one sequence, drop the axis of length 1, as with `frame['y']` in place of `frame[['y']]`."
        )
    if event_axes and not chain.has_responses and (is_partial := is_seen & gaps.any(axis=event_axes)).any():
        raise ValueError(
            f"{_entry(name, is_partial)[0]} is only partly missing, which a multivariate emission cannot sum out. Make "
            "all of it NaN, or give `emission` as a list of independent responses."
        )
    for place, emission in enumerate(chain.emissions):
        own = values[..., place] if chain.has_responses else values
        if not emission.dtype.startswith("float") and len(fractions := own[own < np.inf][own[own < np.inf] % 1 != 0]):
            raise ValueError(
                f"The data of {name!r} hold {some_of(np.unique(fractions), 3)}, but its emission is discrete."
            )
    if not chain.emissions or chain.form.start == "first":
        _check_states(name, values[is_seen & (is_seen.cumsum(axis=-1) == 1) if chain.emissions else is_seen], chain)
    if chain.form.is_continuous and (times := known_value(chain.parameters.times)) is not None:
        length = is_seen.shape[-1]
        lapses_of(np.broadcast_to(times, is_seen.shape).reshape(-1, length), is_seen.reshape(-1, length))


def _check_states(name: str, states: np.ndarray, chain: ChainSpec) -> None:
    if len(strays := np.setdiff1d(states, np.arange(chain.n_states))):
        is_from_one = strays.tolist() == [chain.n_states] and states.min() > 0
        cure = "Subtract 1." if is_from_one else "Mark a gap with NaN, or in a data container with `np.inf`."
        raise ValueError(
            f"The data of {name!r} hold {some_of(strays)}, but the states are 0 to {chain.n_states - 1}. {cure}"
        )


def value_dtype(emissions: Sequence[TensorVariable], observed: TensorVariable | None) -> str:
    """Floats wherever a gap may have to be held."""
    if isinstance(observed, pt.TensorConstant):
        may_have_gaps = not np.isfinite(observed.data).all()
    else:
        may_have_gaps = observed is not None and observed.dtype.startswith("float")
    is_float = may_have_gaps or any(emission.dtype.startswith("float") for emission in emissions)
    return pytensor.config.floatX if is_float else "int64"
