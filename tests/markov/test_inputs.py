import enum
import io
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_ising import fit_markov_chain
from pymc_ising._markov import reading, tally

from .oracle import assert_same_fit, count_steps, counted, ignore_warnings_of_the_data

TOY = [list("abcce"), list("abde")]


def test_rows_never_left_are_nan_and_named():
    with pytest.warns(UserWarning, match="never leave 'e', 'z'") as caught:
        fit = fit_markov_chain(TOY, states=list("abcdez"))
    assert caught[0].filename == __file__
    assert list(fit.never_left) == ["e", "z"]
    assert fit.transition.loc[["e", "z"]].isna().all(axis=None)
    assert fit.transition.loc["b"].tolist() == [0, 0, 0.5, 0.5, 0, 0]
    assert fit.initial.tolist() == [1, 0, 0, 0, 0, 0]


@pytest.mark.filterwarnings("error")
def test_other_rules_for_rows_never_left():
    uniform = fit_markov_chain(TOY, states="abcdez", unvisited="uniform").transition
    assert (uniform.loc[["e", "z"]] == 1 / 6).all(axis=None)
    absorbing = fit_markov_chain(TOY, states="abcdez", unvisited="absorbing").transition
    np.testing.assert_array_equal(absorbing.loc[["e", "z"]], np.eye(6)[4:])
    pd.testing.assert_frame_equal(uniform.iloc[:4], absorbing.iloc[:4])
    with pytest.raises(ValueError, match="never leave 'e', 'z'"):
        fit_markov_chain(TOY, states="abcdez", unvisited="raise")


@pytest.mark.parametrize("gap", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT])
def test_no_step_crosses_a_gap(gap):
    fit = fit_markov_chain(["a", "b", "a", "a", gap, "a", "a"])
    assert counted(fit) == {("a", "a"): 2, ("a", "b"): 1, ("b", "a"): 1}
    assert fit.initial_counts.tolist() == [1, 0]


def test_short_and_empty_sequences():
    fit = fit_markov_chain([[], list("aba"), ["b"], None, list("aa")])
    assert fit.initial_counts.tolist() == [2, 1]
    assert counted(fit) == {("a", "a"): 1, ("a", "b"): 1, ("b", "a"): 1}


def test_a_missing_first_value_is_no_start():
    with pytest.warns(UserWarning, match="`initial` has no estimate"):
        fit = fit_markov_chain([None, "a", "b", "a"])
    assert fit.initial.isna().all()


FLAT = [3, 1, 1, None, 3, 3, 1, 7, 3]


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        iter,
        pd.Series,
        pd.Index,
        lambda x: np.array(x, float),
        lambda x: np.array(x, object),
        lambda x: np.array(x, ">f8"),
        lambda x: np.ma.masked_equal([value or 0 for value in x], 0),
        lambda x: pd.Series(x, dtype="Int64"),
        lambda x: pd.Series(x, dtype="category", index=range(9, 0, -1)),
        lambda x: xr.DataArray(np.array(x, float)),
        lambda x: [pd.Series(x, dtype="Int64")],
        lambda x: [np.ma.masked_invalid(np.array(x, float))],
        lambda x: [iter(x)],
    ],
)
def test_forms_of_one_sequence(convert):
    assert_same_fit(fit_markov_chain(convert(FLAT)), fit_markov_chain(FLAT))


@pytest.mark.parametrize("convert", [str, np.str_, lambda x: np.array(list(x)), lambda x: pd.Series(list(x))])
def test_a_string_is_its_characters(convert):
    text = "é😀 é\né 😀é"
    assert counted(fit_markov_chain(convert(text))) == count_steps([text])


ROWS = [[0, 1, 1, 0], [1, 1, 0, None], [0, 0, None, None]]


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        pd.Series,
        lambda x: pd.DataFrame(x).convert_dtypes(),
        lambda x: np.asfortranarray(np.array(x, float)),
        lambda x: np.ma.masked_invalid(np.array(x, float)),
        lambda x: map(tuple, x),
        lambda x: (iter(row) for row in x),
        lambda x: [np.array(x[0], np.uint8), x[1], np.array(x[2], float)],
    ],
)
def test_forms_of_several_sequences(convert):
    assert_same_fit(fit_markov_chain(convert(ROWS)), fit_markov_chain(ROWS))


@pytest.mark.parametrize("buffer", [[0, 0], np.zeros(2, int)])
def test_a_generator_may_reuse_its_buffer(buffer):
    def rows():
        for row in [0, 1], [1, 0]:
            buffer[:] = row
            yield buffer

    assert counted(fit_markov_chain(rows())) == {(0, 1): 1, (1, 0): 1}


@pytest.mark.parametrize("dtype", [None, np.int64, np.uint64, float])
def test_far_apart_numbers_keep_their_labels(dtype):
    values = [1, 10**9, 5, 1]
    fit = fit_markov_chain(values if dtype is None else np.array(values, dtype))
    assert fit.states.tolist() == [1, 5, 10**9]
    assert counted(fit) == count_steps([values])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_extreme_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert fit_markov_chain(np.array([high, low] * 100, dtype)).states.tolist() == [low, high]


