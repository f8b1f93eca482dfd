import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

from pymc_ising import check_posterior_mode, fit_markov_chain, markov_chain_model
from pymc_ising._markov import MarkovChainFit
from pymc_ising._pymc import markov

from ..chains.oracle import as_result
from ..datasets import data_file
from ..oracle import assert_frequencies
from .oracle import ignore_warnings_of_the_data

pytestmark = ignore_warnings_of_the_data
TOY = [list("abcce"), list("abde"), ["d"], list("ac")]


def test_mode_on_alofi():
    report = check_posterior_mode(fit_markov_chain(pd.read_csv(data_file("alofi_rain.csv"))["rain"]))
    assert report.agrees
    assert report.transition.loc["6+", "1-5"] == pytest.approx(0.3122530, abs=5e-8)


def test_mode_on_the_letters_of_alice():
    letters = re.sub("[^a-z]+", " ", data_file("alice29.txt").read_text().lower())
    fit = fit_markov_chain(letters)
    report = check_posterior_mode(fit)
    assert report.agrees
    assert report.max_abs_diff < 1e-9
    assert report.n_on_boundary == (fit.counts == 0).to_numpy().sum() + 26


@pytest.mark.parametrize("unvisited", ["nan", "uniform", "absorbing"])
def test_boundary_and_rows_never_left_are_reported(unvisited):
    report = check_posterior_mode(fit_markov_chain(TOY[:2], states="abcdez", unvisited=unvisited))
    assert report
    assert list(report.never_left) == ["e", "z"]
    assert report.transition.loc["e"].isna().all()
    assert report.n_on_boundary == 5 + 18
    assert "no mode: 'e', 'z'" in repr(report)


@pytest.mark.parametrize("order", [2, 3])
def test_mode_at_higher_orders_with_short_sequences(order):
    assert check_posterior_mode(fit_markov_chain(TOY, order=order)).max_abs_diff < 1e-9


def test_mode_with_counts_of_very_different_sizes():
    rng = np.random.default_rng(0)
    steps = np.argwhere(rng.random((40, 40)) < 0.2)
    counts = (10 ** rng.uniform(0, 1 + steps[:, 0] / 4)).astype(np.int64)
    report = check_posterior_mode(MarkovChainFit(range(40), 1, "nan", [[0]], [1], steps, counts))
    assert report.converged
    assert report.max_abs_diff < 1e-9


def test_mode_without_any_step_or_any_start():
    assert check_posterior_mode(fit_markov_chain([["a"], ["b"], ["a"]]))
    assert check_posterior_mode(fit_markov_chain([None, "a", "b", "a"]))


@pytest.mark.parametrize(
    ("table", "place", "value", "difference"),
    [
        ("transition", ("c", ["c", "e"]), [0.501, 0.499], 0.001),
        ("transition", ("c", "c"), np.nan, np.inf),
        ("transition", ("e", "e"), 1.0, np.inf),
        ("initial", ["a", "d"], [0.5, 0.5], 0.25),
        ("counts", ("c", "c"), 3, 0.25),
        ("initial_counts", "a", 1, 0.25),
    ],
)
def test_a_tampered_fit_fails(table, place, value, difference):
    fit = fit_markov_chain(TOY)
    fit._sequences = None
    getattr(fit, table).loc[place] = value
    report = check_posterior_mode(fit)
    assert not report.agrees
    assert report.max_abs_diff == pytest.approx(difference)


def test_the_search_follows_the_model_and_not_the_counts(monkeypatch):
    build = markov._build_model

    def smoothed(fit, tables):
        with build(fit, tables) as model:
            pm.Potential("pseudo_counts", pm.math.log(model["transition"]).sum())
        return model

    monkeypatch.setattr(markov, "_build_model", smoothed)
    report = check_posterior_mode(fit_markov_chain("aaaab" * 5))
    assert not report.agrees
    np.testing.assert_allclose(report.transition, [[16 / 22, 6 / 22], [5 / 6, 1 / 6]])


def test_a_search_cut_short_does_not_agree(monkeypatch):
    monkeypatch.setattr(markov, "_MAX_STEPS", 15)
    report = check_posterior_mode(fit_markov_chain(TOY))
    assert not report.agrees
    assert "did not converge" in repr(report)


