"""Children in which one observation depends on several sites: the method that each gets, and its draws.

A field here is a batch of independent rows with the same data, so that a short run gives many draws.
"""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.sparse
import pytensor.tensor as pt
import pytest
import scipy.sparse
from pymc.step_methods.compound import BlockedStep
from pytensor.tensor.signal import convolve1d, convolve2d
from scipy import stats
from scipy.special import expit, softmax

import pymc_ising as pmi
from tests import oracle, oracle_categorical
from tests.steps.test_sampling import sample

SITE_BY_SITE, FOLDED, COLOURED, _, EXPANDED = range(3, 8)
GRAPH = pmi.lattice(4, periodic=True)
RNG = np.random.default_rng(0)
A = RNG.normal(0, 0.6, (4, 3))
Y = np.array([0.9, -0.4, 0.3, 1.1])
THETAS = np.array([[0.7, 1.2, -0.5, 0.4], [-0.6, 0.8, 0.9, 0.2]])


@pytest.fixture(autouse=True)
def _compile_nothing():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


class Cycle(BlockedStep):
    """Gives a variable these values in turn, or leaves it alone."""

    name = "cycle"

    def __init__(self, vars, values=(), **kwargs):
        self.vars = [pm.modelcontext(None).rvs_to_values[vars[0]]]
        self.values = list(values)
        self.stats_dtypes = [{}]

    def set_rng(self, rng):
        pass

    def step(self, point):
        self.values = self.values[1:] + self.values[:1]
        return ({**point, self.vars[0].name: self.values[0]} if self.values else point), [{}]


def rows_of(data, mean):
    return np.broadcast_to(data, mean.shape.eval())


def normal(mean, sigma=1.0, name="y"):
    pm.Normal(name, mean, sigma, observed=rows_of(Y[: mean.shape.eval()[-1]], mean))


def counts(rate, distribution=pm.Poisson, **parameters):
    distribution("y", mu=rate, **parameters, observed=rows_of([2, 0, 1], rate))


def successes(log_odds):
    pm.Binomial("z", np.array([3, 1, 5]), logit_p=log_odds, observed=rows_of([2, 0, 1], log_odds))


def pairs(x):
    return 0.6 * x[:, 1:] + 0.4 * x[:, :-1]


def with_gaps(x, t):
    pm.Normal("y", x @ A, observed=np.ma.masked_array(rows_of(Y[:3], x @ A), rows_of([0, 1, 0], x @ A)))


def sparse_product(x):
    return pytensor.sparse.structured_dot(pytensor.sparse.as_sparse(scipy.sparse.csr_matrix(A.T)), 1.0 * x.T).T


def potential(terms):
    pm.Potential("y", terms)


