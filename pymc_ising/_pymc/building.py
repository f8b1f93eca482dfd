"""From a distribution's arguments to a random variable, alone or in a model."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.data import MinibatchOp
from pymc.distributions.distribution import Discrete
from pymc.distributions.shape_utils import convert_dims, convert_shape, convert_size, shape_from_dims
from pymc.exceptions import ImputationWarning
from pymc.pytensorf import rvs_in_graph
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.variable import TensorVariable

from .._base.checks import TooLargeError, check_choice, check_count, some_of
from .._base.intake import Observations, shape_of
from .._base.naming import names_of
from .._compat import minibatch_source
from .._families import Family
from .arguments import check_batches, may_equal, present_lengths, present_shape
from .coords import keep_orders, settle_orders
from .density import check_data_container
from .missing import register_partly_observed
from .variables import FieldRV

LIKELIHOODS = ("auto", "exact", "pseudo")
_DTYPES = ("int8", "int16", "int32", "int64")


@dataclass(frozen=True)
class VariableSpec:
    """A checked distribution that has no shape yet."""

    op: FieldRV
    blocks: dict[str, TensorVariable]

    @classmethod
    def of(
        cls,
        kind: type[FieldRV],
        family: Family,
        blocks: dict,
        likelihood: str,
        sweeps: int | None,
        dtype: Any,
    ) -> "VariableSpec":
        if check_choice("likelihood", likelihood, LIKELIHOODS) == "exact" and not family.is_tractable:
            raise TooLargeError(
                f'The exact log Z of {family} is out of reach. Leave `likelihood` at "auto" and sample with '
                "`pymc_ising.sample()`, which needs no log Z, or use a smaller or narrower model."
            )
        op = kind(
            family=family,
            likelihood=likelihood,
            sweeps=None if sweeps is None else check_count("sweeps", sweeps),
            dtype=check_choice("dtype", np.dtype(dtype).name, _DTYPES),
        )
        return cls(op, blocks)

    def variable(self, *, shape: Any = None, size: Any = None, rng: Any = None, return_next_rng: bool = False) -> Any:
        batch = self._batch(convert_shape(shape), convert_size(size))
        batches = {
            name: present_shape(block)[: block.ndim - core_ndim]
            for (name, block), core_ndim in zip(self.blocks.items(), self.op.ndims_params, strict=True)
        }
        check_batches(batches, None if batch is None else present_lengths(batch))
        rng = pytensor.shared(np.random.default_rng()) if rng is None else rng
        next_rng, variable = self.op.make_node(rng, batch, *self.blocks.values()).outputs
        return (next_rng, variable) if return_next_rng else variable

    def _batch(self, shape: tuple | None, size: tuple | None) -> tuple | None:
        if shape is None:
            return size
        if size is not None:
            raise ValueError("Pass `shape` or `size`, not both.")
        core = self.op.family.value_shape
        lengths = present_lengths(shape)
        if not may_equal(lengths[-len(core) :], core):
            raise ValueError(
                f"`shape` or `dims` give the shape {lengths}, but one value has shape {core}: the last axes "
                "must match it, and batch axes lead."
            )
        return shape[: -len(core)]

    def register(
        self,
        name: str,
        *,
        observed: Any = None,
        dims: Any = None,
        initval: Any = None,
        shape: Any = None,
        size: Any = None,
        rng: Any = None,
        **options: Any,
    ) -> TensorVariable:
        """Add the variable to the model in context."""
        if unknown := set(options) - {"total_size", "transform", "default_transform"}:
            raise TypeError(f"Unexpected arguments: {some_of(sorted(unknown))}.")
        if not isinstance(name, str):
            raise TypeError(f"The first argument must be the variable's name, not a {type(name).__name__}.")
        model = pm.modelcontext(None)
        dims = convert_dims(dims)
        family = self.op.family
        labels, orders = settle_orders(model, family, dims, list(self.blocks.values()), observed)
        states = columns = None
        if isinstance(observed, Variable):
            _check_symbolic_data(family, observed)
        elif observed is not None:
            states, columns = _read_observed(family, observed, labels, name)
            observed = family.space.to_values(states, self.op.dtype)
        if shape is None and size is None:
            shape = _implied_shape(model, dims, observed)

        is_partial = states is not None and not states.all()
        spec = replace(self, op=self.op.with_role("unknown")) if observed is None or is_partial else self
        variable = spec.variable(shape=shape, size=size, rng=rng)
        keep_orders(variable.owner.inputs[0], orders)
        variable.tag.column_names = columns or labels
        _check_observed_shape(variable, observed)
        if states is not None and is_partial:
            if any(options.values()):
                raise ValueError("A variable with missing cells takes no `total_size` or `transform`.")
            _warn_of_imputation(name, states, columns)
            initval = _read_initval(family, initval, (int(np.sum(states == 0)),), None)
            return register_partly_observed(model, name, variable, states, dims, initval)
        initval = _read_initval(family, initval, present_shape(variable), labels)
        return Built(name, variable, observed=observed, dims=dims, initval=initval, size=(), **options)


class Built(Discrete):
    """Lets PyMC register a variable that is already built."""

    @classmethod
    def dist(cls, variable: TensorVariable, **ignored: Any) -> TensorVariable:
        return variable


def _read_observed(
    family: Family, observed: Any, labels: Sequence[Hashable] | None, name: str
) -> tuple[np.ndarray, Sequence[Hashable] | None]:
    """The states, and the columns' names if the data had any. `Observations` have been read and checked already."""
    if isinstance(observed, Observations):
        table, names = observed, None
    else:
        table, names = family.read(observed, f"the data of {name!r}", labels, family.value_shape), names_of(observed)
    if 0 in table.shape:
        raise ValueError(f"The data of {name!r} has no rows: leave `observed` out to sample from the prior.")
    return table.states().reshape(*table.shape[:-1], *family.value_shape), (labels or names) if names else None


