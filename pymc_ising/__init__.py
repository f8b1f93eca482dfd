"""Ising models, Boltzmann machines and Markov chains for PyMC."""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from ._base.builders import complete, lattice
from ._base.checks import TooLargeError
from ._base.graph import Graph
from ._diagnose import Diagnosis, diagnose
from ._learn import BoltzmannFit, fit_cd, fit_younes
from ._likelihood.partition import LogLikelihoods, LogPartition, log_likelihood, log_partition, marginals
from ._markov import MarkovChainFit, fit_markov_chain
from ._models import IsingModel, LabelledRBMModel, OrdinalModel, PairwiseModel, PottsModel, RBMModel
from ._models.alignments import coupling_strengths, similarity_weights
from ._pymc.categorical import Ordinal, OrdinalGibbs, Potts, PottsGibbs
from ._pymc.chains.distributions import HiddenMarkov, MarkovChain
from ._pymc.chains.multistate import multistate_model
from ._pymc.chains.relabel import relabel
from ._pymc.chains.states import hidden_states
from ._pymc.chains.step import MarkovGibbs
from ._pymc.distributions import RBM, Ising
from ._pymc.log_likelihood import compute_log_likelihood
from ._pymc.markov import PosteriorModeCheck, check_posterior_mode, markov_chain_model
from ._pymc.network import network_model
from ._pymc.pairwise import Pairwise, PairwiseGibbs
from ._pymc.posterior.report import MixingWarning
from ._pymc.sample import sample
from ._pymc.steps import IsingGibbs, RBMGibbs
from ._results.centrality import centrality
from ._results.edges import edge_table
from ._results.multistate import transition_probabilities
from ._results.sensitivity import prior_sensitivity
from ._simulation.simulate import simulate
from ._storage import load, save
from ._studies.predict import predict

__version__ = "0.2.0"

__all__ = [
    "RBM",
    "BoltzmannFit",
    "Diagnosis",
    "Graph",
    "HiddenMarkov",
    "Ising",
    "IsingGibbs",
    "IsingModel",
    "LabelledRBMModel",
    "LogLikelihoods",
    "LogPartition",
    "MarkovChain",
    "MarkovChainFit",
    "MarkovGibbs",
    "MixingWarning",
    "Ordinal",
    "OrdinalGibbs",
    "OrdinalModel",
    "Pairwise",
    "PairwiseGibbs",
    "PairwiseModel",
    "PosteriorModeCheck",
    "Potts",
    "PottsGibbs",
    "PottsModel",
    "RBMGibbs",
    "RBMModel",
    "TooLargeError",
    "centrality",
    "check_posterior_mode",
    "complete",
    "compute_log_likelihood",
    "coupling_strengths",
    "diagnose",
    "edge_table",
    "fit_cd",
    "fit_markov_chain",
    "fit_younes",
    "hidden_states",
    "lattice",
    "load",
    "log_likelihood",
    "log_partition",
    "marginals",
    "markov_chain_model",
    "multistate_model",
    "network_model",
    "predict",
    "prior_sensitivity",
    "relabel",
    "sample",
    "save",
    "similarity_weights",
    "simulate",
    "transition_probabilities",
]


def __getattr__(name: str) -> _ModuleType:
    """These two load matplotlib and scikit-learn, so they wait until they are used."""
    if name in ("estimators", "plots"):
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
