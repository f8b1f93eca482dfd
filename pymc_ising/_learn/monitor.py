"""The scores in a fit's history. Which ones are affordable follows from counts, never from a clock."""

import math

import numpy as np
from scipy.special import log_softmax

from .._exact import rbm_exact_seconds
from .._exact.enumeration import enumeration_seconds
from .._inference.rows import SET_UP_COST, log_total_of, mixed_log_weights
from .._inference.sums import Model, RBMSum, Sum, sums_of
from .._models.labelled import UNLABELLED
from .machines import GraphMachine, LabelledMachine, Machine
from .state import State
from .table import Table
from .update import fresh_guesses

EXACT, PSEUDO = "log_likelihood", "pseudo_log_likelihood"
# The exact score is used if it takes less than this, or than twice an epoch. Past the second figure, it skips epochs.
_AFFORDABLE_SECONDS, _TRIFLING_SECONDS = 2.0, 0.01
_PATIENT_SECONDS = 0.1
# The pseudo-likelihood and the accuracy are means over this many rows, evenly spaced.
_TRAINING_ROWS, _VALIDATION_ROWS = 500, 2000
_CELLS_AT_ONCE = 2**18
_FILLING_SWEEPS = 10
# More rows than this do not make the test of convergence any stricter.
_MOST_TELLING_ROWS = 10_000


class Monitor:
    """Scores the parameters by `metric` after every `stride` epochs."""

    def __init__(self, machine: Machine, model: Model, table: Table, validation: Table | None) -> None:
        self._machine, self._tables = machine, {"": table}
        if validation is not None:
            self._tables["validation_"] = validation
        parts, settings = sums_of(model), machine.settings
        seconds = len(parts) * _exact_seconds(parts[0], list(self._tables.values()))
        budget = 2 * _update_seconds(machine) * table.n_rows / settings.batch_size
        # Early stopping needs a score after every epoch.
        limit = _AFFORDABLE_SECONDS if settings.patience is None else _PATIENT_SECONDS
        self.metric = EXACT if seconds <= max(limit, budget) else PSEUDO
        skips = self.metric == EXACT and settings.patience is None and seconds > _TRIFLING_SECONDS
        self.stride = math.ceil(seconds / budget) if skips else 1

    def scores(self, values: np.ndarray, state: State) -> dict[str, float]:
        """The history's entries for one set of parameters."""
        scores = {}
        if self.metric == EXACT:
            parts = sums_of(self._machine.model(values))
            log_z = np.logaddexp.reduce([part.log_total() for part in parts])
            scores = {prefix + EXACT: _mean_log_weight(parts, table) - log_z for prefix, table in self._tables.items()}
        if self.metric == PSEUDO or isinstance(self._machine, LabelledMachine):
            for prefix, table in self._tables.items():
                rough = self._on_some_rows(values, state, table, _VALIDATION_ROWS if prefix else _TRAINING_ROWS)
                scores |= {prefix + name: value for name, value in rough.items()}
        return {name: float(value) for name, value in scores.items()}

    def _on_some_rows(self, values: np.ndarray, state: State, table: Table, most: int) -> dict[str, float]:
        machine, scores = self._machine, {}
        # The same random numbers every time, so that epochs differ by their parameters alone.
        rng = np.random.default_rng(0)
        values = values.astype(np.float32)
        if self.metric == PSEUDO:
            picked = _evenly_spaced(table.n_rows, most)
            pieces = np.array_split(picked, min(len(picked), 1 + len(picked) * machine.n_units // _CELLS_AT_ONCE))
            scores[PSEUDO] = sum(self._pseudo(values, state, table, piece, rng) for piece in pieces) / len(picked)
        if isinstance(machine, LabelledMachine) and table.y is not None and len(table.labelled_rows):
            picked = table.labelled_rows[_evenly_spaced(len(table.labelled_rows), _VALIDATION_ROWS)]
            rows = self._filled(values, state, table.cells.spins(picked), np.full(len(picked), UNLABELLED), rng)
            guessed = machine.class_scores(values, rows[:, : table.n_columns]).argmax(axis=1)
            scores["accuracy"] = np.mean(guessed == table.y[picked])
        return scores

    def _pseudo(
        self, values: np.ndarray, state: State, table: Table, picked: np.ndarray, rng: np.random.Generator
    ) -> float:
        machine, cells = self._machine, table.cells.spins(picked)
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
        state: State,
        cells: np.ndarray,
        y: np.ndarray | None,
        rng: np.random.Generator,
    ) -> np.ndarray:
        guesses = fresh_guesses(self._machine, state, len(cells), rng)
        return self._machine.fill(values, cells, y, guesses, _FILLING_SWEEPS, rng)


def relative_gradient(machine: Machine, state: State) -> float:
    """The size of the recent mean gradient, in units of the data's own sampling error."""
    n_rows = min(state.data_shape[0], _MOST_TELLING_ROWS)
    variances = state.means.astype(float) * (1 - state.means) + 1 / n_rows
    spread = machine.weight_variance(variances) + variances.sum() * machine.settings.biases
    return math.sqrt(n_rows * np.square(state.drift, dtype=float).sum() / spread) if spread else 0.0


def _mean_log_weight(parts: list[Sum], table: Table) -> float:
    total = 0.0
    for rows, spins in table.blocks():
        if (n_hidden := parts[0].n_sites - table.n_columns) > 0:
            spins = np.pad(spins, ((0, 0), (0, n_hidden)))
        total += mixed_log_weights(parts, spins, None if table.y is None else table.y[rows], log_total_of).sum()
    return total / table.n_rows


def _evenly_spaced(size: int, most: int) -> np.ndarray:
    count = min(size, most)
    return np.arange(count) * size // count


def _update_seconds(machine: Machine) -> float:
    n_rows = machine.settings.batch_size + machine.settings.chains
    by_weight = 1e-10 if isinstance(machine, GraphMachine) else 2e-11
    return 1.5e-4 + n_rows * (by_weight * machine.n_weights + 1e-9 * machine.n_units)


def _exact_seconds(part: Sum, tables: list[Table]) -> float:
    """About how long log Z and the weights of all rows take."""
    seconds = whole = part.exact_seconds()
    for table in tables:
        for count in np.flatnonzero(table.survey.gaps).tolist():
            n_gaps = count + part.n_sites - table.n_columns
            listing = part.row_cost << min(n_gaps, 64)
            if n_gaps == 0 or listing < SET_UP_COST:
                each = 1e-9 * listing
            elif isinstance(part, RBMSum):
                each = 1e-9 * SET_UP_COST + rbm_exact_seconds(n_gaps, len(part.c))
            else:
                each = 1e-9 * SET_UP_COST + min(whole, enumeration_seconds(n_gaps))
            seconds += each * table.survey.gaps[count]
    return seconds
