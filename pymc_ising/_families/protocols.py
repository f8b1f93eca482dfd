"""What only some families offer. Callers ask with `isinstance`."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from .._kernels.updates import Moving
from .family import Density, Family


class ClusterMoves(Family):
    """A family for which cluster moves are worth a pilot run."""

    @abstractmethod
    def suits_clusters(self, density: Density, surely: bool) -> bool:
        """Whether the couplings favour cluster moves, and if `surely`, the fields and clamps too."""


class LatentUnits(Family):
    """A family with binary units that are independent given the others, and how annealing treats them.

    Annealing starts from independent units, whose fields are its base. Other families need nothing for it.
    """

    @abstractmethod
    def latent_fields(self, states: np.ndarray, couplings: np.ndarray) -> np.ndarray:
        """What values add to the fields of the latent units."""

    @abstractmethod
    def complete_base(self, density: Density, base: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The base fitted to these rows, with fields that give the latent units their frequencies under them."""

    @abstractmethod
    def rival_bases(self, density: Density) -> list[np.ndarray]:
        """Fields that may be a far better base than none, for pilot runs to try."""

    @abstractmethod
    def log_weight_ratios(
        self, density: Density, base: np.ndarray, states: np.ndarray, lower: float, upper: float
    ) -> np.ndarray:
        """On the way from `base` to the density, the log of each state's weight at the upper β over the lower."""


class Learnable(Family):
    """A family that `fit_younes` and `fit_cd` can train. Parameters here are in binary coding."""

    # The fewest free chains by default, and the cost of one weight's gradient on one row.
    least_chains: ClassVar[int]
    gradient_seconds: ClassVar[float]

    @abstractmethod
    def pair_totals(self, weighted: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each coupling, the sum over rows of one end in `weighted` times the other in `values`."""

    @property
    @abstractmethod
    def learning_rate(self) -> float:
        """RMSProp moves every weight by about the rate, and a unit's input feels all of its weights."""

    @abstractmethod
    def gap_seconds(self, n_gaps: int) -> float:
        """About how long the exact sum over so many missing cells of a row takes."""

    @abstractmethod
    def expected_statistics(
        self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Given boolean rows and two sets of their weights: the couplings' totals by the first, the units' by both."""

    @abstractmethod
    def flip_log_odds(self, couplings: np.ndarray, fields: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For each cell, the log of how much likelier its row would be with that cell flipped."""

    @abstractmethod
    def step_couplings(
        self, moving: Moving, gradients: tuple, offsets: np.ndarray, decays: np.ndarray, rule: tuple
    ) -> None:
        """The optimiser's centred step, given the couplings' and the fields' gradients and a decay for each site."""
