import pickle
import warnings

import numpy as np
import pytest
from scipy import stats

import pymc_ising as pmi
from pymc_ising._likelihood import annealing, partition

from ..datasets import data_file
from ..learn.likelihood import draw_rows
from ..oracle import ENCODINGS, FALSE_ALARM, log_z, random_ising, random_rbm

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

LIMIT = stats.norm.isf(FALSE_ALARM / 2)
QUICK = {"runs": 400, "steps": 200, "progressbar": False, "random_seed": 0}
MODELS = {
    "ising": lambda encoding: random_ising(pmi.complete(10), encoding),
    "rbm": lambda encoding: random_rbm(7, 5, encoding),
}


@pytest.fixture
def one_base(monkeypatch):
    """Without the second estimate, from the modes, which would make up for faults of the first."""
    monkeypatch.setattr(annealing, "find_modes", lambda *args: [])


def rows_of(model, missing=0.0):
    return draw_rows(model, 400, missing=missing)[:, : getattr(model, "n_visible", None)]


def assert_covers(result, exact, largest_stderr=0.05):
    assert 0 < result.stderr < largest_stderr
    assert abs(result.value - exact) < LIMIT * result.stderr


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("method", ["ais", "reverse_ais"])
@pytest.mark.parametrize("with_data", [False, True])
def test_annealing_covers_the_exact_value(kind, encoding, method, with_data):
    model = MODELS[kind](encoding)
    result = pmi.log_partition(model, method=method, data=rows_of(model, 0.1) if with_data else None, **QUICK)
    assert result.method == method
    assert_covers(result, log_z(model))


def test_that_check_fails_if_the_sweeps_aim_at_another_temperature(monkeypatch, one_base):
    sweep = annealing.AnnealingPath._sweep
    monkeypatch.setattr(annealing.AnnealingPath, "_sweep", lambda path, chains, beta: sweep(path, chains, 0.8 * beta))
    model = MODELS["rbm"]("spin")
    with pytest.raises(AssertionError):
        assert_covers(pmi.log_partition(model, method="ais", **QUICK), log_z(model))


@pytest.mark.parametrize("kind", MODELS)
def test_the_standard_error_is_the_spread_between_seeds(kind):
    model = MODELS[kind]("binary")
    options = {"method": "ais", "data": rows_of(model), "runs": 200, "steps": 15}
    results = [pmi.log_partition(model, **options, random_seed=seed) for seed in range(100)]
    exact = log_z(model)
    squares = sum(((result.value - exact) / result.stderr) ** 2 for result in results)
    assert FALSE_ALARM < stats.chi2.cdf(squares, 100) < 1 - FALSE_ALARM


CRITICAL = pmi.IsingModel(0.44, graph=pmi.lattice((12, 12)))


@pytest.mark.parametrize(("method", "steps"), [("ais", 20), ("ais", 60), ("reverse_ais", 60)])
def test_two_standard_errors_cover_where_the_weights_are_uneven(method, steps, one_base):
    """For AIS, the sample variance alone covers in 63 and 84 of these hundred seeds."""
    exact = pmi.log_partition(CRITICAL).value
    with warnings.catch_warnings(action="ignore"):
        results = [pmi.log_partition(CRITICAL, method=method, steps=steps, random_seed=seed) for seed in range(100)]
    errors = np.array([abs(result.value - exact) / result.stderr for result in results])
    assert (errors > 2).sum() <= stats.binom.isf(1e-3, 100, 0.05)
    assert np.median(errors) > 0.2


def test_a_heavy_tail_warns_before_the_weights_collapse(one_base):
    with pytest.warns(UserWarning, match="heavy tail"):
        assert pmi.log_partition(CRITICAL, method="ais", runs=1000, steps=40, random_seed=0).effective_runs > 20


def test_short_runs_warn_and_bracket_the_exact_value(one_base):
    model = CRITICAL
    options = QUICK | {"runs": 100, "steps": 5}
    with pytest.warns(UserWarning, match="weights collapsed"):
        forward = pmi.log_partition(model, method="ais", **options)
    reverse = pmi.log_partition(model, method="reverse_ais", **options)
    assert forward.effective_runs < 10
    assert forward.value < pmi.log_partition(model).value < reverse.value


