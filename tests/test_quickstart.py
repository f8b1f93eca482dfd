"""The quick start as a user runs it."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pymc_ising as pmi
from tests.datasets import data_file

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "quickstart.py"))


@pytest.mark.slow
def test_it_finds_the_lake(tmp_path):
    grey = SCRIPT["read_grey"](data_file("menteith.csv"))
    idata = SCRIPT["segment"](grey, 6, 1.2, 1)
    dark = (idata["posterior"]["x"].values == 0).mean(axis=(0, 1))
    assert dark[grey < np.quantile(grey, 0.07)].mean() > 0.99
    assert dark[grey > 50].mean() < 0.01
    assert pmi.diagnose(idata).ok
    SCRIPT["draw"](grey, idata, tmp_path / "lake.png")
    assert (tmp_path / "lake.png").read_bytes().startswith(b"\x89PNG")


def test_transparent_pixels_are_read_as_on_white(tmp_path):
    def read(pixels, **options):
        Image.fromarray(pixels).save(tmp_path / "picture.png", **options)
        return SCRIPT["read_grey"](tmp_path / "picture.png")

    alpha = np.array([[0, 51, 255]], np.uint8)
    np.testing.assert_allclose(read(np.dstack([0 * alpha] * 3 + [alpha])), [[255, 204, 0]])
    np.testing.assert_allclose(read(np.dstack([0 * alpha + 55, alpha])), [[255, 215, 55]])
    np.testing.assert_allclose(read(alpha // 3, transparency=17), [[0, 255, 85]])
    np.testing.assert_allclose(read(alpha * np.uint16(10), transparency=510), [[0, 65535, 2550]])


def test_shrinking_keeps_every_pixel():
    grey = np.random.default_rng(0).random((301, 40))
    small = SCRIPT["shrink"](grey)
    assert small.shape == (101, 14)
    assert (small[0, 0], small[-1, -1]) == pytest.approx((grey[:3, :3].mean(), grey[-1, -1]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4", "no header"),
        (pd.DataFrame(np.arange(36).reshape(6, 6) ** 2).to_csv(), "without a header"),
        ("1,1\n1,1", "grey levels"),
        ("", "Cannot use"),
    ],
)
def test_bad_grids_are_refused(text, message, tmp_path, monkeypatch):
    (tmp_path / "grid.csv").write_text(text)
    monkeypatch.setattr(sys, "argv", ["quickstart.py", str(tmp_path / "grid.csv")])
    with pytest.raises(SystemExit, match=message):
        SCRIPT["main"]()
