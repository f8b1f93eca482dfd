"""Machines with K states, and weighted rows, against enumeration."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._learn.pairwise import PairwiseMachine
from pymc_ising._learn.settings import Settings
from pymc_ising._symbolic import log_weights
from tests import oracle_categorical as exact

from ..oracle import random_ising
from .likelihood import QUIET, draw_rows, exact_optimum, flat

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GRAPH, COUNTS = pmi.Graph(3, [(0, 1), (2, 1), (0, 2)]), [3, 2, 3]
STATES = exact.all_states(COUNTS)
J, FIELDS = exact.random_parameters(GRAPH, COUNTS, 0.7, interaction="table")
ROWS = np.random.default_rng(0).choice(STATES, 600, p=exact.probabilities(GRAPH, COUNTS, "table", J, FIELDS))
WEIGHTS = np.where(ROWS[:, 0] == ROWS[:, 1], 3.0, 0.5)
GAPPY = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.2, np.nan, ROWS)


def mean_log_likelihood(values, rows, weights):
    terms = exact.exponents(STATES, GRAPH, "table", values[:27], values[27:])
    agrees = ((rows[:, None] == STATES) | np.isnan(rows[:, None])).all(axis=2)
    return np.average(np.log(agrees @ np.exp(terms - logsumexp(terms))), weights=weights)


def best_probabilities(rows, weights, decay):
    """The least norm over all gauges is that of the zero-sum gauge, so a plain penalty has the same optimum."""

    def loss(values):
        return decay / 2 * values[:27] @ values[:27] - mean_log_likelihood(values, rows, weights)

    values = optimize.minimize(loss, np.zeros(36), method="L-BFGS-B", tol=1e-11).x
    return exact.probabilities(GRAPH, COUNTS, "table", values[:27], values[27:])


def probabilities(model):
    return exact.probabilities(GRAPH, COUNTS, "table", model.J.ravel(), model.b.ravel())


def test_the_gradient_equals_finite_differences_and_pytensors():
    model = pmi.PairwiseModel(J.reshape(3, 3, 3), FIELDS.reshape(3, 3), graph=GRAPH, n_states=COUNTS)
    settings = Settings("younes", 1, 1, 1, 1, "gibbs", "sgd", 1.0, 0.0, True, True, True, None, 1.0)
    rows, signed = np.vstack([ROWS, STATES]), np.append(WEIGHTS / WEIGHTS.sum(), -probabilities(model))
    values, weights = np.append(J, FIELDS), signed.astype("f4")
    terms = PairwiseMachine.for_model(model, 3, settings).gradient(values, (rows + 1).astype("i1"), weights, weights)
    ahead, behind = (
        np.array([mean_log_likelihood(values + side * step, ROWS, WEIGHTS) for step in np.eye(36)])
        for side in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(np.append(*terms[:2]), (ahead - behind) / 2e-5, atol=1e-5)
    blocks = [pytensor.shared(np.array(block)) for block in (model.J, model.b)]
    symbolic = pt.grad(log_weights(model._family, pt.as_tensor(rows), *blocks) @ signed, blocks)
    np.testing.assert_allclose(
        np.append(*terms[:2]), np.append(*(each.eval(mode="FAST_COMPILE") for each in symbolic)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("rows", "weights", "decay"),
    [(ROWS, None, 0), (ROWS, WEIGHTS, 0.1), (GAPPY, WEIGHTS, 0.01)],
    ids=["plain", "weights and decay", "missing cells"],
)
def test_younes_reaches_the_exact_optimum(rows, weights, decay):
    fit = pmi.fit_younes(rows, graph=GRAPH, n_states=COUNTS, weights=weights, weight_decay=decay, epochs=100, **QUIET)
    best = best_probabilities(rows, weights, decay)
    # In the data's own standard errors.
    assert np.abs((probabilities(fit.model) - best) / np.sqrt(best / len(rows))).max() < 0.5
    np.testing.assert_allclose([fit.model.J.sum(axis=1), fit.model.J.sum(axis=2)], 0, atol=1e-9)
    score = mean_log_likelihood(np.append(fit.model.J, fit.model.b), rows, weights)
    assert fit.history["log_likelihood"].iloc[-1] == pytest.approx(score)


def test_contrastive_divergence_with_many_sweeps_comes_as_close():
    fit = pmi.fit_cd(ROWS, graph=GRAPH, n_states=COUNTS, k=10, epochs=100, weights=WEIGHTS, **QUIET)
    best = best_probabilities(ROWS, WEIGHTS, 0)
    assert np.abs((probabilities(fit.model) - best) / np.sqrt(best / len(ROWS))).max() < 0.5


def test_words_bring_their_states_and_an_unseen_one_gets_half_a_row():
    pets = pd.Categorical.from_codes(ROWS[:, 0], ["cat", "dog", "fish", "newt"])
    table = pd.DataFrame({"pet": pets, "tired": np.array(["no", "yes"])[ROWS[:, 1]]})
    fit = pmi.fit_younes(table, **QUIET)
    assert fit.model.states == (("cat", "dog", "fish", "newt"), ("no", "yes"))
    assert "'pet'" in fit.settings["prior"]
    assert 600 * pmi.marginals(fit.model)[0, 3] == pytest.approx(0.5, abs=0.2)
    assert fit.log_likelihood(table[["tired", "pet"]]).mean() == pytest.approx(fit.history["log_likelihood"].iloc[-1])


def test_a_typo_does_not_turn_yes_no_answers_into_nominal_ones():
    with pytest.raises(ValueError, match="'Ye'"):
        pmi.fit_younes(pd.DataFrame({"a": ["Yes", "No"] * 9 + ["Ye"], "b": ["No"] * 10 + ["Yes"] * 9}))


def test_the_pseudo_likelihood_is_that_of_each_cell_given_the_rest(monkeypatch):
    monkeypatch.setattr("pymc_ising._learn.monitor._exact_seconds", lambda *_: np.inf)
    fit = pmi.fit_younes(ROWS[:200], graph=GRAPH, n_states=COUNTS, epochs=30, **QUIET)
    chances = probabilities(fit.model).reshape(COUNTS)
    total = sum(np.log(chances / chances.sum(axis=site, keepdims=True)) for site in range(3))
    assert fit.history["pseudo_log_likelihood"].iloc[-1] == pytest.approx(total[tuple(ROWS[:200].T)].mean(), rel=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_counts_as_weights_give_the_fit_of_the_repeated_rows(missing):
    rows = draw_rows(random_ising(pmi.complete(3), "binary"), 500, missing=missing)
    distinct, counts = np.unique(np.nan_to_num(rows, nan=9), axis=0, return_counts=True)
    # A row of weight 0 counts for nothing.
    table = np.vstack([np.where(distinct == 9, np.nan, distinct), np.ones(3)])
    fit = pmi.fit_younes(table, weights=[*counts, 0], **QUIET)
    best, errors = exact_optimum(fit.model, rows)
    assert np.abs((flat(fit.model) - best) / errors).max() < 0.5


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_weights_are_matched_by_label_and_needed_again_to_resume():
    table, weights = pd.DataFrame(ROWS > 0, index=np.arange(600) + 7), pd.Series(WEIGHTS, index=np.arange(600) + 7)
    first, second = (pmi.fit_younes(table, n_hidden=2, weights=w, epochs=2, **QUIET) for w in (weights, weights[::-1]))
    np.testing.assert_array_equal(flat(first.model), flat(second.model))
    with pytest.raises(ValueError, match="weights"):
        first.resume(table, epochs=3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": WEIGHTS[1:]}, "one number for each"),
        ({"weights": WEIGHTS - 1}, "negative"),
        ({"weights": np.nan * WEIGHTS}, "weights"),
        ({"n_hidden": 2}, "no `n_hidden`"),
        ({"method": "cluster"}, "Ising"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        pmi.fit_younes(ROWS, n_states=3, **options)
