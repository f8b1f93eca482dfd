"""Running groups of chains in short rounds, on threads or on a user's executor.

Every group ends a round at the same draw, so Ctrl-C leaves a whole result. Rounds are sized by the clock, which is safe
because a sampler's draws do not depend on how its sweeps are split.
"""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._base.progress import ProgressBar
from .._samplers import Chains, Sampler

# A round on an executor is longer, since its workers build their samplers afresh.
_LOCAL_SECONDS = 0.2
_REMOTE_SECONDS = 5.0
_FIRST_ROUND_WORK = 2**24
_STATE_BYTES_A_ROUND = 2**23
_MAX_REMOTE_GROUPS = 256
# Threads that each have this many sites lose little by sharing sweeps, and need one copy of the couplings.
_SITES_A_TEAM_MEMBER = 2**18
# Less work than this, in sweeps × (sites + edges), is over before a second thread would pay.
_THREADS_FROM_WORK = 2**22

RoundResult = tuple[Chains, np.ndarray, np.ndarray]


class Round(NamedTuple):
    tune_sweeps: int
    draws: int
    thin: int
    keep_states: bool


class Worker:
    """Moves one group of chains. It builds its sampler wherever it first runs."""

    def __init__(self, build: Callable[[], Sampler], threads: int = 1, sampler: Sampler | None = None) -> None:
        self._build = build
        self._threads = threads
        self._sampler = sampler
        self._buffer = np.empty(0, np.int8)

    def __call__(self, chains: Chains, work: Round) -> RoundResult:
        self._sampler = self._sampler or self._build()
        self._sampler.threads = self._threads
        # The caller's copy must outlive an interrupted round.
        chains = chains.copy()
        self._sampler.tune(chains, work.tune_sweeps)
        # Fresh pages cost more than a packed sweep, so one buffer serves every round.
        if len(self._buffer) < (size := chains.spins.size * work.draws * work.keep_states):
            self._buffer = np.empty(size, np.int8)
        return chains, *self._sampler.record(chains, work.draws, work.thin, work.keep_states, self._buffer)

    def __reduce__(self) -> tuple:
        return Worker, (self._build, self._threads)


@dataclass
class Trace:
    """Space for every draw, of which the first `n_draws` are filled, and the chains as they then stood."""

    totals: np.ndarray
    states: np.ndarray
    groups: list[Chains]
    n_draws: int = 0
    interrupted: bool = False


