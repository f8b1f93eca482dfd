"""The priors of `network_model`: its defaults, and a user's replacements.

The defaults are stated for standardised scores, so that they mean the same however the items were coded.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import BetaRV
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._base.naming import in_label_order
from .._results.groups import contrast_matrix, departure_rate
from .._results.layout import EFFECTS, LAGGED, LEVELS
from .._studies.levels import RowNetwork, between, correction_of
from .group_couplings import GroupParts, group_couplings
from .replacements import add_replacement, is_plain_distribution, read_priors
from .survey import Survey

# A rare yes/no item is scaled as a balanced one. Its own small sd would allow absurd odds ratios.
_LEAST_SD = 0.5
# The least sd of usual levels, as a share of their item's.
_LEAST_LEVEL_SD = 0.01
# The learnt sd of the standardised weights has a log-normal prior, with these medians and this sd of its log.
_MEDIAN_SCALES = {"coupling": 0.25, "difference": 0.15, EFFECTS: 0.25, LAGGED: 0.25, LEVELS: 0.25}
_SCALE_SPREAD = 0.5
# At even odds, up to one zero edge in 200 is called present. Among the 300 pairs of 25 items that is few beside the
# edges of a tree. Among more, the false ones could rival the real, so the rate of inclusion is learnt.
_MOST_AT_EVEN_ODDS = 300
# A centred threshold at the standard score z has the prior Normal(-2 z², 5 + z²). That mean is the threshold of a
# Normal item whose neighbours explain three quarters of its variance. An sd that did not grow would shrink couplings.
_THRESHOLD_CURVATURE = 2.0
_THRESHOLD_SD = 5.0
SLOPE_DIMS = {EFFECTS: ("covariate", "item"), LAGGED: ("from_item", "item"), LEVELS: ("from_item", "item")}
# The free variables that only the defaults bring. Predictive sampling needs their draws, whatever else is kept.
BOOKKEEPING: tuple[str, ...] = ("coupling_scale", "difference_scale", "centred_thresholds", "dropped", "deviation")
BOOKKEEPING += tuple(f"{name}_{part}" for name in SLOPE_DIMS for part in ("scale", "slab"))


def _indicator(name: str, rate: Any, dims: str | tuple[str, ...]) -> TensorVariable:
    """Its draws take a quarter of the usual memory. In int8, a matrix product of them would overflow."""
    return pm.Bernoulli(name, rate, dims=dims, dtype="int16")


class NetworkPriors:
    """Its methods add variables to the model in context."""

    def __init__(self, given: Mapping[str, Any] | None, survey: Survey, graph: Graph, select: bool) -> None:
        names = ["coupling", "thresholds", *["inclusion"] * select]
        names += ["difference", *["difference_inclusion"] * select] * (survey.groups is not None)
        for name in (name for name in (EFFECTS, LAGGED) if name in survey.blocks):
            names += [name, *[f"{name}_inclusion"] * select]
        self._given = read_priors(given, names)
        if self._given.get("thresholds") is not None and np.any(survey.is_quadratic):
            raise ValueError('`priors["thresholds"]` is for free thresholds, so it cannot go with `quadratic`.')
        self._survey = survey
        self._graph = graph
        self._select = select
        self._item_scales = np.maximum(survey.sds, _LEAST_SD)

    def couplings(self) -> TensorVariable:
        """By edge, or by group and edge."""
        if self._survey.groups is not None:
            return self._selected_in_groups() if self._select else self._in_groups()
        if not self._select:
            return self._slab("coupling", "J", ("edge",))
        return pm.Deterministic("J", self._included() * self._slab("coupling", "slab", ("edge",)), dims="edge")

    def slopes(self, name: str, J: TensorVariable | None) -> TensorVariable:
        """One block of them, by regressor and item.

        A default slab is standardised, so that the sampler meets the same numbers whatever a covariate's unit.
        """
        dims = SLOPE_DIMS[name]
        is_selected = self._select and name != LEVELS
        if self._given.get(name) is None:
            sd = pm.LogNormal(f"{name}_scale", np.log(_MEDIAN_SCALES[name]), _SCALE_SPREAD)
            if name == LEVELS:
                # An item's own level stands for its thresholds.
                sd = pt.where(np.eye(len(self._item_scales)), _THRESHOLD_SD, sd)
            slab, units = pm.Normal(f"{name}_slab", 0, sd, dims=dims), np.outer(self._scales(name), self._item_scales)
        elif is_selected:
            slab, units = self._replacement(name, f"{name}_slab", dims), np.ones(())
        else:
            return self._replacement(name, name, dims)
        if is_selected:
            slab = _indicator(f"{name}_included", self._rate(f"{name}_inclusion", dims=dims), dims) * slab
        slopes = slab * (1 / units)
        if name == LEVELS and J is not None:
            slopes -= self._offset_couplings(J)
        return pm.Deterministic(name, slopes, dims=dims)

    def _offset_couplings(self, J: TensorVariable) -> TensorVariable:
        """What the other items' levels must offset, if an item is to be expected at its own.

        Their slopes correct `J`, so shrinking them towards zero instead would leave it too small.
        """
        correction = correction_of(self._survey.regressors.description if self._survey.regressors else None)
        assert correction is not None
        shared = J.mean(axis=0) if J.ndim == 2 else J
        matrix = between(self._graph, shared, *np.indices((self._graph.n_nodes,) * 2))
        return matrix * (1 / (1 + correction.levels_in_couplings))

    def _scales(self, name: str) -> np.ndarray:
        """Those of a block of regressors."""
        regressors, block = self._survey.regressors, self._survey.blocks[name]
        assert regressors is not None
        if name == EFFECTS:
            return np.array(regressors.description.scales)
        if name == LAGGED:
            return np.maximum(regressors.description.sds[block], _LEAST_SD)
        # Where people hardly differ, levels are small, and must still be able to offset the lagged effects.
        return np.maximum(regressors.matrix[:, block].std(axis=0), _LEAST_LEVEL_SD * self._item_scales)

    def thresholds(self, network: RowNetwork) -> TensorVariable:
        dims = threshold_dims(self._survey)
        if self._given.get("thresholds") is not None:
            return self._replacement("thresholds", "thresholds", dims)
        thresholds = self._uncentred(self._centred_thresholds(), network)
        return pm.Deterministic("thresholds", thresholds if "score" in dims else thresholds[..., 0], dims=dims)

    def _included(self) -> TensorVariable:
        return _indicator("included", self._rate("inclusion"), "edge")

    def _in_groups(self) -> TensorVariable:
        n_groups = len(self._survey.means)
        shared = self._slab("coupling", "shared", ("edge",))
        if n_groups == 2:
            offsets = np.array([[-0.5], [0.5]]) * self._slab("difference", "difference", ("contrast", "edge"))[0]
        else:
            # So scaled, the difference between any two groups has the prior's variance.
            deviations = self._slab("difference", "deviation", ("group", "edge")) / np.sqrt(2)
            offsets = deviations - deviations.mean(axis=0)
            pm.Deterministic("difference", contrast_matrix(n_groups) @ offsets, dims=("contrast", "edge"))
        return pm.Deterministic("J", shared + offsets, dims=("group", "edge"))

    def _selected_in_groups(self) -> TensorVariable:
        dims = ("group", "edge")
        rate = departure_rate(self._rate("difference_inclusion", pm.Beta.dist(1, 9)))
        # A group that was not asked about an edge follows the others, so that it adds no difference.
        if not (is_asked := self._survey.is_answered_together(self._graph)).all():
            rate = rate * is_asked
        parts = GroupParts(
            self._included(),
            self._slab("coupling", "slab", ("edge",)),
            _indicator("difference_included", rate, dims),
            _indicator("dropped", 0.5, dims),
            self._slab("difference", "difference_slab", dims),
        )
        J = pm.Deterministic("J", group_couplings(parts), dims=dims)
        pm.Deterministic("shared", J.mean(axis=0), dims="edge")
        # By indexing, since equal couplings must give exactly zero.
        earlier, later = np.triu_indices(len(self._survey.means), 1)
        pm.Deterministic("difference", J[later] - J[earlier], dims=("contrast", "edge"))
        return J

    def _centred_thresholds(self) -> TensorVariable:
        """As (..., items, most levels). A parabola, or one number for every level, so that none is the reference."""
        survey = self._survey
        counts = np.where(survey.is_quadratic, 2, survey.items.n_levels)
        standard = (np.arange(survey.items.n_levels.max()) - survey.means[..., None]) / self._item_scales[:, None]
        items, terms = np.nonzero(np.arange(standard.shape[-1]) < counts[:, None])
        is_parabola = np.broadcast_to(survey.is_quadratic, counts.shape)
        squares = standard[..., items, terms] ** 2
        means = -_THRESHOLD_CURVATURE * np.where(is_parabola[items], terms, squares)
        dims = (*["group"] * (survey.groups is not None), "item_score")
        free = pm.Normal("centred_thresholds", means, _THRESHOLD_SD + squares * ~is_parabola[items], dims=dims)
        places = np.zeros(standard.shape[-2:], int)
        places[items, terms] = np.arange(len(items))
        if not is_parabola.any():
            return free[..., places]
        parabolas = free[..., places[:, :1]] * standard + free[..., places[:, 1:2]] * standard**2
        return pt.where(is_parabola[:, None], parabolas, free[..., places])

    def _uncentred(self, centred: TensorVariable, network: RowNetwork) -> TensorVariable:
        """Multiplying out J (x - m)(x' - m') and B (z - m) x leaves terms in x, which belong to its thresholds."""
        n_levels = self._survey.items.n_levels
        scores = np.arange(1, n_levels.max())
        thresholds = centred[..., 1:] - centred[..., :1]
        graph, J, slopes = network
        if J is not None:
            means = self._survey.means
            pull = pt.zeros(means.shape[::-1])
            for own, other in (graph.edges.T, graph.edges.T[::-1]):
                pull = pull[own].inc((J * means[..., other]).T)
            thresholds -= pull.T[..., None] * scores
        if self._survey.regressors is not None:
            thresholds -= pt.dot(self._survey.regressors.matrix.mean(axis=0), pt.concatenate(slopes))[:, None] * scores
        return thresholds * (scores < n_levels[:, None])

    def _slab(self, key: str, name: str, dims: tuple[str, ...]) -> TensorVariable:
        if self._given.get(key) is not None:
            return self._replacement(key, name, dims)
        scale = pm.LogNormal(f"{key}_scale", np.log(_MEDIAN_SCALES[key]), _SCALE_SPREAD)
        return pm.Normal(name, 0, scale / self._item_scales[self._graph.edges].prod(axis=1), dims=dims)

    def _replacement(self, key: str, name: str, dims: tuple[str, ...]) -> TensorVariable:
        return add_replacement(key, self._given[key], name, dims)

    def _rate(
        self, key: str, default: TensorVariable | None = None, dims: tuple[str, ...] = ("edge",)
    ) -> TensorVariable | np.ndarray:
        """A fixed probability of inclusion, for all edges or for each; or one unknown one with a Beta prior."""
        axes = [pm.modelcontext(None).coords[dim] for dim in dims]
        shape = tuple(map(len, axes))
        prior: Any = default if self._given.get(key) is None else self._given[key]
        if prior is None:
            prior = 0.5 if math.prod(shape) <= _MOST_AT_EVEN_ODDS else pm.Beta.dist(1, 1)
        if is_plain_distribution(prior) and isinstance(prior.owner.op, BetaRV):
            return pm.Beta(key, *prior.owner.op.dist_params(prior.owner))
        prior = None if isinstance(prior, TensorVariable) else prior
        for axis, labels in enumerate(axes, -len(axes)):
            prior = in_label_order(f"`priors[{key!r}]`", prior, labels, axis)
        rates = np.asarray(prior)
        if rates.dtype.kind != "f" or rates.shape not in ((), shape) or not ((rates > 0) & (rates < 1)).all():
            cure = " To rule edges out, pass `graph`." if len(dims) == 1 else ""
            raise ValueError(
                f"`priors[{key!r}]` must be a probability between 0 and 1, one for each of the "
                f"{' × '.join(f'{length:,}' for length in shape)} edges, or a `pm.Beta.dist(a, b)`.{cure}"
            )
        return rates


def threshold_labels(survey: Survey, items: Sequence[Hashable]) -> list[str]:
    """Of the free numbers behind the default thresholds."""
    n_levels = survey.items.n_levels
    is_parabola = np.broadcast_to(survey.is_quadratic, n_levels.shape)
    terms = [("linear", "quadratic") if own else range(count) for own, count in zip(is_parabola, n_levels, strict=True)]
    return [f"{item}: {term}" for item, own in zip(items, terms, strict=True) for term in own]


def threshold_dims(survey: Survey) -> tuple[str, ...]:
    return (*["group"] * (survey.groups is not None), "item", *["score"] * int(survey.items.n_levels.max() > 2))
