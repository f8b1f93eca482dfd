"""The correction for the error in people's usual levels: its weights, and that all users of a result apply it."""

import numpy as np
import pandas as pd
import pytest

import pymc_ising as pmi
from pymc_ising._studies.levels import row_network
from pymc_ising._studies.regressors import Study, learn_description, regressors_of
from tests.network import studies
from tests.network.test_handling import SHORT
from tests.network.test_regressors import evaluate
from tests.pymc.conftest import _compile_nothing  # noqa: F401
from tests.pymc.posteriors import LIMIT

ITEMS = ["a", "b", "c"]
PAIRS = np.triu_indices(3, 1)
QUIET = {"progressbar": False, "random_seed": 0}
PRECISION = np.array([[1, -0.5, 0], [-0.5, 1, 0.4], [0, 0.4, 1]])
LAGGED = (0.2 * np.eye(3) + np.diag([0.2, 0], 1)) @ PRECISION
EFFECTS = np.array([[0.5, 0, 0], [0, 0, -0.5]])


def normal_study(shape, level_sd, rng):
    """For (people, days, beeps). One covariate is stable, and levels join the two items that have no edge."""
    covariance = np.linalg.inv(PRECISION)
    levels = level_sd * rng.multivariate_normal(np.zeros(3), [[1, 0, 0.7], [0, 1, 0], [0.7, 0, 1]], (shape[0], 1))
    stable, rows = rng.normal(size=(shape[0], 1)).repeat(shape[1], axis=1), [np.zeros((*shape[:2], 5))]
    for _ in range(shape[2] + 6):
        covariates = np.stack([stable, rng.normal(size=shape[:2])], axis=-1)
        means = levels + (rows[-1][..., :3] @ LAGGED + covariates @ EFFECTS) @ covariance
        rows.append(np.dstack([means + rng.multivariate_normal(np.zeros(3), covariance, shape[:2]), covariates]))
    table = pd.DataFrame(np.stack(rows[-shape[2] :], axis=2).reshape(-1, 5), columns=[*ITEMS, "stable", "varying"])
    keys = [pd.Series(own.ravel(), name=name) for name, own in zip("idt", np.indices(shape), strict=True)]
    return Study(table[ITEMS], table[["stable", "varying"]], keys)


@pytest.mark.parametrize(
    ("shape", "level_sd"), [((10_000, 1, 3), 1), ((5_000, 1, 5), 1), ((2_000, 3, 4), 1), ((10_000, 1, 3), 0)]
)
def test_the_true_networks_give_the_least_squares_fit_of_normal_rows(shape, level_sd):
    study = normal_study(shape, level_sd, np.random.default_rng(0))
    description = learn_description(study, None, None, "i")
    _, rows, matrix = regressors_of(study, description)
    design, scores = np.column_stack([matrix, np.ones(len(rows))]), study.scores.to_numpy()[rows]
    inverse = np.linalg.inv(design.T @ design)
    coefficients = inverse @ design.T @ scores
    precision = np.linalg.inv(np.cov((scores - design @ coefficients).T))
    slopes = (coefficients @ precision)[:-1]
    true = {"effects": EFFECTS, "lagged": LAGGED, "level_effects": slopes[5:]}
    network = row_network(pmi.complete(3), -PRECISION[PAIRS], true, description)
    # The precisions are at most 1, which bounds the standard errors.
    errors = np.sqrt(2 / len(rows)), np.sqrt(np.diag(inverse)[:-1, None] + slopes**2 * 2 / len(rows))
    assert np.abs((network.couplings + precision[PAIRS]) / errors[0]).max() < LIMIT
    # The effects of a stable covariate compare people, and are known to be off where levels are correlated.
    assert np.abs((np.vstack(network.slopes) - slopes) / errors[1])[1:].max() < LIMIT
    # Without the correction, the couplings are wrong if people differ.
    assert (np.abs(precision - PRECISION)[PAIRS].max() > LIMIT * errors[0]) == bool(level_sd)


def panel(n_people, n_waves, J, lagged, rng):
    fields = rng.multivariate_normal(np.zeros(3), [[1, -0.5, 0.6], [-0.5, 1, 0], [0.6, 0, 1]], n_people)
    return studies.draw_waves(studies.bell_thresholds(5, J, lagged, 0.8), J, lagged, fields, n_waves, rng, 15)


@pytest.mark.filterwarnings("ignore::pymc_ising.MixingWarning")
@pytest.mark.parametrize("edges", [[[2, 1], [0, 1]], pytest.param([], marks=pytest.mark.slow)])
def test_a_saved_result_predicts_by_the_density_that_was_sampled(edges, tmp_path):
    rng = np.random.default_rng(0)
    frame = panel(30, 3, np.zeros((3, 3)), np.zeros((3, 3)), rng).assign(age=rng.normal(size=90))
    graph = pmi.Graph(3, edges, labels=ITEMS)
    model = pmi.network_model(frame, id="id", time="wave", covariates="age", groups=frame["id"] % 2, graph=graph)
    pmi.save(pmi.sample(2, model=model, **SHORT | {"chains": 1}), tmp_path / "levels.nc")
    idata = pmi.load(tmp_path / "levels.nc")
    if edges:
        assert len(pmi.edge_table(idata, "shared")) == 2
    draws = {name: own.values[0, 0] for name, own in idata["posterior"].items()}
    point = {value.name: draws[rv.name] for rv, value in model.rvs_to_values.items() if rv in model.free_RVs}
    point = {name: np.log(own) if name.endswith("_log__") else own for name, own in point.items()}
    np.testing.assert_allclose(evaluate(model, ["level_effects"], point)[0], draws["level_effects"])
    [sampled] = model.compile_logp([model["x"]], sum=False)(point)
    [found] = pmi.compute_log_likelihood(idata, model, extend_inferencedata=False, **QUIET).values()
    np.testing.assert_allclose(found.values[0, 0], sampled)
    # A row's probability is the product of each item's given those before it.
    product = np.ones(30)
    for count, item in enumerate(ITEMS):
        hidden = frame.assign(**{later: frame[later].where(frame["wave"] < 2) for later in ITEMS[count + 1 :]})
        chances = pmi.predict(idata, hidden, groups=frame["id"] % 2, probabilities=True, draws=1, **QUIET)[item]
        product *= [chances.loc[row, frame.loc[row, item]] for row in range(60, 90)]
    np.testing.assert_allclose(np.log(product), sampled[30:])


@pytest.mark.slow
def test_three_waves_of_people_who_differ_give_the_networks_within_a_person():
    J = studies.as_tables([0.7, 0, -0.5], np.zeros(3), [2, 2, 2])[1]
    lagged = np.diag([0.3, 0, 0.2]) + np.diag([0.3, 0], 1)
    model = pmi.network_model(panel(3000, 3, J, lagged, np.random.default_rng(0)), id="id", time="wave", select=False)
    idata = pmi.sample(300, tune=200, chains=1, model=model, method="langevin", **QUIET)
    for name, truth in (("J", J[PAIRS]), ("lagged", lagged)):
        draws = idata["posterior"][name].values[0]
        assert np.abs((draws.mean(axis=0) - truth) / draws.std(axis=0)).max() < LIMIT
