"""Each plot is judged by the numbers and texts that it puts on its axes."""

import io
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.colors import to_hex
from matplotlib.text import Text

import pymc_ising as pmi
from pymc_ising import plots
from pymc_ising._compat import inference_data

plt.switch_backend("agg")

# Each of these fails to render, or loses characters, if it is read as a formula.
NAMES = ["$5 or $10", r"$\nosuchcommand$", "_first", "a^b_{"]
QUIET = {"progressbar": False, "random_seed": 0}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    return pmi.IsingModel([0.8, 0, 0, 0, 0, -0.5], [0.3, 0, -0.6, 0], graph=pmi.complete(NAMES))


@pytest.fixture(scope="module")
def drawn(model):
    return pmi.simulate(model, 5000, method="exact", **QUIET)


@pytest.fixture(scope="module")
def answers(model):
    rows = pmi.simulate(model, 300, chains=1, method="exact", random_seed=5)["posterior"]["x"].values[0]
    return pd.DataFrame(rows, columns=NAMES)


@pytest.fixture(scope="module")
def fit(answers):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return pmi.fit_younes(answers[:200], n_hidden=3, epochs=4, validation=answers[200:], **QUIET)


def rendered_texts(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [text for text in ax.figure.findobj(Text) if text.get_visible()]
    assert not any(text.get_parse_math() for text in texts if "$" in text.get_text())
    return [text.get_text() for text in texts]


def couplings(model, coords=True):
    draws = np.random.default_rng(0).normal(model.J + 0.01, 0.1, (2, 500, 6))
    edges = {"edge": list(model.graph.edge_labels)} if coords else None
    return inference_data({"posterior": xr.Dataset({"J": (("chain", "draw", "edge"), draws)}, edges)})


def test_every_plot_uses_the_given_axes_and_draws_labels_as_plain_text(model, drawn, answers, fit):
    calls = {
        plots.plot_field: (drawn,),
        plots.plot_network: (couplings(model),),
        plots.plot_couplings: (couplings(model),),
        plots.plot_edges: (couplings(model),),
        plots.plot_means: (drawn, answers),
        plots.plot_correlations: (drawn, answers),
        plots.plot_filters: (fit,),
        plots.plot_samples: (drawn,),
        plots.plot_learning: (dict.fromkeys(NAMES, fit),),
        plots.plot_transitions: (pmi.fit_markov_chain(NAMES * 3),),
    }
    others = ["plot_centrality", "plot_contacts", "plot_evidence", "plot_sensitivity", "plot_sum_scores"]
    others += ["plot_prevalence", "plot_states"]
    assert sorted([plot.__name__ for plot in calls] + others) == plots.__all__
    for plot, arguments in calls.items():
        _, ax = plt.subplots()
        figures = plt.get_fignums()
        assert plot(*arguments, ax=ax) is ax
        assert plt.get_fignums() == figures
        texts = "\n".join(rendered_texts(ax))
        assert all(name in texts for name in NAMES), plot.__name__
        assert plot(*arguments) is not ax
        with pytest.raises(TypeError, match="one matplotlib Axes"):
            plot(*arguments, ax=np.array([ax]))


@pytest.mark.parametrize("encoding", ["spin", "binary"])
def test_a_field_s_map_is_the_probability_of_high(encoding):
    b = np.linspace(-1, 1, 12).reshape(3, 4)
    model = pmi.IsingModel(0.2, b, graph=pmi.lattice((3, 4))).to_encoding(encoding)
    result, exact = pmi.simulate(model, 2500, method="exact", **QUIET), pmi.marginals(model)
    for source in (result, result["posterior"], result["posterior"]["x"], exact):
        image = plots.plot_field(source).images[0]
        # Five standard errors of 10,000 independent draws.
        np.testing.assert_allclose(image.get_array(), exact, atol=0.025)
        assert image.get_clim() == (0, 1)
    assert plots.plot_field(exact.ravel(), shape=(4, 3)).images[0].get_array().shape == (4, 3)


def test_what_is_no_field_is_refused(drawn, model):
    with pytest.raises(ValueError, match="not an array of 0/1"):
        plots.plot_field(drawn, "energy")
    with pytest.raises(ValueError, match="no 'y'"):
        plots.plot_field(drawn, "y")
    with pytest.raises(ValueError, match="keep_states"):
        plots.plot_field(pmi.simulate(model, 10, keep_states=False, **QUIET))
    with pytest.raises(ValueError, match="run from 0 to 255"):
        plots.plot_field(np.array([[0, 255]]))
    with pytest.raises(ValueError, match="slice"):
        plots.plot_field(np.zeros((2, 2, 2)))
    with pytest.raises(ValueError, match="4 sites"):
        plots.plot_field(drawn, shape=(3, 3))
    with pytest.raises(TypeError, match="IsingModel"):
        plots.plot_field(model)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_the_network_shows_sign_strength_and_doubt(model, order):
    positions = np.arange(8.0).reshape(4, 2)
    ax = plots.plot_network(couplings(model).isel(edge=order), model.graph, positions=positions, undecided=True)
    doubtful, sure = ax.collections[:2]
    assert len(doubtful.get_segments()) == 4
    np.testing.assert_array_equal(sure.get_segments(), [positions[[2, 3]], positions[[0, 1]]])
    weaker, stronger = sure.get_linewidths()
    assert weaker / stronger == pytest.approx(0.49 / 0.81, abs=0.03)
    assert [to_hex(colour) for colour in sure.get_colors()] == ["#d55e00", "#0072b2"]


def test_networks_of_plain_models_and_refusals(model):
    assert len(plots.plot_network(model).collections[1].get_segments()) == 2
    for graph in (pmi.lattice((3, 3)), pmi.Graph(1, [])):
        rendered_texts(plots.plot_network(pmi.IsingModel(0.0, graph=graph)))
    with pytest.raises(ValueError, match="pass `graph`"):
        plots.plot_network(couplings(model, coords=False))
    with pytest.raises(ValueError, match="3 edges"):
        plots.plot_network(couplings(model), pmi.complete(3))
    with pytest.raises(ValueError, match="between 0 and 1"):
        plots.plot_network(model, level=95)
    with pytest.raises(ValueError, match="up to 50,000"):
        plots.plot_network(pmi.IsingModel(1.0, graph=pmi.complete(400)))


def dots_and_bars(ax):
    bars, dots = ax.collections
    return np.asarray(dots.get_offsets())[:, 0], np.array(bars.get_segments())[:, :, 0]


def test_observed_statistics_match_pandas_whatever_the_order_coding_and_gaps(drawn, answers):
    gappy = answers.mask(np.random.default_rng(0).random(answers.shape) < 0.2)
    words = gappy.replace({1.0: "Yes", -1.0: "no"})[NAMES[::-1]]
    np.testing.assert_allclose(dots_and_bars(plots.plot_means(drawn, words))[0], (gappy.mean() + 1) / 2)
    expected = gappy.corr().to_numpy()[np.triu_indices(4, 1)]
    np.testing.assert_allclose(dots_and_bars(plots.plot_correlations(drawn, words))[0], expected)


@pytest.mark.parametrize("plot", [plots.plot_means, plots.plot_correlations])
def test_intervals_from_rows_agree_with_those_from_replicated_tables(plot, model, answers):
    rows = pmi.simulate(model, 300_000, chains=1, method="exact", **QUIET)["posterior"]["x"].values[0]
    replicates = xr.Dataset({"x": (("chain", "draw", "row", "item"), rows.reshape(2, 500, 300, 4))})
    observed = xr.Dataset({"x": (("row", "item"), answers.to_numpy())})
    result = inference_data({"posterior_predictive": replicates, "observed_data": observed})
    (dots, bars), (same_dots, same_bars) = dots_and_bars(plot(result)), dots_and_bars(plot(rows, answers))
    np.testing.assert_array_equal(dots, same_dots)
    # A 2.5% quantile of 1,000 replicates has a standard error of 0.022 of the interval's width.
    assert (np.abs(bars - same_bars) < 0.11 * np.ptp(bars, axis=1, keepdims=True)).all()


def test_the_parts_of_a_table_with_missing_cells_are_passed_over(answers):
    tables = np.broadcast_to(answers, (1, 3, *answers.shape))
    parts = {"x_observed": (("chain", "draw", "cell"), tables.reshape(1, 3, -1))}
    replicates = xr.Dataset(parts | {"x": (("chain", "draw", "row", "item"), tables)})
    ax = plots.plot_means(inference_data({"posterior_predictive": replicates}), answers)
    assert ax.get_title().startswith("0 of 4 outside")


def test_a_wrong_model_misses_the_correlations(answers):
    independent = pmi.simulate(pmi.IsingModel(0.0, graph=pmi.complete(NAMES)), **QUIET)
    ax = plots.plot_correlations(independent, answers, level=0.999)
    assert ax.get_title().startswith("2 of 6 outside")


def test_many_pairs_and_constant_columns():
    rows = np.random.default_rng(0).integers(2, size=(600, 70))
    rows[:, 0] = 0
    ax = plots.plot_correlations(rows[100:], rows[:100])
    assert f"of {69 * 68 // 2:,} outside" in ax.get_title()
    rendered_texts(plots.plot_means(rows[100:], rows[:100]))
    with pytest.raises(ValueError, match="several such tables"):
        plots.plot_means(rows[:, :5], rows)
    with pytest.raises(ValueError, match="Pass the observed rows"):
        plots.plot_means(rows)


def test_filters_are_the_columns_of_w():
    W = np.random.default_rng(0).normal(size=(6, 5)) * [1, 1, 50, 1, 1]
    image = plots.plot_filters(pmi.RBMModel(W), (2, 3), limit=1).images[0]
    np.testing.assert_array_equal(image.get_array()[1:-1, 1:-1], W[:, 2].reshape(2, 3))
    assert sum(image.get_clim()) == 0
    np.testing.assert_array_equal(plots.plot_filters(pmi.RBMModel(W)).images[0].get_array(), W.T)
    with pytest.raises(TypeError, match="RBM"):
        plots.plot_filters(W)


def test_samples_come_from_every_chain_in_either_coding():
    states = np.ones((2, 50, 3, 3), int) * np.array([1, -1])[:, None, None, None]
    for values in (states, states > 0):
        result = inference_data({"posterior": xr.Dataset({"x": (("chain", "draw", "i", "j"), values)})})
        cells = plots.plot_samples(result, limit=4).images[0].get_array().compressed()
        assert sorted(cells) == [0] * 18 + [1] * 18
    assert plots.plot_samples(np.full((9, 25), 0.5), limit=2).images[0].get_array().count() == 50


def test_samples_can_be_a_table_of_words():
    table = pd.DataFrame({"a": ["Yes", "no"], "b": [None, "yes"]})
    shown = plots.plot_samples(table).images[0].get_array()
    np.testing.assert_array_equal(shown.filled(np.nan), [[1, np.nan], [0, 1]])


def test_learning_curves_are_the_history(fit):
    training, validation = plots.plot_learning(fit).lines
    for line, column in ((training, "log_likelihood"), (validation, "validation_log_likelihood")):
        np.testing.assert_array_equal(line.get_ydata(), fit.history[column].dropna())
    assert len(plots.plot_learning(fit, "gradient").lines) == 1
    with pytest.raises(ValueError, match="column of every history"):
        plots.plot_learning(fit, "loss")
    with pytest.raises(TypeError, match="fit_younes"):
        plots.plot_learning(fit.history)


@pytest.mark.parametrize("order", [1, 2])
def test_the_transition_picture_is_the_matrix(order):
    with pytest.warns(UserWarning, match="never leave"):
        chain = pmi.fit_markov_chain("ab\nabba\nabz", order=order)
    ax = plots.plot_transitions(chain)
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), chain.transition)
    assert r"'\n'" in rendered_texts(ax)


