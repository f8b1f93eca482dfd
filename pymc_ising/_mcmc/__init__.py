"""Samplers of a posterior whose log Z is out of reach, in NumPy alone. `_pymc/posterior` adapts them to PyMC."""
