"""Ising models, Boltzmann machines and Markov chains for PyMC."""

from importlib import import_module
from typing import Any

_HOMES = {
    "fit_markov_chain": "._markov",
    "markov_chain_model": "._pymc.markov",
    "check_posterior_mode": "._pymc.markov",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
