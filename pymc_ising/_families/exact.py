"""The optional protocol of families whose log Z can be summed exactly."""

from abc import ABC, abstractmethod

import numpy as np

from .._base.checks import TooLargeError
from .._exact import Solver


class ExactSums(ABC):
    """A family that has it also overrides `Family.exact_seconds`. Without it, log Z is always estimated."""

    @property
    @abstractmethod
    def solver(self) -> Solver:
        """Raises `TooLargeError` past the limits."""

    @abstractmethod
    def recode_means(self, pairs: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means of the user's statistics, from those that the solver gives."""

    @abstractmethod
    def probabilities(self, means: np.ndarray) -> np.ndarray:
        """Each unit's marginal probabilities, from the solver's means."""


def exact_sums(family: object) -> ExactSums:
    if not isinstance(family, ExactSums):
        raise TooLargeError(f"There is no exact inference for {family}. Estimate means from the draws of `simulate`.")
    return family
