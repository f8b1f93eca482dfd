import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pymc_ising import fit_markov_chain
from pymc_ising._storage.kinds import describe, rebuild

from ..datasets import data_file
from .oracle import assert_same_fit, count_steps, ignore_warnings_of_the_data, probability

pytestmark = ignore_warnings_of_the_data
FALSE_ALARM = 1e-4


def test_alofi_matches_the_published_figures():
    fit = fit_markov_chain(pd.read_csv(data_file("alofi_rain.csv"))["rain"])
    published = [
        [0.6605839, 0.2299270, 0.1094891],
        [0.4625850, 0.3061224, 0.2312925],
        [0.1976285, 0.3122530, 0.4901186],
    ]
    assert fit.states.tolist() == ["0", "1-5", "6+"]
    np.testing.assert_allclose(fit.transition, published, rtol=0, atol=5e-8)
    stationary = [0.5008871, 0.2693656, 0.2297473]
    np.testing.assert_allclose(fit.stationary_distribution(), stationary, rtol=0, atol=5e-8)


def test_the_whole_alofi_table_is_not_taken_for_a_panel():
    with pytest.raises(ValueError, match="one sequence a row"):
        fit_markov_chain(pd.read_csv(data_file("alofi_rain.csv")))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=9), max_size=6), st.integers(1, 3))
def test_log_likelihood_matches_exact_fractions(data, order):
    data = [*data, ["a"]]
    fit = fit_markov_chain(data, order=order)
    expected = [math.log(probability(sequence, data, order)) for sequence in data]
    np.testing.assert_allclose(fit.log_likelihood(data, per_sequence=True), expected, atol=1e-12)
    assert fit.log_likelihood() == pytest.approx(sum(expected))
    assert fit.log_likelihood(initial=False) == pytest.approx(fit.log_likelihood(data, initial=False))
    assert fit.initial.sum() == pytest.approx(1)


def test_log_likelihood_of_what_was_never_seen():
    fit = fit_markov_chain("aabc")
    assert fit.log_likelihood("aba") == -np.inf
    assert fit.log_likelihood("bc") == -np.inf
    assert fit.log_likelihood("bc", initial=False) == 0
    assert fit.log_likelihood("acc") == -np.inf
    with pytest.warns(UserWarning, match="no estimate"):
        assert np.isnan(fit.log_likelihood("abcc"))
    with pytest.raises(ValueError, match="'z' is not among"):
        fit.log_likelihood("az")


@pytest.mark.parametrize("unvisited", ["uniform", "absorbing"])
@pytest.mark.parametrize("order", [1, 2])
def test_simulated_paths_follow_the_likelihood(order, unvisited):
    data = [list("aababbaac"), list("baaab"), list("bbaa"), list("aac")]
    fit = fit_markov_chain(data, order=order, unvisited=unvisited)
    paths = list(itertools.product("abc", repeat=5))
    exact = np.exp(fit.log_likelihood(paths, per_sequence=True))
    assert exact.sum() == pytest.approx(1)
    seen = count_steps(fit.simulate(5, 40_000, random_seed=1).tolist(), 4)
    observed = np.array([seen[path] for path in paths])
    assert observed[exact == 0].sum() == 0
    assert stats.chisquare(observed[exact > 0], 40_000 * exact[exact > 0]).pvalue > FALSE_ALARM


def test_simulation_starts_repeats_and_stops():
    fit = fit_markov_chain("aababbaa", order=2)
    assert fit.simulate(2, start="bb").tolist() == ["b", "b"]
    assert fit.simulate(1, 2).tolist() == [["a"], ["a"]]
    assert fit.simulate(99, random_seed=1).tolist() == fit.simulate(99, random_seed=1).tolist()
    assert fit.simulate(99, random_seed=1).tolist() != fit.simulate(99, random_seed=2).tolist()
    assert fit_markov_chain("abc").simulate(3).tolist() == list("abc")
    with pytest.raises(ValueError, match="reached 'c'"):
        fit_markov_chain("abc").simulate(4)
    with pytest.raises(ValueError, match="a history is"):
        fit.simulate(5, start="a")
    with pytest.raises(ValueError, match="100,000,000"):
        fit.simulate(10**6, 10**6)
    with pytest.raises(ValueError, match="never show how"):
        fit_markov_chain([list("aaa"), ["b"]], order=2).simulate(3)


