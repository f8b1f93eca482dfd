import datetime as dt
import os
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import inference_data, result_groups

from .results import CF_ATTRS, MORE_ATTRS, every_type

MODEL = pmi.IsingModel(0.3, [0.1, -0.2, 0.4], graph=pmi.complete(["sad", "tired", "müde"]))


@pytest.fixture(scope="module")
def draws():
    return pmi.simulate(MODEL, 200, method="gibbs", random_seed=1)


def reloaded(result, folder):
    pmi.save(result, folder / "draws.nc")
    return pmi.load(folder / "draws.nc")


def assert_same_result(first, second):
    assert type(first) is type(second)
    assert first.attrs == second.attrs
    assert result_groups(first).keys() == result_groups(second).keys()
    for name, group in result_groups(first).items():
        xr.testing.assert_identical(group, result_groups(second)[name])


def test_draws_come_back_whole_and_can_be_diagnosed_and_continued(draws, tmp_path):
    loaded = reloaded(draws, tmp_path)
    assert_same_result(loaded, draws)
    assert loaded["posterior"]["x"].dtype == np.int8
    assert str(pmi.diagnose(loaded)) == str(pmi.diagnose(draws))
    first, second = (pmi.simulate(MODEL, 3, tune=0, initial=start, random_seed=2) for start in (loaded, draws))
    np.testing.assert_array_equal(first["posterior"]["x"], second["posterior"]["x"])


def test_arviz_reads_the_file_and_its_files_load(draws, tmp_path):
    pmi.save(draws, tmp_path / "ours.nc")
    np.testing.assert_array_equal(az.from_netcdf(tmp_path / "ours.nc")["posterior"]["x"], draws["posterior"]["x"])
    draws.to_netcdf(tmp_path / "theirs.nc")
    assert_same_result(pmi.load(tmp_path / "theirs.nc"), draws)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index([("mood", 1), ("mood", 2)], tupleize_cols=False),
        pd.Index([1, "1"]),
        pd.Index([dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        pd.date_range("2020-01-01", periods=2),
        pd.period_range("2020", periods=2, freq="Y"),
        pd.Index([True, False]),
    ],
    ids=["tuples", "mixed", "dates", "timestamps", "periods", "bools"],
)
def test_labels_and_attributes_keep_their_type(labels, tmp_path):
    attrs = {"flag": True, "nothing": None, "names": ["one"], "settings": {"sweeps": 3}, "count": 2, "text": ""}
    b = xr.DataArray(np.ones((1, 3, 2)), {"item": labels}, ("chain", "draw", "item"), attrs=attrs)
    result = inference_data({"posterior": xr.Dataset({"b": b, "on": b > 0}, attrs=attrs)})
    result.attrs = attrs
    loaded = reloaded(result, tmp_path)
    assert loaded["posterior"].indexes["item"].tolist() == labels.tolist()
    assert loaded.attrs == loaded["posterior"].attrs == loaded["posterior"]["b"].attrs == attrs
    assert loaded["posterior"]["on"].dtype == bool


def assert_same_bits(first, second):
    assert_same_result(first, second)
    for name, variable in first["posterior"].variables.items():
        other = second["posterior"][name]
        assert (variable.dtype, variable.values.tobytes()) == (other.dtype, other.values.tobytes()), name


@pytest.mark.parametrize("attrs", CF_ATTRS + MORE_ATTRS, ids=lambda attrs: "-".join(attrs))
def test_no_attribute_changes_a_value(attrs, tmp_path):
    result = every_type(attrs, attrs)
    assert_same_bits(reloaded(result, tmp_path), result)
    theirs = az.from_netcdf(tmp_path / "draws.nc")["posterior"]
    for name, variable in result["posterior"].variables.items():
        np.testing.assert_array_equal(theirs[name], variable)


def test_times_keep_their_unit_and_range_and_coordinates_their_names(tmp_path):
    coords = {unit: ("t", np.array([-(2**33), "NaT", 2**33 + 1], f"M8[{unit}]")) for unit in ("s", "ms", "us", "ns")}
    coords |= {f"lag in {unit}": ("t", np.array([0, "NaT", 2**62 + 1], f"m8[{unit}]")) for unit in ("s", "ns")}
    coords |= {"long ago": np.datetime64("1066-10-14", "s"), "bytes": ("t", [b"a", b"bc", b""])}
    result = inference_data({"posterior": xr.Dataset({"b": ("t", np.ones(3))}, coords)})
    assert_same_bits(reloaded(result, tmp_path), result)


def test_a_file_of_the_first_release_loads_whole():
    """It has the user's CF attributes among xarray's own. Never write it again."""
    loaded = pmi.load(Path(__file__).parent / "version_1" / "every_type.nc")
    expected = every_type({name: value for attrs in CF_ATTRS for name, value in attrs.items()}, {})
    assert_same_result(loaded, expected)
    for name in ("real", "single", "count", "on"):
        assert loaded["posterior"][name].values.tobytes() == expected["posterior"][name].values.tobytes()


def test_a_stacked_dimension_comes_back_stacked(draws, tmp_path):
    result = inference_data({"posterior": result_groups(draws)["posterior"].stack(sample=("chain", "draw"))})
    assert_same_result(reloaded(result, tmp_path), result)


def test_a_loaded_result_can_be_saved_over_its_own_file(draws, tmp_path):
    assert_same_result(reloaded(reloaded(draws, tmp_path), tmp_path), draws)


def test_a_failed_write_leaves_the_old_draws(draws, tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    pmi.save(draws, tmp_path / "draws.nc")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        pmi.save(pmi.simulate(MODEL, 5), tmp_path / "draws.nc")
    assert [file.name for file in tmp_path.iterdir()] == ["draws.nc"]
    assert_same_result(pmi.load(tmp_path / "draws.nc"), draws)


@pytest.mark.skipif(os.name != "posix", reason="needs limits and signals")
@pytest.mark.slow
def test_a_full_disk_or_a_signal_at_any_point_raises_and_leaves_the_old_file(tmp_path):
    """In a process of its own, as the fault was a crash."""
    script = Path(__file__).with_name("failing_writes.py")
    assert subprocess.check_output([sys.executable, script, tmp_path], text=True, timeout=300).strip() == "alive"


def test_cut_off_and_foreign_files_are_refused(draws, tmp_path):
    pmi.save(draws, path := tmp_path / "draws.nc")
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="cut off or damaged"):
        pmi.load(path)
    xr.Dataset({"rain": ("day", [1.0])}).to_netcdf(other := tmp_path / "weather.nc", engine="h5netcdf")
    with pytest.raises(ValueError, match="not a pymc-ising file"):
        pmi.load(other)
