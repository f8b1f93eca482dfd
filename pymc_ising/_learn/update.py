"""One update, the same for Younes' algorithm and contrastive divergence but for where the free chains start."""

import math

import numpy as np

from .._base.coding import to_spins
from .._base.memory import check_memory
from .._inference.sums import Model
from .._kernels.updates import blend, shuffled_rows, step_biases
from .._models.labelled import UNLABELLED
from .._samplers import Chains
from .machines import GraphMachine, Machine
from .state import State
from .table import Table

# A row's gaps were last drawn an epoch ago, under other parameters, so they take a few sweeps.
_CLAMPED_SWEEPS = 3
# The share of each batch in the running means of the units.
_MEANS_SHARE = 0.02
_PRODUCTS_AT_ONCE = 2**25
_LARGEST_FLOOR, _FLOOR_SHARE = 0.02, 0.2
# Update t weighs t ** _AVERAGE_POWER in the averages.
_AVERAGE_POWER = 5
# Neighbouring updates are alike, so past the first few the averages lose little by skipping most.
_AVERAGE_ALL_UNTIL, _AVERAGE_EVERY = 256, 8


def first_state(machine: Machine, model: Model, table: Table, rng: np.random.Generator) -> State:
    settings = machine.settings
    n_rows = settings.chains + settings.batch_size
    width = machine.n_units + (machine.n_weights if isinstance(machine, GraphMachine) else 0) // 8
    check_memory(32.0 * n_rows * width, f"An update on {n_rows:,} rows and chains", "Lower `batch_size` or `chains`.")
    rng = np.random.default_rng(rng.integers(2**63, size=2))
    average = machine.values_of(model)
    first, second, drift = (np.zeros(len(average), np.float32) for _ in range(3))
    means = np.full(machine.n_units, 0.5, np.float32)
    means[: table.n_columns] = table.rates
    if table.classes:
        means[table.n_columns : machine.row_width] = 1 / len(table.classes)
    has_gaps = table.cells.has_missing or (isinstance(machine, GraphMachine) and machine.n_units > table.n_columns)
    state = State(
        values=average.astype(np.float32),
        first=first,
        second=second,
        average=average,
        drift=drift,
        means=means,
        chains=Chains.start(settings.chains, machine.n_units, rng),
        guesses=np.zeros((table.n_rows * has_gaps, math.ceil(machine.row_width / 8)), np.uint8),
        rng=rng,
        shuffle_key=int(rng.integers(2**63)),
        data_shape=(table.n_rows, table.n_columns),
        fingerprint=table.survey.fingerprint,
        columns=table.cells.labels,
    )
    # Chains that start at the data suit a warm start too, where a random state may be far from any mode.
    picked = rng.integers(table.n_rows, size=settings.chains)
    state.chains.spins[:, : machine.row_width] = whole_rows(machine, state, table, picked, _CLAMPED_SWEEPS, rng)
    return state


