"""Samplers. A sampler holds parameters, and `Chains` hold all state, so any thread can go on with them."""

from .._base.graph import Graph
from .cluster import ClusterSampler
from .core import Chains, Sampler
from .gibbs import GibbsSampler, Lanes
from .perfect import PerfectSampler
from .tempering import TemperingSampler

__all__ = ["CHAIN_METHODS", "Chains", "PerfectSampler", "Sampler", "ising_sampler"]

CHAIN_METHODS = ("gibbs", "cluster", "tempering")


def ising_sampler(graph: Graph, method: str, n_chains: int) -> Sampler:
    if method == "tempering":
        return TemperingSampler(graph, n_chains, Lanes(graph))
    return {"gibbs": GibbsSampler, "cluster": ClusterSampler}[method](graph, n_chains)
