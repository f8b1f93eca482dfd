"""Gibbs sweeps under a Gaussian likelihood, exp(−½ Σ w r²), whose residuals r = c + A t are linear in the sites' t.

That adds the couplings −AᵀWA, which are kept in this factored form: a site reads its own column of A, and nothing is
rebuilt when the noise or a weight changes.

A site's t may hold a standard Normal slab, t = centre + spread × slab. Its level is then drawn with the slab integrated
out, and the slab given the level, as in Geweke (1996), "Variable selection and model comparison in regression".
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .compile import inlined, kernel, part, pasted, summing
from .pairwise import Incidence, PairwiseSites, draw_level, draw_pair, is_outweighed, propose_for_pair, set_level
from .random import ONE, uniform, word

# A column of this many neighbouring rows is worth vector instructions.
_LONG_RUN = 32


class GaussianTerm(NamedTuple):
    """`spread` has no rows if there are no slabs."""

    by_site: Incidence
    by_observation: Incidence
    matrix: np.ndarray  # the entries of A, by site
    precision: np.ndarray
    centre: np.ndarray  # (sites, levels)
    spread: np.ndarray
    slab: np.ndarray
    weighted: np.ndarray  # w r; the caller gives w c
    inputs: np.ndarray  # t; the caller gives zeros
    curvature: np.ndarray  # the diagonal of AᵀWA; filled here


@kernel
def run_folded(sites: PairwiseSites, term: GaussianTerm, sweeps: int, stream: np.uint64) -> None:
    n_sites = len(sites.levels)
    for site in range(n_sites):
        term.curvature[site] = curvature_at(term, site)
        _set_input(term, site, input_at(term, site, sites.levels[site], term.slab[site]))
    for sweep in range(sweeps):
        if len(sites.scores) == 2 and not len(term.spread):
            _sweep_two_levels(sites, term, word(stream, 2 * sweep))
        else:
            _sweep(sites, term, word(stream, 2 * sweep))
        _change_pairs(sites, term, word(stream, 2 * sweep + 1))


@kernel
def gain_at(term: GaussianTerm, levels: np.ndarray, change: np.ndarray) -> float:
    """The rise in the log-likelihood if the sites took these levels. `change` is zeros, one an observation."""
    for site in range(len(levels)):
        step = input_at(term, site, levels[site], term.slab[site]) - term.inputs[site]
        for entry in range(term.by_site.start[site], term.by_site.start[site + 1]):
            change[term.by_site.entry[entry]] += step * term.matrix[entry]
    gain = 0.0
    for row in range(len(change)):
        gain -= change[row] * (term.weighted[row] + 0.5 * term.precision[row] * change[row])
    return gain


@part
def _sweep(sites: PairwiseSites, term: GaussianTerm, key: np.uint64) -> None:
    has_slabs = len(term.spread) > 0
    for site in range(len(sites.levels)):
        slope = score_levels(sites, term, site)
        new = draw_level(sites.scores, uniform(key, 3 * site if has_slabs else site))
        if new != sites.levels[site]:
            set_level(sites, site, new)
        if has_slabs:
            term.slab[site] = draw_slab(term, site, new, slope, key, 3 * site + 1)
        _set_input(term, site, input_at(term, site, new, term.slab[site]))


@inlined
def score_levels(sites: PairwiseSites, term: GaussianTerm, site: int) -> float:
    """Fill the scores, with any slab integrated out. Returns the log-likelihood's slope in the site's t, at t = 0."""
    curvature = term.curvature[site]
    slope = _gradient(term, site) + curvature * term.inputs[site]
    for level in range(len(sites.scores)):
        centre = term.centre[site, level]
        sites.scores[level] = sites.logits[site, level] + centre * (slope - 0.5 * curvature * centre)
        if len(term.spread) and term.spread[site, level]:
            mean, precision = _slab_posterior(term, site, level, slope)
            sites.scores[level] += 0.5 * (precision * mean * mean - math.log(precision))
    return slope


@inlined
def draw_slab(term: GaussianTerm, site: int, level: int, slope: float, key: np.uint64, index: int) -> float:
    """It takes two of the key's words."""
    mean, precision = _slab_posterior(term, site, level, slope)
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(key, index)) / precision)
    return mean + radius * math.cos(2.0 * math.pi * uniform(key, index + 1))


@part
def _sweep_two_levels(sites: PairwiseSites, term: GaussianTerm, key: np.uint64) -> None:
    """The same without slabs, and without its loops over levels, which would take most of the time."""
    for site in range(np.uint64(len(sites.levels))):
        old = sites.levels[site]
        new = np.uint64(old) ^ ONE
        step = term.centre[site, new] - term.inputs[site]
        gain = step * (_gradient(term, site) - 0.5 * term.curvature[site] * step)
        gain += sites.logits[site, new] - sites.logits[site, old]
        threshold = uniform(key, site)
        if not is_outweighed(-gain, threshold, 1) and threshold * (1.0 + math.exp(-gain)) < 1.0:
            _move(sites, term, np.int64(site), np.int64(new))


