"""What a result of `sample` says of itself.

It is one JSON text among the posterior's attributes. There it stays with the draws when they are sorted, cut or joined,
and neither PyMC nor ArviZ overwrites it. Elements of a variable are counted flat, in the order that `coords` gives.
"""

import json
import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from .._base.graph import Graph
from .._base.naming import label_texts
from .layout import EFFECTS, LAGGED, LEVELS

ATTRIBUTE = "ising_description"
VERSION = 2


@dataclass(frozen=True)
class LevelCorrection:
    """The weights of an approximate allowance for the error in people's usual levels. See `_studies/levels.py`."""

    # What multiplies each covariate's effects, `lagged` and its transpose in a row's slopes.
    of_effects: list[float]
    of_lagged: float
    of_reversed: float
    # What multiplies the symmetric parts of `level_effects` and of `lagged` in a row's couplings.
    levels_in_couplings: float
    lagged_in_couplings: float


@dataclass(frozen=True)
class WaveDescription:
    # The names of the ids and then of the time, and the time from one wave to the next.
    keys: list[str]
    interval: float | str | None = None
    # With usual levels: the id of people, the mean of each covariate and item, and how many rows that mean is worth.
    person: str | None = None
    origins: list[float] = field(default_factory=list)
    prior_rows: float = 0.0
    # Of the regressors, for filling their gaps.
    means: list[float] = field(default_factory=list)
    covariance: list[list[float]] = field(default_factory=list)
    correction: LevelCorrection | None = None

    @classmethod
    def from_plain(cls, entry: dict[str, Any]) -> "WaveDescription":
        correction: Any = entry.get("correction") and LevelCorrection(**entry["correction"])
        return cls(**entry | {"correction": correction})


@dataclass(frozen=True)
class RegressorDescription:
    """How `network_model` made each row's regressors. See `_studies/regressors.py`."""

    # Each covariate's name and categories.
    codings: list[tuple[str, list[str]]]
    # Of the coded covariates, and then of the items in the earlier rows.
    sds: list[float]
    # What the priors take for each coded covariate's sd.
    scales: list[float]
    waves: WaveDescription | None = None

    @classmethod
    def from_plain(cls, entry: dict[str, Any]) -> "RegressorDescription":
        waves = entry["waves"] and WaveDescription.from_plain(entry["waves"])
        return cls(entry["codings"], entry["sds"], entry["scales"], waves)

    def blocks(self, n_items: int) -> dict[str, slice]:
        """The variables that hold the slopes, and the regressors that each multiplies."""
        has_levels = self.waves is not None and self.waves.person is not None
        widths = {EFFECTS: len(self.scales), LAGGED: n_items * bool(self.waves), LEVELS: n_items * has_levels}
        ends = np.cumsum([*widths.values()]).tolist()
        return {name: slice(end - width, end) for (name, width), end in zip(widths.items(), ends, strict=True) if width}


@dataclass(frozen=True)
class FieldDescription:
    """One of our variables. What is None is not known, or does not apply."""

    family: str | None = None
    encoding: str | None = None
    # Of every site, or of each.
    n_states: list[int] | None = None
    n_sites: int = 0
    labels: list | None = None
    # The order of the data's columns or of the sites' dimension, where the graph has no labels.
    columns: list | None = None
    edges: list[list[int]] | None = None
    # The sd of each item in the observed rows, within groups.
    sds: list[float] | None = None
    # From `network_model`: each item's answers in the order of their scores, and the names of the groups.
    levels: list[list[str]] | None = None
    groups: list[str] | None = None
    # The column that held the groups, if one did.
    group_column: str | None = None
    regressors: RegressorDescription | None = None

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.n_sites, self.edges or [], labels=self.labels)


@dataclass(frozen=True)
class VariableDescription:
    # The field whose edges the last axis follows.
    field: str | None = None
    # The variable that is zero where this one is excluded. An indicator names itself.
    indicator: str | None = None
    # The elements of which the data say nothing.
    uninformed: list[int] | None = None
    # If it is directed, the block of the field's regressors that its first axis follows. The last follows the sites.
    sources: str | None = None


