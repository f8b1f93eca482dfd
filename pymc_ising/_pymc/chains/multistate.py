"""From a table of visits to a PyMC model in continuous time."""

import logging
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.variable import TensorVariable
from scipy.linalg import block_diag

from ..._base.checks import some_of
from ..._base.containers import as_pandas
from ..._base.covariates import Coding, choose_codings, covariate_table, design_matrix
from ..._base.naming import label_texts
from ..._markov.labels import MISSING, state_names
from ..._markov.panel import PanelColumns
from ..._markov.visits import Pairs, Visits, check_for_strays, check_possible, default_transitions, read_visits
from ..._results.multistate import transition_name
from ..replacements import add_replacement, read_priors
from .distributions import HiddenMarkov, MarkovChain

_logger = logging.getLogger("pymc")
# A rate may be 50 times the crude one, or a fiftieth, and a hazard ratio 20 or a twentieth.
_LOG_RATE_SD = 2.0
_EFFECT_SD = 1.5
# A state is mistaken for another about one time in twelve, and hardly ever more often than it is seen rightly.
_MISTAKE_LOG_ODDS = (-2.5, 1.0)


class _Scheme(NamedTuple):
    """Which changes and which mistakes can happen, as boolean matrices."""

    allowed: np.ndarray
    exact: list[int]
    mistakes: np.ndarray
    is_first_known: bool

    @property
    def can_show(self) -> np.ndarray:
        return self.mistakes | np.eye(len(self.allowed), dtype=bool)


class _Design(NamedTuple):
    """The covariates at the start of each interval."""

    codings: list[Coding]
    values: pd.DataFrame


def multistate_model(
    data: pd.DataFrame,
    *,
    id: Hashable | list[Hashable],
    time: Hashable,
    state: Hashable,
    allowed: Pairs | None = None,
    exact: Iterable[Hashable] = (),
    covariates: Any = None,
    misclassified: Pairs | None = None,
    first_known: bool | None = None,
    states: Iterable[Hashable] | None = None,
    missing: Hashable | Iterable[Hashable] = None,
    priors: Mapping[str, Any] | None = None,
) -> pm.Model:
    r"""A PyMC model of people who move between states in continuous time, and are seen at any times.

    .. math:: p(x_{t + s} = k \mid x_t = j) = \exp(Q s)_{jk}, \quad q_{jk}(z) = q_{jk} e^{\beta_{jk} (z - \bar z)}

    The likelihood is that of Kalbfleisch and Lawless (1985), given each person's first state. The times of the visits
    must not depend on the present state. How the table was read is logged.

    The model has the generator ``rates`` (from_state, to_state) and the ``mean_stay`` in each state that can be left,
    both at the covariates' means. Covariates add ``hazard_ratios`` (covariate, transition), for one unit or against the
    first category, and their logs, ``effects``. Mistakes add ``misclassification`` (true_state, seen_state). The
    observed variable is ``states`` (person, visit).

    Parameters
    ----------
    data
        One row per person and visit, in any order.
    id, time, state
        The names of those columns, as in `fit_markov_chain`. Times are numbers, or dates, which are counted in years.
    allowed
        The changes that can happen in an instant: pairs such as ``[("well", "ill"), ("ill", "dead")]``, a dict from
        each state to a list of others, or a labelled matrix. By default, all but those out of a state that is in
        `exact`, or after which nobody is seen.
    exact
        The absorbing states whose time of entry is known exactly, such as death.
    covariates
        The names of columns, or a table with the same rows: numbers, yes/no or categories. Each acts on every rate, and
        is held at its value from one row to the next. A row without a state can mark a change.
    misclassified
        Pairs of a true state and another that it can be seen as, in the same forms as `allowed`.
    first_known
        With `misclassified`, whether each person's first state is free of mistakes. By default it is if everyone has
        the same one. Otherwise the distribution of the first state is estimated, as ``initial``.
    states, missing
        All the states in order, and the labels that stand for a missing state, as in `fit_markov_chain`.
    priors
        Priors that replace the defaults below, by name and in the table's units. Each is a scalar distribution such as
        ``pm.Normal.dist(0, 1)``, or a function of ``name`` and ``dims`` that adds the variable to the model.

        - ``"log_rates"``: Normal(log r, 2), where r is the changes seen per unit of time, shared among a state's exits.
        - ``"effects"``: Normal(0, 1.5) between any two categories, or for two standard deviations of a number.
        - ``"mistakes"``: Normal(−2.5, 1), for the log odds of each mistake against the true state.

    Returns
    -------
    pymc.Model
    """
    frame = as_pandas(data)
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    visits = read_visits(frame, PanelColumns(id, time, state, None), states, missing)
    if states is None and allowed is None:
        check_for_strays(visits)
    scheme = _read_scheme(visits, allowed, exact, misclassified, first_known)
    design = _read_design(frame, covariates, visits, state)
    names = ["log_rates", *["effects"] * bool(design.codings), *["mistakes"] * bool(scheme.mistakes.any())]
    given = read_priors(priors, names)
    with pm.Model(coords=_coords(visits, scheme, design), model=None) as model:
        log_rates = _log_rates(visits, scheme, given)
        options = _rates_by_interval(log_rates, visits, scheme, design, given)
        options["times"] = _record("times", visits.padded(visits.times, np.nan), ("person", "visit"))
        _record("is_exact", np.isin(range(len(visits.states)), scheme.exact).astype(np.int8), ("state",))
        observed = visits.padded(np.where(visits.codes == MISSING, np.nan, visits.codes), np.nan)
        options |= {"exact": scheme.exact, "observed": observed, "dims": ("person", "visit")}
        if scheme.mistakes.any():
            emission = pm.Categorical.dist(_misclassification(scheme, given))
            HiddenMarkov("states", initial=_initial(visits, scheme), emission=emission, **options)
        else:
            MarkovChain("states", initial="first", **options)
    _logger.info(_describe(visits, scheme, design, model))
    return model


