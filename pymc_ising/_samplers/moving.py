"""Sweeps for a target that other samplers change between calls, as inside a PyMC model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .choice import CHAIN_METHODS
from .core import Chains, Sampler, new_streams

# Warm-up steps at which "auto" looks again, since the parameters have moved since the start.
_CHOOSE_AT = (0, 64, 512)


class Parameters(NamedTuple):
    """As a sampler takes them."""

    J: np.ndarray
    fields: np.ndarray
    clamp: np.ndarray | None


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

    def __init__(
        self,
        method: str,
        build: Callable[[str, int], Sampler],
        choose: Callable[[Parameters, np.random.Generator], str],
        exponents: Callable[[Parameters, np.ndarray], np.ndarray],
        lacks_hidden_units: bool,
    ) -> None:
        """An RBM's state may come without its hidden units. Only a Gibbs sweep starts by drawing them."""
        self._lacks_hidden_units = lacks_hidden_units
        self._method, self._build, self._choose, self._exponents = method, build, choose, exponents
        self._samplers: dict[tuple[str, int], tuple[Sampler, Parameters | None]] = {}

    def step(
        self,
        state: dict[str, Any],
        spins: np.ndarray,
        parameters: Parameters,
        sweeps: int,
        tuning: bool,
        rng: np.random.Generator,
    ) -> Outcome:
        """Move `spins` in place."""
        if "chains" not in state:
            state.update(steps=0, chooses=state.setdefault("method", self._method) == "auto")
            state["chains"] = {"streams": new_streams(len(spins), rng), "memory": {}}
        if state["chooses"] and state["steps"] in _CHOOSE_AT and (tuning or not state["steps"]):
            state["method"] = self._choose(parameters, rng)
        state["steps"] += 1
        method, chains = state["method"], Chains(spins, **state["chains"])
        sampler = self._aimed("gibbs" if method == "tempering" else method, len(spins), parameters)
        statistics: tuple[float, ...] = ()
        if method != "gibbs" and self._lacks_hidden_units:
            self._aimed("gibbs", len(spins), parameters).advance(chains, 1)
        if method == "tempering":
            statistics, sweeps = self._trade(state, spins, parameters, sweeps, tuning, rng), 1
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
        parameters: Parameters,
        sweeps: int,
        tuning: bool,
        rng: np.random.Generator,
    ) -> tuple[float, float]:
        if "ladder" not in state:
            state["ladder"] = vars(Chains(spins.copy(), new_streams(len(spins), rng)))
        if tuning or "frozen" not in state:
            state["frozen"] = parameters
        ladder, frozen = Chains(**state["ladder"]), state["frozen"]
        sampler = self._aimed("tempering", len(spins), frozen)
        if tuning:
            sampler.tune(ladder, sweeps)
            statistics = (np.nan, 0.0)
        else:
            totals, _ = sampler.record(ladder, 1, sweeps, keep_states=False)
            statistics = (totals[..., 2].mean(), totals[..., 3].mean())
        state["ladder"], offered = vars(ladder), ladder.spins
        accept = np.ones(len(spins), bool)
        if frozen is not parameters:
            now, then = (self._log_weights(p, offered) - self._log_weights(p, spins) for p in (parameters, frozen))
            accept = -rng.exponential(size=len(spins)) < now - then
        spins[accept], offered[accept] = offered[accept], spins[accept]
        return statistics

    def _log_weights(self, parameters: Parameters, spins: np.ndarray) -> np.ndarray:
        breaks_clamp = parameters.clamp is not None and (parameters.clamp * spins < 0).any(axis=1)
        return np.where(breaks_clamp, -np.inf, self._exponents(parameters, spins))

    def _aimed(self, method: str, n_chains: int, parameters: Parameters) -> Sampler:
        """Parameters that are the same object as last time are taken to be unchanged."""
        # Kernels care only whether there are few chains or many.
        n_chains = 1 << (n_chains.bit_length() - 1)
        sampler, last = self._samplers.get((method, n_chains)) or (self._build(method, n_chains), None)
        if last is not parameters:
            sampler.set_parameters(*parameters)
        self._samplers[method, n_chains] = sampler, parameters
        return sampler
