"""A Gibbs pass over the edges of several groups' networks, under the Gaussian of `coordinates.py`.

An edge has one coupling per group, and a slab s. In each group it is absent, or equal to s, or s plus a deviation of
that group's own. If the edge is *included*, the groups have s as a rule; if not, they lack the edge as a rule. A group
departs from the rule with some probability. From an included edge, half of the departures drop it.
"""

import math
from typing import NamedTuple

import numpy as np

from .compile import fastmath_kernel, pasted
from .coordinates import Operator, State, conditional, move

ABSENT, COMMON, OWN = range(3)
# No likelihood rounds to zero, since the prior may rule out all the others.
_LEAST_LOG = -300.0


class Edges(NamedTuple):
    """The present state. Arrays here and below are (edges,) or (edges, groups)."""

    indices: np.ndarray  # of the couplings among the coefficients
    kinds: np.ndarray  # ABSENT, COMMON or OWN
    is_included: np.ndarray
    slab: np.ndarray


class EdgePriors(NamedTuple):
    inclusion: np.ndarray
    slab_mean: np.ndarray
    slab_variance: np.ndarray
    departure: np.ndarray
    deviation_mean: np.ndarray
    deviation_variance: np.ndarray


class Totals(NamedTuple):
    """Sums of conditional probabilities. The first axis has an event and its opposite."""

    in_group: np.ndarray  # (2, edges, groups): the group has the edge
    evidence: np.ndarray  # (2, edges, groups): the same, over the probabilities that they had before the data
    in_any: np.ndarray  # (2, edges): some group has it
    unequal: np.ndarray  # (2, edges, groups, groups): two groups differ, as seen when the first was drawn
    departures: np.ndarray  # (1,): how many groups depart from the rule, over all edges


@pasted
def _kind_priors(departure: float, is_included: bool) -> tuple[float, float, float]:
    if is_included:
        return departure / 2, 1 - departure, departure / 2
    return 1 - departure, 0.0, departure


@pasted
def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


@pasted
def _log_marginal(natural: float, curvature: float, mean: float, variance: float) -> float:
    """The log of the mean of exp(natural × t − curvature × t² / 2), for a Normal t."""
    slope = natural - curvature * mean
    shrinkage = 1 + curvature * variance
    return mean * (natural - curvature * mean / 2) + (variance * slope * slope / shrinkage - math.log(shrinkage)) / 2


@pasted
def _draw(natural: float, curvature: float, mean: float, variance: float, normal: float) -> float:
    spread = variance / (1 + curvature * variance)
    return mean + spread * (natural - curvature * mean) + math.sqrt(spread) * normal


@pasted
def _slab_given(state: State, edges: Edges, priors: EdgePriors, edge: int, skipped: int) -> tuple[float, float]:
    """The slab's mean and variance given the groups that have a coupling of their own, but for one."""
    precision = 1 / priors.slab_variance[edge]
    natural = precision * priors.slab_mean[edge]
    for group in range(edges.kinds.shape[1]):
        if group != skipped and edges.kinds[edge, group] == OWN:
            value = state.coefficients[edges.indices[edge, group]] - priors.deviation_mean[edge, group]
            precision += 1 / priors.deviation_variance[edge, group]
            natural += value / priors.deviation_variance[edge, group]
    return natural / precision, 1 / precision


@pasted
def _count(edges: Edges, edge: int, kind: int) -> int:
    count = 0
    for group in range(edges.kinds.shape[1]):
        count += edges.kinds[edge, group] == kind
    return count


@pasted
def _update_rule(
    operator: Operator,
    state: State,
    edges: Edges,
    priors: EdgePriors,
    cross: np.ndarray,
    edge: int,
    uniform: float,
    normal: float,
    totals: Totals,
) -> None:
    """Draw whether the edge is included, and its slab. The groups that follow the rule move together."""
    n_groups = edges.kinds.shape[1]
    following = COMMON if edges.is_included[edge] else ABSENT
    n_own = _count(edges, edge, OWN)
    n_following = _count(edges, edge, following)
    natural = curvature = 0.0
    for group in range(n_groups):
        if edges.kinds[edge, group] == following:
            slope, own_curvature = conditional(operator, state, edges.indices[edge, group])
            natural += slope
            curvature += own_curvature
            for other in range(n_groups):
                if other != group and edges.kinds[edge, other] == following:
                    curvature += cross[edge, group, other]
    if following == COMMON:
        natural += curvature * edges.slab[edge]
    mean, variance = _slab_given(state, edges, priors, edge, -1)
    log_odds = math.inf
    # A group can drop only an edge that is included.
    if n_own + n_following == n_groups:
        log_odds = _log(priors.inclusion[edge]) - _log(1 - priors.inclusion[edge]) - n_own * math.log(2)
        log_odds += _log_marginal(natural, curvature, mean, variance)
    included = 1 / (1 + math.exp(-log_odds))
    totals.in_any[0, edge] += 1.0 if n_own else included * (n_following > 0)
    totals.in_any[1, edge] += 0.0 if n_own else 1 / (1 + math.exp(log_odds)) if n_following else 1.0
    edges.is_included[edge] = uniform < included
    value = 0.0
    if edges.is_included[edge]:
        value = edges.slab[edge] = _draw(natural, curvature, mean, variance, normal)
    elif following == ABSENT:
        return
    for group in range(n_groups):
        if edges.kinds[edge, group] == following:
            edges.kinds[edge, group] = COMMON if edges.is_included[edge] else ABSENT
            move(operator, state, edges.indices[edge, group], value)


