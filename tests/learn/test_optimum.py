"""Fits must land within half a standard error of the exact optimum: their noise must be small beside the data's."""

import numpy as np
import pytest

import pymc_ising as pmi

from ..oracle import ENCODINGS, random_ising, random_rbm
from .likelihood import QUIET, draw_rows, exact_gradient, exact_optimum, flat, likelihood_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

N_ROWS = 1000
GRAPH = pmi.complete(4)


def errors(fit, rows, **options):
    best, stderr = exact_optimum(fit.model, rows, **options)
    return np.abs(flat(fit.model)[: len(best)] - best) / stderr


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_younes_reaches_the_exact_mle(encoding, missing):
    rows = draw_rows(random_ising(GRAPH, encoding), N_ROWS, missing=missing)
    fit = pmi.fit_younes(rows, **QUIET)
    assert (type(fit.model), fit.model.encoding) == (pmi.IsingModel, encoding)
    assert errors(fit, rows).max() < 0.5


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_that_check_fails_for_a_short_run():
    rows = draw_rows(random_ising(GRAPH), N_ROWS)
    assert errors(pmi.fit_younes(rows, epochs=1, **QUIET), rows).max() > 0.5


def test_no_row_needs_to_be_complete_and_gaps_may_depend_on_what_is_seen():
    rows = draw_rows(random_ising(GRAPH), 2 * N_ROWS)
    gaps = np.where(rows[:, 0] > 0, *np.random.default_rng(0).choice([[1, 2], [1, 3], [2, 3]], 2 * N_ROWS).T)
    rows[np.arange(len(rows)), gaps] = np.nan
    assert errors(pmi.fit_younes(rows, **QUIET), rows).max() < 0.5


@pytest.mark.parametrize(
    "options",
    [
        {"method": "tempering"},
        {"optimizer": "sgd"},
        {"optimizer": "adam"},
        {"optimizer": "momentum", "centred": False},
        {"learning_rate": lambda t: 0.1 / (1 + t / 30), "average": False, "k": 2},
        pytest.param({"method": "cluster", "chains": 64}, marks=pytest.mark.slow),
    ],
    ids=lambda options: "-".join(options),
)
def test_every_option_reaches_the_same_mle(options):
    rows = draw_rows(random_ising(GRAPH), N_ROWS)
    assert errors(pmi.fit_younes(rows, **options, **QUIET), rows).max() < 0.5


def test_a_lattice_takes_values_in_its_shape():
    graph = pmi.lattice((2, 3))
    rows = draw_rows(random_ising(graph), N_ROWS)
    fit = pmi.fit_younes(rows.reshape(-1, 2, 3), graph=graph, epochs=60, **QUIET)
    assert (fit.model.graph, fit.model.b.shape) == (graph, (2, 3))
    assert errors(fit, rows).max() < 0.5


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_without_biases_the_optimum_is_that_of_the_coding(encoding):
    rows = draw_rows(random_ising(GRAPH, encoding, scale=0.3), N_ROWS)
    fit = pmi.fit_younes(rows, biases=False, epochs=100, **QUIET)
    assert not fit.model.b.any()
    assert errors(fit, rows, n_free=GRAPH.n_edges).max() < 0.5


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_weight_decay_reaches_the_penalised_optimum(encoding):
    rows = draw_rows(random_ising(GRAPH, encoding), N_ROWS)
    fit = pmi.fit_younes(rows, weight_decay=0.2, epochs=100, **QUIET)
    assert errors(fit, rows, decay=0.2).max() < 0.5 < errors(fit, rows).max()


def assert_stationary(model, rows, n_free=None):
    """A statistic's standard deviation is at most 1 in spin coding, and 1/2 in binary."""
    sampling_error = (1 if model.encoding == "spin" else 0.5) / np.sqrt(len(rows))
    assert np.abs(exact_gradient(model, rows)[:n_free]).max() < sampling_error / 2


def independent_score(rows):
    rates = np.nanmean(np.where(np.isnan(rows), np.nan, rows > 0), axis=0)
    return np.nansum(np.where(np.isnan(rows), np.nan, np.log(np.where(rows > 0, rates, 1 - rates)))) / len(rows)


@pytest.mark.parametrize(
    ("encoding", "options"),
    [
        ("binary", {}),
        ("spin", {"biases": False}),
        pytest.param("spin", {"method": "tempering", "chains": 32}, marks=pytest.mark.slow),
    ],
)
def test_an_rbm_reaches_a_zero_of_the_exact_gradient(encoding, options):
    W = random_rbm(5, 2, scale=0.8).W
    rows = draw_rows(pmi.RBMModel(W, encoding="spin").to_encoding(encoding), N_ROWS, missing=0.1)[:, :5]
    model = pmi.fit_younes(rows, n_hidden=2, **options, **QUIET).model
    assert_stationary(model, rows, model.W.size if "biases" in options else None)
    # Zero weights are stationary too.
    assert likelihood_of(model, rows)(flat(model)) > independent_score(rows) + 0.1


def test_connected_hidden_units_reach_a_zero_of_the_exact_gradient():
    graph = pmi.Graph(6, [(0, 4), (1, 4), (2, 5), (3, 5), (4, 5)])
    rows = draw_rows(pmi.IsingModel([1, -1, 1, 1, 0.7], 0.1, graph=graph), N_ROWS)[:, :4]
    fit = pmi.fit_younes(rows, graph=graph, **QUIET)
    assert_stationary(fit.model, rows)
    assert abs(fit.model.J[-1]) > 0.3
    score = likelihood_of(fit.model, rows)(flat(fit.model))
    assert fit.log_likelihood(rows).mean() == pytest.approx(score)
    assert fit.history.log_likelihood.iloc[-1] == pytest.approx(score)


def cd_bias(rows, k, **options):
    """The largest exact gradient at CD's answer, in sampling errors of the data. At the MLE it is zero."""
    model = pmi.fit_cd(rows, k=k, batch_size=400, epochs=150, **options, **QUIET).model
    return np.abs(exact_gradient(model, rows)).max() * np.sqrt(len(rows))


def test_cd_1_is_biased_and_the_bias_shrinks_with_k():
    # The bias shows where the model cannot fit the data: here a ring, for data coupled in every pair.
    rows = draw_rows(random_ising(pmi.complete(5), scale=1.0), 4000)
    one, five, fifty = (cd_bias(rows, k, n_hidden=0, graph=pmi.lattice(5, periodic=True)) for k in (1, 5, 50))
    assert one > 2 * five > 4 * fifty
    assert one > 5 > 1 > fifty


def test_one_percent_of_ones_beats_independence_and_flipping_changes_nothing():
    rng = np.random.default_rng(0)
    causes = rng.random((6000, 3)) < 0.02
    rows = (rng.random((6000, 30)) < np.where(np.repeat(causes, 10, axis=1), 0.4, 0.002)).astype(int)
    scores = [
        pmi.log_likelihood(pmi.fit_younes(x[:4000], n_hidden=4, **QUIET).model, x[4000:]) for x in (rows, 1 - rows)
    ]
    gain = np.mean(scores) - independent_score(rows[4000:])
    assert gain > 0.3
    assert abs(scores[0].mean() - scores[1].mean()) < gain / 10


def test_rare_events_converge_too():
    rows = draw_rows(pmi.IsingModel([2, 1, 0, 1, 2, 3], -5.0, graph=GRAPH, encoding="binary"), 100_000)
    assert errors(pmi.fit_younes(rows, epochs=8, **QUIET), rows).max() < 0.5
