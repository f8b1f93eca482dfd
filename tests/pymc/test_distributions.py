"""`logp` and forward draws of `Ising` and `RBM`, against enumeration."""

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._pymc import variables
from tests import oracle
from tests.pymc.posteriors import LIMIT, QUIET, assert_posterior, draw_rows, quadrature, row_log_likelihoods
from tests.symbolic.backends import op_names

GRID = pmi.lattice((2, 3))
each_encoding = pytest.mark.parametrize("encoding", oracle.ENCODINGS)


def examples(encoding):
    """Distributions, each with the probability of every one of its states."""
    ising, rbm = oracle.random_ising(GRID, encoding), oracle.random_rbm(3, 2, encoding)
    joint = oracle.probabilities(rbm)
    return [
        (lambda **kwargs: pmi.Ising.dist(ising, **kwargs), oracle.probabilities(ising)),
        (lambda **kwargs: pmi.RBM.dist(rbm, **kwargs), joint.reshape(8, 4).sum(axis=1)),
        (lambda **kwargs: pmi.RBM.dist(rbm, joint=True, **kwargs), joint),
    ]


def states_of(dist, encoding):
    return oracle.all_states(int(np.prod(dist.type.shape)), encoding).reshape(-1, *dist.type.shape)


@each_encoding
def test_logp_is_normalised(encoding):
    for build, chances in examples(encoding):
        states = states_of(build(), encoding)
        np.testing.assert_allclose(pm.logp(build(), states).eval(), np.log(chances))
        assert pm.logp(build(), states).sum().eval() == pytest.approx(np.log(chances).sum())
        assert pm.logp(build(), states[3]).eval() == pytest.approx(np.log(chances[3]))
        np.testing.assert_allclose(pm.logp(build(size=2), states[3]).eval(), np.log(chances[[3, 3]]))
        states[1].flat[0] = 0 if encoding == "spin" else -1
        assert np.isinf(pm.logp(build(), states).eval()).tolist() == [False, True] + [False] * (len(states) - 2)
        assert pm.logp(build(), states).sum().eval() == -np.inf


@each_encoding
def test_pseudo_likelihood_is_the_product_of_conditionals(encoding):
    for build, chances in examples(encoding):
        numbers = np.arange(len(chances))[:, None]
        flipped = chances[numbers ^ 1 << np.arange(len(chances).bit_length() - 1)]
        expected = np.log(chances[numbers] / (chances[numbers] + flipped)).sum(axis=1)
        dist = build(likelihood="pseudo")
        np.testing.assert_allclose(pm.logp(dist, states_of(dist, encoding)).eval(), expected)


@each_encoding
def test_draws(encoding):
    for build, chances in examples(encoding):
        values = pm.draw(build(size=(100, 200)), random_seed=1)
        assert values.dtype == np.int64
        assert set(np.unique(values)) == {-1 if encoding == "spin" else 0, 1}
        oracle.assert_frequencies(values.reshape(20_000, -1), chances)
        assert oracle.frequency_p_value(values.reshape(20_000, -1), chances**1.2 / sum(chances**1.2)) < 1e-6


@pytest.mark.filterwarnings("error:Numba will use object mode")
def test_draws_on_the_default_backend_repeat_and_keep_graphs_apart(default_backend):
    for edge in ((0, 1), (1, 2)):
        dist = pmi.Ising.dist(50.0, graph=pmi.Graph(3, [edge]), size=40, dtype="int8")
        values = pm.draw(dist, 2, random_seed=3)
        assert values.dtype == np.int8
        assert (values[..., edge[0]] == values[..., edge[1]]).all()
        assert (values[..., 0] != values[..., 2]).any()
        assert (values[0] != values[1]).any()
        np.testing.assert_array_equal(pm.draw(dist, 2, random_seed=3), values)


def test_free_spins_are_independent_from_draw_to_draw():
    values = pm.draw(pmi.Ising.dist(np.zeros((3, 3))), 2000, random_seed=1)
    oracle.assert_frequencies(values.reshape(1000, 6), np.full(64, 1 / 64))


