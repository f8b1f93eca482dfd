"""What to do about chains that do not mix, by the sampler that made them."""

from .fields import FieldDraws

_LONGER = {
    "simulate": "Raise `thin` or `draws`",
    "step": 'Raise the sweeps in a draw, as in `sample(ising_gibbs={"sweeps": 10})`, or raise `draws`',
    "unknown": "Raise `draws` and `tune`",
}


def for_slow(field: FieldDraws) -> str:
    """The cure for chains that move, but too slowly for the length of the run."""
    longer = _LONGER[field.source]
    if field.method == "tempering":
        return f"{longer}. A longer `tune` also places the tempering ladder better."
    return f"{longer}. Or {other}." if (other := _other_method(field)) else f"{longer}."


def for_stuck(field: FieldDraws) -> str:
    """The cure for chains that a somewhat longer run would not free."""
    if other := _other_method(field):
        return f"A longer run seldom helps: {other}."
    if field.method in ("site by site", "folded", "coloured"):
        return "Sites move singly or in pairs, as one observation depends on several. Weaken the couplings."
    return for_slow(field)


def _other_method(field: FieldDraws) -> str:
    if field.method not in ("gibbs", "cluster"):
        return ""
    cluster = 'method="cluster" if the couplings are not frustrated, else ' * (field.method == "gibbs")
    where = "`simulate`" if field.source == "simulate" else "its step, `IsingGibbs` or `RBMGibbs`,"
    return f'pass {where} {cluster}method="tempering"'
