"""The two codings of a binary value, and the one conversion of parameters between them."""

from collections.abc import Callable
from typing import Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from .checks import check_choice

Encoding = Literal["spin", "binary"]

LOW = {"spin": -1, "binary": 0}
# A value in this coding is scale × (the value in the other) + shift.
SCALE_AND_SHIFT = {"spin": (2.0, -1.0), "binary": (0.5, 0.5)}


def check_encoding(encoding: object) -> Encoding:
    return cast(Encoding, check_choice("encoding", encoding, LOW))


def from_spins(spins: np.ndarray, encoding: str, dtype: DTypeLike = np.int8) -> np.ndarray:
    """Spins of ±1 as values of the coding."""
    return (spins if encoding == "spin" else spins > 0).astype(dtype, copy=False)


def to_spins(values: np.ndarray) -> np.ndarray:
    """Checked values of either coding as int8 spins."""
    return np.greater(values, 0).view(np.int8) * np.int8(2) - np.int8(1)


def recode(
    couplings: np.ndarray, fields: np.ndarray, sum_at_units: Callable, source: str, target: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
    """Couplings and fields in the target coding, and what to add to their exponent to get the source's.

    `fields` may have leading axes. `sum_at_units` adds up the couplings that meet at each unit.
    """
    if source == target:
        return couplings, fields, 0.0
    scale, shift = SCALE_AND_SHIFT[source]
    offset = shift * fields.sum(axis=-1) + shift**2 * couplings.sum()
    return scale**2 * couplings, scale * (fields + shift * sum_at_units(couplings)), offset
