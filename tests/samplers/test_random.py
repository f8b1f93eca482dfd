"""The random streams, seen through uncoupled spins, and the resolution of a draw."""

import numba
import numpy as np
import pytest
from scipy import special, stats

import pymc_ising as pmi
from pymc_ising._kernels.random import word
from pymc_ising._kernels.sigmoid import draw_exactly
from tests import oracle

KERNELS = {
    "packed": (pmi.lattice((32, 32)), 0.0, 8),
    "blocks": (pmi.lattice((32, 32)), 1e-12, 8),
    "lanes": (pmi.lattice((8, 16)), 1e-12, 64),
}


def uncoupled(kernel, field, draws):
    graph, noise, chains = KERNELS[kernel]
    model = pmi.IsingModel(0.0, field + noise * np.random.default_rng(0).normal(size=graph.shape), graph=graph)
    result = pmi.simulate(model, draws, tune=0, chains=chains, method="gibbs", random_seed=0)
    return result["posterior"]["x"].values.reshape(chains, draws, -1)


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_correlation_across_lanes_chains_or_sweeps(kernel):
    """Every circular shift in all three axes at once: a million correlations, each standard normal if all is well."""
    x = uncoupled(kernel, 0.3, 128)
    x = (x - np.tanh(0.3)) * np.cosh(0.3)
    scores = np.fft.irfftn(np.abs(np.fft.rfftn(x)) ** 2).ravel()[1:] / np.sqrt(x.size)
    # A shift by half a period counts each pair twice.
    assert np.sort(np.abs(scores))[-8] < stats.norm.isf(oracle.FALSE_ALARM / x.size)
    assert np.abs(scores).max() < 8
    assert abs(scores.std() - 1) < 0.01


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("kernel", KERNELS)
def test_joint_patterns_of_eight_neighbours(kernel, axis):
    patterns = np.moveaxis(uncoupled(kernel, 0.2, 256), axis, -1).reshape(-1, 8)
    oracle.assert_frequencies(patterns, oracle.probabilities(pmi.IsingModel(np.zeros((8, 8)), 0.2)))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("kernel", KERNELS)
def test_flips_rarer_than_the_quick_bits_resolve(kernel, sign):
    chance = 2.0**-18
    x = uncoupled(kernel, sign * special.logit(chance) / 2, 8192)
    assert stats.binomtest(int(np.count_nonzero(x == sign)), x.size, chance).pvalue > oracle.FALSE_ALARM


@numba.njit
def _first_words_and_extremes(key):
    return (
        [word(key, index) for index in (1, 2, 3)],
        draw_exactly(np.inf, key, 0),
        draw_exactly(-np.inf, key, 0),
    )


def test_words_are_splitmix64():
    published = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert _first_words_and_extremes(np.uint64(0)) == (published, 1, -1)