@pasted
def _update_group(
    operator: Operator,
    state: State,
    edges: Edges,
    priors: EdgePriors,
    edge: int,
    group: int,
    uniform: float,
    normal: float,
    totals: Totals,
) -> None:
    """Draw one group's kind and coupling. The slab is summed out unless another group has it."""
    index = edges.indices[edge, group]
    slope, curvature = conditional(operator, state, index)
    natural = slope + curvature * state.coefficients[index]
    mean, variance = edges.slab[edge], 0.0
    if _count(edges, edge, COMMON) == (edges.kinds[edge, group] == COMMON):
        mean, variance = _slab_given(state, edges, priors, edge, group)
    own_mean = mean + priors.deviation_mean[edge, group]
    own_variance = variance + priors.deviation_variance[edge, group]
    is_included = edges.is_included[edge]
    of_own = _log_marginal(natural, curvature, own_mean, own_variance)
    of_common = _log_marginal(natural, curvature, mean, variance) if is_included else of_own
    highest = max(0.0, of_common, of_own)
    of_absent = math.exp(max(-highest, _LEAST_LOG))
    of_common = math.exp(max(of_common - highest, _LEAST_LOG))
    of_own = math.exp(max(of_own - highest, _LEAST_LOG))
    absent, common, own = _kind_priors(priors.departure[edge, group], is_included)
    total = absent * of_absent + common * of_common + own * of_own
    absent, common, own = absent * of_absent / total, common * of_common / total, own * of_own / total

    totals.in_group[0, edge, group] += common + own
    totals.in_group[1, edge, group] += absent
    totals.evidence[0, edge, group] += (of_common + of_own) / 2 / total
    totals.evidence[1, edge, group] += of_absent / total
    totals.departures[0] += own + absent * is_included
    for other in range(edges.kinds.shape[1]):
        kind = edges.kinds[edge, other]
        totals.unequal[0, edge, group, other] += own + absent * (kind != ABSENT) + common * (kind != COMMON)
        totals.unequal[1, edge, group, other] += absent * (kind == ABSENT) + common * (kind == COMMON)

    value = 0.0
    edges.kinds[edge, group] = OWN if uniform < own else COMMON if uniform < own + common else ABSENT
    if edges.kinds[edge, group] == OWN:
        value = _draw(natural, curvature, own_mean, own_variance, normal)
    elif edges.kinds[edge, group] == COMMON:
        value = edges.slab[edge] = _draw(natural, curvature, mean, variance, normal)
    if value != state.coefficients[index]:
        move(operator, state, index, value)


@pasted
def _relabel(edges: Edges, priors: EdgePriors, edge: int, uniform: float) -> None:
    """Where no group has the slab itself, either rule can explain the same couplings."""
    if _count(edges, edge, COMMON):
        return
    log_odds = _log(priors.inclusion[edge]) - _log(1 - priors.inclusion[edge])
    for group in range(edges.kinds.shape[1]):
        departure = priors.departure[edge, group]
        log_odds += _log(departure / 2) - _log(departure if edges.kinds[edge, group] == OWN else 1 - departure)
    edges.is_included[edge] = uniform < 1 / (1 + math.exp(-log_odds))


@fastmath_kernel
def group_pass(
    operator: Operator,
    state: State,
    edges: Edges,
    priors: EdgePriors,
    cross: np.ndarray,
    order: np.ndarray,
    is_backwards: bool,
    uniforms: np.ndarray,
    normals: np.ndarray,
    totals: Totals,
) -> None:
    """Update each edge in `order`. The random numbers are (edges, groups + 2), and `cross` is from `cross_curvatures`.

    A pass is reversible if it is as likely to run backwards, in `order` and within each edge.
    """
    n_groups = edges.kinds.shape[1]
    for edge in order:
        for turn in range(n_groups + 2):
            part = n_groups + 1 - turn if is_backwards else turn
            uniform, normal = uniforms[edge, part], normals[edge, part]
            if part == 0:
                _update_rule(operator, state, edges, priors, cross, edge, uniform, normal, totals)
            elif part <= n_groups:
                _update_group(operator, state, edges, priors, edge, part - 1, uniform, normal, totals)
            else:
                _relabel(edges, priors, edge, uniform)
        if not _count(edges, edge, COMMON):
            mean, variance = _slab_given(state, edges, priors, edge, -1)
            edges.slab[edge] = mean + math.sqrt(variance) * normals[edge, n_groups + 1]


@fastmath_kernel
def cross_curvatures(operator: Operator, state: State, indices: np.ndarray) -> np.ndarray:
    """The curvature between each two couplings of an edge, from how a move of one changes the slope of the other."""
    n_edges, n_groups = indices.shape
    cross = np.zeros((n_edges, n_groups, n_groups))
    for edge in range(n_edges):
        for group in range(1, n_groups):
            index = indices[edge, group]
            start = state.coefficients[index]
            change = 1 / math.sqrt(conditional(operator, state, index)[1])
            for sign in (-1.0, 1.0):
                move(operator, state, index, start + change if sign < 0 else start)
                for other in range(group):
                    cross[edge, group, other] += sign * conditional(operator, state, indices[edge, other])[0] / change
                    cross[edge, other, group] = cross[edge, group, other]
    return cross
