"""Missing cells in `observed`: the joint density, each row's log-likelihood, and who imputes."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.basic import conditional_logp
from pymc.sampling.mcmc import assign_step_methods

import pymc_ising as pmi
from pymc_ising._simulation import completion
from tests import oracle
from tests.pymc.posteriors import QUIET, assert_posterior, draw_rows, quadrature, row_log_likelihoods
from tests.symbolic.backends import op_names

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
GRID = pmi.lattice((2, 2))


def with_holes(rows, seed=0):
    """No row is complete, and the first is empty."""
    rng, rows = np.random.default_rng(seed), rows.copy()
    rows[rng.random(rows.shape) < 0.2] = np.nan
    rows[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] = rows[0] = np.nan
    return rows


def declare(kind, plain, scale, rows):
    if kind == "ising":
        observed = rows.reshape(-1, 2, 2)
        return pmi.Ising("x", scale * plain.J, plain.b, graph=GRID, encoding=plain.encoding, observed=observed)
    blocks = (scale * plain.W, plain.b_visible, plain.b_hidden)
    return pmi.RBM("x", *blocks, encoding=plain.encoding, joint=kind == "joint", observed=rows)


@pytest.mark.parametrize(
    ("kind", "encoding"), [("ising", "spin"), ("ising", "binary"), ("rbm", "spin"), ("joint", "binary")]
)
def test_total_is_joint_and_log_likelihood_is_marginal(kind, encoding):
    plain = oracle.random_ising(GRID, encoding) if kind == "ising" else oracle.random_rbm(3, 2, encoding)
    complete = draw_rows(plain, 9)[:, : 3 if kind == "rbm" else None]
    rows = with_holes(complete)
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning, match="x_unobserved"):
        declare(kind, plain, pm.Flat("scale"), rows)
    point = {"scale": np.array(1.0), "x_unobserved": complete[np.isnan(rows)].astype(int)}
    total = model.compile_logp()
    assert total(point) == pytest.approx(row_log_likelihoods(plain, complete).sum())
    assert "ObservedLogLikelihood" not in op_names(total.f)
    [by_row] = model.compile_logp(model.observed_RVs, sum=False)(point)
    np.testing.assert_allclose(by_row, row_log_likelihoods(plain, rows)[~np.isnan(rows).all(axis=1)], atol=1e-12)
    slope = (total({**point, "scale": 1 + 1e-6}) - total({**point, "scale": 1 - 1e-6})) / 2e-6
    assert model.compile_dlogp()(point) == pytest.approx(slope, rel=1e-5)
    assert {step.name for step in assign_step_methods(model)[1]} == {
        "nuts",
        "ising_gibbs" if kind == "ising" else "rbm_gibbs",
    }


def test_an_empty_column_is_named():
    table = pd.DataFrame({"a": ["yes", None], "b": ["no", "no"], "Unnamed: 2": None})
    with pm.Model(), pytest.warns(pm.exceptions.ImputationWarning, match="3 missing.*hidden sites: 'Unnamed: 2'"):
        pmi.Ising("x", 0.1, graph=pmi.complete(table.columns), observed=table)


def test_rows_with_their_own_parameters():
    rows, J = with_holes(draw_rows(oracle.random_ising(GRID), 6)), np.array([0.1, 0.5, 0.1, -0.4, 0.5, 0.1])
    with pm.Model("study") as model:
        pmi.Ising("x", J[:, None], graph=GRID, observed=rows)
    assert set(model.named_vars) == {"study::x", "study::x_observed", "study::x_unobserved"}
    expected = [
        row_log_likelihoods(pmi.IsingModel(j, graph=GRID), row[None])[0] for j, row in zip(J, rows, strict=True)
    ]
    [by_row] = model.compile_logp(model.observed_RVs, sum=False)(model.initial_point())
    np.testing.assert_allclose(by_row, np.array(expected)[~np.isnan(rows).all(axis=1)], atol=1e-12)


@pytest.mark.parametrize("method", ["exact", "exchange", "langevin"])
def test_every_route_sums_missing_cells_out(method):
    rows = with_holes(draw_rows(pmi.IsingModel(0.4, 0.2, graph=GRID), 60))
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), 0.2, graph=GRID, observed=rows)
        idata = pmi.sample(700, tune=100, chains=1, method=method, idata_kwargs={"log_likelihood": True}, **QUIET)

    def by_row(J):
        return row_log_likelihoods(pmi.IsingModel(J, 0.2, graph=GRID), rows)

    assert_posterior(idata, ["J"], *quadrature(lambda J: by_row(J).sum() - J**2 / 2, np.linspace(-0.5, 1.5, 81)))
    assert idata["posterior"]["x_unobserved"].shape == (1, 700, np.isnan(rows).sum())
    has_cells = ~np.isnan(rows).all(axis=1)
    found = idata["log_likelihood"]["x_observed"].values[0, -1]
    np.testing.assert_allclose(found, by_row(idata["posterior"]["J"].values[0, -1])[has_cells], atol=1e-10)
    assert not az.loo(idata).warning


@pytest.mark.parametrize("kind", ["ising", "rbm", "joint"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_forward_draws_of_missing_cells_are_given_the_rest_of_their_row(kind, is_listed, monkeypatch):
    monkeypatch.setattr(completion, "can_list", lambda family, n_gaps: is_listed)
    plain = oracle.random_ising(GRID, "binary") if kind == "ising" else oracle.random_rbm(4, 2, scale=1.5)
    patterns = np.array([[1, np.nan, np.nan, 0, np.nan, 1], [np.nan, 0, np.nan, 1, 0, 1], [1, 1, 0, 1, np.nan, np.nan]])
    patterns = patterns if kind == "joint" else patterns[:2, :4]
    rows = np.tile(patterns, (2000, 1))
    with pm.Model() as model:
        declare(kind, plain, 1.0, rows)
    rows[np.isnan(rows)] = pm.draw(model["x_unobserved"], random_seed=0)
    for number, pattern in enumerate(patterns):
        clamp = np.append(pattern, [np.nan] * 2) if kind == "rbm" else pattern
        expected = oracle.probabilities(plain, clamp=clamp).reshape(2 ** len(pattern), -1).sum(axis=1)
        oracle.assert_frequencies(rows[number :: len(patterns)], expected)


@pytest.mark.parametrize("kept", [["J", "x_unobserved"], ["J"]])
@pytest.mark.parametrize("n_missing", [1, 12])
def test_predictive_cells_agree_with_their_row_beside_a_new_table(kept, n_missing):
    classes = np.arange(9) % 3
    rows = np.column_stack([classes, np.full((9, n_missing), np.nan)])
    star = pmi.Graph(1 + n_missing, [(0, 1 + leaf) for leaf in range(n_missing)])
    with pm.Model():
        pmi.Potts("x", pm.Normal("J", 30, 0.01), n_states=3, graph=star, observed=rows)
        idata = pm.sample(4, tune=3, chains=1, var_names=kept, **QUIET)
        new = pm.sample_posterior_predictive(idata, var_names=["x", "x_unobserved"], progressbar=False, random_seed=0)
    assert (new["posterior_predictive"]["x_unobserved"].values == np.repeat(classes, n_missing)).all()
    tables = new["posterior_predictive"]["x"].values
    assert (tables == tables[..., :1]).all()
    assert (tables[..., 0] != classes).any()


def test_a_large_learnt_machine_completes_rows_but_refuses_their_log_likelihood(default_backend):
    # Each hidden unit ties two visible ones together.
    machine = pmi.RBMModel(np.tile(40 * np.eye(40), (2, 1)), -20.0, -40.0)
    shown = np.random.default_rng(0).integers(2, size=(3, 40))
    with pm.Model() as model:
        pmi.RBM("v", machine, observed=np.hstack([shown, np.full((3, 40), np.nan)]))
        assert np.isfinite(model.compile_logp()(model.initial_point()))
        idata = pm.sample(5, tune=100, chains=1, **QUIET)
        np.testing.assert_array_equal(idata["posterior"]["v"].values[0, -1], np.tile(shown, 2))
        with pytest.raises(ValueError, match="out of reach"):
            pm.compute_log_likelihood(idata, progressbar=False)
        with pytest.raises(ValueError, match="out of reach"):
            pmi.sample(idata_kwargs={"log_likelihood": True})


def test_observed_cells_cannot_be_swapped_behind_the_steps_back():
    with pm.Model() as model:
        pmi.Ising("x", 0.3, graph=pmi.complete(3), observed=[1, np.nan, -1])
    with pytest.raises(ValueError, match="cannot be changed"):
        conditional_logp({model["x_observed"]: pt.constant([1, 1]), model["x_unobserved"]: pt.lvector()})
