"""The dense mass matrix of the exact route."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ising as pmi
from pymc_ising._pymc.posterior.mass import DenseMass, use_dense_nuts
from pymc_ising._pymc.terms import terms_of
from tests import oracle
from tests.pymc.posteriors import QUIET, draw_rows

GRAPH = pmi.complete(8)
ROWS = draw_rows(pmi.IsingModel(0.5, -2.0, graph=GRAPH, encoding="binary"), 300)


def network(rows=ROWS, graph=GRAPH):
    with pm.Model() as model:
        J = pm.Normal("J", shape=graph.n_edges)
        b = pm.Normal("b", 0, 3, shape=graph.n_nodes)
        pmi.Ising("x", J, b, graph=graph, encoding="binary", observed=rows[:, : graph.n_nodes])
    return model


def test_it_finds_a_gaussians_covariance_and_draws_momenta_to_match():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(30, 30)) * np.geomspace(0.01, 10, 30)
    precision = np.linalg.inv(factor @ factor.T)
    mass = DenseMass(lambda position: (None, -precision @ position[0]), 30, tune=200)
    mass.set_rng(rng)
    for draw in rng.normal(size=(200, 30)) @ factor.T:
        mass.update(draw, -precision @ draw, True)
    np.testing.assert_allclose(factor.T @ np.linalg.solve(mass.velocity(np.eye(30)), factor), np.eye(30), atol=1e-3)
    energies = [2 * mass.energy(mass.random()) for _ in range(2000)]
    assert stats.kstest(energies, stats.chi2(30).cdf).pvalue > oracle.FALSE_ALARM


def test_the_posterior_is_exact_in_few_gradients():
    """Over the posterior, the score has mean 0, and its product with its own parameter has mean −1."""
    model = network()
    idata = pmi.sample(400, tune=150, chains=1, model=model, **QUIET)
    draws = np.concatenate([idata["posterior"][name].values[0] for name in "Jb"], axis=1)
    gradient = model.compile_dlogp()
    scores = np.array([gradient({"J": draw[:28], "b": draw[28:]}) for draw in draws])
    identities = np.column_stack([scores, ((draws - draws.mean(axis=0)) * scores + 1).sum(axis=1)])
    batches = identities.reshape(20, 20, -1).mean(axis=1)
    assert stats.ttest_1samp(batches, 0).pvalue.min() > oracle.FALSE_ALARM / identities.shape[1]
    assert idata["sample_stats"]["n_steps"].mean() < 12
    assert idata["posterior"].attrs["ising_approximate"] == 0


@pytest.mark.filterwarnings("ignore:.*missing cells")
def test_a_seed_repeats_beside_other_steps_and_in_other_processes():
    model = network(np.where(np.arange(ROWS.size).reshape(ROWS.shape) % 400, ROWS, np.nan))
    options = {**QUIET, "tune": 3, "chains": 2, "model": model, "nuts": {"max_treedepth": 2, "early_max_treedepth": 2}}
    here, there = (pmi.sample(3, **{**options, "cores": cores})["posterior"]["J"] for cores in (1, 2))
    np.testing.assert_allclose(here, there, atol=1e-9)
    assert (here[0] != here[1]).all()


@pytest.mark.parametrize("options", [{"init": "adapt_diag"}, {"nuts_sampler": "nutpie"}, {"nuts": {"scaling": 1}}])
def test_a_users_own_choice_stands(options):
    model = network()
    use_dense_nuts(model, terms_of(model), kwargs := dict(options))
    assert kwargs == options


@pytest.mark.parametrize("is_centred", [True, False])
def test_hierarchies_keep_pymcs_nuts(is_centred):
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        J = pm.Normal("J", 0, scale, shape=28) if is_centred else scale * pm.Normal("z", shape=28)
        pmi.Ising("x", J, pm.Normal("b", shape=8), graph=GRAPH, encoding="binary", observed=ROWS)
    use_dense_nuts(model, terms_of(model), kwargs := {})
    assert not kwargs


def test_small_models_keep_pymcs_nuts_and_settings_reach_the_step():
    small = network(graph=pmi.complete(4))
    use_dense_nuts(small, terms_of(small), kwargs := {})
    assert not kwargs
    model = network()
    use_dense_nuts(model, terms_of(model), kwargs := {"target_accept": 0.95, "nuts": {"max_treedepth": 5}, "tune": 7})
    assert (kwargs["step"].target_accept, kwargs["step"].max_treedepth, kwargs["tune"]) == (0.95, 5, 7)
