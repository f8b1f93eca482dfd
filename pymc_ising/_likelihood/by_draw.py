"""The log-likelihood of each row of the data at each draw of a posterior."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import distinct_rows, members_by
from .._base.progress import ProgressBar
from .._simulation.batch import Batch
from .bridging import Allowance, Bridge
from .own_fields import AllStates, Completions, enumeration_seconds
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
    has_many_gaps = _has_many_gaps(centre, states)
    by_solver = centre.family.exact_seconds
    by_table = enumeration_seconds(centre.family) if _has_own_fields(centre) else math.inf
    seconds_a_draw = len(kinds) * min(by_solver, by_table) + _GAPPY_ROW_SECONDS * has_many_gaps.sum()
    is_costly = n_draws * seconds_a_draw > allowance.seconds / 2
    if method == "ais" or (method == "auto" and is_costly):
        return _by_bridges(merged, n_draws, centre, states, allowance, method == "auto", rng, progressbar)
    table = AllStates(centre.family) if by_table < by_solver else None
    weigh = _RowWeights(centre, states, np.arange(len(states)))
    values = np.empty((n_draws, len(states)))
    with ProgressBar("Summing", n_draws, progressbar) as bar:
        for number in range(n_draws):
            draw = merged(number)
            values[number] = weigh(draw) - _exact_log_z(draw, kinds, table)
            bar.advance()
    return DrawLikelihoods(values, "exact")


def _has_own_fields(batch: Batch) -> bool:
    return len(batch.fields) > _MOST_CENTRES


def _exact_log_z(draw: Batch, kinds: list[np.ndarray], table: AllStates | None) -> np.ndarray:
    values = np.empty(len(draw))
    if table is None:
        for members in kinds:
            values[members] = draw.density_of(members[0]).log_z()
        return values
    for row, own in draw.by_couplings():
        used, places = np.unique(draw.field_row[own], return_inverse=True)
        values[own] = table.log_z(draw.couplings[row], draw.fields[used])[places]
    return values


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
        weigh = _RowWeights(centre, states, listed)
        for number in range(n_draws):
            draw = posterior(number)
            values[number, listed] = weigh(draw)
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
    for members in members_by(centre.coupling_row if _has_own_fields(centre) else centre.kinds):
        _, firsts, sums, counts = np.unique(centre.kinds[members], True, True, True)
        uses.append(_Use(Bridge(centre, members[firsts], counts, None, rng), members, sums, -1))
        if len(rows := members[has_many_gaps[members]]):
            bridge = Bridge(centre, rows, np.ones(len(rows), int), states[rows], rng)
            uses.append(_Use(bridge, rows, np.arange(len(rows)), 1))
    return uses


class _RowWeights:
    """The log weights of some rows. Those that differ only in their fields go together, if they can be listed."""

    def __init__(self, centre: Batch, states: np.ndarray, rows: np.ndarray) -> None:
        family = centre.family
        self._rows = rows
        self._states = states
        is_listed = ~_has_many_gaps(centre, states[rows]) & (_has_own_fields(centre) and not family.n_latent)
        listed, others = rows[is_listed], rows[~is_listed]
        together = [listed[own] for own in members_by(centre.coupling_row[listed])]
        self._together = [(members, Completions(family, states[members])) for members in together]
        self._by_kind = [others[own] for own in members_by(centre.kinds[others])]

    def __call__(self, draw: Batch) -> np.ndarray:
        values = np.empty(len(self._states))
        for members, completions in self._together:
            couplings = draw.couplings[draw.coupling_row[members[0]]]
            values[members] = completions.log_weights(
                draw.family.density(couplings, draw.fields[draw.field_row[members]])
            )
        for members in self._by_kind:
            values[members] = row_log_weights(draw.density_of(members[0]), self._states[members])
        return values[self._rows]
