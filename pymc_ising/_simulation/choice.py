"""The one policy that chooses how to draw: by exact sums, by coupling from the past, or by which kind of chain.

Costs come from counts, never from clocks. A pilot has its own chains and random streams, so the choice cannot bias the
draws that follow.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._families import ClusterMoves, Density, Family
from .._samplers import Chains, PerfectSampler
from .._samplers.tempering import count_rungs
from .phases import LONG_PILOT, Phases, pilot_phases

UNRESOLVED = "Gibbs sweeps mixed slowly in a pilot run, but the model is too large to temper unasked"
# Coupling from the past is cheap if a pilot meets within this many sweeps.
CHEAP_COUPLING = 1000

_CURE_FOR_DRAWS = (
    "Move the couplings a little further from the transition, or follow one phase with `simulate` and its `initial`."
)
_CURE_FOR_A_RUN = (
    "Raise `thin` until chains cross between them, or use `pm.draw`, which gives each phase its share where that is "
    "known. To follow one phase, pass `initial`."
)
_WEAK_INFLUENCE = 0.8
_DENSE_COUPLINGS = 16
_PILOT_WARM_UP = 64
_PILOT_LOOKS = 32
_PILOT_SPACING = 4
# The share of the sites' variance that may lie between chains. This one means about 13 sweeps an independent draw.
_BETWEEN_CHAINS = 0.1
# Tempering is chosen unasked only up to this many sites, and this many neighbours read in a sweep of the ladder.
_TEMPERING_NODES = 20_000
_TEMPERING_WORK = 2**27


class Budget(NamedTuple):
    """The seconds that exact sums may take: always, and where plain chains mix badly."""

    always: float
    if_chains_fail: float
    # If not 0, coupling from the past is tried before chains, for about this many draws at a time.
    perfect_draws: int = 0
    # Whether many draws will share a few tempering ladders, which on a dense graph cluster moves cannot beat.
    shares_ladders: bool = False
    # If not 0, the draws are those of a few chains of this many sweeps, which cannot give two phases their shares.
    run_sweeps: int = 0

    def allows(self, seconds: float, chains_mix: bool = True) -> bool:
        return seconds < (self.always if chains_mix else max(self.always, self.if_chains_fail))


class Choice(NamedTuple):
    """`method` is "exact", "perfect" or a chain's."""

    method: str
    reason: str
    perfect: PerfectSampler | None = None
    # The sweeps in which a chain is known to forget its start, or else the phases that chains keep.
    sweeps: int = 0
    phases: Phases | None = None
    ordered_share: float = 0.0
    # Whether Gibbs sweeps are known to mix.
    is_quick: bool = False

    def start(self, n_chains: int, family: Family, rng: np.random.Generator) -> Chains:
        chains = Chains.start(n_chains, family.n_units, rng, family.space)
        if self.phases:
            self.phases.start(chains.spins, self.ordered_share, rng)
        return chains


