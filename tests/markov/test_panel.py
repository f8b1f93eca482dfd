import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_ising import fit_markov_chain

from ..datasets import data_file
from .oracle import assert_same_fit, count_steps, counted

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = {"id": "id", "time": "t", "state": "state"}
ROWS = [["a", "b", None, "a", "a", "b"], ["b", "a", "a", None, None, "b"], ["b", "b", *[None] * 4]]


def long(rows, times=range(99)):
    """Shuffled, and with no row for a gap."""
    cells = [(person, times[t], state) for person, row in enumerate(rows) for t, state in enumerate(row) if state]
    return pd.DataFrame(cells, columns=["id", "t", "state"]).sample(frac=1, random_state=0)


def test_the_dead_stay_dead():
    fit = fit_markov_chain(long([["well", "dead"]] * 100), **NAMES, unvisited="absorbing")
    assert counted(fit) == {("well", "dead"): 100}
    assert fit.initial.to_dict() == {"dead": 0, "well": 1}


def test_holson_in_long_form():
    wide = pd.read_csv(data_file("holson.csv"))
    frame = pd.wide_to_long(wide, "time", "id", "t").rename(columns={"time": "state"}).sample(frac=1, random_state=0)
    fit = fit_markov_chain(frame, **NAMES)
    assert fit.transition.loc[3, 1] == pytest.approx(0.0039, abs=5e-5)
    assert_same_fit(fit, fit_markov_chain(wide.set_index("id")))


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=9), max_size=6), st.integers(1, 3))
def test_counts_and_scores_match_a_loop(rows, order):
    rows = [["a", *row] for row in [["b"], *rows]]
    frame = long(rows)
    fit = fit_markov_chain(frame, **NAMES, order=order, unvisited="uniform")
    assert counted(fit) == count_steps(rows, order)
    assert fit.initial_counts.sum() == len(rows)
    expected = fit.log_likelihood(rows, per_sequence=True)[frame["id"].unique()]
    np.testing.assert_allclose(fit.log_likelihood(frame, **NAMES, per_sequence=True), expected)


TIMES = {
    "biennial": range(2000, 2012, 2),
    "tenths": np.arange(6) * 0.1,
    "huge": 10**18 + np.arange(6),
    "days": pd.date_range("2020-02-27", periods=6),
    "weeks": pd.date_range("2020-01-01", periods=6, freq="W"),
    "month starts": pd.date_range("2020", periods=6, freq="MS"),
    "month ends": pd.date_range("2020", periods=6, freq="ME"),
    "the 30th": [pd.Timestamp("2020-12-30") + pd.DateOffset(months=n) for n in range(6)],
    "years": pd.date_range("2019", periods=6, freq="YS"),
    "days as the clocks change": pd.date_range("2020-03-28 12:00", periods=6, tz="Europe/Paris"),
    "hours as the clocks change": pd.date_range("2020-10-25 02:00+02:00", periods=6, freq="h").tz_convert("CET"),
    "dates": [dt.date(2020, month, 15) for month in range(1, 7)],
    "quarters": pd.period_range("2020Q3", periods=6),
    "durations": pd.to_timedelta(range(0, 60, 10), "min"),
    "ISO dates": [f"2020-{month:02}-01" for month in range(7, 13)],
    "numbers as text": [str(number) for number in range(7, 13)],
}


@pytest.mark.parametrize("name", TIMES)
def test_kinds_of_time(name):
    assert_same_fit(fit_markov_chain(long(ROWS, TIMES[name]), **NAMES), fit_markov_chain(ROWS))


WAVES = pd.CategoricalDtype(["baseline", "week 2", "week 10", "month 6", "year 1", "exit"], ordered=True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.set_index(["id", "t"]),
        lambda frame: frame.set_index(["t", "id"])["state"],
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.to_records(),
        lambda frame: pl.DataFrame(frame.to_dict("list")),
        lambda frame: pl.LazyFrame(frame.to_dict("list")).with_columns(t=pl.date(2020, pl.col("t") + 1, 1)),
        lambda frame: frame.astype("category"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"t": np.uint8}).set_axis([0] * len(frame)),
        lambda frame: frame.assign(t=pd.Categorical.from_codes(frame["t"], dtype=WAVES)),
        lambda frame: pd.DataFrame(ROWS).reset_index(names="id").melt("id", var_name="t", value_name="state"),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False) + ",,\n")),
    ],
)
def test_forms_of_a_long_frame(convert):
    assert_same_fit(fit_markov_chain(convert(long(ROWS)), **NAMES), fit_markov_chain(ROWS))


def test_a_wide_frame_of_another_library():
    assert_same_fit(fit_markov_chain(pl.DataFrame(ROWS, orient="row")), fit_markov_chain(ROWS))


