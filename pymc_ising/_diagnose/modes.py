"""Why chains disagree when each has settled: they name their hidden states differently, or are in different modes."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from .report import chains_named, listed

# Chains are apart if the means of some element differ by this many sds within a chain. Halves of a chain that differ
# by half as much have not settled.
_APART = 2.0
_MOST_STATES = 20
_MOST_ELEMENTS = 100_000


class _Moments:
    """The means and sds of one variable in each chain."""

    def __init__(self, variable: xr.DataArray) -> None:
        self.name = str(variable.name)
        values = variable.values
        self.means, self.sds = values.mean(axis=1), values.std(axis=1)
        first, second = np.array_split(values, 2, axis=1)
        self.drift = _distance(first.mean(axis=1), second.mean(axis=1), first.std(axis=1), second.std(axis=1))

    def distance(self, chain: int, order: np.ndarray | None = None) -> float:
        """From the first chain, with the best choice of axes put in that order."""
        axes = [] if order is None else [a for a, length in enumerate(self.means.shape[1:]) if length == len(order)]
        distances = []
        for chosen in (subset for size in range(len(axes) + 1) for subset in combinations(axes, size)):
            means, sds = self.means[chain], self.sds[chain]
            for axis in chosen:
                means, sds = means.take(order, axis), sds.take(order, axis)  # type: ignore[arg-type]
            distances.append(_distance(self.means[0], means, self.sds[0], sds))
        return min(distances)

    def orders(self, chain: int) -> list[np.ndarray]:
        """For each axis, the order that best matches its slices to the first chain's, whatever their inner order."""
        found = []
        for axis, length in enumerate(self.means.shape[1:]):
            if 2 <= length <= _MOST_STATES:
                ours, theirs = (np.sort(np.moveaxis(self.means[c], axis, 0).reshape(length, -1)) for c in (0, chain))
                found.append(linear_sum_assignment(((ours[:, None] - theirs) ** 2).sum(axis=2))[1])
        return found


def _distance(first: np.ndarray, second: np.ndarray, first_sds: np.ndarray, second_sds: np.ndarray) -> float:
    gaps = np.abs(first - second)
    is_real = gaps > 1e-9 * np.abs(first)
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.max(gaps / np.sqrt((first_sds**2 + second_sds**2) / 2), where=is_real, initial=0.0))


def explain_disagreement(variables: Sequence[xr.DataArray], breach: str, stats: xr.Dataset, chains: list) -> str | None:
    """One cause for parameters that have not mixed, if each chain is settled on its own."""
    if any(each[0, 0].size > _MOST_ELEMENTS for each in variables):
        return None
    moments = [_Moments(each) for each in variables]
    apart = [chain for chain in range(1, len(chains)) if any(each.distance(chain) > _APART for each in moments)]
    if not apart or any(each.drift > _APART / 2 for each in moments):
        return None
    names = listed([each.name for each in moments])
    unexplained = [chain for chain in apart if not _is_renamed(moments, chain)]
    if not unexplained:
        return (
            f"The chains have only swapped labels: they agree on {names} once the states or classes of "
            f"{chains_named([chains[chain] for chain in apart])} are renamed. Pooled draws mix them up. For hidden "
            "chains and fields, call `pymc_ising.relabel(idata, model)`. Otherwise, put the classes in order."
        )
    return (
        f"The chains are in different modes: each has settled, but {breach}, and swapped labels do not explain it."
        f"{_heights(stats, chains)} Longer runs seldom help. Start more chains to find the best mode, and then all "
        "from `initvals` near it, or use priors that tell the modes apart."
    )


def _is_renamed(moments: list[_Moments], chain: int) -> bool:
    orders = {tuple(order) for each in moments for order in each.orders(chain)}
    return any(all(each.distance(chain, np.array(order)) <= _APART / 2 for each in moments) for order in orders)


def _heights(stats: xr.Dataset, chains: list) -> str:
    name = next((name for name in ("lp", "logp") if name in stats and stats[name].ndim == 2), None)
    if name is None or stats.sizes["chain"] != len(chains):
        return ""
    means = stats[name].mean("draw").values
    best, worst = (stats["chain"].values[place] for place in (means.argmax(), means.argmin()))
    return f" The mean log density is highest in chain {best}, and {np.ptp(means):.1f} lower in chain {worst}."
