"""The probabilities of each cell given the other known cells of its row, averaged over a posterior's draws.

A row's gaps are summed out where they have few completions, and are otherwise drawn by Gibbs chains.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._base.arrays import members_by
from .._likelihood.rows import list_completions
from .._samplers import Chains
from .._simulation.cache import SamplerCache
from .fit import NetworkFit, NetworkParameters, Respondents

# Past this, listing a row's completions costs more than its chains would.
_MOST_COMPLETIONS = 128
_CHAINS = 8
_FIRST_SWEEPS = 200
_SWEEPS_PER_DRAW = 10
# Arrays of about this many numbers stay in the cache.
_ENTRIES_AT_ONCE = 2**18


class CellProbabilities(NamedTuple):
    """`values` are (rows, items, levels). `errors` are those that chains add to each expected score."""

    values: np.ndarray
    errors: np.ndarray


class GapChains:
    """A chain over each row's missing cells, which follows the parameters from draw to draw."""

    def __init__(self, rows: Respondents, starts: np.ndarray, rng: np.random.Generator) -> None:
        """`starts` are scores for the gaps, and broadcast to the rows."""
        self._rows = rows
        self._clamp = (rows.scores + 1).astype(np.int8)
        self._states = np.where(self._clamp, self._clamp, starts + 1).astype(np.int8)
        gappy = np.flatnonzero(~self._clamp.all(axis=1))
        self._members = [gappy[own] for own in members_by(rows.groups[gappy])]
        self._samplers = SamplerCache()
        self._sweeps = _FIRST_SWEEPS
        self._rng = rng

    def completed(self, draw: NetworkParameters) -> Respondents:
        for members in self._members:
            density = draw.density(self._rows.groups[members[0]], self._rows.regressors[members])
            sampler = self._samplers.get("gibbs", len(members), replace(density, clamp=self._clamp[members]))
            chains = Chains.at(self._states[members], self._rng)
            sampler.advance(chains, self._sweeps)
            self._states[members] = chains.spins
        self._sweeps = _SWEEPS_PER_DRAW
        return self._rows._replace(scores=self._states - 1)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the first axis, in place."""
    logits -= logits.max(axis=0)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=0)
    return logits


def cell_probabilities(
    fit: NetworkFit, rows: Respondents, n_draws: int, rng: np.random.Generator, advance: Callable[[int], None]
) -> CellProbabilities:
    """`advance` counts rows."""
    values = np.empty((*rows.scores.shape, fit.n_levels.max()))
    errors = np.zeros(rows.scores.shape)
    counts = np.where(rows.scores < 0, fit.n_levels, 1).prod(axis=1, dtype=float)
    is_listed = counts <= _MOST_COMPLETIONS
    for some in _batches(np.flatnonzero(is_listed), counts * values[0].size):
        values[some] = _by_completions(fit, rows.of(some), n_draws)
        advance(len(some))
    n_chains = _CHAINS * (1 + np.count_nonzero(rows.scores >= 0, axis=1))
    for some in _batches(np.flatnonzero(~is_listed), n_chains * values[0].size):
        values[some], errors[some] = _by_chains(fit, rows.of(some), n_draws, rng)
        advance(len(some))
    return CellProbabilities(values, errors)


def _batches(rows: np.ndarray, sizes: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[own] for own in members_by(np.cumsum(sizes[rows]) // _ENTRIES_AT_ONCE))


def _by_completions(fit: NetworkFit, rows: Respondents, n_draws: int) -> np.ndarray:
    """Changing one cell of a completion changes its weight by the difference of two of the cell's logits.

    So summed over a row's completions, those weights give each cell's distribution with the cell itself left free.
    """
    scores, owners = list_completions(rows.scores, fit.n_levels)
    filled = rows.of(owners)._replace(scores=scores)
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    items = np.arange(scores.shape[1])
    total = np.zeros((fit.n_levels.max(), *rows.scores.shape))
    for draw in fit.draws(n_draws):
        inputs = draw.inputs(filled)
        logits = draw.logits(inputs, filled.groups[:, None], items)
        if len(owners) > len(starts):
            own = np.take_along_axis(logits, scores[None], axis=0)[0]
            # Each pair is in the inputs of both its ends.
            exponents = (own - scores * (inputs - filled.regressors @ draw.slopes) / 2).sum(axis=1)
            logits += exponents[:, None] - own
            logits -= np.maximum.reduceat(logits.max(axis=0), starts)[owners]
            weights = np.add.reduceat(np.exp(logits, out=logits), starts, axis=1)
            total += weights / weights.sum(axis=0)
        else:
            total += softmax(logits)
    return np.moveaxis(total / total.sum(axis=0), 0, -1)


def _by_chains(fit: NetworkFit, rows: Respondents, n_draws: int, rng: np.random.Generator) -> CellProbabilities:
    """A row's gaps share their chains. Each known cell has others, in which it is free too.

    Half of the chains start all high and half all low, so that a mode which they cannot leave shows in the error.
    """
    n_rows = len(rows.scores)
    known = np.nonzero(rows.scores >= 0)
    cases = rows.of(np.append(np.arange(n_rows), known[0]))
    cases.scores[n_rows + np.arange(len(known[0])), known[1]] = -1
    case_of_cell = np.arange(n_rows)[:, None].repeat(rows.scores.shape[1], axis=1)
    case_of_cell[known] = n_rows + np.arange(len(known[0]))
    chain_of_cell = _CHAINS * case_of_cell[..., None] + np.arange(_CHAINS)
    numbers = np.arange(_CHAINS * len(cases.scores))
    chains = GapChains(cases.of(numbers // _CHAINS), np.outer(numbers % 2, fit.n_levels - 1), rng)
    items = np.arange(rows.scores.shape[1])[:, None]
    total = np.zeros((fit.n_levels.max(), *chain_of_cell.shape))
    for draw in fit.draws(n_draws):
        inputs = draw.inputs(chains.completed(draw))[chain_of_cell, items]
        total += softmax(draw.logits(inputs, rows.groups[:, None, None], items))
    total /= total.sum(axis=0)
    by_chain = np.tensordot(np.arange(len(total)), total, 1)
    return CellProbabilities(np.moveaxis(total.mean(axis=-1), 0, -1), by_chain.std(axis=-1, ddof=1) / np.sqrt(_CHAINS))
