import math

import numpy as np
import pandas as pd
import pytest

from pymc_ising import fit_markov_chain

from .oracle import ignore_warnings_of_the_data

pytestmark = ignore_warnings_of_the_data


def test_two_closed_classes_have_no_single_law():
    fit = fit_markov_chain([[0, 1, 0, 1], [2, 3, 2, 3]])
    assert fit.communicating_classes().to_numpy().tolist() == [[[0, 1], True, 2], [[2, 3], True, 2]]
    np.testing.assert_allclose(fit.stationary_distributions().T, [[0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
    with pytest.raises(ValueError, match="2 closed classes"):
        fit.stationary_distribution()


@pytest.mark.parametrize("seed", range(15))
def test_classes_and_periods_match_matrix_powers(seed):
    pairs = np.random.default_rng(seed).integers(7, size=(11, 2))
    fit = fit_markov_chain(pairs, states=range(7), unvisited="absorbing")
    powers = np.array([np.linalg.matrix_power(fit.transition.to_numpy(), n) > 0 for n in range(30)])
    reaches = powers.any(axis=0)
    classes = fit.communicating_classes().fillna({"period": 0})
    assert sorted(classes["states"].explode()) == list(range(7))
    for states, closed, period in classes.itertuples(index=False):
        first = states[0]
        assert states == np.flatnonzero(reaches[first] & reaches[:, first]).tolist()
        assert closed == (reaches[first].sum() == len(states))
        assert period == math.gcd(*np.flatnonzero(powers[:, first, first]))
    laws = fit.stationary_distributions().to_numpy().T
    np.testing.assert_allclose(laws @ fit.transition.to_numpy(), laws, atol=1e-14)
    np.testing.assert_allclose(laws.sum(axis=1), np.ones(classes["closed"].sum()))


def test_rows_without_an_estimate_leave_the_law_open():
    fit = fit_markov_chain("aab")
    assert fit.communicating_classes()["closed"].tolist() == [False, pd.NA]
    with pytest.raises(ValueError, match="never leave: 'b'"):
        fit.stationary_distribution()
    with pytest.warns(UserWarning, match="may not be the only one"):
        law = fit_markov_chain("aba", states="abz").stationary_distribution()
    assert law.tolist() == pytest.approx([0.5, 0.5, 0])


def test_filled_rows_lead_to_histories_never_seen():
    law = fit_markov_chain("aab", order=2, unvisited="uniform").stationary_distribution()
    matrix = np.array([[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]])
    np.testing.assert_allclose(law, np.linalg.matrix_power(matrix, 200)[0])
    assert fit_markov_chain("aab", order=2, unvisited="absorbing").stationary_distribution()["b", "b"] == 1


@pytest.mark.parametrize("mixes_fast", [True, False])
def test_a_large_closed_walk_has_its_own_frequencies_as_law(mixes_fast):
    rng = np.random.default_rng(0)
    path = rng.integers(3000, size=40_000) if mixes_fast else np.arange(3000).repeat(rng.integers(1, 5, 3000))
    law = fit_markov_chain(np.append(path, path[0])).stationary_distribution()
    np.testing.assert_allclose(law, np.bincount(path) / len(path), rtol=1e-8)
