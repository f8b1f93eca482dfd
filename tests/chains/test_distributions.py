"""`MarkovChain` and `HiddenMarkov` as a user writes them, against enumeration of all paths."""

import itertools
import tracemalloc

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from scipy import stats
from scipy.linalg import expm
from scipy.special import logsumexp, softmax

import pymc_ising as pmi
from pymc_ising._pymc.compiled import plain_function

from ..oracle import FALSE_ALARM, counts_p_value
from . import oracle

P = np.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.3, 0.3, 0.4]])
START = np.array([0.5, 0.2, 0.3])
MEANS = np.array([-1.0, 0.5, 2.0])
Q = np.array([[0, 0.4, 0.1], [0.3, 0, 0.5], [0, 0, 0]])
nan = np.nan


def evaluate(tensor):
    return plain_function([], [tensor])()[0]


def enumerated(initial, tables, evidence):
    return logsumexp(oracle.path_weights(initial, tables, evidence))


FORMS = [
    (*form, start)
    for number, form in enumerate(itertools.product(["discrete", "continuous"], ["shared", "sequence", "step"], [0, 1]))
    for start in ("given", "stationary", "first")
    if (start != "first" or not form[2]) and (number + len(start)) % 3
]


@pytest.mark.parametrize(("time", "varies_by", "is_hidden", "start"), FORMS)
def test_logp_and_its_gradient(time, varies_by, is_hidden, start):
    rng = np.random.default_rng(FORMS.index((time, varies_by, is_hidden, start)))
    shape = {"shared": (3, 3), "sequence": (4, 3, 3), "step": (4, 4, 3, 3)}[varies_by]
    data = rng.normal(size=(4, 5)) if is_hidden else rng.integers(3, size=(4, 5)).astype(float)
    data[0, 0] = data[1, 1:3] = data[2, 3:] = data[3] = nan
    times = rng.random((4, 5)).cumsum(axis=1)
    times[2, 3:] = nan
    values = [rng.normal(size=shape), rng.normal(size=(4, 3)), MEANS]

    def exact(logits, starts, means):
        matrices = softmax(logits, axis=-1) if time == "discrete" else np.exp(logits)
        matrices = np.broadcast_to(matrices[:, None] if varies_by == "sequence" else matrices, (4, 4, 3, 3))
        totals = []
        for own, row, clock, initial in zip(matrices, data, times, softmax(starts, axis=-1), strict=True):
            tables = own if time == "discrete" else oracle.continuous_tables(own, np.nan_to_num(clock, nan=99))
            hidden = np.nan_to_num(stats.norm.logpdf(row[:, None], means))
            evidence = hidden if is_hidden else oracle.states_seen(row, 3)
            initial = {"given": initial, "stationary": oracle.stationary(own[0]), "first": np.ones(3)}[start]
            first = np.isfinite(row).argmax() if start == "first" else 0
            totals.append(enumerated(initial, tables[first:], evidence[first:]) if np.isfinite(row).any() else 0)
        return np.array(totals)

    inputs = logits, starts, means = [pt.tensor(shape=value.shape) for value in values]
    options = {"initial": pt.special.softmax(starts, axis=-1) if start == "given" else start, "shape": (4, 5)}
    options["time_varying"] = varies_by == "step"
    if time == "discrete":
        options["transition"] = pt.special.softmax(logits, axis=-1)
    else:
        options |= {"rates": pt.exp(logits) * (1 - np.eye(3)), "times": times}
    with pm.Model() as model:
        if is_hidden:
            pmi.HiddenMarkov("x", emission=pm.Normal.dist(means), observed=data, **options)
        else:
            pmi.MarkovChain("x", observed=data, **options)
    logp = pm.logp(model["x"], model.rvs_to_values[model["x"]])
    weights = rng.normal(size=4)
    gradients = pytensor.grad(logp @ weights, inputs, disconnected_inputs="ignore")
    found, *gradients = plain_function(inputs, [logp, *gradients])(*values)
    np.testing.assert_allclose(found, exact(*values), rtol=1e-10, atol=1e-12)
    for place, gradient in enumerate(gradients):
        step = 1e-5 * rng.normal(size=gradient.shape)
        ahead, behind = (exact(*values[:place], values[place] + s, *values[place + 1 :]) for s in (step, -step))
        assert (gradient * step).sum() == pytest.approx((ahead - behind) @ weights / 2, rel=1e-6, abs=1e-13)


