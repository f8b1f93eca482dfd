import dimod
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import pymc_ising as pmi
from tests import oracle


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(oracle.ENCODINGS), st.sampled_from(oracle.ENCODINGS))
def test_a_change_of_coding_keeps_every_probability(seed, source, target):
    for model in (
        oracle.random_ising(pmi.lattice((2, 3)), source, seed=seed),
        oracle.random_rbm(3, 2, source, seed=seed),
    ):
        changed = model.to_encoding(target)
        assert changed.encoding == target
        np.testing.assert_allclose(oracle.probabilities(changed), oracle.probabilities(model))


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
def test_energies_agree_with_dimod(encoding):
    model, states = oracle.random_ising(pmi.complete(list("abcd")), encoding), oracle.all_states(4, encoding)
    np.testing.assert_allclose(model.energy(states), -oracle.exponents(model))
    np.testing.assert_allclose(model.to_dimod().energies((states, list("abcd"))), model.energy(states))
    frame = pd.DataFrame(states, columns=list("abcd"))
    for copy in (
        pmi.IsingModel.from_dimod(model.to_dimod()),
        pmi.IsingModel.from_networkx(model.to_networkx(), encoding=encoding),
    ):
        np.testing.assert_allclose(copy.energy(frame[list("dbca")]), model.energy(states))
    assert pmi.IsingModel.from_dimod(dimod.BQM({}, {(0, 1): -1.0}, 0, "SPIN")).J.tolist() == [1.0]


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
def test_rbm_formulas(encoding):
    model, v, h = (
        oracle.random_rbm(3, 2, encoding),
        oracle.all_states(3, encoding),
        oracle.all_states(2, encoding),
    )
    exponents = oracle.exponents(model).reshape(8, 4)
    weights = np.exp(exponents)
    np.testing.assert_allclose(model.free_energy(v), -logsumexp(exponents, axis=1))
    np.testing.assert_allclose(model.hidden_probabilities(v), weights @ (h > 0) / weights.sum(axis=1)[:, None])
    np.testing.assert_allclose(model.visible_probabilities(h), weights.T @ (v > 0) / weights.sum(axis=0)[:, None])
    np.testing.assert_allclose(oracle.exponents(model.to_ising()), exponents.ravel())


def test_huge_weights_do_not_overflow():
    model = pmi.RBMModel(np.full((40, 2), 50.0))
    assert model.free_energy(np.ones(40)) == pytest.approx(-4000)
    assert model.hidden_probabilities(np.ones(40)).tolist() == [1, 1]


@pytest.mark.parametrize("wrap", [np.array, scipy.sparse.csr_array, scipy.sparse.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize("matrix", [[[0, 1], [1, 0]], [[0, 1], [0, 0]], [[0, 0], [1, 0]]])
def test_a_matrix_gives_each_edge_once(matrix, wrap):
    model = pmi.IsingModel(wrap(matrix))
    assert (model.graph.edges.tolist(), model.J.tolist()) == ([[0, 1]], [1.0])
    assert model.coupling_matrix().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"J": [[0, 1], [2, 0]]}, r"J\[0, 1\] is 1.0 but J\[1, 0\] is 2.0"),
        ({"J": [[0, 1], [1, 3]]}, r"J\[1, 1\] is 3.0"),
        ({"J": [[0, np.nan], [0, 0]]}, r"J\[0, 1\] is nan"),
        ({"J": [[0, 1], [1, 0]], "b": [0, np.inf]}, r"b\[1\] is inf"),
        ({"J": 1.0}, "needs `graph`"),
        ({"J": [1, 2], "graph": pmi.complete(3)}, "3 edges"),
        ({"J": 1, "b": np.ones(3), "graph": pmi.lattice((3, 3))}, r"shape \(3, 3\)"),
        ({"J": [[0]], "encoding": "ising"}, "'spin', 'binary'"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        pmi.IsingModel(**arguments)


def test_a_model_keeps_its_own_copy():
    J = np.ones(3)
    model = pmi.IsingModel(J, graph=pmi.complete(3))
    J[0] = 5
    assert model.J.tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="read-only"):
        model.J[0] = 5
