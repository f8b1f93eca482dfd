"""The two codings of a binary value. Inside the package, states are int8 spins, with 0 for "not known"."""

from typing import Any, Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from .checks import check_choice

Encoding = Literal["spin", "binary"]

LOW = {"spin": -1, "binary": 0}


def check_encoding(encoding: Any) -> Encoding:
    return cast(Encoding, check_choice("encoding", encoding, LOW))


def from_spins(spins: np.ndarray, encoding: str, dtype: DTypeLike = np.int8) -> np.ndarray:
    """Spins of ±1 as values of the coding."""
    return (spins if encoding == "spin" else spins > 0).astype(dtype, copy=False)


def to_spins(values: np.ndarray) -> np.ndarray:
    """Checked values of either coding as int8 spins."""
    return np.greater(values, 0).view(np.int8) * np.int8(2) - np.int8(1)