@dataclass(frozen=True)
class SlabDescription:
    """A prior that is centred on zero: a distribution of `scipy.stats`, with its shape parameters and its scale."""

    name: str
    distribution: str
    shapes: list[float]
    scale: Any
    # Whether `sample_stats` holds a factor on that scale for each draw.
    is_learnt: bool
    # An element bears on the likelihood where all of these variables are not zero.
    used_with: list[str]


@dataclass(frozen=True)
class IndicatorDescription:
    # The prior probability of inclusion, if it is fixed and known.
    prior: Any = None
    # Whether `sample_stats` holds that of each draw instead.
    is_learnt: bool = False
    slabs: list[SlabDescription] = field(default_factory=list)
    # Whether the slabs of an edge bear on all of its elements, as they do between groups.
    shares_slabs: bool = False


@dataclass(frozen=True)
class Description:
    fields: dict[str, FieldDescription] = field(default_factory=dict)
    variables: dict[str, VariableDescription] = field(default_factory=dict)
    indicators: dict[str, IndicatorDescription] = field(default_factory=dict)
    # Variables that serve only to make another, which stands for them in tables and checks.
    parts: dict[str, str] = field(default_factory=dict)
    # The prior probability that groups do not differ at all, and the variable that is zero if they do not.
    no_difference: tuple[float, str] | None = None
    # The dimensions of each array that the above refers to, and their labels: as text, or a count of numbers from 0.
    dims: dict[str, list[str]] = field(default_factory=dict)
    coords: dict[str, list[str] | int] = field(default_factory=dict)

    def add_axes(self, arrays: Iterable[xr.DataArray]) -> None:
        for array in arrays:
            self.dims[str(array.name)] = dims = [str(dim) for dim in array.dims if dim not in ("chain", "draw")]
            for dim in dims:
                labels = array.get_index(dim).tolist()
                self.coords[dim] = len(labels) if labels == [*range(len(labels))] else label_texts(labels)

    def shape_of(self, name: str) -> tuple[int, ...]:
        labels = [self.coords[dim] for dim in self.dims[name]]
        return tuple(own if isinstance(own, int) else len(own) for own in labels)

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **vars(self)}, default=_plain, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Description":
        content = json.loads(text)
        if (version := content.pop("version")) > VERSION:
            raise ValueError(
                f"The result is in format version {version}, newer than the version {VERSION} that this pymc-ising "
                "reads. Upgrade pymc-ising."
            )
        for indicator in content["indicators"].values():
            indicator["slabs"] = [SlabDescription(**slab) for slab in indicator["slabs"]]
        for entry in content["fields"].values():
            entry["regressors"] = entry.get("regressors") and RegressorDescription.from_plain(entry["regressors"])
        kinds = {"fields": FieldDescription, "variables": VariableDescription, "indicators": IndicatorDescription}
        for key, kind in kinds.items():
            content[key] = {name: kind(**entry) for name, entry in content[key].items()}
        return cls(**content)


def description_of(posterior: xr.Dataset | None) -> Description:
    """An empty one for the results of other samplers."""
    # Where runs differ in an attribute, `arviz.concat` lists its values.
    texts = {*np.ravel(np.array([] if posterior is None else posterior.attrs.get(ATTRIBUTE, []), object))}
    if len(texts) > 1:
        raise ValueError("The result joins runs of different models or data. Summarise each run alone.")
    return Description.from_json(texts.pop()) if texts else Description()


def plain_labels(labels: Iterable[Hashable] | None) -> list | None:
    """As JSON can hold them: all whole numbers, or else all text. None if they only count from 0."""
    labels = list(labels or ())
    if all(isinstance(label, numbers.Integral) for label in labels):
        return None if labels == [*range(len(labels))] else [int(label) for label in labels]  # type: ignore[call-overload]
    return label_texts(labels)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return {name: getattr(value, name) for name in value.__dataclass_fields__}
