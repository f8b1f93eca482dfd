"""How often annealing's standard error covers the exact log Z: python benchmarks/annealing.py"""

import warnings

from common import data_file, print_table

# isort: split
import numpy as np

import pymc_ising as pmi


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
        with warnings.catch_warnings(action="ignore"):
            rbm = pmi.fit_younes(rows, n_hidden=12, epochs=15, progressbar=False, random_seed=1).model
        for steps in (300, 2000):
            yield "784×12 RBM", rbm, {"steps": steps}, 40
            yield "784×12 RBM, with `data`", rbm, {"steps": steps, "data": rows[:1000]}, 40


def coverage(name, model, options, n_seeds):
    exact = pmi.log_partition(model).value
    records = []
    for seed in range(1000, 1000 + n_seeds):
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            result = pmi.log_partition(model, **{"method": "ais", **options}, progressbar=False, random_seed=seed)
        records.append((abs(result.value - exact), result.stderr, len(caught)))
    errors, stderrs, warned = np.transpose(records)
    missed = errors > 2 * stderrs
    sizes = [f"{size:.2f}" for size in (np.sqrt(np.mean(errors**2)), np.median(stderrs))]
    shares = [f"{np.mean(flags):.0%}" for flags in (~missed, warned > 0, missed & (warned == 0))]
    return [name, f"{options['steps']:,}", *sizes, *shares]


if __name__ == "__main__":
    header = ["Model", "`steps`", "RMS error", "Median `stderr`", "Covered", "Warned", "Missed in silence"]
    print_table(header, [coverage(*case) for case in cases()])
