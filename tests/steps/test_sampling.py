"""`pm.sample` with our steps, against enumeration."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_ising as pmi
from tests import oracle

GRAPH = pmi.lattice((2, 2), diagonals=True)
Y = np.array([0.9, -0.4, 0.3, 1.5])
BLUR = np.eye(4) + 0.6 * np.roll(np.eye(4), 1, axis=0)
PLAIN = {"mode": "FAST_COMPILE"}
# Each is the mean of a unit normal, and its observed value, in words that NumPy and PyTensor both read.
CHILDREN = {
    "none": None,
    "site-wise": (lambda x: 0.8 * x, Y),
    "permutation": (lambda x: x[..., [2, 0, 3, 1]], Y),
    "blur": (lambda x: x @ BLUR, Y),
    "sum": (lambda x: abs(x.sum(axis=-1, keepdims=True) - 0.5), np.ones(1)),
}


def sample(draws=3000, **settings):
    quiet = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
    return pm.sample(draws, **{"tune": 100, "chains": 1, "cores": 1, **quiet, **settings})


def observe(x, child, encoding, size=4):
    """Add the child, and return its log-likelihood at every state."""
    if CHILDREN[child] is None:
        return 0.0
    mean, data = CHILDREN[child]
    pm.Normal("y", mean(x.ravel()[:4]), observed=data)
    return stats.norm.logpdf(data, mean(oracle.all_states(size, encoding)[:, :4])).sum(axis=-1)


@pytest.mark.parametrize(
    ("child", "encoding", "method"),
    [(child, encoding, "gibbs") for child in CHILDREN for encoding in oracle.ENCODINGS]
    + [("site-wise", "binary", "auto")],
)
def test_ising_frequencies(child, encoding, method):
    truth = oracle.random_ising(GRAPH, encoding, scale=0.3)
    with pm.Model():
        log_factor = observe(pmi.Ising("x", truth), child, encoding)
        result = sample(ising_gibbs={"sweeps": 6, "method": method})
    x, reported = result["posterior"]["x"].values, result["sample_stats"]
    oracle.assert_frequencies(x.reshape(-1, 4), oracle.probabilities(truth, log_factor=log_factor))
    assert oracle.frequency_p_value(x.reshape(-1, 4), oracle.probabilities(truth, 2.0, log_factor=log_factor)) < 1e-6
    np.testing.assert_allclose(reported["x_energy"], truth.energy(x), atol=1e-9)
    np.testing.assert_allclose(reported["x_magnetization"], x.mean(axis=(2, 3)))
    np.testing.assert_allclose(reported["x_flip_rate"][:, 1:], (np.diff(x, axis=1) != 0).mean(axis=(2, 3)))
    assert (reported["x_method"] == {"sum": 3, "blur": 4}.get(child, 6 if method == "auto" else 0)).all()
    assert not reported["x_symmetric"].any()


@pytest.mark.parametrize(
    ("child", "encoding", "joint", "method"),
    [
        ("none", "binary", False, "auto"),
        ("site-wise", "spin", False, "tempering"),
        ("site-wise", "binary", True, "cluster"),
        ("blur", "binary", False, "auto"),
        ("sum", "spin", True, "auto"),
    ],
)
def test_rbm_frequencies(child, encoding, joint, method):
    truth = oracle.random_rbm(4, 2, encoding, scale=0.5)
    with pm.Model():
        log_factor = observe(pmi.RBM("x", truth, joint=joint), child, encoding, 6)
        result = sample(rbm_gibbs={"sweeps": 6, "method": method})
    x, expected = result["posterior"]["x"].values, oracle.probabilities(truth, log_factor=log_factor)
    oracle.assert_frequencies(x, expected if joint else expected.reshape(16, 4).sum(axis=1))
    if joint:
        np.testing.assert_allclose(result["sample_stats"]["x_energy"], truth.to_ising().energy(x), atol=1e-9)


@pytest.mark.parametrize("method", ["cluster", "tempering"])
def test_single_sweeps_of_a_strong_rbm_start_from_fresh_hidden_units(method):
    W = np.array([[4, 3], [4, 3], [3, 4]])
    truth = pmi.RBMModel(W, -W.sum(axis=1) / 2, -W.sum(axis=0) / 2)
    with pm.Model():
        pmi.RBM("v", truth)
        v = sample(6000, rbm_gibbs={"method": method})["posterior"]["v"].values
    oracle.assert_frequencies(v[:, ::4], oracle.probabilities(truth).reshape(8, 4).sum(axis=1))


@pytest.mark.parametrize("method", ["gibbs", "cluster", "tempering"])
def test_parameters_that_another_step_moves(method):
    base = oracle.random_ising(GRAPH, scale=0.4)
    with pm.Model():
        k = pm.Bernoulli("k", 0.4)
        x = pmi.Ising("x", base.J * (1 - 1.5 * k), base.b + 0.3 * k, graph=GRAPH)
        log_factor = observe(x, "site-wise", "spin")
        result = sample(16_000, step=pmi.IsingGibbs([x], sweeps=1, method=method))["posterior"]
    other = pmi.IsingModel(-0.5 * base.J, base.b + 0.3, graph=GRAPH)
    expected = np.ravel([p * oracle.probabilities(m) * np.exp(log_factor) for p, m in ((0.6, base), (0.4, other))])
    both = np.column_stack([result["k"].values.ravel(), result["x"].values.reshape(-1, 4)])
    oracle.assert_frequencies(both[::8], expected / expected.sum())


@pytest.mark.parametrize("n_rows", [3, 40])
def test_batch_with_couplings_of_its_own(n_rows):
    models = [oracle.random_ising(GRAPH, "binary", seed=seed, scale=0.3) for seed in (1, 2)]
    which = np.arange(n_rows) % 2
    with pm.Model():
        J, b = np.array([m.J for m in models])[which], np.array([m.b for m in models])[which]
        pmi.Ising("x", J, b, graph=GRAPH, encoding="binary")
        x = sample(6000 // n_rows, ising_gibbs={"sweeps": 8, "method": "gibbs"})["posterior"]["x"].values[0]
    for number, model in enumerate(models):
        oracle.assert_frequencies(x[:, which == number].reshape(-1, 4), oracle.probabilities(model))


@pytest.mark.filterwarnings("ignore:Data in x")
@pytest.mark.parametrize(
    ("child", "method"), [("none", "gibbs"), ("site-wise", "gibbs"), ("site-wise", "exact"), ("blur", "auto")]
)
@pytest.mark.parametrize("kind", ["ising", "rbm"])
def test_missing_cells(kind, child, method):
    data = np.array([[np.nan, 1, np.nan, np.nan], [1, 1, 0, 0], [0, np.nan, np.nan, 1]])
    truth = oracle.random_ising(pmi.complete(4), "binary", 0.3) if kind == "ising" else oracle.random_rbm(4, 2)
    extra = 2 * (kind == "rbm")
    with pm.Model():
        x = (pmi.Ising if kind == "ising" else pmi.RBM)("x", truth, observed=data)
        log_factor = observe(x, child, "binary", 4 + extra)
        x = sample(2000, **{f"{kind}_gibbs": {"sweeps": 5, "method": method}})["posterior"]["x"].values[0]
    for row, factor in ((0, log_factor), (2, 0.0)):
        expected = oracle.probabilities(truth, clamp=np.append(data[row], [np.nan] * extra), log_factor=factor)
        oracle.assert_frequencies(x[:, row], expected.reshape(16, -1).sum(axis=1))
    assert (x[:, 1] == data[1]).all()


@pytest.mark.parametrize("constraint", ["one site", "total", "invalid scale"])
def test_hard_constraints(constraint):
    truth, states = oracle.random_ising(GRAPH, scale=0.3), oracle.all_states(4, "spin")
    with pm.Model():
        x = pmi.Ising("x", truth, initval=[[1, 1], [-1, -1]]).ravel()
        if constraint == "invalid scale":
            pm.Normal("y", 0, pt.switch((x > 0) & (np.arange(4) == 3), -1.0, 1.0), observed=Y)
            allowed = states[:, 3] < 0
        else:
            pm.Potential("p", pt.switch(pt.eq(x.sum(), 0) if constraint == "total" else x[1] > 0, 0, -np.inf))
            allowed = states.sum(axis=1) == 0 if constraint == "total" else states[:, 1] > 0
        x = sample(1500, ising_gibbs={"sweeps": 15, "method": "gibbs"})["posterior"]["x"].values
    oracle.assert_frequencies(x.reshape(-1, 4), oracle.probabilities(truth, log_factor=np.where(allowed, 0, -np.inf)))


def test_new_data_is_used_by_the_next_sweep():
    with pm.Model() as model:
        b, site, y = (
            pm.Data("b", np.zeros(3)),
            pm.Data("site", np.array([0])),
            pm.Data("seen", np.array([90.0])),
        )
        x = pmi.Ising("x", 0.0, b, graph=pmi.lattice(3))
        pm.Normal("y", x[site], observed=y)
        step = pmi.IsingGibbs(compile_kwargs=PLAIN)
        for data, expected in [
            ({"b": [0, 30, -30]}, [1, 1, -1]),
            ({"seen": [-90.0]}, [-1, 1, -1]),
            ({"b": [30, 30, 30], "site": [1]}, [1, -1, 1]),
            ({"site": [0, 2], "seen": [-90.0, -90.0]}, [-1, 1, -1]),
        ]:
            pm.set_data({name: np.array(values) for name, values in data.items()})
            assert step.step(model.initial_point())[0]["x"].tolist() == expected


def test_assignment_beside_stock_steps():
    with pm.Model() as model:
        (
            pmi.Ising("x", 0.2, graph=GRAPH),
            pmi.Ising("z", 0.2, graph=pmi.lattice(4)),
            pmi.RBM("v", np.ones((3, 2))),
        )
        pm.Normal("mu"), pm.Bernoulli("k", 0.5)
        _, chosen = pm.sampling.mcmc.assign_step_methods(model)
        assert {kind.__name__: [value.name for value in values] for kind, values in chosen.items()} == {
            "IsingGibbs": ["x", "z"],
            "RBMGibbs": ["v"],
            "NUTS": ["mu"],
            "BinaryGibbsMetropolis": ["k"],
        }
        reported = sample(20)["sample_stats"]
    assert {reported[name].shape for name in ("energy", "x_energy", "z_energy", "v_flip_rate")} == {(1, 20)}
    assert reported["x_symmetric"].all()


@pytest.mark.parametrize("method", ["auto", "tempering"])
def test_one_seed_gives_the_same_draws_in_any_process(method):
    with pm.Model():
        pmi.Ising("x", 0.5, graph=pmi.lattice((24, 24)))
        settings = [{}, {"cores": 2, "mp_ctx": "fork"}, {"cores": 2, "mp_ctx": "spawn"}][: 3 if method == "auto" else 2]
        runs = [sample(20, chains=2, ising_gibbs={"method": method}, **one) for one in settings]
    first, *others = (run["posterior"]["x"].values for run in runs)
    assert (runs[0]["sample_stats"]["x_method"] == (1 if method == "auto" else 2)).all()
    assert not np.array_equal(*first)
    for other in others:
        np.testing.assert_array_equal(first, other)


def test_refusals():
    with pm.Model() as model:
        x, mu = pmi.Ising("x", 0.2, graph=GRAPH), pm.Normal("mu")
        for arguments, message in [
            ({"vars": [mu]}, "'mu' is not one"),
            ({"sweeps": 0}, "at least 1"),
            ({"method": "wolff"}, "one of"),
        ]:
            with pytest.raises(ValueError, match=message):
                pmi.IsingGibbs(**arguments)
        with pytest.raises(ValueError, match="must all be -1 or 1"):
            pmi.IsingGibbs(x).step({**model.initial_point(), "x": np.zeros((2, 2), int)})
