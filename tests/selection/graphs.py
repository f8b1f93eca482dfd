"""Exact selection on a few nodes: every graph's evidence, by importance sampling on the enumerated likelihood."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

DRAWS = 6000


class Group(NamedTuple):
    """Every state's statistics as (states, parameters), and for each row which states agree with it."""

    statistics: np.ndarray
    agrees: np.ndarray


class Answer(NamedTuple):
    inclusion: np.ndarray
    mean: np.ndarray
    sd: np.ndarray


def tables(rows, n_values, interaction=np.multiply):
    """For scores from 0 on a complete graph: all states' pair and threshold statistics, and which agree with a row."""
    states = np.array(list(itertools.product(range(n_values), repeat=rows.shape[1])))
    pairs = np.column_stack([interaction(*ends) for ends in itertools.combinations(states.T, 2)])
    singles = (states[:, :, None] == np.arange(1, n_values)).reshape(len(states), -1)
    return 1.0 * pairs, 1.0 * singles, ((rows[:, None] == states) | np.isnan(rows[:, None])).all(axis=2)


def log_likelihood(groups, parameters):
    total = 0
    for group in groups:
        patterns, counts = np.unique(group.agrees, axis=0, return_counts=True)
        total = total + np.log(softmax(parameters @ group.statistics.T, axis=-1) @ patterns.T + 1e-300) @ counts
    return total


def select(groups, n_selected, log_prior):
    """The first `n_selected` parameters are each in or out. `log_prior(is_in, parameters)` omits those that are out."""
    size = groups[0].statistics.shape[1]
    graphs = np.array(list(itertools.product([False, True], repeat=n_selected)))
    evidence, moments = [], []
    for is_in in graphs:
        free = np.eye(size)[np.append(is_in, np.ones(size - n_selected, bool))]
        proposal = _proposal([group._replace(statistics=group.statistics @ free.T) for group in groups])
        draws = proposal.rvs(DRAWS)
        parameters = draws @ free
        logs = log_likelihood(groups, parameters) + log_prior(is_in, parameters) - proposal.logpdf(draws)
        evidence.append(logsumexp(logs))
        moments.append(softmax(logs) @ np.array([parameters, parameters**2]))
    weights = softmax(evidence)
    mean, square = np.tensordot(weights, moments, 1)
    return Answer(weights @ graphs, mean, np.sqrt(square - mean**2))


def _proposal(groups):
    """A Student t around the mode under standard Normal priors."""
    size = groups[0].statistics.shape[1]

    def expand(parameters):
        value, gradient, information = parameters @ parameters / 2, parameters.copy(), np.eye(size)
        for table, agrees in groups:
            chances = softmax(table @ parameters)
            centred = table - chances @ table
            value -= np.log(agrees @ chances).sum()
            gradient -= (agrees * chances / (agrees @ chances)[:, None]).sum(axis=0) @ centred
            information += len(agrees) * centred.T * chances @ centred
        return value, gradient, information

    mode = optimize.minimize(lambda x: expand(x)[:2], np.zeros(size), jac=True, method="L-BFGS-B").x
    return stats.multivariate_t(mode, 1.1 * np.linalg.inv(expand(mode)[2]), df=10, seed=0)
