"""Layer 2: simulation and normalising constants of plain models."""
