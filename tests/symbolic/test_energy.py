"""The symbolic energies against the plain oracle."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._base.states import SPIN, BinarySpace
from pymc_ising._families import IsingFamily, RBMFamily
from pymc_ising._symbolic import log_weights
from pymc_ising._symbolic.ising import neighbour_sums, pair_totals
from tests import oracle
from tests.symbolic.backends import function


@pytest.mark.parametrize("graph", [pmi.complete(5), pmi.lattice((9, 11)), pmi.Graph(3, [])], ids=str)
@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
def test_ising_energy_fields_and_statistics(graph, batch):
    model = oracle.random_ising(graph)
    values = np.random.default_rng(0).choice([-1, 1], (*batch, graph.n_nodes)).astype(np.int8)
    x, J, b = pt.tensor(dtype="int8", shape=(None,) * values.ndim), pt.vector(), pt.vector()
    energy = -log_weights(IsingFamily(SPIN, graph), x, J, b)
    rows = x.reshape((-1, graph.n_nodes)).astype("float64")
    outputs = [energy, neighbour_sums(x.astype("float64"), J, graph) + b, pair_totals(rows, graph), rows.sum(axis=0)]
    energies, fields, *totals, of_J, of_b = function([x, J, b], [*outputs, *pt.grad(-energy.sum(), [J, b])])(
        values, model.J, model.b.ravel()
    )
    products = values[..., graph.edges].prod(axis=-1)
    np.testing.assert_allclose(energies, -products @ model.J - values @ model.b.ravel())
    np.testing.assert_allclose(fields, values @ model.coupling_matrix() + model.b.ravel())
    leading = tuple(range(len(batch)))
    expected = np.append(products.sum(axis=leading), values.sum(axis=leading))
    np.testing.assert_allclose(np.concatenate(totals), expected)
    np.testing.assert_allclose(np.append(of_J, of_b), expected)


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
@pytest.mark.parametrize("scale", [0.7, 400])
def test_rbm_energies(encoding, scale):
    model = oracle.random_rbm(3, 2, encoding, scale)
    blocks, states = (model.W, model.b_visible, model.b_hidden), oracle.all_states(5, encoding)
    graphs = [
        -log_weights(RBMFamily(BinarySpace(encoding), 3, 2, joint=True), states, *blocks),
        -log_weights(RBMFamily(BinarySpace(encoding), 3, 2), oracle.all_states(3, encoding), *blocks),
    ]
    joint, free = function([], graphs)()
    np.testing.assert_allclose(-joint, oracle.exponents(model))
    np.testing.assert_allclose(-free, logsumexp(oracle.exponents(model).reshape(8, 4), axis=1))


def test_single_precision_is_kept():
    x, vector, W = pt.bmatrix(), pt.fvector(), pt.fmatrix()
    graphs = [
        *(log_weights(IsingFamily(SPIN, graph), x, vector, 0.1) for graph in (pmi.complete(4), pmi.lattice((20, 20)))),
        log_weights(RBMFamily(SPIN, 3, 2, joint=True), x, W, vector, vector),
        *(log_weights(RBMFamily(BinarySpace(encoding), 3, 2), x, W, vector, 0.1) for encoding in oracle.ENCODINGS),
    ]
    assert {graph.dtype for graph in graphs} == {"float32"}
