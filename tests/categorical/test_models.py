"""Potts and ordinal models with known parameters, against enumeration."""

import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi
from tests import oracle_categorical as oracle

from . import examples
from .examples import GRAPH, KINDS, example

each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_exact_sums(kind):
    model = example(kind)
    log_z, _, marginals = oracle.moments(*examples.arguments(model))
    assert pmi.log_partition(model).value == pytest.approx(log_z)
    np.testing.assert_allclose(pmi.marginals(model), marginals.reshape(4, -1), atol=1e-14)
    np.testing.assert_allclose(np.exp(-model.energy(examples.states(model)) - log_z), examples.probabilities(model))


@pytest.mark.parametrize(("n_states", "log_z"), [(2, 104.880877933157), (3, 122.578320432422), (4, 137.616882778405)])
def test_transfer_matrix_values(n_states, log_z):
    model = pmi.PottsModel(0.6, n_states=n_states, graph=pmi.lattice((8, 10)))
    assert pmi.log_partition(model, method="exact").value == pytest.approx(log_z, abs=1e-8)
    np.testing.assert_allclose(pmi.marginals(model), np.full((8, 10, n_states), 1 / n_states))


def test_two_states_are_the_ising_model():
    J, b = np.random.default_rng(0).normal(size=(2, 4))
    rows = oracle.all_states((2,) * 4)
    potts = pmi.PottsModel(2 * J, np.column_stack([-b, b]), n_states=2, graph=GRAPH)
    spins = pmi.IsingModel(J, b, graph=GRAPH)
    np.testing.assert_allclose(pmi.log_likelihood(potts, rows), pmi.log_likelihood(spins, 2 * rows - 1))
    ordinal = pmi.OrdinalModel(J, b[:, None], graph=GRAPH)
    binary = pmi.IsingModel(J, b, graph=GRAPH, encoding="binary")
    np.testing.assert_allclose(pmi.log_likelihood(ordinal, rows), pmi.log_likelihood(binary, rows))


@each_kind
def test_missing_cells_are_summed_out(kind):
    model = example(kind, pmi.lattice(8, periodic=True))
    rows = examples.draw_rows(model, 9)
    rows[np.random.default_rng(1).permuted(np.tri(9, 8, -1, bool), axis=1)] = np.nan
    np.testing.assert_allclose(pmi.log_likelihood(model, rows), examples.row_log_likelihoods(model, rows), atol=1e-12)


@each_kind
@pytest.mark.parametrize(("method", "with_data"), [("ais", False), ("ais", True), ("reverse_ais", False)])
def test_annealing(kind, method, with_data):
    model = example(kind, pmi.lattice((5, 6)))
    data = pmi.simulate(model, 50, random_seed=0)["posterior"]["x"].values if with_data else None
    estimate = pmi.log_partition(model, method=method, data=data, steps=400, random_seed=1)
    assert 0 < estimate.stderr < 0.05
    assert abs(estimate.value - pmi.log_partition(model).value) < 5 * estimate.stderr


@pytest.mark.parametrize(
    ("kind", "method"), [("potts", "cluster")] + [(k, m) for k in KINDS for m in ("gibbs", "tempering", "exact")]
)
@pytest.mark.parametrize(("clamp", "beta"), [(None, 1.0), ([np.nan, np.nan, 2, np.nan], 1.5)])
def test_simulate(kind, method, clamp, beta):
    model = example(kind)
    result = pmi.simulate(model, 2000, tune=20, thin=6, method=method, clamp=clamp, beta=beta, random_seed=2)
    x = result["posterior"]["x"].values
    examples.assert_frequencies(x, model, examples.probabilities(model, beta=beta, clamp=clamp))
    np.testing.assert_allclose(result["posterior"]["energy"], model.energy(x), atol=1e-9)
    largest = np.max([(x == value).mean(axis=-1) for value in range(3)], axis=0)
    expected = (3 * largest - 1) / 2 if kind == "potts" else x.mean(axis=-1)
    np.testing.assert_allclose(result["posterior"]["magnetization"], expected)


@pytest.mark.parametrize(("J", "method"), [(0.3, "gibbs"), (1.5, "cluster")])
def test_auto_takes_clusters_past_the_transition(J, method):
    model = pmi.PottsModel(J, n_states=3, graph=pmi.lattice((24, 24)))
    first = pmi.simulate(model, 5, tune=5, random_seed=0)
    assert first["posterior"].attrs["ising_method"] == method
    assert first["posterior"].attrs["ising_symmetric"]
    assert pmi.simulate(model, 5, initial=first)["posterior"]["x"].shape == (4, 5, 24, 24)


def test_ordinal_symmetry_is_the_reversal_of_scores():
    def is_symmetric(thresholds):
        model = pmi.OrdinalModel(0.5, thresholds, graph=pmi.complete(2))
        found = pmi.simulate(model, 1)["posterior"].attrs["ising_symmetric"]
        assert found == np.allclose(examples.probabilities(model), examples.probabilities(model)[::-1])
        return found

    assert is_symmetric([0.7, -1.0])
    assert not is_symmetric([0.0, 0.0])


def test_127_states_and_no_more():
    graph = pmi.complete(2)
    x = pmi.simulate(pmi.PottsModel(0.0, n_states=127, graph=graph), method="gibbs", random_seed=0)["posterior"]["x"]
    assert np.unique(x).tolist() == list(range(127))
    ordinal = pmi.OrdinalModel(1e-3, np.zeros(126), graph=graph)
    assert ordinal.energy([126, 126]) == pytest.approx(-1e-3 * 126**2)
    with pytest.raises(pmi.TooLargeError, match="127"):
        pmi.PottsModel(0.0, n_states=128, graph=graph)
    with pytest.raises(pmi.TooLargeError, match="127"):
        pmi.OrdinalModel(0.0, np.zeros(127), graph=graph)


def test_thresholds_go_by_name_and_surplus_ones_may_be_nan():
    thresholds = pd.DataFrame([[3.0, np.nan], [1.0, 2.0]], ["b", "a"])
    model = pmi.OrdinalModel(0.0, thresholds, graph=pmi.complete(["a", "b"]), n_states={"b": 2, "a": 3})
    assert model.thresholds.tolist() == [[1, 2], [3, 0]]
    with pytest.raises(ValueError, match="finite"):
        pmi.OrdinalModel(0.0, thresholds, graph=model.graph)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pmi.PottsModel(1, np.zeros(4), n_states=3, graph=GRAPH), r"`b` must.*\(3,\) or \(4, 3\)"),
        (lambda: pmi.PottsModel(1, n_states=1, graph=GRAPH), "at least 2"),
        (lambda: pmi.OrdinalModel(1, 0.0, graph=GRAPH), "number of categories"),
        (lambda: pmi.OrdinalModel(1, np.zeros((4, 5)), graph=GRAPH, n_states=5), "needs 4"),
        (lambda: pmi.OrdinalModel(1, 0.0, graph=GRAPH, n_states=[2, 3]), "one count"),
        (lambda: pmi.simulate(example("ordinal"), method="cluster"), "[Cc]luster"),
        (lambda: pmi.simulate(example("ordinal"), clamp=[0, 2, 0, 0]), "column 1 holds 2"),
        (lambda: pmi.fit_younes(np.eye(4), initial=example("potts")), "binary machines or a PairwiseModel"),
        (lambda: pmi.fit_younes(examples.states(example("potts"))), "Ordinal"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
