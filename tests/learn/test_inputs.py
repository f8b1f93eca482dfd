import io
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import pymc_ising as pmi

from ..oracle import random_ising, random_rbm
from .likelihood import QUIET, draw_rows, flat

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")

TABLE = pd.DataFrame(draw_rows(random_ising(pmi.complete(4), "binary", 0.3), 300), columns=list("abcd"))
GAPPY = TABLE.mask(np.random.default_rng(0).random(TABLE.shape) < 0.1)


def learn(data, **options):
    return pmi.fit_younes(data, **{"epochs": 2, **options}, **QUIET)


@pytest.mark.parametrize(
    ("clean", "form"),
    [
        (TABLE, TABLE.astype(bool)),
        (TABLE, TABLE.astype(int).to_numpy().tolist()),
        (TABLE, scipy.sparse.csr_matrix(TABLE)),
        (GAPPY, GAPPY.astype("Int64")),
        (GAPPY, GAPPY.astype("category")),
        (GAPPY, np.ma.masked_invalid(GAPPY.to_numpy())),
        (GAPPY, pd.read_csv(io.StringIO(GAPPY.map({1: "Yes", 0: "no "}.get).to_csv(index=False)))),
    ],
    ids=["bool", "lists", "sparse", "nullable", "categorical", "masked", "words"],
)
def test_every_form_of_a_table_gives_the_same_fit(clean, form):
    fit = learn(form, n_hidden=2)
    assert fit.model.encoding == "binary"
    np.testing.assert_array_equal(flat(fit.model), flat(learn(clean, n_hidden=2).model))


def test_columns_are_matched_by_label_everywhere():
    graph = pmi.complete(["a", "b", "c", "d", "hidden"])
    shuffled = TABLE[list("cadb")]
    fit = learn(shuffled, graph=graph, validation=TABLE)
    np.testing.assert_array_equal(flat(fit.model), flat(learn(TABLE, graph=graph).model))
    np.testing.assert_array_equal(fit.log_likelihood(shuffled), fit.log_likelihood(TABLE))
    for options in ({}, {"n_hidden": 2}, {"graph": pmi.complete(4)}, {"graph": pmi.complete(5)}):
        history = learn(TABLE, validation=shuffled, **options).history
        np.testing.assert_array_equal(history.validation_log_likelihood, history.log_likelihood)