def _read_scheme(
    visits: Visits, allowed: Pairs | None, exact: Any, misclassified: Pairs | None, first_known: bool | None
) -> _Scheme:
    timed = sorted({visits.code(label, "exact") for label in visits.listed(exact)})
    changes = default_transitions(visits, timed) if allowed is None else visits.read_pairs(allowed, "allowed")
    mistakes = np.zeros_like(changes) if misclassified is None else visits.read_pairs(misclassified, "misclassified")
    if left := [visits.states[code] for code in timed if changes[code].any()]:
        raise ValueError(f"`allowed` leads out of {some_of(left)}, but only an absorbing state can be in `exact`.")
    if mistaken := [visits.states[code] for code in timed if mistakes[code].any() or mistakes[:, code].any()]:
        raise ValueError(f"`misclassified` names {some_of(mistaken)}, but a state in `exact` is known for certain.")
    if not isinstance(first_known, bool | np.bool_ | None):
        raise TypeError(f"`first_known` must be True or False, not {first_known!r}.")
    is_known = np.ptp(visits.codes[visits.panel.starts]) == 0 if first_known is None else first_known
    scheme = _Scheme(changes, timed, mistakes, bool(is_known) or not mistakes.any())
    can_start = np.eye(len(changes), dtype=bool) if scheme.is_first_known else scheme.can_show
    check_possible(visits, changes, scheme.can_show, can_start)
    return scheme


def _read_design(frame: pd.DataFrame, covariates: Any, visits: Visits, state: Hashable) -> _Design:
    table, columns = covariate_table(frame, covariates)
    if state in columns:
        raise ValueError(f"`covariates` names {state!r}, which is the state. Each state has its own rates already.")
    table = table.iloc[visits.panel.rows[:-1][visits.panel.follows]]
    codings = choose_codings(table)
    return _Design(codings, design_matrix(table, codings))


def _coords(visits: Visits, scheme: _Scheme, design: _Design) -> dict[str, Any]:
    names = state_names(visits.states)
    ids = [column.iloc[visits.panel.starts].tolist() for column in visits.panel.ids]
    people: list = ids[0] if len(ids) == 1 else label_texts(list(zip(*ids, strict=True))) or [0]
    coords = dict.fromkeys(("state", "from_state", "to_state"), names) | {
        "transient_state": [name for name, row in zip(names, scheme.allowed, strict=True) if row.any()],
        "transition": [transition_name(names[a], names[b]) for a, b in np.argwhere(scheme.allowed)],
        "person": state_names(people),
        "visit": range(visits.steps.max() + 1),
    }
    if design.codings:
        coords["covariate"] = list(design.values.columns)
    if scheme.mistakes.any():
        coords |= dict.fromkeys(("true_state", "seen_state"), names)
        coords["mistake"] = [f"{names[a]} as {names[b]}" for a, b in np.argwhere(scheme.mistakes)]
    return coords


def _record(name: str, values: np.ndarray, dims: tuple[str, ...]) -> TensorVariable:
    """A constant that goes into a result's `constant_data`. Unlike `pm.Data`, it takes NaN and cannot be set."""
    constant = pt.constant(values, name=name)
    pm.modelcontext(None).register_data_var(constant, dims=dims)
    return constant


def _log_rates(visits: Visits, scheme: _Scheme, given: dict[str, Any]) -> TensorVariable:
    """Adds what follows from them too."""
    if "log_rates" in given:
        log_rates = add_replacement("log_rates", given["log_rates"], "log_rates", ("transition",))
    else:
        before, after = visits.seen_pairs[:, scheme.allowed.any(axis=1)[visits.codes[visits.seen_pairs[0]]]]
        n_changes = max(np.count_nonzero(visits.codes[before] != visits.codes[after]), 1)
        time_at_risk = (visits.times[after] - visits.times[before]).sum() or visits.times.sum()
        n_exits = scheme.allowed.sum(axis=1)[np.nonzero(scheme.allowed)[0]]
        log_rates = pm.Normal("log_rates", np.log(n_changes / time_at_risk / n_exits), _LOG_RATE_SD, dims="transition")
    moves = _in_matrix(pt.exp(log_rates), scheme.allowed)
    leaving = moves.sum(axis=1)
    pm.Deterministic("rates", moves - np.eye(len(scheme.allowed)) * leaving, dims=("from_state", "to_state"))
    pm.Deterministic("mean_stay", 1 / leaving[np.flatnonzero(scheme.allowed.any(axis=1))], dims="transient_state")
    return log_rates


