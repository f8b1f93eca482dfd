"""From a checked chain and a shape to a random variable, alone or in a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import convert_dims, convert_shape, convert_size, shape_from_dims
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import some_of
from ..arguments import Shape, may_equal, present_lengths, present_shape
from ..building import Built
from .arguments import check_observed, known_value, read_sequences, value_dtype
from .variable import ChainSpec


def chain_variable(chain: ChainSpec, *, shape: Any = None, size: Any = None, rng: Any = None, **unknown: Any) -> Any:
    """Without a `shape`, the length is that of the times, the matrices by step or the emissions."""
    if unknown:
        raise TypeError(f"Unexpected arguments: {some_of(sorted(unknown))}.")
    if shape is not None and size is not None:
        raise ValueError("Pass `shape` or `size`, not both.")
    if shape is None:
        steps = _implied_steps(chain)
        steps = steps if size is None else (*convert_size(size), steps[-1])
    else:
        whole = convert_shape(shape)
        steps = tuple(whole[: len(whole) - chain.event_ndim])
        _check_event(chain, present_lengths(whole))
    _check_steps(chain, present_lengths(steps))
    return chain.variable(steps, rng)


def register_chain(
    chain: ChainSpec, name: str, *, observed: Any = None, dims: Any = None, shape: Any = None, **options: Any
) -> TensorVariable:
    """Add the variable to the model in context. PyMC never sees a gap, which it would try to impute."""
    if not isinstance(name, str):
        raise TypeError(f"The first argument must be the variable's name, not a {type(name).__name__}.")
    model = pm.modelcontext(None)
    dims = convert_dims(dims)
    registering = {key: options.pop(key) for key in ("initval", "transform", "default_transform") if key in options}
    if observed is None and (chain.form.start == "first" or chain.form.exact):
        raise ValueError(f'{name!r} is not observed, so it cannot have `exact` states or initial="first".')
    if observed is not None:
        observed = read_sequences(f"the data of {name!r}", observed)
        if chain.form.start == "first":
            chain = replace(chain, parameters=chain.parameters._replace(given=observed))
    chain = replace(chain, dtype=value_dtype(chain.emissions, observed))
    if shape is None and options.get("size") is None:
        shape = shape_from_dims(dims, model) if dims else None if observed is None else _lengths(observed)
    variable = chain_variable(chain, shape=shape, **options)
    if observed is not None:
        if not may_equal(found := present_shape(observed), wanted := present_shape(variable)):
            raise ValueError(f"The observed data has shape {found}, but `shape`, `size` or `dims` give {wanted}.")
        if (values := known_value(observed)) is not None:
            check_observed(chain, name, values.astype(float))
        if isinstance(observed, pt.TensorConstant):
            observed = pt.constant(observed.data.astype(chain.dtype))
    return Built(name, variable, observed=observed, dims=dims, size=(), **registering)


def _lengths(tensor: TensorVariable) -> tuple:
    return tuple(tensor.shape[axis] if known is None else known for axis, known in enumerate(tensor.type.shape))


def _parts(chain: ChainSpec) -> dict[str, tuple]:
    """The lengths of each argument that broadcasts against the steps."""
    given = chain.parameters
    *batch, n_moves = _lengths(given.matrix_of)
    name = "`rates`" if chain.form.is_continuous else "`transition`"
    parts = {
        name: (*batch, 1 if given.matrix_of.type.shape[-1] == 1 else n_moves + 1),
        "`initial`": (*_lengths(given.initial_of), 1),
        "`times`": _lengths(given.times),
    }
    for place, emission in enumerate(chain.emissions):
        name = f"emission {place}" if chain.has_responses else "`emission`"
        parts[name] = _lengths(emission)[: emission.ndim - emission.owner.op.ndim_supp - 1]
    return parts


def _implied_steps(chain: ChainSpec) -> tuple:
    parts = _parts(chain).values()
    steps = []
    for axis in range(-max(map(len, parts)), 0):
        lengths = [part[axis] for part in parts if len(part) >= -axis]
        steps.append(next((length for length in lengths if not (isinstance(length, int) and length == 1)), None))
    if steps[-1] is None:
        raise ValueError("The number of steps is not known. Pass `shape`, `dims` or `observed`.")
    return tuple(1 if length is None else length for length in steps)


def _check_event(chain: ChainSpec, shape: Shape) -> None:
    event: Sequence = ()
    if chain.event_ndim:
        event = (
            [len(chain.emissions)] if chain.has_responses else present_shape(chain.emissions[0])[-chain.event_ndim :]
        )
    if len(shape) <= len(event) or not may_equal(shape[len(shape) - len(event) :], tuple(event)):
        wanted = ", ".join(["...", "steps", *map(str, event)])
        raise ValueError(f"A value must have the shape ({wanted}), not {shape}.")


def _check_steps(chain: ChainSpec, steps: Shape) -> None:
    for name, lengths in _parts(chain).items():
        own = present_lengths(lengths)
        fits = all(may_equal((a,), (b,)) or a == 1 for a, b in zip(own[::-1], steps[::-1], strict=False))
        if len(own) > len(steps) or not fits:
            raise ValueError(
                f"The sequences have the shape {steps}, with the steps last, but {name} is for sequences of shape "
                f"{own}. Matrices that change from step to step need `time_varying=True`, and one fewer than there are "
                "steps. An emission that differs by sequence has the batch shape (sequences, 1, K)."
            )
        if "emission" in name and len(steps) > 2 and len(own) == 1 and own[0] != 1:
            raise ValueError(
                f"The data have the shape {steps}, and {name} differs along their last axis. If it holds several "
                "responses, give `emission` as a list with one distribution each. If it holds the steps, give the "
                f"emission the batch shape (1, {own[0]}, K)."
            )
