"""`multistate_model`: reading visits, priors that ignore units and order, and what follows from the posterior."""

import logging

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.linalg import expm

import pymc_ising as pmi
from pymc_ising._compat import result_group, set_group
from pymc_ising._results.multistate import prevalence

from . import oracle

NAMES = np.array(["well", "ill", "dead"])
Q = np.array([[0, 0.3, 0.05], [0.2, 0, 0.4], [0, 0, 0]])
KEYS = {"id": "patient", "time": "years", "state": "health"}
USUAL = KEYS | {"exact": "dead"}


def simulate(n_people, seed=0, ratio=1.0, gap=1.0):
    """Visits at random times until a random end, and deaths at their own. Smokers fall ill `ratio` times as fast."""
    rng = np.random.default_rng(seed)
    rows = []
    for person in range(n_people):
        smokes, centre, age = rng.random() < 0.5, rng.choice(list("ABC")), rng.normal(50, 10)
        rates = Q * np.where(np.arange(9).reshape(3, 3) == 1, ratio if smokes else 1, 1)
        jumps, path = [0.0], [0]
        while path[-1] != 2:
            jumps.append(jumps[-1] + rng.exponential(1 / rates[path[-1]].sum()))
            path.append(rng.choice(3, p=rates[path[-1]] / rates[path[-1]].sum()))
        times = np.append(0, rng.uniform(0.5 * gap, 1.5 * gap, rng.integers(2 / gap, 8 / gap)).cumsum())
        times = np.append(times[times < jumps[-1]], jumps[-1:] * int(jumps[-1] < times[-1]))
        for time in times:
            state = NAMES[path[np.searchsorted(jumps, time, side="right") - 1]]
            rows.append((f"p{person}", time, state, "yes" if smokes else "no", centre, age + time))
    return pd.DataFrame(rows, columns=["patient", "years", "health", "smokes", "centre", "age"])


VISITS = simulate(25)


def log_densities(model, **point):
    """The likelihood and the prior, with the variables that are not given at their prior means."""
    point = model.initial_point() | point
    return model.compile_fn([model.observedlogp, model.varlogp], inputs=model.value_vars)(point)


def with_draws(model, **draws):
    """A result with all that `pm.sample` would record."""
    idata = pm.sample_prior_predictive(2, model=model, var_names=["log_rates"], random_seed=0)
    free = result_group(oracle.as_result(model, **draws), "posterior")
    set_group(idata, "posterior", free.assign(pm.compute_deterministics(free, model=model, progressbar=False)))
    return idata


def test_the_likelihood_is_a_product_over_pairs_of_visits(caplog):
    visits = pd.concat([VISITS, VISITS.head(1).assign(patient="once")]).sample(frac=1, random_state=0)
    with caplog.at_level(logging.INFO, "pymc"):
        model = pmi.multistate_model(
            visits, covariates="age", states=NAMES, priors={"effects": pm.Normal.dist()}, **USUAL
        )
    assert "1 more people have fewer than two states" in caplog.text
    assert model.coords["transition"] == ("well -> ill", "well -> dead", "ill -> well", "ill -> dead")
    pairs = VISITS.join(VISITS.groupby("patient").shift(-1).add_suffix("_next")).dropna()
    effects, total = np.array([0.02, 0.05, -0.01, 0.0]), 0.0
    for pair in pairs.itertuples():
        rates = Q.copy()
        rates[Q > 0] *= np.exp(effects * (pair.age - pairs["age"].mean()))
        row = expm(oracle.generator(rates) * (pair.years_next - pair.years))[list(NAMES).index(pair.health)]
        total += np.log(row @ rates[:, 2] if pair.health_next == "dead" else row[list(NAMES).index(pair.health_next)])
    assert log_densities(model, log_rates=np.log(Q[Q > 0]), effects=effects[None])[0] == pytest.approx(total)


def test_units_dates_and_codings_change_nothing():
    options = USUAL | {"covariates": ["age", "smokes"]}
    effects = np.random.default_rng(0).normal(size=(2, 4))
    in_years = log_densities(pmi.multistate_model(VISITS, **options), standard_effects=effects)
    dates = pd.Timestamp("2001-02-03") + pd.to_timedelta(VISITS["years"] * 365.25, "D")
    recoded = VISITS.assign(
        years=dates.astype(str), age=VISITS["age"] * 12 - 99.5, smokes=1 + (VISITS["smokes"] == "yes")
    )
    np.testing.assert_allclose(
        log_densities(pmi.multistate_model(recoded, **options), standard_effects=effects), in_years
    )
    in_days = log_densities(
        pmi.multistate_model(VISITS.assign(years=VISITS["years"] * 365), **options), standard_effects=effects
    )
    # Only the densities of the deaths have a unit.
    np.testing.assert_allclose(in_days, [in_years[0] - np.log(365) * (VISITS["health"] == "dead").sum(), in_years[1]])


