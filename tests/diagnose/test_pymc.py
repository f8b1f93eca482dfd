"""`diagnose` on results of `pm.sample` and `pmi.sample`."""

import numpy as np
import pymc as pm
import pytest

import pymc_ising as pmi

from .results import said

QUIET = {"chains": 2, "cores": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}


@pytest.mark.slow
def test_a_hidden_field_with_clear_pixels_passes():
    truth = np.where(np.arange(12)[:, None] < np.arange(12), 1, -1)
    image = truth + 0.6 * np.random.default_rng(0).normal(size=truth.shape)
    with pm.Model():
        x = pmi.Ising("x", J=0.6, graph=pmi.lattice(image.shape))
        mu = pm.Normal("mu", [-1, 1], 0.5)
        pm.Deterministic("corner", x[0, -2:] > 0)
        pm.Deterministic("expected", mu[(x + 1) // 2])
        pm.Normal("y", mu[(x + 1) // 2], pm.HalfNormal("sigma"), observed=image)
        idata = pm.sample(500, tune=300, **QUIET)
    assert (idata["posterior"]["x"].std(["chain", "draw"]) == 0).any()
    report = pmi.diagnose(idata, var_names=["x", "mu", "sigma", "corner"])
    assert report.ok, report
    assert {"x_energy", "x_magnetization", "mu[0]", "sigma"} < set(report.summary.index)
    assert "expected[11, 11]" in pmi.diagnose(idata).summary.index
    assert list(pmi.diagnose(idata, var_names="sigma").summary.index) == ["sigma"]


def opposite_chains(J, b, encoding="spin", method="gibbs", **options):
    model = pmi.IsingModel(J, b, graph=pmi.lattice((12, 12), periodic=True)).to_encoding(encoding)
    starts = [{"x": np.full((12, 12), value)} for value in (1, -1 if encoding == "spin" else 0)]
    with pm.Model():
        step = pmi.IsingGibbs([pmi.Ising("x", model)], method=method)
        return pm.sample(400, tune=50, step=step, initvals=starts, **QUIET, **options)


@pytest.mark.parametrize("encoding", ["spin", "binary"])
def test_the_step_s_record_decides_whether_a_flip_is_harmless(encoding):
    symmetric = opposite_chains(0.6, 0.0, encoding)
    assert pmi.diagnose(symmetric).ok
    assert "different modes" in said(pmi.diagnose(opposite_chains(0.6, 0.001, encoding)))
    del symmetric["sample_stats"]
    assert "mirror images" in said(pmi.diagnose(symmetric))


def test_a_frozen_field_is_flagged_and_its_cure_works():
    problems = said(pmi.diagnose(opposite_chains(5.0, 0.0)))
    assert "frozen" in problems
    assert 'ising_gibbs={"method": "cluster"}' in problems
    assert pmi.diagnose(opposite_chains(5.0, 0.0, method="cluster")).ok


def test_a_field_that_was_not_kept_is_judged_by_its_stats():
    with pm.Model():
        x = pmi.Ising("x", 1.0, graph=pmi.complete(30))
        pm.Normal("other")
        step = [pmi.IsingGibbs([x], method="gibbs"), pm.Slice([pm.modelcontext(None)["other"]])]
        idata = pm.sample(200, tune=50, step=step, var_names=["other"], **QUIET)
    assert "No free site of x ever changes" in said(pmi.diagnose(idata))


@pytest.fixture(scope="module")
def rows():
    model = pmi.IsingModel(0.3, graph=pmi.complete(4))
    return pmi.simulate(model, 200, chains=1, random_seed=0)["posterior"]["x"].values[0]


@pytest.mark.filterwarnings("ignore:.*missing cells")
def test_imputed_cells_are_checked_once(rows):
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.05, np.nan, rows)
    with pm.Model():
        pmi.Ising("x", 0.3, graph=pmi.complete(4), observed=gappy)
        idata = pm.sample(400, tune=50, **QUIET)
    for report in (pmi.diagnose(idata), pmi.diagnose(idata, var_names="x")):
        assert report.ok
        assert all(name.startswith("x_unobserved") for name in report.summary.index)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "likelihood", "note"),
    [("exact", "auto", None), ("langevin", "auto", "approximate"), ("auto", "pseudo", "too narrow")],
)
def test_the_route_of_sample_is_reported(rows, method, likelihood, note):
    with pm.Model():
        pmi.Ising("x", pm.Normal("J", shape=6), graph=pmi.complete(4), likelihood=likelihood, observed=rows)
        idata = pmi.sample(500, tune=500, method=method, **QUIET)
    report = pmi.diagnose(idata)
    assert report.ok, report
    assert note in " ".join(report.notes) if note else not report.notes
    # An exact likelihood does not make the draws independent.
    assert not pmi.diagnose(idata.isel(draw=slice(10))).ok
    idata["posterior"].attrs["ising_warning"] = "The inner chains mix too slowly."
    assert pmi.diagnose(idata).problems == ["The inner chains mix too slowly."]
