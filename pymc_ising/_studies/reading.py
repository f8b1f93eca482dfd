"""Splitting a study's table into answers, groups, covariates, ids and times."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._base.covariates import covariate_table
from .._base.groups import Groups, split_groups
from .._base.items import check_frame
from .._markov.panel import key_columns


class StudyColumns(NamedTuple):
    """All on the same rows. `keys` are the ids and then the time, or empty without waves."""

    answers: pd.DataFrame
    groups: Groups | None
    covariates: pd.DataFrame
    keys: list[pd.Series]


def split_study(
    frame: pd.DataFrame, groups: Any, covariates: Any, id: Hashable | list[Hashable], time: Hashable
) -> StudyColumns:
    """A column may serve twice, as the time and as a covariate. Whatever has no other part is an item."""
    if id is not None and time is None:
        raise ValueError(
            "`id` needs `time`, the column that orders each person's rows. If every row is another person, drop the "
            "column of ids, or make it the index."
        )
    table, taken = covariate_table(frame, covariates)
    keys = [] if time is None else key_columns(frame, id, time)
    answers, grouping = split_groups(frame, groups)
    if len(answers) < len(frame):
        is_kept = frame.notna().any(axis=1).to_numpy()
        table, keys = table[is_kept], [key[is_kept] for key in keys]
    answers = answers.drop(columns=[*taken, *(key.name for key in keys)], errors="ignore")
    _check_no_covariate_is_an_item(answers, table)
    return StudyColumns(check_frame(answers), grouping, table, keys)


def _check_no_covariate_is_an_item(answers: pd.DataFrame, covariates: pd.DataFrame) -> None:
    for name, covariate in covariates.items():
        pattern = pd.factorize(covariate)[0]
        for item, column in answers.items():
            if np.array_equal(pd.factorize(column)[0], pattern):
                raise ValueError(
                    f"Column {item!r} splits the rows just as the covariate {name!r} does, and would be read as an "
                    f"item. Name {item!r} itself in `covariates`, or drop the column."
                )
