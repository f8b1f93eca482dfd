"""The Langevin sampler's parts, each alone: the kernel on a Gaussian likelihood, the monitor, and the rules."""

import numpy as np
import pytest
from scipy import stats

from pymc_ising._mcmc.langevin import kernel, rules
from pymc_ising._mcmc.langevin.curvature import Block, Coefficients, Curvature
from pymc_ising._mcmc.langevin.metric import Corrections, Metric
from pymc_ising._mcmc.langevin.monitor import GradientMonitor
from pymc_ising._mcmc.langevin.moves import Moves
from pymc_ising._mcmc.langevin.noise import ProportionalNoise
from pymc_ising._mcmc.langevin.priors import ElementwiseVariable, GaussianPrior, Priors
from pymc_ising._mcmc.langevin.settings import LangevinSettings

SETTINGS = LangevinSettings()
FISHER = np.array([[30.0, 12, 5], [12, 20, -6], [5, -6, 15]])
MAXIMUM = np.array([0.5, -0.2, 1.0])
COVARIANCE = np.linalg.inv(FISHER + np.eye(3))


def metric_for(fisher, corrections=None, step_size=0.4, refreshed=1.0):
    traits = Coefficients(np.zeros(3, bool), np.zeros(3), np.ones(3))
    noise = ProportionalNoise(Curvature([Block(np.arange(3), fisher)], traits, step_size), 1.0)
    return Metric(noise, step_size, corrections or Corrections.none(3), refreshed)


def run(metric, autocorrelation=0.0, n_steps=8000, variances=(1.0,)):
    """Under standard Normal priors, with gradients as noisy as those of one chain per observation."""
    rng = np.random.default_rng(0)
    prior = GaussianPrior(
        ElementwiseVariable("J", (3,), np.arange(3)), lambda _: np.repeat([[0], [1], [1], [np.inf]], 3, 1)
    )
    moves = Moves(Priors(lambda point: [point["J"]], [prior]), np.zeros(3, bool), SETTINGS, rng)
    state = kernel.LangevinState(moves.start({"J": MAXIMUM}), np.zeros(3))
    monitor = GradientMonitor(metric, np.zeros(3, bool), SETTINGS, rng)
    noises = np.zeros((2, 3))

    def estimate(coefficients):
        fresh = rng.standard_normal((2, 3)) @ np.linalg.cholesky(FISHER * rng.choice(variances)).T
        noises[:] = autocorrelation * noises + np.sqrt(1 - autocorrelation**2) * fresh
        return kernel.Statistics(FISHER @ MAXIMUM, FISHER @ coefficients + noises[0], noises[1].copy())

    draws = []
    for _ in range(n_steps):
        state, info = kernel.step(state, rng, estimate, metric, lambda surrogate: moves(surrogate, False), SETTINGS)
        monitor.add(info)
        draws.append(state.coefficients)
    return np.array(draws), monitor


def errors(draws):
    """Of the whitened draws' means and second moments, in standard errors of 40 batches."""
    white = np.linalg.solve(np.linalg.cholesky(COVARIANCE), (draws - COVARIANCE @ FISHER @ MAXIMUM).T).T
    moments = np.hstack([white, (white[:, :, None] * white[:, None] - np.eye(3)).reshape(-1, 9)])
    batches = moments.reshape(40, -1, 12).mean(axis=1)
    return np.abs(batches.mean(axis=0) / stats.sem(batches))


@pytest.mark.parametrize("damping", [np.zeros((3, 0)), np.array([[4.0], [4.0], [0.0]])], ids=["plain", "damped"])
@pytest.mark.parametrize("refreshed", [1.0, 0.5], ids=["fresh", "overrelaxed"])
def test_the_step_is_exact_for_a_gaussian_likelihood(damping, refreshed):
    draws, monitor = run(metric_for(FISHER, Corrections.none(3)._replace(damping=damping), refreshed=refreshed))
    assert errors(draws).max() < 5.5
    window = monitor.summary(3)
    assert not window.has_moved
    assert not rules.is_too_long(window, SETTINGS)
    assert rules.step_size_for_variation(0.4, window, SETTINGS) == 0.4
    assert monitor.curvature() == pytest.approx(1, abs=0.15)


def test_too_low_a_curvature_widens_the_draws_and_is_seen():
    draws, monitor = run(metric_for(FISHER / 4), n_steps=2000)
    assert errors(draws).max() > 5.5
    assert monitor.summary(3).has_moved
    assert rules.is_too_long(monitor.summary(3), SETTINGS)