def test_one_and_two_spins_in_the_prior_predictive():
    with pm.Model():
        pmi.Ising("one", [[0]], 0.7, size=100)
        pmi.Ising("full", [[0, 1], [1, 0]], size=100)
        pmi.Ising("upper", [[0, 1], [0, 0]], size=100)
        prior = pm.sample_prior_predictive(100, random_seed=1)["prior"]
    means = [
        prior["one"].values.mean(),
        *(prior[name].values.prod(axis=-1).mean() for name in ("full", "upper")),
    ]
    np.testing.assert_allclose(means, np.tanh([0.7, 1, 1]), atol=LIMIT / 100)


def test_large_models_are_drawn_by_a_chain_of_the_given_length(monkeypatch):
    lengths, draw_table = [], variables.draw_table
    monkeypatch.setattr(variables, "draw_table", lambda *args: lengths.append(args[3]) or draw_table(*args))
    values = pm.draw(pmi.RBM.dist(np.zeros((40, 40)), 1.0, sweeps=3, size=250), random_seed=1)
    assert lengths == [3]
    assert values.mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=LIMIT * 0.45 / 100)


def test_a_batch_as_long_as_the_spins_equals_a_loop():
    graph, rng = pmi.complete(3), np.random.default_rng(0)
    J, b, x = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), rng.choice([-1, 1], (3, 3))
    for couplings, fields in ((J, b), (J[0], b), (J, b[0]), (J[:, :1], 0.3), (J[0, 0], b[:, :1])):
        rows = zip(np.broadcast_to(couplings, (3, 3)), np.broadcast_to(fields, (3, 3)), x, strict=True)
        loop = [row_log_likelihoods(pmi.IsingModel(*row[:2], graph=graph), row[2][None])[0] for row in rows]
        np.testing.assert_allclose(pm.logp(pmi.Ising.dist(couplings, fields, graph=graph), x).eval(), loop)
    W = rng.normal(size=(3, 3, 3))
    loop = [row_log_likelihoods(pmi.RBMModel(W[i], b[i], J[0]), 1.0 * (x[[i]] > 0))[0] for i in range(3)]
    np.testing.assert_allclose(pm.logp(pmi.RBM.dist(W, b, J[0]), 1 * (x > 0)).eval(), loop)


def test_each_member_of_a_batch_is_drawn_at_its_own_parameters():
    J, b = np.array([0.8, -0.5, 0.8])[:, None], np.array([0.0, 0.3])[:, None, None, None]
    values = pm.draw(pmi.Ising.dist(J, b, graph=GRID, size=(4000, 2, 3)), random_seed=1)
    for i, j in np.ndindex(2, 3):
        chances = oracle.probabilities(pmi.IsingModel(J[j, 0], b[i].item(), graph=GRID))
        oracle.assert_frequencies(values[:, i, j].reshape(-1, 6), chances)
    assert pm.draw(pmi.Ising.dist(J, graph=GRID, size=(0, 3))).shape == (0, 3, 2, 3)


@each_encoding
def test_many_members_that_differ_in_their_fields_share_a_pilot(encoding):
    # Only the first three of 30 sites are coupled, so their states can be enumerated.
    graph, doses = pmi.complete(30), np.linspace(-0.5, 0.5, 40)
    J = 0.4 * (graph.edges.max(axis=1) < 3)
    values = pm.draw(
        pmi.Ising.dist(J, doses[:, None], graph=graph, encoding=encoding, size=(100, 40), sweeps=30), random_seed=1
    )
    for half in (slice(20), slice(20, 40)):
        models = [pmi.IsingModel(0.4, dose, graph=pmi.complete(3), encoding=encoding) for dose in doses[half]]
        oracle.assert_frequencies(values[:, half, :3], np.mean([oracle.probabilities(m) for m in models], axis=0))


def test_strong_couplings_do_not_overflow():
    model = oracle.random_ising(GRID, scale=50)
    logp = pm.logp(pmi.Ising.dist(model), oracle.all_states(6, "spin").reshape(-1, 2, 3)).eval()
    np.testing.assert_allclose(logp, oracle.exponents(model) - oracle.log_z(model), atol=1e-9)


def test_a_mixture_of_small_models():
    models = [oracle.random_ising(pmi.complete(4), seed=seed) for seed in (1, 2)]
    chances = np.array([0.3, 0.7]) @ [oracle.probabilities(model) for model in models]
    J, b = (np.array([getattr(model, name) for model in models]) for name in "Jb")
    for components in (
        [pmi.Ising.dist(model) for model in models],
        pmi.Ising.dist(J, b, graph=models[0].graph),
    ):
        mixture = pm.Mixture.dist([0.3, 0.7], components)
        np.testing.assert_allclose(pm.logp(mixture, oracle.all_states(4, "spin")).eval(), np.log(chances))
        oracle.assert_frequencies(pm.draw(pm.Mixture.dist([0.3, 0.7], components, size=5000), random_seed=1), chances)