def test_an_exactly_timed_state_is_entered_by_a_density_and_never_in_a_gap():
    data = [[0, 1, 2], [0, nan, 2, 2], [0, nan, 1], [2, 2]]
    times = [[0, 1, 2.5], [0, 1, 2.5, 4], [0, 1, 2.5], [0, 1]]

    def exact(rates):
        after = {lapse: expm(oracle.generator(rates) * lapse) for lapse in (1, 1.5, 2.5)}
        return np.log([after[1][0, 1] * after[1.5][1] @ rates[:, 2], after[2.5][0] @ rates[:, 2], after[2.5][0, 1], 1])

    rates = pt.matrix(shape=(3, 3))
    options = {"rates": rates, "times": times, "exact": [2], "observed": data}
    with pm.Model() as model:
        pmi.MarkovChain("x", initial="first", **options)
        pmi.HiddenMarkov("y", initial="first", emission=pm.Categorical.dist(np.eye(3)), **options)
    for rv in model.observed_RVs:
        logp = pm.logp(rv, model.rvs_to_values[rv])
        found, gradient = plain_function([rates], [logp, pytensor.grad(logp.sum(), rates)])(Q)
        np.testing.assert_allclose(found, exact(Q), atol=1e-12)
        step = 1e-6 * Q * np.arange(9).reshape(3, 3)
        assert (gradient * step).sum() == pytest.approx((exact(Q + step) - exact(Q - step)).sum() / 2, rel=1e-6)


@np.errstate(invalid="ignore")
def emission_cases():
    rng = np.random.default_rng(3)
    y, counts, vectors = rng.normal(size=(2, 4)), rng.poisson(3, (2, 4)).astype(float), rng.normal(size=(2, 4, 2))
    y[0, 1] = counts[0, 2] = counts[1, 3] = y[1, 3] = vectors[1, 0] = nan
    by_step, by_sequence, by_cell = rng.normal(size=(4, 3)), rng.normal(size=(2, 1, 3)), rng.normal(size=(2, 4, 3))
    centres, cov, table = rng.normal(size=(3, 2)), np.array([[1, 0.5], [0.5, 2]]), rng.dirichlet(np.ones(9), 3)
    normal, poisson = stats.norm.logpdf(y[..., None], MEANS), stats.poisson.logpmf(counts[..., None], [1, 3, 5])
    chosen = np.where(np.isnan(counts)[..., None], nan, np.log(table.T[np.nan_to_num(counts).astype(int)]))
    mixed = np.logaddexp(np.log(0.3) + stats.norm.logpdf(y[..., None], by_cell), np.log(0.7) + normal)
    joint = np.stack([stats.multivariate_normal.logpdf(vectors, centre, cov) for centre in centres], axis=-1)
    return {
        "by step": (lambda: pm.Normal.dist(by_step), y, stats.norm.logpdf(y[..., None], by_step)),
        "by sequence": (lambda: pm.Normal.dist(by_sequence), y, stats.norm.logpdf(y[..., None], by_sequence)),
        "by cell": (lambda: pm.Normal.dist(by_cell, [1, 2, 3]), y, stats.norm.logpdf(y[..., None], by_cell, [1, 2, 3])),
        "counts": (lambda: pm.Poisson.dist([1, 3, 5]), counts, poisson),
        "categorical": (lambda: pm.Categorical.dist(table), counts, chosen),
        "censored": (lambda: pm.Censored.dist(pm.Normal.dist(MEANS), -9, 9), y, normal),
        "mixture": (lambda: pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(by_cell), pm.Normal.dist(MEANS)]), y, mixed),
        "multivariate": (lambda: pm.MvNormal.dist(centres, cov), vectors, joint),
        "responses": (
            lambda: [pm.Normal.dist(MEANS), pm.Poisson.dist([1, 3, 5])],
            np.stack([y, counts], axis=-1),
            np.nan_to_num(normal) + np.nan_to_num(poisson),
        ),
    }


@pytest.mark.parametrize("case", emission_cases())
def test_any_emission(case):
    emission, data, evidence = emission_cases()[case]
    with pm.Model() as model:
        rv = pmi.HiddenMarkov("y", P, initial=START, emission=emission(), observed=data)
    expected = [enumerated(START, [P] * 3, own) for own in np.nan_to_num(evidence)]
    np.testing.assert_allclose(evaluate(pm.logp(rv, model.rvs_to_values[rv])), expected, rtol=1e-10)
    assert pm.draw(rv, random_seed=0).shape == data.shape


