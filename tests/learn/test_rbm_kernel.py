"""The RBM's sweeps take shortcuts that depend on the number of chains. None may change a draw."""

import numpy as np
import pytest

from pymc_ising._samplers import Chains
from pymc_ising._samplers.rbm import RBMSampler

from ..oracle import random_rbm


@pytest.mark.parametrize(
    ("shape", "scale", "shift"),
    [((70, 33), 0.5, 0), ((5, 130), 3.0, 0), ((9, 64), 1.0, 0), ((20, 7), 1.0, 0), ((150, 97), 0.3, -3)],
)
def test_many_chains_at_once_equal_each_alone(shape, scale, shift):
    model, rng = random_rbm(*shape, scale=scale), np.random.default_rng(0)
    clamp = rng.choice([-1, 0, 1], (70, sum(shape)), p=[0.05, 0.9, 0.05])
    fields = np.append(model.b_visible, model.b_hidden) + shift
    sampler, together = RBMSampler(*shape), Chains.start(70, sum(shape), rng)
    start = together.copy()
    sampler.set_parameters(model.W, fields, clamp, 0.9)
    totals, states = sampler.record(together, 50, 4)
    for chain in range(70):
        sampler.set_parameters(model.W, fields, clamp[chain], 0.9)
        alone = sampler.record(start.copy(slice(chain, chain + 1)), 50, 4)
        np.testing.assert_array_equal(alone[0][0], totals[chain])
        np.testing.assert_array_equal(alone[1][0], states[chain])
    v, h = np.split(states > 0, [shape[0]], axis=2)
    np.testing.assert_allclose(totals[..., 0], (states > 0) @ fields + ((v @ model.W) * h).sum(axis=2))


@pytest.mark.parametrize("shape", [(3, 2), (17, 33), (70, 97)])
def test_single_precision_weights_draw_as_their_double_precision_copy(shape):
    rng = np.random.default_rng(0)
    W, fields = rng.normal(size=shape).astype(np.float32), rng.normal(size=sum(shape))
    sampler, start, runs = RBMSampler(*shape), Chains.start(20, sum(shape), rng), []
    for weights in (W, W.astype(float)):
        sampler.set_parameters(np.ones(shape), fields)
        sampler.set_parameters(weights, fields)
        runs.append(sampler.record(start.copy(), 50))
    np.testing.assert_array_equal(runs[0][1], runs[1][1])
    np.testing.assert_allclose(runs[0][0], runs[1][0])
    np.testing.assert_array_equal(sampler._visible.rows[:, : shape[0]], W.T)


def test_weights_changed_in_place_are_noticed():
    W, sampler = np.zeros((3, 2)), RBMSampler(3, 2)
    chains = Chains.start(1, 5, np.random.default_rng(0))
    for sign in (1, -1):
        W[0, 0] = 100 * sign
        sampler.set_parameters(W, np.zeros(5), [0, 0, 0, 1, 0])
        assert (sampler.record(chains, 30)[1][..., 0] == sign).all()
