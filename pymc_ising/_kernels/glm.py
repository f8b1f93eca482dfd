"""Sweeps under a logistic or Poisson likelihood, whose predictors η = c + A t are linear in the sites' t.

Each site is proposed as `folded` would draw it, under the quadratic expansion of the log-likelihood at the present η,
and then accepted or rejected (Gamerman 1997). So a site that stays switched off costs two dot products, and only a
change in its t needs exponentials.
"""

import math
from typing import NamedTuple

import numpy as np

from .compile import inlined, kernel, part
from .folded import GaussianTerm, change_pairs, curvature_at, draw_slab, input_at, score_levels
from .pairwise import PairwiseSites, draw_level, set_level
from .random import uniform, word

_LARGEST_EXPONENT = 600.0


class CountTerm(NamedTuple):
    """`expansion` has each count's variance as its precision, and its mean less the count as its weighted residual."""

    expansion: GaussianTerm
    counts: np.ndarray
    trials: np.ndarray
    is_poisson: np.ndarray
    predictors: np.ndarray  # η; the caller gives c
    logp: np.ndarray  # filled here


@kernel
def run_glm(sites: PairwiseSites, term: CountTerm, sweeps: int, plain_share: float, stream: np.uint64) -> None:
    """Far from a site's best t, the expansion can hold it still. So a share of the proposals do without it."""
    expansion = term.expansion
    for site in range(len(sites.levels)):
        expansion.inputs[site] = input_at(expansion, site, sites.levels[site], expansion.slab[site])
        for entry in range(expansion.by_site.start[site], expansion.by_site.start[site + 1]):
            term.predictors[expansion.by_site.entry[entry]] += expansion.inputs[site] * expansion.matrix[entry]
    for row in range(len(term.logp)):
        _expand(term, row)
    for sweep in range(sweeps):
        key = word(stream, sweep)
        for site in range(len(sites.levels)):
            if uniform(key, 5 * site) < plain_share:
                _propose_plainly(sites, term, site, key, 5 * site + 1)
            else:
                _propose_by_expansion(sites, term, site, key, 5 * site + 1)
    # A round of pairs costs as much as several sweeps.
    change_pairs(_change, sites, expansion, term, word(stream, sweeps))


@kernel
def gain_from(term: CountTerm, change: np.ndarray) -> float:
    """The rise in the log-likelihood if the predictors changed so. It leaves them changed."""
    gain = 0.0
    for row in range(len(change)):
        term.predictors[row] += change[row]
        gain += _expand(term, row)
    return gain


@part
def _propose_by_expansion(sites: PairwiseSites, term: CountTerm, site: int, key: np.uint64, index: int) -> None:
    """The prior of the level and the slab is a factor of both the target and the proposal, so it cancels."""
    expansion = term.expansion
    old_level, old_slab, old_input = np.int64(sites.levels[site]), expansion.slab[site], expansion.inputs[site]
    expansion.curvature[site] = curvature_at(expansion, site)
    slope = score_levels(sites, expansion, site)
    log_total = _log_total(sites.scores)
    level = draw_level(sites.scores, uniform(key, index))
    slab = draw_slab(expansion, site, level, slope, key, index + 1) if len(expansion.spread) else 0.0
    new_input = input_at(expansion, site, level, slab)
    if new_input != old_input:
        ahead = new_input * (slope - 0.5 * expansion.curvature[site] * new_input) - log_total
        gain = _set_input(term, site, new_input)
        expansion.curvature[site] = curvature_at(expansion, site)
        slope = score_levels(sites, expansion, site)
        back = old_input * (slope - 0.5 * expansion.curvature[site] * old_input) - _log_total(sites.scores)
        if not math.log(uniform(key, index + 3)) < gain + back - ahead:
            level, slab = old_level, old_slab
            _set_input(term, site, old_input)
    expansion.slab[site] = slab
    if level != old_level:
        set_level(sites, site, level)


@part
def _propose_plainly(sites: PairwiseSites, term: CountTerm, site: int, key: np.uint64, index: int) -> None:
    old, n_levels = np.int64(sites.levels[site]), len(sites.scores)
    new = (old + 1 + int(uniform(key, index) * (n_levels - 1))) % n_levels
    slab = term.expansion.slab[site]
    # Barker's rule, since Metropolis would flip a site that nothing weighs on in strict turns.
    threshold = uniform(key, index + 1)
    if not math.log(threshold / (1 - threshold)) < _change(sites, term, site, new, slab):
        _change(sites, term, site, old, slab)


@part
def _change(sites: PairwiseSites, term: CountTerm, site: int, level: int, slab: float) -> float:
    """Returns the rise in the log-probability, but for the slab's prior."""
    term.expansion.slab[site] = slab
    return _set_input(term, site, input_at(term.expansion, site, level, slab)) + set_level(sites, site, level)


@part
def _set_input(term: CountTerm, site: int, value: float) -> float:
    """Returns the rise in the log-likelihood."""
    expansion = term.expansion
    step, gain = value - expansion.inputs[site], 0.0
    expansion.inputs[site] = value
    if step != 0:
        for entry in range(expansion.by_site.start[site], expansion.by_site.start[site + 1]):
            row = expansion.by_site.entry[entry]
            term.predictors[row] += step * expansion.matrix[entry]
            gain += _expand(term, row)
    return gain


@inlined
def _expand(term: CountTerm, row: int) -> float:
    """Bring one observation up to date with its predictor. Returns the rise in its log-probability."""
    predictor = term.predictors[row]
    if term.is_poisson[row]:
        cumulant = mean = variance = math.exp(min(predictor, _LARGEST_EXPONENT))
    else:
        odds = math.exp(-abs(predictor))
        likelier = 1 / (1 + odds)
        cumulant = max(predictor, 0.0) - math.log(likelier)
        mean, variance = likelier if predictor > 0 else odds * likelier, odds * likelier * likelier
    term.expansion.precision[row] = term.trials[row] * variance
    term.expansion.weighted[row] = term.trials[row] * mean - term.counts[row]
    before, term.logp[row] = term.logp[row], term.counts[row] * predictor - term.trials[row] * cumulant
    return term.logp[row] - before


@inlined
def _log_total(scores: np.ndarray) -> float:
    top, total = -np.inf, 0.0
    for score in scores:
        top = max(top, score)
    for score in scores:
        total += math.exp(score - top)
    return top + math.log(total)
