"""Edge selection and large networks by the Langevin step, and the score identity on hard cases.

python benchmarks/selection.py [CASE ...] [--draws 1000] [--tune 1000] [--chains 2] [--seed 1] [--raw]

Times are CPU seconds for all chains together. Selection has the default priors of `network_model`. With `--raw`, and
beside a reference, a coupling is 0 or Normal(0, 1) at even odds, and thresholds are Normal(0, 10).
"""

import argparse
import logging
import resource
import time
import warnings

from common import data_file

# isort: split
import arviz as az
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

ARGUMENTS = argparse.Namespace()
RAW_PRIORS = {"inclusion": 0.5, "coupling": pm.Normal.dist(0, 1), "thresholds": pm.Normal.dist(0, 10)}
# Nodes, rows, the share of ones, the sd of the priors, and the loading of every item on a common factor.
HARD_CASES = [
    (22, 30, 0.1, 2, 0),
    (16, 10, 0.3, 4, 0),
    (16, 300, 0.01, 2, 0),
    (16, 60, 0.5, 1, 2),
    (16, 300, 0.3, 1, 0.7),
    (16, 2000, 0.003, 2, 0),
    (16, 5000, 0.03, 2, 1.5),
]


def run(model, seed=None):
    start = time.process_time()
    idata = pmi.sample(
        ARGUMENTS.draws,
        tune=ARGUMENTS.tune,
        model=model,
        method="langevin",
        chains=ARGUMENTS.chains,
        cores=1,
        random_seed=seed or ARGUMENTS.seed,
        progressbar=False,
    )
    seconds = time.process_time() - start
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    names = ("steps", "step_size", "sweeps", "dispersion")
    tuned = {name: idata["sample_stats"][f"langevin_{name}"].values[:, -1].round(3).tolist() for name in names}
    warned = "; WARNED" if "ising_warning" in idata["posterior"].attrs else ""
    print(f"  {seconds:.0f} s, peak {memory:.1f} GB, {tuned}{warned}", flush=True)
    return idata


def read(name):
    if (path := data_file(name)) is None:
        raise FileNotFoundError(name)
    return pd.read_csv(path)


def effective_sizes(idata, name):
    return az.ess(idata["posterior"][name].to_dataset())[name].values


def selecting(table):
    return pmi.network_model(table, priors=RAW_PRIORS if ARGUMENTS.raw else None)


def normal(table, sd=1.0):
    graph = pmi.complete(table.columns)
    with pm.Model() as model:
        J, b = pm.Normal("J", 0, sd, shape=graph.n_edges), pm.Normal("b", 0, max(sd, 2), shape=graph.n_nodes)
        pmi.Ising("x", J, b, graph=graph, encoding="binary", observed=table)
    return model


def select(model):
    idata = run(model)
    edges = pmi.edge_table(idata)
    errors = edges["inclusion_mcse"]
    print(f"    {edges['evidence'].value_counts().to_dict()}; MCSE of inclusion at most {errors.max():.3f}", end="")
    print(f", and {errors.quantile(0.99):.3f} for 99% of edges", flush=True)
    if len(edges) <= 2000:
        print(f"    95% of edges have an ESS of {np.quantile(effective_sizes(idata, 'J'), 0.05):.0f} or more")
    return idata, edges


def against_reference(table, name):
    edges, exact = select(pmi.network_model(table, priors=RAW_PRIORS))[1], read(name)
    errors = edges["inclusion"] - exact["inclusion"]
    shifts = (edges["mean"] - exact["mean"]).abs() / exact["sd"]
    print(f"    inclusion within {errors.abs().max():.3f}, rms {np.sqrt((errors**2).mean()):.3f}", end="; ")
    print(f"means within {shifts.max():.2f} sd")


def adhd():
    """18 symptoms, against selection on the enumerated likelihood."""
    against_reference(read("adhd.csv").drop(columns="group"), "adhd_selection.csv")


def wenchuan7():
    """Seven ordinal items, against selection on the enumerated likelihood."""
    against_reference(read("wenchuan.csv").dropna().iloc[:, :7], "wenchuan7_selection.csv")


def wenchuan():
    """362 x 17 ordinal items, with missing cells."""
    select(selecting(read("wenchuan.csv")))


def defaults():
    """Wenchuan under the default priors of `network_model`, and their reweighting against a new run."""
    table = read("wenchuan.csv")
    idata = select(pmi.network_model(table))[0]
    reweighted = pmi.prior_sensitivity(idata, widths=[2])
    sds = table.std(ddof=0).to_numpy()[pmi.complete(table.shape[1]).edges].prod(axis=1)
    scale = 2 * float(idata["posterior"]["coupling_scale"].mean()) / sds
    wider = {"coupling": lambda name, dims: pm.Normal(name, 0, scale, dims=dims)}
    rerun = select(pmi.network_model(table, priors=wider))[1]
    ratios = (reweighted["bayes_factor"] / rerun["bayes_factor"])[rerun["bayes_factor"] < 100]
    agree = (reweighted["evidence"] == rerun["evidence"]).sum()
    print(f"    at twice the width, {agree} verdicts agree; factors under 100, reweighted over rerun:", end=" ")
    print(ratios.quantile([0, 0.05, 0.5, 0.95, 1]).round(2).to_dict())


def empty_levels():
    """Five items from 0 to 10 and 150 rows, with most answers near the top, under the default priors."""
    rng = np.random.default_rng(0)
    table = np.clip(np.round(8 + 1.6 * (0.8 * rng.normal(size=(150, 1)) + 0.7 * rng.normal(size=(150, 5)))), 0, 10)
    idata = run(pmi.network_model(table, levels=range(11)))
    print(f"    least ESS {effective_sizes(idata, 'J').min():.0f}; diagnose finds {pmi.diagnose(idata).problems}")


