"""K-state models in files. Never write the samples in `version_1` again."""

from pathlib import Path

import numpy as np
import pytest

import pymc_ising as pmi

FOLDER = Path(__file__).parents[1] / "storage" / "version_1"
MODELS = {
    "potts": pmi.PottsModel([1, -2, 3, 4], np.arange(12).reshape(2, 2, 3), n_states=3, graph=pmi.lattice((2, 2))),
    "ordinal": pmi.OrdinalModel(
        0.5, [[1, 2], [3, 0], [4, 5]], graph=pmi.complete(["a", 2, "c"]), levels={"a": ["lo", "mid", "hi"], 2: [1.5, 2]}
    ),
    "pairwise": pmi.PairwiseModel(
        np.arange(18).reshape(2, 3, 3),
        [1, 2, 3],
        graph=pmi.Graph(3, [(1, 0), (1, 2)], labels=["a", 2, "c"]),
        states=[["bus", "car", "-"], [False, 1.5], None],
    ),
}


def assert_same(found, model):
    assert type(found) is type(model)
    np.testing.assert_equal(vars(found), vars(model))


@pytest.mark.parametrize("name", MODELS)
def test_the_stored_sample_loads(name):
    assert_same(pmi.load(FOLDER / f"{name}.npz"), MODELS[name])


@pytest.mark.parametrize("model", [*MODELS.values(), pmi.OrdinalModel(0.1, [1, 2], graph=pmi.lattice((2, 3)))])
def test_round_trip(model, tmp_path):
    pmi.save(model, tmp_path / "model.npz")
    assert_same(pmi.load(tmp_path / "model.npz"), model)
