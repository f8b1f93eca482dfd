import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import pymc_ising as pmi
from pymc_ising._base.intake import read_binary
from pymc_ising._families.binary import BinaryFamily
from pymc_ising._families.categorical import CategoricalFamily
from pymc_ising._pymc import categorical

CLEAN = pd.DataFrame({"a": [1, 0, 1], "b": [0, 0, 1]})
SPINS = [[1, -1], [-1, -1], [1, 1]]


@pytest.mark.parametrize(
    "table",
    [
        *(CLEAN.astype(kind) for kind in (bool, float, "uint8", "Int64", "boolean", "category", str, object)),
        CLEAN.to_numpy().tolist(),
        np.ma.masked_array(CLEAN.to_numpy()),
        scipy.sparse.csr_matrix(CLEAN.to_numpy()),
        pd.DataFrame({"a": ["Yes", "no ", "Y"], "b": ["FALSE", "n", " true"]}),
        pd.DataFrame({"a": pd.Categorical(["yes", "no", "yes"], ["yes", "no"]), "b": [False, False, True]}),
        CLEAN[["b", "a"]],
    ],
)
def test_every_spelling_reads_alike(table):
    assert read_binary(table, "binary", ["a", "b"]).states().tolist() == SPINS


def test_words_fit_either_coding_and_numbers_one():
    assert read_binary(CLEAN.astype(bool), "spin").states().tolist() == SPINS
    assert [read_binary(table).encoding for table in (CLEAN, SPINS, [["yes", "no"]])] == [
        "binary",
        "spin",
        "binary",
    ]
    with pytest.raises(ValueError, match='encoding="binary"'):
        read_binary(CLEAN, "spin")
    with pytest.raises(ValueError, match='encoding="spin"'):
        read_binary(SPINS, "binary")


@pytest.mark.parametrize(
    "table",
    [
        [[1, np.nan], [np.nan, np.nan]],
        [[1, None], [None, None]],
        pd.DataFrame([[1, None], [None, None]], dtype="Int64"),
        np.ma.masked_array([[1, 99], [99, 99]], [[0, 1], [1, 1]]),
        [["yes", ""], ["NA", " "]],
    ],
)
def test_missing_cells_and_empty_rows_are_kept(table):
    assert read_binary(table).states().tolist() == [[1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, 2, 1], "column 'c' holds 2.*subtract 1"),
        ([0, 1, 99], "column 'c' holds 99"),
        ([-1, 0, 1], "-1 in column 'c'"),
        ([101, 102, 103], "column 'c' holds 101, 102, 103"),
        ([0.2, 1.7, 1], "column 'c' holds 0.2, 1.7"),
        (["yes", "maybe", "no"], "column 'c' holds 'maybe'"),
        ([0, 1, np.inf], "column 'c' holds inf"),
    ],
)
def test_strays_are_named(column, message):
    with pytest.raises(ValueError, match=message):
        read_binary(CLEAN.assign(c=column))


def test_wrong_labels_are_named():
    with pytest.raises(ValueError, match="absent: 'z'; unknown: 'b'"):
        read_binary(CLEAN, labels=["a", "z"])


@pytest.mark.parametrize("n_levels", [2, 3])
def test_a_network_model_reads_its_table_once(n_levels, monkeypatch):
    table = pd.DataFrame(np.random.default_rng(0).integers(n_levels, size=(30, 3)), columns=list("abc"))
    for family in (BinaryFamily, CategoricalFamily):
        monkeypatch.delattr(family, "read")
    monkeypatch.delattr(categorical, "score_answers")
    model = pmi.network_model(table)
    np.testing.assert_array_equal(model.rvs_to_values[model["x"]].data, table)
