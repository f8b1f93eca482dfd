"""Layer 3: everything that needs PyMC."""
