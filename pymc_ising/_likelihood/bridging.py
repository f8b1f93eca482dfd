"""log Z at every draw of a posterior: one long annealing run to its centre, and a short one from there to each draw.

Both are annealed importance sampling (Neal 2001), so each estimate of Z is unbiased, and leave-one-out weights, which
are proportional to Z, stay so. An error at the centre is shared by all draws, so it gets most of the work.
"""

import math
from collections.abc import Sequence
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
        self._runs = max(_LEAST_RUNS, _count_runs(family, counts.sum()) // len(members))
        self._couplings = centre.couplings[centre.coupling_row[members[0]]]
        self._fields = centre.fields[centre.field_row[members]].mean(axis=0)
        self._centre = family.density(self._couplings, self._fields)
        self._chain_clamps = None if self._clamps is None else self._clamps.repeat(self._runs, axis=0)
        self._pool = Chains.at(self._draw_at_centre(), rng)
        self._sampler = family.sampler("gibbs", len(self._pool.spins))
        self._steps = _PILOT_STEPS
        self._anchors: list[Estimate] = []
        self._n_draws = 0
        self._relative_weights = np.zeros((len(members), self._runs))
        self._variances = np.zeros(len(members))

    def _draw_at_centre(self) -> np.ndarray:
        if self._clamps is None:
            return draw_independent(self._centre, len(self._members) * self._runs, self._rng)
        states = self._clamps[:, None].repeat(self._runs, axis=1)
        for own, clamp in zip(states, self._clamps, strict=True):
            own[:, clamp == 0] = draw_independent(self._centre.given(clamp), self._runs, self._rng)
        return states.reshape(-1, self._family.n_units)

    def anchor(self, rows: np.ndarray, allowance: Allowance, may_sum: bool, advance: Advance) -> None:
        """Find the sums at the centre, exactly if `may_sum` and that is cheap. `rows` are the data."""
        parts = [self._centre] if self._clamps is None else [self._centre.given(clamp) for clamp in self._clamps]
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

    def tune(self, pilots: Sequence[Batch], n_draws: int, allowance: Allowance) -> None:
        """Set the length of the runs from their variance on a few draws, which falls as one over it."""
        spreads = _PILOT_STEPS * np.mean([self._run(batch).var(axis=1, ddof=1) for batch in pilots], axis=0)
        # The draws' own noise also counts as parameters in p_loo, and in a row's own sum it biases elpd.
        noise = _MOST_NOISE if self._clamps is None else allowance.error / 2
        variance = max(self._counts**2 @ spreads / n_draws / allowance.error**2, self._counts @ spreads / noise)
        wanted = max(variance / self._runs, spreads.mean() / _EVEN_VARIANCE)
        step_seconds = _STEP_SECONDS + len(self._pool.spins) * _chain_seconds(self._family)
        self._steps = max(2, math.ceil(min(wanted, allowance.seconds / n_draws / step_seconds)))

    def log_sums(self, draw: Batch) -> np.ndarray:
        log_weights = self._run(draw)
        log_ratios = logsumexp(log_weights, axis=1) - math.log(self._runs)
        self._n_draws += 1
        self._relative_weights += np.exp(log_weights - log_ratios[:, None])
        self._variances += log_weights.var(axis=1, ddof=1)
        return log_ratios + [anchor.value for anchor in self._anchors]

    @property
    def elpd_variance(self) -> float:
        """A run may remember earlier draws, but the runs are independent, so their averages give the error."""
        by_run = self._relative_weights / self._n_draws
        of_draws = self._counts**2 @ by_run.var(axis=1, ddof=1) / self._runs
        of_centre = sum(anchor.stderr**2 for anchor in self._anchors)
        if self._clamps is None:
            return float(of_draws + self._counts.sum() ** 2 * of_centre)
        # Leave-one-out divides by a row's own sum, so its variance is a bias, which does not average out over rows.
        return float(of_draws + of_centre + self.draw_variances.sum() ** 2)

    @property
    def draw_variances(self) -> np.ndarray:
        """The variance of one draw's estimate of each sum."""
        of_centre = np.square([anchor.stderr for anchor in self._anchors])
        return np.expm1(np.minimum(self._variances / self._n_draws, 50)) / self._runs + of_centre

    @property
    def is_reliable(self) -> bool:
        is_even = np.average(self._variances, weights=self._counts) <= _UNEVEN_VARIANCE * self._n_draws
        return bool(is_even) and all(anchor.is_reliable for anchor in self._anchors)

    def _run(self, draw: Batch) -> np.ndarray:
        """The log weights, as (sums, runs), of runs from the centre to a draw."""
        family = self._family
        coupling_change = draw.couplings[draw.coupling_row[self._members[0]]] - self._couplings
        rows = draw.field_row[self._members]
        field_change = draw.fields[rows[0] if (rows == rows[0]).all() else rows.repeat(self._runs)] - self._fields
        change = family.density(coupling_change, field_change)
        centre = self._centre
        self._sampler.set_parameters(centre.couplings, centre.fields, self._chain_clamps)
        self._sampler.advance(self._pool, max(_LEAST_SWEEPS_BETWEEN_DRAWS, self._steps // 4))
        chains = Chains.at(self._pool.spins, self._rng)
        total = exponents_by_row(change, chains.spins)
        for beta in np.arange(1, self._steps) / self._steps:
            couplings = centre.couplings + beta * change.couplings
            self._sampler.set_parameters(couplings, centre.fields + beta * change.fields, self._chain_clamps)
            self._sampler.advance(chains, 1)
            total += exponents_by_row(change, chains.spins)
        return total.reshape(-1, self._runs) / self._steps


def exponents_by_row(density: Density, states: np.ndarray) -> np.ndarray:
    """The exponents of whole states, offset included, under one row of fields or one a state."""
    family = density.family
    if family.n_latent:
        return density.offset + family.exponents(density, states)
    if density.fields.ndim == 1:
        return density.log_weights(states)
    if "pairs" not in density.memo:
        density.memo["pairs"] = Density(family, density.couplings, np.zeros(density.fields.shape[1]))
    return density.offset + density.memo["pairs"].log_weights(states) + family.field_terms(density.fields, states)


def _count_runs(family: Family, count: int) -> int:
    """Enough chains to fill the kernels' lanes, and fewer of a large model or for few rows."""
    wanted = min(_MOST_CHAINS, 2 * count, 2**20 // family.n_units)
    return max(32, wanted // 32 * 32)


def _chain_seconds(family: Family) -> float:
    return family.sweep_seconds + 1e-9 * family.row_cost
