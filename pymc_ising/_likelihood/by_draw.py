"""The log-likelihood of each row of the data at each draw of a posterior."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import distinct_rows, members_by
from .._base.progress import ProgressBar
from .._simulation.batch import Batch
from .bridging import Allowance, Bridge, exponents_by_row
from .rows import can_list, row_log_weights

# A draw's parameters by its number, with one member for each row of the data.
Posterior = Callable[[int], Batch]

_PILOT_DRAWS = 8
# Up to this many rows of fields, such as groups have, each is a centre of its own. Covariates give more.
_MOST_CENTRES = 8
# A row with too many gaps to list needs a solver of its own at each draw.
_GAPPY_ROW_SECONDS = 0.002
_SHARE_OF_CENTRE = 0.65
_SHARE_OF_GAPS = 0.1


class DrawLikelihoods(NamedTuple):
    """`values` is (draws, rows). `mcse` is the typical error of one value."""

    values: np.ndarray
    method: str
    mcse: float = 0.0
    elpd_mcse: float = 0.0
    is_reliable: bool = True


def log_likelihoods_by_draw(
    posterior: Posterior,
    n_draws: int,
    states: np.ndarray,
    method: str,
    allowance: Allowance,
    rng: np.random.Generator,
    progressbar: bool,
) -> DrawLikelihoods:
    """Missing cells, which are 0 in `states`, are summed out."""
    centre, merged = _merge(posterior, n_draws)
    kinds = members_by(centre.kinds)
    seconds_a_draw = (
        len(kinds) * centre.family.exact_seconds + _GAPPY_ROW_SECONDS * _has_many_gaps(centre, states).sum()
    )
    is_costly = n_draws * seconds_a_draw > allowance.seconds / 2
    if method == "ais" or (method == "auto" and is_costly):
        return _by_bridges(merged, n_draws, centre, states, allowance, method == "auto", rng, progressbar)
    values = np.empty((n_draws, len(states)))
    with ProgressBar("Summing", n_draws, progressbar) as bar:
        for number in range(n_draws):
            draw = merged(number)
            for members in kinds:
                density = draw.density_of(members[0])
                values[number, members] = row_log_weights(density, states[members]) - density.log_z()
            bar.advance()
    return DrawLikelihoods(values, "exact")


class _DistinctRows:
    """Which rows of a block have been equal in every draw so far, and their totals."""

    def __init__(self, block: np.ndarray) -> None:
        self.firsts, self.sets = distinct_rows(block)
        self.total = np.zeros((len(self.firsts), block.shape[1]))

    def add(self, block: np.ndarray) -> None:
        if len(self.firsts) < len(block) and not np.array_equal(block, block[self.firsts][self.sets]):
            pairs = self.sets * len(block) + distinct_rows(block)[1]
            _, self.firsts, sets = np.unique(pairs, return_index=True, return_inverse=True)
            self.total = self.total[self.sets[self.firsts]]
            self.sets = sets
        self.total += block[self.firsts]


def _merge(posterior: Posterior, n_draws: int) -> tuple[Batch, Posterior]:
    """The mean of the draws, and the draws again, without rows of parameters that always equal another."""
    first = posterior(0)
    couplings = _DistinctRows(first.couplings)
    fields = _DistinctRows(first.fields)
    for number in range(n_draws):
        draw = posterior(number)
        couplings.add(draw.couplings)
        fields.add(draw.fields)
    if not (np.isfinite(couplings.total).all() and np.isfinite(fields.total).all()):
        raise ValueError("Some draws give couplings or fields that are NaN or infinite, and so have no likelihood.")
    coupling_part = couplings.total / n_draws, couplings.sets[first.coupling_row]
    centre = Batch(first.family, *coupling_part, fields.total / n_draws, fields.sets[first.field_row])

    def merged(number: int) -> Batch:
        draw = posterior(number)
        return replace(centre, couplings=draw.couplings[couplings.firsts], fields=draw.fields[fields.firsts])

    return centre, merged


def _has_many_gaps(centre: Batch, states: np.ndarray) -> np.ndarray:
    gaps = np.count_nonzero(states == 0, axis=1)
    return ~np.isin(gaps, [count for count in np.unique(gaps).tolist() if can_list(centre.family, count)])


class _Use(NamedTuple):
    """A bridge, the rows that take its sums, which sum each takes, and with which sign."""

    bridge: Bridge
    rows: np.ndarray
    sums: np.ndarray
    sign: int


def _by_bridges(
    posterior: Posterior,
    n_draws: int,
    centre: Batch,
    states: np.ndarray,
    allowance: Allowance,
    may_sum: bool,
    rng: np.random.Generator,
    progressbar: bool,
) -> DrawLikelihoods:
    has_many_gaps = _has_many_gaps(centre, states)
    uses = _plan_bridges(centre, states, has_many_gaps, rng)
    pilots = [posterior(number) for number in rng.choice(n_draws, min(n_draws, _PILOT_DRAWS), replace=False)]
    values = np.zeros((n_draws, len(states)))
    with ProgressBar("Annealing", 1, progressbar) as bar:
        for bridge, rows, _, sign in uses:
            share = len(rows) / len(states) if sign < 0 else _SHARE_OF_GAPS * len(rows) / has_many_gaps.sum()
            own = allowance.share(share)
            bridge.anchor(
                states[rows], own.share(_SHARE_OF_CENTRE), may_sum, lambda done: bar.advance(done / len(uses) / 2)
            )
            bridge.tune(pilots, n_draws, own.share(1 - _SHARE_OF_CENTRE))
        listed = np.flatnonzero(~has_many_gaps)
        for number in range(n_draws):
            draw = posterior(number)
            values[number, listed] = _log_weights(draw.of(listed), states[listed])
            for bridge, rows, sums, sign in uses:
                values[number, rows] += sign * bridge.log_sums(draw)[sums]
            bar.advance(0.5 / n_draws)
    variance = sum(use.bridge.draw_variances[use.sums].sum() for use in uses) / len(states)
    elpd_variance = sum(use.bridge.elpd_variance for use in uses)
    is_reliable = all(use.bridge.is_reliable for use in uses)
    return DrawLikelihoods(values, "ais", math.sqrt(variance), math.sqrt(elpd_variance), is_reliable)


def _plan_bridges(centre: Batch, states: np.ndarray, has_many_gaps: np.ndarray, rng: np.random.Generator) -> list[_Use]:
    """One for the normalisers round each centre, and one for its rows whose completions are too many to list."""
    uses = []
    for members in members_by(centre.kinds if len(centre.fields) <= _MOST_CENTRES else centre.coupling_row):
        _, firsts, sums, counts = np.unique(centre.kinds[members], True, True, True)
        uses.append(_Use(Bridge(centre, members[firsts], counts, None, rng), members, sums, -1))
        if len(rows := members[has_many_gaps[members]]):
            bridge = Bridge(centre, rows, np.ones(len(rows), int), states[rows], rng)
            uses.append(_Use(bridge, rows, np.arange(len(rows)), 1))
    return uses


def _log_weights(draw: Batch, states: np.ndarray) -> np.ndarray:
    """Complete rows that differ only in their fields are taken together, and the others by their parameters."""
    family = draw.family
    values = np.empty(len(states))
    is_left = np.full(len(states), True)
    if len(draw.fields) > _MOST_CENTRES and not family.n_latent:
        is_left = ~states.all(axis=1)
        for row in np.unique(draw.coupling_row[~is_left]):
            members = np.flatnonzero(~is_left & (draw.coupling_row == row))
            density = family.density(draw.couplings[row], draw.fields[draw.field_row[members]])
            values[members] = exponents_by_row(density, states[members])
    left = np.flatnonzero(is_left)
    for places in members_by(draw.kinds[left]):
        members = left[places]
        values[members] = row_log_weights(draw.density_of(members[0]), states[members])
    return values
