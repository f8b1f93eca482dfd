"""A batch of states whose members may have different parameters."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.special import expit

from .._base.arrays import distinct_rows, members_by
from .._families import Density, Family, LatentUnits
from .._samplers import Chains
from .cache import SamplerCache
from .choice import choose_chain
from .independent import DEFAULT_SWEEPS, draw_table, say_if_long
from .phases import pilot_phases

Members = slice | np.ndarray


@dataclass(frozen=True)
class Batch:
    """Rows of flat couplings and of flat fields, in the user's coding, and which row each member takes."""

    family: Family
    couplings: np.ndarray
    coupling_row: np.ndarray
    fields: np.ndarray
    field_row: np.ndarray

    @classmethod
    def from_flat(
        cls, family: Family, shape: Sequence[int], blocks: Sequence[np.ndarray], lookups: Sequence[np.ndarray]
    ) -> "Batch":
        """From flat couplings and flat fields, whose leading axes broadcast to the batch's `shape`.

        A lookup that is no scalar indexes its block's first axis before that.
        """
        parts = []
        for block, lookup in zip(blocks, lookups, strict=True):
            numbers = np.arange(math.prod(block.shape[:-1])).reshape(block.shape[:-1])
            row = np.full(shape, numbers[lookup] if lookup.ndim else numbers).ravel()
            parts += [np.asarray(block, float).reshape(numbers.size, block.shape[-1]), row]
        return cls(family, *parts)

    @classmethod
    def from_blocks(
        cls, family: Family, shape: Sequence[int], blocks: Sequence[np.ndarray], lookups: Sequence[np.ndarray]
    ) -> "Batch":
        """The same from the family's own blocks, in which an axis of length 1 may stand for a longer one."""
        shapes = family.block_shapes
        return cls.from_flat(family, shape, [_join(blocks[:1], shapes[:1]), _join(blocks[1:], shapes[1:])], lookups)

    def __len__(self) -> int:
        return len(self.field_row)

    def of(self, members: Members) -> "Batch":
        return replace(self, coupling_row=self.coupling_row[members], field_row=self.field_row[members])

    def merged(self) -> "Batch":
        """The same, with no two equal rows."""
        couplings, by_coupling = distinct_rows(self.couplings)
        fields, by_field = distinct_rows(self.fields)
        coupling_part = self.couplings[couplings], by_coupling[self.coupling_row]
        return Batch(self.family, *coupling_part, self.fields[fields], by_field[self.field_row])

    @property
    def kinds(self) -> np.ndarray:
        """A number for each member, the same where they take the same rows."""
        return self.coupling_row * len(self.fields) + self.field_row

    def by_couplings(self) -> Iterator[tuple[int, Members]]:
        """Each row of couplings that is in use, with its members."""
        if len(self.couplings) == 1:
            yield 0, slice(None)
            return
        for row in np.unique(self.coupling_row):
            yield row, np.flatnonzero(self.coupling_row == row)

    def density_of(self, member: int) -> Density:
        return self.family.density(self.couplings[self.coupling_row[member]], self.fields[self.field_row[member]])

    def __sub__(self, other: "Batch") -> "Batch":
        return replace(self, couplings=self.couplings - other.couplings, fields=self.fields - other.fields)

    def complete(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Values with any latent units drawn, which makes their exponent linear in the parameters."""
        family = self.family
        if states.shape[1] == family.n_units:
            return states
        assert isinstance(family, LatentUnits)
        inputs = self.fields[self.field_row, -family.n_latent :]
        for row, members in self.by_couplings():
            inputs[members] += family.latent_fields(states[members], self.couplings[row])
        is_high = rng.random(inputs.shape) < expit(np.ptp(family.space.values) * inputs)
        return np.hstack([states, family.space.codes[is_high.view(np.int8)]])

    def statistics(self, states: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the members' weighted exponents in every coupling, and in each member's own fields."""
        couplings = np.zeros(self.couplings.shape)
        if len(couplings) == 1:
            couplings[0], by_member = self.family.statistics(states, weights)
        else:
            by_member = np.empty((len(states), self.family.n_fields))
            for row, members in self.by_couplings():
                own_weights = None if weights is None else weights[members]
                couplings[row], by_member[members] = self.family.statistics(states[members], own_weights)
        return couplings, by_member

    def totals(self, states: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """The same gradient in every coupling and field, flat and in that order."""
        if len(self.couplings) == len(self.fields) == 1 and weights is None:
            return np.concatenate(self.family.totals(states), axis=None, dtype=float)
        couplings, by_member = self.statistics(states, weights)
        if len(self.fields) == 1:
            fields = np.ones(len(states), by_member.dtype) @ by_member
        else:
            entries = np.ones(len(states)), (self.field_row, np.arange(len(states)))
            fields = scipy.sparse.csr_array(entries, (len(self.fields), len(states))) @ by_member
        return np.concatenate([couplings.ravel(), fields.ravel()])

    def exponent(self, states: np.ndarray) -> float:
        """The sum over the members."""
        return float(self.totals(states) @ np.concatenate([self.couplings.ravel(), self.fields.ravel()]))

    def advance(
        self, states: np.ndarray, samplers: SamplerCache, method: str, sweeps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Where each member's chain ends."""
        ends = np.empty_like(states)
        for row, members in self.by_couplings():
            chains = Chains.at(states[members], rng)
            rows = self.field_row[members]
            fields = self.fields[rows[:1] if len(self.fields) == 1 or (rows == rows[0]).all() else rows]
            samplers.get(method, len(rows), self.family.density(self.couplings[row], fields)).advance(chains, sweeps)
            ends[members] = chains.spins
        return ends

    def draw_exactly(self, rng: np.random.Generator) -> np.ndarray:
        return self._draw_by_kind(lambda density, count: density.draw_exactly(count, rng))

    def _draw_by_kind(self, draw: Callable[[Density, int], np.ndarray]) -> np.ndarray:
        states = np.empty((len(self), self.family.n_units), np.int8)
        for members in members_by(self.kinds):
            states[members] = draw(self.density_of(members[0]), len(members))
        return states

    def draw_by_chains(self, samplers: SamplerCache, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
        """The ends of chains from random starts. Members that may keep such a start's phase get their own pilots."""
        method = self.choose_method(rng)
        if pilot_phases(self.density_of(0), method, np.random.default_rng(0), None, DEFAULT_SWEEPS[method] // 2)[1]:
            return self._draw_by_kind(lambda density, count: draw_table(density, count, rng, sweeps))
        start = Chains.start(len(self), self.family.n_units, rng, self.family.space).spins
        sweeps = sweeps or DEFAULT_SWEEPS[method]
        say_if_long(self.family, method, len(self) * sweeps)
        return self.advance(start, samplers, method, sweeps, rng)

    def choose_method(self, rng: np.random.Generator) -> str:
        """The cheapest chain that mixes for the first member."""
        return choose_chain(self.density_of(0), rng).method


def _join(blocks: Sequence[np.ndarray], shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    batch = np.broadcast_shapes(*(b.shape[: b.ndim - len(s)] for b, s in zip(blocks, shapes, strict=True)))
    flat = [
        np.full((*batch, *shape), block, float).reshape(*batch, math.prod(shape))
        for block, shape in zip(blocks, shapes, strict=True)
    ]
    return np.concatenate(flat, axis=-1) if len(flat) > 1 else flat[0]
