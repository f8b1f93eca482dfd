"""Which of the Langevin step's variables can move one element at a time, and which indicators select them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, explicit_graph_inputs
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import some_of
from ..._compat import INDEXING_OPS
from ..._mcmc.langevin.priors import ElementwiseVariable
from ..compiled import Point
from ..elements import Evaluation
from ..group_couplings import GroupParts, parts_of
from ..steps.locality import Locality
from ..steps.summands import without_checks
from ..terms import Term, start_of
from .linear import Factorisation, factors_of


@dataclass(frozen=True, eq=False)
class Elementwise:
    """A value variable, and the coefficient behind each of its elements, flat."""

    value: TensorVariable
    rv: TensorVariable
    shape: tuple[int, ...]
    coefficients: np.ndarray
    # Where the coefficients are the value times other things: the product of those that are no indicator.
    factor: TensorVariable | None
    # Whether they are the value itself.
    is_plain: bool
    indicator: TensorVariable | None = None

    @property
    def is_gaussian(self) -> bool:
        """A flat prior is a Gaussian of no precision, but no slab."""
        kinds = pm.Normal.rv_type if self.indicator is not None else (pm.Normal.rv_type, pm.Flat.rv_type)
        return self.factor is not None and isinstance(self.rv.owner.op, kinds)

    @property
    def variable(self) -> ElementwiseVariable:
        indicator = None if self.indicator is None else self.indicator.name
        return ElementwiseVariable(
            self.value.name, self.shape, self.coefficients, self.is_plain, indicator, self.value.dtype
        )


@dataclass(frozen=True)
class GroupStructure:
    """The variables behind `GroupCouplings`, and the coefficients that they make as (groups, edges)."""

    coefficients: np.ndarray
    slab: Elementwise
    deviation: Elementwise
    # The value variables of `included`, `departs` and `drops`.
    indicators: list[TensorVariable]

    @property
    def values(self) -> list[TensorVariable]:
        return [self.slab.value, self.deviation.value, *self.indicators]

    @property
    def in_use(self) -> dict[TensorVariable, TensorVariable]:
        included, departs, drops = self.indicators
        is_own = departs * (1 - included * drops)
        return {self.slab.rv: (included * (1 - departs) + is_own).any(axis=0), self.deviation.rv: is_own}


class ElementDensity(NamedTuple):
    """A variable's value without its transform, the log density of that, and the transform's log Jacobian."""

    natural: TensorVariable
    logp: TensorVariable
    log_jacobian: TensorVariable


class ModelStructure:
    """Of the variables behind some terms' parameters."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.model = model = terms[0]._model
        self._terms = terms
        self.point: Point = start_of(model, _with_parents(model, [value for term in terms for value in term.parents]))
        self.linear = Factorisation(terms, self.point)
        self.groups = self._find_groups()
        others = [value for value in self.linear.unknowns if not (self.groups and value in self.groups.values)]
        self.continuous = [value for value in others if value.dtype.startswith("float")]
        self.indicators = [value for value in others if value not in self.continuous]

    @cached_property
    def elementwise(self) -> list[Elementwise]:
        """Gaussian ones come first, and no two of them are behind the same coefficient."""
        found = [each for value in self.continuous if (each := self._elementwise(value))]
        found.sort(key=lambda each: (not each.is_gaussian, each.factor is None))
        is_taken = np.zeros(self.linear.size, bool)
        for number, each in enumerate(found):
            if is_taken[each.coefficients].any():
                found[number] = replace(each, factor=None)
            is_taken[each.coefficients] = True
        for value in self.indicators:
            self._give_to_slab(value, found)
        return found

    @property
    def slabs(self) -> list[Elementwise]:
        return [each for each in self.elementwise if each.indicator is not None]

    @property
    def in_use(self) -> dict[TensorVariable, TensorVariable]:
        """For each slab, which of its elements the likelihood sees."""
        return {slab.rv: slab.indicator for slab in self.slabs} | (self.groups.in_use if self.groups else {})

    def given_parents(self, rv: TensorVariable) -> TensorVariable:
        """The same random variable, with the value variables in place of its parents."""
        node = rv.owner.op.make_node(*self.model.replace_rvs_by_values(list(rv.owner.inputs)))
        return node.outputs[rv.owner.outputs.index(rv)]

    def density(self, rv: TensorVariable) -> ElementDensity:
        """`Model.logp` would build every term's log Z."""
        value = self.model.rvs_to_values[rv]
        conditional = self.given_parents(rv)
        if (transform := self.model.rvs_to_transforms[rv]) is None:
            return ElementDensity(value, pm.logp(conditional, value), pt.zeros_like(value, "float64"))
        natural = transform.backward(value, *conditional.owner.inputs)
        return ElementDensity(
            natural, pm.logp(conditional, natural), transform.log_jac_det(value, *conditional.owner.inputs)
        )

    def parameters(self, rv: TensorVariable) -> list[TensorVariable]:
        """Those of a variable's distribution, as graphs of the value variables."""
        return self.model.replace_rvs_by_values(list(rv.owner.op.dist_params(rv.owner)))

    def children(self, rv: TensorVariable) -> list[TensorVariable]:
        """The variables and potentials whose density depends on it, but for the terms."""
        model = self.model
        own = {output for term in self._terms for output in (*term.rv.owner.outputs, term.field.whole)}
        others = [other for other in (*model.basic_RVs, *model.potentials) if other not in own and other is not rv]
        return [other for other in others if other.owner and rv in ancestors(other.owner.inputs, model.basic_RVs)]

    def _find_groups(self) -> GroupStructure | None:
        [part, *_] = [part for part in self.linear.parts if parts_of(part)] or [None]
        if part is None or (parts := group_parts(self._terms)) is None:
            return None
        coins = (parts.included, parts.departs, parts.drops)
        if not all(coin in self.model.free_RVs and not self.children(coin) for coin in coins):
            return None
        indicators = [self.model.rvs_to_values[coin] for coin in coins]
        slab = self._group_slab(parts.slab, indicators[0])
        deviation = self._group_slab(parts.deviation, indicators[1])
        if slab is None or deviation is None:
            return None
        return GroupStructure(self.linear.numbers(part), slab, deviation, indicators)

    def _group_slab(self, product: TensorVariable, indicator: TensorVariable) -> Elementwise | None:
        """It must be a variable of the indicator's shape with independent elements, times any other factors."""
        factors = factors_of(product)
        shape = self.point[indicator.name].shape
        for rv in sorted(factors, key=lambda rv: not isinstance(getattr(rv.owner, "op", None), pm.Normal.rv_type)):
            value = self.model.rvs_to_values[rv] if rv in self.model.free_RVs else None
            if value is None or self.point[value.name].shape != shape or self.children(rv):
                continue
            others = pt.mul(1.0, *(factor for factor in factors if factor is not rv))
            if self.density(rv).logp.ndim == len(shape) and rv not in ancestors([others]):
                [factor] = self.model.replace_rvs_by_values([others])
                return Elementwise(value, rv, shape, np.zeros(0, int), factor, False, indicator)
        return None

    def _elementwise(self, value: TensorVariable) -> Elementwise | None:
        rv = self.model.values_to_rvs[value]
        parts = [part for part in self.linear.parts if value in explicit_graph_inputs([part])]
        is_imputed = len(set(rv.owner.outputs).intersection(self.model.basic_RVs)) > 1
        if not parts or is_imputed or self.children(rv):
            return None
        density = self.density(rv)
        if not value.ndim == density.logp.ndim == density.log_jacobian.ndim:
            return None
        logp = without_checks((density.logp + density.log_jacobian).ravel())[0]
        point = {source: self.point[source.name] for source in explicit_graph_inputs([logp, *parts])}
        locality = Locality(Evaluation([logp, *parts], point, point), value, point[value].shape)
        parts = [part for part in parts if locality.depends(part)]
        if not parts or locality.coupled.intersection([logp, *parts]):
            return None
        elements = np.arange(self.point[value.name].size)
        cells = np.concatenate([locality.cells[part] for part in parts], axis=None)
        is_own = np.array_equal(locality.cells.get(logp, elements), elements)
        if not is_own or not np.array_equal(np.sort(cells), elements):
            return None
        coefficients = np.concatenate([self.linear.numbers(part) for part in parts], axis=None)[np.argsort(cells)]
        others = [factor for factor in factors_of(parts[0]) if _source(factor) not in self.indicators]
        is_direct = len(parts) == 1 and [factor for factor in others if locality.depends(factor)] == [value]
        factor = pt.mul(1.0, *(factor for factor in others if factor is not value)) if is_direct else None
        return Elementwise(value, rv, self.point[value.name].shape, coefficients, factor, parts == [value])

    def _give_to_slab(self, value: TensorVariable, candidates: list[Elementwise]) -> None:
        if (indicator := self._elementwise(value)) is None:
            return
        for part in self.linear.parts:
            involved = [factor for factor in factors_of(part) if value in explicit_graph_inputs([factor])]
            if any(_source(factor) is not value for factor in involved):
                return
        for number, each in enumerate(candidates):
            if np.array_equal(each.coefficients, indicator.coefficients):
                if each.indicator is None and not isinstance(each.rv.owner.op, (pm.Flat.rv_type, pm.HalfFlat.rv_type)):
                    candidates[number] = replace(each, indicator=value)
                return


