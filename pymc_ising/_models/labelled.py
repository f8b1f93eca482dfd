"""The restricted Boltzmann machine with class labels among its visible units."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._base.checks import TooLargeError, some_of
from .._base.coding import SCALE_AND_SHIFT, check_encoding, from_spins
from .._base.containers import as_pandas
from .._base.graph import distinct_names
from .._base.naming import in_label_order, names_of
from .._base.parameters import read_numbers, read_site_values
from .._base.states import BinarySpace
from .._families import Density, RBMFamily
from .._families.binary import sum_out_units
from .base import BinaryModel
from .rbm import RBMModel, in_hidden_order, read_weight_names

UNLABELLED = -1
_CELLS_AT_ONCE = 2**18
_SECONDS_A_ROW = 1.0


class LabelledRBMModel(BinaryModel):
    r"""A restricted Boltzmann machine over rows and their classes, with known parameters.

    .. math:: p(v, y, h) \propto \exp(a \cdot v + c \cdot h + v^\top W h + d_y + U_y \cdot h)

    The class is a group of visible units of which exactly one is on. `fit_younes` and `fit_cd` learn
    such a model when they are given `y`.

    Parameters
    ----------
    W
        The weights, of shape (visible, hidden).
    U
        The class weights, of shape (classes, hidden).
    b_visible, b_hidden, b_class
        The biases :math:`a`, :math:`c` and :math:`d`: a scalar, or one value per unit or class.
    classes
        A distinct name for each class. By default the names of the rows of `U`, or else 0, 1, 2 and so on.
    encoding
        The coding of `v` and `h`: ``"binary"`` or ``"spin"``.
    labels
        Names of the visible units. The columns of a DataFrame are matched to them.

    Attributes
    ----------
    W, U, b_visible, b_hidden, b_class : numpy.ndarray
    n_visible, n_hidden : int
    classes : tuple
    encoding : str
    labels : tuple or None
    """

    W: np.ndarray
    U: np.ndarray
    b_visible: np.ndarray
    b_hidden: np.ndarray
    b_class: np.ndarray
    n_visible: int
    n_hidden: int
    classes: tuple[Hashable, ...]
    labels: tuple[Hashable, ...] | None

    def __init__(
        self,
        W: ArrayLike,
        U: ArrayLike,
        b_visible: ArrayLike = 0.0,
        b_hidden: ArrayLike = 0.0,
        b_class: ArrayLike = 0.0,
        *,
        classes: Iterable[Hashable] | None = None,
        encoding: str = "binary",
        labels: Iterable[Hashable] | None = None,
    ) -> None:
        W, labels, hidden_names = read_weight_names(W, labels)
        rbm = RBMModel(W, b_visible, b_hidden, encoding=encoding, labels=labels)
        classes = names_of(U, 0) if classes is None else distinct_names("classes", classes)
        if names_of(U, 0):
            U = in_label_order("U", U, classes, axis=0, is_strict=False)
        class_weights = read_numbers("U", in_hidden_order("U", U, hidden_names, rbm.n_hidden))
        if class_weights.shape[1:] != (rbm.n_hidden,) or not len(class_weights):
            raise ValueError(f"`U` must have shape (classes, {rbm.n_hidden}), not {class_weights.shape}.")
        names = distinct_names("classes", range(len(class_weights)) if classes is None else classes)
        if len(names) != len(class_weights):
            raise ValueError(
                f"There are {len(names)} classes for the {len(class_weights)} rows of `U`: name one class a row."
            )
        class_biases = read_site_values("b_class", b_class, (len(names),), names).copy()
        self._set(**vars(rbm), U=class_weights, b_class=class_biases, classes=names)

    def free_energy(self, v: ArrayLike) -> np.ndarray:
        r""":math:`F(v, y) = -\log \sum_h e^{-E(v, y, h)}`, with a last axis for the classes.

        Missing cells are summed out exactly, and a row with too many for that raises an error.
        """
        table = self._read(v, "`v`")
        spins = table.states().reshape(-1, self.n_visible)
        if table.has_missing:
            check_gaps(spins, self._family)
        exponents = np.empty((len(spins), len(self.classes)))
        step = max(1, _CELLS_AT_ONCE // max(self.W.shape))
        for start in range(0, len(spins), step):
            exponents[start : start + step] = self._log_weights(spins[start : start + step])
        return -exponents.reshape(*table.shape[:-1], len(self.classes))

    def _log_weights(self, spins: np.ndarray) -> np.ndarray:
        visible = from_spins(spins, self.encoding, float)
        inputs = visible @ self.W + self.b_hidden
        sums = np.column_stack([sum_out_units(inputs + weights, self.encoding) for weights in self.U])
        sums += (visible @ self.b_visible)[:, None] + self.b_class
        if len(incomplete := np.flatnonzero(~spins.all(axis=1))):
            densities = self._densities()
            sums[incomplete] = [[part.given(spins[row]).log_z() for part in densities] for row in incomplete]
        return sums

    def class_probabilities(self, v: ArrayLike) -> np.ndarray:
        r"""The exact :math:`p(y \mid v) \propto e^{-F(v, y)}`, with a last axis in the order of `classes`."""
        return softmax(-self.free_energy(v), axis=-1)

    def predict(self, v: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        names = pd.Index(self.classes, tupleize_cols=False).to_numpy()
        return names[self.free_energy(v).argmin(axis=-1)]

    def given_class(self, y: Hashable) -> RBMModel:
        r"""The RBM of :math:`p(v, h \mid y)`, for `simulate` or a PyMC model."""
        if y not in self.classes:
            raise ValueError(f"{y!r} is not a class of the model, which has {some_of(self.classes)}.")
        b_hidden = self.b_hidden + self.U[self.classes.index(y)]
        return RBMModel(self.W, self.b_visible, b_hidden, encoding=self.encoding, labels=self.labels)

    def to_encoding(self, encoding: str) -> Self:
        """The same distribution in another coding. Energies and log Z shift by a constant."""
        if check_encoding(encoding) == self.encoding:
            return self
        rbm = RBMModel(self.W, self.b_visible, self.b_hidden, encoding=self.encoding).to_encoding(encoding)
        scale, shift = SCALE_AND_SHIFT[self.encoding]
        fields = np.concatenate([rbm.b_visible, self.b_class + shift * self.U.sum(axis=1), rbm.b_hidden])
        return self._with(np.vstack([rbm.W, scale * self.U]), fields, encoding)

    @property
    def _family(self) -> RBMFamily:
        """That of each class."""
        return RBMFamily(BinarySpace(self.encoding), self.n_visible, self.n_hidden, labels=self.labels)

    @property
    def _classes(self) -> tuple[Hashable, ...]:
        return self.classes

    @property
    def _parameters(self) -> tuple[np.ndarray, np.ndarray]:
        """With one more visible unit for each class."""
        return np.vstack([self.W, self.U]), np.concatenate([self.b_visible, self.b_class, self.b_hidden])

    def _with(self, couplings: np.ndarray, fields: np.ndarray, encoding: str) -> Self:
        W, U = np.split(couplings, [self.n_visible])
        a, d, c = np.split(fields, [self.n_visible, len(couplings)])
        return type(self)(W, U, a, c, d, classes=self.classes, encoding=encoding, labels=self.labels)

    def _densities(self) -> list[Density]:
        parts = [self.given_class(name)._densities()[0] for name in self.classes]
        return [replace(part, offset=part.offset + bias) for part, bias in zip(parts, self.b_class, strict=True)]

    def __repr__(self) -> str:
        return (
            f"LabelledRBMModel(n_visible={self.n_visible}, n_hidden={self.n_hidden}, "
            f"classes=[{some_of(self.classes)}], encoding={self.encoding!r})"
        )


def check_gaps(spins: np.ndarray, family: RBMFamily) -> None:
    """Refuse rows whose missing cells are too many to sum out exactly."""
    most = int(np.count_nonzero(spins == 0, axis=1).max(initial=0))
    if most and family.gap_seconds(most) > _SECONDS_A_ROW:
        raise TooLargeError(
            f"A row has {most} missing cells, too many to sum out exactly beside {family.n_hidden} hidden units. "
            "Fill them in first, for instance by `simulate` with `clamp`."
        )


def read_y(y: Any, n_rows: int, classes: tuple[Hashable, ...] | None = None) -> tuple[np.ndarray, tuple]:
    """The number of each row's class, or `UNLABELLED` where it is missing, and the classes."""
    y = as_pandas(y)
    if isinstance(y, str | bytes | dict | set) or not isinstance(y, Iterable):
        raise TypeError(f"`y` must hold one class a row, not be a single {type(y).__name__}.")
    if np.ma.isMaskedArray(y):
        y = np.where(np.ma.getmaskarray(y), None, y.data.astype(object))  # type: ignore[call-overload]
    if getattr(y, "ndim", 1) != 1:
        raise ValueError(f"`y` must hold one class a row, but has shape {y.shape}. Pass a single column.")
    column = pd.Series(y if hasattr(y, "dtype") else list(y))
    if len(column) != n_rows:
        raise ValueError(f"`y` has {len(column):,} entries for {n_rows:,} rows. Use None where there is no label.")
    try:
        numbers, found = pd.factorize(column, sort=True)
    except TypeError as error:
        raise TypeError("The classes in `y` must be values that can be sorted, such as numbers or strings.") from error
    names = tuple(found.tolist())
    if found.dtype.kind == "f" and all(name.is_integer() for name in names):
        # pandas turns whole numbers into floats as soon as one of them is missing.
        names = tuple(map(int, names))
    if classes is None:
        return numbers, names
    if unknown := [name for name in names if name not in classes]:
        raise ValueError(f"`y` holds {some_of(unknown)}, but the model's classes are {some_of(classes)}.")
    return np.array([*map(classes.index, names), UNLABELLED])[numbers], classes
