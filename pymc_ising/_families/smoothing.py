"""Rao-Blackwellised statistics, which have the means of the plain ones and far less noise.

An edge's statistic is a sum of products of features at its ends. With each feature less a fixed centre, either end may
be replaced by its mean given all other sites. For independent sites that leaves no noise at all.
"""

from typing import NamedTuple

import numpy as np


class ConditionalMeans(NamedTuple):
    """Of some states, in single precision, with the states on the last axis."""

    edges: np.ndarray
    features: np.ndarray  # (sites, features, states)
    means: np.ndarray  # of each feature, given the other sites
    by_field: np.ndarray  # (fields, states): the same for what multiplies each field

    def columns(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What stands for each coupling's and each field's statistic. `centres` are (sites, features, 1)."""
        first, second = self.edges.T
        smooth = self.means - centres
        across = (self.features + centres) / 2
        products = smooth[first] * across[second] + smooth[second] * across[first]
        return (products + centres[first] * centres[second]).sum(axis=1), self.by_field

    def totals(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums of the columns."""
        n_sites, _, n_states = self.means.shape
        by_field = self.by_field.sum(axis=1, dtype=float)
        if n_sites**2 > 100 * len(self.edges):
            return self.columns(centres)[0].sum(axis=1, dtype=float), by_field
        first, second = self.edges.T
        smooth = self.means - centres
        products = (smooth.reshape(n_sites, -1) @ (self.features - centres).reshape(n_sites, -1).T).astype(float) / 2
        products += (smooth.sum(axis=2, dtype=float) + n_states / 2 * centres[..., 0].astype(float)) @ centres[..., 0].T
        return products[first, second] + products[second, first], by_field
