"""Restricted Boltzmann machines as scikit-learn estimators. Install with ``pip install 'pymc-ising[sklearn]'``."""

import math
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.special import expit, log_softmax

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "pymc_ising.estimators needs scikit-learn 1.6 or later: pip install 'pymc-ising[sklearn]'"
    ) from error

from ._base.checks import RandomSeed, check_choice, check_count, check_number
from ._base.containers import as_pandas
from ._base.intake import read_binary
from ._learn import fit_cd, fit_younes
from ._learn.settings import Schedule
from ._likelihood.partition import log_likelihood, log_partition
from ._models.labelled import check_gaps

__all__ = ["RBMClassifier", "RBMTransformer"]


class _RBMEstimator(BaseEstimator):
    n_hidden: int
    algorithm: str
    threshold: float | None
    random_state: RandomSeed | np.random.RandomState

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _learn(self, cells: Any, **options: Any) -> None:
        check_count("n_hidden", self.n_hidden)
        learner = fit_cd if check_choice("algorithm", self.algorithm, ("younes", "cd")) == "cd" else fit_younes
        own = ("algorithm", "threshold", "random_state", "unlabelled")
        options |= {name: value for name, value in self.get_params().items() if name not in own}
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        fit = learner(cells, **options, random_seed=seed)
        self.model_: Any = fit.model
        self.history_ = fit.history

    def _cells(self, X: Any, *, reset: bool) -> Any:
        """`X` as the package's own functions read it."""
        if not reset:
            check_is_fitted(self, "model_")
        X = as_pandas(X)
        if self.threshold is not None:
            cells = _above(validate_data(self, X, **_NUMERIC, reset=reset), self.threshold)
            is_named = isinstance(X, pd.DataFrame) and isinstance(cells, np.ndarray)
            return pd.DataFrame(cells, columns=X.columns, copy=False) if is_named else cells
        try:
            shape = read_binary(X, name="X").shape
        except ValueError as error:
            raise ValueError(f"{error} To binarise graded values, set `threshold`.") from None
        if len(shape) != 2:
            raise ValueError(
                f"Expected a 2D array for X, not the shape {shape}. Reshape your data to rows and columns."
            )
        return validate_data(self, X, skip_check_array=True, reset=reset)


class RBMTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _RBMEstimator):
    r"""Features from a restricted Boltzmann machine: :math:`p(h_j \text{ high} \mid v)` for each hidden unit.

    Parameters
    ----------
    n_hidden
        The number of hidden units, and so of features.
    threshold
        Values above it are high, and all others low. Without it, data that are not binary raise an error.
    algorithm
        ``"younes"`` for `fit_younes`, or ``"cd"`` for `fit_cd`.
    k, epochs, batch_size, learning_rate, optimizer, weight_decay, progressbar
        As in those functions.
    random_state
        An int, a ``RandomState`` or a ``Generator``. None follows ``numpy.random.seed``, as in scikit-learn.

    Attributes
    ----------
    model_ : RBMModel
    history_ : pandas.DataFrame
    """

    def __init__(
        self,
        n_hidden: int = 64,
        *,
        threshold: float | None = None,
        algorithm: str = "younes",
        k: int = 1,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | Schedule | None = None,
        optimizer: str = "rmsprop",
        weight_decay: float | None = None,
        progressbar: bool = False,
        random_state: RandomSeed | np.random.RandomState = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.threshold = threshold
        self.algorithm = algorithm
        self.k = k
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.progressbar = progressbar
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the machine from the rows of `X`, which may have missing cells. `y` is not used."""
        self._learn(self._cells(X, reset=True))
        self._n_features_out = self.model_.n_hidden
        self._log_z = None
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The chance that each hidden unit is high, given the cells of each row that are not missing."""
        cells = self._cells(X, reset=False)
        table = self.model_._read(cells, "X")
        [density] = self.model_._densities()
        features = np.empty((table.shape[0], self.model_.n_hidden))
        for rows, spins in table.blocks():
            block = features[rows]
            block[:] = expit((spins > 0) @ density.couplings + density.fields[self.model_.n_visible :])
            check_gaps(spins, density.family)
            for number in np.flatnonzero(~spins.all(axis=1)):
                rest = density.given(spins[number])
                block[number] = rest.solver.moments(rest.couplings, rest.fields)[2][-self.model_.n_hidden :]
        return features

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log-likelihood of each row. For a large machine log Z is estimated by AIS, once, with a fixed seed."""
        cells = self._cells(X, reset=False)
        if self._log_z is None:
            self._log_z = log_partition(self.model_, progressbar=self.progressbar, random_seed=0)  # type: ignore[assignment]
        values = log_likelihood(self.model_, cells, log_z=self._log_z, progressbar=self.progressbar, random_seed=0)
        return np.asarray(values)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean log-likelihood of a row, which a grid search then maximises."""
        return float(self.score_samples(X).mean())


class RBMClassifier(ClassifierMixin, _RBMEstimator):
    r"""A restricted Boltzmann machine over rows and their classes, which predicts by the exact :math:`p(y \mid v)`.

    Parameters
    ----------
    n_hidden, threshold, algorithm, random_state
        As in `RBMTransformer`.
    unlabelled
        A value of `y` that marks a row without a label, such as -1. None and NaN always do.
    k, epochs, batch_size, learning_rate, optimizer, weight_decay, label_weight, progressbar
        As in `fit_younes`.

    Attributes
    ----------
    model_ : LabelledRBMModel
    history_ : pandas.DataFrame
    classes_ : numpy.ndarray
    """

    def __init__(
        self,
        n_hidden: int = 64,
        *,
        threshold: float | None = None,
        unlabelled: Any = None,
        algorithm: str = "younes",
        k: int = 1,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | Schedule | None = None,
        optimizer: str = "rmsprop",
        weight_decay: float | None = None,
        label_weight: float | None = None,
        progressbar: bool = False,
        random_state: RandomSeed | np.random.RandomState = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.threshold = threshold
        self.algorithm = algorithm
        self.k = k
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.label_weight = label_weight
        self.unlabelled = unlabelled
        self.progressbar = progressbar
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn's own test data have two graded columns, of which a threshold leaves two bits.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: ArrayLike, y: Any) -> Self:
        """Learn the machine from the rows of `X` and their classes, some of which may be unknown."""
        cells = self._cells(X, reset=True)
        if y is None:
            raise ValueError("RBMClassifier requires y to be passed, but the target y is None.")
        y = as_pandas(y)
        y = column_or_1d(np.array(y, object) if _has_gaps(y) else y, warn=True)
        unknown = pd.isna(y) | (False if self.unlabelled is None else y == self.unlabelled)
        known = np.array(y[~unknown].tolist()) if y.dtype == object and unknown.any() else y[~unknown]
        if len(known):
            check_classification_targets(known)
        self._learn(cells, y=np.ma.masked_array(y, unknown))
        self.classes_ = np.unique(known)
        return self

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The log of `predict_proba`."""
        cells = self._cells(X, reset=False)
        return log_softmax(-self.model_.free_energy(cells), axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each class, in the order of ``classes_``. Missing cells are summed out."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]


_NUMERIC = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}


def _has_gaps(y: Any) -> bool:
    """NumPy would turn a NaN among strings into the class "nan"."""
    return isinstance(y, list | tuple | pd.Series) and bool(pd.isna(np.array(y, object)).any())


def _above(X: Any, threshold: Any) -> Any:
    """Ones above the threshold and zeros elsewhere. NaN stays."""
    if not math.isfinite(check_number("threshold", threshold)):
        raise ValueError(f"`threshold` must be finite, not {threshold}.")
    if scipy.sparse.issparse(X):
        if threshold < 0:
            return _above(X.toarray(), threshold)
        X = scipy.sparse.csr_array(X, copy=True)
        X.sum_duplicates()
        X.data = _above(X.data, threshold)
        return X
    high = threshold < X
    missing = np.isnan(X)
    return np.where(missing, np.float32(np.nan), high) if missing.any() else high.view(np.int8)
