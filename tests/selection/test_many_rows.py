"""Rao-Blackwellised statistics, the model of their noise, and posteriors in which many rows share a chain."""

import itertools
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy.special import softmax

import pymc_ising as pmi
from pymc_ising._base.states import CategoricalSpace
from pymc_ising._families.categorical import OrdinalFamily, PottsFamily
from pymc_ising._mcmc.langevin import information
from pymc_ising._mcmc.langevin.curvature import Block, Coefficients, Curvature
from pymc_ising._mcmc.langevin.noise import DenseNoise, ProportionalNoise
from tests.pymc.posteriors import LIMIT, QUIET
from tests.selection.test_real_size import assert_stein_identities, normal, run

pytestmark = pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
FAMILIES = {
    "spin": pmi.IsingModel(0.1, graph=pmi.complete(4))._family,
    "binary": pmi.IsingModel(0.1, graph=pmi.complete(4), encoding="binary")._family,
    "sparse": pmi.IsingModel(0.1, graph=pmi.Graph(11, [(7, 2)]), encoding="binary")._family,
    "potts": PottsFamily(CategoricalSpace((3,)), pmi.complete(3)),
    "ordinal": OrdinalFamily(CategoricalSpace((2, 4, 3)), pmi.complete(3)),
}


def smoothed_on_all_states(family, scale):
    rng = np.random.default_rng(0)
    packed = np.append(scale * rng.normal(size=family.n_couplings), rng.normal(size=family.n_fields))
    states = np.array(list(itertools.product(family.space.codes, repeat=family.n_units)))
    states = states[(states <= family.space.extremes(family.n_units)[0]).all(axis=1)]
    plain = np.vstack(family.statistic_columns(states), dtype=float)
    return family.conditional_means(family.unpack(packed), states), plain, softmax(packed @ plain)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_smoothing_keeps_the_means_about_any_centre(family):
    means, plain, chances = smoothed_on_all_states(family, 0.7)
    centres = np.random.default_rng(1).normal(size=(*means.means.shape[:2], 1)).astype(np.float32)
    columns = np.vstack(means.columns(centres))
    np.testing.assert_allclose(columns @ chances, plain @ chances, atol=1e-5)
    np.testing.assert_allclose(np.concatenate(means.totals(centres)), columns.sum(axis=1), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_smoothing_leaves_no_noise_among_independent_sites(family):
    means, plain, chances = smoothed_on_all_states(family, 0.0)
    columns = np.vstack(means.columns(means.means[..., :1]))
    np.testing.assert_allclose(columns - (plain @ chances)[:, None], 0, atol=1e-5)


@pytest.mark.parametrize("kind", ["proportional", "dense"])
def test_the_added_noise_makes_up_the_curvature(kind):
    """The last coefficient has no information, so its curvature is all floor."""
    rng, step_size = np.random.default_rng(0), 0.4
    root, other, lifts = (rng.normal(size=(5, rank)) * (np.arange(5) < 4)[:, None] for rank in (8, 6, 1))
    traits = Coefficients(np.arange(5) < 2, np.full(5, 0.1), np.ones(5))
    fisher = root @ root.T
    if kind == "dense":
        of_chains = other @ other.T
        curvature = Curvature([Block(np.arange(5), fisher + step_size * of_chains)], traits, step_size)
        noise = DenseNoise(curvature, fisher, of_chains, 0.5)
    else:
        curvature = Curvature([Block(np.arange(5), fisher)], traits, step_size)
        curvature.set_low_rank(curvature.working_gradient(3 * lifts))
        noise = ProportionalNoise(curvature, 0.5)
        fisher = fisher + 9 * lifts @ lifts.T
        of_chains = 0.5 * fisher
    np.testing.assert_allclose(
        np.array(noise.along(np.eye(5)[:4])), [np.diag(fisher)[:4], np.diag(of_chains)[:4]], 1e-4
    )
    added = noise.complement(step_size, 1.0, 20_000, rng)
    wanted = curvature.times(np.eye(5)) / step_size - fisher - of_chains
    whitened = np.linalg.solve(np.linalg.cholesky(wanted), added)
    np.testing.assert_allclose(np.cov(whitened), np.eye(5), atol=5.5 * np.sqrt(2 / 20_000))


@pytest.fixture
def rows_a_chain(monkeypatch):
    """What each estimate of the curvature left."""
    seen, resize = [], information.ChainGradient.resize

    def watched(self, chains_per_row):
        resize(self, chains_per_row)
        seen.append(self.noise)

    monkeypatch.setattr(information.ChainGradient, "resize", watched)
    return seen


def test_twenty_thousand_rows_of_rare_spikes(rows_a_chain):
    rng = np.random.default_rng(0)
    rows = 1.0 * (rng.normal(size=(20_000, 14)) + 0.6 * rng.normal(size=(20_000, 1)) > np.linspace(1, 3, 14))
    assert_stein_identities(rows, *run(rows, normal, draws=400), lambda J: -J / 4, (0.06, 0.15))
    assert rows_a_chain[-1] > 4


def test_rows_keep_their_chains_where_most_pairs_are_never_seen(rows_a_chain):
    # One draw is too few for the step's checks.
    warnings.simplefilter("ignore", pmi.MixingWarning)
    run(1.0 * (np.random.default_rng(0).random((2000, 6)) < 0.003), normal, draws=1, tune=1)
    assert rows_a_chain == [1]


@pytest.mark.parametrize(("few", "is_shared"), [(5, False), (200, True)])
def test_a_small_group_keeps_a_chain_a_row(few, is_shared, rows_a_chain):
    warnings.simplefilter("ignore", pmi.MixingWarning)
    rows = np.random.default_rng(0).integers(2, size=(2000, 3))
    with pm.Model():
        b = pm.Normal("b", shape=(2, 3))[1 * (np.arange(2000) < few)]
        pmi.Ising("x", 0.1, b, graph=pmi.complete(3), encoding="binary", observed=rows)
        pmi.sample(1, tune=1, chains=1, method="langevin", **QUIET)
    assert (max(rows_a_chain, default=1) > 1) == is_shared


@pytest.mark.slow
@pytest.mark.thorough
def test_ordinal_groups_match_the_exact_route(rows_a_chain):
    graph, group = pmi.complete(4), np.arange(6000) % 3 // 2
    rng = np.random.default_rng(0)
    rows = np.digitize(rng.normal(size=(6000, 4)) + (0.4 + 0.4 * group[:, None]) * rng.normal(size=(6000, 1)), [0, 1])

    def draws(method):
        with pm.Model():
            J, thresholds = pm.Normal("J", shape=(2, 6)), pm.Normal("thresholds", 0, 3, shape=(4, 2))
            if method == "langevin":
                pmi.Ordinal("x", J[group], thresholds, graph=graph, observed=rows)
            else:
                for each in (0, 1):
                    pmi.Ordinal(f"x{each}", J[each], thresholds, graph=graph, observed=rows[group == each])
            posterior = pmi.sample(1000, tune=400, chains=1, method=method, **QUIET)["posterior"]
        return np.hstack([posterior[name].values.reshape(1000, -1) for name in ("J", "thresholds")])

    ours, exact = draws("langevin"), draws("exact")
    assert rows_a_chain[-1] > 4
    for one, other in zip(ours.T, exact.T, strict=True):
        assert abs(one.mean() - other.mean()) < LIMIT * np.hypot(az.mcse(one[None]), az.mcse(other[None]))
    assert np.mean(ours.std(axis=0) / exact.std(axis=0)) == pytest.approx(1, abs=0.04)
