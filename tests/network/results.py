"""Results with known draws, in the layout that `sample` gives."""

import numpy as np
import xarray as xr

from pymc_ising._compat import inference_data


def selected(graph, means, inclusion, groups=None):
    """400 draws, in exactly the given share of which each edge is included."""
    rng = np.random.default_rng(0)
    means = np.asarray(means, float)
    is_included = rng.permutation(np.arange(400) + 0.5).reshape(2, 200, *[1] * means.ndim) < 400 * np.asarray(inclusion)
    dims = ("edge",) if groups is None else ("group", "edge")
    coords = {"edge": list(graph.edge_labels)} | ({} if groups is None else {"group": groups})
    draws = is_included * rng.normal(means, 0.02, (2, 200, *means.shape))
    posterior = xr.Dataset({"J": (("chain", "draw", *dims), draws)}, coords)
    prior = xr.Dataset({"J_prior": (dims, np.full(means.shape, 0.5))})
    return inference_data({"posterior": posterior, "constant_data": prior})
