"""Markov chains fitted by counting."""

from .fit import fit_markov_chain
from .result import MarkovChainFit

__all__ = ["MarkovChainFit", "fit_markov_chain"]
