"""One term's persistent chains, which estimate the gradient and the curvature of log Z in the coefficients."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import scipy.sparse

from ..._families.smoothing import ConditionalMeans
from ..._simulation.batch import Batch
from ..linear_map import LinearMap, spread
from ..rows import SWEEP_COST, Point, Rows
from .pseudo import Sample

_ENTRIES_AT_ONCE = 2**23
_SECONDS_PER_FIELD = 7e-9


class Ensemble:
    """The chains come in pairs with equal parameters, whose difference is pure noise."""

    def __init__(self, rows: Rows, linear: LinearMap, chains_per_row: float, rng: np.random.Generator) -> None:
        self.rows = rows
        self.family = rows.family
        self.linear = linear
        self._rng = rng
        self.method = "gibbs"
        self.is_smoothed = False
        _, self._examples, self._counts = np.unique(linear.at_zero.kinds, return_index=True, return_counts=True)
        self._share_rows(chains_per_row)
        self.spins = self.family.space.random((2, self.n_pairs, self.family.n_units), rng)
        self._data_totals: np.ndarray | None = None
        matrix = linear.transposed.astype(np.float32)
        bound = linear.at_zero.couplings.size
        self._from_couplings = matrix[:, :bound]
        self._from_fields = matrix[:, bound:]

    def _share_rows(self, chains_per_row: float) -> None:
        pairs = np.ceil(self._counts * chains_per_row / 2).astype(int)
        # Where each kind's pairs start, how many rows each pair stands for, and one of them.
        self._bounds = np.append(0, np.cumsum(pairs))
        self._weights = np.repeat(self._counts / pairs, pairs)
        self._row_of_pair = np.repeat(self._examples, pairs)
        self._pair_layout = self.linear.at_zero.of(self._row_of_pair)
        self.n_pairs = int(pairs.sum())
        # The estimate's covariance, as a multiple of that of the rows' statistics.
        self.noise = float((self._weights**2).sum() / 2 / self.rows.count)

    def resize(self, chains_per_row: float) -> None:
        """New chains are copies of old ones."""
        old = self._bounds
        self._share_rows(chains_per_row)
        pairs = zip(pairwise(old), np.diff(self._bounds), strict=True)
        self.spins = self.spins[:, np.concatenate([np.resize(np.arange(*stretch), count) for stretch, count in pairs])]

    def centre(self, coefficients: np.ndarray) -> None:
        """Smooth the statistics from now on, about the chains' present means."""
        self.is_smoothed = True
        kinds = self._by_kind(self.spins[0], np.arange(self.n_pairs), self.linear(coefficients))
        self._centres = [each.means.mean(axis=2, keepdims=True) for each in kinds]

    def _by_kind(self, states: np.ndarray, pairs: np.ndarray, parameters: Batch) -> Iterator[ConditionalMeans]:
        """For the states of some pairs, which must be in order."""
        for example, stretch in zip(self._examples, pairwise(np.searchsorted(pairs, self._bounds)), strict=True):
            yield self.family.conditional_means(parameters.density_of(example), states[slice(*stretch)])

    @property
    def sweep_seconds(self) -> float:
        return 2 * self.n_pairs * self.family.sweep_seconds * SWEEP_COST[self.method]

    @property
    def field_seconds(self) -> float:
        """What a step spends on the chains' own fields and their statistics, where covariates give each its own."""
        return 2 * self.n_pairs * self.family.n_fields * _SECONDS_PER_FIELD if self.linear.depth > 1 else 0.0

    def condition_on(self, point: Point) -> None:
        self._data = self.rows.states(point)
        if self.rows.unknown_name is not None:
            self._data_totals = None

    def data_gradient(self, coefficients: np.ndarray) -> np.ndarray:
        """The data's statistics, with any latent units drawn afresh."""
        if self._data_totals is None or self._data.shape[1] < self.family.n_units:
            parameters = self.linear(coefficients)
            spins = parameters.complete(self._data, self._rng)
            self._data_totals = self.linear.gradient(parameters, spins)
        return self._data_totals

    def moved(self, spins: np.ndarray, coefficients: np.ndarray, sweeps: int) -> np.ndarray:
        samplers = self.rows.samplers
        return self.linear.advance(coefficients, self._row_of_pair, spins, samplers, self.method, sweeps, self._rng)

    def model_gradients(self, spins: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Two independent estimates of the gradient of the rows' log Z."""
        if not self.is_smoothed:
            # Equal weights are quicker to apply afterwards.
            factor, weights = (self._weights[0], None) if len(self._counts) == 1 else (1.0, self._weights)
            return factor * np.array([self.linear.gradient(self._pair_layout, half, weights) for half in spins])
        parameters = self.linear(coefficients)
        return np.array([self.linear.transposed @ self._smoothed_totals(half, parameters) for half in spins])

    def _smoothed_totals(self, states: np.ndarray, parameters: Batch) -> np.ndarray:
        totals = np.zeros(parameters.couplings.shape), np.zeros(parameters.fields.shape)
        kinds = self._by_kind(states, np.arange(self.n_pairs), parameters)
        for first, centres, means in zip(self._bounds[:-1], self._centres, kinds, strict=True):
            rows = self._pair_layout.coupling_row[first], self._pair_layout.field_row[first]
            for block, row, total in zip(totals, rows, means.totals(centres), strict=True):
                block[row] += self._weights[first] * total
        return np.concatenate(totals, axis=None)

    def _columns(self, states: np.ndarray, pairs: np.ndarray, smoothed_at: Batch | None) -> Sequence[np.ndarray]:
        if smoothed_at is None:
            return self.family.statistic_columns(states)
        kinds = zip(self._by_kind(states, pairs, smoothed_at), self._centres, strict=True)
        return [np.hstack(block) for block in zip(*(means.columns(centres) for means, centres in kinds), strict=True)]

    def _pair_differences(
        self, n_pairs: int, smoothed_at: Batch | None = None, least_at_once: int = 1
    ) -> Iterator[tuple[list[np.ndarray], Batch, np.ndarray]]:
        """For some pairs at a time, the differences of the couplings' and the fields' statistics, and their weights."""
        chosen = np.sort(self._rng.permutation(self.n_pairs)[:n_pairs])
        height = self.family.n_couplings + self.family.n_fields * self.linear.depth + self.linear.n_coefficients
        for pairs in np.array_split(chosen, math.ceil(len(chosen) / max(least_at_once, _ENTRIES_AT_ONCE / height))):
            first, second = (self._columns(half[pairs], pairs, smoothed_at) for half in self.spins)
            columns = [(one - other).astype(np.float32, copy=False) for one, other in zip(first, second, strict=True)]
            weights = self._weights[pairs] / 2 * self.n_pairs / len(chosen)
            yield columns, self._pair_layout.of(pairs), weights.astype(np.float32)

    def differences(self, n_pairs: int, share: float, smoothed_at: Batch | None) -> Iterator[np.ndarray]:
        """Columns whose outer products add up to this share of the statistics' covariance, from so many pairs."""
        for (by_coupling, by_field), layout, weights in self._pair_differences(n_pairs, smoothed_at):
            columns = spread(self._from_couplings, by_coupling, layout.coupling_row)
            columns += self.linear.spread_fields(self._from_fields, by_field, layout.field_row)
            columns *= np.sqrt(np.float32(share) * weights)
            yield columns

    def fisher_times(self, changes: np.ndarray, n_pairs: int) -> np.ndarray:
        """The same information times some columns. Those pass through the linear map, and the statistics need not."""
        if self.linear.depth > 1:
            return sum((each @ (each.T @ changes) for each in self.differences(n_pairs, 1, None)), 0 * changes)
        base = self.linear.at_zero
        maps = (self._from_couplings, self._from_fields)
        shapes = [(*block.shape, changes.shape[1]) for block in (base.couplings, base.fields)]
        moved = [(matrix.T @ changes).reshape(shape) for matrix, shape in zip(maps, shapes, strict=True)]
        products = [np.zeros_like(each) for each in moved]
        # Each batch of pairs reads and writes all the columns, so it must be wider than they are.
        for statistics, layout, weights in self._pair_differences(n_pairs, least_at_once=4 * changes.shape[1]):
            pieces = [
                (block, row, slice(None) if len(moved[block]) == 1 else rows == row)
                for block, rows in enumerate((layout.coupling_row, layout.field_row))
                for row in np.unique(rows)
            ]
            exponents = np.zeros((len(weights), changes.shape[1]), np.float32)
            for block, row, pairs in pieces:
                exponents[pairs] += statistics[block][:, pairs].T @ moved[block][row]
            exponents *= weights[:, None]
            for block, row, pairs in pieces:
                products[block][row] += statistics[block][:, pairs] @ exponents[pairs]
        of_couplings, of_fields = (each.reshape(-1, changes.shape[1]) for each in products)
        return self._from_couplings @ of_couplings + self._from_fields @ of_fields

    def floor(self) -> np.ndarray:
        """About each coefficient's information in two rows of coin tosses. Chains cannot measure less."""
        layout = self.linear.at_zero
        counts = [
            np.bincount(layout.coupling_row, minlength=len(layout.couplings)).repeat(layout.couplings.shape[1]),
            self.linear.field_uses.repeat(self.family.n_units),
        ]
        share = min(2 / self.rows.count, 0.05) * np.diff(self.family.space.values).min() ** 3 / 8
        maps = (self._from_couplings, _largest_steps(self._from_fields, self.family.n_fields // self.family.n_units))
        of_couplings, of_fields = (matrix.power(2) @ (share * own) for matrix, own in zip(maps, counts, strict=True))
        # Where a coupling also enters the fields, that centres its statistic and adds no information.
        return np.where(self.linear.enters_couplings, of_couplings, of_fields)

    def start_at_data(self, coefficients: np.ndarray) -> None:
        """Each chain starts at a row with its own parameters."""
        kinds = self.linear.at_zero.kinds
        order = np.argsort(kinds, kind="stable")
        low, high = (np.searchsorted(kinds[order], kinds[self._row_of_pair], side) for side in ("left", "right"))
        rows = order[self._rng.integers(low, high, (2, self.n_pairs))]
        self.spins = self.linear(coefficients).complete(self._data, self._rng)[rows]

    def data_sample(self, coefficients: np.ndarray, rows: np.ndarray) -> Sample:
        states = self.linear(coefficients).of(rows).complete(self._data[rows], self._rng)
        return Sample(self.linear, states, rows, np.full(len(rows), self.rows.count / len(rows)))

    def sample(self, n_states: int) -> Sample:
        half, pair = np.divmod(self._rng.permutation(2 * self.n_pairs)[:n_states], self.n_pairs)
        weights = self._weights[pair] * self.n_pairs / len(pair)
        return Sample(self.linear, self.spins[half, pair], self._row_of_pair[pair], weights)

    def try_cluster_moves(self, coefficients: np.ndarray) -> bool:
        """Change to cluster moves if a pilot finds that they mix and that Gibbs sweeps do not."""
        parameters = self.linear(coefficients)
        if self.method == "gibbs" and parameters.choose_method(self._rng) == "cluster":
            self.method = "cluster"
            return True
        return False


def _largest_steps(matrix: scipy.sparse.csr_array, width: int) -> scipy.sparse.csr_array:
    """From columns of fields, `width` to a unit, a column for each unit: the most that a step of one value changes.

    A slope on the score enters all of an item's thresholds, but a coin is tossed between only two of them.
    """
    by_value = [matrix[:, value::width] for value in range(width)]
    return reduce(
        scipy.sparse.csr_array.maximum, (abs(high - low) for low, high in pairwise(by_value)), abs(by_value[0])
    )
