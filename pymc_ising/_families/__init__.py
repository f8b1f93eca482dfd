"""Each kind of model without its parameters. All that differs between kinds is here, in NumPy alone."""

from .binary import BinaryFamily
from .categorical import OrdinalFamily, PottsFamily
from .family import Density, Family
from .ising import IsingFamily
from .pairwise import PairwiseFamily
from .protocols import ClusterMoves, LatentUnits, Learnable
from .rbm import RBMFamily

__all__ = [
    "BinaryFamily",
    "ClusterMoves",
    "Density",
    "Family",
    "IsingFamily",
    "LatentUnits",
    "Learnable",
    "OrdinalFamily",
    "PairwiseFamily",
    "PottsFamily",
    "RBMFamily",
]