CHILDREN = {
    "regression": (FOLDED, lambda x, t: normal(t[0] + (t * x) @ A, t[1] / 3)),
    "random kernel": (FOLDED, lambda x, t: normal(convolve1d(x, t[:2], mode="same"), pt.exp(t))),
    "table and gain": (FOLDED, lambda x, t: normal(4 * t[3] * (t[pt.maximum(x, 0)] @ A) + 0.2, 0.5)),
    "site-wise as well": (FOLDED, lambda x, t: (normal(pairs(x), t[1]), normal(t * x, name="z"))),
    "counts": (COLOURED, lambda x, t: counts(1.0 * pt.exp(t[0] * pairs(x)))),
    "generalised linear": (EXPANDED, lambda x, t: (counts(pt.exp(t[0] * pairs(x))), successes(t[1] + (t * x) @ A))),
    "rate that may be negative": (COLOURED, lambda x, t: counts(t[1] - 0.35 + pairs(x * (x < 2) - (x > 1)))),
    "noise from the field": (COLOURED, lambda x, t: normal(pairs(x), pt.exp(t[0] * x[:, 1:] / 2))),
    "fixed total": (
        COLOURED,
        lambda x, t: potential(pt.switch(pt.eq((x > 0).sum(axis=1), 2), t[0] * x[:, 0], -np.inf)),
    ),
}
# These are checked against PyMC's log-probability, without draws.
OTHERS = {
    "sparse matrix": (FOLDED, lambda x, t: normal(sparse_product(x))),
    "random matrix": (FOLDED, lambda x, t: normal(x @ pt.outer(t, t[:3]))),
    "weights last": (FOLDED, lambda x, t: normal((x[:, None] * A.T) @ t)),
    "two tables": (FOLDED, lambda x, t: normal((x > 0) @ A + pt.exp(t * x)[:, 1:])),
    "two children": (FOLDED, lambda x, t: (normal(pairs(x), t[1]), normal(x @ A, name="z"))),
    "filled edges": (FOLDED, lambda x, t: normal(convolve2d(x, t[None, :3], mode="same", fillvalue=2))),
    "wrapped edges": (FOLDED, lambda x, t: normal(convolve2d(x, A[:1], mode="same", boundary="wrap"))),
    "mirrored edges": (FOLDED, lambda x, t: normal(convolve2d(x, A[:1], mode="same", boundary="symm"))),
    "einsum": (FOLDED, lambda x, t: normal(pt.einsum("ri,ij->rj", x * t, pt.as_tensor(A)))),
    "missing observations": (FOLDED, with_gaps),
    "potential": (FOLDED, lambda x, t: potential(-t[1] * pt.sqr(x @ A - 1).sum() / 2)),
    "precision": (FOLDED, lambda x, t: pm.Normal("y", pairs(x), tau=t[1], observed=rows_of(Y[:3], pairs(x)))),
    "clipped": (COLOURED, lambda x, t: normal(pt.clip(pairs(x), -0.1, 0.5))),
    "product of sites": (COLOURED, lambda x, t: normal(pairs(x) * x[:, 1:])),
    "truncated to integers": (COLOURED, lambda x, t: normal((2 * pairs(x)).astype("int64"))),
    "set into integers": (COLOURED, lambda x, t: normal(pt.zeros((4, 4), "int64")[:, 1:].set(2 * pairs(x)))),
    "added to integers": (COLOURED, lambda x, t: normal(pt.zeros((4, 2), "int64")[:, [0, 1, 1]].inc(2 * pairs(x)))),
    "summed to integers": (COLOURED, lambda x, t: normal((3 * x[..., None] * A).sum(axis=1, dtype="int64"))),
    "potential in integers": (COLOURED, lambda x, t: potential((2 * pairs(x)).sum(axis=1, dtype="int64"))),
    "padded": (FOLDED, lambda x, t: normal(pairs(pt.pad(x, ((0, 0), (1, 0)), mode="edge")))),
    "bools added": (COLOURED, lambda x, t: normal((x[:, 1:] > 0) + (x[:, :-1] > 0))),
    "overflow": (COLOURED, lambda x, t: normal((100 * x[:, 1:].astype("int8") + 99 * x[:, :-1].astype("int8")) / 99)),
    "cube": (COLOURED, lambda x, t: potential(pairs(x) ** 3)),
    "random power": (COLOURED, lambda x, t: potential((pairs(x) + 2) ** (t[0] + 1.3))),
    "heavy tails": (COLOURED, lambda x, t: pm.StudentT("y", 3, mu=x @ A, observed=rows_of(Y[:3], x @ A))),
    "table of sums": (COLOURED, lambda x, t: normal(t[(x > 0)[:, :3].sum(axis=1, keepdims=True)])),
    "softmax": (COLOURED, lambda x, t: normal(pt.special.softmax(pairs(x), axis=1))),
    "link of a square": (COLOURED, lambda x, t: counts(pt.exp(pairs(x) ** 2))),
    "two links": (COLOURED, lambda x, t: counts(pt.exp(pt.exp(pairs(x))))),
    "counts and a Normal": (COLOURED, lambda x, t: (counts(pt.exp(pairs(x))), normal(pairs(x), name="z"))),
    "checks inside": (COLOURED, lambda x, t: counts(pt.exp(pairs(x)), pm.NegativeBinomial, alpha=t[1])),
    "less its mean": (SITE_BY_SITE, lambda x, t: counts(0.1 + pt.exp(pairs(x) - x.mean()))),
    "random shift": (SITE_BY_SITE, lambda x, t: normal(pairs(x)[:, (t[:3] > 0).astype("int64")])),
    "sorted": (SITE_BY_SITE, lambda x, t: normal(pairs(pt.sort(x, axis=1)))),
}


