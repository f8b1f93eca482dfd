"""`network_model`: how it reads a table, and the density that it builds."""

import logging

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pymc_ising as pmi
from tests.categorical import examples
from tests.pymc.conftest import _compile_nothing  # noqa: F401

RNG = np.random.default_rng(0)
LIKERT = pd.DataFrame(RNG.integers(1, 6, (40, 5)), columns=list("abcde"))
YES_NO = pd.DataFrame(RNG.integers(2, size=(40, 4)), columns=list("abcd"))


def scores_of(model):
    return model["x_scores"].get_value()


def with_cell(frame, value, column="b"):
    frame = frame.astype({column: object if isinstance(value, str) else float})
    frame.loc[3, column] = value
    return frame


def test_mixed_items_are_scored_and_logged(caplog):
    often = pd.Categorical(["never", "often", None, "rarely"], ["never", "rarely", "often", "always"], ordered=True)
    columns = {"likert": [1, 2, 4, 5], "one or two": [2, 1, 1, 2], ("a", 1): ["Yes", "no ", "", "Y"], 7: often}
    frame = pd.DataFrame(columns | {"spin": [-1, 1, 1, -1], "bool": [True, False, True, True]})
    with caplog.at_level(logging.INFO, "pymc"):
        model = pmi.network_model(frame)
    expected = [[0, 1, 3, 4], [1, 0, 0, 1], [1, 0, -1, 1], [0, 2, -1, 1], [0, 1, 1, 0], [1, 0, 1, 1]]
    np.testing.assert_array_equal(scores_of(model).T, expected)
    for line in ("1 to 5: likert", "1 or 2: one or two", "never < rarely < often < always: 7", "2 cells are missing"):
        assert line in caplog.text
    assert model.named_vars_to_dims["thresholds"] == ("item", "score")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LIKERT.assign(id=range(40)), {}, "'id' differs in every row"),
        (LIKERT.assign(age=RNG.integers(18, 60, 40)), {}, "'age' has .* too many"),
        (LIKERT.assign(name="Kim"), {}, "'name' holds 'Kim'"),
        (LIKERT.assign(wave=2019), {}, "'wave' holds only 2019"),
        (LIKERT.assign(blank=np.nan), {}, "no answer at all to 'blank'"),
        (with_cell(LIKERT, 2.5), {}, "'b' holds 2.5"),
        (with_cell(LIKERT, np.inf), {}, "'b' holds inf"),
        (with_cell(LIKERT, 99), {}, "'b' holds 99, apart"),
        (with_cell(LIKERT, 7), {}, "'b' holds 7, apart"),
        (with_cell(LIKERT, "?"), {}, r"'b' holds '\?'"),
        (with_cell(LIKERT, -9), {}, "'b' holds -9"),
        (with_cell(YES_NO, -1), {}, "'b' holds -1"),
        (with_cell(YES_NO, 9), {}, "'b' holds 9"),
        (LIKERT.mask(LIKERT == 5, 9), {}, "'a' holds 9"),
        (with_cell(LIKERT, 99), {"levels": range(1, 6)}, "'b' holds 99"),
        (LIKERT[["a", "a", "b"]], {}, "repeated"),
        (pd.DataFrame({"a;b": ["1;2"]}), {}, "separator"),
        (LIKERT[:0], {}, "no rows"),
        (LIKERT, {"groups": "sex"}, "names 'sex'"),
        (LIKERT, {"groups": ["f", "m"]}, "each of the 40 rows"),
        (LIKERT, {"groups": ["f"] * 40}, "from 2 to"),
        (LIKERT, {"groups": ["f", "m", "F ", "m"] * 10}, "case or spaces"),
        (LIKERT, {"groups": ["f"] * 39 + ["m"]}, "only one row: 'm'"),
        (with_cell(YES_NO, np.nan), {"groups": "b"}, "missing in the rows 3"),
        (LIKERT, {"priors": {"difference": pm.Normal.dist()}}, "this model's priors are"),
        (LIKERT, {"priors": {"inclusion": 1.5}}, "between 0 and 1"),
        (LIKERT, {"graph": pmi.complete(list("abcdf"))}, "absent: 'f'"),
    ],
)
def test_what_is_no_item_or_no_group_is_refused_by_name(data, options, message):
    with pytest.raises(ValueError, match=message):
        pmi.network_model(data, **options)


