"""A learner's options: checked, and with the defaults that depend on the problem filled in."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.checks import check_choice, check_count, check_number
from .._families import ClusterMoves
from .._kernels.updates import MOMENTUM, SQUARE_MEMORY
from .._models.base import PlainModel
from .._samplers import CHAIN_METHODS
from .table import Table

Schedule = Callable[[int], float]

OPTIMIZERS = ("rmsprop", "adam", "momentum", "sgd")
# The rate after t updates is the first rate times (1 + t / FALL_AFTER) ** -FALL_POWER. A power in (1/2, 1] meets
# Younes' conditions, and as the rate ignores the number of epochs, a longer run is a shorter one continued.
FALL_AFTER = 1000
FALL_POWER = 0.6
DEFAULT_UPDATES = 4000
_DEFAULTED = ("epochs", "batch_size", "chains", "learning_rate", "label_weight", "weight_decay")
_FLAGS = ("biases", "centred", "average", "may_extend", "may_change_method", "jumps")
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
    # What the run may still change where its checks fail, because the user left it open.
    may_extend: bool = False
    may_change_method: bool = False
    # Whether an RBM's chains also make the move of `jumps.py`.
    jumps: bool = False
    # The default prior and the reason for it, if the likelihood has no finite maximum.
    prior: str = ""

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            name: check_count(name, getattr(self, name)) for name in ("epochs", "batch_size", "chains", "k")
        }
        checked |= {name: _check_flag(name, getattr(self, name)) for name in _FLAGS}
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


def choose_settings(
    model: PlainModel, table: Table, chains: int, learning_rate: float, given: dict[str, Any]
) -> Settings:
    """From options in which None asks for the default, and the machine's own usual chains and rate."""
    chosen = {name: value for name, value in given.items() if value is not None or name not in _DEFAULTED}
    is_auto = check_choice("method", given["method"], ("auto", *CHAIN_METHODS)) == "auto"
    # A user's own schedule may not reach beyond the usual length.
    chosen["may_extend"] = "epochs" not in chosen and not callable(given["learning_rate"])
    chosen["may_change_method"] = is_auto
    chosen["method"] = method = "gibbs" if is_auto else given["method"]
    _check_method(model, method)
    batch_size = check_count("batch_size", chosen.get("batch_size", int(np.clip(table.n_rows // 20, 10, 100))))
    chosen["batch_size"] = batch_size = min(batch_size, table.n_rows)
    chosen.setdefault("epochs", _default_epochs(math.ceil(table.n_rows / batch_size)))
    if given["algorithm"] == "cd":
        chains = batch_size
    chosen.setdefault("chains", max(chains // 16, 8) if method == "tempering" else chains)
    optimizer = check_choice("optimizer", given["optimizer"], OPTIMIZERS)
    chosen.setdefault("learning_rate", learning_rate * _RATE_FACTORS[optimizer])
    chosen.setdefault("label_weight", 1 / (table.labelled_share or 1))
    chosen.setdefault("weight_decay", 0.0)
    return Settings(**chosen)


def _default_epochs(updates_an_epoch: int) -> int:
    enough = min(math.ceil(DEFAULT_UPDATES / updates_an_epoch), 1000)
    return max(enough, min(20, math.ceil(50_000 / updates_an_epoch)))


def _check_method(model: PlainModel, method: str) -> None:
    if model._classes and method != "gibbs":
        raise ValueError(f'With `y`, the free chains can only move by "gibbs", not by {method!r}.')
    if method == "cluster" and not isinstance(model._family, ClusterMoves):
        raise ValueError('Cluster moves need an Ising model: use method="gibbs" or "tempering".')


def _check_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def _check_size(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if not 0 <= check_number(name, value) < math.inf:
        raise ValueError(f"`{name}` must be finite and not negative, not {value}.")
    return float(value)