def field(kind):
    """The batch, a row's states, and their prior probabilities."""
    if kind in ("potts", "ordinal"):
        sizes = [3, 3, 3, 3] if kind == "potts" else [3, 2, 3, 3]
        J, fields = oracle_categorical.random_parameters(GRAPH, sizes, 0.3)
        states = oracle_categorical.all_states(sizes)
        fields = fields.reshape(4, 3) - fields[::3, None]
        if kind == "potts":
            x = pmi.Potts("x", J, fields, n_states=3, graph=GRAPH, shape=states.shape)
        else:
            x = pmi.Ordinal("x", J, fields[:, 1:], n_states=sizes, graph=GRAPH, shape=states.shape)
        return x, states, oracle_categorical.probabilities(GRAPH, sizes, kind, J, fields)
    if kind == "rbm":
        truth = oracle.random_rbm(4, 2, scale=1.0)
        prior = oracle.probabilities(truth).reshape(16, 4).sum(axis=1)
        return pmi.RBM("x", truth, shape=(16, 4)), oracle.all_states(4, "binary"), prior
    truth = oracle.random_ising(GRAPH, kind, scale=0.4)
    return pmi.Ising("x", truth, shape=(16, 4)), oracle.all_states(4, kind), oracle.probabilities(truth)


def p_value(draws, states, expected):
    found = (draws.reshape(-1, 1, states.shape[1]) == states).all(axis=-1).sum(axis=0)
    assert found.sum() == draws.size // states.shape[1]
    return oracle.counts_p_value(found, expected)


def log_likelihoods(model, states, theta):
    children = [*model.observed_RVs, *model.potentials]
    logp = model.compile_logp(children)
    return np.array([logp({"x": np.tile(own, (len(states), 1)), "theta": theta}) for own in states]) / len(states)


def cases():
    # Each method meets both codings. The rate can be negative only with spins.
    in_spins = {"regression", "table and gain", "counts", "rate that may be negative"}
    for name in CHILDREN:
        yield name, "spin" if name in in_spins else "binary"
    for kind in ("potts", "ordinal", "rbm"):
        yield from [("table and gain", kind), ("counts", kind), ("generalised linear", kind)]
        yield pytest.param("random kernel", kind, marks=pytest.mark.slow)
    yield pytest.param("rate that may be negative", "ordinal", marks=pytest.mark.slow)


@pytest.mark.parametrize(("name", "kind"), list(cases()))
def test_draws_match_enumeration_as_the_parameters_move(name, kind):
    method, child = CHILDREN[name]
    with pm.Model() as model:
        x, states, prior = field(kind)
        theta = pm.Flat("theta", initval=THETAS[0], shape=4)
        child(x, theta)
        step = {"potts": pmi.PottsGibbs, "ordinal": pmi.OrdinalGibbs, "rbm": pmi.RBMGibbs}.get(kind, pmi.IsingGibbs)
        steps = [Cycle([theta], THETAS), step([x], sweeps=3 if method == COLOURED and "total" not in name else 10)]
        start = np.tile(states[(states > 0).sum(axis=1) == 2][0] if "total" in name else [1] * 4, (len(states), 1))
        result = sample(3200 // len(states), tune=4, step=steps, initvals={"x": start})
    assert (result["sample_stats"]["x_method"] == method).all()
    for theta in THETAS:
        draws = result["posterior"]["x"].values[(result["posterior"]["theta"].values == theta).all(axis=-1)]
        expected = softmax(np.log(prior) + log_likelihoods(model, states, theta))
        assert p_value(draws, states, expected) > oracle.FALSE_ALARM
        assert p_value(draws, states, prior) < oracle.FALSE_ALARM


@pytest.mark.filterwarnings("ignore:Data in y")
@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * ("edges" in name)) for name in OTHERS])
def test_the_structure_found_is_that_of_the_models_own_logp(name):
    method, child = OTHERS[name]
    with pm.Model() as model:
        x = pmi.Ising("x", 0.0, graph=GRAPH, shape=(4, 4))
        child(x, pm.Flat("theta", initval=THETAS[0], shape=4))
        sweeps = pmi.IsingGibbs([x])._coupled_sweeps
    assert getattr(sweeps, "method", SITE_BY_SITE) == method
    if sweeps is None:
        return
    point = {**model.initial_point(), "theta": THETAS[1]}
    sweeps._evaluate.condition_on(point)
    levels = RNG.integers(2, size=(12, 16)).astype(np.uint8)
    logp = model.compile_logp()
    exact = np.array([logp({**point, "x": 2 * own.reshape(4, 4).astype(int) - 1}) for own in levels])
    assert np.ptp(exact) > 0.1
    assert np.ptp(exact - (folded_logp if method == FOLDED else coloured_logp)(sweeps, levels)) < 1e-9


