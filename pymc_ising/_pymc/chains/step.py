"""The step for a chain that is not observed."""

import logging
import math
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import Competence

from ..._compat import registered_steps
from ..._kernels.forward_backward import IMPOSSIBLE, Trellis
from ..._markov.paths import draw_paths, filter_forward, make_trellis
from ..._markov.process import ChainArrays, build_trellis
from ..._simulation.moving import STEP_METHODS
from ..compiled import Point, PointFunction
from ..steps.children import Children
from ..steps.conditional import Remainder, terms_downstream
from ..steps.single import SingleVariableStep
from .density import chain_arrays
from .variable import chain_of

_log = logging.getLogger("pymc")


class MarkovGibbs(SingleVariableStep):
    """Whole paths of a :class:`MarkovChain` that is not observed. `pymc.sample` assigns it by default.

    If the log density of the chain's children is a sum over its steps, each draw is exact and independent of the last
    given the other variables, by forward filtering and backward sampling (Chib 1996). Otherwise stretches of all
    lengths are proposed in that way, and each is accepted or rejected on the remaining children. That is exact too, but
    far slower.

    For a variable ``x``, the sampler stats are ``x_flip_rate``, the share of the steps whose state changed, and
    ``x_method``, which is 6 for whole paths and 3 for stretches.

    Parameters
    ----------
    vars
        The variables to sample: by default, all that this step can sample.
    model, initial_point, compile_kwargs, rng, blocked
        As for PyMC's own steps.
    """

    name = "markov_gibbs"
    _family_name = "MarkovChain"

    def __init__(
        self,
        vars: Any = None,
        *,
        model: pm.Model | None = None,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        rng: Any = None,
        blocked: bool = False,
    ) -> None:
        self._set_up(vars, model, compile_kwargs, rng, {"flip_rate": np.float64, "method": np.int8})
        self._analyse(self._model.initial_point(0) if initial_point is None else initial_point)
        if self._coupled:
            _log.info(
                f"A child of {self._value.name!r} depends on several of its steps, so stretches of the path are "
                "accepted one by one: exact, but far slower."
            )

    @classmethod
    def competence(cls, var: Any, has_grad: bool) -> Competence:
        chain = chain_of(var)
        return Competence.IDEAL if chain and not chain.emissions else Competence.INCOMPATIBLE

    def _analyse(self, point: Point) -> None:
        model, value = self._model, self._value
        chain: Any = chain_of(model.values_to_rvs[value])
        self._form = chain.form
        self._shape = np.shape(point[value.name])
        at = {x: np.asarray(point[x.name], x.dtype) for x in model.value_vars}
        self._children = children = Children(model, terms_downstream(model, value), value, range(chain.n_states), at)
        arrays, _ = chain_arrays(chain, pt.full(self._shape, np.nan), to_the_end=True)
        outputs = [*model.replace_rvs_by_values(arrays), children.valid, *children.by_level]
        self._evaluate = PointFunction(model, [], outputs, self._compile_kwargs)
        self._coupled = Remainder(model, value, children.coupled, self._compile_kwargs) if children.coupled else None
        self._everything = Remainder(model, value, children.terms, self._compile_kwargs)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Draw the paths, given the rest of the point."""
        before = np.asarray(point[self._value.name])
        if before.shape != self._shape or self._children.is_outdated():
            self._analyse(point)
        trellis, remainder = self._conditional(point)
        if remainder is None:
            after = draw_paths(trellis, filter_forward(trellis), self.rng.random(before.size))
        else:
            remainder.function.condition_on(point)
            after = self._by_stretches(trellis, remainder.function, before)
        after = after.reshape(self._shape).astype(self._value.dtype)
        statistics = np.mean(after != before), STEP_METHODS.index("exact" if remainder is None else "site by site")
        return {**point, self._value.name: after}, [dict(zip(self.stats_dtypes[0], statistics, strict=True))]

    def _conditional(self, point: Point) -> tuple[Trellis, Remainder | None]:
        """The chain with the evidence of its separable children, and the log-probability which that leaves out."""
        self._evaluate.condition_on(point)
        outputs = self._evaluate()
        arrays = ChainArrays(*outputs[: len(ChainArrays._fields)])
        is_valid, *by_level = outputs[len(arrays) :]
        evidence = self._children.log_factors(by_level).T
        if not is_valid or not (evidence < np.inf).all():
            return build_trellis(self._form, arrays), self._everything
        return build_trellis(self._form, arrays._replace(log_evidence=evidence)), self._coupled

    def _by_stretches(self, trellis: Trellis, remainder: PointFunction, value: np.ndarray) -> np.ndarray:
        """Metropolis-Hastings with the trellis's own conditional as the proposal, whose ratio is the remainder's."""
        value = np.array(value, self._value.dtype, order="C")
        path = value.reshape(-1)
        if not np.isin(path, range(n_states := trellis.initial.shape[1])).all():
            raise ValueError(f"The starting values of {self._value.name!r} must all be from 0 to {n_states - 1}.")
        current = float(remainder(value)[0])
        for sequence in range(len(trellis.initial_of)):
            for start, stop in _stretches(trellis.bounds[sequence], trellis.bounds[sequence + 1], self.rng):
                old = path[start:stop].copy()
                path[start:stop] = _redraw(trellis, sequence, start, stop, path, self.rng)
                if np.array_equal(old, path[start:stop]):
                    continue
                proposed = float(remainder(value)[0])
                # A chain that started outside the support wanders until it finds it.
                if not math.isfinite(current) or proposed - current > -self.rng.exponential():
                    current = proposed
                else:
                    path[start:stop] = old
        return path


def _stretches(first: int, end: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """The whole sequence, and then random pieces of it. The log of their mean length is uniform."""
    is_cut = rng.random(max(end - first - 1, 0)) < max(end - first, 1) ** -rng.random()
    cuts = [first, *(first + 1 + np.flatnonzero(is_cut)).tolist(), end]
    return [(first, end), *pairwise(cuts)]


def _redraw(
    trellis: Trellis, sequence: int, start: int, stop: int, path: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A stretch given the states on either side of it. If those allow none, it stays as it is."""
    tables, table_of = trellis.tables, trellis.table_of
    is_opening = start == trellis.bounds[sequence]
    initial = trellis.initial[trellis.initial_of[sequence]] if is_opening else tables[table_of[start], path[start - 1]]
    evidence = trellis.log_evidence[start:stop].copy()
    if stop < trellis.bounds[sequence + 1]:
        with np.errstate(divide="ignore"):
            evidence[-1] += np.log(tables[table_of[stop], :, path[stop]])
    used, own = np.unique(table_of[start:stop], return_inverse=True)
    piece = make_trellis(initial[None], tables[used], evidence, np.zeros(1), own, np.array([0, stop - start]))
    filtered = filter_forward(piece)
    if filtered.forms[0] == IMPOSSIBLE:
        return path[start:stop]
    return draw_paths(piece, filtered, rng.random(stop - start))


registered_steps().append(MarkovGibbs)
