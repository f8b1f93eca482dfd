"""log Z at every draw of a posterior: one long annealing run to its centre, and a short one from there to each draw.

Both are annealed importance sampling (Neal 2001), so each estimate of Z is unbiased, and leave-one-out weights, which
are proportional to Z, stay so. An error at the centre is shared by all draws, so it gets most of the work.
With covariates every row has a centre of its own, which a third run reaches from the mean of all of them.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._exact.solver import Advance, unwatched
from .._families import Density, Family
from .._samplers import Chains
from .._simulation.batch import Batch
from .._simulation.independent import draw_independent
from .annealing import anneal, estimate_log_z
from .path import Effort

# Costs come from counts, never from clocks, so that a seed gives one result. This is Python's share of a step.
_STEP_SECONDS = 1.5e-4
_MOST_CHAINS = 512
_LEAST_RUNS = 16
# From this many sums with fields of their own, one chain of each fills the kernels' lanes, and a few runs of each
# measure their total error well enough.
_MANY_SUMS = 128
_RUNS_OF_MANY = 4
_SECONDS_PER_FIELD = 3e-9
_PILOT_STEPS = 16
_CENTRE_PILOT_STEPS = 100
# Fewer rows than this give a worse base for annealing than none.
_ROWS_FOR_A_BASE = 50
# Log weights with at most this variance are even enough for their standard error to hold.
_EVEN_VARIANCE = 0.25
_UNEVEN_VARIANCE = 1.5
_MOST_NOISE = 0.5
_LEAST_SWEEPS_BETWEEN_DRAWS = 4


class Allowance(NamedTuple):
    """The Monte Carlo error in elpd to aim at, and the seconds that may go to it."""

    error: float
    seconds: float

    def share(self, fraction: float) -> "Allowance":
        """For one of several parts whose errors are independent."""
        return Allowance(self.error * math.sqrt(fraction), self.seconds * fraction)


class Estimate(NamedTuple):
    value: float
    stderr: float
    is_reliable: bool


def _anneal_at_centre(
    density: Density, rows: np.ndarray, count: int, allowance: Allowance, rng: np.random.Generator, advance: Advance
) -> Estimate:
    """log Z, to be used `count` times. A pilot sets the length of the runs. `rows` are typical states."""
    family = density.family
    runs = _count_runs(family, count)
    most_steps = allowance.seconds / (_STEP_SECONDS + runs * _chain_seconds(family))
    base_rows = rows if len(rows) >= _ROWS_FOR_A_BASE else None
    wanted_variance = min(_EVEN_VARIANCE, runs * (allowance.error / count) ** 2)

    # The variance falls as one over the steps, once they outlast the chains' memory: so a second pilot is longer.
    steps = _CENTRE_PILOT_STEPS
    for _ in range(2):
        pilot_steps = max(_CENTRE_PILOT_STEPS, steps // 20)
        _, pilot = anneal(density, Effort(runs, pilot_steps), rng, unwatched, rows=base_rows, trust_rows=True)
        wanted_steps = pilot_steps * pilot.estimates.var() / wanted_variance
        steps = max(_CENTRE_PILOT_STEPS, int(min(wanted_steps, most_steps)))
    pooled = estimate_log_z([density], Effort(runs, steps), rng, advance, rows=base_rows, trust_rows=True)
    return Estimate(pooled.value, pooled.stderr, pooled.is_reliable)


class Bridge:
    """Estimates of several sums at each draw. They share their couplings, and differ in their fields or their clamps.

    Parameters
    ----------
    centre
        The posterior means of the parameters, with one member for each row of the data.
    members
        For each sum, a member that has its parameters.
    counts
        For each sum, how many rows use it.
    clamps
        For each sum, the sites that it holds fixed. None if the sums are whole normalisers.
    """

    def __init__(
        self,
        centre: Batch,
        members: np.ndarray,
        counts: np.ndarray,
        clamps: np.ndarray | None,
        rng: np.random.Generator,
    ) -> None:
        family = centre.family
        self._family = family
        self._members = members
        self._counts = counts
        self._rng = rng
        self._clamps = None if clamps is None else np.pad(clamps, ((0, 0), (0, family.n_latent)))
        self._couplings = centre.couplings[centre.coupling_row[members[0]]]
        rows = centre.field_row[members]
        self._fields = centre.fields[rows]
        self._has_own_fields = bool((rows != rows[0]).any())
        is_many = self._has_own_fields and len(members) >= _MANY_SUMS
        self._runs = _RUNS_OF_MANY if is_many else max(_LEAST_RUNS, _count_runs(family, counts.sum()) // len(members))
        # Chains go in pools, each with so many of every sum. The pools share one copy of their fields.
        self._width = 1 if is_many else self._runs
        self._common = family.density(self._couplings, self._fields.mean(axis=0))
        self._centre = self._density(self._couplings, self._fields)
        self._chain_clamps = None if self._clamps is None else self._clamps.repeat(self._width, axis=0)
        self._starts = self._draw_starts()
        self._pools = [Chains.at(states, rng) for states in self._starts]
        self._sampler = family.sampler("gibbs", self._starts.shape[1])
        if self._has_own_fields and clamps is None:
            self._pools = self._spread_out(_CENTRE_PILOT_STEPS)[1]
        self._steps = _PILOT_STEPS
        self._anchors: list[Estimate] = []
        # For each sum, its log ratio to a common anchor, and the variance of that.
        self._offsets, self._offset_variances = np.zeros((2, len(members)))
        self._n_draws = 0
        self._relative_weights = np.zeros((len(members), self._runs))
        self._variances = np.zeros(len(members))

    def _density(self, couplings: np.ndarray, fields: np.ndarray) -> Density:
        """For the chains of a pool, from a row of fields for each sum."""
        return self._family.density(couplings, fields.repeat(self._width, 0) if self._has_own_fields else fields[0])

    def _parts(self) -> list[Density]:
        """What each sum adds up, at the centre."""
        parts = [self._family.density(self._couplings, fields) for fields in self._fields]
        return parts if self._clamps is None else list(map(Density.given, parts, self._clamps))

    def _draw_starts(self) -> np.ndarray:
        """As (pools, chains, units). Whole normalisers all start at the mean of their centres."""
        if self._clamps is None:
            states = draw_independent(self._common, len(self._members) * self._runs, self._rng)
        else:
            states = self._clamps[:, None].repeat(self._runs, axis=1)
            for own, clamp, part in zip(states, self._clamps, self._parts(), strict=True):
                own[:, clamp == 0] = draw_independent(part, self._runs, self._rng)
        by_pool = states.reshape(len(self._members), -1, self._width, self._family.n_units).swapaxes(0, 1)
        return by_pool.reshape(len(by_pool), -1, self._family.n_units)

    def anchor(self, rows: np.ndarray, allowance: Allowance, may_sum: bool, advance: Advance) -> None:
        """Find the sums at the centre, exactly if `may_sum` and that is cheap. `rows` are the data."""
        is_cheap = may_sum and len(self._members) * self._family.exact_seconds <= allowance.seconds
        if self._clamps is None and self._has_own_fields and not is_cheap:
            allowance = allowance.share(0.5)
            self._find_offsets(allowance)
            parts = [self._common]
        else:
            parts = self._parts()
        typical, count = (rows, self._counts.sum()) if self._clamps is None else (rows[:0], 1)
        each = allowance.share(1 / len(parts))
        # Annealing takes a few hundred steps at the least.
        affordable = max(each.seconds, 3 * _CENTRE_PILOT_STEPS * _STEP_SECONDS) if may_sum else -1.0

        def advance_part(done: float) -> None:
            advance(done / len(parts))

        self._anchors = [
            Estimate(part.log_z(advance_part), 0.0, True)
            if part.family.exact_seconds <= affordable
            else _anneal_at_centre(part, typical, count, each, self._rng, advance_part)
            for part in parts
        ]

    def _spread_out(self, steps: int) -> tuple[np.ndarray, list[Chains]]:
        """Runs from the mean of the centres to each sum's own."""
        change = self._density(0 * self._couplings, self._fields - self._fields.mean(axis=0))
        return self._anneal(self._common, change, self._starts, steps)

    def _find_offsets(self, allowance: Allowance) -> None:
        spreads = _CENTRE_PILOT_STEPS * self._spread_out(_CENTRE_PILOT_STEPS)[0].var(axis=1, ddof=1)
        wanted = self._counts**2 @ spreads / self._runs / allowance.error**2
        log_weights = self._spread_out(
            max(_CENTRE_PILOT_STEPS, int(min(wanted, allowance.seconds / self._step_seconds)))
        )[0]
        self._offset_variances = log_weights.var(axis=1, ddof=1) / self._runs
        # The log of a mean weight is too low by half its variance, which would add up over the rows.
        self._offsets = logsumexp(log_weights, axis=1) - math.log(self._runs) + self._offset_variances / 2

    @property
    def _step_seconds(self) -> float:
        of_fields = self._has_own_fields * _SECONDS_PER_FIELD * self._family.n_fields
        n_chains = len(self._members) * self._runs
        return len(self._pools) * _STEP_SECONDS + n_chains * (_chain_seconds(self._family) + of_fields)

    def tune(self, pilots: Sequence[Batch], n_draws: int, allowance: Allowance) -> None:
        """Set the length of the runs from their variance on a few draws, which falls as one over it."""
        spreads = _PILOT_STEPS * np.mean([self._run(batch).var(axis=1, ddof=1) for batch in pilots], axis=0)
        # The draws' own noise also counts as parameters in p_loo, and in a row's own sum it biases elpd.
        noise = _MOST_NOISE if self._clamps is None else allowance.error / 2
        variance = max(self._counts**2 @ spreads / n_draws / allowance.error**2, self._counts @ spreads / noise)
        wanted = max(variance / self._runs, spreads.mean() / _EVEN_VARIANCE)
        self._steps = max(2, math.ceil(min(wanted, allowance.seconds / n_draws / self._step_seconds)))

    def log_sums(self, draw: Batch) -> np.ndarray:
        log_weights = self._run(draw)
        log_ratios = logsumexp(log_weights, axis=1) - math.log(self._runs)
        self._n_draws += 1
        self._relative_weights += np.exp(log_weights - log_ratios[:, None])
        self._variances += log_weights.var(axis=1, ddof=1)
        return log_ratios + self._offsets + [anchor.value for anchor in self._anchors]

    @property
    def elpd_variance(self) -> float:
        """A run may remember earlier draws, but the runs are independent, so their averages give the error."""
        by_run = self._relative_weights / self._n_draws
        of_draws = self._counts**2 @ by_run.var(axis=1, ddof=1) / self._runs
        of_centre = sum(anchor.stderr**2 for anchor in self._anchors)
        if self._clamps is None:
            return float(of_draws + self._counts**2 @ self._offset_variances + self._counts.sum() ** 2 * of_centre)
        # Leave-one-out divides by a row's own sum, so its variance is a bias, which does not average out over rows.
        return float(of_draws + of_centre + self.draw_variances.sum() ** 2)

    @property
    def draw_variances(self) -> np.ndarray:
        """The variance of one draw's estimate of each sum."""
        of_centre = np.square([anchor.stderr for anchor in self._anchors]) + self._offset_variances
        return np.expm1(np.minimum(self._variances / self._n_draws, 50)) / self._runs + of_centre

    @property
    def is_reliable(self) -> bool:
        is_even = np.average(self._variances, weights=self._counts) <= _UNEVEN_VARIANCE * self._n_draws
        return bool(is_even) and all(anchor.is_reliable for anchor in self._anchors)

    def _run(self, draw: Batch) -> np.ndarray:
        """The log weights, as (sums, runs), of runs from the centre to a draw."""
        couplings = draw.couplings[draw.coupling_row[self._members[0]]]
        change = self._density(couplings - self._couplings, draw.fields[draw.field_row[self._members]] - self._fields)
        self._sampler.set_parameters(self._centre.couplings, self._centre.fields, self._chain_clamps)
        for pool in self._pools:
            self._sampler.advance(pool, max(_LEAST_SWEEPS_BETWEEN_DRAWS, self._steps // 4))
        return self._anneal(self._centre, change, [pool.spins for pool in self._pools], self._steps)[0]

    def _anneal(
        self, start: Density, change: Density, states: Iterable[np.ndarray], steps: int
    ) -> tuple[np.ndarray, list[Chains]]:
        """From each pool's states. Returns the log weights, as (sums, runs), and the chains at their ends."""
        pools = [Chains.at(own, self._rng) for own in states]
        totals = np.array([exponents_by_row(change, pool.spins) for pool in pools])
        for beta in np.arange(1, steps) / steps:
            couplings = start.couplings + beta * change.couplings
            self._sampler.set_parameters(couplings, start.fields + beta * change.fields, self._chain_clamps)
            for total, pool in zip(totals, pools, strict=True):
                self._sampler.advance(pool, 1)
                total += exponents_by_row(change, pool.spins)
        return totals.reshape(len(pools), -1, self._width).swapaxes(0, 1).reshape(-1, self._runs) / steps, pools


def exponents_by_row(density: Density, states: np.ndarray) -> np.ndarray:
    """The exponents of whole states, offset included, under one row of fields or one a state."""
    family = density.family
    if family.n_latent:
        return density.offset + family.exponents(density, states)
    if density.fields.ndim == 1:
        return density.log_weights(states)
    return density.offset + pair_exponents(density, states) + family.field_terms(density.fields, states)


def pair_exponents(density: Density, states: np.ndarray) -> np.ndarray:
    """The couplings' part of each state's exponent."""
    if not density.couplings.any():
        return np.zeros(len(states))
    if "pairs" not in density.memo:
        density.memo["pairs"] = Density(density.family, density.couplings, np.zeros(density.fields.shape[-1]))
    return density.memo["pairs"].log_weights(states)


def _count_runs(family: Family, count: int) -> int:
    """Enough chains to fill the kernels' lanes, and fewer of a large model or for few rows."""
    wanted = min(_MOST_CHAINS, 2 * count, 2**20 // family.n_units)
    return max(32, wanted // 32 * 32)


def _chain_seconds(family: Family) -> float:
    return family.sweep_seconds + 1e-9 * family.row_cost
