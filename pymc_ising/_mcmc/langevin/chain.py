"""One Markov chain of the sampler: its state, its three parts, and the monitor of its gradients."""

from functools import partial

import numpy as np

from . import kernel
from .gradient import ChainGradient
from .kernel import LangevinState
from .metric import Metric
from .monitor import GradientMonitor
from .moves import Moves
from .settings import LangevinSettings


class Chain:
    """It can step once it has been given a metric."""

    metric: Metric
    monitor: GradientMonitor

    def __init__(
        self,
        gradient: ChainGradient,
        moves: Moves,
        start: np.ndarray,
        settings: LangevinSettings,
        rng: np.random.Generator,
    ) -> None:
        self.gradient = gradient
        self.moves = moves
        self.state = LangevinState(start, np.zeros(len(start)))
        self.settings = settings
        self.rng = rng

    @property
    def coefficients(self) -> np.ndarray:
        return self.state.coefficients

    @property
    def step_seconds(self) -> float:
        return self.gradient.step_seconds + self.moves.seconds(self.metric.curvature)

    def use(self, metric: Metric) -> None:
        if self.state.usual_gradient.any():
            usual = self.metric.curvature.original_gradient(self.state.usual_gradient)
            self.state = LangevinState(self.coefficients, metric.curvature.working_gradient(usual))
        self.metric = metric
        self.monitor = GradientMonitor(metric, self.moves.is_selected, self.settings, self.rng)

    def step(self, tune: bool) -> float:
        """Returns the moves' acceptance rate."""
        move = partial(self.moves, tune=tune)
        self.state, info = kernel.step(self.state, self.rng, self.gradient, self.metric, move, self.settings)
        self.monitor.add(info)
        return info.acceptance
