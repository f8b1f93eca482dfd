"""The scores in a fit's history. Which ones are affordable follows from counts, never from a clock."""

import math

import numpy as np
from scipy.special import log_softmax

from .._families import Density, Family
from .._likelihood.rows import SET_UP_COST, can_list, mixed_log_weights
from .._models.base import PlainModel
from .._models.labelled import UNLABELLED
from .machine import LabelledMachine, Machine
from .state import TrainingState
from .table import Table

EXACT = "log_likelihood"
PSEUDO = "pseudo_log_likelihood"
# The exact score is used if it takes less than this, or than twice an epoch. Past the second figure, it skips epochs.
_AFFORDABLE_SECONDS = 2.0
_TRIFLING_SECONDS = 0.01
_PATIENT_SECONDS = 0.1
# The pseudo-likelihood and the accuracy are means over this many rows, evenly spaced.
_TRAINING_ROWS = 500
_VALIDATION_ROWS = 2000
_CELLS_AT_ONCE = 2**18
_FILLING_SWEEPS = 10
# More rows than this do not make the test of convergence any stricter.
_MOST_TELLING_ROWS = 10_000


class Monitor:
    """Scores the parameters by `metric` after every `stride` epochs."""

    def __init__(self, machine: Machine, model: PlainModel, table: Table, validation: Table | None) -> None:
        self._machine = machine
        self._tables = {"": table}
        if validation is not None:
            self._tables["validation_"] = validation
        settings = machine.settings
        seconds = len(model._densities()) * _exact_seconds(model._family, machine, list(self._tables.values()))
        budget = 2 * machine.update_seconds * table.n_rows / settings.batch_size
        # Early stopping needs a score after every epoch.
        limit = _AFFORDABLE_SECONDS if settings.patience is None else _PATIENT_SECONDS
        self.metric = EXACT if seconds <= max(limit, budget) else PSEUDO
        skips = self.metric == EXACT and settings.patience is None and seconds > _TRIFLING_SECONDS
        self.stride = math.ceil(seconds / budget) if skips else 1

    def scores(self, values: np.ndarray, state: TrainingState) -> dict[str, float]:
        """The history's entries for one set of parameters."""
        scores = {}
        if self.metric == EXACT:
            parts = self._machine.model(values)._densities()
            log_z = np.logaddexp.reduce([part.log_z() for part in parts])
            scores = {prefix + EXACT: _mean_log_weight(parts, table) - log_z for prefix, table in self._tables.items()}
        if self.metric == PSEUDO or isinstance(self._machine, LabelledMachine):
            for prefix, table in self._tables.items():
                rough = self._on_some_rows(values, state, table, _VALIDATION_ROWS if prefix else _TRAINING_ROWS)
                scores |= {prefix + name: value for name, value in rough.items()}
        return {name: float(value) for name, value in scores.items()}

    def _on_some_rows(self, values: np.ndarray, state: TrainingState, table: Table, most: int) -> dict[str, float]:
        machine = self._machine
        scores = {}
        # The same random numbers every time, so that epochs differ by their parameters alone.
        rng = np.random.default_rng(0)
        values = values.astype(np.float32)
        if self.metric == PSEUDO:
            picked = table.pick(_evenly_spaced(table.n_rows, most))
            pieces = np.array_split(
                picked, min(len(picked), 1 + len(picked) * machine.family.n_fields // _CELLS_AT_ONCE)
            )
            scores[PSEUDO] = sum(self._pseudo(values, state, table, piece, rng) for piece in pieces) / len(picked)
        if isinstance(machine, LabelledMachine) and table.y is not None and len(table.labelled_rows):
            picked = table.labelled_rows[_evenly_spaced(len(table.labelled_rows), _VALIDATION_ROWS)]
            rows = self._filled(values, state, table.cells.states(picked), np.full(len(picked), UNLABELLED), rng)
            guessed = machine.class_scores(values, rows[:, : table.n_columns]).argmax(axis=1)
            scores["accuracy"] = np.average(guessed == table.y[picked], weights=table.weights_of(picked))
        return scores

    def _pseudo(
        self, values: np.ndarray, state: TrainingState, table: Table, picked: np.ndarray, rng: np.random.Generator
    ) -> float:
        machine = self._machine
        cells = table.cells.states(picked)
        y = None if table.y is None else table.y[picked]
        rows = self._filled(values, state, cells, y, rng)
        total = machine.pseudo_log_likelihood(values, rows, cells).sum()
        if isinstance(machine, LabelledMachine) and y is not None:
            by_class = log_softmax(machine.class_scores(values, rows[:, : table.n_columns]), axis=1)
            total += by_class[y != UNLABELLED, y[y != UNLABELLED]].sum()
        return total

    def _filled(
        self,
        values: np.ndarray,
        state: TrainingState,
        cells: np.ndarray,
        y: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        guesses = self._machine.draw_independent(state.means, len(cells), rng)
        return self._machine.fill(values, cells, y, guesses, _FILLING_SWEEPS, rng)


def relative_gradient(machine: Machine, state: TrainingState, table: Table) -> float:
    """The size of the recent mean gradient, in units of the data's own sampling error."""
    n_rows = min(table.size, _MOST_TELLING_ROWS)
    variances = state.means.astype(float) * (1 - state.means) + 1 / n_rows
    spread = machine.weight_variance(variances) + variances.sum() * machine.settings.biases
    return math.sqrt(n_rows * np.square(state.drift, dtype=float).sum() / spread) if spread else 0.0


def _mean_log_weight(parts: list[Density], table: Table) -> float:
    total = 0.0
    for rows, spins in table.blocks():
        if (n_hidden := parts[0].family.n_sites - table.n_columns) > 0:
            spins = np.pad(spins, ((0, 0), (0, n_hidden)))
        total += mixed_log_weights(parts, spins, None if table.y is None else table.y[rows]) @ table.weights_of(rows)
    return total / table.n_rows


def _evenly_spaced(size: int, most: int) -> np.ndarray:
    count = min(size, most)
    return np.arange(count) * size // count


def _exact_seconds(family: Family, machine: Machine, tables: list[Table]) -> float:
    """About how long log Z and the weights of all rows take."""
    seconds = family.exact_seconds
    for table in tables:
        for count in np.flatnonzero(table.survey.gaps).tolist():
            n_gaps = count + family.n_sites - table.n_columns
            if can_list(family, n_gaps):
                each = 1e-9 * (family.row_cost << n_gaps)
            else:
                each = 1e-9 * SET_UP_COST + machine.gap_seconds(n_gaps)
            seconds += each * table.survey.gaps[count]
    return seconds
