"""Modes that annealing from one base misses, and the floor under log Z."""

import numpy as np
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._likelihood import annealing
from pymc_ising._likelihood.path import Effort, MixturePath
from pymc_ising._likelihood.pooling import pool_runs
from tests import mean_field
from tests.categorical import examples

from ..oracle import random_ising, random_rbm
from .test_annealing import LIMIT, assert_covers

pytestmark = pytest.mark.filterwarnings("ignore:The AIS weights")
QUIET = {"progressbar": False, "random_seed": 0}


def needles():
    """Each hidden unit holds one pattern firmly, and random visible units turn none of them on."""
    patterns = np.random.default_rng(0).choice([0, 1], (3, 100))
    W = 8.0 * (2 * patterns.T - 1)
    heights = 100 * np.log(2) + np.array([0.0, 1.0, 2.0])
    return pmi.RBMModel(W, b_hidden=heights - (patterns.T * W).sum(axis=0)), patterns


@pytest.mark.parametrize(
    "model",
    [
        random_ising(pmi.complete(8), "binary"),
        random_rbm(7, 5, "spin"),
        *(examples.example(kind) for kind in ("potts", "ordinal", "table")),
    ],
)
def test_any_mixture_of_bases_counts_each_state_once(model):
    [density] = model._densities()
    rng = np.random.default_rng(0)
    bases = rng.normal(0, 1, (3, len(density.fields)))[[0, 0, 1, 2]]
    runs = MixturePath(density, bases, np.array([0.1, 0.2, 0.3, 0.4])).forward(Effort(2000, 30), rng, lambda _: None)
    assert_covers(pool_runs(runs.estimates), pmi.log_partition(model).value, 0.03)


@pytest.mark.parametrize(("method", "with_data"), [("ais", False), ("ais", True), ("reverse_ais", True)])
def test_narrow_modes_are_found(method, with_data):
    model, patterns = needles()
    rows = np.vstack([patterns, np.random.default_rng(1).integers(2, size=(500, 100))]) if with_data else None
    result = pmi.log_partition(model, method=method, data=rows, steps=600, **QUIET)
    assert_covers(result, pmi.log_partition(model).value, np.log(2) / LIMIT)


def test_every_ordered_phase_is_counted_past_a_first_order_transition():
    result = pmi.log_partition(mean_field.model(5.3), steps=1000, **QUIET)
    assert_covers(result, mean_field.log_z(5.3), np.log(mean_field.K) / LIMIT)


def test_an_estimate_far_below_the_floor_is_refused(monkeypatch):
    model, patterns = needles()
    monkeypatch.setattr(annealing, "find_modes", lambda *args: [])
    rows = np.vstack([patterns, np.random.default_rng(1).integers(2, size=(500, 100))])
    with pytest.raises(ValueError, match="known states alone"):
        pmi.log_partition(model, method="ais", data=rows, steps=20, **QUIET)


def test_no_estimate_is_below_the_floor():
    model = random_ising(pmi.complete(6))
    rows = 2 * ((np.arange(64)[:, None] >> np.arange(6)) & 1) - 1
    floor = logsumexp(-model.energy(rows))
    options = {"method": "ais", "data": np.tile(rows, (2, 1)), "steps": 5}
    errors = np.array([pmi.log_partition(model, **options, random_seed=seed).value - floor for seed in range(20)])
    assert errors.min() == pytest.approx(0, abs=1e-9)


def test_a_model_with_one_mode_is_annealed_once(monkeypatch):
    monkeypatch.delattr(annealing, "anneal_from_modes")
    pmi.log_partition(pmi.IsingModel(0.3, graph=pmi.lattice((16, 16))), method="ais", steps=100, **QUIET)
