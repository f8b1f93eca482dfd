"""One pass over a field's states, which finds the few sites worth ArviZ's time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from .statistics import CELLS_AT_ONCE, batch_bounds, chunks_of, element_name, summarise

# Sums over this many draws fit in a byte, which NumPy adds fastest.
_ROWS_IN_A_BYTE = 255


@dataclass(frozen=True)
class SiteRates:
    """How often each site was high in each batch of each chain."""

    parts: Sequence[xr.DataArray]
    # (chain, batch, site)
    rates: np.ndarray
    # (chain, draw): the share of sites that are high, and whether the draw was flipped before it was counted.
    high_share: np.ndarray
    flipped: np.ndarray

    @property
    def n_sites(self) -> int:
        return self.rates.shape[2]

    def changed(self) -> np.ndarray:
        """(chain, site): whether the site took both values."""
        return (self.rates.max(axis=1) > 0) & (self.rates.min(axis=1) < 1)

    def chain_rates(self) -> np.ndarray:
        """(chain, site). The halves of a lone chain stand in for two chains."""
        lone = len(self.rates) == 1
        return (self.rates.reshape(2, -1, self.n_sites) if lone else self.rates).mean(axis=1)

    def squared_errors(self) -> np.ndarray:
        """The Monte Carlo variance of each site's rate, by batch means."""
        batches = self.rates.reshape(-1, self.n_sites)
        return batches.var(axis=0) / max(1, len(batches) - 1)

    def pooled_ess(self) -> float:
        """The effective size of all the sites together. Certain sites add nothing to it, for or against."""
        rates = self.rates.mean(axis=(0, 1))
        errors = self.squared_errors().sum()
        return float((rates * (1 - rates)).sum() / errors) if errors else np.inf

    def worst(self, count: int, prefix: str = "") -> pd.DataFrame:
        """ArviZ's statistics for the sites whose rates are least certain."""
        errors = self.squared_errors()
        chosen = [site for site in np.argsort(-errors, kind="stable")[:count] if errors[site] > 0]
        draws = np.empty((*self.flipped.shape, len(chosen)))
        for column, site in enumerate(chosen):
            part, index = self._locate(site)
            values = part.values[:, :, *np.unravel_index(index, part.shape[2:])].astype(float)
            draws[..., column] = np.where(self.flipped, values.min() + values.max() - values, values)
        return summarise(draws, [prefix + self.name(site) for site in chosen])

    def name(self, site: int) -> str:
        return element_name(*self._locate(site))

    def _locate(self, site: int) -> tuple[xr.DataArray, int]:
        first = self.parts[0]
        size = first[0, 0].size
        return (first, site) if site < size else (self.parts[1], site - size)


def count_sites(parts: Sequence[xr.DataArray], align: bool = False) -> SiteRates:
    """Count high values. With `align`, a draw is first flipped if that brings it nearer to one reference."""
    arrays = [part.values for part in parts]
    n_chains, n_draws = arrays[0].shape[:2]
    reference = _highs(arrays, 0, slice(-1, None))[0]
    bounds = batch_bounds(n_chains, n_draws)
    rates = np.zeros((n_chains, len(bounds) - 1, len(reference)), np.float32)
    high_share = np.empty((n_chains, n_draws))
    flipped = np.zeros((n_chains, n_draws), bool)
    step = int(np.clip(CELLS_AT_ONCE // len(reference), 1, _ROWS_IN_A_BYTE))
    for chain, batch, draws in chunks_of(n_chains, bounds, step):
        highs = _highs(arrays, chain, draws)
        high_share[chain, draws] = _row_counts(highs) / len(reference)
        if align:
            flipped[chain, draws] = _faces_away(highs, reference)
            highs ^= flipped[chain, draws, None]
        rates[chain, batch] += highs.view(np.uint8).sum(axis=0, dtype=np.uint8)
    rates /= np.diff(bounds)[:, None]
    return SiteRates(parts, rates, high_share, flipped)


def _highs(arrays: Sequence[np.ndarray], chain: int, rows: slice) -> np.ndarray:
    blocks = [array[chain, rows] > 0 for array in arrays]
    return np.concatenate([block.reshape(len(block), -1) for block in blocks], axis=1)


def _row_counts(flags: np.ndarray) -> np.ndarray:
    # Without an axis NumPy counts many times faster, which pays for the loop on long rows.
    return np.array([*map(np.count_nonzero, flags)]) if flags.shape[1] > 512 else flags.sum(axis=1)


def _faces_away(highs: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Whether most sites differ from the reference. The first breaks ties, so mirror images end up equal."""
    differs = highs ^ reference
    return 2 * _row_counts(differs) + differs[:, 0] - 0.5 > len(reference)