def folded_logp(sweeps, levels):
    children = sweeps._children
    values = children.read(sweeps._evaluate())
    matrix = scipy.sparse.csr_array((values.entries, children.pattern.indices, children.pattern.indptr))
    matrix.resize(children.pattern.shape)
    return -0.5 * (values.offset + values.centre[np.arange(16), levels] @ matrix) ** 2 @ values.precision


def coloured_logp(sweeps, levels):
    """On the way, checks that no site changes an observation that is not listed as its own."""
    start, entry = sweeps._incidence[0]
    for site in range(16):
        changed = sweeps._logp(levels[site % 12]) != sweeps._logp(levels[site % 12] ^ (np.arange(16) == site))
        assert set(np.flatnonzero(changed)) <= set(entry[start[site] : start[site + 1]])
    for colour in sweeps._colours:
        assert np.bincount(np.concatenate([entry[start[site] : start[site + 1]] for site in colour])).max() == 1
    return np.array([sweeps._logp(own).sum() for own in levels])


def test_a_check_that_fails_inside_a_mixture_brings_the_fallback():
    with pm.Model():
        x = field("spin")[0]
        theta = pm.Flat("theta", initval=THETAS[0], shape=4)
        parts = [pm.Poisson.dist(theta[1] - 0.5 + pairs(x)), pm.Poisson.dist(1.0, shape=(16, 3))]
        pm.Mixture("y", [0.5, 0.5], parts, observed=np.tile([2, 0, 1], (16, 1)))
        steps = [Cycle([theta]), pmi.IsingGibbs([x])]
        result = sample(2, tune=0, step=steps, initvals={"x": np.ones((16, 4), int)})
    assert steps[1]._coupled_sweeps.method == COLOURED
    assert (result["sample_stats"]["x_method"] == SITE_BY_SITE).all()


@pytest.mark.filterwarnings("ignore:Data in x")
@pytest.mark.parametrize("method", [FOLDED, COLOURED])
def test_missing_cells_and_couplings_by_row(method):
    models = [oracle.random_ising(GRAPH, "binary", seed=seed) for seed in (1, 2)]
    which = np.arange(40) % 2
    data = np.array([[np.nan, np.nan, 1, np.nan], [0, np.nan, np.nan, np.nan]])
    power = 1 if method == FOLDED else 2
    with pm.Model():
        J, b = np.array([m.J for m in models])[which], np.array([m.b for m in models])[which]
        mean = pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=data[which]) @ A
        normal(mean if method == FOLDED else mean**2)
        result = sample(80, tune=2, ising_gibbs={"sweeps": 4})
    assert (result["sample_stats"]["x_unobserved_method"] == method).all()
    log_factor = stats.norm.logpdf(Y[:3], (oracle.all_states(4, "binary") @ A) ** power).sum(axis=1)
    for number, model in enumerate(models):
        expected = oracle.probabilities(model, clamp=data[number], log_factor=log_factor)
        oracle.assert_frequencies(result["posterior"]["x"].values[:, :, which == number], expected)


