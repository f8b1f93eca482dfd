import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi
from pymc_ising._learn.monitor import Monitor

from ..oracle import random_ising, random_rbm
from ..storage.test_files import npy, rewrite
from ..storage.test_round_trip import assert_same_model
from .likelihood import QUIET, draw_rows, flat

pytestmark = pytest.mark.filterwarnings("ignore:The fit has not converged")

ROWS = draw_rows(random_rbm(6, 3, scale=1.5), 410)[:, :6]
GAPPY = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.2, np.nan, ROWS)
Y = [None if number % 3 else "ab"[int(row[0])] for number, row in enumerate(ROWS)]
RUNS = {
    "visible": (pmi.fit_younes, ROWS, {}, {}),
    "hidden nodes": (pmi.fit_younes, GAPPY, {"graph": pmi.complete(8)}, {}),
    "tempered": (pmi.fit_younes, ROWS, {"n_hidden": 3, "method": "tempering"}, {}),
    "cd": (pmi.fit_cd, 2 * GAPPY - 1, {"n_hidden": 3, "k": 2, "average": False}, {}),
    "labels": (pmi.fit_younes, GAPPY, {"n_hidden": 3}, {"y": Y}),
    "patience": (pmi.fit_younes, ROWS, {"n_hidden": 3, "patience": 20}, {"validation": GAPPY[:50]}),
}


def assert_same_fit(found, expected):
    assert_same_model(found.model, expected.model)
    pd.testing.assert_frame_equal(found.history, expected.history, check_exact=True)


@pytest.mark.parametrize(("learner", "rows", "options", "more_data"), RUNS.values(), ids=RUNS)
def test_a_checkpoint_resumes_to_the_unbroken_result(tmp_path, learner, rows, options, more_data):
    def checkpoint(fit):
        if len(fit.history) == 3:
            pmi.save(fit, tmp_path / "fit")

    whole = learner(rows, epochs=15, callback=checkpoint, **options, **more_data, **QUIET)
    loaded = pmi.load(tmp_path / "fit")
    assert_same_fit(loaded.resume(rows, **more_data), whole)
    assert len(loaded.history) == 3
    short = learner(rows, epochs=5, **options, **more_data, **QUIET)
    assert_same_fit(short.resume(rows, epochs=15, **more_data), whole)


def test_seeds_differ_and_both_codings_learn_one_distribution():
    binary = pmi.fit_younes(ROWS, n_hidden=2, epochs=2, **QUIET).model
    spin = pmi.fit_younes(2 * ROWS - 1, n_hidden=2, epochs=2, **QUIET).model
    np.testing.assert_allclose(flat(spin.to_encoding("binary")), flat(binary), atol=1e-5)
    assert np.abs(pmi.fit_younes(ROWS, n_hidden=2, epochs=2, random_seed=1).model.W - binary.W).max() > 0.01


def test_ctrl_c_in_mid_epoch_returns_a_fit_that_resumes(tmp_path):
    def rate(update):
        return 0.1 / (1 + update / 50)

    def interrupting(update):
        if update == 50:
            signal.raise_signal(signal.SIGINT)
        return rate(update)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted after 2 of 6 epochs"):
            broken = pmi.fit_younes(GAPPY, n_hidden=2, epochs=6, learning_rate=interrupting, **QUIET)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (broken.stopped, broken._state.updates) == ("interrupted", 51)
    pmi.save(broken, tmp_path / "fit")
    with pytest.raises(ValueError, match="schedule of your own"):
        pmi.load(tmp_path / "fit").resume(GAPPY)
    resumed = pmi.load(tmp_path / "fit").resume(GAPPY, learning_rate=rate)
    assert_same_fit(resumed, pmi.fit_younes(GAPPY, n_hidden=2, epochs=6, learning_rate=rate, **QUIET))


def test_ctrl_c_before_the_first_epoch_ends_gives_a_fit_that_saves(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "scores", interrupt)
    with pytest.warns(UserWarning, match="interrupted after 0"):
        pmi.save(pmi.fit_younes(ROWS, epochs=2, **QUIET), tmp_path / "fit")
    monkeypatch.undo()
    loaded = pmi.load(tmp_path / "fit")
    assert loaded.history.empty
    assert "interrupted" in repr(loaded)
    assert_same_fit(loaded.resume(ROWS), pmi.fit_younes(ROWS, epochs=2, **QUIET))


def test_resume_refuses_other_data_and_fewer_epochs():
    fit = pmi.fit_younes(ROWS, epochs=3, **QUIET)
    with pytest.raises(ValueError, match="not the rows"):
        fit.resume(ROWS[::-1], epochs=4)
    with pytest.raises(ValueError, match="pass epochs=5"):
        fit.resume(ROWS, epochs=2)