@part
def _move(sites: PairwiseSites, term: GaussianTerm, site: int, level: int) -> None:
    set_level(sites, site, level)
    _set_input(term, site, term.centre[site, level])


@inlined
def _slab_posterior(term: GaussianTerm, site: int, level: int, slope: float) -> tuple[float, float]:
    spread = term.spread[site, level]
    precision = 1.0 + term.curvature[site] * spread * spread
    return spread * (slope - term.curvature[site] * term.centre[site, level]) / precision, precision


@part
def _change_pairs(sites: PairwiseSites, term: GaussianTerm, key: np.uint64) -> None:
    change_pairs(_change, sites, term, term, key)


@pasted
def change_pairs(change: Callable, sites: PairwiseSites, term: GaussianTerm, state: Any, key: np.uint64) -> None:
    """Metropolis moves that let one site stand in for another, slab and all, where neither could change alone.

    `change` is like `_change`, and takes `state` in place of the term.
    """
    n_sites = len(sites.levels)
    for index in range(0, 5 * min(n_sites // 2, 32 + n_sites // 128), 5):
        first, second = draw_pair(term.by_observation, key, index)
        if first != second:
            old = np.int64(sites.levels[first]), np.int64(sites.levels[second])
            new = propose_for_pair(sites, first, second, uniform(key, index + 3))
            slabs = term.slab[first], term.slab[second]
            gain = change(sites, state, first, new[0], slabs[1]) + change(sites, state, second, new[1], slabs[0])
            if not math.log(uniform(key, index + 4)) < gain:
                change(sites, state, second, old[1], slabs[1])
                change(sites, state, first, old[0], slabs[0])


@part
def _change(sites: PairwiseSites, term: GaussianTerm, site: int, level: int, slab: float) -> float:
    """Returns the rise in the log-probability, but for the slab's prior."""
    step = input_at(term, site, level, slab) - term.inputs[site]
    gain = step * (_gradient(term, site) - 0.5 * term.curvature[site] * step)
    term.slab[site] = slab
    _set_input(term, site, input_at(term, site, level, slab))
    return gain + set_level(sites, site, level)


@inlined
def input_at(term: GaussianTerm, site: int, level: int, slab: float) -> float:
    return term.centre[site, level] + (term.spread[site, level] * slab if len(term.spread) else 0.0)


@inlined
def _is_long_run(rows: np.ndarray, start: int, stop: int) -> bool:
    return stop - start >= _LONG_RUN and rows[stop - 1] - rows[start] == stop - start - 1


@inlined
def _gradient(term: GaussianTerm, site: int) -> float:
    """Of the log-likelihood, in the site's t."""
    rows = term.by_site.entry
    start = term.by_site.start[site]
    stop = term.by_site.start[np.uint64(site) + ONE]
    if _is_long_run(rows, start, stop):
        return -_dot(term.matrix[start:stop], term.weighted[rows[start] :])
    total = 0.0
    entry = np.uint64(start)
    while entry < stop:
        total -= term.matrix[entry] * term.weighted[rows[entry]]
        entry += ONE
    return total


@inlined
def _set_input(term: GaussianTerm, site: int, value: float) -> None:
    step = value - term.inputs[site]
    if step == 0:
        return
    term.inputs[site] = value
    rows = term.by_site.entry
    start = term.by_site.start[site]
    stop = term.by_site.start[np.uint64(site) + ONE]
    if _is_long_run(rows, start, stop):
        _add_products(term.matrix[start:stop], term.precision[rows[start] :], step, term.weighted[rows[start] :])
        return
    for entry in range(start, stop):
        term.weighted[rows[entry]] += step * term.matrix[entry] * term.precision[rows[entry]]


@inlined
def curvature_at(term: GaussianTerm, site: int) -> float:
    rows = term.by_site.entry
    start, stop = term.by_site.start[site], term.by_site.start[site + 1]
    if _is_long_run(rows, start, stop):
        return _weighted_squares(term.matrix[start:stop], term.precision[rows[start] :])
    total = 0.0
    for entry in range(start, stop):
        total += term.matrix[entry] * term.matrix[entry] * term.precision[rows[entry]]
    return total


@summing
def _weighted_squares(column: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for index in range(len(column)):
        total += column[index] * column[index] * weights[index]
    return total


@summing
def _dot(column: np.ndarray, vector: np.ndarray) -> float:
    total = 0.0
    for index in range(len(column)):
        total += column[index] * vector[index]
    return total


@part
def _add_products(column: np.ndarray, vector: np.ndarray, scale: float, out: np.ndarray) -> None:
    for index in range(len(column)):
        out[index] += scale * column[index] * vector[index]
