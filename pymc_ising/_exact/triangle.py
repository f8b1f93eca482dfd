"""Sums over the states p, q and r of three groups of sites, whose weight is A[p, q] B[q, r] C[r, p].

Z is the trace of A B C. For S states in all that takes about 3 S^(2/3) exponentials in place of S, and BLAS does the
rest.
"""

import math

import numpy as np

from .solver import draw_categories

# Each table is scaled to a top of 1 and floored, which keeps slow subnormal numbers out of the products.
_LOG_FLOOR = -340.0
# Above this, all that the floor added is far below the rounding error of the scaled Z.
_SAFE_TOTAL = math.exp(-280)
_ENTRIES_AT_ONCE = 2**17


class Triangle:
    """The three tables lie end to end in one flat array. They are given as logarithms, each with a top of 0."""

    def __init__(self, sizes: tuple[int, int, int]) -> None:
        shapes = [(sizes[group], sizes[(group + 1) % 3]) for group in range(3)]
        bounds = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        self._places = [(slice(*bounds[group : group + 2]), shapes[group]) for group in range(3)]
        self.n_entries: int = bounds[-1]

    def split(self, tables: np.ndarray) -> list[np.ndarray]:
        return [tables[place].reshape(shape) for place, shape in self._places]

    @np.errstate(under="ignore")
    def pair_probabilities(self, tables: np.ndarray, count: int) -> tuple[float, np.ndarray]:
        """log Z, and end to end the joint probabilities of the two groups of each of the first `count` tables."""
        weights = _floored_exp(tables)
        factors = self.split(weights)
        pairs = np.empty(self._places[count - 1][0].stop)
        for group, (place, shape) in enumerate(self._places[:count]):
            np.matmul(factors[group - 1].T, factors[group - 2].T, out=pairs[place].reshape(shape))
        pairs *= weights[: len(pairs)]
        first = self._places[0][0]
        total = pairs[first].sum()
        top = 0.0
        if total < _SAFE_TOTAL:
            everything, top = self._frustrated_pairs(tables)
            pairs = everything[: len(pairs)]
            total = pairs[first].sum()
        pairs *= 1 / total
        return top + math.log(total), pairs

    def draw(self, tables: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """The three groups' states, (draws, 3)."""
        pairs = self.pair_probabilities(tables, 1)[1]
        _, middle, last = self.split(tables)
        states = np.empty((draws, 3), np.int32)
        states[:, 0], states[:, 1] = np.divmod(draw_categories(pairs, draws, rng), len(middle))
        closing = last.T.copy()
        step = max(1, _ENTRIES_AT_ONCE // len(last))
        for start in range(0, draws, step):
            p, q, r = states[start : start + step].T
            exponents = middle[q] + closing[p]
            cumulative = _floored_exp(exponents - exponents.max(axis=1, keepdims=True)).cumsum(axis=1)
            r[:] = (cumulative < (1 - rng.random((len(r), 1))) * cumulative[:, -1:]).sum(axis=1)
        return states

    def _frustrated_pairs(self, tables: np.ndarray) -> tuple[np.ndarray, float]:
        """Pair weights and their log scale, state by state, for when no state is near the top of all tables."""
        first, middle, last = self.split(tables)
        everything = np.zeros_like(tables)
        pairs = self.split(everything)
        top = -math.inf
        closing = last.T.copy()
        step = max(1, _ENTRIES_AT_ONCE // middle.size)
        for start in range(0, len(closing), step):
            rows = slice(start, start + step)
            exponents = first[rows, :, None] + middle + closing[rows, None, :]
            highest = float(exponents.max())
            if highest < top + _LOG_FLOOR:
                continue
            if highest > top:
                everything *= math.exp(top - highest)
                top = highest
            weights = _floored_exp(exponents - top)
            pairs[0][rows] = weights.sum(axis=2)
            pairs[1] += weights.sum(axis=0)
            pairs[2][:, rows] = weights.sum(axis=1).T
        return everything, top


def _floored_exp(exponents: np.ndarray) -> np.ndarray:
    floored = np.maximum(exponents, _LOG_FLOOR)
    return np.exp(floored, out=floored)
