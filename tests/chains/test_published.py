"""Published likelihoods to their last digit, and their maxima by optimisation."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy.optimize import minimize

import pymc_ising as pmi

from ..datasets import data_file
from . import oracle

CAV = {"id": "patient", "time": "years", "state": "state", "exact": [4]}
PLAIN = {
    (1, 2): 0.127874,
    (1, 4): 0.042485,
    (2, 1): 0.225101,
    (2, 3): 0.342594,
    (2, 4): 0.040268,
    (3, 2): 0.130624,
    (3, 4): 0.306458,
}
PROGRESSIVE = {(1, 2): 0.089628, (1, 4): 0.041359, (2, 3): 0.258684, (2, 4): 0.033273, (3, 4): 0.307617}
MISTAKES = {(1, 2): 0.026907, (2, 1): 0.174907, (2, 3): 0.063170, (3, 2): 0.115091}


def maximise(model, n_restarts=0):
    function, start, point = oracle.log_likelihood_and_gradient(model)
    # BFGS is told the scale of the curvature, so that its first step stays near its start.
    options = {"hess_inv0": np.eye(len(start)) / abs(function(start)[0])}
    runs = [
        minimize(lambda flat: [-each for each in function(flat)], own, jac=True, method="BFGS", options=options)
        for own in (start, *start + np.random.default_rng(0).normal(0, 0.2, (n_restarts, len(start))))
    ]
    best = min(runs, key=lambda run: run.fun)
    return -best.fun, point(best.x)


def log_likelihood(model, **point):
    return float(model.compile_fn(model.observedlogp, inputs=model.value_vars)(point))


def cav_model(**options):
    return pmi.multistate_model(pd.read_csv(data_file("cav.csv")), **CAV, **options)


def test_cav():
    model = cav_model(allowed=list(PLAIN))
    assert -2 * log_likelihood(model, log_rates=np.log([*PLAIN.values()])) == pytest.approx(3968.79788, abs=5e-6)
    maximum, mode = maximise(model)
    assert -2 * maximum == pytest.approx(3968.79788, abs=5e-6)
    np.testing.assert_allclose(np.exp(mode["log_rates"]), [*PLAIN.values()], atol=2e-5)


def test_cav_misclassified():
    model = cav_model(allowed=list(PROGRESSIVE), misclassified=list(MISTAKES))
    right = [1 - sum(share for (true, _), share in MISTAKES.items() if true == state) for state, _ in MISTAKES]
    point = {"log_rates": np.log([*PROGRESSIVE.values()]), "mistakes": np.log(np.divide([*MISTAKES.values()], right))}
    assert -2 * log_likelihood(model, **point) == pytest.approx(3933.73790, abs=5e-6)
    maximum, mode = maximise(model)
    assert -2 * maximum == pytest.approx(3933.73790, abs=5e-6)
    np.testing.assert_allclose(mode["mistakes"], point["mistakes"], atol=1e-3)


@pytest.mark.parametrize(
    ("means", "published"), [([15, 26], 342.3183), ([13, 20, 30], 329.4603), ([10, 15, 20, 30], 327.8316)]
)
def test_earthquakes(means, published):
    counts = pd.read_csv(data_file("earthquakes.csv"))["count"]
    with pm.Model() as model:
        transition = pm.Dirichlet("P", 1 + 15 * np.eye(len(means)))
        emission = pm.Poisson.dist(pm.Gamma("rate", mu=np.array(means), sigma=1))
        pmi.HiddenMarkov("y", transition, initial="stationary", emission=emission, observed=counts)
    assert -maximise(model, n_restarts=10 * (len(means) > 3))[0] == pytest.approx(published, abs=5e-5)


def test_earthquakes_at_the_published_estimate_with_its_zero():
    rows = [[0.9546243, 0.0244426, 0.0209331], [0.0497668, 0.8993673, 0.0508659], [0, 0.196642, 0.803358]]
    emission = pm.Poisson.dist([13.14573, 19.72101, 29.71437])
    counts = pd.read_csv(data_file("earthquakes.csv"))["count"].to_numpy()
    chain = pmi.HiddenMarkov.dist(rows, initial="stationary", emission=emission, shape=len(counts))
    assert -pm.logp(chain, counts).eval() == pytest.approx(329.4603, abs=5e-5)


@pytest.mark.parametrize(("n_covariates", "published"), [(0, -6903.646), (9, -6782.133)])
def test_psid(n_covariates, published):
    cells = pd.read_csv(data_file("psid.csv")).sort_values(["id", "time"]).to_numpy()[:, 2:].reshape(-1, 7, 11)
    covariates = cells[..., 2 : 2 + n_covariates]
    design = np.dstack([np.ones(cells.shape[:2]), (covariates - covariates.mean((0, 1))) / covariates.std((0, 1))])
    with pm.Model() as model:
        first = pm.math.sigmoid(design[:, 0] @ pm.Normal("first", shape=1 + n_covariates))
        leaves = pm.math.sigmoid(
            design[:, 1:] @ pm.Normal("switch", -2 * np.eye(1 + n_covariates)[:, :1], shape=(1 + n_covariates, 2))
        )
        chances = pm.Beta("chance", mu=np.array([[0.1, 0.05], [0.1, 0.9]]), nu=10)
        pmi.HiddenMarkov(
            "y",
            np.eye(2) + leaves[..., None] * (1 - 2 * np.eye(2)),
            time_varying=True,
            initial=pt.stack([1 - first, first], axis=-1),
            emission=[pm.Bernoulli.dist(chance) for chance in (chances[0], chances[1])],
            observed=cells[..., :2],
        )
    assert maximise(model)[0] == pytest.approx(published, abs=5e-4)
