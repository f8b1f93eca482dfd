"""A learner's fit as plain fields. Its arrays go to kernels that check no index, so they are checked here."""

import math
from typing import Any

import numpy as np
import pandas as pd

from .._base.checks import check_choice, check_count
from .._learn import BoltzmannFit
from .._learn.machines import Machine, machine_for
from .._learn.result import STOPS
from .._learn.settings import Settings
from .._learn.state import State
from .._samplers import Chains
from .labels import read_labels, write_labels


def write_fit(fit: BoltzmannFit) -> dict[str, Any]:
    settings, state = fit.settings, dict(vars(fit._state))
    if callable(settings["learning_rate"]):
        settings["learning_rate"] = None
    history = pd.DataFrame(state.pop("records"))
    state |= {"chains": vars(state["chains"]), "rng": state["rng"].bit_generator.state}
    state["columns"] = write_labels(state["columns"])
    if state["first_score"] is not None:
        state["first_score"] = np.array(state["first_score"])  # JSON has no infinity.
    return {
        "stopped": fit.stopped,
        "problems": fit.problems,
        "settings": settings,
        "history": {name: column.to_numpy() for name, column in history.items()},
        "state": state,
    }


def read_fit(model: Any, fields: dict[str, Any]) -> BoltzmannFit:
    settings, given = Settings(**fields["settings"]), fields["state"]
    rng = np.random.Generator(np.random.PCG64())
    rng.bit_generator.state = given["rng"]
    n_rows, n_columns = (check_count("data_shape", side) for side in given["data_shape"])
    rebuilt = {
        **{name: check_count(name, given[name], 0) for name in ("shuffle_key", "updates", "best_epoch")},
        "chains": Chains(**given["chains"]),
        "rng": rng,
        "columns": read_labels(given["columns"]),
        "data_shape": (n_rows, n_columns),
        "first_score": None if given["first_score"] is None else float(given["first_score"]),
        "records": [
            {name: value for name, value in record.items() if not math.isnan(value)}
            for record in pd.DataFrame(fields["history"]).to_dict("records")
        ],
    }
    state = State(**given | rebuilt)
    _check_state(state, machine_for(model, n_columns, settings))
    stopped = check_choice("stopped", fields["stopped"], STOPS)
    return BoltzmannFit(model, settings, state, stopped, tuple(fields["problems"]))


def _check_state(state: State, machine: Machine) -> None:
    size, n_chains = (machine.n_weights + machine.n_units,), machine.settings.chains
    n_guesses = state.data_shape[0] if len(state.guesses) else 0
    expected = [
        *((array, size, "float32") for array in (*state.moving, state.drift)),
        *((array, size, "float64") for array in (state.average, state.best) if array is not None),
        (state.means, (machine.n_units,), "float32"),
        (state.guesses, (n_guesses, math.ceil(machine.row_width / 8)), "uint8"),
        (state.chains.spins, (n_chains, machine.n_units), "int8"),
        (state.chains.streams, (n_chains,), "uint64"),
    ]
    if any(array.shape != shape or array.dtype != dtype for array, shape, dtype in expected):
        raise ValueError("the state of training does not fit the model")
    if state.best_epoch > len(state.records) or (np.abs(state.chains.spins) != 1).any():
        raise ValueError("the state of training holds impossible values")
    if machine.settings.method == "tempering" and state.chains.memory:
        _check_replicas(state, machine)


def _check_replicas(state: State, machine: Machine) -> None:
    fresh = Chains(state.chains.spins[:1].copy(), state.chains.streams[:1])
    machine.advance(np.zeros_like(state.values), fresh, 1, 0, np.random.default_rng(0))
    memory = state.chains.memory
    for name, model in fresh.memory.items():
        if memory[name].shape != (len(state.chains.spins), *model.shape[1:]) or memory[name].dtype != model.dtype:
            raise ValueError("the tempered replicas do not fit the model")
    if (np.sort(memory["holder"]) != np.arange(memory["holder"].shape[1])).any():
        raise ValueError("the tempered replicas do not each hold one rung")
