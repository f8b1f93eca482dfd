"""Exact, independent draws behind the interface of a sampler: a chain's every draw is a fresh one."""

import math

import numpy as np

from .._base.checks import TooLargeError
from .._families import Density
from .._samplers import Chains, PerfectSampler, Sampler
from .._samplers.perfect import MAX_SWEEPS
from .choice import CHEAP_COUPLING

_QUICK_SECONDS = 1.0


class ExactSampler(Sampler):
    """By exact sums over the free units or, where those are slow, by coupling from the past.

    One call draws for a whole group of chains, so the draws do depend on `draws_at_once`.
    """

    chains_at_once = 32

    def __init__(self, density: Density, beta: float, rng: np.random.Generator) -> None:
        n_units = density.family.n_units
        self._density = density
        self.fields_per_site = density.fields.size // n_units
        self.set_parameters(density.couplings, density.fields, density.clamp, beta)
        self._clamp = self.target.clamp[0]
        self._free = None if self._clamp.all() else density.tempered(beta).given(self._clamp)
        self._perfect = self._free and _perfect_sampler(self._free, rng)
        self.algorithm = "coupling from the past" if self._perfect else "exact sums"
        self.draws_at_once = max(1, 2**22 // n_units)
        if self._perfect:
            self.chains_at_once = 1
            self.draws_at_once = max(1, min(self.draws_at_once, 2**27 // self._perfect.work_a_draw))

    def _move(self, chains: Chains, sweeps: int, totals: np.ndarray, states: np.ndarray) -> None:
        if not (n_draws := totals.shape[1]):
            return
        family = self._density.family
        streams = self._next_run(chains, 1, totals, states).streams
        for start in range(0, len(streams), self.chains_at_once):
            group = slice(start, start + self.chains_at_once)
            shape = (len(streams[group]), n_draws, family.n_units)
            drawn = self._draw(math.prod(shape[:2]), np.random.default_rng(streams[group]))
            totals[group, :, 0] = family.exponents(self._density, drawn).reshape(shape[:2])
            totals[group, :, 1] = family.order_totals(drawn).reshape(shape[:2])
            states[group] = drawn.reshape(shape)[:, : states.shape[1]]
            chains.spins[group] = drawn.reshape(shape)[:, -1]

    def _draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        drawn = np.tile(self._clamp, (n_draws, 1))
        if self._free:
            draw = self._perfect.draw if self._perfect else self._free.draw_exactly
            drawn[:, self._clamp == 0] = draw(n_draws, rng)
        return drawn


def _perfect_sampler(density: Density, rng: np.random.Generator) -> PerfectSampler | None:
    """None where exact sums are the better way. Raises `TooLargeError` if there is no way."""
    family = density.family
    if family.exact_seconds < _QUICK_SECONDS:
        return None
    perfect = family.perfect_sampler(density, 2**20)
    if perfect and perfect.pilot(CHEAP_COUPLING if family.is_tractable else MAX_SWEEPS, rng):
        return perfect
    try:
        _ = density.solver
    except TooLargeError as error:
        others = 'Coupling from the past serves only Ising models that are not frustrated: use method="tempering".'
        raise TooLargeError(f"{error} {perfect.refusal() if perfect else others}") from None
    return None
