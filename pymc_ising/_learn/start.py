"""Which kind of machine the arguments ask for, and the model that training starts from."""

from typing import Any

import numpy as np
from scipy.special import logit

from .._base.builders import complete
from .._base.checks import check_count, some_of
from .._base.graph import Graph, check_graph
from .._base.intake import has_nominal_column
from .._base.memory import check_memory
from .._base.nominal import read_nominal
from .._models import IsingModel, LabelledRBMModel, PairwiseModel, RBMModel
from .._models.base import BinaryModel, PlainModel
from .machine import LabelledMachine, Machine
from .pairwise import PairwiseMachine
from .state import TrainingState
from .table import Table, as_rows, read_table

# Optimizer, averages, gradient, the sampler's copies, and the models built along the way.
_BYTES_A_WEIGHT = 100


def read_problem(
    data: Any,
    y: Any,
    n_hidden: Any,
    graph: Any,
    encoding: str | None,
    initial: Any,
    n_states: Any,
    weights: Any,
    biases: bool,
    rng: np.random.Generator,
) -> tuple[Table, PlainModel]:
    """The checked data, and the starting model in the coding of the result."""
    n_hidden = check_count("n_hidden", n_hidden, 0)
    graph = None if graph is None else check_graph(graph)
    binary_only = {"y": y is not None, "n_hidden": n_hidden, "encoding": encoding, "biases=False": not biases}
    if n_states is not None or isinstance(initial, PairwiseModel):
        if given := [f"`{name}`" for name, is_given in binary_only.items() if is_given]:
            raise ValueError(f"A machine with K states takes no {' or '.join(given)}: that is for binary machines.")
        return _pairwise_problem(data, graph, initial, n_states, weights)
    if initial is not None:
        table, model = _from_initial(data, y, n_hidden, graph, encoding, initial, biases)
        return table.with_weights(weights, data), _named_by(table, model)
    if not any(binary_only.values()) and has_nominal_column(data):
        return _pairwise_problem(data, graph, None, None, weights)
    table = read_table(data, encoding, graph)
    if graph is not None:
        _check_hidden_nodes(graph, table, n_hidden)
    if y is not None:
        if graph is not None or not n_hidden:
            raise ValueError("Class labels need an RBM: give `n_hidden`, and no `graph`.")
        table = _with_new_classes(table, y)
    table = table.with_weights(weights, data)
    is_rbm = graph is None and n_hidden > 0
    n_weights = table.n_columns * (n_hidden if is_rbm else table.n_columns / 2) if graph is None else graph.n_edges
    check_memory(_BYTES_A_WEIGHT * n_weights, f"Learning {n_weights:,.0f} weights", "Use a smaller machine.")
    if not is_rbm:
        return table, _named_by(table, _first_ising(table, graph or complete(table.n_columns), biases, rng))
    rbm = _first_rbm(table, n_hidden, biases, rng)
    return table, rbm if y is None else _add_classes(rbm, table, biases)


def _pairwise_problem(
    data: Any, graph: Graph | None, initial: Any, n_states: Any, weights: Any
) -> tuple[Table, PlainModel]:
    """Without `initial`, training starts from independent sites at the data's rates."""
    if initial is not None:
        if not isinstance(initial, PairwiseModel):
            raise TypeError(f"With `n_states`, `initial` must be a PairwiseModel, not a {type(initial).__name__}.")
        if (graph and not graph._describes(initial.graph)) or (
            n_states is not None and (initial.n_states != n_states).any()
        ):
            raise ValueError("`graph` or `n_states` is not that of `initial`: leave both out.")
        return read_for_model(data, None, initial).with_weights(weights, data), initial
    cells, counts, states = read_nominal(data, n_states, graph)
    graph = graph or complete(cells.labels or len(counts))
    has_value = np.arange(counts.max()) < counts[:, None]
    table = Table(cells, has_value=has_value).with_weights(weights, data)
    b = np.log(np.where(has_value.ravel(), table.rates, 1)).reshape(*graph.shape, -1)
    J = np.zeros((counts.max(), counts.max()))
    return table, PairwiseModel(J, b, graph=graph, n_states=counts.reshape(graph.shape), states=states)


def machine_class(model: PlainModel) -> type[Machine]:
    if isinstance(model, PairwiseModel):
        return PairwiseMachine
    return LabelledMachine if model._classes else Machine


def _named_by(table: Table, model: BinaryModel) -> BinaryModel:
    """A model without labels takes the data's, so that later tables are matched to them."""
    return model._labelled(table.cells.labels) if table.cells.labels and not model._family.value_labels else model


def read_for_model(
    data: Any, y: Any, model: PlainModel, like: TrainingState | None = None, name: str = "the data"
) -> Table:
    """Rows for a model that exists, with the columns of the rows behind a state of training if there is one."""
    if y is not None and not model._classes:
        raise ValueError(f"There are class labels for {name}, but the model has no classes.")
    if isinstance(model, PairwiseModel):
        return Table(as_rows(model._read(data, name), name), has_value=model._family.has_value)
    graph = model.graph if isinstance(model, IsingModel) else None
    labels = like.columns if like else model._family.value_labels
    table = read_table(data, model._family.space.encoding, graph, labels or (), name)
    wanted = like.data_shape[1] if like else getattr(model, "n_visible", None)
    if wanted not in (None, table.n_columns):
        raise ValueError(f"There are {table.n_columns} columns in {name}, but the model has {wanted} visible units.")
    return table.with_classes(y, model._classes) if model._classes else table


