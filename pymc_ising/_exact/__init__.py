"""Layer 1: exact sums over all states. Ising solvers take spin coding, flat fields and couplings by edge."""

from .choice import exact_seconds, exact_solver
from .rbm import check_rbm_size, rbm_draw, rbm_exact_seconds, rbm_log_z, rbm_moments
from .solver import Solver

__all__ = [
    "Solver",
    "check_rbm_size",
    "exact_seconds",
    "exact_solver",
    "rbm_draw",
    "rbm_exact_seconds",
    "rbm_log_z",
    "rbm_moments",
]
