"""Annealed importance sampling (Neal 2001), and its reverse from the model (Burda, Grosse and Salakhutdinov 2015).

At β, the exponent is β times the model's plus 1 − β times that of a base of independent units. A forward run's weight
has the mean Z, so its log tends to fall short of log Z. A reverse run's tends to overshoot.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from .._base.memory import check_memory
from .._exact.solver import Advance, unwatched
from .._families import Density, LatentUnits
from .._samplers import Chains
from .._simulation.independent import draw_independent

_PILOT_SHARE = 1 / 25
_LEAST_PILOT_STEPS = 10
_CLEAR_LEAD = 1.0  # in nats
_FILLING_SWEEPS = 100


class Effort(NamedTuple):
    runs: int
    steps: int


def anneal(
    density: Density,
    effort: Effort,
    rng: np.random.Generator,
    advance: Advance,
    *,
    reverse: bool = False,
    rows: np.ndarray | None = None,
    trust_rows: bool = False,
) -> np.ndarray:
    """Each run's estimate of log Z. `advance` counts up to 1.

    `rows` are data: reverse runs start at them, and their rates are the base if trusted, else a candidate for it.
    """
    family = density.family
    check_memory(32.0 * effort.runs * family.n_units, f"Annealing {effort.runs:,} runs", "Lower `runs`.")
    path = AnnealingPath(density, effort.runs)
    if rows is not None and trust_rows:
        path.base = path.fit_base(rows)
    elif isinstance(family, LatentUnits) and (rivals := family.rival_bases(density)):
        _choose_base(path, rivals if rows is None else [*rivals, path.fit_base(rows)], effort, rng)
    if not reverse:
        return path.forward(path.draw_base(effort.runs, rng), effort.steps, advance)
    if rows is None:
        chains = Chains.at(draw_independent(density, effort.runs, rng), rng)
    else:
        chains = path.start_at(rows[np.resize(rng.permutation(len(rows)), effort.runs)], rng)
    return path.reverse(chains, effort.steps, advance)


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
        fitted = family.fields_from(np.log([(rows == code).sum(axis=0) + 0.5 for code in family.space.codes])[:, None])
        assert fitted is not None
        base = fitted[0][0]
        return family.complete_base(self._density, base, rows) if isinstance(family, LatentUnits) else base

    def draw_base(self, runs: int, rng: np.random.Generator) -> Chains:
        chances = softmax(self._family.field_table(self.base), axis=1)
        uniforms = rng.random((runs, len(chances)), np.float32)
        levels = np.zeros(uniforms.shape, np.int8)
        for upper_tail in chances[:, :0:-1].cumsum(axis=1).T:
            levels += uniforms < upper_tail
        return Chains.at(self._family.space.codes[levels], rng)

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


class _Pilot(NamedTuple):
    estimates: np.ndarray
    base: np.ndarray
    ends: np.ndarray


def _choose_base(path: AnnealingPath, rivals: list[np.ndarray], effort: Effort, rng: np.random.Generator) -> None:
    """From coin tosses, a trained machine's runs can all miss its main modes and still agree with one another.

    Short runs fall further short of log Z from a worse base, so they can rank bases. But a base inside one
    of two equal modes gives very even weights and loses only log 2, so a rival must win by more than that.
    """
    steps = max(_LEAST_PILOT_STEPS, int(_PILOT_SHARE * effort.steps))

    def pilot(base: np.ndarray) -> _Pilot:
        path.base = base
        chains = path.draw_base(effort.runs, rng)
        return _Pilot(path.forward(chains, steps, unwatched), base, chains.spins)

    def better(holder: _Pilot, rival: _Pilot) -> _Pilot:
        lead = logsumexp(rival.estimates) - logsumexp(holder.estimates)
        return rival if min(lead, np.mean(rival.estimates - holder.estimates)) > _CLEAR_LEAD else holder

    best = pilot(path.base)
    for base in rivals:
        best = better(best, pilot(base))
    path.base = better(best, pilot(path.fit_base(best.ends))).base
