"""`edge_table` and `diagnose`, on results whose answers are known."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logit

import pymc_ising as pmi
from pymc_ising._compat import inference_data
from pymc_ising._results.description import IndicatorDescription, SlabDescription
from tests.network.results import described

GRAPH = pmi.Graph(4, [(2, 3), (0, 1), (1, 2)], labels=["a", "b", "c -- d", "e"])
DIMS = ("chain", "draw", "edge")


def result(probabilities, prior=0.5):
    """Independent draws, where each chain includes each edge with its own probability."""
    rng = np.random.default_rng(0)
    chances = np.broadcast_to(np.reshape(probabilities, (-1, 1, 3)), (2, 1000, 3))
    included, slab = 1 * (rng.random(chances.shape) < chances), rng.normal(2, 0.5, chances.shape)
    variables = {"included": included, "slab": slab, "J": included * slab}
    coords = {"chain": [0, 1], "draw": range(1000)}
    groups = {
        "posterior": xr.Dataset({name: (DIMS, values) for name, values in variables.items()}, coords),
        "sample_stats": xr.Dataset({"included_log_odds": (DIMS, logit(chances))}, coords),
    }
    return described(groups, GRAPH, "included", prior)


def test_the_table_of_a_reloaded_result(tmp_path):
    pmi.save(result([1 - 1e-9, 0.5, 0.01], prior=0.2), tmp_path / "result.nc")
    idata = pmi.load(tmp_path / "result.nc")
    table = pmi.edge_table(idata, level=0.5)
    assert " ".join(table) == "first second mean sd lower upper inclusion inclusion_mcse bayes_factor evidence"
    assert table[["first", "second"]].values.tolist() == [["c -- d", "e"], ["a", "b"], ["b", "c -- d"]]
    np.testing.assert_allclose(table["bayes_factor"], [4e9, 4, 4 / 99], rtol=1e-5)
    np.testing.assert_allclose(table.loc[0, "mean":"upper"].astype(float), [2, 0.5, 1.663, 2.337], atol=0.06)
    assert table["evidence"].tolist() == ["present", "undecided", "absent"]
    assert pmi.edge_table(idata, threshold=3)["evidence"][1] == "present"
    assert pmi.edge_table(idata, "slab", level=0.5).equals(table)


def test_a_result_of_another_sampler():
    draws = result([0.5, 0.5, 1])["posterior"]["J"].values
    order = [1, 2, 0]
    coords = {"edge": [GRAPH.edge_labels[edge] for edge in order]}
    idata = inference_data({"posterior": xr.Dataset({"J": (DIMS, draws[..., order])}, coords)})
    with pytest.raises(ValueError, match="pass `graph`"):
        pmi.edge_table(idata)
    with pytest.warns(UserWarning, match="prior_inclusion"):
        assert pmi.edge_table(idata, graph=GRAPH)["bayes_factor"].isna().all()
    table = pmi.edge_table(idata, graph=GRAPH, prior_inclusion=[0.5, 0.01, 0.5])
    np.testing.assert_allclose(table["inclusion"], (draws != 0).mean(axis=(0, 1)))
    np.testing.assert_allclose(table["inclusion_mcse"], [0.5 / 2000**0.5] * 2 + [0], rtol=0.15)
    assert table["evidence"].tolist() == ["undecided", "present", "present"]


def test_groups_give_a_leading_column_and_no_selection_gives_no_evidence():
    values = np.random.default_rng(0).normal(np.arange(6).reshape(2, 3), 0.01, (2, 50, 2, 3))
    posterior = xr.Dataset({"J": (("chain", "draw", "group", "edge"), values)}, {"group": ["old", "young"]})
    table = pmi.edge_table(inference_data({"posterior": posterior}), graph=GRAPH)
    assert " ".join(table) == "group first second mean sd lower upper"
    assert table["group"].tolist() == ["old"] * 3 + ["young"] * 3
    np.testing.assert_allclose(table["mean"], np.arange(6), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"var_name": "K"}, "no 'K'"),
        ({"threshold": 0.1}, "above 1"),
        ({"level": 95}, "between 0 and 1"),
        ({"graph": pmi.complete(4)}, "its own graph"),
        ({"prior_inclusion": [0.5, 0.5]}, "each of 3 edges"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        pmi.edge_table(result([0.5] * 3), **arguments)


def test_edges_that_are_always_in_or_always_out_are_no_fault():
    assert pmi.diagnose(result([1, 1, 1])).ok
    assert pmi.diagnose(result([0, 0, 0])).ok
    assert pmi.diagnose(result([1, 0.5, 0.001])).ok


def test_chains_that_disagree_on_an_edge_are_a_fault():
    [problem] = pmi.diagnose(result([[1, 1, 0.5], [1, 0, 0.5]])).problems
    assert "included[1] (0.00 to 1.00)" in problem


def one_edge_at_a_time(estimates, error, rates):
    """Exact draws for independent edges with Normal likelihoods, Normal(0, 1) slabs and each draw's own rate."""
    rng = np.random.default_rng(0)
    factors = stats.norm.pdf(estimates, 0, np.hypot(1, error)) / stats.norm.pdf(estimates, 0, error)
    log_odds = logit(rates)[..., None] + np.log(factors)
    included = 1 * (rng.logistic(size=log_odds.shape) < log_odds)
    given = rng.normal(estimates / (1 + error**2), error / np.hypot(1, error), log_odds.shape)
    slab = np.where(included, given, rng.normal(size=log_odds.shape))
    posterior = xr.Dataset({"included": (DIMS, included), "slab": (DIMS, slab), "J": (DIMS, included * slab)})
    priors = {
        "included_log_prior_in": (DIMS[:2], np.log(rates)),
        "included_log_prior_out": (DIMS[:2], np.log1p(-rates)),
    }
    indicator = IndicatorDescription(None, True, [SlabDescription("slab", "norm", [], 1.0, False, ["included"])])
    groups = {"posterior": posterior, "sample_stats": xr.Dataset({"included_log_odds": (DIMS, log_odds), **priors})}
    return described(groups, GRAPH, "included", indicator), factors


