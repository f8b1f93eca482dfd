"""Posteriors of couplings on real and simulated data, each against an exact answer where there is one.

python benchmarks/posterior.py [CASE ...] [--method auto exact ...] [--draws 1000] [--tune 1000]

Every run has two chains and default settings. Times are CPU seconds for both chains together, compiling
included.
"""

import argparse
import logging
import time
import warnings

from common import data_file

# isort: split
import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

ARGUMENTS = argparse.Namespace(draws=1000, tune=None, method=None, seed=1)


def run(model, names, method="auto", **kwargs):
    """The draws of these variables as (chains, draws, numbers), and a line about the run."""
    start = time.process_time()
    idata = pmi.sample(
        ARGUMENTS.draws,
        **({} if ARGUMENTS.tune is None else {"tune": ARGUMENTS.tune}),
        model=model,
        method=method,
        chains=2,
        cores=1,
        random_seed=ARGUMENTS.seed,
        progressbar=False,
        **kwargs,
    )
    seconds = time.process_time() - start
    posterior = idata["posterior"]
    draws = np.concatenate([posterior[name].values.reshape(2, ARGUMENTS.draws, -1) for name in names], axis=2)
    ess = min(az.ess(series) for series in draws.transpose(2, 0, 1))
    stats = idata["sample_stats"]
    inner = {
        name: round(
            float(
                stats[name].values[:, -1].max()
                if name.endswith(("correlation", "curvature", "tamed"))
                else stats[name].mean()
            ),
            2,
        )
        for name in stats.data_vars
        if name.startswith(("exchange", "langevin", "n_steps", "diverging", "x_method"))
    }
    print(
        f"  {method} -> {posterior.attrs['ising_method']}: {seconds:.0f} s, least ESS {ess:.0f}, {inner}",
        flush=True,
    )
    return draws, idata


def compare(draws, mean, sd):
    errors, ratios = np.abs(draws.mean(axis=(0, 1)) - mean) / sd, draws.std(axis=(0, 1)) / sd
    print(f"    means within {errors.max():.2f} sd; sds {ratios.min():.2f} to {ratios.max():.2f} of the reference")


def against_exact(model, names, **kwargs):
    exact, _ = run(model, names, "exact", **kwargs)
    for method in ARGUMENTS.method or ["langevin"]:
        compare(run(model, names, method, **kwargs)[0], exact.mean(axis=(0, 1)), exact.std(axis=(0, 1)))


def read(name, **kwargs):
    if (path := data_file(name)) is None:
        raise FileNotFoundError(name)
    return pd.read_csv(path, **kwargs)


def symptoms():
    table = 2 * read("adhd.csv") - 1
    group = table.pop("group").to_numpy() > 0
    return table, group, pmi.complete(table.columns)


def network(table, scale=1.0, **kwargs):
    graph = pmi.complete(table.columns)
    with pm.Model() as model:
        J = pm.Normal("J", 0, scale, shape=graph.n_edges)
        b = pm.Normal("b", 0, 1, shape=graph.n_nodes)
        pmi.Ising("x", J, b, graph=graph, observed=table, **kwargs)
    return model


def adhd():
    """18 symptoms, Normal(0, 1) priors, against the reference posterior."""
    reference = read("adhd_posterior.csv")
    for method in ARGUMENTS.method or ["auto", "langevin"]:
        draws, _ = run(network(symptoms()[0]), ["b", "J"], method)
        compare(draws, reference["mean"].to_numpy(), reference["sd"].to_numpy())


def endive():
    """One 14 x 179 field, against the transfer-matrix posterior."""
    grid = read("endive.csv").pivot(index="row", columns="col", values="disease")
    with pm.Model() as model:
        pmi.Ising("x", pm.Normal("J"), pm.Normal("b"), graph=pmi.lattice(grid.shape), observed=grid)
    for method in ARGUMENTS.method or ["auto"]:
        compare(run(model, ["b", "J"], method)[0], np.array([-0.379, 0.200]), np.array([0.049, 0.022]))


def coverage(n_nodes):
    rng, graph = np.random.default_rng(n_nodes), pmi.complete(n_nodes)
    scale = 0.7 / np.sqrt(n_nodes)
    truth = pmi.IsingModel(rng.normal(0, scale, graph.n_edges), rng.normal(0, 0.3, n_nodes), graph=graph)
    table = pd.DataFrame(pm.draw(pmi.Ising.dist(truth, size=2000), random_seed=rng))
    draws, _ = run(network(table), ["J", "b"])
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    values = np.append(truth.J, truth.b)
    print(f"    90% intervals cover {np.mean((low < values) & (values < high)):.1%} of {len(values):,} true values")


