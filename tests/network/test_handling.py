"""Ordinary handling of a result changes no verdict, or is refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import ARVIZ_1, inference_data, result_groups
from tests.categorical import examples
from tests.pymc.conftest import _compile_nothing  # noqa: F401
from tests.pymc.posteriors import QUIET
from tests.symbolic.backends import NUMPY

RNG = np.random.default_rng(0)
LATENT = RNG.normal(size=(120, 1)) * [1, 1, 0] + RNG.normal(size=(120, 3))
ANSWERS = pd.DataFrame(np.digitize(LATENT, [-0.6, 0.6]) + 1, columns=["sad", "tired", "tense"])
ANSWERS["tense"] = 1 * (ANSWERS["tense"] > 1)
GROUP = np.array(["young", "old"])[np.arange(120) % 2]
SHORT = {**QUIET, "tune": 10, "chains": 2, "langevin": {"steps": 1, "sweeps": 3}}


@pytest.fixture(scope="module", params=["one group", "groups", "by hand"])
def fitted(request):
    if request.param == "by hand":
        with pm.Model() as model:
            included = pm.Bernoulli("included", pm.Beta("density", 1, 1), shape=3)
            J = pm.Deterministic("J", included * pm.Normal("slab", shape=3))
            thresholds = pm.Normal("thresholds", shape=(3, 2))
            pmi.Ordinal("x", J, thresholds, graph=pmi.complete(3), observed=ANSWERS - [1, 1, 0])
    else:
        model = pmi.network_model(ANSWERS, groups=GROUP if request.param == "groups" else None)
    with pytensor.config.change_flags(mode=NUMPY):
        return request.param, model, pmi.sample(12, model=model, **SHORT)


def changed(idata, change, names=None):
    groups = result_groups(idata)
    return inference_data({name: change(own) if name in (names or groups) else own for name, own in groups.items()})


def backwards(group):
    return group.sortby([dim for dim in group.dims if dim in group.indexes], ascending=False)


def tables(idata):
    return (
        pmi.edge_table(idata).drop(columns="inclusion_mcse"),
        pmi.centrality(idata),
        pmi.prior_sensitivity(idata)["bayes_factor"].to_frame(),
    )


def assert_same(first, second):
    for one, other in zip(tables(first), tables(second), strict=True):
        pd.testing.assert_frame_equal(one, other, rtol=1e-4)


@pytest.mark.parametrize("names", [["posterior"], ["sample_stats"], None])
def test_sorting_and_transposing(fitted, names):
    idata = fitted[2]
    assert_same(changed(idata, lambda group: backwards(group).transpose(), names), idata)


def test_thinning_and_choosing_edges(fitted):
    idata = fitted[2]

    def thin(group):
        return group.isel(draw=slice(1, None, 2), missing_dims="ignore")

    assert_same(changed(idata, thin, ["posterior"]), changed(idata, thin))
    with pytest.raises(ValueError, match="Thin or join both groups alike"):
        pmi.edge_table(changed(idata, thin, ["sample_stats"]))
    dim = idata["posterior"]["J"].dims[-1]
    some = changed(idata, lambda group: group.isel({dim: [2, 0]}), ["posterior"])
    whole = pmi.edge_table(idata)
    pd.testing.assert_frame_equal(pmi.edge_table(some), whole[whole.index % 3 != 1].reset_index(drop=True))
    with pytest.raises(ValueError, match="left out"):
        pmi.centrality(some)
    with pytest.raises(ValueError, match="not among those that it was sampled with"):
        pmi.edge_table(changed(idata, lambda group: group.assign_coords({dim: list("abc")}), ["posterior"]))


@pytest.mark.parametrize("dim", ["chain", "draw"])
def test_joining_runs(fitted, dim):
    idata = fitted[2]

    def twice(group):
        return xr.concat([group, group], dim)

    joined = changed(idata, twice, ["posterior", "sample_stats"])
    pd.testing.assert_series_equal(pmi.edge_table(joined)["bayes_factor"], pmi.edge_table(idata)["bayes_factor"])
    with pytest.raises(ValueError, match="Thin or join both groups alike"):
        pmi.edge_table(changed(idata, twice, ["posterior"]))


def test_predictive_groups_and_files_keep_the_description(fitted, tmp_path):
    _, model, idata = fitted
    extended = changed(idata, lambda group: group.copy(), ["posterior"])
    pm.sample_posterior_predictive(extended, model, extend_inferencedata=True, progressbar=False, random_seed=0)
    prior = pm.sample_prior_predictive(2, model=model, random_seed=0)
    if ARVIZ_1:
        extended.update(prior)
    else:
        extended.extend(prior, join="right")
    pmi.save(extended, tmp_path / "result.nc")
    assert_same(pmi.load(tmp_path / "result.nc"), idata)


def test_a_labelled_prior_is_matched_by_label(fitted):
    kind, _, idata = fitted
    prior = pd.Series([0.1, 0.5, 0.9], pmi.complete(3 if kind == "by hand" else ANSWERS.columns).edge_labels)
    by_label, by_place = (pmi.edge_table(idata, prior_inclusion=each) for each in (prior[::-1], prior.to_numpy()))
    pd.testing.assert_frame_equal(by_label, by_place)


def likelihoods(idata, model):
    return pmi.compute_log_likelihood(idata, model, extend_inferencedata=False)["x"].sel(chain=1, draw=3).values


def test_other_rows_are_scored_on_the_fitted_scales_or_refused(fitted):
    kind, model, idata = fitted
    draw = idata["posterior"].sel(chain=1, draw=3)
    scores = (ANSWERS - [1, 1, 0]).to_numpy(float)
    expected = np.empty(len(scores))
    for name in ("old", "young"):
        J, thresholds = (draw[key].sel(group=name) if kind == "groups" else draw[key] for key in ("J", "thresholds"))
        counts = 3 if kind == "by hand" else [3, 3, 2]
        plain = pmi.OrdinalModel(J.values, thresholds.values, graph=pmi.complete(3), n_states=counts)
        expected[name == GROUP] = examples.row_log_likelihoods(plain, scores[name == GROUP])
    np.testing.assert_allclose(likelihoods(changed(idata, backwards, ["posterior"]), model), expected)
    if kind == "by hand":
        with pm.Model() as other:
            J = pm.Bernoulli("included", 0.5, shape=3) * pm.Normal("slab", shape=3)
            reordered = (ANSWERS - [1, 1, 0]).iloc[:, ::-1]
            pmi.Ordinal("x", J, pm.Normal("thresholds", shape=(3, 2)), graph=pmi.complete(3), observed=reordered)
        with pytest.raises(ValueError, match="order of columns"):
            likelihoods(idata, other)
        return

    def model_of(table):
        groups = pd.Categorical(GROUP[table.index], ["young", "old"]) if kind == "groups" else None
        return pmi.network_model(table, groups=groups)

    never_lowest = ANSWERS[ANSWERS["sad"] > 1].iloc[:, ::-1]
    np.testing.assert_allclose(likelihoods(idata, model_of(never_lowest)), expected[never_lowest.index])
    with pytest.raises(ValueError, match="not those that were sampled"):
        likelihoods(idata, model_of(ANSWERS.rename(columns={"sad": "glad"})))
    with pytest.raises(ValueError, match="'sad' holds 0"):
        likelihoods(idata, model_of(ANSWERS.assign(sad=ANSWERS["sad"] - 1)))
    other = model_of(ANSWERS)
    pm.set_data({"x_scores": other["x_scores"].get_value()[::-1]}, other)
    for use in (lambda: likelihoods(idata, other), lambda: pmi.sample(model=other)):
        with pytest.raises(ValueError, match="cannot change the answers"):
            use()


def test_thresholds_that_the_likelihood_ignores_are_not_judged():
    model = pmi.network_model(ANSWERS, levels={"sad": [1, 2, 3, 4]}, priors={"thresholds": pm.Normal.dist(0, 10)})
    idata = pmi.sample(8, model=model, **SHORT)
    judged = [name for name in pmi.diagnose(idata).summary.index if name.startswith("thresholds")]
    assert judged == [f"thresholds[{name}]" for name in ("sad, 1", "sad, 2", "tired, 1", "tired, 2", "tense, 1")]


def test_a_group_that_was_never_asked_an_item_gets_no_verdict_on_it():
    table = ANSWERS.assign(sad=ANSWERS["sad"].mask(GROUP == "old"))
    idata = pmi.sample(8, model=pmi.network_model(table, groups=GROUP), **SHORT)
    for name, expected in {"J": [1, 1, 0, 0, 0, 0], "difference": [1, 1, 0], "shared": [0, 0, 0]}.items():
        edges = pmi.edge_table(idata, name)
        assert edges["bayes_factor"].isna().tolist() == edges["mean"].isna().tolist() == expected
        assert set(edges["evidence"][edges["mean"].isna()]) <= {"undecided"}
    assert pmi.centrality(idata)["strength"].isna().tolist() == [1, 0, 0, 0, 0, 0]
