"""A model's coords, its parameters and its data agree on the order of the sites."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_ising as pmi

from ..base.test_labels import FRAME, GRAPH, MODEL, NAMES, ROWS, SHUFFLED, B, J, W, any_table

EXPECTED = pmi.log_likelihood(MODEL, ROWS).sum()
close = np.testing.assert_allclose


def observed_logp(model, **point):
    return model.compile_fn(model.observedlogp, inputs=model.value_vars, on_unused_input="ignore")(point)


@any_table
def test_observed_columns_are_matched(table):
    with pm.Model() as model:
        pmi.Ising("x", MODEL, observed=table(FRAME[SHUFFLED]))
    close(observed_logp(model), EXPECTED)


def test_parameters_and_starts_are_matched():
    couplings = xr.DataArray([J, 2 * J], {"edge": list(GRAPH.edge_labels)}, ("group", "edge"))
    b = xr.DataArray(B, {"item": NAMES}).sel(item=SHUFFLED)
    variable = pmi.Ising.dist(couplings.sortby(couplings[0]).T, b, graph=GRAPH, encoding="binary")
    close(pm.logp(variable, ROWS[0]).eval()[0], pmi.log_likelihood(MODEL, ROWS[0]))
    weights = xr.DataArray(W, {"item": NAMES}, ("item", "unit")).sel(item=SHUFFLED).T
    expected = pmi.log_likelihood(pmi.RBMModel(W, B), ROWS[0])
    close(pm.logp(pmi.RBM.dist(weights, b, labels=NAMES), ROWS[0]).eval(), expected)
    with pm.Model() as model:
        pmi.Ising("x", MODEL, initval=(b > 1).astype(int))
    assert model.initial_point()["x"].tolist() == [0, 0, 1]


def test_both_layers_are_matched_by_the_visible_labels():
    with pm.Model() as model:
        x = pmi.RBM("x", W, labels=NAMES, joint=True, observed=FRAME.assign(g=0, h=1)[["g", *SHUFFLED, "h"]])
    np.testing.assert_array_equal(model.rvs_to_values[x].eval(), FRAME.assign(g=0, h=1))


@pytest.mark.parametrize("form", ["plain", "shifted", "by group", "regression"])
def test_an_unlabelled_graph_gives_each_item_its_own_field(form):
    with pm.Model(coords={"item": NAMES, "group": [0]}) as model:
        b = pm.Normal("b", dims=("item",) if form in ("plain", "shifted") else ("group", "item"))
        fields = {
            "plain": lambda: b,
            "shifted": lambda: (b + 1) - 1,
            "by group": lambda: b[np.zeros(len(ROWS), int)],
            "regression": lambda: np.ones((len(ROWS), 1)) @ b,
        }[form]()
        with pytest.warns(UserWarning, match="order of the dimension 'item'"):
            pmi.Ising("x", J, fields, graph=pmi.complete(3), encoding="binary", observed=FRAME[SHUFFLED])
    close(observed_logp(model, b=B.reshape(b.shape.eval())), EXPECTED)


def test_named_fields_order_the_columns_of_an_unlabelled_graph():
    with pm.Model() as model, pytest.warns(UserWarning, match="order of the fields"):
        pmi.Ising("x", J, pd.Series(B, NAMES), graph=pmi.complete(3), encoding="binary", observed=FRAME[SHUFFLED])
    close(observed_logp(model), EXPECTED)


SCORES = FRAME * [1, 2, 1]
ORDINAL = pmi.OrdinalModel(J, W, graph=GRAPH, n_states=[2, 3, 2])
POTTS = pmi.PottsModel(J, np.outer(B, [0, 1, -1]), graph=GRAPH, n_states=3)


@any_table
@pytest.mark.parametrize(("kind", "known"), [(pmi.Ordinal, ORDINAL), (pmi.Potts, POTTS)], ids=["ordinal", "potts"])
def test_tables_of_several_states_are_matched(table, kind, known):
    expected = pmi.log_likelihood(known, SCORES.to_numpy())
    close(pmi.log_likelihood(known, table(SCORES[SHUFFLED])), expected)
    with pm.Model() as model:
        x = kind("x", known, observed=table(SCORES[SHUFFLED]))
    np.testing.assert_array_equal(model.rvs_to_values[x].eval(), SCORES)


@pytest.mark.parametrize("source", ["coords", "frame", "numbers"])
def test_items_keep_their_own_levels_and_thresholds(source):
    names = [0, 1, 2] if source == "numbers" else NAMES
    answers = SCORES.set_axis(names, axis=1).iloc[:, [2, 0, 1]] + 1
    levels = dict(zip(names, [[1, 2], [1, 2, 3], [1, 2]], strict=True))
    with pm.Model(coords={"item": NAMES, "step": [1, 2]}) as model:
        thresholds = pm.Data("thresholds", W, dims=("item", "step")) if source == "coords" else pd.DataFrame(W, names)
        with pytest.warns(UserWarning, match="put in") as caught:
            pmi.Ordinal("x", J, thresholds, graph=pmi.complete(3), levels=levels, observed=answers)
    assert len(caught) == 1
    close(observed_logp(model), pmi.log_likelihood(ORDINAL, SCORES).sum())


def test_fields_of_several_states_are_matched():
    fields = xr.DataArray(POTTS.b, {"item": NAMES}, ("item", "state")).sel(item=SHUFFLED).T
    close(pmi.PottsModel(J, fields, graph=GRAPH, n_states=3).b, POTTS.b)
    close(pmi.OrdinalModel(J, fields[:2], graph=GRAPH).thresholds, POTTS.b[:, :2])
    with pm.Model(coords={"item": SHUFFLED, "state": range(3)}), pytest.raises(ValueError, match="another order"):
        pmi.Potts("x", J, pm.Normal("b", dims=("item", "state")), graph=GRAPH, n_states=3)


@pytest.mark.parametrize("graph", [GRAPH, pmi.complete(3)])
def test_a_container_in_another_order_is_refused(graph):
    with pm.Model(coords={"item": NAMES, "column": SHUFFLED}):
        data = pm.Data("data", FRAME[SHUFFLED], dims=("row", "column"))
        with pytest.raises(ValueError, match="'column' has another order"):
            pmi.Ising("x", J, pm.Normal("b", dims="item"), graph=graph, encoding="binary", observed=data)


def container_model(graph):
    with pm.Model(coords={"item": NAMES}) as model:
        data = pm.Data("data", FRAME, dims=("row", "item"))
        pmi.Ising("x", J, B, graph=graph, encoding="binary", observed=data, dims=("row", "item"))
        pm.set_data({"data": FRAME[SHUFFLED]}, coords={"item": SHUFFLED})
    return model


def test_coords_that_set_data_reorders_are_noticed():
    with container_model(GRAPH) as model:
        with pytest.raises(ValueError, match="'item' has another order"):
            model.logp()
        with pytest.warns(UserWarning, match="'item' has another order"):
            pm.sample_prior_predictive(2)
        pm.set_data({"data": FRAME}, coords={"item": NAMES})
    close(observed_logp(model), EXPECTED)
    with pytest.warns(UserWarning, match="'item' has another order"):
        container_model(pmi.complete(3)).logp()


@pytest.mark.parametrize("sample", [pm.sample, pmi.sample])
def test_multi_index_columns_serve_as_coords(sample, tmp_path):
    columns = pd.MultiIndex.from_tuples([("mood", 1), ("mood", 2), ("sleep", 1)])
    frame = pd.DataFrame(ROWS, columns=columns)
    graph = pmi.complete(columns)
    with pm.Model(coords={"item": columns, "row": frame.index}) as model:
        b = pm.Normal("b", dims="item")
        pmi.Ising("x", J, b, graph=graph, encoding="binary", observed=frame.iloc[:, ::-1], dims=("row", "item"))
        idata = sample(3, tune=3, chains=1, nuts_sampler="pymc", progressbar=False, compute_convergence_checks=False)
    close(observed_logp(model, b=B), EXPECTED)
    pmi.save(idata, tmp_path / "draws.nc")
    means = pmi.load(tmp_path / "draws.nc")["posterior"]["b"].mean(("chain", "draw"))
    close(pmi.IsingModel(J, means[::-1], graph=graph).b, means)
