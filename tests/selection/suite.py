"""Hard posteriors that are small enough for the exact log Z, and how far some draws are from each.

The exact score has mean 0 under the true posterior, its covariance with its own parameter is −1, and its variance
is the mean curvature. So no reference run is needed.
"""

from functools import partial
from typing import NamedTuple

import arviz as az
import numpy as np
import pymc as pm

import pymc_ising as pmi
from tests.pymc.posteriors import QUIET


def latent(n_rows, n_items, loading):
    rng = np.random.default_rng(1)
    return rng.normal(size=(n_rows, n_items)) + loading * rng.normal(size=(n_rows, 1))


def binary(n_rows, n_items, share, sd, loading=0.0):
    values, graph = latent(n_rows, n_items, loading), pmi.complete(n_items)
    with pm.Model() as model:
        J, b = pm.Normal("J", 0, sd, shape=graph.n_edges), pm.Normal("b", 0, max(sd, 2), shape=n_items)
        pmi.Ising("x", J, b, graph=graph, encoding="binary", observed=values > np.quantile(values, 1 - share))
    return model


def one_field():
    graph = pmi.lattice((11, 40))
    field = pm.draw(pmi.Ising.dist(0.45, graph=graph), random_seed=1)
    with pm.Model() as model:
        pmi.Ising("x", pm.Normal("J"), pm.Normal("b"), graph=graph, observed=field)
    return model


def covariate():
    dose, graph = np.linspace(-1, 1, 40).repeat(5)[:, None], pmi.complete(6)
    with pm.Model() as model:
        b = pm.Normal("b", 0, 2, shape=6) + dose * pm.Normal("slope", shape=6)
        rows = latent(200, 6, 1.0) + dose > 0.5
        pmi.Ising("x", pm.Normal("J", shape=15), b, graph=graph, encoding="binary", observed=rows)
    return model


def missing_cells():
    rows = np.digitize(latent(200, 6, 0.8), [-1, 0, 1]).astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.15] = np.nan
    return pmi.network_model(rows, select=False)


def groups():
    return pmi.network_model(latent(300, 10, 0.8) > 0.7, groups=np.arange(300) % 5 // 4, select=False)


def selection():
    return pmi.network_model(latent(350, 16, 1.0) > 0.5)


def empty_levels():
    """Nobody chose the lowest two or three of the eleven levels."""
    return pmi.network_model(np.clip(np.round(8 + 1.12 * latent(150, 5, 8 / 7)), 0, 10), levels=range(11))


CASES = {
    "ten rows": partial(binary, 10, 16, 0.3, 4),
    "few rows": partial(binary, 30, 18, 0.1, 2),
    "two modes": partial(binary, 60, 16, 0.5, 1, loading=2),
    "rare items": partial(binary, 300, 16, 0.01, 2),
    "many rows": partial(binary, 5000, 16, 0.03, 2, loading=1.5),
    "many rows of rare items": partial(binary, 2000, 16, 0.003, 2),
    "one field": one_field,
    "covariate": covariate,
    "missing cells": missing_cells,
    "groups": groups,
    "selection": selection,
    "empty levels": empty_levels,
}


class Estimate(NamedTuple):
    value: float
    error: float


class Accuracy(NamedTuple):
    """Widths are the draws' sds over the right ones. A sum is that of all the elements of one variable."""

    # The largest mean score along a sum, in its own sds.
    shift: Estimate
    # On average over the parameters, and along the sum that is furthest off.
    width: Estimate
    width_of_sum: Estimate


def sample(model, draws, **kwargs):
    options = {"chains": 1, "idata_kwargs": {"include_transformed": True}, **QUIET, **kwargs}
    return pmi.sample(draws, model=model, method="langevin", **options)


def accuracy(model, idata, step=1e-4):
    posterior = idata["posterior"]
    free = [rv for rv in model.free_RVs if rv.dtype.startswith("float") and model.rvs_to_transforms[rv] is None]
    gradient = model.compile_dlogp(free)
    series = {value.name: posterior[value.name].values[0].astype(value.dtype) for value in model.value_vars}
    points = [dict(zip(series, values, strict=True)) for values in zip(*series.values(), strict=True)]
    draws = np.hstack([series[rv.name].reshape(len(points), -1) for rv in free])
    owners = np.repeat([rv.name for rv in free], [series[rv.name][0].size for rv in free])
    scores = np.array([gradient(point) for point in points])
    shifts, widths = [], []
    # Adding a constant to all of an item's centred thresholds does not change the likelihood.
    for rv in (rv for rv in free if rv.name != "centred_thresholds"):
        total = scores[:, owners == rv.name].sum(axis=1)
        moved = np.array([gradient({**point, rv.name: point[rv.name] + step}) for point in points])
        curvatures = (total - moved[:, owners == rv.name].sum(axis=1)) / step
        shifts.append(_mean(total / total.std()))
        widths.append(_root(_mean(1 + (total**2 - curvatures) / curvatures.mean())))
    # The threshold of a level that nobody chose only wanders through its prior.
    is_mixed = np.array([az.ess(column[None], method="mean") for column in draws.T]) > len(draws) / 10
    width = _root(_mean(-(scores * (draws - draws.mean(axis=0)))[:, is_mixed].mean(axis=1)))
    return Accuracy(
        max(shifts, key=lambda each: abs(each.value)), width, max(widths, key=lambda each: abs(each.value - 1))
    )


def _mean(series):
    return Estimate(series.mean(), series.std() / np.sqrt(az.ess(series[None], method="mean")))


def _root(square):
    return Estimate(np.sqrt(square.value), square.error / 2 / np.sqrt(square.value))
