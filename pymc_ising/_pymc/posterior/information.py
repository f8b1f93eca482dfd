"""Two estimates of the Fisher information: the whole matrix for few coefficients, and blocks with lifts for many."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from ..._base.checks import TooLargeError
from ..._base.memory import check_memory
from .chains import Ensembles
from .curvature import Block, Coefficients, Curvature, cholesky
from .linear import LinearMap
from .noise import ChainNoise, DenseNoise, ProportionalNoise, typical_share
from .pseudo import block_members, expand

# The whole matrix is kept up to this many coefficients.
DENSE_LIMIT = 2000
# The blocks may hold this many numbers, as those of a complete graph on 500 nodes do.
MAX_ENTRIES = 130_000_000
_BYTES_AN_ENTRY = 28

_PAIRS_A_COEFFICIENT = 10
_FEW_PAIRS = 320
_AMPLE_PAIRS = 4000
_STATES_A_LOOK = 1000
# Smoothed statistics have so many chains that their noise is this share of the information, in a typical direction.
_WANTED_NOISE = 0.5
# That noise is measured on so many times fewer pairs.
_FEWER_SMOOTHED = 2
# Rows keep a chain each if more than this share of the coefficients rest on a few events, counted in floors.
_MOST_SPARSE = 0.1
_FEW_EVENTS = 16
_FIRST_RANK = 32
_MAX_RANK = 384
_FIRST_ROUNDS = 4
# A round of the iteration costs the rank times the square of the size, and this bounds it.
_MAX_WORK = 3e10
# Against the blocks, eigenvalues are lifted from this size on, and the rank grows while most exceed that one.
_LIFTED = 1.25
_STIFF = 2.5
# The most that the step size times an eigenvalue without a lift may be.
_UNLIFTED_STEP = 0.6


class Information(Protocol):
    """Takes `looks` in a window of warm-up, and then gives the curvature and the chains' noise for the next."""

    looks: int
    # The largest step size that the estimate is good enough for.
    step_size: float

    @property
    def time_a_draw(self) -> float:
        """The steps a draw times the step size."""

    def look(self, coefficients: np.ndarray) -> None: ...

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        """From the looks since last time, and the share `kept` of the earlier estimate."""

    def is_due(self, window: int) -> bool:
        """Whether a settled chain should measure again in this window."""


def check_size(maps: Sequence[LinearMap]) -> None:
    if is_dense(maps[0].n_coefficients):
        return
    n_entries = 0
    for unit in range(max(each.family.n_units for each in maps)):
        n_entries += len(block_members(maps, unit)) ** 2
        if n_entries > MAX_ENTRIES:
            raise TooLargeError(
                f"The Langevin step keeps the square of each node's number of parameters, up to {MAX_ENTRIES:,} "
                f"numbers in all, as on a complete graph of 500 nodes. This model's {maps[0].n_coefficients:,} "
                "parameters need more. Use fewer nodes or a sparser graph. For a point estimate, see `fit_younes`."
            )
    check_memory(_BYTES_AN_ENTRY * n_entries, "The Langevin step's curvature", "Use fewer nodes or a sparser graph.")


def is_dense(n_coefficients: int) -> bool:
    return n_coefficients <= DENSE_LIMIT


def information_for(chains: Ensembles, rng: np.random.Generator) -> Information:
    return (DenseInformation if is_dense(chains.n_coefficients) else BlockInformation)(chains, rng)


class DenseInformation:
    """The covariance of the chains' statistics. Where those are smoothed, it also sets the number of chains."""

    looks = 8
    step_size = 0.4

    def __init__(self, chains: Ensembles, rng: np.random.Generator) -> None:
        self._chains = chains
        self._rng = rng
        size = chains.n_coefficients
        # With few chains, as on one large lattice, each pair costs a round of sweeps. Rare pairs need as many as rows.
        least = np.clip(64 * chains.n_pairs, _FEW_PAIRS, _AMPLE_PAIRS)
        self._pairs_a_look = max(_PAIRS_A_COEFFICIENT * size, least, chains.n_rows) // self.looks
        # The covariance of the plain statistics, and of the smoothed ones if the chains use those.
        self._estimate, self._total = np.zeros((2, 1 + chains.is_smoothed, size, size), np.float32)
        self._count = 0

    @property
    def time_a_draw(self) -> float:
        """Smoothing leaves some directions far noisier than most, and those move more slowly."""
        return 4.0 if self._chains.is_smoothed else 1.5

    def look(self, coefficients: np.ndarray) -> None:
        for is_smoothed, total in enumerate(self._total[: 1 + self._chains.is_smoothed]):
            n_pairs = self._pairs_a_look // (_FEWER_SMOOTHED if is_smoothed else 1)
            for columns in self._chains.differences(coefficients, n_pairs, bool(is_smoothed)):
                total += columns @ columns.T
        self._count += 1

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        chains = self._chains
        self._estimate = kept * self._estimate + (1 - kept) / self._count * self._total
        self._total[:] = 0
        self._count = 0
        members = np.arange(len(coefficients))
        fisher = self._estimate[0]
        if chains.is_smoothed:
            root = cholesky(fisher + np.diag(traits.floor))
            share = typical_share(root, self._estimate[1], self._rng)
            is_sparse = np.mean(np.diag(root) ** 2 < _FEW_EVENTS * traits.floor) > _MOST_SPARSE
            chains.resize(1.0 if is_sparse else share / _WANTED_NOISE)
        if not chains.is_smoothed:
            curvature = Curvature([Block(members, fisher)], traits, step_size)
            return ProportionalNoise(curvature, chains.noise)
        noise = chains.noise * self._estimate[1]
        curvature = Curvature([Block(members, fisher + step_size * noise)], traits, step_size)
        return DenseNoise(curvature, fisher, noise, chains.noise * share)

    def is_due(self, window: int) -> bool:
        return True


