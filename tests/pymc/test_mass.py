"""The dense mass matrix of the exact route."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_ising as pmi
from pymc_ising._pymc.posterior.mass import DenseMass, gather_nuts_settings, use_dense_nuts
from pymc_ising._pymc.terms import terms_of
from tests import oracle
from tests.pymc.posteriors import QUIET, draw_rows

GRAPH = pmi.complete(8)
ROWS = draw_rows(pmi.IsingModel(0.5, -2.0, graph=GRAPH, encoding="binary"), 300)


def network(rows=ROWS, graph=GRAPH, has_random_scale=False):
    with pm.Model() as model:
        J = pm.Normal(
            "J", 0, pm.math.exp(pm.Normal("log_tau", 0, 0.5, shape=1)) if has_random_scale else 1, shape=graph.n_edges
        )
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


@pytest.mark.parametrize("has_random_scale", [False, True])
def test_the_posterior_is_exact_in_few_gradients(has_random_scale):
    """Over the posterior, the score has mean 0, and its product with its own parameter has mean −1."""
    model = network(has_random_scale=has_random_scale)
    idata = pmi.sample(400, tune=150, chains=1, model=model, **QUIET)
    by_name = {value.name: idata["posterior"][value.name].values[0] for value in model.value_vars}
    draws = np.concatenate(list(by_name.values()), axis=1)
    gradient = model.compile_dlogp()
    scores = np.array([gradient({name: own[draw] for name, own in by_name.items()}) for draw in range(400)])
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


@pytest.mark.parametrize("cores", [1, 2])
def test_each_chain_starts_at_its_own_point_and_is_moved_only_once(cores):
    """With steps too short to matter, the draws are the starts: uniform within ±1 of the initial point."""
    options = {**QUIET, "cores": cores, "step_scale": 1e-9, "adapt_step_size": False, "max_treedepth": 1}
    idata = pmi.sample(2, tune=0, chains=2, model=network(), initvals={"J": np.full(28, 0.5)}, **options)
    J = idata["posterior"]["J"].values
    np.testing.assert_allclose(J[:, 0], J[:, 1], atol=1e-6)
    assert np.abs(J[0] - J[1]).mean() > 0.1
    assert stats.kstest(J[:, 0].ravel(), stats.uniform(-0.5, 2).cdf).pvalue > oracle.FALSE_ALARM


def test_a_start_stays_where_the_density_is_positive():
    with network() as model:
        pm.Potential("wall", pm.math.switch((model["J"] > -0.5).all(), 0, -np.inf))
    idata = pmi.sample(2, tune=0, chains=2, model=model, max_treedepth=1, **QUIET)
    assert (idata["posterior"]["J"] > -0.5).all()


@pytest.mark.parametrize(
    "options",
    [{"init": "adapt_diag"}, {"nuts_sampler": "nutpie"}, {"nuts": {"scaling": 1}}, {"nuts": {"maxdepth": 2}}],
)
def test_a_users_own_choice_stands(options):
    model = network()
    use_dense_nuts(model, terms_of(model), kwargs := dict(options))
    assert kwargs == options


@pytest.mark.slow
def test_settings_reach_nutpie(default_backend):
    pytest.importorskip("nutpie")
    idata = pmi.sample(20, tune=20, chains=1, model=network(), nuts_sampler="nutpie", max_treedepth=1, **QUIET)
    assert idata["sample_stats"]["depth"].max() <= 1


PRIORS = {
    "a scale": (True, lambda: pm.Normal("J", 0, pm.LogNormal("tau"), shape=28)),
    "two scales": (True, lambda: pm.Normal("J", 0, pm.LogNormal("tau", shape=2).repeat(14))),
    "a scale an edge": (False, lambda: pm.Normal("J", 0, pm.LogNormal("tau", shape=28))),
    "a discrete scale": (False, lambda: pm.Normal("J", 0, 1 + pm.Bernoulli("wide", 0.5), shape=28)),
    "a product": (False, lambda: pm.LogNormal("tau") * pm.Normal("z", shape=28)),
}


@pytest.mark.parametrize("name", PRIORS)
def test_it_serves_priors_with_few_continuous_hyperparameters(name):
    is_served, prior = PRIORS[name]
    with pm.Model() as model:
        J = prior()
        pmi.Ising("x", J, pm.Normal("b", shape=8) - J[:8], graph=GRAPH, encoding="binary", observed=ROWS)
    use_dense_nuts(model, terms_of(model), kwargs := {})
    assert bool(kwargs) == is_served


def test_small_models_keep_pymcs_nuts_and_settings_reach_the_step():
    small = network(graph=pmi.complete(4))
    use_dense_nuts(small, terms_of(small), kwargs := {})
    assert not kwargs
    model = network()
    gather_nuts_settings(kwargs := {"target_accept": 0.95, "Emax": 9, "nuts": {"max_treedepth": 5}, "tune": 7})
    use_dense_nuts(model, terms_of(model), kwargs)
    step = kwargs.pop("step")
    assert (step.target_accept, step.Emax, step.max_treedepth, kwargs) == (0.95, 9, 5, {"tune": 7})
    with pytest.raises(ValueError, match="`max_treedepth` was given twice"):
        pmi.sample(model=model, max_treedepth=3, nuts={"max_treedepth": 4})


@pytest.mark.parametrize(("duration", "ratio"), [(5.0, 0.49 / 0.4), (10.0, 1.0)])
def test_steps_are_not_lengthened_after_long_trajectories(duration, ratio):
    model = network()
    use_dense_nuts(model, terms_of(model), kwargs := {"nuts": {"step_scale": 0.4 * 36**0.25}})
    step = kwargs["step"]
    step._duration = duration
    step.stop_tuning()
    np.testing.assert_allclose(step.potential.velocity(np.ones(36)), ratio**2)
