"""The compiled loops, against enumeration and arithmetic of high precision."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from pymc_ising._kernels.forward_backward import IN_LOGS, SCALED
from pymc_ising._markov import paths
from pymc_ising._markov.generators import Intervals, exponentials, rate_gradients, stationary_laws

from ..oracle import FALSE_ALARM, counts_p_value
from . import oracle

seeded = settings(max_examples=120, deadline=None, derandomize=True, database=None)


def one_sequence(initial, tables, evidence):
    steps = np.arange(len(evidence)).clip(1) - 1
    return paths.make_trellis(initial[None], tables, evidence, np.zeros(1), steps, np.array([0, len(evidence)]))


def random_sequence(seed, n_states, length, scale):
    rng = np.random.default_rng(seed)
    rows = rng.random((length * n_states + 1, n_states)) ** rng.choice([1, 30])
    rows *= (rng.random(rows.shape) < 0.6) | (np.arange(n_states) == rng.integers(n_states, size=(len(rows), 1)))
    rows /= rows.sum(axis=1, keepdims=True)
    evidence = np.where(rng.random((length, n_states)) < 0.1, -np.inf, rng.normal(0, scale, (length, n_states)))
    return rows[0], rows[1:].reshape(length, n_states, n_states)[: length - 1], evidence


@seeded
@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(1, 5), st.sampled_from([1, 100, 2000]))
def test_sums_gradients_and_maxima_are_those_over_all_paths(seed, n_states, length, scale):
    initial, tables, evidence = random_sequence(seed, n_states, length, scale)
    trellis = one_sequence(initial, tables, evidence)
    filtered = paths.filter_forward(trellis)
    weights = oracle.path_weights(initial, tables, evidence)
    assert filtered.log_likelihoods[0] == pytest.approx(logsumexp(weights), rel=1e-12)
    of_initial, of_tables, of_evidence = paths.gradients(trellis, *filtered[1:], np.array([-2.0]))
    assert np.isfinite(of_tables).all()
    if np.isfinite(weights).any():
        probabilities = np.exp(weights - logsumexp(weights))
        states = np.eye(n_states)[oracle.all_paths(n_states, length)]
        pairs = np.einsum("p,ptj,ptk->tjk", probabilities, states[:, :-1], states[:, 1:])
        np.testing.assert_allclose(of_evidence, -2 * oracle.marginals(probabilities, n_states, length), atol=1e-10)
        np.testing.assert_allclose(of_tables * tables, -2 * pairs, atol=1e-10)
        np.testing.assert_allclose(of_initial[0] * initial, of_evidence[0], atol=1e-10)
        with np.errstate(divide="ignore"):
            best = paths.likeliest_paths(one_sequence(np.log(initial), np.log(tables), evidence))
        assert oracle.path_counts(best, n_states).argmax() == weights.argmax()


@pytest.mark.parametrize(("offset", "form"), [(0, SCALED), (900, IN_LOGS)])
def test_paths_are_drawn_with_their_probabilities(offset, form):
    rng = np.random.default_rng(0)
    initial, table = np.array([0.5, 0.3, 0.2]), np.array([[0.6, 0.3, 0.1], [0, 0.7, 0.3], [0, 0.4, 0.6]])
    evidence = rng.normal(size=(4, 3))
    evidence[[0, 2], 0] += [-offset, offset]
    count = 20_000
    starts = 4 * np.arange(count + 1)
    trellis = paths.make_trellis(
        initial[None], table[None], np.tile(evidence, (count, 1)), np.zeros(count), np.zeros(4 * count), starts
    )
    filtered = paths.filter_forward(trellis)
    assert (filtered.forms == form).all()
    drawn = paths.draw_paths(trellis, filtered, rng.random(4 * count)).reshape(count, 4)
    expected = oracle.path_probabilities(initial, [table] * 3, evidence)
    assert counts_p_value(oracle.path_counts(drawn, 3), expected) > FALSE_ALARM


def test_a_million_steps_that_return_to_a_state_long_since_too_improbable_for_a_float():
    """The chain cannot go back, so the sum over paths is one over the step at which it changes."""
    length, stay = 10**6, 1 - 1e-6
    data = np.random.default_rng(1).normal(3.0 * (np.arange(length) < 1000))
    evidence = stats.norm.logpdf(data[:, None], [0, 3])
    table = np.array([[[stay, 1 - stay], [0, 1]]])
    trellis = paths.make_trellis(np.eye(2)[:1], table, evidence, np.zeros(1), np.zeros(length), np.array([0, length]))
    early, late = evidence[:, 0].cumsum(), evidence[:, 1].sum() - evidence[:, 1].cumsum()
    by_change = early + late + np.arange(length) * np.log(stay) + np.log(1 - stay) * (np.arange(length) < length - 1)
    filtered = paths.filter_forward(trellis)
    assert filtered.log_likelihoods[0] == pytest.approx(logsumexp(by_change), rel=1e-11)
    assert paths.state_probabilities(trellis, filtered)[500, 0] == pytest.approx(1)


def test_a_million_steps_without_memory_need_no_logs():
    evidence = np.random.default_rng(2).normal(-50, 30, (10**6, 3))
    law = np.array([0.2, 0.3, 0.5])
    trellis = paths.make_trellis(law[None], np.tile(law, (1, 3, 1)), evidence, [0], np.zeros(10**6), [0, 10**6])
    filtered = paths.filter_forward(trellis)
    assert filtered.forms[0] == SCALED
    assert filtered.log_likelihoods[0] == pytest.approx(logsumexp(evidence, b=law, axis=1).sum(), rel=1e-11)


def precise_exponential(rates, lapse):
    """In decimals of 150 digits, of which cancellation leaves plenty."""
    size = len(rates)
    matrix = rates - np.diag(np.diag(rates))
    matrix = (matrix - np.diag(matrix.sum(axis=1))) * Decimal(lapse) / 2**40
    power = term = np.array([[Decimal(int(a == b)) for a in range(size)] for b in range(size)])
    for order in range(1, 14):
        term = term @ matrix / order
        power = power + term
    for _ in range(40):
        power = power @ power
    return power


@settings(seeded, max_examples=40)
@given(st.integers(0, 10**6), st.integers(2, 5), st.booleans(), st.sampled_from([0, 1e-3, 1, 30]))
def test_every_entry_of_an_exponential_and_its_gradient_is_accurate(seed, n_states, are_equal, lapse):
    rng = np.random.default_rng(seed)
    if are_equal:
        rates = np.eye(n_states, k=1) * 10 ** rng.uniform(-6, 1)
    else:
        rates = 10 ** rng.uniform(-6, 3, (n_states, n_states)) * (rng.random((n_states, n_states)) < 0.6)
    found = exponentials(rates, np.array(lapse))
    # The gradient of the log of one entry in the logs of the rates, along a random direction.
    row, column = rng.choice(np.argwhere(found > 1e-60))
    cotangent = np.zeros((1, n_states, n_states))
    cotangent[0, row, column] = 1 / found[row, column]
    direction = rates * rng.normal(size=rates.shape)
    slope = (rate_gradients(rates[None], Intervals([0], [lapse], [0]), (), cotangent) * direction).sum()
    with localcontext(prec=150):
        exact_rates, change = (np.vectorize(Decimal)(each) for each in (rates, direction))
        exact = precise_exponential(exact_rates, lapse)
        moved = precise_exponential(exact_rates + change / 10**20, lapse)
        exact_slope = (moved[row, column] / exact[row, column] - 1) * 10**20
    np.testing.assert_allclose(found, exact.astype(float), rtol=1e-9, atol=1e-80)
    assert slope == pytest.approx(float(exact_slope), rel=1e-7, abs=1e-8)


def test_stationary_laws_of_stiff_periodic_and_reducible_chains():
    up, down = np.array([1e-6, 1e3, 1e-6]), np.array([1e3, 1e-6, 1e3])
    law = np.cumprod([1, *(up / down)])
    np.testing.assert_allclose(stationary_laws((np.diag(up, 1) + np.diag(down, -1))[None])[0], law / law.sum(), 1e-9)
    cycle, leaking, split = np.roll(np.eye(3), 1, 1), [[0, 1, 0], [0, 0.5, 0.5], [0, 1, 0]], np.eye(3)[[0, 0, 2]]
    expected = [[1 / 3] * 3, [0, 2 / 3, 1 / 3], [np.nan] * 3]
    np.testing.assert_allclose(stationary_laws(np.array([cycle, leaking, split])), expected, 1e-12)
