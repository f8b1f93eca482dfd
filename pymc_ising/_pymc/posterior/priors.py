"""Compiling the priors of the Langevin step's variables, each for a whole variable at once."""

from collections.abc import Iterator, Sequence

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
from ..._mcmc.langevin.any_difference import RatePrior
from ..._mcmc.langevin.geometry import JointPrior
from ..._mcmc.langevin.priors import ElementwisePrior, GaussianPrior, GroupPriors, GroupSlabPrior, HyperPrior, Priors
from ..._mcmc.rows import Unknowns
from ..claims import claimed_variables
from ..compiled import Point, PointFunction, plain_function
from ..rates import rate_of, read_rate_prior
from .parameter_step import logp_of, substitute, unknowns_of
from .structure import Elementwise, GroupStructure, ModelStructure

# Up to this many unknowns, priors that are not all Gaussian get one Hamiltonian move, unless there is selection.
_FEW_UNKNOWNS = 600
# That move has a dense metric.
MAX_JOINT_UNKNOWNS = 12_000
# A hyperparameter with at most this many elements gets a move of its own.
_FEW_ELEMENTS = 4


class _GraphsAtPoint:
    """Those that depend on no variable are evaluated once."""

    def __init__(self, function: PointFunction) -> None:
        self._function = function
        self.is_constant = not function.has_others
        self._last: list[np.ndarray] | None = None

    @np.errstate(all="ignore")
    def __call__(self, point: Point) -> list[np.ndarray]:
        if self._last is None or not self.is_constant:
            self._function.condition_on(point)
            self._last = [np.array(output, float) for output in self._function()]
        return self._last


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