@pytest.mark.parametrize("member", ["values", "chains/spins", "chains/memory/holder"])
def test_a_checkpoint_whose_state_does_not_fit_is_refused(tmp_path, member):
    pmi.save(pmi.fit_younes(ROWS, epochs=1, method="tempering", **QUIET), tmp_path / "fit")
    with np.load(tmp_path / "fit") as archive:
        shorter = archive[f"state/{member}"][..., :-1]
    rewrite(tmp_path / "fit", f"state/{member}.npy", lambda _: npy(shorter))
    with pytest.raises(ValueError, match="damaged"):
        pmi.load(tmp_path / "fit")


def test_threads_learn_at_once_as_they_do_alone():
    fits = []
    threads = [
        threading.Thread(target=lambda: fits.append(pmi.fit_younes(ROWS, n_hidden=3, epochs=20, **QUIET)))
        for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    alone = pmi.fit_younes(ROWS, n_hidden=3, epochs=20, **QUIET)
    for thread in threads:
        thread.join()
    assert len(fits) == 2
    for fit in fits:
        assert_same_fit(fit, alone)


def test_the_history_holds_the_exact_likelihood_of_each_epochs_model():
    models = []
    fit = pmi.fit_younes(
        GAPPY, n_hidden=2, epochs=5, validation=ROWS, callback=lambda fit: models.append(fit.model), **QUIET
    )
    assert fit.history.epoch.tolist() == [1, 2, 3, 4, 5]
    assert fit.history.learning_rate.is_monotonic_decreasing
    for column, rows in (("log_likelihood", GAPPY), ("validation_log_likelihood", ROWS)):
        np.testing.assert_allclose(fit.history[column], [pmi.log_likelihood(m, rows).mean() for m in models])


@pytest.mark.parametrize("options", [{"n_hidden": 40}, {}])
def test_a_large_machine_reports_its_pseudo_likelihood(options):
    rows = np.random.default_rng(0).integers(2, size=(100, 40))
    fit = pmi.fit_younes(rows, epochs=3, **options, **QUIET)
    energy = fit.model.free_energy if options else fit.model.energy
    gaps = energy(rows)[:, None] - energy(rows[:, None] ^ np.eye(40, dtype=int))
    assert "log_likelihood" not in fit.history
    assert fit.history.pseudo_log_likelihood.iloc[-1] == pytest.approx(-np.logaddexp(0, gaps).sum() / 100, rel=1e-5)


def test_patience_stops_overfitting_and_returns_the_best_epoch():
    fit = pmi.fit_younes(ROWS[:30], n_hidden=8, epochs=900, validation=ROWS[30:], patience=30, **QUIET)
    scores = fit.history.validation_log_likelihood
    assert (fit.stopped, len(scores)) == ("early", scores.argmax() + 31)
    assert pmi.log_likelihood(fit.model, ROWS[30:]).mean() == pytest.approx(scores.max())


def test_a_callback_stops_by_returning_true():
    fit = pmi.fit_younes(ROWS, epochs=9, callback=lambda fit: len(fit.history) == 4, **QUIET)
    assert (fit.stopped, len(fit.history)) == ("callback", 4)


def test_training_starts_from_the_initial_model():
    initial = random_ising(pmi.complete(6), "spin")
    fit = pmi.fit_younes(ROWS > 0, initial=initial, epochs=1, learning_rate=1e-7, **QUIET)
    np.testing.assert_allclose(flat(fit.model), flat(initial), atol=1e-4)


def test_a_short_run_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="has not converged") as caught:
        fit = pmi.fit_younes(np.tile(ROWS, (5, 1)), epochs=1, learning_rate=1e-3, **QUIET)
    assert (caught[0].filename, fit.problems) == (__file__, (str(caught[0].message),))


@pytest.mark.parametrize("n_hidden", [0, 3])
@pytest.mark.parametrize("rate", [1e3, 1e38])
def test_a_diverged_fit_warns_and_stays_finite(n_hidden, rate):
    with pytest.warns(UserWarning, match="diverged"):
        fit = pmi.fit_younes(ROWS, n_hidden=n_hidden, epochs=5, learning_rate=rate, **QUIET)
    assert np.isfinite(flat(fit.model)).all()
    assert len(fit.problems) == 1


@pytest.mark.parametrize("options", [{"n_hidden": 4}, {}])
def test_memory_does_not_grow_with_the_rows(options):
    rows = np.random.default_rng(0).integers(2, size=(200_000, 20), dtype=np.uint8)
    peaks = []
    for n_rows in (1000, 50_000, 200_000):
        tracemalloc.start()
        pmi.fit_younes(rows[:n_rows], epochs=1, batch_size=1000, **options, **QUIET)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 150_000
