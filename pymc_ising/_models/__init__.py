"""Models with known parameters, as plain, immutable arrays."""

from .base import PlainModel, check_model
from .categorical import OrdinalModel, PottsModel
from .ising import IsingModel
from .labelled import LabelledRBMModel
from .pairwise import PairwiseModel
from .rbm import RBMModel

__all__ = [
    "IsingModel",
    "LabelledRBMModel",
    "OrdinalModel",
    "PairwiseModel",
    "PlainModel",
    "PottsModel",
    "RBMModel",
    "check_model",
]
