"""Convergence checks that make sense for spins."""

from .diagnose import diagnose
from .report import Diagnosis

__all__ = ["Diagnosis", "diagnose"]
