"""`network_model`: the density that it builds."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, log_softmax

import pymc_ising as pmi
from tests.pymc.conftest import _compile_nothing  # noqa: F401

RNG = np.random.default_rng(0)
LIKERT = pd.DataFrame(RNG.integers(1, 6, (40, 5)), columns=list("abcde"))
YES_NO = pd.DataFrame(RNG.integers(2, size=(40, 4)), columns=list("abcd"))


MIXED = pd.DataFrame({"a": LIKERT["a"] % 3 + 1, "b": YES_NO["b"], "c": LIKERT["c"].clip(upper=4) - 1})
GROUP = np.array(["x", "y", "z"])[np.arange(40) % 3]


def random_point(model, seed=0):
    rng = np.random.default_rng(seed)
    shapes = {name: value.shape for name, value in model.initial_point().items()}
    coins = [value.name for value in model.discrete_value_vars]
    return {
        name: rng.integers(2, size=shape) if name in coins else rng.normal(0, 0.5, shape)
        for name, shape in shapes.items()
    }


def test_the_density_of_three_groups_of_mixed_items_is_the_documented_one():
    shuffled = pd.Series(GROUP).sample(frac=1, random_state=0)
    model = pmi.network_model(MIXED[["c", "b", "a"]], groups=shuffled, graph=pmi.complete(list("abc")))
    assert model.coords["contrast"] == ("y - x", "z - x", "z - y")
    point = random_point(model)
    scores = (MIXED - [1, 0, 0]).to_numpy(float)
    means = pd.DataFrame(scores).groupby(GROUP).transform("mean").to_numpy()
    sds = np.maximum((scores - means).std(axis=0), 0.5)
    rate = expit(point["difference_inclusion_logodds__"])
    expected = stats.beta.logpdf(rate, 1, 9) + 12 * np.log(0.5)
    expected += stats.bernoulli.logpmf(point["difference_included"], 1 - np.sqrt(1 - rate)).sum()
    for name, slab, median in (("coupling", "slab", 0.25), ("difference", "difference_slab", 0.15)):
        scale = np.exp(point[f"{name}_scale_log__"])
        expected += stats.lognorm.logpdf(scale, 0.5, scale=median)
        expected += stats.norm.logpdf(point[slab], 0, scale / (sds[[0, 0, 1]] * sds[[1, 2, 2]])).sum()
    own = np.where(point["included"] & point["dropped"], 0, point["slab"] + point["difference_slab"])
    J = np.where(point["difference_included"], own, point["included"] * point["slab"])
    states = np.array(list(itertools.product(range(3), range(2), range(4))))
    items, levels = np.repeat(range(3), [3, 2, 4]), np.r_[:3, :2, :4]
    for number, centred in enumerate(point["centred_thresholds"]):
        squares = ((levels - means[number, items]) / sds[items]) ** 2
        expected += stats.norm.logpdf(centred, -2 * squares, 5 + squares).sum()
        about = states - means[number]
        exponents = (
            centred[np.add(states, [0, 3, 5])].sum(axis=1) + (about[:, [0, 0, 1]] * about[:, [1, 2, 2]]) @ J[number]
        )
        expected += log_softmax(exponents)[(scores[number::3] @ [8, 4, 1]).astype(int)].sum()
    assert model.compile_logp(jacobian=False)(point) == pytest.approx(expected)


def recoded_point(point, model, other, reversed_items):
    """The same parameters, for a model of the same answers in another coding."""
    tops = MIXED.max() - MIXED.min()

    def source(dim, label):
        """Where an element of the other model stands in this one, and its sign."""
        own = list(model.coords[dim])
        if dim in ("edge", "contrast"):
            joint = " -- " if dim == "edge" else " - "
            ends = label.split(joint)
            sign = (-1) ** (len(reversed_items.intersection(ends)) if dim == "edge" else label not in own)
            return own.index(label if label in own else joint.join(ends[::-1])), sign
        item, _, score = label.partition(": ")
        return own.index(f"{item}: {tops[item] - int(score)}" if item in reversed_items else label), 1

    moved = {}
    for name, values in point.items():
        for axis, dim in enumerate(model.named_vars_to_dims.get(name, ())):
            places, signs = np.array([source(dim, label) for label in other.coords[dim]]).T
            signs = signs if values.dtype.kind == "f" else 1
            values = np.moveaxis(np.moveaxis(values, axis, -1)[..., places] * signs, -1, axis)
        moved[name] = values
    return moved


@pytest.mark.parametrize("select", [True, False])
@pytest.mark.parametrize("n_groups", [1, 2, 3])
def test_reversing_shifting_and_reordering_leave_the_log_density_as_it_is(n_groups, select):
    groups = None if n_groups == 1 else np.array(["x", "y", "z"])[np.arange(40) % n_groups]
    model = pmi.network_model(MIXED, groups=groups, select=select)
    logp = model.compile_logp()
    rng = np.random.default_rng(n_groups)
    for reversed_items in ({"c"}, {"a", "b"}):
        table = MIXED.assign(**{item: MIXED[item].max() - MIXED[item] for item in reversed_items}) + 1
        backwards = None if groups is None else pd.Categorical(groups, np.roll(np.unique(groups), 1))
        other = pmi.network_model(table[rng.permutation(table.columns)], groups=backwards, select=select)
        point = random_point(model, len(reversed_items))
        assert other.compile_logp()(recoded_point(point, model, other, reversed_items)) == pytest.approx(logp(point))


@pytest.mark.parametrize("n_groups", [2, 3])
def test_a_prior_on_differences_keeps_its_raw_units(n_groups):
    priors = {"difference": pm.Normal.dist(0, 3)}
    model = pmi.network_model(LIKERT, groups=np.arange(40) % n_groups, select=False, priors=priors)
    assert pm.draw(model["difference"], 200, random_seed=0).std() == pytest.approx(3, rel=0.08)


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
    assert [rv.name for rv in independent.free_RVs] == ["centred_thresholds"]
