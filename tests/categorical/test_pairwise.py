"""Models with a full table on each edge, against enumeration, and the reading of nominal data."""

import gzip
import io

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure

import pymc_ising as pmi
from pymc_ising._base.nominal import PROTEIN, read_nominal
from tests import oracle_categorical as oracle
from tests.datasets import data_file
from tests.pymc.posteriors import QUIET

from . import examples

# One edge runs backwards, so that a transposed table would show.
GRAPH = pmi.Graph(4, [(0, 1), (2, 1), (2, 3), (0, 2)])
MODEL = examples.example("table", GRAPH)
TRIPS = pd.DataFrame(
    {"by": ["car", "bus", " Car", None, "foot", "car"], "with": pd.Categorical(list("NYNNYN"), ["Y", "N", "?"])}
)


def test_exact_sums():
    log_z, _, marginals = oracle.moments(*examples.arguments(MODEL))
    assert pmi.log_partition(MODEL).value == pytest.approx(log_z)
    np.testing.assert_allclose(pmi.marginals(MODEL), marginals.reshape(4, -1), atol=1e-14)
    np.testing.assert_allclose(np.exp(-MODEL.energy(examples.states(MODEL)) - log_z), examples.probabilities(MODEL))


def test_missing_cells_are_summed_out():
    model = examples.example("table", pmi.lattice(8, periodic=True))
    rows = examples.draw_rows(model, 9)
    rows[np.random.default_rng(1).permuted(np.tri(9, 8, -1, bool), axis=1)] = np.nan
    np.testing.assert_allclose(pmi.log_likelihood(model, rows), examples.row_log_likelihoods(model, rows), atol=1e-12)


@pytest.mark.parametrize("method", ["gibbs", "exact"])
def test_simulate(method):
    """The clamp takes the largest site away."""
    clamp = [np.nan, np.nan, 2, np.nan]
    result = pmi.simulate(MODEL, 2000, tune=20, thin=6, method=method, clamp=clamp, beta=1.5, random_seed=2)
    x = result["posterior"]["x"].values
    examples.assert_frequencies(x, MODEL, examples.probabilities(MODEL, beta=1.5, clamp=clamp))
    np.testing.assert_allclose(result["posterior"]["energy"], MODEL.energy(x), atol=1e-9)


def test_annealing():
    model = examples.example("table", pmi.lattice((4, 5)))
    estimate = pmi.log_partition(model, method="ais", steps=300, random_seed=1)
    assert abs(estimate.value - pmi.log_partition(model).value) < 5 * estimate.stderr < 0.25


def test_statistics():
    family, values = MODEL._family, examples.states(MODEL)[::5]
    states, weights = values.astype(np.int8) + 1, np.arange(len(values)) / 3
    expected = oracle.edge_statistics(values, GRAPH, "table", 4)
    np.testing.assert_allclose(family.statistics(states, weights)[0], weights @ expected)
    np.testing.assert_array_equal(family.statistic_columns(states)[0].T, expected)
    for unit, count in enumerate(family.counts):
        for value in range(count):
            changed = oracle.edge_statistics(np.where(np.arange(4) == unit, value, values), GRAPH, "table", 4)
            found = family.unit_statistics(states, unit)[0][:, value]
            np.testing.assert_array_equal(found.T, changed[:, family.unit_parameters(unit)[0]])


def test_a_potts_table_is_the_potts_model():
    potts, tables = pmi.PottsModel(0.7, n_states=3, graph=GRAPH), pmi.PairwiseModel(0.7 * np.eye(3), graph=GRAPH)
    assert pmi.log_partition(tables).value == pytest.approx(pmi.log_partition(potts).value)
    [one], [other] = potts._densities(), tables._densities()
    assert other.family.influence(other) == pytest.approx(one.family.influence(one))
    assert other.is_symmetric()
    assert not pmi.PairwiseModel(np.tri(3), graph=GRAPH)._densities()[0].is_symmetric()


def test_names_of_states_are_read_everywhere():
    model = pmi.PairwiseModel(np.arange(27).reshape(3, 3, 3) / 20, states="-NY")
    letters, values = np.array([list("Y-N"), list("nNY")]), [[2, 0, 1], [1, 1, 2]]
    for data in (letters, letters.astype("S1"), letters.tolist(), pd.DataFrame(letters, dtype="category"), values):
        np.testing.assert_array_equal(model.energy(data), pmi.PairwiseModel(model.J).energy(values))
    x = pmi.simulate(model, 5, clamp=["Y", None, "-"])["posterior"]["x"].values
    assert (x[..., ::2] == [2, 0]).all()
    numbered = pmi.PairwiseModel(model.J, states=[1, 2, 3])
    np.testing.assert_array_equal(numbered.energy(np.add(values, 1)), model.energy(values))


