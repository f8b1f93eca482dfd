"""The PyMC distribution `Pairwise`, and its step method."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike
from pymc.distributions.distribution import Discrete
from pymc.step_methods import STEP_METHODS
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._base.intake import shape_of
from .._base.naming import in_site_order, names_of
from .._base.nominal import holds_numbers, read_nominal, read_states
from .._families import PairwiseFamily
from .._models import PairwiseModel
from .._models.pairwise import States, graph_of_tables, in_field_order, in_table_order, pairwise_family
from .arguments import Parameter, is_symbolic, present_shape, read_state_fields, read_tables, read_tensor
from .building import VariableSpec
from .categorical import item_names
from .distributions import check_alone, refuse_other_models
from .steps.gibbs import FieldGibbs
from .variables import FieldRV


class PairwiseRV(FieldRV):
    name = "pairwise"
    parameter_axes = "(e,a,c),(n,k)"
    _print_name = ("Pairwise", "\\operatorname{Pairwise}")


class Pairwise(Discrete):
    r"""A Markov random field of nominal items, with a full table of couplings on each edge. Values are 0 … K−1.

    .. math:: p(x) = \frac{1}{Z(J, b)} \exp\Big(\sum_i b_i(x_i) + \sum_{i<j} J_{ij}(x_i, x_j)\Big)

    Each edge counts once. log Z is handled as in :class:`Ising`. Fields can stand for the means of a table's rows and
    columns, so the data do not determine those: give `J` a prior such as ``pm.ZeroSumNormal(n_zerosum_axes=2)``.

    Parameters
    ----------
    name : str
    J
        The couplings, which may be random: shape (edges, K, K), or (K, K) if all edges share one table. The value of an
        edge's first node comes first, and batch axes before the edges. Or a :class:`PairwiseModel`, which supplies all
        the other parameters.
    b
        The fields, as for :class:`Potts`.
    graph, n_states
        As for :class:`PairwiseModel`.
    states
        The names of the values in `observed`, as for :class:`PairwiseModel`. Without it, a categorical column brings
        its categories, and a column of words has its own words in sorted order. Draws, imputed cells and `pm.Data` hold
        values from 0.
    likelihood, sweeps, dtype, **kwargs
        As for :class:`Ising`.
    """

    rv_type = PairwiseRV

    def __new__(
        cls,
        name: str,
        J: Parameter | PairwiseModel,
        b: Parameter = 0.0,
        *,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        states: States | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        family, blocks, values = _read_pairwise(J, b, graph, n_states, states, name, observed, kwargs.get("dims"))
        spec = VariableSpec.of(PairwiseRV, family, blocks, likelihood, sweeps, dtype)
        return spec.register(name, observed=values, **kwargs)

    @classmethod
    def dist(
        cls,
        J: Parameter | PairwiseModel,
        b: Parameter = 0.0,
        *,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        states: States | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        """The same distribution outside any model, for `pm.draw`, `pm.logp` or `pm.Mixture`."""
        family, blocks, _ = _read_pairwise(J, b, graph, n_states, states)
        return VariableSpec.of(PairwiseRV, family, blocks, likelihood, sweeps, dtype).variable(**kwargs)


class PairwiseGibbs(FieldGibbs):
    r"""Gibbs sweeps of a :class:`Pairwise` variable, or of its missing cells. `pymc.sample` assigns it by default.

    .. math:: p(x_i = c \mid \text{rest}) \propto \exp\Big(b_i(c) + \sum_j J_{ij}(c, x_j) + \ell_i(c)\Big)

    Arguments and stats are those of :class:`PottsGibbs`, but there are no cluster moves.
    """

    name = "pairwise_gibbs"
    _family_name = "Pairwise"


STEP_METHODS.append(PairwiseGibbs)


def _read_pairwise(
    J: Any,
    b: Any,
    graph: Graph | None,
    n_states: Any,
    states: Any,
    name: str = "",
    observed: Any = None,
    dims: Any = None,
) -> tuple[PairwiseFamily, dict, Any]:
    """The family, its blocks, and any observed states as values."""
    refuse_other_models("J", J, PairwiseModel)
    if isinstance(J, PairwiseModel):
        has_others = {"n_states": n_states is not None, "states": states is not None}
        check_alone(J, b=b, graph=None if graph == J.graph else graph, **has_others)
        # Names that the data brought would have nothing to do with the model's values.
        states = J.states or (None,) * J.graph.n_nodes
        return _read_pairwise(J.J, J.b, J.graph, J.n_states, states, name, observed, dims)
    shape: Any = present_shape(read_tensor("J", J)) if is_symbolic(J) else shape_of(J)
    graph = graph_of_tables(shape, graph)
    labels = graph.labels or (item_names(graph, observed, dims, b) if len(graph.shape) == 1 else None)
    what = f"the data of {name!r}"
    is_table = observed is not None and not is_symbolic(observed)
    if is_table:
        observed = in_site_order(what, observed, labels, graph.shape)
        if states is None and not holds_numbers(observed):
            _, n_states, states = read_nominal(observed, n_states, graph, what)
    family = pairwise_family(shape[-1], graph, n_states, states, labels)
    if is_table:
        codes = read_states(observed, graph.shape, family.counts, labels, what, family.states).states()
        observed = _named_like(np.where(codes, codes - 1.0, np.nan), observed)
    blocks = {
        "J": read_tables(J if is_symbolic(J) else in_table_order(J, family), family.block_shapes[0]),
        "b": read_state_fields("b", b if is_symbolic(b) else in_field_order(b, family), graph.shape, family.n_values),
    }
    return family, blocks, observed


def _named_like(values: np.ndarray, table: Any) -> Any:
    if values.shape != shape_of(table) or not names_of(table):
        return values
    return pd.Series(values, table.index) if values.ndim == 1 else pd.DataFrame(values, columns=table.columns)