def choose_draws(density: Density, budget: Budget, rng: np.random.Generator) -> Choice:
    """Exact draws where the budget allows, else the cheapest chain that mixes."""
    seconds = exact_seconds(density)
    if budget.allows(seconds):
        return Choice("exact", "exact sums are cheap")
    if budget.perfect_draws and (perfect := cheap_coupling(density, budget.perfect_draws, rng)):
        return Choice("perfect", "coupling from the past is cheap", perfect)
    family = density.family
    is_dense = family.n_couplings > _DENSE_COUPLINGS * family.n_units
    chain = choose_chain(density, rng, pilots_clusters=not (budget.shares_ladders and is_dense))
    if budget.allows(seconds, chains_mix=chain.method != "tempering"):
        return Choice("exact", f"{chain.reason}, and exact sums are affordable")
    is_enough = Phases.has_one if budget.run_sweeps else Phases.has_shares
    longest = max(LONG_PILOT, budget.run_sweeps // 2) if budget.run_sweeps else None
    sweeps, phases = pilot_phases(density, chain.method, rng, is_enough, longest)
    if phases is None:
        return chain._replace(sweeps=sweeps)
    if budget.allows(seconds, chains_mix=False):
        return Choice("exact", "chains keep the phase that they start in, and exact sums are affordable")
    if not is_enough(phases):
        raise phases.refusal(_CURE_FOR_A_RUN if budget.run_sweeps else _CURE_FOR_DRAWS)
    share = float(phases.odds > 0 if phases.has_one() else expit(phases.odds))
    return chain._replace(phases=phases, ordered_share=share)


def doubt_about_phases(
    density: Density,
    method: str,
    sweeps: int,
    exponents: np.ndarray,
    may_weigh: bool,
    rng: np.random.Generator,
    threads: int,
) -> str | None:
    """For a run whose method or start was the user's: why its chains, of these mean exponents, may be wrong."""
    longest = max(LONG_PILOT, sweeps // 2) if may_weigh else sweeps // 2
    _, phases = pilot_phases(
        density, method, rng, Phases.has_one if may_weigh else None, longest, level=exponents.mean(), threads=threads
    )
    if phases is None or (phases.has_one() and ((exponents > phases.boundary) == (phases.odds > 0)).all()):
        return None
    return f"The draws may be in the wrong phase, as {phases}. Leave out `method` and `initial` to have them weighed."


def cheap_coupling(
    density: Density, n_draws: int, rng: np.random.Generator, max_sweeps: int = CHEAP_COUPLING, n_pilots: int = 1
) -> PerfectSampler | None:
    """Coupling from the past, if it applies and every pilot meets in time."""
    perfect = density.family.perfect_sampler(density, n_draws)
    limit = min(max_sweeps, CHEAP_COUPLING)
    return perfect if perfect and all(perfect.pilot(limit, rng) for _ in range(n_pilots)) else None


def exact_seconds(density: Density) -> float:
    """The cost of summing over the units that are not clamped."""
    if density.clamp is not None and density.clamp.all():
        return 0.0
    return replace(density).given(density.clamp).family.exact_seconds


def choose_chain(
    density: Density, rng: np.random.Generator, may_temper: bool = True, pilots_clusters: bool = True
) -> Choice:
    family = density.family
    if not (may_temper or isinstance(family, ClusterMoves)):
        return Choice("gibbs", "no other method applies")
    density = _weakest_row(density)
    if family.influence(density) < _WEAK_INFLUENCE:
        return Choice("gibbs", "the couplings are weak enough for Gibbs sweeps to mix quickly", is_quick=True)
    if _mixes(density, "gibbs", rng):
        return Choice("gibbs", "Gibbs sweeps mixed quickly in a pilot run", is_quick=True)
    can_temper = may_temper and _can_temper(family)
    if isinstance(family, ClusterMoves) and family.suits_clusters(density, surely=can_temper):
        return Choice("cluster", "Gibbs sweeps mixed slowly in a pilot run, and the couplings are not frustrated")
    if not can_temper:
        return Choice("gibbs", UNRESOLVED)
    if not (isinstance(family, ClusterMoves) and pilots_clusters):
        return Choice("tempering", "Gibbs sweeps mixed slowly in a pilot run")
    if _mixes(density, "cluster", rng):
        return Choice("cluster", "cluster moves mixed quickly in a pilot run, and Gibbs sweeps did not")
    return Choice("tempering", "neither Gibbs sweeps nor cluster moves mixed quickly in a pilot run")


def _weakest_row(density: Density) -> Density:
    """The row that fields and clamps hold least firmly, as the likeliest to mix slowly."""
    if density.fields.ndim == 1:
        return density
    hold = np.tanh(density.family.asymmetry(density))
    clamp = density.clamp
    row = int((hold if clamp is None else np.where(clamp, 1.0, hold)).sum(axis=1).argmin())
    clamp = None if clamp is None else clamp[min(row, len(clamp) - 1)]
    return Density(density.family, density.couplings, density.fields[min(row, len(density.fields) - 1)], 0.0, clamp)


def _can_temper(family: Family) -> bool:
    work = count_rungs(family.n_units) * 2 * family.n_couplings
    return family.n_units <= _TEMPERING_NODES and work <= _TEMPERING_WORK


def _mixes(density: Density, method: str, rng: np.random.Generator) -> bool:
    """Whether chains from scattered starts soon agree on how often each unit takes each value."""
    family = density.family
    n_chains = 32 if family.sweep_work <= 2**13 else 8 if family.sweep_work <= 2**18 else 4
    sampler = family.sampler(method, n_chains)
    sampler.set_parameters(density.couplings, density.fields, density.clamp)
    chains = Chains.start(n_chains, family.n_units, rng, family.space)
    chains.spins[:2] = family.space.extremes(family.n_units)
    sampler.advance(chains, _PILOT_WARM_UP)
    counts = np.zeros((len(family.space.codes), *chains.spins.shape), np.int8)
    for _ in range(_PILOT_LOOKS):
        sampler.advance(chains, _PILOT_SPACING)
        for count, code in zip(counts[1:], family.space.codes[1:], strict=True):
            count += (chains.spins == code).view(np.int8)
    counts[0] = _PILOT_LOOKS - counts.sum(axis=0, dtype=np.int8)
    if ((counts.max(axis=1) == _PILOT_LOOKS).sum(axis=0, dtype=np.int8) > 1).any():
        return False
    between = within = 0.0
    for count in counts:
        rates = count / np.float32(_PILOT_LOOKS)
        mean = rates.mean(axis=0)
        between += rates.var(axis=0, ddof=1).sum()
        within += (mean * (1 - mean)).sum()
    return bool(between <= _BETWEEN_CHAINS * within)
