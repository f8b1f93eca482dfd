"""The likelihood of any Boltzmann machine by enumeration, with its gradient by finite differences."""

import numpy as np
from scipy import optimize
from scipy.special import logsumexp

import pymc_ising as pmi

from ..oracle import all_states, exponents, probabilities

QUIET = {"progressbar": False, "random_seed": 0}


def draw_rows(model, n_rows, seed=1, missing=0.0):
    """Rows of all units, as floats."""
    rng = np.random.default_rng(seed)
    chances = probabilities(model)
    states = all_states(int(np.log2(len(chances))), model.encoding)
    rows = rng.choice(states, n_rows, p=chances).astype(float)
    rows[rng.random(rows.shape) < missing] = np.nan
    return rows


def flat(model):
    if isinstance(model, pmi.RBMModel):
        return np.concatenate([model.W.ravel(), model.b_visible, model.b_hidden])
    return np.append(model.J, model.b)


def with_values(model, values):
    if isinstance(model, pmi.RBMModel):
        W, a, c = np.split(values, [model.W.size, model.W.size + model.n_visible])
        return pmi.RBMModel(W.reshape(model.W.shape), a, c, encoding=model.encoding)
    J, b = np.split(values, [model.graph.n_edges])
    return pmi.IsingModel(J, b.reshape(model.graph.shape), graph=model.graph, encoding=model.encoding)


def likelihood_of(model, rows):
    """The mean log-likelihood as a function of flat parameters. Units past the columns are hidden."""
    distinct, counts = np.unique(np.nan_to_num(rows, nan=9), axis=0, return_counts=True)
    states = all_states(int(np.log2(len(exponents(model)))), model.encoding)[:, : rows.shape[1]]
    agrees = ((distinct[:, None] == states) | (distinct[:, None] == 9)).all(axis=2)

    def mean_log_likelihood(values):
        terms = exponents(with_values(model, values))
        return counts @ np.log(agrees @ np.exp(terms - logsumexp(terms))) / len(rows)

    return mean_log_likelihood


def exact_gradient(model, rows):
    function, values = likelihood_of(model, rows), flat(model)
    return np.array([function(values + step) - function(values - step) for step in 1e-5 * np.eye(len(values))]) / 2e-5


def exact_optimum(model, rows, n_free=None, decay=0.0):
    """The best flat parameters near the model's, the first `n_free` of them moving, and their standard errors."""
    function, values = likelihood_of(model, rows), flat(model)
    n_free = n_free or len(values)
    n_weights = model.W.size if isinstance(model, pmi.RBMModel) else model.graph.n_edges

    def loss(free):
        return decay / 2 * np.sum(free[:n_weights] ** 2) - function(np.append(free, values[n_free:]))

    found = optimize.minimize(loss, np.zeros(n_free), method="BFGS", jac="3-point", options={"gtol": 1e-7})
    return found.x, np.sqrt(np.diag(found.hess_inv) / len(rows))
