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
# What a step's `method` statistic counts.
STEP_METHODS = (*CHAIN_METHODS, "site by site", "folded", "coloured", "exact", "expanded")
# A graph is thin if exact sums take at most this long a unit, as on a tree or a strip of eight spins. A call's own cost
# comes on top. Below the third number, exact draws are used even where Gibbs sweeps would mix.
_THIN_SECONDS = 1e-6
_CALL_SECONDS = 1e-4
_QUICK_SECONDS = 1e-3
# The exponential of minus this is zero.
_NEVER = 800.0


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
            state["method"] = self._choose(density, len(spins), rng)
            state["chooses"] = state["method"] != "exact"
        state["steps"] += 1
        method = state["method"]
        if method == "exact":
            spins[:] = _draw_exactly(density, len(spins), rng)
            return Outcome(density.family.exponents(density, spins), STEP_METHODS.index(method))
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
        return Outcome(totals[:, 0, 0], STEP_METHODS.index(method), *statistics)

    def _choose(self, density: Density, n_rows: int, rng: np.random.Generator) -> str:
        family = density.family
        is_thin = family.exact_seconds <= _THIN_SECONDS * family.n_units + _CALL_SECONDS
        seconds = n_rows * (family.exact_seconds + _CALL_SECONDS)
        if is_thin and seconds <= _QUICK_SECONDS:
            return "exact"
        choice = choose_chain(density, rng, self._may_temper)
        return "exact" if is_thin and not choice.is_quick else choice.method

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


def _draw_exactly(density: Density, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    family = density.family
    fields = density.fields
    if density.clamp is not None:
        fields = _with_clamps(density, n_rows)
    if fields.ndim == 1:
        return density.draw_exactly(n_rows, rng)
    rows = np.broadcast_to(fields, (n_rows, fields.shape[-1]))
    return np.concatenate([Density(family, density.couplings, own).draw_exactly(1, rng) for own in rows])


def _with_clamps(density: Density, n_rows: int) -> np.ndarray:
    """Fields that hold the clamped units against any couplings, so that one order of elimination serves every row."""
    family = density.family
    clamp = np.broadcast_to(density.clamp, (n_rows, family.n_units))  # type: ignore[arg-type]
    pull = 2 * len(family.space.codes) ** 2 * np.abs(density.couplings).sum() + _NEVER
    held: Any = family.fields_from(np.where(family.space.codes[:, None, None] == clamp, 0.0, -pull))
    is_clamped = np.repeat(clamp != 0, held[0].shape[1] // family.n_units, axis=1)
    return np.where(is_clamped, held[0], density.fields)


def _log_weights(density: Density, spins: np.ndarray) -> np.ndarray:
    breaks_clamp = density.clamp is not None and ((density.clamp != 0) & (density.clamp != spins)).any(axis=1)
    return np.where(breaks_clamp, -np.inf, density.family.exponents(density, spins))
