"""Likelihoods, intervals and the comparison of orders."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import special

from .chain import ChainCounts
from .reading import CodeBlock, block_openings, block_steps
from .tally import Tally, find_rows, tally

_ADEQUATE_COUNT = 5
_ADEQUATE_SHARE = 0.8


def _sum_logs(values: np.ndarray, owners: np.ndarray, size: int) -> np.ndarray:
    """For each owner: the sum of logs of its known values, and how many are unknown."""
    unknown = np.isnan(values)
    with np.errstate(divide="ignore"):
        logs = np.log(np.where(unknown, 1.0, values))
    return np.column_stack([np.bincount(owners, part, size) for part in (logs, unknown)]).astype(float)


def score_blocks(chain: ChainCounts, blocks: Iterable[CodeBlock], initial: bool, per_sequence: bool) -> np.ndarray:
    """The log-likelihood of each sequence, or of all as one; NaN where it hangs on a missing estimate."""
    parts = [np.zeros((0 if per_sequence else 1, 2))]
    for block in blocks:
        size = len(block.bounds) - 1
        steps, owners = block_steps(block, chain.order)
        sums = _sum_logs(chain.step_probabilities(steps), owners, size)
        if initial:
            openings, owners = block_openings(block, chain.order)
            sums += _sum_logs(chain.opening_probabilities(openings), owners, size)
        if block.continued or not per_sequence:
            parts[-1][-1] += sums.sum(axis=0)
        else:
            parts.append(sums)
    logs, n_unknown = np.concatenate(parts).T
    # One impossible step settles the matter, whatever the unknown rows hold.
    return np.where((n_unknown > 0) & (logs > -np.inf), np.nan, logs)


def max_log_likelihood(steps: Tally) -> float:
    """Σ N log(N / row total): the log-likelihood of steps under their own frequencies."""
    pasts = tally(steps.rows[:, :-1], steps.counts)
    return float(steps.counts @ np.log(steps.counts / pasts.counts[find_rows(pasts.rows, steps.rows[:, :-1])]))


def clopper_pearson(counts: np.ndarray, totals: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Exact binomial intervals (Clopper and Pearson, 1934)."""
    tail = (1 - level) / 2
    others = totals - counts
    lower = np.zeros(counts.shape)
    upper = np.ones(counts.shape)
    some = counts > 0
    not_all = others > 0
    lower[some] = special.betaincinv(counts[some], others[some] + 1, tail)
    upper[not_all] = special.betainccinv(counts[not_all] + 1, others[not_all], tail)
    return lower, upper


def _test_design(steps: Tally) -> tuple[int, bool]:
    """Degrees of freedom for dropping the oldest state, and whether Cochran's rule trusts χ².

    Each shorter history has a table of oldest state by next state, tested for independence.
    """
    tables = tally(steps.rows[:, 1:-1], steps.counts)
    rows = tally(steps.rows[:, :-1], steps.counts)
    columns = tally(steps.rows[:, 1:], steps.counts)
    row_table = find_rows(tables.rows, rows.rows[:, 1:])
    column_table = find_rows(tables.rows, columns.rows[:, :-1])
    heights = np.bincount(row_table)
    widths = np.bincount(column_table)
    table_df = (heights - 1) * (widths - 1)

    # A cell expects row total × column share. Shares lie in (0, 1], so one sorted key serves all tables.
    keys = np.sort(2 * column_table + columns.counts / tables.counts[column_table])
    least_share = np.minimum(_ADEQUATE_COUNT / rows.counts, 1.5)
    n_adequate = np.cumsum(widths)[row_table] - np.searchsorted(keys, 2 * row_table + least_share)
    tested = table_df[row_table] > 0
    adequate = n_adequate[tested].sum() >= _ADEQUATE_SHARE * widths[row_table][tested].sum()
    return int(table_df.sum()), bool(adequate and tested.any())


def order_table(chain: ChainCounts) -> pd.DataFrame:
    """Every order up to the chain's, scored on the steps that the highest can score.

    The tests are from Anderson and Goodman (1957), "Statistical inference about Markov chains".
    """
    n_steps = int(chain.steps.counts.sum())
    if n_steps == 0:
        raise ValueError(f"No sequence has {chain.order + 1} states in a row, so no step can be scored.")
    n_outcomes = len(np.unique(chain.steps.rows[:, -1]))
    records: list[dict] = []
    for order in range(chain.order + 1):
        steps = tally(chain.steps.rows[:, chain.order - order :], chain.steps.counts)
        maximum = max_log_likelihood(steps)
        n_parameters = len(tally(steps.rows[:, :-1], steps.counts).rows) * (n_outcomes - 1)
        record = {
            "n_steps": n_steps,
            "n_parameters": n_parameters,
            "log_likelihood": maximum,
            "aic": 2 * n_parameters - 2 * maximum,
            "bic": np.log(n_steps) * n_parameters - 2 * maximum,
        }
        if order > 0:
            statistic = max(2 * (maximum - records[-1]["log_likelihood"]), 0.0)
            df, reliable = _test_design(steps)
            p_value = special.chdtrc(df, statistic) if df else 1.0
            record |= {"statistic": statistic, "df": df, "p_value": p_value, "reliable": reliable}
        records.append(record)
    return pd.DataFrame(records).astype({"df": "Int64", "reliable": "boolean"}).rename_axis("order")