def test_intervals_match_scipy_and_behave_at_zero():
    fit = fit_markov_chain("aaabaababc")
    table = fit.confidence_intervals(0.9)
    for (origin, target), cell in table.drop("c").iterrows():
        test = stats.binomtest(fit.counts.loc[origin, target], fit.counts.loc[origin].sum())
        assert (cell["lower"], cell["upper"]) == pytest.approx(tuple(test.proportion_ci(0.9)))
    assert table.loc[("a", "c")].tolist() == pytest.approx([0, 0, 0, 1 - 0.05 ** (1 / 6)])
    np.testing.assert_array_equal(table.loc[("c", "a")], [0, np.nan, 0, 1])
    pd.testing.assert_frame_equal(fit.confidence_intervals(0.9, rows=["b"]), table.loc[["b"]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.confidence_intervals(95)


def test_higher_orders_are_indexed_by_history():
    fit = fit_markov_chain([list("aabab"), list("aaa"), ["b"], ["a"]], order=2)
    assert fit.transition.loc[("a", "a")].tolist() == [0.5, 0.5]
    assert fit.next_probabilities(("a", "b")).tolist() == [1, 0]
    assert fit.next_probabilities(("b", "b")).isna().all()
    assert fit.initial.tolist() == [0.75, 0.25]
    assert fit.confidence_intervals().loc[("a", "a", "b"), "count"] == 1


@pytest.mark.parametrize(("length", "reliable"), [(3000, True), (70, False)])
def test_order_tests_match_contingency_tables_of_the_same_steps(length, reliable):
    sequence = np.random.default_rng(0).integers(3, size=length).tolist()
    table = fit_markov_chain(sequence, order=2).compare_orders()
    cube = np.zeros((3, 3, 3))
    for run, count in count_steps([sequence], 2).items():
        cube[run] = count
    for order, parts in [(1, [cube.sum(axis=0)]), (2, cube.transpose(1, 0, 2))]:
        tests = [stats.chi2_contingency(part, correction=False, lambda_="log-likelihood") for part in parts]
        statistic, df = sum(test.statistic for test in tests), sum(test.dof for test in tests)
        expected = [statistic, df, stats.chi2.sf(statistic, df)]
        assert table.loc[order, ["statistic", "df", "p_value"]].tolist() == pytest.approx(expected)
    assert table.loc[2, "reliable"] == reliable
    assert table["n_parameters"].tolist() == [2, 6, 18]
    peak = -(length - 2) * stats.entropy(cube.sum(axis=(0, 1)))
    expected = [peak, 4 - 2 * peak, 2 * math.log(length - 2) - 2 * peak]
    assert table.loc[0, ["log_likelihood", "aic", "bic"]].tolist() == pytest.approx(expected)


def test_order_test_is_calibrated_when_some_steps_are_impossible():
    truth = fit_markov_chain("aabbccabca")
    paths = truth.simulate(1000, 150, random_seed=0)
    p_values = [fit_markov_chain(path, order=2).compare_orders().loc[2, "p_value"] for path in paths]
    assert stats.kstest(p_values, "uniform").pvalue > FALSE_ALARM


def test_bic_finds_a_second_order_chain():
    sequence = fit_markov_chain("aabbaabbaaabbbaa", order=2).simulate(3000, random_seed=0)
    assert fit_markov_chain(sequence, order=4).compare_orders()["bic"].idxmin() == 2


def test_a_fit_is_rebuilt_from_its_saved_fields():
    fit = fit_markov_chain([list("aabab"), ["b"]], order=2, unvisited="uniform")
    for copy in rebuild(describe(fit)), pickle.loads(pickle.dumps(fit)):
        assert_same_fit(copy, fit)
        assert copy.unvisited == "uniform"
    with pytest.raises(ValueError, match="codes of the 1 states"):
        rebuild(describe(fit) | {"states": ["a"]})


def test_a_fit_prints_as_tables():
    fit = fit_markov_chain(["<dry>", "wet", "wet", "wet", "<dry>"])
    assert repr(fit).splitlines()[-1].split() == ["wet", "0.3333", "0.6667"]
    assert "&lt;dry&gt;" in fit._repr_html_()


def test_a_large_vocabulary_is_sparse():
    fit = fit_markov_chain([*range(2500), 0, 2, 2500])
    assert fit.transition.dtypes.iloc[0] == pd.SparseDtype(float, 0.0)
    assert fit.counts.sparse.to_coo().nnz == 2502
    assert [fit.transition.loc[0, target] for target in range(4)] == [0, 0.5, 0.5, 0]
    assert np.isnan(fit.transition.loc[2500, 7])
    assert len(repr(fit)) < 200
    with pytest.raises(ValueError, match="limit is 4,000,000"):
        fit.confidence_intervals()
    assert len(fit.confidence_intervals(rows=[0])) == 2501


def test_too_many_rows_never_left_are_left_out_with_a_warning():
    fit = fit_markov_chain("aba", states=["a", "b", *range(2500)])
    with pytest.warns(UserWarning, match="leaves out the 2,500 rows"):
        assert fit.transition.index.tolist() == ["a", "b"]
