"""Where the draws of the exchange and Langevin steps are kept, so that a run needs little more memory than its result.

PyMC's own trace writes down the warm-up, which it then discards, and its result is a copy of the rest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.initial_point import make_initial_point_fns_per_chain

from .._compat import InferenceData, result_group, set_group
from .arithmetic import arithmetic_function
from .compiled import Point


def store_for(model: pm.Model, kwargs: dict[str, Any]) -> "DrawStore | None":
    """For these arguments of `pm.sample`. None leaves it to PyMC to report an unknown name."""
    variables = model.unobserved_value_vars
    if (names := kwargs.get("var_names")) is not None:
        variables = model.replace_rvs_by_values([rv for rv in model.unobserved_RVs if rv.name in names])
        if len(variables) != len(names):
            return None
    function = arithmetic_function(model.value_vars, variables, kwargs.get("compile_kwargs"))
    initvals = kwargs.get("initvals")
    chains = len(initvals) if isinstance(initvals, Sequence) else 1
    start, *_ = make_initial_point_fns_per_chain(model=model, overrides=initvals, jitter_rvs=set(), chains=chains)
    kind = LeanStore if _is_only_read_at_the_end(kwargs) else DrawStore
    return kind(model=model, vars=variables, test_point=start(0), fn=function)


def _is_only_read_at_the_end(kwargs: dict[str, Any]) -> bool:
    is_converted = kwargs.get("return_inferencedata", True)
    return is_converted and kwargs.get("discard_tuned_samples", True) and kwargs.get("callback") is None


class DrawStore(NDArray):
    def setup(self, *arguments: Any, **options: Any) -> None:
        # Each chain has a shallow copy of one trace, and must not share its draws.
        self.samples: dict[str, np.ndarray] = {}
        super().setup(*arguments, **options)


class LeanStore(DrawStore):
    """PyMC gets arrays of no size to copy and label, and `fill` then moves the draws into their place."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # The draws that PyMC has asked for, by variable and chain. All copies and slices share it.
        self._owed: dict[str, dict[int, np.ndarray]] = {}

    def record(self, point: Point, sampler_stats: Any = None, *, in_warmup: bool) -> None:
        if in_warmup:
            # Memory that is never written to is never taken.
            self.draw_idx += 1
        else:
            super().record(point, sampler_stats, in_warmup=in_warmup)

    def _slice(self, idx: slice) -> "LeanStore":
        sliced = super()._slice(idx)
        sliced._owed = self._owed
        return sliced

    def get_values(self, varname: str, burn: int = 0, thin: int = 1) -> np.ndarray:
        values = self._owed.setdefault(varname, {})[self.chain] = super().get_values(varname, burn, thin)
        return np.empty(values.shape, "V0")

    def fill(self, result: InferenceData) -> None:
        if (posterior := result_group(result, "posterior")) is None:
            return
        filled = {}
        for name, by_chain in self._owed.items():
            values = np.empty(posterior[name].shape, self.var_dtypes[name])
            for place, chain in enumerate([*by_chain]):
                values[place] = by_chain.pop(chain)
            filled[name] = posterior[name].copy(deep=False, data=values)
        set_group(result, "posterior", posterior.assign(filled))
