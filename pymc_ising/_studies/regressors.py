"""A row's regressors, side by side: its covariates, the wave before, and the person's usual levels.

A person's usual level is the mean of their earlier answers, and the wave before enters as its departure from that
mean. If nothing carries over, the order of a person's rows is arbitrary, so that departure predicts nothing, however
people differ. The mean of *all* their rows would hold the future, and bias self-loops downwards (Nickell 1981). This is
the recursive mean adjustment of So and Shin (1999).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._base.checks import some_of
from .._base.covariates import Coding, choose_codings, design_matrix
from .._base.groups import Groups
from .._base.naming import label_text
from .._markov.waves import Interval
from .._results.description import RegressorDescription, WaveDescription
from .gaps import estimate_moments, fill_gaps
from .history import History, read_history
from .levels import estimate_correction

# The candidates for how many of a person's rows the mean of all people is worth: from an intraclass correlation of
# 0.9 down to one of 0.03.
_PRIOR_ROWS = np.geomspace(1 / 9, 32, 50)


class Study(NamedTuple):
    """All of a table's rows: the scores, the covariates as they stand, and the ids and then the time, if any."""

    scores: pd.DataFrame
    covariates: pd.DataFrame
    keys: list[pd.Series]

    @property
    def is_answered(self) -> np.ndarray:
        return self.scores.notna().any(axis=1).to_numpy()


class Regressors(NamedTuple):
    """Those of some of a study's rows, by position."""

    description: RegressorDescription
    rows: np.ndarray
    matrix: np.ndarray


def codings_of(description: RegressorDescription) -> list[Coding]:
    return [Coding(name, tuple(categories)) for name, categories in description.codings]


def covariate_labels(description: RegressorDescription) -> list[str]:
    return [label for coding in codings_of(description) for label in coding.columns]


def history_of(study: Study, waves: WaveDescription) -> History:
    return read_history(study.keys, study.is_answered, waves.interval, waves.person)


def learn_description(
    study: Study, groups: Groups | None, interval: Interval | None, person: str | None
) -> RegressorDescription:
    """How this study's regressors are made, so that those of new rows can be made alike."""
    if not study.keys:
        return _describe_covariates(study.covariates)
    history = read_history(study.keys, study.is_answered, interval, person).among(study.is_answered)
    _check_pairs(study, history)
    waves = WaveDescription([label_text(key.name) for key in study.keys], history.interval)
    has_levels = person is not None and history.people.max() > 0 and bool(count_later_pairs(study, history))
    found = _describe_covariates(
        study.covariates.iloc[np.flatnonzero(study.is_answered) if has_levels else history.later]
    )
    if has_levels:
        known = np.hstack([_coded(study, found, np.flatnonzero(study.is_answered)), study.scores])
        covariates, residuals = _standardised(known, len(found.sds), groups)
        prior_rows = _estimate_prior_rows(residuals, history)
        waves = replace(waves, person=person, origins=np.nanmean(known, axis=0).tolist(), prior_rows=prior_rows)
        waves = replace(waves, correction=estimate_correction(residuals, covariates, history, prior_rows))
    found = replace(found, waves=waves, sds=[*found.sds, *study.scores.iloc[history.earlier].std(ddof=0)])
    means, covariance = estimate_moments(_with_gaps(study, found, history))
    return replace(found, waves=replace(waves, means=means.tolist(), covariance=covariance.tolist()))


def regressors_of(study: Study, description: RegressorDescription, history: History | None = None) -> Regressors:
    """Of every row or, with waves, of the later row of each pair: by default, of each that has an answer."""
    if (waves := description.waves) is None:
        rows = np.arange(len(study.scores))
        return Regressors(description, rows, _coded(study, description, rows))
    history = history or history_of(study, waves).among(study.is_answered)
    matrix = fill_gaps(_with_gaps(study, description, history), np.array(waves.means), np.array(waves.covariance))
    return Regressors(description, history.later, matrix)


def count_later_pairs(study: Study, history: History) -> int:
    """Those whose person has answered before the earlier row too. Only they tell lagged effects from levels."""
    counts = history.running_totals(np.where(study.is_answered, 1, np.nan)[:, None])[1]
    return int(np.count_nonzero(counts[history.earlier] > 1))


def _check_pairs(study: Study, history: History) -> None:
    *ids, time = (key.name for key in study.keys)
    if len(history.later) < 2:
        raise ValueError(
            f"Only {len(history.later)} rows follow a row with answers at the step of {time!r} before"
            f"{f' and the same {some_of(ids)}' * bool(ids)}. Lagged effects need such pairs: check `id`, `time` and "
            "`interval`. The table must have one row for each person and wave."
        )
    for rows, which in ((history.earlier, "earlier"), (history.later, "later")):
        if unasked := list(study.scores.columns[study.scores.iloc[rows].isna().all()]):
            raise ValueError(
                f"Nobody answered {some_of(unasked)} in the {which} row of a pair of waves. Drop such columns. One "
                "that was asked only once can be a covariate, if it is copied to all of the person's rows."
            )


def _describe_covariates(table: pd.DataFrame) -> RegressorDescription:
    codings = choose_codings(table)
    matrix = design_matrix(table, codings)
    check_independent(matrix)
    # A rare category is scaled as a balanced one, as a rare item is.
    scales = matrix.std(ddof=0).mask(matrix.nunique() == 2, (matrix.max() - matrix.min()) / 2)
    plain = [(coding.name, list(coding.categories)) for coding in codings]
    return RegressorDescription(plain, matrix.std(ddof=0).tolist(), scales.tolist())


