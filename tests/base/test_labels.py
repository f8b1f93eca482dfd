"""Names count, whichever library holds them."""

import io

import dimod
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._base.containers import as_pandas

pytestmark = pytest.mark.filterwarnings("error:.*(labels|index) of")

NAMES = ["sad", "tired", "tense"]
SHUFFLED = ["tense", "sad", "tired"]
GRAPH = pmi.complete(NAMES)
J = np.array([0.9, -0.4, 0.2])
B = np.array([-1.0, 0.5, 2.0])
MODEL = pmi.IsingModel(J, B, graph=GRAPH, encoding="binary")
ROWS = (np.random.default_rng(0).random((60, 3)) < [0.2, 0.5, 0.8]).astype(int)
FRAME = pd.DataFrame(ROWS, columns=NAMES)
W = np.arange(6.0).reshape(3, 2) / 5

TABLES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: pl.DataFrame(frame.to_dict("list")),
    "lazy": lambda frame: pl.LazyFrame(frame.to_dict("list")),
    "pyarrow": lambda frame: pa.table(frame.to_dict("list")),
    "xarray": lambda frame: xr.DataArray(frame, dims=("row", "item")),
    "records": lambda frame: frame.to_records(index=False),
}
VECTORS = {"pandas": lambda series: series, "xarray": lambda series: xr.DataArray(series, dims="item")}
any_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
any_vector = pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
close = np.testing.assert_allclose


def learn(data, **options):
    return pmi.fit_younes(data, epochs=2, random_seed=1, progressbar=False, **options)


@any_table
def test_a_row_has_one_likelihood(table):
    model = pmi.IsingModel(0.0, [-3.0, 3.0], graph=pmi.complete(["sad", "tired"]), encoding="binary")
    row = table(pd.DataFrame({"tired": [1], "sad": [0]}))
    close(pmi.log_likelihood(model, row), [-2 * np.log1p(np.exp(-3))])


@any_table
def test_every_reader_of_rows_matches_columns(table):
    data = table(FRAME[SHUFFLED])
    rbm = pmi.RBMModel(W, B, labels=NAMES)
    labelled = pmi.LabelledRBMModel(W, np.eye(2), B, labels=NAMES)
    for read in (MODEL.energy, rbm.free_energy, rbm.hidden_probabilities, labelled.class_probabilities):
        close(read(data), read(ROWS))
    close(learn(data, graph=GRAPH).model.b, learn(ROWS, graph=GRAPH).model.b)
    assert learn(data, n_hidden=2).model.labels == tuple(SHUFFLED)


@any_table
def test_wrong_and_stray_columns_are_named(table):
    with pytest.raises(ValueError, match="absent: 'sad'; unknown: 'glad'"):
        MODEL.energy(table(FRAME.rename(columns={"sad": "glad"})))
    with pytest.raises(ValueError, match="column 'tense' holds 7"):
        MODEL.energy(table(FRAME.assign(tense=7)[SHUFFLED]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("sad;tired;tense\n1;0;1", "another separator"), ("Sad, tired,tense\n1,0,1", "case or in spaces")],
)
def test_the_usual_faults_of_a_header_are_named(text, cause):
    with pytest.raises(ValueError, match=cause):
        MODEL.energy(pd.read_csv(io.StringIO(text)))


def test_missing_cells_of_polars_are_summed_out():
    data = pl.DataFrame({"tense": [True, None], "sad": [None, 1], "tired": ["no", "yes"]})
    close(pmi.log_likelihood(MODEL, data), pmi.log_likelihood(MODEL, [[np.nan, 0, 1], [1, 1, np.nan]]))


def test_tables_without_names_go_by_position_in_silence():
    numbered = xr.DataArray(ROWS, {"item": range(3)}, ("row", "item"))
    for data in (pl.DataFrame(ROWS), xr.DataArray(ROWS), numbered, np.rec.fromarrays(ROWS.T), pd.DataFrame(ROWS)):
        close(MODEL.energy(data), MODEL.energy(ROWS))
    by_number = pmi.complete([2, 0, 1])
    for b in (pl.Series(B), xr.DataArray(B), xr.DataArray(B, {"b_dim_0": range(3)})):
        close(pmi.IsingModel(0.0, b, graph=by_number).b, B)


def test_wholly_other_names_are_taken_in_order_with_a_warning():
    with pytest.warns(UserWarning, match="matched by position"):
        close(MODEL.energy(pl.DataFrame(ROWS, schema=["a", "b", "c"])), MODEL.energy(ROWS))


