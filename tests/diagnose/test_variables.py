"""`diagnose` on variables that none of our samplers recorded, and its arguments."""

import numpy as np
import pytest

import pymc_ising as pmi
from pymc_ising._compat import inference_data

from .results import dataset, made_up, said


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_result_with_no_field(rng):
    report = pmi.diagnose(made_up(mu=rng.normal(size=(4, 500)), w=rng.normal(size=(4, 500, 2, 3))))
    assert report.ok
    assert list(report.summary.index[:3]) == ["mu", "w[0, 0]", "w[0, 1]"]
    assert len(report.summary) == 7


@pytest.mark.parametrize("size", [3, 5000])
def test_one_bad_element_is_found_among_many(rng, size):
    w = rng.normal(size=(2, 300, size))
    assert pmi.diagnose(made_up(w=w)).ok
    w[1, :, size - 2] += 2
    report = pmi.diagnose(made_up(w=w))
    assert f"w[{size - 2}] (R-hat" in said(report)
    assert len(report.summary) <= 40


@pytest.mark.parametrize("size", [3, 5000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_draws_that_are_not_finite_are_a_problem(rng, size, value):
    w = rng.normal(size=(2, 100, size))
    w[1, 7, 2] = value
    assert "NaN or infinite" in said(pmi.diagnose(made_up(w=w)))


def test_constants(rng):
    mu = rng.normal(size=(2, 300))
    assert "never changes in chains 0, 1" in said(pmi.diagnose(made_up(mu=mu, J=np.full((2, 300), 0.3))))
    assert pmi.diagnose(made_up(mu=mu, J=np.full((2, 300), 0.3)), var_names="mu").ok
    assert pmi.diagnose(made_up(mu=mu, count=np.full((2, 300), 7))).ok
    assert not pmi.diagnose(made_up(count=np.full((2, 300), 7))).ok
    assert not pmi.diagnose(made_up(mu=mu, count=np.array([[7], [8]]).repeat(300, axis=1))).ok
    pinned = np.stack([mu, np.zeros_like(mu)], axis=-1)
    assert pmi.diagnose(made_up(w=pinned)).ok


def test_rounding_errors_are_not_taken_for_disagreement(rng):
    levels = 0.3 * (rng.random((4, 500)) < 0.1) + 0.1
    assert pmi.diagnose(made_up(total=levels * (1 + 1e-15 * np.arange(4)[:, None]))).ok


def test_the_limits_can_be_tightened(rng):
    result = made_up(mu=rng.normal(size=(2, 300)))
    assert pmi.diagnose(result).ok
    assert not pmi.diagnose(result, min_ess=5000).ok


@pytest.mark.parametrize("dtype", [bool, np.int64, np.uint8, float])
def test_a_binary_array_from_another_sampler_is_treated_as_a_field(rng, dtype):
    z = rng.random((4, 200, 30)) < np.linspace(-1, 2, 30)
    assert pmi.diagnose(made_up(z=z.astype(dtype))).ok
    assert "frozen" in said(pmi.diagnose(made_up(z=np.ones_like(z, dtype))))
    z[0] = ~z[0]
    assert "different modes" in said(pmi.diagnose(made_up(z=z.astype(dtype))))


def test_slow_sites_are_flagged_though_their_total_mixes(rng):
    slow = np.cumsum(rng.random((4, 400, 200)) < 0.03, axis=1) % 2
    z = np.concatenate([slow, 1 - slow, rng.integers(2, size=(4, 400, 5))], axis=-1)
    assert pmi.diagnose(made_up(z=z), min_ess=20).summary.loc["z_high_share", "ess_bulk"] > 1000
    assert not pmi.diagnose(made_up(z=z)).ok


def test_divergences(rng):
    mu, diverging = rng.normal(size=(2, 1000)), np.zeros((2, 1000), bool)
    diverging[0, 0] = True
    report = pmi.diagnose(made_up({"diverging": diverging}, mu=mu))
    assert report.ok
    assert "1 divergence in" in report.notes[0]
    diverging[1, :9] = True
    assert "10 divergences" in said(pmi.diagnose(made_up({"diverging": diverging}, mu=mu)))


def test_a_long_summary_is_printed_short(rng):
    text = str(pmi.diagnose(made_up(w=rng.normal(size=(2, 200, 60)))))
    assert len(text.splitlines()) < 30
    assert "60 rows" in text


def test_bad_arguments_are_refused(rng):
    mu = rng.normal(size=(2, 100))
    result = made_up(mu=mu)
    for wrong in (mu, None, {"mu": mu}, dataset({"mu": mu})):
        with pytest.raises(TypeError, match="whole result"):
            pmi.diagnose(wrong)
    with pytest.raises(ValueError, match="no `posterior`"):
        pmi.diagnose(inference_data({"prior": dataset({"mu": mu})}))
    with pytest.raises(ValueError, match="`chain` and `draw`"):
        pmi.diagnose(result.isel(chain=0))
    with pytest.raises(ValueError, match="no 'nu'"):
        pmi.diagnose(result, var_names=["mu", "nu"])
    with pytest.raises(ValueError, match="no variable"):
        pmi.diagnose(result, var_names=[])
    with pytest.raises(ValueError, match="max_rhat"):
        pmi.diagnose(result, max_rhat=np.nan)
    with pytest.raises(TypeError, match="min_ess"):
        pmi.diagnose(result, min_ess="100")