def _in_matrix(entries: TensorVariable, places: np.ndarray) -> TensorVariable:
    """Zero elsewhere. The entries may have leading axes."""
    return entries[..., np.maximum(places.cumsum().reshape(places.shape) - 1, 0)] * places


def _rates_by_interval(
    log_rates: TensorVariable, visits: Visits, scheme: _Scheme, design: _Design, given: dict[str, Any]
) -> dict[str, Any]:
    """The chain's arguments. Intervals with equal covariates share a generator."""
    if not design.codings:
        return {"rates": _in_matrix(pt.exp(log_rates), scheme.allowed)}
    dims = ("covariate", "transition")
    if "effects" in given:
        effects = add_replacement("effects", given["effects"], "effects", dims)
    else:
        standard = pm.Normal("standard_effects", 0, 1, dims=dims)
        effects = pm.Deterministic("effects", _effect_scales(design) @ standard, dims=dims)
    pm.Deterministic("hazard_ratios", pt.exp(effects), dims=dims)
    means = design.values.mean()
    patterns, places = np.unique(design.values.to_numpy(), axis=0, return_inverse=True)
    pattern_of = np.zeros(len(visits.codes), np.int64)
    pattern_of[:-1][visits.panel.follows] = places.ravel()
    pattern_of = visits.padded(pattern_of, 0)
    # With the shares of the reference categories, a result alone can tell them from misspelt ones.
    references = {
        f"{coding.name}: {coding.categories[0]}": 1 - means[coding.columns].sum()
        for coding in design.codings
        if coding.columns != [coding.name]
    }
    levels = {**means, **references}
    pm.modelcontext(None).add_coords({"covariate_level": list(levels), "pattern": range(len(patterns))})
    _record("covariate_means", np.array(list(levels.values())), ("covariate_level",))
    _record("covariate_patterns", patterns, ("pattern", "covariate"))
    _record("pattern_of", pattern_of, ("person", "visit"))
    rates = _in_matrix(pt.exp(log_rates + (patterns - means.to_numpy()) @ effects), scheme.allowed)
    return {"rates": rates[pattern_of[:, :-1]], "time_varying": True}


def _effect_scales(design: _Design) -> np.ndarray:
    """A root of the effects' prior covariance. Every two categories differ alike, whichever is the reference."""
    blocks = []
    for coding in design.codings:
        values = design.values[coding.columns[0]]
        spread = np.ptp(values) if values.nunique() == 2 else 2 * values.std()
        blocks.append(np.linalg.cholesky((1 + np.eye(len(coding.columns))) / 2) * _EFFECT_SD / spread)
    return block_diag(*blocks)


def _misclassification(scheme: _Scheme, given: dict[str, Any]) -> TensorVariable:
    if "mistakes" in given:
        log_odds = add_replacement("mistakes", given["mistakes"], "mistakes", ("mistake",))
    else:
        log_odds = pm.Normal("mistakes", *_MISTAKE_LOG_ODDS, dims="mistake")
    odds = _in_matrix(pt.exp(log_odds), scheme.mistakes) + np.eye(len(scheme.mistakes))
    return pm.Deterministic("misclassification", odds / odds.sum(axis=1)[:, None], dims=("true_state", "seen_state"))


def _initial(visits: Visits, scheme: _Scheme) -> Any:
    """Flat over the states that someone's first observation can come from."""
    if scheme.is_first_known:
        return "first"
    can_start = scheme.can_show[:, visits.codes[visits.panel.starts]].any(axis=1)
    if can_start.sum() == 1:
        return can_start.astype(float)
    shares = pm.Dirichlet("initial_shares", np.ones(can_start.sum()))
    return pm.Deterministic("initial", _in_matrix(shares, can_start), dims="state")


def _describe(visits: Visits, scheme: _Scheme, design: _Design, model: pm.Model) -> str:
    lines = [
        f"Read {np.count_nonzero(visits.codes != MISSING):,} visits of {len(visits.panel.starts):,} people. Rates are "
        f"per {visits.unit}.",
        f"Transitions: {', '.join(model.coords['transition'])}",
    ]
    for code in np.flatnonzero(~scheme.allowed.any(axis=1)):
        timing = "timed exactly" if code in scheme.exact else "only known to lie between two visits: see `exact`"
        lines.append(f"{visits.states[code]!r} is never left, and its entry is {timing}.")
    if design.codings:
        lines.append(f"Covariates: {', '.join(coding.describe() for coding in design.codings)}")
    if scheme.mistakes.any():
        lines.append(f"First states are {'free of mistakes' if scheme.is_first_known else 'open to mistakes too'}.")
    if visits.n_left_out:
        lines.append(f"{visits.n_left_out:,} more people have fewer than two states, which say nothing of the rates.")
    return "\n  ".join(lines)