def test_gaps_and_structural_zeros_leave_gradients_finite():
    with pm.Model() as model:
        moves = pm.Dirichlet("moves", np.ones((2, 2)))
        transition = pt.zeros((3, 3))[[0, 0, 1, 1], [0, 1, 1, 2]].set(moves.ravel())[2, 2].set(1)
        emission = pm.LogNormal.dist(pm.Normal("mu", [0, 3, 6]), pm.HalfNormal("sigma", 0.01))
        pmi.HiddenMarkov("y", transition, initial=[1, 0, 0], emission=emission, observed=[[400, nan, 1, 20], [1]])
        chance = pm.Uniform("chance")
        responses = [
            pm.Bernoulli.dist(chance ** np.array([1, 1, 0]) * np.array([0, 1, 1])),
            pm.Poisson.dist(chance * np.arange(3)),
        ]
        responses.append(pm.Categorical.dist(pt.stacklists([[1, 0], [chance, 1 - chance], [chance * 0, 1]])))
        pmi.HiddenMarkov(
            "z", P, initial=START, emission=responses, observed=np.array([[0, 0, 0], [1, 2, 1], [0, 1, 1]])
        )
    point = model.initial_point()
    assert -np.inf < model.compile_logp()(point) < -1e5
    assert np.isfinite(model.compile_dlogp()(point)).all()


@pytest.mark.parametrize("is_continuous", [False, True])
def test_forward_draws(is_continuous):
    count, times = 8000, np.array([0, 0.5, 2, 2.3])
    options = {"rates": Q, "times": times} if is_continuous else {"transition": P}
    tables = oracle.continuous_tables([Q] * 3, times) if is_continuous else [P] * 3
    expected = oracle.path_probabilities(START, tables, np.zeros((4, 3)))
    states = pm.draw(pmi.MarkovChain.dist(initial=START, shape=(count, 4), **options), random_seed=1)
    emission = pm.Normal.dist([0, 10, 20], 0.5)
    hidden = pm.draw(
        pmi.HiddenMarkov.dist(initial=START, emission=emission, shape=(count, 4), **options), random_seed=2
    )
    assert states.dtype == np.int64
    for paths in (states, np.round(hidden / 10)):
        assert counts_p_value(oracle.path_counts(paths, 3), expected) > FALSE_ALARM
    assert stats.kstest(((hidden + 5) % 10 - 5).ravel() / 0.5, "norm").pvalue > FALSE_ALARM


def test_draws_start_from_the_first_state_and_skip_the_padding():
    with pm.Model():
        data, times = [[nan, 1, 1], [0, 0]], [[0, 1, 2], [0, 1]]
        x = pmi.MarkovChain("x", rates=Q, times=times, initial="first", observed=data)
        emission = pm.Categorical.dist(np.full((3, 3), 1 / 3))
        y = pmi.HiddenMarkov("y", rates=Q, times=times, initial="first", emission=emission, observed=data)
    for draws in pm.draw([x, y], 60, random_seed=0):
        np.testing.assert_array_equal(draws[:, [0, 0, 1, 1], [0, 1, 0, 2]], [[nan, 1, 0, nan]] * 60)
        assert set(draws[:, 0, 2]) == {0, 1, 2}


def test_a_mixture_of_chains_and_resizing():
    both, data = np.array([P, P[::-1]]), np.array([[0, 1, 1, 2], [2, 2, 0, 0], [0, 0, 0, 1]])
    chains = pmi.MarkovChain.dist(both, initial=START, shape=(2, 4))
    by_class = [[enumerated(START, [own] * 3, oracle.states_seen(row * 1.0, 3)) for own in both] for row in data]
    mixture = pm.Mixture.dist([0.4, 0.6], chains, shape=(3, 4))
    np.testing.assert_allclose(evaluate(pm.logp(mixture, data)), logsumexp(by_class, b=[0.4, 0.6], axis=1))
    assert pm.draw(mixture, random_seed=0).shape == (3, 4)
    assert pm.draw(change_dist_size(chains, (5,), expand=True), random_seed=0).shape == (5, 2, 4)


