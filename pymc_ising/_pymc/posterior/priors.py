"""The priors of the Langevin step's variables as functions of a point, each evaluated for a whole variable at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad, rvs_in_graph
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.variable import TensorVariable

from ..._base.checks import TooLargeError, some_of
from ..._base.memory import check_memory
from ..compiled import Point, PointFunction, plain_function
from ..rates import rate_of, read_rate_prior
from .any_difference import RatePrior
from .geometry import Prior
from .parameter_step import Unknowns
from .structure import Elementwise, GroupStructure, ModelStructure

# Up to this many unknowns, priors that are not all Gaussian get one Hamiltonian move, unless there is selection.
_FEW_UNKNOWNS = 600
# That move has a dense metric.
MAX_JOINT_UNKNOWNS = 12_000
# A hyperparameter with at most this many elements gets a move of its own.
_FEW_ELEMENTS = 4


class Function:
    """Some graphs at a point. Those that depend on no variable are evaluated once."""

    def __init__(self, model: pm.Model, outputs: Sequence[TensorVariable], options: dict | None) -> None:
        self._function = PointFunction(model, [], outputs, options)
        self.is_constant = not self._function.has_others
        self._last: list[np.ndarray] | None = None

    @np.errstate(all="ignore")
    def __call__(self, point: Point) -> list[np.ndarray]:
        if self._last is None or not self.is_constant:
            self._function.condition_on(point)
            self._last = [np.array(output, float) for output in self._function()]
        return self._last


class Gaussian(NamedTuple):
    """Each element's mean and sd, the factor that makes it a coefficient, and its prior log odds of inclusion."""

    mean: np.ndarray
    sd: np.ndarray
    factor: np.ndarray
    log_odds: np.ndarray


class GaussianPrior:
    def __init__(self, structure: ModelStructure, variable: Elementwise, options: dict | None) -> None:
        self.variable = variable
        mean, sd = (variable.is_gaussian and structure.parameters(variable.rv)) or (0.0, np.inf)
        graphs = [_flat(graph, variable) for graph in (mean, sd, variable.factor, _log_odds(structure, variable))]
        self._function = Function(structure.model, graphs, options)
        self.is_constant = self._function.is_constant

    def __call__(self, point: Point) -> Gaussian:
        return Gaussian(*self._function(point))


class Elements(NamedTuple):
    """At some values of a variable, all taken as included. `natural` are the values without their transform."""

    coefficients: np.ndarray
    logp: np.ndarray
    natural: np.ndarray
    log_jacobian: np.ndarray
    log_odds: np.ndarray


