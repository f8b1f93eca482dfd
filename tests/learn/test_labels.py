import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi

from ..oracle import ENCODINGS, all_states
from .likelihood import QUIET

CLASSES = ["cat", "dog", "eel"]
FIELDS = ("W", "U", "b_visible", "b_hidden", "b_class")


def random_model(encoding="binary", scale=1.0):
    rng = np.random.default_rng(0)
    parameters = (rng.normal(0, scale, shape) for shape in ((4, 2), (3, 2), 4, 2, 3))
    return pmi.LabelledRBMModel(*parameters, classes=CLASSES, encoding=encoding)


def exponents(model):
    """Of each visible state, class and hidden state."""
    v, h = all_states(4, model.encoding), all_states(2, model.encoding)
    of_rows = (v @ model.b_visible)[:, None] + v @ model.W @ h.T + h @ model.b_hidden
    return of_rows[:, None, :] + model.b_class[:, None] + model.U @ h.T


def joint(model):
    terms = logsumexp(exponents(model), axis=2)
    return np.exp(terms - logsumexp(terms))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_model_equals_enumeration(encoding):
    model, states = random_model(encoding), all_states(4, encoding)
    chances = joint(model)
    np.testing.assert_allclose(model.class_probabilities(states), chances / chances.sum(axis=1, keepdims=True))
    assert model.predict(states).tolist() == [CLASSES[number] for number in chances.argmax(axis=1)]
    assert pmi.log_partition(model).value == pytest.approx(logsumexp(exponents(model)))
    np.testing.assert_allclose(pmi.marginals(model), chances.sum(axis=1) @ (states > 0))
    found = pmi.log_likelihood(model, states, y=["dog", None] * 8)
    np.testing.assert_allclose(np.exp(found), np.where(np.arange(16) % 2, chances.sum(axis=1), chances[:, 1]))
    given = pmi.log_likelihood(model.given_class("eel"), states)
    np.testing.assert_allclose(np.exp(given), chances[:, 2] / chances[:, 2].sum())
    for other in ENCODINGS:
        np.testing.assert_allclose(joint(model.to_encoding(other)), chances)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_missing_cells_are_summed_out_of_the_class_probabilities(encoding):
    model = random_model(encoding)
    expected = joint(model)[12:].sum(axis=0)
    np.testing.assert_allclose(model.class_probabilities([1, 1, np.nan, np.nan]), expected / expected.sum())


def test_bad_models_and_unknown_classes_are_refused():
    model = random_model()
    with pytest.raises(ValueError, match=r"shape \(classes, 2\)"):
        pmi.LabelledRBMModel(model.W, model.U.T)
    with pytest.raises(ValueError, match="repeated"):
        pmi.LabelledRBMModel(model.W, model.U, classes=[1, 2, 1])
    with pytest.raises(ValueError, match="'fox'"):
        pmi.log_likelihood(model, [[0, 0, 0, 0]], y=["fox"])
    with pytest.raises(ValueError, match="too many to sum out"):
        pmi.LabelledRBMModel(np.ones((50, 50)), np.ones((2, 50))).predict(np.full(50, np.nan))


@pytest.mark.parametrize(
    ("encoding", "unlabelled", "missing", "options"),
    [
        ("binary", 0.0, 0.0, {}),
        pytest.param("spin", 0.5, 0.15, {"label_weight": 1}, marks=pytest.mark.slow),
        pytest.param("binary", 0.7, 0.0, {"label_weight": 3}, marks=pytest.mark.slow),
        pytest.param("binary", 0.5, 0.15, {"label_weight": 2}, marks=pytest.mark.slow),
        pytest.param("spin", 0.0, 0.0, {"biases": False}, marks=pytest.mark.slow),
    ],
)
def test_learning_reaches_a_zero_of_its_exact_objective(encoding, unlabelled, missing, options):
    rng, n_rows, states = np.random.default_rng(1), 1000, all_states(4, encoding)
    number, y = np.divmod(rng.choice(48, n_rows, p=joint(random_model("spin", 0.7)).ravel()), 3)
    rows = np.where(rng.random((n_rows, 4)) < missing, np.nan, states[number])
    known = rng.random(n_rows) >= unlabelled
    names = np.where(known, np.array(CLASSES, object)[y], None)
    model = pmi.fit_younes(rows, y=names, n_hidden=2, **options, **QUIET).model
    agrees = ((rows[:, None] == states) | np.isnan(rows[:, None])).all(axis=2)

    def objective(**changes):
        chances = agrees @ joint(
            pmi.LabelledRBMModel(**{f: getattr(model, f) for f in FIELDS} | changes, encoding=encoding)
        )
        of_rows = np.log(chances.sum(axis=1))
        of_classes = np.log(chances[np.arange(n_rows), y]) - of_rows
        return np.mean(of_rows + options.get("label_weight", 1) * known * of_classes)

    sampling_error = (1 if encoding == "spin" else 0.5) / np.sqrt(n_rows)
    for field in FIELDS[:2] if "biases" in options else FIELDS:
        values = getattr(model, field)
        for step in 1e-5 * np.eye(values.size).reshape(-1, *values.shape):
            slope = (objective(**{field: values + step}) - objective(**{field: values - step})) / 2e-5
            assert abs(slope) < sampling_error / 2
    assert objective() > objective(U=0 * model.U) + 0.02


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_unlabelled_rows_help_beside_and_before_a_few_labelled_ones():
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 3
    rows = rng.integers(2, size=(3, 40))[y] ^ (rng.random((1500, 40)) < 0.25)
    few = pd.Series(y).where(np.arange(1500) < 6)
    alone = pmi.fit_younes(rows[:6], y=y[:6], n_hidden=6, epochs=100, weight_decay=0.01, biases=False, **QUIET)
    beside = pmi.fit_younes(rows, y=few, n_hidden=6, epochs=30, **QUIET)
    features = pmi.fit_younes(rows, n_hidden=6, epochs=30, **QUIET).model
    before = pmi.fit_younes(rows, y=few, initial=features, epochs=10, **QUIET)
    assert beside.model.classes == (0, 1, 2)
    errors = [np.mean(fit.model.predict(rows) != y) for fit in (alone, beside, before)]
    assert max(errors[1:]) < errors[0] / 1.5
    assert beside.history.accuracy.iloc[-1] == np.mean(beside.model.predict(rows[:6]) == y[:6])
