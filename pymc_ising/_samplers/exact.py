"""Exact, independent draws behind the interface of a sampler: a chain's every draw is a fresh one."""

from abc import abstractmethod

import numpy as np

from .._base.checks import TooLargeError
from .._base.graph import Graph
from .._exact import check_rbm_size, exact_seconds, exact_solver, rbm_draw, rbm_exact_seconds
from .._kernels.arrays import Run, Target
from .._kernels.layout import adjacency
from .._kernels.reference import record_states
from .core import Chains, Sampler
from .gauge import ferromagnetic_gauge
from .perfect import MAX_SWEEPS, PerfectSampler


class _FreshDraws(Sampler):
    """One call draws for a whole group of chains, so the draws do depend on `draws_at_once`."""

    method = "exact"
    chains_at_once = 32
    seconds: float
    algorithm: str

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        n_draws, clamp = totals.shape[1], self.target.clamp[0]
        if not n_draws:
            return
        streams = self._next_run(chains, 1, totals, states).streams
        for start in range(0, len(streams), self.chains_at_once):
            group = slice(start, start + self.chains_at_once)
            shape = (len(streams[group]), n_draws, len(clamp))
            drawn = np.array(np.broadcast_to(clamp, shape), order="C").reshape(-1, len(clamp))
            if not clamp.all():
                drawn[:, clamp == 0] = self._draw_free(len(drawn), np.random.default_rng(streams[group]))
            totals[group, :, 0] = self._exponents(drawn).reshape(shape[:2])
            totals[group, :, 1] = drawn.sum(axis=1).reshape(shape[:2])
            states[group] = drawn.reshape(shape)[:, : states.shape[1]]
            chains.spins[group] = drawn.reshape(shape)[:, -1]

    @abstractmethod
    def _draw_free(self, n_draws: int, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _exponents(self, spins: np.ndarray) -> np.ndarray: ...


class ExactSampler(_FreshDraws):
    """By exact sums over the free sites or, on a ferromagnet too large for them, by coupling from the past."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def _aim(self, target: Target) -> None:
        self.target = target
        clamp = np.zeros_like(target.clamp[0]) if target.clamp.all() else target.clamp[0]
        self._free = _given(self._graph, target.beta * target.J, target.beta * target.fields[0], clamp)
        self.seconds = 0.0 if target.clamp.all() else exact_seconds(self._free[0])
        self._back = 0

    def prepare(self, rng: np.random.Generator) -> None:
        """Settle on the algorithm, or refuse."""
        graph, J, fields = self._free
        self.algorithm = "exact sums"
        self.draws_at_once = max(1, 2**22 // self._graph.n_nodes)
        if self.seconds < 1:
            return
        refusal = None
        if (gauge := ferromagnetic_gauge(graph, J)) is not None:
            self._perfect = PerfectSampler(graph, 2**20)
            self._perfect.set_parameters(J, fields, None, gauge)
            self._back = self._perfect.pilot(MAX_SWEEPS if np.isinf(self.seconds) else 1000, rng) or 0
            refusal = self._perfect.refusal()
        if self._back:
            self.algorithm, self.chains_at_once = "coupling from the past", 1
            self.draws_at_once = max(1, min(self.draws_at_once, 2**27 // (self._back * graph.n_nodes)))
        elif np.isinf(self.seconds):
            try:
                exact_solver(graph)
            except TooLargeError as error:
                frustrated = 'Coupling from the past cannot serve frustrated couplings: use method="tempering".'
                raise TooLargeError(f"{error} {refusal or frustrated}") from None

    def _draw_free(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        graph, J, fields = self._free
        if self._back:
            return self._perfect.draw(n_draws, self._back, rng)
        return exact_solver(graph).draw(J, fields, n_draws, rng)

    def _exponents(self, spins: np.ndarray) -> np.ndarray:
        totals = np.empty((len(spins), 1, 2))
        run = Run(spins, np.empty(0, np.uint64), 0, totals, np.empty((0, 0, 0), np.int8))
        record_states(self._graph._derived(adjacency), self.target, run, 0)
        return totals[:, 0, 0]


class ExactRBMSampler(_FreshDraws):
    """In binary coding. Clamped units act on the other layer as biases, and leave a smaller machine."""

    algorithm = "exact sums"

    def _aim(self, target: Target) -> None:
        self.target = target
        W = target.J
        (a, c), (v, h) = (np.split(row[0], [len(W)]) for row in (target.fields, target.clamp))
        free = W[v == 0][:, h == 0], (a + W @ (h > 0))[v == 0], (c + (v > 0) @ W)[h == 0]
        self._free = [target.beta * part for part in free]
        self.seconds = rbm_exact_seconds(*free[0].shape)

    def prepare(self, rng: np.random.Generator) -> None:
        check_rbm_size(*self._free[0].shape)
        self.draws_at_once = max(1, 2**21 // self.target.fields.size)

    def _draw_free(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        W, a, c = self._free
        if W.size:
            return rbm_draw(W, a, c, "binary", n_draws, rng)
        return np.where(rng.logistic(size=(n_draws, len(a) + len(c))) < np.append(a, c), 1, -1)

    def _exponents(self, spins: np.ndarray) -> np.ndarray:
        W, exponents = self.target.J, np.empty(len(spins))
        for start in range(0, len(spins), 1024):
            high = (spins[start : start + 1024] > 0).astype(float)
            pairs = (high[:, : len(W)] @ W * high[:, len(W) :]).sum(axis=1)
            exponents[start : start + 1024] = pairs + high @ self.target.fields[0]
        return exponents


def _given(graph: Graph, J: np.ndarray, fields: np.ndarray, clamp: np.ndarray) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The model of the free sites, on which the clamped ones act as fields."""
    if not clamp.any():
        return graph, J, fields
    free = clamp == 0
    subgraph, kept = graph._subgraph(free)
    return subgraph, J[kept], (fields + graph._matrix(J) @ clamp)[free]
