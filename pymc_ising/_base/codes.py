"""Whole numbers in a questionnaire that may be codes for missing. Each item is given as its count of each answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise

from .missing import refuse_codes

Counts = dict[Hashable, Counter[int]]
Suspects = Iterator[tuple[Hashable, list[int]]]

_USUAL_CODES = {6, 7, 8, 9}
# A gap is taken for chance if the counts on its two sides predict fewer answers in it than this. The keys say whether
# other items have answers in the gap, and whether only the usual codes lie past it.
_CHANCE_GAP = {(False, True): 2, (False, False): 4, (True, True): 9, (True, False): math.inf}
_FEWEST_NINES = 6
_RARE = 0.05
_COMMON = 0.15


def check_for_codes(items: Counts) -> None:
    """Refuse the values that cannot be told from a code for missing."""
    suspects: dict[Hashable, set[int]] = defaultdict(set)
    reasons: dict[Hashable, str] = {}
    for find, why in (
        (_past_a_gap, "apart from its other answers"),
        (_negatives, "though negative answers are too few for a scale that is centred on 0"),
        (_eight_and_nine, "in numbers that do not fit the tail of a scale to 9"),
        (_beyond_the_others, "rarely, and beyond the scale of the other items"),
    ):
        for name, values in find(items):
            suspects[name].update(values)
            reasons.setdefault(name, why)
    if codes := {name: sorted(suspects[name]) for name in items if name in suspects}:
        every = set().union(*suspects.values())
        are_answers = any(every & own.keys() - suspects[name] for name, own in items.items())
        refuse_codes(codes, "the data", reasons[next(iter(codes))], are_answers_elsewhere=are_answers)


def _past_a_gap(items: Counts) -> Suspects:
    """A level that nobody chose leaves a gap too, but in a thin tail, or where other items have answers."""
    used = {answer for own in items.values() for answer in own}
    used |= {-answer for answer in used if answer > 1}
    for name, own in items.items():
        answers = sorted(own)
        for below, above in pairwise(answers if answers != [-1, 1] else []):
            gap = range(below + 1, above)
            beyond = [answer for answer in answers if (answer <= below if below < 0 else answer >= above)]
            is_filled = all(level in used for level in gap)
            expected = (above - below - 1) * math.sqrt(own[below] * own[above])
            if expected >= _CHANCE_GAP[is_filled, _USUAL_CODES.issuperset(beyond)]:
                yield name, beyond


def _negatives(items: Counts) -> Suspects:
    """A scale that goes below 0 is centred on it. Items that stop at -1, the commonest code, are judged apart."""
    signed = {name: own for name, own in items.items() if min(own) < 0 and own.keys() != {-1, 1}}
    depth = max((-min(own) for own in signed.values()), default=0)
    is_long = any(depth > 1 or max(own) > 1 for own in signed.values())
    for stops_at_one in (True, False):
        names = [name for name, own in signed.items() if (min(own) == -1) == stops_at_one]
        pooled = sum((items[name] for name in names), Counter[int]())
        negative = sum(count for answer, count in pooled.items() if answer < 0)
        positive = pooled.total() - negative - pooled[0]
        # Rare symptoms coded 0/1 are roughly in balance with a rare -1, so a short scale needs a closer one.
        is_balanced = negative >= positive * (1 / 3 if is_long else 3 / 4)
        is_tail = depth > 1 and 0 < pooled[0] <= 6 * pooled[-1]
        if not (is_balanced or (max(pooled) <= depth and (is_tail or negative >= _COMMON * pooled.total()))):
            yield from ((name, [answer for answer in items[name] if answer < 0]) for name in names)


def _eight_and_nine(items: Counts) -> Suspects:
    """After a scale to 7 they leave no gap, but a tail that drops at 8 and then stops falling, or that rises again."""
    names = [name for name, own in items.items() if max(own) in (8, 9)]
    pooled = sum((items[name] for name in names), Counter[int]())
    seven, eight, nine = pooled[7], pooled[8], pooled[9]
    drops = eight + nine < seven and seven * nine > 4 * eight**2
    if nine >= _FEWEST_NINES and eight + nine < _COMMON * pooled.total() and (drops or min(eight, nine) > seven):
        yield from ((name, codes) for name in names if (codes := [answer for answer in items[name] if answer > 7]))


def _beyond_the_others(items: Counts) -> Suspects:
    """Most items stop at an answer that each of them often gets, and one item alone goes further."""
    for end in (min, max):
        ends = Counter(end(own) for own in items.values())
        usual, n_usual = max(ends.items(), key=lambda pair: pair[1], default=(0, 0))
        peers = [own for own in items.values() if end(own) == usual]
        if n_usual < max(3, len(items) / 2) or any(len(own) > 2 and own[usual] < _RARE * own.total() for own in peers):
            continue
        for name, own in items.items():
            beyond = [answer for answer in own if end(answer, usual) != usual]
            if beyond and ends[end(own)] == 1 and sum(own[answer] for answer in beyond) < _RARE * own.total():
                yield name, beyond
