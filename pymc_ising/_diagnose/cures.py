"""What to do about chains that do not mix, by the sampler that made them."""

from .fields import Field

RUN_LONGER = "Raise `draws` and `tune`."


def for_slow(field: Field) -> str:
    """The cure for chains that move, but too slowly for the length of the run."""
    longer = "Raise `thin` or `draws`" if field.source == "simulate" else "Raise `draws` and `tune`"
    other = _other_method(field)
    return f"{longer}, or {other}." if other else f"{longer}.{_ladder_note(field)}"


def for_stuck(field: Field) -> str:
    """The cure for chains that a somewhat longer run would not free."""
    if other := _other_method(field):
        return f"A longer run seldom helps: {other}."
    if field.method == "site by site":
        return "Only single flips are possible, as the likelihood ties sites together. Weaken the couplings."
    return for_slow(field)


def _other_method(field: Field) -> str:
    if field.method not in ("gibbs", "cluster"):
        return ""
    cluster = 'method="cluster" if the couplings are not frustrated, else ' * (field.method == "gibbs")
    where = "`simulate`" if field.source == "simulate" else "the step (`pmi.IsingGibbs` or `pmi.RBMGibbs`)"
    return f'pass {where} {cluster}method="tempering"'


def _ladder_note(field: Field) -> str:
    if field.method != "tempering":
        return ""
    return " A longer `tune` also places the tempering ladder better."