def test_a_lookup_and_a_labelled_matrix_are_the_plain_ones():
    data, group, both = np.array([[0, 1, 1], [2, 0, 0], [0, 2, 1]]), np.array([1, 0, -1]), np.array([P, P[::-1]])
    looked_up, copied = (
        pmi.MarkovChain.dist(own[group], initial=START, shape=(3, 3)) for own in (pt.constant(both), both)
    )
    np.testing.assert_array_equal(*(evaluate(pm.logp(each, data)) for each in (looked_up, copied)))
    table, start = pd.DataFrame(P, list("abc"), list("abc")), pd.Series(START, list("abc"))
    labelled = pmi.MarkovChain.dist(table.iloc[::-1], initial=start[::-1], shape=3)
    assert evaluate(pm.logp(labelled, data[0])) == pytest.approx(np.log(0.5 * 0.2 * 0.6))


def test_memory_follows_the_observations():
    n_states, shape = 10, (500, 2000)
    data = np.full(shape, nan)
    data[:, :3] = data[0] = 0.5
    with pm.Model() as model:
        matrices = pm.Dirichlet("P", np.ones((2, n_states, n_states)))[np.indices(shape)[1, :, 1:] % 2]
        emission = pm.Normal.dist(pm.Normal("mu", shape=(shape[0], 1, n_states)))
        pmi.HiddenMarkov("y", matrices, time_varying=True, initial="stationary", emission=emission, observed=data)
    function, point = model.compile_dlogp(), model.initial_point()
    function(point)
    tracemalloc.start()
    function(point)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes * n_states / 4


def test_containers_dims_and_predictions():
    with pm.Model(coords={"person": list("ab"), "day": range(3)}) as model:
        data = pm.Data("data", [[1.0, np.inf, 4], [0, 2, np.inf]], dims=("person", "day"))
        rate = pm.Gamma("rate", 2, 1, shape=3)
        emission = pm.Poisson.dist(rate)
        pmi.HiddenMarkov("y", P, initial=START, emission=emission, observed=data, dims=("person", "day"))
        assert pm.sample_prior_predictive(3, random_seed=0).prior_predictive["y"].dims[2:] == ("person", "day")
        idata = oracle.as_result(model, rate=[[1.0, 3, 5]] * 2)
        for rows in ([[1, nan, 4], [0, 2, nan]], [[3, 1, nan, 0]] * 3):
            coords = {"person": list("abc")[: len(rows)], "day": range(len(rows[0]))}
            pm.set_data({"data": np.nan_to_num(rows, nan=np.inf)}, coords=coords)
            evidence = np.nan_to_num(stats.poisson.logpmf(np.array(rows)[..., None], [1, 3, 5]))
            found = pmi.compute_log_likelihood(idata, extend_inferencedata=False, progressbar=False)["y"]
            assert found.dims == ("chain", "draw", "person")
            np.testing.assert_allclose(found[0, 0], [enumerated(START, [P] * (len(e) - 1), e) for e in evidence])
            predicted = pm.sample_posterior_predictive(idata, progressbar=False, random_seed=0).posterior_predictive
            assert predicted["y"].shape == (1, 2, *np.shape(rows))
        pm.set_data({"data": np.full((3, 4), 1.7)})
        assert model.compile_logp()(model.initial_point()) == -np.inf


def test_invalid_symbolic_parameters_are_caught():
    for options, value in (({"transition": None}, P.T), ({"rates": None, "times": [0, 1]}, -Q)):
        matrix = pt.matrix(shape=(3, 3))
        logp = pm.logp(pmi.MarkovChain.dist(initial=START, shape=2, **options | {next(iter(options)): matrix}), [0, 1])
        with pytest.raises(ParameterValueError):
            plain_function([matrix], [logp])(value)


def normal(means=MEANS):
    return pm.Normal.dist(means)


