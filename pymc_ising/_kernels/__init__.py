"""Compiled loops. They see checked arrays of spins, and allocate next to nothing."""
