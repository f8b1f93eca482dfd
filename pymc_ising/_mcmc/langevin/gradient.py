"""The gradient estimator: persistent auxiliary chains for every variable, how many there are, and what they cost."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import scipy.sparse

from ..linear_map import LinearMap
from ..rows import SWEEP_COST, Point, Rows
from . import rules
from .ensemble import Ensemble
from .kernel import Statistics
from .pseudo import Sample
from .settings import LangevinSettings

# Rao-Blackwellised statistics cost about this many sweeps, and plain ones about one.
_SMOOTHING_SWEEPS = 5
_COLUMNS_AT_ONCE = 512


def _can_smooth(linear: LinearMap, settings: LangevinSettings) -> bool:
    """Only a whole matrix describes the noise well enough, and that noise is taken to be in proportion to the rows."""
    counts = np.unique(linear.at_zero.kinds, return_counts=True)[1]
    has_few_kinds = len(counts) <= settings.most_kinds and int(counts.min()) >= settings.least_rows_per_kind
    is_small = linear.depth == 1 and linear.n_coefficients <= settings.dense_limit
    return linear.family.has_conditional_means and has_few_kinds and is_small


def _overlaps(maps: Sequence[LinearMap], is_field: np.ndarray) -> scipy.sparse.csr_array | None:
    columns = scipy.sparse.vstack([each.matrix for each in maps]) @ scipy.sparse.diags_array(1.0 * is_field)
    overlaps = scipy.sparse.csr_array(columns.T @ columns)
    return overlaps if scipy.sparse.triu(overlaps, 1).count_nonzero() else None


class ChainGradient:
    """The chains of all the terms, which share the coefficients and the number of sweeps a step."""

    def __init__(
        self, rows: Sequence[Rows], maps: Sequence[LinearMap], settings: LangevinSettings, rng: np.random.Generator
    ) -> None:
        self._settings = settings
        self.n_rows = sum(each.count for each in rows)
        n_sites = sum(each.count * each.family.n_units for each in rows)
        ample = min(settings.ample_chains / self.n_rows, settings.ample_sites / n_sites)
        chains_per_row = float(np.clip(ample, 1, settings.most_chains_per_row))
        self.is_smoothed = self.n_rows >= settings.many_rows and all(_can_smooth(each, settings) for each in maps)
        if self.is_smoothed:
            chains_per_row = max(settings.ample_chains / self.n_rows, 1 / settings.first_rows_per_chain)
        self.parts = [Ensemble(each, linear, chains_per_row, rng) for each, linear in zip(rows, maps, strict=True)]
        self.sweeps = settings.sweeps or self.least_sweeps
        self.n_units = max(each.family.n_units for each in rows)
        self.n_coefficients = maps[0].n_coefficients
        self.is_field = ~np.any([each.enters_couplings for each in maps], axis=0)
        self.overlaps = _overlaps(maps, self.is_field)
        self.floor = np.sum([part.floor() for part in self.parts], axis=0)

    @property
    def noise(self) -> float:
        return sum(part.noise * part.rows.count for part in self.parts) / self.n_rows

    @property
    def n_pairs(self) -> int:
        return min(part.n_pairs for part in self.parts)

    def has_ample_data(self, information: np.ndarray) -> bool:
        """Whether there are many rows, and few coefficients rest on a few events. Give the Fisher matrix's diagonal."""
        is_sparse = information < self._settings.few_events * self.floor
        return bool(self.n_rows >= self._settings.many_rows and is_sparse.mean() <= self._settings.most_sparse)

    def resize(self, chains_per_row: float) -> None:
        """Smoothing ends for good if it would save too few chains."""
        self.is_smoothed = chains_per_row < self._settings.most_shared_chains
        least = max(self._settings.ample_chains / self.n_rows, 1 / self._settings.most_rows_per_chain)
        for part in self.parts:
            part.is_smoothed = self.is_smoothed
            part.resize(max(chains_per_row, least) if self.is_smoothed else 1.0)

    @property
    def least_sweeps(self) -> int:
        n_chains = sum(2 * part.n_pairs for part in self.parts)
        n_sites = sum(part.spins.size for part in self.parts)
        return min(rules.least_sweeps(n_chains, n_sites, self._settings), self.sweep_limit)

    @property
    def step_seconds(self) -> float:
        sweeps = self.sweeps + (_SMOOTHING_SWEEPS if self.is_smoothed else 1)
        return sum(4e-4 + part.field_seconds + sweeps * part.sweep_seconds for part in self.parts)

    @property
    def sweep_limit(self) -> int:
        return self._settings.most_sweeps // max(SWEEP_COST[part.method] for part in self.parts)

    def condition_on(self, point: Point) -> None:
        for part in self.parts:
            part.condition_on(point)

    def start_at_data(self, coefficients: np.ndarray) -> None:
        for part in self.parts:
            part.start_at_data(coefficients)
            if self.is_smoothed:
                part.centre(coefficients)

    def sweep(self, coefficients: np.ndarray) -> None:
        for part in self.parts:
            part.spins = part.moved(part.spins, coefficients, self.sweeps)

    def __call__(self, coefficients: np.ndarray) -> Statistics:
        self.sweep(coefficients)
        first, second = np.sum([part.model_gradients(part.spins, coefficients) for part in self.parts], axis=0)
        observed = reduce(np.add, (part.data_gradient(coefficients) for part in self.parts))
        return Statistics(observed, (first + second) / 2, (first - second) / 2)

    def differences(self, coefficients: np.ndarray, n_pairs: int, is_smoothed: bool) -> Iterator[np.ndarray]:
        """Columns whose outer products add up to the covariance of the rows' statistics, from so many fresh pairs.

        That of the plain statistics is the Fisher information.
        """
        rounds = math.ceil(n_pairs / self.n_pairs)
        waiting: list[np.ndarray] = []
        for _ in range(rounds):
            self.sweep(coefficients)
            for part in self.parts:
                smoothed_at = part.linear(coefficients) if is_smoothed else None
                for columns in part.differences(math.ceil(n_pairs / rounds), 1 / rounds, smoothed_at):
                    waiting.append(columns)
                    if sum(each.shape[1] for each in waiting) >= _COLUMNS_AT_ONCE:
                        yield np.hstack(waiting) if len(waiting) > 1 else columns
                        waiting = []
        if waiting:
            yield np.hstack(waiting)

    def fisher_times(self, coefficients: np.ndarray, changes: np.ndarray, n_pairs: int) -> np.ndarray:
        rounds = math.ceil(n_pairs / self.n_pairs)
        product = np.zeros_like(changes)
        for _ in range(rounds):
            self.sweep(coefficients)
            for part in self.parts:
                product += part.fisher_times(changes, math.ceil(n_pairs / rounds))
        return product / np.float32(rounds)

    def try_cluster_moves(self, coefficients: np.ndarray) -> bool:
        """Whether any variable's chains changed to them."""
        return sum(part.try_cluster_moves(coefficients) for part in self.parts) > 0

    def samples(self, n_states: int) -> list[Sample]:
        return [part.sample(n_states) for part in self.parts]

    def disagreement(self, coefficients: np.ndarray, sweeps: int) -> np.ndarray:
        """Like the noise of a gradient, but between fresh chains that start all high and all low."""
        total = np.zeros(len(coefficients))
        for part in self.parts:
            start = np.repeat(part.family.space.extremes(part.family.n_units)[:, None], part.n_pairs, axis=1)
            high, low = part.model_gradients(part.moved(start, coefficients, sweeps), coefficients)
            total += (high - low) / 2
        return total