def test_the_monitor_measures_the_chains_autocorrelation():
    monitor = run(metric_for(FISHER), autocorrelation=0.5, n_steps=2000)[1]
    assert monitor.autocorrelation(margin=0) == pytest.approx(0.5, abs=0.1)
    np.testing.assert_allclose(monitor.slow_directions()[1], [0.5] * 3, atol=0.1)


def test_the_monitor_measures_how_the_curvature_varies():
    monitor = run(metric_for(FISHER), variances=(0.5, 1.5))[1]
    assert monitor.summary(3).variation == pytest.approx(0.25, abs=0.1)


def test_overrelaxation_lessens_the_error_at_a_wall():
    """The likelihood of a log rate after one event, under a flat prior. The rate's posterior is Exponential(1)."""

    def mean_squared_score(refreshed):
        rng = np.random.default_rng(0)
        traits = Coefficients(np.zeros(1, bool), np.zeros(1), np.full(1, np.nan))
        noise = ProportionalNoise(Curvature([Block(np.arange(1), np.eye(1))], traits, 0.3), 0.0)
        metric = Metric(noise, 0.3, Corrections.none(1), refreshed)
        state, scores = kernel.LangevinState(np.zeros(1), np.zeros(1)), []

        def move(surrogate):
            surrogate.prior_precision[:] = 1e-9
            surrogate.gibbs([np.arange(1)], np.full(1, np.inf), rng)

        for _ in range(20_000):
            state, info = kernel.step(
                state, rng, lambda x: kernel.Statistics(np.ones(1), np.exp(x), np.zeros(1)), metric, move, SETTINGS
            )
            scores.append(info.gradient[0])
        return np.mean(np.square(scores))

    assert abs(mean_squared_score(0.1) - 1) < abs(mean_squared_score(1.0) - 1) / 2


def test_only_an_outlying_gradient_is_tamed():
    assert kernel.taming_factor(np.full(100, 1.4), SETTINGS) == 1
    assert kernel.taming_factor(np.append(np.zeros(99), 18), SETTINGS) == 3
    assert kernel.taming_factor(np.full(100, 4.2), SETTINGS) == pytest.approx(2)


def test_a_long_usual_gradient_does_not_lengthen_a_short_one():
    state, metric = kernel.LangevinState(np.zeros(3), np.array([1000.0, 0, 0])), metric_for(FISHER)
    for gradient in ([1.0, -1, 0], [1001.0, 1, 0]):
        np.testing.assert_allclose(kernel.tame(np.array(gradient), state, metric, SETTINGS)[0], gradient)
    assert 1000 < kernel.tame(np.array([5000.0, 0, 0]), state, metric, SETTINGS)[0][0] < 2000


def window(number=4, autocorrelation=(0.1, 0.2), tamed=0.0, variation=0.0):
    return rules.Window(number, 500, False, autocorrelation, 1.0, tamed, variation)


@pytest.mark.parametrize(
    ("autocorrelation", "expected"),
    [((0.3, 0.5), 10), ((0.4**0.5, 0.7), 20), ((0.0, 0.01), 5)],
    ids=["no clear evidence", "too slow", "at most halved"],
)
def test_the_sweeps_follow_the_autocorrelation(autocorrelation, expected):
    assert rules.next_sweeps(10, window(autocorrelation=autocorrelation), SETTINGS) == expected


def test_few_and_small_chains_get_more_sweeps():
    sizes = [(16, 16 * 100), (512, 512 * 20), (2, 2 * 2**16), (4000, 4000 * 100)]
    assert [rules.least_sweeps(*size, SETTINGS) for size in sizes] == [256, 8, 8, 3]


def test_the_step_size_falls_as_the_curvature_varies_but_not_in_early_windows():
    sizes = [rules.step_size_for_variation(0.4, window(variation=each), SETTINGS) for each in (0.03, 0.05, 0.11, 9)]
    assert sizes == pytest.approx([0.4, 0.07, 0.032, 0.032], abs=1e-3)
    assert rules.step_size_for_variation(0.4, window(1, variation=9), SETTINGS) == 0.4
    assert [rules.is_settled(window(number), 1.0, SETTINGS) for number in range(5)] == [0, 0, 0, 1, 1]
    assert rules.is_settled(window(2, tamed=0.1), 1.0, SETTINGS)


def test_slow_draws_are_thinned():
    noise = np.random.default_rng(0).normal(size=(2000, 2))
    slow = np.cumsum(noise, axis=0)
    assert [rules.steps_per_draw(4, draws, 1e-4, False, SETTINGS) for draws in (noise, slow)] == [4, 32]
