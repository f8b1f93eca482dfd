"""Markov chains as PyMC distributions: observed or hidden, in discrete or continuous time."""
