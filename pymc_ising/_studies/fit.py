"""A result of `network_model`, read by label, as one set of parameters for each draw."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.checks import some_of
from .._base.naming import label_texts
from .._base.states import CategoricalSpace
from .._families import Density, OrdinalFamily
from .._results.description import FieldDescription
from .._results.reading import Result
from .levels import RowNetwork, row_network


class Respondents(NamedTuple):
    """Scores with -1 where missing, and each row's group and regressors."""

    scores: np.ndarray
    groups: np.ndarray
    regressors: np.ndarray

    def of(self, rows: np.ndarray) -> "Respondents":
        return Respondents(*(array[rows] for array in self))


class NetworkParameters(NamedTuple):
    """Yes/no items are ordinal ones with two levels. Groups lead the first three."""

    family: OrdinalFamily
    couplings: np.ndarray
    matrices: np.ndarray
    # (groups, items, levels): 0 for the lowest score, and -inf for a level that the item lacks.
    thresholds: np.ndarray
    slopes: np.ndarray

    def inputs(self, rows: Respondents) -> np.ndarray:
        """What the rest of a complete row, and its regressors, add to the log odds of one more point on each item."""
        inputs = rows.regressors @ self.slopes
        if len(self.matrices) == 1:
            return inputs + rows.scores @ self.matrices[0]
        for group, matrix in enumerate(self.matrices):
            inputs[rows.groups == group] += rows.scores[rows.groups == group] @ matrix
        return inputs

    def logits(self, inputs: np.ndarray, groups: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Of each level of some cells, with the levels first. The arguments broadcast."""
        by_level = np.moveaxis(self.thresholds, -1, 0)[:, groups if len(self.matrices) > 1 else 0 * groups[:1], items]
        return by_level + np.multiply.outer(np.arange(len(by_level)), inputs)

    def density(self, group: int, regressors: np.ndarray) -> Density:
        """With a row of fields for each row of regressors, if there are any."""
        fields = np.where(self.family.has_value, self.thresholds[group], 0).ravel()
        if self.slopes.size:
            fields = fields + regressors @ np.kron(self.slopes, np.arange(self.family.n_values))
        return Density(self.family, self.couplings[group], fields)


def network_field(result: Result) -> FieldDescription | None:
    """The answers of a `network_model`, if that is what was sampled."""
    found = result.description.fields.get("x")
    return found if found and found.levels and "centred_thresholds" in result.description.parts else None


class NetworkFit:
    def __init__(self, result: Result, field: FieldDescription) -> None:
        self.field = field
        self.n_levels = np.array([len(own) for own in field.levels or ()])
        self.n_groups = len(field.groups or [None])
        self.n_draws = result.posterior.sizes["chain"] * result.posterior.sizes["draw"]
        self._result = result
        n_items = field.n_sites
        self._J = self._read("J") if field.graph.n_edges else [None] * self.n_draws
        self._thresholds = self._read("thresholds").reshape(self.n_draws, self.n_groups, n_items, -1)
        blocks = field.regressors.blocks(n_items) if field.regressors else {}
        self._slopes = {name: self._read(name) for name in blocks}
        self._family = OrdinalFamily(CategoricalSpace.of(self.n_levels), self._network(0).graph)

    def _network(self, draw: int) -> RowNetwork:
        slopes = {name: draws[draw] for name, draws in self._slopes.items()}
        return row_network(self.field.graph, self._J[draw], slopes, self.field.regressors)

    def _read(self, name: str) -> np.ndarray:
        if name not in self._result.posterior:
            raise ValueError(f"Predictions need the draws of {name!r}, which the result lacks. Keep it in `var_names`.")
        variable = self._result.variable(name)
        items = label_texts(variable.draws.coords["item"].values.ravel()) if "item" in variable.draws.coords else None
        is_in_order = items in (None, label_texts(self.field.labels or range(self.field.n_sites)))
        if variable.draws.shape[2:] != variable.whole_shape or not is_in_order:
            raise ValueError(
                f"Predictions need all of {name!r}, but some labels of {some_of(variable.draws.dims[2:])} were left "
                "out or moved. Pass the whole result."
            )
        return variable.draws.values.reshape(self.n_draws, *variable.whole_shape)

    def draws(self, count: int) -> Iterator[NetworkParameters]:
        """At most so many, evenly spaced over all the chains."""
        family = self._family
        first, second = family.graph.edges.T
        for number in np.linspace(0, self.n_draws - 1, min(count, self.n_draws)).round().astype(int):
            network = self._network(number)
            couplings = np.full((self.n_groups, len(first)), network.couplings if len(first) else 0, float)
            matrices = np.zeros((self.n_groups, family.n_units, family.n_units))
            matrices[:, first, second] = matrices[:, second, first] = couplings
            thresholds = np.where(family.has_value, np.pad(self._thresholds[number], [(0, 0), (0, 0), (1, 0)]), -np.inf)
            slopes = np.vstack([np.zeros((0, family.n_units)), *network.slopes], dtype=float)
            yield NetworkParameters(family, couplings, matrices, thresholds, slopes)
