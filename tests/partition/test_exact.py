import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import logsumexp

import pymc_ising as pmi

from ..oracle import ENCODINGS, all_states, log_z, probabilities, random_ising, random_rbm

MODELS = {
    "complete": lambda encoding: random_ising(pmi.complete(12), encoding),
    "lattice": lambda encoding: random_ising(pmi.lattice((3, 4)), encoding),
    "rbm": lambda encoding: random_rbm(12, 3, encoding),
}


@pytest.fixture(params=[(kind, encoding) for kind in MODELS for encoding in ENCODINGS], ids="-".join)
def model(request):
    kind, encoding = request.param
    return MODELS[kind](encoding)


def visible_probabilities(model):
    return probabilities(model).reshape(2**12, -1).sum(axis=1)


def test_log_partition_equals_enumeration(model):
    result = pmi.log_partition(model)
    assert result.value == pytest.approx(log_z(model), abs=1e-10)
    assert (result.stderr, result.method, float(result)) == (0, "exact", result.value)


def test_marginals_equal_enumeration(model):
    expected = visible_probabilities(model) @ (all_states(12, model.encoding) > 0)
    shape = model.graph.shape if isinstance(model, pmi.IsingModel) else (12,)
    np.testing.assert_allclose(pmi.marginals(model), expected.reshape(shape), atol=1e-12)


def test_any_number_of_missing_cells_is_summed_out(model):
    rng = np.random.default_rng(0)
    states, chances = all_states(12, model.encoding), visible_probabilities(model)
    rows = rng.choice(states, 39).astype(float)
    for number, row in enumerate(rows):
        row[rng.permutation(12)[: number % 13]] = np.nan
    rows = np.vstack([rows, rows[-3:]])
    expected = [np.log(chances[((states == row) | np.isnan(row)).all(axis=1)].sum()) for row in rows]
    np.testing.assert_allclose(pmi.log_likelihood(model, rows), expected, atol=1e-10)


def test_the_likelihood_is_normalised(model):
    assert logsumexp(pmi.log_likelihood(model, all_states(12, model.encoding))) == pytest.approx(0, abs=1e-10)


def test_batch_axes_lead():
    model = random_ising(pmi.lattice((2, 3)))
    values = all_states(6, "spin")[:20].reshape(4, 5, 2, 3)
    expected = np.log(probabilities(model)[:20]).reshape(4, 5)
    np.testing.assert_allclose(pmi.log_likelihood(model, values), expected)
    assert pmi.log_likelihood(model, values[1, 2]) == pytest.approx(expected[1, 2])
    assert pmi.log_likelihood(model, values[0, :0]).shape == (0,)


def test_tables_are_matched_by_label_and_sparse_rows_are_read():
    model = random_ising(pmi.complete(["a", "b", "c"]), "binary")
    states, expected = all_states(3, "binary"), np.log(probabilities(model))
    words = pd.DataFrame(np.where(states, "Yes", "no"), columns=["a", "b", "c"])[["c", "a", "b"]]
    np.testing.assert_allclose(pmi.log_likelihood(model, words), expected)
    np.testing.assert_allclose(pmi.log_likelihood(model, scipy.sparse.csr_array(states)), expected)


def test_huge_couplings_do_not_overflow():
    model = pmi.IsingModel(50.0, graph=pmi.complete(8))
    assert pmi.log_partition(model).value == pytest.approx(28 * 50 + np.log(2))
    rows = [[1] * 8, [1] + [np.nan] * 7, [1, -1] + [np.nan] * 6]
    np.testing.assert_allclose(pmi.log_likelihood(model, rows), [-np.log(2), -np.log(2), -700])