REFUSALS = [
    ({"transition": P.T}, r"transition\[1\] sums to 1.1, not 1"),
    ({"transition": oracle.generator(Q)}, "A generator goes in `rates`"),
    ({"transition": P[:2]}, r"shape \(\.\.\., K, K\)"),
    ({"transition": np.array([P] * 2), "observed": [0, 1, 2]}, "time_varying=True"),
    ({"transition": np.array([P] * 3), "time_varying": True}, "one fewer than there are steps"),
    ({"transition": np.eye(3), "initial": "stationary"}, "several closed classes"),
    ({"rates": Q}, "Give `transition` for discrete time, or both"),
    ({"transition": None, "rates": oracle.generator(Q).T, "times": [0, 1, 2]}, "one row for each state that is left"),
    ({"transition": None, "rates": Q, "times": [0, 2, 1]}, "goes back from 2 to 1 at step 2"),
    ({"transition": None, "rates": Q, "times": [0, nan, 1]}, "Step 1 of sequence 0 is observed, but has no time"),
    ({"transition": None, "rates": Q, "times": [0, 1, 2], "exact": [1]}, "Only an absorbing state"),
    ({"exact": [2]}, "needs continuous time"),
    ({"initial": 0}, r"np.eye\(3\)\[0\]"),
    ({"initial": [0.5, 0.5, 0.5]}, "sums to 1.5"),
    ({"initial": "uniform"}, "'stationary', 'first'"),
    ({"observed": [1, 2, 3]}, "Subtract 1"),
    ({"observed": [0, 1.7, -1]}, "hold -1.0, 1.7.*Mark a gap with NaN"),
    ({"observed": [0, np.inf]}, "infinite value"),
    ({"observed": pd.DataFrame({"x": [0, 1, 2]})}, "3 sequences of one step each"),
    ({"observed": [nan, nan]}, "no observation"),
    ({"observed": ["sun", "rain"]}, "Code labels as 0, 1, 2"),
    ({"observed": None}, "number of steps is not known"),
    ({"observed": None, "shape": 3, "initial": "first"}, "is not observed"),
    ({"shape": 4}, r"has shape \(3,\), but"),
    ({"total_size": 9}, "Unexpected arguments: 'total_size'"),
    ({"emission": lambda: MEANS}, "must be a distribution"),
    ({"emission": lambda: pm.Normal("named", MEANS)}, "already registered"),
    ({"emission": lambda: [normal(mean) for mean in MEANS]}, "one emission per response, not per state"),
    ({"emission": lambda: [normal(), normal()]}, r"shape \(\.\.\., steps, 2\)"),
    ({"emission": lambda: normal(np.ones((2, 3))), "observed": np.ones((5, 4, 2))}, "several responses"),
    ({"emission": lambda: pm.Poisson.dist([1, 2, 3]), "observed": [1.5, 2]}, "hold 1.5, but its emission is discrete"),
    ({"emission": lambda: pm.MvNormal.dist(np.ones((3, 2)), np.eye(2)), "observed": np.array([[1, nan]])}, "partly"),
    ({"emission": normal, "initial": "first"}, "needs a `pm.Categorical`"),
]


@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[message[:25] for _, message in REFUSALS])
def test_refusals(options, message):
    def build():
        arguments = {"transition": P, "initial": START, "observed": [0, 1, 2]} | options
        if "emission" in arguments:
            return pmi.HiddenMarkov("y", **arguments | {"emission": arguments["emission"]()})
        return pmi.MarkovChain("x", **arguments)

    with pm.Model(), pytest.raises((ValueError, TypeError), match=message):
        build()


def test_an_exact_state_must_show_in_the_observations():
    rv = pmi.HiddenMarkov.dist(rates=Q, times=[0, 1], exact=[2], initial=START, emission=normal())
    with pytest.raises(ValueError, match="every observation must show whether"):
        evaluate(pm.logp(rv, [0.0, 1.0]))


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_nuts_finds_the_exact_posterior_of_a_chain_with_gaps(sampler):
    """Two steps apart, a symmetric chain of two states has changed with probability 2p(1 - p)."""
    pytest.importorskip(sampler)
    data = [[0, 0, 1, nan, 1, 1, 1], [1, nan, 0, 0], [0, 0, 0]]
    with pm.Model():
        p = pm.Uniform("p")
        pmi.MarkovChain("x", [[1 - p, p], [p, 1 - p]], initial="first", observed=data)
        options = {"chains": 2, "cores": 2, "nuts_sampler": sampler, "progressbar": False, "random_seed": 0}
        idata = pm.sample(1000, tune=300, **options)
    grid = np.linspace(0, 1, 2001)
    density = grid * (1 - grid) ** 6 * (2 * grid * (1 - grid)) * (1 - 2 * grid * (1 - grid))
    error = float(az.mcse(idata)["p"])
    assert float(idata.posterior["p"].mean()) == pytest.approx(grid @ density / density.sum(), abs=4.5 * error)