@pytest.mark.parametrize("bias", [0.0, 0.3])
def test_both_of_two_equal_modes_are_counted(bias):
    model = pmi.RBMModel(np.full((30, 8), 0.3), np.tile([bias, -bias], 15), encoding="spin")
    result = pmi.log_partition(model, method="ais", **QUICK | {"runs": 100, "steps": 2000})
    assert_covers(result, pmi.log_partition(model).value, np.log(2) / (2 * LIMIT))


def test_classes_are_annealed_one_by_one():
    rbm = random_rbm(7, 5)
    model = pmi.LabelledRBMModel(rbm.W, 2 * rbm.W[:3], rbm.b_visible, rbm.b_hidden, [0, 1, 2])
    for options in ({"method": "ais"}, {"method": "reverse_ais"}, {"method": "ais", "data": rows_of(rbm)}):
        assert_covers(pmi.log_partition(model, **options, **QUICK), pmi.log_partition(model).value)


def two_halves():
    """An RBM past the exact limit that is two independent ones, each within it."""
    half = random_rbm(20, 20, scale=0.3)
    W = np.kron(np.eye(2), half.W)
    return half, pmi.RBMModel(W, np.tile(half.b_visible, 2), np.tile(half.b_hidden, 2))


def test_a_large_model_is_annealed_and_says_so():
    half, whole = two_halves()
    rows = np.random.default_rng(0).integers(2, size=(3, 40)).astype(float)
    rows[1, :3] = rows[2, 2:] = np.nan
    expected = pmi.log_likelihood(half, rows.reshape(3, 2, 20)).sum(axis=1)
    found = pmi.log_likelihood(whole, rows, **QUICK | {"steps": 1000})
    assert found.method == "ais"
    assert 0 < found.stderr < 0.02
    assert abs(found.mean() - expected.mean()) < LIMIT * found.stderr
    assert found[0] - found[1] == pytest.approx(expected[0] - expected[1])
    assert (type(found.mean()), type(found + 1)) == (np.float64, np.ndarray)
    assert pickle.loads(pickle.dumps(found)).stderr == found.stderr
    assert "standard error" in repr(found)


def test_a_known_log_z_is_not_found_again(monkeypatch):
    _, whole = two_halves()
    result = pmi.log_partition(whole, **QUICK)
    assert result == pmi.log_partition(whole, **QUICK)
    monkeypatch.delattr(partition, "estimate_log_z")
    found = pmi.log_likelihood(whole, [np.ones(40), np.full(40, np.nan)], log_z=result)
    np.testing.assert_allclose(found, [-whole.free_energy(np.ones(40)) - result.value, 0])


@pytest.mark.parametrize("model", [two_halves()[1], pmi.IsingModel(0.1, graph=pmi.complete(40), encoding="binary")])
def test_exact_work_past_the_limits_is_refused(model):
    for call in (
        lambda: pmi.log_partition(model, method="exact"),
        lambda: pmi.log_likelihood(model, np.ones(40), method="exact"),
        lambda: pmi.marginals(model),
    ):
        with pytest.raises(ValueError, match="too large for exact inference"):
            call()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"method": "AIS"}, ValueError, "'ais'"),
        ({"runs": 1}, ValueError, "runs"),
        ({"runs": 10**12, "method": "ais"}, ValueError, "GB"),
        ({"steps": 1e4}, TypeError, "steps"),
        ({"data": np.ones((3, 5))}, ValueError, "shape"),
        ({"data": np.ones((0, 7))}, ValueError, "no rows"),
    ],
)
def test_bad_arguments_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        pmi.log_partition(random_rbm(7, 5), **options)


@pytest.mark.slow
@pytest.mark.thorough
def test_the_published_rbm_has_its_published_log_z():
    saved = np.load(data_file("rbm_cd25_500.npz"))
    model = pmi.RBMModel(saved["W"], saved["visible_bias"], saved["hidden_bias"])
    rows = np.load(data_file("binarized_mnist.npz"))["x_trn"]
    with warnings.catch_warnings(action="ignore"):
        assert pmi.log_partition(model, data=rows, random_seed=0).value == pytest.approx(451.28, abs=1)
        # With AVX2 this seed's runs meet no large weight, and fall 0.7 short.
        unlucky = pmi.log_partition(model, random_seed=1)
    assert abs(unlucky.value - 451.28) < 2 * unlucky.stderr
