"""How many waves of a panel lie between two times."""

import datetime as dt
import numbers

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .._base.checks import some_of

Interval = float | str | dt.timedelta | np.timedelta64

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
# As a share of the interval: the rounding of times that are floats.
_TOLERANCE = 1e-4
# Gaps in fewer pairs of rows than this say nothing about the interval.
_PAIRS_TO_DOUBT = 10
_UNEVEN = "One state that is seen at uneven times needs `multistate_model`, which is in continuous time."


def read_times(times: pd.Series) -> pd.Series:
    """Times as numbers, dates, durations, periods or ordered categories. Text must be a number or an ISO date."""
    if isinstance(times.dtype, pd.CategoricalDtype):
        return times if times.cat.ordered else read_times(times.astype(times.cat.categories.dtype))
    if times.dtype.kind in "mM" or isinstance(times.dtype, pd.PeriodDtype):
        return times
    kind = infer_dtype(times)
    if kind == "timedelta":
        return pd.to_timedelta(times)
    read = times[:0]
    if kind in (*_NUMBERS, "string", "mixed-integer"):
        read = pd.to_numeric(times, errors="coerce").replace([np.inf, -np.inf], np.nan)
    if kind in ("date", "datetime") or (kind == "string" and read.isna().all()):
        read = pd.to_datetime(times, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    if len(unread := times[read.isna()] if len(read) else times):
        raise ValueError(
            f"{times.name!r} must hold numbers or dates, not {some_of(unread.unique(), 3)}. Read dates with "
            "`pandas.to_datetime(..., format=...)`, or make named waves an ordered categorical."
        )
    return read


def count_waves(times: pd.Series, follows: np.ndarray, interval: Interval | None) -> np.ndarray:
    """The waves from each row to the next, or 0 where `follows` says that the next is another person's."""
    clock, step = _clock(times, follows, interval)
    lapses = np.diff(clock) * follows
    if not follows.any():
        return lapses
    is_inferred = step is None
    shortest = int(np.flatnonzero(follows)[lapses[follows].argmin()])
    step = lapses[shortest] if step is None else step
    waves = np.rint(lapses / step)

    def span(row: int) -> str:
        return f"from {times.iloc[row]} to {times.iloc[row + 1]}"

    cure = f"If each distinct time is the next wave, pass its rank, `frame[{times.name!r}].rank(method='dense')`" + (
        "; to round dates, use `.dt.to_period(...)`." if times.dtype.kind == "M" else "."
    )
    if len(uneven := np.flatnonzero(follows & (np.abs(lapses / step - np.maximum(waves, 1)) > _TOLERANCE))):
        unit = f"the shortest step, {span(shortest)}" if is_inferred else f"`interval`, {interval}"
        raise ValueError(
            f"A Markov chain needs equal steps, but {times.name!r} goes {span(uneven[0])}, which is no multiple of "
            f"{unit}. {_UNEVEN} {cure}"
        )
    if is_inferred and (doubt := _doubt((clock - clock.min()) / step, waves)):
        raise ValueError(
            f"A Markov chain needs equal steps. The shortest in {times.name!r} is {span(shortest)}, but {doubt}. If "
            "that is one step and any longer one is a gap, pass it as `interval`. "
            f"{_UNEVEN} {cure}"
        )
    return waves


def _clock(times: pd.Series, follows: np.ndarray, interval: Interval | None) -> tuple[np.ndarray, float | None]:
    """The times as numbers on which waves are evenly spaced, and the interval in those units if it is known."""
    if times.dtype.kind in "mM":
        return _date_clock(times, follows, None if interval is None else _read_duration(interval))
    if interval is not None and (isinstance(interval, bool | np.timedelta64) or not isinstance(interval, numbers.Real)):
        raise TypeError(f"{times.name!r} holds no dates, so `interval` must be a number, not {interval!r}.")
    if interval is not None and not 0 < interval < np.inf:
        raise ValueError(f"`interval` must be above 0 and finite, not {interval}.")
    step = None if interval is None else float(interval)
    if isinstance(times.dtype, pd.CategoricalDtype):
        return times.cat.codes.to_numpy(np.int64), step or 1
    if isinstance(times.dtype, pd.PeriodDtype):
        return times.astype(np.int64).to_numpy(), step
    return times.to_numpy(np.int64 if times.dtype.kind in "iu" else float), step


def _date_clock(
    times: pd.Series, follows: np.ndarray, interval: pd.Timedelta | None
) -> tuple[np.ndarray, float | None]:
    """Months differ in length, and so do days when the clocks change: calendar units go first."""
    ticks = times.to_numpy(times.dtype.base)
    if times.dtype.kind == "M":
        local = times.dt.tz_localize(None)
        days = local.dt.normalize()
        lapses = np.diff(local.to_numpy())[follows]
        if lapses.all() and not np.diff((local - days).to_numpy())[follows].any():
            ticks = local.to_numpy()
            day, is_last = days.dt.day.to_numpy(), days.dt.is_month_end.to_numpy()
            # The 30th of January is followed by the last of February.
            is_monthly = ((day[1:] <= day[:-1]) | is_last[:-1]) & ((day[1:] >= day[:-1]) | is_last[1:])
            if interval is None and is_monthly[follows].all():
                return (12 * days.dt.year + days.dt.month).to_numpy(np.int64), None
    tick = pd.Timedelta(1, np.datetime_data(ticks.dtype)[0])
    return ticks.view(np.int64), None if interval is None else interval / tick


def _read_duration(interval: Interval) -> pd.Timedelta:
    # pandas would take a bare number, in text too, for nanoseconds.
    has_unit = isinstance(interval, dt.timedelta | np.timedelta64) or (
        isinstance(interval, str) and not interval.isdigit()
    )
    duration = pd.to_timedelta(interval, errors="coerce") if has_unit else pd.NaT
    if not duration > pd.Timedelta(0):
        raise ValueError(
            f'For dates, `interval` must be a positive duration such as "7D", not {interval!r}. For months or years, '
            "turn the dates into periods with `.dt.to_period(...)`, and give their number."
        )
    return duration


def _doubt(positions: np.ndarray, waves: np.ndarray) -> str:
    """Why the shortest step may not be the interval. `positions` are the times in such steps."""
    if np.abs(positions - np.rint(positions)).max() > 0.01:
        return "some people are seen between the times of others"
    gaps = np.flatnonzero(waves > 1)
    if len(gaps) >= _PAIRS_TO_DOUBT and len(gaps) > np.count_nonzero(waves == 1):
        return "most steps are longer"
    seen = np.rint(positions)
    if np.count_nonzero(~np.isin(seen[gaps] + 1, seen)) >= _PAIRS_TO_DOUBT:
        return "there are waves in which nobody is seen"
    return ""
