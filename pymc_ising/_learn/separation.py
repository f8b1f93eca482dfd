"""Patterns in the data that leave the likelihood without a finite maximum, and the prior that mends that."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from .._base.checks import some_of
from .._kernels.tables import count_pairs
from .machine import Machine
from .table import Table

_EDGE_BYTES_AT_ONCE = 2**22
_MOST_COLUMNS_FOR_TRIPLES = 300
_SHOWN = 6


def with_default_prior(machine: Machine, table: Table) -> Machine:
    """Where the likelihood has no finite maximum, a weak prior that gives it one."""
    of_biases, of_weights = _causes(machine, table)
    priors = []
    decay = 1 / (machine.prior_sd**2 * table.size) if of_weights else machine.settings.weight_decay
    if of_weights:
        priors.append(f"Normal(0, {machine.prior_sd:.2g}) on each weight (weight_decay={decay:.2g}), as {of_weights}")
    if of_biases:
        priors.append(f"half a row for each value that never occurs, as {of_biases}")
    if not priors:
        return machine
    prior = "; and ".join(priors)
    logging.getLogger("pymc.ising").info(f"The likelihood has no finite maximum, so the fit has a weak prior: {prior}.")
    return machine.with_settings(replace(machine.settings, weight_decay=decay, prior=prior))


def data_problems(machine: Machine, table: Table) -> list[str]:
    """Warnings that name the columns at fault."""
    problems = []
    if columns := _named(machine, table, table.survey.known == 0):
        problems.append(
            f"These columns have no value in any row: {columns}. They act as hidden units, which changes what "
            "the other parameters mean. Drop them unless you want that."
        )
    if not machine.settings.prior and (causes := [cause for cause in _causes(machine, table) if cause]):
        problems.append(
            f"The likelihood has no finite maximum, as {'; and '.join(causes)}. The parameters are finite, but those "
            "of these columns grow the longer training runs. Leave `weight_decay` out to get a weak prior."
        )
    return problems


def _names(machine: Machine, table: Table) -> Sequence[Hashable]:
    return machine.family.value_labels or table.cells.labels or range(machine.family.n_units)


def _named(machine: Machine, table: Table, by_indicator: np.ndarray) -> str:
    columns = np.flatnonzero(by_indicator.reshape(table.n_columns, -1).any(axis=1)).tolist()
    return some_of(_names(machine, table)[i] for i in columns) if len(columns) else ""


def _causes(machine: Machine, table: Table) -> tuple[str, str]:
    """Why biases, and why weights, would grow without end. Patterns among four or more columns are not looked for."""
    of_biases = of_weights = ""
    if columns := _named(machine, table, table.is_unchosen & machine.settings.biases):
        of_biases = f"these columns {'are constant' if table.has_value is None else 'lack a state'}: {columns}"
    if not machine.settings.weight_decay:
        groups, fault = _faulty_groups(
            machine, table, (table.survey.known > 0) & ~(table.is_unchosen & machine.settings.biases)
        )
        if len(groups):
            names = _names(machine, table)
            shown = some_of(tuple(names[i] for i in group) for group in groups[:_SHOWN].tolist())
            of_weights = f"these {fault}: {shown}" + f" and {len(groups) - _SHOWN:,} more" * (len(groups) > _SHOWN)
    return of_biases, of_weights


def _faulty_groups(machine: Machine, table: Table, telling: np.ndarray) -> tuple[np.ndarray, str]:
    """`telling` marks the indicators that count."""
    if table.has_value is not None:
        return _tables_with_empty_cell(machine, table), "pairs of columns lack a combination of their states"
    if machine.family.n_latent:
        return _twin_columns(table, telling), "pairs of columns are equal or opposite in every row"
    edges = machine.family.unit_graph.edges
    edges = edges[(edges < table.n_columns).all(axis=1)]
    edges = edges[telling[edges].all(axis=1)]
    pairs = _pairs_with_empty_cell(machine, table, edges)
    has_triples = machine.settings.biases or machine.encoding == "spin"
    if len(pairs) or not has_triples or table.cells.has_missing or table.n_columns > _MOST_COLUMNS_FOR_TRIPLES:
        return pairs, "pairs of columns lack one of their four combinations"
    return _tight_triples(table, edges), "triples of columns lack both a combination and its opposite"


def _tables_with_empty_cell(machine: Machine, table: Table) -> np.ndarray:
    assert table.has_value is not None
    edges = machine.family.unit_graph.edges
    # Missing cells are counted as one more state.
    width = table.has_value.shape[1] + 1
    counts = np.zeros((len(edges), width, width), np.float32)
    for _, states in table.blocks():
        count_pairs(
            edges, np.ascontiguousarray(states.T.view(np.uint8) + np.uint8(1)), np.ones(len(states), np.float32), counts
        )
    first, second = table.has_value[edges.T]
    return edges[((counts[:, 1:, 1:] == 0) & first[:, :, None] & second[:, None, :]).any(axis=(1, 2))]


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
    columns = np.flatnonzero(telling)
    sums = np.zeros((len(columns), 8))
    for _, spins in table.blocks():
        # Small enough for float32 to add exactly, in any order.
        size = max(1, 2**23 // len(spins))
        sums += spins.T[columns].astype(np.float32) @ rng.integers(-size, size + 1, (len(spins), 8)).astype(np.float32)
        # Most columns soon have no partner left.
        _, kind, counts = np.unique(np.abs(sums).sum(axis=1), return_inverse=True, return_counts=True)
        columns, sums = columns[counts[kind] > 1], sums[counts[kind] > 1]
        if not len(columns):
            break
    groups = defaultdict(list)
    for column, own in zip(columns.tolist(), sums, strict=True):
        groups[max(tuple(own), tuple(-own))].append(column)
    return np.array([(group[0], twin) for group in groups.values() for twin in group[1:]], int).reshape(-1, 2)
