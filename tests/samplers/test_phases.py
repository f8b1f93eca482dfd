"""First-order transitions, against a mean-field Potts model and the square lattice's known critical point."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ising as pmi
from pymc_ising._simulation.batch import Batch
from pymc_ising._simulation.cache import SamplerCache
from tests import mean_field
from tests.oracle import FALSE_ALARM
from tests.pymc.posteriors import QUIET, assert_posterior, quadrature

RUN = {"draws": 200, "tune": 100, "cores": 1, "random_seed": 0}
CRITICAL = np.log(1 + np.sqrt(21))
# At the transition, 0.30 of the edges agree in one phase and 0.92 in the other (Baxter 1973).
BETWEEN = 0.6


def torus(ratio, side=32):
    return pmi.PottsModel(ratio * CRITICAL, n_states=21, graph=pmi.lattice((side, side), periodic=True))


def agreement(x):
    x = np.asarray(x)
    return ((x == np.roll(x, 1, -1)).mean(axis=(-2, -1)) + (x == np.roll(x, 1, -2)).mean(axis=(-2, -1))) / 2


@pytest.mark.parametrize("ratio", [0.99, 1.01])
def test_chains_are_in_the_heavier_phase(ratio):
    result = pmi.simulate(torus(ratio), **RUN)
    assert ((agreement(result["posterior"]["x"]) > BETWEEN) == (ratio > 1)).all()
    assert "ising_warning" not in result["posterior"].attrs


def test_beta_and_clamps_count_in_the_weighing():
    clamp = np.full((32, 32), np.nan)
    clamp[::8, ::8] = 7
    x = pmi.simulate(torus(0.5), beta=2.02, clamp=clamp, method="auto", **RUN)["posterior"]["x"].values
    assert (x[..., ::8, ::8] == 7).all()
    assert (x == 7).mean(axis=(-2, -1)).min() > BETWEEN


@pytest.mark.parametrize(
    ("options", "is_doubted"),
    [
        ({"method": "cluster"}, True),
        ({"initial": np.random.default_rng(0).integers(21, size=(32, 32))}, True),
        ({"initial": np.zeros((32, 32))}, False),
    ],
)
def test_diagnose_fails_a_run_that_was_left_in_the_lighter_phase(options, is_doubted):
    result = pmi.simulate(torus(1.007), **options, **RUN)
    assert (agreement(result["posterior"]["x"]).max() < BETWEEN) == is_doubted
    assert any("wrong phase" in problem for problem in pmi.diagnose(result).problems) == is_doubted


@pytest.mark.slow
def test_a_run_that_cannot_give_both_phases_their_shares_is_refused():
    with pytest.raises(ValueError, match=r"first-order transition.*`pm\.draw`"):
        pmi.simulate(torus(0.992, 14), **RUN)


def test_independent_draws_give_each_phase_its_share():
    x = pm.draw(pmi.Potts.dist(mean_field.model(5.0), size=200), random_seed=0)
    test = stats.binomtest(int(mean_field.is_ordered(x).sum()), 200, mean_field.ordered_share(5.0))
    assert test.pvalue > FALSE_ALARM


@pytest.mark.slow
def test_rows_that_share_a_pilot_are_in_the_heavier_phase():
    model = torus(1.01)
    fields = np.random.default_rng(0).normal(0, 1e-3, (2, 1, 21)).repeat(32 * 32, axis=1).reshape(2, -1)
    batch = Batch(model._family, np.full((1, 2048), 1.01 * CRITICAL), np.zeros(2, int), fields, np.arange(2))
    x = batch.draw_by_chains(SamplerCache(), None, np.random.default_rng(0)).reshape(2, 32, 32)
    assert agreement(x).min() > BETWEEN


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pymc_ising.MixingWarning")
def test_the_exchange_step_counts_the_phase_that_the_data_are_not_in():
    """Without the disordered phase, log Z is too low below the transition, and the posterior reaches down there."""
    x = np.append(np.zeros(mean_field.N - 9, int), np.arange(1, 10))
    pairs = -mean_field.model(1.0).energy(x)
    with pm.Model():
        strength = pm.Uniform("strength", 4, 7, initval=5.5)
        pmi.Potts("x", strength / mean_field.N, n_states=mean_field.K, graph=mean_field.GRAPH, observed=x)
        idata = pmi.sample(300, tune=20, chains=1, method="exchange", exchange={"sweeps": 10}, **QUIET)
    exact = quadrature(lambda value: value * pairs - mean_field.log_z(value), np.linspace(4, 7, 121))
    assert_posterior(idata, ["strength"], *exact)
