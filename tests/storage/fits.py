"""The runs behind the saved fits, each stopped after 3 of its 8 epochs. `RUNS` are those of `version_1`."""

import numpy as np
import pandas as pd

import pymc_ising as pmi

# Each pattern of four columns, as often as its count says.
ROWS = np.repeat(np.arange(16)[:, None] >> np.arange(4) & 1, [5, 1, 2, 3, 1, 2, 1, 3, 2, 1, 1, 2, 3, 1, 2, 6], axis=0)
GAPS = np.where(np.arange(ROWS.size).reshape(ROWS.shape) % 7 == 3, np.nan, ROWS)
NAMED = pd.DataFrame(ROWS, columns=["sad", "tired", "tense", "calm"])
CLASSES = [None if number % 5 == 0 else "ab"[row[0] ^ row[1]] for number, row in enumerate(ROWS)]

# The learner, the arguments that `resume` takes again, and the others.
RUNS = {
    "rmsprop": (pmi.fit_younes, {"data": NAMED}, {}),
    "adam": (pmi.fit_younes, {"data": 2 * ROWS - 1}, {"optimizer": "adam", "weight_decay": 0.01}),
    "momentum": (pmi.fit_younes, {"data": ROWS}, {"optimizer": "momentum", "n_hidden": 2, "centred": False}),
    "sgd": (pmi.fit_younes, {"data": ROWS}, {"optimizer": "sgd", "method": "cluster", "average": False}),
    "tempering": (pmi.fit_younes, {"data": ROWS}, {"method": "tempering"}),
    "tempering_rbm": (pmi.fit_younes, {"data": ROWS}, {"method": "tempering", "n_hidden": 2}),
    "hidden_nodes": (pmi.fit_younes, {"data": ROWS}, {"graph": pmi.complete(6)}),
    "missing_cells": (pmi.fit_younes, {"data": GAPS}, {"n_hidden": 2}),
    "labels": (pmi.fit_younes, {"data": NAMED, "y": CLASSES}, {"n_hidden": 3}),
    "cd": (pmi.fit_cd, {"data": ROWS, "validation": ROWS[::3]}, {"n_hidden": 2, "k": 2, "patience": 8}),
}
WORDS = pd.DataFrame(
    {"pet": np.array(["cat", "dog", "fish"])[ROWS[:, :2].sum(axis=1)], "home": ["flat", "house", None, "flat"] * 9}
)
RUNS_OF_VERSION_2 = {
    "tables": (pmi.fit_younes, {"data": WORDS, "weights": 1 + np.arange(36) % 3}, {}),
    "prior": (pmi.fit_younes, {"data": NAMED.assign(twin=NAMED.sad, never=0)}, {"n_hidden": 2}),
}


def stopped_fit(name):
    learner, data, options = (RUNS | RUNS_OF_VERSION_2)[name]
    chains = {"chains": 4} if learner is pmi.fit_younes else {}
    return learner(**data, **options, **chains, epochs=8, callback=lambda fit: len(fit.history) == 3, random_seed=1)


def parameters(model):
    names = [name for name in ("J", "b", "W", "U", "b_visible", "b_hidden", "b_class") if hasattr(model, name)]
    return np.concatenate([np.ravel(getattr(model, name)) for name in names])
