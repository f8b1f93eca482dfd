"""Layer 0: compiled loops. They see checked arrays of spins, and allocate next to nothing.

numba's disk cache notices a change to a kernel's own file only. After editing a module that kernels
call into, delete this folder's ``__pycache__``.
"""
