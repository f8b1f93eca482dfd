import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import inference_data
from tests.network.results import selected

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


def with_differences(is_included, log_odds=None):
    dims = ("chain", "draw", "contrast", "edge")
    groups = {
        "posterior": xr.Dataset({"J": (dims, is_included * 0.5), "difference_included": (dims, is_included)}),
        "constant_data": xr.Dataset({"no_difference_prior": 0.6}),
    }
    if log_odds is not None:
        groups["sample_stats"] = xr.Dataset({"difference_included_log_odds": (dims, log_odds + 0 * is_included)})
    return pmi.centrality(inference_data(groups), graph=GRAPH).attrs["any_difference"]


def test_the_evidence_for_any_difference_is_a_ratio_of_odds_or_a_bound_on_it():
    is_included = (np.random.default_rng(0).random((2, 200, 1, 6)) < 0.4).astype(int)
    is_included[..., 0] = 1
    bound = with_differences(is_included)
    assert bound["is_lower_bound"]
    assert 100 < bound["bayes_factor"] < 400
    assert with_differences(is_included, np.array([20.0, 0, 0, 0, 0, 0]))["bayes_factor"] == pytest.approx(
        1.5 * np.exp(20)
    )
    is_included[:, :50] = 0
    expected = {"probability": 0.75, "prior": 0.4, "bayes_factor": 4.5, "is_lower_bound": False}
    assert with_differences(is_included) == pytest.approx(expected)
