"""The arithmetic that differs between an Ising variable and an RBM, in the coding that each one's samplers take."""

import numpy as np

from ..._base.graph import Graph
from ..._kernels.layout import adjacency
from ..._models.rbm import recode_rbm
from ..._samplers import Sampler, choose_method, choose_rbm_method, ising_sampler, rbm_sampler
from ..._samplers.moving import Parameters


class IsingKind:
    # A field of this size gives a site a log-odds of 1.
    unit = 0.5

    def __init__(self, graph: Graph, encoding: str, may_temper: bool) -> None:
        self._graph, self._encoding, self._may_temper, self.n_sites = (
            graph,
            encoding,
            may_temper,
            graph.n_nodes,
        )

    def convert(self, J: np.ndarray, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Couplings, fields by row, and what to add to each row's exponent to get the model's."""
        if self._encoding == "spin":
            return J, biases, np.zeros(1)
        return J / 4, biases / 2 + self._graph._sum_at_nodes(J) / 4, biases.sum(axis=1) / 2 + J.sum() / 4

    def levels(self, spins: np.ndarray) -> np.ndarray:
        """What the fields multiply."""
        return spins

    def spin_fields(self, parameters: Parameters) -> np.ndarray:
        return parameters.fields

    def sampler(self, method: str, n_chains: int) -> Sampler:
        return ising_sampler(self._graph, method, n_chains)

    def choose(self, parameters: Parameters, rng: np.random.Generator) -> str:
        return choose_method(self._graph, *_weakest_row(self, parameters), rng, self._may_temper)[0]

    def exponents(self, parameters: Parameters, spins: np.ndarray) -> np.ndarray:
        first, second = self._graph.edges.T
        return (spins[:, first] * spins[:, second]) @ parameters.J + (spins * parameters.fields).sum(axis=1)

    def log_odds(self, J: np.ndarray, fields: np.ndarray, spins: np.ndarray, site: int) -> float:
        graph = self._graph._derived(adjacency)
        entries = slice(graph.start[site], graph.start[site + 1])
        return 2 * (fields[site] + J[graph.edge[entries]] @ spins[graph.neighbour[entries]])


class RBMKind:
    unit = 1.0

    def __init__(self, n_visible: int, n_hidden: int, encoding: str, may_temper: bool) -> None:
        self._shape, self._encoding, self._may_temper = (n_visible, n_hidden), encoding, may_temper
        self.n_sites = n_visible + n_hidden

    def convert(self, W: np.ndarray, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._encoding == "binary":
            return W, biases, np.zeros(1)
        W, visible, hidden, shift = recode_rbm(W, np.zeros(len(W)), np.zeros(W.shape[1]), "spin", "binary")
        return W, 2 * biases + np.append(visible, hidden), shift - biases.sum(axis=1)

    def levels(self, spins: np.ndarray) -> np.ndarray:
        return spins > 0

    def spin_fields(self, parameters: Parameters) -> np.ndarray:
        return parameters.fields / 2 + np.append(parameters.J.sum(axis=1), parameters.J.sum(axis=0)) / 4

    def sampler(self, method: str, n_chains: int) -> Sampler:
        return rbm_sampler(*self._shape, method, n_chains)

    def choose(self, parameters: Parameters, rng: np.random.Generator) -> str:
        return choose_rbm_method(*_weakest_row(self, parameters), rng)[0] if self._may_temper else "gibbs"

    def exponents(self, parameters: Parameters, spins: np.ndarray) -> np.ndarray:
        visible, hidden = np.split(spins > 0, [self._shape[0]], axis=1)
        return (visible @ parameters.J * hidden).sum(axis=1) + ((spins > 0) * parameters.fields).sum(axis=1)

    def log_odds(self, W: np.ndarray, fields: np.ndarray, spins: np.ndarray, site: int) -> float:
        if site < len(W):
            return fields[site] + W[site] @ (spins[len(W) :] > 0)
        return fields[site] + (spins[: len(W)] > 0) @ W[:, site - len(W)]


Kind = IsingKind | RBMKind


def _weakest_row(kind: Kind, parameters: Parameters) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The row that fields and clamps hold least firmly, as the likeliest to mix slowly."""
    hold = np.tanh(np.abs(kind.spin_fields(parameters)))
    if parameters.clamp is not None:
        hold = np.where(parameters.clamp, 1.0, hold)
    row = int(hold.sum(axis=1).argmin())
    clamp = None if parameters.clamp is None else parameters.clamp[min(row, len(parameters.clamp) - 1)]
    return parameters.J, parameters.fields[min(row, len(parameters.fields) - 1)], clamp
