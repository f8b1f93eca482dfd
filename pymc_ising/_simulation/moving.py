"""Sweeps for a target that other samplers change between calls, as inside a PyMC model."""

from typing import Any, NamedTuple

import numpy as np

from .._families import Density
from .._samplers import CHAIN_METHODS, Chains
from .._samplers.core import new_streams
from .cache import SamplerCache
from .choice import choose_chain

# Warm-up steps at which "auto" looks again, since the parameters have moved since the start.
_CHOOSE_AT = (0, 64, 512)


class Outcome(NamedTuple):
    exponents: np.ndarray
    method: int
    swap_rate: float = np.nan
    round_trips: float = 0.0


class MovingSampler:
    """Each step leaves the distribution at that step's parameters unchanged, once warm-up is over.

    Tempered replicas would lag behind moving parameters. So the ladder runs on its own, at the parameters where warm-up
    ended, and its top replica trades places with the real state by a Metropolis test.

    A chain's whole history is in the dictionary `state`, which starts empty or names a method to keep.
    """

    def __init__(self, method: str, may_temper: bool) -> None:
        self._method = method
        self._may_temper = may_temper
        self._samplers = SamplerCache()

    def step(
        self,
        state: dict[str, Any],
        spins: np.ndarray,
        density: Density,
        sweeps: int,
        tuning: bool,
        rng: np.random.Generator,
    ) -> Outcome:
        """Move `spins` in place."""
        if "chains" not in state:
            state.update(steps=0, chooses=state.setdefault("method", self._method) == "auto")
            state["chains"] = {"streams": new_streams(len(spins), rng), "memory": {}}
        if state["chooses"] and state["steps"] in _CHOOSE_AT and (tuning or not state["steps"]):
            state["method"] = choose_chain(density, rng, self._may_temper).method
        state["steps"] += 1
        method = state["method"]
        chains = Chains(spins, **state["chains"])
        sampler = self._samplers.get("gibbs" if method == "tempering" else method, len(spins), density)
        statistics: tuple[float, ...] = ()
        if method != "gibbs" and density.family.n_latent:
            # A value comes without its latent units, and only a Gibbs sweep starts by drawing them.
            self._samplers.get("gibbs", len(spins), density).advance(chains, 1)
        if method == "tempering":
            statistics = self._trade(state, spins, density, sweeps, tuning, rng)
            sweeps = 1
        elif method == "cluster" and tuning:
            sampler.tune(chains, sweeps)
            sweeps = 1
        totals, _ = sampler.record(chains, 1, sweeps, keep_states=False)
        state["chains"]["streams"] = chains.streams
        return Outcome(totals[:, 0, 0], CHAIN_METHODS.index(method), *statistics)

    def _trade(
        self,
        state: dict[str, Any],
        spins: np.ndarray,
        density: Density,
        sweeps: int,
        tuning: bool,
        rng: np.random.Generator,
    ) -> tuple[float, float]:
        if "ladder" not in state:
            state["ladder"] = vars(Chains(spins.copy(), new_streams(len(spins), rng)))
        if tuning or "frozen" not in state:
            state["frozen"] = density
        ladder = Chains(**state["ladder"])
        frozen = state["frozen"]
        sampler = self._samplers.get("tempering", len(spins), frozen)
        if tuning:
            sampler.tune(ladder, sweeps)
            statistics = (np.nan, 0.0)
        else:
            totals, _ = sampler.record(ladder, 1, sweeps, keep_states=False)
            statistics = (totals[..., 2].mean(), totals[..., 3].mean())
        state["ladder"] = vars(ladder)
        offered = ladder.spins
        accept = np.ones(len(spins), bool)
        if frozen is not density:
            now, then = (_log_weights(p, offered) - _log_weights(p, spins) for p in (density, frozen))
            accept = -rng.exponential(size=len(spins)) < now - then
        spins[accept], offered[accept] = offered[accept], spins[accept]
        return statistics


def _log_weights(density: Density, spins: np.ndarray) -> np.ndarray:
    breaks_clamp = density.clamp is not None and ((density.clamp != 0) & (density.clamp != spins)).any(axis=1)
    return np.where(breaks_clamp, -np.inf, density.family.exponents(density, spins))
