"""The training loop."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from .._base.checks import warn
from .._base.progress import ProgressBar
from .._models.base import PlainModel
from .._samplers import Chains
from . import effort
from .convergence import OVERFLOWED, MeansCheck, check_means, divergence, lack_of_convergence
from .machine import Machine
from .monitor import Monitor, relative_gradient
from .separation import data_problems
from .settings import Settings
from .state import TrainingState
from .table import Table
from .update import Updater

_log = logging.getLogger("pymc.ising")


class Snapshot(NamedTuple):
    """Where training stands."""

    model: PlainModel
    settings: Settings
    state: TrainingState
    stopped: str
    problems: tuple[str, ...]


Observer = Callable[[Snapshot], object]

# Below this many weights, BLAS's threads cost more than they give.
_THREADS_FROM = 2**21


class Training:
    """One call of a learner: it moves `state` on to the last epoch of the machine's settings."""

    def __init__(
        self, machine: Machine, model: PlainModel, state: TrainingState, table: Table, validation: Table | None
    ) -> None:
        if machine.settings.patience is not None and validation is None:
            raise ValueError("`patience` stops a fit by its score on other rows: give them as `validation`.")
        self._model = model
        self._state = state
        self._table = table
        self._validation = validation
        self._last_finite = machine.values_of(model)
        self._use(machine)

    def _use(self, machine: Machine) -> None:
        self._machine = machine
        self._settings = machine.settings
        self._monitor = Monitor(machine, self._model, self._table, self._validation)
        self._updater = Updater(machine, self._table, self._state)

    def run(self, callback: Observer | None, progressbar: bool) -> Snapshot:
        threads = 1 if self._machine.family.n_couplings < _THREADS_FROM else None
        with threadpool_limits(threads, "blas"):
            try:
                stopped, problems = self._run_stages(callback, progressbar)
            except KeyboardInterrupt:
                stopped = "interrupted"
                problems = [
                    f"The fit was interrupted after {len(self._state.records)} of {self._settings.epochs} epochs. "
                    "`fit.resume(data)` goes on from here."
                ]
        for problem in problems:
            warn(problem)
        return self._snapshot(self._state, stopped, problems)

    def _run_stages(self, callback: Observer | None, progressbar: bool) -> tuple[str, list[str]]:
        """Train, check, and go on with more effort while the settings allow. Returns why it stopped, and warnings."""
        state = self._state
        while True:
            total = self._settings.epochs * self._updater.updates_an_epoch - state.updates
            with ProgressBar("Learning", total, progressbar) as bar:
                stopped = self._loop(callback, bar)
            if stopped == "strengthened":
                continue
            if stopped == "diverged":
                return stopped, [OVERFLOWED]
            problem = divergence(self._settings.algorithm, self._monitor, state)
            if stopped == "finished":
                means = self._check_means(self._chosen())
                if self._settings.may_extend and self._strengthen(means):
                    continue
                problem = problem or lack_of_convergence(self._machine, state, self._table, means)
                if problem and (longer := effort.with_more_epochs(self._machine, state.updates)):
                    self._use(self._machine.with_settings(longer))
                    continue
            return stopped, [*data_problems(self._machine, self._table), *filter(None, [problem])]

    @np.errstate(all="ignore")
    def _check_means(self, values: np.ndarray) -> MeansCheck:
        # Where jumps were needed, plain fresh chains cannot weigh the modes.
        machine = effort.tempered(self._machine) if self._settings.jumps else None
        return check_means(machine or self._machine, self._state, self._table, values)

    def _strengthen(self, means: MeansCheck | None = None) -> bool:
        """Change to a stronger sampler, if there is one and the free chains do not sample the model."""
        state = self._state
        if (stronger := effort.with_stronger_sampler(self._machine)) is None:
            return False
        means = means or self._check_means(state.average)
        if means.has_mixed and not means.miss:
            return False
        settings = effort.with_fresh_start(stronger.settings, len(state.records), self._updater.updates_an_epoch)
        moves = (
            "jumps between modes" if settings.jumps else "more sweeps" if settings.method == "gibbs" else "tempering"
        )
        _log.info(f"The free chains mix too slowly, so from epoch {len(state.records) + 1} on they use {moves}.")
        with _held_interrupts():
            state.chains = Chains.at(
                np.resize(state.chains.spins, (settings.chains, state.chains.spins.shape[1])), state.rng
            )
            self._use(self._machine.with_settings(settings))
        return True

    def _loop(self, callback: Observer | None, bar: ProgressBar) -> str:
        state = self._state
        patience = self._settings.patience
        note = ""
        if state.first_score is None:
            state.first_score = self._monitor.scores(state.average, state)[self._monitor.metric]
        while len(state.records) < self._settings.epochs:
            if patience is not None and len(state.records) - state.best_epoch >= patience:
                return "early"
            if effort.is_check_due(state.updates, self._updater.updates_an_epoch) and self._strengthen():
                return "strengthened"
            self._run_epoch(bar, note)
            if not np.isfinite(state.values).all():
                return "diverged"
            record = self._end_epoch()
            if (score := record.get(self._monitor.metric)) is not None:
                note = f"epoch {record['epoch']}: {self._monitor.metric} {score:.5g}"
            if callback is not None:
                answer = callback(self._snapshot(state.copy(), "running", []))
                if isinstance(answer, bool | np.bool_) and answer:
                    return "callback"
        return "finished"

    def _run_epoch(self, bar: ProgressBar, note: str) -> None:
        state = self._state
        last = (len(state.records) + 1) * self._updater.updates_an_epoch
        with _held_interrupts() as held, np.errstate(all="ignore"):
            while state.updates < last and not held:
                self._updater.update(self._settings.rate(state.updates))
                bar.advance(1, note)

    def _end_epoch(self) -> dict[str, float]:
        state = self._state
        settings = self._settings
        monitor = self._monitor
        epoch = len(state.records) + 1
        values = self._current().astype(float)
        record = {
            "epoch": epoch,
            "updates": state.updates,
            "learning_rate": settings.rate(state.updates - 1),
            "gradient": relative_gradient(self._machine, state, self._table),
        }
        if (epoch - 1) % monitor.stride == 0 or epoch == settings.epochs:
            with np.errstate(all="ignore"):
                record |= monitor.scores(values, state)
        self._last_finite = values
        watched = f"validation_{monitor.metric}"
        if settings.patience is not None and (
            state.best is None or record[watched] > state.records[state.best_epoch - 1].get(watched, -np.inf)
        ):
            state.best = values
            state.best_epoch = epoch
        state.records.append(record)
        return record

    def _current(self) -> np.ndarray:
        return self._state.average if self._settings.average else self._state.values

    def _chosen(self) -> np.ndarray:
        """The parameters of the model that the fit returns."""
        if self._state.best is not None:
            return self._state.best
        return self._current() if np.isfinite(self._state.values).all() else self._last_finite

    def _snapshot(self, state: TrainingState, stopped: str, problems: list[str]) -> Snapshot:
        return Snapshot(self._machine.model(self._chosen()), self._settings, state, stopped, tuple(problems))


@contextlib.contextmanager
def _held_interrupts() -> Iterator[list[int]]:
    """Hold Ctrl-C back until the block ends, so that no update is left half done. The list shows that one waits."""
    held: list[int] = []
    can_hold = threading.current_thread() is threading.main_thread()
    if not can_hold or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield held
        return
    signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield held
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if held:
        raise KeyboardInterrupt
