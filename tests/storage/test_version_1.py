"""Files written in format version 1 must load for ever. Never write the files in `version_1` again."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import inference_data, result_groups
from pymc_ising._storage.migration import described

from .fits import RUNS, parameters
from .test_round_trip import assert_same_model

FOLDER = Path(__file__).parent / "version_1"
W = [[0.5, -1.0], [0.25, 2.0], [0.0, 1.5]]
LABELS = ["a", 2, (0.5, pd.Timestamp("2020-01-01"))]
MODELS = {
    "ising": pmi.IsingModel([1, 2, 3, 4], [[0.5, 0], [0, -0.5]], graph=pmi.lattice((2, 2)), encoding="binary"),
    "rbm": pmi.RBMModel(W, [1, 2, 3], [4, 5], encoding="spin", labels=LABELS),
    "labelled_rbm": pmi.LabelledRBMModel(W, W[:2], 1, 2, [3, 4], classes=[False, True]),
}
GRAPH = pmi.Graph(3, [(2, 0)], labels=LABELS)
WALK = "abaabbab"
ROWS = [[0, 0, 1], [0, 1, np.nan], [1, 0, 0], [1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    assert_same_model(pmi.load(FOLDER / f"{name}.npz"), MODELS[name])


def test_graph():
    assert pmi.load(FOLDER / "graph.npz") == GRAPH


def test_markov_fit():
    assert pmi.load(FOLDER / "markov_fit.npz").counts.to_dict("index") == {"a": {"a": 1, "b": 3}, "b": {"a": 2, "b": 1}}


def test_a_learners_fit_loads_and_resumes():
    fit = pmi.load(FOLDER / "boltzmann_fit.npz")
    assert (fit.stopped, fit.history.epoch.tolist(), fit.settings["epochs"]) == ("callback", [1, 2, 3], 50)
    assert fit.history.log_likelihood.iloc[-1] == pytest.approx(pmi.log_likelihood(fit.model, ROWS).mean())
    history = fit.resume(ROWS).history
    assert history.log_likelihood.iloc[49] > history.log_likelihood.iloc[2]


@pytest.mark.filterwarnings("ignore:.*(converged|finite maximum)")
@pytest.mark.parametrize("name", RUNS)
def test_every_kind_of_fit_resumes_as_it_did_when_written(name):
    expected = json.loads((FOLDER / "resumed.json").read_text())[name]
    saved = pmi.load(FOLDER / f"fit_{name}.npz")
    resumed = saved.resume(**RUNS[name][1])
    assert resumed.history.epoch.tolist() == list(range(1, 9))
    # Another processor's BLAS rounds float32 differently. The five epochs move the parameters far more than that.
    np.testing.assert_allclose(parameters(resumed.model), expected, atol=1e-4)
    assert np.abs(parameters(saved.model) - expected).max() > 1e-2


def layout(path):
    """Every key of the manifest, and the type and rank of every array."""

    def keys(value):
        return {key: keys(entry) for key, entry in value.items()} if isinstance(value, dict) else None

    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        types = {name: (arrays[name].dtype, arrays[name].ndim) for name in arrays if name != "manifest.json"}
        return keys(json.loads(archive.read("manifest.json"))), types


@pytest.mark.parametrize("name", [*MODELS, "graph", "markov_fit"])
def test_the_same_fields_are_written_today(name, tmp_path):
    others = MODELS | {"graph": GRAPH, "markov_fit": pmi.fit_markov_chain(list(WALK))}
    pmi.save(others[name], tmp_path / "today.npz")
    assert layout(tmp_path / "today.npz") == layout(FOLDER / f"{name}.npz")


@pytest.mark.parametrize("name", ["network", "groups", "by_hand"])
def test_posteriors_open_whole_and_give_the_tables_that_they_gave(name):
    idata = pmi.load(FOLDER / f"posterior_{name}.nc")
    for group, stored in result_groups(xr.load_datatree(FOLDER / f"posterior_{name}.nc", engine="h5netcdf")).items():
        xr.testing.assert_equal(result_groups(idata)[group], stored)
    expected = json.loads((FOLDER / "posterior_tables.json").read_text())
    for var_name, columns in expected[name].items():
        pd.testing.assert_frame_equal(pmi.edge_table(idata, var_name)[list(columns)], pd.DataFrame(columns), rtol=1e-4)
    assert pmi.centrality(idata).attrs.get("any_difference") == pytest.approx(expected.get(f"{name}_any_difference"))
    assert ("weight" in pmi.edge_table(idata)) == (name != "by_hand")


def test_a_posterior_that_was_sorted_before_it_was_saved():
    groups = result_groups(xr.load_datatree(FOLDER / "posterior_groups.nc", engine="h5netcdf"))
    backwards = groups | {"posterior": groups["posterior"].sortby(["edge", "contrast"], ascending=False)}
    first, second = (pmi.edge_table(inference_data(described(each)), "difference") for each in (groups, backwards))
    pd.testing.assert_frame_equal(first, second.sort_values("contrast", kind="stable", ignore_index=True))
