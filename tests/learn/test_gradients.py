import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats
from scipy.special import expit

import pymc_ising as pmi
from pymc_ising._kernels.products import binary_product, layer_means, log_weight_ratios, sigmoid
from pymc_ising._kernels.updates import shuffled_rows
from pymc_ising._symbolic import log_weights

from ..oracle import FALSE_ALARM, all_states, probabilities, random_ising, random_rbm
from .likelihood import draw_rows, exact_gradient


def gradient(model, rows, weights, data_weights, dtype="float64"):
    """For the couplings and for the biases, and the units' means under the data."""
    couplings, fields, both = (np.array(array, dtype) for array in (*model._parameters, [weights, data_weights]))
    by_weight, by_unit = model._family.expected_statistics(couplings, fields, rows > 0, both)
    return by_weight, *by_unit


def signed_rows(rows, states, chances):
    """The data, and every state in place of the free chains, with the weights that the learners give them."""
    data_weights = np.append(np.full(len(rows), 1 / len(rows)), np.zeros(len(states)))
    return np.vstack([rows, states]), data_weights - np.append(np.zeros(len(rows)), chances), data_weights


def test_the_rbm_gradient_equals_its_closed_form_and_finite_differences():
    model = random_rbm(4, 3)
    rows, states = draw_rows(random_rbm(4, 3, seed=5), 30)[:, :4], all_states(4, "binary")
    joint, both = probabilities(model), all_states(7, "binary")
    inputs = signed_rows(rows, states, joint.reshape(16, 8).sum(axis=1))
    by_weight, by_bias, means = gradient(model, *inputs)

    hidden = expit(model.b_hidden + rows @ model.W)
    np.testing.assert_allclose(by_weight, rows.T @ hidden / 30 - (joint * both[:, :4].T) @ both[:, 4:], atol=1e-12)
    np.testing.assert_allclose(means, np.hstack([rows, hidden]).mean(axis=0))
    np.testing.assert_allclose(by_bias, means - joint @ both, atol=1e-12)
    np.testing.assert_allclose(np.append(by_weight, by_bias), exact_gradient(model, rows), atol=1e-8)


@pytest.mark.parametrize("graph", [pmi.complete(5), pmi.Graph(9, [(7, 2)]), pmi.Graph(2, [])], ids=repr)
def test_the_ising_gradient_equals_its_closed_form_and_finite_differences(graph):
    model = random_ising(graph, "binary")
    rows, states = draw_rows(random_ising(graph, "binary", seed=5), 30), all_states(graph.n_nodes, "binary")
    inputs = signed_rows(rows, states, probabilities(model))
    by_weight, by_bias, _ = gradient(model, *inputs)

    products = inputs[0][:, graph.edges].prod(axis=2)
    np.testing.assert_allclose(by_weight, inputs[1] @ products, atol=1e-12)
    np.testing.assert_allclose(np.append(by_weight, by_bias), exact_gradient(model, rows), atol=1e-8)


def test_the_float32_gradient_by_our_kernels_equals_the_float64_one():
    rng = np.random.default_rng(0)
    rows, weights = rng.random((45, 70)) < 0.3, rng.normal(size=(2, 45))
    model = pmi.RBMModel(*(rng.normal(size=shape) for shape in ((70, 99), 70, 99)))
    quick, plain = (gradient(model, rows, *weights, dtype) for dtype in ("float32", "float64"))
    for found, expected in zip(quick, plain, strict=True):
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, expected, atol=2e-5)


@pytest.mark.parametrize("model", [random_rbm(4, 3), random_ising(pmi.complete(4), "binary")], ids=repr)
def test_the_gradient_is_that_of_the_energy_in_logp(model):
    rows = all_states(4, "binary")
    weights = np.random.default_rng(0).normal(size=len(rows))
    blocks = [pt.tensor(shape=shape) for shape in model._family.block_shapes]
    slopes = pytensor.grad(log_weights(model._family, rows, *blocks) @ weights, blocks)
    couplings, fields = model._parameters
    expected = pytensor.function(blocks, slopes, mode="FAST_COMPILE")(
        couplings, *np.split(fields, [4])[: len(blocks) - 1]
    )
    found = gradient(model, rows, weights, weights)[:2]
    np.testing.assert_allclose(np.concatenate(found, axis=None), np.concatenate(expected, axis=None), atol=1e-12)


@pytest.mark.parametrize(
    "shape", [(12, 1, 64), (13, 31, 65), (40, 32, 64), (33, 67, 130), (100, 129, 63), (70, 129, 200)]
)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("share_of_ones", [0.1, 0.5])
def test_products_of_bits_equal_blas_at_awkward_sizes(shape, order, share_of_ones):
    rng = np.random.default_rng(0)
    bits = (rng.random(shape[:2]) < share_of_ones).copy(order)
    matrix = rng.integers(-99, 99, shape[1:]).astype(np.float32)
    np.testing.assert_array_equal(binary_product(bits, matrix), bits @ matrix)


def sigmoid_by_kernel(x):
    inputs, weights = x[None], np.ones((2, 1), np.float32)
    return layer_means(np.ones((1, 64), bool), inputs, np.zeros_like(x), weights)[0][0]


@pytest.mark.parametrize("function", [sigmoid, sigmoid_by_kernel])
def test_sigmoid_is_accurate_into_the_tail(function):
    size = 100_001
    x = np.append(np.linspace(-49, 60, size), [np.inf, np.nan]).astype(np.float32)
    np.testing.assert_allclose(function(x), special.expit(x.astype(float)), rtol=3e-6)
    assert 0 < function(np.full(size, -np.inf, np.float32)).max() < 1e-21


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-9), (np.float32, 2e-5)])
def test_weight_ratios_equal_differences_of_softplus(scale, dtype, error):
    rng = np.random.default_rng(0)
    inputs, changes = rng.normal(0, scale, (2, 6, 200)).astype(dtype).astype(float)
    signs = rng.choice([-1, 1], (6, 6))
    moved = inputs[:, None] + signs[..., None] * changes
    expected = (np.logaddexp(0, moved) - np.logaddexp(0, inputs[:, None])).sum(axis=2)
    np.testing.assert_allclose(
        log_weight_ratios(inputs.astype(dtype), changes.astype(dtype), signs), expected, atol=error
    )


@pytest.mark.parametrize("n_rows", [1, 2, 5, 16, 17, 1000])
def test_each_pass_meets_every_row_once(n_rows):
    rows = np.empty(3 * n_rows, np.int64)
    shuffled_rows(7, n_rows, 0, rows)
    np.testing.assert_array_equal(np.sort(rows.reshape(3, -1)), np.tile(np.arange(n_rows), (3, 1)))


def test_sorted_rows_are_spread_evenly_over_batches():
    rows = np.empty(20 * 6000, np.int64)
    shuffled_rows(7, 6000, 0, rows)
    in_first_half = (rows.reshape(-1, 100) < 3000).sum(axis=1)
    spread = np.sum((in_first_half - 50) ** 2) / 25
    assert FALSE_ALARM < stats.chi2.cdf(spread, 20 * 59) < 1 - FALSE_ALARM
