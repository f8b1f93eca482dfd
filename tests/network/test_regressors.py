"""`network_model` with covariates, waves and quadratic thresholds: the rows that it pairs, and its density."""

import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_ising as pmi
from pymc_ising._studies.gaps import estimate_moments, fill_gaps
from tests.network import studies
from tests.network.test_model import random_point
from tests.pymc.conftest import _compile_nothing  # noqa: F401

RNG = np.random.default_rng(0)
ITEMS = ["a", "b", "c"]
PANEL = pd.DataFrame({"id": np.arange(6).repeat(4), "wave": np.tile([0, 6, 12, 18], 6)})
PANEL[ITEMS] = RNG.integers([3, 2, 4], size=(24, 3))
PANEL = PANEL.assign(age=RNG.uniform(20, 60, 24), town=np.resize(["x", "y", "z", "y", "x"], 24))
WAVES = {"id": "id", "time": "wave"}
BARE = PANEL.drop(columns=["age", "town"])


def regressors(model):
    return pd.DataFrame(model["x_regressors"].get_value(), model.coords["row"])


def evaluate(model, names, point):
    graphs = model.replace_rvs_by_values([model[name] for name in names])
    return model.compile_fn(graphs, inputs=model.value_vars, on_unused_input="ignore")(point)


def test_the_density_is_the_documented_one():
    model = pmi.network_model(PANEL, covariates=["age", "town"], **WAVES, person=False)
    assert model.coords["covariate"] == ("age", "town: y", "town: z")
    point = {name: value * (0.3 if "slab" in name else 1) for name, value in random_point(model).items()}
    couplings, thresholds, effects, lagged = evaluate(model, ["J", "thresholds", "effects", "lagged"], point)
    earlier, later = PANEL[PANEL["wave"] < 18], PANEL[PANEL["wave"] > 0]
    covariates = np.column_stack([later["age"], later["town"] == "y", later["town"] == "z"])
    sds = later[ITEMS].std(ddof=0).clip(0.5)
    scales = {"effects": [later["age"].std(ddof=0), 0.5, 0.5], "lagged": earlier[ITEMS].std(ddof=0).clip(0.5)}
    for name, slopes in (("effects", effects), ("lagged", lagged)):
        np.testing.assert_allclose(
            slopes * np.outer(scales[name], sds), point[f"{name}_included"] * point[f"{name}_slab"]
        )
        prior = stats.norm.logpdf(point[f"{name}_slab"], 0, np.exp(point[f"{name}_scale_log__"])).sum()
        assert model.compile_logp([model[f"{name}_slab"]])(point) == pytest.approx(prior)
    table, J = studies.as_tables(couplings, thresholds, [3, 2, 4])
    fields = covariates @ effects + earlier[ITEMS].to_numpy() @ lagged
    chances = [
        studies.state_probabilities(table, J, own)[row @ [8, 4, 1]]
        for own, row in zip(fields, later[ITEMS].to_numpy(), strict=True)
    ]
    assert model.compile_logp([model["x"]])(point) == pytest.approx(np.log(chances).sum())


@pytest.mark.parametrize("person", [False, None])
def test_units_origins_reversal_and_the_order_of_rows_leave_the_density_as_it_is(person):
    gappy = PANEL.assign(a=PANEL["a"].mask(PANEL.index.isin([4, 8])))
    options = {"covariates": ["age", "town"], **WAVES, "person": person, "quadratic": True}
    model = pmi.network_model(gappy, **options)
    recoded = gappy.assign(age=365 * gappy["age"] + 1e5, c=7 - gappy["c"], wave=gappy["wave"] / 6)
    other = pmi.network_model(recoded.sample(frac=1, random_state=0), **options)
    point = random_point(model)
    moved = {name: value.copy() for name, value in point.items()}
    moved["slab"][1:] *= -1
    moved["centred_thresholds"][model.coords["item_score"].index("c: linear")] *= -1
    for name in {"effects_slab", "lagged_slab", "level_effects_slab"}.intersection(moved):
        moved[name][:, 2] *= -1
        moved[name][2] *= 1 if name == "effects_slab" else -1
    assert other.compile_logp()(moved) == pytest.approx(model.compile_logp()(point))


