"""log Z as a PyTensor Op: its value, gradient and Hessian, on every backend."""

import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.gradient import hessian_vector_product
from pytensor.graph.replace import vectorize_graph

import pymc_ising as pmi
from pymc_ising._base.arrays import distinct_rows
from pymc_ising._base.states import SPIN, BinarySpace
from pymc_ising._families import Density, IsingFamily, RBMFamily
from pymc_ising._symbolic.normaliser import LogZ
from tests import oracle
from tests.symbolic.backends import function, op_names

GRAPH = pmi.Graph(5, [(0, 1), (3, 1), (2, 4), (0, 3)])


def example(kind, encoding):
    """A family, packed parameters, their model, and every state's statistics."""
    states = oracle.all_states(5, encoding)
    if kind == "ising":
        model = oracle.random_ising(GRAPH, encoding)
        statistics = np.hstack([states[:, GRAPH.edges].prod(axis=2), states])
        return IsingFamily(BinarySpace(encoding), GRAPH), np.append(model.J, model.b), model, statistics
    model = oracle.random_rbm(3, 2, encoding)
    products = (states[:, :3, None] * states[:, None, 3:]).reshape(32, 6)
    packed = np.concatenate([model.W.ravel(), model.b_visible, model.b_hidden])
    return RBMFamily(BinarySpace(encoding), 3, 2), packed, model, np.hstack([products, states])


@pytest.mark.parametrize("kind", ["ising", "rbm"])
@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
def test_value_gradient_and_hessian(kind, encoding):
    family, packed, model, statistics = example(kind, encoding)
    theta, direction = pt.vector(), np.linspace(-1, 2, len(packed))
    log_z = LogZ(family)(theta)
    outputs = [log_z, pt.grad(log_z, theta), hessian_vector_product(log_z, theta, pt.constant(direction))]
    value, gradient, product = function([theta], outputs)(packed)
    chances = oracle.probabilities(model)
    assert value == pytest.approx(oracle.log_z(model))
    np.testing.assert_allclose(gradient, chances @ statistics)
    np.testing.assert_allclose(product, np.cov(statistics.T, aweights=chances, ddof=0) @ direction, atol=1e-8)


@pytest.mark.filterwarnings("error:Numba will use object mode")
@pytest.mark.parametrize("mode", ["NUMBA", "CVM"])
def test_compiled_and_pickled(mode):
    if mode == "CVM":
        from pytensor.compile.mode import Mode

        mode = Mode("cvm", "fast_run")
    theta = pt.vector()
    # Two graphs of one size must not share compiled code.
    for graph in (GRAPH, pmi.Graph(5, [(0, 1), (1, 2), (2, 3), (3, 4)])):
        model = oracle.random_ising(graph)
        compiled = function([theta], LogZ(IsingFamily(SPIN, graph))(theta), mode)
        for each in (compiled, pickle.loads(pickle.dumps(compiled))):
            assert each(np.append(model.J, model.b)) == pytest.approx(oracle.log_z(model))


def test_one_sum_serves_value_and_gradient():
    theta = pt.vector()
    log_z = LogZ(IsingFamily(SPIN, GRAPH))(theta)
    assert op_names(function([theta], [log_z, pt.grad(log_z, theta)])) == ["LogZGradient"]


def test_a_batch_sums_each_distinct_member_once(monkeypatch):
    family, packed, model, _ = example("ising", "spin")
    calls, log_z = [], Density.log_z
    monkeypatch.setattr(Density, "log_z", lambda self: calls.append(self) or log_z(self))
    theta, batch = pt.vector(), pt.tensor3()
    compiled = function([batch], vectorize_graph(LogZ(family)(theta), {theta: batch}))
    is_on = np.array([[1, 0, 1], [0, 1, 1]])
    for _ in range(2):
        values = compiled(is_on[..., None] * packed)
        np.testing.assert_allclose(values, np.where(is_on, oracle.log_z(model), 5 * np.log(2)))
    assert len(calls) == 2


def test_rows_whose_keys_clash_stay_apart():
    rows = np.array([[1e300, 0.0], [1e300, 1.0], [np.nan, 0.0]])
    firsts, sets = distinct_rows(rows)
    np.testing.assert_array_equal(rows[firsts][sets], rows)
