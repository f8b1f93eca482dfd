"""The draw of one site: the first state at which the cumulative softmax of its logits passes a uniform number u.

`choose_exactly` is the definition, in float64. `choose_quickly` settles 32 sites from float32 and the first 16 bits of
u, and names the few that are too close to call, for the kernel to draw exactly. The shortcut changes no draw.
"""

import math

import numpy as np

from ..compile import inlined, part
from ..random import first_bits, tie_word
from ..sigmoid import ALL_LANES, CUT_OFF, POWER_ERROR, WIDTH, bounded_power, unit_interval
from ..simd import Vector, absolute, convert, load, mask_bits, multiply_add, select, splat, store

LOG2_E = 1 / math.log(2)


@part
def choose_exactly(logits: np.ndarray, count: int, key: np.uint64, position: int) -> int:
    """A code from the first `count` logits, which are overwritten."""
    top = logits[0]
    for state in range(1, count):
        top = max(top, logits[state])
    cumulative = 0.0
    for state in range(count):
        cumulative += math.exp(logits[state] - top)
        logits[state] = cumulative
    # 53 bits, in (0, 1]: a state of weight zero is never drawn, wherever it stands.
    whole = (first_bits(key, position) << 37) + np.int64(tie_word(key, position) >> np.uint64(27))
    level = (whole + 1) * 2.0**-53 * cumulative
    code = 1
    for state in range(count - 1):
        code += logits[state] < level
    return code


@inlined
def choose_quickly(
    logits: np.ndarray, count: int, top: Vector, scale: Vector | float, bits: Vector, margin: Vector | float
) -> tuple[Vector, np.uint64]:
    """int8 codes, and a bit for each lane left unsure.

    `logits` holds a float32 vector a state, and is overwritten. `top` is their maximum, and the weight of a state is
    2 ** (scale × logit).
    """
    cumulative = splat(np.float32(0), WIDTH)
    for state in range(count):
        exponent = (load(logits, state * WIDTH, WIDTH) - top) * scale
        cumulative += bounded_power(select(exponent > -CUT_OFF * LOG2_E, exponent, -CUT_OFF * LOG2_E))
        store(logits, state * WIDTH, cumulative)
    # Large fields are rounded coarsely. An overflow makes this infinite or NaN, and then no lane is sure.
    return search(logits, count, cumulative, bits, multiply_add(absolute(top) * scale, 2.0**-22, margin))


@inlined
def search(
    sums: np.ndarray, count: int, whole: Vector, bits: Vector, margin: Vector | float
) -> tuple[Vector, np.uint64]:
    """As `choose_quickly`, from the cumulative weights, of which `whole` is the last."""
    level = unit_interval(bits) * whole
    codes = splat(np.int32(1), WIDTH)
    nearest = whole
    for state in range(count - 1):
        excess = load(sums, state * WIDTH, WIDTH) - level
        codes = select(excess < 0.0, codes + 1, codes)
        nearest = select(absolute(excess) < nearest, absolute(excess), nearest)
    return convert(codes, np.int8), mask_bits(nearest > whole * margin) ^ ALL_LANES


@inlined
def larger(first: Vector, second: Vector) -> Vector:
    return select(first > second, first, second)


@inlined
def choice_margin(n_additions: int, size_of_terms: float, count: int) -> float:
    """How close u may be to a cumulative probability before the quick draw could be wrong.

    The neighbours' part of a logit is a float32 sum, `n_additions` deep, of terms whose sizes add up to
    `size_of_terms`. Errors in the logits that span e move a cumulative probability by at most e / 4.
    """
    rounding = 2.0**-24 * ((n_additions + 20) * size_of_terms + 10 * CUT_OFF)
    return 2.0**-16 + 2.0**-23 * count + (2 * POWER_ERROR + rounding) / 4
