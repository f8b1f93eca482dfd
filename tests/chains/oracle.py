"""Exact answers for one sequence, by listing all its paths."""

import itertools

import numpy as np
import pymc as pm
import xarray as xr
from scipy.linalg import expm, null_space
from scipy.special import logsumexp

from pymc_ising._compat import inference_data


def all_paths(n_states, length):
    return np.array(list(itertools.product(range(n_states), repeat=length)))


def path_weights(initial, tables, log_evidence):
    """The log weight of every path. `tables` has one matrix for each step but the first."""
    paths = all_paths(len(initial), len(log_evidence))
    with np.errstate(divide="ignore"):
        total = np.log(initial)[paths[:, 0]] + log_evidence[np.arange(len(log_evidence)), paths].sum(axis=1)
        for step, table in enumerate(tables):
            total = total + np.log(table)[paths[:, step], paths[:, step + 1]]
    return total


def path_probabilities(*arguments):
    weights = path_weights(*arguments)
    return np.exp(weights - logsumexp(weights))


def marginals(probabilities, n_states, length):
    return np.einsum("p,ptk->tk", probabilities, np.eye(n_states)[all_paths(n_states, length)])


def path_counts(paths, n_states):
    length = paths.shape[-1]
    return np.bincount((paths @ n_states ** np.arange(length)[::-1]).ravel().astype(int), minlength=n_states**length)


def generator(rates):
    moves = rates * (1 - np.eye(len(rates)))
    return moves - np.diag(moves.sum(axis=1))


def stationary(matrix):
    [law] = null_space(generator(matrix).T).T
    return law / law.sum()


def continuous_tables(rates, times):
    return [expm(generator(own) * lapse).clip(0) for own, lapse in zip(rates, np.diff(times), strict=True)]


def states_seen(states, n_states):
    return np.where(np.isnan(states)[:, None] | (states[:, None] == np.arange(n_states)), 0, -np.inf)


def as_result(model, n_chains=1, **draws):
    """A result whose draws, numbered through the chains, are the given ones."""
    variables = {}
    for name, values in draws.items():
        values = np.asarray(values)
        dims = model.named_vars_to_dims.get(name) or [f"{name}_dim_{axis}" for axis in range(values.ndim - 1)]
        variables[name] = (("chain", "draw", *dims), values.reshape(n_chains, -1, *values.shape[1:]))
    posterior = xr.Dataset(variables)
    coords = {dim: list(model.coords.get(dim) or range(size)) for dim, size in posterior.sizes.items()}
    return inference_data({"posterior": posterior.assign_coords(coords)})


def log_likelihood_and_gradient(model):
    """As a function of the model's unconstrained variables, side by side; and a starting point."""
    start = model.initial_point(0)
    total = model.observedlogp
    function = model.compile_fn([total, pm.pytensorf.gradient(total, model.value_vars)], inputs=model.value_vars)
    ends = np.cumsum([value.size for value in start.values()])[:-1]

    def point(flat):
        return {name: part.reshape(start[name].shape) for name, part in zip(start, np.split(flat, ends), strict=True)}

    return lambda flat: function(point(flat)), np.concatenate([value.ravel() for value in start.values()]), point
