"""Each kind of object as plain fields, and back through the constructors that check them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import check_count
from .._base.graph import Graph
from .._markov import MarkovChainFit
from .._models import IsingModel, OrdinalModel, PottsModel, RBMModel
from .._models.labelled import LabelledRBMModel
from . import fits
from .labels import read_labels, write_labels

Fields = dict[str, Any]
Saved = (
    Graph | IsingModel | PottsModel | OrdinalModel | RBMModel | LabelledRBMModel | MarkovChainFit | fits.BoltzmannFit
)

_RBM_FIELDS = ("W", "b_visible", "b_hidden", "encoding")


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
    return {**_attributes(graph, "shape", "edges", "edge_direction"), "labels": write_labels(graph.labels)}


def _read_graph(fields: Fields) -> Graph:
    shape = tuple(check_count("shape", side) for side in fields["shape"])
    checked = Graph(math.prod(shape), fields["edges"], labels=read_labels(fields["labels"]))
    direction = fields["edge_direction"]
    if direction is not None and np.shape(direction) != (checked.n_edges,):
        raise ValueError("the edges and their directions differ in number")
    return Graph._trusted(shape, checked.edges, checked.labels, direction)


def _write_ising(model: IsingModel) -> Fields:
    return {**_attributes(model, "J", "b", "encoding"), "graph": _write_graph(model.graph)}


def _read_ising(fields: Fields) -> IsingModel:
    return IsingModel(**_pick(fields, "J", "b", "encoding"), graph=_read_graph(fields["graph"]))


def _write_potts(model: PottsModel) -> Fields:
    return {**_attributes(model, "J", "b", "n_states"), "graph": _write_graph(model.graph)}


def _read_potts(fields: Fields) -> PottsModel:
    return PottsModel(**_pick(fields, "J", "b", "n_states"), graph=_read_graph(fields["graph"]))


def _write_ordinal(model: OrdinalModel) -> Fields:
    levels = model.levels and list(map(write_labels, model.levels))
    return {**_attributes(model, "J", "thresholds", "n_states"), "levels": levels, "graph": _write_graph(model.graph)}


def _read_ordinal(fields: Fields) -> OrdinalModel:
    graph = _read_graph(fields["graph"])
    by_item = zip(graph.labels or range(graph.n_nodes), fields["levels"] or [None] * graph.n_nodes, strict=True)
    levels = {item: read_labels(own) or () for item, own in by_item if own}
    return OrdinalModel(**_pick(fields, "J", "thresholds", "n_states"), graph=graph, levels=levels)


def _write_rbm(model: RBMModel | LabelledRBMModel) -> Fields:
    return {**_attributes(model, *_RBM_FIELDS), "labels": write_labels(model.labels)}


def _read_rbm(fields: Fields) -> RBMModel:
    return RBMModel(**_pick(fields, *_RBM_FIELDS), labels=read_labels(fields["labels"]))


def _write_labelled(model: LabelledRBMModel) -> Fields:
    return {**_write_rbm(model), **_attributes(model, "U", "b_class"), "classes": write_labels(model.classes)}


def _read_labelled(fields: Fields) -> LabelledRBMModel:
    classes = read_labels(fields["classes"])
    labels = read_labels(fields["labels"])
    return LabelledRBMModel(**_pick(fields, *_RBM_FIELDS, "U", "b_class"), classes=classes, labels=labels)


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
    return {name: getattr(obj, name) for name in names}


def _pick(fields: Fields, *names: str) -> Fields:
    return {name: fields[name] for name in names}


# The class, the writer and the reader of each kind.
_KINDS: dict[str, tuple[type, Callable[[Any], Fields], Callable[[Fields], Saved]]] = {
    "Graph": (Graph, _write_graph, _read_graph),
    "IsingModel": (IsingModel, _write_ising, _read_ising),
    "PottsModel": (PottsModel, _write_potts, _read_potts),
    "OrdinalModel": (OrdinalModel, _write_ordinal, _read_ordinal),
    "RBMModel": (RBMModel, _write_rbm, _read_rbm),
    "LabelledRBMModel": (LabelledRBMModel, _write_labelled, _read_labelled),
    "MarkovChainFit": (MarkovChainFit, _write_markov, _read_markov),
    "BoltzmannFit": (
        fits.BoltzmannFit,
        lambda fit: {"model": describe(fit.model), **fits.write_fit(fit)},
        lambda fields: fits.read_fit(rebuild(fields["model"]), fields),
    ),
}
