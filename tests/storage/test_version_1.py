"""Files written in format version 1 must load for ever. Never write the files in `version_1` again."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi

from .test_round_trip import assert_same_model

FOLDER = Path(__file__).parent / "version_1"
W = [[0.5, -1.0], [0.25, 2.0], [0.0, 1.5]]
LABELS = ["a", 2, (0.5, pd.Timestamp("2020-01-01"))]
MODELS = {
    "ising": pmi.IsingModel([1, 2, 3, 4], [[0.5, 0], [0, -0.5]], graph=pmi.lattice((2, 2)), encoding="binary"),
    "rbm": pmi.RBMModel(W, [1, 2, 3], [4, 5], encoding="spin", labels=LABELS),
    "labelled_rbm": pmi.LabelledRBMModel(W, W[:2], 1, 2, [3, 4], classes=[False, True]),
}
GRAPH = pmi.Graph(3, [(2, 0)], labels=LABELS)
WALK = "abaabbab"
ROWS = [[0, 0, 1], [0, 1, np.nan], [1, 0, 0], [1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    assert_same_model(pmi.load(FOLDER / f"{name}.npz"), MODELS[name])


def test_graph():
    assert pmi.load(FOLDER / "graph.npz") == GRAPH


def test_markov_fit():
    assert pmi.load(FOLDER / "markov_fit.npz").counts.to_dict("index") == {"a": {"a": 1, "b": 3}, "b": {"a": 2, "b": 1}}


def test_a_learners_fit_loads_and_resumes():
    fit = pmi.load(FOLDER / "boltzmann_fit.npz")
    assert (fit.stopped, fit.history.epoch.tolist(), fit.settings["epochs"]) == ("callback", [1, 2, 3], 50)
    assert fit.history.log_likelihood.iloc[-1] == pytest.approx(pmi.log_likelihood(fit.model, ROWS).mean())
    history = fit.resume(ROWS).history
    assert history.log_likelihood.iloc[49] > history.log_likelihood.iloc[2]