def test_dimensions_may_stand_in_any_order():
    cube = xr.DataArray(ROWS.reshape(6, 10, 3), {"item": NAMES}, ("day", "person", "item")).sel(item=SHUFFLED)
    close(MODEL.energy(cube.transpose("item", ...)), MODEL.energy(ROWS).reshape(6, 10))


def test_an_image_is_never_turned_by_its_coords():
    field = xr.DataArray(np.arange(6.0).reshape(2, 3), {"y": [1, 0], "x": [2, 1, 0]})
    close(pmi.IsingModel(0.1, field, graph=pmi.lattice((2, 3))).b, field.values)


@any_vector
def test_parameters_are_matched(vector):
    couplings = vector(pd.Series(J, GRAPH.edge_labels).sort_values())
    b = vector(pd.Series(B, NAMES)[SHUFFLED])
    model = pmi.IsingModel(couplings, b, graph=GRAPH)
    close([model.J, model.b, pmi.RBMModel(W, b, labels=NAMES).b_visible], [J, B, B])


def test_sorted_posterior_means_are_matched():
    for coords in ({"edge": list(GRAPH.edge_labels)}, {"edge": ["tired -- sad", "tense -- sad", "tense -- tired"]}):
        means = xr.DataArray(J, coords)
        close(pmi.IsingModel(means.sortby(means), graph=GRAPH).J, J)
    means = xr.DataArray(J, {"J_dim_0": range(3)})
    b = xr.DataArray(B, {"b_dim_0": range(3)})
    with pytest.warns(UserWarning, match="put in order"):
        model = pmi.IsingModel(means.sortby(means), b.sortby(-b), graph=GRAPH)
    close([model.J, model.b], [J, B])


def test_the_row_numbers_of_a_sorted_edge_table_are_only_doubtful():
    with pytest.warns(UserWarning, match="taken as they stand"):
        close(pmi.IsingModel(pd.Series(J).sort_values(), graph=GRAPH).J, np.sort(J))


def test_a_labelled_matrix_brings_its_labels():
    matrix = pd.DataFrame(MODEL.coupling_matrix(), NAMES, NAMES)
    for given in (xr.DataArray(matrix.loc[SHUFFLED]), TABLES["polars"](matrix)):
        model = pmi.IsingModel(given)
        assert model.graph == GRAPH
        close(model.J, J)


@any_vector
def test_clamps_and_starts_are_matched(vector):
    state = pd.Series([1, np.nan, 0], NAMES)[SHUFFLED]
    last = pmi.simulate(MODEL, 5, clamp=vector(state), random_seed=1)["posterior"]["x"].values
    assert (last[..., [0, 2]] == [1, 0]).all()
    both = vector(pd.concat([pd.Series({"h0": np.nan, "h1": 1}), state]))
    draws = pmi.simulate(pmi.RBMModel(W, labels=NAMES), 5, clamp=both, random_seed=1)["posterior"]
    assert (draws["v"].values[..., [0, 2]] == [1, 0]).all()
    assert draws["h"].values[..., 1].all()


@pytest.mark.parametrize("labels", [NAMES, [2, 0, 1], [1, "1", (0, 1)]])
def test_draws_and_last_states_keep_their_labels(labels):
    """At this strength, chains stay where they start."""
    J = [30.0, -30.0, -30.0]
    first = pmi.simulate(pmi.IsingModel(J, graph=pmi.complete(labels)), 1, initial=[1, 1, -1], method="gibbs")
    turned = pmi.IsingModel(J[::-1], graph=pmi.complete(labels[::-1]))
    assert (pmi.simulate(turned, 1, initial=first, method="gibbs")["posterior"]["x"] == [-1, 1, 1]).all()
    close(turned.energy(first["posterior"]["x"]), -90)


@pytest.mark.parametrize("order", [[2, 0, 1], [2, 1, 0]])
def test_integer_columns_are_the_numbers_of_nodes(order):
    frame = pd.DataFrame(ROWS)
    plain = pmi.IsingModel(J, B, graph=pmi.complete(3), encoding="binary")
    for model in (plain, learn(frame).model, learn(frame, n_hidden=2).model):
        with pytest.warns(UserWarning, match="put in order"):
            close(pmi.log_likelihood(model, frame[order]), pmi.log_likelihood(model, frame))
    chain = pmi.Graph(3, [(0, 1), (1, 2)])
    with pytest.warns(UserWarning, match="put in order"):
        close(learn(frame[order], graph=chain).model.J, learn(frame, graph=chain).model.J)


