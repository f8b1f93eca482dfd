"""An estimate of log Z by annealing: from one base, then from the modes if there are several, and held to a floor."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._base.memory import check_memory
from .._exact.solver import Advance, unwatched
from .._families import Density, LatentUnits
from .._samplers import Chains
from .._simulation.independent import draw_independent
from .modes import anneal_from_modes, find_modes
from .path import AnnealingPath, Effort, Runs
from .pooling import PooledRuns, better_of, pool_reverse_runs, pool_runs
from .rows import row_log_weights

_PILOT_SHARE = 1 / 25
_LEAST_PILOT_STEPS = 10
_CLEAR_LEAD = 1.0  # in nats
# An estimate that is this many standard errors under the floor, and a clear lead too, is not merely unlucky.
_IMPOSSIBLE_ERRORS = 4


def estimate_log_z(
    parts: list[Density],
    effort: Effort,
    rng: np.random.Generator,
    advance: Advance,
    *,
    reverse: bool = False,
    rows: np.ndarray | None = None,
    trust_rows: bool = False,
) -> PooledRuns:
    """Of the sum of the parts. `advance` counts up to their number. The other arguments are those of `anneal`."""

    def advance_half(done: float) -> None:
        advance(done / 2)

    bases, runs, modes = [], [], []
    for part, own in zip(parts, _rows_by_part(parts, rows), strict=True):
        base, plain = anneal(part, effort, rng, advance_half, reverse=reverse, rows=own, trust_rows=trust_rows)
        bases.append(base)
        runs.append(plain)
        modes.append(find_modes(part, plain, _heaviest(part, own)[0], own, rng))
    pooled = (pool_reverse_runs if reverse else pool_runs)(logsumexp([each.estimates for each in runs], axis=0))
    if max(map(len, modes)) > 1:
        again = [anneal_from_modes(*each, effort, rng, advance_half) for each in zip(parts, bases, modes, strict=True)]
        rival = pool_runs(logsumexp([each.estimates for each in again], axis=0))
        # Reverse AIS is meant to err on the high side.
        pooled = max(pooled, rival) if reverse else better_of(pooled, rival)
        runs += again
    else:
        advance_half(len(parts))
    n_sites = parts[0].family.n_sites
    met = [[each.states[:, :n_sites] for each in runs[number :: len(parts)]] for number in range(len(parts))]
    floors = [_heaviest(part, rows, *own)[1] for part, own in zip(parts, met, strict=True)]
    return _held_to(pooled, float(logsumexp(floors)))


def anneal(
    density: Density,
    effort: Effort,
    rng: np.random.Generator,
    advance: Advance,
    *,
    reverse: bool = False,
    rows: np.ndarray | None = None,
    trust_rows: bool = False,
) -> tuple[np.ndarray, Runs]:
    """One base, and the runs from it. `advance` counts up to 1.

    `rows` are data: reverse runs start at them, and their rates are the base if trusted, else a candidate for it.
    """
    family = density.family
    check_memory(32.0 * effort.runs * family.n_units, f"Annealing {effort.runs:,} runs", "Lower `runs`.")
    path = AnnealingPath(density, effort.runs)
    if rows is not None and trust_rows:
        path.base = path.fit_base(rows)
    elif isinstance(family, LatentUnits) and (rivals := family.rival_bases(density)):
        _choose_base(path, rivals if rows is None else [*rivals, path.fit_base(rows)], effort, rng)
    if not reverse:
        chains = path.draw_base(effort.runs, rng)
        return path.base, Runs(path.forward(chains, effort.steps, advance), chains.spins)
    if rows is None:
        chains = Chains.at(draw_independent(density, effort.runs, rng), rng)
    else:
        chains = path.start_at(rows[np.resize(rng.permutation(len(rows)), effort.runs)], rng)
    starts = chains.spins.copy()
    return path.base, Runs(path.reverse(chains, effort.steps, advance), starts)


def _rows_by_part(parts: list[Density], rows: np.ndarray | None) -> list[np.ndarray | None]:
    """For each part, the rows that it explains best, if there are any."""
    if rows is None or len(parts) == 1:
        return [rows] * len(parts)
    best = np.argmax([part.log_weights(rows) for part in parts], axis=0)
    return [rows[best == number] if number in best else None for number in range(len(parts))]


def _heaviest(density: Density, *tables: np.ndarray | None) -> tuple[np.ndarray, float]:
    """The distinct values among the uniform ones and the complete rows, heaviest first, and their log total weight."""
    family = density.family
    uniform = family.space.uniform(family.n_units)[:, : family.n_sites]
    rows = np.vstack([uniform, *(table[table.all(axis=1)] for table in tables if table is not None)])
    rows = rows[list({row.tobytes(): number for number, row in enumerate(rows)}.values())]
    log_weights = row_log_weights(density, rows)
    return rows[np.argsort(-log_weights)], float(logsumexp(log_weights))


def _held_to(pooled: PooledRuns, floor: float) -> PooledRuns:
    if (gap := floor - pooled.value) <= 0:
        return pooled
    if gap > max(_CLEAR_LEAD, _IMPOSSIBLE_ERRORS * pooled.stderr):
        raise ValueError(
            f"Annealing missed most of the model's probability: it gives log Z = {pooled.value:.2f}, but a few known "
            f"states alone sum to {floor:.2f}. Raise `steps` and `runs`."
        )
    return pooled._replace(value=floor, stderr=math.hypot(pooled.stderr, gap))


class _Pilot(NamedTuple):
    estimates: np.ndarray
    base: np.ndarray
    ends: np.ndarray


def _choose_base(path: AnnealingPath, rivals: list[np.ndarray], effort: Effort, rng: np.random.Generator) -> None:
    """From coin tosses, a trained machine's runs can all miss its main modes and still agree with one another.

    Short runs fall further short of log Z from a worse base, so they can rank bases. But a base inside one
    of two equal modes gives very even weights and loses only log 2, so a rival must win by more than that.
    """
    steps = max(_LEAST_PILOT_STEPS, int(_PILOT_SHARE * effort.steps))

    def pilot(base: np.ndarray) -> _Pilot:
        path.base = base
        chains = path.draw_base(effort.runs, rng)
        return _Pilot(path.forward(chains, steps, unwatched), base, chains.spins)

    def better(holder: _Pilot, rival: _Pilot) -> _Pilot:
        lead = logsumexp(rival.estimates) - logsumexp(holder.estimates)
        return rival if min(lead, np.mean(rival.estimates - holder.estimates)) > _CLEAR_LEAD else holder

    best = pilot(path.base)
    for base in rivals:
        best = better(best, pilot(base))
    path.base = better(best, pilot(path.fit_base(best.ends))).base