def test_a_large_vocabulary_shows_its_commonest_states():
    ax = plots.plot_transitions(pmi.fit_markov_chain([*range(3000)] * 2 + [7, 2999] * 9), limit=2)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["7", "2999"]
    assert "3,000×3,000" in ax.get_title()


def class_draws():
    """Site 0 is always class 2, site 1 is class 1 in three draws of four, and site 2 is anything."""
    draws = np.array([[2, 1, 0, 0], [2, 1, 1, 0], [2, 1, 2, 0], [2, 0, 3, 0]])
    return xr.Dataset({"x": (("chain", "draw", "i", "j"), draws.reshape(2, 2, 2, 2))})


def test_a_field_of_classes_fades_where_it_is_unsure():
    colours = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]], float)
    probabilities = np.eye(4)[class_draws()["x"].values].mean(axis=(0, 1))
    for source in (inference_data({"posterior": class_draws()}), probabilities):
        both, classes, doubt = (
            plots.plot_field(source, colors=colours, show=show).images[0].get_array()
            for show in ("both", "class", "uncertainty")
        )
        np.testing.assert_allclose(both.reshape(4, 3), [colours[2], [0.5, 1, 0.5], [1, 1, 1], colours[0]])
        np.testing.assert_allclose(classes.reshape(4, 3), colours[[2, 1, 0, 0]])
        np.testing.assert_allclose(doubt.ravel(), [0, 0.25, 0.75, 0])
    heights = [bar.get_height() for bar in plots.plot_field(probabilities.reshape(4, 4)).patches]
    np.testing.assert_allclose(heights, probabilities.reshape(4, 4).T.ravel())


