"""The figures of a network, judged by what they put where."""

import io
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi
from pymc_ising import plots
from tests.network.results import selected

plt.switch_backend("agg")

GRAPH = pmi.complete(["sad", "tired", "tense", "awake"])
MEANS = [0.8, 0.3, 0.1, 0.1, -0.4, 0.2]
INCLUSION = [1, 0.5, 0.02, 0.02, 0.99, 0.3]
SCALES = {"mood": ["sad", "tense"], "sleep": ["tired", "awake"]}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def result():
    return selected(GRAPH, MEANS, INCLUSION)


def places_of(ax):
    return {text.get_text(): text.get_position() for text in ax.texts}


def edges_of(ax, collection=1):
    """Each line's width, by the names at its ends."""
    names = {place: name for name, place in places_of(ax).items()}
    lines = ax.collections[collection]
    ends = [frozenset(names[tuple(end)] for end in segment) for segment in lines.get_segments()]
    return dict(zip(ends, lines.get_linewidths(), strict=False))


def sparse_model(n_nodes, n_letters):
    rng = np.random.default_rng(n_nodes)
    graph = pmi.complete(["W" * rng.integers(n_letters) + str(node) for node in range(n_nodes)])
    return pmi.IsingModel(rng.normal(size=graph.n_edges) * (rng.random(graph.n_edges) < 4 / n_nodes), graph=graph)


@pytest.mark.parametrize(
    ("n_nodes", "n_letters", "size", "is_placed"),
    [(2, 30, (4, 4), False), (18, 10, (3, 3), False), (57, 3, (9, 5), False), (25, 8, (5, 5), True)],
)
def test_every_name_fits_its_node_above_the_edges_and_no_two_nodes_touch(n_nodes, n_letters, size, is_placed):
    _, ax = plt.subplots(figsize=size)
    positions = np.random.default_rng(0).random((n_nodes, 2)) * 1e-3 if is_placed else None
    plots.plot_network(sparse_model(n_nodes, n_letters), positions=positions, ax=ax)
    # The figure's size may change after the layout was made.
    ax.figure.set_size_inches(0.8 * size[0], 0.8 * size[1])
    ax.figure.set_dpi(200)
    ax.figure.canvas.draw()
    boxes = [patch.get_window_extent() for patch in ax.patches]
    assert len(boxes) == n_nodes
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    for text, patch, box in zip(ax.texts, ax.patches, boxes, strict=True):
        assert box.padded(2).count_contains(text.get_window_extent().corners()) == 4
        assert patch.get_facecolor()[3] == 1
        assert text.zorder > patch.zorder > max(lines.zorder for lines in ax.collections)


def test_the_layout_repeats_and_keeps_communities_together():
    graph = pmi.complete(12)
    is_within = np.equal(*(graph.edges.T % 2))
    model = pmi.IsingModel(1.0 * is_within, graph=graph)
    first, again, other = (places_of(plots.plot_network(model, random_seed=seed)) for seed in (0, 0, 1))
    assert first == again != other
    lengths = np.linalg.norm(np.diff(np.array(list(first.values()))[graph.edges], axis=1), axis=2).ravel()
    assert lengths[is_within].mean() < 0.7 * lengths[~is_within].mean()


def test_only_edges_with_evidence_are_drawn_and_nodes_take_their_scale_s_colour(result):
    positions = {"awake": (1, 1), "tense": (0, 1), "tired": (1, 0), "sad": (0, 0)}
    ax = plots.plot_network(result, positions=positions, scales=SCALES)
    assert all(np.allclose(places_of(ax)[name], positions[name]) for name in positions)
    assert set(edges_of(ax)) == {frozenset(["sad", "tired"]), frozenset(["tired", "awake"])}
    assert not edges_of(ax, 0)
    sad, tired, tense, awake = (patch.get_facecolor() for patch in ax.patches)
    assert sad == tense != tired == awake
    undecided = edges_of(plots.plot_network(result, undecided=True), 0)
    assert set(undecided) == {frozenset(["sad", "tense"]), frozenset(["tense", "awake"])}


def test_panels_share_their_layout_and_their_widths():
    groups = selected(GRAPH, [MEANS, np.divide(MEANS, 2)], INCLUSION, ["young", "old"])
    backwards = pmi.IsingModel([0, 0, 0, 0, 0, 0.2], graph=pmi.complete(GRAPH.labels[::-1]))
    panels = plots.plot_network({"data": groups, "truth": backwards})
    assert [ax.get_title() for ax in panels] == ["data: young", "data: old", "truth"]
    assert places_of(panels[0]) == places_of(panels[1]) == places_of(panels[2])
    widths = np.array([edges_of(ax)[frozenset(["sad", "tired"])] for ax in panels])
    np.testing.assert_allclose(widths / widths[0], [1, 0.5, 0.25], atol=0.01)
    with pytest.raises(ValueError, match="2 panels"):
        plots.plot_network(groups, ax=plt.subplots()[1])
    with pytest.raises(ValueError, match="same nodes"):
        plots.plot_network({"one": groups, "other": pmi.IsingModel(1.0, graph=pmi.complete(list("abcd")))})


