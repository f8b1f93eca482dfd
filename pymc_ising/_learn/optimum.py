"""Patterns in the data that leave the likelihood without a finite maximum."""

from collections import defaultdict

import numpy as np

from .._base.checks import some_of
from .machines import GraphMachine, Machine
from .table import Table

_EDGE_BYTES_AT_ONCE = 2**22
# An odds ratio of exp(10) between two columns takes more rows than data of this kind ever have.
_RUNAWAY_COUPLING = 10.0


def unbounded_directions(machine: Machine, table: Table, values: np.ndarray) -> list[str]:
    """Warnings that name the columns at fault."""
    survey, settings = table.survey, machine.settings
    graph_labels = machine.graph.labels if isinstance(machine, GraphMachine) else None
    names = graph_labels or table.cells.labels or range(machine.n_units)
    unseen = survey.known == 0
    constant = ~unseen & ((survey.high == 0) | (survey.high == survey.known))
    problems, causes = [], []
    if unseen.any():
        columns = some_of(names[i] for i in np.flatnonzero(unseen))
        problems.append(
            f"These columns have no value in any row, so the data say nothing of them: {columns}."
        )
    if settings.biases and constant.any():
        causes.append(f"these columns are constant: {some_of(names[i] for i in np.flatnonzero(constant))}")
    if not settings.weight_decay:
        telling = ~unseen & ~(constant & settings.biases)
        if isinstance(machine, GraphMachine):
            pairs, fault = (
                _pairs_with_empty_cell(machine, table, telling),
                "never show one of their four combinations",
            )
            if not causes and not len(pairs) and table.n_columns == machine.n_units:
                pairs = machine.graph.edges[np.abs(values[: machine.n_weights]) > _RUNAWAY_COUPLING]
                fault = "have couplings that run away"
        else:
            pairs, fault = _twin_columns(table, telling), "are equal or opposite in every row"
        if len(pairs):
            shown = some_of((names[i], names[j]) for i, j in pairs[:6].tolist())
            more = f" and {len(pairs) - 6:,} more" if len(pairs) > 6 else ""
            causes.append(f"these pairs of columns {fault}: {shown}{more}")
    if causes:
        problems.append(
            f"The likelihood has no finite maximum, as {'; and '.join(causes)}. The parameters are finite, but those "
            "of these columns grow the longer training runs. Drop constant columns; `weight_decay` bounds the weights."
        )
    return problems


def _pairs_with_empty_cell(machine: GraphMachine, table: Table, telling: np.ndarray) -> np.ndarray:
    edges = machine.graph.edges[(machine.graph.edges < table.n_columns).all(axis=1)]
    edges = edges[telling[edges].all(axis=1)]
    seen = np.zeros((2, 2, len(edges)), bool)
    for _, spins in table.blocks():
        bits = [np.packbits(spins.T == value, axis=1) for value in (-1, 1)]
        open_edges = np.flatnonzero(~seen.all(axis=(0, 1)))
        for piece in np.array_split(
            open_edges, 1 + len(open_edges) * bits[0].shape[1] // _EDGE_BYTES_AT_ONCE
        ):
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
    rng, sums = np.random.default_rng(0), np.zeros((8, table.n_columns))
    for _, spins in table.blocks():
        # Small enough for float32 to add exactly, in any order.
        size = max(1, 2**23 // len(spins))
        sums += rng.integers(-size, size + 1, (len(sums), len(spins))).astype(np.float32) @ spins.astype(
            np.float32
        )
    groups = defaultdict(list)
    for column in np.flatnonzero(telling).tolist():
        groups[max(tuple(sums[:, column]), tuple(-sums[:, column]))].append(column)
    return np.array([(group[0], twin) for group in groups.values() for twin in group[1:]], int).reshape(-1, 2)
