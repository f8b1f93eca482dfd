"""Near a first-order transition, a chain keeps the phase that it starts in. A pilot finds that out, and weighs them.

Chains start at random and at the heaviest uniform state. While their exponents stay apart, each phase's share of Z is
estimated by annealing from its own side, which crosses no barrier. Both go on at doubling lengths.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from .._exact.solver import unwatched
from .._families import ClusterMoves, Density
from .._likelihood.path import AnnealingPath, bases_from
from .._samplers import Chains

# A pilot may always be this long. Without a run to set its length, it goes up to the second while the seconds last.
LONG_PILOT = 1024
_LONGEST_PILOT = 8192
_PILOT_SECONDS = 20
_FIRST_LENGTH = 16
# Up to this length, waiting for the chains to meet costs less than weighing.
_WAIT = 64
_LENGTHS_TO_FORGET = 4
# A pilot that asks for no more sweeps than this met promptly.
PROMPT_SWEEPS = _LENGTHS_TO_FORGET * _WAIT
_ERRORS = 3
# The share of a phase that chains may leave out, and the most that independent draws may misjudge it by.
_NEGLIGIBLE = 0.01
_SHARE_ERROR = 0.05


@dataclass(frozen=True)
class Phases:
    """The disordered and the ordered phase, which lie below and above an exponent of `boundary`."""

    density: Density
    boundary: float
    # Some states of each.
    states: tuple[np.ndarray, ...] = ()
    # The log odds of the ordered phase, and bounds on them.
    odds: float = 0.0
    low: float = -math.inf
    high: float = math.inf

    def has_one(self) -> bool:
        return bool(expit(self.high) < _NEGLIGIBLE or expit(-self.low) < _NEGLIGIBLE)

    def has_shares(self) -> bool:
        return bool(np.diff(expit([self.low, self.odds, self.high])).max() < _SHARE_ERROR)

    def start(self, spins: np.ndarray, share: float, rng: np.random.Generator) -> None:
        """Move each of these random states to a uniform one, with probability `share`."""
        uniform, exponents = uniform_states(self.density)
        is_ordered = rng.random(len(spins)) < share
        spins[is_ordered] = rng.choice(uniform, is_ordered.sum(), p=softmax(exponents))

    def __str__(self) -> str:
        return (
            f"{self.density.family} is near a first-order transition: chains from random and from ordered states stay "
            "in different phases"
        )

    def refusal(self, cure: str) -> ValueError:
        shares = f"{expit(self.low):.0%} and {expit(self.high):.0%}"
        return ValueError(f"Here {self}, and the ordered one has between {shares} of the probability. {cure}")


def pilot_phases(
    density: Density,
    method: str,
    rng: np.random.Generator,
    is_enough: Callable[[Phases], bool] | None,
    longest: int | None = None,
    *,
    level: float | None = None,
    prefers_odds: bool = False,
    threads: int = 1,
) -> tuple[int, Phases | None]:
    """If the chains meet, the sweeps in which one forgets its start. Otherwise 0, and the phases.

    They are weighed until that `is_enough`, or the chains have run `longest` sweeps. Without it, they are not weighed.
    The chains must also meet any `level` of the exponent. A caller whose own chains are short `prefers_odds` to a late
    meeting. `threads` may share the sweeps of a large model.
    """
    family = density.family
    if not _may_have_phases(density):
        return 0, None
    if longest is None:
        seconds = 4 * _count_runs(density) * family.sweep_seconds
        longest = int(np.clip(_PILOT_SECONDS / seconds, LONG_PILOT, _LONGEST_PILOT))
    sweeps = 0
    n_each = int(np.clip(2**11 // family.n_units, 4, 16)) if is_enough else 1
    for length, exponents, ends in _race(density, method, n_each, rng, threads):
        means = exponents.mean(axis=2)
        from_random, from_order = means.mean(axis=1)
        if level is not None:
            from_random, from_order = min(from_random, level), max(from_order, level)
        if not sweeps and from_order - from_random <= np.median(exponents.std(axis=2)) + 1e-9 * np.abs(means).max():
            sweeps = _LENGTHS_TO_FORGET * length
            longest = min(longest, sweeps)
            if length <= _WAIT or not prefers_odds:
                break
        if not sweeps:
            phases, ordered = Phases(density, (means.min() + means.max()) / 2), ends.copy()
        if is_enough and length > _WAIT and is_enough(phases := _weigh(phases, ordered, length, rng)):
            return 0, phases
        if 2 * length > longest:
            break
    return (sweeps, None) if sweeps else (0, phases)


def _may_have_phases(density: Density) -> bool:
    """Neither weak couplings nor a ferromagnet of two values can. With latent units, uniform states mean little."""
    family = density.family
    if family.n_latent or family.influence(density) < 1 or (density.clamp is not None and density.clamp.all()):
        return False
    is_binary = len(family.space.codes) == 2
    return not (is_binary and isinstance(family, ClusterMoves) and family.suits_clusters(density, surely=True))


def uniform_states(density: Density) -> tuple[np.ndarray, np.ndarray]:
    """With any clamps, and their exponents."""
    family = density.family
    uniform = family.space.uniform(family.n_units)
    if density.clamp is not None:
        uniform = np.where(density.clamp, density.clamp, uniform)
    return uniform, family.exponents(density, uniform)


def _race(
    density: Density, method: str, n_each: int, rng: np.random.Generator, threads: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each length, the exponents of the next sweeps as (starts, chains, sweeps), and the ordered chains' states."""
    family = density.family
    sampler = family.sampler(method, 2 * n_each)
    sampler.set_parameters(density.couplings, density.fields, density.clamp)
    sampler.threads = threads
    chains = Chains.start(2 * n_each, family.n_units, rng, family.space)
    uniform, exponents = uniform_states(density)
    if density.clamp is not None:
        np.copyto(chains.spins, density.clamp, where=density.clamp != 0)
    chains.spins[n_each:] = uniform[exponents.argmax()]
    done, length = 0, _FIRST_LENGTH
    while True:
        sampler.tune(chains, length - done)
        totals, _ = sampler.record(chains, length // 2, keep_states=False)
        yield length, totals[..., 0].reshape(2, n_each, -1), chains.spins[n_each:]
        done, length = length + length // 2, 2 * length


def _count_runs(density: Density) -> int:
    return 32 * int(np.clip(2**10 // density.family.n_units, 1, 8))


def _weigh(phases: Phases, ordered: np.ndarray, steps: int, rng: np.random.Generator) -> Phases:
    """A run counts only if it ends in its own phase, so each phase's estimate is unbiased even if some cross."""
    density = phases.density
    is_free = np.full(density.family.n_units, True) if density.clamp is None else density.clamp == 0
    free = replace(density, clamp=None).given(density.clamp)
    family, codes = free.family, free.family.space.codes
    uniform, exponents = uniform_states(density)
    heaviest = int(exponents.argmax())

    def agreements(states: np.ndarray) -> np.ndarray:
        return np.array([(states == each)[:, is_free].sum(axis=1) for each in uniform])

    rate = (agreements(ordered).max(axis=0).mean() + 0.5) / (family.n_units + 1)
    chances = np.where(codes[:, None, None] == uniform[heaviest, is_free], rate, (1 - rate) / (len(codes) - 1))
    path = AnnealingPath(free, _count_runs(free))
    bounds, states = [], []
    for is_ordered, base in enumerate([path.base, *bases_from(family, chances)]):
        path.base = base
        chains = path.draw_base(_count_runs(free), rng)
        estimates = path.forward(chains, steps, unwatched)
        ends = np.tile(uniform[0], (len(estimates), 1))
        ends[:, is_free] = chains.spins
        stayed = (density.family.exponents(density, ends) > phases.boundary) == is_ordered
        if is_ordered:
            stayed &= agreements(ends).argmax(axis=0) == heaviest
        bounds.append(_bounds(estimates[stayed], len(estimates)))
        states.append(ends[stayed])
    if not any(map(len, states)):
        return phases
    # The other values' ordered phases weigh as their uniform states do: exactly so under a symmetry.
    low, odds, high = bounds[1] - bounds[0][::-1] + logsumexp(exponents) - exponents[heaviest]
    return replace(phases, states=tuple(states), odds=odds, low=low, high=high)


def _bounds(estimates: np.ndarray, n_runs: int) -> np.ndarray:
    """A low, a middle and a high value of the log of the mean weight. The runs without an estimate have weight 0."""
    if not len(estimates):
        return np.full(3, -math.inf)
    value = logsumexp(estimates) - math.log(n_runs)
    error = _ERRORS * math.sqrt(max(np.exp(2 * (estimates - value)).sum() / n_runs - 1, 0) / n_runs)
    # Normal log weights fall short by half their variance, and reverse runs would overshoot by as much.
    reverse = estimates.mean() + estimates.var() + math.log(len(estimates) / n_runs)
    return np.array([value - error, value, max(value, reverse) + error])