@pytest.mark.parametrize("function", [markov_chain_model, check_posterior_mode])
def test_refusals(function):
    with pytest.raises(ValueError, match=r"2,500,000,000 probabilities.*limit is 4,000,000"):
        function(fit_markov_chain(np.arange(50_000)))
    with pytest.raises(ValueError, match="one state"):
        function(fit_markov_chain("aa"))
    with pytest.raises(TypeError, match="fit_markov_chain"):
        function("abab")


def test_the_model_is_flat_and_labelled():
    model = markov_chain_model(fit_markov_chain([[1, "x", 1, 1], ["x", "x"]], order=2))
    assert {
        float(pm.logp(rv, pm.draw(rv, random_seed=0, mode="FAST_COMPILE")).sum().eval(mode="FAST_COMPILE"))
        for rv in model.free_RVs
    } == {0}
    assert model.coords["from_state"] == ("1, 1", "1, x", "x, 1", "x, x")
    assert model.named_vars_to_dims["early_transition"] == ("opening", "to_state")


@pytest.mark.parametrize("order", [1, 2])
def test_each_sequence_has_the_fits_own_log_likelihood(order):
    sequences = [list("abaabbab"), ["b", None, "a", "a", "b"], ["a"], [None, "b", "b", "a"]]
    fit = fit_markov_chain(sequences, order=order)
    model = markov_chain_model(fit)
    tables = {name: counts / counts.sum(axis=-1, keepdims=True) for name, counts in markov._count_tables(fit).items()}
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        idata = as_result(model, **{name: [table] for name, table in tables.items()})
        found = pm.compute_log_likelihood(idata, model=model, extend_inferencedata=False, progressbar=False)
    np.testing.assert_allclose(found["sequences"][0, 0], fit.log_likelihood(sequences, per_sequence=True))


def test_predictive_sequences_follow_the_tables_and_a_new_history_its_flat_prior():
    model = markov_chain_model(fit_markov_chain([[0, 0, 1], [1, 0, 0]] * 5, order=2))
    assert model.coords["from_state"] == ("0, 0", "0, 1", "1, 0")
    first, second, later = (
        np.array([0.3, 0.7]),
        np.array([[0.9, 0.1], [0.4, 0.6]]),
        np.array([[0.2, 0.8], [1, 0], [0.7, 0.3]]),
    )
    idata = as_result(model, initial=[first] * 1000, early_transition=[second] * 1000, transition=[later] * 1000)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        drawn = pm.sample_posterior_predictive(idata, model, random_seed=0, progressbar=False)["posterior_predictive"]
    expected = (first[:, None] * second).reshape(4, 1) * np.vstack([later, [0.5, 0.5]])
    assert_frequencies(drawn["sequences"].values[0, :, 0], expected.ravel())


def test_long_sequences_are_kept_whole_or_left_to_their_counts():
    states = np.random.default_rng(0).integers(3, size=260_000)
    np.testing.assert_array_equal(fit_markov_chain(states[:200_000] + 5, order=2)._sequences, [states[:200_000]])
    model = markov_chain_model(fit_markov_chain(states))
    assert (len(model.observed_RVs), len(model.potentials)) == (0, 2)


@pytest.mark.slow
def test_sampling_matches_the_exact_posterior():
    fit = fit_markov_chain([list("aababbaac"), list("baaab")])
    with markov_chain_model(fit):
        idata = pm.sample(1000, tune=500, chains=2, cores=1, progressbar=False, random_seed=0)
    summary = az.summary(idata, round_to=8)
    cells = {f"initial[{state}]": (fit.initial_counts, state) for state in "abc"}
    cells |= {f"transition[{a}, {b}]": (fit.counts.loc[a], b) for a in "abc" for b in "abc"}
    for name, (counts, state) in cells.items():
        exact = stats.beta(counts[state] + 1, counts.sum() - counts[state] + 2)
        # 24 comparisons at 4.5 standard errors: a false alarm once in 6,000 runs.
        assert abs(summary.loc[name, "mean"] - exact.mean()) < 4.5 * summary.loc[name, "mcse_mean"]
        assert abs(summary.loc[name, "sd"] - exact.std()) < 4.5 * summary.loc[name, "mcse_sd"]
