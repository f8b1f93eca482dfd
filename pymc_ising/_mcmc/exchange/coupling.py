"""Auxiliary draws by coupling from the past, at those proposals where pilots show that it is cheap.

Whether a proposal gets one rests on its parameters and on pilots with their own random numbers. A draw that has begun
is never given up, since that would favour the states that couple quickly.
"""

import numpy as np

from ..._base.arrays import members_by
from ..._families import Density
from ..._samplers import PerfectSampler
from ..._simulation.batch import Batch
from ..._simulation.choice import cheap_coupling

# A lucky pilot must not let in parameters at which chains hardly ever meet.
_PILOTS = 3
# Proposals near the pilot's own may take this many times its sweeps.
_LEEWAY = 4
# Two chains, a margin, and a retry now and then.
_CHAINS_A_DRAW = 3.5
_SET_UP_SECONDS = 5e-4


class CoupledDraws:
    def __init__(self, max_sweeps: int, rng: np.random.Generator) -> None:
        self._max_sweeps = max_sweeps
        self._rng = rng
        # Where pilots met: the couplings' influence, the fields' hold, and the sweeps that it took.
        self._met: list[tuple[float, float, int]] = []

    @classmethod
    def within(cls, seconds: float, parameters: Batch, rng: np.random.Generator) -> "CoupledDraws | None":
        """None if a draw of the whole batch would take longer, or if the method does not apply."""
        n_kinds = len(np.unique(parameters.kinds))
        sweep_seconds = _CHAINS_A_DRAW * len(parameters) * parameters.family.sweep_seconds
        affordable = int((seconds - n_kinds * _SET_UP_SECONDS) / sweep_seconds)
        coupled = cls(affordable, rng)
        if affordable < 1 or coupled.draw(parameters) is None:
            return None
        coupled._max_sweeps = _LEEWAY * max(sweeps for _, _, sweeps in coupled._met)
        return coupled

    def draw(self, parameters: Batch) -> np.ndarray | None:
        """None, before anything is drawn, if some member is frustrated or too strongly coupled."""
        groups = members_by(parameters.kinds)
        samplers = []
        for members in groups:
            if (sampler := self._sampler(parameters.density_of(members[0]), len(members))) is None:
                return None
            samplers.append(sampler)
        states = np.empty((len(parameters), parameters.family.n_units), np.int8)
        for members, sampler in zip(groups, samplers, strict=True):
            states[members] = sampler.draw(len(members), self._rng)
        return states

    def _sampler(self, density: Density, n_draws: int) -> PerfectSampler | None:
        """Couplings no stronger and fields no weaker than at an earlier pilot need no pilot of their own."""
        family = density.family
        influence = family.influence(density)
        hold = float(np.tanh(family.asymmetry(density)).mean())
        known = [sweeps for stronger, weaker, sweeps in self._met if influence <= stronger and hold >= weaker]
        if not known:
            sampler = cheap_coupling(density, n_draws, self._rng, self._max_sweeps, _PILOTS)
            if sampler:
                self._met.append((influence, hold, sampler.sweeps))
        elif sampler := family.perfect_sampler(density, n_draws):
            sampler.sweeps = min(known)
        return sampler