def test_the_matrices_follow_the_table_in_the_order_of_the_scales(result):
    evidence = plots.plot_evidence(result, scales=SCALES)
    assert [label.get_text() for label in evidence.get_xticklabels()] == ["sad", "tense", "tired"]
    assert [label.get_text() for label in evidence.get_yticklabels()] == ["tense", "tired", "awake"]
    np.testing.assert_array_equal(evidence.images[0].get_array().compressed(), [1, 0, 2, 2, 1, 0])
    assert [text.get_text() for text in evidence.get_legend().texts] == ["present (2)", "undecided (2)", "absent (2)"]
    couplings = plots.plot_couplings(result, scales=SCALES)
    means = pmi.edge_table(result)["mean"].to_numpy()
    np.testing.assert_allclose(couplings.images[0].get_array().compressed(), means[[1, 0, 3, 2, 5, 4]])
    np.testing.assert_array_equal(couplings.collections[-1].get_offsets(), [[0, 1], [2, 2]])
    with pytest.raises(ValueError, match="no Bayes factors"):
        plots.plot_evidence(result["posterior"]["J"])


def test_edge_intervals_are_the_table_s(result):
    ax = plots.plot_edges(result, level=0.8, limit=3)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sad – tired", "sad – tense", "tired – awake"]
    bars, dots = ax.collections
    table = pmi.edge_table(result, level=0.8).iloc[[0, 1, 4]]
    np.testing.assert_allclose(np.array(bars.get_segments())[:, :, 0], table[["lower", "upper"]])
    assert [bool((face == 1).all()) for face in dots.get_facecolors()] == [False, True, False]


def test_centrality_is_drawn_in_order_for_each_group():
    groups = selected(GRAPH, [MEANS, np.divide(MEANS, 2)], INCLUSION, ["$1", "$2"])
    table = pmi.centrality(groups, scales=SCALES)
    panels = plots.plot_centrality(groups, scales=SCALES)
    panels[0].figure.savefig(io.BytesIO(), format="png", dpi=30)
    order = [label.get_text() for label in panels[0].get_yticklabels()]
    assert order == ["tired", "sad", "awake", "tense"]
    second = table[table["group"] == "$2"].set_index("node").loc[order]
    for ax, name in zip(panels, ["strength", "expected_influence", "bridge_strength"], strict=True):
        np.testing.assert_allclose(ax.collections[3].get_offsets()[:, 0], second[name])
    assert plots.plot_centrality(table, measures="strength").get_xlabel() == "strength"
    with pytest.raises(ValueError, match="needs `scales`"):
        plots.plot_centrality(groups, measures=["bridge_strength"])
    with pytest.raises(ValueError, match="`centrality` gives"):
        plots.plot_centrality(pd.DataFrame({"mean": [1]}))


def test_figures_show_standardised_weights_unless_raw():
    result = selected(GRAPH, [MEANS, MEANS], INCLUSION, ["x", "y"], sds=[0.5, 2, 1, 2])
    strong, weak = frozenset(["sad", "tired"]), frozenset(["tired", "awake"])
    for raw, ratio in ((False, 0.5), (True, 2)):
        panels = plots.plot_network({"data": result, "truth": pmi.IsingModel(MEANS, graph=GRAPH)}, raw=raw)
        assert panels.figure is panels[0].figure
        np.testing.assert_allclose([edges_of(ax)[strong] / edges_of(ax)[weak] for ax in panels], ratio, rtol=0.02)
        assert plots.plot_edges(result, raw=raw).get_xlabel().startswith("coupling" if raw else "standardised weight")


def test_sensitivity_shows_the_edges_nearest_to_being_present():
    factors = {"a": [1e9, np.nan], "b": [20, 5], "c": [0.2, 0.05]}
    rows = [(name, "z", width, own[place]) for name, own in factors.items() for place, width in enumerate([1, 4])]
    table = pd.DataFrame(rows, columns=["first", "second", "width", "bayes_factor"])
    ax = plots.plot_sensitivity(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a – z", "b – z", "c – z"]
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], [1000, 20, 0.2])
    assert [label.get_text() for label in plots.plot_sensitivity(table, limit=1).get_yticklabels()] == ["b – z"]
