"""Advice names the step that ran, and settings beyond those that it had."""

import json
import re

import numpy as np
import pymc as pm
import pytensor
import pytest

import pymc_ising as pmi

from ..symbolic.backends import NUMPY
from .results import said

SHORT = {"tune": 2, "chains": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}
GRAPH = pmi.complete(4)
# For each step, a variable whose couplings may be any multiple of these, and whether cluster moves suit it.
KINDS = {
    "ising_gibbs": (lambda J, **data: pmi.Ising("x", J, graph=GRAPH, encoding="binary", **data), True),
    "rbm_gibbs": (lambda J, **data: pmi.RBM("x", J * np.ones((4, 2)), **data), False),
    "potts_gibbs": (lambda J, **data: pmi.Potts("x", J, n_states=3, graph=GRAPH, **data), True),
    "ordinal_gibbs": (lambda J, **data: pmi.Ordinal("x", J, np.zeros((4, 2)), graph=GRAPH, **data), False),
}


@pytest.fixture(autouse=True)
def _compile_nothing():
    with pytensor.config.change_flags(mode=NUMPY):
        yield


@pytest.mark.parametrize("step", KINDS)
def test_advice_fits_the_step_and_can_be_followed(step):
    build, suits_clusters = KINDS[step]
    with pm.Model():
        build(0.1)
        idata = pm.sample(50, **{step: {"sweeps": 30, "method": "gibbs"}}, **SHORT)
        advice = said(pmi.diagnose(idata, min_ess=10_000))
        calls = re.findall(r"`sample\((\w+)=(\{.*?\})\)`", advice)
        assert "from 30" in advice
        assert [(name, json.loads(settings)) for name, settings in calls] == [
            (step, {"sweeps": 120}),
            (step, {"method": "cluster" if suits_clusters else "tempering"}),
        ]


def test_simulate_advises_no_cluster_moves_where_there_are_none():
    draws = pmi.simulate(pmi.OrdinalModel(0.1, np.zeros((4, 2)), graph=GRAPH), 50, method="gibbs", random_seed=1)
    advice = said(pmi.diagnose(draws, min_ess=10_000))
    assert 'method="tempering" in `simulate`' in advice
    assert "cluster" not in advice


@pytest.mark.filterwarnings("ignore:.*missing cells")
@pytest.mark.parametrize(
    ("n_missing", "settings", "sweeps"),
    [(2, {}, 10), (20, {}, 15), (20, {"method": "gibbs"}, 15), (20, {"sweeps": 3}, 3)],
)
def test_missing_cells_get_no_fewer_sweeps_than_usual(n_missing, settings, sweeps):
    rows = np.where(np.arange(40) < n_missing, np.nan, np.arange(40) % 2).reshape(4, 10).T
    with pm.Model():
        KINDS["ising_gibbs"][0](pm.Normal("J"), observed=rows)
        idata = pmi.sample(1, method="exchange", ising_gibbs=settings, **SHORT)
    assert idata["sample_stats"]["x_unobserved_ising_gibbs_sweeps"].item() == sweeps
