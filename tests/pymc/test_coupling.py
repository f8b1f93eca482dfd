"""The exchange step's auxiliary draws by coupling from the past."""

import numpy as np
import pymc as pm
import pytest

import pymc_ising as pmi
from pymc_ising._mcmc.exchange.coupling import CoupledDraws
from pymc_ising._simulation.batch import Batch
from tests import oracle
from tests.pymc.posteriors import QUIET, assert_posterior, quadrature

SQUARE = pmi.Graph(4, [(0, 1), (1, 2), (2, 3), (3, 0)])


def batch_of(models, rows):
    couplings, fields = (np.array(block) for block in zip(*(model._parameters for model in models), strict=True))
    return Batch(models[0]._family, couplings, rows, fields, rows)


def test_each_member_gets_an_exact_draw_however_short_the_pilot_was():
    models = [pmi.IsingModel(J, b, graph=SQUARE) for J, b in ((0.9, [0.5, 0, -0.3, 0]), (-0.7, 0.2))]
    rows = np.arange(40_000) % 2
    coupled = CoupledDraws(100, np.random.default_rng(1))
    coupled._met.append((np.inf, 0.0, 1))
    drawn = coupled.draw(batch_of(models, rows))
    for row, model in enumerate(models):
        oracle.assert_frequencies(drawn[rows == row], oracle.probabilities(model))


@pytest.mark.parametrize(
    "model", [pmi.IsingModel(-0.1, graph=pmi.complete(3)), pmi.IsingModel(0.8, graph=pmi.lattice((30, 30)))]
)
def test_frustrated_and_ordered_models_are_declined(model):
    assert CoupledDraws.within(1.0, batch_of([model], np.zeros(1, int)), np.random.default_rng(1)) is None


def exchange_on(graph, J, draws, **options):
    field = pm.draw(pmi.Ising.dist(J, -0.1, graph=graph), random_seed=1)
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), -0.1, graph=graph, observed=field)
        return field, pmi.sample(draws, tune=20, chains=1, method="exchange", **QUIET, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("diagonals", "J", "is_exact"), [(False, 0.25, True), (True, 0.03, False)])
def test_the_posterior_is_right_and_says_whether_any_draw_was_a_chain(diagonals, J, is_exact):
    """With diagonals, every proposal below 0 is frustrated."""
    graph = pmi.lattice((14, 30), diagonals=diagonals)
    field, idata = exchange_on(graph, J, 250)
    by_chains = (idata["sample_stats"]["exchange_sweeps"] > 0).mean()
    assert by_chains == 0 if is_exact else 0 < by_chains < 1
    assert idata["posterior"].attrs["ising_approximate"] == (not is_exact)

    def log_posterior(J):
        return pmi.log_likelihood(pmi.IsingModel(J, -0.1, graph=graph), field) - J**2 / 2

    assert_posterior(idata, ["J"], *quadrature(log_posterior, J + np.linspace(-0.25, 0.25, 31)))


def test_it_serves_where_log_z_is_out_of_reach_unless_sweeps_are_given():
    graph = pmi.lattice((40, 40))
    assert exchange_on(graph, 0.2, 5)[1]["posterior"].attrs["ising_sweeps"] == 0
    assert exchange_on(graph, 0.2, 5, exchange={"sweeps": 20})[1]["posterior"].attrs["ising_sweeps"] == 20
