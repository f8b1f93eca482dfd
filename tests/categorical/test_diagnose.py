"""`diagnose` on K states: swapped class names against real disagreement."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_ising as pmi
from tests.pymc.posteriors import QUIET

from .examples import KINDS, example

GRAPH = pmi.lattice((12, 12))
STRIPES = np.repeat(np.arange(12) // 4, 12).reshape(12, 12)


def ordered_chains(b):
    """Three chains, each of which keeps the class that it starts in."""
    starts = np.arange(3)[:, None, None] * np.ones((12, 12), int)
    model = pmi.PottsModel(1.6, b, n_states=3, graph=GRAPH)
    return pmi.simulate(model, 400, tune=20, thin=5, chains=3, method="gibbs", initial=starts, random_seed=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_healthy_run_passes(kind):
    found = pmi.diagnose(pmi.simulate(example(kind, pmi.lattice((6, 6))), method="gibbs", thin=3, random_seed=0))
    assert (found.problems, found.notes) == ([], [])
    assert found.summary.index.str.fullmatch(r"energy|magnetization|x\[\d, \d\] = \d").all()


def test_swapped_names_are_harmless_in_a_symmetric_model():
    found = pmi.diagnose(ordered_chains(0.0))
    assert found.ok
    assert "symmetric under renaming" in found.notes[0]


def test_and_a_problem_where_a_field_favours_one_class():
    found = pmi.diagnose(ordered_chains([0.0, 0.0, 0.005]))
    assert not found.ok
    assert "swapped class names" in found.problems[0]


def test_a_hidden_field_with_swapped_classes_is_told_from_one_whose_chains_disagree():
    with pm.Model():
        x = pmi.Potts("x", 0.8, n_states=3, graph=GRAPH)
        pm.Normal("y", pt.arange(3.0)[x], 0.4, observed=STRIPES)
        idata = pm.sample(200, tune=10, chains=2, **QUIET)
    assert pmi.diagnose(idata).ok
    draws = idata["posterior"]["x"].values
    healthy = draws[1].copy()

    draws[1] = (healthy + 1) % 3
    [problem] = pmi.diagnose(idata).problems
    assert "only swapped class names" in problem

    # Only classes 1 and 2 differ, which a count of high sites would miss.
    draws[1] = healthy
    draws[1, :, 4:] = np.roll(healthy[:, 4:], 2, axis=1)
    [problem] = pmi.diagnose(idata).problems
    assert "different modes" in problem
    assert "Swapped class names do not explain it" in problem
