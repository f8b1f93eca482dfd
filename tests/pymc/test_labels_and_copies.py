"""Places where a label, a start or a mark could be lost between the user's model and the one that runs."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi

QUIET = {"chains": 1, "cores": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
PLAIN = {"mode": "FAST_COMPILE"}
NAMED = pmi.complete(list("abc"))


@pytest.mark.filterwarnings("ignore:.*missing cells")
def test_predictive_tables_keep_the_coupling_across_missing_cells():
    data = np.ones((40, 2))
    data[1:, 1] = np.nan
    with pm.Model():
        x = pmi.Ising("x", 3.0, graph=pmi.complete(2), observed=data)
        pm.Potential("unit", 1e-9 * x.sum())
        idata = pm.sample(50, tune=5, **QUIET)
        new = pm.sample_posterior_predictive(idata, progressbar=False, random_seed=1)["posterior_predictive"]
    assert (idata["sample_stats"]["x_unobserved_method"] == 0).all()
    assert idata["posterior"]["x"].mean() > 0.98
    assert new["x"].values.prod(axis=-1).mean() == pytest.approx(np.tanh(3), abs=0.015)
    assert abs(new["x"].mean()) < 0.15
    np.testing.assert_array_equal(new["x"].values[..., ~np.isnan(data)], new["x_observed"])


def test_own_steps_and_starts_reach_the_copy():
    graph = pmi.lattice((30, 30))
    with pm.Model():
        x = pmi.Ising("x", pm.Uniform("J", 0, 0.3), graph=graph)
        mu = pm.Bernoulli("mu", 0.5)
        pm.Potential("wall", pm.math.switch(mu > 0, 0, -np.inf))
        pm.Normal("y", x, observed=np.ones(graph.shape))
        idata = pmi.sample(5, tune=5, step=pmi.IsingGibbs([x], sweeps=3), initvals={mu: 1}, **QUIET)
    assert idata["posterior"].attrs["ising_method"] == "exchange"
    assert idata["posterior"]["x"].mean() > 0.5


def test_a_pseudo_likelihood_inside_a_mixture_is_marked():
    with pm.Model():
        parts = [pmi.Ising.dist(J, graph=NAMED, likelihood="pseudo") for J in (0.5, 0.0)]
        p = pm.Bernoulli("k", 0.5) * 0.5 + 0.25
        pm.Mixture("x", [p, 1 - p], parts, observed=np.ones((2, 3), int))
        attrs = pmi.sample(3, tune=0, compile_kwargs=PLAIN, **QUIET)["posterior"].attrs
    assert (attrs["ising_method"], attrs["ising_approximate"]) == ("pseudo", 1)


def test_dimensions_in_another_order_are_refused():
    with pm.Model(coords={"item": list("cba"), "edge": NAMED.edge_labels[::-1]}):
        b, J = pm.Normal("b", dims="item"), pm.Normal("J", dims="edge")
        data = pm.Data("data", np.ones((2, 3)), dims=("row", "item"))
        for arguments in ({"J": 0.1, "b": 2 * b}, {"J": J}, {"J": 0.1, "observed": data}):
            with pytest.raises(ValueError, match="another order"):
                pmi.Ising("x", graph=NAMED, **arguments)
        assert pmi.Ising("x", J[::-1], b[::-1], graph=NAMED).type.shape == (3,)


def test_couplings_are_matched_by_name():
    by_pair = pd.Series({("c", "b"): 3.0, ("a", "b"): 1.0, ("a", "c"): 2.0})
    assert pmi.IsingModel(by_pair, graph=NAMED).J.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="unknown: 'x'"):
        pmi.Ising.dist(pd.Series([1, 2, 3], list("xyz")), graph=NAMED)
    with pytest.raises(ValueError, match="looks like a coupling matrix"):
        pmi.Ising.dist(1 - np.eye(3), graph=NAMED)


def test_another_models_log_z_is_refused():
    model = pmi.IsingModel(0.5, graph=NAMED)
    with pytest.raises(ValueError, match="another model"):
        pmi.log_likelihood(model.to_encoding("binary"), [1, 1, 1], log_z=pmi.log_partition(model))
