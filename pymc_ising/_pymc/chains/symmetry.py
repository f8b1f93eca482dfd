"""Which axes of a model's variables run over its states, found by testing which renamings keep its density."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from ..._symbolic import log_weights
from ..compiled import free_parents_of_any
from ..variables import field_of
from .posterior import Draw, DrawFunction, Draws, SummedChain
from .variable import chain_of

Axes = list[tuple[str, int]]

_MOST_SUBSETS = 2**12
_MOST_PRIOR_SUBSETS = 2**6
# A renaming tilts the posterior by the change in the log prior. With this sd, no mean moves by more of its own sd.
_MOST_TILT = 0.3


class SampledStates:
    """A free variable whose values are states: a field, or a chain that is not observed."""

    def __init__(self, rv: TensorVariable) -> None:
        field, own = field_of(rv), chain_of(rv)
        self.name = rv.name
        self.values = np.array(field.family.space.values if field else range(own.n_states if own else 0))
        self.n_states = len(self.values)

    def memberships(self, draw: Draw) -> np.ndarray:
        """As (sites, states)."""
        return (draw[self.name].reshape(-1, 1) == self.values).astype(float)

    def renamed(self, states: np.ndarray, order: np.ndarray) -> np.ndarray:
        return self.values[np.argsort(order)][np.searchsorted(self.values, states)].astype(states.dtype)


class Symmetry:
    """The renamings of one variable's states that the model allows. `probes` are draws that share one naming."""

    def __init__(self, states: SummedChain | SampledStates, draws: Draws, probes: Sequence[Draw]) -> None:
        model = draws.model
        self._states = states
        self._probes = probes
        rv = model[states.name]
        likelihood = [each for each in model.observed_RVs if each is not rv]
        if rv in model.free_RVs:
            likelihood += [x for x in model.free_RVs if x is rv or rv in free_parents_of_any(x.owner.inputs, model)]
        terms = [_log_density(each, model).sum() for each in likelihood] + [each.sum() for each in model.potentials]
        self._likelihood = DrawFunction(terms, draws)
        self._prior = DrawFunction([_log_density(x, model).sum() for x in model.free_RVs if x not in likelihood], draws)
        self._log_priors = [sum(self._prior(probe)) for probe in probes]
        direct = {*self._likelihood.names, *(states.function.names if isinstance(states, SummedChain) else ())}
        axes = [
            (name, axis)
            for name, values in probes[0].items()
            for axis, length in enumerate(values.shape)
            if length == states.n_states and name != states.name
        ]
        self._direct = [each for each in axes if each[0] in direct]
        self._indirect = [each for each in axes if each[0] not in direct]
        self.axes: Axes | None = None

    def search(self, order: np.ndarray) -> None:
        """Look for axes whose renaming by this order changes nothing, unless they have been found."""
        if self.axes is not None:
            return
        subsets = _subsets(self._direct, _MOST_SUBSETS)
        if (found := next((axes for axes in subsets if self._keeps_likelihood(axes, order)), None)) is not None:
            # The parameters of hierarchical priors show only in the prior.
            whole = (found + axes for axes in _subsets(self._indirect, _MOST_PRIOR_SUBSETS))
            self.axes = min(whole, key=lambda axes: self._tilt(order, axes))

    def allows(self, order: np.ndarray) -> bool:
        if (order == np.arange(len(order))).all():
            return True
        if self.axes is None or not self._keeps_likelihood(self.axes, order):
            return False
        return self._tilt(np.argsort(order), self.axes) <= _MOST_TILT

    def prior_gains(self, order: np.ndarray, axes: Axes | None = None) -> np.ndarray:
        """The change in each probe's log prior."""
        try:
            new = [sum(self._prior(self.renamed(probe, order, axes))) for probe in self._probes]
        except ValueError:
            return np.full(len(self._probes), -np.inf)
        return np.array(new) - np.array(self._log_priors)

    def _tilt(self, order: np.ndarray, axes: Axes) -> float:
        gains = self.prior_gains(order, axes)
        return round(float(gains.std()), 9) if np.isfinite(gains).all() else np.inf

    def renamed(self, draw: Draw, order: np.ndarray, axes: Axes | None = None) -> dict[str, np.ndarray]:
        """The variables may have leading axes for many draws."""
        new = dict(draw)
        for name, axis in (self.axes or []) if axes is None else axes:
            new[name] = new[name].take(order, axis - self._probes[0][name].ndim)
        if isinstance(self._states, SampledStates):
            new[self._states.name] = self._states.renamed(new[self._states.name], order)
        return new

    def _keeps_likelihood(self, axes: Axes, order: np.ndarray) -> bool:
        old = self._probes[0]
        new = self.renamed(old, order, axes)
        try:
            pairs = list(zip(self._likelihood(new), self._likelihood(old), strict=True))
            if isinstance(self._states, SummedChain):
                initial, matrices, evidence = self._states.function(old)[:3]
                expected = initial[:, order], matrices[:, order][:, :, order], evidence[:, order]
                pairs += zip(self._states.function(new), expected, strict=False)
        except ValueError:
            # A parameter is no longer valid.
            return False
        return all(np.allclose(a, b, rtol=np.finfo(a.dtype).eps ** 0.6, atol=1e-9) for a, b in pairs)


def _log_density(rv: TensorVariable, model: pm.Model) -> Any:
    """A field's is without log Z, which a renaming that keeps its weights keeps too."""
    value = model.rvs_to_values[rv] if rv in model.observed_RVs else rv
    field = field_of(rv)
    if field is None or field.clamp is not None:
        return pm.logp(rv, value)
    batch = tuple(value.shape)[: value.ndim - len(field.family.value_shape)]
    return log_weights(field.family, value.reshape((*batch, field.family.n_sites)), *field.blocks)


def _subsets(axes: Axes, most: int) -> Iterator[Axes]:
    """From the largest down, as most axes of the right length are the states'."""
    return map(list, islice(chain.from_iterable(combinations(axes, size) for size in range(len(axes), -1, -1)), most))
