"""The share of each item's variance that a network explains: Gelman, Goodrich, Gabry and Vehtari's (2019) R²."""

import numpy as np

from .._base.arrays import members_by
from .._base.naming import label_texts, places_of
from .._compat import InferenceData, result_group
from .._results import layout
from .._results.reading import Result
from .conditionals import GapChains, softmax
from .fit import NetworkFit, NetworkParameters, Respondents, network_field

# As many draws are used as make this many probabilities, within the bounds.
_WORK = 5e7
_DRAWS = 50, 400
# A forecast is the mean of so many chains' conditional means.
_FORECAST_CHAINS = 4


def predictability(idata: InferenceData, is_forecast: bool) -> np.ndarray | None:
    """As (draws, groups, items), from the rest of each row and its regressors or, in a forecast, from those alone.

    A forecast pools the groups, which share its slopes. None unless the result holds a whole network and its rows.
    """
    result = Result(idata)
    if (field := network_field(result)) is None:
        return None
    try:
        fit = NetworkFit(result, field)
    except ValueError:
        return None
    if (rows := _recorded_rows(idata, fit)) is None:
        return None
    copies = _FORECAST_CHAINS if is_forecast else 1
    is_known = rows.scores >= 0
    groups = members_by(0 * rows.groups if is_forecast else rows.groups)
    if is_forecast:
        rows = rows._replace(scores=np.full_like(rows.scores, -1)).of(np.tile(np.arange(len(is_known)), copies))
    # The chains add little error, and a summary of a result should not change from call to call.
    chains = GapChains(rows, (fit.n_levels - 1) // 2, np.random.default_rng(0))
    found = []
    for draw in fit.draws(int(np.clip(_WORK / rows.scores.size / fit.n_levels.max(), *_DRAWS))):
        means, squares = _moments(draw, chains.completed(draw)).reshape(2, copies, *is_known.shape)
        found.append([_explained(means[:, own], squares[:, own], is_known[own]) for own in groups])
    return np.array(found)


def _recorded_rows(idata: InferenceData, fit: NetworkFit) -> Respondents | None:
    field, constants = fit.field, result_group(idata, "constant_data") or {}
    names = layout.scores_name("x"), layout.groups_name("x"), layout.regressors_name("x")
    scores, groups, regressors = (constants.get(name) for name in names)
    if scores is None or (field.groups and groups is None) or (field.regressors and regressors is None):
        return None
    places = places_of(label_texts(field.labels or range(field.n_sites)), label_texts(scores["item"].values.ravel()))
    if places is None or scores.ndim != 2 or (groups is not None and len(np.unique(groups)) < fit.n_groups):
        return None
    n_rows = scores.sizes["row"]
    return Respondents(
        scores.transpose("row", "item").values[:, places].astype(int),
        np.zeros(n_rows, int) if groups is None else groups.values.astype(int),
        np.zeros((n_rows, 0)) if regressors is None else regressors.sortby("regressor").transpose("row", ...).values,
    )


def _moments(draw: NetworkParameters, rows: Respondents) -> np.ndarray:
    """Each cell's conditional mean, and that of its square."""
    probabilities = softmax(draw.logits(draw.inputs(rows), rows.groups[:, None], np.arange(rows.scores.shape[1])))
    return np.tensordot(np.arange(len(probabilities)) ** np.array([[1.0], [2.0]]), probabilities, 1)


@np.errstate(invalid="ignore", divide="ignore")
def _explained(means: np.ndarray, squares: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """From (chains, rows, items). The spread between a row's chains is no part of what its regressors explain."""

    def average(values: np.ndarray) -> np.ndarray:
        return (values * is_known).sum(axis=0) / is_known.sum(axis=0)

    expected = means.mean(axis=0)
    noise = means.var(axis=0, ddof=1) / len(means) if len(means) > 1 else 0.0
    centre = average(expected) ** 2
    return np.clip((average(expected**2 - noise) - centre) / (average(squares.mean(axis=0)) - centre), 0, 1)
