"""Ising models, Boltzmann machines and Markov chains for PyMC."""

from importlib import import_module
from typing import Any

_HOMES = {
    "Graph": "._base.graph",
    "lattice": "._base.builders",
    "complete": "._base.builders",
    "IsingModel": "._models",
    "RBMModel": "._models",
    "simulate": "._inference.simulate",
    "log_partition": "._inference.partition",
    "log_likelihood": "._inference.partition",
    "marginals": "._inference.partition",
    "Ising": "._pymc.distributions",
    "RBM": "._pymc.distributions",
    "IsingGibbs": "._pymc.steps",
    "RBMGibbs": "._pymc.steps",
    "sample": "._pymc.sample",
    "fit_younes": "._learn",
    "fit_cd": "._learn",
    "LabelledRBMModel": "._models.labelled",
    "save": "._storage",
    "load": "._storage",
    "diagnose": "._diagnose",
    "fit_markov_chain": "._markov",
    "markov_chain_model": "._pymc.markov",
    "check_posterior_mode": "._pymc.markov",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    if name in ("Ising", "RBM"):
        import_module("._pymc.steps", __name__)
    return getattr(import_module(_HOMES[name], __name__), name)
