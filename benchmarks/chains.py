"""Chains in PyMC models, on one thread: python benchmarks/chains.py [extras] [hmmlearn] [scaling] [cav]"""

import logging
import sys
import time
import tracemalloc

from common import best_seconds, data_file, print_table

# isort: split
import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

CAV_CHANGES = {1: [2, 4], 2: [1, 3, 4], 3: [2, 4]}


def sticky(n_states):
    return 0.8 * np.eye(n_states) + 0.2 / n_states


def simulate(shape, n_states):
    emission = pm.Normal.dist(2.0 * np.arange(n_states))
    chain = pmi.HiddenMarkov.dist(sticky(n_states), initial="stationary", emission=emission, shape=shape)
    return pm.draw(chain, random_seed=0, mode="FAST_COMPILE")


def priors(n_states):
    """They start at the true values."""
    initial = pm.Dirichlet("initial", np.ones(n_states))
    transition = pm.Dirichlet("P", 10 * sticky(n_states))
    return initial, transition, pm.Normal("mean", 2.0 * np.arange(n_states)), pm.HalfNormal("sigma", shape=n_states)


def ours(data, n_states):
    with pm.Model() as model:
        initial, transition, mean, sigma = priors(n_states)
        pmi.HiddenMarkov("y", transition, initial=initial, emission=pm.Normal.dist(mean, sigma), observed=data)
    return model


def by_marginalize(data, n_states):
    from pymc_extras import marginalize
    from pymc_extras.distributions import DiscreteMarkovChain

    with pm.Model() as model:
        initial, transition, mean, sigma = priors(n_states)
        states = DiscreteMarkovChain("x", P=transition, init_dist=pm.Categorical.dist(initial), shape=data.shape)
        pm.Normal("y", mean[states], sigma[states], observed=data)
    return marginalize(model, ["x"])


def value_and_gradient(model):
    """The call that NUTS makes, at the model's starting point."""
    point = model.initial_point()
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    flat = np.concatenate([point[value.name].ravel() for value in model.continuous_value_vars])
    return lambda: function(flat)


def milliseconds(work):
    return 1e3 * best_seconds(work, 20, time.process_time)


def extras():
    data = simulate(10_000, 3)
    own, peer = (value_and_gradient(build(data, 3)) for build in (ours, by_marginalize))
    np.testing.assert_allclose(own()[0], peer()[0])
    own, peer = milliseconds(own), milliseconds(peer)
    print_table(
        ["1 × 10,000 × 3: ms", "pymc-extras", "Speed-up"], [[f"{own:.2f}", f"{peer:.1f}", f"{peer / own:.0f}×"]]
    )


def hmmlearn():
    from hmmlearn.hmm import GaussianHMM

    data = simulate((5000, 20), 4)
    model = ours(data, 4)
    own, rows = milliseconds(value_and_gradient(model)), []
    for implementation in ("log", "scaling"):
        peer = GaussianHMM(4, implementation=implementation)
        peer.startprob_, peer.transmat_ = np.full(4, 0.25), sticky(4)
        peer.means_, peer.covars_ = 2.0 * np.arange(4)[:, None], np.ones((4, 1))
        score = lambda peer=peer: peer.score_samples(data.reshape(-1, 1), [20] * 5000)  # noqa: E731
        np.testing.assert_allclose(
            model.compile_fn(model.observedlogp, mode="FAST_COMPILE")(model.initial_point()), score()[0]
        )
        theirs = 1e3 * best_seconds(score, 3, time.process_time)
        rows.append([implementation, f"{own:.1f}", f"{theirs:.0f}", f"{theirs / own:.0f}×"])
    print_table(["5,000 × 20 × 4", "ms", "hmmlearn", "Speed-up"], rows)


def scaling():
    rows = []
    for shape, n_states in [((1, 10**4), 3), ((1, 10**5), 3), ((1, 10**6), 3), ((5000, 20), 4), ((50_000, 20), 4)]:
        rows.append(_costs(f"{shape[0]:,} × {shape[1]:,} × {n_states}", ours(simulate(shape, n_states), n_states)))
    if path := data_file("cav.csv"):
        visits, rng = pd.read_csv(path), np.random.default_rng(0)
        for copies in (1, 10):
            # Each copy has its own intervals, or they would be computed once.
            parts = [visits.assign(copy=n, years=visits["years"] * rng.uniform(0.9, 1.1)) for n in range(copies)]
            rows.append(_costs(f"cav × {copies}", _cav_model(pd.concat(parts), ["copy", "patient"])))
    print_table(["Sequences × steps × states", "ms", "Peak MB"], rows)


def _costs(name, model):
    work = value_and_gradient(model)
    seconds = milliseconds(work)
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [name, f"{seconds:.2f}", f"{peak / 1e6:.1f}"]


def _cav_model(visits, id="patient"):
    return pmi.multistate_model(visits, id=id, time="years", state="state", allowed=CAV_CHANGES, exact=[4])


def cav():
    """From the table to the result, with PyMC's own NUTS, which a plain install has."""
    if not (path := data_file("cav.csv")):
        return
    rows = []
    for name, lengths in [("Defaults", {}), ("`tune=300`", {"tune": 300})]:
        start = time.process_time()
        model = _cav_model(pd.read_csv(path))
        idata = pm.sample(
            model=model, chains=2, cores=1, nuts_sampler="pymc", progressbar=False, random_seed=0, **lengths
        )
        seconds = time.process_time() - start
        rows.append([name, f"{seconds:.0f}", f"{float(az.ess(idata, var_names='log_rates')['log_rates'].min()):.0f}"])
    print_table(["Two chains", "CPU s", "Least ESS"], rows)


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.WARNING)
    for section in sys.argv[1:] or ["extras", "hmmlearn", "scaling", "cav"]:
        globals()[section]()
