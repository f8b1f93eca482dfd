"""Kernels for sites with K states, stored as the codes 1 to K. A clamp is a code, or 0 where the site is free.

A target's fields have K entries a node. An edge adds J × 1[x = x′] to the exponent (Potts), or J × x × x′ on the values
0 to K − 1 (ordinal).
"""
