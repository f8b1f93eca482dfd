"""Random bits by position, not by order of use.

A chain's stream is a SplitMix64 counter. Each sweep takes one word of it as a key, and word `k` of the sweep
is SplitMix64's output `k` steps on from that key. So a site's random number does not depend on which thread,
vector lane or machine asks for it, and any past sweep can be replayed. SplitMix64 is from Steele, Lea and Flood
(2014), "Fast splittable pseudorandom number generators".
"""

import math
from typing import TypeVar

import numpy as np

from .compile import inlined
from .simd import Vector

_Words = TypeVar("_Words", np.uint64, Vector)
STEP = np.uint64(0x9E3779B97F4A7C15)
ONE = np.uint64(1)
ALL_BITS = np.uint64(2**64 - 1)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
# Words that settle ties lie this far beyond the ones that every site uses.
_TIE_WORDS = 2**40


@inlined
def mix(counter: _Words) -> _Words:
    """SplitMix64's output function, of a uint64 or a vector of them."""
    counter = (counter ^ (counter >> np.uint64(30))) * _FIRST
    counter = (counter ^ (counter >> np.uint64(27))) * _SECOND
    return counter ^ (counter >> np.uint64(31))


@inlined
def word(key: np.uint64, index: int) -> np.uint64:
    return mix(key + np.uint64(index) * STEP)


@inlined
def tie_word(key: np.uint64, position: int) -> np.uint64:
    return word(key, _TIE_WORDS + position)


@inlined
def uniform(key: np.uint64, index: int) -> float:
    return np.int64(word(key, index) >> np.uint64(11)) * 2.0**-53


@inlined
def normal(key: np.uint64, index: int) -> float:
    """From this word and the next (Box and Muller 1958)."""
    return math.sqrt(-2 * math.log(1 - uniform(key, index))) * math.cos(math.pi * uniform(key, index + 1))


@inlined
def first_bits(key: np.uint64, position: int) -> int:
    """The leading 16 bits of a site's uniform number; four sites share a word."""
    return np.int64(word(key, position >> 2) >> np.uint64(16 * (position & 3))) & 0xFFFF


def skip(streams: np.ndarray, sweeps: int) -> np.ndarray:
    """The streams as they stand `sweeps` later, or earlier if it is negative."""
    return streams + np.uint64(sweeps * int(STEP) % 2**64)
