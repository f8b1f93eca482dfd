"""The levels of ordered categoricals, whose categories often come from a file and not from the user."""

import itertools
import re
from collections.abc import Hashable, Mapping

import numpy as np

from .checks import some_of
from .missing import answer_key

Scale = tuple[Hashable, ...]


def complete_scales(categories: Mapping[int, Scale]) -> dict[int, Scale]:
    """Each column's categories, or the longest of another column that include them in order, either way round.

    `pandas.read_stata` leaves out the labels that nobody chose, which would shift the scores above them.
    """
    distinct = list(dict.fromkeys(categories.values()))
    candidates = sorted([*distinct, *(scale[::-1] for scale in distinct)], key=len, reverse=True)
    longest = {own: next((scale for scale in candidates if _completes(scale, own)), own) for own in distinct}
    return {column: longest[own] for column, own in categories.items()}


def _completes(scale: Scale, own: Scale) -> bool:
    keys = list(map(answer_key, own))
    if len(keys) > 1 and all(type(key) is float for key in keys) and (np.abs(np.diff(np.array(keys))) == 1).all():
        return False
    remaining = map(answer_key, scale)
    return len(scale) > len(own) and all(key in remaining for key in keys)


def check_scales(scales: Mapping[Hashable, Scale], name: str) -> None:
    """Refuse categories whose order or spacing is in doubt."""
    first_with = {scale: column for column, scale in reversed(list(scales.items()))}
    cure = "List the answers in order as `levels`, in a dict by column if they differ."
    for column, scale in scales.items():
        if first_with[scale] == column and _is_alphabetical(scale):
            raise ValueError(
                f"In {name}, column {column!r} has the order {' < '.join(map(str, scale))}, which may be only the "
                f"alphabet's. {cure} If they have no order, model them with `Pairwise`."
            )
    for one, other in itertools.combinations(first_with, 2):
        places = {answer_key(level): place for place, level in enumerate(one) if type(answer_key(level)) is str}
        shared = [(places[key], place) for place, key in enumerate(map(answer_key, other)) if key in places]
        if len({a - b for a, b in shared}) > 1 and len({a + b for a, b in shared}) > 1:
            raise ValueError(
                f"In {name}, the columns {first_with[other]!r} and {first_with[one]!r} space the same labels "
                f"differently: {some_of(other, 12)} against {some_of(one, 12)}. A label that nobody chose may have "
                f"been dropped. {cure}"
            )


def _is_alphabetical(scale: Scale) -> bool:
    """Labels that carry rising numbers, and single letters, are meant to sort. Two labels do so half the time."""
    words = [level for level in scale if isinstance(level, str)]
    if len(words) < max(len(scale), 3) or words not in (sorted(words), sorted(words, key=str.casefold)):
        return False
    numbers = [float(found[0]) for word in words if (found := re.search(r"-?\d+", word))]
    return max(map(len, words)) > 1 and not (len(numbers) == len(words) and numbers == sorted(numbers))


def misplaced_numbers(scale: Scale) -> list[Hashable]:
    """Numbers out of step with their places: past an uneven step, or among labels, as a code that has none."""
    numbers = {place: key for place, key in enumerate(map(answer_key, scale)) if type(key) is float}
    if len(numbers) == len(scale):
        steps = np.diff(list(numbers.values())).round(9)
        if len(set(steps)) < 2:
            return []
        cut = int(np.argmax(steps != steps[np.abs(steps).argmin()])) + 1
        return list(scale[:cut] if numbers[cut - 1] < 0 else scale[cut:])
    starts = [0, 1, *(-place for place, number in numbers.items() if number == 0)]
    return min(([scale[p] for p, number in numbers.items() if number != p + start] for start in starts), key=len)
