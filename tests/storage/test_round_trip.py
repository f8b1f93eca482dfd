import datetime as dt
import enum
import uuid
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_ising as pmi

from ..oracle import ENCODINGS, random_ising, random_rbm

LABELS = [
    "é \n\udcff",
    10**30,
    True,
    0.1,
    float("inf"),
    1 + 2j,
    b"\x00a",
    ("a", (1, 2.0), None),
    (np.int32(4), np.str_("x")),
    frozenset({1, 2}),
    Decimal("1.10"),
    Fraction(1, 3),
    uuid.UUID(int=7),
    dt.date(2020, 2, 29),
    dt.time(1, 2, 3),
    dt.datetime(2020, 1, 1, 12),
    dt.datetime(2020, 7, 1, 12, tzinfo=ZoneInfo("Europe/Paris")),
    dt.timedelta(days=-1, microseconds=3),
    np.datetime64("2020-01-01"),
    pd.Timestamp("2020-01-01 00:00:00.000000001"),
    pd.Timestamp("2020-07-01", tz="America/New_York"),
    pd.Timestamp("2020-07-01", tz="UTC"),
    pd.Timedelta(1, "ns"),
    pd.Period("2020Q3"),
    pd.Interval(0.5, 1.0, "left"),
]


@pytest.fixture
def again(tmp_path):
    def save_and_load(obj):
        pmi.save(obj, tmp_path / "saved")
        return pmi.load(str(tmp_path / "saved"))

    return save_and_load


def assert_same_model(found, expected):
    assert type(found) is type(expected)
    assert vars(found).keys() == vars(expected).keys()
    for name, value in vars(expected).items():
        np.testing.assert_equal(getattr(found, name), value)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_models_come_back_bit_for_bit(again, encoding):
    rbm = random_rbm(3, 2, encoding)
    for model in (
        random_ising(pmi.lattice((3, 4), periodic=True, diagonals=True), encoding),
        pmi.IsingModel(0.3, 1.0, graph=pmi.Graph(3, [(2, 0), (0, 1)], labels=["a", "c", 3])),
        pmi.IsingModel(0.0, graph=pmi.Graph(1, [])),
        pmi.RBMModel(rbm.W, rbm.b_visible, rbm.b_hidden, encoding=encoding, labels=["x", "y", "z"]),
        pmi.LabelledRBMModel(rbm.W, rbm.W[:2], 0.1, 0.2, [1, 2], classes=["no", "yes"], encoding=encoding),
    ):
        assert_same_model(again(model), model)


def test_a_lattice_keeps_its_shape_and_directions(again):
    graph = pmi.lattice((2, 3, 4))
    loaded = again(pmi.IsingModel(0.1, graph=graph)).graph
    assert (loaded, loaded.shape) == (graph, (2, 3, 4))
    np.testing.assert_array_equal(loaded.edge_direction, graph.edge_direction)
    assert again(graph) == graph


@pytest.mark.parametrize("label", LABELS, ids=ascii)
def test_labels_keep_their_value_and_type(again, label):
    graph = pmi.Graph(2, [(0, 1)], labels=[label, "other"])
    loaded = again(graph)
    assert loaded.labels == graph.labels
    assert repr(loaded.labels) == repr(graph.labels)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.recursive(st.text() | st.integers() | st.floats(allow_nan=False) | st.datetimes(), st.tuples),
        min_size=1,
        unique=True,
    )
)
def test_any_labels_of_common_types_come_back(tmp_path_factory, labels):
    path = tmp_path_factory.getbasetemp() / "labels"
    pmi.save(pmi.complete(labels), path)
    assert pmi.load(path) == pmi.complete(labels)


def test_a_label_that_cannot_be_kept_is_refused_and_nothing_is_written(tmp_path):
    colour = enum.IntEnum("Colour", "RED GREEN")
    with pytest.raises(TypeError, match="Colour, which cannot be saved"):
        pmi.save(pmi.fit_markov_chain([colour.RED, colour.GREEN, colour.RED]), tmp_path / "chain")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "states",
    [
        ["a", "b"],
        [1, 10**9],
        [0.5, 1.5],
        [False, True],
        [(0, "a"), (1, "b")],
        list(pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        list(pd.cut([0, 1], 2)),
    ],
)
def test_markov_fits_come_back(again, states, order):
    walk = [states[i] for i in np.random.default_rng(0).integers(2, size=60)]
    fit = pmi.fit_markov_chain([walk, walk[5:]], states=states, order=order, unvisited="uniform")
    loaded = again(fit)
    for name in ("counts", "transition"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(fit, name))
    pd.testing.assert_series_equal(loaded.initial, fit.initial)
    assert (loaded.unvisited, loaded.log_likelihood([walk])) == ("uniform", fit.log_likelihood([walk]))


def test_other_objects_and_swapped_arguments_are_refused(tmp_path):
    with pytest.raises(TypeError, match="cannot store a dict"):
        pmi.save({}, tmp_path / "file")
    with pytest.raises(TypeError, match="object comes first"):
        pmi.save("file", random_rbm(2, 2))
    with pytest.raises(TypeError, match="file's name"):
        pmi.load(3)
