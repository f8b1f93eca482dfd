"""Annealed importance sampling (Neal 2001), and its reverse from the model (Burda, Grosse and Salakhutdinov 2015).

At β, the exponent is β times the model's plus 1 − β times that of a base of independent units. A forward run's weight
has the mean Z, so its log tends to fall short of log Z. A reverse run's tends to overshoot.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .._exact.solver import Advance
from .._families import Density, Family, LatentUnits
from .._samplers import Chains

_FILLING_SWEEPS = 100
# The runs from a mixture each have their own fields, of which this many are held at once.
_FIELDS_AT_ONCE = 2**23


class Effort(NamedTuple):
    runs: int
    steps: int


class Runs(NamedTuple):
    """Each run's estimate of log Z, and the state in which it met the model."""

    estimates: np.ndarray
    states: np.ndarray


def bases_from(family: Family, counts: np.ndarray) -> np.ndarray:
    """Rows of fields, from positive counts as (values, rows, units)."""
    fitted = family.fields_from(np.log(counts))
    assert fitted is not None
    return fitted[0]


def _draw_units(family: Family, base: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    chances = softmax(family.field_table(base), axis=1)
    uniforms = rng.random((count, len(chances)), np.float32)
    levels = np.zeros(uniforms.shape, np.int8)
    for upper_tail in chances[:, :0:-1].cumsum(axis=1).T:
        levels += uniforms < upper_tail
    return family.space.codes[levels]


class AnnealingPath:
    """The distributions between a base, given by its fields, and a density."""

    def __init__(self, density: Density, runs: int) -> None:
        self._family = density.family
        # Summing latent units out takes a matrix product at every step, for which single precision is enough.
        self._density = replace(density, couplings=density.couplings.astype("f4")) if self._family.n_latent else density
        self._sampler = self._family.sampler("gibbs", runs)
        self.base = np.zeros_like(density.fields)

    def fit_base(self, rows: np.ndarray) -> np.ndarray:
        """The fields that have the frequencies of some values, kept off 0 and 1."""
        family = self._family
        rows = rows[:, : family.n_sites]
        [base] = bases_from(family, np.array([[(rows == code).sum(axis=0) + 0.5] for code in family.space.codes]))
        return family.complete_base(self._density, base, rows) if isinstance(family, LatentUnits) else base

    def draw_base(self, runs: int, rng: np.random.Generator) -> Chains:
        return Chains.at(_draw_units(self._family, self.base, runs, rng), rng)

    def _base_log_z(self) -> float:
        """With the density's offset."""
        return self._density.offset + float(logsumexp(self._family.field_table(self.base), axis=1).sum())

    def start_at(self, rows: np.ndarray, rng: np.random.Generator) -> Chains:
        """Chains at rows of data, with their gaps drawn from the model."""
        chains = self.draw_base(len(rows), rng)
        clamp = np.pad(rows, ((0, 0), (0, self._family.n_latent)))
        np.copyto(chains.spins, clamp, where=clamp != 0)
        if not rows.all():
            self._sampler.set_parameters(self._density.couplings, self._density.fields, clamp)
            self._sampler.advance(chains, _FILLING_SWEEPS)
        return chains

    def forward(self, chains: Chains, steps: int, advance: Advance) -> np.ndarray:
        estimates = np.full(len(chains.spins), self._base_log_z())
        excess = None
        for step in range(1, steps + 1):
            estimates += self._log_ratios(chains, excess, (step - 1) / steps, step / steps)
            excess = self._sweep(chains, step / steps)
            advance(1 / steps)
        return estimates

    def reverse(self, chains: Chains, steps: int, advance: Advance) -> np.ndarray:
        estimates = np.full(len(chains.spins), self._base_log_z())
        for step in range(steps, 0, -1):
            estimates += self._log_ratios(chains, self._sweep(chains, step / steps), (step - 1) / steps, step / steps)
            advance(1 / steps)
        return estimates

    def _sweep(self, chains: Chains, beta: float) -> np.ndarray | None:
        """Returns the model's exponent less the base's, which the kernels know, unless units are to be summed out."""
        fields = self._density.fields + (1 / beta - 1) * self.base
        self._sampler.set_parameters(self._density.couplings, fields, None, beta)
        if self._family.n_latent:
            self._sampler.advance(chains, 1)
            return None
        exponents = self._sampler.record(chains, 1, 1, keep_states=False)[0][:, 0, 0]
        return exponents - self._family.field_terms(self.base, chains.spins) / beta if self.base.any() else exponents

    def _log_ratios(self, chains: Chains, excess: np.ndarray | None, lower: float, upper: float) -> np.ndarray:
        if excess is None:
            if isinstance(self._family, LatentUnits):
                return self._family.log_weight_ratios(self._density, self.base, chains.spins, lower, upper)
            excess = self._family.log_weights(self._density, chains.spins)
            excess -= self._family.field_terms(self.base, chains.spins)
        return (upper - lower) * excess


class MixturePath:
    """From a mixture of bases q_k with shares π_k to a density f, by way of f^β Σ_k (π_k q_k)^(1 − β).

    A step draws each run's base given its state, and then sweeps. The weights are those of the sum over the bases, so
    a mode counts once, however many bases cover it. If the shares match the modes' masses, they do so at every β.
    """

    def __init__(self, density: Density, bases: np.ndarray, shares: np.ndarray) -> None:
        self._density = density
        self._family = density.family
        self._bases = bases
        self._shares = shares
        table = self._family.field_table(bases)
        self._log_scales = np.log(shares) - logsumexp(table, axis=2).sum(axis=1)
        self._at_lowest = table[..., 0].sum(axis=1)
        self._rises = np.nan_to_num(table[..., 1:] - table[..., :1], neginf=0).T.astype(np.float32, order="C")

    def responsibilities(self, states: np.ndarray) -> np.ndarray:
        """For each state, the probability that it came from each base."""
        return softmax(self._field_terms(states) + self._log_scales, axis=1)

    def forward(self, effort: Effort, rng: np.random.Generator, advance: Advance) -> Runs:
        # Each base gets its share of the runs, to within one.
        counts = np.diff(np.floor(effort.runs * np.append(0, self._shares).cumsum().round(12) + rng.random()))
        drawn = [_draw_units(self._family, base, int(n), rng) for base, n in zip(self._bases, counts, strict=True)]
        n_groups = min(effort.runs, math.ceil(effort.runs * self._bases.shape[1] / _FIELDS_AT_ONCE))
        groups = [
            self._run(Chains.at(starts, rng), effort.steps, rng, lambda done: advance(done / n_groups))
            for starts in np.array_split(rng.permutation(np.vstack(drawn)), n_groups)
        ]
        return Runs(*map(np.concatenate, zip(*groups, strict=True)))

    def _run(self, chains: Chains, steps: int, rng: np.random.Generator, advance: Advance) -> Runs:
        density = self._density
        runs = np.arange(len(chains.spins))
        sampler = self._family.sampler("gibbs", len(runs))
        # At β = 1, each base adds 1 to the sum.
        estimates = np.full(len(runs), density.offset - math.log(len(self._bases)))
        exponents = self._family.exponents(density, chains.spins)
        terms = self._field_terms(chains.spins)
        for beta in np.arange(1, steps + 1) / steps:
            scores = terms + self._log_scales
            best = scores.max(axis=1)
            scores -= best[:, None]
            totals = np.exp((1 - beta) * scores).cumsum(axis=1)
            before = np.exp((1 - beta + 1 / steps) * scores).sum(axis=1)
            estimates += (exponents - best) / steps + np.log(totals[:, -1] / before)
            chosen = (totals < rng.random((len(runs), 1)) * totals[:, -1:]).sum(axis=1)
            pull = 1 / beta - 1
            sampler.set_parameters(density.couplings, (density.fields + pull * self._bases)[chosen], None, beta)
            exponents = sampler.record(chains, 1, 1, keep_states=False)[0][:, 0, 0]
            terms = self._field_terms(chains.spins)
            exponents -= pull * terms[runs, chosen]
            advance(1 / steps)
        return Runs(estimates, chains.spins)

    def _field_terms(self, states: np.ndarray) -> np.ndarray:
        """As (states, bases)."""
        values = zip(self._family.space.codes[1:], self._rises, strict=True)
        return self._at_lowest + sum((states == code).astype(np.float32) @ rises for code, rises in values)
