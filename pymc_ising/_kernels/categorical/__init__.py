"""Kernels for sites with K states, stored as the codes 1 to K. A clamp is a code, or 0 where the site is free.

A target's fields have K entries a node, and its couplings are read through an `Interaction`.
"""
