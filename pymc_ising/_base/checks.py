"""Checks of plain arguments, shared so that every function refuses in the same words."""

import numbers
import sys
import warnings
from collections.abc import Iterable, Sequence
from types import FrameType
from typing import Any

import numpy as np

RandomSeed = int | Sequence[int] | np.random.Generator | np.random.SeedSequence | None


class TooLargeError(ValueError):
    """The request exceeds a documented size limit. This is raised before the work begins."""


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, if it is a whole number no smaller than `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"`{name}` must be at least {minimum}, not {value}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value`, if it is one of `choices`."""
    choices = tuple(choices)
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_number(name: str, value: Any) -> float:
    """Return `value` as a float, if it is one real number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"`{name}` must be a number, not {value!r}.")
    return float(value)


def check_level(level: float) -> float:
    """Return the probability of an interval as a float, if it is one."""
    if not 0 < check_number("level", level) < 1:
        raise ValueError(f"`level` must lie between 0 and 1, such as 0.95, not {level}.")
    return float(level)


def as_generator(random_seed: RandomSeed) -> np.random.Generator:
    """The generator behind a `random_seed` argument; a generator is used as it is."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"`random_seed` must be None, a non-negative integer or a NumPy Generator, not {random_seed!r}."
        ) from error


def some_of(items: Iterable[Any], limit: int = 6) -> str:
    """The first few items, as they should read in a message."""
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    shown = ", ".join(map(repr, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was met."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("pymc_ising", "functools"):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, UserWarning, stacklevel=level)
