"""What the noise of the Langevin step's gradient shows about its chains and its curvature."""

import math

import numpy as np

from .geometry import Factor

# At this share of the assumed curvature, the step crawls.
FAR_TOO_FLAT = 0.1

_DIRECTIONS = 3
_POWER_ROUNDS = 12
# Against the precision, a gradient's usual size is under 1 in each coefficient, and in root mean square.
_LARGEST_ENTRY = 4.0
_LARGEST_MEAN = 1.0


def leading_eigenvectors(information: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The leading principal components of the statistics. Slow collective changes show in them first."""
    scale = 1 / np.sqrt(np.diag(information) + 1e-12)[:, None]
    vectors = rng.standard_normal((len(information), min(_DIRECTIONS, len(information))))
    for _ in range(_POWER_ROUNDS):
        vectors = np.linalg.qr(scale * (information @ (scale * vectors).astype(np.float32)))[0]
    return (scale * vectors).T


class Noise:
    """Running statistics of the gradient's noise, along the leading eigenvectors and in each coefficient."""

    def __init__(self, covariance: np.ndarray, floor: np.ndarray, rng: np.random.Generator) -> None:
        """`covariance` is what the step takes the noise's to be, of which `floor` is only padding."""
        self._directions = leading_eigenvectors(covariance, rng)
        self._expected = np.append(self.along_directions(covariance), np.diag(covariance)) + 1e-30
        self._floor = self.along_directions(floor)
        self.restart()

    def restart(self) -> None:
        self._last, self._squares, self._products = np.zeros((3, len(self._expected)))
        self._count = 0

    def along_directions(self, matrix: np.ndarray) -> np.ndarray:
        return ((self._directions.astype(np.float32) @ matrix) * self._directions).sum(axis=1)

    def curvature(self) -> float:
        """The noise's variance over the assumed one, and so the curvature's: the highest, unless one is far too low."""
        count = max(self._count, 1)
        n_directions = len(self._directions)
        margin = 1 + (3 + math.log(len(self._expected))) / math.sqrt(count)
        variances = self._squares / count
        lowest = ((variances[:n_directions] * margin + self._floor) / self._expected[:n_directions]).min()
        if lowest < FAR_TOO_FLAT:
            return float(lowest)
        return float(max((variances / self._expected).max() / margin, min(lowest, 1.0)))

    def _project(self, noise: np.ndarray) -> np.ndarray:
        return np.concatenate([self._directions @ noise, noise])

    def add(self, noise: np.ndarray) -> None:
        values = self._project(noise)
        self._products += values * self._last
        self._squares += values**2
        self._last = values
        self._count = self._count + 1

    def autocorrelation(self, margin: float) -> float:
        """The highest lag-1 autocorrelation, less `margin` standard errors."""
        (n_directions, size) = self._directions.shape
        count = max(self._count, 2)
        correlations = self._products / np.maximum(self._squares, 1e-300) * count / (count - 1)
        along, each = np.split(correlations, [n_directions])
        lower = [r - margin * math.sqrt(max(1 - r**2, 0) / count) for r in (*along, each.mean())]
        # Among many coefficients, some are high by chance, above all those of rare events.
        lower.append(each.max() - (1 + margin + math.sqrt(2 * math.log(size))) / math.sqrt(count))
        return float(np.clip(max(lower), 0, 1))

    def surprise(self, noise: np.ndarray) -> float:
        """How many of the usual standard deviations this noise measures along the directions."""
        n_directions = len(self._directions)
        usual = np.sqrt(self._squares[:n_directions] / max(self._count, 1))
        return float(np.max(np.abs(self._directions @ noise) / np.maximum(usual, 1e-9)))


class Tamer:
    """Shortens a gradient that lies far outside its usual range.

    With sparse data, log Z is flat up to a wall where some unseen state takes over. The gradient there would
    throw the parameters against the opposite wall, and on from there.
    """

    def __init__(self) -> None:
        self._usual: np.ndarray | None = None
        self.restart()

    def restart(self) -> None:
        self._calls = self._tamed = 0

    @property
    def share(self) -> float:
        return self._tamed / max(self._calls, 1)

    def __call__(self, gradient: np.ndarray, precision: Factor) -> np.ndarray:
        # A prior at odds with the data keeps the usual gradient away from zero.
        usual = gradient if self._usual is None else self._usual
        surplus = gradient - usual
        length = np.linalg.norm(precision.solve(surplus)) / (_LARGEST_MEAN * math.sqrt(len(surplus)) + _LARGEST_ENTRY)
        excess = max(1.0, length, np.abs(surplus / np.sqrt(precision.diagonal)).max() / _LARGEST_ENTRY)
        self._calls = self._calls + 1
        self._tamed = self._tamed + (excess > 1)
        self._usual = usual + 0.03 * surplus / excess
        return usual + surplus / excess
