"""Graded answers as people store them."""

import io

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi

WORDS = ["Never", "Rarely", "Often", "Always"]
SCORES = pd.DataFrame({"sad": [0, 3, 1, 3], "tired": [3, 0, 0, 1], "tense": [1, 1, 0, 3]})
GRAPH = pmi.complete(SCORES.columns)
J = [0.3, -0.2, 0.1]
THRESHOLDS = np.linspace(-1, 1, 9).reshape(3, 3)
AS_WORDS = SCORES.map(WORDS.__getitem__)
ORDERED = pd.CategoricalDtype(WORDS, ordered=True)


def read(data, thresholds=THRESHOLDS, graph=GRAPH, **options):
    """The scores that a variable was given, and each item's number of categories."""
    with pm.Model(coords={"row": range(4), "item": ["tense", "sad", "tired"]}) as model:
        x = pmi.Ordinal("x", J, thresholds, graph=graph, observed=data, **options)
    return model.rvs_to_values[x].eval().tolist(), x.owner.op.family.counts.tolist()


FORMS = {
    "scores": (SCORES, None),
    "from one": (SCORES + 1, [1, 2, 3, 4]),
    "floats": (SCORES + 1.0, range(1, 5)),
    "numbers as text": ((SCORES + 1).astype(str), np.arange(1, 5)),
    "nullable": ((SCORES - 2).astype("Int64"), [-2, -1, 0, 1]),
    "reversed": (4 - SCORES, [4, 3, 2, 1]),
    "array": (SCORES.to_numpy() + 1, [1, 2, 3, 4]),
    "words": (AS_WORDS, WORDS),
    "untidy words": (AS_WORDS.map(lambda word: f" {word.upper()} "), WORDS),
    "list of words": (AS_WORDS.to_numpy().tolist(), WORDS),
    "ordered": (AS_WORDS.astype(ORDERED), None),
    "unordered with levels": (AS_WORDS.astype("category"), WORDS),
    "other order of columns": (SCORES.iloc[:, ::-1] + 1, [1, 2, 3, 4]),
    "by column": (SCORES.assign(sad=AS_WORDS.sad, tense=SCORES.tense + 1), {"sad": WORDS, "tense": [1, 2, 3, 4]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_scores_and_an_unchosen_level_keeps_its_own(form):
    data, levels = FORMS[form]
    assert read(data, levels=levels) == (SCORES.to_numpy().tolist(), [4, 4, 4])
    expected = pmi.log_likelihood(pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH), SCORES.to_numpy())
    model = pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH, levels=levels)
    np.testing.assert_allclose(pmi.log_likelihood(model, data), expected)


def test_one_row_and_a_whole_model():
    model = pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH, levels=WORDS)
    assert pmi.log_likelihood(model, AS_WORDS.iloc[1, ::-1]) == pmi.log_likelihood(model, AS_WORDS)[1]
    with pm.Model() as pymc_model:
        pmi.Ordinal("x", model, observed=AS_WORDS)
    assert pymc_model.compile_logp()({}) == pytest.approx(pmi.log_likelihood(model, AS_WORDS).sum())


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (["Yes", "no", "N", "y"], [1, 2, 3, 4]),
        ([True, False, False, True], [1, 2, 3, 4]),
        ([2, 1, 1, 2], {"sad": [1, 2, 3, 4], "tired": [1, 2], "tense": [1, 2, 3, 4]}),
    ],
)
def test_two_valued_items_among_the_rest(column, levels):
    data = (SCORES + 1).assign(tired=column)
    expected = SCORES.assign(tired=[1, 0, 0, 1])
    assert read(data, levels=levels) == (expected.to_numpy().tolist(), [4, 2, 4])
    by_dims = read(data, graph=pmi.complete(3), levels=levels, dims=("row", "item"))
    assert by_dims == (expected[["tense", "sad", "tired"]].to_numpy().tolist(), [4, 4, 2])


