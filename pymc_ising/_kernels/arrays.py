"""The bundles of arrays that kernels take. Indices are unsigned, which spares numba a sign test on each use."""

import math
from typing import NamedTuple

import numpy as np


class Adjacency(NamedTuple):
    """Each node's neighbours, as in a CSR matrix: entries ``start[i]`` to ``start[i + 1]`` are node i's."""

    start: np.ndarray
    neighbour: np.ndarray
    edge: np.ndarray
    ends: np.ndarray  # the two nodes of each edge


class Target(NamedTuple):
    """The distribution ∝ exp(beta × exponent), in spin coding.

    `fields` and `clamp` have one row, or one a chain. A clamp is +1, -1, or 0 where the site is free.
    """

    J: np.ndarray
    fields: np.ndarray
    clamp: np.ndarray
    beta: float


class Run(NamedTuple):
    """The chains to move in place, and where their draws go.

    `totals` is (chains, draws, columns): the exponent, the sum of spins, then any statistics of the method.
    A draw follows every `sweeps` sweeps; with no draws, the chains move by `sweeps` sweeps once.
    `states` is (chains, draws, sites), or has no draws if they are not kept. Kernels only read `streams`.
    """

    spins: np.ndarray
    streams: np.ndarray
    sweeps: int
    totals: np.ndarray
    states: np.ndarray


def aligned_zeros(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that start on a cache line, so that whole vectors do not straddle two."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    raw = np.zeros(size * np.dtype(dtype).itemsize + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + len(raw) - 64].view(dtype).reshape(shape)
