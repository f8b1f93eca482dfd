"""Everything that needs PyMC."""