@pytest.mark.parametrize("name", ["regression", "counts"])
def test_a_step_sent_to_another_process_gives_the_same_draws(name):
    with pm.Model() as model:
        CHILDREN[name][1](field("spin")[0], pm.Normal("theta", initval=THETAS[0], shape=4))
        step = pmi.IsingGibbs(rng=1)
    point = step.step(model.initial_point())[0]
    copy = cloudpickle.loads(cloudpickle.dumps(step))
    np.testing.assert_array_equal(copy.step(point)[0]["x"], step.step(point)[0]["x"])


def test_new_weights_are_used_by_the_next_sweep():
    with pm.Model() as model:
        weights = pm.Data("weights", np.array([[9.0, 9, 0], [0, 0, 9]]))
        pm.Normal("y", weights @ pmi.Ising("x", 0.0, graph=pmi.lattice(3)), observed=[18, -9])
        step = pmi.IsingGibbs(sweeps=5)
        assert step.step(model.initial_point())[0]["x"].tolist() == [1, 1, -1]
        pm.set_data({"weights": np.array([[0, -9.0, 9], [9, 0, 0]])})
        assert step.step(model.initial_point())[0]["x"].tolist() == [-1, -1, 1]


def regression_posterior(design, data, scores, prior, sigma):
    """Each state's probability, and the mean and mean square of the coefficients, whose prior is Normal(0.3, 0.8)."""
    log_weights, moments = [], []
    for own in scores:
        columns = design * own
        marginal = stats.multivariate_normal(0.3 * columns.sum(axis=1), 0.64 * columns @ columns.T + np.diag(sigma**2))
        log_weights.append(marginal.logpdf(data))
        gain = 0.64 * np.linalg.solve(marginal.cov, columns).T
        mean = 0.3 + gain @ (data - marginal.mean)
        moments.append([mean, mean**2 + 0.64 * (1 - np.diag(gain @ columns))])
    probabilities = softmax(np.log(prior) + log_weights)
    return probabilities, np.einsum("s,smp->mp", probabilities, moments)


@pytest.mark.parametrize("kind", ["binary", "spin", "ordinal"])
def test_slabs_are_drawn_with_their_sites(kind):
    """No other step moves the coefficients. Forty rows make the columns long enough for the vector loops."""
    rng = np.random.default_rng(1)
    design = rng.normal(0, 0.25, (40, 4)) + rng.normal(0, 0.1, (40, 1))
    sigma = rng.uniform(0.7, 1.3, 40)
    data = rng.normal(design @ [1, 0, -0.7, 0], sigma)
    score = (lambda x: (x + 1) / 2) if kind == "spin" else (lambda x: x)
    with pm.Model():
        x, states, prior = field(kind)
        beta = pm.Normal("beta", 0.3, 0.8, shape=states.shape)
        pm.Normal("y", (beta * score(x)) @ design.T, sigma, observed=np.tile(data, (len(states), 1)))
        step = (pmi.OrdinalGibbs if kind == "ordinal" else pmi.IsingGibbs)([x])
        result = sample(6400 // len(states), tune=4, step=[step, Cycle([beta])])["posterior"]
    expected, moments = regression_posterior(design, data, score(states), prior, sigma)
    assert p_value(result["x"].values, states, expected) > oracle.FALSE_ALARM
    for power, moment in enumerate(moments, 1):
        draws = result["beta"].values.reshape(-1, 4) ** power
        assert (np.abs(draws.mean(axis=0) - moment) < 5 * stats.sem(draws)).all()


@pytest.mark.parametrize("kind", ["logistic", "Poisson"])
def test_slabs_of_a_generalised_linear_model(kind):
    """Against quadrature. Few successes leave the likelihood far from its quadratic expansion."""
    rng = np.random.default_rng(2)
    design = rng.normal(size=(40, 2)) + rng.normal(size=(40, 1))
    law = (lambda eta: stats.bernoulli(expit(eta))) if kind == "logistic" else (lambda eta: stats.poisson(np.exp(eta)))
    data = law(design @ [0.6, 0.1] - 2).rvs(random_state=rng)
    truth, states = oracle.random_ising(pmi.complete(2), "binary"), oracle.all_states(2, "binary")
    with pm.Model():
        beta = pm.Normal("beta", 0.3, 0.8, shape=(40, 2))
        eta = (beta * pmi.Ising("x", truth, shape=(40, 2))) @ design.T - 2
        observed = np.tile(data, (40, 1))
        pm.Bernoulli("y", logit_p=eta, observed=observed) if kind == "logistic" else pm.Poisson(
            "y", pt.exp(eta), observed=observed
        )
        result = sample(200, tune=4, step=[pmi.IsingGibbs(sweeps=20), Cycle([beta])])
    assert (result["sample_stats"]["x_method"] == EXPANDED).all()
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4.6, 121)] * 2), axis=-1).reshape(-1, 2)
    likelihoods = np.array([law((grid * own) @ design.T - 2).logpmf(data).sum(axis=1) for own in states])
    weights = softmax(likelihoods + stats.norm.logpdf(grid, 0.3, 0.8).sum(axis=1) + oracle.exponents(truth)[:, None])
    assert p_value(result["posterior"]["x"].values, states, weights.sum(axis=1)) > oracle.FALSE_ALARM
    for power in (1, 2):
        draws = result["posterior"]["beta"].values.reshape(-1, 2) ** power
        assert (np.abs(draws.mean(axis=0) - weights.sum(axis=0) @ grid**power) < 5 * stats.sem(draws)).all()


