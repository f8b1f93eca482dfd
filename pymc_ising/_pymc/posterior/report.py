"""What `sample` checks after a run, and what it writes into the result."""

import logging
import math
from typing import Any

import numpy as np
import pymc as pm
from pymc.stats.convergence import log_warnings, warn_treedepth

from ..._compat import InferenceData
from ..._diagnose import diagnose
from ..._mcmc.langevin.settings import LangevinSettings
from ..._results.description import description_of

logger = logging.getLogger("pymc.ising")

_TRUSTED_DRIFT = 0.1
_TRUSTED_MEMORY = 0.6
_TRUSTED_DISAGREEMENT = 8.0
_TRUSTED_CURVATURE = 3.0
_TRUSTED_DISPERSION = 1.4
_TRUSTED_TAMING = 0.02


class MixingWarning(UserWarning):
    """The auxiliary chains, which replace the exact log Z, mix too slowly for the posterior to be trusted."""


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
        or stats["langevin_curvature"][:, -1].min() < LangevinSettings.far_too_flat
        or stats["langevin_dispersion"][:, -1].max() > _TRUSTED_DISPERSION
        or stats["langevin_tamed"][:, -1].max() > _TRUSTED_TAMING
    ):
        return (
            "The langevin step cannot be trusted here: the likelihood's curvature changes too much across "
            "the posterior, as it does with few rows and wide priors. Use tighter priors, raise `tune`, or pass a "
            f'"step_size" below {stats["langevin_step_size"].min():.2g} in `langevin`.'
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


def log_convergence(idata: InferenceData, model: pm.Model) -> None:
    """`diagnose` in place of PyMC's checks, so that both use one rule. Most deterministics are left out."""
    log_warnings(warn_treedepth(idata))
    posterior = idata["posterior"]
    names = dict.fromkeys([*(rv.name for rv in model.free_RVs), *description_of(posterior).variables])
    if kept := [name for name in names if name in posterior and posterior[name].size]:
        for problem in diagnose(idata, var_names=kept).problems:
            logger.warning(problem)
