"""CPU seconds of a prior predictive draw on 100 dense nodes and 200 rows, under Normal(0, 1) priors.

`sweeps=2000` gives each tempered row a ladder of its own. To time another version, put it first on PYTHONPATH.
"""

import time

from common import print_table  # isort: skip

import pymc as pm

import pymc_ising as pmi

GRAPH = pmi.complete(100)


def seconds_a_draw(draws, sweeps):
    with pm.Model():
        J = pm.Normal("J", shape=GRAPH.n_edges)
        x = pmi.Ising("x", J, pm.Normal("b", shape=100), graph=GRAPH, sweeps=sweeps, shape=(200, 100))
    draw = pm.compile([], x, random_seed=1)
    start = time.process_time()
    for _ in range(draws):
        draw()
    return (time.process_time() - start) / draws


if __name__ == "__main__":
    seconds_a_draw(1, 2)
    own = seconds_a_draw(1, 2000)
    shared = seconds_a_draw(8, None)
    print_table(["A ladder a row", "Shared ladders"], [(f"{own:.1f}", f"{shared:.2f} ({own / shared:.0f}×)")])