def test_a_predictive_field_on_an_irregular_graph(model):
    states = xr.Dataset({"x": (("chain", "draw", "site"), [[[1, 1, 0, 0], [1, 0, 0, 0]]])}, {"site": NAMES})
    result = inference_data(
        {"posterior": xr.Dataset({"J": (("chain", "draw"), [[0.1, 0.2]])}), "posterior_predictive": states}
    )
    positions = {name: (-number, number**2) for number, name in reversed(list(enumerate(NAMES)))}
    edges, dots = plots.plot_field(result, positions=positions, graph=model.graph).collections
    assert len(edges.get_segments()) == 6
    np.testing.assert_array_equal(dots.get_offsets(), [positions[name] for name in NAMES])
    np.testing.assert_allclose(dots.get_facecolors(), plt.colormaps["cividis"]([1.0, 0.5, 0.0, 0.0]))
    with pytest.raises(ValueError, match="no x and y for '_first'"):
        plots.plot_field(result, positions={name: (0, 0) for name in NAMES if name != "_first"})


def test_missing_pixels_stand_apart_from_the_gaps_between_samples():
    states = np.ones((2, 5, 5))
    states[1, 2, 3] = np.nan
    values, missing = (image.get_array() for image in plots.plot_samples(states).images)
    assert (values.count(), missing.count()) == (49, 1)
    assert not (~values.mask & ~missing.mask).any()


