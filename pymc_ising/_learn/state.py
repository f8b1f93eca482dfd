"""All that changes in training. A run goes on from this, its settings and its data alone."""

import copy
from dataclasses import dataclass, field, replace

import numpy as np

from .._kernels.updates import Moving
from .._samplers import Chains


@dataclass
class TrainingState:
    values: np.ndarray  # the parameters, and below them the optimizer's running means
    first: np.ndarray
    second: np.ndarray
    average: np.ndarray  # of the parameters, mostly over the last third of the run
    drift: np.ndarray  # the same average of the gradient
    means: np.ndarray  # of each unit with the data clamped
    chains: Chains
    guesses: np.ndarray  # the last draw of each row that has gaps or hidden nodes, eight units a byte
    rng: np.random.Generator
    shuffle_key: int
    data_shape: tuple[int, int]
    fingerprint: int
    columns: tuple | None  # their names, which a graph without labels does not keep
    updates: int = 0
    records: list[dict[str, float]] = field(default_factory=list)
    first_score: float | None = None
    best: np.ndarray | None = None  # the parameters that scored best on the validation rows
    best_epoch: int = 0

    @property
    def moving(self) -> Moving:
        return Moving(self.values, self.first, self.second)

    def copy(self) -> "TrainingState":
        arrays: dict = {name: value.copy() for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(
            self, **arrays, chains=self.chains.copy(), rng=copy.deepcopy(self.rng), records=list(self.records)
        )