def test_whole_floats_are_the_integers():
    fit = fit_markov_chain([pd.Series([1, 2, None, 1]), [1, 2, 1]])
    assert repr(fit.states.tolist()) == "[1, 2]"
    assert fit.counts.loc[1, 2] == 2


def test_any_hashable_labels():
    weather = enum.Enum("Weather", "SUN RAIN")
    days = pd.to_datetime(["2020-01-02", "2020-01-01"])
    for a, b in [weather, (2, "x"), (frozenset("a"), frozenset("bc")), days, (True, False), ((0, 1), (1, 0))]:
        for order in 1, 2:
            sequence = [a, b, b, a, b]
            fit = fit_markov_chain(pd.Series(sequence), order=order)
            assert counted(fit) == count_steps([sequence], order)
            assert set(fit.simulate(20, random_seed=0)) == {a, b}


def test_tuples_are_sequences_unless_declared_as_states():
    path = [(0, 1), (1, 0), (0, 1)]
    assert fit_markov_chain(path).states.tolist() == [0, 1]
    assert counted(fit_markov_chain(path, states=[(0, 1), (1, 0)])) == count_steps([path])


def test_declared_states_keep_their_order():
    assert fit_markov_chain("abba", states=["b", "a"]).transition.to_numpy().tolist() == [[0.5, 0.5], [1, 0]]


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (pd.DataFrame({"x": list("abab")}), {}, ValueError, "one sequence of length 4.*or 4 sequences"),
        (np.zeros((4, 1)), {}, ValueError, "one column"),
        (np.zeros((2, 2, 2)), {}, ValueError, "shape"),
        ([np.zeros((2, 2))], {}, ValueError, "flat"),
        (pd.DataFrame({"id": range(30), "a": 1, "b": 2}), {}, ValueError, "under 'id' occur in no other"),
        ([], {}, ValueError, "empty"),
        ("", {}, ValueError, "empty"),
        ([[], []], {}, ValueError, "empty"),
        (pd.DataFrame(), {}, ValueError, "empty"),
        ([None, None], {}, ValueError, "missing"),
        ([["a"], "b"], {}, ValueError, "'b' stands alone"),
        (["a", ["b"]], {}, TypeError, "hashable"),
        ({"x": [1, 2]}, {}, TypeError, "values"),
        ([{1, 2}], {}, TypeError, "no order"),
        (Path("data.csv"), {}, TypeError, "Read the file"),
        (io.StringIO("ab"), {}, TypeError, "open file"),
        (3, {}, TypeError, "sequence of states"),
        ("abc", {"states": "ab"}, ValueError, "'c' is not among"),
        ("ab", {"states": "aba"}, ValueError, "'a' twice"),
        ("ab", {"states": ["a", "b", None]}, ValueError, "gap"),
        ("ab", {"states": 2}, TypeError, "range"),
        ("ab", {"states": "ab", "missing": "b"}, ValueError, "also a state"),
        ("ab", {"missing": {"x": [9]}}, TypeError, "must list the codes"),
        ("ab", {"order": 0}, ValueError, "at least 1"),
        ("ab", {"order": 1.5}, TypeError, "integer"),
        ("ab", {"order": 10**9}, ValueError, "limit is 100"),
        ("ab", {"unvisited": "smooth"}, ValueError, "one of"),
    ],
)
def test_refusals(data, options, error, message):
    with pytest.raises(error, match=message):
        fit_markov_chain(data, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (["dry", "dry ", "dry"], "look alike"),
        (["dry", "Dry", "dry"], "look alike"),
        (["dry", "dry.", "dry"], "look alike"),
        (["dry", "dry\0", "dry"], "look alike"),
        (["dry", "ｄｒｙ", "dry"], "look alike"),
        (["light rain", "light\xa0rain", "light rain"], "look alike"),
        (["caf\xe9", "cafe\u0301", "caf\xe9"], "look alike"),
        ([1, "1", 1], "look alike"),
        (["dry", "", "dry"], "blank"),
        (["dry", "N/A", "dry"], "missing"),
        (["the cat sat on the mat", "so did the dog"], "each string is a sequence"),
        (np.linspace(0, 1, 50), "bins"),
    ],
)
def test_likely_slips_are_refused_unless_states_are_declared(data, message):
    with pytest.raises(ValueError, match=message):
        fit_markov_chain(data, unvisited="uniform")
    with warnings.catch_warnings(action="error"):
        fit_markov_chain(data, states=set(data), unvisited="uniform")


