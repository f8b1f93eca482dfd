"""Parameters that rows share are never spread over the rows."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._base import memory
from pymc_ising._compat import inference_data
from pymc_ising._pymc.compiled import plain_function
from pymc_ising._pymc.posterior.linear import Factorisation
from pymc_ising._pymc.terms import start_of, terms_of
from tests import oracle
from tests.pymc.posteriors import QUIET

pytestmark = pytest.mark.filterwarnings("ignore:.*(missing cells|annealing weights|Monte Carlo error)")
GRAPH = pmi.complete(4)
GROUP, SITE = np.arange(12) % 2, np.arange(12) % 3
AGE = np.linspace(-1, 1, 12)[:, None]


def normal(name, *shape):
    return pm.Normal(name, shape=shape)


@pytest.mark.parametrize(
    ("couplings", "batch", "n_rows"),
    [
        (lambda: normal("J", 2, 6)[GROUP], (12,), 2),
        (lambda: normal("J", 5, 6)[-1 - 2 * GROUP, :], (12,), 2),
        (lambda: pm.Deterministic("by_row", normal("J", 2, 6)[pm.Data("group", GROUP)]), (12,), 2),
        (lambda: normal("J", 2)[GROUP, None], (12,), 2),
        (lambda: normal("J", 2, 3, 6)[GROUP, SITE], (12,), 6),
        (lambda: normal("J", 6) + pt.tanh(normal("d", 2, 6)[GROUP]) * normal("s", 3, 1)[SITE], (12,), 6),
        (lambda: pt.where(GROUP[:, None], normal("J", 6), normal("K")), (12,), 2),
        (lambda: np.eye(3)[SITE] @ normal("J", 3, 6), (12,), 3),
        (lambda: normal("J", 2, 6)[GROUP], (5, 12), 2),
        (lambda: normal("J", 2, 6)[GROUP][:, None], (12, 5), 2),
        (lambda: normal("J", 6, 2).T[GROUP], (12,), 2),
        # In these every row is its own, or a row depends on others.
        (lambda: normal("J", 2, 6)[GROUP] * AGE, (12,), 12),
        (lambda: normal("J", 2, 6)[GROUP] + normal("own", 12, 6), (12,), 12),
        (lambda: normal("J", 2, 6)[GROUP].cumsum(axis=0), (12,), 12),
        (lambda: normal("J", 12, 2)[:, GROUP[:6]], (12,), 12),
        (lambda: normal("J", 24, 6)[np.arange(24) % 2 == 0], (12,), 12),
        (lambda: normal("J", 2, 6)[pt.cast(normal("z", 12) > 0, "int64")], (12,), 12),
    ],
)
def test_each_row_gets_its_own_couplings_from_the_distinct_ones(couplings, batch, n_rows):
    with pm.Model() as model:
        pmi.Ising("x", J := couplings(), graph=GRAPH, observed=np.ones((*batch, 4)))
    [term] = terms_of(model)
    rng = np.random.default_rng(0)
    values = [rng.normal(size=value.shape) for value in start_of(model, term.parents).values()]
    expected, *blocks = plain_function(term.parents, [*model.replace_rvs_by_values([J]), *term.blocks])(*values)
    found = term.rows.parameters(*blocks)
    assert len(found.couplings) == n_rows
    np.testing.assert_allclose(
        found.couplings[found.coupling_row], np.broadcast_to(expected, (*batch, 6)).reshape(-1, 6)
    )


def test_steps_and_forward_draws_follow_new_groups(default_backend):
    pair, group = pmi.complete(2), np.arange(40) % 2
    data = np.column_stack([np.ones(40), np.full(40, np.nan)])
    with pm.Model() as model:
        J = pm.Data("J", np.array([[30.0], [-30.0], [30.0]]))[pm.Data("group", group)]
        pmi.Ising("x", J, graph=pair, observed=data)
        step = pmi.IsingGibbs()
        draw = pm.pytensorf.compile([], [model["x"], model["x_unobserved"]])
        for groups in (group, np.arange(40) % 3):
            pm.set_data({"group": groups})
            signs = np.where(groups == 1, -1, 1)
            np.testing.assert_array_equal(step.step(model.initial_point())[0]["x_unobserved"], signs)
            table, cells = draw()
            np.testing.assert_array_equal([table.prod(axis=1), cells], [signs, signs])


def test_forward_draws_by_group_have_each_groups_frequencies():
    models = [oracle.random_ising(GRAPH, seed=seed) for seed in range(2)]
    group = np.arange(6000) % 2
    J, b = (pt.as_tensor(np.array([getattr(model, name) for model in models])) for name in "Jb")
    rows = pm.draw(pmi.Ising.dist(J[group], b[1 - group], graph=GRAPH), random_seed=0)
    for number, (own, other) in enumerate([models, models[::-1]]):
        expected = oracle.probabilities(pmi.IsingModel(own.J, other.b, graph=GRAPH))
        oracle.assert_frequencies(rows[group == number], expected)


@contextmanager
def peak_below(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


def test_no_array_has_rows_times_edges():
    graph, group = pmi.complete(100), np.arange(4000) % 2
    data = np.random.default_rng(0).choice([-1.0, 1.0], (4000, 100))
    data[5, 7] = np.nan
    draws = xr.Dataset({"J": (("chain", "draw", "group", "edge"), np.full((1, 2, 2, graph.n_edges), 1e-4))})
    with pm.Model() as model:
        pmi.Ising("x", normal("J", 2, graph.n_edges)[group], graph=graph, observed=data, sweeps=1)

        def run():
            terms, point = terms_of(model), model.initial_point()
            Factorisation(terms, point).maps()
            pmi.IsingGibbs(method="gibbs").step(point)
            idata = inference_data({"posterior": draws})
            pmi.compute_log_likelihood(idata, max_seconds=0.01, elpd_mcse=1e6, progressbar=False)
            pm.sample_posterior_predictive(idata, progressbar=False)

        # The first run loads the kernels.
        run()
        with peak_below(8 * len(group) * graph.n_edges / 2):
            run()


@pytest.mark.parametrize("likelihood", ["auto", "pseudo"])
def test_couplings_of_each_rows_own_are_refused_before_they_are_made(likelihood, monkeypatch):
    graph, ages = pmi.complete(100), np.linspace(0, 1, 4000)[:, None]
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**8)
    with pm.Model():
        J = ages * normal("slope", graph.n_edges)
        pmi.Ising("x", J, graph=graph, observed=np.ones((4000, 100)), likelihood=likelihood)
        with peak_below(5e7), pytest.raises(ValueError, match=r"4,000 rows.*4,950 couplings"):
            pmi.sample(5, tune=0, **QUIET)