def read_validation(validation: Any, y: Any, model: PlainModel, like: TrainingState) -> Table | None:
    if validation is None and y is not None:
        raise ValueError("`validation_y` gives the classes of the rows in `validation`, which is absent.")
    return None if validation is None else read_for_model(validation, y, model, like, "`validation`")


def _first_ising(table: Table, graph: Graph, biases: bool, rng: np.random.Generator) -> IsingModel:
    """Independent sites at the data's rates. Edges of hidden nodes start at random, or all would stay alike."""
    is_hidden = (graph.edges >= table.n_columns).any(axis=1)
    J = is_hidden * rng.normal(0, _first_spread(1 + 2 * graph.n_edges / graph.n_nodes), graph.n_edges)
    if not biases:
        return IsingModel(J, graph=graph, encoding="binary") if _is_binary(table) else IsingModel(J / 4, graph=graph)
    rates = np.append(table.rates, np.full(graph.n_nodes - table.n_columns, 0.5))
    b = (logit(rates) - graph._matrix(J) @ rates).reshape(graph.shape)
    return IsingModel(J, b, graph=graph, encoding="binary").to_encoding(table.cells.encoding)


def _first_rbm(table: Table, n_hidden: int, biases: bool, rng: np.random.Generator) -> RBMModel:
    W = rng.normal(0, _first_spread(table.n_columns), (table.n_columns, n_hidden))
    labels = table.cells.labels
    encoding = table.cells.encoding
    if not biases:
        return RBMModel(W if _is_binary(table) else W / 4, encoding=encoding, labels=labels)
    centred = RBMModel(W, logit(table.rates) - W.sum(axis=1) / 2, -table.rates @ W, labels=labels)
    return centred.to_encoding(encoding)


def _first_spread(n_inputs: float) -> float:
    return 0.3 / np.sqrt(n_inputs)


def _is_binary(table: Table) -> bool:
    return table.cells.encoding == "binary"


def _add_classes(rbm: RBMModel, table: Table, biases: bool) -> LabelledRBMModel:
    assert table.y is not None
    assert table.classes is not None
    counts = np.bincount(table.y[table.labelled_rows], minlength=len(table.classes))
    return LabelledRBMModel(
        rbm.W,
        np.zeros((len(counts), rbm.n_hidden)),
        rbm.b_visible,
        rbm.b_hidden,
        np.log(counts / counts.sum()) if biases else 0.0,
        classes=table.classes,
        encoding=rbm.encoding,
        labels=rbm.labels,
    )


def _with_new_classes(table: Table, y: Any) -> Table:
    table = table.with_classes(y)
    classes = table.classes or ()
    if len(classes) < 2:
        found = f"only one class, {some_of(classes)}" if classes else "no label"
        raise ValueError(f"`y` holds {found}: it needs two classes or more. Leave `y` out to learn without labels.")
    if any(isinstance(name, float) for name in classes) and len(classes) > max(10, len(table.labelled_rows) / 2):
        raise ValueError(f"`y` holds {some_of(classes)}: these look like measurements, not classes. Group them first.")
    return table


def _check_hidden_nodes(graph: Graph, table: Table, n_hidden: int) -> None:
    if n_hidden not in (0, graph.n_nodes - table.n_columns):
        raise ValueError(
            f"A graph of {graph.n_nodes} nodes has {graph.n_nodes - table.n_columns} hidden ones beside "
            f"{table.n_columns} columns, but `n_hidden` is {n_hidden}. Give `n_hidden` alone for an RBM, or a "
            "graph whose last nodes are the hidden ones."
        )


def _from_initial(
    data: Any, y: Any, n_hidden: int, graph: Graph | None, encoding: str | None, initial: Any, biases: bool
) -> tuple[Table, BinaryModel]:
    if isinstance(initial, PlainModel) and not isinstance(initial, BinaryModel):
        raise ValueError(
            f"The learners train binary machines or a PairwiseModel, not a {type(initial).__name__}. Infer its "
            f"parameters with `pymc_ising.{initial._family.name}` and `pymc_ising.sample`."
        )
    if not isinstance(initial, BinaryModel):
        hint = " Pass its `.model`, or go on with its `.resume`." if hasattr(initial, "model") else ""
        raise TypeError(f"`initial` must be a model, not a {type(initial).__name__}.{hint}")
    model = initial if encoding is None else initial.to_encoding(encoding)
    if graph is not None and not (isinstance(model, IsingModel) and graph._describes(model.graph)):
        raise ValueError("`graph` is not the graph of `initial`: leave it out.")
    if not biases and model._parameters[1].any():
        raise ValueError("`initial` has biases that are not zero, so it cannot start a fit with `biases=False`.")
    if isinstance(model, IsingModel):
        table = read_for_model(data, y, model)
        _check_hidden_nodes(model.graph, table, n_hidden)
        return table, model
    if n_hidden not in (0, model._family.n_latent):
        raise ValueError(f"`n_hidden` is {n_hidden}, but `initial` has {model._family.n_latent} hidden units.")
    if isinstance(model, RBMModel) and y is not None:
        table = _with_new_classes(read_for_model(data, None, model), y)
        return table, _add_classes(model, table, biases)
    return read_for_model(data, y, model), model
