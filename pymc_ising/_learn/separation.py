"""Patterns in the data that leave the likelihood without a finite maximum."""

from collections import defaultdict

import numpy as np

from .._base.checks import some_of
from .machine import Machine
from .table import Table

_EDGE_BYTES_AT_ONCE = 2**22
_MOST_COLUMNS_FOR_TRIPLES = 300
_SHOWN = 6


def unbounded_directions(machine: Machine, table: Table) -> list[str]:
    """Warnings that name the columns at fault. Patterns among four or more columns are not looked for."""
    survey = table.survey
    settings = machine.settings
    names = machine.family.value_labels or table.cells.labels or range(machine.family.n_units)
    unseen = survey.known == 0
    constant = ~unseen & ((survey.high == 0) | (survey.high == survey.known)) & settings.biases
    problems = []
    causes = []
    cures = []
    if unseen.any():
        columns = some_of(names[i] for i in np.flatnonzero(unseen))
        problems.append(
            f"These columns have no value in any row: {columns}. They act as hidden units, which changes what "
            "the other parameters mean. Drop them unless you want that."
        )
    if constant.any():
        causes.append(f"these columns are constant: {some_of(names[i] for i in np.flatnonzero(constant))}")
        cures.append("Drop the constant columns.")
    if not settings.weight_decay:
        groups, fault = _faulty_groups(machine, table, ~unseen & ~constant)
        if len(groups):
            shown = some_of(tuple(names[i] for i in group) for group in groups[:_SHOWN].tolist())
            more = f" and {len(groups) - _SHOWN:,} more" if len(groups) > _SHOWN else ""
            causes.append(f"these {fault}: {shown}{more}")
            cures.append("Set `weight_decay`, such as 0.001, to bound the weights.")
    if causes:
        problems.append(
            f"The likelihood has no finite maximum, as {'; and '.join(causes)}. The parameters are finite, but "
            f"those of these columns grow the longer training runs. {' '.join(cures)}"
        )
    return problems


def _faulty_groups(machine: Machine, table: Table, telling: np.ndarray) -> tuple[np.ndarray, str]:
    if machine.family.n_latent:
        return _twin_columns(table, telling), "pairs of columns are equal or opposite in every row"
    edges = machine.family.site_edges
    edges = edges[(edges < table.n_columns).all(axis=1)]
    edges = edges[telling[edges].all(axis=1)]
    pairs = _pairs_with_empty_cell(machine, table, edges)
    has_triples = machine.settings.biases or machine.encoding == "spin"
    if len(pairs) or not has_triples or table.cells.has_missing or table.n_columns > _MOST_COLUMNS_FOR_TRIPLES:
        return pairs, "pairs of columns lack one of their four combinations"
    return _tight_triples(table, edges), "triples of columns lack both a combination and its opposite"


def _tight_triples(table: Table, edges: np.ndarray) -> np.ndarray:
    """Four times the count of the rows that are (1, s, t) or its opposite is N + s Σxy + t Σxz + st Σyz."""
    sums = np.zeros((table.n_columns, table.n_columns))
    for _, spins in table.blocks():
        sums += spins.T.astype(np.float32) @ spins.astype(np.float32)
    joined = np.zeros(sums.shape, bool)
    joined[tuple(np.sort(edges).T)] = True
    triples = []
    for first in range(table.n_columns):
        others = np.flatnonzero(joined[first])
        own = sums[first, others]
        among = np.ix_(others, others)
        least = np.minimum(sums[among] - np.abs(own[:, None] + own), -sums[among] - np.abs(own[:, None] - own))
        triples += [(first, *pair) for pair in others[np.argwhere(joined[among] & (least == -table.n_rows))]]
    return np.array(triples, int).reshape(-1, 3)


def _pairs_with_empty_cell(machine: Machine, table: Table, edges: np.ndarray) -> np.ndarray:
    seen = np.zeros((2, 2, len(edges)), bool)
    for _, spins in table.blocks():
        bits = [np.packbits(cells, axis=1) for cells in (spins.T < 0, spins.T > 0)]
        open_edges = np.flatnonzero(~seen.all(axis=(0, 1)))
        for piece in np.array_split(open_edges, 1 + len(open_edges) * bits[0].shape[1] // _EDGE_BYTES_AT_ONCE):
            for first, second in np.ndindex(2, 2):
                both = bits[first][edges[piece, 0]] & bits[second][edges[piece, 1]]
                seen[first, second, piece] |= both.any(axis=1)
    (neither, only_second), (only_first, both) = seen
    if machine.settings.biases:
        bounded = neither & only_second & only_first & both
    elif machine.encoding == "spin":
        bounded = (neither | both) & (only_first | only_second)
    else:
        bounded = both & (neither | only_first | only_second)
    return edges[~bounded & seen.any(axis=(0, 1))]


def _twin_columns(table: Table, telling: np.ndarray) -> np.ndarray:
    """Columns that are equal or opposite have the same sums under random whole weights, up to sign."""
    rng = np.random.default_rng(0)
    sums = np.zeros((8, table.n_columns))
    for _, spins in table.blocks():
        # Small enough for float32 to add exactly, in any order.
        size = max(1, 2**23 // len(spins))
        sums += rng.integers(-size, size + 1, (len(sums), len(spins))).astype(np.float32) @ spins.astype(np.float32)
    groups = defaultdict(list)
    for column in np.flatnonzero(telling).tolist():
        groups[max(tuple(sums[:, column]), tuple(-sums[:, column]))].append(column)
    return np.array([(group[0], twin) for group in groups.values() for twin in group[1:]], int).reshape(-1, 2)