def test_parameters_go_by_name():
    graph, J = pmi.complete(["p", "q", "r"]), np.arange(12.0).reshape(3, 2, 2)
    named = xr.DataArray(J, {"edge": list(graph.edge_labels), "one": ["a", "b"], "other": ["a", "b"]})
    b = pd.DataFrame([[6, 5], [4, 3], [2, 1]], ["r", "q", "p"], ["b", "a"])
    model = pmi.PairwiseModel(named[::-1, :, ::-1], b, graph=graph, states=["a", "b"])
    np.testing.assert_array_equal(model.J, J)
    assert model.b.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_columns_bring_their_states_in_any_order_of_rows():
    cells, counts, states = read_nominal(TRIPS)
    assert states == (("bus", "car", "foot"), ("Y", "N", "?")) == read_nominal(TRIPS[::-1]).states
    assert cells.states().T.tolist() == [[2, 1, 2, 0, 3, 2], [2, 1, 2, 2, 1, 2]]
    assert (cells.labels, cells.has_missing, counts.tolist()) == (("by", "with"), True, [3, 3])
    assert read_nominal(TRIPS, graph=pmi.complete(["with", "by"])).states == states[::-1]
    assert read_nominal([["S\u00fcd"], ["Su\u0308d"], ["West"]]).counts.tolist() == [2]


@pytest.mark.parametrize("dtype", ["S1", "U1"])
def test_an_alignment(dtype):
    letters = np.array([list("N-YA"), list("YCNA"), list("N-Ta")], dtype)
    cells, counts, states = read_nominal(letters, 21)
    assert (states, counts.tolist(), cells.has_missing) == ((PROTEIN,) * 4, [21] * 4, False)
    np.testing.assert_array_equal(np.array(PROTEIN)[cells.states() - 1], np.char.upper(letters.astype("U1")))
    assert read_nominal(letters, 6).states == (tuple("-ACNTY"),) * 4
    assert read_nominal(letters[:, :3]).states == (("N", "Y"), ("-", "C"), ("N", "T", "Y"))


def test_whole_numbers_on_a_lattice():
    cells, counts, states = read_nominal([[[0, 2], [np.nan, 1]]], 4, pmi.lattice((2, 2)))
    assert (cells.states().tolist(), counts.tolist(), states) == ([[1, 3, 0, 2]], [4] * 4, None)


@pytest.mark.filterwarnings("ignore:Data in x", "ignore::pymc_ising.MixingWarning")
def test_observed_words():
    """The columns come in another order than the graph's. Later rows must name the same states."""
    J, graph = np.arange(9).reshape(3, 3) ** 2 / 40, pmi.complete(["with", "by"])
    known = pmi.PairwiseModel(J, graph=graph, states=read_nominal(TRIPS).states[::-1])
    rows = TRIPS.dropna()

    def build(rows):
        with pm.Model() as model:
            pmi.Pairwise("x", pm.Normal("scale") * J, graph=graph, observed=rows)
        return model

    [found] = (model := build(rows)).compile_logp(model["x"], sum=False)({"scale": 1.0})
    np.testing.assert_allclose(found, pmi.log_likelihood(known, rows))
    idata = pmi.sample(5, tune=5, chains=1, model=model, method="exchange", **QUIET)
    with pytest.raises(ValueError, match="other states"):
        pmi.compute_log_likelihood(idata, model=build(rows.replace({"by": {"bus": "tram"}})))
    with pm.Model(), pytest.raises(ValueError, match="no names"):
        pmi.Pairwise("x", pmi.PairwiseModel(J, graph=graph), observed=rows)


def test_edges_in_another_order_than_the_graph_are_refused():
    graph = pmi.complete(list("pqr"))
    with pm.Model(coords={"edge": graph.edge_labels[::-1], "one": [0, 1], "other": [0, 1]}):
        J = pm.Normal("J", dims=("edge", "one", "other"))
        with pytest.raises(ValueError, match="'edge' has another order"):
            pmi.Pairwise("x", J, graph=graph)


def test_coupling_strengths():
    rng = np.random.default_rng(0)
    signs = np.array([[1, -1, 0], [-1, 1, 0], [0, 0, 0]]) / 2
    J = np.array([1, 2, 3, 6])[:, None, None] * signs + rng.normal(size=(4, 3, 1)) + rng.normal(size=(4, 1, 3))
    graph = pmi.Graph(4, GRAPH.edges, labels=list("pqrs"))
    found = pmi.coupling_strengths(pmi.PairwiseModel(J, graph=graph))
    assert (found["first"] + found["second"]).tolist() == ["pq", "rq", "rs", "pr"]
    np.testing.assert_allclose(found["norm"], [1, 2, 3, 6])
    p, q, r, s = 7 / 2, 3 / 2, 11 / 3, 3
    np.testing.assert_allclose(found["corrected"], found["norm"] - np.array([p * q, r * q, r * s, p * r]) / 3)
    J[:, 2, 2] += 50
    gapped = pmi.PairwiseModel(J, graph=graph, states="AC-")
    pd.testing.assert_frame_equal(pmi.coupling_strengths(gapped, leave_out="-"), found)
    # A site with two states has no third, whatever the table says.
    short = pmi.PairwiseModel(J, graph=graph, n_states=[3, 2, 2, 3])
    pd.testing.assert_frame_equal(
        pmi.coupling_strengths(short, leave_out=2), pmi.coupling_strengths(pmi.PairwiseModel(J[:, :2, :2], graph=graph))
    )


