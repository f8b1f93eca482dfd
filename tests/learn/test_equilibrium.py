"""Clustered data, on which plain chains stay in their modes."""

import numpy as np
import pytest

import pymc_ising as pmi
from pymc_ising._learn.jumps import jump
from tests import oracle
from tests.datasets import data_file

from .likelihood import QUIET, draw_rows, exact_optimum, flat


def clusters(n_columns):
    rng = np.random.default_rng(0)
    centres = rng.random((3, n_columns)) < 0.5
    return centres[rng.choice(3, 1000, p=[0.6, 0.3, 0.1])] ^ (rng.random((1000, n_columns)) < 0.01)


def worst_miss(fit, rows):
    return np.abs(pmi.marginals(fit.model) - rows.mean(axis=0)).max()


def test_jumps_leave_the_model_invariant_whatever_rows_propose_them():
    model, rng = oracle.random_rbm(3, 3), np.random.default_rng(0)
    start = 2 * draw_rows(model, 20_000).astype(np.int8) - 1
    spins = start.copy()
    for _ in range(3):
        jump(model.W, np.append(model.b_visible, model.b_hidden), spins, np.array([[1, 1, 1], [1, -1, 1]]), rng)
    assert (spins != start).any(axis=1).mean() > 0.5
    oracle.assert_frequencies(spins > 0, oracle.probabilities(model))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [{"n_hidden": 6}, {}], ids=["rbm", "visible"])
def test_the_defaults_match_the_means_where_gibbs_sweeps_fail_and_say_so(shape):
    rows = clusters(60 if shape else 20)
    with pytest.warns(UserWarning, match="did not mix|diverged"):
        plain = pmi.fit_younes(rows, method="gibbs", epochs=200, **shape, **QUIET)
    fit = pmi.fit_younes(rows, **shape, **QUIET)
    assert worst_miss(fit, rows) < 0.04 < worst_miss(plain, rows)
    assert not fit.problems


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_a_run_resumes_across_its_change_of_sampler(tmp_path):
    rows, options = clusters(60), {"n_hidden": 6, "chains": 32, "batch_size": 10, **QUIET}
    whole = pmi.fit_younes(rows, epochs=22, **options)
    fit = pmi.fit_younes(rows, epochs=20, **options)
    for epochs in (21, 22):
        pmi.save(fit, tmp_path / "fit.npz")
        fit = pmi.load(tmp_path / "fit.npz").resume(rows, epochs=epochs)
    assert whole.settings["jumps"]
    np.testing.assert_array_equal(flat(fit.model), flat(whole.model))


def test_fresh_chains_see_a_mode_that_the_training_chains_never_meet():
    """There are too many nodes for exact sums. All ones is the likeliest state, but chains from the data stay low."""
    trap = pmi.IsingModel(0.4, -6.0, graph=pmi.complete(40), encoding="binary")
    rows = np.random.default_rng(0).random((500, 40)) < 0.0025
    with pytest.warns(UserWarning, match="did not mix"):
        pmi.fit_younes(rows, initial=trap, epochs=1, learning_rate=1e-9, weight_decay=1e-9, **QUIET)


def test_easy_data_keep_the_plain_run_and_no_prior():
    rows = draw_rows(oracle.random_ising(pmi.complete(5), "binary", 0.3), 2000)
    fit = pmi.fit_younes(
        np.hstack([rows[order] for order in np.random.default_rng(0).integers(2000, size=(6, 2000))]), **QUIET
    )
    assert [fit.settings[name] for name in ("method", "k", "epochs", "prior")] == ["gibbs", 1, 200, ""]
    assert not fit.problems


@pytest.mark.parametrize("encoding", ["binary", "spin"])
def test_the_default_prior_has_one_optimum_in_either_coding(encoding):
    rows = draw_rows(oracle.random_ising(pmi.complete(3), "binary"), 200)
    rows[:, 2] = rows[:, 0]
    model = pmi.fit_younes(rows if encoding == "binary" else 2 * rows - 1, **QUIET).model.to_encoding("binary")
    best, errors = exact_optimum(model, rows, decay=1 / 200)
    assert np.abs((flat(model) - best) / errors).max() < 0.2


@pytest.mark.slow
@pytest.mark.thorough
def test_an_rbm_of_the_mushrooms():
    rows = np.load(data_file("mushrooms.npz"))["train"]
    assert worst_miss(pmi.fit_younes(rows, n_hidden=20, **QUIET), rows) < 0.04