def test_no_pair_crosses_a_person_a_night_or_a_missed_beep(caplog):
    rows = [("p", 1, 1), ("p", 1, 2), ("p", 1, 4), ("p", 1, 5), ("p", 2, 6), ("p", 2, 7), ("p", 2, 8), ("p", 2, 9)]
    rows += [("q", 2, 10), ("q", 2, 11), ("q", 2, 12)]
    diary = pd.DataFrame(rows, columns=["person", "day", "beep"]).join(PANEL[ITEMS].mask(PANEL["id"] < 0))
    diary[ITEMS] = diary[ITEMS].mask(diary["beep"] == 8)
    with caplog.at_level(logging.INFO, "pymc"):
        model = pmi.network_model(diary[::-1], id=["person", "day"], time="beep", person=False)
    assert model.coords["row"] == (10, 9, 5, 3, 1)
    np.testing.assert_array_equal(regressors(model), diary.loc[[9, 8, 4, 2, 0], ITEMS])
    assert "5 pairs of rows" in caplog.text


def test_a_usual_level_is_the_mean_of_the_person_s_earlier_rows_over_all_days():
    diary = BARE.assign(day=np.where(BARE["wave"] < 12, 9, 10))[::-1]
    found = regressors(pmi.network_model(diary, id=["id", "day"], time="wave"))
    own = BARE.loc[4:6, ITEMS]
    np.testing.assert_allclose(found.loc[5, :2], 0, atol=1e-12)
    np.testing.assert_allclose(found.loc[7, :2], own.iloc[-1] - own.mean(), atol=1e-12)
    shrinkage = found.loc[7, 3:].to_numpy() / (own.mean() - BARE[ITEMS].mean()).to_numpy()
    assert 0 < shrinkage[0] < 1
    np.testing.assert_allclose(shrinkage, shrinkage[0])


@pytest.mark.parametrize(
    ("frame", "options", "has_levels"),
    [
        (BARE, WAVES, True),
        (BARE, WAVES | {"person": False}, False),
        (BARE[BARE["wave"] < 12], WAVES, False),
        (BARE.assign(id=BARE["id"].map("2020-01-1{}".format)), WAVES, False),
        (BARE.assign(id=BARE["id"].map("1{}/01/2020".format)), WAVES, False),
        (BARE.rename(columns={"id": "study_day"}), {"id": "study_day", "time": "wave"}, False),
        (BARE.rename(columns={"id": "day"}), {"id": "day", "time": "wave", "person": "day"}, True),
        (BARE.rename(columns={"id": "candidate"}), {"id": "candidate", "time": "wave"}, True),
        (BARE.assign(who="me"), {"id": ["who", "id"], "time": "wave"}, False),
        (BARE.assign(day=pd.Timestamp("2020")), {"id": ["day", "id"], "time": "wave"}, True),
        (BARE[ITEMS].rename_axis("t"), {"time": "t"}, False),
    ],
)
def test_levels_are_allowed_for_where_several_people_have_several_waves(frame, options, has_levels):
    assert ("level_effects" in pmi.network_model(frame, **options)) == has_levels


def test_gaps_are_filled_by_a_regression_that_is_right_where_they_depend_on_other_cells():
    covariance = np.array([[1, 0.6, 0.3], [0.6, 1, -0.2], [0.3, -0.2, 1]]) * np.outer([1, 50, 2], [1, 50, 2])
    table = np.random.default_rng(0).multivariate_normal([0, 100, 3], covariance, 20_000)
    table[table[:, 0] > 0.5, 1] = table[table[:, 0] < -0.8, 2] = table[::7, 1:] = np.nan
    means, found = estimate_moments(table)
    sds = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((means - [0, 100, 3]) / sds, 0, atol=0.05)
    np.testing.assert_allclose((found - covariance) / np.outer(sds, sds), 0, atol=0.05)
    rows = np.array([[1, np.nan, np.nan], [np.nan, 100, 3], [4, 5, 6]])
    np.testing.assert_allclose(
        fill_gaps(rows, np.array([0, 100, 3]), covariance), [[1, 130, 3.6], [0, 100, 3], [4, 5, 6]]
    )


