"""The checks of one field."""

import numpy as np
import pandas as pd

from . import advice
from .fields import FieldDraws
from .report import Findings, chains_named
from .sites import SiteRates, count_sites
from .statistics import Limits, summarise, without_rounding_errors

_WORST_SITES = 5
# Chains are in different modes if their rates for a site differ by this much. At an ESS of 100 that is over
# five standard errors, so chance does not explain it even among 65,000 sites; and no rare flip can reach it.
_MODE_GAP = 0.75
_SLOW_SITE_ESS = 50


def check_field(field: FieldDraws, chains: list, limits: Limits | None, must_move: bool = True) -> Findings:
    """`limits` is None where mixing is not judged: the run is too short, or its draws are independent."""
    sites = count_sites(field.parts) if field.parts else None
    found = Findings(tables=[_totals_table(field, sites)])
    if sites is None:
        found.notes.append(f"The states of {field.name} were not kept, so its sites are unchecked.")
    frozen = _frozen_chains(field, sites) if must_move else []
    if frozen:
        found.problems.append(_frozen_message(field, [chains[chain] for chain in frozen]))
    if limits is None or len(frozen) == len(chains):
        found.tables += [] if sites is None else [sites.worst(_WORST_SITES)]
        return found
    mixing = _check_mixing(field, sites, found.tables[0], limits)
    has_classes = field.encoding == "categorical" or (sites is not None and sites.n_values > 2)
    if mixing.problems:
        allow = _allow_for_renaming if has_classes else _allow_for_a_flip
        mixing = allow(field, sites, found.tables[0], limits, mixing)
    elif field.symmetric and (sites or not has_classes) and _keeps_one_sign(field, sites):
        mixing.notes.append(_renaming_note(field) if has_classes else _flip_note(field))
    found.add(mixing)
    found.add(_check_exploration(field, sites, chains))
    return found


def _totals_table(field: FieldDraws, sites: SiteRates | None) -> pd.DataFrame:
    totals = field.totals
    if not totals and sites is not None:
        totals = {f"{field.name}_high_share": sites.high_share}
    draws = np.stack(list(totals.values()), axis=-1) if totals else np.empty((1, 1, 0))
    return summarise(without_rounding_errors(draws), list(totals))


def _frozen_chains(field: FieldDraws, sites: SiteRates | None) -> list[int]:
    if sites is not None:
        moved = sites.changed().any(axis=1)
        n_draws = sites.high_share.shape[1]
    elif field.flip_rate is not None:
        moved = field.flip_rate.any(axis=1)
        n_draws = field.flip_rate.shape[1]
    elif field.totals:
        totals = without_rounding_errors(np.stack(list(field.totals.values()), axis=-1))
        moved = np.ptp(totals, axis=1).any(axis=1)
        n_draws = totals.shape[1]
    else:
        return []
    return np.flatnonzero(~moved).tolist() if n_draws > 1 else []


def _frozen_message(field: FieldDraws, chains: list) -> str:
    if field.n_free == 0:
        return "Every site is clamped, so nothing was sampled. Put NaN in `clamp` where a site is free."
    what = f"No free site of {field.name} ever changes in {chains_named(chains)}"
    if field.independent:
        return (
            f"{what}. The draws are exact, so one state holds nearly all the probability, and they show "
            "nothing of the others. Raise `draws`, or use `pmi.marginals` for the exact probabilities."
        )
    return f"{what}: a frozen chain cannot show whether its state is certain or it is stuck. {advice.for_stuck(field)}"


def _check_mixing(
    field: FieldDraws, sites: SiteRates | None, totals: pd.DataFrame, limits: Limits, prefix: str = ""
) -> Findings:
    found = Findings()
    symptoms = [breach] if (breach := limits.breach(totals)) else []
    if sites is not None:
        found.tables.append(sites.worst(_WORST_SITES, prefix))
        if split := _different_modes(sites):
            also = f" {breach}." if breach else ""
            found.problems.append(
                f"The {'chains' if len(sites.rates) > 1 else 'two halves'} of {field.name} are in "
                f"different modes: {split}.{also} {advice.for_stuck(field)}"
            )
            return found
        if (ess := sites.pooled_ess()) < limits.min_ess:
            symptoms.append(f"its sites together have an ESS of about {ess:.0f}")
        elif not symptoms:
            found.notes += _slow_sites(field, found.tables[0])
    if symptoms:
        found.problems.append(
            f"The draws of {field.name} have not mixed: {'; '.join(symptoms)}. {advice.for_slow(field)}"
        )
    return found


def _different_modes(sites: SiteRates) -> str:
    rates = sites.chain_rates()
    gaps = np.ptp(rates, axis=0)
    if gaps.max() <= _MODE_GAP:
        return ""
    is_binary = sites.n_values == 2
    value, site = (1, gaps[1].argmax()) if is_binary else np.unravel_index(gaps.argmax(), gaps.shape)
    return (
        f"they disagree on {np.count_nonzero(gaps.max(axis=0) > _MODE_GAP):,} of {sites.n_sites:,} sites, and "
        f"{sites.name(int(site))} is {'high' if is_binary else value} in {rates[:, value, site].max():.0%} of the "
        f"draws of one and {rates[:, value, site].min():.0%} of another"
    )