def whole_rows(
    machine: Machine, state: State, table: Table, picked: np.ndarray, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Some rows of a table, with their gaps filled by sweeps from a fresh start."""
    guesses = fresh_guesses(machine, state, len(picked), rng)
    y = None if table.y is None else table.y[picked]
    return machine.fill(state.average, table.cells.spins(picked), y, guesses, sweeps, rng)


def fresh_guesses(machine: Machine, state: State, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    return to_spins(rng.random((n_rows, machine.row_width), np.float32) < state.means[: machine.row_width])


def _gradient_floor(machine: Machine, table: Table) -> float:
    """About the noise in a typical weight's gradient. Without it, units that are rarely on would wander."""
    variances = np.full(machine.n_units, 0.25)
    variances[: table.n_columns] = table.rates * (1 - table.rates)
    if not machine.n_weights:
        return _LARGEST_FLOOR
    return min(_LARGEST_FLOOR, _FLOOR_SHARE * math.sqrt(machine.weight_variance(variances) / machine.n_weights))


class Updater:
    def __init__(self, machine: Machine, table: Table, state: State) -> None:
        self.machine, self.table, self.state, self.settings = machine, table, state, machine.settings
        self.updates_an_epoch = math.ceil(table.n_rows / self.settings.batch_size)
        self._picked = np.empty(self.settings.batch_size, np.int64)
        self._offsets = state.means if self.settings.centred and self.settings.biases else machine.origin
        # Where all is observed, the data's term does not depend on the parameters: it is summed once, free of noise.
        is_fixed = isinstance(machine, GraphMachine) and not len(state.guesses) and self.settings.algorithm != "cd"
        self._data_term = self._sum_data_term() if is_fixed else None
        counts = [0 if is_fixed else self.settings.batch_size, self.settings.chains]
        self._weights = np.repeat(np.array([1 / self.settings.batch_size, -1 / counts[1]], np.float32), counts)
        self._data_weights = np.maximum(self._weights, 0)
        self._floor = _gradient_floor(machine, table)

    def update(self, rate: float) -> None:
        state, settings = self.state, self.settings
        by_weight, by_bias, means = self.gradient()
        blend(state.means, means, max(_MEANS_SHARE, 1 / (state.updates + 2)))
        rule = settings.rule(state.updates, rate, self._floor)
        self.machine.step_weights(state.moving, by_weight, by_bias, self._offsets, rule)
        if settings.biases:
            step_biases(state.moving, by_bias, rule)
        state.updates += 1
        stride = 1 if state.updates <= _AVERAGE_ALL_UNTIL else _AVERAGE_EVERY
        if state.updates % stride == 0:
            share = (_AVERAGE_POWER + 1) / (state.updates / stride + _AVERAGE_POWER)
            blend(state.average, state.values, share)
            blend(state.drift, state.first, share)

    def gradient(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An estimate of the gradient for weights and biases, and of the units' means under the data."""
        state, machine, settings = self.state, self.machine, self.settings
        clamped = self._next_batch() if self._data_term is None else np.empty((0, machine.row_width), np.int8)
        free = state.chains.spins[:, : machine.row_width]
        if settings.algorithm == "cd":
            free[:] = clamped
        machine.advance(state.values, state.chains, settings.k, state.updates * settings.k, state.rng)
        rows, weights, data_weights = np.concatenate([clamped, free]), self._weights, self._data_weights
        if settings.label_weight != 1 and len(self.table.labelled_rows):
            extra, extra_weights = self._class_term()
            rows, weights = np.concatenate([rows, extra]), np.append(weights, extra_weights)
            data_weights = np.append(data_weights, np.zeros_like(extra_weights))
        terms = machine.gradient(state.values, rows, weights, data_weights)
        return terms if self._data_term is None else tuple(map(np.add, terms, self._data_term))  # type: ignore[return-value]

    def _next_batch(self) -> np.ndarray:
        state, table, picked = self.state, self.table, self._picked
        shuffled_rows(state.shuffle_key, table.n_rows, state.updates * len(picked), picked)
        y = None if table.y is None else table.y[picked]
        sweeps = max(_CLAMPED_SWEEPS, self.settings.k if self.settings.algorithm == "younes" else 0)
        rows = self.machine.fill(state.values, table.cells.spins(picked), y, self._guesses(picked), sweeps, state.rng)
        if len(state.guesses):
            state.guesses[picked] = np.packbits(rows > 0, axis=1)
        return rows

    def _guesses(self, picked: np.ndarray) -> np.ndarray | None:
        state = self.state
        if not len(state.guesses):
            return None
        if state.updates < self.updates_an_epoch:
            return fresh_guesses(self.machine, state, len(picked), state.rng)
        return to_spins(np.unpackbits(state.guesses[picked], axis=1, count=self.machine.row_width))

    def _class_term(self) -> tuple[np.ndarray, np.ndarray]:
        """Weighted rows for the gradient of log p(y | v): each with its own class, less with a drawn one."""
        state, table, size = self.state, self.table, self.settings.batch_size
        assert table.y is not None
        picked = table.labelled_rows[state.rng.integers(len(table.labelled_rows), size=size)]
        cells, guesses, unknown = table.cells.spins(picked), self._guesses(picked), np.full(size, UNLABELLED)
        own = drawn = self.machine.fill(state.values, cells, table.y[picked], guesses, _CLAMPED_SWEEPS, state.rng)
        # Missing cells were drawn given the row's own class, and need a few turns to forget it.
        for _ in range(1 if guesses is None else _CLAMPED_SWEEPS):
            drawn = self.machine.fill(state.values, cells, unknown, None if guesses is None else drawn, 1, state.rng)
        differs = (own != drawn).any(axis=1)  # The other rows cancel.
        weight = (self.settings.label_weight - 1) * len(table.labelled_rows) / table.n_rows / size
        weights = np.repeat(np.array([weight, -weight], np.float32), differs.sum())
        return np.vstack([own[differs], drawn[differs]]), weights

    def _sum_data_term(self) -> tuple[np.ndarray, ...]:
        totals = [np.zeros(size) for size in (self.machine.n_weights, self.machine.n_units, self.machine.n_units)]
        for _, block in self.table.blocks():
            for spins in np.array_split(block, 1 + len(block) * self.machine.n_weights // _PRODUCTS_AT_ONCE):
                ones = np.ones(len(spins), np.float32)
                terms = self.machine.gradient(self.state.values, spins, ones, ones)
                for total, term in zip(totals, terms, strict=True):
                    total += term
        return tuple((total / self.table.n_rows).astype(np.float32) for total in totals)
