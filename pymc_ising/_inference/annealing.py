"""Annealed importance sampling, forwards from a base and in reverse from the model.

A forward run's weight has the mean Z, so its log tends to fall short of log Z. A reverse run's tends to overshoot.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._base.memory import check_memory
from .._exact.solver import Advance, unwatched
from .._models.rbm import recode_rbm
from .._samplers import Chains
from .paths import Path, RBMPath, path_for
from .sums import RBMSum, Sum

_PILOT_SHARE, _LEAST_PILOT_STEPS = 1 / 25, 10
# Both in nats.
_CLEAR_LEAD, _SMALL_BIASES = 1.0, 5.0


class Effort(NamedTuple):
    runs: int
    steps: int


def anneal(
    part: Sum,
    effort: Effort,
    rng: np.random.Generator,
    advance: Advance,
    *,
    reverse: bool = False,
    rows: np.ndarray | None = None,
    trust_rows: bool = False,
) -> np.ndarray:
    """Each run's estimate of the log of the sum. `advance` counts up to 1.

    `rows` are data: reverse runs start at them, and their rates are the base if trusted, else a candidate for it.
    """
    n_units = part.n_sites + len(getattr(part, "c", ()))
    check_memory(32.0 * effort.runs * n_units, f"Annealing {effort.runs:,} runs", "Lower `runs`.")
    path = path_for(part, effort.runs)
    if rows is not None and trust_rows:
        path.base = path.base_from(rows)
    elif isinstance(path, RBMPath) and isinstance(part, RBMSum) and not _is_nearly_symmetric(part):
        _choose_base(path, effort, rows, rng)
    if not reverse:
        return _forward(path, path.draw_base(effort.runs, rng), effort.steps, advance)
    if rows is None:
        return _reverse(path, path.draw_target(effort.runs, rng), effort.steps, advance)
    picked = np.resize(rng.permutation(len(rows)), effort.runs)
    return _reverse(path, path.start_at(rows[picked], rng), effort.steps, advance)


def _forward(path: Path, chains: Chains, steps: int, advance: Advance) -> np.ndarray:
    estimates = np.full(len(chains.spins), path.log_base_total)
    for step in range(1, steps + 1):
        estimates += path.log_ratio(chains, (step - 1) / steps, step / steps)
        path.sweep(chains, step / steps)
        advance(1 / steps)
    return estimates


def _reverse(path: Path, chains: Chains, steps: int, advance: Advance) -> np.ndarray:
    estimates = np.full(len(chains.spins), path.log_base_total)
    for step in range(steps, 0, -1):
        path.sweep(chains, step / steps)
        estimates += path.log_ratio(chains, (step - 1) / steps, step / steps)
        advance(1 / steps)
    return estimates


class _Pilot(NamedTuple):
    estimates: np.ndarray
    base: np.ndarray
    ends: np.ndarray


def _choose_base(path: RBMPath, effort: Effort, rows: np.ndarray | None, rng: np.random.Generator) -> None:
    """From coin tosses, a trained RBM's runs can all miss its main modes and still agree with one another.

    Short runs fall further short of log Z from a worse base, so they can rank bases. But a base inside one
    of two equal modes gives very even weights and loses only log 2, so a rival must win by more than that.
    """
    steps = max(_LEAST_PILOT_STEPS, int(_PILOT_SHARE * effort.steps))

    def pilot(base: np.ndarray) -> _Pilot:
        path.base = base
        chains = path.draw_base(effort.runs, rng)
        return _Pilot(_forward(path, chains, steps, unwatched), base, chains.spins[:, : path.n_sites])

    def better(holder: _Pilot, rival: _Pilot) -> _Pilot:
        lead = logsumexp(rival.estimates) - logsumexp(holder.estimates)
        return rival if min(lead, np.mean(rival.estimates - holder.estimates)) > _CLEAR_LEAD else holder

    own = np.append(path.biases[: path.n_sites], np.zeros(path.n_units - path.n_sites))
    best = better(pilot(np.zeros(path.n_units)), pilot(own))
    if rows is not None:
        best = better(best, pilot(path.base_from(rows)))
    path.base = better(best, pilot(path.base_from(best.ends))).base


def _is_nearly_symmetric(part: RBMSum) -> bool:
    """Whether flipping every unit hardly changes a state's weight. Only coin tosses are fair to both sides."""
    _, a, c, _ = recode_rbm(part.W, part.a, part.c, "binary", "spin")
    return np.abs(a).sum() + np.abs(c).sum() < _SMALL_BIASES