def _slow_sites(field: FieldDraws, worst: pd.DataFrame) -> list[str]:
    slow = worst["ess_bulk"][worst["ess_bulk"] < _SLOW_SITE_ESS]
    if slow.empty:
        return []
    return [
        f"Some sites of {field.name} change slowly, such as {slow.idxmin()} (ESS {slow.min():.0f}). The "
        "field as a whole has mixed; run longer if those sites' own probabilities matter."
    ]


def _allow_for_a_flip(
    field: FieldDraws, sites: SiteRates | None, totals: pd.DataFrame, limits: Limits, raw: Findings
) -> Findings:
    """Judge again, on what a global flip leaves unchanged. That verdict counts only for a symmetric model."""
    magnetization = _centred_magnetization(field, sites)
    if magnetization is None or (sites is None and not field.symmetric):
        return raw
    name = totals.index[-1]
    size = summarise(without_rounding_errors(np.abs(magnetization))[..., None], [f"abs({name})"])
    aligned = None if sites is None else count_sites(sites.parts, align=True)
    folded = _check_mixing(field, aligned, pd.concat([totals.drop(name), size]), limits, "aligned ")
    if field.symmetric:
        folded.tables.insert(0, size)
        if not folded.problems:
            folded.notes.append(f"{_flip_note(field)} The R-hat of {name} does not count: abs({name}) does.")
        return folded
    if not folded.problems and sites is not None and _different_modes(sites):
        raw.problems[0] = (
            f"The chains of {field.name} are in different modes that are mirror images. The sampler did not "
            f"record the model as symmetric, so their weights may differ. {advice.for_stuck(field)} If the "
            "flip only swaps the labels of two classes, order the classes' parameters."
        )
    return raw


def _allow_for_renaming(
    field: FieldDraws, sites: SiteRates | None, totals: pd.DataFrame, limits: Limits, raw: Findings
) -> Findings:
    """Judge again, with each draw's classes renamed to match. That verdict counts only for a symmetric model."""
    if sites is None:
        return raw
    aligned = count_sites(sites.parts, align=True)
    renamed = _check_mixing(field, aligned, totals, limits, "aligned ")
    if field.symmetric:
        renamed.notes += [] if renamed.problems else [_renaming_note(field)]
        return renamed
    if _different_modes(sites) and not _different_modes(aligned):
        raw.problems[0] = (
            f"The chains of {field.name} have only swapped class names: once renamed, they agree on the sites. Pooled "
            "draws mix the classes up. Call `pymc_ising.relabel(idata, model)`, or tell the classes apart, as by an "
            "ordered transform on their means and `initval`s in that order."
        )
        raw.problems += renamed.problems
    elif _different_modes(sites):
        raw.problems[0] += " Swapped class names do not explain it."
    return raw


def _renaming_note(field: FieldDraws) -> str:
    return (
        f"Chains of {field.name} seldom or never swap their class names. The model is symmetric under renaming, so "
        "that is harmless to the energy and to which sites share a class. But at each site the renamed classes are "
        "equally probable, whatever the draws say."
    )


def _flip_note(field: FieldDraws) -> str:
    return (
        f"Chains of {field.name} seldom or never cross to their mirror image. The model is symmetric under "
        "a global sign flip, so that is harmless to the energy and the correlations. But each site's true "
        "probability is 1/2, whatever the draws say."
    )


def _centred_magnetization(field: FieldDraws, sites: SiteRates | None) -> np.ndarray | None:
    """The magnetization in spin coding, whatever the field's own."""
    names = [name for name in field.totals if name.endswith("magnetization")]
    if field.totals and not names:
        return None
    if sites is not None and (not names or field.encoding == "unknown"):
        return 2 * sites.high_share - 1
    if not names:
        return None
    values = field.totals[names[0]]
    return values if field.encoding == "spin" or values.min() < 0 else 2 * values - 1


def _keeps_one_sign(field: FieldDraws, sites: SiteRates | None) -> bool:
    if sites is not None:
        return bool((sites.chain_rates().max(axis=1) - 1 / sites.n_values).mean(axis=1).max() > 0.15)
    magnetization = _centred_magnetization(field, sites)
    return magnetization is not None and bool(np.abs(magnetization.mean(axis=1)).max() > 0.3)


def _check_exploration(field: FieldDraws, sites: SiteRates | None, chains: list) -> Findings:
    """Signs that the run may have missed a mode, though what it visited agrees."""
    found = Findings()
    if field.method == "tempering" and field.round_trips is not None:
        idle = [chains[chain] for chain in np.flatnonzero(field.round_trips.sum(axis=1) == 0)]
        if idle:
            found.notes.append(
                f"In {chains_named(idle)} no replica of {field.name} went to the hottest rung and back, so "
                "tempering did little there. A longer run gives it time to."
            )
    if len(chains) == 1 and sites is not None and field.n_free:
        still = field.n_free - int(sites.changed().sum())
        if still > field.n_free / 4:
            found.problems.append(
                f"{still:,} of the {field.n_free:,} free sites of {field.name} never change, and one chain "
                "cannot show whether they are certain or stuck. Run four chains."
            )
    return found
