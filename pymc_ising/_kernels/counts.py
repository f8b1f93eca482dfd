"""How often each node is high, and both ends of each edge, counted 512 states at a time."""

import numpy as np

from .compile import kernel
from .simd import count_ones, load, splat, total

WORDS = 8


@kernel
def count_pairs(
    spins: np.ndarray, ends: np.ndarray, words: np.ndarray, bits: np.ndarray, both: np.ndarray, highs: np.ndarray
) -> None:
    """`words` is scratch with an entry a node. `highs` starts at zero, and so do `bits`: whole vectors a node."""
    n_nodes, width = bits.shape
    for first in range(0, len(spins), 64):
        words[:] = 0
        for place in range(min(64, len(spins) - first)):
            for node in range(n_nodes):
                words[node] |= np.uint64(spins[first + place, node] > 0) << np.uint64(place)
        for node in range(n_nodes):
            bits[node, first // 64] = words[node]
            highs[node] += total(count_ones(splat(words[node], 1)))
    for edge in range(len(ends)):
        sums = splat(np.uint64(0), WORDS)
        for word in range(0, width, WORDS):
            one = load(bits, ends[edge, 0] * width + word, WORDS)
            sums += count_ones(one & load(bits, ends[edge, 1] * width + word, WORDS))
        both[edge] = total(sums)
