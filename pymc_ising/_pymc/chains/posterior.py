"""A model's discrete states at each draw of a result: the chains that are summed out, and those that were sampled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import some_of
from ..._compat import InferenceData
from ..._kernels.forward_backward import IMPOSSIBLE, Trellis
from ..._markov.paths import Filtered, filter_forward, state_probabilities
from ..._markov.process import ChainArrays, build_trellis
from ..._results.reading import Result
from ..compiled import free_parents_of_any, in_terms_of, plain_function
from ..fitted import in_model_order
from .density import chain_arrays
from .variable import ChainSpec, chain_of

Draw = Mapping[str, np.ndarray]


class Draws:
    """A result's draws in the model's order of labels, numbered through the chains."""

    def __init__(self, idata: InferenceData, model: pm.Model) -> None:
        self.model = model
        self.whole: xr.Dataset = Result(idata).posterior
        self.posterior = in_model_order(self.whole, model)
        self.shape = self.posterior.sizes["chain"], self.posterior.sizes["draw"]
        self.count = self.shape[0] * self.shape[1]
        names = [rv.name for rv in model.free_RVs if rv.name in self.posterior]
        self.free = {
            name: self.posterior[name].values.reshape(self.count, *self.posterior[name].shape[2:]) for name in names
        }

    def __getitem__(self, number: int) -> Draw:
        return {name: values[number] for name, values in self.free.items()}

    def require(self, names: Sequence[str]) -> None:
        if absent := [name for name in names if name not in self.free]:
            raise ValueError(
                f"The result has no draws of {some_of(absent)} with the model's labels. Pass the model that was "
                "sampled, and keep all of their draws."
            )

    def spread(self, most: int) -> np.ndarray:
        """As (chain, draw), the numbers of evenly spaced draws."""
        picks = np.linspace(0, self.shape[1] - 1, min(self.shape[1], max(most // self.shape[0], 1))).round().astype(int)
        return np.arange(self.shape[0])[:, None] * self.shape[1] + picks


class DrawFunction:
    """Graphs of a model's variables, as a function of one draw."""

    def __init__(self, graphs: Sequence[TensorVariable], draws: Draws) -> None:
        parents = free_parents_of_any(graphs, draws.model)
        self._sources = [rv for rv in draws.model.free_RVs if rv in parents]
        self.names = [rv.name for rv in self._sources]
        draws.require(self.names)
        self._function = plain_function(*in_terms_of(self._sources, list(graphs), draws.model))

    def __call__(self, draw: Draw) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return self._function(*(np.asarray(draw[rv.name], rv.dtype) for rv in self._sources))


class SummedChain:
    """An observed variable whose states, or those in its gaps, the likelihood sums out."""

    def __init__(self, rv: TensorVariable, draws: Draws, to_the_end: bool) -> None:
        chain: Any = chain_of(rv)
        self.name = rv.name
        self.chain: ChainSpec = chain
        self.n_states = chain.n_states
        value = draws.model.rvs_to_values[rv]
        arrays, steps = chain_arrays(chain, value, to_the_end)
        self.function = DrawFunction(arrays, draws)
        self.cells, self.values, self.times = DrawFunction([steps.cells, value, chain.parameters.times], draws)(
            draws[0]
        )
        self.shape = self.values.shape[: self.values.ndim - chain.event_ndim]

    def filtered(self, draw: Draw) -> tuple[Trellis, Filtered]:
        trellis = build_trellis(self.chain.form, ChainArrays(*self.function(draw)))
        filtered = filter_forward(trellis)
        if (filtered.forms == IMPOSSIBLE).any():
            raise ValueError(
                f"Sequence {np.argmax(filtered.forms == IMPOSSIBLE)} of {self.name!r} is impossible under a draw of "
                "the posterior. Pass the model that was sampled, with data that it allows."
            )
        return trellis, filtered

    def memberships(self, draw: Draw) -> np.ndarray:
        """As (steps, states)."""
        return state_probabilities(*self.filtered(draw))


def choose_variable(candidates: Sequence[TensorVariable], var_name: str | None, kind: str) -> TensorVariable:
    names = [rv.name for rv in candidates]
    if not names:
        raise ValueError(f"The model has no {kind}.")
    if var_name not in names and (var_name is not None or len(names) > 1):
        raise ValueError(f"Set `var_name` to one of {some_of(names)}.")
    return candidates[0 if var_name is None else names.index(var_name)]
