"""A learner's options: checked, and with the defaults that depend on the problem filled in."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_count
from .._families import ClusterMoves
from .._kernels.updates import MOMENTUM, SQUARE_MEMORY
from .._models.base import BinaryModel
from .._samplers import CHAIN_METHODS

Schedule = Callable[[int], float]

OPTIMIZERS = ("rmsprop", "adam", "momentum", "sgd")
# The rate after t updates is the first rate times (1 + t / FALL_AFTER) ** -FALL_POWER. A power in (1/2, 1] meets
# Younes' conditions, and as the rate ignores the number of epochs, a longer run is a shorter one continued.
FALL_AFTER = 1000
FALL_POWER = 0.6
_DEFAULT_UPDATES = 4000
_DEFAULTED = ("epochs", "batch_size", "chains", "learning_rate", "label_weight")
# Chains lag behind the parameters, and momentum adds to the lag: the two swing about the optimum, which
# biases their average. So the default has no momentum, and the others start at lower rates.
_RATE_FACTORS = {"rmsprop": 1, "adam": 0.3, "momentum": 7, "sgd": 20}


@dataclass(frozen=True)
class Settings:
    """Everything that decides a run besides its data, its starting model and its seed."""

    algorithm: str
    epochs: int
    batch_size: int
    chains: int
    k: int
    method: str
    optimizer: str
    learning_rate: float | Schedule | None  # None stands for a schedule that a saved fit could not keep.
    weight_decay: float
    biases: bool
    centred: bool
    average: bool
    patience: int | None
    label_weight: float

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            name: check_count(name, getattr(self, name)) for name in ("epochs", "batch_size", "chains", "k")
        }
        checked |= {name: _check_flag(name, getattr(self, name)) for name in ("biases", "centred", "average")}
        checked |= {name: _check_size(name, getattr(self, name)) for name in ("weight_decay", "label_weight")}
        check_choice("algorithm", self.algorithm, ("younes", "cd"))
        check_choice("method", self.method, CHAIN_METHODS)
        check_choice("optimizer", self.optimizer, OPTIMIZERS)
        if self.patience is not None:
            checked["patience"] = check_count("patience", self.patience)
        if self.learning_rate is not None and not callable(self.learning_rate):
            checked["learning_rate"] = _check_size("learning_rate", self.learning_rate)
            if not self.learning_rate:
                raise ValueError("`learning_rate` must be above 0, or nothing is learnt.")
        self.__dict__.update(checked)

    def rate(self, update: int) -> float:
        if callable(self.learning_rate):
            return _check_size(f"learning_rate({update})", self.learning_rate(update))
        assert self.learning_rate is not None
        return self.learning_rate * (1 + update / FALL_AFTER) ** -FALL_POWER

    def rule(self, update: int, rate: float, floor: float) -> tuple[np.float32, ...]:
        """The optimizer at one update, as the kernels take it. `floor` adds to the gradient's running size."""
        # Both running means start at zero, and are scaled up while they remember that.
        first, second = (1 - memory ** (update + 1) for memory in (MOMENTUM, SQUARE_MEMORY))
        rule = {
            "adam": (rate / first, 0.0, second**-0.5, floor),
            "rmsprop": (0.0, rate, second**-0.5, floor),
            "momentum": (rate, 0.0, 0.0, 1.0),
            "sgd": (0.0, rate, 0.0, 1.0),
        }[self.optimizer]
        return tuple(map(np.float32, rule))


def choose_settings(model: BinaryModel, n_rows: int, n_labelled: int, given: dict[str, Any]) -> Settings:
    """The settings for a starting model, from options in which None asks for the default."""
    family = model._family
    _check_method(model, given["method"])
    chosen = {name: value for name, value in given.items() if value is not None or name not in _DEFAULTED}
    batch_size = check_count("batch_size", chosen.get("batch_size", int(np.clip(n_rows // 20, 10, 100))))
    chosen["batch_size"] = batch_size = min(batch_size, n_rows)
    chosen.setdefault("epochs", _default_epochs(math.ceil(n_rows / batch_size)))
    # Up to this many chains cost less than Python's own share of an update.
    chains = int(np.clip(2**20 // (family.n_couplings + 10 * family.n_units), family.least_chains, 512))
    if given["algorithm"] == "cd":
        chains = batch_size
    chosen.setdefault("chains", max(chains // 16, 8) if given["method"] == "tempering" else chains)
    optimizer = check_choice("optimizer", given["optimizer"], OPTIMIZERS)
    chosen.setdefault("learning_rate", family.learning_rate * _RATE_FACTORS[optimizer])
    chosen.setdefault("label_weight", n_rows / n_labelled if n_labelled else 1.0)
    return Settings(**chosen)


def _default_epochs(updates_an_epoch: int) -> int:
    enough = min(math.ceil(_DEFAULT_UPDATES / updates_an_epoch), 1000)
    return max(enough, min(20, math.ceil(50_000 / updates_an_epoch)))


def _check_method(model: BinaryModel, method: Any) -> None:
    check_choice("method", method, CHAIN_METHODS)
    if model._classes and method != "gibbs":
        raise ValueError(f'With `y`, the free chains can only move by "gibbs", not by {method!r}.')
    if method == "cluster" and not isinstance(model._family, ClusterMoves):
        raise ValueError('Cluster moves do not suit an RBM: use method="gibbs" or "tempering".')


def _check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def _check_size(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"`{name}` must be a number, not {value!r}.")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"`{name}` must be finite and not negative, not {value}.")
    return float(value)
