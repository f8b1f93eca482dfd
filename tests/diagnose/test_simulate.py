"""`diagnose` on results of `simulate`."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi
from tests.datasets import data_file

from .results import opposite_starts, run, said, torus


@pytest.mark.parametrize("method", ["gibbs", "cluster", "tempering", "exact"])
@pytest.mark.parametrize("encoding", ["spin", "binary"])
def test_healthy_chains_pass(method, encoding):
    report = pmi.diagnose(run(torus(6, 0.25, 0.1).to_encoding(encoding), method=method))
    assert report.ok
    assert report
    assert report.problems == []
    assert str(report).startswith("OK")


def test_the_summary_is_arviz_s():
    result = run(torus(8, 0.3, 0.05))
    summary, posterior = pmi.diagnose(result).summary, result["posterior"]
    site = summary.index[2]
    row, column = map(int, site[2:-1].split(", "))
    for name, draws in (
        ("magnetization", posterior["magnetization"]),
        (site, posterior["x"][..., row, column]),
    ):
        values = draws.values.astype(float)
        expected = [values.mean(), az.mcse(values), az.ess(values), az.rhat(values)]
        found = summary.loc[name, ["mean", "mcse_mean", "ess_bulk", "r_hat"]]
        np.testing.assert_allclose(found, np.hstack(expected), rtol=1e-6)


def test_gibbs_on_a_spin_glass_is_flagged():
    edges = pd.read_csv(data_file("uai_Grids_12_edges.csv"))
    nodes = pd.read_csv(data_file("uai_Grids_12_nodes.csv"))
    graph = pmi.Graph(len(nodes), edges.iloc[:, :2].to_numpy())
    model = pmi.IsingModel(edges["J"].to_numpy(), nodes["h"].to_numpy(), graph=graph)
    report = pmi.diagnose(run(model))
    assert not report
    assert "different modes" in said(report)
    assert 'method="tempering"' in said(report)
    assert not pmi.diagnose(run(model, chains=1)).ok
    assert not pmi.diagnose(run(model, keep_states=False)).ok
    assert pmi.diagnose(run(model, method="tempering", thin=20)).ok


@pytest.mark.parametrize("keep_states", [True, False])
@pytest.mark.parametrize(("chains", "initial"), [(4, None), (4, np.ones(40)), (1, None)])
def test_a_frozen_ferromagnet_is_flagged_though_it_is_symmetric(keep_states, chains, initial):
    model = pmi.IsingModel(1.0, graph=pmi.complete(40))
    report = pmi.diagnose(run(model, 200, chains=chains, initial=initial, keep_states=keep_states))
    assert "frozen" in said(report)
    assert 'method="cluster"' in said(report)
    assert np.isnan(report.summary.loc["energy", "ess_bulk"])


def test_cluster_moves_cure_the_frozen_ferromagnet():
    assert pmi.diagnose(run(pmi.IsingModel(1.0, graph=pmi.complete(40)), 200, method="cluster")).ok


def test_one_frozen_chain_is_named():
    result = run(torus(6, 0.2))
    states = result["posterior"]["x"].values
    states[2] = states[2, 0]
    assert "ever changes in chain 2:" in said(pmi.diagnose(result))


def test_exact_draws_of_one_state_are_not_ok_and_the_cure_differs():
    report = pmi.diagnose(run(torus(3, 0.1, 30.0), method="exact"))
    assert "marginals" in said(report)


@pytest.mark.parametrize("keep_states", [True, False])
@pytest.mark.parametrize("encoding", ["spin", "binary"])
def test_a_sign_flip_is_harmless_only_in_a_symmetric_model(encoding, keep_states):
    def diagnosis(b):
        model = torus(16, 0.6, b).to_encoding(encoding)
        return pmi.diagnose(run(model, initial=opposite_starts(model), keep_states=keep_states))

    symmetric = diagnosis(0.0)
    assert symmetric.ok
    assert "harmless" in " ".join(symmetric.notes)
    assert symmetric.summary.loc["abs(magnetization)", "r_hat"] < 1.05 < symmetric.summary["r_hat"].max()
    tilted = diagnosis(1e-4)
    assert not tilted.ok
    assert "harmless" not in str(tilted)


def test_a_flip_is_not_excused_without_the_sampler_s_record():
    model = torus(16, 0.6)
    result = run(model, initial=opposite_starts(model))
    result["posterior"].attrs["ising_symmetric"] = [1, 0]
    assert not pmi.diagnose(result).ok
    del result["posterior"].attrs["ising_symmetric"]
    assert "mirror images" in said(pmi.diagnose(result))


def test_chains_that_share_one_sign_get_a_note():
    report = pmi.diagnose(run(torus(16, 0.6), initial=np.ones((16, 16))))
    assert report.ok
    assert "1/2" in " ".join(report.notes)


def test_the_flip_of_an_antiferromagnet_is_seen_though_its_magnetization_is_zero():
    board = np.indices((16, 16)).sum(axis=0) % 2 * 2 - 1
    starts = np.array([board, -board, board, -board])
    assert pmi.diagnose(run(torus(16, -0.6), initial=starts)).ok
    assert "different modes" in said(pmi.diagnose(run(torus(16, -0.6, 1e-4 * board), initial=starts)))


@pytest.mark.parametrize("second_size", [10, 100])
def test_symmetry_does_not_excuse_parts_that_are_stuck_separately(second_size):
    J = np.zeros((100 + second_size,) * 2)
    J[:100, :100], J[100:, 100:] = 3 / 100, 4 / second_size
    np.fill_diagonal(J, 0)
    starts = np.ones((4, len(J)))
    starts[2:, 100:] = -1
    assert not pmi.diagnose(run(pmi.IsingModel(J), initial=starts)).ok


def test_both_layers_of_a_symmetric_rbm_flip_together():
    model = pmi.RBMModel(np.full((20, 20), 0.12), encoding="spin")
    report = pmi.diagnose(run(model, initial=np.array([[1], [-1], [1], [-1]]) * np.ones(40)))
    assert report.ok
    assert "harmless" in " ".join(report.notes)


def test_certain_and_clamped_sites_are_no_problem():
    b = np.zeros((12, 12))
    b[:8] = np.linspace(-30, 30, 96).reshape(8, 12)
    clamp = np.full((12, 12), np.nan)
    clamp[8:11] = 1
    report = pmi.diagnose(run(torus(12, 0.2, b), clamp=clamp))
    assert report.ok
    assert (report.summary["sd"] > 0).all()


def test_a_wholly_clamped_run_says_so():
    assert "clamped" in said(pmi.diagnose(run(torus(3, 0.2), 100, clamp=np.ones((3, 3)))))


@pytest.mark.parametrize("b", [0.0, 3.0], ids=["coin flips", "rare flips"])
def test_many_sites_raise_no_false_alarm(b):
    assert pmi.diagnose(run(torus(256, 0.2, b), 300, chains=2, tune=50)).ok


def test_slow_mixing_is_flagged_and_cured():
    model = torus(48, 0.44)
    assert "have not mixed" in said(pmi.diagnose(run(model, keep_states=False)))
    assert pmi.diagnose(run(model, method="cluster")).ok


def test_one_healthy_chain_passes_with_a_note():
    report = pmi.diagnose(run(torus(6, 0.2), 2000, chains=1))
    assert report.ok
    assert "one chain" in " ".join(report.notes)
    assert report.summary["r_hat"].notna().all()


@pytest.mark.parametrize("draws", [1, 2, 5, 9, 49])
@pytest.mark.parametrize("chains", [1, 3])
def test_a_short_run_is_not_ok_unless_it_is_exact(draws, chains):
    assert "too short" in said(pmi.diagnose(run(torus(4, 0.1), draws, chains=chains)))
    assert pmi.diagnose(run(torus(4, 0.1), draws, chains=chains, method="exact")).ok


def test_sites_keep_their_labels_and_html_is_escaped():
    model = pmi.IsingModel(0.2, graph=pmi.complete(["<b>", "sad", "$x$"]))
    report = pmi.diagnose(run(model))
    assert {"x[<b>]", "x[sad]", "x[$x$]"} < set(report.summary.index)
    assert "x[&lt;b&gt;]" in report._repr_html_()


def test_a_sliced_result_is_read_and_left_unchanged():
    model = torus(16, 0.6)
    result = run(model, initial=opposite_starts(model))
    before = result["posterior"]["x"].values.copy()
    assert pmi.diagnose(result.isel(chain=[0, 1], draw=slice(None, None, 2))).ok
    np.testing.assert_array_equal(result["posterior"]["x"], before)
