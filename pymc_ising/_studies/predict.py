"""Predicting the answers of new rows from a result of `network_model`."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._base.checks import RandomSeed, as_generator, check_count, some_of, warn
from .._base.containers import as_pandas
from .._base.covariates import covariate_table
from .._base.exports import check_header
from .._base.items import read_frame
from .._base.levels import scores_and_levels
from .._base.memory import check_memory
from .._base.missing import Missing, answer_key, read_missing
from .._base.naming import in_row_order, label_text, label_texts
from .._base.progress import ProgressBar
from .._compat import InferenceData
from .._results.description import FieldDescription, RegressorDescription
from .._results.reading import Result
from .conditionals import cell_probabilities
from .fit import NetworkFit, Respondents, network_field
from .regressors import Study, history_of, regressors_of

_logger = logging.getLogger("pymc")
# In standard deviations of an item. Chains that mix leave an error of a few hundredths.
_NOTABLE_ERROR = 0.2


def predict(
    idata: InferenceData,
    data: ArrayLike,
    *,
    probabilities: bool = False,
    forecast: bool = False,
    groups: Hashable | ArrayLike | None = None,
    covariates: ArrayLike | None = None,
    missing: Missing | None = None,
    draws: int = 200,
    progressbar: bool = True,
    random_seed: RandomSeed = None,
) -> pd.DataFrame:
    """Each cell's expected answer, given the other answers of its row, its covariates and any earlier waves.

    A cell's own answer is never used for it, so the result can be compared with `data`. Missing cells are predicted
    too, and are summed out of the other cells' predictions. That is exact where a row's gaps can be filled in at most
    128 ways, and otherwise it is estimated by Gibbs chains.

    Parameters
    ----------
    idata
        A result of `sample` on a `network_model`, as returned or reloaded from a file.
    data
        Any number of rows, with every item and the model's covariates, groups, ids and time. Columns are matched by
        name, and others are ignored. An item may be wholly blank. Answers are scored as they were in the fit, and one
        that the fit did not know raises an error.
    probabilities
        Give the probability of each answer, in columns named by item and answer.
    forecast
        With waves, predict for each row the answers of the wave after it, from that row and the person's earlier ones,
        with its covariates unchanged. For other covariates, add a blank row for the next wave instead.
    groups, covariates
        As in `network_model`, if they are not columns of `data` under the names that they had in the fit.
    missing
        As in `network_model`.
    draws
        The most posterior draws to average over.
    progressbar
        Show progress once the work has lasted a second.
    random_seed
        The same seed gives the same estimates.

    Returns
    -------
    pandas.DataFrame
        The rows and items of `data`. An expectation is on the item's own scale if its answers are numbers. Otherwise it
        is a score from 0, which for yes/no items is the probability of yes. With waves, a row that follows no answered
        row is NaN, as is the forecast from a blank row. ``attrs["mcse"]`` is the largest error that chains add to an
        expected score, and 0 if none were needed.
    """
    result = Result(idata)
    if (field := network_field(result)) is None:
        raise ValueError("`idata` must come from `pymc_ising.sample` on a `network_model`, in version 0.2 or later.")
    if forecast and not (field.regressors and field.regressors.waves):
        raise ValueError("A forecast needs a model of waves. Pass `time` to `network_model`.")
    fit, n_draws, rng = NetworkFit(result, field), check_count("draws", draws), as_generator(random_seed)
    given = as_pandas(data)
    frame = read_frame(given.to_frame().T.infer_objects() if isinstance(given, pd.Series) else given)
    check_memory(24.0 * len(frame) * field.n_sites * fit.n_levels.max(), "The predictions", "Pass fewer rows at once.")
    answers = _item_columns(frame, field)
    levels = [tuple(map(_as_answer, own)) for own in field.levels or ()]
    scores = _read_scores(answers, levels, missing)
    places, regressors = _read_regressors(frame, scores, field.regressors, covariates, forecast)
    known = np.full((len(places), field.n_sites), -1) if forecast else scores.fillna(-1).to_numpy(int)[places]
    rows = Respondents(known, _read_groups(frame, field, groups, places), regressors)
    values = np.full((*scores.shape, fit.n_levels.max()), np.nan)
    with ProgressBar("Predicting", len(places), progressbar) as bar:
        values[places], errors = cell_probabilities(fit, rows, n_draws, rng, bar.advance)
    _report(errors / np.maximum(field.sds or 0, 0.5), len(frame) - len(places), answers.columns)
    table = _as_table(values, answers, levels, np.argsort(frame.columns.get_indexer(answers.columns)), probabilities)
    table.attrs["mcse"] = float(errors.max(initial=0))
    return table


def _as_answer(level: str) -> Hashable:
    """A result holds its levels as text."""
    key = answer_key(level)
    return level if type(key) is not float else int(key) if key.is_integer() else key


def _item_columns(frame: pd.DataFrame, field: FieldDescription) -> pd.DataFrame:
    """In the fit's order. A table without a header is taken in that order."""
    labels = label_texts(field.labels or range(field.n_sites))
    places = pd.Index(map(label_text, frame.columns)).get_indexer(labels)
    if places.max() < 0 and list(frame.columns) == list(range(len(labels))):
        return frame
    if absent := [label for label, place in zip(labels, places, strict=True) if place < 0]:
        check_header(frame)
        raise ValueError(
            f"The items {some_of(absent)} are not among the data's columns, {some_of(frame.columns, 12)}. Rename the "
            "columns as in the fit. To predict an item that nobody was asked, add it as a column of NaN."
        )
    return frame.iloc[:, places]


