"""What `sample` checks after a run, and what it writes into the result."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm

from .mixing import FAR_TOO_FLAT
from .terms import Term

logger = logging.getLogger("pymc.ising")

# Convergence is checked on at most this many numbers, so that the checks stay quick.
CHECKED_NUMBERS = 1500

_TRUSTED_DRIFT = 0.1
_TRUSTED_MEMORY, _TRUSTED_DISAGREEMENT, _TRUSTED_CURVATURE, _TRUSTED_TAMING = 0.4, 8.0, 3.0, 0.25


class MixingWarning(UserWarning):
    """The chains that stand in for log Z mix too slowly for the posterior to be trusted."""


def doubt(method: str, stats: dict[str, np.ndarray]) -> str | None:
    """A reason not to trust a run, from its sampler statistics as (chains, draws)."""
    sign = _exchange_sign(stats) if method == "exchange" else _langevin_sign(stats)
    if sign:
        return (
            f"The {method} step's inner chains mix too slowly to be trusted: with "
            f"{stats[f'{method}_sweeps'].max()} sweeps, {sign}. The posterior may be too wide or off centre. "
            f'Pass a higher number in {method}={{"sweeps": ...}}, or use method="exact" if the model is '
            "small."
        )
    if method == "langevin" and (
        stats["langevin_curvature"][:, -1].max() > _TRUSTED_CURVATURE
        or stats["langevin_curvature"][:, -1].min() < FAR_TOO_FLAT
        or stats["langevin_tamed"][:, -1].max() > _TRUSTED_TAMING
    ):
        return (
            "The langevin step cannot be trusted here: the likelihood's curvature changes too much across "
            'the posterior. Use tighter priors, raise `tune`, or pass langevin={"step_size": 0.05}.'
        )
    return None


def _exchange_sign(stats: dict[str, np.ndarray]) -> str | None:
    drift = stats["exchange_drift"]
    if abs(drift.mean()) > max(_TRUSTED_DRIFT, 4 * drift.std() / math.sqrt(drift.size)):
        return "the acceptance ratio still changes when they are doubled"
    return None if stats["exchange_settled"].all() else "a pilot run had not settled"


def _langevin_sign(stats: dict[str, np.ndarray]) -> str | None:
    if (memory := stats["langevin_autocorrelation"][:, -1].max()) > _TRUSTED_MEMORY:
        return f"their autocorrelation from step to step is {memory:.2f}"
    if (stats["langevin_disagreement"] > _TRUSTED_DISAGREEMENT).mean() > 0.3:
        return "chains started all high and all low stay apart, so the weight of some mode was not measured"
    return None


def settings(method: str, stats: dict[str, np.ndarray]) -> dict[str, Any]:
    """The attributes that say how long the inner chains ran. 0 sweeps means exact draws."""
    name = f"{method}_sweeps"
    return {"ising_sweeps": int(stats[name].max())} if name in stats else {}


def check_convergence(idata: Any, model: pm.Model, terms: Sequence[Term]) -> None:
    """PyMC's checks, on each field's mean value in place of its sites, and on a sample of any large variable."""
    import arviz as az
    from pymc.stats.convergence import log_warnings, warn_divergences, warn_treedepth

    log_warnings(warn_divergences(idata) + warn_treedepth(idata))
    posterior, fields = idata["posterior"], {term.rv.name for term in terms}
    names = [rv.name for rv in model.free_RVs if rv.name in posterior]
    n_chains, n_draws = posterior.sizes["chain"], posterior.sizes["draw"]
    if n_chains < 2 or n_draws < 100:
        logger.info("Convergence can be checked only with at least 2 chains of 100 draws.")
        return
    high_rhat, low_ess = [], []
    for name in names:
        draws = posterior[name].values.reshape(n_chains, n_draws, -1)
        if name in fields:
            draws = draws.mean(axis=2, keepdims=True)
        chosen = draws[..., :: math.ceil(draws.shape[2] * len(names) / CHECKED_NUMBERS) or 1].transpose(2, 0, 1)
        moving = [series for series in chosen.astype(float) if np.ptp(series) > 0 or name not in fields]
        if any(not az.rhat(series) <= 1.01 for series in moving):
            high_rhat.append(name)
        if any(az.ess(series) < 100 * n_chains for series in moving):
            low_ess.append(name)
    if high_rhat:
        logger.info(f"The rhat statistic is larger than 1.01 for some values of {', '.join(high_rhat)}.")
    if low_ess:
        logger.warning(
            "The effective sample size per chain is smaller than 100 for some values of "
            f"{', '.join(low_ess)}: take more draws."
        )