@pytest.mark.parametrize(
    ("data", "options", "error", "words"),
    [
        (TABLE, {"encoding": "spin"}, ValueError, 'encoding="binary"'),
        (TABLE + 1, {}, ValueError, "column 'a' holds 2"),
        (TABLE.assign(id=range(300)), {}, ValueError, "column 'id'"),
        (TABLE[:0], {}, ValueError, "no rows"),
        (TABLE[[]], {}, ValueError, "no columns"),
        (TABLE * np.nan, {}, ValueError, "Every cell"),
        ([0, 1, 1], {}, ValueError, "rows and columns"),
        ([[0, 1], [1]], {}, ValueError, "differ in length"),
        (np.ones((5, 2, 2)), {"n_hidden": 2}, ValueError, "Flatten"),
        ("table.csv", {}, TypeError, "read_csv"),
        (TABLE, {"graph": pmi.complete(3)}, ValueError, "4 columns .* 3 nodes"),
        (TABLE, {"graph": pmi.complete(4), "n_hidden": 2}, ValueError, "`n_hidden` alone"),
        (TABLE, {"graph": np.ones((4, 4))}, TypeError, "Graph"),
        (TABLE, {"n_hidden": -1}, ValueError, "n_hidden"),
        (TABLE, {"n_hidden": 10**11}, ValueError, "GB"),
        (TABLE, {"chains": 10**11}, ValueError, "GB"),
        (TABLE, {"epochs": 0}, ValueError, "epochs"),
        (TABLE, {"batch_size": 2.5}, TypeError, "batch_size"),
        (TABLE, {"k": 0}, ValueError, "`k`"),
        (TABLE, {"learning_rate": 0}, ValueError, "learning_rate"),
        (TABLE, {"learning_rate": lambda t: np.nan}, ValueError, r"learning_rate\(0\)"),
        (TABLE, {"weight_decay": -1}, ValueError, "weight_decay"),
        (TABLE, {"optimizer": "Adam"}, ValueError, "'adam'"),
        (TABLE, {"biases": "no"}, TypeError, "True or False"),
        (TABLE, {"method": "cluster", "n_hidden": 2}, ValueError, "Cluster"),
        (TABLE, {"patience": 3}, ValueError, "`validation`"),
        (TABLE, {"validation": TABLE.to_numpy()[:, :3]}, ValueError, "3 columns in `validation`"),
        (TABLE, {"validation": 2 * TABLE - 1}, ValueError, "`validation`"),
        (TABLE, {"callback": 3}, TypeError, "callback"),
        (TABLE, {"initial": random_rbm(5, 2)}, ValueError, "5 visible"),
        (TABLE, {"initial": random_rbm(4, 2), "n_hidden": 3}, ValueError, "2 hidden"),
        (TABLE, {"initial": random_rbm(4, 2), "biases": False}, ValueError, "biases"),
        (TABLE, {"initial": np.ones((4, 2))}, TypeError, "must be a model"),
        (TABLE, {"y": TABLE.a}, ValueError, "need an RBM"),
        (TABLE, {"y": TABLE.a[:9], "n_hidden": 2}, ValueError, "9 entries for 300 rows"),
        (TABLE, {"y": TABLE, "n_hidden": 2}, ValueError, "one class a row"),
        (TABLE, {"y": ["a"] * 300, "n_hidden": 2}, ValueError, "only one class"),
        (TABLE, {"y": np.linspace(0, 1, 300), "n_hidden": 2}, ValueError, "measurements"),
        (TABLE, {"y": TABLE.a, "n_hidden": 2, "method": "tempering"}, ValueError, "gibbs"),
        (TABLE, {"label_weight": 2}, ValueError, "`y`"),
    ],
)
def test_bad_input_is_refused_in_plain_words(data, options, error, words):
    with pytest.raises(error, match=words):
        learn(data, **options)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (TABLE.assign(c=1), {}, "constant: 'c'"),
        (TABLE.assign(c=0), {"n_hidden": 2}, "constant: 'c'"),
        (TABLE.assign(d=TABLE.a), {}, r"combinations: \('a', 'd'\)\."),
        (TABLE.assign(d=1 - TABLE.a), {"n_hidden": 2}, r"opposite in every row: \('a', 'd'\)\."),
        (TABLE.assign(d=TABLE.d * (1 - TABLE.b)), {}, r"combinations: \('b', 'd'\)\."),
        (2 * TABLE.assign(d=TABLE.a) - 1, {"biases": False}, r"\('a', 'd'\)\."),
        (TABLE[TABLE[list("abc")].std(axis=1) > 0], {}, r"opposite: \('a', 'b', 'c'\)\."),
    ],
)
def test_data_without_a_finite_optimum_get_a_prior_or_a_warning_that_names_them(table, options, words):
    with pytest.warns(UserWarning, match=f"no finite maximum.*{words}"):
        fit = learn(table, weight_decay=0, **options)
    assert np.isfinite(pmi.log_likelihood(fit.model, table)).all()
    fit = learn(table, **options)
    assert re.search(words, fit.settings["prior"] + ".")
    assert fit.settings["prior"] in repr(fit)
    assert (fit.settings["weight_decay"] > 0) == ("constant" not in words)
    assert not [text for text in fit.problems if "finite" in text]


@pytest.mark.parametrize("options", [{"weight_decay": 0.01}, {"graph": pmi.lattice(4)}])
def test_a_penalty_or_an_absent_edge_leaves_a_finite_optimum(options):
    assert not learn(TABLE.assign(d=TABLE.a), **options).settings["prior"]


def test_a_column_that_is_never_seen_is_named():
    with pytest.warns(UserWarning, match="no value in any row.*'b'"):
        learn(TABLE.assign(b=np.nan))


@pytest.mark.parametrize("learner", [pmi.fit_younes, pmi.fit_cd])
@pytest.mark.parametrize("n_hidden", [0, 2])
def test_one_row_and_one_column_give_results(learner, n_hidden):
    model = learner([[0, 1, 1]], n_hidden=n_hidden, epochs=50, **QUIET).model
    assert np.isfinite(flat(model)).all()
    if learner is pmi.fit_younes:
        # Half a row for each value that never occurs.
        assert pmi.marginals(model) == pytest.approx([0.25, 0.75, 0.75], abs=0.15)
    with warnings.catch_warnings(action="error"):
        model = learner(TABLE[["a"]], n_hidden=n_hidden, epochs=30, **QUIET).model
    assert pmi.marginals(model) == pytest.approx(TABLE.a.mean(), abs=0.5 / np.sqrt(300))
