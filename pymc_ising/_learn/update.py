"""One update, the same for Younes' algorithm and contrastive divergence but for where the free chains start."""

import math

import numpy as np

from .._base.memory import check_memory
from .._kernels.updates import blend, shuffled_rows, step_biases
from .._models.base import PlainModel
from .._models.labelled import UNLABELLED
from .._samplers import Chains
from .jumps import jump
from .machine import Machine
from .state import TrainingState
from .table import Table

# A row's gaps were last drawn an epoch ago, under other parameters, so they take a few sweeps.
_CLAMPED_SWEEPS = 3
# Chains jump to the batch's rows, and to the ends of short chains from random states, which find any other modes.
_SCOUTS = 32
_SCOUT_SWEEPS = 4
# The share of each batch in the running means of the units.
_MEANS_SHARE = 0.02
_PRODUCTS_AT_ONCE = 2**25
_LARGEST_FLOOR = 0.02
_FLOOR_SHARE = 0.2
# Update t weighs t ** _AVERAGE_POWER in the averages.
_AVERAGE_POWER = 5
# Neighbouring updates are alike, so past the first few the averages lose little by skipping most.
_AVERAGE_ALL_UNTIL = 256
_AVERAGE_EVERY = 8


def first_state(machine: Machine, model: PlainModel, table: Table, rng: np.random.Generator) -> TrainingState:
    settings = machine.settings
    n_rows = settings.chains + settings.batch_size
    family = machine.family
    width = family.n_fields + (0 if family.n_latent else family.unit_graph.n_edges // 8)
    check_memory(32.0 * n_rows * width, f"An update on {n_rows:,} rows and chains", "Lower `batch_size` or `chains`.")
    rng = np.random.default_rng(rng.integers(2**63, size=2))
    average = machine.values_of(model)
    first, second, drift = (np.zeros(len(average), np.float32) for _ in range(3))
    means = np.full(machine.family.n_fields, 0.5, np.float32)
    means[: len(table.rates)] = table.rates
    if table.classes:
        means[table.n_columns : machine.family.n_sites] = 1 / len(table.classes)
    has_gaps = table.cells.has_missing or machine.family.n_sites > table.n_columns + len(table.classes or ())
    state = TrainingState(
        values=average.astype(np.float32),
        first=first,
        second=second,
        average=average,
        drift=drift,
        means=means,
        chains=Chains.start(settings.chains, machine.family.n_units, rng, machine.family.space),
        guesses=np.zeros((table.n_rows * has_gaps, machine.packed_width), np.uint8),
        rng=rng,
        shuffle_key=int(rng.integers(2**63)),
        data_shape=(table.n_rows, table.n_columns),
        fingerprint=table.survey.fingerprint,
        columns=table.cells.labels,
    )
    # Chains that start at the data suit a warm start too, where a random state may be far from any mode.
    picked = table.pick(rng.integers(table.n_rows, size=settings.chains), rng)
    state.chains.spins[:, : machine.family.n_sites] = whole_rows(machine, state, table, picked, _CLAMPED_SWEEPS, rng)
    return state


def whole_rows(
    machine: Machine, state: TrainingState, table: Table, picked: np.ndarray, sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Some rows of a table, with their gaps filled by sweeps from a fresh start."""
    guesses = machine.draw_independent(state.means, len(picked), rng)
    y = None if table.y is None else table.y[picked]
    return machine.fill(state.average, table.cells.states(picked), y, guesses, sweeps, rng)


def _gradient_floor(machine: Machine, table: Table) -> float:
    """About the noise in a typical weight's gradient. Without it, units that are rarely on would wander."""
    variances = np.full(machine.family.n_fields, 0.25)
    variances[: len(table.rates)] = table.rates * (1 - table.rates)
    if not machine.family.n_couplings:
        return _LARGEST_FLOOR
    return min(
        _LARGEST_FLOOR, _FLOOR_SHARE * math.sqrt(machine.weight_variance(variances) / machine.family.n_couplings)
    )


class Updater:
    def __init__(self, machine: Machine, table: Table, state: TrainingState) -> None:
        self.machine = machine
        self.table = table
        self.state = state
        self.settings = machine.settings
        self.updates_an_epoch = math.ceil(table.n_rows / self.settings.batch_size)
        self._slots = np.empty(self.settings.batch_size, np.int64)
        self._offsets = state.means if self.settings.centred and self.settings.biases else machine.origin
        # Where all is observed, the data's term does not depend on the parameters: it is summed once, free of noise.
        is_fixed = not machine.family.n_latent and not len(state.guesses) and self.settings.algorithm != "cd"
        self._data_term = self._sum_data_term() if is_fixed else None
        counts = [0 if is_fixed else self.settings.batch_size, self.settings.chains]
        self._weights = np.repeat(np.array([1 / self.settings.batch_size, -1 / counts[1]], np.float32), counts)
        self._data_weights = np.maximum(self._weights, 0)
        self._floor = _gradient_floor(machine, table)
        self._pseudo_counts = np.zeros(machine.family.n_fields, np.float32)
        if self.settings.prior:
            self._pseudo_counts[: len(table.rates)] = table.pseudo_counts

    def update(self, rate: float) -> None:
        state = self.state
        settings = self.settings
        by_weight, by_bias, means = self.gradient()
        blend(state.means, means + self._pseudo_counts, max(_MEANS_SHARE, 1 / (state.updates + 2)))
        rule = settings.rule(state.updates, rate, self._floor)
        self.machine.step_couplings(state.moving, by_weight, by_bias, self._offsets, rule)
        if settings.biases:
            step_biases(state.moving, by_bias + self._pseudo_counts, rule)
        state.updates += 1
        stride = 1 if state.updates <= _AVERAGE_ALL_UNTIL else _AVERAGE_EVERY
        if state.updates % stride == 0:
            share = (_AVERAGE_POWER + 1) / (state.updates / stride + _AVERAGE_POWER)
            blend(state.average, state.values, share)
            blend(state.drift, state.first, share)

    def gradient(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An estimate of the gradient for weights and biases, and of the units' means under the data."""
        state = self.state
        machine = self.machine
        settings = self.settings
        clamped = self._next_batch() if self._data_term is None else np.empty((0, machine.family.n_sites), np.int8)
        free = state.chains.spins[:, : machine.family.n_sites]
        if settings.algorithm == "cd":
            free[:] = clamped
        if settings.jumps:
            scouts = Chains.start(_SCOUTS, machine.family.n_units, state.rng)
            machine.advance(state.values, scouts, _SCOUT_SWEEPS, 0, state.rng)
            targets = np.vstack([clamped, scouts.spins[:, : machine.family.n_sites]])
            jump(*machine.split(state.values), state.chains.spins, targets, state.rng)
        machine.advance(state.values, state.chains, settings.k, state.updates * settings.k, state.rng)
        rows = np.concatenate([clamped, free])
        weights = self._weights
        data_weights = self._data_weights
        if settings.label_weight != 1 and len(self.table.labelled_rows):
            extra, extra_weights = self._class_term()
            rows = np.concatenate([rows, extra])
            weights = np.append(weights, extra_weights)
            data_weights = np.append(data_weights, np.zeros_like(extra_weights))
        terms = machine.gradient(state.values, rows, weights, data_weights)
        for term, of_data in zip(terms, self._data_term or (), strict=False):
            term += of_data
        return terms

    def _next_batch(self) -> np.ndarray:
        state = self.state
        table = self.table
        shuffled_rows(state.shuffle_key, table.n_rows, state.updates * len(self._slots), self._slots)
        picked = table.pick(self._slots, state.rng)
        y = None if table.y is None else table.y[picked]
        sweeps = max(_CLAMPED_SWEEPS, self.settings.k if self.settings.algorithm == "younes" else 0)
        rows = self.machine.fill(state.values, table.cells.states(picked), y, self._guesses(picked), sweeps, state.rng)
        if len(state.guesses):
            state.guesses[picked] = self.machine.pack(rows)
        return rows

    def _guesses(self, picked: np.ndarray) -> np.ndarray | None:
        state = self.state
        if not len(state.guesses):
            return None
        if state.updates < self.updates_an_epoch:
            return self.machine.draw_independent(state.means, len(picked), state.rng)
        return self.machine.unpack(state.guesses[picked])

    def _class_term(self) -> tuple[np.ndarray, np.ndarray]:
        """Weighted rows for the gradient of log p(y | v): each with its own class, less with a drawn one."""
        state = self.state
        table = self.table
        size = self.settings.batch_size
        assert table.y is not None
        picked = table.labelled_rows[state.rng.integers(len(table.labelled_rows), size=size)]
        cells = table.cells.states(picked)
        guesses = self._guesses(picked)
        unknown = np.full(size, UNLABELLED)
        own = drawn = self.machine.fill(state.values, cells, table.y[picked], guesses, _CLAMPED_SWEEPS, state.rng)
        # Missing cells were drawn given the row's own class, and need a few turns to forget it.
        for _ in range(1 if guesses is None else _CLAMPED_SWEEPS):
            drawn = self.machine.fill(state.values, cells, unknown, None if guesses is None else drawn, 1, state.rng)
        differs = (own != drawn).any(axis=1)  # The other rows cancel.
        weight = (self.settings.label_weight - 1) * len(table.labelled_rows) / table.n_rows / size
        weights = np.outer([weight, -weight], table.weights_of(picked[differs])).ravel().astype(np.float32)
        return np.vstack([own[differs], drawn[differs]]), weights

    def _sum_data_term(self) -> list[np.ndarray]:
        family = self.machine.family
        totals = [np.zeros(shape) for shape in (family.block_shapes[0], family.n_fields, family.n_fields)]
        for rows, block in self.table.blocks():
            n_pieces = 1 + len(block) * family.unit_graph.n_edges // _PRODUCTS_AT_ONCE
            row_weights = self.table.weights_of(rows).astype(np.float32)
            for states, weights in zip(*(np.array_split(each, n_pieces) for each in (block, row_weights)), strict=True):
                for total, term in zip(
                    totals, self.machine.gradient(self.state.values, states, weights, weights), strict=True
                ):
                    total += term
        return [(total / self.table.n_rows).astype(np.float32) for total in totals]
