"""Published answers, long graphs and the size limits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._exact import spin_plan
from tests.datasets import data_file


@pytest.mark.parametrize(("grid", "log_z"), [(11, 390.0771040107), (12, 697.8812228695)])
def test_uai_grids(grid, log_z):
    edges, nodes = (pd.read_csv(data_file(f"uai_Grids_{grid}_{part}.csv")) for part in ("edges", "nodes"))
    model = pmi.IsingModel(edges["J"], nodes["h"], graph=pmi.Graph(len(nodes), edges[["i", "j"]].to_numpy()))
    assert pmi.log_partition(model).value == pytest.approx(log_z, abs=1e-9)
    # The published marginals have six digits.
    np.testing.assert_allclose(pmi.marginals(model), nodes["p_plus_reference"], atol=1e-6)


@pytest.mark.parametrize(
    ("J", "log_z"), [(0.2, 47.0101474224), (np.log(1 + np.sqrt(2)) / 2, 60.1417807891), (1, 128.7154373374)]
)
def test_the_8_by_8_torus(J, log_z):
    model = pmi.IsingModel(J, graph=pmi.lattice((8, 8), periodic=True))
    assert pmi.log_partition(model).value == pytest.approx(log_z, abs=1e-9)


def test_a_large_tree_has_independent_edges():
    rng, n_nodes = np.random.default_rng(0), 30_000
    children = np.arange(1, n_nodes)
    edges = rng.permutation(n_nodes)[np.column_stack([children, rng.integers(children)])]
    J = rng.normal(size=n_nodes - 1)
    log_z, products, _ = spin_plan(pmi.Graph(n_nodes, edges)).solver.moments(J, np.zeros(n_nodes))
    assert log_z == pytest.approx(np.log(2) + np.logaddexp(J, -J).sum(), rel=1e-12)
    np.testing.assert_allclose(products, np.tanh(J), atol=1e-10)


def test_a_long_strip_matches_its_transfer_matrix():
    J, b, length = 0.5, -0.1, 5000
    columns = 2 * (np.arange(8)[:, None] >> np.arange(3) & 1) - 1
    own = b * columns.sum(axis=1) + J * (columns[:, 1:] * columns[:, :-1]).sum(axis=1)
    message = own
    for _ in range(length - 1):
        message = own + np.logaddexp.reduce(message + J * columns @ columns.T, axis=1)
    model = pmi.IsingModel(J, b, graph=pmi.lattice((3, length)))
    assert pmi.log_partition(model).value == pytest.approx(logsumexp(message), rel=1e-12)


@pytest.mark.parametrize("graph", [pmi.complete(28), pmi.lattice((25, 25)), pmi.lattice((22, 3000))], ids=str)
def test_what_is_too_large_is_refused_with_the_limit(graph):
    assert spin_plan(graph).seconds == np.inf
    with pytest.raises(ValueError, match=r"too large.*its limit"):
        _ = spin_plan(graph).solver
