"""ArviZ's statistics as one table, and the limits that it is judged by."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pandas as pd
import xarray as xr

from .._compat import estimate
from .report import listed

COLUMNS = ["mean", "sd", "mcse_mean", "ess_bulk", "ess_tail", "r_hat"]
CELLS_AT_ONCE = 2**21
# ArviZ needs four draws of a chain, and a lone chain is cut in two.
_FEWEST_DRAWS = 8
_SIGNIFICANT_DIGITS = 10
# R-hat gets this large only by dividing by a rounding error.
_INFINITE_RHAT = 1e6


@dataclass(frozen=True)
class Limits:
    max_rhat: float
    min_ess: float

    def breach(self, table: pd.DataFrame) -> str:
        """The rows past a limit, in words and worst first; empty if there are none."""
        failed = table[(table["r_hat"] > self.max_rhat) | (table["ess_bulk"] < self.min_ess)]
        if failed.empty:
            return ""
        rows = failed.sort_values("ess_bulk").itertuples()
        named = [f"{row.Index} (R-hat {row.r_hat:.2f}, ESS {row.ess_bulk:.0f})" for row in rows]
        return f"R-hat is above {self.max_rhat:g} or ESS below {self.min_ess:g} for {listed(named, 3)}"


def summarise(draws: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """One row for each series in `draws`, which is (chain, draw, series)."""
    draws = draws.astype(float)
    table = pd.DataFrame(np.nan, list(names), COLUMNS)
    with warnings.catch_warnings():
        # Stuck chains divide by a variance of zero. The infinite R-hat that results is the right answer.
        warnings.simplefilter("ignore", RuntimeWarning)
        table["mean"] = draws.mean(axis=(0, 1))
        table["sd"] = draws.std(axis=(0, 1), ddof=1)
        # ArviZ would give a constant a perfect ESS.
        varies = np.isfinite(draws).all(axis=(0, 1)) & (np.ptp(draws, axis=(0, 1)) > 0)
        if varies.any() and draws.shape[1] >= _FEWEST_DRAWS:
            table.loc[varies, COLUMNS[2:]] = _arviz_columns(draws[..., varies])
    table.loc[table["r_hat"] > _INFINITE_RHAT, "r_hat"] = np.inf
    return table


def _arviz_columns(draws: np.ndarray) -> np.ndarray:
    half = draws.shape[1] // 2
    several = draws if len(draws) > 1 else np.concatenate([draws[:, :half], draws[:, -half:]])
    columns = (
        estimate("mcse", draws, method="mean"),
        estimate("ess", draws, method="bulk"),
        estimate("ess", draws, method="tail", prob=(0.05, 0.95)),
        estimate("rhat", several),
    )
    return np.column_stack(columns)


def without_rounding_errors(draws: np.ndarray) -> np.ndarray:
    """Make values equal that differ only by rounding, which ranks would blow up into a real difference.

    `draws` has chains and draws as its first axes, and each series is rounded on its own scale.
    """
    draws = draws.astype(float)
    size = np.abs(draws).max(axis=(0, 1), where=np.isfinite(draws), initial=1e-200)
    # A power of two keeps whole numbers as they are.
    unit = 2.0 ** np.floor(np.log2(size * 10.0**-_SIGNIFICANT_DIGITS))
    return np.round(draws / unit) * unit


def element_name(variable: xr.DataArray, flat_index: int) -> str:
    """A name in ArviZ's style, such as ``J[sad -- tired]``, for one element of a (chain, draw, ...) array."""
    if variable.ndim == 2:
        return str(variable.name)
    places = np.unravel_index(flat_index, variable.shape[2:])
    labels = [
        variable.indexes[dim][place] if dim in variable.indexes else place
        for dim, place in zip(variable.dims[2:], places, strict=True)
    ]
    return f"{variable.name}[{', '.join(map(str, labels))}]"


def batch_bounds(n_chains: int, n_draws: int) -> np.ndarray:
    """Where to cut each chain so that there are at least eight batches in all, and two of every chain."""
    count = min(n_draws, max(2, 2 * -(-4 // n_chains)))
    return np.linspace(0, n_draws, count + 1).astype(int)


def chunks_of(n_chains: int, bounds: np.ndarray, size: int) -> Iterator[tuple[int, int, slice]]:
    """The chain, the batch and up to `size` of its draws, for a pass that copies little at a time."""
    for chain, (batch, (start, stop)) in product(range(n_chains), enumerate(pairwise(bounds))):
        for first in range(start, stop, size):
            yield chain, batch, slice(first, min(first + size, stop))
