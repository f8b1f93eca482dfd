"""Perfect draws from a ferromagnet, by coupling from the past (Propp and Wilson 1996).

A Gibbs sweep with shared random numbers keeps the order of two states. So once chains from the highest and the lowest
state have met, chains from all states have. If they start far enough back to have met by sweep 0, the state there is an
exact draw. Going further back replays the same random numbers, which the streams give by position.
"""

import numpy as np

from .._base.checks import TooLargeError
from .._base.graph import Graph
from .._kernels.random import skip
from .core import Chains, new_streams
from .gibbs import GibbsSampler

# For one draw: in sweeps, and in sweeps × (sites + edges).
MAX_SWEEPS = 2**18
MAX_WORK = 2**35
_FIRST_SWEEPS = 8
_SITES_AT_ONCE = 2**20


class PerfectSampler:
    def __init__(self, graph: Graph, J: np.ndarray, fields: np.ndarray, gauge: np.ndarray, n_draws: int) -> None:
        """`gauge` is a state that satisfies every edge: the highest one."""
        self._limit = min(MAX_SWEEPS, MAX_WORK // (graph.n_nodes + graph.n_edges))
        self._batch = max(1, _SITES_AT_ONCE // graph.n_nodes)
        self._gibbs = GibbsSampler(graph, 2 * min(n_draws, self._batch))
        self._gibbs.set_parameters(J, fields)
        self._gauge = gauge
        # How far back to look first. It changes the cost and not the draws.
        self.sweeps = _FIRST_SWEEPS

    @property
    def work_a_draw(self) -> int:
        return self.sweeps * len(self._gauge)

    def pilot(self, max_sweeps: int, rng: np.random.Generator) -> bool:
        """Whether the extremes meet within `max_sweeps`, and well within the limit. If so, it sets `sweeps`."""
        chains = self._extremes(new_streams(1, rng))
        sweeps = 0
        while sweeps < min(max_sweeps, self._limit // 8):
            step = max(_FIRST_SWEEPS, sweeps // 2)
            self._gibbs.advance(chains, step)
            sweeps += step
            if np.array_equal(*chains.spins):
                self.sweeps = sweeps
                return True
        return False

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        streams = new_streams(n_draws, rng)
        draws = np.empty((n_draws, len(self._gauge)), np.int8)
        for start in range(0, n_draws, self._batch):
            pending = np.arange(start, min(start + self._batch, n_draws))
            back = self.sweeps + self.sweeps // 4
            while len(pending):
                if back > self._limit:
                    # Dropping or retrying this draw would favour the states that couple quickly.
                    raise self.refusal()
                chains = self._extremes(skip(streams[pending], -back))
                self._gibbs.advance(chains, back)
                highest, lowest = np.split(chains.spins, 2)
                draws[pending] = highest
                pending = pending[(highest != lowest).any(axis=1)]
                back = 2 * back
        return draws

    def refusal(self) -> TooLargeError:
        return TooLargeError(
            f"Coupling from the past would not finish within its limit of {self._limit:,} sweeps a draw on this "
            'graph: the couplings are too strong for exact draws. Use method="cluster".'
        )

    def _extremes(self, streams: np.ndarray) -> Chains:
        return Chains(np.repeat([self._gauge, -self._gauge], len(streams), axis=0), np.tile(streams, 2))
