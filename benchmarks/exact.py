"""The time of one exact log Z with its gradient, beside the estimate that `sample` plans with.

python benchmarks/exact.py
"""

import time
from functools import partial

from common import best_seconds, print_table

# isort: split
import numpy as np

import pymc_ising as pmi
from pymc_ising._exact import categorical_plan, spin_plan
from pymc_ising._exact.rbm import RBMSolver, rbm_exact_seconds
from pymc_ising._kernels.interactions import OrdinalInteraction, PottsInteraction

GRAPHS = {
    **{f"complete, {n} nodes": lambda n=n: pmi.complete(n) for n in (12, 18, 21, 24, 27)},
    "chain of 1,000,000": lambda: pmi.lattice(1_000_000),
    "8 × 8 torus": lambda: pmi.lattice((8, 8), periodic=True),
    "14 × 179 lattice": lambda: pmi.lattice((14, 179)),
    "20 × 20 lattice": lambda: pmi.lattice((20, 20)),
}


def row(name, method, work, estimate):
    repeats = max(1, int(0.02 / estimate))
    seconds = best_seconds(lambda: [work() for _ in range(repeats)], clock=time.process_time) / repeats
    return name, method, f"{1000 * seconds:.3g}", f"{1000 * estimate:.3g}"


def rows():
    rng = np.random.default_rng(0)
    for name, build in GRAPHS.items():
        graph = build()
        solver, J, b = spin_plan(graph).solver, rng.normal(0, 0.3, graph.n_edges), rng.normal(0, 0.3, graph.n_nodes)
        yield row(name, solver.method, lambda s=solver, J=J, b=b: s.moments(J, b), spin_plan(graph).seconds)
    for name, graph, n_states, interaction in (
        ("7 ordinal items, 5 states", pmi.complete(7), 5, OrdinalInteraction),
        ("10 ordinal items, 5 states", pmi.complete(10), 5, OrdinalInteraction),
        ("4 × 20 Potts lattice, 4 states", pmi.lattice((4, 20)), 4, PottsInteraction),
        ("8 × 10 Potts lattice, 4 states", pmi.lattice((8, 10)), 4, PottsInteraction),
    ):
        solver = categorical_plan(graph, n_states, interaction).solver
        blocks = (rng.normal(0, 0.1, graph.n_edges), rng.normal(0, 0.3, graph.n_nodes * n_states))
        estimate = categorical_plan(graph, n_states, interaction).seconds
        yield row(name, solver.method, partial(solver.moments, *blocks), estimate)
    for shape in ((20, 10), (784, 16)):
        blocks = (rng.normal(0, 0.1, shape), np.zeros(sum(shape)))
        name = f"{shape[0]} × {shape[1]} RBM"
        yield row(name, "smaller layer", partial(RBMSolver(*shape).moments, *blocks), rbm_exact_seconds(*shape))


if __name__ == "__main__":
    print_table(["Model", "Method", "CPU ms", "Estimate, ms"], rows())
