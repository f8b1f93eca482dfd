"""Two estimates of the Fisher information: the whole matrix, or for many coefficients blocks plus a low rank."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import scipy.linalg

from ..._base.checks import TooLargeError
from ..._base.memory import check_memory
from ..linear_map import LinearMap
from .curvature import Block, Coefficients, Curvature, cholesky
from .gradient import ChainGradient
from .noise import ChainNoise, DenseNoise, ProportionalNoise, typical_share
from .pseudo import block_members, expand
from .settings import LangevinSettings

# The blocks may hold this many numbers, as those of a complete graph on 500 nodes do.
MAX_ENTRIES = 130_000_000
_BYTES_AN_ENTRY = 28

# The noise of Rao-Blackwellised statistics is measured on so many times fewer pairs.
_FEWER_SMOOTHED = 2
_FIRST_ROUNDS = 4


class Information(Protocol):
    """Takes `measurements` in a window of warm-up, and then gives the curvature and the chains' noise for the next."""

    measurements: int
    # The largest step size that the estimate is good enough for.
    step_size: float

    @property
    def time_per_draw(self) -> float:
        """The steps per draw times the step size."""

    def measure(self, coefficients: np.ndarray) -> None: ...

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        """From the measurements since last time, and the share `kept` of the earlier estimate."""

    def is_due(self, window: int) -> bool:
        """Whether a settled chain should measure again in this window."""


def check_size(maps: Sequence[LinearMap], settings: LangevinSettings) -> None:
    if maps[0].n_coefficients <= settings.dense_limit:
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


def information_for(chains: ChainGradient, settings: LangevinSettings, rng: np.random.Generator) -> Information:
    kind = DenseInformation if chains.n_coefficients <= settings.dense_limit else BlockInformation
    return kind(chains, settings, rng)