class PriorCompiler:
    """`model` is the copy that leaves the terms out. The hyperparameters in `served` need no other step."""

    def __init__(self, structure: ModelStructure, model: pm.Model, options: dict | None) -> None:
        self._structure = structure
        self._model = model
        self._options = options
        self._rvs = structure.model.values_to_rvs
        self.served: list[TensorVariable] = []

    def compile(self) -> Priors:
        structure = self._structure
        elementwise = structure.elementwise
        n_unknowns = sum(structure.point[value.name].size for value in structure.continuous)
        is_gaussian = sum(each.is_gaussian for each in elementwise) == len(structure.continuous)
        if not (is_gaussian or structure.indicators or structure.groups) and n_unknowns <= _FEW_UNKNOWNS:
            elementwise = []
        rates = {value.name: rate_of(self._rvs[value]) for value in structure.indicators}
        joint = [value for value in structure.continuous if all(value is not each.value for each in elementwise)]
        return Priors(
            _GraphsAtPoint(PointFunction(self._model, [], [structure.linear.coefficients], {"mode": "FAST_COMPILE"})),
            [self._gaussian(each) for each in elementwise if each.is_gaussian],
            [self._elementwise(each) for each in elementwise if not each.is_gaussian],
            self._groups(structure.groups) if structure.groups else None,
            list(self._hyperpriors(elementwise)),
            {
                name: self._function(structure.model.replace_rvs_by_values([rate]))
                for name, rate in rates.items()
                if rvs_in_graph([rate])
            },
            self._joint(joint) if joint else None,
        )

    def _function(self, graphs: Sequence[TensorVariable], is_light: bool = False) -> _GraphsAtPoint:
        return _GraphsAtPoint(PointFunction(self._model, [], graphs, self._options, is_light))

    def _log_odds(self, each: Elementwise) -> TensorVariable | float:
        if each.indicator is None:
            return np.inf
        [rate] = self._structure.parameters(self._rvs[each.indicator])
        return pt.log(rate) - pt.log1p(-rate)

    def _gaussian(self, each: Elementwise) -> GaussianPrior:
        mean, sd = (each.is_gaussian and self._structure.parameters(each.rv)) or (0.0, np.inf)
        graphs = [_flat(graph, each) for graph in (mean, sd, each.factor, self._log_odds(each))]
        function = self._function(graphs, is_light=True)
        return GaussianPrior(each.variable, function, function.is_constant)

    def _elementwise(self, each: Elementwise) -> ElementwisePrior:
        structure = self._structure
        coefficients = structure.linear.coefficients_at(each.coefficients) if len(each.coefficients) else pt.zeros(0)
        draw = forward = None
        if each.indicator is not None:
            ones = each.indicator.type.filter_variable(pt.ones(each.shape, each.indicator.dtype))
            coefficients = graph_replace(coefficients, {each.indicator: ones}, strict=False)
            conditional = structure.given_parents(each.rv)
            draw = _Forward(conditional)
            if transform := structure.model.rvs_to_transforms[each.rv]:
                given = each.value.type()
                graph = transform.forward(given, *conditional.owner.inputs)
                forward = PointFunction(structure.model, [given], [graph], self._options).at
        natural, logp, log_jacobian = structure.density(each.rv)
        graphs = (logp + log_jacobian, natural, log_jacobian, self._log_odds(each))
        function = self._function([coefficients, *(_flat(graph, each) for graph in graphs)])
        return ElementwisePrior(each.variable, function, draw, forward)

    def _groups(self, groups: GroupStructure) -> GroupPriors:
        slab, deviation = (
            GroupSlabPrior(self._gaussian(each), None if each.is_gaussian else self._elementwise(each))
            for each in (groups.slab, groups.deviation)
        )
        rate = RatePrior(*read_rate_prior(self._structure.model, self._rvs[groups.indicators[1]]))
        return GroupPriors(groups.coefficients, slab, deviation, [value.name for value in groups.indicators], rate)

    def _hyperpriors(self, elementwise: list[Elementwise]) -> Iterator[HyperPrior]:
        structure = self._structure
        moved = [each.value for each in elementwise] + structure.indicators
        moved += structure.groups.values if structure.groups else []
        claimed = claimed_variables(structure.model)
        for value in (value for value in structure.model.continuous_value_vars if value not in claimed):
            if value.name not in structure.point or structure.point[value.name].size > _FEW_ELEMENTS or value in moved:
                continue
            scaled = [
                each
                for each in elementwise
                if each.factor is not None and value in explicit_graph_inputs([each.factor])
            ]
            children = set(structure.children(self._rvs[value]))
            is_scalar = structure.point[value.name].size == 1 and value not in structure.linear.unknowns
            if is_scalar and children <= {self._rvs[each] for each in moved}:
                self.served.append(value)
            if value in self.served or scaled or not children.isdisjoint(structure.in_use):
                yield self._hyperprior(value, scaled)

    def _hyperprior(self, value: TensorVariable, scaled: list[Elementwise]) -> HyperPrior:
        structure, model = self._structure, self._model
        rv = self._rvs[value]
        members = list(dict.fromkeys([rv, *structure.children(rv), *(each.rv for each in scaled)]))
        densities = zip(members, model.logp([model[member.name] for member in members], sum=False), strict=True)
        masks = structure.in_use
        logp = pt.add(*(pt.sum(pt.switch(masks.get(member, 1), density, 0)) for member, density in densities))
        coefficients = structure.linear.coefficients if value in structure.linear.unknowns else pt.zeros(0)
        factors = self._function([_flat(each.factor, each) for each in scaled])
        return HyperPrior(value.name, self._function([logp, coefficients]), [each.variable for each in scaled], factors)

    def _joint(self, values: list[TensorVariable]) -> tuple[JointPrior, Unknowns]:
        linear = self._structure.linear
        unknowns = unknowns_of(values, self._structure.point)
        if unknowns.size > MAX_JOINT_UNKNOWNS:
            raise TooLargeError(
                f"The {unknowns.size:,} numbers in {some_of(value.name for value in values)} cannot move "
                f"one at a time, and the limit for moving together is {MAX_JOINT_UNKNOWNS:,}. Give each coupling "
                "and field an element of its own, in a variable whose elements are independent given its parents."
            )
        check_memory(28.0 * unknowns.size**2, "The Langevin step's metric", "Use fewer parameters.")
        vector, (logp, coefficients) = substitute(values, unknowns, [logp_of(values, self._model), linear.coefficients])
        score = pt.vector(dtype="float64")
        try:
            gradient = pt.grad(rewrite_pregrad(logp + (score * coefficients).sum()), vector)
        except (NotImplementedError, NullTypeGradError) as error:
            raise ValueError(
                "The Langevin step needs the gradient of the priors and of the couplings, and PyTensor has "
                f'none ({error}). With few parameters, use method="exchange".'
            ) from error
        function = PointFunction(self._model, [vector, score], [logp, coefficients, gradient], self._options)
        return JointPrior(function, linear.size), unknowns


def _flat(graph: TensorVariable | float | None, each: Elementwise) -> TensorVariable:
    return (graph * pt.ones(each.shape, "float64")).ravel()
