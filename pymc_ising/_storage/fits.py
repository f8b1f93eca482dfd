"""A learner's fit as plain fields. Its arrays go to kernels that check no index, so they are checked here."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import check_choice, check_count
from .._learn import BoltzmannFit
from .._learn.machine import Machine
from .._learn.result import STOPS
from .._learn.settings import Settings
from .._learn.start import machine_class
from .._learn.state import TrainingState
from .._samplers import Chains
from .labels import read_labels, write_labels

# Each key of the file is on the left, and never changes; its attribute is on the right.
_SETTINGS = {
    "algorithm": "algorithm",
    "epochs": "epochs",
    "batch_size": "batch_size",
    "chains": "chains",
    "k": "k",
    "method": "method",
    "optimizer": "optimizer",
    "learning_rate": "learning_rate",
    "weight_decay": "weight_decay",
    "biases": "biases",
    "centred": "centred",
    "average": "average",
    "patience": "patience",
    "label_weight": "label_weight",
    "may_extend": "may_extend",
    "may_change_method": "may_change_method",
    "jumps": "jumps",
    "prior": "prior",
}
# What format version 2 added, as it was for every fit before.
_SETTINGS_OF_VERSION_1 = {"may_extend": False, "may_change_method": False, "jumps": False, "prior": ""}
_STATE = {
    "values": "values",
    "first": "first",
    "second": "second",
    "average": "average",
    "drift": "drift",
    "means": "means",
    "chains": "chains",
    "guesses": "guesses",
    "rng": "rng",
    "shuffle_key": "shuffle_key",
    "data_shape": "data_shape",
    "fingerprint": "fingerprint",
    "columns": "columns",
    "updates": "updates",
    "first_score": "first_score",
    "best": "best",
    "best_epoch": "best_epoch",
}
# What tempering and cluster moves keep in the chains' memory.
_MEMORY = {
    "spins": "spins",
    "ladder": "ladder",
    "holder": "holder",
    "journey": "journey",
    "rejections": "rejections",
    "sweeps": "sweeps",
    "warm_up": "warm_up",
    "cluster_size": "cluster_size",
    "tuned_at": "tuned_at",
}
_MEMORY_KEYS = {name: key for key, name in _MEMORY.items()}


def write_fit(fit: BoltzmannFit) -> dict[str, Any]:
    settings = {key: getattr(fit._settings, attribute) for key, attribute in _SETTINGS.items()}
    if callable(settings["learning_rate"]):
        settings["learning_rate"] = None
    state = {key: getattr(fit._state, attribute) for key, attribute in _STATE.items()}
    chains = state["chains"]
    memory = {_MEMORY_KEYS[name]: array for name, array in chains.memory.items()}
    state["chains"] = {"spins": chains.spins, "streams": chains.streams, "memory": memory}
    state["rng"] = state["rng"].bit_generator.state
    state["columns"] = write_labels(state["columns"])
    if state["first_score"] is not None:
        state["first_score"] = np.array(state["first_score"])  # JSON has no infinity.
    return {
        "version": 2,
        "stopped": fit.stopped,
        "problems": fit.problems,
        "settings": settings,
        "history": {name: column.to_numpy() for name, column in pd.DataFrame(fit._state.records).items()},
        "state": state,
    }


def read_fit(model: Any, fields: dict[str, Any]) -> BoltzmannFit:
    options = _SETTINGS_OF_VERSION_1 | fields["settings"]
    settings = Settings(**{attribute: options[key] for key, attribute in _SETTINGS.items()})
    saved = fields["state"]
    rng = np.random.Generator(np.random.PCG64())
    rng.bit_generator.state = saved["rng"]
    n_rows, n_columns = (check_count("data_shape", side) for side in saved["data_shape"])
    memory = {_MEMORY[key]: array for key, array in saved["chains"]["memory"].items()}
    saved = saved | {
        **{key: check_count(key, saved[key], 0) for key in ("shuffle_key", "updates", "best_epoch")},
        "chains": Chains(saved["chains"]["spins"], saved["chains"]["streams"], memory),
        "rng": rng,
        "columns": read_labels(saved["columns"]),
        "data_shape": (n_rows, n_columns),
        "first_score": None if saved["first_score"] is None else float(saved["first_score"]),
    }
    records = [
        {name: value for name, value in record.items() if not math.isnan(value)}
        for record in pd.DataFrame(fields["history"]).to_dict("records")
    ]
    state = TrainingState(records=records, **{attribute: saved[key] for key, attribute in _STATE.items()})
    _check_state(state, machine_class(model).for_model(model, n_columns, settings))
    stopped = check_choice("stopped", fields["stopped"], STOPS)
    return BoltzmannFit(model, settings, state, stopped, tuple(fields["problems"]))


def _check_state(state: TrainingState, machine: Machine) -> None:
    size = (machine.family.n_couplings + machine.family.n_fields,)
    n_chains = machine.settings.chains
    n_guesses = state.data_shape[0] if len(state.guesses) else 0
    expected = [
        *((array, size, "float32") for array in (*state.moving, state.drift)),
        *((array, size, "float64") for array in (state.average, state.best) if array is not None),
        (state.means, (machine.family.n_fields,), "float32"),
        (state.guesses, (n_guesses, machine.packed_width), "uint8"),
        (state.chains.spins, (n_chains, machine.family.n_units), "int8"),
        (state.chains.streams, (n_chains,), "uint64"),
    ]
    if any(array.shape != shape or array.dtype != dtype for array, shape, dtype in expected):
        raise ValueError("the state of training does not fit the model")
    guesses = machine.unpack(state.guesses)
    if state.best_epoch > len(state.records) or not all(
        _are_states(each, machine) for each in (state.chains.spins, guesses)
    ):
        raise ValueError("the state of training holds impossible values")
    if machine.settings.method == "tempering" and state.chains.memory:
        _check_replicas(state, machine)


def _are_states(states: np.ndarray, machine: Machine) -> bool:
    space = machine.family.space
    return bool(np.isin(states, space.codes).all() and (states <= space.extremes(states.shape[1])[0]).all())


def _check_replicas(state: TrainingState, machine: Machine) -> None:
    fresh = Chains(state.chains.spins[:1].copy(), state.chains.streams[:1])
    machine.advance(np.zeros_like(state.values), fresh, 1, 0, np.random.default_rng(0))
    memory = state.chains.memory
    for name, model in fresh.memory.items():
        if memory[name].shape != (len(state.chains.spins), *model.shape[1:]) or memory[name].dtype != model.dtype:
            raise ValueError("the tempered replicas do not fit the model")
    if (np.sort(memory["holder"]) != np.arange(memory["holder"].shape[1])).any():
        raise ValueError("the tempered replicas do not each hold one rung")
