"""Log weights and log Z as PyTensor graphs. Each family registers its own."""

from . import categorical, ising, pairwise, rbm
from .weights import in_support, log_pseudo_likelihood, log_weights, total_log_weight

__all__ = [
    "categorical",
    "in_support",
    "ising",
    "log_pseudo_likelihood",
    "log_weights",
    "pairwise",
    "rbm",
    "total_log_weight",
]
