"""Boltzmann machines learnt from data. All training is in binary coding and float32."""

from .fit import fit_cd, fit_younes
from .result import BoltzmannFit

__all__ = ["BoltzmannFit", "fit_cd", "fit_younes"]
