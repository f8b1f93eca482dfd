"""Each kind of object as plain fields, and back through the constructors that check them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import check_count
from .._base.graph import Graph
from .._markov import MarkovChainFit
from .._models import IsingModel, OrdinalModel, PairwiseModel, PottsModel, RBMModel
from .._models.labelled import LabelledRBMModel
from . import fits
from .labels import read_labels, write_labels

Fields = dict[str, Any]
Saved = (
    Graph
    | IsingModel
    | PottsModel
    | OrdinalModel
    | PairwiseModel
    | RBMModel
    | LabelledRBMModel
    | MarkovChainFit
    | fits.BoltzmannFit
)

_Kind = tuple[type, Callable[[Any], Fields], Callable[[Fields], Saved]]
_RBM_FIELDS = ("W", "b_visible", "b_hidden", "encoding", "labels")


def describe(obj: object) -> Fields:
    for name, (cls, write, _) in _KINDS.items():
        if isinstance(obj, cls):
            return {"kind": name, **write(obj)}
    if hasattr(obj, "model_"):
        cure = "Save an estimator's `model_`."
    else:
        cure = "It takes a Graph, a model, a fit, or the whole result of `sample` or `simulate`."
    raise TypeError(f"`save` cannot store a {type(obj).__name__}. {cure}")


def rebuild(fields: Fields) -> Saved:
    if fields["kind"] not in _KINDS:
        raise ValueError(f"it holds the unknown kind {fields['kind']!r}")
    *_, read = _KINDS[fields["kind"]]
    return read(fields)


def _write_graph(graph: Graph) -> Fields:
    return _attributes(graph, "shape", "edges", "edge_direction", "labels")


def _read_graph(fields: Fields) -> Graph:
    shape = tuple(check_count("shape", side) for side in fields["shape"])
    checked = Graph(math.prod(shape), fields["edges"], labels=read_labels(fields["labels"]))
    direction = fields["edge_direction"]
    if direction is not None and np.shape(direction) != (checked.n_edges,):
        raise ValueError("the edges and their directions differ in number")
    return Graph._trusted(shape, checked.edges, checked.labels, direction)


def _write_ordinal(model: OrdinalModel) -> Fields:
    levels = model.levels and list(map(write_labels, model.levels))
    return {**_attributes(model, "J", "thresholds", "n_states"), "levels": levels, "graph": _write_graph(model.graph)}


def _read_ordinal(fields: Fields) -> OrdinalModel:
    graph = _read_graph(fields["graph"])
    by_item = zip(graph.labels or range(graph.n_nodes), fields["levels"] or [None] * graph.n_nodes, strict=True)
    levels = {item: read_labels(own) or () for item, own in by_item if own}
    return OrdinalModel(**_pick(fields, "J", "thresholds", "n_states"), graph=graph, levels=levels)


def _write_markov(fit: MarkovChainFit) -> Fields:
    return {
        "states": write_labels(fit._labels),
        **_attributes(fit, "order", "unvisited"),
        "openings": fit._chain.openings.rows,
        "opening_counts": fit._chain.openings.counts,
        "steps": fit._chain.steps.rows,
        "step_counts": fit._chain.steps.counts,
    }


def _read_markov(fields: Fields) -> MarkovChainFit:
    rest = _pick(fields, "order", "unvisited", "openings", "opening_counts", "steps", "step_counts")
    return MarkovChainFit(read_labels(fields["states"]) or (), **rest)


def _attributes(obj: object, *names: str) -> Fields:
    """Public attributes, whose names are as fixed as the format's."""
    return {name: _WRITERS[name](getattr(obj, name)) if name in _WRITERS else getattr(obj, name) for name in names}


def _pick(fields: Fields, *names: str) -> Fields:
    return {name: _READERS[name](fields[name]) if name in _READERS else fields[name] for name in names}


def _by_arguments(cls: type, *names: str) -> _Kind:
    """For a class whose attributes of these names are its constructor's arguments."""
    return cls, lambda obj: _attributes(obj, *names), lambda fields: cls(**_pick(fields, *names))


def _by_site(convert: Callable) -> Callable:
    return lambda lists: lists and list(map(convert, lists))


_WRITERS: dict[str, Callable] = {"graph": _write_graph, "labels": write_labels, "classes": write_labels}
_READERS: dict[str, Callable] = {"graph": _read_graph, "labels": read_labels, "classes": read_labels}
_WRITERS["states"], _READERS["states"] = _by_site(write_labels), _by_site(read_labels)
# The class, the writer and the reader of each kind.
_KINDS: dict[str, _Kind] = {
    "Graph": (Graph, _write_graph, _read_graph),
    "IsingModel": _by_arguments(IsingModel, "J", "b", "encoding", "graph"),
    "PottsModel": _by_arguments(PottsModel, "J", "b", "n_states", "graph"),
    "OrdinalModel": (OrdinalModel, _write_ordinal, _read_ordinal),
    "PairwiseModel": _by_arguments(PairwiseModel, "J", "b", "n_states", "states", "graph"),
    "RBMModel": _by_arguments(RBMModel, *_RBM_FIELDS),
    "LabelledRBMModel": _by_arguments(LabelledRBMModel, *_RBM_FIELDS, "U", "b_class", "classes"),
    "MarkovChainFit": (MarkovChainFit, _write_markov, _read_markov),
    "BoltzmannFit": (
        fits.BoltzmannFit,
        lambda fit: {"model": describe(fit.model), **fits.write_fit(fit)},
        lambda fields: fits.read_fit(rebuild(fields["model"]), fields),
    ),
}