class DenseInformation:
    """The covariance of the chains' statistics. Where those are smoothed, it also sets the number of chains."""

    measurements = 8

    def __init__(self, chains: ChainGradient, settings: LangevinSettings, rng: np.random.Generator) -> None:
        self._chains = chains
        self._settings = settings
        self._rng = rng
        self.step_size = settings.dense_step_size
        size = chains.n_coefficients
        # With few chains, as on one large lattice, each pair costs a round of sweeps. Rare pairs need as many as rows.
        least = np.clip(64 * chains.n_pairs, settings.least_pairs, settings.ample_pairs)
        self._pairs_per_measurement = (
            max(settings.pairs_per_coefficient * size, least, chains.n_rows) // self.measurements
        )
        # The covariance of the plain statistics, and of the smoothed ones if the chains use those.
        self._estimate, self._total = np.zeros((2, 1 + chains.is_smoothed, size, size), np.float32)
        self._count = 0

    @property
    def time_per_draw(self) -> float:
        """Smoothing leaves some directions far noisier than most, and those move more slowly."""
        return 4.0 if self._chains.is_smoothed else 1.5

    def measure(self, coefficients: np.ndarray) -> None:
        for is_smoothed, total in enumerate(self._total[: 1 + self._chains.is_smoothed]):
            n_pairs = self._pairs_per_measurement // (_FEWER_SMOOTHED if is_smoothed else 1)
            for columns in self._chains.differences(coefficients, n_pairs, bool(is_smoothed)):
                total += columns @ columns.T
        self._count += 1

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        chains, settings = self._chains, self._settings
        self._estimate = kept * self._estimate + (1 - kept) / self._count * self._total
        self._total[:] = 0
        self._count = 0
        members = np.arange(len(coefficients))
        fisher = self._estimate[0]
        if chains.is_smoothed:
            root = cholesky(fisher + np.diag(traits.floor))
            share = typical_share(root, self._estimate[1], self._rng)
            chains.resize(share / settings.wanted_noise if chains.has_ample_data(np.diag(root) ** 2) else 1.0)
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
    """The pseudo-likelihood's information, which counts each edge twice and is halved there, plus a low rank.

    That is exact for independent nodes. Items that share a factor add a few far larger eigenvalues, which subspace
    iteration finds (Halko, Martinsson and Tropp 2011), with fresh states in each round.
    """

    measurements = 4
    time_per_draw = 2.0

    def __init__(self, chains: ChainGradient, settings: LangevinSettings, rng: np.random.Generator) -> None:
        self._chains = chains
        self._settings = settings
        self.step_size = settings.block_step_size
        self._rng = rng
        self._units = np.arange(chains.n_units)
        self._n_pairs = max(chains.n_coefficients, settings.ample_pairs)
        self._estimate: list[Block] = []
        self._total: list[Block] = []
        self._count = 0
        self._basis = np.zeros((chains.n_coefficients, 0), np.float32)
        # The information times the basis, summed over the measurements. It varies across the posterior.
        self._product = self._basis.copy()

    def measure(self, coefficients: np.ndarray) -> None:
        n_states = max(self._settings.least_states, self._chains.n_rows) // self.measurements
        blocks = expand(self._chains.samples(n_states), coefficients, self._units).blocks
        self._total = _blend(blocks, 1.0, self._total, 1.0)
        if self._basis.size:
            self._product += self._chains.fisher_times(coefficients, self._basis, self._n_pairs // self.measurements)
        self._count += 1

    def estimate(self, coefficients: np.ndarray, traits: Coefficients, step_size: float, kept: float) -> ChainNoise:
        self._estimate = _blend(self._total, (1 - kept) / self._count, self._estimate, kept)
        self._product /= self._count
        self._total = []
        self._count = 0
        curvature = Curvature(self._estimate, traits, step_size, coupling_share=0.5)
        curvature.set_low_rank(self._low_rank(curvature, coefficients, has_moved=not kept))
        return ProportionalNoise(curvature, self._chains.noise)

    def is_due(self, window: int) -> bool:
        return window in (1, 2)

    def _low_rank(self, curvature: Curvature, coefficients: np.ndarray, has_moved: bool) -> np.ndarray:
        settings = self._settings
        affordable = max(settings.first_rank, int(settings.most_work / curvature.size**2))
        limit = min(settings.most_rank, curvature.size // 2, affordable)
        if self._basis.size:
            spectrum = _ritz(curvature.working_change(self._basis), self._product, curvature)
            if has_moved:
                # A basis from somewhere else misses stiff directions, along which the steps would be unstable.
                spectrum = self._iterate(spectrum.improved(curvature), curvature, coefficients, _FIRST_ROUNDS - 2)
        else:
            basis = self._widened(self._basis, curvature, min(settings.first_rank, limit))
            spectrum = self._iterate(basis, curvature, coefficients, _FIRST_ROUNDS)
        if len(spectrum.values) < limit and np.median(spectrum.values) > settings.stiff_eigenvalue:
            basis = self._widened(spectrum.improved(curvature), curvature, limit)
            spectrum = self._iterate(basis, curvature, coefficients, _FIRST_ROUNDS - 1)
        self._basis = curvature.original_change(spectrum.improved(curvature))
        self._product = np.zeros_like(self._basis)
        # The eigenvalues that were left out are about as large as the lower ones that were found.
        left_out = max(np.quantile(spectrum.values, 0.25), 1)
        self.step_size = min(settings.block_step_size, settings.uncorrected_step / left_out)
        is_corrected = spectrum.values > settings.corrected_eigenvalue
        return spectrum.of_blocks[:, is_corrected] * np.sqrt(spectrum.values[is_corrected] - 1)

    def _iterate(self, basis: np.ndarray, curvature: Curvature, coefficients: np.ndarray, rounds: int) -> Spectrum:
        for number in range(1, rounds + 1):
            product = self._chains.fisher_times(coefficients, curvature.original_change(basis), self._n_pairs)
            spectrum = _ritz(basis, product, curvature)
            if number < rounds:
                basis = spectrum.improved(curvature)
        return spectrum

    def _widened(self, basis: np.ndarray, curvature: Curvature, rank: int) -> np.ndarray:
        fresh = self._rng.standard_normal((len(basis), rank - basis.shape[1]), np.float32)
        scale = np.where(curvature.diagonal > 0, curvature.operator.diagonal**-0.5, 0)
        return np.hstack([basis, fresh * scale[:, None].astype(np.float32)])


def _ritz(basis: np.ndarray, product: np.ndarray, curvature: Curvature) -> Spectrum:
    """`basis` is in the working basis, and the information's `product` with it in the coefficients' own."""
    of_blocks = curvature.blocks_times(basis)
    of_fisher = curvature.working_gradient(product)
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
