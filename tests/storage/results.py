"""A result with a variable of every type, and attributes that readers of netCDF act on."""

import numpy as np
import pandas as pd
import xarray as xr

from pymc_ising._compat import inference_data

CF_ATTRS = [
    {"units": "days since 2000-01-01"},
    {"scale_factor": 2.0, "add_offset": 1},
    {"_FillValue": 1, "_Unsigned": "true"},
    {"coordinates": "polar"},
]
MORE_ATTRS = [
    {"units": "seconds", "dtype": "bool", "missing_value": 1},
    {"units": "days since lunch", "calendar": "proleptic_gregorian", "bounds": "real", "coordinates": "count"},
    {"NAME": "a", "seed": 2**100, "text": "a\0b"},
]


def every_type(attrs_of_numbers, attrs_of_others):
    dims = ("chain", "draw", "day")
    odd_nan = np.array(0x7FF8000000000123).view(float)
    numbers = {
        "real": np.array([1.0, -0.0, odd_nan]),
        "single": np.array([1.0, np.inf, 0.1], np.float32),
        "count": np.array([1, -1, 2**62 + 1]),
        "spin": np.array([1, -1, 1], np.int8),
    }
    variables = {name: (dims, values[None, None], attrs_of_numbers) for name, values in numbers.items()}
    variables["on"] = (dims, [[[True, False, True]]], attrs_of_others)
    coords = {
        "day": ("day", pd.date_range("2020-01-01 08:00", periods=3, unit="us"), attrs_of_others),
        "lag": ("day", np.array([1, "NaT", 3], "m8[ms]"), attrs_of_others),
        "item": ("day", ["sad", "müde", ""], attrs_of_others),
        "flag": ("other", [True, False]),
    }
    return inference_data({"posterior": xr.Dataset(variables, coords, attrs_of_others)})
