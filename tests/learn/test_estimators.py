import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import pymc_ising as pmi
from pymc_ising.estimators import RBMClassifier, RBMTransformer

from ..oracle import all_states, probabilities

pytestmark = pytest.mark.filterwarnings("ignore:The (fit has not converged|likelihood has no finite)")

RNG = np.random.default_rng(0)
Y = np.array(["one", "two", "three"])[np.arange(300) % 3]
X = np.repeat(np.eye(3, dtype=int), 4, axis=1)[np.arange(300) % 3] ^ (RNG.random((300, 12)) < 0.08)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [RBMTransformer, RBMClassifier])
def test_scikit_learns_own_checks_pass_with_a_threshold(estimator):
    check_estimator(estimator(3, threshold=0.5, epochs=3))


@pytest.mark.parametrize("estimator", [RBMTransformer, RBMClassifier])
def test_graded_values_need_a_threshold(estimator):
    with pytest.raises(ValueError, match="set `threshold`"):
        estimator(3).fit(255 * X, Y)
    plain = estimator(3, epochs=2, random_state=0).fit(X, Y)
    graded = estimator(3, epochs=2, random_state=0, threshold=127).fit(127 + X, Y)
    np.testing.assert_array_equal(graded.model_.W, plain.model_.W)
    with pytest.raises(ValueError, match="set `threshold`"):
        plain.score(X / 2, Y)


@pytest.mark.parametrize("estimator", [RBMTransformer, RBMClassifier])
def test_no_random_state_follows_numpys_global_seed(estimator):
    def weights(seed):
        np.random.seed(seed)  # noqa: NPY002
        return estimator(3, epochs=1).fit(X, Y).model_.W

    np.testing.assert_array_equal(weights(1), weights(1))
    assert not np.array_equal(weights(1), weights(2))


def test_both_work_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(RBMTransformer(epochs=20, random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"rbmtransformer__n_hidden": [1, 5]}, cv=2).fit(X, Y)
    assert (search.best_params_, search.best_score_ > 0.9) == ({"rbmtransformer__n_hidden": 5}, True)
    search = GridSearchCV(RBMClassifier(5, epochs=20, random_state=0), {"algorithm": ["younes", "cd"]}, cv=2)
    assert search.fit(X, Y).cv_results_["mean_test_score"].min() > 0.9


def test_features_and_scores_are_exact_with_missing_cells():
    table = pd.DataFrame(np.where(X[:, 2:6], "yes", "no"), columns=list("abcd"))
    transformer = RBMTransformer(2, epochs=20, random_state=0).set_output(transform="pandas").fit(table)
    rows = pd.DataFrame([[1, 0, 0, 1], [1, np.nan, np.nan, 0]], columns=list("abcd"))
    features = transformer.transform(rows)
    assert features.columns.tolist() == ["rbmtransformer0", "rbmtransformer1"]
    for row, found in zip(rows.to_numpy(), features.to_numpy(), strict=True):
        chances = probabilities(transformer.model_, clamp=np.append(row, [np.nan] * 2))
        np.testing.assert_allclose(found, chances @ all_states(6, "binary")[:, 4:])
    assert transformer.score(rows) == pytest.approx(pmi.log_likelihood(transformer.model_, rows).mean())


@pytest.mark.parametrize(
    ("y", "unlabelled"),
    [
        (np.where(np.arange(300) < 30, np.arange(300) % 3, -1), -1),
        (np.where(np.arange(300) < 30, np.arange(300) % 3, np.nan), None),
        ([*Y[:30].tolist(), *[None] * 270], None),
        ([*Y[:30].tolist(), *[np.nan] * 270], None),
        (pd.Series(Y).where(np.arange(300) < 30).astype("category"), None),
        (pd.Series(np.arange(300) % 3, dtype="Int64").where(np.arange(300) < 30), None),
    ],
)
def test_rows_without_a_label_are_no_class(y, unlabelled):
    classifier = RBMClassifier(5, epochs=20, unlabelled=unlabelled, random_state=0).fit(X, y)
    assert classifier.classes_.tolist() == sorted(list(y)[:3])
    assert classifier.score(X, list(y)[:3] * 100) > 0.9
