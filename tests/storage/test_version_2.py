"""Files written in format version 2 must load for ever. Never write the files in `version_2` again."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi

from .fits import RUNS_OF_VERSION_2, parameters, stopped_fit
from .test_version_1 import layout

FOLDER = Path(__file__).parent / "version_2"


def test_a_posterior_gives_the_tables_that_it_gave():
    idata = pmi.load(FOLDER / "posterior.nc")
    expected = json.loads((FOLDER / "tables.json").read_text())
    for name in ("J", "shared", "difference"):
        columns = pd.DataFrame(expected[name])
        pd.testing.assert_frame_equal(pmi.edge_table(idata, name)[list(columns)], columns, rtol=1e-4)
    errors = pmi.prior_sensitivity(idata, "shared", widths=[2])["log_mcse"].tolist()
    assert errors == pytest.approx(expected["sensitivity"], rel=1e-4, nan_ok=True)
    assert pmi.centrality(idata).attrs["any_difference"] == pytest.approx(expected["any_difference"])


def test_a_study_over_time_forecasts_as_it_did():
    idata = pmi.load(FOLDER / "study.nc")
    expected = json.loads((FOLDER / "study.json").read_text())
    np.testing.assert_allclose(pmi.predict(idata, pd.DataFrame(expected["rows"]), forecast=True), expected["forecast"])
    np.testing.assert_allclose(pmi.edge_table(idata, "lagged")["weight"], expected["lagged"])


@pytest.mark.filterwarnings("ignore:.*converged")
@pytest.mark.parametrize("name", RUNS_OF_VERSION_2)
def test_a_fit_resumes_as_it_did_and_the_same_fields_are_written_today(name, tmp_path):
    saved = pmi.load(FOLDER / f"fit_{name}.npz")
    expected = json.loads((FOLDER / "resumed.json").read_text())[name]
    np.testing.assert_allclose(parameters(saved.resume(**RUNS_OF_VERSION_2[name][1]).model), expected, atol=1e-4)
    assert np.abs(parameters(saved.model) - expected).max() > 1e-2
    pmi.save(stopped_fit(name), tmp_path / "today.npz")
    assert layout(tmp_path / "today.npz") == layout(FOLDER / f"fit_{name}.npz")


def test_a_newer_format_is_refused(tmp_path):
    idata = pmi.load(FOLDER / "posterior.nc")
    attrs = idata["posterior"].attrs
    attrs["ising_description"] = attrs["ising_description"].replace('"version":2', '"version":99')
    pmi.save(idata, tmp_path / "newer.nc")
    with pytest.raises(ValueError, match="format version 99"):
        pmi.load(tmp_path / "newer.nc")
