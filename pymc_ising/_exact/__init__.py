"""Exact sums over all states. Ising solvers take spin coding, flat fields and couplings by edge."""

from .choice import categorical_plan, spin_plan
from .solver import Solver

__all__ = ["Solver", "categorical_plan", "spin_plan"]
