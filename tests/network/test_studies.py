"""What is made of a fitted study: predictions, likelihoods, tables and figures of directed networks."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytensor
import pytest
from matplotlib.path import Path

import pymc_ising as pmi
from pymc_ising import plots
from pymc_ising._studies import conditionals
from tests.network import studies
from tests.network.test_handling import SHORT, changed
from tests.pymc.conftest import _compile_nothing  # noqa: F401
from tests.pymc.posteriors import LIMIT
from tests.symbolic.backends import NUMPY

pytestmark = pytest.mark.filterwarnings("ignore::pymc_ising.MixingWarning")
plt.switch_backend("agg")

ITEMS, N_LEVELS = ["a", "b", "c"], [3, 2, 4]
ANSWERS = {"a": [1, 2, 3], "b": ["no", "yes"], "c": ["never", "seldom", "often", "always"]}
OPTIONS = {"groups": "site", "covariates": ["age"], "id": "id", "time": "wave", "levels": {"c": ANSWERS["c"]}}
QUIET = {"progressbar": False, "random_seed": 0}


def simulated(n_people, n_waves, seed):
    """As scores."""
    rng = np.random.default_rng(seed)
    thresholds, J = studies.as_tables([0.8, 0, 0.5], [[-2.5, -5, 0], [-1, 0, 0], [-1, -2.5, -4.5]], N_LEVELS)
    lagged = np.array([[1, 0, 0.9], [0, 0, 0], [0.5, 0, 0]])
    age = rng.normal(size=n_people)
    frame = studies.draw_waves(thresholds, J, lagged, np.outer(age, [0, 1.5, 0]), n_waves, rng, 10)
    return frame.assign(age=40 + 10 * age[frame["id"]], site=np.array(["north", "south"])[frame["id"] % 2])


def worded(scores):
    return scores.assign(**{item: scores[item].map(dict(enumerate(own))) for item, own in ANSWERS.items()})


@pytest.fixture(scope="module")
def idata():
    frame = simulated(300, 2, 0)
    frame["a"] = frame["a"].mask(frame.index % 40 == 0)
    with pytensor.config.change_flags(mode=NUMPY):
        return pmi.sample(12, model=pmi.network_model(worded(frame), **OPTIONS), **SHORT | {"chains": 1})


@pytest.fixture(scope="module")
def new():
    """The later rows have from none to all of their cells missing."""
    frame = simulated(12, 2, 1)
    frame[ITEMS] = frame[ITEMS].mask((frame["wave"].to_numpy() * frame["id"].to_numpy())[:, None] & [1, 2, 4] > 0)
    return frame


def parameters(idata, frame):
    """For each draw and each person of two waves: thresholds, couplings and the linear field."""
    draws = idata["posterior"].to_dataset() if hasattr(idata["posterior"], "to_dataset") else idata["posterior"]
    earlier = frame[frame["wave"] == 0]
    for chain, draw in np.ndindex(draws.sizes["chain"], draws.sizes["draw"]):
        J, thresholds, effects, lagged = (
            draws[name].values[chain, draw] for name in ("J", "thresholds", "effects", "lagged")
        )
        fields = earlier[["age"]].to_numpy() @ effects + earlier[ITEMS].to_numpy() @ lagged
        tables = [studies.as_tables(*own, N_LEVELS) for own in zip(J, thresholds, strict=True)]
        yield [(*tables[person % 2], field) for person, field in enumerate(fields)]


def exact_probabilities(idata, frame, rows):
    by_draw = [
        [studies.given_the_rest(*own, row) for own, row in zip(draw, rows, strict=True)]
        for draw in parameters(idata, frame)
    ]
    return np.mean(by_draw, axis=0)


def test_predictions_are_the_enumerated_conditionals_on_each_item_s_scale(idata, new):
    exact = exact_probabilities(idata, new, new[ITEMS].to_numpy()[12:])
    table = worded(new).sample(frac=1, random_state=0).iloc[:, ::-1]
    chances = pmi.predict(idata, table, probabilities=True, **QUIET)
    assert list(chances["c"]) == ANSWERS["c"]
    np.testing.assert_allclose(chances.sort_index()[ITEMS][12:], exact[:, np.arange(4) < np.c_[N_LEVELS]], atol=1e-10)
    expected = pmi.predict(idata, table, **QUIET)
    assert list(expected) == ITEMS[::-1]
    assert expected.index.equals(table.index)
    assert expected.attrs["mcse"] == 0
    np.testing.assert_allclose(expected.sort_index()[ITEMS][12:], exact @ np.arange(4) + [1, 0, 0])
    assert expected.sort_index()[:12].isna().all(axis=None)


def test_chains_agree_with_the_sums(idata, new, monkeypatch):
    many = pd.concat([worded(new).assign(id=new["id"] + 12 * copy) for copy in range(40)], ignore_index=True)
    exact = pmi.predict(idata, many[:24], **QUIET).to_numpy()[12:]
    monkeypatch.setattr(conditionals, "_MOST_COMPLETIONS", 1)
    found = pmi.predict(idata, many, **QUIET)
    copies = found.to_numpy().reshape(40, 24, 3)[:, 12:]
    errors = copies.std(axis=0, ddof=1)
    assert (np.abs(copies.mean(axis=0) - exact) <= LIMIT * errors / np.sqrt(40) + 1e-9).all()
    assert errors.max() < found.attrs["mcse"] < 3 * errors.max()
    assert found.equals(pmi.predict(idata, many, **QUIET))


def test_a_forecast_is_the_next_wave_with_nothing_known_of_it(idata, new, tmp_path):
    pmi.save(idata, tmp_path / "study.nc")
    exact = exact_probabilities(idata, new, np.full((12, 3), np.nan)) @ np.arange(4) + [1, 0, 0]
    loaded = changed(
        pmi.load(tmp_path / "study.nc"),
        lambda group: group.sortby("item", ascending=False) if "item" in group.dims else group,
    )
    np.testing.assert_allclose(pmi.predict(loaded, worded(new[:12]), forecast=True, **QUIET), exact)
    blank = worded(new).assign(**{item: worded(new)[item].where(new["wave"] == 0) for item in ITEMS})
    np.testing.assert_allclose(pmi.predict(loaded, blank, **QUIET)[12:], exact)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(a=frame["a"] + 1), "holds 4.0, but its levels are 1, 2, 3"),
        (lambda frame: frame.assign(a="yes"), "knows only 1, 2, 3"),
        (lambda frame: frame.drop(columns="b"), "'b' are not among"),
        (lambda frame: frame.drop(columns="age"), "covariates 'age' must be among"),
        (lambda frame: frame.assign(age=frame["age"].mask(frame.index == 13)), "missing in the rows 13"),
        (lambda frame: frame.assign(site="east"), "include 'east'"),
        (lambda frame: frame[:12], "forecast=True"),
        (lambda frame: frame.assign(wave=2 * frame["wave"]), "No row of the data follows"),
    ],
)
def test_rows_that_the_fit_cannot_serve_are_refused(idata, new, change, message):
    with pytest.raises(ValueError, match=message):
        pmi.predict(idata, change(worded(new)), **QUIET)


def test_the_likelihood_of_new_rows_is_the_enumerated_one(idata, new):
    model = pmi.network_model(worded(new).iloc[:, ::-1], **OPTIONS)
    [found] = pmi.compute_log_likelihood(idata, model, extend_inferencedata=False, **QUIET).values()
    rows = new[ITEMS].to_numpy()[12:]
    states = studies.all_states(studies.as_tables(0, np.zeros((3, 3)), N_LEVELS)[0])
    agrees = ((states == rows[:, None]) | np.isnan(rows[:, None])).all(axis=2)
    exact = [
        [studies.state_probabilities(*own) @ row for own, row in zip(draw, agrees, strict=True)]
        for draw in parameters(idata, new)
    ]
    assert found["row"].values.tolist() == [row for row in range(12, 24) if row != 19]
    np.testing.assert_allclose(found.values.reshape(12, -1), np.delete(np.log(exact), 7, axis=1))
    with pytest.raises(ValueError, match="same `id` and `time`"):
        pmi.compute_log_likelihood(
            idata, pmi.network_model(worded(new)[[*ITEMS, "site"]], groups="site", levels=OPTIONS["levels"])
        )


@pytest.mark.parametrize("n_people", [40, 300])
def test_annealing_gives_each_row_its_own_log_z_within_the_stated_error(idata, n_people):
    model = pmi.network_model(worded(simulated(n_people, 2, 2)), **OPTIONS)
    exact, found = (
        pmi.compute_log_likelihood(idata, model, extend_inferencedata=False, method=method, elpd_mcse=1, **QUIET)["x"]
        for method in ("exact", "ais")
    )
    assert abs((found - exact).mean(["chain", "draw"]).sum()) < LIMIT * found.attrs["ising_elpd_mcse"] < 8
    assert 0.5 < np.sqrt(((found - exact) ** 2).mean()) / found.attrs["ising_mcse"] < 2


def test_directed_tables_hold_the_draws_by_label(idata):
    backwards = changed(idata, lambda group: group.isel(from_item=slice(None, None, -1), missing_dims="ignore"))
    rows = simulated(300, 2, 0)
    for name, source, ends, sd in (
        ("lagged", "from_item", ("c", "a"), rows["c"][:300].std()),
        ("effects", "covariate", ("age", "b"), rows["age"].std()),
    ):
        row = pmi.edge_table(backwards, name).set_index(["first", "second"]).loc[ends]
        assert row["mean"] == pytest.approx(idata["posterior"][name].sel({source: ends[0], "item": ends[1]}).mean())
        assert row["weight"] == pytest.approx(row["mean"] * sd * rows[ends[1]][300:].std(), rel=0.02)
        assert row["evidence"] == "present"
        widths = pmi.prior_sensitivity(backwards, name, widths=[1]).set_index(["first", "second"])
        assert widths.loc[ends, "bayes_factor"] == row["bayes_factor"]
    draws = np.abs(idata["posterior"]["lagged"].values).mean(axis=(0, 1)) * (1 - np.eye(3))
    table = pmi.centrality(backwards, "lagged", raw=True, scales=["x", "x", "y"])
    np.testing.assert_allclose(table[["out_strength", "in_strength"]].T, [draws.sum(axis=1), draws.sum(axis=0)])
    assert table["in_bridge_strength"][0] == pytest.approx(draws[2, 0])
    with pytest.raises(ValueError, match="among the items"):
        pmi.centrality(idata, "effects")


def test_predictability_is_the_explained_share_of_the_enumerated_variance(idata):
    """The tolerances are for the chains, which fill a few gaps and make the forecasts."""
    rows = simulated(300, 2, 0)
    rows[["age", *ITEMS]] = np.tile(idata["constant_data"]["x_regressors"].values, (2, 1))
    answers = idata["constant_data"]["x_scores"].where(lambda scores: scores >= 0).values

    def explained(known, members):
        shares = []
        for draw in parameters(idata, rows):
            chances = np.array(
                [studies.given_the_rest(*own, row) for own, row in zip(draw, known, strict=True)][members]
            )
            means, squares = (
                np.ma.array(chances @ np.arange(4) ** power, mask=np.isnan(answers[members])) for power in (1, 2)
            )
            shares.append(means.var(axis=0) / (squares.mean(axis=0) - means.mean(axis=0) ** 2))
        return np.mean(shares, axis=0)

    south = pmi.centrality(idata).query("group == 'south'")
    np.testing.assert_allclose(south["predictability"], explained(answers, slice(1, None, 2)), atol=0.005)
    forecast = pmi.centrality(idata, "lagged")["predictability"]
    np.testing.assert_allclose(forecast, explained(np.nan * answers, slice(None)), atol=0.02)
    assert "predictability" not in pmi.centrality(idata, "shared")


def test_arrows_loops_and_rings_stand_in_one_layout(idata):
    panels = plots.plot_network(idata, var_name=["J", "lagged"], predictability=True, threshold=1e4)
    assert [ax.get_title() for ax in panels] == ["same time: north", "same time: south", "lagged"]
    places = {text.get_text(): text.get_position() for text in panels[2].texts}
    assert places == {text.get_text(): text.get_position() for text in panels[0].texts}
    assert panels[0].get_ylim() == panels[2].get_ylim()

    def nearest(point):
        return min(places, key=lambda name: np.hypot(*(point - places[name])))

    _, _, shafts, heads, tracks, rings = panels[2].collections
    arrows = {
        (nearest(shaft[0]), nearest(head.vertices[1]))
        for shaft, head in zip(shafts.get_segments(), heads.get_paths(), strict=True)
    }
    present = pmi.edge_table(idata, "lagged", threshold=1e4).query("evidence == 'present'")
    assert arrows == set(zip(present["first"], present["second"], strict=True)) >= {("a", "a"), ("a", "c")}
    assert not any(
        Path(track.vertices[:200]).contains_point(head.vertices[1])
        for track in tracks.get_paths()
        for head in heads.get_paths()
    )

    def area(path):
        x, y = path.vertices.T
        return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1))

    shares = [area(ring) / area(track) for ring, track in zip(rings.get_paths(), tracks.get_paths(), strict=True)]
    np.testing.assert_allclose(shares, pmi.centrality(idata, "lagged")["predictability"], atol=0.01)
    plt.close("all")


def test_matrices_and_charts_keep_the_direction(idata):
    weights = pmi.edge_table(idata, "lagged")["weight"].to_numpy().reshape(3, 3)
    ax = plots.plot_couplings(idata, var_name="lagged", scales=["x", "y", "x"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "c", "b"]
    np.testing.assert_allclose(ax.images[0].get_array(), weights[np.ix_([0, 2, 1], [0, 2, 1])])
    assert plots.plot_evidence(idata, var_name="effects").images[0].get_array()[0, 1] == 0
    for plot in (plots.plot_edges, plots.plot_sensitivity):
        assert {"a → c", "c → a"} <= {label.get_text() for label in plot(idata, var_name="lagged").get_yticklabels()}
    assert plots.plot_centrality(idata, var_name="lagged")[1].get_xlabel() == "in strength"
    assert len(plots.plot_network(idata, var_name="effects", scales=["x", "y", "x"]).texts) == 4
    with pytest.raises(ValueError, match="`predictability` needs"):
        plots.plot_network(idata, var_name="effects", predictability=True)
    plt.close("all")
