"""The samplers by name, and the pilot runs that choose among them.

A pilot has its own chains and random streams, so the choice cannot bias the draws that follow.
"""

from collections.abc import Callable

import numpy as np

from .._base.graph import Graph
from .._models.rbm import bipartite_graph
from .cluster import ClusterSampler
from .core import Chains, Sampler
from .gauge import ferromagnetic_gauge
from .gibbs import GibbsSampler
from .rbm import RBMSampler, RecodedRBMSampler
from .tempering import TemperingSampler, count_rungs

_SAMPLERS: dict[str, Callable[[Graph, int], Sampler]] = {
    "gibbs": GibbsSampler,
    "cluster": ClusterSampler,
    "tempering": TemperingSampler,
}
CHAIN_METHODS = tuple(_SAMPLERS)

UNRESOLVED = "Gibbs sweeps mixed slowly in a pilot run, but the model is too large to temper unasked"

_PILOT_WARM_UP, _PILOT_LOOKS, _PILOT_SPACING = 64, 32, 4
# The share of the sites' variance that may lie between chains. This one means about 13 sweeps an independent draw.
_BETWEEN_CHAINS = 0.1
# Tempering is chosen unasked only up to this many sites, and this many neighbours read in a sweep of the ladder.
_TEMPERING_NODES, _TEMPERING_WORK = 20_000, 2**27


def ising_sampler(graph: Graph, method: str, n_chains: int) -> Sampler:
    """`n_chains` counts the whole run's chains, however many this sampler is given."""
    return _SAMPLERS[method](graph, n_chains)


def rbm_sampler(n_visible: int, n_hidden: int, method: str, n_chains: int) -> Sampler:
    if method == "gibbs":
        return RBMSampler(n_visible, n_hidden)
    return RecodedRBMSampler(ising_sampler(bipartite_graph(n_visible, n_hidden), method, n_chains))


def choose_method(
    graph: Graph,
    J: np.ndarray,
    fields: np.ndarray,
    clamp: np.ndarray | None,
    rng: np.random.Generator,
    may_temper: bool = True,
) -> tuple[str, str]:
    """The cheapest method that mixes, and the reason."""
    # Dobrushin's condition: no site's neighbours, taken together, can sway it fully.
    if graph._sum_at_nodes(np.tanh(np.abs(J))).max() < 0.8:
        return "gibbs", "the couplings are weak enough for Gibbs sweeps to mix quickly"
    n_chains = _pilot_chains(graph.n_nodes, graph.n_edges)

    def mixes(method: str) -> bool:
        sampler = ising_sampler(graph, method, n_chains)
        sampler.set_parameters(J, fields, clamp)
        return _mixes(sampler, n_chains, rng)

    if mixes("gibbs"):
        return "gibbs", "Gibbs sweeps mixed quickly in a pilot run"
    can_temper = may_temper and _can_temper(graph.n_nodes, graph.n_edges)
    gauge = ferromagnetic_gauge(graph, J, clamp)
    if gauge is not None and (not can_temper or _pull_one_way(gauge, fields, clamp)):
        return "cluster", "Gibbs sweeps mixed slowly in a pilot run, and the couplings are not frustrated"
    if not can_temper:
        return (
            "gibbs",
            UNRESOLVED,
        )
    if mixes("cluster"):
        return "cluster", "cluster moves mixed quickly in a pilot run, and Gibbs sweeps did not"
    return "tempering", "neither Gibbs sweeps nor cluster moves mixed quickly in a pilot run"


def choose_rbm_method(
    W: np.ndarray, fields: np.ndarray, clamp: np.ndarray | None, rng: np.random.Generator
) -> tuple[str, str]:
    """`choose_method` for an RBM in binary coding."""
    n_chains = _pilot_chains(len(fields), W.size // 8)
    sampler = RBMSampler(*W.shape)
    sampler.set_parameters(W, fields, clamp)
    if _mixes(sampler, n_chains, rng):
        return "gibbs", "block Gibbs sweeps mixed quickly in a pilot run"
    if _can_temper(len(fields), W.size):
        return "tempering", "block Gibbs sweeps mixed slowly in a pilot run"
    return (
        "gibbs",
        UNRESOLVED,
    )


def _pilot_chains(n_nodes: int, n_edges: int) -> int:
    return 32 if n_nodes + n_edges <= 2**13 else 8 if n_nodes + n_edges <= 2**18 else 4


def _can_temper(n_nodes: int, n_edges: int) -> bool:
    return n_nodes <= _TEMPERING_NODES and count_rungs(n_nodes) * 2 * n_edges <= _TEMPERING_WORK


def _pull_one_way(gauge: np.ndarray, fields: np.ndarray, clamp: np.ndarray | None) -> bool:
    """Whether no field or clamp opposes another: the case in which cluster moves are known to mix."""
    pulls = gauge * (fields if clamp is None else np.where(clamp, clamp, fields))
    return bool(pulls.min() >= 0 or pulls.max() <= 0) and (clamp is None or not clamp.any() or gauge.min() > 0)


def _mixes(sampler: Sampler, n_chains: int, rng: np.random.Generator) -> bool:
    """Whether chains from scattered starts soon agree on every site's mean."""
    chains = Chains.start(n_chains, sampler.target.fields.shape[1], rng)
    chains.spins[0], chains.spins[1] = 1, -1
    sampler.advance(chains, _PILOT_WARM_UP)
    sums = np.zeros_like(chains.spins)
    for _ in range(_PILOT_LOOKS):
        sampler.advance(chains, _PILOT_SPACING)
        sums += chains.spins
    if ((sums.max(axis=0) == _PILOT_LOOKS) & (sums.min(axis=0) == -_PILOT_LOOKS)).any():
        return False
    means = sums / np.float32(_PILOT_LOOKS)
    return bool(means.var(axis=0, ddof=1).sum() <= _BETWEEN_CHAINS * (1 - means.mean(axis=0) ** 2).sum())
