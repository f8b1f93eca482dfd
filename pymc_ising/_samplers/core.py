"""The state of some chains, and what every sampler does with it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from .._base.states import SPIN, StateSpace
from .._kernels.arrays import Run, Target
from .._kernels.random import skip

_NO_TOTALS = np.empty((0, 0, 0))
_NO_STATES = np.empty((0, 0, 0), np.int8)


@dataclass
class Chains:
    """Spins (chains, sites), a random stream a chain, and whatever a sampler remembers, chain axis first."""

    spins: np.ndarray
    streams: np.ndarray
    memory: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def start(cls, n_chains: int, n_sites: int, rng: np.random.Generator, space: StateSpace = SPIN) -> "Chains":
        """Chains at random states."""
        streams = new_streams(n_chains, rng)
        return cls(space.random((n_chains, n_sites), rng), streams)

    @classmethod
    def at(cls, spins: np.ndarray, rng: np.random.Generator) -> "Chains":
        """Chains at a copy of these states."""
        return cls(np.array(spins, np.int8, order="C"), new_streams(len(spins), rng))

    def copy(self, rows: slice = slice(None)) -> "Chains":
        memory = {name: values[rows].copy() for name, values in self.memory.items()}
        return Chains(self.spins[rows].copy(), self.streams[rows].copy(), memory)


class Sampler(ABC):
    """Moves chains towards one target. Draws never depend on how sweeps or chains are split between calls.

    A sampler has scratch space, so each thread needs its own. If it `shares_sweeps`, `threads` of them
    share each sweep of one chain.
    """

    statistics: tuple[str, ...] = ()
    fields_per_site = 1
    shares_sweeps = False
    threads = 1
    # Work is best shared out in groups of this many chains; and it must come in this many draws, if that is set.
    chains_at_once = 1
    draws_at_once: int | None = None
    target: Target

    def set_parameters(
        self, J: np.ndarray, fields: np.ndarray, clamp: np.ndarray | None = None, beta: float = 1.0
    ) -> None:
        """The target is exp(beta × exponent). `fields` and `clamp` are one row, or one a chain."""
        self._set_target(new_target(self._read_couplings(J), fields, clamp, beta, self.fields_per_site))

    def advance(self, chains: Chains, sweeps: int) -> None:
        if sweeps:
            self._move(chains, sweeps, _NO_TOTALS, _NO_STATES)

    def tune(self, chains: Chains, sweeps: int) -> None:
        """Advance, and adapt whatever the method adapts. For warm-up only."""
        self.advance(chains, sweeps)

    def record(
        self,
        chains: Chains,
        draws: int,
        sweeps: int = 1,
        keep_states: bool = True,
        out: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A draw after every `sweeps` sweeps, as totals and states.

        Totals are (chains, draws, columns): the exponent without beta, the sum of spins, then `statistics`.
        States are written to the start of the flat array `out`, if there is one.
        """
        n_chains, n_sites = chains.spins.shape
        totals = np.empty((n_chains, draws, 2 + len(self.statistics)))
        shape = (n_chains, draws if keep_states else 0, n_sites)
        states = np.empty(shape, np.int8) if out is None else out[: math.prod(shape)].reshape(shape)
        if draws:
            self._move(chains, sweeps, totals, states)
        return totals, states

    def _read_couplings(self, J: np.ndarray) -> np.ndarray:
        return J

    def _set_target(self, target: Target) -> None:
        """Subclasses also work out whatever depends on it."""
        self.target = target

    @abstractmethod
    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None: ...

    def _next_run(
        self, chains: Chains, sweeps: int, totals: np.ndarray = _NO_TOTALS, states: np.ndarray = _NO_STATES
    ) -> Run:
        """The argument for a kernel, which checks no index. The chains' streams pass the sweeps it will take."""
        n_chains, n_sites = chains.spins.shape
        for rows, width in ((self.target.fields, n_sites * self.fields_per_site), (self.target.clamp, n_sites)):
            if rows.shape not in ((1, width), (n_chains, width)):
                raise ValueError(f"Parameters of shape {rows.shape} cannot serve chains of {chains.spins.shape}.")
        run = Run(chains.spins, chains.streams, int(sweeps), totals, states)
        chains.streams = skip(chains.streams, run.sweeps * max(1, totals.shape[1]))
        return run


def new_target(
    J: np.ndarray, fields: np.ndarray, clamp: np.ndarray | None = None, beta: float = 1.0, fields_per_site: int = 1
) -> Target:
    """Copies are writable and contiguous, so each kernel is compiled for one array type only."""
    fields = np.array(fields, np.float64, order="C", ndmin=2)
    if clamp is None:
        clamp = np.zeros(fields.shape[1] // fields_per_site, np.int8)
    return Target(np.array(J, np.float64), fields, np.array(clamp, np.int8, order="C", ndmin=2), float(beta))


def new_streams(n_chains: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**64, size=n_chains, dtype=np.uint64)


def same_couplings(old: Target | None, new: Target) -> bool:
    return old is not None and old.beta == new.beta and (old.J is new.J or np.array_equal(old.J, new.J))
