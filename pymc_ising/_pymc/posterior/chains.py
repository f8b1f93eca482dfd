"""The persistent chains of all the terms: how many there are, what they cost, and their sums."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..compiled import Point
from ..terms import Rows
from .auxiliary import SWEEP_COST
from .ensemble import Ensemble
from .linear import LinearMap
from .pseudo import Sample

# There is a chain a row. Small data get more, up to this many chains, sites, and chains a row.
_CHAINS = 512
_SITES = 2**15
_CHAINS_A_ROW = 16
# From this many rows, of no more than so many kinds, the statistics are smoothed and many rows share a chain.
_MANY_ROWS = 1024
_FEW_KINDS = 16
_ROWS_A_KIND = 128
_FIRST_ROWS_A_CHAIN = 8
_MOST_ROWS_A_CHAIN = 32
# Smoothing costs about this many sweeps, so it must bring the chains a row below that.
_SMOOTHING_SWEEPS = 5
_MOST_SMOOTHED_CHAINS = 0.6
# A step may always take this many Gibbs sweeps, and more while it lasts less than this long.
_ALLOWED_SWEEPS = 32
_ALLOWED_SECONDS = 0.015
_MAX_SWEEPS = 512
_COLUMNS_AT_ONCE = 512


def _can_smooth(linear: LinearMap) -> bool:
    """The noise is taken to be in proportion to the rows. A small kind would get more than its share of chains."""
    counts = np.unique(linear.at_zero.kinds, return_counts=True)[1]
    return linear.family.has_conditional_means and len(counts) <= _FEW_KINDS and int(counts.min()) >= _ROWS_A_KIND


class Ensembles:
    """The chains of all the terms, which share the coefficients and the number of sweeps a step."""

    def __init__(
        self, rows: Sequence[Rows], maps: Sequence[LinearMap], may_smooth: bool, rng: np.random.Generator
    ) -> None:
        self.n_rows = sum(each.count for each in rows)
        n_sites = sum(each.count * each.family.n_units for each in rows)
        chains_a_row = float(np.clip(min(_CHAINS / self.n_rows, _SITES / n_sites), 1, _CHAINS_A_ROW))
        self.is_smoothed = may_smooth and self.n_rows >= _MANY_ROWS and all(map(_can_smooth, maps))
        if self.is_smoothed:
            chains_a_row = max(_CHAINS / self.n_rows, 1 / _FIRST_ROWS_A_CHAIN)
        self.parts = [Ensemble(each, linear, chains_a_row, rng) for each, linear in zip(rows, maps, strict=True)]
        self.sweeps = 8
        self.n_units = max(each.family.n_units for each in rows)
        self.n_coefficients = maps[0].n_coefficients
        self.floor = np.sum([part.floor() for part in self.parts], axis=0)

    @property
    def noise(self) -> float:
        return sum(part.noise * part.rows.count for part in self.parts) / self.n_rows

    @property
    def n_pairs(self) -> int:
        return min(part.n_pairs for part in self.parts)

    def resize(self, chains_a_row: float) -> None:
        """Smoothing ends for good if it would save too few chains."""
        self.is_smoothed = chains_a_row < _MOST_SMOOTHED_CHAINS
        least = max(_CHAINS / self.n_rows, 1 / _MOST_ROWS_A_CHAIN)
        for part in self.parts:
            part.is_smoothed = self.is_smoothed
            part.resize(max(chains_a_row, least) if self.is_smoothed else 1.0)

    @property
    def sweep_seconds(self) -> float:
        return sum(part.sweep_seconds for part in self.parts)

    @property
    def step_seconds(self) -> float:
        """Plain statistics cost about as much as a sweep."""
        statistics = _SMOOTHING_SWEEPS if self.is_smoothed else 1
        return 4e-4 * len(self.parts) + (statistics + self.sweeps) * self.sweep_seconds

    @property
    def sweep_limit(self) -> int:
        allowed = _ALLOWED_SWEEPS // max(SWEEP_COST[part.method] for part in self.parts)
        return int(np.clip(_ALLOWED_SECONDS / self.sweep_seconds, allowed, _MAX_SWEEPS))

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

    def advance(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move the chains. Returns the log-likelihood's gradient, and a copy of its noise."""
        self.sweep(coefficients)
        first, second = np.sum([part.model_gradients(part.spins, coefficients) for part in self.parts], axis=0)
        data = sum(part.data_gradient(coefficients) for part in self.parts)
        return data - (first + second) / 2, (first - second) / 2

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

    def samples(self, n_states: int) -> list[Sample]:
        return [part.sample(n_states) for part in self.parts]

    def disagreement(self, coefficients: np.ndarray, sweeps: int) -> np.ndarray:
        """Like the noise of `advance`, but between fresh chains that start all high and all low."""
        total = np.zeros(len(coefficients))
        for part in self.parts:
            start = np.repeat(part.family.space.extremes(part.family.n_units)[:, None], part.n_pairs, axis=1)
            high, low = part.model_gradients(part.moved(start, coefficients, sweeps), coefficients)
            total += (high - low) / 2
        return total