def test_similarity_weights():
    """Many pairs agree in exactly 80% of the 70 columns, which is not over it."""
    rng = np.random.default_rng(0)
    rows = rng.choice([0, 1, 2, np.nan], (600, 70), p=[0.88, 0.05, 0.05, 0.02])
    is_near = ((rows[:, None] == rows).sum(axis=2) > 56) | np.eye(600, dtype=bool)
    np.testing.assert_allclose(pmi.similarity_weights(rows), 1 / is_near.sum(axis=1))


def test_the_effective_size_of_a_protein_family():
    records = gzip.decompress(data_file("PF00014.fasta.gz").read_bytes()).decode().split(">")[1:]
    letters = np.array([list("".join(record.splitlines()[1:])) for record in records], "S1")
    assert pmi.similarity_weights(letters).sum() == pytest.approx(4363.86, abs=0.005)


def test_the_contact_map():
    graph, J = pmi.complete(8), np.zeros((28, 2, 2))
    for pair, size in {(0, 1): 9, (0, 6): 3, (1, 7): 3, (2, 7): 3}.items():
        J[graph.edges.tolist().index(list(pair))] = size * np.eye(2)
    model, table = pmi.PairwiseModel(J), pd.DataFrame({"i": [6, 1, 3], "j": [0, 7, 4], "d": [7.9, 8.0, 3.0]})
    ax = pmi.plots.plot_contacts(model, table, top=3, ax=Figure().subplots())
    assert [dots.get_offsets()[0].tolist() for dots in ax.collections] == [[0, 6], [1, 7], [2, 7]]
    assert np.argwhere(ax.images[0].get_array()).tolist() == [[0, 6], [3, 4], [4, 3], [6, 0]]
    assert ax.get_title() == "1 of the top 3 pairs touch"
    with pytest.raises(ValueError, match="count from 0"):
        pmi.plots.plot_contacts(model, table + 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pmi.PairwiseModel(np.zeros((4, 3, 3))), "Pass `graph`"),
        (lambda: pmi.PairwiseModel(np.zeros((3, 3, 3)), graph=GRAPH), r"\(4, 3, 3\)"),
        (lambda: pmi.PairwiseModel(np.zeros(4), graph=GRAPH), "edges, K, K"),
        (lambda: pmi.PairwiseModel(np.eye(3), graph=GRAPH, states="ab"), "largest site has 2"),
        (lambda: pmi.PairwiseModel(np.eye(2), graph=GRAPH, states="AC").energy(list("NNNN")), "holds 'N'"),
        (lambda: pmi.PairwiseModel(np.eye(2)[None], states=["None", "Cat"]).energy(["Cat", None]), "keep_default_na"),
        (lambda: MODEL.energy(list("abab")), "no names"),
        (lambda: pmi.PairwiseModel(np.eye(127), graph=pmi.lattice((999, 999))), "couplings of 998,001 sites.*GB"),
        (lambda: read_nominal(np.zeros((1, 3000)), 127), "couplings of 3,000 sites with 127 states.*GB"),
        (lambda: pmi.coupling_strengths(MODEL, leave_out="-"), "no site has"),
        (lambda: pmi.similarity_weights([[0, 1]], 80), "between 0 and 1"),
        (lambda: pmi.network_model(TRIPS), "`Pairwise`"),
        (lambda: pmi.log_likelihood(pmi.IsingModel(0.0, graph=pmi.complete(2)), TRIPS), "`Pairwise`"),
        (lambda: read_nominal([[0, 3]], 3), "column 1 holds 3"),
        (lambda: read_nominal([[0, 0.5]], 3), "holds 0.5"),
        (lambda: read_nominal(TRIPS.assign(age=range(6))), "'age' holds plain numbers"),
        (lambda: read_nominal(TRIPS.assign(town="Ely")), "'town' has the one state"),
        (lambda: read_nominal(TRIPS.fillna({"by": "."})), "na_values"),
        (lambda: read_nominal(TRIPS, 4), "Leave `n_states` out"),
        (lambda: read_nominal(pd.concat([TRIPS] * 2).assign(id=[f"p{i}" for i in range(12)])), "'id' has another"),
        (lambda: read_nominal(pd.read_csv(io.StringIO("a,b\nHow?,Why?\n" + "up,in\non,at\n" * 4))), "skiprows"),
        (lambda: read_nominal([list("ACDX"), list("AC-E")], 21), "hold 'X'"),
        (lambda: read_nominal(["ACD", "AC-"], 21), "Split strings"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
