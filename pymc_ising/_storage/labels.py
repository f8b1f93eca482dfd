"""Names of nodes, classes and states as JSON, each coming back equal and of its own type."""

import datetime as dt
import uuid
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

_PLAIN = (str, int, bool, type(None))


def write_labels(labels: Iterable[Hashable] | None) -> list | None:
    return None if labels is None else [_write_checked(label) for label in labels]


def read_labels(entries: list | None) -> tuple | None:
    return None if entries is None else tuple(map(_read, entries))


def _write_checked(label: Hashable) -> Any:
    entry = _write(label)
    if type(label) not in (*_PLAIN, float) and _read(entry) != label:
        raise ValueError(f"The label {label!r} cannot be saved, as it would not come back equal. Use a string.")
    return entry


def _write(label: Any) -> Any:
    if type(label) in _PLAIN:
        return label
    for name, codec in _CODECS.items():
        if type(label) is codec.kind or (codec.kind is np.generic and isinstance(label, _NUMPY_KINDS)):
            return {name: codec.write(label)}
    raise TypeError(
        f"The label {label!r} is a {type(label).__name__}, which cannot be saved. Use strings, numbers, dates, "
        "times, or tuples of these."
    )


def _read(entry: Any) -> Any:
    if type(entry) in _PLAIN:
        return entry
    ((name, value),) = entry.items()
    return _CODECS[name].read(value)


def _write_moment(moment: dt.datetime) -> list:
    """ISO text keeps the offset from UTC, but not the name of the zone."""
    return [moment.isoformat(), getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)]


def _in_zone(moment: Any, zone: str | None) -> Any:
    return moment if zone is None else moment.astimezone(ZoneInfo(zone))


def _write_numpy(scalar: np.generic) -> list:
    value = scalar.astype(np.int64) if scalar.dtype.kind in "mM" else scalar
    return [scalar.dtype.str, _write(value.item())]


class _Codec(NamedTuple):
    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


_NUMPY_KINDS = (np.bool_, np.integer, np.float16, np.float32, np.float64, np.str_, np.bytes_, np.datetime64)
_CODECS = {
    "float": _Codec(float, repr, float),
    "complex": _Codec(complex, repr, complex),
    "decimal": _Codec(Decimal, str, Decimal),
    "fraction": _Codec(Fraction, Fraction.as_integer_ratio, lambda pair: Fraction(*pair)),
    "bytes": _Codec(bytes, bytes.hex, bytes.fromhex),
    "uuid": _Codec(uuid.UUID, str, uuid.UUID),
    "tuple": _Codec(tuple, lambda items: list(map(_write, items)), read_labels),
    "frozenset": _Codec(frozenset, lambda items: list(map(_write, items)), lambda e: frozenset(map(_read, e))),
    "date": _Codec(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": _Codec(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "datetime": _Codec(
        dt.datetime,
        lambda moment: [*_write_moment(moment), moment.fold],
        lambda e: _in_zone(dt.datetime.fromisoformat(e[0]), e[1]).replace(fold=e[2]),
    ),
    "timedelta": _Codec(dt.timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda e: dt.timedelta(*e)),
    "pandas.Timestamp": _Codec(
        pd.Timestamp,
        lambda moment: [*_write_moment(moment), moment.unit],
        lambda e: _in_zone(pd.Timestamp(e[0]).as_unit(e[2]), e[1]),
    ),
    "pandas.Timedelta": _Codec(pd.Timedelta, lambda t: _write(t.to_timedelta64()), lambda e: pd.Timedelta(_read(e))),
    "pandas.Period": _Codec(pd.Period, lambda p: [p.ordinal, p.freqstr], lambda e: pd.Period(ordinal=e[0], freq=e[1])),
    "pandas.Interval": _Codec(
        pd.Interval,
        lambda span: [_write(span.left), _write(span.right), span.closed],
        lambda e: pd.Interval(*map(_read, e)),
    ),
    "numpy": _Codec(np.generic, _write_numpy, lambda e: np.array(_read(e[1])).astype(e[0])[()]),
}
