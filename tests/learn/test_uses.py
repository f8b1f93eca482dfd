"""Default fits of real data, and a learnt model inside PyMC."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi

from ..datasets import data_file
from ..oracle import all_states
from .likelihood import QUIET

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:The (fit|likelihood)")]


def test_spike_means_and_pair_products_are_matched_within_sampling_error():
    spikes = pd.read_csv(data_file("maxent_example50.csv")).to_numpy(np.float32)
    model = pmi.fit_younes(spikes, **QUIET).model
    draws = pmi.simulate(model, 8000, chains=64, thin=5, method="gibbs", cores=1, **QUIET)["posterior"]["x"]
    seen, found = (x.T @ x / len(x) for x in (spikes, draws.values.reshape(-1, 50).astype(np.float32)))
    errors = (found - seen) / np.sqrt(seen * (1 - seen) / len(spikes))
    assert np.sqrt(np.mean(errors**2)) < 1
    assert np.abs(errors).max() < 3


def test_incomplete_answers_all_count():
    answers = pd.read_csv(data_file("ability.csv"))
    whole, complete = (pmi.fit_younes(table, **QUIET).model for table in (answers, answers.dropna()))
    assert whole.graph.labels == tuple(answers.columns)
    scores = pmi.log_likelihood(whole, answers)
    assert scores.sum() > pmi.log_likelihood(complete, answers).sum() + 5
    np.testing.assert_allclose(scores[answers.isna().all(axis=1)], np.zeros(16), atol=1e-12)


def test_a_learnt_rbm_is_the_prior_that_fills_in_half_a_picture():
    rng, pictures = np.random.default_rng(0), np.repeat(np.eye(2, dtype=int), 4, axis=1)
    rows = pictures[rng.integers(2, size=1000)] ^ (rng.random((1000, 8)) < 0.15)
    model, left = pmi.fit_younes(rows, n_hidden=2, epochs=50, **QUIET).model, np.array([0, 1, 4, 5])
    with pm.Model():
        v = pmi.RBM("v", model)
        pm.Normal("seen", v[left], 0.5, observed=pictures[0, left])
        idata = pm.sample(2000, tune=100, chains=2, cores=1, compute_convergence_checks=False, **QUIET)
    states = all_states(8, "binary")
    weights = np.exp(pmi.log_likelihood(model, states) - 2 * ((states - pictures[0])[:, left] ** 2).sum(axis=1))
    exact = weights @ states / weights.sum()
    np.testing.assert_array_equal(exact.round(), pictures[0])
    batches = idata["posterior"]["v"].values.reshape(40, 100, 8).mean(axis=1)
    assert (np.abs(batches.mean(axis=0) - exact) < 6 * batches.std(axis=0) / np.sqrt(40)).all()
