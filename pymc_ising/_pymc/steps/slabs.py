"""The Normal coefficients that a field's cells switch on, as `beta` in ``X @ (beta * x)``.

While a cell is off, its coefficient follows the prior and is seldom where the data would have it, so the cell seldom
turns on. Drawing the two together removes that wait.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV

from ..claims import claimed_variables
from ..elements import NOTHING
from ..linearity import linear_inputs, varying_with
from .locality import Locality
from .summands import OpenedTerm


@dataclass(frozen=True)
class Slabs:
    """Each of the `cells` has one of the `elements` of `value`, whose prior has this flat `mean` and `sd`."""

    value: Variable
    mean: Variable
    sd: Variable
    cells: np.ndarray
    elements: np.ndarray

    def tables(self, by_level: Variable) -> list[Variable]:
        """A table at the prior mean, less its present first column, and its rise for one standard deviation."""
        shape = self.value.shape
        low, high = (
            graph_replace(by_level, {self.value: self.value.type.filter_variable(at.reshape(shape))})
            for at in (self.mean, self.mean + self.sd)
        )
        return [low - by_level[:, :1], high - low]


def find_slabs(
    model: pm.Model, terms: Mapping[Variable, OpenedTerm], inputs: Variable, source: np.ndarray, locality: Locality
) -> Slabs | None:
    """`inputs` is the site-wise tensor that the terms are Gaussian in, and `source` each cell's element of it."""
    claimed = claimed_variables(model)
    for variable in (rv for rv in model.free_RVs if model.rvs_to_values[rv] not in claimed):
        value = model.rvs_to_values[variable]
        is_normal = isinstance(variable.owner.op, NormalRV) and model.rvs_to_transforms[variable] is None
        if not (is_normal and value.dtype == "float64" and _acts_only_through(inputs, variable, model, terms)):
            continue
        shape = locality.evaluation.shape(value)
        prior = model.replace_rvs_by_values(list(variable.owner.op.dist_params(variable.owner)))
        elements = Locality(locality.evaluation, value, shape).cells.get(inputs)
        if elements is None or locality.field in ancestors(prior):
            continue
        elements = elements.ravel()
        cells = np.flatnonzero((source != NOTHING) & (elements[source] != NOTHING))
        if len(cells) and np.bincount(elements[elements != NOTHING]).max() == 1:
            mean, sd = (pt.broadcast_to(x.astype("float64"), shape).ravel() for x in prior)
            return Slabs(value, mean, sd, cells, elements[source[cells]])
    return None


def _acts_only_through(
    inputs: Variable, variable: Variable, model: pm.Model, terms: Mapping[Variable, OpenedTerm]
) -> bool:
    """Whether `inputs` is linear in the variable, and the rest of the model sees it in no other way."""
    value = model.rvs_to_values[variable]
    if linear_inputs([inputs], varying_with([inputs], [value])) != [value]:
        return False
    others = [factor for factor in (*model.basic_RVs, *model.potentials) if factor not in terms]
    if variable in ancestors([x for factor in others for x in _parents(factor, model)], model.basic_RVs):
        return False
    outputs = [x for term in terms.values() for x in (term.unchecked, *term.checks)]
    cut = graph_replace(outputs, {inputs: inputs.type()}, strict=False)
    return varying_with(cut, [value]).isdisjoint(cut)


def _parents(factor: Variable, model: pm.Model) -> list[Variable]:
    return list(factor.owner.inputs) if factor in model.basic_RVs else [factor]
