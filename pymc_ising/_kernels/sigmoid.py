"""The draw of one site: high if its uniform number u is below σ(log-odds).

`draw_exactly` is the definition: float64, and a u of 68 bits. `draw_quickly` settles 32 sites from float32 and
the first 16 bits of u, and names the few that are too close to call, for the kernel to draw exactly. The
shortcut therefore changes no draw.
"""

import math

import numpy as np

from .compile import inlined, part
from .random import first_bits, tie_word
from .simd import Vector, absolute, convert, mask_bits, multiply_add, select, view

WIDTH = 32
ALL_LANES = np.uint64(2**WIDTH - 1)
# Log-odds are cut off here in the quick draw, where σ is within 1e-9 of 0 or 1.
CUT_OFF = 21.0
# 2**f on [-1/2, 1/2], within the relative error below.
_POWER_OF_TWO = (0.99992807, 0.69326099, 0.24261112, 0.05517167)
POWER_ERROR = 1e-4
# Adding this to a float32 rounds it to a whole number, which lands in the low bits.
ROUNDER = 1.5 * 2**23


@part
def draw_exactly(log_odds: float, key: np.uint64, position: int) -> int:
    """+1 with probability σ(log_odds), else -1."""
    first = first_bits(key, position)
    rest = (np.int64(tie_word(key, position) >> np.uint64(12)) + 0.5) * 2.0**-52
    # Working with the rarer outcome keeps its probability accurate however small it is.
    rarer = 65536.0 / (1.0 + math.exp(abs(log_odds)))
    if log_odds > 0:
        return -1 if 1.0 - rest < rarer - (65535 - first) else 1
    return 1 if rest < rarer - first else -1


@inlined
def draw_quickly(log_odds: Vector, bits: Vector, margin: Vector | float) -> tuple[Vector, np.uint64]:
    """The int8 spins for float32 log-odds and uint16 random bits, and a bit for each lane left unsure."""
    bounded = select(log_odds < CUT_OFF, log_odds, CUT_OFF)
    bounded = select(bounded > -CUT_OFF, bounded, -CUT_OFF)
    rounded = multiply_add(bounded, -1 / math.log(2), ROUNDER)
    fraction = multiply_add(bounded, -1 / math.log(2), (rounded - ROUNDER) * -1.0)
    one_over_p = _power_of_parts(rounded, fraction) + 1.0
    excess = multiply_add(unit_interval(bits), one_over_p, -1.0)
    sure = absolute(excess) > one_over_p * margin
    return select(excess < 0.0, np.int8(1), -1), mask_bits(sure) ^ ALL_LANES


@inlined
def bounded_power(exponent: Vector) -> Vector:
    """2**exponent within `POWER_ERROR`, for a float32 vector whose result is a normal number."""
    rounded = exponent + ROUNDER
    return _power_of_parts(rounded, exponent - (rounded - ROUNDER))


@inlined
def _power_of_parts(rounded: Vector, fraction: Vector) -> Vector:
    power = multiply_add(fraction, _POWER_OF_TWO[3], _POWER_OF_TWO[2])
    power = multiply_add(power, fraction, _POWER_OF_TWO[1])
    power = multiply_add(power, fraction, _POWER_OF_TWO[0])
    return view(view(power, np.int32) + (view(rounded, np.int32) << 23), np.float32)


@inlined
def unit_interval(bits: Vector) -> Vector:
    """The middle of the stretch of (0, 1) that each uint16 stands for."""
    return multiply_add(convert(bits, np.float32), 2.0**-16, 2.0**-17)


@inlined
def safe_margin(n_terms: int, size_of_terms: float) -> float:
    """How close u may be to σ before the quick draw could be wrong.

    The log-odds are a float32 sum of a bias and `n_terms` terms whose sizes add up to `size_of_terms`. A bias
    that is larger than this by the cut-off decides the draw alone, so its size does not enter.
    """
    rounding = 2.0**-24 * (n_terms + 8) * (2 * size_of_terms + 2 * CUT_OFF)
    return 2.0**-16 + (POWER_ERROR + rounding) / 4
