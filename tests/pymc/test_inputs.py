"""Untidy tables and wrong arguments: the right value, or an error that names the cause."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import scipy.sparse

import pymc_ising as pmi
from tests import oracle
from tests.pymc.posteriors import row_log_likelihoods

GRAPH = pmi.complete(["a", "b", "c"])
BITS = pd.DataFrame([[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 0]], columns=list(GRAPH.labels))
SPINS = 2 * BITS - 1
FORMS = {
    "bool": BITS.astype(bool),
    "words": BITS.map(lambda bit: ["no ", "Yes"][bit]),
    "letters": BITS.map(lambda bit: "nY"[bit]).astype("category"),
    "shouted": BITS.map(lambda bit: ["FALSE", "TRUE"][bit]).to_numpy().tolist(),
    "shuffled": BITS.astype(bool)[["c", "a", "b"]],
}
NUMBERS = [
    lambda table: table.astype(float),
    lambda table: table.astype("Int64"),
    lambda table: table.astype("category"),
    lambda table: np.ma.array(table.to_numpy(), mask=False),
    lambda table: scipy.sparse.csr_array(table.to_numpy()),
    lambda table: table[["b", "c", "a"]],
]


def logp_of(distribution, *args, **kwargs):
    with pm.Model(coords={"row": range(4), "item": GRAPH.labels}) as model:
        distribution("x", *args, **kwargs)
    return model.logp(sum=False)[0].eval()


@pytest.mark.parametrize("encoding", oracle.ENCODINGS)
def test_every_form_of_a_table_gives_the_same_likelihood(encoding):
    clean, plain = SPINS if encoding == "spin" else BITS, oracle.random_rbm(3, 2, encoding)
    rbm = pmi.RBMModel(plain.W, plain.b_visible, plain.b_hidden, encoding=encoding, labels=GRAPH.labels)
    for distribution, model in ((pmi.Ising, oracle.random_ising(GRAPH, encoding)), (pmi.RBM, rbm)):
        expected = row_log_likelihoods(model, clean.to_numpy(float))
        for table in (*FORMS.values(), *(change(clean) for change in NUMBERS)):
            np.testing.assert_allclose(logp_of(distribution, model, observed=table), expected)
        assert logp_of(distribution, model, observed=clean.iloc[1, ::-1]) == pytest.approx(expected[1])
        np.testing.assert_allclose(logp_of(distribution, model, observed=clean[:1]), expected[:1])


def test_labels_may_come_from_coords_and_parameters_may_carry_them():
    model = oracle.random_ising(GRAPH)
    expected, unlabelled = row_log_likelihoods(model, SPINS.to_numpy(float)), pmi.complete(3)
    by_coords = logp_of(
        pmi.Ising, model.J, model.b, graph=unlabelled, observed=SPINS.iloc[:, ::-1], dims=("row", "item")
    )
    np.testing.assert_allclose(by_coords, expected)
    J, b = pd.Series(model.J, GRAPH.edge_labels)[::-1], pd.Series(model.b, GRAPH.labels)[::-1]
    np.testing.assert_allclose(logp_of(pmi.Ising, J, b, graph=GRAPH, observed=SPINS), expected)
    with pytest.raises(ValueError, match="another order"):
        logp_of(pmi.Ising, 0.1, graph=pmi.complete(["c", "b", "a"]), observed=SPINS, dims=("row", "item"))


def test_a_lattice_takes_grids_and_flat_rows():
    model, rows = oracle.random_ising(pmi.lattice((4, 3))), SPINS.to_numpy(float).reshape(1, 12)
    for observed in (SPINS, rows, rows.reshape(1, 4, 3)):
        np.testing.assert_allclose(logp_of(pmi.Ising, model, observed=observed), row_log_likelihoods(model, rows))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (BITS, 'encoding="binary"'),
        (BITS + 1, "column 'a' holds 2"),
        (SPINS.assign(b=[1, 0, -1, 1]), "mixed.*'b'"),
        (SPINS.assign(c=[1, 99, -1, 1]), "column 'c' holds 99"),
        (SPINS.assign(c=[1, 1.7, -1, 1]), "column 'c' holds 1.7"),
        (SPINS.assign(id=range(4)), "unknown: 'id'"),
        (SPINS.rename(columns={"a": "z"}), "absent: 'a'"),
        (SPINS.to_numpy().T, r"shape .* is \(3, 4\)"),
        (SPINS[:0], "no rows"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        logp_of(pmi.Ising, 0.1, graph=GRAPH, observed=table)


@pytest.mark.parametrize(("cell", "message"), [(1.7, "1.7"), (0, "mixed"), (np.nan, "missing cells")])
def test_data_containers_are_checked_whenever_they_change(cell, message):
    bad = np.array(SPINS, float)
    bad[1, 1] = cell
    with pm.Model() as model:
        pmi.Ising("x", pm.Normal("J"), graph=GRAPH, observed=pm.Data("data", SPINS.to_numpy(float)))
        compiled = model.compile_logp()
        model["data"].set_value(bad)
        assert compiled({"J": 0.1}) == -np.inf
        for route in (pm.sample, lambda: pmi.sample(method="exchange")):
            with pytest.raises(ValueError, match=message):
                route()
        with pytest.raises(ValueError, match=message):
            pmi.Ising("y", 0.1, graph=GRAPH, observed=model["data"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"J": [[0, 1], [2, 0]]}, r"J\[0, 1\] is 1.0 but J\[1, 0\] is 2.0"),
        ({"J": [[1, 1], [1, 0]]}, r"J\[0, 0\].*diagonal"),
        ({"J": [0, np.nan, 0], "graph": GRAPH}, r"J\[1\] is nan"),
        ({"J": 0, "b": [0, 0, np.inf], "graph": GRAPH}, r"b\[2\] is inf"),
        ({"J": 0.5}, "needs `graph`"),
        ({"J": pt.matrix()}, "symbolic `J` needs `graph`"),
        ({"J": np.zeros((4, 4)), "graph": pmi.complete(4)}, "6 edges"),
        ({"J": pm.Normal.dist(shape=4), "graph": GRAPH}, "3 edges"),
        ({"J": 0, "b": np.zeros(3), "graph": pmi.lattice((2, 3))}, r"ends in \(2, 3\)"),
        ({"J": np.zeros((2, 3)), "b": np.zeros((4, 3)), "graph": GRAPH}, "do not broadcast"),
        ({"J": np.zeros((2, 3)), "graph": GRAPH, "observed": SPINS}, r"batch axes are \(4,\)"),
        ({"J": 0, "graph": GRAPH, "shape": (5, 4)}, "last axes must match"),
        ({"J": 0, "graph": GRAPH, "dims": "row"}, "last axes must match"),
        ({"J": 0, "graph": GRAPH, "shape": (5, 3), "observed": SPINS}, r"shape \(4, 3\)"),
        ({"J": 0, "graph": GRAPH, "encoding": "ising"}, "`encoding`"),
        ({"J": 0, "graph": GRAPH, "likelihood": "approximate"}, "`likelihood`"),
        ({"J": 0, "graph": GRAPH, "sweeps": 0}, "`sweeps`"),
        ({"J": 0, "graph": GRAPH, "dtype": bool}, "`dtype`"),
        ({"J": 0, "graph": GRAPH, "initval": [1, 0, 1]}, "`initval`"),
        ({"J": 0, "graph": GRAPH, "initval": [1, 1]}, "`initval`"),
        ({"J": 0, "graph": pmi.complete(40), "likelihood": "exact"}, "out of reach"),
        ({"J": oracle.random_ising(GRAPH), "b": 0.5}, "its own `b`"),
        ({"J": oracle.random_ising(GRAPH), "encoding": "binary"}, "to_encoding"),
    ],
)
def test_bad_ising_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        logp_of(pmi.Ising, **arguments)


def test_minibatches_are_checked_and_scaled():
    same = np.tile(SPINS.to_numpy(float)[0], (8, 1))
    expected = 8 * row_log_likelihoods(pmi.IsingModel(0.1, graph=GRAPH), same[:1])[0]
    with pm.Model() as model:
        pmi.Ising("x", 0.1, graph=GRAPH, observed=pm.Minibatch(same, batch_size=2), total_size=8)
        assert model.compile_logp()({}) == pytest.approx(expected)
        with pytest.raises(ValueError, match="99"):
            pmi.Ising("y", 0.1, graph=GRAPH, observed=pm.Minibatch(np.vstack([same, [1, 1, 99]]), batch_size=2))


def test_lengths_given_by_dims_are_checked():
    with pm.Model(coords={"item": GRAPH.labels, "hidden": range(2)}):
        W = pm.Normal("W", dims=("item", "hidden"))
        assert pmi.RBM("v", W, joint=True).type.shape == (5,)
        with pytest.raises(ValueError, match=r"`b_hidden`.*\(2,\)"):
            pmi.RBM("w", W, 0, pm.Normal("c", dims="item"))
        with pytest.raises(ValueError, match=r"\(visible, hidden\)"):
            pmi.RBM("w", W[0])
        with pytest.raises(ValueError, match="specify_shape"):
            pmi.RBM("w", pt.matrix())


def test_wrong_types():
    with pm.Model():
        for attempt, message in (
            (lambda: pmi.Ising("x", oracle.random_rbm(2, 2)), "pymc_ising.RBM"),
            (lambda: pmi.Ising("x", 0.1, graph=[(0, 1)]), "Graph"),
            (lambda: pmi.Ising("x", "strong", graph=GRAPH), "real number"),
            (lambda: pmi.Ising("x", 0.1, graph=GRAPH, h=0.2), "'h'"),
            (lambda: pmi.Ising("x", 0.1, graph=GRAPH, observed="answers.csv"), "read_csv"),
        ):
            with pytest.raises(TypeError, match=message):
                attempt()
