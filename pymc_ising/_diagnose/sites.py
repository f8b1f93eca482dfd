"""One pass over a field's states, which finds the few sites worth ArviZ's time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from .statistics import CELLS_AT_ONCE, batch_bounds, chunks_of, element_name, summarise

# Sums over this many draws fit in a byte, which NumPy adds fastest.
_ROWS_IN_A_BYTE = 255


@dataclass(frozen=True)
class SiteRates:
    """How often each site took each value in each batch of each chain. Binary values count as 0 and 1."""

    parts: Sequence[xr.DataArray]
    # (chain, batch, value, site)
    rates: np.ndarray
    # (chain, draw): the share of sites above the lowest value.
    high_share: np.ndarray
    # (chain, draw, value): what each value was counted as.
    renaming: np.ndarray

    @property
    def n_sites(self) -> int:
        return self.rates.shape[3]

    @property
    def n_values(self) -> int:
        return self.rates.shape[2]

    def changed(self) -> np.ndarray:
        """(chain, site): whether the site took more than one value."""
        return self.rates.min(axis=1).max(axis=1) < 1

    def chain_rates(self) -> np.ndarray:
        """(chain, value, site). The halves of a lone chain stand in for two chains."""
        lone = len(self.rates) == 1
        return (self.rates.reshape(2, -1, *self.rates.shape[2:]) if lone else self.rates).mean(axis=1)

    def squared_errors(self) -> np.ndarray:
        """The Monte Carlo variance of each rate, by batch means."""
        batches = self.rates.reshape(-1, *self.rates.shape[2:])
        return batches.var(axis=0) / max(1, len(batches) - 1)

    def pooled_ess(self) -> float:
        """The effective size of all the sites together. Certain sites add nothing to it, for or against."""
        rates = self.rates.mean(axis=(0, 1))
        errors = self.squared_errors().sum()
        return float((rates * (1 - rates)).sum() / errors) if errors else np.inf

    def worst(self, count: int, prefix: str = "") -> pd.DataFrame:
        """ArviZ's statistics for the sites whose rates are least certain: among K values, for whether it is one."""
        errors = self.squared_errors()
        largest = errors.max(axis=0)
        chosen = [site for site in np.argsort(-largest, kind="stable")[:count] if largest[site] > 0]
        draws = np.empty((*self.high_share.shape, len(chosen)))
        names = []
        for column, site in enumerate(chosen):
            part, index = self._locate(site)
            values = part.values[:, :, *np.unravel_index(index, part.shape[2:])]
            counted = np.take_along_axis(self.renaming, values.clip(0).astype(int)[..., None], axis=2)[..., 0]
            value = errors[:, site].argmax()
            draws[..., column] = counted == value if self.n_values > 2 else np.where(counted, 1, min(values.min(), 0))
            names.append(prefix + self.name(site) + (f" = {value}" if self.n_values > 2 else ""))
        return summarise(draws, names)

    def name(self, site: int) -> str:
        return element_name(*self._locate(site))

    def _locate(self, site: int) -> tuple[xr.DataArray, int]:
        first = self.parts[0]
        size = first[0, 0].size
        return (first, site) if site < size else (self.parts[1], site - size)


def count_sites(parts: Sequence[xr.DataArray], align: bool = False) -> SiteRates:
    """With `align`, each draw's values are first renamed to bring it nearest to one reference (Stephens 2000)."""
    arrays = [part.values for part in parts]
    n_chains, n_draws = arrays[0].shape[:2]
    n_values = max(2, *(int(array.max()) + 1 for array in arrays))
    reference = _values(arrays, 0, slice(-1, None), n_values)[0]
    bounds = batch_bounds(n_chains, n_draws)
    rates = np.zeros((n_chains, len(bounds) - 1, n_values, len(reference)), np.float32)
    high_share = np.empty((n_chains, n_draws))
    renaming = np.tile(np.arange(n_values, dtype=np.uint8), (n_chains, n_draws, 1))
    step = int(np.clip(CELLS_AT_ONCE // len(reference), 1, _ROWS_IN_A_BYTE))
    for chain, batch, draws in chunks_of(n_chains, bounds, step):
        values = _values(arrays, chain, draws, n_values)
        high_share[chain, draws] = _row_counts(values) / len(reference)
        if align:
            renaming[chain, draws] = _align(values, reference, n_values)
        for value in range(1, n_values):
            is_value = values if n_values == 2 else (values == value).view(np.uint8)
            rates[chain, batch, value] += is_value.sum(axis=0, dtype=np.uint8)
    rates[:, :, 0] = np.diff(bounds)[:, None] - rates.sum(axis=2)
    rates /= np.diff(bounds)[:, None, None]
    return SiteRates(parts, rates, high_share, renaming)


def _values(arrays: Sequence[np.ndarray], chain: int, rows: slice, n_values: int) -> np.ndarray:
    blocks = [array[chain, rows] for array in arrays]
    blocks = [(block > 0).view(np.uint8) if n_values == 2 else block.astype(np.uint8) for block in blocks]
    return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)


def _align(values: np.ndarray, reference: np.ndarray, n_values: int) -> np.ndarray:
    """Rename each row's values in place, and return the renamings."""
    if n_values == 2:
        flipped = _faces_away(values, reference).view(np.uint8)[:, None]
        values ^= flipped
        return flipped ^ np.arange(2, dtype=np.uint8)
    renaming = np.empty((len(values), n_values), np.uint8)
    for row, names in zip(values, renaming, strict=True):
        overlaps = np.bincount(row.astype(np.intp) * n_values + reference, minlength=n_values**2)
        names[:] = linear_sum_assignment(overlaps.reshape(n_values, n_values), maximize=True)[1]
        row[:] = names[row]
    return renaming


def _row_counts(flags: np.ndarray) -> np.ndarray:
    # Without an axis NumPy counts many times faster, which pays for the loop on long rows.
    return np.array([*map(np.count_nonzero, flags)]) if flags.shape[1] > 512 else np.count_nonzero(flags, axis=1)


def _faces_away(highs: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Whether most sites differ from the reference. The first breaks ties, so mirror images end up equal."""
    differs = highs != reference
    return 2 * _row_counts(differs) + differs[:, 0] - 0.5 > len(reference)
