"""What the Langevin step's gradients show about its chains, its curvature and its step size."""

import math

import numpy as np

from .curvature import Curvature
from .kernel import StepInfo
from .metric import Metric
from .rules import Window
from .settings import LangevinSettings

# So many directions are judged, and the chains' autocorrelation is measured along so many.
_JUDGED = 3
_MEASURED = 16
_POWER_ROUNDS = 8


def leading_directions(curvature: Curvature, is_used: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The leading principal components of some statistics. Slow collective changes show in them first."""
    scale = (is_used / np.sqrt(curvature.diagonal + 1e-12))[:, None]
    vectors = rng.standard_normal((curvature.size, min(count, is_used.sum())))
    for _ in range(_POWER_ROUNDS if vectors.size else 0):
        vectors = np.linalg.qr(scale * curvature.times(scale * vectors))[0]
    vectors = scale * vectors
    return (vectors @ np.linalg.eigh(vectors.T @ curvature.times(vectors))[1]).T[::-1] if vectors.size else vectors.T


class GradientMonitor:
    """Running statistics of the gradient and of a copy of its noise, along a few directions and in each coefficient."""

    def __init__(
        self, metric: Metric, is_selected: np.ndarray, settings: LangevinSettings, rng: np.random.Generator
    ) -> None:
        self._metric = metric
        self._settings = settings
        noise = metric.noise
        curvature = noise.curvature
        is_used = curvature.is_informed if curvature.is_informed.any() else curvature.diagonal > 0
        leading = leading_directions(curvature, is_used, _MEASURED, rng)
        # A coefficient that is selected has no score, so the dispersion is judged on the others.
        continuous = (
            leading_directions(curvature, is_used & ~is_selected, _JUDGED, rng) if is_selected.any() else leading
        )
        self._n_continuous = min(len(continuous), _JUDGED)
        self._leading = slice(self._n_continuous * int(is_selected.any()), None)
        self._directions = np.vstack([continuous[: self._leading.start], leading])
        self._single = self._directions.astype(np.float32)
        self._judged = slice(self._leading.start + _JUDGED)
        along = noise.along(self._directions)
        self._expected = np.append(along.noise, noise.diagonal) + 1e-30
        self._floor = noise.share * self._directions**2 @ curvature.padding
        self._noise_shares = (along.noise / (along.fisher + 1e-30))[: self._n_continuous]
        self.restart()

    def restart(self) -> None:
        self._last, self._squares, self._products = np.zeros((3, len(self._expected)))
        self._gradient_sums, self._gradient_squares = np.zeros((2, self._n_continuous))
        self._totals = np.zeros(self._directions.shape[1])
        self._cross_products = np.zeros((self._n_continuous, len(self._totals)))
        self._fourth_powers = np.zeros(len(self._directions))
        self._count = 0
        self._n_tamed = 0
        self._most_tamed: StepInfo | None = None

    def add(self, info: StepInfo) -> None:
        gradient, noise = info.gradient, info.noise
        self._n_tamed += info.taming > 1
        if self._most_tamed is None or info.taming > self._most_tamed.taming:
            self._most_tamed = info
        values = np.concatenate([self._single @ noise.astype(np.float32), noise])
        self._products += values * self._last
        self._squares += values**2
        self._fourth_powers += values[: len(self._directions)] ** 4
        self._last = values
        along = self._directions[: self._n_continuous] @ gradient
        self._gradient_sums += along
        self._gradient_squares += along**2
        self._totals += gradient
        self._cross_products += np.outer(along, gradient)
        self._count += 1

    def summary(self, number: int) -> Window:
        low, high = map(self.autocorrelation, self._settings.autocorrelation_margins)
        findings = self._has_moved(), (low, high), self.dispersion(), self.tamed, self._variation()
        return Window(number, self._count, *findings)

    @property
    def tamed(self) -> float:
        """The share of gradients that were shortened."""
        return self._n_tamed / max(self._count, 1)

    def mean_gradient(self) -> np.ndarray:
        """In the working basis."""
        return self._metric.curvature.working_gradient(self._totals / self._count)

    def most_tamed(self) -> np.ndarray:
        """The gradient that was shortened most, as a column of the curvature's square root."""
        assert self._most_tamed is not None
        metric, surplus = self._metric, self._most_tamed.surplus
        column = metric.curvature.original_gradient(surplus) * math.sqrt(metric.step_size)
        return column[:, None] / np.linalg.norm(metric.in_sds(surplus))

    @property
    def _variances(self) -> np.ndarray:
        """Of the noise, along the directions."""
        return self._squares[: len(self._directions)] / max(self._count, 1)

    def _has_moved(self) -> bool:
        """Whether the curvature along some direction is far from the assumed one."""
        ratios = (self._variances + self._floor + 1e-30) / self._expected[: len(self._directions)]
        return bool(np.abs(np.log(ratios[self._judged])).max(initial=0) > math.log(self._settings.moved_curvature))

    def _variation(self) -> float:
        """The curvature's squared coefficient of variation across the posterior, less two standard errors.

        The noise's variance is proportional to the curvature, so its kurtosis is 3 (1 + that). This is the median over
        the directions. Unlike the dispersion, it does not wait for the draws to go wrong.
        """
        ratios = (self._fourth_powers / self._count / (3 * self._variances**2 + 1e-60))[self._leading]
        if not len(ratios):
            return 0.0
        return float(np.quantile(ratios, 0.5, method="lower") - 1 - 4 / math.sqrt(self._count * len(ratios)))

    def curvature(self) -> float:
        """The noise's variance over the assumed one, and so the curvature's: the highest, unless one is far too low."""
        count = max(self._count, 1)
        margin = 1 + (3 + math.log(len(self._expected))) / math.sqrt(count)
        ratios = (self._variances * margin + self._floor) / self._expected[: len(self._directions)]
        lowest = ratios[self._judged].min(initial=1)
        if lowest < self._settings.far_too_flat:
            return float(lowest)
        return float(max((self._squares / count / self._expected).max() / margin, lowest))

    def dispersion(self) -> float:
        """The true gradient's variance over the Fisher information: the highest, less two standard errors.

        Under the posterior the score's variance is the mean curvature, so with a log-concave prior this is at most 1.
        It is about the factor by which the draws' variance is too large along that direction.
        """
        return float(self._dispersions.max(initial=0))

    def most_dispersed(self) -> np.ndarray:
        """The gradient's covariance with itself along the most dispersed direction, as a column of its square root."""
        worst = self._dispersions.argmax()
        mean = self._gradient_sums[worst] / self._count
        covariance = (self._cross_products[worst] - mean * self._totals) / self._count
        return covariance[:, None] / math.sqrt(self._gradient_squares[worst] / self._count - mean**2)

    @property
    def _dispersions(self) -> np.ndarray:
        count = max(self._count, 1)
        share = self._noise_shares
        of_noise = self._variances[: self._n_continuous]
        of_gradient = self._gradient_squares / count - (self._gradient_sums / count) ** 2
        ratios = share * (of_gradient - of_noise) / (of_noise + self._floor[: self._n_continuous] + 1e-30)
        error = np.sqrt((2 / self._metric.step_size + 2 + 4 * share * (1 + share)) / count)
        return ratios / (1 + 2 * error)

    @property
    def _correlations(self) -> np.ndarray:
        count = max(self._count, 2)
        return self._products / np.maximum(self._squares, 1e-300) * count / (count - 1)

    def slow_directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Those along which the chains clearly lag, and their lag-1 autocorrelation."""
        correlations = self._correlations[: len(self._directions)][self._leading]
        by_chance = self._settings.autocorrelation_margins[0] / math.sqrt(max(self._count, 1))
        is_slow = correlations > max(self._settings.notable_autocorrelation, by_chance)
        corrected = np.minimum(correlations[is_slow], self._settings.most_corrected_autocorrelation)
        return self._directions[self._leading][is_slow], corrected

    def autocorrelation(self, margin: float) -> float:
        """The noise's highest lag-1 autocorrelation, less `margin` standard errors."""
        n_directions, size = self._directions.shape
        count = max(self._count, 2)
        along, each = np.split(self._correlations, [n_directions])
        lower = [r - margin * math.sqrt(max(1 - r**2, 0) / count) for r in (*along[self._judged], each.mean())]
        # Among many coefficients, some are high by chance, above all those of rare events.
        lower.append(each.max() - (1 + margin + math.sqrt(2 * math.log(size))) / math.sqrt(count))
        return float(np.clip(max(lower), 0, 1))

    def surprise(self, noise: np.ndarray) -> float:
        """How many of the usual standard deviations this noise measures along the directions."""
        sizes = np.abs(self._directions @ noise) / np.maximum(np.sqrt(self._variances), 1e-9)
        return float(sizes[self._judged].max(initial=0))
