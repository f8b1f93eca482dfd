"""Plain arithmetic that NumPy runs gives what PyTensor's own implementations do."""

import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import pymc_ising as pmi
from pymc_ising._pymc.arithmetic import arithmetic_function
from pymc_ising._pymc.compiled import PointFunction
from tests.symbolic.backends import NUMPY, function

pytestmark = pytest.mark.usefixtures("default_backend")

INPUTS = x, k, s = pt.dmatrix("x"), pt.bvector("k"), pt.dscalar("s")
VALUES = np.array([[0.5, -1.0, 2.0], [0.0, 3.0, -0.25]]), np.array([1, 0, 1], "int8"), np.array(0.3)
GRAPHS = {
    "several terms": x * k * s + x + 1,
    "scalars": pt.exp(s) / (1 + s**2),
    "small integers": pt.exp(k),
    "integers": (k + 100) * np.int64(100) // 3 % 7,
    "choices": pt.where((x > 0) & (k > 0), pt.log(x), -np.inf),
    "casts": (x * 2).astype("int8") + k.astype(bool),
    "indices": x[:, k][::-1].T[1:] - x[0, 1],
    "repeated increments": pt.zeros(2)[k].inc(x[0]),
    "sums": (pt.dot(x, k) + x.mean(axis=1)).max() * x.shape[0],
    "joins": pt.concatenate([x.ravel(), pt.stack([s, 2 * s]), pt.ones(2)]),
    "constant": pt.ones(3),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_types_are_pytensors(name):
    expected = function(INPUTS, GRAPHS[name])(*VALUES)
    made = arithmetic_function(INPUTS, [GRAPHS[name]], None)
    for each in (made, made, pickle.loads(pickle.dumps(made))):
        [found] = each(*VALUES)
        assert (type(found), found.dtype, found.shape) == (np.ndarray, expected.dtype, expected.shape)
        np.testing.assert_allclose(found, expected, rtol=1e-7)
        found[...] = 0


def test_new_data_are_seen():
    data = pytensor.shared(np.ones(2))
    made = arithmetic_function([s], [s * data], None)
    data.set_value(np.arange(3.0))
    np.testing.assert_array_equal(made(np.array(2.0))[0], [0, 2, 4])


def test_other_graphs_and_chosen_modes_are_left_to_pytensor():
    assert arithmetic_function([x], [pt.linalg.inv(x)], None) is None
    assert arithmetic_function([x], [pt.log(1 + pt.exp(x))], None) is None
    assert arithmetic_function([x], [2 * x], {"mode": NUMPY}) is None
    with pytensor.config.change_flags(mode=NUMPY):
        assert arithmetic_function([x], [2 * x], None) is None


@pytest.mark.parametrize("options", [{}, {"var_names": ["b", "twice"], "initvals": [{"b": np.ones(3)}, None]}])
def test_each_chain_records_its_own_draws(options):
    with pm.Model():
        b = pm.Normal("b", shape=3)
        pm.Deterministic("twice", 2 * b)
        pmi.Ising("x", 0.2, b, graph=pmi.complete(3), observed=[[1, 1, -1], [1, -1, -1]])
        short = {"tune": 5, "chains": 2, "cores": 1, "random_seed": 1, "quiet": True, **options}
        draws = pmi.sample(5, method="langevin", **short)["posterior"]
        with pytensor.config.change_flags(mode=NUMPY):
            expected = pmi.sample(5, method="langevin", **short)["posterior"]
    assert list(draws.data_vars) == list(expected.data_vars)
    np.testing.assert_array_equal(draws["b"], expected["b"])
    np.testing.assert_array_equal(draws["twice"], 2 * draws["b"])


@pytest.mark.parametrize("is_light", [False, True])
def test_constant_outputs_keep_their_places_and_are_fresh(is_light):
    outputs = [pt.zeros(2), 2 * s, pt.ones(1), pt.ones(3)]
    made = PointFunction(pm.Model(), [s], outputs, None if is_light else {"mode": NUMPY}, is_light)
    made(np.array(1.0))[0][:] = 5
    assert [each.tolist() for each in made(np.array(2.0))] == [[0, 0], 4, [1], [1, 1, 1]]