def test_large_counts_lead_from_a_far_start_to_the_true_field():
    rng = np.random.default_rng(3)
    design, truth = rng.normal(0, 0.3, (200, 30)), rng.integers(2, size=30)
    with pm.Model():
        x = pmi.Ising("x", 0.1, graph=pmi.lattice(30), encoding="binary", initval=1 - truth)
        pm.Poisson("y", pt.exp(5 + design @ x), observed=rng.poisson(np.exp(5 + design @ truth)))
        result = sample(5, tune=200)
    assert (result["posterior"]["x"].values == truth).all()


@pytest.mark.slow
def test_regression_beside_nuts():
    truth = oracle.random_ising(GRAPH, "binary")
    with pm.Model():
        x = pmi.Ising("x", truth)
        pm.Normal("y", A.T @ (pm.Normal("beta", 0.3, 0.8, shape=4) * x), 0.4, observed=Y[:3])
        draws = sample(1000)["posterior"]["x"].values
    states = oracle.all_states(4, "binary")
    expected, _ = regression_posterior(A.T, Y[:3], states, oracle.probabilities(truth), np.full(3, 0.4))
    oracle.assert_frequencies(draws, expected)


NOT_SLABS = {
    "another child": lambda x, beta: (normal(A.T @ (beta * x)), normal(beta, name="z")),
    "a potential": lambda x, beta: (normal(A.T @ (beta * x)), pm.Potential("p", beta.sum())),
    "in the offset": lambda x, beta: normal(A.T @ (beta * x) + beta[0]),
    "in the noise": lambda x, beta: normal(A.T @ (beta * x), pt.exp(beta[0])),
    "shared": lambda x, beta: normal(A.T @ (beta[[0, 0, 1, 2]] * x)),
    "not linear": lambda x, beta: normal(A.T @ (pt.exp(beta) * x)),
    "mixed": lambda x, beta: normal(A.T @ (beta.cumsum() * x)),
    "prior from the field": lambda x, beta: normal(A.T @ (pm.Normal("gamma", x) * x)),
    "not Normal": lambda x, beta: normal(A.T @ (pm.Laplace("gamma", 0, 1, shape=4) * x)),
}


@pytest.mark.parametrize("name", NOT_SLABS)
def test_what_only_looks_like_a_slab_is_left_alone(name):
    with pm.Model() as model:
        NOT_SLABS[name](pmi.Ising("x", 0.2, graph=GRAPH), pm.Normal("beta", shape=4))
        before = model.initial_point()
        after, [reported] = pmi.IsingGibbs().step(before)
    assert reported["x_method"] == FOLDED
    assert all(after[name] is before[name] for name in before if name != "x")
