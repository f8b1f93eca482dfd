"""How each edge's evidence depends on the width of its slab, by reweighting the draws of one run."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from .._compat import InferenceData
from . import layout
from .description import SlabDescription
from .edges import bayes_factors, check_threshold, chunks_of, posterior_odds, verdicts
from .network import NetworkDraws

# The Monte Carlo error comes from so many batches of each chain.
_BATCHES = 10
# A reweighted factor is trusted up to this error in its logarithm, if it rests on this many draws in effect.
_LARGEST_ERROR = 0.25
_FEWEST_DRAWS = 20


def prior_sensitivity(
    idata: InferenceData,
    var_name: str = "J",
    *,
    widths: Sequence[float] = (0.25, 0.5, 1, 2, 4),
    threshold: float = 10.0,
) -> pd.DataFrame:
    """Each edge's Bayes factor and verdict if its slab were narrower or wider, from one run.

    A wider slab favours absence, so a verdict that holds at every width does not depend on that choice. The draws are
    reweighted by the ratio of the two slabs' densities, for one edge at a time, while the other edges keep their
    priors. A new run with every slab changed can differ, most for edges that
    stand in for each other.

    Parameters
    ----------
    idata, var_name, threshold
        As in `edge_table`. The slab must be a Normal, half-Normal, Cauchy, Student t, Laplace or logistic distribution
        located at zero, whose scale is fixed or is a single estimated parameter.
    widths
        Multiples of the slab's scale. With groups, ``"shared"`` changes the slab of the couplings, ``"difference"``
        that of the differences, and ``"J"`` both.

    Returns
    -------
    pandas.DataFrame
        One row for each edge and ``width``, with ``bayes_factor`` and ``evidence``. ``log_mcse`` is the Monte Carlo
        error that reweighting adds to the factor's logarithm, and ``effective_draws`` the effective sample size after
        reweighting. Where the first is over 0.25 or the second under 20, ``reliable`` is false, the factor is NaN and
        the evidence is ``"unknown"``: run longer, or sample under that prior.
    """
    check_threshold(threshold)
    scalings = np.asarray(widths, float)
    if scalings.ndim != 1 or not len(scalings) or not (np.isfinite(scalings) & (scalings > 0)).all():
        raise ValueError(f"`widths` must list positive multiples of the slab's scale, such as [0.5, 2], not {widths}.")
    network = NetworkDraws(idata, var_name, None)
    if not network.indicator.slabs:
        raise ValueError(
            f"The result does not describe a slab of {var_name!r}. It must come from `sample`, with selection, under a "
            "Normal, Cauchy, Student t, Laplace or logistic slab at zero, and with all its variables kept."
        )
    log_priors = network.log_priors()
    factors = np.where(network.is_informed, bayes_factors(network, log_priors), np.nan)
    slabs = [_SlabDraws(network, slab) for slab in network.indicator.slabs]
    log_weights = network.result.beside(
        layout.log_weight_name(network.variable.description.indicator or ""), network.variable.places
    )
    log_weights = -np.where(network.is_included, *log_priors) if log_weights is None else network.flat(log_weights)
    odds = posterior_odds(network) if network.indicator.is_learnt else None
    tables = []
    for width in scalings:
        log_ratios = network.flat(
            np.sum([slab.log_ratios(width) for slab in slabs[1:]], 0) + slabs[0].log_ratios(width)
        )
        arrays = network.is_included, log_weights, log_ratios
        table = pd.concat([_reweighted(*(each[..., chunk] for each in arrays)) for chunk in chunks_of(network)])
        change, error, count = table.to_numpy().T
        is_reliable = ((error <= _LARGEST_ERROR) & (count >= _FEWEST_DRAWS)) | (width == 1) | np.isnan(factors)
        change = np.where(is_reliable, 1.0 if width == 1 else change, np.nan)
        moved = factors * change
        evidence = np.where(is_reliable, verdicts(moved, None if odds is None else odds * change, threshold), "unknown")
        columns = {"bayes_factor": moved, "evidence": evidence, "log_mcse": error, "effective_draws": count}
        tables.append(network.names.assign(width=width, **columns, reliable=is_reliable))
    whole = pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)
    whole.attrs["is_directed"] = network.is_directed
    return whole


class _SlabDraws:
    """A slab's draws over its scale, where the likelihood sees them."""

    def __init__(self, network: NetworkDraws, slab: SlabDescription) -> None:
        result = network.result
        self._is_shared = network.indicator.shares_slabs
        shape = result.description.shape_of(slab.name)
        places = network.variable.places
        if self._is_shared:
            places = [*map(np.arange, shape[:-1]), places[-1]]
        arrays = []
        for name in (slab.name, *slab.used_with, *[layout.scale_name(slab.name)] * slab.is_learnt):
            if (array := result.beside(name, places)) is None:
                raise ValueError(f"Reweighting needs {name!r}, which the result has lost. Pass the whole result.")
            arrays.append(array)
        scale = np.broadcast_to(slab.scale, shape)[np.ix_(*places)] * (arrays.pop() if slab.is_learnt else 1)
        self._is_used = np.all([array != 0 for array in arrays[1:]], axis=0)
        self._values = (arrays[0] / scale)[self._is_used]
        self._distribution = getattr(stats, slab.distribution)(*slab.shapes)
        self._n_leading = len(network.variable.places) - 1

    def log_ratios(self, width: float) -> np.ndarray:
        """Of the changed slab's density to the sampled one's."""
        logpdf = self._distribution.logpdf
        ratios = np.zeros(self._is_used.shape, np.float32)
        ratios[self._is_used] = logpdf(self._values / width) - np.log(width) - logpdf(self._values)
        if not self._is_shared:
            return ratios
        by_edge = ratios.reshape(*ratios.shape[:2], -1, ratios.shape[-1]).sum(axis=2)
        return np.expand_dims(by_edge, tuple(range(2, 2 + self._n_leading)))


@np.errstate(all="ignore")
def _reweighted(is_included: np.ndarray, log_weights: np.ndarray, log_ratios: np.ndarray) -> pd.DataFrame:
    """The factor by which the Bayes factor changes, the error of its log, and the draws that it rests on.

    That is the mean ratio of densities among the draws with the edge, over its mean among those without.
    """
    ratios = np.exp(log_ratios, dtype=float)
    change = np.ones(ratios.shape[-1])
    count = np.full(len(change), float(ratios[..., 0].size))
    influence = np.zeros(ratios.shape)
    for sign, is_used in ((1, is_included), (-1, ~is_included)):
        weights = np.where(is_used, np.exp(log_weights, dtype=float), 0)
        products = weights * ratios
        total, weighted = weights.sum(axis=(0, 1)), products.sum(axis=(0, 1))
        # Without the edge, a slab matters only if another group uses it.
        matters = (is_used & (log_ratios != 0)).any(axis=(0, 1)) | (sign > 0)
        change *= np.where(matters, weighted / total, 1) ** sign
        count = np.where(matters, np.fmin(count, np.nan_to_num(weighted**2 / (products**2).sum(axis=(0, 1)))), count)
        influence += np.where(matters, sign * (products / weighted - weights / total), 0)
    batches = np.array_split(influence, min(_BATCHES, influence.shape[1]), axis=1)
    error = np.sqrt(sum((batch.sum(axis=1) ** 2).sum(axis=0) for batch in batches))
    return pd.DataFrame({"change": change, "error": error, "count": count})
