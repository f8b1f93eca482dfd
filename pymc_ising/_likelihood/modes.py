"""The modes that annealing from one base can miss: finding them, and annealing from all of them at once.

A run from one base is caught in a mode at some β below 1. A mode that is narrow, or that becomes heavy only after that,
as the ordered phase does past a first-order transition, gets no run, and the weights show nothing of it.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from .._exact.solver import Advance
from .._families import Density
from .._samplers import Chains
from .path import AnnealingPath, Effort, MixturePath, Runs, bases_from

# The chains from each kind of start, and the sweeps for which they settle and are then watched.
_SEARCHERS = 32
_SWEEPS = 32
# Two chains share a mode if their rates differ by less than this share of the variance, as means of 4 draws do.
_SAME_MODE = 0.25
# Beside one for each value. Any further modes share the nearest one's base.
_MOST_MODES = 48
_PILOT_SHARE = 0.2
_LEAST_STEPS = 10
# Within a mode, runs need about a step for each unit. Past that, more runs do more good, as they reach more modes.
_ENOUGH_STEPS = 500
# The runs that go to the two broad bases, which answer for modes that were not found, and those that go to all alike.
_BROAD_SHARE = 0.2
_EVEN_SHARE = 0.1


def find_modes(
    density: Density, met: Runs, heaviest: np.ndarray, rows: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """How often each unit takes each value in each mode, as (modes, values, units). Empty if Gibbs sweeps surely mix.

    Chains start at random, at the uniform states, at states that runs `met`, at the `heaviest` values and at `rows`.
    """
    family = density.family
    codes = family.space.codes
    if family.influence(density) < 1:
        return np.empty((0, len(codes), family.n_units))
    values = [heaviest[:_SEARCHERS], *([] if rows is None else [rng.choice(rows, _SEARCHERS)])]
    starts = [family.space.random((_SEARCHERS, family.n_units), rng), family.space.uniform(family.n_units)]
    starts += [
        met.states[np.argsort(-met.estimates)[:_SEARCHERS]],
        AnnealingPath(density, _SEARCHERS).start_at(np.vstack(values), rng).spins,
    ]
    sampler = family.sampler("gibbs", _SEARCHERS)
    if family.n_latent:
        # Random sites all lead to a few modes. Sites that are drawn given random latent units lead to many.
        chains = Chains.start(4 * _SEARCHERS, family.n_units, rng, family.space)
        clamp = chains.spins * (np.arange(family.n_units) >= family.n_sites)
        sampler.set_parameters(density.couplings, density.fields, clamp)
        sampler.advance(chains, 1)
        starts.append(chains.spins)
    chains = Chains.at(np.vstack(starts), rng)
    sampler.set_parameters(density.couplings, density.fields)
    sampler.advance(chains, _SWEEPS)
    counts = np.zeros((len(chains.spins), len(codes), family.n_units), np.int8)
    for _ in range(_SWEEPS):
        sampler.advance(chains, 1)
        counts += chains.spins[:, None] == codes[:, None]
    labels = _cluster(counts.reshape(len(counts), -1), _SWEEPS**2 * family.n_units, _MOST_MODES + len(codes))
    return np.array([counts[labels == label].sum(axis=0, dtype=np.float32) for label in np.unique(labels)])


def _cluster(counts: np.ndarray, frozen: int, most: int) -> np.ndarray:
    """Each chain's nearest centre. The farthest chain is the next centre. One at rest has the square `frozen`."""
    products = np.zeros((len(counts), len(counts)))
    for start in range(0, counts.shape[1], 2**14):
        block = counts[:, start : start + 2**14].astype(np.float32)
        products += block @ block.T
    squares = np.add.outer(products.diagonal(), products.diagonal())
    distances = (squares - 2 * products) - _SAME_MODE * (2 * frozen - squares)
    centres = [0]
    while len(centres) < most and (nearest := distances[centres].min(axis=0)).max() > 0:
        centres.append(int(nearest.argmax()))
    return distances[centres].argmin(axis=0)


def anneal_from_modes(
    density: Density, base: np.ndarray, modes: np.ndarray, effort: Effort, rng: np.random.Generator, advance: Advance
) -> Runs:
    """From a mixture of `base`, the modes together and each mode. It costs about as much as `effort` from one base."""
    family = density.family
    n_values = len(family.space.codes)
    counts = np.concatenate([modes.sum(axis=0, keepdims=True), modes])
    bases = np.vstack([base, bases_from(family, counts.swapaxes(0, 1) + 1 / n_values)])
    # A run has its own fields, so a step costs more the more values there are.
    steps = max(_LEAST_STEPS, effort.steps // (n_values + 1))
    repeats = max(1, steps // max(_ENOUGH_STEPS, family.n_units))
    runs, steps = repeats * effort.runs, steps // repeats
    path = MixturePath(density, bases, np.full(len(bases), 1 / len(bases)))
    short = Effort(max(runs, len(bases)), max(_LEAST_STEPS, int(_PILOT_SHARE * steps)))
    pilot = path.forward(short, rng, lambda done: advance(_PILOT_SHARE * done))
    # The pilot's masses are noisy, and a share that is too small does far more harm than one that is too large.
    roots = np.sqrt(softmax(pilot.estimates) @ path.responsibilities(pilot.states))
    shares = (1 - _BROAD_SHARE - _EVEN_SHARE) * roots / roots.sum() + _EVEN_SHARE / len(bases)
    shares[:2] += _BROAD_SHARE / 2
    path = MixturePath(density, bases, shares)
    final = path.forward(Effort(runs, steps), rng, lambda done: advance((1 - _PILOT_SHARE) * done))
    return Runs(logsumexp(final.estimates.reshape(repeats, -1), axis=0) - np.log(repeats), final.states)
