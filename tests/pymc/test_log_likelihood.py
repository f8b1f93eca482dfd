"""`compute_log_likelihood` against enumeration, on draws that are spread as a posterior's would be."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import pymc_ising as pmi
from pymc_ising._compat import inference_data
from pymc_ising._likelihood import by_draw
from tests import oracle
from tests.categorical import examples
from tests.pymc.posteriors import LIMIT, draw_rows, row_log_likelihoods

QUIET = {"progressbar": False, "random_seed": 0}
GRAPH = pmi.complete(8)
TRUTH = oracle.random_ising(GRAPH, "binary", scale=0.3)
N_DRAWS = 40


@pytest.fixture
def estimate_everything(monkeypatch):
    """As in a large model, rows with three gaps or more are annealed too."""
    monkeypatch.setattr(by_draw, "can_list", lambda family, n_gaps: n_gaps < 3)


def scattered(sd=0.2, **means):
    rng = np.random.default_rng(1)
    draws = {name: rng.normal(mean, sd, (2, N_DRAWS // 2, *np.shape(mean))) for name, mean in means.items()}
    dims = {name: ("chain", "draw", *(f"{name}_{k}" for k in range(np.ndim(mean)))) for name, mean in means.items()}
    coords = {"chain": [0, 1], "draw": np.arange(N_DRAWS // 2)}
    posterior = xr.Dataset({name: (dims[name], draws[name]) for name in means}, coords)
    flat = [values.reshape(N_DRAWS, *values.shape[2:]) for values in draws.values()]
    return inference_data({"posterior": posterior}), list(zip(*flat, strict=True))


def with_gaps(rows, rate=0.12):
    return np.where(np.random.default_rng(2).random(rows.shape) < rate, np.nan, rows)


def network(rows, graph=GRAPH, **options):
    with pm.Model() as model:
        J = pm.Normal("J", shape=graph.n_edges)
        pmi.Ising("x", J, pm.Normal("b", shape=graph.n_nodes), graph=graph, encoding="binary", observed=rows, **options)
    return model


def elpd(values):
    return -logsumexp(-values, axis=0, b=1 / len(values)).sum()


def assert_within_its_error(found, expected):
    values = found.values.reshape(expected.shape)
    assert found.attrs["ising_method"] == "ais"
    assert 0 < found.attrs["ising_elpd_mcse"] < 0.4
    assert abs(elpd(values) - elpd(expected)) < LIMIT * found.attrs["ising_elpd_mcse"]
    assert 0.4 < np.sqrt(np.mean((values - expected) ** 2)) / found.attrs["ising_mcse"] < 2


def estimate(idata, model):
    (found,) = pmi.compute_log_likelihood(idata, model, method="ais", elpd_mcse=0.2, **QUIET)["log_likelihood"].values()
    return found


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
class TestAgainstEnumeration:
    @pytest.mark.filterwarnings("ignore::UserWarning")
    def test_exact_values_leave_out_empty_rows_and_feed_loo(self):
        rows = with_gaps(draw_rows(TRUTH, 30))
        rows[4] = np.nan
        idata, draws = scattered(J=TRUTH.J, b=TRUTH.b)
        assert pmi.compute_log_likelihood(idata, network(rows), **QUIET) is idata
        found = idata["log_likelihood"]["x_observed"]
        kept = np.delete(np.arange(30), 4)
        models = [pmi.IsingModel(J, b, graph=GRAPH, encoding="binary") for J, b in draws]
        np.testing.assert_allclose(found.values.reshape(-1, 29), [row_log_likelihoods(m, rows[kept]) for m in models])
        np.testing.assert_array_equal(found[found.dims[-1]], kept)
        assert found.attrs == {"ising_method": "exact", "ising_mcse": 0, "ising_elpd_mcse": 0}
        assert az.loo(idata).n_data_points == 29

    @pytest.mark.parametrize("rate", [0, 0.12])
    def test_one_network(self, rate, estimate_everything):
        rows = with_gaps(draw_rows(TRUTH, 150), rate)
        idata, draws = scattered(J=TRUTH.J, b=TRUTH.b)
        models = [pmi.IsingModel(J, b, graph=GRAPH, encoding="binary") for J, b in draws]
        expected = np.array([row_log_likelihoods(model, rows) for model in models])
        assert_within_its_error(estimate(idata, network(rows)), expected)

    @pytest.mark.parametrize(
        "covariate",
        [np.arange(24) % 2, pytest.param(np.linspace(0, 1, 24), marks=pytest.mark.slow)],
        ids=["groups", "continuous"],
    )
    def test_parameters_that_differ_by_row(self, covariate, estimate_everything):
        rows = with_gaps(draw_rows(TRUTH, 24))
        group = np.arange(24) % 2
        with pm.Model() as model:
            J = pm.Normal("J", shape=(2, GRAPH.n_edges))[group]
            b = TRUTH.b + covariate[:, None] * pm.Normal("slope", shape=8)
            pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=rows)
        idata, draws = scattered(J=np.array([TRUTH.J, TRUTH.J]), slope=np.full(8, 0.3))
        # As under selection, the groups are alike in the first draw and differ later.
        draws[0][0][1] = draws[0][0][0]
        assert np.array_equal(*idata["posterior"]["J"].values[0, 0])

        def score(J, slope, row):
            model = pmi.IsingModel(J[group[row]], TRUTH.b + covariate[row] * slope, graph=GRAPH, encoding="binary")
            return row_log_likelihoods(model, rows[[row]])[0]

        expected = np.array([[score(*draw, row) for row in range(24)] for draw in draws])
        assert_within_its_error(estimate(idata, model), expected)
        exact = pmi.compute_log_likelihood(idata, model, extend_inferencedata=False, **QUIET)["x_observed"]
        np.testing.assert_allclose(exact.values.reshape(expected.shape), expected)

    @pytest.mark.parametrize("rate", [0, 0.2])
    def test_ordinal_items(self, rate, estimate_everything):
        graph = pmi.complete(5)
        truth = examples.example("ordinal", graph)
        rows = with_gaps(examples.draw_rows(truth, 100), rate)
        rows = rows[~np.isnan(rows).all(axis=1)]
        with pm.Model() as model:
            J = pm.Normal("J", shape=10)
            pmi.Ordinal("x", J, pm.Normal("mu", shape=(5, 3)), graph=graph, n_states=truth.n_states, observed=rows)
        idata, draws = scattered(0.1, J=truth.J, mu=truth.thresholds)
        models = [pmi.OrdinalModel(J, mu, graph=graph, n_states=truth.n_states) for J, mu in draws]
        expected = np.array([examples.row_log_likelihoods(plain, rows) for plain in models])
        assert_within_its_error(estimate(idata, model), expected)

    def test_an_exact_sum_at_the_centre_where_those_at_all_draws_cost_too_much(self, estimate_everything):
        rows = with_gaps(draw_rows(TRUTH, 40))
        idata, draws = scattered(0.05, J=TRUTH.J, b=TRUTH.b)
        models = [pmi.IsingModel(J, b, graph=GRAPH, encoding="binary") for J, b in draws]
        expected = np.array([row_log_likelihoods(model, rows) for model in models])
        group = pmi.compute_log_likelihood(idata, network(rows), max_seconds=1e-6, extend_inferencedata=False, **QUIET)
        assert_within_its_error(group["x_observed"], expected)

    @pytest.mark.slow
    def test_hidden_units(self, estimate_everything):
        truth = oracle.random_rbm(6, 3, "spin")
        rows = with_gaps(draw_rows(truth, 60)[:, :6], 0.2)
        with pm.Model() as model:
            pmi.RBM("v", pm.Normal("W", shape=(6, 3)), truth.b_visible, truth.b_hidden, encoding="spin", observed=rows)
        idata, draws = scattered(0.1, W=truth.W)
        machines = [pmi.RBMModel(W, truth.b_visible, truth.b_hidden, encoding="spin") for (W,) in draws]
        expected = np.array([row_log_likelihoods(machine, rows) for machine in machines])
        assert_within_its_error(estimate(idata, model), expected)


def large_model():
    """40 nodes, all joined, beside a Normal variable."""
    rows = np.random.default_rng(0).integers(2, size=(60, 40))
    with pm.Model() as model:
        J = pm.Normal("J")
        pmi.Ising("x", J, -1.0, graph=pmi.complete(40), encoding="binary", observed=rows)
        pm.Normal("y", J, observed=[0.0, 1.0])
    return model, rows


def test_a_model_past_exact_sums_beside_another_likelihood():
    model, rows = large_model()
    idata, draws = scattered(0.002, J=0.04)
    J = np.array(draws)
    with pytest.raises(ValueError, match=r"pymc_ising\.compute_log_likelihood"):
        pm.compute_log_likelihood(idata, model=model, progressbar=False)
    group = pmi.compute_log_likelihood(idata, model, elpd_mcse=0.2, extend_inferencedata=False, **QUIET)
    # With one coupling and one field, the exponent depends on the number of ones alone.
    ones = np.arange(41)
    exponents = J * ones * (ones - 1) / 2 - ones
    log_z = logsumexp(exponents + stats.binom.logpmf(ones, 40, 0.5) + 40 * np.log(2), axis=1, keepdims=True)
    assert_within_its_error(group["x"], exponents[:, rows.sum(axis=1)] - log_z)
    np.testing.assert_allclose(group["y"].values.reshape(-1, 2), stats.norm.logpdf([0, 1], J))
    again = pmi.compute_log_likelihood(idata, model, var_names=["x"], elpd_mcse=0.2, **QUIET)
    np.testing.assert_array_equal(again["log_likelihood"]["x"], group["x"])


def test_too_little_work_is_a_warning():
    with pytest.warns(UserWarning, match="uneven.*max_seconds"):
        pmi.compute_log_likelihood(scattered(0.05, J=0.04)[0], large_model()[0], max_seconds=1e-3, **QUIET)
    graph = pmi.complete(40)
    model = network(np.random.default_rng(0).integers(2, size=(3000, 40)), graph)
    idata, _ = scattered(0.01, J=np.random.default_rng(0).normal(0, 0.2, graph.n_edges), b=np.zeros(40))
    with pytest.warns(UserWarning, match=r"Monte Carlo error of \d"):
        pmi.compute_log_likelihood(idata, model, max_seconds=1e-3, **QUIET)


def test_refusals():
    rows = draw_rows(TRUTH, 5)
    idata, _ = scattered(J=TRUTH.J, b=TRUTH.b)
    cases = {
        "pseudo": (idata, network(rows, likelihood="pseudo"), {}),
        "no draws of 'b'": (scattered(J=TRUTH.J)[0], network(rows), {}),
        "the model that was sampled": (idata, network(rows[:, :5], pmi.complete(5)), {}),
        "observed variables are 'x'": (idata, network(rows), {"var_names": ["J"]}),
        "positive": (idata, network(rows), {"elpd_mcse": 0}),
        "NaN or infinite": (scattered(J=TRUTH.J * np.nan, b=TRUTH.b)[0], network(rows), {}),
        "out of reach": (scattered(J=0.0)[0], large_model()[0], {"method": "exact"}),
    }
    for message, (result, model, options) in cases.items():
        with pytest.raises(ValueError, match=message):
            pmi.compute_log_likelihood(result, model, **options)