def test_an_edge_s_factor_does_not_count_the_rate_that_the_others_gave():
    rates = np.random.default_rng(1).beta(1, 60, (2, 1000))
    idata, factors = one_edge_at_a_time(np.array([0.0, 0.5, 0.9]), 0.3, rates)
    np.testing.assert_allclose(pmi.edge_table(idata)["bayes_factor"], factors, rtol=0.01)
    assert (pmi.edge_table(idata, prior_inclusion=0.5)["bayes_factor"] < factors / 30).all()


def test_under_a_learnt_rate_a_verdict_needs_the_posterior_on_its_side():
    idata, factors = one_edge_at_a_time(np.array([0.0, 0.9, 1.5]), 0.3, np.full((2, 1000), 0.01))
    assert 10 < factors[1] < 99 < factors[2]
    assert pmi.edge_table(idata)["evidence"].tolist() == ["undecided", "undecided", "present"]
    assert pmi.prior_sensitivity(idata, widths=[1])["evidence"].tolist() == ["undecided", "undecided", "present"]


def test_reweighted_factors_are_right_within_their_errors_or_unknown():
    estimates, error = np.array([0.0, 0.25, 1.5]), 0.1
    idata, _ = one_edge_at_a_time(estimates, error, np.full((2, 1000), 0.5))
    table = pmi.prior_sensitivity(idata, widths=[0.05, 0.5, 1, 4])
    assert table[["first", "width"]].values.tolist()[3:5] == [["c -- d", 4], ["a", 0.05]]
    sds = np.hypot(table["width"], error)
    exact = stats.norm.pdf(estimates.repeat(4), 0, sds) / stats.norm.pdf(estimates.repeat(4), 0, error)
    errors = np.log(table["bayes_factor"] / exact).abs()
    assert (errors <= 5 * table["log_mcse"] + 1e-6)[table["reliable"]].all()
    assert table["evidence"][:4].tolist() == ["undecided", "undecided", "absent", "absent"]
    # No draw of the strong edge lies where a very narrow slab would put it.
    assert table.index[~table["reliable"]].tolist() == [8]
    assert table.loc[8, "evidence"] == "unknown"
    assert np.isnan(table.loc[8, "bayes_factor"])
    with pytest.raises(ValueError, match="does not describe a slab"):
        pmi.prior_sensitivity(result([0.5] * 3))
    with pytest.raises(ValueError, match="positive multiples"):
        pmi.prior_sensitivity(idata, widths=[0, 1])
