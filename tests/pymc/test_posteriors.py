"""The exchange and Langevin steps against quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import signal, stats

import pymc_ising as pmi
from pymc_ising._mcmc.exchange.auxiliary import Auxiliary
from pymc_ising._mcmc.langevin.metric import Metric
from tests import oracle
from tests.pymc import calibration
from tests.pymc.posteriors import LIMIT, QUIET, assert_posterior, draw_rows, errors, quadrature, row_log_likelihoods

pytestmark = pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
GRAPH = pmi.Graph(4, [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)])
STEPS = {
    "exchange": {"method": "exchange"},
    "exchange by chains": {"method": "exchange", "exchange": {"sweeps": 30}},
    "langevin": {"method": "langevin"},
}
each_step = pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
slow = pytest.mark.slow
CALIBRATION_SIZE = 3, 1200  # Data sets, and draws for each.


def run(draws=600, **kwargs):
    return pmi.sample(draws, **{"tune": 100, "chains": 1, **QUIET, **kwargs})


def one_coupling(encoding, **step):
    """A skewed posterior: draws of a coupling with an exponential prior, and the exact answer."""
    rows = draw_rows(pmi.IsingModel(0.15, 0.2, graph=GRAPH, encoding=encoding), 40)
    with pm.Model():
        pmi.Ising("x", pm.Exponential("J", 2), 0.2, graph=GRAPH, encoding=encoding, observed=rows)
        idata = run(**step)

    def log_posterior(J):
        return row_log_likelihoods(pmi.IsingModel(J, 0.2, graph=GRAPH, encoding=encoding), rows).sum() - 2 * J

    return idata, *quadrature(log_posterior, np.arange(0.005, 1.5, 0.01))


@each_step
@pytest.mark.parametrize("encoding", ["spin", pytest.param("binary", marks=slow)])
def test_one_coupling(step, encoding):
    idata, grid, weights = one_coupling(encoding, **step)
    assert_posterior(idata, ["J"], grid, weights)


@slow
@pytest.mark.filterwarnings("ignore::pymc_ising.MixingWarning")
@pytest.mark.parametrize(
    ("method", "owner", "name", "fault"),
    [
        ("exchange", Auxiliary, "draw", lambda self, start, parameters: start),
        ("langevin", Metric, "added_noise", lambda self, rng: 0.0),
    ],
)
def test_the_comparison_can_fail(method, owner, name, fault, monkeypatch):
    monkeypatch.setattr(owner, name, fault)
    idata, grid, weights = one_coupling("spin", method=method, draws=3000)
    assert np.abs(errors(idata["posterior"]["J"].values, grid[:, 0], weights)).max() > LIMIT


@pytest.mark.parametrize("step", [pytest.param(STEPS["exchange by chains"], marks=slow), STEPS["langevin"]])
def test_two_groups_and_a_covariate(step):
    """One variable has a coupling by row, the other a field by row, and they share both unknowns."""
    group, dose = np.arange(60) % 2, np.linspace(-1, 1, 5).repeat(8)
    first, second = (draw_rows(pmi.IsingModel(0.3, graph=GRAPH), size, size) for size in (60, 40))
    second = (second + 1) / 2
    with pm.Model():
        J, slope = pm.Normal("J"), pm.Normal("slope")
        pmi.Ising("first", (J + slope * group / 2)[:, None], graph=GRAPH, observed=first)
        pmi.Ising("second", J, slope * dose[:, None], graph=GRAPH, encoding="binary", observed=second)
        idata = run(**step)

    def log_posterior(J, slope):
        parts = [(pmi.IsingModel(J + slope * g / 2, graph=GRAPH), first[group == g]) for g in (0, 1)]
        parts += [(pmi.IsingModel(J, slope * d, graph=GRAPH, encoding="binary"), second[dose == d]) for d in set(dose)]
        return sum(row_log_likelihoods(*part).sum() for part in parts) - (J**2 + slope**2) / 2

    grid, weights = quadrature(log_posterior, np.linspace(-0.1, 0.7, 17), np.linspace(-0.9, 0.9, 15))
    assert_posterior(idata, ["J", "slope"], grid, weights)


@each_step
@pytest.mark.parametrize("encoding", [pytest.param("spin", marks=slow), "binary"])
def test_an_rbm(step, encoding):
    plain = oracle.random_rbm(3, 2, encoding)
    rows = draw_rows(plain, 80)[:, :3]
    with pm.Model():
        pmi.RBM(
            "v",
            pm.Normal("scale", 1, 0.3) * plain.W,
            plain.b_visible,
            plain.b_hidden,
            encoding=encoding,
            observed=rows,
        )
        idata = run(**step)

    def log_posterior(scale):
        model = pmi.RBMModel(scale * plain.W, plain.b_visible, plain.b_hidden, encoding=encoding)
        return row_log_likelihoods(model, rows).sum() + stats.norm.logpdf(scale, 1, 0.3)

    assert_posterior(idata, ["scale"], *quadrature(log_posterior, np.linspace(-0.5, 2.5, 61)))


@slow
@each_step
def test_a_hidden_field_under_a_hyperprior(step):
    graph, rng = pmi.lattice((2, 3)), np.random.default_rng(0)
    image = draw_rows(pmi.IsingModel(0.5, graph=graph), 10) + rng.normal(0, 0.8, (10, 6))
    with pm.Model():
        x = pmi.Ising("x", pm.Normal("J", pm.Normal("centre", 0, 0.3), 0.4), graph=graph, size=10)
        pm.Normal("y", x, 0.8, observed=image.reshape(10, 2, 3))
        idata = run(1500, **step)
    evidence = np.exp(stats.norm.logpdf(image[:, None], oracle.all_states(6, "spin"), 0.8).sum(axis=2))

    def log_posterior(J):
        return np.log(evidence @ oracle.probabilities(pmi.IsingModel(J, graph=graph))).sum() - 2 * J**2

    assert_posterior(idata, ["J"], *quadrature(log_posterior, np.linspace(-1, 2.5, 71)))


@slow
@pytest.mark.parametrize(("J", "methods"), [(0.45, ["auto", "langevin"]), (-0.3, ["auto"])])
def test_tuned_chains_on_a_lattice_near_its_critical_point(J, methods, monkeypatch):
    monkeypatch.setattr(Auxiliary, "try_coupling", lambda self, parameters: None)
    graph = pmi.lattice((13, 40))
    field = pm.draw(pmi.Ising.dist(J, graph=graph), random_seed=1)
    with pm.Model():
        pmi.Ising("x", pm.Normal("J"), pm.Normal("b"), graph=graph, observed=field)
        results = [run(1000, method=method) for method in methods]

    def log_posterior(J, b):
        return pmi.log_likelihood(pmi.IsingModel(J, b, graph=graph), field) - (J**2 + b**2) / 2

    centres = [(float(x.mean()), float(x.std())) for x in (results[0]["posterior"][name] for name in "Jb")]
    axes = [mean + sd * np.linspace(-6, 6, 25) for mean, sd in centres]
    exact = quadrature(log_posterior, *axes)
    for idata in results:
        assert idata["posterior"].attrs["ising_sweeps"] > 0
        assert_posterior(idata, ["J", "b"], *exact)


@pytest.mark.filterwarnings("default::pymc_ising.MixingWarning")
@pytest.mark.parametrize("method", ["exchange", "langevin"])
def test_chains_that_are_too_short_are_reported(method):
    graph = pmi.complete(8)
    rows = draw_rows(pmi.IsingModel(0.3, graph=graph), 100)
    with pm.Model(), pytest.warns(UserWarning, match="mix too slowly"):  # noqa: PT031
        pmi.Ising("x", 0.3, pm.Normal("b"), graph=graph, observed=rows)
        idata = run(100, method=method, **{method: {"sweeps": 1}})
    assert "mix too slowly" in idata["posterior"].attrs["ising_warning"]


@pytest.mark.filterwarnings("default::pymc_ising.MixingWarning")
def test_a_mode_that_no_chain_visits_is_reported():
    with pm.Model(), pytest.warns(UserWarning, match="all high and all low"):  # noqa: PT031
        pmi.RBM("v", np.full((12, 3), 2.0), pm.Normal("a"), encoding="spin", observed=-np.ones((50, 12)))
        run(20, method="langevin", tune=10, langevin={"sweeps": 4})


@slow
@pytest.mark.parametrize(
    "route", [pytest.param(route, marks=[pytest.mark.thorough] * (route != "langevin")) for route in calibration.ROUTES]
)
def test_calibration(route):
    replicates, n_draws = CALIBRATION_SIZE
    # The squares of NUTS's draws are the most autocorrelated.
    fits = calibration.fits(route, replicates, n_draws + 400 * (route == "exact"), tune=200, seed=0)
    scores = [
        calibration.standardised(draws, *calibration.exact_moments(rows, len(truth))) for truth, rows, draws in fits
    ]
    assert calibration.faults(np.array(scores)) == set()


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, set()),
        ({"scale": 1.2}, {"too wide"}),
        ({"scale": 0.8}, {"too narrow"}),
        ({"scale": [1, 1, 1.2]}, {"too wide"}),
        ({"scale": [1, 1, 0.8]}, {"too narrow"}),
        ({"shift": [0, 0, 0.3]}, {"off centre"}),
        ({"correlation": 0.0}, {"too wide"}),
        ({"autocorrelation": 0.8}, {"too few effective draws"}),
    ],
    ids=str,
)
def test_calibration_fails_a_posterior_that_is_a_fifth_too_wide_or_narrow(fault, expected):
    """Ten sets of autocorrelated stand-in draws, each as large as those of `test_calibration`."""

    def covariance(correlation=0.6):
        return np.array([[1, correlation, 0], [correlation, 1, 0], [0, 0, 1]])

    def stand_in(scale=1.0, shift=0.0, correlation=0.6, autocorrelation=0.3):
        noise = rng.multivariate_normal(np.zeros(3), covariance(correlation), CALIBRATION_SIZE)
        return signal.lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise, axis=1) * scale + shift

    rng = np.random.default_rng(0)
    for _ in range(10):
        found = calibration.faults(
            np.array([calibration.standardised(own, 0, covariance()) for own in stand_in(**fault)])
        )
        assert expected <= found if expected else not found


def test_the_benchmarks_check_of_ranks_can_fail():
    rng = np.random.default_rng(0)
    too_narrow = np.floor(stats.norm.cdf(3 * rng.normal(size=(20, 2))) * (calibration.KEPT + 1) - 1e-9)
    assert min(calibration.p_values(too_narrow).values()) < 1e-3
