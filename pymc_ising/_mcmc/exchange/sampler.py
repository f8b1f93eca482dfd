"""The exchange algorithm of Murray, Ghahramani and MacKay (2006), for a few parameters.

To judge a move from θ to θ', it draws auxiliary rows y at θ'. With S the statistics and x the data, the log
ratio is the priors' plus (θ' − θ)·(S(x) − S(y)), in which log Z has cancelled.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._simulation.batch import Batch
from ..rows import ConditionalFunction, Point, Rows, Unknowns, check_start
from .auxiliary import Auxiliary

_MAX_PROPOSALS = 100
# By default, a draw whose auxiliary chains would take longer than this makes fewer proposals.
_SECONDS_A_DRAW = 0.15
# Beyond this log ratio, a proposal's fate is the same however far its auxiliary chain has drifted.
_DECISIVE = 4.0
_MAX_DIRECTIONS = 6
# Warm-up: rounds of one proposal a coordinate, then windows that double from this many proposals a
# coordinate.
_SINGLE_ROUNDS = 30
_FIRST_WINDOW = 40
_LEAST_WINDOWS = 3


def proposals_per_draw(n_unknowns: int) -> int:
    """Enough for about one independent draw in three."""
    return min(4 * n_unknowns + 2, _MAX_PROPOSALS)


class _Proposal(NamedTuple):
    unknowns: np.ndarray
    logp: float
    parameters: list[Batch]

    @property
    def is_valid(self) -> bool:
        blocks = (block for each in self.parameters for block in (each.couplings, each.fields))
        # Beyond this, single precision cannot hold a site's field.
        return math.isfinite(self.logp) and all((np.abs(block) < 1e20).all() for block in blocks)


class ExchangeSampler:
    def __init__(
        self,
        function: ConditionalFunction,
        rows: list[Rows],
        unknowns: Unknowns,
        sweeps: int | None,
        steps: int | None,
        rng: np.random.Generator,
    ) -> None:
        size = unknowns.size
        self._unknowns = unknowns
        self._function = function
        self._rows = rows
        self._steps = steps
        self._rng = rng
        self._auxiliaries = [Auxiliary(each, sweeps, rng) for each in rows]
        self._factor = 0.02 * np.eye(size)
        self._scale = 1.0
        self._target = 0.16 + 0.22 / size
        self._window: list[np.ndarray] = []
        self._windows_done = 0
        self._is_started = False
        self._is_frozen = False
        self._drift = 0.0
        self._most_sweeps = 0

    def draw(self, point: Point, tune: bool) -> tuple[Point, dict[str, Any]]:
        self._function.condition_on(point)
        self._data = [rows.states(point) for rows in self._rows]
        self._state = self._evaluate(self._unknowns.read(point))
        if not self._is_started:
            self._find_scales()
        if not tune and not self._is_frozen:
            self._finish_tuning()
        self._most_sweeps = 0
        acceptances = [
            self._joint_move(tune, check=step == 0 and not tune) for step in range(self._count_proposals(tune))
        ]
        return self._unknowns.write(point, self._state.unknowns), {
            "exchange_accept": float(np.mean(acceptances)),
            "exchange_sweeps": self._most_sweeps,
            "exchange_settled": not self._most_sweeps or all(auxiliary.is_settled for auxiliary in self._auxiliaries),
            "exchange_drift": self._drift,
        }

    def _count_proposals(self, tune: bool) -> int:
        usual = proposals_per_draw(len(self._factor))
        seconds = sum(auxiliary.chain_seconds for auxiliary in self._auxiliaries)
        if self._steps or usual * seconds <= _SECONDS_A_DRAW:
            return self._steps or usual
        # Warm-up needs no independent draws.
        return math.ceil(usual / 6 if tune else max(usual / 2, _SECONDS_A_DRAW / seconds))

    def _evaluate(self, unknowns: np.ndarray) -> _Proposal:
        logp, *blocks = self._function(unknowns)
        pairs = zip(self._rows, blocks[::2], blocks[1::2], strict=True)
        return _Proposal(unknowns, float(logp), [rows.parameters(J.copy(), b.copy()) for rows, J, b in pairs])

    def _move(self, jump: np.ndarray, check: bool = False) -> float:
        """One proposal; returns its acceptance probability. To `check` also tries twice the sweeps."""
        old = self._state
        new = self._evaluate(self._state.unknowns + jump)
        if check:
            self._drift = 0.0
        if not new.is_valid:
            return 0.0
        log_ratio = new.logp - old.logp
        drift = 0.0
        for spins, auxiliary, before, after in zip(
            self._data, self._auxiliaries, old.parameters, new.parameters, strict=True
        ):
            change = (after - before).merged()
            proposed = after.merged()
            data = before.complete(spins, self._rng)
            drawn = auxiliary.draw(data, proposed)
            of_drawn = change.exponent(drawn)
            log_ratio += change.exponent(data) - of_drawn
            self._most_sweeps = max(self._most_sweeps, auxiliary.last_sweeps)
            if check and auxiliary.last_sweeps:
                drift += change.exponent(auxiliary.run_chain(drawn, proposed)) - of_drawn
        if check:
            single, double = np.clip([log_ratio, log_ratio - drift], -_DECISIVE, _DECISIVE)
            self._drift = single - double
        acceptance = math.exp(min(log_ratio, 0.0))
        if self._rng.random() < acceptance:
            self._state = new
        return acceptance

    def _joint_move(self, tune: bool, check: bool = False) -> float:
        size = len(self._factor)
        acceptance = self._move(self._scale * self._factor @ self._rng.standard_normal(size), check)
        if tune:
            self._window.append(self._state.unknowns)
            self._scale *= math.exp((acceptance - self._target) / (5 + len(self._window)) ** 0.6)
            if len(self._window) == _FIRST_WINDOW * size << self._windows_done:
                self._end_window()
        return acceptance

    def _find_scales(self) -> None:
        """Moves of one coordinate at a time find each one's scale, however different, on the way to the mode."""
        check_start(self._state.logp, *(each.couplings for each in self._state.parameters))
        check_start(self._state.logp, *(each.fields for each in self._state.parameters))
        for number in range(_SINGLE_ROUNDS):
            if number % 10 == 0:
                self._tune_auxiliaries()
            for axis in range(len(self._factor)):
                acceptance = self._move(self._factor[axis] * self._rng.standard_normal())
                self._factor[axis, axis] *= math.exp(1.5 * (acceptance - 0.35))
        self._scale = len(self._factor) ** -0.5
        self._is_started = True

    def _end_window(self) -> None:
        """Shape the proposal like the later part of the window, keeping a little of the old shape."""
        size = len(self._factor)
        recent = np.array(self._window[len(self._window) // 4 :])
        old = self._scale * self._factor
        seen = 2.8 / size * np.atleast_2d(np.cov(recent, rowvar=False))
        trust = len(recent) / (len(recent) + 20 * size**2)
        self._factor = np.linalg.cholesky(trust * seen + (1 - trust) * old @ old.T)
        # Keep the volume, which the acceptance rate has already tuned.
        self._scale = math.exp(np.mean(np.log(np.diag(old) / np.diag(self._factor))))
        self._window = []
        self._windows_done = self._windows_done + 1
        self._tune_auxiliaries()

    def _finish_tuning(self) -> None:
        while self._windows_done < _LEAST_WINDOWS or len(self._window) < _FIRST_WINDOW:
            self._joint_move(tune=True)
        step = self._scale * self._factor.T
        around = [self._evaluate(self._state.unknowns + jump) for jump in (*step, *-step)]
        self._tune_auxiliaries([each for each in around if each.is_valid] or [self._state])
        for auxiliary, parameters in zip(self._auxiliaries, self._state.parameters, strict=True):
            auxiliary.try_coupling(parameters)
        if any(auxiliary.phase_starts for auxiliary in self._auxiliaries):
            # Warm-up may have ended past the transition.
            for _ in range(_FIRST_WINDOW * len(step)):
                self._joint_move(tune=False)
        self._is_frozen = True

    def _tune_auxiliaries(self, around: Sequence[_Proposal] = ()) -> None:
        state = self._state
        size = len(self._factor)
        axes = np.eye(size)[self._rng.permutation(size)[:_MAX_DIRECTIONS]] * np.diag(self._factor)
        jumps = [*axes, self._factor @ self._rng.standard_normal(size)][-1 if size == 1 else 0 :]
        nearby = [self._evaluate(state.unknowns + 0.01 * jump) for jump in jumps]
        for index, auxiliary in enumerate(self._auxiliaries):
            here = state.parameters[index]
            directions = [other.parameters[index] - here for other in nearby if other.is_valid] or [here]
            data = here.complete(self._data[index], self._rng)
            auxiliary.tune(data, here, directions, [other.parameters[index] for other in around])
