"""Exact sums over all states. Ising solvers take spin coding, flat fields and couplings by edge."""

from .choice import exact_seconds, exact_solver
from .solver import Solver

__all__ = ["Solver", "exact_seconds", "exact_solver"]
