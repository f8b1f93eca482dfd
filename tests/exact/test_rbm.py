"""The sum over an RBM's smaller layer against the plain oracle."""

import numpy as np
import pytest

from pymc_ising import TooLargeError
from pymc_ising._exact import rbm
from pymc_ising._exact.rbm import RBMSolver, rbm_exact_seconds
from tests import oracle

each_encoding = pytest.mark.parametrize("encoding", oracle.ENCODINGS)


def density(model):
    return model._densities()[0]


@pytest.fixture(params=["one chunk", "many chunks"])
def chunks(request, monkeypatch):
    if request.param == "many chunks":
        monkeypatch.setattr(rbm, "_TERMS_AT_ONCE", 2**7)
        monkeypatch.setattr(rbm, "_INNER_BITS", 2)


@each_encoding
@pytest.mark.parametrize("shape", [(1, 1), (7, 4), (5, 8), (6, 6)])
@pytest.mark.parametrize("scale", [0.7, 50, 1e4])
def test_log_z_and_means(chunks, encoding, shape, scale):
    model = oracle.random_rbm(*shape, encoding, scale)
    with np.errstate(all="raise"):
        log_z, means = model._family.moments(np.concatenate(model._parameters, axis=None))
        assert density(model).log_z() == pytest.approx(log_z, rel=1e-13)
    assert log_z == pytest.approx(oracle.log_z(model), rel=1e-12)
    p = oracle.probabilities(model)
    v, h = np.split(oracle.all_states(sum(shape), encoding), [shape[0]], axis=1)
    expected = np.concatenate([(v.T * p) @ h, p @ v, p @ h], axis=None)
    np.testing.assert_allclose(means, expected, atol=1e-12 * max(scale, 10))


def test_a_wide_layer_does_not_overflow():
    model = oracle.random_rbm(3000, 9, scale=2)
    h = oracle.all_states(9, "binary")
    exponents = h @ model.b_hidden + np.logaddexp(0, h @ model.W.T + model.b_visible).sum(axis=1)
    assert density(model).log_z() == pytest.approx(np.logaddexp.reduce(exponents), rel=1e-13)


@each_encoding
@pytest.mark.parametrize("shape", [(5, 4), (4, 5)])
def test_draws(chunks, encoding, shape):
    model = oracle.random_rbm(*shape, encoding)
    spins = density(model).draw_exactly(40_000, np.random.default_rng(0))
    assert spins.dtype == np.int8
    assert set(np.unique(spins)) == {-1, 1}
    oracle.assert_frequencies(spins, oracle.probabilities(model))


def test_parameters_that_are_not_finite():
    arguments = np.array([[1.0, np.inf]]), np.zeros(3)
    assert np.isnan(RBMSolver(1, 2).log_z(*arguments))
    assert all(np.isnan(part).all() for part in RBMSolver(1, 2).moments(*arguments))
    with pytest.raises(ValueError, match="finite"):
        RBMSolver(1, 2).draw(*arguments, 1, np.random.default_rng(0))


def test_the_limit():
    assert rbm_exact_seconds(25, 784) == rbm_exact_seconds(784, 25) < np.inf
    assert rbm_exact_seconds(784, 26) == rbm_exact_seconds(5000, 5000) == np.inf
    with pytest.raises(TooLargeError, match=r"2\^500 states.*limit is 2\^25"):
        RBMSolver(784, 500)
