"""Layer 1: models as plain, immutable arrays."""

from .ising import IsingModel
from .rbm import RBMModel

__all__ = ["IsingModel", "RBMModel"]
