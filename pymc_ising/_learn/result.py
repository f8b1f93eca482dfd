"""The result of `fit_younes` and `fit_cd`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._likelihood.partition import log_likelihood
from .._models.base import BinaryModel, PlainModel
from .settings import Schedule, Settings
from .start import machine_class, read_for_model, read_validation
from .state import TrainingState
from .training import Training

STOPS = ("finished", "early", "callback", "interrupted", "diverged", "running")
_FIRST_COLUMNS = ["epoch", "updates", "learning_rate", "gradient"]


class BoltzmannFit:
    """A learnt Boltzmann machine, with its training history. `fit_younes` and `fit_cd` make it.

    Attributes
    ----------
    model : IsingModel, RBMModel, LabelledRBMModel or PairwiseModel
    stopped : str
        Why training ended: ``"finished"``, ``"early"`` (by `patience`), ``"callback"``, ``"interrupted"`` or
        ``"diverged"`` (by overflow). A callback sees ``"running"``.
    problems : tuple of str
        The warnings that the fit gave.
    """

    def __init__(
        self, model: PlainModel, settings: Settings, state: TrainingState, stopped: str, problems: tuple[str, ...]
    ) -> None:
        self.model = model
        self.stopped = stopped
        self.problems = problems
        self._settings = settings
        self._state = state

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row per epoch, about the model that the fit would have returned had it ended there.

        ``epoch``, ``updates`` and ``learning_rate`` show the progress of training. ``gradient`` is the size of the
        recent mean gradient, in units of the data's sampling error: below 1 counts as converged.
        ``log_likelihood`` is the exact mean over the training rows; where that is slow, some epochs have NaN, and
        where it is out of reach, ``pseudo_log_likelihood`` stands in its place. Labels add ``accuracy``.
        Validation rows add the same scores with the prefix ``validation_``.
        """
        return pd.DataFrame(self._state.records, columns=None if self._state.records else _FIRST_COLUMNS)

    @property
    def settings(self) -> dict[str, Any]:
        """The options of the run, with the defaults that it chose. ``"prior"`` describes any default prior."""
        return dict(vars(self._settings))

    def log_likelihood(self, data: ArrayLike, **options: Any) -> np.ndarray:
        """`pymc_ising.log_likelihood` of rows like the training rows, with a graph's hidden nodes summed out."""
        family = self.model._family
        n_columns = self._state.data_shape[1]
        if isinstance(self.model, BinaryModel) and not family.n_latent:
            shape = family.value_shape if n_columns == family.n_sites else (n_columns,)
            spins = family.read(data, "the data", self._state.columns, shape).states()
            spins = np.pad(spins, [(0, 0)] * (spins.ndim - 1) + [(0, family.n_sites - n_columns)])
            data = np.ma.masked_array(spins > 0, spins == 0) if not spins.all() else spins > 0
        return log_likelihood(self.model, data, **options)

    def resume(
        self,
        data: ArrayLike,
        *,
        y: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        epochs: int | None = None,
        validation: ArrayLike | None = None,
        validation_y: ArrayLike | None = None,
        learning_rate: float | Schedule | None = None,
        callback: Callable[["BoltzmannFit"], object] | None = None,
        progressbar: bool = True,
    ) -> "BoltzmannFit":
        """Continue training, with the same result as an uninterrupted run. This fit is not modified.

        Parameters
        ----------
        data, y, weights, validation, validation_y
            The same as before: a fit does not keep its data. To learn from other rows, start a new fit with
            ``initial=fit.model``.
        epochs
            The total number of epochs, including those already done. By default, the number first asked for.
        learning_rate
            Replaces the previous learning rate. A custom schedule is not saved to a file, and must be given again.
        callback, progressbar
            As in `fit_younes`.
        """
        changes: dict[str, Any] = {"epochs": epochs, "learning_rate": learning_rate}
        settings = replace(self._settings, **{name: value for name, value in changes.items() if value is not None})
        settings = replace(settings, may_extend=settings.may_extend and epochs is None)
        state = self._state.copy()
        if self.stopped == "diverged":
            raise ValueError("The fit diverged, and cannot go on. Start again with a lower `learning_rate`.")
        if settings.learning_rate is None:
            raise ValueError("The fit followed a schedule of your own: give it again as `learning_rate`.")
        if settings.epochs < len(state.records):
            raise ValueError(
                f"`epochs` counts all epochs, and {len(state.records)} are done: for {epochs} more, "
                f"pass epochs={len(state.records) + settings.epochs}."
            )
        table = read_for_model(data, y, self.model, state).with_weights(weights, data)
        if (table.cells.shape, table.survey.fingerprint) != (state.data_shape, state.fingerprint):
            raise ValueError(
                "These are not the rows, labels and weights that the fit was trained on, in the same order. To learn "
                "from other data, start a new fit with `initial=fit.model`."
            )
        held_out = read_validation(validation, validation_y, self.model, state)
        machine = machine_class(self.model).for_model(self.model, table.n_columns, settings)
        return train(Training(machine, self.model, state, table, held_out), callback, progressbar)

    def __repr__(self) -> str:
        last = self._state.records[self._state.best_epoch - 1] if self._state.records else {}
        scores = [f"  {name}: {value:.5g}" for name, value in last.items() if name not in _FIRST_COLUMNS]
        learner = "Younes' algorithm" if self._settings.algorithm == "younes" else f"CD-{self._settings.k}"
        head = f"{self.model!r} by {learner}, {len(self._state.records)} epochs, {self.stopped}"
        prior = [f"  prior: {self._settings.prior}"] * bool(self._settings.prior)
        return "\n".join([head, *scores, *prior, *(f"  warning: {problem}" for problem in self.problems)])


Callback = Callable[[BoltzmannFit], object]


def train(training: Training, callback: Callback | None, progressbar: bool) -> BoltzmannFit:
    if callback is None:
        return BoltzmannFit(*training.run(None, progressbar))
    if not callable(callback):
        raise TypeError(f"`callback` must be a function of the fit so far, not a {type(callback).__name__}.")
    return BoltzmannFit(*training.run(lambda snapshot: callback(BoltzmannFit(*snapshot)), progressbar))
