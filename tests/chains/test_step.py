"""Hidden states that are sampled: `MarkovGibbs`, and fields on thin graphs."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.exceptions import ImputationWarning
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi

from ..oracle import FALSE_ALARM, counts_p_value
from . import oracle

P = np.array([[0.7, 0.3, 0.0], [0.0, 0.6, 0.4], [0.5, 0.1, 0.4]])
START = np.array([0.5, 0.2, 0.3])
MEANS = np.array([-1.0, 0.5, 2.0])
Y = np.array([0.3, -0.8, 1.5, 0.9])
PATHS = oracle.all_paths(3, 4)


def separable(x):
    pm.Normal("y", pt.constant(MEANS)[x], observed=np.broadcast_to(Y, x.type.shape))
    return stats.norm.logpdf(Y, MEANS[PATHS]).sum(axis=1)


def ruling_out(x):
    pm.Potential("rule", pt.switch(pt.eq(x[..., 2], 0), -np.inf, 0))
    return np.where(PATHS[:, 2] == 0, -np.inf, 0)


def lagged(x):
    pm.Normal("z", x[..., 1:] - 0.8 * x[..., :-1], observed=np.broadcast_to(Y[1:], (*x.type.shape[:-1], 3)))
    return separable(x) + stats.norm.logpdf(Y[1:], PATHS[:, 1:] - 0.8 * PATHS[:, :-1]).sum(axis=1)


def invalid_in_a_state(x):
    pm.Normal("y", 0, x[..., 1] * 1.0, observed=np.full(x.type.shape[:-1], 0.7))
    return np.where(PATHS[:, 1] == 0, -np.inf, stats.norm.logpdf(0.7, 0, PATHS[:, 1].clip(1)))


def run(step, model, n_draws, thin=1):
    point, draws = model.initial_point(), []
    step.set_rng(np.random.default_rng(0))
    for _ in range(20 + n_draws * thin):
        point, [statistics] = step.step(point)
        draws.append(point["x"])
    return np.array(draws[20::thin]), statistics


@pytest.mark.parametrize(
    ("child", "is_whole"), [(separable, True), (ruling_out, True), (lagged, False), (invalid_in_a_state, False)]
)
def test_paths_have_their_posterior_probabilities(child, is_whole):
    with pm.Model() as model:
        log_factors = child(pmi.MarkovChain("x", P, initial=START, shape=(100 if is_whole else 2, 4)))
        step = pmi.MarkovGibbs()
    draws, statistics = run(step, model, 50) if is_whole else run(step, model, 200, thin=6)
    weights = oracle.path_weights(START, [P] * 3, np.zeros((4, 3))) + log_factors
    counts = oracle.path_counts(draws, 3)
    assert statistics["x_method"] == (6 if is_whole else 3)
    assert counts_p_value(counts, np.exp(weights - logsumexp(weights))) > FALSE_ALARM
    assert counts_p_value(counts, oracle.path_probabilities(START, [P] * 3, np.zeros((4, 3)))) < FALSE_ALARM


def test_continuous_time_and_new_data_reach_the_step():
    rates, times = P * (1 - np.eye(3)) * 2, np.array([0, 0.3, 2, np.nan])
    with pm.Model() as model:
        y = pm.Data("data", np.zeros((100, 4)))
        x = pmi.MarkovChain("x", rates=rates, times=times, initial="stationary", shape=(100, 4))
        pm.Normal("y", pt.constant(MEANS)[x], observed=y)
        step = pmi.MarkovGibbs()
        pm.set_data({"data": np.tile(Y, (100, 1))})
    tables = oracle.continuous_tables([rates] * 3, [0, 0.3, 2, 2])
    expected = oracle.path_probabilities(oracle.stationary(rates), tables, stats.norm.logpdf(Y[:, None], MEANS))
    assert counts_p_value(oracle.path_counts(run(step, model, 50)[0], 3), expected) > FALSE_ALARM


def test_a_periodic_chain_changes_phase_under_a_coupled_child():
    with pm.Model() as model:
        x = pmi.MarkovChain("x", 1 - np.eye(2), initial=[0.5, 0.5], shape=9)
        pm.Potential("total", 0.1 * x.sum() ** 2)
        step = pmi.MarkovGibbs()
    starts = run(step, model, 200, thin=3)[0][:, 0]
    assert stats.binomtest(starts.sum(), 200, 1 / (1 + np.exp(-0.9))).pvalue > FALSE_ALARM


def test_the_step_refuses_other_variables():
    with pm.Model(), pytest.raises(ValueError, match=r"serves `pymc_ising\.MarkovChain` variables"):
        pmi.MarkovGibbs([pm.Poisson("n", 1)])


@pytest.mark.parametrize("kind", ["potts", "ising", "clamped"])
def test_a_sticky_chain_written_as_a_field_gets_exact_draws(kind):
    length, J, n_states = 300, 4.0, 2 if kind == "ising" else 3
    rng = np.random.default_rng(1)
    y = rng.normal(np.repeat(rng.integers(n_states, size=6), 50), 2.0)
    known = np.where(np.isin(range(length), [0, 120]) & (kind == "clamped"), 2.0, np.nan)
    graph = pmi.lattice((length,))
    with pm.Model() as model:
        if kind == "ising":
            x = (pmi.Ising("x", J / 2, graph=graph) + 1) // 2
        elif kind == "potts":
            x = pmi.Potts("x", J, n_states=3, graph=graph)
        else:
            with pytest.warns(ImputationWarning):
                x = pmi.Potts("x", J, n_states=3, graph=graph, observed=known)
        pm.Normal("y", x, 2.0, observed=y)
        step = pmi.IsingGibbs() if kind == "ising" else pmi.PottsGibbs()
    step.set_rng(np.random.default_rng(2))
    [name] = point = model.initial_point()
    # Each draw is made from the same start, which only an exact one forgets.
    draws = np.array([step.step(point)[0][name] for _ in range(400)]).clip(0)
    evidence = np.exp(stats.norm.logpdf(y[:, None], range(n_states), 2.0) + oracle.states_seen(known, n_states))
    ahead, behind, table = evidence.copy(), np.ones_like(evidence), np.exp(J * np.eye(n_states))
    for site in range(1, length):
        ahead[site] *= ahead[site - 1] / ahead[site - 1].sum() @ table
        behind[-1 - site] = table @ (later := behind[-site] * evidence[-site]) / later.sum()
    exact = ((ahead * behind)[:, 1] / (ahead * behind).sum(axis=1))[np.isnan(known)]
    counts = (draws == 1).sum(axis=0)
    tails = np.minimum(stats.binom.cdf(counts, 400, exact), stats.binom.sf(counts - 1, 400, exact))
    assert tails.min() > FALSE_ALARM / length


@pytest.mark.slow
def test_sampled_and_summed_states_give_one_posterior():
    rng = np.random.default_rng(3)
    y = rng.normal(np.repeat([0, 2, 0, 2, 0], 12), 1.0)
    results = []
    for is_summed in (False, True):
        with pm.Model() as model:
            transition, mean = pm.Dirichlet("P", 1 + 4 * np.eye(2)), pm.Normal("mean", [0, 2], 0.5)
            if is_summed:
                pmi.HiddenMarkov("y", transition, initial="stationary", emission=pm.Normal.dist(mean), observed=y)
            else:
                pm.Normal("y", mean[pmi.MarkovChain("x", transition, initial="stationary", shape=60)], observed=y)
            options = {"chains": 2, "cores": 2, "nuts_sampler": "pymc", "progressbar": False, "random_seed": 0}
            idata = (pmi.sample if is_summed else pm.sample)(800, tune=300, **options)
        assert pmi.diagnose(idata).ok
        assert is_summed or (idata["sample_stats"]["x_method"] == 6).all()
        results.append((az.summary(idata, ["P", "mean"], round_to=8), pmi.hidden_states(idata, model, random_seed=0)))
    (sampled, sampled_states), (summed, summed_states) = results
    assert (abs(sampled["mean"] - summed["mean"]) < 4.5 * np.hypot(sampled["mcse_mean"], summed["mcse_mean"])).all()
    np.testing.assert_allclose(sampled_states["probability"], summed_states["probability"], atol=0.1)