def _read_scores(answers: pd.DataFrame, levels: list[tuple], missing: Missing | None) -> pd.DataFrame:
    """Yes/no words and ordered categories would bring scales of their own."""
    scores, found = scores_and_levels(answers, tuple(levels), "the data", read_missing(missing, list(answers.columns)))
    for (name, column), own, fitted in zip(scores.items(), found, levels, strict=True):
        if own != fitted and (own, fitted) != (("no", "yes"), (0, 1)) and column.notna().any():
            raise ValueError(
                f"Column {name!r} has the answers {some_of(own or (), 11)}, but the result knows only "
                f"{some_of(fitted, 11)}. Code the answers as they were in the fit."
            )
    return scores


def _named_columns(frame: pd.DataFrame, names: Sequence[str], what: str) -> list[pd.Series]:
    """Columns or index levels, by the text of their names."""
    found = {label_text(name): frame.index.to_frame()[name] for name in frame.index.names if name is not None}
    found |= {label_text(name): column for name, column in frame.items()}
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"The model's {what} {some_of(absent)} must be among the columns, {some_of(found, 12)}.")
    return [found[name] for name in names]


def _read_regressors(
    frame: pd.DataFrame,
    scores: pd.DataFrame,
    description: RegressorDescription | None,
    covariates: ArrayLike | None,
    forecast: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can be predicted, and their regressors."""
    if covariates is not None and not (description and description.codings):
        raise ValueError("The model has no covariates. Leave `covariates` out.")
    if description is None:
        return np.arange(len(frame)), np.zeros((len(frame), 0))
    if covariates is None:
        names = [name for name, _ in description.codings]
        table = pd.DataFrame(dict(zip(names, _named_columns(frame, names, "covariates"), strict=True)), frame.index)
    else:
        table = covariate_table(frame, covariates)[0]
    if (waves := description.waves) is None:
        return regressors_of(Study(scores, table, []), description)[1:]
    study = Study(scores, table, _named_columns(frame, waves.keys, "ids and time"))
    # A missed wave often lacks its covariates too.
    history = history_of(study, waves).among(study.is_answered | table.notna().to_numpy().all(axis=1))
    if forecast:
        history = history._replace(earlier=np.flatnonzero(study.is_answered), later=np.flatnonzero(study.is_answered))
    if not len(history.later):
        raise ValueError(
            "No row of the data follows a row with answers, so there is nothing to predict from. Include the wave "
            "before or, to predict the wave after each row, pass `forecast=True`."
        )
    return regressors_of(study, description, history)[1:]


def _read_groups(frame: pd.DataFrame, field: FieldDescription, groups: object, places: np.ndarray) -> np.ndarray:
    """The number of the group of each of these rows."""
    if field.groups is None:
        if groups is not None:
            raise ValueError("The model has no groups. Leave `groups` out.")
        return np.zeros(len(places), int)
    given: Any = field.group_column if groups is None else as_pandas(groups)
    if np.isscalar(given):
        [given] = _named_columns(frame, [label_text(given)], "groups")
    if np.shape(given) != (len(frame),):
        raise ValueError(f"`groups` must be a column's name, or one of {some_of(field.groups)} for each row.")
    column = in_row_order("`groups`", given, frame.index) if isinstance(given, pd.Series) else pd.Series(given)
    codes, found = pd.factorize(column.iloc[places], use_na_sentinel=False)
    known = {answer_key(name): number for number, name in enumerate(field.groups)}
    keys = [answer_key(label_text(name)) for name in found]
    if strays := [name for name, key in zip(found, keys, strict=True) if key not in known]:
        raise ValueError(f"The groups include {some_of(strays)}, but the result knows only {some_of(field.groups)}.")
    return np.array([known[key] for key in keys])[codes]


def _report(errors: np.ndarray, n_left_out: int, items: pd.Index) -> None:
    if n_left_out:
        _logger.info(f"{n_left_out:,} rows have no answered wave to be predicted from, and are NaN.")
    if doubtful := list(items[errors.max(axis=0) > _NOTABLE_ERROR]):
        warn(
            f"For {some_of(doubtful)}, some predictions have a Monte Carlo error of up to {errors.max():.1f} standard "
            "deviations: the chains over their rows' many missing cells disagree. Raise `draws`, or sample longer."
        )


def _as_table(
    values: np.ndarray, answers: pd.DataFrame, levels: list[tuple], order: np.ndarray, probabilities: bool
) -> pd.DataFrame:
    if probabilities:
        cells = [(item, score) for item in order for score in range(len(levels[item]))]
        labels = [(answers.columns[item], levels[item][score]) for item, score in cells]
        columns = pd.MultiIndex.from_tuples(labels, names=["item", "answer"])
        return pd.DataFrame(values[:, *np.transpose(cells)], answers.index, columns)
    scales = np.zeros(values.shape[1:])
    for scale, own in zip(scales, levels, strict=True):
        scale[: len(own)] = range(len(own)) if any(isinstance(level, str) for level in own) else own
    return pd.DataFrame((values * scales).sum(axis=2), answers.index, answers.columns).iloc[:, order]
