"""The codes and labels that stand for a missing answer: those that the user lists, and those that look like one."""

import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from .checks import some_of
from .naming import label_text

Missing: TypeAlias = Hashable | Iterable[Hashable] | Mapping[Hashable, Hashable | Iterable[Hashable]]
# For each column, the keys of its codes.
SiteMissing = tuple[frozenset[Hashable], ...]

MISSING_WORDS = ("", "na", "n/a", "nan")
# What statistics packages and spreadsheets write in an empty cell.
_MARK = re.compile(r"|[-–—.?*%]+|\.[a-z]|#.+[!?]|#?n/a|na|nan|<na>|null")
_NO_ANSWER = re.compile(
    r"\b(dk|dont know|do not know|does not know|unknown|not sure|unsure|refus\w+|declined?|prefer not|rather not|"
    r"(cant|cannot) (say|choose)|no (answer|response|opinion)|not (answered|applicable|ascertained|asked|stated)|"
    r"does not apply|inap\w*|iap|n/a|missing|skip\w*|weiss nicht|keine angabe|ne sai[st] pas|no sabe|weet niet)\b"
)
_COLUMNS_SHOWN = 12


def answer_key(answer: Any) -> Hashable:
    """What an answer is matched by: its number if it has one, else its words in any case."""
    if isinstance(answer, bool | np.bool_):
        return str(answer).lower()
    if not isinstance(answer, str | bytes):
        return float(answer) if isinstance(answer, numbers.Real) else answer
    text = answer if isinstance(answer, str) else answer.decode(errors="replace")
    words = " ".join(unicodedata.normalize("NFKC", text).split()).casefold()
    try:
        return words if words in MISSING_WORDS else float(words.replace("−", "-"))
    except ValueError:
        return words.replace("’", "'")


def is_mark(label: Any) -> bool:
    """Whether a label is a way of writing an empty cell, such as "." or "#NULL!"."""
    return isinstance(label, str) and bool(_MARK.fullmatch(label.strip().casefold()))


def is_no_answer(label: Any) -> bool:
    """Whether a label is a mark, or words such as "Don't know"."""
    key = answer_key(label)
    return isinstance(key, str) and (is_mark(key) or bool(_NO_ANSWER.search(key.replace("'", "").replace("_", " "))))


def list_codes(codes: Any, name: str = "`missing`") -> list[Hashable]:
    """One code, or several."""
    listed = [codes] if isinstance(codes, str | bytes) or not isinstance(codes, Iterable) else list(codes)
    if isinstance(codes, Mapping | bool) or not all(isinstance(code, Hashable) for code in listed):
        raise TypeError(f"{name} must list the codes or labels that stand for a missing value, not be {codes!r}.")
    return [code for code in listed if code is not None]


def by_column(given: Mapping, labels: Sequence[Hashable], name: str) -> list[Any]:
    """The entry for each label, or None."""
    names = list(map(label_text, labels))
    if unknown := [key for key in given if label_text(key) not in names]:
        raise ValueError(f"`{name}` names {some_of(unknown)}, but the items are {some_of(labels)}.")
    return list(map({label_text(key): entry for key, entry in given.items()}.get, names))


def read_missing(missing: Missing | None, labels: Sequence[Hashable]) -> SiteMissing:
    """One list for all the columns, or a dict by label."""
    if not isinstance(missing, Mapping):
        return (frozenset(map(answer_key, list_codes(missing))),) * len(labels)
    entries = by_column(missing, labels, "missing")
    return tuple(frozenset(map(answer_key, list_codes(entry, "Each entry of `missing`"))) for entry in entries)


def refuse_codes(
    codes: Mapping[Hashable, list], name: str, why: str, *, can_list: bool = True, are_answers_elsewhere: bool = False
) -> NoReturn:
    """Name the suspects of every column, so that one change of the call settles them all."""
    first, *others = codes
    every = list(dict.fromkeys(code for own in codes.values() for code in own))
    if not can_list:
        cure = f"replace {some_of(every, 12)} with NaN"
    elif are_answers_elsewhere:
        entries = [f"{column!r}: {own}" for column, own in codes.items()]
        shown = entries if len(entries) <= _COLUMNS_SHOWN else [*entries[:_COLUMNS_SHOWN], "..."]
        cure = f"pass `missing={{{', '.join(shown)}}}`"
    else:
        cure = f"pass `missing={every}`"
    if marks := list(filter(is_mark, every)):
        cure += f", or give `na_values={marks}` to `pandas.read_csv`"
    also = f" The same doubt is in {some_of(others)}." if others else ""
    raise ValueError(
        f"In {name}, column {first!r} holds {some_of(codes[first])}, {why}.{also} If such values stand for a missing "
        f"answer, {cure}. If they are answers, list all the answers in order as `levels`. Drop a column that is not "
        "an item."
    )