def test_every_two_categories_differ_alike_in_the_prior():
    model = pmi.multistate_model(VISITS, covariates="centre", **USUAL)
    root = model["effects"].eval({model["standard_effects"]: np.eye(2, 4)})[:, :2]
    np.testing.assert_allclose(np.linalg.norm([*root, root[0] - root[1]], axis=1), 1.5)


def test_the_forms_of_allowed_agree_and_rows_without_a_state_add_nothing():
    pairs = [("well", "ill"), ("ill", "well"), ("ill", "dead")]
    matrix = pd.DataFrame([[0, 1, 0], [1, 0, 1], [0, 0, 0]], NAMES, NAMES)
    blanks = VISITS.assign(years=VISITS["years"] - 1e-3, health="?")
    found = [
        log_densities(pmi.multistate_model(visits, allowed=allowed, missing="?", **USUAL))
        for visits, allowed in [
            (VISITS, pairs),
            (VISITS, {"well": "ill", "ill": ["well", "dead"]}),
            (pd.concat([VISITS, blanks]), matrix),
        ]
    ]
    np.testing.assert_allclose(found, [found[0]] * 3)


def test_first_states_are_estimated_if_they_differ_and_can_be_mistaken():
    options = USUAL | {"misclassified": [("well", "ill")]}
    assert "initial" not in pmi.multistate_model(VISITS, **options)
    late = VISITS[VISITS["years"] > 0]
    assert "initial" not in pmi.multistate_model(late, first_known=True, **options)
    model = pmi.multistate_model(late, **options)
    assert np.isfinite(log_densities(model)).all()
    np.testing.assert_array_equal(pm.draw(model["initial"], random_seed=0) > 0, [False, True, True])


def changed(row, **cells):
    return VISITS.assign(**{name: VISITS[name].mask(VISITS.index == row, cell) for name, cell in cells.items()})


RECOVERY = VISITS[(VISITS["health"] == "well") & (VISITS.groupby("patient")["health"].shift() == "ill")].iloc[0]
REFUSALS = [
    (
        {"allowed": [("well", "ill"), ("ill", "dead")]},
        f"At patient '{RECOVERY.patient}', years {RECOVERY.years}, the state 'well' follows 'ill'",
    ),
    ({"data": changed(1, health="dead")}, "patient 'p0'.* follows 'dead'"),
    ({"allowed": [("well", "sick")]}, "`allowed` names 'sick', but the states are 'dead', 'ill', 'well'"),
    ({"allowed": np.ones((3, 3))}, "A matrix must be a data frame"),
    ({"allowed": [("dead", "ill")]}, "only an absorbing state"),
    ({"exact": [3]}, "`exact` names 3"),
    ({"misclassified": [("dead", "ill")]}, "known for certain"),
    ({"data": changed(1, years=0.0)}, "more than one row for patient 'p0', years 0"),
    ({"data": changed(1, health="Well ")}, "look alike"),
    ({"data": changed(1, health="wel")}, "'wel' occur only once"),
    (
        {"data": VISITS.assign(health=np.resize([1, 2, 99], len(VISITS))), "exact": ()},
        "99 .* codes for a missing state",
    ),
    ({"data": changed(0, age=np.nan), "covariates": "age"}, "'age' is missing in the rows 0"),
    ({"covariates": "health"}, "which is the state"),
    ({"data": VISITS.drop_duplicates("patient", keep="last")}, "Nobody has a state at two times"),
    ({"data": VISITS.assign(years=pd.Categorical(VISITS["years"], ordered=True))}, "needs numbers or dates"),
    ({"state": "age"}, "Nearly every value is a state of its own"),
    ({"priors": {"effects": 1}}, "this model's priors are 'log_rates'"),
]


@pytest.mark.parametrize(("options", "message"), REFUSALS, ids=[message[:20] for _, message in REFUSALS])
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmi.multistate_model(**{"data": VISITS} | USUAL | options)


