"""Numerical work on a batch of states whose members may have different parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import expit

from .._base.coding import LOW, from_spins
from .._exact import exact_solver, rbm_draw
from .._models.ising import spin_parameters
from .._models.rbm import recode_rbm
from .._samplers import Chains, Sampler, choose_method, choose_rbm_method, ising_sampler, rbm_sampler
from .._samplers.core import new_streams
from .._samplers.independent import DEFAULT_SWEEPS
from .._symbolic.family import Family, IsingFamily, RBMFamily, distinct_rows


@dataclass(frozen=True)
class Parameters:
    """Rows of couplings (J, or a flat W) and of fields (b, or both biases), and which row each member takes."""

    couplings: np.ndarray
    coupling_row: np.ndarray
    fields: np.ndarray
    field_row: np.ndarray

    def of(self, members: np.ndarray) -> "Parameters":
        return replace(self, coupling_row=self.coupling_row[members], field_row=self.field_row[members])

    def merged(self) -> "Parameters":
        """The same, with no two equal rows."""
        (couplings, by_coupling), (fields, by_field) = (
            distinct_rows(self.couplings),
            distinct_rows(self.fields),
        )
        return Parameters(
            self.couplings[couplings],
            by_coupling[self.coupling_row],
            self.fields[fields],
            by_field[self.field_row],
        )

    def by_couplings(self) -> Iterator[tuple[int, Any]]:
        """Each row of couplings that is in use, with its members."""
        if len(self.couplings) == 1:
            yield 0, slice(None)
            return
        for row in np.unique(self.coupling_row):
            yield row, np.flatnonzero(self.coupling_row == row)

    def fields_of(self, members: Any) -> np.ndarray:
        """One row if the members share it, else one row each."""
        rows = self.field_row[members]
        return self.fields[rows[:1] if (rows == rows[0]).all() else rows]

    def __sub__(self, other: "Parameters") -> "Parameters":
        return replace(self, couplings=self.couplings - other.couplings, fields=self.fields - other.fields)


class Machine:
    """A family seen as int8 spins on all its sites, an RBM's hidden units included."""

    def __init__(self, family: Family) -> None:
        self.family: Any = family
        self.n_couplings, self.n_sites = family.block_sizes[0], sum(family.block_sizes[1:])
        self.is_dense = self.n_sites**2 <= 40 * self.n_couplings
        self._samplers: dict[tuple[str, int], Sampler] = {}

    @property
    def sweep_seconds(self) -> float:
        """About how long a Gibbs sweep of one chain takes."""
        return 2e-9 * self.n_sites + 1e-10 * self.n_couplings

    def complete(self, spins: np.ndarray, parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
        """Values with any hidden layer drawn, which makes their exponent linear in the parameters."""
        if spins.shape[1] == self.n_sites:
            return spins
        visible, n_visible = self._values(spins), spins.shape[1]
        inputs = parameters.fields[parameters.field_row, n_visible:]
        for row, members in parameters.by_couplings():
            inputs[members] += visible[members] @ parameters.couplings[row].reshape(n_visible, -1)
        is_high = rng.random(inputs.shape) < expit((1 - LOW[self.family.encoding]) * inputs)
        return np.hstack([spins, np.where(is_high, np.int8(1), np.int8(-1))])

    def totals(self, spins: np.ndarray, parameters: Parameters, weights: np.ndarray | None = None) -> np.ndarray:
        """The gradient of the members' weighted exponents in every coupling and field, flat and in that order."""
        x = self._values(spins)
        weighted = x if weights is None else x * weights[:, None].astype(x.dtype)
        couplings = np.zeros(parameters.couplings.shape)
        for row, members in parameters.by_couplings():
            couplings[row] = self._product_totals(weighted[members], x[members])
        if len(parameters.fields) == 1:
            fields = np.ones(len(x), x.dtype) @ weighted
        else:
            places = (parameters.field_row, np.arange(len(x)))
            fields = scipy.sparse.csr_array((np.ones(len(x)), places), (len(parameters.fields), len(x))) @ weighted
        return np.concatenate([couplings.ravel(), fields.ravel()])

    def exponent(self, spins: np.ndarray, parameters: Parameters) -> float:
        """The sum over the members."""
        flat = np.concatenate([parameters.couplings.ravel(), parameters.fields.ravel()])
        return float(self.totals(spins, parameters) @ flat)

    def statistics(self, spins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As int8, with one column a member: what multiplies each coupling, and each field."""
        x = np.ascontiguousarray(from_spins(spins, self.family.encoding).T)
        if isinstance(self.family, RBMFamily):
            visible, hidden = np.split(x, [self.family.n_visible])
            return (visible[:, None] * hidden).reshape(self.n_couplings, -1), x
        first, second = self.family.graph.edges.T
        return x[first] * x[second], x

    def advance(
        self, spins: np.ndarray, parameters: Parameters, method: str, sweeps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Where each member's chain ends."""
        ends = np.empty_like(spins)
        for row, members in parameters.by_couplings():
            start = np.array(spins[members], order="C")
            chains = Chains(start, new_streams(len(start), rng))
            sampler = self._sampler(method, len(start))
            sampler.set_parameters(*self._for_samplers(parameters.couplings[row], parameters.fields_of(members)))
            sampler.advance(chains, sweeps)
            ends[members] = chains.spins
        return ends

    def draw_exactly(self, parameters: Parameters, rng: np.random.Generator) -> np.ndarray:
        spins = np.empty((len(parameters.field_row), self.n_sites), np.int8)
        pairs = parameters.coupling_row * len(parameters.fields) + parameters.field_row
        for pair in np.unique(pairs):
            members, (row, field_row) = np.flatnonzero(pairs == pair), divmod(pair, len(parameters.fields))
            J, [fields] = self._for_samplers(parameters.couplings[row], parameters.fields[[field_row]])
            if isinstance(self.family, IsingFamily):
                spins[members] = exact_solver(self.family.graph).draw(J, fields, len(members), rng)
            else:
                spins[members] = rbm_draw(J, fields[: len(J)], fields[len(J) :], "binary", len(members), rng)
        return spins

    def draw_by_chains(self, parameters: Parameters, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
        """The ends of chains from random starts."""
        method = self.choose_method(parameters, rng)
        start = Chains.start(len(parameters.field_row), self.n_sites, rng).spins
        return self.advance(start, parameters, method, sweeps or DEFAULT_SWEEPS[method], rng)

    def choose_method(self, parameters: Parameters, rng: np.random.Generator) -> str:
        """The cheapest sampler that mixes for the first member."""
        J, [fields] = self._for_samplers(
            parameters.couplings[parameters.coupling_row[0]], parameters.fields[parameters.field_row[:1]]
        )
        if isinstance(self.family, IsingFamily):
            return choose_method(self.family.graph, J, fields, None, rng)[0]
        return choose_rbm_method(J, fields, None, rng)[0]

    def _values(self, spins: np.ndarray) -> np.ndarray:
        # Single precision counts exactly up to 2^24.
        return from_spins(spins, self.family.encoding, np.float32 if len(spins) < 2**20 else np.float64)

    def _product_totals(self, weighted: np.ndarray, x: np.ndarray) -> np.ndarray:
        if isinstance(self.family, RBMFamily):
            return (weighted[:, : self.family.n_visible].T @ x[:, self.family.n_visible :]).ravel()
        first, second = self.family.graph.edges.T
        if self.is_dense and len(x) > 1:
            return (weighted.T @ x)[first, second]
        return np.einsum("re,re->e", weighted.take(first, axis=1), x.take(second, axis=1))

    def _for_samplers(self, couplings: np.ndarray, fields: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Samplers take an Ising model in spin coding, and an RBM in binary."""
        family, zeros = self.family, np.zeros(self.n_sites)
        if isinstance(family, IsingFamily):
            J, shift, _ = spin_parameters(family.graph, couplings, zeros, family.encoding)
            return J, fields * (1 if family.encoding == "spin" else 0.5) + shift
        W = couplings.reshape(family.n_visible, family.n_hidden)
        W, a, c, _ = recode_rbm(W, zeros[: len(W)], zeros[len(W) :], family.encoding, "binary")
        return W, fields * (1 if family.encoding == "binary" else 2) + np.append(a, c)

    def _sampler(self, method: str, n_chains: int) -> Sampler:
        # Only the order of magnitude of the count bears on the kernel.
        key = (method, 1 << n_chains.bit_length() - 1)
        if key not in self._samplers:
            if isinstance(self.family, IsingFamily):
                self._samplers[key] = ising_sampler(self.family.graph, *key)
            else:
                self._samplers[key] = rbm_sampler(self.family.n_visible, self.family.n_hidden, *key)
        return self._samplers[key]

    def __getstate__(self) -> dict[str, Any]:
        # Pickling would lose the alignment of the samplers' arrays.
        return {**self.__dict__, "_samplers": {}}