class Spectrum(NamedTuple):
    """Within a basis, the information's eigenvalues against the blocks, and both of those times the eigenvectors."""

    values: np.ndarray
    of_blocks: np.ndarray
    of_fisher: np.ndarray

    def improved(self, curvature: Curvature) -> np.ndarray:
        """The next basis. The shift damps the bulk of the spectrum, which lies near 1."""
        return curvature.solve_blocks(self.of_fisher - np.float32(0.75) * self.of_blocks)


class BlockInformation:
    """The pseudo-likelihood's information, which counts each edge twice and is halved there, plus lifts.

    That is exact for independent nodes. Items that share a factor add a few far larger eigenvalues, which subspace
    iteration finds (Halko, Martinsson and Tropp 2011), with fresh states in each round.
    """

    looks = 2
    step_size = 0.25
    time_a_draw = 2.0

    def __init__(self, chains: Ensembles, rng: np.random.Generator) -> None:
        self._chains = chains
        self._rng = rng
        self._units = np.arange(chains.n_units)
        self._estimate: list[Block] = []
        self._total: list[Block] = []
        self._count = 0
        self._basis = np.zeros((chains.n_coefficients, 0), np.float32)

    def look(self, coefficients: np.ndarray) -> None:
        n_states = max(_STATES_A_LOOK, self._chains.n_rows // self.looks)
        blocks = expand(self._chains.samples(n_states), coefficients, self._units).blocks
        self._total = _blend(blocks, 1.0, self._total, 1.0)
        self._count += 1

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        self._estimate = _blend(self._total, (1 - kept) / self._count, self._estimate, kept)
        self._total = []
        self._count = 0
        curvature = Curvature(self._estimate, traits, step_size, coupling_share=0.5)
        curvature.set_lifts(self._lifts(curvature, coefficients))
        return ProportionalNoise(curvature, self._chains.noise)

    def is_due(self, window: int) -> bool:
        return window in (1, 2)

    def _lifts(self, curvature: Curvature, coefficients: np.ndarray) -> np.ndarray:
        limit = min(_MAX_RANK, curvature.size // 2, max(_FIRST_RANK, int(_MAX_WORK / curvature.size**2)))
        if self._basis.size:
            spectrum = self._iterate(curvature.sheared_change(self._basis), curvature, coefficients, 1)
        else:
            basis = self._widened(self._basis, curvature, min(_FIRST_RANK, limit))
            spectrum = self._iterate(basis, curvature, coefficients, _FIRST_ROUNDS)
        if len(spectrum.values) < limit and np.median(spectrum.values) > _STIFF:
            basis = self._widened(spectrum.improved(curvature), curvature, limit)
            spectrum = self._iterate(basis, curvature, coefficients, _FIRST_ROUNDS - 1)
        self._basis = curvature.unsheared_change(spectrum.improved(curvature))
        # The eigenvalues that were left out are about as large as the lower ones that were found.
        self.step_size = min(BlockInformation.step_size, _UNLIFTED_STEP / max(np.quantile(spectrum.values, 0.25), 1))
        is_lifted = spectrum.values > _LIFTED
        return spectrum.of_blocks[:, is_lifted] * np.sqrt(spectrum.values[is_lifted] - 1)

    def _iterate(self, basis: np.ndarray, curvature: Curvature, coefficients: np.ndarray, rounds: int) -> Spectrum:
        spectrum = self._ritz(basis, curvature, coefficients)
        for _ in range(rounds - 1):
            spectrum = self._ritz(spectrum.improved(curvature), curvature, coefficients)
        return spectrum

    def _widened(self, basis: np.ndarray, curvature: Curvature, rank: int) -> np.ndarray:
        fresh = self._rng.standard_normal((len(basis), rank - basis.shape[1]), np.float32)
        scale = np.where(curvature.diagonal > 0, curvature.operator.diagonal**-0.5, 0)
        return np.hstack([basis, fresh * scale[:, None].astype(np.float32)])

    def _ritz(self, basis: np.ndarray, curvature: Curvature, coefficients: np.ndarray) -> Spectrum:
        of_blocks = curvature.blocks_times(basis)
        n_pairs = max(curvature.size, _AMPLE_PAIRS)
        product = self._chains.fisher_times(coefficients, curvature.unsheared_change(basis), n_pairs)
        of_fisher = curvature.sheared_score(product)
        wide = basis.T.astype(float)
        gram = wide @ of_blocks
        values, rotation = scipy.linalg.eigh(wide @ of_fisher, gram + np.diag(1e-4 * np.diag(gram) + 1e-20))
        rotation = rotation.astype(np.float32)
        return Spectrum(values, of_blocks @ rotation, of_fisher @ rotation)


def _blend(blocks: list[Block], weight: float, others: list[Block], their_weight: float) -> list[Block]:
    """In place of `blocks`. `others` may be empty."""
    for number, block in enumerate(blocks):
        block.matrix[:] *= weight
        if others:
            block.matrix[:] += their_weight * others[number].matrix
    return blocks
