"""Whether the networks of some groups differ at all."""

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from .._compat import arviz_statistics
from . import layout
from .reading import Result

# Past this, no run of a usual length can measure the Bayes factor.
_LARGEST_FACTOR = 1000.0


def any_difference(result: Result) -> dict[str, float] | None:
    if result.description.no_difference is None:
        return None
    prior_of_none, indicator = result.description.no_difference
    if (by_chain := result.beside(layout.ANY_DIFFERENCE, [])) is not None:
        log_factor = float(by_chain.mean(dtype=float))
        is_bound = False
    elif indicator in result.posterior:
        log_odds, is_bound = _counted_log_odds(result.posterior[indicator].transpose("chain", "draw", ...).values != 0)
        log_factor = log_odds + logit(prior_of_none)
    else:
        return None
    if log_factor > np.log(_LARGEST_FACTOR):
        log_factor, is_bound = np.log(_LARGEST_FACTOR), True
    return {
        "probability": float(expit(log_factor - logit(prior_of_none))),
        "prior": 1 - prior_of_none,
        "bayes_factor": float(f"{np.exp(log_factor):.12g}"),
        "is_lower_bound": is_bound,
    }


def _counted_log_odds(is_included: np.ndarray) -> tuple[float, bool]:
    """From the share of draws without a difference, or else the largest share that they could have missed (95%)."""
    counts = is_included.reshape(*is_included.shape[:2], -1).sum(axis=2)
    if none := float(np.mean(counts == 0)):
        return float(-logit(none)), False
    size = arviz_statistics().ess(xr.Dataset({"count": (("chain", "draw"), counts.astype(float))}))["count"].item()
    return float(-logit(np.fmin(3 / size, 1.0))), True


def describe_difference(evidence: dict[str, float]) -> str:
    factor = float(f"{evidence['bayes_factor']:.2g}")
    return f"Bayes factor that the networks differ at all: {'at least ' * bool(evidence['is_lower_bound'])}{factor:g}"