def test_several_id_columns_or_none():
    frame = long(ROWS).assign(home=lambda frame: frame["id"] // 2, member=lambda frame: frame["id"] % 2)
    assert counted(fit_markov_chain(frame, **NAMES | {"id": ["home", "member"]})) == count_steps(ROWS)
    assert counted(fit_markov_chain(long(ROWS[1:2]).set_index("t")["state"], time="t")) == count_steps(ROWS[1:2])


@pytest.mark.parametrize(
    ("frame", "interval", "steps", "doubt"),
    [
        (long([["a", None, "a"], [None, "a", None, "a"]]), 1, 0, "between the times of others"),
        (long([["a", "a"], *[["a", None, "a"]] * 10]), 1, 1, "most steps are longer"),
        (long([["a"] * 4] * 10, [202011, 202012, 202101, 202102]), 1, 20, "nobody is seen"),
        (long([["a"] * 60], pd.bdate_range("2024-01-01", periods=60)), "1D", 48, "nobody is seen"),
    ],
)
def test_a_doubtful_step_is_refused_unless_it_is_given(frame, interval, steps, doubt):
    with pytest.raises(ValueError, match=doubt):
        fit_markov_chain(frame, **NAMES)
    assert fit_markov_chain(frame, **NAMES, interval=interval, unvisited="uniform").counts.to_numpy().sum() == steps


@pytest.mark.parametrize(
    ("odd", "message"), [("p1 ", r"different people: \('p1', 'p1 '\)"), ("Total", "row of totals")]
)
def test_odd_ids_are_refused(odd, message):
    with pytest.raises(ValueError, match=message):
        fit_markov_chain(pd.DataFrame({"id": ["p1", "p1", odd], "t": [1, 2, 3], "state": "a"}), **NAMES)


@pytest.mark.parametrize(
    ("frame", "options", "error", "message"),
    [
        (long([["a", "b", "a"]], [1, 2, 2]), {}, ValueError, "more than one row for id 0, t 2"),
        (long(ROWS), {"id": None}, ValueError, "more than one row for t 0"),
        (long([["a", "b", "a"]], [0, 2, 5]), {}, ValueError, "from 2 to 5, which is no multiple .* from 0 to 2"),
        (long(ROWS), {"interval": 2}, ValueError, "no multiple of `interval`"),
        (long(ROWS, pd.to_datetime([0, 30, 61, 95, 120, 150], unit="D")), {}, ValueError, "to_period"),
        (long([["a", "b"]], [1, None]), {}, ValueError, "'t' is missing in rows that have a state: 1"),
        (long([["a", "b"]], [1, np.inf]), {}, ValueError, "numbers or dates, not inf"),
        (long([["a", "b"]], ["01/02/2024", "02/02/2024"]), {}, ValueError, "02/2024.*format="),
        (long([["a", "b"]], ["1", "two"]), {}, ValueError, "not 'two'.*ordered categorical"),
        (long([["a", "b"]], [False, True]), {}, ValueError, "numbers or dates"),
        (long(ROWS), {"time": "wave"}, ValueError, "`time` is 'wave', but the data's columns are 'id', 't', 'state'"),
        (long(ROWS), {"time": None}, ValueError, "both `time` and `state`"),
        (long(ROWS), {"state": "t"}, ValueError, "different columns"),
        (long(ROWS), {"time": long(ROWS)["t"]}, TypeError, "name of a column"),
        (long(ROWS)[["id", "t", "state", "t"]], {}, ValueError, "several columns"),
        (long(ROWS), {"interval": 0}, ValueError, "above 0"),
        (long(ROWS), {"interval": "1D"}, TypeError, "must be a number"),
        (long(ROWS, TIMES["days"]), {"interval": 1}, ValueError, "duration"),
        (long(ROWS, TIMES["days"]), {"interval": "1"}, ValueError, "duration"),
        (long(ROWS)[:0], {}, ValueError, "empty"),
        (ROWS, {}, TypeError, "columns of a data frame"),
    ],
)
def test_refusals(frame, options, error, message):
    with pytest.raises(error, match=message):
        fit_markov_chain(frame, **NAMES | options)


NUMBERED = pd.DataFrame([(i, t, (i + t) % 3) for i in range(6) for t in range(6)], columns=["who", "when", "what"])


@pytest.mark.parametrize(
    ("data", "states"),
    [
        (NUMBERED.set_index(["who", "when"])["what"], None),
        (NUMBERED.set_index("who")["what"], None),
        (NUMBERED.groupby("who")["what"], None),
        (NUMBERED, None),
        (pl.DataFrame({"who": range(30), "a": 1, "b": 2}), None),
        (NUMBERED, range(6)),
        (pd.DataFrame({"id": [0, 0, 1, 1], "t": [0, 1, 0, 1], "state": [0, 1, 1, 0]}), None),
    ],
)
def test_other_forms_of_long_data_are_refused_with_the_arguments(data, states):
    with pytest.raises(ValueError, match='id="id", time="time", state="state"'):
        fit_markov_chain(data, states=states, unvisited="uniform")


def test_the_cure_for_a_grouped_series():
    assert counted(fit_markov_chain(long(ROWS[2:] * 2).groupby("id")["state"].agg(list))) == {("b", "b"): 2}


def test_visits_at_uneven_times_are_refused():
    with pytest.raises(ValueError, match="uneven times needs `multistate_model`"):
        fit_markov_chain(pd.read_csv(data_file("cav.csv")), id="patient", time="years", state="state")


def test_wide_frames_and_series_of_sequences_draw_no_warning():
    rng = np.random.default_rng(0)
    for n_rows in (20, 50, 500):
        fit_markov_chain(pd.DataFrame(rng.integers(4, size=(n_rows, 12))))
    fit_markov_chain(pd.Series(ROWS, pd.MultiIndex.from_tuples([(0, 0), (0, 1), (1, 0)])))
