"""Results to diagnose: real runs, and made-up draws whose faults are known."""

import numpy as np
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import inference_data


def torus(side, J, b=0.0):
    return pmi.IsingModel(J, b, graph=pmi.lattice((side, side), periodic=True))


def run(model, draws=1000, **options):
    defaults = {"method": "gibbs", "tune": 300, "cores": 1, "progressbar": False, "random_seed": 1}
    return pmi.simulate(model, draws, **defaults | options)


def opposite_starts(model):
    low = -1 if model.encoding == "spin" else 0
    return np.array([np.full(model.graph.shape, value) for value in (1, low, 1, low)])


def dataset(arrays):
    return xr.Dataset(
        {
            name: (("chain", "draw", *(f"{name}_dim_{k}" for k in range(np.ndim(values) - 2))), values)
            for name, values in arrays.items()
        }
    )


def made_up(stats=None, **posterior):
    groups = {"posterior": dataset(posterior)}
    return inference_data(groups | ({"sample_stats": dataset(stats)} if stats else {}))


def said(report):
    return " ".join(report.problems)
