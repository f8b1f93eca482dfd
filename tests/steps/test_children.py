"""Which children are found to be separable, and that their log-odds are then those of the model's own logp."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest

import pymc_ising as pmi

RNG = np.random.default_rng(0)
Y, WEIGHTS = RNG.normal(size=(2, 2, 3))
ORDER, REPEATS = RNG.permutation(6), np.array([0, 0, 5, 2, 2, 2])
PLAIN = {"mode": "FAST_COMPILE"}


def classes(x):
    return (x + 1) // 2


def normal(mean, observed=Y, sigma=1.0):
    pm.Normal("y", mean, sigma, observed=observed)


def table(*shape):
    return pm.Normal("mu", RNG.normal(size=shape), 1.0)


def bounded_by(x):
    pm.Normal("y", pm.Uniform("u", x - 3.0, 2.0 * x + 4), observed=Y)


def with_dims(x):
    pm.modelcontext(None).add_coords({"row": range(2), "column": range(3)})
    x, y = (pmd.as_xtensor(values, dims=("row", "column")) for values in (x, Y))
    pmd.Normal("y", x, 1.0, observed=y)


SEPARABLE = {
    "elementwise": lambda x: normal(0.7 * x),
    "table": lambda x: normal(table(2)[classes(x)], sigma=pm.HalfNormal("s", [1, 2])[classes(x)]),
    "deterministic": lambda x: normal(pm.Deterministic("d", pt.switch(x > 0, table(2, 3), 0.0))),
    "colours": lambda x: normal(table(2, 4)[classes(x)], RNG.normal(size=(2, 3, 4))),
    "table on its last axis": lambda x: normal(table(4, 2)[:, classes(x)], RNG.normal(size=(4, 2, 3))),
    "table by site": lambda x: normal(table(6, 2)[np.arange(6), classes(x).ravel()], Y.ravel()),
    "repeated measures": lambda x: normal(x, RNG.normal(size=(5, 2, 3))),
    "permutation": lambda x: normal(x.ravel()[ORDER], Y.ravel()),
    "some sites twice": lambda x: normal(x.ravel()[REPEATS], Y.ravel()),
    "transpose and slice": lambda x: normal(x.T[::-1][1:], Y.T[1:]),
    "roll": lambda x: normal(pt.roll(x, 1, axis=1)),
    "bernoulli": lambda x: pm.Bernoulli("y", pt.as_tensor([0.2, 0.9])[classes(x)], observed=Y > 0),
    "categorical": lambda x: pm.Categorical("y", pm.Dirichlet("p", [[1, 2, 3], [5, 1, 1]])[classes(x)], observed=Y > 0),
    "multivariate": lambda x: pm.MvNormal(
        "y", table(2, 2)[classes(x)], [[1, 0.5], [0.5, 1]], observed=RNG.normal(size=(2, 3, 2))
    ),
    "linear potential": lambda x: pm.Potential("p", 2 - 0.3 * (x * WEIGHTS).sum() + x.sum() / 5),
    "dot potential": lambda x: pm.Potential("p", x.ravel() @ WEIGHTS.ravel()),
    "named total": lambda x: pm.Potential("p", 2 * pm.Deterministic("d", x.sum())),
    "named dimensions": with_dims,
    "free child": lambda x: pm.Normal("z", x, initval=Y),
    "missing observations": lambda x: normal(x, np.where(Y > 0, Y, np.nan)),
    "transform that moves": bounded_by,
}
COUPLED = {
    "blur": lambda x: normal(x + pt.roll(x, 1, axis=1)),
    "sum": lambda x: normal(x.sum(), 1.0),
    "row sums": lambda x: normal(x.sum(axis=1), Y[:, 0]),
    "times its transpose": lambda x: pm.Potential("p", (x[:, :2] * x[:, :2].T).sum()),
    "product with a permutation": lambda x: normal(x.ravel() * x.ravel()[ORDER], Y.ravel()),
    "matrix": lambda x: normal(x @ WEIGHTS.T, Y[:, :2]),
    "squared sum": lambda x: pm.Potential("p", x.sum() * x.sum()),
    "cumulative": lambda x: normal(x.cumsum(axis=1)),
    "mask": lambda x: pm.Potential("p", pt.as_tensor(Y)[x > 0].mean()),
    "maximum": lambda x: pm.Potential("p", (x * Y).max()),
    "one site picks another": lambda x: normal(x[classes(x[0, 0])], Y[0]),
    "random index": lambda x: normal(x[pm.Bernoulli("k", 0.5)], Y[0]),
    "random length": lambda x: pm.Potential("p", x[0, pt.as_tensor(Y[0])[: pm.Bernoulli("k", 0.5)].shape[0]] * 1.0),
    "shared scale": lambda x: normal(x, sigma=pt.exp(x[0, 0])),
}


def build(child):
    with pm.Model() as model:
        x = pmi.Ising("x", 0.0, graph=pmi.lattice((2, 3)))
        child(x)
        return model, pmi.IsingGibbs([x], compile_kwargs=PLAIN)._conditional


@pytest.mark.filterwarnings("ignore:Data in y")
@pytest.mark.parametrize("name", SEPARABLE)
def test_separable_children_give_the_models_own_log_odds(name):
    model, conditional = build(SEPARABLE[name])
    assert not conditional.children.coupled
    logp, point = model.compile_logp(**PLAIN), model.initial_point()
    target = conditional.target(point)
    assert target.remainder is None
    states = RNG.choice([-1, 1], (12, 2, 3))
    left_over = [logp({**point, "x": x}) - target.extra.ravel() @ x.ravel() for x in states]
    assert np.ptp(left_over) < 1e-9
    assert np.abs(target.extra).max() > 0.01


@pytest.mark.parametrize("name", COUPLED)
def test_coupled_children_are_not_taken_for_separable(name):
    assert build(COUPLED[name])[1].children.coupled


def test_an_invalid_parameter_inside_a_mixture_is_not_overlooked():
    def child(x):
        parts = [pm.Poisson.dist(pt.exp(x)), pm.Bernoulli.dist(pm.Normal("w", 1.5), shape=(2, 3))]
        pm.Mixture("y", [0.5, 0.5], parts, observed=np.ones((2, 3), int))

    model, conditional = build(child)
    assert conditional.target(model.initial_point()).remainder is not None
    assert conditional.target({**model.initial_point(), "w": np.array(0.5)}).remainder is None


def test_a_child_with_no_observations():
    model, conditional = build(lambda x: normal(table(2)[classes(x.ravel()[np.array([], int)])], np.array([])))
    assert not conditional.target(model.initial_point()).extra.any()
