"""The symbolic energies against the plain oracle."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._symbolic import ising_energy, ising_local_fields, ising_statistics, rbm_energy, rbm_free_energy
from tests import oracle
from tests.symbolic.backends import function


@pytest.mark.parametrize("graph", [pmi.complete(5), pmi.lattice((9, 11)), pmi.Graph(3, [])], ids=str)
@pytest.mark.parametrize("batch", [(), (4,), (2, 3)])
def test_ising_energy_fields_and_statistics(graph, batch):
    model = oracle.random_ising(graph)
    values = np.random.default_rng(0).choice([-1, 1], (*batch, graph.n_nodes)).astype(np.int8)
    x, J, b = pt.tensor(dtype="int8", shape=(None,) * values.ndim), pt.vector(), pt.vector()
    energy = ising_energy(x, J, b, graph)
    outputs = [energy, ising_local_fields(x, J, b, graph), *ising_statistics(x, graph)]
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
        rbm_energy(states[:, :3], states[:, 3:], *blocks),
        rbm_free_energy(oracle.all_states(3, encoding), *blocks, encoding),
    ]
    joint, free = function([], graphs)()
    np.testing.assert_allclose(-joint, oracle.exponents(model))
    np.testing.assert_allclose(-free, logsumexp(oracle.exponents(model).reshape(8, 4), axis=1))


def test_single_precision_is_kept():
    x, vector, W = pt.bmatrix(), pt.fvector(), pt.fmatrix()
    graphs = [
        *(ising_energy(x, vector, 0.1, graph) for graph in (pmi.complete(4), pmi.lattice((20, 20)))),
        rbm_energy(x, x, W, vector, vector),
        *(rbm_free_energy(x, W, vector, 0.1, encoding) for encoding in oracle.ENCODINGS),
    ]
    assert {graph.dtype for graph in graphs} == {"float32"}