def test_dimod_keeps_integer_labels():
    bqm = dimod.BinaryQuadraticModel({2: 1.0, 0: -2.0, 1: 0.5}, {(2, 0): 0.7}, 0.0, "BINARY")
    model = pmi.IsingModel.from_dimod(bqm)
    frame = pd.DataFrame(ROWS, columns=[2, 0, 1])
    assert model.graph.labels == (0, 1, 2)
    close(model.energy(frame), bqm.energies((ROWS, [2, 0, 1])))
    close(model.energy(pl.from_pandas(frame)), model.energy(frame))
    with pytest.warns(UserWarning, match="matched by position"):
        close(model.energy(FRAME), model.energy(ROWS))


@pytest.mark.parametrize("table", [TABLES["pandas"], TABLES["xarray"]], ids=["pandas", "xarray"])
def test_weights_are_matched_on_both_axes(table):
    weights = pd.DataFrame(W, NAMES, ["first", "second"])
    U = pd.DataFrame([[1.0, 2.0], [3.0, 4.0]], ["ant", "bee"], weights.columns)
    c = pd.Series({"second": 0.2, "first": 0.1})
    model = pmi.LabelledRBMModel(
        table(weights.loc[SHUFFLED]), table(U.iloc[::-1, ::-1]), b_hidden=c, classes=["ant", "bee"], labels=NAMES
    )
    close(model.W, W)
    close(model.U, U)
    close(model.b_hidden, [0.1, 0.2])
    named = pmi.LabelledRBMModel(table(weights), table(U))
    assert (named.labels, named.classes) == (tuple(NAMES), ("ant", "bee"))


@pytest.mark.parametrize(
    "options",
    [
        {"graph": pmi.complete(3)},
        {"graph": pmi.lattice((1, 3))},
        {"graph": pmi.complete(4)},
        {"initial": pmi.IsingModel(J, graph=pmi.complete(3), encoding="binary")},
        {"initial": pmi.RBMModel(W)},
    ],
    ids=["graph", "lattice", "hidden node", "initial", "initial RBM"],
)
def test_a_fit_remembers_the_names_of_its_data(options, tmp_path):
    fit = learn(FRAME, **options)
    pmi.save(fit, tmp_path / "fit")
    model = pmi.load(tmp_path / "fit").model
    assert model._family.value_labels[:3] == tuple(NAMES)
    close(fit.log_likelihood(FRAME[SHUFFLED]), fit.log_likelihood(ROWS))
    if model._family.n_sites == 3:
        close(pmi.log_likelihood(model, FRAME[SHUFFLED]), fit.log_likelihood(ROWS))
    pmi.simulate(model, 2)
    learn(FRAME[SHUFFLED], **{**options, "initial": model})


@pytest.mark.parametrize("labels", [[1, "1", 2], ["a -- b", "c", "a", "b -- c"]])
def test_edge_labels_differ(labels):
    graph = pmi.complete(labels)
    couplings = pd.Series(np.arange(graph.n_edges), graph.edge_labels)
    assert couplings.index.is_unique
    close(pmi.IsingModel(couplings[::-1], graph=graph).J, couplings)


def test_names_come_from_any_sequence():
    for names in (pl.Series(NAMES), pa.chunked_array([NAMES]), xr.DataArray(NAMES), TABLES["polars"](FRAME)):
        assert pmi.complete(names) == pmi.Graph(3, GRAPH.edges, labels=names) == GRAPH


def test_classes_come_from_any_series():
    y = ["ant", "bee", None] * 20
    expected = learn(ROWS, y=y, n_hidden=2).model
    for column in (pl.Series(y), pl.Series(y, dtype=pl.Categorical), pa.chunked_array([y])):
        close(learn(ROWS, y=column, n_hidden=2).model.U, expected.U)


def test_an_enum_keeps_its_order():
    column = as_pandas(pl.Series(["often", None], dtype=pl.Enum(["never", "often", "always"])))
    assert column.cat.ordered
    assert column.cat.codes.tolist() == [1, -1]


@pytest.mark.parametrize("threshold", [None, 0.5])
def test_estimators_match_or_refuse(threshold):
    estimator = pmi.estimators.RBMTransformer(2, epochs=1, threshold=threshold, random_state=0)
    for table in (TABLES["polars"], TABLES["xarray"]):
        assert estimator.fit(table(FRAME)).model_.labels == tuple(NAMES)
        with pytest.raises(ValueError, match="same order"):
            estimator.transform(table(FRAME[SHUFFLED]))
    frame = pd.DataFrame(ROWS, columns=[10, 30, 20])
    close(estimator.fit(frame).transform(frame[[20, 10, 30]]), estimator.transform(frame))
