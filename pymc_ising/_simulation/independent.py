"""Draws with no chain to continue: exact where that is cheap, else from chains that start at random or in a phase."""

import logging
import math

import numpy as np

from .._base.memory import check_memory
from .._families import Density, Family
from .._samplers import Chains
from .._samplers.tempering import count_rungs
from .choice import Budget, Choice, choose_draws

_log = logging.getLogger("pymc.ising")

# The length of a draw's chain. A pilot picks the first two only where they forget their start many times sooner.
DEFAULT_SWEEPS = {"gibbs": 500, "cluster": 200, "tempering": 2000}
# Exact sums are used if they take less than this, and this much more for each draw.
_CHEAP_SECONDS = 0.02
_CHEAP_SECONDS_A_DRAW = 0.002
_CHEAPER_THAN_TEMPERING = 1.0
_UNITS_AT_ONCE = 2**20
# A table's rows share this many ladders, and a ladder's rows lie this many round trips apart.
_LADDERS = 4
_ROUND_TRIPS_APART = 2
# For the expected time: a usual spacing of those rows, and the cost of other sweeps beside one of Gibbs.
_USUAL_SPACING = 100
_CLUSTER_COST = 40
_RUNG_COST = 3
_DEFAULT_TABLES = 500
_LONG_SECONDS = 60


def draw_independent(density: Density, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """States of shape (n_draws, units), each exact or the end of its own chain."""
    _check(density, n_draws)
    return _draw(density, choose_draws(density, _budget(n_draws, False), rng), n_draws, None, rng)


def draw_table(
    density: Density, n_rows: int, rng: np.random.Generator, sweeps: int | None = None, n_tables: float = 1
) -> np.ndarray:
    """The same for predictive sampling, which asks again and again, each time for the work of `n_tables` such tables.

    Tempered rows share a few ladders, and so are only nearly independent, unless `sweeps` sets a chain's length.
    """
    _check(density, n_rows)
    shares_ladders = sweeps is None and n_rows > _LADDERS
    choice = _remembered_choice(density, _budget(n_rows, shares_ladders))
    if choice.method == "tempering" and shares_ladders and not choice.phases:
        total = _LADDERS * DEFAULT_SWEEPS["tempering"] + n_rows * _USUAL_SPACING
        say_if_long(density.family, "tempering", n_tables * total)
        return _along_ladders(density, choice, n_rows, rng)
    if choice.method in DEFAULT_SWEEPS:
        say_if_long(density.family, choice.method, n_tables * n_rows * (sweeps or _default_sweeps(choice)))
    return _draw(density, choice, n_rows, sweeps, rng)


def say_if_long(family: Family, method: str, sweeps: float) -> None:
    """Once for a variable, given the sweeps of all the chains behind one draw of it."""
    cost = {"gibbs": 1, "cluster": _CLUSTER_COST, "tempering": _RUNG_COST * count_rungs(family.n_units)}[method]
    seconds = cost * sweeps * family.sweep_seconds
    if _DEFAULT_TABLES * seconds > _LONG_SECONDS and not family.memo.get("said_long"):
        family.memo["said_long"] = True
        _log.info(
            f"One draw of {family} takes about {seconds:.2g} s by {method} chains, so {_DEFAULT_TABLES} take about "
            f"{_DEFAULT_TABLES * seconds / 60:,.0f} min. To wait less, ask for fewer draws or thin the posterior."
        )


def _check(density: Density, n_draws: int) -> None:
    n_units = density.family.n_units
    if not (np.isfinite(density.couplings).all() and np.isfinite(density.fields).all()):
        raise ValueError("There is no distribution to draw from: every coupling and field must be finite.")
    check_memory(2.0 * n_draws * n_units, f"{n_draws:,} draws of {n_units:,} sites", "Ask for fewer at a time.")


def _budget(n_draws: int, shares_ladders: bool) -> Budget:
    return Budget(_CHEAP_SECONDS + _CHEAP_SECONDS_A_DRAW * n_draws, _CHEAPER_THAN_TEMPERING, n_draws, shares_ladders)


def _remembered_choice(density: Density, budget: Budget) -> Choice:
    """Pilots have a fixed seed here, so the choice rests on the parameters alone and reusing it changes no draw."""
    key = budget, density.couplings.tobytes(), density.fields.tobytes()
    last_key, choice = density.family.memo.get("choice", (None, None))
    if key != last_key:
        choice = choose_draws(density, budget, np.random.default_rng(0))
        # A sampler has scratch space, which threads must not share.
        density.family.memo["choice"] = None if choice.perfect else key, choice._replace(perfect=None)
    return choice


def _draw(density: Density, choice: Choice, n_draws: int, sweeps: int | None, rng: np.random.Generator) -> np.ndarray:
    if choice.perfect:
        return choice.perfect.draw(n_draws, rng)
    if choice.method == "exact":
        return density.draw_exactly(n_draws, rng)
    return _ends_of_chains(density, choice, n_draws, sweeps or _default_sweeps(choice), rng)


def _default_sweeps(choice: Choice) -> int:
    return max(DEFAULT_SWEEPS[choice.method], choice.sweeps)


def _ends_of_chains(
    density: Density, choice: Choice, n_draws: int, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    family = density.family
    at_once = int(np.clip(_UNITS_AT_ONCE // family.n_units, 1, 256))
    sampler = family.sampler(choice.method, min(n_draws, at_once))
    sampler.set_parameters(density.couplings, density.fields)
    draws = np.empty((n_draws, family.n_units), np.int8)
    for start in range(0, n_draws, at_once):
        chains = choice.start(min(at_once, n_draws - start), family, rng)
        sampler.tune(chains, sweeps // 2)
        sampler.advance(chains, sweeps - sweeps // 2)
        draws[start : start + at_once] = chains.spins
    return draws


def _along_ladders(density: Density, choice: Choice, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Each ladder first runs as long as a draw's own would. Its round trips in that time fix the spacing."""
    family = density.family
    sweeps = _default_sweeps(choice)
    sampler = family.sampler("tempering", _LADDERS)
    sampler.set_parameters(density.couplings, density.fields)
    chains = Chains.start(_LADDERS, family.n_units, rng, family.space)
    sampler.tune(chains, sweeps // 2)
    totals, _ = sampler.record(chains, 1, sweeps // 2, keep_states=False)
    round_trips = totals[..., 2 + sampler.statistics.index("round_trips")].mean()
    if round_trips * 2 <= _ROUND_TRIPS_APART:
        # A ladder that remembers for so long is worth no more than a new one.
        return _ends_of_chains(density, choice, n_draws, sweeps, rng)
    spacing = math.ceil(_ROUND_TRIPS_APART * (sweeps // 2) / round_trips)
    draws = np.empty((math.ceil(n_draws / _LADDERS), *chains.spins.shape), np.int8)
    for own in draws:
        sampler.advance(chains, spacing)
        own[:] = chains.spins
    # Shuffled, so that what little correlation is left does not follow the order of the rows.
    return rng.permutation(draws.reshape(-1, family.n_units)[:n_draws])