WAVES = pd.DataFrame(np.random.default_rng(0).integers(3, size=(60, 5))).add_prefix("wave")
LETTERS = WAVES.map("ABC".__getitem__)
SEASONS = ["winter", "spring", "summer", "autumn", "monsoon"]
YES_NO = WAVES[["wave0", "wave1"]].map(["yes", "no", "no"].__getitem__).set_axis(["smokes", "drinks"], axis=1)
COUNTS = pd.crosstab(LETTERS["wave0"], LETTERS["wave1"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LETTERS.join(YES_NO), "'smokes', 'drinks' look like covariates"),
        (LETTERS.set_axis(SEASONS, axis=1).join(YES_NO), "'smokes', 'drinks' look like covariates"),
        (WAVES.join((YES_NO == "yes").astype(int)), "'smokes', 'drinks' look like covariates"),
        (pd.concat([WAVES, WAVES.sum().to_frame().T], ignore_index=True), "row of totals"),
        (pd.concat([WAVES[:3], WAVES[:3].sum().to_frame("Total").T]), "row of totals"),
        (COUNTS, "table of transition counts"),
        (COUNTS.to_numpy(), "table of transition counts"),
        (pd.crosstab(WAVES["wave0"], WAVES["wave1"], margins=True), "table of transition counts"),
        (pd.read_csv(io.StringIO(WAVES.to_csv(index=False) + "1,*,1,1,1")), "`na_values`"),
        (pd.read_csv(io.StringIO(WAVES.to_csv(sep=";")), index_col=0), "another separator"),
        ([[90, 10], [20, 80]], "table of transition counts"),
        (np.array([[0.9, 0.1], [0.2, 0.8]]), "counts or probabilities"),
        (pd.read_csv(io.StringIO("Panel,,,,\n" + LETTERS.to_csv(index=False))), "`skiprows`"),
    ],
)
def test_tables_that_are_not_only_sequences(data, message):
    with pytest.raises(ValueError, match=message):
        fit_markov_chain(data)


def test_tables_that_are_only_sequences():
    baseline = WAVES.rename(columns={"wave0": "baseline"})
    for table in (baseline, LETTERS.set_axis(SEASONS, axis=1), WAVES[:5], WAVES.map("+-0".__getitem__)):
        assert counted(fit_markov_chain(table)) == count_steps(table.to_numpy().tolist())


@pytest.mark.parametrize("convert", [pd.DataFrame, np.array, list])
def test_marks_for_gaps(convert):
    rows = [list("AB*BA"), list("BAB%%"), list("AABBA")]
    with pytest.raises(ValueError, match=r"`missing=\['%', '\*'\]`"):
        fit_markov_chain(convert(rows))
    gaps = [[None if cell in "*%" else cell for cell in row] for row in rows]
    fit = fit_markov_chain(convert(rows), missing=["*", "%"])
    assert counted(fit) == count_steps(gaps)
    assert fit.log_likelihood(convert(rows), missing=["*", "%"]) == pytest.approx(fit.log_likelihood(gaps))


@pytest.mark.parametrize("dtype", [int, float, object])
def test_a_number_for_gaps(dtype):
    values = np.array([-9 if value is None else value for value in FLAT], dtype)
    assert_same_fit(fit_markov_chain(values, missing=-9), fit_markov_chain(FLAT))


@ignore_warnings_of_the_data
@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    data=st.lists(st.lists(st.sampled_from([0, 1, 2, 3, 9, None]), max_size=25), max_size=6),
    order=st.integers(1, 4),
    block_size=st.sampled_from([1, 3, 8, 1000]),
    dense_bits=st.sampled_from([0, 4, 12]),
    convert=st.sampled_from([list, iter, lambda row: np.array(row, float if None in row else int)]),
)
def test_counts_match_a_loop_however_the_stream_is_cut(data, order, block_size, dense_bits, convert):
    data = [*data, [1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "BLOCK_SIZE", block_size)
        patch.setattr(tally, "BLOCK_SIZE", block_size)
        patch.setattr(tally, "_MAX_DENSE_BITS", dense_bits)
        fit = fit_markov_chain(map(convert, data), order=order)
        scores = fit.log_likelihood(map(convert, data), per_sequence=True)
    assert counted(fit) == count_steps(data, order)
    assert fit.initial_counts.sum() == sum(bool(row) and row[0] is not None for row in data)
    np.testing.assert_allclose(scores, fit.log_likelihood(data, per_sequence=True))


@ignore_warnings_of_the_data
def test_histories_too_long_to_pack_in_an_integer():
    sequence = np.random.default_rng(0).integers(40, size=100).tolist() * 2
    assert counted(fit_markov_chain(sequence, order=30)) == count_steps([sequence], 30)


@pytest.mark.parametrize(
    "stream",
    [
        lambda n: (i % 7 if i % 10 < 9 else float("nan") for i in range(n)),
        lambda n: ([i % 7, 1, 2, 3, i % 5] for i in range(n // 5)),
    ],
)
def test_a_generator_is_read_in_constant_memory(stream, monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_SIZE", 1000)
    monkeypatch.setattr(tally, "BLOCK_SIZE", 1000)

    def peak(n_values):
        tracemalloc.start()
        try:
            fit_markov_chain(stream(n_values), progressbar=False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fit_markov_chain(stream(5000))
    # Keeping the extra 180,000 values would take at least a byte each.
    assert peak(200_000) - peak(20_000) < 100_000