def test_doubtful_columns_are_named_in_a_warning():
    with pytest.warns(UserWarning, match="Only column 'b' holds 6"):
        pmi.network_model(with_cell(LIKERT, 6))
    with pytest.warns(UserWarning, match="same answer to 'b'"):
        assert (scores_of(pmi.network_model(LIKERT.assign(b=3)))[:, 1] == 2).all()


def test_blank_rows_of_a_file_need_no_group():
    frame = LIKERT.assign(group=[0, 1] * 20).reindex(range(42))
    with pytest.warns(UserWarning, match="rows 40, 41 have no group and no answer"):
        model = pmi.network_model(frame, groups="group")
    assert model.coords["group"] == ("0", "1")
    np.testing.assert_array_equal(scores_of(model), LIKERT - 1)


def test_a_level_that_nobody_chose_keeps_its_score():
    gappy = LIKERT.assign(b=LIKERT["b"].replace(4, 3))
    np.testing.assert_array_equal(scores_of(pmi.network_model(gappy)), gappy - 1)
    np.testing.assert_array_equal(scores_of(pmi.network_model(gappy, levels=range(7))), gappy)


def test_the_density_of_three_groups_of_mixed_items_is_the_documented_one():
    frame = pd.DataFrame({"a": LIKERT["a"] % 3 + 1, "b": YES_NO["b"], "c": LIKERT["c"] % 4})
    group = np.arange(40) % 3
    shuffled = pd.Series(np.array(["x", "y", "z"])[group]).sample(frac=1, random_state=0)
    model = pmi.network_model(frame[["c", "b", "a"]], groups=shuffled, graph=pmi.complete(list("abc")))
    assert model.coords["contrast"] == ("y - x", "z - x")
    rng = np.random.default_rng(1)
    point = {"included": np.array([1, 0, 1]), "slab": rng.normal(size=3), "thresholds": rng.normal(size=(3, 3, 3))}
    point |= {"difference_included": np.array([[1, 1, 0], [0, 1, 0]]), "difference_slab": rng.normal(size=(2, 3))}
    point["difference_inclusion_logodds__"] = np.array(0.0)
    J = np.vstack([np.zeros(3), point["difference_included"] * point["difference_slab"]])
    J += point["included"] * point["slab"] - J.mean(axis=0)
    scores = (frame - [1, 0, 0]).to_numpy(float)
    expected = 9 * np.log(0.5) + stats.beta.logpdf(0.5, 1, 9) + stats.norm.logpdf(point["thresholds"], 0, 10).sum()
    expected += stats.norm.logpdf(np.append(point["slab"], point["difference_slab"])).sum()
    for number in range(3):
        plain = pmi.OrdinalModel(J[number], point["thresholds"][number], graph=pmi.complete(3), n_states=[3, 2, 4])
        expected += examples.row_log_likelihoods(plain, scores[group == number]).sum()
    assert model.compile_logp(jacobian=False)(point) == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.2, pm.Beta.dist(2, 5)], ids=["fixed", "Beta"])
def test_the_recorded_prior_probabilities_are_those_of_the_prior_s_draws(rate):
    priors = {"inclusion": 0.3, "difference_inclusion": rate}
    model = pmi.network_model(YES_NO[["a", "b", "c"]], groups=np.arange(40) % 3, priors=priors)
    J, difference = pm.draw([model["J"], model["difference"]], 2000, random_seed=0)
    # Five standard errors.
    np.testing.assert_allclose((J != 0).mean(axis=0), model["J_prior"].get_value(), atol=0.056)
    assert np.mean(~difference.any(axis=(1, 2))) == pytest.approx(model["no_difference_prior"].get_value(), abs=0.05)


def test_priors_can_be_replaced_and_selection_left_out():
    def thresholds(name, dims):
        return pm.Normal(name, pm.Normal("centre"), 2, dims=dims)

    priors = {"coupling": pm.Cauchy.dist(0, 2.5), "thresholds": thresholds}
    model = pmi.network_model(YES_NO, select=False, priors=priors)
    assert [rv.name for rv in model.free_RVs] == ["J", "centre", "thresholds"]
    J = np.linspace(-1, 1, 6)
    np.testing.assert_allclose(pm.logp(model["J"], J).eval(), stats.cauchy.logpdf(J, 0, 2.5), rtol=1e-6)
    with pytest.raises(TypeError, match="continuous scalar distribution"):
        pmi.network_model(YES_NO, priors={"coupling": 2.5})
    independent = pmi.network_model(YES_NO, graph=pmi.Graph(4, []))
    assert [rv.name for rv in independent.free_RVs] == ["thresholds"]