def bfi():
    """2,800 x 25 ordinal items, with missing cells."""
    select(selecting(read("bfi.csv")))


def epi():
    """3,570 x 57 binary items, with missing cells."""
    select(selecting(read("epi.csv")))


def spi():
    """4,000 x 135 ordinal items."""
    select(selecting(read("spi.csv")))


def maxent():
    """40,000 x 50 spike patterns, Normal priors."""
    idata = run(normal(read("maxent_example50.csv")))
    print(f"    least ESS {min(effective_sizes(idata, name).min() for name in 'Jb'):.0f}")


def simulated(n_nodes=200, n_rows=3000, share=0.02):
    """This share of the pairs have Normal(0, 1) couplings."""
    rng, graph = np.random.default_rng(n_nodes), pmi.complete(n_nodes)
    J = (rng.random(graph.n_edges) < share) * rng.normal(size=graph.n_edges)
    truth = pmi.IsingModel(J, rng.normal(-0.5, 0.5, graph.n_nodes), graph=graph, encoding="binary")
    return truth, pd.DataFrame(pm.draw(pmi.Ising.dist(truth, size=n_rows), random_seed=rng))


def nodes200():
    """200 nodes and 3,000 simulated rows, Normal priors."""
    truth, table = simulated()
    idata = run(normal(table))
    edges, sizes = pmi.edge_table(idata, level=0.9), effective_sizes(idata, "J")
    covered = (edges["lower"] < truth.J) & (edges["upper"] > truth.J)
    least = min(sizes.min(), effective_sizes(idata, "b").min())
    print(f"    90% intervals cover {covered.mean():.1%}; ESS median {np.median(sizes):.0f}, least {least:.0f}")


def select200():
    """200 nodes and 3,000 simulated rows, with 2% of the pairs joined."""
    print_calibration(*simulated())


def select500():
    """500 nodes and 5,000 simulated rows, with 1% of the pairs joined."""
    print_calibration(*simulated(500, 5000, 0.01))


def print_calibration(truth, table):
    edges = select(selecting(table))[1].assign(true=truth.J != 0)
    print(f"    {(~edges['true'][edges['evidence'] == 'present']).sum()} edges are wrongly called present")
    bins = edges.groupby(pd.cut(edges["inclusion"], [0, 0.01, 0.1, 0.5, 0.9, 1], include_lowest=True), observed=False)
    print(bins.agg(edges=("true", "size"), expected=("inclusion", "sum"), true=("true", "sum")).round(1))


def score():
    """The exact score, summed over the fields and over the couplings, whose posterior mean is 0."""
    for n_nodes, n_rows, share, sd, loading in HARD_CASES:
        rng = np.random.default_rng(1)
        latent = rng.normal(size=(n_rows, n_nodes)) + loading * rng.normal(size=(n_rows, 1))
        table = pd.DataFrame(1 * (latent > np.quantile(latent, 1 - share)))
        print(f" {n_nodes} nodes, {n_rows} rows, {share:.1%} ones, Normal(0, {sd}), loading {loading}")
        for seed in range(ARGUMENTS.seed, ARGUMENTS.seed + ARGUMENTS.seeds):
            print_scores(run(normal(table, sd), seed), table, sd)


def print_scores(idata, table, sd, step=1e-3):
    """The score's variance should be the mean curvature, so the ratio is that of the draws' sd to the right one."""
    graph, ones = pmi.complete(table.shape[1]), table.sum(axis=1).to_numpy()
    J, b = (np.vstack(idata["posterior"][name].values) for name in "Jb")

    def log_z(J, b):
        models = (pmi.IsingModel(*pair, graph=graph, encoding="binary") for pair in zip(J, b, strict=True))
        return len(table) * np.array([float(pmi.log_partition(model)) for model in models])

    middle, ahead, behind = log_z(J, b), log_z(J, b + step), log_z(J, b - step)
    of_fields = ones.sum() - (ahead - behind) / 2 / step - b.sum(axis=1) / max(sd, 2) ** 2
    of_couplings = (ones * (ones - 1) / 2).sum() - (log_z(J + step**2, b) - middle) / step**2 - J.sum(axis=1) / sd**2
    curvature = np.mean(ahead + behind - 2 * middle) / step**2 + graph.n_nodes / max(sd, 2) ** 2
    for name, scores in (("b", of_fields), ("J", of_couplings)):
        error = scores.std() / np.sqrt(az.ess(scores.reshape(ARGUMENTS.chains, -1), method="mean"))
        print(f"    over {name}: {scores.mean():.1f} ± {error:.1f}", end=";")
    print(f" width over b {of_fields.std() / np.sqrt(curvature):.2f} of the right one", flush=True)


SELECTING = (adhd, wenchuan7, wenchuan, defaults, empty_levels, bfi, epi, spi, select200, select500)
CASES = {case.__name__: case for case in (*SELECTING, maxent, nodes200, score)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--tune", type=int, default=1000)
    parser.add_argument("--chains", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds the score case takes")
    parser.add_argument("--raw", action="store_true", help="select under Normal(0, 1) slabs at even odds")
    parser.parse_args(namespace=ARGUMENTS)
    if unknown := set(ARGUMENTS.cases) - set(CASES):
        parser.error(f"unknown cases: {sorted(unknown)}")
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=pm.exceptions.ImputationWarning)
    warnings.filterwarnings("ignore", category=pmi.MixingWarning)
    for name in ARGUMENTS.cases or CASES:
        print(f"{name}: {CASES[name].__doc__}", flush=True)
        try:
            CASES[name]()
        except FileNotFoundError:
            continue
