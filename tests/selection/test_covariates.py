"""The Langevin step where every row has fields of its own."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi
from pymc_ising._mcmc.langevin.ensemble import Ensemble
from pymc_ising._mcmc.langevin.pseudo import Sample, expand
from pymc_ising._pymc.posterior.linear import Factorisation
from pymc_ising._pymc.terms import parents_of, start_of, terms_of
from tests import oracle_categorical
from tests.network import studies
from tests.pymc.posteriors import LIMIT, QUIET

RNG = np.random.default_rng(0)
Z = np.tile(RNG.normal(2000, 1, (20, 2)), (2, 1)) - [2000, 1990]
GROUP = np.arange(40) % 2
GRAPH = pmi.complete(3)
WAVES = {"id": "id", "time": "wave"}
FORMS = {
    "plain": (True, lambda b, B: b[0] + Z @ B / 9),
    "groups": (True, lambda b, B: b[GROUP] + pm.Data("z", Z) @ B / 9 + 0.3),
    "two products": (True, lambda b, B: b[0] + (Z[:, :1] - 1) @ B[:1] + Z[:, 1:].astype(int) @ B[1:] / 9),
    "squared": (False, lambda b, B: b[0] + pm.Data("z", Z) ** 2 @ B / 99),
    "weighted rows": (False, lambda b, B: b[0] + (Z @ B) * (0.1 + 0.1 * GROUP[:, None])),
}


def map_of(kind, form, is_factored):
    with pm.Model() as model:
        J = pm.Normal("J", shape=(2, 3))[GROUP]
        b = form(pm.Normal("b", shape=(2, 3)), pm.Normal("B", shape=(2, 3)))
        if kind == "Ising":
            pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=np.eye(40, 3))
        else:
            pmi.Ordinal("x", J, pm.Normal("thresholds", shape=(3, 2)), b=b, graph=GRAPH, observed=np.eye(40, 3))
    [term] = terms = terms_of(model)
    if not is_factored:
        term.factored_fields = None
    return term, Factorisation(terms, start_of(model, parents_of(terms))).maps()[0]


@pytest.mark.parametrize("kind", ["Ising", "Ordinal"])
@pytest.mark.parametrize("name", FORMS)
def test_a_factored_map_is_the_plain_one(kind, name):
    is_linear, form = FORMS[name]
    (term, factored), (_, plain) = map_of(kind, form, True), map_of(kind, form, False)
    assert (factored.depth > 1) == is_linear
    rng = np.random.default_rng(1)
    coefficients, weights = rng.normal(0, 0.3, plain.n_coefficients), rng.random(40)
    states = term.family.space.random((40, 3), rng)
    found = []
    for linear in (factored, plain):
        batch = linear(coefficients)
        value, gradient, blocks = expand([Sample(linear, states, np.arange(40), weights)], coefficients, np.arange(3))
        parts = [batch.fields[batch.field_row], linear.gradient(batch, states, weights), value, gradient]
        found.append(np.concatenate([*parts, *(block.matrix for block in blocks)], axis=None))
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["Ising", "Ordinal"])
def test_each_chain_of_a_factored_map_has_its_own_row_s_distribution(kind):
    term, linear = map_of(kind, FORMS["groups"][1], True)
    rng = np.random.default_rng(2)
    coefficients, members = rng.normal(0, 0.6, linear.n_coefficients), np.tile([3, 8], 2000)
    starts = term.family.space.random((2, 4000, 3), rng)
    ends = linear.advance(coefficients, members, starts, term.rows.samplers, "gibbs", 30, rng)
    batch = linear(coefficients)
    counts = [len(term.family.space.values)] * 3
    for place, row in enumerate(members[:2]):
        thresholds, J = studies.as_tables(
            batch.couplings[batch.coupling_row[row]], batch.fields[batch.field_row[row]], counts
        )
        expected = studies.state_probabilities(thresholds, J, np.zeros(3))
        oracle_categorical.assert_frequencies(term.family.space.to_values(ends[:, place::2]), counts, expected)
    chains = Ensemble(term.rows, linear, 1.0, rng)
    columns = np.hstack(list(chains.differences(chains.n_pairs, 1.0, None)))
    changes = np.eye(linear.n_coefficients, 2, dtype=np.float32)
    np.testing.assert_allclose(chains.fisher_times(changes, chains.n_pairs), columns @ columns.T @ changes, atol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::pymc_ising.MixingWarning")
def test_ordinal_edges_effects_and_lags_are_selected_as_by_enumeration():
    rng, n_levels = np.random.default_rng(3), [4, 3, 2]
    thresholds, J = studies.as_tables([0.5, 0.15, 0], [[-0.5, -1.5, -3], [-1, -2.2, 0], [-0.5, 0, 0]], n_levels)
    lagged = np.array([[0.3, 0.15, 0], [0, 0.25, 0], [-0.3, 0, 0.4]])
    dose = rng.integers(3, size=400)
    frame = studies.draw_waves(thresholds, J, lagged, np.outer(dose, [0.15, 0, -0.3]), 2, rng)
    scores = frame[["a", "b", "c"]].to_numpy()
    inclusion, mean, sd, size = studies.exact_selection(scores[400:], np.c_[dose, scores[:400]], n_levels, 0.5, 3, rng)
    assert size > 10_000
    assert np.count_nonzero((inclusion > 0.1) & (inclusion < 0.9)) > 6
    priors = dict.fromkeys(["coupling", "effects", "lagged"], pm.Normal.dist(0, 0.5)) | {
        "thresholds": pm.Normal.dist(0, 3)
    }
    model = pmi.network_model(frame.assign(dose=np.tile(dose, 2)), covariates="dose", **WAVES, priors=priors)
    idata = pmi.sample(1000, tune=300, chains=1, model=model, **QUIET)
    found = pd.concat([pmi.edge_table(idata, name) for name in ("J", "effects", "lagged")])
    errors = np.hypot(found["inclusion_mcse"], 0.5 / np.sqrt(size))
    assert (np.abs(found["inclusion"] - inclusion) < np.minimum(LIMIT * errors, 0.05)).all()
    np.testing.assert_allclose((found["mean"] - mean) / sd, 0, atol=0.2)
    np.testing.assert_allclose((found["sd"] / sd)[inclusion > 0.5], 1, atol=0.12)


def lagged_table(frame, **options):
    model = pmi.network_model(frame, **WAVES, **options)
    return pmi.edge_table(pmi.sample(120, tune=150, chains=1, model=model, **QUIET), "lagged")


@pytest.mark.slow
def test_people_who_differ_in_level_show_no_lagged_edge_unless_that_is_switched_off():
    rng = np.random.default_rng(4)
    J, lagged = 0.3 * (np.eye(4, k=1) + np.eye(4, k=-1)), np.zeros((4, 4))
    levels = 0.6 * rng.normal(size=(300, 1)) + 0.6 * rng.normal(size=(300, 4))
    frame = studies.draw_waves(studies.bell_thresholds(4, J, lagged), J, lagged, levels, 5, rng)
    assert "present" not in set(lagged_table(frame)["evidence"])
    assert (lagged_table(frame, person=False)["evidence"][::5] == "present").all()
    lagged[0, 2] = lagged[1, 1] = 0.5
    frame = studies.draw_waves(studies.bell_thresholds(4, J, lagged), J, lagged, levels, 5, rng)
    np.testing.assert_array_equal(lagged_table(frame)["evidence"] == "present", lagged.ravel() != 0)


@pytest.mark.slow
def test_gaps_in_the_earlier_row_pass_no_effect_to_its_other_items():
    """Filled with its mean, `a` would hand its effect on `c` to `b`, which goes with it."""
    rng = np.random.default_rng(5)
    J, lagged = np.zeros((2, 3, 3))
    J[0, 1] = J[1, 0] = 0.8
    lagged[0, 2] = 0.4
    frame = studies.draw_waves(studies.bell_thresholds(5, J, lagged), J, lagged, np.zeros((2000, 3)), 2, rng)
    is_gap = (frame["wave"] == 0) & (rng.random(4000) < 0.2 + 0.1 * frame["b"])
    found = lagged_table(frame.assign(a=frame["a"].mask(is_gap)))
    np.testing.assert_array_equal(found["evidence"] == "present", lagged.ravel() != 0)
    assert abs(found["mean"][2] - 0.4) < 3 * found["sd"][2]
    assert lagged_table(frame.assign(a=frame["a"].mask(is_gap, 2)))["evidence"][5] == "present"
