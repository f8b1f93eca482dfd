import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_ising as pmi
from tests.network.results import described, selected

GRAPH = pmi.complete(["a1", "b1", "a2", "b2"])
MEANS = np.array([0.8, 0.3, 0.1, 0.1, -0.4, 0.2])
FORMS_OF_SCALES = [
    {"a": ["a1", "a2"], "b": ["b1", "b2"]},
    {"b2": "b", "a2": "a", "b1": "b", "a1": "a"},
    pd.Series(["b", "a", "b", "a"], ["b2", "a2", "b1", "a1"]),
    list("abab"),
    lambda name: name[0],
]


@pytest.mark.parametrize("scales", FORMS_OF_SCALES)
def test_the_measures_are_sums_over_each_draw_s_matrix(scales):
    result = selected(GRAPH, [MEANS, -MEANS[::-1]], 0.7, ["x", "y"])
    table = pmi.centrality(result, scales=scales, level=0.8)
    assert table[["group", "node", "scale"]].values.tolist() == [[g, n, n[0]] for g in "xy" for n in GRAPH.labels]
    matrices = np.zeros((400, 2, 4, 4))
    for (i, j), draws in zip(GRAPH.edges, result["posterior"]["J"].values.reshape(400, 2, 6).T, strict=True):
        matrices[:, :, i, j] = matrices[:, :, j, i] = draws.T
    is_between = np.add.outer(range(4), range(4)) % 2
    terms = {"strength": abs(matrices), "expected_influence": matrices, "bridge_strength": abs(matrices) * is_between}
    for name, term in terms.items():
        sums = term.sum(axis=3).reshape(400, 8)
        np.testing.assert_allclose(table[name], sums.mean(axis=0), atol=1e-12)
        np.testing.assert_allclose(
            table[[f"{name}_lower", f"{name}_upper"]].T, np.quantile(sums, [0.1, 0.9], axis=0), atol=1e-12
        )


@pytest.mark.parametrize(
    ("scales", "message"),
    [
        ({"a": ["a1", "a2"]}, "no scale for 'b1', 'b2'"),
        (["a"], "each of the 4"),
        ({"a": GRAPH.labels, "b": ["b1"]}, "'b1' in more"),
    ],
)
def test_bad_scales_are_refused(scales, message):
    with pytest.raises(ValueError, match=message):
        pmi.centrality(selected(GRAPH, MEANS, 1), scales=scales)


def test_weights_are_standardised_unless_raw():
    result = selected(GRAPH, MEANS, 1, sds=[0.5, 2, 2, 1])
    table = pmi.edge_table(result)
    np.testing.assert_allclose(table["weight"], table["mean"] * [1, 1, 0.5, 4, 2, 2])
    np.testing.assert_allclose(pmi.centrality(result)["strength"][0], table["weight"][:3].sum())
    np.testing.assert_allclose(pmi.centrality(result, raw=True)["strength"][0], table["mean"][:3].sum())


def with_differences(is_included, log_factors=None):
    groups = {"posterior": xr.Dataset({"J": (("chain", "draw", "contrast", "edge"), is_included * 0.5)})}
    if log_factors is not None:
        by_draw = np.outer(log_factors, np.ones(is_included.shape[1]))
        groups["sample_stats"] = xr.Dataset({"any_difference_log_bayes_factor": (("chain", "draw"), by_draw)})
    return pmi.centrality(described(groups, GRAPH, "J", 0.1, no_difference=(0.6, "J"))).attrs["any_difference"]


def test_the_evidence_for_any_difference_is_the_chains_own_or_else_from_the_draws():
    is_included = (np.random.default_rng(0).random((2, 200, 1, 6)) < 0.4).astype(int)
    is_included[..., 0] = 1
    for length in (20, 200):
        assert with_differences(is_included[:, :length], np.log([100, 400]))["bayes_factor"] == pytest.approx(200)
        overwhelming = with_differences(is_included[:, :length], [30, 40])
        assert (overwhelming["bayes_factor"], overwhelming["is_lower_bound"]) == (1000, True)
    bound = with_differences(is_included)
    assert bound["is_lower_bound"]
    assert 100 < bound["bayes_factor"] < 400
    is_included[:, :50] = 0
    expected = {"probability": 0.75, "prior": 0.4, "bayes_factor": 4.5, "is_lower_bound": False}
    assert with_differences(is_included) == pytest.approx(expected)
