"""What a run stores, and the refusal of one that would not fit."""

import itertools
import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure

import pymc_ising as pmi
from pymc_ising._base import memory
from pymc_ising._base.progress import ProgressBar
from pymc_ising._pymc import trace
from pymc_ising._pymc.posterior.langevin import Langevin
from tests.pymc.posteriors import QUIET

pytestmark = pytest.mark.filterwarnings("ignore:.*(missing cells|cannot be trusted|log_likelihood)")
SHORT = {"draws": 10, "tune": 5, "chains": 1, **QUIET}


@pytest.fixture
def answers():
    values = np.random.default_rng(0).integers(2, size=(30, 3))
    table = pd.DataFrame(values, [f"p{row}" for row in range(30)], ["sad", "tired", "worried"], float)
    table.loc["p17", "sad"] = table.loc["p4", "worried"] = np.nan
    return table


@pytest.mark.parametrize("method", ["exact", "langevin"])
def test_only_the_missing_cells_are_stored_with_their_row_and_item(answers, method, tmp_path):
    model = pmi.network_model(answers, select=False)
    idata = pmi.sample(model=model, method=method, **SHORT)
    assert "row" not in idata["posterior"].dims
    assert model["x"] in model.deterministics
    pmi.save(idata, tmp_path / "draws.nc")
    cells = pmi.load(tmp_path / "draws.nc")["posterior"]["x_unobserved"]
    assert cells["x_unobserved_row"].values.tolist() == ["p4", "p17"]
    assert cells["x_unobserved_item"].values.tolist() == ["worried", "sad"]
    assert len(az.summary(idata, var_names="x_unobserved")) == 2
    assert pmi.compute_log_likelihood(idata, model)["log_likelihood"]["x_observed"].shape == (1, 10, 30)
    replicates = pm.sample_posterior_predictive(idata, model=model, progressbar=False)
    assert replicates["posterior_predictive"]["x"].shape == (1, 10, 30, 3)
    pmi.plots.plot_sum_scores(replicates, ax=Figure().subplots())


def test_a_single_field_is_stored_whole_and_a_table_when_asked_for(answers):
    with pm.Model():
        pmi.Ising("image", 0.3, graph=pmi.lattice((2, 2)), observed=[[1, np.nan], [-1, 1]])
        pmi.Ising("x", 0.3, graph=pmi.complete(answers.columns), encoding="binary", observed=answers)
        posterior = pmi.sample(**SHORT)["posterior"]
        asked = pmi.sample(var_names=["x"], **SHORT)["posterior"]
    assert set(posterior.data_vars) == {"image", "image_unobserved", "x_unobserved"}
    assert [posterior[f"image_unobserved_axis_{axis}"].item() for axis in range(2)] == [0, 1]
    assert posterior["x_unobserved_axis_1"].values.tolist() == ["worried", "sad"]
    np.testing.assert_array_equal(np.where(answers.isna(), np.nan, asked["x"].values[0, -1]), answers)


def test_a_model_with_dims_keeps_its_own_steps(answers):
    dims = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"edge": range(3)}):
        J = dims.Normal("J", dims="edge")
        pmi.Ising("x", J, graph=pmi.complete(3), encoding="binary", observed=answers.to_numpy())
        idata = pmi.sample(step=pm.NUTS([J]), **SHORT)
    assert set(idata["posterior"].data_vars) == {"J", "x_unobserved"}


# An indicator, a slab and their product take 8 bytes an edge each, and the log odds 4. One of them is copied, unless
# a callback or the warm-up needs PyMC's own way, which copies all.
@pytest.mark.parametrize(
    ("settings", "chains", "bytes_an_edge"),
    [
        ({"chains": 4}, 4, 28 + 8),
        ({"cores": 3}, 3, 28 + 8),
        ({}, 4, 28 + 8),
        ({"cores": 1, "var_names": ["J"]}, 2, 12 + 8),
        ({"cores": 1, "tune": 10**7}, 2, 28 + 8),
        ({"cores": 1, "tune": 10**7, "callback": print}, 2, 3 * 28),
        ({"cores": 1, "tune": 10**7, "discard_tuned_samples": False}, 2, 4 * 28),
    ],
)
def test_every_stored_variable_and_chain_is_counted(settings, chains, bytes_an_edge, monkeypatch):
    monkeypatch.setattr(trace, "_cpu_count", lambda: 16)
    monkeypatch.setattr(trace, "_BYTES_OF_STATISTICS", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**9)
    graph = pmi.complete(6)
    with pm.Model():
        J = pm.Deterministic("J", pm.Bernoulli("included", 0.5, shape=15) * pm.Normal("slab", shape=15))
        pmi.Ising("x", J, graph=graph, observed=np.ones((5, 6)))
        with pytest.raises(ValueError, match=f"^{chains} chains .* lower `(draws|tune)` or `chains`") as refusal:
            pmi.sample(10**7, **{"tune": 0, **settings})
    expected = 10**7 * chains * bytes_an_edge * graph.n_edges
    assert re.search(r"would take ([\d.]+) GB", str(refusal.value))[1] == f"{expected / 1e9:.1f}"
    assert "int8" not in str(refusal.value)


def test_log_likelihoods_count_too_and_the_advised_draws_fit(monkeypatch):
    for module in (memory, trace):
        monkeypatch.setattr(module, "available_bytes", lambda: 10**8)
    with pm.Model() as model:
        pmi.Ising("x", pm.Normal("J"), graph=pmi.complete(2), observed=np.ones((10_000, 2)))
        settings = {"chains": 1, "tune": 0, "idata_kwargs": {"log_likelihood": True}}
        with pytest.raises(ValueError, match=r"About 1,2\d\d draws per chain fit") as refusal:
            pmi.sample(2000, **settings)
    advised = int(re.search(r"About ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    trace.check_trace_size(model, [], [], advised, settings)


def sample_answers(answers, **options):
    return pmi.sample(model=pmi.network_model(answers), **SHORT | {"chains": 3, "langevin": {"steps": 2}} | options)


def test_the_lean_store_gives_the_result_of_pymc_s_own(answers):
    lean, plain = (sample_answers(answers, callback=callback) for callback in (None, lambda **_: None))
    for group in ("posterior", "sample_stats"):
        for name, draws in plain[group].items():
            assert lean[group][name].identical(draws)
            assert lean[group][name].dtype == draws.dtype


def test_an_interrupt_keeps_the_draws_that_were_made(answers, monkeypatch):
    whole, calls, step = sample_answers(answers), itertools.count(), Langevin.step

    def interrupted(self, point):
        # Within the draws of the first chain, which leaves the others whole.
        if next(calls) == 7:
            raise KeyboardInterrupt
        return step(self, point)

    monkeypatch.setattr(Langevin, "step", interrupted)
    kept = sample_answers(answers)["posterior"]["J"].values
    assert len(kept) == 2
    assert {each.tobytes() for each in kept} == {each.tobytes() for each in whole["posterior"]["J"].values[1:]}


def test_the_progress_bar_knows_the_whole_work_from_the_first_draw(answers, monkeypatch):
    seen = []
    monkeypatch.setattr(ProgressBar, "advance", lambda _, amount, note, total: seen.append((amount, total)))
    calls = []
    sample_answers(answers, progressbar=True, quiet=False, langevin={"steps": 9}, callback=lambda **_: calls.append(1))
    amounts, totals = np.array(seen).T
    assert len(calls) == len(amounts) == 3 * 15
    assert amounts[5] == 5 * amounts[0]
    assert (totals == amounts.sum()).all()
