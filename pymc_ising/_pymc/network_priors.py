"""The priors of `network_model`: its defaults, and a user's replacements.

The defaults are stated for standardised scores, so that they mean the same however the items were coded.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor.random.basic import BetaRV
from pytensor.tensor.variable import TensorVariable

from .._base.checks import some_of
from .._base.graph import Graph
from .._base.naming import in_label_order
from .._results.groups import contrast_matrix, departure_rate
from .group_couplings import GroupParts, group_couplings
from .survey import Survey

# A rare yes/no item is scaled as a balanced one. Its own small sd would allow absurd odds ratios.
_LEAST_SD = 0.5
# The learnt sd of the standardised weights has a log-normal prior, with these medians and this sd of its log.
_MEDIAN_SCALES = {"coupling": 0.25, "difference": 0.15}
_SCALE_SPREAD = 0.5
# A centred threshold at the standard score z has the prior Normal(-2 z², 5 + z²). That mean is the threshold of a
# Normal item whose neighbours explain three quarters of its variance. An sd that did not grow would shrink couplings.
_THRESHOLD_CURVATURE = 2.0
_THRESHOLD_SD = 5.0
# The free variables that only the defaults bring. Predictive sampling needs their draws, whatever else is kept.
BOOKKEEPING = ("coupling_scale", "difference_scale", "centred_thresholds", "dropped", "deviation")


class NetworkPriors:
    """Its methods add variables to the model in context."""

    def __init__(self, given: Mapping[str, Any] | None, survey: Survey, graph: Graph, select: bool) -> None:
        if not isinstance(given, Mapping | None):
            raise TypeError(f'`priors` must be a dict, such as {{"coupling": pm.Cauchy.dist(0, 2.5)}}, not {given!r}.')
        self._given = dict(given or {})
        names = ["coupling", "thresholds", *["inclusion"] * select]
        names += ["difference", *["difference_inclusion"] * select] * (survey.groups is not None)
        if unknown := [name for name in self._given if name not in names]:
            raise ValueError(f"`priors` has {some_of(unknown)}, but this model's priors are {some_of(names)}.")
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

    def thresholds(self, J: TensorVariable | None) -> TensorVariable:
        """Given the couplings, if there is an edge."""
        dims = threshold_dims(self._survey)
        if self._given.get("thresholds") is not None:
            return self._replacement("thresholds", "thresholds", dims)
        thresholds = self._uncentred(self._centred_thresholds(), J)
        return pm.Deterministic("thresholds", thresholds if "score" in dims else thresholds[..., 0], dims=dims)

    def _included(self) -> TensorVariable:
        return pm.Bernoulli("included", self._rate("inclusion", 0.5), dims="edge")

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
            pm.Bernoulli("difference_included", rate, dims=dims),
            pm.Bernoulli("dropped", 0.5, dims=dims),
            self._slab("difference", "difference_slab", dims),
        )
        J = pm.Deterministic("J", group_couplings(parts), dims=dims)
        pm.Deterministic("shared", J.mean(axis=0), dims="edge")
        # By indexing, since equal couplings must give exactly zero.
        earlier, later = np.triu_indices(len(self._survey.means), 1)
        pm.Deterministic("difference", J[later] - J[earlier], dims=("contrast", "edge"))
        return J

    def _centred_thresholds(self) -> TensorVariable:
        """One free number for every level, so that none is the reference. As (..., items, most levels)."""
        n_levels = self._survey.items.n_levels
        items, scores = np.nonzero(np.arange(n_levels.max()) < n_levels[:, None])
        squares = ((scores - self._survey.means[..., items]) / self._item_scales[items]) ** 2
        dims = (*["group"] * (self._survey.groups is not None), "item_score")
        free = pm.Normal("centred_thresholds", -_THRESHOLD_CURVATURE * squares, _THRESHOLD_SD + squares, dims=dims)
        places = np.zeros((len(n_levels), n_levels.max()), int)
        places[items, scores] = np.arange(len(items))
        return free[..., places]

    def _uncentred(self, centred: TensorVariable, J: TensorVariable | None) -> TensorVariable:
        """Multiplying out J (x - m)(x' - m') leaves a term in x, which belongs to the item's thresholds."""
        n_levels = self._survey.items.n_levels
        scores = np.arange(1, n_levels.max())
        thresholds = centred[..., 1:] - centred[..., :1]
        if J is not None:
            means = self._survey.means
            pull = pt.zeros(means.shape[::-1])
            for own, other in (self._graph.edges.T, self._graph.edges.T[::-1]):
                pull = pull[own].inc((J * means[..., other]).T)
            thresholds -= pull.T[..., None] * scores
        return thresholds * (scores < n_levels[:, None])

    def _slab(self, key: str, name: str, dims: tuple[str, ...]) -> TensorVariable:
        if self._given.get(key) is not None:
            return self._replacement(key, name, dims)
        scale = pm.LogNormal(f"{key}_scale", np.log(_MEDIAN_SCALES[key]), _SCALE_SPREAD)
        return pm.Normal(name, 0, scale / self._item_scales[self._graph.edges].prod(axis=1), dims=dims)

    def _replacement(self, key: str, name: str, dims: tuple[str, ...]) -> TensorVariable:
        prior = self._given[key]
        if callable(prior) and not isinstance(prior, type):
            return prior(name=name, dims=dims)
        if not _is_plain_distribution(prior) or not prior.dtype.startswith("float"):
            raise TypeError(
                f"`priors[{key!r}]` must be a continuous scalar distribution with fixed parameters, such as "
                "`pm.Normal.dist(0, 2)`, or a function such as `lambda name, dims: pm.Normal(name, 0, 2, dims=dims)`."
            )
        model = pm.modelcontext(None)
        return model.register_rv(change_dist_size(prior, [len(model.coords[dim]) for dim in dims]), name, dims=dims)

    def _rate(self, key: str, default: float | TensorVariable) -> TensorVariable | np.ndarray:
        """A fixed probability of inclusion, for all edges or for each; or one unknown one with a Beta prior."""
        prior: Any = default if self._given.get(key) is None else self._given[key]
        if _is_plain_distribution(prior) and isinstance(prior.owner.op, BetaRV):
            return pm.Beta(key, *prior.owner.op.dist_params(prior.owner))
        rates = np.asarray(
            None
            if isinstance(prior, TensorVariable)
            else in_label_order(f"`priors[{key!r}]`", prior, self._graph.edge_labels)
        )
        n_edges = self._graph.n_edges
        if rates.dtype.kind != "f" or rates.shape not in ((), (n_edges,)) or not ((rates > 0) & (rates < 1)).all():
            raise ValueError(
                f"`priors[{key!r}]` must be a probability between 0 and 1, one for each of the {n_edges:,} "
                "edges, or a `pm.Beta.dist(a, b)`. To rule edges out, pass `graph`."
            )
        return rates


def threshold_dims(survey: Survey) -> tuple[str, ...]:
    return (*["group"] * (survey.groups is not None), "item", *["score"] * int(survey.items.n_levels.max() > 2))


def _is_plain_distribution(prior: Any) -> bool:
    if (
        not isinstance(prior, TensorVariable)
        or prior.ndim
        or prior.name
        or not hasattr(prior.owner and prior.owner.op, "dist_params")
    ):
        return False
    return not rvs_in_graph(list(prior.owner.op.dist_params(prior.owner)))
