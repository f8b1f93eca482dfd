"""Layer 4: everything that needs PyMC."""