def test_probabilities_at_any_horizon_from_a_saved_result(tmp_path):
    options = {"covariates": ["smokes", "centre"], "states": NAMES, "priors": {"effects": pm.Normal.dist()}}
    model = pmi.multistate_model(VISITS, **options, **USUAL)
    effects = np.random.default_rng(1).normal(size=(3, 4))
    pmi.save(with_draws(model, log_rates=[np.log(Q[Q > 0])] * 2, effects=[effects] * 2), tmp_path / "fit.nc")
    idata = pmi.load(tmp_path / "fit.nc").isel(to_state=[1, 2, 0], transition=[3, 1, 0, 2], covariate=[2, 0, 1])
    np.testing.assert_allclose(idata["posterior"]["mean_stay"][0, 0], 1 / Q.sum(axis=1)[:2])
    found = pmi.transition_probabilities(idata, [0, 10])
    np.testing.assert_allclose(found.sel(chain=0, draw=1), [np.eye(3), expm(oracle.generator(Q) * 10)], atol=1e-12)
    starts = VISITS[VISITS.duplicated("patient", keep="last")]
    means = [(starts["smokes"] == "yes").mean(), (starts["centre"] == "B").mean(), (starts["centre"] == "C").mean()]
    for given, values in [({"smokes": True, "centre": "A"}, [1, 0, 0]), ({"centre": "C"}, [means[0], 0, 1])]:
        rates = Q.copy()
        rates[Q > 0] *= np.exp(np.subtract(values, means) @ effects)
        found = pmi.transition_probabilities(idata, 2, covariates=given)
        np.testing.assert_allclose(found[0, 0], expm(oracle.generator(rates) * 2), atol=1e-12)
    for given in ({"centre": "D"}, {"weight": 3}, {"smokes": "often"}):
        with pytest.raises(ValueError, match="covariate '"):
            pmi.transition_probabilities(idata, 2, covariates=given)
    with pytest.raises(ValueError, match="Keep all the states"):
        pmi.transition_probabilities(idata.sel(from_state=["ill", "well"], to_state=["ill", "well"]), 1)


def test_observed_prevalence_follows_the_true_model_despite_dropout_and_not_a_wrong_one():
    visits = simulate(1500, seed=2, ratio=4.0, gap=0.2)
    model = pmi.multistate_model(
        visits, covariates="smokes", states=NAMES, priors={"effects": pm.Normal.dist()}, **USUAL
    )
    effects = np.array([[np.log(4), 0, 0, 0]])
    share = (visits[visits.duplicated("patient", keep="last")]["smokes"] == "yes").mean()
    true = np.log(Q[Q > 0]) + share * effects[0]
    idata = with_draws(model, log_rates=[true, true + 0.5], effects=[effects] * 2)
    found = prevalence(idata)
    observed = found.observed[np.searchsorted(found.changes, found.grid, side="right") - 1]
    right, wrong = np.abs(found.expected - observed).max(axis=(1, 2))
    # A share among some hundreds at risk has a standard error of under 0.02.
    assert right < 0.06 < 0.12 < wrong
    ax = pmi.plots.plot_prevalence(idata)
    assert [text.get_text() for text in ax.get_legend().get_texts()][-3:] == ["state dead", "observed", "expected"]
    plt.close(ax.figure)


@pytest.mark.slow
def test_the_posterior_finds_the_rates_and_a_hazard_ratio():
    model = pmi.multistate_model(simulate(300, seed=3, ratio=3.0), covariates="smokes", states=NAMES, **USUAL)
    idata = pmi.sample(
        300, tune=300, chains=2, cores=1, nuts_sampler="pymc", model=model, progressbar=False, random_seed=0
    )
    assert pmi.diagnose(idata).ok
    effects = idata["posterior"]["effects"].sel(covariate="smokes")
    assert (abs(effects.mean(("chain", "draw")) - [np.log(3), 0, 0, 0]) < 4 * effects.std(("chain", "draw"))).all()
    assert effects.sel(transition="well -> ill").min() > 0
    pmi.compute_log_likelihood(idata, model, progressbar=False)
    assert az.loo(idata, pointwise=True).pareto_k.dims == ("person",)
    predicted = pm.sample_posterior_predictive(idata.isel(draw=[0]), model, progressbar=False, random_seed=0)
    np.testing.assert_array_equal(
        predicted["posterior_predictive"]["states"][0, 0].isnull(), idata["observed_data"]["states"].isnull()
    )
