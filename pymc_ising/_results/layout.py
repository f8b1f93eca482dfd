"""The names of what `sample` records beside the draws. `description.py` has what the posterior says of itself."""

import numpy as np

# In `sample_stats`: each chain's estimate of the log Bayes factor that groups differ at all.
ANY_DIFFERENCE = "any_difference_log_bayes_factor"
# The slopes of `network_model`: of the covariates, of the wave before, and of the person's usual levels.
EFFECTS = "effects"
LAGGED = "lagged"
LEVELS = "level_effects"
_LEAST_PROBABILITY = 1e-300


def log_odds_name(indicator: str) -> str:
    """In `sample_stats`: for each draw, the log odds of the mean conditional probability of inclusion."""
    return f"{indicator}_log_odds"


def log_prior_names(indicator: str) -> tuple[str, str]:
    """In `sample_stats`, where they vary: the log prior probabilities of inclusion and of exclusion in each draw."""
    return f"{indicator}_log_prior_in", f"{indicator}_log_prior_out"


def log_weight_name(indicator: str) -> str:
    """In `sample_stats`, where those two do not give it: minus the log prior probability of a draw's state."""
    return f"{indicator}_log_weight"


def scale_name(slab: str) -> str:
    """In `sample_stats`, where it is learnt: the slab's scale in each draw, relative to that in the description."""
    return f"{slab}_relative_scale"


def scores_name(variable: str) -> str:
    """In `constant_data`, from `network_model`: the table of scores, with -1 where missing."""
    return f"{variable}_scores"


def regressors_name(variable: str) -> str:
    """Beside the scores: what multiplies the slopes in each row."""
    return f"{variable}_regressors"


def groups_name(variable: str) -> str:
    """Beside the scores: the number of each row's group."""
    return f"{variable}_groups"


def floored(probabilities: np.ndarray) -> np.ndarray:
    return np.maximum(probabilities, _LEAST_PROBABILITY)


def log_statistics(indicator: str, totals: np.ndarray | None, priors: np.ndarray | None) -> dict[str, np.ndarray]:
    """Entries in `sample_stats`, from probabilities of inclusion and of exclusion: summed, and under the prior."""
    found = {} if totals is None else {log_odds_name(indicator): np.subtract(*np.log(floored(totals)))}
    return (
        found if priors is None else found | dict(zip(log_prior_names(indicator), np.log(floored(priors)), strict=True))
    )
