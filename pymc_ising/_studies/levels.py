"""From the networks within a person to that of a row given the person's earlier rows, which is the one observed.

Earlier rows give a person's level only roughly. Its error is shared by a row's items, which adds to their couplings,
and it is noise, which flattens every slope. Let K be the precision of a Normal row given the level, and g the weight of
one earlier row in the level's expectation. The error then has g times the row's own covariance, so given the past the
precision is K / (1 + g), and one earlier row has the slope g K / (1 + g). That slope is just what the precision lost:
the slopes of the usual levels measure what must be taken off the couplings, and their uncertainty passes to `J`.

This is an approximation. It is linear, and its weights come from a working model: Normal items that share one
autoregression and one variance of levels, and whose sequences start in equilibrium.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from .._base.builders import complete
from .._base.graph import Graph
from .._results.description import LevelCorrection, RegressorDescription
from .._results.layout import EFFECTS, LAGGED, LEVELS
from .history import History


class RowNetwork(NamedTuple):
    """That of a row given its regressors, in NumPy or PyTensor. The slopes are by block."""

    graph: Graph
    couplings: Any
    slopes: list[Any]


def correction_of(description: RegressorDescription | None) -> LevelCorrection | None:
    return description.waves.correction if description and description.waves else None


def row_network(graph: Graph, J: Any, slopes: dict[str, Any], description: RegressorDescription | None) -> RowNetwork:
    """`J` has the edges last, or is None if there are none. Levels may join items that `graph` does not."""
    if (correction := correction_of(description)) is None:
        return RowNetwork(graph, J, [*slopes.values()])
    lagged = slopes[LAGGED]
    flattened = {LAGGED: correction.of_lagged * lagged + correction.of_reversed * lagged.T}
    if EFFECTS in slopes:
        flattened[EFFECTS] = np.array(correction.of_effects)[:, None] * slopes[EFFECTS]
    joined = complete(graph.labels or graph.n_nodes)
    first, second = joined.edges.T
    added = correction.levels_in_couplings * slopes[LEVELS] + correction.lagged_in_couplings * lagged
    couplings = (added[first, second] + added[second, first]) / 2
    if graph.n_edges:
        couplings = couplings + between(graph, J, first, second)
    return RowNetwork(joined, couplings if joined.n_edges else None, [*(slopes | flattened).values()])


def between(graph: Graph, J: Any, first: np.ndarray, second: np.ndarray) -> Any:
    """The couplings of these pairs of items, and zero where a pair is no edge."""
    numbers = graph._matrix(np.arange(1, graph.n_edges + 1)).toarray()[first, second]
    return J[..., np.maximum(numbers - 1, 0)] * (numbers > 0)


class _Past(NamedTuple):
    """For each pair and column, sums over the person's values up to the earlier row."""

    total: np.ndarray
    n_values: np.ndarray
    # Of the values that start a sequence, and of those that have been followed by another.
    first: np.ndarray
    n_first: np.ndarray
    followed: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, history: History) -> "_Past":
        before = np.full_like(values, np.nan)
        before[history.later] = np.where(np.isnan(values[history.later]), np.nan, values[history.earlier])
        sums = [history.running_totals(each) for each in (values, np.where(np.isnan(before), values, np.nan), before)]
        return cls(*(each[history.earlier] for each in (*sums[0], *sums[1], sums[2][0])))

    def weights(self, carry: float, variance: float) -> np.ndarray:
        """Of one row in the expected level. A sequence's first row holds the level (1 + carry) / (1 - carry) times."""
        return variance / (1 + variance * (self.n_values + self.n_first * 2 * carry / (1 - carry)))


def estimate_correction(
    residuals: np.ndarray, covariates: np.ndarray, history: History, prior_rows: float
) -> LevelCorrection:
    """From every row's centred covariates, and what those leave of its standard scores. NaN where unknown."""
    past, last = _Past.of(residuals, history), residuals[history.earlier]

    def errors(parameters: np.ndarray) -> np.ndarray:
        carry, variance = parameters
        level = past.weights(carry, variance) * (past.total + carry * (past.first - past.followed))
        return np.nan_to_num(residuals[history.later] - carry * last - level).ravel()

    carry, variance = least_squares(errors, [0.0, 1.0], bounds=([-1, 0], [1, np.inf])).x
    weights = past.weights(carry, variance)
    # What the working model multiplies by the lagged effects, by their transpose and by the levels' slopes.
    ideal = [last - weights * past.followed, weights * past.first, weights * past.total]
    # The regressors stand in for those, since they give no lagged effects however the levels are distributed.
    used = [last - past.total / np.maximum(past.n_values, 1), past.total / (past.n_values + prior_rows)]
    is_known = np.isfinite(last)
    design, targets = (np.array(each)[:, is_known].T for each in (used, ideal))
    on_departure, on_usual = np.linalg.lstsq(design, targets, rcond=None)[0]
    weight = weights[is_known].mean()
    share = weight / on_usual[2] if on_usual[2] else 0.0
    return LevelCorrection(
        of_effects=(_effect_shares(covariates, history, prior_rows, carry, variance) / (1 + weight)).tolist(),
        of_lagged=on_departure[0] / (1 + weight),
        of_reversed=on_departure[1] / (1 + weight),
        levels_in_couplings=share,
        lagged_in_couplings=-share * on_usual[:2].sum() / (1 + weight),
    )


def _effect_shares(
    covariates: np.ndarray, history: History, prior_rows: float, carry: float, variance: float
) -> np.ndarray:
    """For each covariate, what the working model multiplies by its effects, regressed on its regressor."""
    past, present = _Past.of(covariates, history), covariates[history.later]
    ideal = present - past.weights(carry, variance) * (past.total + past.first * 2 * carry / (1 - carry))
    used = present - past.total / (past.n_values + prior_rows)
    return (ideal * used).sum(axis=0) / (used**2).sum(axis=0)
