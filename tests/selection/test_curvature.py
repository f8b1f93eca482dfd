"""The Langevin step's numerical core, against dense algebra."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from scipy.special import softmax

import pymc_ising as pmi
from pymc_ising._base.states import CategoricalSpace
from pymc_ising._families.categorical import OrdinalFamily, PottsFamily
from pymc_ising._mcmc.langevin.curvature import Block, Coefficients, Curvature
from pymc_ising._mcmc.langevin.pseudo import Sample, expand
from pymc_ising._mcmc.langevin.surrogate import Surrogate
from pymc_ising._mcmc.linear_map import LinearMap
from pymc_ising._simulation.batch import Batch

IS_FIELD = np.arange(6) >= 3
STEP_SIZE = 0.5


def triangle(rng):
    """Three edges and three fields in a block a node, with one lift; and the same as a matrix."""
    roots = rng.normal(1, 1, (3, 3, 8))
    blocks = [Block(np.array([k, (k + 1) % 3, 3 + k]), root @ root.T / 8) for k, root in enumerate(roots)]
    curvature = Curvature(blocks, Coefficients(IS_FIELD, np.zeros(6), np.where(IS_FIELD, 1.0, np.nan)), STEP_SIZE)
    lift = rng.normal(size=(6, 1))
    curvature.set_low_rank(curvature.working_gradient(lift))
    matrix = lift @ lift.T
    for members, block in blocks:
        matrix[np.ix_(members, members)] += block
    return curvature, matrix


def test_products_and_noise():
    rng = np.random.default_rng(0)
    curvature, matrix = triangle(rng)
    np.testing.assert_allclose(curvature.times(np.eye(6)), matrix, atol=1e-4)
    np.testing.assert_allclose(curvature.times(np.ones(6)), matrix.sum(axis=1), atol=1e-4)
    np.testing.assert_allclose(curvature.diagonal, np.diag(matrix), rtol=1e-4)
    noise = curvature.original_gradient(curvature.noise(5000, rng))
    whitened = np.linalg.solve(np.linalg.cholesky(matrix), noise)
    np.testing.assert_allclose(np.cov(whitened), np.eye(6), atol=5.5 * np.sqrt(2 / 5000))


def test_one_pass_crosses_a_damped_block():
    """As a lift, so long a column would let a pass move each coefficient by a hundredth of its sd."""
    rng = np.random.default_rng(0)
    column = np.full((6, 1), 100.0)
    plain = Curvature([Block(np.arange(6), np.eye(6))], Coefficients(IS_FIELD, np.zeros(6), np.zeros(6)), 1.0)
    damped = plain.damped(column)
    matrix = np.eye(6) + column @ column.T
    np.testing.assert_allclose(damped.times(np.eye(6)), matrix, atol=0.02)
    np.testing.assert_allclose(plain.times(np.eye(6)), np.eye(6), atol=1e-5)
    draws = []
    for _ in range(2000):
        surrogate = Surrogate(damped, 1.0, np.zeros(6), np.zeros(6))
        surrogate.gibbs([np.arange(6)], np.full(6, np.inf), rng)
        draws.append(surrogate.coefficients)
    np.testing.assert_allclose(np.cov(draws, rowvar=False), np.linalg.inv(matrix), atol=5.5 * np.sqrt(2 / 2000))


def test_the_gibbs_pass_against_all_graphs():
    rng = np.random.default_rng(1)
    curvature, matrix = triangle(rng)
    score, prior_mean = rng.normal(0, 2, 6), rng.normal(0, 0.5, 6)
    surrogate = Surrogate(curvature, STEP_SIZE, curvature.working_gradient(score), np.zeros(6))
    surrogate.prior_precision[:], surrogate.natural[:] = 1, prior_mean
    draws, chances = [], []
    for _ in range(20_000):
        chances.append(
            surrogate.gibbs([np.arange(6)] * 2, np.where(IS_FIELD, np.inf, 0.4), rng, overrelaxation=0.9)[:, :3].ravel()
            / 2
        )
        draws.append(surrogate.coefficients.copy())
    np.testing.assert_allclose(surrogate.slope(), score - matrix @ draws[-1] / STEP_SIZE, atol=0.01)

    logs, moments = [], []
    for is_in in itertools.product([False, True], repeat=3):
        free = np.eye(6)[[*is_in, True, True, True]]
        precision, natural = free @ (matrix / STEP_SIZE + np.eye(6)) @ free.T, free @ (score + prior_mean)
        mean = np.linalg.solve(precision, natural)
        squares = natural @ mean - np.sum((free @ prior_mean) ** 2)
        logs.append(0.4 * sum(is_in) + (squares - np.linalg.slogdet(precision)[1]) / 2)
        moments.append([*is_in, *is_in, *np.logical_not(is_in), *(mean @ free)])
    seen = np.hstack([np.array(draws)[:, :3] != 0, chances, draws]).reshape(100, -1, 15).mean(axis=1)
    assert (np.abs(seen.mean(axis=0) - softmax(logs) @ moments) < 5.5 * seen.std(axis=0) / 10 + 1e-4).all()


@pytest.mark.parametrize(
    "family",
    [
        pmi.IsingModel(0.1, graph=pmi.complete(3))._family,
        pmi.RBMModel(np.ones((2, 2)))._family,
        PottsFamily(CategoricalSpace((3,)), pmi.complete(3)),
        OrdinalFamily(CategoricalSpace((2, 4, 3)), pmi.complete(3)),
    ],
    ids=lambda family: family.name,
)
@pytest.mark.parametrize("kinds", [1, 2])
def test_the_pseudo_likelihood_and_its_derivatives(family, kinds):
    """One or two rows of couplings and of fields, which share five coefficients."""
    rng = np.random.default_rng(0)
    rows = np.arange(12) % kinds
    at_zero = Batch(family, np.zeros((kinds, family.n_couplings)), rows, np.zeros((kinds, family.n_fields)), rows)
    linear = LinearMap(
        at_zero, scipy.sparse.csr_array(rng.normal(0, 0.3, (kinds * (family.n_couplings + family.n_fields), 5)))
    )
    states, weights, start = family.space.random((12, family.n_units), rng), rng.random(12), rng.normal(size=5)

    def log_pseudo_likelihood(coefficients):
        total = 0
        for row, unit in itertools.product(range(12), range(family.n_units)):
            rivals = np.tile(states[row], (len(family.space.codes), 1))
            rivals[:, unit] = family.space.codes
            chances = softmax(family.exponents(linear(coefficients).density_of(row), rivals))
            total += weights[row] * np.log(chances[family.space.codes == states[row, unit]].item())
        return total

    value, gradient, blocks = expand([Sample(linear, states, rows, weights)], start, np.arange(family.n_units))
    change = rng.normal(0, 0.003, 5)
    behind, here, ahead = (log_pseudo_likelihood(start + side * change) for side in (-1, 0, 1))
    curvature = change @ sum(block.matrix for block in blocks) @ change
    expected = [here, (ahead - behind) / 2, 2 * here - ahead - behind]
    np.testing.assert_allclose([value, gradient @ change, curvature], expected, rtol=2e-3)


@pytest.mark.parametrize(("chances", "has_floor"), [([0.3, 0.3, 0.4], False), ([0, 0.5, 0.5], True)])
def test_a_shift_of_all_levels_has_a_floor_only_if_one_level_needs_it(chances, has_floor):
    information = 100 * (np.diag(chances) - np.outer(chances, chances))
    to_fields = scipy.sparse.csr_array([[-1.0, 1, 0], [-1, 0, 1]])
    traits = Coefficients(np.ones(3, bool), np.ones(3), np.full(3, np.nan), to_fields.T @ to_fields)
    shift, all_but_first = Curvature([Block(np.arange(3), information)], traits, 0.4).quadratic(
        np.array([[1, 1, 1], [0, 1, 1.0]])
    )
    assert (shift > 0.5) == has_floor
    assert all_but_first > 0.5
