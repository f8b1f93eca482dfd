"""Finding the fields in a result, and what their sampler recorded about them."""

import re
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from .._simulation.moving import STEP_METHODS

TOTALS = ("energy", "magnetization")


@dataclass(frozen=True)
class FieldDraws:
    """Sites that one sampler moves together."""

    name: str
    # "simulate", "step" for one of this package's PyMC steps, or "unknown" for any other binary array.
    source: str
    # The states as (chain, draw, ...) arrays: two for an RBM's layers, and none if they were not kept.
    parts: list[xr.DataArray]
    # The energy and the magnetization, in that order, under the names that the result has for them.
    totals: dict[str, np.ndarray] = field(default_factory=dict)
    method: str = "unknown"
    symmetric: bool = False
    encoding: str = "unknown"
    n_free: int | None = None
    flip_rate: np.ndarray | None = None
    round_trips: np.ndarray | None = None
    # Whether cluster moves may help this kind of field.
    tries_clusters: bool = True
    # The keyword of its step in `sample`, and that step's sweeps in a draw, where they were recorded.
    step: str | None = None
    sweeps: int | None = None

    @property
    def independent(self) -> bool:
        """A step's exact draws still depend on the other variables."""
        return self.method == "exact" and self.source == "simulate"

    @property
    def variables(self) -> set[str]:
        """The names that it stands for. Imputed cells stand for their table, whose other cells are data."""
        names = {self.name, self.name.removesuffix("_unobserved"), *self.totals}
        return names | {str(part.name) for part in self.parts}


def find_fields(variables: dict[str, xr.DataArray], attrs: dict, stats: xr.Dataset) -> list[FieldDraws]:
    """The fields that this package's samplers recorded."""
    if "ising_free_sites" in attrs:
        return [_simulated(variables, attrs, stats)]
    names = [str(name).removesuffix("_flip_rate") for name in stats if str(name).endswith("_flip_rate")]
    return [_stepped(name, variables, stats) for name in names]


def is_binary_array(variable: xr.DataArray) -> bool:
    """Whether a variable has several sites, and only the values of one coding."""
    if variable.size <= variable.shape[0] * variable.shape[1]:
        return False
    values = variable.values
    lows = {0, -1}
    for chain in values:
        # The first draw alone rules out nearly every other variable.
        for rows in (chain[:1], *np.array_split(chain, max(1, chain.size >> 22))):
            high = rows == 1
            lows = {low for low in lows if (high | (rows == low)).all()}
            if not lows:
                return False
    return True


def _simulated(variables: dict[str, xr.DataArray], attrs: dict, stats: xr.Dataset) -> FieldDraws:
    parts = [variables[name] for name in ("x", "v", "h") if name in variables]
    return FieldDraws(
        " and ".join(str(part.name) for part in parts) or "the field",
        "simulate",
        parts,
        {name: variables[name].values for name in TOTALS if name in variables},
        str(attrs.get("ising_method", "unknown")),
        # Joining runs with `arviz.concat` makes a list of an attribute that differs.
        bool(np.all(attrs.get("ising_symmetric", False))),
        str(attrs.get("ising_encoding", "unknown")),
        int(np.max(attrs["ising_free_sites"])),
        round_trips=_statistic(stats, "round_trips"),
        tries_clusters=bool(np.all(attrs.get("ising_tries_clusters", True))),
    )


def _stepped(name: str, variables: dict[str, xr.DataArray], stats: xr.Dataset) -> FieldDraws:
    totals = {f"{name}_{total}": _statistic(stats, f"{name}_{total}") for total in TOTALS}
    symmetric = _statistic(stats, f"{name}_symmetric")
    method = _statistic(stats, f"{name}_method")
    step = _step_of(name, stats)
    return FieldDraws(
        name,
        "step",
        [variables[name]] if name in variables else [],
        {total: values for total, values in totals.items() if values is not None},
        "unknown" if method is None else STEP_METHODS[int(method[0, -1])],
        symmetric is not None and bool(symmetric.all()),
        flip_rate=_statistic(stats, f"{name}_flip_rate"),
        round_trips=_statistic(stats, f"{name}_round_trips"),
        tries_clusters=bool(np.all(stats.get(f"{name}_tries_clusters", True))),
        step=step,
        sweeps=int(stats[f"{name}_{step}_sweeps"].max()) if step else None,
    )


def _step_of(name: str, stats: xr.Dataset) -> str | None:
    """Statistics are numbers, so a step's name stands in that of one."""
    matches = (re.fullmatch(rf"{re.escape(name)}_([a-z]+_gibbs)_sweeps", str(statistic)) for statistic in stats)
    return next((match[1] for match in matches if match), None)


def _statistic(stats: xr.Dataset, name: str) -> np.ndarray | None:
    return stats[name].transpose("chain", "draw").values if name in stats else None
