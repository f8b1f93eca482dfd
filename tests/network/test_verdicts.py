"""Conclusions under the defaults, where the coding of items and groups could mislead them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi
from tests.datasets import data_file
from tests.pymc.posteriors import QUIET

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")]


def fit(table, draws=300, **options):
    return pmi.sample(draws, **{**QUIET, "tune": 200, "chains": 1, "model": pmi.network_model(table, **options)})


def one_factor(n_rows, loadings, seed=0):
    rng = np.random.default_rng(seed)
    loadings = np.asarray(loadings)
    return rng.normal(size=(n_rows, 1)) * loadings + rng.normal(size=(n_rows, len(loadings))) * np.sqrt(1 - loadings**2)


@pytest.mark.thorough
def test_differences_on_a_long_scale_are_not_called_absent():
    idata = fit(pd.read_csv(data_file("boredom.csv")), groups="language")
    differences = pmi.edge_table(idata, "difference")
    assert (differences["evidence"] == "absent").sum() <= 2
    assert pmi.centrality(idata).attrs["any_difference"]["bayes_factor"] > 10


def test_a_difference_that_the_exact_likelihood_finds_is_not_denied():
    table = pd.read_csv(data_file("bfi.csv")).filter(regex="N[1-5]")
    table = table.assign(gender=pd.read_csv(data_file("bfi_people.csv"))["gender"]).dropna()
    assert pmi.centrality(fit(table, 50, groups="gender")).attrs["any_difference"]["bayes_factor"] > 1


@pytest.mark.parametrize("n_levels", [2, 11])
def test_real_edges_are_not_called_absent_however_finely_the_answers_are_cut(n_levels):
    latent = one_factor(1000, [0.8, 0.7, 0.6, 0.5, 0.45])
    scores = np.digitize(latent, np.quantile(latent, np.arange(1, n_levels) / n_levels))
    evidence = pmi.edge_table(fit(scores))["evidence"]
    assert (evidence == "absent").sum() == 0
    assert (evidence == "present").sum() >= 5


def test_reverse_scoring_changes_only_signs():
    table = pd.DataFrame(np.clip(np.round(8 + 1.6 * one_factor(150, [0.7] * 5)), 0, 10))
    flipped = table.copy()
    flipped[[1, 3]] = 10 - table[[1, 3]]
    first, second = (pmi.edge_table(fit(each, 500, levels=range(11))) for each in (table, flipped))
    signs = np.array([1, -1, 1, -1, 1])[pmi.complete(5).edges].prod(axis=1)
    errors = np.hypot(first["inclusion_mcse"], second["inclusion_mcse"])
    assert (abs(first["inclusion"] - second["inclusion"]) <= 5 * errors + 1e-3).all()
    assert (abs(first["mean"] - signs * second["mean"]) < 0.4 * first["sd"]).all()


@pytest.mark.thorough
def test_a_learnt_rate_gives_the_verdicts_of_a_fixed_one():
    scores = np.digitize(one_factor(400, [0.6] * 10), [-0.5, 0.5])
    learnt, fixed = (
        pmi.edge_table(fit(scores, groups=np.arange(400) % 2, priors={"difference_inclusion": rate}), "difference")
        for rate in (pm.Beta.dist(1, 99), 0.1)
    )
    assert learnt["inclusion"].mean() < 0.3 * fixed["inclusion"].mean()
    assert np.median(learnt["bayes_factor"] / fixed["bayes_factor"]) == pytest.approx(1, abs=0.25)


def test_a_group_s_row_speaks_of_that_group():
    graph = pmi.Graph(4, [(0, 1), (1, 2), (2, 3), (0, 3)], labels=list("abcd"))
    tables = []
    for seed, (name, last) in enumerate({"control": 0, "mild": 1.3, "severe": 1.3}.items()):
        truth = pmi.IsingModel([1.3, 1, 0.9, last], -0.9, graph=graph, encoding="binary")
        rows = pm.draw(pmi.Ising.dist(truth, size=400), random_seed=seed)
        tables.append(pd.DataFrame(rows, columns=graph.labels).assign(group=name))
    idata = fit(pd.concat(tables, ignore_index=True), groups="group")
    own, shared, pairs = (
        pmi.edge_table(idata, name).query("first == 'a' and second == 'd'") for name in ("J", "shared", "difference")
    )
    assert (own["evidence"] == "present").tolist() == [False, True, True]
    assert own["lower"].iloc[0] <= 0 <= own["upper"].iloc[0]
    assert shared["evidence"].item() == "present"
    assert pairs["contrast"].tolist() == ["mild - control", "severe - control", "severe - mild"]
    assert (pairs["evidence"] == "present").tolist() == [True, True, False]


def test_a_yes_no_column_is_not_made_central_by_its_units():
    table = pd.read_csv(data_file("boredom.csv"))
    idata = fit(table.assign(language=table["language"] == "fr"))
    edges = pmi.edge_table(idata)
    assert edges.loc[edges["mean"].abs().idxmax(), "first"] == "language"
    assert edges["weight"].abs().rank(ascending=False)[edges["first"] == "language"].min() > 5
    assert pmi.centrality(idata).set_index("node")["strength"].idxmin() == "language"


def test_a_large_sparse_network_with_rare_items_gives_few_false_edges():
    """At even odds, chance alone makes many of 2,380 zero edges present. Rare items can throw the start far off."""
    rng, graph = np.random.default_rng(0), pmi.complete(70)
    J = np.isin(np.arange(graph.n_edges), rng.choice(graph.n_edges, 35, replace=False)) * rng.choice(
        [-1.0, 1.0], graph.n_edges
    )
    truth = pmi.IsingModel(J, np.linspace(-3.5, 0, 70), graph=graph, encoding="binary")
    idata = fit(pm.draw(pmi.Ising.dist(truth, size=2000), random_seed=rng), 100)
    is_present = pmi.edge_table(idata)["evidence"] == "present"
    assert idata["sample_stats"]["langevin_step_size"].min() > 0.1
    assert is_present.sum() > 15
    assert (J[is_present] == 0).mean() < 0.05
