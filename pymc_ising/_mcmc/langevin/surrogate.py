"""The Gaussian that stands in for the likelihood during one Langevin step, and the passes that keep it invariant."""

import numpy as np

from ..._kernels.coordinates import State, gibbs_passes, metropolis_pass
from ..._samplers.core import new_streams
from .curvature import Curvature


class Surrogate:
    """exp(score·δ − δ·A·δ / 2), where δ is the coefficients' change and A the curvature over the step size.

    `score` is in the curvature's working basis. Before a pass, set the Gaussian priors in `prior_precision` and
    `natural`, which is the mean times the precision.
    """

    def __init__(self, curvature: Curvature, step_size: float, score: np.ndarray, coefficients: np.ndarray) -> None:
        self.curvature = curvature
        self.step_size = step_size
        self.coefficients = coefficients.copy()
        self.prior_precision = np.zeros(curvature.size)
        self.natural = np.zeros(curvature.size)
        self.operator = operator = curvature.operator
        of_blocks = np.zeros(len(operator.blocks.member), np.float32)
        of_low_rank = np.zeros(operator.low_rank.shape[1], np.float32)
        self.state = State(
            self.coefficients, score, 1 / step_size, of_blocks, of_low_rank, self.prior_precision, self.natural
        )

    @property
    def widths(self) -> np.ndarray:
        """The standard deviation along each axis."""
        return np.sqrt(self.step_size / self.operator.diagonal)

    def times(self, changes: np.ndarray) -> np.ndarray:
        return self.curvature.times(changes) / self.step_size

    def working_slope(self) -> np.ndarray:
        """The gradient where the moves have left the coefficients."""
        state = self.state
        products = np.bincount(self.operator.blocks.member, state.block_products, self.curvature.size)
        products += self.operator.low_rank @ state.low_rank_products
        return state.score - state.scale * products

    def slope(self) -> np.ndarray:
        """The same in the coefficients' own basis."""
        return self.curvature.original_gradient(self.working_slope())

    def jump(self, coefficients: np.ndarray) -> None:
        self.state.score[:] -= self.curvature.working_gradient(self.times(coefficients - self.coefficients))
        self.coefficients[:] = coefficients

    def gibbs(
        self,
        orders: list[np.ndarray],
        log_odds: np.ndarray,
        rng: np.random.Generator,
        spread: float = 1.0,
        overrelaxation: float = 0.0,
    ) -> np.ndarray:
        """Returns each coefficient's conditional probabilities of not being zero and of being zero, summed.

        There is a pass for each order, and all but the first are overrelaxed. `log_odds` are the prior's against zero.
        A `spread` of 0 puts each coefficient at its conditional mean.
        """
        totals = np.zeros((2, len(log_odds)))
        bounds = np.cumsum([0, *map(len, orders)])
        keys = new_streams(len(orders), rng)
        gibbs_passes(
            self.operator, self.state, np.concatenate(orders), bounds, log_odds, totals, keys, spread, overrelaxation
        )
        return totals

    def metropolis(
        self, indices: np.ndarray, proposals: np.ndarray, thresholds: np.ndarray, log_ratios: np.ndarray
    ) -> np.ndarray:
        """Returns each proposal's whole log ratio. It was accepted if that exceeds its threshold."""
        gains = np.where(np.isnan(log_ratios), -np.inf, log_ratios)
        metropolis_pass(self.operator, self.state, indices, proposals, thresholds, gains)
        return gains

    def saved(self) -> list[np.ndarray]:
        return [array.copy() for array in self._moving]

    def restore(self, saved: list[np.ndarray]) -> None:
        for array, values in zip(self._moving, saved, strict=True):
            array[:] = values

    @property
    def _moving(self) -> tuple[np.ndarray, ...]:
        return self.coefficients, self.state.block_products, self.state.low_rank_products
