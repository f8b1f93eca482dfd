"""The checks of a run as a whole: its length, and what its samplers reported."""

import xarray as xr

from .report import Findings

FEWEST_DRAWS = 50
# Fewer divergences than this, as a share of the draws, are a note.
_DIVERGENT_SHARE = 1e-3


def check_size(n_chains: int, n_draws: int) -> Findings:
    found = Findings()
    if n_draws < FEWEST_DRAWS:
        found.problems.append(
            f"The run is too short to judge: a chain has {n_draws} draw{'s' * (n_draws > 1)}, and the "
            f"checks need {FEWEST_DRAWS}. Raise `draws`."
        )
    if n_chains == 1:
        found.notes.append(
            "There is one chain, so only its halves were compared, and a mode that it never left would go "
            "unseen. Run four chains."
        )
    return found


def check_divergences(stats: xr.Dataset) -> Findings:
    found = Findings()
    if "diverging" in stats and (count := int(stats["diverging"].sum())):
        n_draws = stats.sizes["chain"] * stats.sizes["draw"]
        (found.problems if count > _DIVERGENT_SHARE * n_draws else found.notes).append(
            f"NUTS had {count:,} divergence{'s' * (count > 1)} in {n_draws:,} draws, so it may have missed "
            "part of the posterior. Raise `target_accept`, or write hierarchical priors in non-centred "
            "form."
        )
    return found


def check_method(attrs: dict) -> Findings:
    """What `sample` recorded about its treatment of log Z."""
    found = Findings()
    method = str(attrs.get("ising_method", ""))
    if warning := attrs.get("ising_warning"):
        found.problems.append(str(warning))
    if "pseudo" in method:
        found.notes.append(
            "The draws come from a pseudo-likelihood. However well they mix, their intervals are too "
            "narrow: leave `likelihood` out for the full likelihood."
        )
    elif attrs.get("ising_approximate"):
        found.notes.append(
            f"The {method} step is approximate here, and R-hat and ESS cannot see its bias. To gauge that, "
            f'run again with more sweeps in `{method}=`, or with method="exact" if the model is small.'
        )
    return found