def test_missing_cells_start_at_answers_that_others_gave():
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 3)) + np.array([0, 4, 8]), columns=ITEMS)
    table[:20] = np.nan
    start = pmi.network_model(table, levels=range(11)).initial_point()["x_unobserved"].reshape(20, 3)
    assert [set(column) for column in start.T] == [{0, 1}, {4, 5}, {8, 9}]


def test_quadratic_thresholds_are_a_parabola_for_the_items_named():
    table = pd.DataFrame(np.random.default_rng(0).integers([6, 5, 2], size=(60, 3)), columns=ITEMS)
    model = pmi.network_model(table, groups=np.arange(60) % 2, select=False, quadratic=["a", "c"])
    assert model["centred_thresholds"].eval().shape == (2, 2 + 5 + 2)
    [thresholds] = evaluate(model, ["thresholds"], random_point(model))
    third = np.diff(np.pad(thresholds, [(0, 0), (0, 0), (1, 0)]), 3)
    np.testing.assert_allclose(third[:, 0], 0, atol=1e-12)
    assert np.abs(third[:, 1, :2]).min() > 1e-3


def test_priors_of_slopes_are_in_raw_units_and_match_by_label():
    rates = pd.DataFrame([[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9]], ITEMS, ITEMS)
    priors = {"effects": pm.Normal.dist(0, 3), "lagged_inclusion": rates.iloc[::-1, [1, 2, 0]]}
    model = pmi.network_model(PANEL.drop(columns="town"), covariates="age", **WAVES, priors=priors)
    point = random_point(model)
    np.testing.assert_allclose(
        evaluate(model, ["effects"], point)[0], point["effects_included"] * point["effects_slab"]
    )
    np.testing.assert_allclose(np.exp(pm.logp(model["lagged_included"], np.ones((3, 3), int)).eval()), rates)


def test_an_ordinal_variable_takes_a_linear_field():
    thresholds, J = studies.as_tables([0.3, -0.2, 0.1], np.linspace(-1, 1, 9).reshape(3, 3), [4, 4, 4])
    b = pd.DataFrame(np.random.default_rng(0).normal(size=(2, 3)), columns=ITEMS)
    shared = {"J": [0.3, -0.2, 0.1], "thresholds": thresholds[:, 1:], "graph": pmi.complete(ITEMS)}
    found = pm.logp(pmi.Ordinal.dist(**shared, b=b[["c", "a", "b"]]), [1, 3, 2]).eval()
    np.testing.assert_allclose(np.exp(found), [studies.state_probabilities(thresholds, J, own)[30] for own in b.values])
    with pytest.raises(ValueError, match=r"`b` must .* ends in \(3,\)"):
        pmi.Ordinal.dist(**shared, b=np.ones((3, 2)))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (PANEL.assign(age=PANEL["age"].mask(PANEL.index == 7)), {"covariates": ["age", "town"], **WAVES}, "rows 7"),
        (PANEL.assign(town=12 * PANEL["age"]), {"covariates": ["age", "town"], **WAVES}, "'town' follows exactly"),
        (PANEL[[*ITEMS, "town"]], {"covariates": "town", "groups": "town"}, "and the groups"),
        (PANEL[ITEMS], {"covariates": PANEL["b"].to_numpy()}, "Column 'b' splits the rows"),
        (BARE, {"id": "id"}, "needs `time`"),
        (BARE, {"time": "wave"}, "more than one row"),
        (BARE[BARE["wave"] == 6], WAVES, "0 rows follow"),
        (BARE, WAVES | {"person": "who"}, "`person` must be"),
        (BARE.assign(on="01/02/2020"), {"id": ["id", "on"], "time": "wave"}, "to_datetime"),
        (BARE[ITEMS], {"interval": 2}, "are for waves"),
        (BARE.assign(c=BARE["c"].where(BARE["wave"] == 0)), WAVES, "'c' in the later row"),
        (BARE, WAVES | {"groups": np.minimum(BARE["wave"].to_numpy(), 6)}, "groups '0' follows"),
        (BARE, WAVES | {"priors": {"effects": pm.Normal.dist()}}, "`priors` has 'effects'"),
        (BARE[ITEMS], {"quadratic": ["d"]}, "names 'd'"),
        (BARE[ITEMS], {"quadratic": True, "priors": {"thresholds": pm.Normal.dist()}}, "cannot go with"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(ValueError, match=message):
        pmi.network_model(frame, **options)
