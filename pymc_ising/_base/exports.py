"""Signs in a frame that `pandas.read_csv` needed another argument."""

import re
from typing import Any

import pandas as pd

from .checks import some_of
from .missing import answer_key, is_no_answer

TICK_BOXES = (
    "If they are tick boxes, where a blank means no, use `frame[columns].notna()`, or pass "
    "`converters=dict.fromkeys(columns, bool)` to `pandas.read_csv`."
)
_ROWS_EXAMINED = 1000
_MOST_HEADER_ROWS = 3


def check_header(frame: pd.DataFrame) -> None:
    """Refuse a frame whose column names come from another line than the header, or were not split."""
    names = list(map(str, frame.columns))
    if names and names[0].lower().startswith("sep="):
        raise ValueError(
            "The file opens with a `sep=` line, which was taken for its header. Pass `skiprows=1`, and that separator "
            "as `sep`, to `pandas.read_csv`."
        )
    if len(names) < 2 and {";", "\t", "|"} & set(only := (names or [str(frame.index.name)])[0]):
        raise ValueError(
            f"The only column is {only!r}, so the file seems to use another separator. Pass `sep` to `pandas.read_csv`."
        )
    unnamed = [place for place, name in enumerate(names) if name.startswith("Unnamed: ")]
    has_names_below = frame.iloc[:_MOST_HEADER_ROWS, unnamed].map(_is_text).any().sum() > (len(names) - 1) / 2
    if (unnamed and has_names_below) or (len(names) == 1 and frame.index.nlevels > 1 and not any(frame.index.names)):
        raise ValueError(
            f"The columns are named {some_of(names, 3)}, so the file seems to have a title above its header. Pass the "
            "number of lines above the header as `skiprows` to `pandas.read_csv`."
        )


def explain_unreadable(data: Any) -> None:
    """For data that are about to be refused: raise with the cause instead, if it lies in how a file was read."""
    if not isinstance(data, pd.DataFrame):
        return
    check_header(data)
    cells = data.iloc[:_ROWS_EXAMINED].to_numpy(dtype=object)
    below = set(map(str, cells[_MOST_HEADER_ROWS:].ravel()))
    headers = [
        number
        for number, row in enumerate(cells[:_MOST_HEADER_ROWS], 1)
        if sum(_is_text(cell) and cell not in below for cell in row) > len(row) / 2
    ]
    if headers[:1] == [1] and len(cells) > 2 * _MOST_HEADER_ROWS:
        raise ValueError(
            f"The first row holds {some_of(cells[0], 2)}, which look like questions, units or a second header, not "
            f"answers. Pass `skiprows={headers}` to `pandas.read_csv`, or `skiprows=1` if that row is the real header."
        ) from None
    if commas := [text for text in sorted(below) if re.fullmatch(r"-?\d+,0+", text)]:
        raise ValueError(
            f'The data hold {some_of(commas, 3)}, with a decimal comma. Pass `decimal=","` to `pandas.read_csv`.'
        ) from None


def _is_text(cell: Any) -> bool:
    return isinstance(cell, str) and isinstance(answer_key(cell), str) and not is_no_answer(cell)
