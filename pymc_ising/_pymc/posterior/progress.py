"""The progress bar of a run of the Langevin step.

PyMC's own counts draws, and a draw of warm-up takes far fewer steps than a later one. This one counts steps.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..._base.progress import ProgressBar

# What else a draw takes, such as drawing missing cells and recording the point, costs about so many steps.
_STEPS_BESIDES = 1


class StepCounter:
    """A callback for `pm.sample`. Chains that have not begun are expected to be like the last to report."""

    def __init__(self, bar: ProgressBar, chains: int, tune: int, draws: int, callback: Callable | None) -> None:
        self._bar = bar
        self._tune, self._draws = tune, draws
        self._callback = callback
        self._made = [0] * chains
        self._planned = [0] * chains
        self._done = 0

    def __call__(self, trace: Any, draw: Any) -> None:
        [stats] = (each for each in draw.stats if "langevin_steps" in each)
        self._made[draw.chain] += 1
        self._planned[draw.chain] = planned = stats["langevin_planned_steps"]
        self._done += (cost := stats["langevin_steps"] + _STEPS_BESIDES)
        left = sum(self._left(made, own or planned) for made, own in zip(self._made, self._planned, strict=True))
        kept = sum(max(made - self._tune, 0) for made in self._made)
        note = f"{kept:,} of {self._draws * len(self._made):,} draws{', warming up' * draw.tuning}"
        self._bar.advance(cost, note, total=self._done + left)
        if not left:
            self._bar.close()
        if self._callback:
            self._callback(trace=trace, draw=draw)

    def _left(self, made: int, planned: int) -> int:
        of_warmup = max(self._tune - made, 0)
        later = self._tune + self._draws - made - of_warmup
        return of_warmup * (1 + _STEPS_BESIDES) + later * (planned + _STEPS_BESIDES)


@contextlib.contextmanager
def counting_steps(chains: int, tune: int, draws: int, kwargs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives the arguments for `pm.sample`. Whoever names one of PyMC's own bars gets that."""
    if kwargs.get("progressbar", True) is not True or kwargs.get("quiet") or kwargs.get("progressbar_theme"):
        yield kwargs
        return
    with ProgressBar("Sampling", None) as bar:
        yield {
            **kwargs,
            "progressbar": False,
            "callback": StepCounter(bar, chains, tune, draws, kwargs.get("callback")),
        }