class _LongDraw:
    """A draw whose `thin` sweeps take several rounds, so that Ctrl-C and the progress bar need not wait for it."""

    def __init__(self, thin: int, statistics: tuple[str, ...]) -> None:
        self.sweeps = 0
        self._thin = thin
        self._is_rate = np.array([name.endswith("_rate") for name in statistics], bool)
        self._sums: list[np.ndarray] = []

    def next_part(self, work: Round, most_sweeps: int) -> Round:
        left = self._thin - self.sweeps
        return work._replace(draws=1, thin=min(left, most_sweeps), keep_states=work.keep_states and left <= most_sweeps)

    def add(self, results: list[RoundResult], sweeps: int) -> bool:
        """Whether the draw is now complete. The results' statistics then cover all of it: rates and counts."""
        for group, (_, totals, _) in enumerate(results):
            totals[..., 2:] *= np.where(self._is_rate, sweeps / self._thin, 1.0)
            totals[..., 2:] += self._sums[group] if self.sweeps else 0.0
        self._sums = [totals[..., 2:] for _, totals, _ in results]
        self.sweeps = (self.sweeps + sweeps) % self._thin
        return not self.sweeps


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_chains(
    sampler: Sampler,
    build: Callable[[], Sampler],
    chains: Chains,
    whole: Round,
    sweep_work: int,
    cores: int,
    executor: Executor | None,
    progressbar: bool,
) -> Trace:
    """`build` makes more samplers like `sampler`, and `sweep_work` is a rough size of one chain's sweep."""
    (n_chains, n_sites) = chains.spins.shape
    all_sweeps = whole.tune_sweeps + whole.draws * whole.thin
    if all_sweeps * sweep_work * n_chains < _THREADS_FROM_WORK:
        cores = 1
    is_one_team = sampler.shares_sweeps and n_sites >= _SITES_A_TEAM_MEMBER * cores
    most_groups = _MAX_REMOTE_GROUPS if executor else 1 if is_one_team else cores
    rows = _share_out(n_chains, sampler.chains_at_once, most_groups)
    threads = 1 if executor else cores // len(rows)
    workers = [Worker(build, threads, None if index else sampler) for index in range(len(rows))]
    trace = Trace(
        np.empty((n_chains, whole.draws, 2 + len(sampler.statistics))),
        np.empty((n_chains, whole.draws * whole.keep_states, n_sites), np.int8),
        [chains.copy(group) for group in rows],
    )
    most_draws = max(
        1, _STATE_BYTES_A_ROUND * (16 if executor else 1) // (n_chains * (n_sites * whole.keep_states + 32))
    )
    groups = trace.groups
    long_draw = _LongDraw(whole.thin, sampler.statistics)
    tune_left = whole.tune_sweeps
    sweeps = max(1, _FIRST_ROUND_WORK // (sweep_work * n_chains))
    with (
        _pool(executor, len(rows)) as pool,
        ProgressBar("Simulating", all_sweeps, progressbar) as bar,
    ):
        try:
            while trace.n_draws < whole.draws:
                tune = min(tune_left, sweeps)
                draws = sampler.draws_at_once or min(most_draws, -(-(sweeps - tune) // whole.thin))
                work = whole._replace(tune_sweeps=tune, draws=min(draws, whole.draws - trace.n_draws))
                if work.draws and (long_draw.sweeps or sweeps < whole.thin):
                    work = long_draw.next_part(work, sweeps - tune)
                started = time.perf_counter()
                results = _run_round(pool, workers, groups, work)
                groups = [chains for chains, _, _ in results]
                if not work.draws or work.thin == whole.thin or long_draw.add(results, work.thin):
                    _store(results, rows, work, trace)
                tune_left = tune_left - tune
                done = tune + work.draws * work.thin
                bar.advance(done, "tuning" if tune_left else "")
                wanted = (_REMOTE_SECONDS if executor else _LOCAL_SECONDS) / (time.perf_counter() - started + 1e-9)
                sweeps = max(1, int(done * min(wanted, 100)))
        except KeyboardInterrupt:
            if not trace.n_draws:
                raise
            trace.interrupted = True
    return trace


def _share_out(n_chains: int, unit: int, most_groups: int) -> list[slice]:
    n_units = -(-n_chains // unit)
    n_groups = min(n_units, most_groups)
    cuts = [unit * (n_units * group // n_groups) for group in range(n_groups + 1)]
    return [slice(*ends) for ends in itertools.pairwise(cuts)]


@contextmanager
def _pool(executor: Executor | None, n_threads: int) -> Iterator[Executor | None]:
    if executor or n_threads == 1:
        yield executor
        return
    pool = ThreadPoolExecutor(n_threads, "pymc-ising")
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _run_round(pool: Executor | None, workers: list[Worker], groups: list[Chains], work: Round) -> list[RoundResult]:
    if pool is None:
        return [workers[0](groups[0], work)]
    futures = [pool.submit(worker, chains, work) for worker, chains in zip(workers, groups, strict=True)]
    try:
        for future in futures:
            # An interrupt inside a worker is its failure, not the user's wish to stop early.
            if (error := future.exception()) and not isinstance(error, Exception):
                raise RuntimeError("A worker was stopped before it finished its chains.") from error
            if error:
                raise error
    except BaseException:
        for future in futures:
            future.cancel()
        raise
    return [future.result() for future in futures]


def _store(results: list[RoundResult], rows: list[slice], work: Round, trace: Trace) -> None:
    span = slice(trace.n_draws, trace.n_draws + work.draws)
    for group, (_, totals, states) in zip(rows, results, strict=True):
        trace.totals[group, span] = totals
        trace.states[group, span] = states
    trace.groups = [chains for chains, _, _ in results]
    trace.n_draws = span.stop
