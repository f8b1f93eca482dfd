"""Parallel tempering (Geyer 1991): each chain has a ladder of replicas, from independent sites up to the target."""

import math
from typing import Any, Protocol

import numpy as np

from .._base.graph import Graph
from .._base.memory import check_memory
from .._kernels.arrays import Target
from .._kernels.sigmoid import WIDTH
from .._kernels.tempering import Replicas, run_tempering
from .core import Chains, Sampler

MAX_RUNGS = 256
_FIRST_ADAPTATION = 16
# Keeps rungs apart along stretches where no swap was ever refused.
_LEAST_REJECTION = 1e-3


def count_rungs(n_nodes: int) -> int:
    """The spread of the energy grows as the root of the size, and so must the ladder. Rungs come 32 to a vector."""
    return min(MAX_RUNGS, WIDTH * math.ceil(1.2 * math.sqrt(n_nodes) / WIDTH))


class LaneKernel(Protocol):
    """A Gibbs kernel with one chain a vector lane, whose arrays the replicas use."""

    sites: Any
    weights: Any

    def aim(self, target: Target) -> None: ...

    def scratch(self, columns: int, /) -> Any: ...


class TemperingSampler(Sampler):
    """Warm-up moves the rungs until all swaps are refused equally often, which maximises round trips (Syed
    et al. 2022).

    Replicas remember the parameters that they last ran at. So the target's draws are right while parameters stay
    fixed or drift slowly, but this is no valid step inside a chain that also moves them.
    """

    statistics = ("swap_rate", "round_trips")

    def __init__(self, graph: Graph, n_chains: int, lanes: LaneKernel, fields_per_site: int = 1) -> None:
        self.lanes = lanes
        self.fields_per_site = fields_per_site
        self._n_rungs = count_rungs(graph.n_nodes)
        check_memory(
            2.0 * n_chains * self._n_rungs * graph.n_nodes,
            f"Tempering {n_chains:,} chains with {self._n_rungs} replicas each",
            "Use fewer chains, or another method.",
        )
        self._scratch = np.zeros((2, self._n_rungs))

    def tune(self, chains: Chains, sweeps: int) -> None:
        replicas = self._replicas(chains)
        while sweeps:
            done = int(replicas.sweeps[0])
            next_adaptation = max(_FIRST_ADAPTATION, 1 << done.bit_length())
            step = min(sweeps, next_adaptation - done)
            self.advance(chains, step)
            sweeps -= step
            if done + step == next_adaptation:
                _even_out(replicas, max(_FIRST_ADAPTATION, next_adaptation // 2))

    def _set_target(self, target: Target) -> None:
        self.lanes.aim(target)
        self.target = target

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        lanes = self.lanes
        replicas = self._replicas(chains)
        run = self._next_run(chains, sweeps, totals, states)
        run_tempering(lanes.sites, lanes.weights, self.target, run, replicas, lanes.scratch(1), self._scratch)

    def _replicas(self, chains: Chains) -> Replicas:
        if "ladder" not in chains.memory:
            (n_chains, n_sites) = chains.spins.shape
            n_rungs = self._n_rungs
            spins = np.empty((n_chains, n_rungs // WIDTH, n_sites, WIDTH), np.int8)
            spins[:] = chains.spins[:, None, :, None]
            replicas = Replicas(
                spins,
                ladder=np.tile(np.linspace(0, 1, n_rungs) ** 2, (n_chains, 1)),
                holder=np.tile(np.arange(n_rungs), (n_chains, 1)),
                journey=np.zeros((n_chains, n_rungs), np.int8),
                rejections=np.zeros((n_chains, n_rungs - 1)),
                sweeps=np.zeros(n_chains, np.int64),
            )
            chains.memory.update(replicas._asdict())
        return Replicas(*(chains.memory[name] for name in Replicas._fields))


def _even_out(replicas: Replicas, sweeps: int) -> None:
    for ladder, rejections in zip(replicas.ladder, replicas.rejections, strict=True):
        barrier = np.append(0, np.cumsum(rejections / sweeps + _LEAST_REJECTION))
        ladder[1:-1] = np.interp(np.linspace(0, barrier[-1], len(ladder))[1:-1], barrier, ladder)
        rejections[:] = 0
