"""How often verdicts on edges are wrong, under the default priors and under those of version 0.1.

python benchmarks/verdicts.py [DATA ...] [--replicates 2] [--draws 500]

The true networks are posterior draws from a fit to real data, so they have many weak edges beside the strong ones. Two
groups split the rows in half, and differ as the real groups do. A verdict of "present" is wrong if the true coupling or
difference is zero. One of "absent" is wrong if its true standardised weight is above 0.05.
"""

import argparse
import itertools
import logging
import sys
import warnings

from common import data_file, print_table

# isort: split
import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

NOTABLE_WEIGHT = 0.05
QUIET = {"chains": 1, "cores": 1, "progressbar": False, "compute_convergence_checks": False}


def real_data(name):
    """Complete rows, and two groups. Wenchuan has none, so its rows alternate."""
    table = pd.read_csv(data_file(f"{name}.csv"))
    if name == "bfi":
        table["group"] = pd.read_csv(data_file("bfi_people.csv"))["gender"]
    elif name == "wenchuan":
        table["group"] = np.arange(len(table)) % 2
    return table.rename(columns={"language": "group"}).dropna()


def true_networks(table, n_groups, count):
    """For each replicate, one model for each group."""
    model = pmi.network_model(table, groups="group") if n_groups > 1 else pmi.network_model(table.drop(columns="group"))
    posterior = pmi.sample(100, tune=200, model=model, random_seed=0, **QUIET)["posterior"]
    graph = pmi.complete(posterior["item"].values.tolist())
    for draw in range(99, 99 - 10 * count, -10):
        J = posterior["J"].values[0, draw].reshape(n_groups, -1)
        thresholds = posterior["thresholds"].values[0, draw].reshape(n_groups, graph.n_nodes, -1)
        yield [pmi.OrdinalModel(*own, graph=graph) for own in zip(J, thresholds, strict=True)]


def old_model(table, group, n_levels):
    """The model of version 0.1, and the prior probabilities that its Bayes factors were relative to."""
    graph = pmi.complete(table.columns)
    n_groups = group.max() + 1
    with pm.Model(coords={"edge": graph.edge_labels, "group": range(n_groups)}) as model:
        J = pm.Bernoulli("included", 0.5, dims="edge") * pm.Normal("slab", dims="edge")
        sd = np.maximum(10, 2.5 * np.arange(1, n_levels))
        thresholds = pm.Normal("thresholds", 0, sd, shape=(n_groups, graph.n_nodes, n_levels - 1))[group]
        if n_groups == 1:
            J = pm.Deterministic("J", J, dims="edge")
        else:
            differs = pm.Bernoulli("differs", pm.Beta("rate", 1, 9), dims="edge")
            difference = pm.Deterministic("difference", differs * pm.Normal("size", dims="edge"), dims="edge")
            J = pm.Deterministic("J", J + np.array([[-0.5], [0.5]]) * difference, dims=("group", "edge"))[group]
        if n_levels == 2:
            pmi.Ising("x", J, thresholds[..., 0], graph=graph, encoding="binary", observed=table)
        else:
            pmi.Ordinal("x", J, thresholds, graph=graph, levels=range(n_levels), observed=table)
    return model, {"J": 0.5 if n_groups == 1 else 0.55, "difference": 0.1}


def judge(truth, n_rows, draws, seed):
    """For each set of priors and each kind of verdict, how many were given and how many were wrong."""
    graph, n_levels = truth[0].graph, truth[0].thresholds.shape[-1] + 1
    rng = np.random.default_rng(seed)
    group = np.arange(len(truth)).repeat(n_rows // len(truth))
    rows = [pm.draw(pmi.Ordinal.dist(own, size=n_rows // len(truth)), random_seed=rng) for own in truth]
    table = pd.DataFrame(np.vstack(rows), columns=graph.labels)
    units = np.sqrt(np.var(rows, axis=1).mean(axis=0))[graph.edges].prod(axis=1)
    weights = {"J": np.concatenate([own.J * units for own in truth])}
    if len(truth) > 1:
        weights["difference"] = (truth[1].J - truth[0].J) * units
    new = pmi.network_model(table, groups=group if len(truth) > 1 else None, levels=range(n_levels))
    for priors, (model, given) in {"old": old_model(table, group, n_levels), "new": (new, {})}.items():
        idata = pmi.sample(draws, tune=300, model=model, random_seed=seed, **QUIET)
        for name, true in weights.items():
            evidence = pmi.edge_table(idata, name, prior_inclusion=given.get(name))["evidence"].to_numpy()
            present, absent = evidence == "present", evidence == "absent"
            yield {
                "verdict on": "differences" if name == "difference" else f"edges, {len(truth)} group(s)",
                "priors": priors,
                "present": present.sum(),
                "false": (present & (true == 0)).sum(),
                "absent": absent.sum(),
                "hidden": (absent & (np.abs(true) > NOTABLE_WEIGHT)).sum(),
                "warned": int("ising_warning" in idata["posterior"].attrs),
            }


def report(counts, keys):
    def share(wrong, given):
        return f"{wrong} of {given} ({wrong / given:.1%})" if given else "none given"

    rows = []
    for key, own in counts.groupby(keys):
        totals = own.groupby("priors").sum(numeric_only=True)
        kinds = itertools.product([("false", "present"), ("hidden", "absent")], ["old", "new"])
        rows.append([*key, *(share(*totals.loc[priors, list(kind)]) for kind, priors in kinds)])
    print_table([*keys, "False present, old", "new", "Wrongly absent, old", "new"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="*", default=["boredom", "wenchuan", "adhd", "bfi"])
    parser.add_argument("--replicates", type=int, default=2, choices=range(1, 11))
    parser.add_argument("--draws", type=int, default=500)
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    found = []
    for name, n_groups in itertools.product([name for name in arguments.data if data_file(f"{name}.csv")], (1, 2)):
        networks = enumerate(true_networks(real_data(name), n_groups, arguments.replicates))
        for (seed, truth), n_rows in itertools.product(networks, (200, 2000)):
            for counts in judge(truth, n_rows, arguments.draws, seed):
                found.append({"data": name, "rows": n_rows, **counts})
                print(*found[-1].values(), sep=";", file=sys.stderr, flush=True)
    report(pd.DataFrame(found), ["data", "verdict on", "rows"])
    report(pd.DataFrame(found), ["verdict on", "rows"])
    print(pd.DataFrame(found).query("`verdict on` != 'differences'").groupby("priors")["warned"].agg(["sum", "size"]))
