"""Missing regressors, replaced by their linear regression on the rest of their row.

What that leaves out is uncorrelated with every regressor, so to first order no slope is biased, as one would be by a
zero or by the column's mean. The method is known as regression calibration.
"""

import numpy as np

from .._base.arrays import members_by

_MOST_ROUNDS = 200
# EM stops once no mean or correlation moves by more than this, in standard deviations.
_TOLERANCE = 1e-4
_ENTRIES_AT_ONCE = 2**22


def estimate_moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' means and covariance, by EM for Normal rows. Every column needs a known value."""
    origins = np.nanmean(table, axis=0)
    units = _units(np.nanstd(table, axis=0))
    scaled = (table - origins) / units
    means, covariance = np.zeros(len(units)), np.diag(np.nanvar(scaled, axis=0))
    for _ in range(_MOST_ROUNDS):
        filled, unexplained = _expect(scaled, means, covariance)
        last = np.append(means, covariance)
        means = filled.mean(axis=0)
        products = (filled - means).T @ (filled - means) + unexplained
        # As many imagined rows of independent columns as there are columns keep a small table from overfitting.
        covariance = (products + len(units) * np.diag(np.diag(products)) / len(table)) / (len(table) + len(units))
        if np.abs(np.append(means, covariance) - last).max() < _TOLERANCE:
            break
    return origins + units * means, covariance * np.outer(units, units)


def fill_gaps(table: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return _expect(table, means, covariance)[0]


def _units(sds: np.ndarray) -> np.ndarray:
    return np.where(sds > 0, sds, 1.0)


def _expect(table: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The filled table, and the sum of the covariances that its gaps keep."""
    is_gap = np.isnan(table)
    sds = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(_units(sds), _units(sds))
    np.fill_diagonal(correlation, 1)
    precision = np.linalg.inv(correlation)
    standard = np.where(is_gap, 0, (table - means) / _units(sds))
    pulls = standard @ precision
    unexplained = np.zeros_like(precision)
    counts = is_gap.sum(axis=1)
    for members in (own for own in members_by(counts) if counts[own[0]]):
        for rows in np.array_split(members, 1 + len(members) * counts[members[0]] ** 2 // _ENTRIES_AT_ONCE):
            gaps = np.nonzero(is_gap[rows])[1].reshape(len(rows), -1)
            among = gaps[:, :, None], gaps[:, None]
            spreads = np.linalg.inv(precision[among])
            standard[rows[:, None], gaps] = -np.einsum("rab,rb->ra", spreads, pulls[rows[:, None], gaps])
            np.add.at(unexplained, among, spreads)
    return np.where(is_gap, means + sds * standard, table), unexplained * np.outer(sds, sds)