def test_dims_data_containers_and_predictions():
    graph = pmi.complete(["a", "b", "c"])
    rows = draw_rows(oracle.random_ising(graph), 5)
    with pm.Model(coords={"item": graph.labels, "edge": graph.edge_labels}) as model:
        data, b = pm.Data("data", rows, dims=("row", "item")), pm.Data("b", np.zeros(3))
        J = pm.Normal("J", dims="edge")
        x = pmi.Ising("x", J, b, graph=graph, observed=data, dims=("row", "item"))
        assert isinstance(x.owner.op, pmi.Ising)
        assert "Ising(" in model.str_repr()
        prior = pm.sample_prior_predictive(4, random_seed=1)
        logp = model.compile_logp(x, sum=False)
        pm.set_data({"data": rows[:2], "b": [30.0, -30.0, 30.0]})
        expected = row_log_likelihoods(pmi.IsingModel(0.2, [30, -30, 30], graph=graph), rows[:2])
        np.testing.assert_allclose(logp({"J": np.full(3, 0.2)})[0], expected, atol=1e-9)
        trace = [{"J": np.zeros(3)}] * 3
        predicted = pm.sample_posterior_predictive(trace, progressbar=False, return_inferencedata=False)["x"]
    assert prior["prior_predictive"]["x"].dims == ("chain", "draw", "row", "item")
    assert predicted.reshape(-1, 3).tolist() == [[1, -1, 1]] * 6
    assert cloudpickle.loads(cloudpickle.dumps(model))["x"].owner.op == x.owner.op


@each_encoding
def test_the_start_is_in_the_support(encoding):
    with pm.Model() as model:
        pmi.Ising("x", pm.Flat("J"), graph=GRID, encoding=encoding, shape=(4, 2, 3))
        pmi.RBM("v", pm.Flat("W", shape=(3, 2)), encoding=encoding, joint=True, initval=1)
    start = model.initial_point()
    assert (start["x"].shape, start["v"].tolist()) == ((4, 2, 3), [1] * 5)
    assert model.compile_logp()(start) == pytest.approx(-29 * np.log(2))


def test_the_total_over_rows_comes_from_their_statistics():
    graph, J = pmi.complete(4), pt.vector()
    total = pm.logp(pmi.Ising.dist(J, graph=graph), draw_rows(oracle.random_ising(graph), 1000)).sum()
    compiled = pytensor.function([J], total)
    assert not {"Dot", "Blockwise", "WithTotal"} & set(op_names(compiled))
    assert max(np.size(getattr(value, "data", 0)) for value in compiled.maker.fgraph.variables) < 1000


@pytest.mark.slow
def test_nuts_matches_quadrature_and_loo_matches_leaving_out(default_backend):
    graph = pmi.Graph(3, [(0, 1), (1, 2)])
    rows = draw_rows(pmi.IsingModel([0.6, -0.3], 0.2, graph=graph), 40)
    with pm.Model():
        pmi.Ising("x", [pm.Normal("J1"), pm.Normal("J2")], 0.2, graph=graph, observed=rows)
        idata = pm.sample(1000, tune=500, chains=2, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False)

    def by_row(*J):
        return row_log_likelihoods(pmi.IsingModel(J, 0.2, graph=graph), rows)

    axis = np.linspace(-1.6, 2, 37)
    grid, weights = quadrature(lambda *J: by_row(*J).sum() - np.dot(J, J) / 2, axis, axis)
    assert_posterior(idata, ["J1", "J2"], grid, weights)
    left_out = -logsumexp([-by_row(*J) for J in grid], b=weights[:, None], axis=0).sum()
    loo = az.loo(idata)
    # The estimate is about the mean log-likelihood less half its variance: both have errors near 1 /
    # sqrt(ESS).
    assert (getattr(loo, "elpd", None) or loo.elpd_loo) == pytest.approx(left_out, abs=LIMIT * 2 / np.sqrt(1000))
