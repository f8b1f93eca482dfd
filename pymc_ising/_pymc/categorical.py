"""The PyMC distributions `Potts` and `Ordinal`, and their step methods."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike, DTypeLike
from pymc.distributions.distribution import Discrete
from pymc.distributions.shape_utils import convert_dims
from pymc.step_methods import STEP_METHODS
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._base.intake import Observations
from .._base.levels import Levels, SiteLevels, read_levels, score_answers
from .._base.missing import Missing, read_missing
from .._base.naming import in_site_order, names_of, places_of
from .._base.states import CategoricalSpace
from .._families import OrdinalFamily, PottsFamily
from .._models import OrdinalModel, PottsModel
from .._models.categorical import count_categories, in_row_order, read_class_count, read_thresholds
from .arguments import (
    Parameter,
    check_batches,
    is_symbolic,
    present_shape,
    read_biases,
    read_couplings,
    read_state_fields,
    read_tensor,
)
from .building import VariableSpec
from .coords import borrow_labels
from .distributions import check_alone, read_graph, refuse_other_models
from .steps.gibbs import FieldGibbs
from .variables import FieldRV


class PottsRV(FieldRV):
    name = "potts"
    parameter_axes = "(e),(n,k)"
    _print_name = ("Potts", "\\operatorname{Potts}")


class OrdinalRV(FieldRV):
    name = "ordinal"
    parameter_axes = "(e),(n,k)"
    _print_name = ("Ordinal", "\\operatorname{Ordinal}")


class Potts(Discrete):
    r"""A Potts field, in which neighbours tend to share one of K classes. Values are 0 … K−1, so ``mu[x]`` works.

    .. math:: p(x) = \frac{1}{Z(J, b)} \exp\Big(\sum_i b_i(x_i) + \sum_{i<j} J_{ij}\, 1[x_i = x_j]\Big)

    Each edge counts once. log Z is handled as in :class:`Ising`.

    Parameters
    ----------
    name : str
    J
        The couplings, as for :class:`Ising`. Or a :class:`PottsModel`, which supplies all the other parameters.
    b
        The fields, which may be random: a scalar, one per state, or an array of shape ``(*graph.shape, K)``. Batch axes
        come first. Adding one number to all the fields of a site changes nothing.
    n_states
        K, from 2 to 127.
    graph, likelihood, sweeps, dtype, **kwargs
        As for :class:`Ising`.
    """

    rv_type = PottsRV

    def __new__(
        cls,
        name: str,
        J: Parameter | PottsModel,
        b: Parameter = 0.0,
        *,
        n_states: int | None = None,
        graph: Graph | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        family, blocks = _read_potts(J, b, n_states, graph)
        return VariableSpec.of(PottsRV, family, blocks, likelihood, sweeps, dtype).register(name, **kwargs)

    @classmethod
    def dist(
        cls,
        J: Parameter | PottsModel,
        b: Parameter = 0.0,
        *,
        n_states: int | None = None,
        graph: Graph | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        """The same distribution outside any model, for `pm.draw`, `pm.logp` or `pm.Mixture`."""
        family, blocks = _read_potts(J, b, n_states, graph)
        return VariableSpec.of(PottsRV, family, blocks, likelihood, sweeps, dtype).variable(**kwargs)


class Ordinal(Discrete):
    r"""A Markov random field of ordinal items, such as a questionnaire's. Values are scores 0 … K−1.

    .. math:: p(x) = \frac{1}{Z} \exp\Big(\sum_i \mu_i(x_i) + \sum_i b_i x_i + \sum_{i<j} J_{ij} x_i x_j\Big)

    Each edge counts once, and :math:`\mu_i(0) = 0`. log Z is handled as in :class:`Ising`.

    Parameters
    ----------
    name : str
    J
        The couplings, as for :class:`Ising`. Or an :class:`OrdinalModel`, which supplies all the other parameters.
    thresholds
        :math:`\mu_i(1), \dots, \mu_i(K - 1)`, which may be random: shape (items, K − 1) for the largest K. An item's
        surplus thresholds are ignored. Batch axes come first.
    b
        A field that is linear in the score, as for :class:`Ising`: one value per item, with batch axes first. This is
        where covariates go, as in ``b=covariates @ slopes``.
    n_states
        Each item's number of categories, where they differ and `levels` does not say.
    levels
        The answers in `observed`, in order: one list for all items, or a dict of lists by column. It is required for
        words, and for numbers that do not start at 0, but not for an ordered categorical or a yes/no column. A level
        that nobody chose keeps its score. Draws, imputed cells and `initval` are scores.
    missing
        The codes and labels in `observed` that stand for a missing answer: one list, or a dict of lists by column.
    graph, likelihood, sweeps, dtype, **kwargs
        As for :class:`Ising`.
    """

    rv_type = OrdinalRV

    def __new__(
        cls,
        name: str,
        J: Parameter | OrdinalModel,
        thresholds: Parameter | None = None,
        *,
        b: Parameter | None = None,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        levels: Levels | None = None,
        missing: Missing | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        family, blocks, scores = _read_ordinal(
            J, thresholds, graph, n_states, levels, name, observed, kwargs.get("dims"), missing
        )
        spec = VariableSpec.of(OrdinalRV, family, _with_linear_field(family, blocks, b), likelihood, sweeps, dtype)
        return spec.register(name, observed=scores, **kwargs)

    @classmethod
    def dist(
        cls,
        J: Parameter | OrdinalModel,
        thresholds: Parameter | None = None,
        *,
        b: Parameter | None = None,
        graph: Graph | None = None,
        n_states: ArrayLike | None = None,
        levels: Levels | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        """The same distribution outside any model, for `pm.draw`, `pm.logp` or `pm.Mixture`. Its values are scores."""
        family, blocks, _ = _read_ordinal(J, thresholds, graph, n_states, levels)
        return VariableSpec.of(
            OrdinalRV, family, _with_linear_field(family, blocks, b), likelihood, sweeps, dtype
        ).variable(**kwargs)


class PottsGibbs(FieldGibbs):
    r"""Gibbs sweeps of a :class:`Potts` variable, or of its missing cells. `pymc.sample` assigns it by default.

    .. math:: p(x_i = c \mid \text{rest}) \propto \exp\Big(b_i(c) + \sum_j J_{ij}\, 1[x_j = c] + \ell_i(c)\Big)

    Arguments and stats are those of :class:`IsingGibbs`, with `method` ``"cluster"`` for Swendsen–Wang moves. The
    magnetization is 0 if the classes are equally large, and 1 if one has every site.
    """

    name = "potts_gibbs"
    _family_name = "Potts"


class OrdinalGibbs(FieldGibbs):
    r"""Gibbs sweeps of an :class:`Ordinal` variable, or of its missing cells. `pymc.sample` assigns it by default.

    .. math:: p(x_i = c \mid \text{rest}) \propto \exp\Big(\mu_i(c) + c \sum_j J_{ij} x_j + \ell_i(c)\Big)

    Arguments and stats are those of :class:`IsingGibbs`, but there are no cluster moves. The magnetization is the mean
    score.
    """

    name = "ordinal_gibbs"
    _family_name = "Ordinal"


STEP_METHODS.extend([PottsGibbs, OrdinalGibbs])


def _read_potts(J: Any, b: Any, n_states: int | None, graph: Graph | None) -> tuple[PottsFamily, dict]:
    refuse_other_models("J", J, PottsModel)
    if isinstance(J, PottsModel):
        check_alone(J, b=b, graph=None if graph == J.graph else graph, n_states=n_states not in (None, J.n_states))
        return _read_potts(J.J, J.b, J.n_states, J.graph)
    if n_states is None:
        raise TypeError("`Potts` needs `n_states`, the number of classes.")
    graph, J = read_graph(J, graph)
    n_states = read_class_count(n_states)
    fields = read_state_fields("b", in_row_order("b", b, graph), graph.shape, n_states)
    return PottsFamily(CategoricalSpace.of(n_states), graph), {"J": read_couplings(J, graph), "b": fields}


def _read_ordinal(
    J: Any,
    thresholds: Any,
    graph: Graph | None,
    n_states: Any,
    levels: Any,
    name: str = "",
    observed: Any = None,
    dims: Any = None,
    missing: Missing | None = None,
) -> tuple[OrdinalFamily, dict, Any]:
    """The family, its blocks, and any observed answers as scores."""
    refuse_other_models("J", J, OrdinalModel)
    if isinstance(J, OrdinalModel):
        check_alone(J, thresholds=thresholds, graph=None if graph == J.graph else graph, n_states=n_states)
        if levels is None and J.levels:
            by_name = zip(J.graph.labels or range(J.graph.n_nodes), J.levels, strict=True)
            levels = J.levels[0] if len(set(J.levels)) == 1 else {item: own for item, own in by_name if own}
        return _read_ordinal(J.J, J.thresholds, J.graph, J.n_states, levels, name, observed, dims, missing)
    if thresholds is None:
        raise TypeError("`Ordinal` needs `thresholds`, of shape (items, categories - 1).")
    graph, J = read_graph(J, graph)
    labels = graph.labels or (item_names(graph, observed, dims, thresholds) if len(graph.shape) == 1 else None)
    by_item = read_levels(levels, labels, graph.n_nodes)
    n_levels: ArrayLike = [len(own or ()) for own in by_item]
    if missing is not None and (observed is None or is_symbolic(observed)):
        raise ValueError("`missing` lists codes in a table of answers. Pass the table itself as `observed`.")
    if is_symbolic(observed):
        _check_container_holds_scores(by_item)
    elif observed is not None and not isinstance(observed, Observations):
        what = f"the data of {name!r}"
        codes = read_missing(missing, labels or range(graph.n_nodes))
        observed, n_levels = score_answers(in_site_order(what, observed, labels, graph.shape), by_item, what, codes)
        _check_starts_at_zero(np.asarray(observed)[..., n_levels == 0], what)
    thresholds = in_row_order("thresholds", thresholds, graph)
    shape = present_shape(read_tensor("thresholds", thresholds)) if is_symbolic(thresholds) else np.shape(thresholds)
    counts = count_categories(n_states, n_levels, shape[-1] if shape else None, graph, labels)
    if not is_symbolic(thresholds) and shape[:-1] == graph.shape:
        thresholds = read_thresholds(thresholds, counts, graph)
    fields = read_state_fields("thresholds", thresholds, graph.shape, int(counts.max()) - 1)
    blocks = {"J": read_couplings(J, graph), "thresholds": fields}
    return OrdinalFamily(CategoricalSpace.of(counts), graph), blocks, observed


def _with_linear_field(family: OrdinalFamily, blocks: dict, b: Any) -> dict:
    """It adds to each threshold in proportion to its score."""
    if b is None:
        return blocks
    field = read_biases("b", b, family.value_shape, family.site_labels)
    thresholds = blocks["thresholds"]
    check_batches({"thresholds": present_shape(thresholds)[:-2], "b": present_shape(field)[:-1]}, None)
    return blocks | {"thresholds": thresholds + field[..., None] * np.arange(1, family.n_values, dtype=field.dtype)}


def item_names(graph: Graph, observed: Any, dims: Any, thresholds: Any) -> Sequence[Hashable] | None:
    """Without labels on the graph: those that the variable will borrow, or else the table's columns."""
    dims = convert_dims(dims)
    if is_symbolic(observed) or not (columns := names_of(observed)):
        return pm.modelcontext(None).coords.get(dims[-1]) if dims else None
    fields = read_tensor("thresholds", thresholds) if is_symbolic(thresholds) else thresholds
    labels = borrow_labels(graph.shape, dims, fields, -2, observed)
    return labels or (None if places_of(range(graph.n_nodes), columns) else columns)


def _check_container_holds_scores(levels: SiteLevels) -> None:
    if any(own and own != tuple(range(len(own))) for own in levels):
        raise ValueError(
            "`levels` cannot recode `pm.Data` or another PyTensor variable: fill it with scores from 0 and leave "
            "`levels` out, or pass the table itself as `observed`."
        )


def _check_starts_at_zero(numbers: np.ndarray, name: str) -> None:
    given = numbers[~np.isnan(numbers)]
    if given.size and given.min() > 0:
        raise ValueError(
            f"The answers in {name} start at {given.min():g}, not at 0. List all the possible answers in order, as in "
            "`levels=[1, 2, 3, 4, 5]`, or `levels=range(5)` if they are scores and nobody chose 0."
        )
