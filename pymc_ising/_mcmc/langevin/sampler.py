"""One chain's draws, from its start through warm-up, and the statistics by which they are judged."""

from collections.abc import Sequence

import numpy as np

from ..linear_map import LinearMap
from ..rows import Point, Rows
from .chain import Chain
from .gradient import ChainGradient
from .moves import Moves
from .priors import Priors
from .settings import LangevinSettings
from .warmup import Warmup

STATISTICS = {
    "langevin_accept": np.float64,
    "langevin_steps": np.int64,
    "langevin_planned_steps": np.int64,
    "langevin_step_size": np.float64,
    "langevin_sweeps": np.int64,
    "langevin_autocorrelation": np.float64,
    "langevin_disagreement": np.float64,
    "langevin_curvature": np.float64,
    "langevin_dispersion": np.float64,
    "langevin_tamed": np.float64,
}
# The first scouts go out after this many draws.
_FIRST_SCOUT = 10


class LangevinSampler:
    _chain: Chain

    def __init__(
        self,
        rows: Sequence[Rows],
        maps: Sequence[LinearMap],
        priors: Priors,
        settings: LangevinSettings,
        rng: np.random.Generator,
    ) -> None:
        self._settings = settings
        self._rng = rng
        self._gradient = ChainGradient(rows, maps, settings, rng)
        self._moves = Moves(priors, self._gradient.is_field, settings, rng)
        self._warmup: Warmup | None = None
        self._steps = 0
        self._draws = 0
        self._disagreement = 0.0

    def draw(self, point: Point, tune: bool) -> tuple[Point, dict[str, float]]:
        """Other samplers may have moved the point's other variables since the last draw."""
        self._gradient.condition_on(point)
        if self._draws or self._warmup:
            self._moves.condition_on(point)
        else:
            self._chain = Chain(self._gradient, self._moves, self._moves.start(point), self._settings, self._rng)
            self._warmup = Warmup(self._chain)
        chain = self._chain
        if self._warmup and tune:
            self._steps = self._warmup.steps_per_draw
            acceptances = [self._warmup.update() for _ in range(self._steps)]
        else:
            if self._warmup:
                self._steps = self._warmup.final()
                self._warmup = None
                self._moves.finish_draw(chain.coefficients, True)
            acceptances = [chain.step(tune=False) for _ in range(self._steps)]
            self._draws += 1
            self._scout()
        return self._moves.finish_draw(chain.coefficients, tune), {
            "langevin_accept": float(np.mean(acceptances)),
            "langevin_steps": self._steps,
            "langevin_planned_steps": self._warmup.planned_steps if self._warmup else self._steps,
            "langevin_step_size": chain.metric.step_size,
            "langevin_sweeps": self._gradient.sweeps,
            "langevin_autocorrelation": chain.monitor.autocorrelation(margin=2.5),
            "langevin_disagreement": self._disagreement,
            "langevin_curvature": chain.monitor.curvature(),
            "langevin_dispersion": chain.monitor.dispersion(),
            "langevin_tamed": chain.monitor.tamed,
        }

    def _scout(self) -> None:
        """Chains that all sit in one mode look well mixed. Fresh ones from opposite ends show any other."""
        settings = self._settings
        if self._draws % settings.draws_between_scouts == _FIRST_SCOUT:
            sweeps = max(settings.scout_steps * self._gradient.sweeps, settings.scout_sweeps)
            difference = self._gradient.disagreement(self._chain.coefficients, sweeps)
            self._disagreement = self._chain.monitor.surprise(difference)
