"""The priors of `network_model`: its defaults, and a user's replacements."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import rvs_in_graph
from pytensor.tensor.random.basic import BetaRV
from pytensor.tensor.variable import TensorVariable
from scipy.special import betaln

from .._base.checks import some_of
from .._base.graph import Graph
from .._base.naming import in_label_order
from .._results.centrality import DIFFERENCE_INDICATOR
from .compiled import plain_function

_THRESHOLD_SD = 10.0
# Neighbours add to a score's log odds in proportion to the score, and its threshold must offset that.
_THRESHOLD_SD_A_SCORE = 2.5


@dataclass(frozen=True)
class _Rate:
    """A fixed probability of inclusion, for all edges or for each; or one unknown one with a Beta prior."""

    mean: np.ndarray
    beta: tuple[float, float] | None = None

    @classmethod
    def from_beta(cls, a: float, b: float) -> "_Rate":
        return cls(np.array(a / (a + b)), (a, b))

    def variable(self, name: str) -> TensorVariable | np.ndarray:
        return self.mean if self.beta is None else pm.Beta(name, *self.beta)

    def none_of(self, count: int) -> np.ndarray:
        """The probability that so many indicators of one edge are all off."""
        if self.beta is None:
            return (1 - self.mean) ** count
        a, b = self.beta
        return np.exp(betaln(a, b + count) - betaln(a, b))

    def none_at_all(self, count: int, n_edges: int) -> float:
        if self.beta is None:
            return float(np.broadcast_to(self.none_of(count), n_edges).prod())
        return float(self.none_of(count * n_edges))


class NetworkPriors:
    """Its methods add variables to the model in context."""

    def __init__(self, given: Mapping[str, Any] | None, graph: Graph, select: bool, has_groups: bool) -> None:
        if not isinstance(given, Mapping | None):
            raise TypeError(f'`priors` must be a dict, such as {{"coupling": pm.Cauchy.dist(0, 2.5)}}, not {given!r}.')
        self._given = dict(given or {})
        names = ["coupling", "thresholds", *["inclusion"] * select]
        names += ["difference", *["difference_inclusion"] * select] * has_groups
        if unknown := [name for name in self._given if name not in names]:
            raise ValueError(f"`priors` has {some_of(unknown)}, but this model's priors are {some_of(names)}.")
        self.select = select
        self._has_groups = has_groups
        self.inclusion = self._read_rate("inclusion", _Rate(np.array(0.5)), graph)
        self.difference_inclusion = self._read_rate("difference_inclusion", _Rate.from_beta(1, 9), graph)

    def couplings(self, name: str) -> TensorVariable:
        if not self.select:
            return self._continuous("coupling", name, ("edge",))
        included = pm.Bernoulli("included", self.inclusion.variable("inclusion"), dims="edge")
        return pm.Deterministic(name, included * self._continuous("coupling", "slab", ("edge",)), dims="edge")

    def differences(self) -> TensorVariable:
        dims = ("contrast", "edge")
        if not self.select:
            return self._continuous("difference", "difference", dims)
        rate = self.difference_inclusion.variable("difference_inclusion")
        included = pm.Bernoulli(DIFFERENCE_INDICATOR, rate, dims=dims)
        return pm.Deterministic(
            "difference", included * self._continuous("difference", "difference_slab", dims), dims=dims
        )

    def thresholds(self, n_levels: int) -> TensorVariable:
        dims = ("group", "item") if self._has_groups else ("item",)
        if n_levels == 2:
            return self._continuous("thresholds", "thresholds", dims, _THRESHOLD_SD)
        sd = np.maximum(_THRESHOLD_SD, _THRESHOLD_SD_A_SCORE * np.arange(1, n_levels))
        return self._continuous("thresholds", "thresholds", (*dims, "score"), sd)

    def _continuous(self, key: str, name: str, dims: tuple[str, ...], sd: float | np.ndarray = 1.0) -> TensorVariable:
        prior = self._given.get(key)
        if prior is None:
            return pm.Normal(name, 0, sd, dims=dims)
        if callable(prior) and not isinstance(prior, type):
            return prior(name=name, dims=dims)
        if not _is_plain_distribution(prior) or not prior.dtype.startswith("float"):
            raise TypeError(
                f"`priors[{key!r}]` must be a continuous scalar distribution with fixed parameters, such as "
                "`pm.Normal.dist(0, 2)`, or a function such as `lambda name, dims: pm.Normal(name, 0, 2, dims=dims)`."
            )
        model = pm.modelcontext(None)
        return model.register_rv(change_dist_size(prior, [len(model.coords[dim]) for dim in dims]), name, dims=dims)

    def _read_rate(self, key: str, default: _Rate, graph: Graph) -> _Rate:
        prior = self._given.get(key)
        if prior is None:
            return default
        if _is_plain_distribution(prior) and isinstance(prior.owner.op, BetaRV):
            return _Rate.from_beta(*map(float, plain_function([], prior.owner.op.dist_params(prior.owner))()))
        rates = np.asarray(
            None
            if isinstance(prior, TensorVariable)
            else in_label_order(f"`priors[{key!r}]`", prior, graph.edge_labels)
        )
        if (
            rates.dtype.kind != "f"
            or rates.shape not in ((), (graph.n_edges,))
            or not ((rates > 0) & (rates < 1)).all()
        ):
            raise ValueError(
                f"`priors[{key!r}]` must be a probability between 0 and 1, one for each of the {graph.n_edges:,} "
                "edges, or a `pm.Beta.dist(a, b)`. To rule edges out, pass `graph`."
            )
        return _Rate(rates)


def _is_plain_distribution(prior: object) -> bool:
    if (
        not isinstance(prior, TensorVariable)
        or prior.ndim
        or prior.name
        or not hasattr(prior.owner and prior.owner.op, "dist_params")
    ):
        return False
    return not rvs_in_graph(list(prior.owner.op.dist_params(prior.owner)))
