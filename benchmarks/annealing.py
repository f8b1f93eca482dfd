"""How often annealing's standard error covers the exact log Z: python benchmarks/annealing.py [modes]"""

import sys
import time
import warnings

from common import data_file, print_table

# isort: split
import numpy as np
from scipy.integrate import simpson
from scipy.special import logsumexp

import pymc_ising as pmi

QUIET = {"progressbar": False, "random_seed": 1}


def trained(rows, **options):
    with warnings.catch_warnings(action="ignore"):
        return pmi.fit_younes(rows, **options, **QUIET).model


def cases():
    """A name, a model, options, and the number of seeds. Runs are short on purpose, to make the weights uneven."""
    rng = np.random.default_rng(1)
    grid = pmi.lattice((14, 14))
    critical = pmi.IsingModel(0.44, graph=grid)
    glass = pmi.IsingModel(rng.normal(0, 1.2, grid.n_edges), graph=grid)
    dense = pmi.IsingModel(rng.normal(0, 0.6, 231), rng.normal(0, 0.3, 22), graph=pmi.complete(22))
    for name, model in (("Critical 14×14", critical), ("14×14 glass", glass), ("Dense glass of 22", dense)):
        for steps in (30, 100, 400):
            yield name, model, {"steps": steps}, 100
        yield f"{name}, reverse", model, {"steps": 100, "method": "reverse_ais"}, 100
    if path := data_file("binarized_mnist.npz"):
        rows = np.load(path)["x_trn"][:10_000]
        rbm = trained(rows, n_hidden=12, epochs=15)
        for steps in (300, 2000):
            yield "784×12 RBM", rbm, {"steps": steps}, 40
            yield "784×12 RBM, with `data`", rbm, {"steps": steps, "data": rows[:1000]}, 40


def coverage(name, model, options, n_seeds):
    exact = pmi.log_partition(model).value
    records = []
    for seed in range(2000, 2000 + n_seeds):
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            result = pmi.log_partition(model, **{"method": "ais", **options}, progressbar=False, random_seed=seed)
        records.append((abs(result.value - exact), result.stderr, len(caught)))
    errors, stderrs, warned = np.transpose(records)
    missed = errors > 2 * stderrs
    sizes = [f"{size:.2f}" for size in (np.sqrt(np.mean(errors**2)), np.median(stderrs))]
    shares = [f"{np.mean(flags):.0%}" for flags in (~missed, warned > 0, missed & (warned == 0))]
    return [name, f"{options['steps']:,}", *sizes, *shares]


def ordered_log_z(J, n_states, graph):
    """By integrating the ordered phase's broken edges from J up to where there are none."""
    couplings = J + 2.5 * np.linspace(0, 1, 17) ** 2
    options = {"tune": 100, "chains": 2, "method": "gibbs", "initial": np.zeros(graph.shape), "keep_states": False}
    runs = [
        pmi.simulate(pmi.PottsModel(j, n_states=n_states, graph=graph), 4000, **options, **QUIET) for j in couplings
    ]
    broken = [
        graph.n_edges + run["posterior"]["energy"].values.mean() / j for run, j in zip(runs, couplings, strict=True)
    ]
    return np.log(n_states) + J * graph.n_edges + simpson(broken, x=couplings)


def visited_log_z(model, rows):
    """A floor: the weight of the distinct states that Gibbs chains visit from the rows."""
    run = pmi.simulate(model, 500, tune=0, chains=len(rows), method="gibbs", initial=rows, **QUIET)["posterior"]
    packed = np.packbits(run["x"].values.reshape(-1, rows.shape[1]) > 0, axis=1)
    _, firsts = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)
    return logsumexp(-run["energy"].values.ravel()[firsts])


def mode_cases():
    """A name, a model, its data and a reference value, for models whose main modes one base misses."""
    torus, J = pmi.lattice((32, 32), periodic=True), 1.05 * np.log(1 + np.sqrt(21))
    yield "21-state 32×32 torus", pmi.PottsModel(J, n_states=21, graph=torus), None, ordered_log_z(J, 21, torus)
    if path := data_file("mushrooms.npz"):
        rows = np.load(path)["train"]
        machine = trained(rows)
        yield "Mushrooms, with `data`", machine, rows, visited_log_z(machine, rows)
    if path := data_file("binarized_mnist.npz"):
        rbm = trained(np.load(path)["x_trn"][:10_000], n_hidden=12, epochs=15)
        yield "784×12 RBM", rbm, None, pmi.log_partition(rbm).value


def under_defaults(name, model, data, reference, n_seeds=2):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        results = [
            pmi.log_partition(model, method="ais", data=data, progressbar=False, random_seed=s) for s in range(n_seeds)
        ]
    estimates = ", ".join(f"{result.value:.2f} ± {result.stderr:.2f}" for result in results)
    return [name, f"{reference:.2f}", estimates, f"{(time.process_time() - start) / n_seeds:.0f}"]


if __name__ == "__main__" and sys.argv[1:] == ["modes"]:
    print_table(["Model", "Reference", "Estimates", "CPU seconds"], [under_defaults(*case) for case in mode_cases()])
elif __name__ == "__main__":
    header = ["Model", "`steps`", "RMS error", "Median `stderr`", "Covered", "Warned", "Missed in silence"]
    print_table(header, [coverage(*case) for case in cases()])
