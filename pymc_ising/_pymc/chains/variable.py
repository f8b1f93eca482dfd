"""The random Op behind `MarkovChain` and `HiddenMarkov`: its forward draws and its starting value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point, support_point
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pytensor.graph.basic import Apply
from pytensor.tensor.random.basic import uniform
from pytensor.tensor.variable import TensorVariable

from ..._markov.process import ChainForm
from ..._symbolic.chains import DrawPaths

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class ChainParameters(NamedTuple):
    """Distinct rows and matrices, and indices into them that broadcast against the sequences.

    `initial_of` ends in the batch, `matrix_of` in the steps that a transition leaves, and the last two in the steps.
    `given` holds the observations, if draws start from the first of them. Unused entries are placeholders.
    """

    initial: TensorVariable
    initial_of: TensorVariable
    matrices: TensorVariable
    matrix_of: TensorVariable
    times: TensorVariable
    given: TensorVariable


@dataclass(frozen=True)
class ChainSpec:
    """A checked distribution that has no shape yet. Several responses lie along the last axis of a value."""

    form: ChainForm
    n_states: int
    parameters: ChainParameters
    emissions: tuple[TensorVariable, ...] = ()
    has_responses: bool = False
    dtype: str = "int64"

    @property
    def event_ndim(self) -> int:
        """The axes of a value that follow its steps."""
        return self.emissions[0].owner.op.ndim_supp + self.has_responses if self.emissions else 0

    def variable(self, steps: Sequence[Any], rng: Any = None) -> TensorVariable:
        """`steps` is the shape of the batch, and then the length."""
        rng = pytensor.shared(np.random.default_rng()) if rng is None else rng
        # The density reads the emissions as they were given, since these are as large as the padded sequences.
        by_step = [change_dist_size(emission, (*steps, self.n_states)) for emission in self.emissions]
        outer = [rng, pt.as_tensor(list(steps), ndim=1, dtype="int64"), *self.parameters, *self.emissions, *by_step]
        inner = [each.type() for each in outer]
        size = pt.specify_shape(inner[1], len(steps))
        next_rng, uniforms = uniform.make_node(inner[0], size, 0.0, 1.0).outputs
        parameters = ChainParameters(*inner[2 : 2 + len(self.parameters)])
        value = self.emit(uniforms, parameters, inner[len(inner) - len(by_step) :])
        lengths = [int(each.data) if isinstance(each, pt.TensorConstant) else None for each in map(pt.as_tensor, steps)]
        value = pt.specify_shape(value, (*lengths, *[None] * self.event_ndim))
        support = ",".join(["t", *(f"e{axis}" for axis in range(self.event_ndim))])
        cores = (",".join(f"p{place}_{axis}" for axis in range(each.ndim)) for place, each in enumerate(outer[1:]))
        signature = f"[rng],({'),('.join(cores)})->[rng],({support})"
        op = (HiddenMarkovRV if self.emissions else MarkovChainRV)(
            inner, [next_rng, value], extended_signature=signature
        )
        op.settings = self.form, self.n_states, len(self.emissions), self.has_responses, self.dtype
        return op(*outer)

    def emit(
        self, uniforms: TensorVariable, parameters: ChainParameters, by_step: Sequence[TensorVariable]
    ) -> TensorVariable:
        """A value from the path that these uniforms give, and from what each emission would give in each state."""
        paths = DrawPaths(self.form)(uniforms, parameters.given, *parameters[:-1])
        value = paths
        if by_step:
            n_after = self.event_ndim - self.has_responses
            states = pt.shape_padright(pt.maximum(paths, 0), 1 + n_after)
            chosen = [pt.take_along_axis(each, states, paths.ndim).squeeze(paths.ndim) for each in by_step]
            value = pt.stack(chosen, axis=-1) if self.has_responses else chosen[0]
            if self.form.start == "first":
                value = pt.switch(pt.eq(pt.cumsum(pt.ge(paths, 0), axis=-1), 1), paths, value)
        if self.dtype.startswith("float"):
            is_padding = pt.lt(paths, 0) | pt.isnan(parameters.times) | pt.isinf(parameters.times)
            value = pt.switch(pt.shape_padright(is_padding, self.event_ndim), np.nan, value)
        return value.astype(self.dtype)


class ChainRV(SymbolicRandomVariable):
    """Its inputs are a generator, the shape of the steps, the `ChainParameters`, and each emission twice."""

    settings: tuple[ChainForm, int, int, bool, str]

    def chain(self, inputs: Sequence[TensorVariable]) -> ChainSpec:
        form, n_states, n_emissions, has_responses, dtype = self.settings
        rest = inputs[2 + len(ChainParameters._fields) :]
        parameters = ChainParameters(*inputs[2 : len(inputs) - len(rest)])
        return ChainSpec(form, n_states, parameters, tuple(rest[:n_emissions]), has_responses, dtype)

    def dist_params(self, node: Apply) -> tuple[TensorVariable, ...]:
        """What a printed model shows."""
        chain = self.chain(node.inputs)
        return chain.parameters.matrices, *[chain.parameters.initial] * (chain.form.start == "given"), *chain.emissions

    def update(self, node: Apply) -> dict:
        return {node.inputs[0]: node.outputs[0]}


class MarkovChainRV(ChainRV):
    name = "markov_chain"
    _print_name = ("MarkovChain", "\\operatorname{MarkovChain}")


class HiddenMarkovRV(ChainRV):
    name = "hidden_markov"
    _print_name = ("HiddenMarkov", "\\operatorname{HiddenMarkov}")


def chain_of(rv: TensorVariable) -> ChainSpec | None:
    """The chain behind a model's variable. None for any other."""
    return rv.owner.op.chain(rv.owner.inputs) if rv.owner and isinstance(rv.owner.op, ChainRV) else None


@_change_dist_size.register(ChainRV)
def _resized(op: ChainRV, rv: TensorVariable, new_size: Any, expand: bool = False) -> TensorVariable:
    *batch, length = rv.owner.inputs[1]
    return op.chain(rv.owner.inputs).variable([*new_size, *(batch if expand else ()), length])


@_support_point.register(ChainRV)
def _scattered_path(op: ChainRV, rv: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
    """A fixed path that looks random, and that structural zeros allow."""
    chain = op.chain(inputs)
    uniforms = (pt.arange(1, inputs[1].prod() + 1) * np.float64(_GOLDEN_RATIO) % 1).reshape(tuple(inputs[1]))
    by_step = inputs[len(inputs) - len(chain.emissions) :]
    return chain.emit(uniforms, chain.parameters, list(map(support_point, by_step)))
