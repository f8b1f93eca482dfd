"""The table behind a `network_model`, which its observed variable carries for `sample` to describe."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._base.groups import Groups
from .._base.items import Items
from .._results import layout
from .._results.description import RegressorDescription
from .._studies.regressors import Regressors, Study, regressors_of

_TAG = "ising_survey"


@dataclass(frozen=True)
class Survey:
    """`items` and `groups` hold the rows that the model observes. With waves, those are the later rows of pairs."""

    items: Items
    groups: Groups | None
    regressors: Regressors | None
    # The whole table, from which these can be made again on a result's scales.
    study: Study
    all_groups: Groups | None
    # The edges of `J`. With usual levels, the observed variable has all the others too.
    graph: Graph | None = None
    # Whether each item's thresholds are a parabola in the score.
    is_quadratic: np.ndarray | bool = False

    @classmethod
    def of(
        cls, items: Items, groups: Groups | None, study: Study, description: RegressorDescription | None
    ) -> "Survey":
        if description is None:
            return cls(items, groups, None, study, groups)
        regressors = regressors_of(study, description)
        scores = items.scores if has_row_labels(items.scores.index) else items.scores.reset_index(drop=True)
        observed = replace(items, scores=scores.iloc[regressors.rows])
        return cls(
            observed, groups and groups._replace(of_rows=groups.of_rows[regressors.rows]), regressors, study, groups
        )

    @property
    def blocks(self) -> dict[str, slice]:
        """The variables that hold slopes, and the regressors that each multiplies."""
        return self.regressors.description.blocks(len(self.items.n_levels)) if self.regressors else {}

    @cached_property
    def means(self) -> np.ndarray:
        """Of each item's scores, by group if there are groups. A group that was never asked takes the others' mean."""
        scores = self.items.scores
        if self.groups is None:
            return scores.mean().to_numpy()
        return scores.groupby(self.groups.of_rows).mean().fillna(scores.mean()).to_numpy()

    @cached_property
    def sds(self) -> np.ndarray:
        """Of each item's scores within the groups, pooled."""
        centres = self.means if self.groups is None else self.means[self.groups.of_rows]
        return np.sqrt(pd.DataFrame((self.items.scores.to_numpy() - centres) ** 2).mean().to_numpy())

    @cached_property
    def _by_group(self) -> list[np.ndarray]:
        scores = self.items.scores.to_numpy()
        return [scores] if self.groups is None else [scores[self.groups.of_rows == g] for g in range(len(self.means))]

    def is_answered_together(self, graph: Graph) -> np.ndarray:
        """As (groups, edges), whether anyone answered both items."""
        answered = [np.isfinite(scores).astype(np.float32) for scores in self._by_group]
        return np.array([(each.T @ each)[*graph.edges.T] > 0 for each in answered])

    @property
    def table(self) -> np.ndarray:
        """The scores, with -1 where missing."""
        return np.nan_to_num(self.items.scores.to_numpy(), nan=-1).astype(np.int8)

    @property
    def records(self) -> dict[str, tuple[np.ndarray, tuple[str, ...]]]:
        """What a result keeps of the rows, with its dims. Its `observed_data` has no table if cells are missing."""
        found: dict[str, tuple[np.ndarray, tuple[str, ...]]] = {layout.scores_name("x"): (self.table, ("row", "item"))}
        if self.groups:
            found[layout.groups_name("x")] = self.groups.of_rows.astype(np.int8), ("row",)
        if self.regressors:
            found[layout.regressors_name("x")] = self.regressors.matrix, ("row", "regressor")
        return found

    def check_unchanged(self, model: pm.Model) -> None:
        for name, (values, _) in self.records.items():
            present = model[name].get_value()
            if not np.array_equal(present, values.astype(present.dtype)):
                raise ValueError(
                    "`pm.set_data` cannot change the answers of a network model. Call `network_model` on the new rows."
                )

    def attach(self, variable: TensorVariable) -> None:
        setattr(variable.tag, _TAG, self)


def has_row_labels(index: pd.Index) -> bool:
    return index.is_unique and index.inferred_type in ("integer", "string")


def survey_of(variable: TensorVariable) -> Survey | None:
    return getattr(variable.tag, _TAG, None)
