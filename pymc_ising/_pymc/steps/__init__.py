"""The Gibbs steps that `pymc.sample` assigns to our variables."""

from .gibbs import IsingGibbs, RBMGibbs

__all__ = ["IsingGibbs", "RBMGibbs"]