def check_independent(matrix: pd.DataFrame, groups: np.ndarray | None = None) -> None:
    """Refuse a covariate that the others, and the groups, determine: its effects could be anything."""
    if not matrix.size:
        return
    centred = matrix - matrix.groupby(np.zeros(len(matrix)) if groups is None else groups).transform("mean")
    pivots = np.zeros(matrix.shape[1])
    found = np.abs(np.diag(np.linalg.qr((centred / matrix.std(ddof=0)).fillna(0).to_numpy(), mode="r")))
    pivots[: len(found)] = found
    if redundant := list(matrix.columns[pivots < 1e-6 * np.sqrt(len(matrix))]):
        raise ValueError(
            f"The covariate {redundant[0]!r} follows exactly from the other covariates"
            f"{' and the groups' * (groups is not None)}, so their effects cannot be told apart. Drop one of them."
        )


def _coded(study: Study, description: RegressorDescription, rows: np.ndarray) -> np.ndarray:
    """The covariates as numbers. Only these rows need them, and the others are NaN."""
    coded = np.full((len(study.scores), len(description.scales)), np.nan)
    coded[rows] = design_matrix(study.covariates.iloc[rows], codings_of(description))
    return coded


def _with_gaps(study: Study, description: RegressorDescription, history: History) -> np.ndarray:
    """The pairs' regressors, with NaN for the earlier row's missing cells."""
    waves, scores = description.waves, study.scores.to_numpy()
    assert waves is not None
    if waves.person is None:
        return np.hstack([_coded(study, description, history.later)[history.later], scores[history.earlier]])
    needed = np.union1d(history.later, np.flatnonzero(study.is_answered))
    known = np.hstack([_coded(study, description, needed), scores]) - waves.origins
    totals, counts = history.running_totals(np.where(study.is_answered[:, None], known, np.nan))
    totals, counts = totals[history.earlier], counts[history.earlier]
    usual = totals / (counts + waves.prior_rows)
    departures = known[history.earlier] - totals / np.maximum(counts, 1)
    # A usual level already holds the effects of the person's usual covariates, so only the rest is new.
    surplus = known[history.later] - usual
    first = len(description.scales)
    return np.hstack([surplus[:, :first], departures[:, first:], usual[:, first:]])


def _standardised(known: np.ndarray, n_covariates: int, groups: Groups | None) -> tuple[np.ndarray, np.ndarray]:
    """The covariates, and what they and the groups leave of the scores."""
    is_answered = np.isfinite(known[:, n_covariates:]).any(axis=1)
    centred = known - np.nanmean(known, axis=0)
    sds = np.nanstd(known, axis=0)
    covariates, scores = np.split(centred / np.where(sds > 0, sds, 1), [n_covariates], axis=1)
    design = covariates if groups is None else np.hstack([covariates, np.eye(len(groups.names))[groups.of_rows]])
    slopes = np.linalg.lstsq(design[is_answered], np.nan_to_num(scores[is_answered]), rcond=None)[0]
    return covariates, scores - design @ slopes


def _estimate_prior_rows(residuals: np.ndarray, history: History) -> float:
    """The shrinkage under which earlier means best predict the next rows."""
    totals, counts = (each[history.earlier] for each in history.running_totals(residuals))
    errors = [np.nansum((residuals[history.later] - totals / (counts + rows)) ** 2) for rows in _PRIOR_ROWS]
    return float(_PRIOR_ROWS[np.argmin(errors)])


def describe_regressors(study: Study, regressors: Regressors) -> str:
    """Lines for the log."""
    description = regressors.description
    codings = codings_of(description)
    lines = [f"Covariates: {', '.join(coding.describe() for coding in codings)}"] if codings else []
    if waves := description.waves:
        lines += _describe_waves(study, waves)
    return "".join(f"\n  {line}" for line in lines)


def _describe_waves(study: Study, waves: WaveDescription) -> list[str]:
    history = history_of(study, waves).among(study.is_answered)
    *ids, time = waves.keys
    n_first = int(study.is_answered.sum()) - len(history.later)
    lines = [
        f"{len(history.later):,} pairs of rows are one step of {time!r} apart{f' within {some_of(ids)}' * bool(ids)}. "
        f"The other {n_first:,} rows with answers follow none, and serve only to predict later rows."
    ]
    if n_gaps := int(study.scores.iloc[history.earlier].isna().to_numpy().sum()):
        lines.append(
            f"{n_gaps:,} cells of the earlier rows are missing. As predictors, they are replaced by their regression "
            "on the row's other predictors."
        )
    if waves.person is not None:
        lines.append(
            f"The {history.people.max() + 1:,} values of {waves.person!r} are taken for people, whose usual levels are "
            f"allowed for. So lagged effects rest on the {count_later_pairs(study, history):,} pairs after a person's "
            "first two rows. The networks are corrected, approximately, for the error in those levels. To allow for no "
            "levels, as in one person's diary, pass `person=False`."
        )
    else:
        lines.append(
            "Usual levels are not allowed for: that takes a `person` column with several people, some of them with "
            "three rows or more. If sequences differ in level, that shows as lagged effects."
        )
    return lines
