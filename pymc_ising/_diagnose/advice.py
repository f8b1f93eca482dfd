"""What to do about chains that do not mix, by the sampler that made them."""

import json

from .fields import FieldDraws

_MORE_SWEEPS = 4
_USUAL_SWEEPS = 10


def for_slow(field: FieldDraws) -> str:
    """The cure for chains that move, but too slowly for the length of the run."""
    longer = _longer(field)
    if field.method == "tempering":
        return f"{longer}. A longer `tune` also places the tempering ladder better."
    return f"{longer}. Or {other}." if (other := _other_method(field)) else f"{longer}."


def for_stuck(field: FieldDraws) -> str:
    """The cure for chains that a somewhat longer run would not free."""
    if other := _other_method(field):
        return f"A longer run seldom helps: {other}."
    if field.method in ("site by site", "folded", "coloured", "expanded"):
        return "Sites move singly or in pairs, as one observation depends on several. Weaken the couplings."
    return for_slow(field)


def _longer(field: FieldDraws) -> str:
    if field.source != "step" or field.method == "exact":
        return "Raise `thin` or `draws`" if field.source == "simulate" else "Raise `draws` and `tune`"
    if field.sweeps is None:
        return "Raise the `sweeps` of its step, or raise `draws`"
    more = max(_USUAL_SWEEPS, _MORE_SWEEPS * field.sweeps)
    return f"Raise the sweeps in a draw from {field.sweeps}, as in {_call(field, sweeps=more)}, or raise `draws`"


def _other_method(field: FieldDraws) -> str:
    if field.method not in ("gibbs", "cluster"):
        return ""
    if field.method == "cluster" or not field.tries_clusters:
        return f"use {_call(field, method='tempering')}"
    return f'use {_call(field, method="cluster")} if the couplings are not frustrated, else method="tempering"'


def _call(field: FieldDraws, **setting: object) -> str:
    """How to give one setting to the sampler that made the draws."""
    if field.step:
        return f"`sample({field.step}={json.dumps(setting)})`"
    [(name, value)] = setting.items()
    return f"{name}={json.dumps(value)} in {'`simulate`' if field.source == 'simulate' else 'its step'}"
