"""Every difference between PyMC 5 and 6, and between ArviZ 0.x and 1.x."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

import xarray as xr

ARVIZ_1 = int(version("arviz").split(".")[0]) >= 1

# The kind of object that `pymc.sample` returns.
if ARVIZ_1:
    from xarray import DataTree as InferenceData
else:
    from arviz import InferenceData  # type: ignore[no-redef]


def inference_data(groups: dict[str, xr.Dataset]) -> InferenceData:
    return InferenceData.from_dict(groups) if ARVIZ_1 else InferenceData(**groups)


def result_group(result: Any, name: str) -> xr.Dataset | None:
    """A group of what `pymc.sample` returns, or None if it has no such group or is no such result."""
    if isinstance(result, xr.DataTree):
        return result[name].to_dataset() if name in result.children else None
    group = None if isinstance(result, xr.Dataset) else getattr(result, name, None)
    return group if isinstance(group, xr.Dataset) else None


def arviz_statistics() -> Any:
    """The module with `rhat`, `ess` and `mcse`. On ArviZ 1 it loads much faster than the whole of ArviZ."""
    return import_module("arviz_stats" if ARVIZ_1 else "arviz")
