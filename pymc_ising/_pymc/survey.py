"""The table behind a `network_model`, which its observed variable carries for `sample` to describe."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor.variable import TensorVariable

from .._base.graph import Graph
from .._base.groups import Groups
from .._base.items import Items
from .._results import layout

_TAG = "ising_survey"


@dataclass(frozen=True)
class Survey:
    items: Items
    groups: Groups | None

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

    def check_unchanged(self, model: pm.Model) -> None:
        if not np.array_equal(model[layout.scores_name("x")].get_value(), self.table):
            raise ValueError(
                "`pm.set_data` cannot change the answers of a network model. Call `network_model` on the new rows."
            )

    def attach(self, variable: TensorVariable) -> None:
        setattr(variable.tag, _TAG, self)


def survey_of(variable: TensorVariable) -> Survey | None:
    return getattr(variable.tag, _TAG, None)