def test_missing_cells():
    text = "sad,tired,tense\nNever,,Often\n n/a ,Always,Rarely\n"
    plain = pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH)
    expected = pmi.log_likelihood(plain, [[0, np.nan, 2], [np.nan, 3, 1]])
    model = pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH, levels=WORDS)
    np.testing.assert_allclose(pmi.log_likelihood(model, pd.read_csv(io.StringIO(text))), expected)
    np.testing.assert_allclose(pmi.log_likelihood(plain, np.ma.masked_equal([[0, 99, 2], [99, 3, 1]], 99)), expected)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (SCORES + 1, {}, "start at 1.*levels"),
        (SCORES.clip(1), {}, "start at 1.*levels"),
        (AS_WORDS, {}, "column 'sad' holds 'Never'.*order is not known"),
        (AS_WORDS.astype("category"), {}, "order is not known"),
        (SCORES.assign(tired=[0, 99, 1, 2]), {}, "column 'tired' holds 99"),
        (SCORES.assign(tired=[0, 0.5, 1, 2]), {}, "column 'tired' holds 0.5"),
        (SCORES.assign(tired=[0, -1, 1, 2]), {}, "column 'tired' holds -1"),
        (SCORES.assign(tired=[1, 4, 1, 2]), {}, r"column 'tired' holds 4.*levels=\[1, 2, 3, 4\]"),
        ((SCORES + 1).assign(tense=[1, 2, 99, 4]), {"levels": [1, 2, 3, 4]}, "column 'tense' holds 99"),
        (AS_WORDS.replace("Rarely", "Rarly"), {"levels": WORDS}, "column 'sad' holds 'Rarly'"),
        (SCORES, {"n_states": [4, 2, 4]}, "column 'tired' holds 3"),
        (SCORES + 1, {"levels": [1, 2, 3, 4, 5]}, "needs 4"),
        (SCORES + 1, {"levels": [1, 2, 3, 4], "n_states": [4, 2, 4]}, "'tired' has 4 levels"),
        (SCORES, {"levels": {"glum": WORDS}}, "names 'glum'"),
        (SCORES, {"levels": [0, 1, 1, 3]}, "different answers"),
        (SCORES.assign(id=range(4)), {}, "unknown: 'id'"),
    ],
)
def test_refusals_name_the_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        read(data, **options)


def test_a_categorical_that_lost_an_unchosen_number():
    data = (SCORES + 1).astype(pd.CategoricalDtype(ordered=True))
    with pytest.raises(ValueError, match=r"'sad' holds 4, out of step.*`levels`"):
        read(data, THRESHOLDS[:, :2])
    assert read(data, levels=[1, 2, 3, 4]) == (SCORES.to_numpy().tolist(), [4, 4, 4])


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (SCORES.replace(1, 9), {"missing": 9}),
        (SCORES.replace(1, 9).to_numpy(), {"missing": dict.fromkeys(SCORES, (8, 9))}),
        (AS_WORDS.replace("Rarely", "Don’t know").iloc[:, ::-1], {"missing": ["don't know"], "levels": WORDS}),
    ],
)
def test_codes_for_missing(data, options):
    def observed(data, **options):
        with pm.Model() as model:
            pmi.Ordinal("x", J, THRESHOLDS, graph=GRAPH, observed=data, **options)
        return model.rvs_to_values[model.observed_RVs[0]].eval()

    np.testing.assert_array_equal(observed(data, **options), observed(SCORES.mask(SCORES == 1)))


def test_a_model_without_the_argument_does_not_name_it():
    with pytest.raises(ValueError, match="replace 'Refused' with NaN"):
        pmi.log_likelihood(pmi.OrdinalModel(J, THRESHOLDS, graph=GRAPH), AS_WORDS.replace("Never", "Refused"))


def test_a_data_container_holds_scores():
    with pm.Model():
        data = pm.Data("data", SCORES.clip(1).to_numpy())
        with pytest.raises(ValueError, match="cannot recode"):
            pmi.Ordinal("x", J, THRESHOLDS, graph=GRAPH, levels=[1, 2, 3, 4], observed=data)
        with pytest.raises(ValueError, match="`missing` lists codes in a table"):
            pmi.Ordinal("x", J, THRESHOLDS, graph=GRAPH, missing=9, observed=data)
        with pytest.raises(ValueError, match="holds 4"):
            pmi.Ordinal("x", J, THRESHOLDS, graph=GRAPH, observed=data + 1)
