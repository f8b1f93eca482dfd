"""Layer 2: energies and log Z as PyTensor graphs."""

from .energy import ising_energy, ising_local_fields, ising_statistics, rbm_energy, rbm_free_energy

__all__ = ["ising_energy", "ising_local_fields", "ising_statistics", "rbm_energy", "rbm_free_energy"]
