"""Independent draws, for predictive sampling: exact where that is cheap, else one chain a draw."""

import numpy as np

from .._base.memory import check_memory
from .._families import Density
from .._samplers import Chains
from .choice import Budget, choose_draws

# The length of a draw's chain. A pilot picks the first two only where they forget their start many times sooner.
DEFAULT_SWEEPS = {"gibbs": 500, "cluster": 200, "tempering": 2000}
# Exact sums are used if they take less than this, and this much more for each draw.
_CHEAP_SECONDS = 0.02
_CHEAP_SECONDS_A_DRAW = 0.002
_CHEAPER_THAN_TEMPERING = 1.0
_UNITS_AT_ONCE = 2**20


def draw_independent(density: Density, n_draws: int, rng: np.random.Generator, sweeps: int | None = None) -> np.ndarray:
    """States of shape (n_draws, units). `sweeps` counts only if it comes to chains."""
    family = density.family
    if not (np.isfinite(density.couplings).all() and np.isfinite(density.fields).all()):
        raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
    what = f"{n_draws:,} draws of {family.n_units:,} sites"
    check_memory(2.0 * n_draws * family.n_units, what, "Ask for fewer at a time.")
    budget = Budget(_CHEAP_SECONDS + _CHEAP_SECONDS_A_DRAW * n_draws, _CHEAPER_THAN_TEMPERING, n_draws)
    method, _, perfect = choose_draws(density, budget, rng)
    if perfect:
        return perfect.draw(n_draws, rng)
    if method == "exact":
        return density.draw_exactly(n_draws, rng)
    return _ends_of_chains(density, method, n_draws, sweeps or DEFAULT_SWEEPS[method], rng)


def _ends_of_chains(density: Density, method: str, n_draws: int, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    family = density.family
    at_once = int(np.clip(_UNITS_AT_ONCE // family.n_units, 1, 256))
    sampler = family.sampler(method, min(n_draws, at_once))
    sampler.set_parameters(density.couplings, density.fields)
    draws = np.empty((n_draws, family.n_units), np.int8)
    for start in range(0, n_draws, at_once):
        chains = Chains.start(min(at_once, n_draws - start), family.n_units, rng, family.space)
        sampler.tune(chains, sweeps // 2)
        sampler.advance(chains, sweeps - sweeps // 2)
        draws[start : start + at_once] = chains.spins
    return draws