def nodes50():
    """50 nodes and 2,000 simulated rows, Normal(0, 1) priors."""
    coverage(50)


def nodes100():
    """100 nodes and 2,000 simulated rows, Normal(0, 1) priors."""
    coverage(100)


def ability():
    """16 items with 1,143 missing cells, against the exact route."""
    against_exact(network(2 * read("ability.csv") - 1), ["J", "b"], var_names=["J", "b"])


def shrinkage():
    """ADHD with a Laplace prior of unknown scale, against the exact route."""
    table, _, graph = symptoms()
    with pm.Model() as model:
        J = pm.Laplace("J", 0, pm.HalfNormal("scale", 0.5), shape=graph.n_edges)
        pmi.Ising("x", J, pm.Normal("b", shape=graph.n_nodes), graph=graph, observed=table)
    against_exact(model, ["J", "b", "scale"])


def horseshoe():
    """ADHD with a non-centred horseshoe prior, against the exact route."""
    table, _, graph = symptoms()
    with pm.Model() as model:
        scales = pm.HalfNormal("scale", 0.2) * pm.HalfCauchy("local", 1, shape=graph.n_edges)
        J = pm.Deterministic("J", scales * pm.Normal("z", shape=graph.n_edges))
        pmi.Ising("x", J, pm.Normal("b", shape=graph.n_nodes), graph=graph, observed=table)
    against_exact(model, ["J", "b", "scale"])


def groups():
    """ADHD as two variables, one a group, with differences in every coupling and field; against the exact route."""
    table, group, graph = symptoms()
    with pm.Model() as model:
        J, dJ = pm.Normal("J", 0, 0.5, shape=graph.n_edges), pm.Normal("dJ", 0, 0.1, shape=graph.n_edges)
        b, db = pm.Normal("b", 0, 1, shape=graph.n_nodes), pm.Normal("db", 0, 1, shape=graph.n_nodes)
        pmi.Ising("cases", J + dJ / 2, b + db / 2, graph=graph, observed=table[group])
        pmi.Ising("controls", J - dJ / 2, b - db / 2, graph=graph, observed=table[~group])
    against_exact(model, ["J", "dJ", "b", "db"])


def menteith():
    """A hidden 100 x 100 field with unknown coupling, class means and noise."""
    grey = read("menteith.csv", header=None).to_numpy(float)
    image = (grey - grey.mean()) / grey.std()
    with pm.Model() as model:
        x = pmi.Ising("x", pm.HalfNormal("J", 1), graph=pmi.lattice(image.shape), dtype="int8")
        mu = pm.Normal("mu", [-1, 1], 1)
        pm.Normal("y", mu[(x + 1) // 2], pm.HalfNormal("sigma"), observed=image)
    draws, idata = run(model, ["J", "mu", "sigma"])
    dark = float((idata["posterior"]["x"] < 0).mean())
    print(f"    J, mu, sigma = {draws.mean(axis=(0, 1)).round(3)} ± {draws.std(axis=(0, 1)).round(3)}; {dark:.1%} dark")


def rbm():
    """A 6 x 2 RBM on 400 simulated rows. Its weights are not identified, so the 64 state probabilities are compared."""
    rng = np.random.default_rng(0)
    truth = pmi.RBMModel(rng.normal(0, 1.5, (6, 2)), rng.normal(0, 0.5, 6))
    states = np.arange(64)[:, None] >> np.arange(6) & 1
    with pm.Model() as model:
        blocks = pm.Normal("W", shape=(6, 2)), pm.Normal("a", shape=6), pm.Normal("c", shape=2)
        pmi.RBM("v", *blocks, observed=pm.draw(pmi.RBM.dist(truth, size=400), random_seed=rng))
        pm.Deterministic("p", pm.math.exp(pm.logp(pmi.RBM.dist(*blocks), states)))
    against_exact(model, ["p"])


CASES = {
    case.__name__: case
    for case in (adhd, endive, nodes50, nodes100, ability, shrinkage, horseshoe, groups, menteith, rbm)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--method", nargs="+")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--tune", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.parse_args(namespace=ARGUMENTS)
    if unknown := set(ARGUMENTS.cases) - set(CASES):
        parser.error(f"unknown cases: {sorted(unknown)}")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=pm.exceptions.ImputationWarning)
    for name in ARGUMENTS.cases or CASES:
        print(f"{name}: {CASES[name].__doc__}", flush=True)
        try:
            CASES[name]()
        except FileNotFoundError:
            continue
