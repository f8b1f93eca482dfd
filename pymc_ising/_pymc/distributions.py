"""The PyMC distributions `Ising` and `RBM`."""

from collections.abc import Hashable, Iterable
from typing import Any

from numpy.typing import DTypeLike
from pymc.distributions.distribution import Discrete
from pytensor.tensor.variable import TensorVariable

from .._base.coding import check_encoding
from .._base.couplings import read_graph_couplings
from .._base.graph import Graph, check_graph, read_labels
from .._base.states import BinarySpace
from .._families import IsingFamily, RBMFamily
from .._models import IsingModel, PlainModel, RBMModel
from .._models.rbm import in_hidden_order, read_weight_names
from .arguments import Parameter, is_symbolic, read_biases, read_couplings, read_weights
from .building import VariableSpec
from .variables import RBMRV, IsingRV


class Ising(Discrete):
    r"""An Ising field, or a fully visible Boltzmann machine.

    .. math:: p(x) = \frac{1}{Z(J, b)} \exp\Big(\sum_i b_i x_i + \sum_{i<j} J_{ij} x_i x_j\Big)

    Each edge counts once. Where log Z is affordable, `logp` is exact and every PyMC tool works. Where it is
    not, a variable with fixed parameters can still be sampled or imputed, and its `logp` leaves the constant
    out. In any other case building `logp` raises an error: use :func:`sample`.

    Parameters
    ----------
    name : str
    J
        The couplings, which may be random. With `graph`, a scalar or one value per edge. Without, a square
        matrix of numbers. Or an :class:`IsingModel`, which supplies its own fields, graph and coding.
    b
        The fields, which may be random: a scalar, or an array of shape ``graph.shape``. In both parameters, batch axes
        come first, so ``J[:, None]`` is a batch of scalar couplings.
    graph
        Which sites are coupled. A symbolic `J` needs it.
    encoding
        ``"spin"`` (the default) for values -1 and +1, ``"binary"`` for 0 and 1. The parameters belong to this
        coding.
    likelihood
        ``"auto"`` is the full likelihood by whichever method is affordable. ``"exact"`` insists on the exact
        log Z. ``"pseudo"`` is the pseudo-likelihood, the product of each site's conditional probability given the
        others. It is an approximation whose intervals are too narrow.
    sweeps
        The length of the Markov chain that produces a forward draw, if an exact draw is too costly.
    dtype
        The integer type of the values. ``"int8"`` saves memory, but overflows in products such as ``x @ x``.
    **kwargs
        As for any PyMC distribution: `observed`, `dims`, `shape`, `initval`. Observed values may be numbers,
        booleans or yes/no words. Columns are matched to the graph's labels, and missing cells are imputed.
    """

    rv_type = IsingRV

    def __new__(
        cls,
        name: str,
        J: Parameter | IsingModel,
        b: Parameter = 0.0,
        *,
        graph: Graph | None = None,
        encoding: str | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        family, blocks = _read_ising(J, b, graph, encoding)
        return VariableSpec.of(IsingRV, family, blocks, likelihood, sweeps, dtype).register(name, **kwargs)

    @classmethod
    def dist(
        cls,
        J: Parameter | IsingModel,
        b: Parameter = 0.0,
        *,
        graph: Graph | None = None,
        encoding: str | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        """The same distribution outside any model, for `pm.draw`, `pm.logp` or `pm.Mixture`."""
        family, blocks = _read_ising(J, b, graph, encoding)
        return VariableSpec.of(IsingRV, family, blocks, likelihood, sweeps, dtype).variable(**kwargs)


class RBM(Discrete):
    r"""A restricted Boltzmann machine, over its visible units or over both layers.

    .. math:: p(v) = \frac{1}{Z(W, a, c)} \sum_h \exp(a \cdot v + c \cdot h + v^\top W h)

    log Z is exact where the smaller layer can be summed. Beyond that, the rules of :class:`Ising` apply.

    Parameters
    ----------
    name : str
    W
        The weights, of shape (visible, hidden), which may be random. Or an :class:`RBMModel`, which supplies its own
        biases, coding and labels.
    b_visible, b_hidden
        The biases :math:`a` and :math:`c`: a scalar, or one value per unit. In every parameter, batch axes come first.
    encoding
        ``"binary"`` (the default) for values 0 and 1, ``"spin"`` for -1 and +1.
    joint
        Whether a value holds both layers, visible first.
    labels
        Names of the visible units, to which the columns of `observed` are matched.
    likelihood, sweeps, dtype, **kwargs
        As for :class:`Ising`.
    """

    rv_type = RBMRV

    def __new__(
        cls,
        name: str,
        W: Parameter | RBMModel,
        b_visible: Parameter = 0.0,
        b_hidden: Parameter = 0.0,
        *,
        encoding: str | None = None,
        joint: bool = False,
        labels: Iterable[Hashable] | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        family, blocks = _read_rbm(W, b_visible, b_hidden, encoding, joint, labels)
        return VariableSpec.of(RBMRV, family, blocks, likelihood, sweeps, dtype).register(name, **kwargs)

    @classmethod
    def dist(
        cls,
        W: Parameter | RBMModel,
        b_visible: Parameter = 0.0,
        b_hidden: Parameter = 0.0,
        *,
        encoding: str | None = None,
        joint: bool = False,
        labels: Iterable[Hashable] | None = None,
        likelihood: str = "auto",
        sweeps: int | None = None,
        dtype: DTypeLike = "int64",
        **kwargs: Any,
    ) -> TensorVariable:
        """The same distribution outside any model, for `pm.draw`, `pm.logp` or `pm.Mixture`."""
        family, blocks = _read_rbm(W, b_visible, b_hidden, encoding, joint, labels)
        return VariableSpec.of(RBMRV, family, blocks, likelihood, sweeps, dtype).variable(**kwargs)


def _read_ising(J: Any, b: Any, graph: Graph | None, encoding: str | None) -> tuple[IsingFamily, dict]:
    refuse_other_models("J", J, IsingModel)
    if isinstance(J, IsingModel):
        check_alone(J, b=b, graph=None if isinstance(graph, Graph) and graph._describes(J.graph) else graph)
        return _read_ising(J.J, J.b, J.graph, _own_encoding(J, encoding))
    graph, J = read_graph(J, graph)
    blocks = {"J": read_couplings(J, graph), "b": read_biases("b", b, graph.shape, graph.labels)}
    return IsingFamily(BinarySpace(check_encoding("spin" if encoding is None else encoding)), graph), blocks


def _read_rbm(W: Any, a: Any, c: Any, encoding: str | None, joint: Any, labels: Any) -> tuple[RBMFamily, dict]:
    refuse_other_models("W", W, RBMModel)
    if joint not in (True, False):
        raise TypeError(f"`joint` must be True or False, not {joint!r}.")
    if isinstance(W, RBMModel):
        check_alone(W, b_visible=a, b_hidden=c, labels=labels)
        return _read_rbm(W.W, W.b_visible, W.b_hidden, _own_encoding(W, encoding), joint, W.labels)
    W, labels, hidden_names = (W, labels, None) if is_symbolic(W) else read_weight_names(W, labels)
    weights = read_weights(W)
    n_visible, n_hidden = weights.type.shape[-2:]
    labels = read_labels(labels, n_visible)
    blocks = {
        "W": weights,
        "b_visible": read_biases("b_visible", a, (n_visible,), labels),
        "b_hidden": read_biases(
            "b_hidden", c if is_symbolic(c) else in_hidden_order("b_hidden", c, hidden_names, n_hidden), (n_hidden,)
        ),
    }
    space = BinarySpace(check_encoding("binary" if encoding is None else encoding))
    return RBMFamily(space, n_visible, n_hidden, bool(joint), labels), blocks


def read_graph(J: Any, graph: Graph | None) -> tuple[Graph, Any]:
    """The graph and the couplings, where a matrix of numbers may bring its own."""
    if graph is not None:
        return check_graph(graph), J
    if is_symbolic(J):
        raise ValueError(
            "A symbolic `J` needs `graph`, and holds one value an edge, so that no coupling is counted "
            "twice. For all pairs, pass `graph=pymc_ising.complete(n)` and a `J` of length `graph.n_edges`."
        )
    return read_graph_couplings(J, None)


def refuse_other_models(name: str, value: Any, wanted: type) -> None:
    if isinstance(value, PlainModel) and value._classes:
        raise TypeError(f"`{name}` has classes: pass `model.given_class(y)`, one class's RBM, to `pymc_ising.RBM`.")
    if isinstance(value, PlainModel) and not isinstance(value, wanted):
        raise TypeError(f"`{name}` has the type {type(value).__name__}: pass it to `pymc_ising.{value._family.name}`.")
    if isinstance(getattr(value, "__dict__", {}).get("model"), PlainModel):
        raise TypeError(f"`{name}` is the result of a fit: pass its `.model`.")


def check_alone(model: PlainModel, **others: Any) -> None:
    """A whole model leaves no room for other parameters."""
    for name, value in others.items():
        if not (value is None or (isinstance(value, int | float) and value == 0)):
            raise ValueError(f"The {type(model).__name__} brings its own `{name}`: leave that argument out.")


def _own_encoding(model: IsingModel | RBMModel, encoding: str | None) -> str:
    if encoding not in (None, model.encoding):
        raise ValueError(
            f"The model's coding is {model.encoding!r}, not {encoding!r}: pass `model.to_encoding({encoding!r})`."
        )
    return model.encoding
