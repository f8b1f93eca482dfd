"""Draws from any family, and the one policy that chooses between exact draws and chains."""
