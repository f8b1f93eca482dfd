"""The result of `fit_younes` and `fit_cd`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._base.intake import read_values
from .._inference.partition import log_likelihood
from .._inference.sums import Model
from .._models import IsingModel
from .machines import machine_for
from .settings import Schedule, Settings
from .start import read_for_model
from .state import State
from .table import Table

STOPS = ("finished", "early", "callback", "interrupted", "diverged", "running")
_FIRST_COLUMNS = ["epoch", "updates", "learning_rate", "gradient"]


class BoltzmannFit:
    """A learnt Boltzmann machine, with the course of its training. `fit_younes` and `fit_cd` make it.

    Attributes
    ----------
    model : IsingModel, RBMModel or LabelledRBMModel
    stopped : str
        Why training ended: ``"finished"``, ``"early"`` (by `patience`), ``"callback"``, ``"interrupted"`` or
        ``"diverged"`` (by overflow). A callback sees ``"running"``.
    problems : tuple of str
        The warnings that the fit gave.
    """

    def __init__(self, model: Model, settings: Settings, state: State, stopped: str, problems: tuple[str, ...]) -> None:
        self.model, self.stopped, self.problems = model, stopped, problems
        self._settings, self._state = settings, state

    @cached_property
    def history(self) -> pd.DataFrame:
        """One row an epoch, about the model that the fit would have returned had it ended there.

        ``epoch``, ``updates`` and ``learning_rate`` say where the run stood. ``gradient`` is the size of the
        recent mean gradient, in units of the data's sampling error: below 1 counts as converged.
        ``log_likelihood`` is the exact mean over the training rows; where that is slow, some epochs have NaN, and
        where it is out of reach, ``pseudo_log_likelihood`` stands in its place. Labels add ``accuracy``.
        Validation rows add the same scores with the prefix ``validation_``.
        """
        return pd.DataFrame(self._state.records, columns=None if self._state.records else _FIRST_COLUMNS)

    @property
    def settings(self) -> dict[str, Any]:
        """The options of the run, with the defaults that it chose."""
        return dict(vars(self._settings))

    def log_likelihood(self, data: Any, **options: Any) -> np.ndarray:
        """`pymc_ising.log_likelihood` of rows like the training rows, with a graph's hidden nodes summed out."""
        if isinstance(self.model, IsingModel):
            graph, n_columns = self.model.graph, self._state.data_shape[1]
            shape = graph.shape if n_columns == graph.n_nodes else (n_columns,)
            spins = read_values(data, shape, self.model.encoding, self._state.columns).spins()
            spins = np.pad(spins, [(0, 0)] * (spins.ndim - 1) + [(0, graph.n_nodes - n_columns)])
            data = np.ma.masked_array(spins > 0, spins == 0) if not spins.all() else spins > 0
        return log_likelihood(self.model, data, **options)

    def resume(
        self,
        data: Any,
        *,
        y: Any = None,
        epochs: int | None = None,
        validation: Any = None,
        validation_y: Any = None,
        learning_rate: float | Schedule | None = None,
        callback: Callable[["BoltzmannFit"], Any] | None = None,
        progressbar: bool = True,
    ) -> "BoltzmannFit":
        """Go on training, to the same result as a run that was never broken. This fit stays as it is.

        Parameters
        ----------
        data, y, validation, validation_y
            The same as before: a fit does not keep its data. To learn from other rows, start a new fit with
            ``initial=fit.model``.
        epochs
            The number of epochs in all, those done included. By default, the number first asked for.
        learning_rate
            Replaces the one so far. A schedule of your own is not saved to a file, and must be given again.
        callback, progressbar
            As in `fit_younes`.
        """
        from .training import Training  # Training makes fits, and so imports this module.

        changes: dict[str, Any] = {"epochs": epochs, "learning_rate": learning_rate}
        settings = replace(self._settings, **{name: value for name, value in changes.items() if value is not None})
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
        table = read_for_model(data, y, self.model, state)
        if (table.cells.shape, table.survey.fingerprint) != (state.data_shape, state.fingerprint):
            raise ValueError(
                "These are not the rows and labels that the fit was trained on, in the same order. To learn from "
                "other data, start a new fit with `initial=fit.model`."
            )
        held_out = read_validation(validation, validation_y, self.model, state)
        machine = machine_for(self.model, table.n_columns, settings)
        return Training(machine, self.model, state, table, held_out).run(callback, progressbar)

    def __repr__(self) -> str:
        last = self._state.records[self._state.best_epoch - 1] if self._state.records else {}
        scores = [f"  {name}: {value:.5g}" for name, value in last.items() if name not in _FIRST_COLUMNS]
        learner = "Younes' algorithm" if self._settings.algorithm == "younes" else f"CD-{self._settings.k}"
        head = f"{self.model!r} by {learner}, {len(self._state.records)} epochs, {self.stopped}"
        return "\n".join([head, *scores, *(f"  warning: {problem}" for problem in self.problems)])


def read_validation(validation: Any, y: Any, model: Model, like: State) -> Table | None:
    if validation is None and y is not None:
        raise ValueError("`validation_y` gives the classes of the rows in `validation`, which is absent.")
    return None if validation is None else read_for_model(validation, y, model, like, "`validation`")
