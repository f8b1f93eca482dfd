"""Every method of `simulate` against exact answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_ising as pmi
from pymc_ising._samplers import Chains, ising_sampler, perfect
from pymc_ising._simulation.choice import Budget, choose_draws
from pymc_ising._simulation.independent import draw_independent
from tests import oracle
from tests.datasets import data_file

METHODS = ["gibbs", "cluster", "tempering", "exact"]
CRITICAL = np.log(1 + np.sqrt(2)) / 2


def draws_of(model, name="x", **settings):
    return pmi.simulate(model, **{"random_seed": 0, "tune": 100, **settings})["posterior"][name].values


def assert_mean(series, expected, slack=0.0):
    """Within 6 standard errors, from 40 batch means."""
    means = np.reshape(series, (40, -1)).mean(axis=1)
    assert abs(means.mean() - expected) < 6 * stats.sem(means) + slack


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
@pytest.mark.parametrize("method", METHODS)
def test_frustrated_model_with_fields_and_clamps(method, encoding):
    model = oracle.random_ising(pmi.lattice((2, 4), diagonals=True), encoding)
    clamp = np.full((2, 4), np.nan)
    clamp[0, 1], clamp[1, 3] = 1, -1 if encoding == "spin" else 0
    settings = {"method": method, "beta": 0.8, "clamp": clamp, "chains": 64, "draws": 200, "thin": 12}
    result = pmi.simulate(model, tune=20, random_seed=1, **settings)["posterior"]
    x = result["x"].values
    assert x.dtype == np.int8
    assert result.attrs["ising_method"] == method
    oracle.assert_frequencies(x.reshape(-1, 8), oracle.probabilities(model, 0.8, clamp))
    assert oracle.frequency_p_value(x.reshape(-1, 8), oracle.probabilities(model, 0.95, clamp)) < 1e-6
    np.testing.assert_allclose(result["energy"], model.energy(x), atol=1e-10)
    np.testing.assert_allclose(result["magnetization"], x.mean(axis=(2, 3)), atol=1e-12)


@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
@pytest.mark.parametrize("method", METHODS)
def test_rbm(method, encoding, clamped):
    model = oracle.random_rbm(4, 3, encoding, scale=0.5)
    clamp = np.array([1, *[np.nan] * 4, -1 if encoding == "spin" else 0, np.nan]) if clamped else None
    beta = 0.7 if clamped else 1.0
    settings = {"method": method, "beta": beta, "clamp": clamp, "chains": 64, "draws": 200, "thin": 12}
    result = pmi.simulate(model, tune=20, random_seed=2, **settings)["posterior"]
    both = np.concatenate([result["v"], result["h"]], axis=-1)
    oracle.assert_frequencies(both, oracle.probabilities(model, beta, clamp))
    np.testing.assert_allclose(result["energy"], model.to_ising().energy(both), atol=1e-10)


@pytest.mark.parametrize("coupling", [0.4, -0.4])
def test_wolff_moves(coupling):
    model = pmi.IsingModel(coupling, graph=pmi.lattice((2, 4)))
    sampler = ising_sampler(model.graph, "cluster", 8)
    sampler.set_parameters(model.J, model.b.ravel())
    chains = Chains.start(8, 8, np.random.default_rng(3))
    sampler.tune(chains, 100)
    assert chains.memory["cluster_size"].min() > 1
    oracle.assert_frequencies(sampler.record(chains, 4000, 10)[1], oracle.probabilities(model))


@pytest.mark.parametrize("flipped", [False, True])
def test_coupling_from_the_past(flipped):
    rng = np.random.default_rng(4)
    graph = pmi.lattice((2, 3), diagonals=True)
    signs = rng.choice([-1, 1], 6) if flipped else np.ones(6)
    J = rng.uniform(0, 0.7, graph.n_edges) * signs[graph.edges].prod(axis=1)
    model = pmi.IsingModel(J, rng.normal(0, 0.3, (2, 3)), graph=graph)
    clamp = np.array([0, 0, -1, 0, 0, 0], np.int8)
    free = model._densities()[0].given(clamp)
    sampler = free.family.perfect_sampler(free, 1000)
    sampler.sweeps = 1
    x = sampler.draw(100_000, np.random.default_rng(5))
    whole = np.insert(x, 2, -1, axis=1)
    oracle.assert_frequencies(whole, oracle.probabilities(model, clamp=np.where(clamp, clamp, np.nan)))
    sampler.sweeps = 37
    np.testing.assert_array_equal(x, sampler.draw(100_000, np.random.default_rng(5)))


def test_coupling_raises_at_its_work_limit(monkeypatch):
    monkeypatch.setattr(perfect, "MAX_WORK", 2**22)
    graph = pmi.lattice((40, 40))
    with pytest.raises(ValueError, match=r"limit of .* sweeps"):
        pmi.simulate(pmi.IsingModel(1.0, graph=graph), method="exact")
    sampler = perfect.PerfectSampler(graph, np.ones(graph.n_edges), np.zeros(1600), np.ones(1600, np.int8), 1)
    with pytest.raises(ValueError, match="limit"):
        sampler.draw(1, np.random.default_rng(0))
    with pytest.raises(ValueError, match="frustrated"):
        pmi.simulate(oracle.random_ising(graph), method="exact")


def onsager_energy(J):
    k = 2 * np.sinh(2 * J) / np.cosh(2 * J) ** 2
    return -J / np.tanh(2 * J) * (1 + 2 / np.pi * (2 * np.tanh(2 * J) ** 2 - 1) * special.ellipk(k**2))


@pytest.mark.parametrize(("J", "method"), [(0.3, "gibbs"), (0.55, "gibbs"), (0.3, "exact"), (0.55, "cluster")])
def test_onsager(J, method):
    side = 256 if method == "gibbs" else 64
    model = pmi.IsingModel(J, graph=pmi.lattice((side, side), periodic=True))
    settings = {"method": method, "initial": np.ones((side, side)), "keep_states": False, "tune": 200}
    result = pmi.simulate(model, 500, random_seed=6, **settings)["posterior"]
    assert_mean(result["energy"].values / side**2, onsager_energy(J))
    if J > CRITICAL:
        assert_mean(np.abs(result["magnetization"].values), (1 - np.sinh(2 * J) ** -4) ** 0.125)


def test_critical_energy():
    model = pmi.IsingModel(CRITICAL, graph=pmi.lattice((64, 64), periodic=True))
    result = pmi.simulate(model, 4000, tune=200, keep_states=False, random_seed=7)["posterior"]
    assert result.attrs["ising_method"] == "cluster"
    assert_mean(result["energy"].values / 64**2 / CRITICAL, -1.4239, slack=5e-5)


@pytest.mark.parametrize("J", [0.2, CRITICAL, 1.0])
@pytest.mark.parametrize("method", METHODS)
def test_density_of_states(method, J):
    table = pd.read_csv(data_file("ising2d_8x8_logdos.csv"))
    chances = special.softmax(table["logdos"].to_numpy() - J * table["energy"].to_numpy())
    model = pmi.IsingModel(1.0, graph=pmi.lattice((8, 8), periodic=True))
    thin = {"gibbs": 60, "cluster": 15, "tempering": 30, "exact": 1}[method]
    settings = {"method": method, "beta": J, "chains": 32, "draws": 100, "thin": thin, "tune": 20}
    energies = draws_of(model, "energy", initial=np.ones((8, 8)), **settings).ravel()
    counts = (energies[:, None] == table["energy"].to_numpy()).sum(axis=0)
    assert counts.sum() == len(energies)
    common = chances * len(energies) > 10
    observed, expected = (np.append(c[common], c[~common].sum()) for c in (counts, chances * len(energies)))
    assert stats.chisquare(observed, expected).pvalue > oracle.FALSE_ALARM


@pytest.mark.parametrize(
    "grid", [11, pytest.param(12, marks=pytest.mark.slow), pytest.param(15, marks=pytest.mark.slow)]
)
def test_tempering_finds_published_marginals(grid):
    edges, nodes = (pd.read_csv(data_file(f"uai_Grids_{grid}_{part}.csv")) for part in ("edges", "nodes"))
    model = pmi.IsingModel(edges["J"], nodes["h"], graph=pmi.Graph(len(nodes), edges[["i", "j"]]))
    result = pmi.simulate(model, 10_000, thin=20, method="tempering", random_seed=8)
    error = np.abs((result["posterior"]["x"].values > 0).mean(axis=(0, 1)) - nodes["p_plus_reference"]).max()
    print(f"grid {grid}: largest error {error:.4f}")
    assert error < 0.03
    assert 0.2 < result["sample_stats"]["swap_rate"].mean() < 1
    assert result["sample_stats"]["round_trips"].sum("draw").min() > 100


@pytest.mark.parametrize("method", ["auto", "cluster", "exact", "tempering"])
def test_huge_couplings(method):
    model = pmi.IsingModel([50, -50], [0.3, 0, 0], graph=pmi.lattice(3))
    oracle.assert_frequencies(draws_of(model, method=method, thin=100, draws=200, tune=5), oracle.probabilities(model))


def test_free_spins_are_uniform_and_uncorrelated():
    model = pmi.IsingModel(np.zeros((3, 3)))
    for method in METHODS:
        x = draws_of(model, method=method, draws=4000)
        oracle.assert_frequencies(np.concatenate([x[:, ::2], x[:, 1::2]], axis=-1), np.full(64, 1 / 64))


@pytest.mark.parametrize("method", METHODS)
def test_one_spin_and_two(method):
    assert_mean(draws_of(pmi.IsingModel([[0]], 0.7), method=method, draws=4000), np.tanh(0.7))
    assert_mean(draws_of(pmi.IsingModel([[0, 1], [0, 0]]), method=method, draws=4000).prod(axis=-1), np.tanh(1))


@pytest.mark.parametrize("method", ["gibbs", "cluster", "exact"])
def test_hub_and_isolated_nodes(method):
    graph = pmi.Graph(5003, [(0, leaf) for leaf in range(1, 5001)])
    x = draws_of(pmi.IsingModel(0.01, np.eye(5003)[5002], graph=graph), method=method, draws=500)
    assert_mean((x[..., :1] * x[..., 1:5001]).mean(axis=-1), np.tanh(0.01))
    assert_mean(x[..., 5002], np.tanh(1))


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (oracle.random_ising(pmi.complete(12)), "exact"),
        (pmi.IsingModel(0.3, graph=pmi.lattice((64, 64))), "gibbs"),
        (pmi.IsingModel(0.8, graph=pmi.lattice((64, 64))), "cluster"),
        (pmi.IsingModel(-0.8, graph=pmi.lattice((64, 64))), "cluster"),
        (pmi.IsingModel(0.05, graph=pmi.complete(60)), "cluster"),
        (oracle.random_ising(pmi.complete(60), scale=0.05), "gibbs"),
        (oracle.random_ising(pmi.lattice((6, 6, 6), periodic=True), scale=1.5), "tempering"),
        (oracle.random_rbm(60, 40, scale=0.1), "gibbs"),
        (pmi.RBMModel(np.full((60, 40), 0.1), encoding="spin"), "tempering"),
    ],
)
def test_auto_chooses(model, method):
    assert pmi.simulate(model, 2, tune=0, random_seed=9)["posterior"].attrs["ising_method"] == method


@pytest.mark.parametrize("seed", range(4))
def test_auto_warns_when_it_has_no_good_method(seed):
    """In about half of all runs, the pilot takes the glass's modes for two phases."""
    with pytest.warns(UserWarning, match="mixed slowly"):
        pmi.simulate(oracle.random_ising(pmi.lattice((150, 150)), scale=3), 2, tune=0, random_seed=seed)


@pytest.mark.parametrize(("J", "method"), [(0.3, "perfect"), (0.55, "cluster")])
def test_independent_draws_of_a_large_lattice(J, method):
    model, rng = pmi.IsingModel(J, graph=pmi.lattice((48, 48), periodic=True)), np.random.default_rng(10)
    [density] = model._densities()
    assert choose_draws(density, Budget(0.02, 1.0, perfect_draws=1), rng).method == method
    assert_mean(model.energy(draw_independent(density, 160, rng)) / 48**2, onsager_energy(J))