def group_parts(terms: Sequence[Term]) -> GroupParts | None:
    """As random variables, if the terms' couplings come from one `GroupCouplings`."""
    found = [parts for variable in ancestors([term.field.blocks[0] for term in terms]) if (parts := parts_of(variable))]
    return found[0] if len(found) == 1 else None


def selection_obstacle(terms: Sequence[Term], discrete: Sequence[TensorVariable]) -> str:
    """Why the Langevin step cannot serve these parents of the terms, if that is so."""
    rvs = terms[0]._model.values_to_rvs
    others = [value for value in discrete if not isinstance(rvs[value].owner.op, pm.Bernoulli.rv_type)]
    if not others:
        structure = ModelStructure(terms)
        served = [slab.indicator for slab in structure.slabs] + (structure.groups.values if structure.groups else [])
        others = [value for value in discrete if value not in served]
    if not others:
        return ""
    return (
        f"its parameters depend on the discrete {some_of(value.name for value in others)} in a way that only the exact "
        "log Z can serve. Write selection as `included * slab`: `included` is a `pm.Bernoulli` with the shape of a "
        "continuous `slab`, and nothing but that product depends on either."
    )


def _source(variable: TensorVariable) -> TensorVariable:
    """What a variable only holds elements of."""
    while node := variable.owner:
        op = getattr(node.op, "scalar_op", node.op)
        is_lookup = isinstance(op, INDEXING_OPS) and not hasattr(op, "set_instead_of_inc")
        if not (is_lookup or isinstance(op, ps.Cast | ps.Identity | DimShuffle | Reshape | SpecifyShape)):
            break
        variable = node.inputs[0]
    return variable


def _with_parents(model: pm.Model, values: Sequence[TensorVariable]) -> list[TensorVariable]:
    """These value variables, and all that their priors depend on."""
    found = set(ancestors([model.values_to_rvs[value] for value in values]))
    return [model.rvs_to_values[rv] for rv in model.free_RVs if rv in found]