def _warn_of_imputation(name: str, states: np.ndarray, columns: Sequence[Hashable] | None) -> None:
    message = f"Data in {name} has {np.sum(states == 0):,} missing cells, to be imputed as {name}_unobserved."
    # A stray separator at the end of each line of a file makes such a column.
    if (
        columns is not None
        and states.shape[1:] == (len(columns),)
        and (empty := [columns[site] for site in np.flatnonzero(~states.any(axis=0)).tolist()])
    ):
        message += f" These columns are wholly empty, and so act as hidden sites: {some_of(empty)}."
    warnings.warn(message, ImputationWarning, stacklevel=4)


def _check_symbolic_data(family: Family, observed: Variable) -> None:
    if observed.owner and isinstance(observed.owner.op, MinibatchOp):
        observed = minibatch_source(observed)
    # PyMC itself refuses data that depends on random variables.
    if not rvs_in_graph([observed]) and not list(explicit_graph_inputs([observed])):
        check_data_container(family, observed)


def _implied_shape(model: pm.Model, dims: Any, observed: Any) -> tuple | None:
    if dims is not None:
        return shape_from_dims(dims, model)
    return None if observed is None else tuple(observed.shape)


def _check_observed_shape(variable: TensorVariable, observed: Any) -> None:
    if observed is None:
        return
    shape = present_shape(variable)
    found = present_shape(observed) if isinstance(observed, Variable) else observed.shape
    if not may_equal(found, shape):
        raise ValueError(f"The observed data has shape {found}, but `shape`, `size` or `dims` give {shape}.")


def _read_initval(family: Family, initval: Any, shape: tuple, labels: Sequence[Hashable] | None) -> Any:
    """PyMC does not check where a custom step starts."""
    if initval is None or isinstance(initval, str | Variable):
        return initval
    values = initval if shape_of(initval) else np.full(shape, initval)
    states = family.read(values, "`initval`", labels, shape_of(values)[-1:]).complete("`initval`")
    if None in shape:
        return family.space.to_values(states)
    try:
        return family.space.to_values(np.broadcast_to(states, shape).copy())
    except ValueError:
        raise ValueError(f"`initval` has shape {states.shape}, but the variable has shape {shape}.") from None