def test_the_sum_score_finds_what_means_and_correlations_cannot():
    # The last item is the parity of the others, so every pair is independent and every total is even.
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(400, 4))
    rows[:, 3] = rows[:, :3].sum(axis=1) % 2
    independent = rng.integers(2, size=(20_000, 4))
    for plot in (plots.plot_means, plots.plot_correlations):
        assert plot(independent, rows, level=0.999).get_title().startswith("0 of")
    ax = plots.plot_sum_scores(independent, rows)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), [*enumerate(np.bincount(rows.sum(axis=1)))])
    assert ax.get_title().startswith("5 of 5 outside")
    assert plots.plot_sum_scores(independent, independent[:400], level=0.999).get_title().startswith("0 of 5")


def test_graded_answers_with_gaps_are_checked_as_scores():
    rng = np.random.default_rng(0)
    tables = rng.integers(4, size=(1, 50, 80, 4))
    scores = pd.DataFrame(rng.integers(4, size=(80, 4)), columns=NAMES).mask(rng.random((80, 4)) < 0.2)
    groups = {
        "posterior_predictive": xr.Dataset({"x": (("chain", "draw", "row", "item"), tables)}, {"item": NAMES}),
        "constant_data": xr.Dataset({"x_scores": (("row", "item"), scores.fillna(-1).astype(int))}, {"item": NAMES}),
    }
    result = inference_data(groups)
    for data, levels in ((None, None), (scores[NAMES[::-1]] + 1, [1, 2, 3, 4])):
        np.testing.assert_allclose(dots_and_bars(plots.plot_means(result, data, levels=levels))[0], scores.mean())
        found = dots_and_bars(plots.plot_correlations(result, data, levels=levels))[0]
        np.testing.assert_allclose(found, scores.corr().to_numpy()[np.triu_indices(4, 1)])
        totals, counts = plots.plot_sum_scores(result, data, levels=levels).collections[0].get_offsets().T
        assert totals @ counts == scores.sum().sum()
    with pytest.raises(ValueError, match="levels"):
        plots.plot_sum_scores(result, scores + 1)