class ElementwisePrior:
    """Any other prior that is a product over the elements."""

    def __init__(self, structure: ModelStructure, variable: Elementwise, options: dict | None) -> None:
        self.variable = variable
        model = structure.model
        has_own = len(variable.coefficients)
        coefficients = structure.linear.coefficients_at(variable.coefficients) if has_own else pt.zeros(0)
        self._forward = None
        if variable.indicator is not None:
            ones = variable.indicator.type.filter_variable(pt.ones(variable.shape, variable.indicator.dtype))
            coefficients = graph_replace(coefficients, {variable.indicator: ones}, strict=False)
            conditional = structure.given_parents(variable.rv)
            self._draw = _Forward(conditional)
            if transform := model.rvs_to_transforms[variable.rv]:
                given = variable.value.type()
                forward = transform.forward(given, *conditional.owner.inputs)
                self._forward = PointFunction(model, [given], [forward], options)
        natural, logp, log_jacobian = structure.density(variable.rv)
        graphs = (logp + log_jacobian, natural, log_jacobian, _log_odds(structure, variable))
        self._function = Function(model, [coefficients, *(_flat(graph, variable) for graph in graphs)], options)

    def __call__(self, point: Point, values: np.ndarray) -> Elements:
        return Elements(*self._function({**point, self.variable.value.name: self.variable.shaped(values)}))

    @np.errstate(all="ignore")
    def transformed(self, point: Point, natural: np.ndarray) -> np.ndarray:
        """Not finite outside the support."""
        if self._forward is None:
            return natural
        self._forward.condition_on(point)
        return self._forward(self.variable.shaped(natural))[0].ravel()

    def draw(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """A slab's values from its prior."""
        return self.transformed(point, self._draw(point, rng).ravel())


class _Forward:
    """A variable's draws, given its parents' values."""

    def __init__(self, draw: TensorVariable) -> None:
        streams = {source: source.type() for source in graph_inputs([draw]) if isinstance(source.type, RandomType)}
        parents = list(explicit_graph_inputs([draw]))
        self._names = [parent.name for parent in parents]
        self._n_streams = len(streams)
        self._function = plain_function([*streams.values(), *parents], [graph_replace(draw, streams)])

    def __call__(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        streams = map(np.random.default_rng, rng.integers(2**63, size=self._n_streams))
        return self._function(*streams, *(point[name] for name in self._names))[0]


class GroupSlabPrior:
    """`exact` is None if the prior is Normal. Otherwise `gaussian` gives only the factor and the log odds."""

    def __init__(self, structure: ModelStructure, variable: Elementwise, options: dict | None) -> None:
        self.variable = variable
        self.gaussian = GaussianPrior(structure, variable, options)
        self.exact = None if variable.is_gaussian else ElementwisePrior(structure, variable, options)


class GroupPriors:
    def __init__(self, structure: ModelStructure, groups: GroupStructure, options: dict | None) -> None:
        self.structure = groups
        self.slab = GroupSlabPrior(structure, groups.slab, options)
        self.deviation = GroupSlabPrior(structure, groups.deviation, options)
        self.is_gaussian = groups.slab.is_gaussian and groups.deviation.is_gaussian
        self.rate = RatePrior(*read_rate_prior(structure.model, structure.model.values_to_rvs[groups.indicators[1]]))


class HyperPrior:
    """The density of a slab's parameters or a factor, with excluded slabs summed out.

    `scaled` are the variables that the hyperparameter multiplies, and `factors` gives what they are multiplied by.
    If it `is_served`, it needs no other step.
    """

    def __init__(
        self,
        structure: ModelStructure,
        model: pm.Model,
        value: TensorVariable,
        scaled: list[Elementwise],
        is_served: bool,
        options: dict | None,
    ) -> None:
        rv = structure.model.values_to_rvs[value]
        self.value = value
        self.name = value.name
        self.scaled = scaled
        self.is_served = is_served
        masks = structure.in_use
        members = list(dict.fromkeys([rv, *structure.children(rv), *(each.rv for each in scaled)]))
        densities = zip(members, model.logp([model[member.name] for member in members], sum=False), strict=True)
        logp = pt.add(*(pt.sum(pt.switch(masks.get(member, 1), density, 0)) for member, density in densities))
        coefficients = structure.linear.coefficients if value in structure.linear.unknowns else pt.zeros(0)
        self.density = Function(model, [logp, coefficients], options)
        self.factors = Function(model, [_flat(each.factor, each) for each in scaled], options)


class Priors:
    """All of the step's variables, by the move that suits each."""

    def __init__(self, structure: ModelStructure, model: pm.Model, options: dict | None) -> None:
        """`model` is the copy that leaves the terms out."""
        elementwise = structure.elementwise
        n_unknowns = sum(structure.point[value.name].size for value in structure.continuous)
        is_gaussian = sum(each.is_gaussian for each in elementwise) == len(structure.continuous)
        if not (is_gaussian or structure.indicators or structure.groups) and n_unknowns <= _FEW_UNKNOWNS:
            elementwise = []
        self.elementwise = elementwise
        self.gaussian = [GaussianPrior(structure, each, options) for each in elementwise if each.is_gaussian]
        self.others = [ElementwisePrior(structure, each, options) for each in elementwise if not each.is_gaussian]
        self.slabs = [each for each in elementwise if each.indicator is not None]
        self.groups = structure.groups and GroupPriors(structure, structure.groups, options)
        # The inclusion rates that are random, by indicator.
        self.rates = {
            slab.indicator_name: Function(model, structure.model.replace_rvs_by_values([rate]), options)
            for slab in self.slabs
            if rvs_in_graph([rate := rate_of(structure.model.values_to_rvs[slab.indicator])])
        }
        self.hyper = list(_hyperpriors(structure, model, elementwise, options))
        joint = [value for value in structure.continuous if all(value is not each.value for each in elementwise)]
        self.unknowns = Unknowns(joint, structure.point)
        self.joint = self._joint(structure, model, options) if joint else None
        self.coefficients = Function(model, [structure.linear.coefficients], {"mode": "FAST_COMPILE"})

    def _joint(self, structure: ModelStructure, model: pm.Model, options: dict | None) -> Prior:
        unknowns = self.unknowns
        if unknowns.size > MAX_JOINT_UNKNOWNS:
            raise TooLargeError(
                f"The {unknowns.size:,} numbers in {some_of(value.name for value in unknowns.variables)} cannot move "
                f"one at a time, and the limit for moving together is {MAX_JOINT_UNKNOWNS:,}. Give each coupling "
                "and field an element of its own, in a variable whose elements are independent given its parents."
            )
        check_memory(28.0 * unknowns.size**2, "The Langevin step's metric", "Use fewer parameters.")
        vector, (logp, coefficients) = unknowns.substitute([unknowns.logp(model), structure.linear.coefficients])
        score = pt.vector(dtype="float64")
        try:
            gradient = pt.grad(rewrite_pregrad(logp + (score * coefficients).sum()), vector)
        except (NotImplementedError, NullTypeGradError) as error:
            raise ValueError(
                "The Langevin step needs the gradient of the priors and of the couplings, and PyTensor has "
                f'none ({error}). With few parameters, use method="exchange".'
            ) from error
        function = PointFunction(model, [vector, score], [logp, coefficients, gradient], options)
        return Prior(function, structure.linear.size)


def _hyperpriors(
    structure: ModelStructure, model: pm.Model, elementwise: list[Elementwise], options: dict | None
) -> Iterator[HyperPrior]:
    moved = [each.value for each in elementwise] + structure.indicators
    moved += structure.groups.values if structure.groups else []
    rvs = structure.model.values_to_rvs
    for value in structure.model.continuous_value_vars:
        if value.name not in structure.point or structure.point[value.name].size > _FEW_ELEMENTS:
            continue
        if value in moved:
            continue
        scaled = [
            each for each in elementwise if each.factor is not None and value in explicit_graph_inputs([each.factor])
        ]
        children = set(structure.children(rvs[value]))
        is_served = structure.point[value.name].size == 1 and value not in structure.linear.unknowns
        is_served = is_served and children <= {rvs[each] for each in moved}
        if is_served or scaled or not children.isdisjoint(structure.in_use):
            yield HyperPrior(structure, model, value, scaled, is_served, options)


def _flat(graph: TensorVariable | float | None, variable: Elementwise) -> TensorVariable:
    return (graph * pt.ones(variable.shape, "float64")).ravel()


def _log_odds(structure: ModelStructure, variable: Elementwise) -> TensorVariable | float:
    if variable.indicator is None:
        return np.inf
    [rate] = structure.parameters(structure.model.values_to_rvs[variable.indicator])
    return pt.log(rate) - pt.log1p(-rate)
