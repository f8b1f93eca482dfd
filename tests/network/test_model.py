"""`network_model`: the density that it builds."""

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
