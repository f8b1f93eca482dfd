"""`hidden_states`, `relabel`, and what `diagnose` says of labels and modes."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax

import pymc_ising as pmi

from ..oracle import FALSE_ALARM, counts_p_value
from . import oracle

P = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]])
MEANS = np.array([-3.0, 0.0, 3.0])
TRUE_PATH = np.repeat([0, 2, 1, 0, 1, 2], 5)
Y = np.random.default_rng(0).normal(MEANS[TRUE_PATH], 0.5)
ORDERS = np.array(list(itertools.permutations(range(3))))
QUIET = {"progressbar": False}


def near(values, count, seed=0, scale=0.02):
    return values * np.exp(np.random.default_rng(seed).normal(0, scale, (count, *np.shape(values))))


def swapped(draws, orders, *axes):
    """Each draw with these axes in its own order."""
    for axis in axes:
        draws = np.array([draw.take(order, axis) for draw, order in zip(draws, orders, strict=True)])
    return draws


def test_states_against_enumeration_over_two_draws():
    y, tables, means = (
        np.array([-1.0, np.nan, 0.8, 2.0, np.nan]),
        np.array([P, softmax(P, 1)]),
        np.array([MEANS / 3, MEANS / 2]),
    )
    with pm.Model(coords={"year": range(2000, 2005), "state": list("abc")}) as model:
        emission = pm.Normal.dist(pm.Normal("mean", shape=3))
        pmi.HiddenMarkov(
            "y", pm.Dirichlet("P", np.ones((3, 3))), initial="stationary", emission=emission, observed=y, dims="year"
        )
    idata = oracle.as_result(model, P=np.tile(tables, (400, 1, 1)), mean=np.tile(means, (400, 1)))
    states = pmi.hidden_states(idata, model, random_seed=0, **QUIET)
    by_draw = np.array(
        [
            oracle.path_probabilities(oracle.stationary(A), [A] * 4, np.nan_to_num(stats.norm.logpdf(y[:, None], mean)))
            for A, mean in zip(tables, means, strict=True)
        ]
    )
    np.testing.assert_allclose(states["probability"], oracle.marginals(by_draw.mean(axis=0), 3, 5), atol=1e-12)
    assert counts_p_value(oracle.path_counts(states["paths"].values, 3), by_draw.mean(axis=0)) > FALSE_ALARM
    np.testing.assert_array_equal(states["likeliest"], oracle.all_paths(3, 5)[np.log(by_draw).sum(axis=0).argmax()])
    assert states["probability"].sel(year=2003).idxmax("state") == "c"
    few, again = (pmi.hidden_states(idata, model, draws=9, random_seed=1, **QUIET) for _ in range(2))
    assert few.equals(again)
    ax = pmi.plots.plot_states(states)
    assert ax.get_xlim() == (2000, 2004)
    np.testing.assert_array_equal(ax.figure.axes[1].lines[0].get_ydata(), y)
    plt.close(ax.figure)


def test_gaps_of_an_observed_chain_in_continuous_time_with_a_random_class():
    rates = np.array([P, P.T]) * (1 - np.eye(3))
    data, times = [[np.nan, 0, np.nan, 2], [1, 1]], [[0, 1, 2, 2.5], [0, 1]]
    with pm.Model() as model:
        own = pm.math.constant(rates)[pm.Bernoulli("kind", 0.5, shape=2)]
        pmi.MarkovChain("x", rates=own, times=times, initial="first", observed=data)
    states = pmi.hidden_states(oracle.as_result(model, kind=[[0, 1], [1, 1]]), model, **QUIET)
    between = [
        np.prod([a[0], b[:, 2]], axis=0) for a, b in (oracle.continuous_tables([q] * 2, [1, 2, 2.5]) for q in rates)
    ]
    np.testing.assert_allclose(states["probability"][0, 2], np.mean([each / each.sum() for each in between], axis=0))
    np.testing.assert_array_equal(states["likeliest"], [[-1, 0, np.prod(between, axis=0).argmax(), 2], [1, 1, -1, -1]])
    assert pmi.plots.plot_states(states).images[0].get_array().shape == (2, 4, 3)
    assert pmi.plots.plot_states(states, sequence=0).get_xlim() == (1, 2.5)
    plt.close("all")


def hidden_model(centres=0.0, width=5.0):
    """With a hierarchical prior, a deterministic, and an axis of length 3 that is not the states."""
    with pm.Model(coords={"state": list("abc")}) as model:
        transition = pm.Dirichlet("P", np.ones((3, 3)))
        mean = pm.Normal("mean", pm.Normal("centre", centres, width, dims="state"), 1, dims="state")
        season = pm.Normal("season", shape=3)[np.arange(len(Y)) % 3, None]
        pm.Deterministic("stay", 1 / (1 - transition.diagonal()), dims="state")
        pmi.HiddenMarkov("y", transition, initial="stationary", emission=pm.Normal.dist(mean + season, 0.5), observed=Y)
    return model


def hidden_result(model, orders, n_chains=3):
    count = len(orders)
    transition = near(P, count)
    transition /= transition.sum(axis=-1, keepdims=True)
    draws = {
        "mean": near(MEANS + 0.1, count, 1),
        "centre": near(MEANS + 1, count, 2),
        "season": near([0.1, -0.1, 0.05], count, 3),
    }
    draws |= {"P": transition, "stay": 1 / (1 - np.diagonal(transition, axis1=1, axis2=2))}
    axes = {"mean": [0], "centre": [0], "season": [], "P": [0, 1], "stay": [0]}
    mixed = {name: swapped(values, orders, *axes[name]) for name, values in draws.items()}
    return oracle.as_result(model, n_chains, **mixed), oracle.as_result(model, n_chains, **draws)


def assert_same_draws(found, expected):
    for name, values in expected["posterior"].data_vars.items():
        np.testing.assert_allclose(found["posterior"][name], values, err_msg=name)


def test_relabel_undoes_any_renaming_and_sorts_the_states():
    model = hidden_model()
    mixed, clean = hidden_result(model, ORDERS[np.random.default_rng(1).integers(6, size=60)])
    before = mixed["posterior"]["mean"].values.copy()
    with pytest.raises(ValueError, match=r"other names.*relabel"):
        pmi.hidden_states(mixed, model, **QUIET)
    found = pmi.relabel(mixed, model, **QUIET)
    assert_same_draws(found, clean)
    np.testing.assert_array_equal(mixed["posterior"]["mean"], before)
    np.testing.assert_array_equal(pmi.hidden_states(found, model, **QUIET)["likeliest"], TRUE_PATH)
    assert_same_draws(pmi.relabel(found, model, **QUIET), clean)
    backwards = pmi.relabel(mixed.isel(state=[2, 1, 0]), model, **QUIET)
    assert_same_draws(backwards.isel(state=[2, 1, 0]), clean)


def test_states_that_a_sequence_never_visits_are_no_sign_of_other_names():
    with pm.Model() as model:
        emission = pm.Normal.dist(pm.Normal("mean", shape=3))
        pmi.HiddenMarkov(
            "y", np.full((3, 3), 1 / 3), initial="stationary", emission=emission, observed=[-0.3, 0.1, 0.4]
        )
    means = np.random.default_rng(4).normal([-4, 0, 4], [0.5, 0.1, 0.5], (50, 3))
    states = pmi.hidden_states(oracle.as_result(model, mean=means), model, **QUIET)
    np.testing.assert_array_equal(states["likeliest"], 1)


def test_a_weak_prior_that_names_the_states_is_followed_and_a_strong_one_refuses():
    orders = ORDERS[[0, 0, 5]].repeat(10, axis=0)
    model = hidden_model([1, 0, -1])
    mixed, clean = hidden_result(model, orders)
    found = pmi.relabel(mixed, model, **QUIET)
    np.testing.assert_allclose(found["posterior"]["mean"], clean["posterior"]["mean"][..., ::-1])
    with pytest.raises(ValueError, match=r"The chains 2 .* does not treat the states alike"):
        pmi.relabel(mixed, hidden_model([1, 0, -1], 0.1), **QUIET)


def test_a_reference_state_cannot_be_renamed():
    with pm.Model() as model:
        mean = pm.Normal("base") + np.array([0, 1]) * pm.Normal("rise")
        pmi.HiddenMarkov("y", np.full((2, 2), 0.5), initial=[0.5, 0.5], emission=pm.Normal.dist(mean), observed=Y)
    idata = oracle.as_result(model, 3, base=np.repeat([-2.0, -2, 2], 4), rise=np.repeat([4.0, 4, -4], 4))
    with pytest.raises(ValueError, match="no reference state"):
        pmi.relabel(idata, model, **QUIET)
    assert_same_draws(pmi.relabel(idata.isel(chain=[0, 1]), model, **QUIET), idata.isel(chain=[0, 1]))


@pytest.mark.parametrize("kind", ["potts", "chain"])
def test_relabel_serves_sampled_states_with_colour_means(kind):
    colours = np.array([[0.1, 0.9, 0.3], [0.5, 0.2, 0.8], [0.9, 0.6, 0.1]])
    orders = ORDERS[np.random.default_rng(2).integers(6, size=12)]
    with pm.Model() as model:
        if kind == "potts":
            x = pmi.Potts("x", pm.HalfNormal("J"), pm.Normal("b", shape=3), n_states=3, graph=pmi.lattice((40, 30)))
            path, extras = np.tile(TRUE_PATH, (40, 1)), {"J": (near(1.0, 12), []), "b": (near(MEANS, 12), [0])}
        else:
            x = pmi.MarkovChain("x", pm.Dirichlet("P", np.ones((3, 3))), initial="stationary", shape=30)
            path, extras = TRUE_PATH, {"P": (np.tile(P, (12, 1, 1)), [0, 1])}
        pm.Normal("y", pm.Normal("colour", shape=(3, 3))[x], pm.HalfNormal("noise", shape=3), observed=colours[path])
    extras |= {"colour": (near(colours, 12), [0]), "noise": (near([0.1, 0.2, 0.3], 12), [])}
    mixed = {name: swapped(values, orders, *axes) for name, (values, axes) in extras.items()}
    found = pmi.relabel(oracle.as_result(model, 2, x=np.argsort(orders)[:, path], **mixed), model, **QUIET)
    assert_same_draws(
        found, oracle.as_result(model, 2, x=[path] * 12, **{name: each[0] for name, each in extras.items()})
    )
    if kind == "chain":
        np.testing.assert_array_equal(pmi.hidden_states(found, model)["likeliest"], TRUE_PATH)


def test_diagnose_tells_swapped_labels_from_different_modes():
    model = hidden_model()
    mixed, clean = hidden_result(model, ORDERS[[0, 3, 0]].repeat(100, axis=0))
    assert pmi.diagnose(clean).ok
    [problem] = pmi.diagnose(mixed).problems
    assert "only swapped labels" in problem
    assert "chain 1 are renamed" in problem
    mixed["posterior"]["mean"].values[2, :, 0] += 1
    [problem] = pmi.diagnose(mixed).problems
    assert "are in different modes: each has settled" in problem
    clean["posterior"]["mean"].values[:, :, 0] += np.linspace(0, 1, 100)
    [problem] = pmi.diagnose(clean).problems
    assert "have not mixed" in problem


@pytest.mark.parametrize("function", [pmi.hidden_states, pmi.relabel])
def test_refusals(function):
    model = hidden_model()
    idata, _ = hidden_result(model, ORDERS[:3] * 0 + ORDERS[0])
    with pytest.raises(ValueError, match="no draws of 'mean'"):
        function(idata.isel(state=[0, 1]), model)
    with pytest.raises(ValueError, match="Set `var_name` to one of 'y'"):
        function(idata, model, var_name="P")
    with pytest.raises(ValueError, match="The model has no"):
        function(idata, pm.Model())
    with pytest.raises(TypeError, match="whole result"):
        function(idata["posterior"]["mean"], model)
