"""Sampling speed beside mcising, openjij, dwave-samplers, peapods and thrml: one thread, warm, by public calls.

Usage: python benchmarks/sampling.py [sweeps] [states] [critical] [pymc] [threads] [size]

A peer's rate is the difference between a long run and a short one, so its set-up is free. Ours is the whole call.
"""

import logging
import subprocess
import sys
import time

from common import best_seconds, print_table

# isort: split
import arviz as az
import networkx as nx
import numpy as np
import peers
import pymc as pm
import pytensor.tensor as pt

import pymc_ising as pmi

CRITICAL = np.log(1 + np.sqrt(2)) / 2
SECONDS_A_RUN = 0.5
QUIET = {"progressbar": False, "random_seed": 0}


def torus(side, J=0.44):
    return pmi.IsingModel(J, graph=pmi.lattice((side, side), periodic=True))


def regular():
    rng, graph = np.random.default_rng(0), pmi.Graph.from_networkx(nx.random_regular_graph(3, 10_000, seed=0))
    return pmi.IsingModel(rng.normal(size=graph.n_edges), rng.normal(size=graph.n_nodes), graph=graph)


def workloads():
    """A name, a model, its chains, and any peers' calls that are special to it."""
    rng, cube, dense = np.random.default_rng(0), pmi.lattice((16, 16, 16), periodic=True), pmi.complete(500)
    yield "256×256 torus, J = 0.44", torus(256), 1, peers.on_lattice((256, 256), 0.44)
    yield "1024×1024 torus, J = 0.44", torus(1024), 1, peers.on_lattice((1024, 1024), 0.44)
    yield "3-regular, 10,000 nodes, Gaussian", regular(), 1, {}
    yield "the same, 64 chains", regular(), 64, {}
    glass = pmi.IsingModel(rng.choice([-0.9, 0.9], cube.n_edges), graph=cube)
    yield "16×16×16 ±0.9 glass", glass, 1, peers.on_lattice(cube.shape, 0.9, "bimodal")
    yield "dense, 500 spins", pmi.IsingModel(rng.normal(0, 500**-0.5, dense.n_edges), graph=dense), 1, {}


def seconds_of(call, amount, clock=time.process_time):
    start = clock()
    call(amount)
    return clock() - start


def peer_rate(call, updates_a_sweep, expected=5e7):
    call(1)
    short = min(seconds_of(call, 1) for _ in range(2))
    sweeps = max(4, int((SECONDS_A_RUN + short) * expected / updates_a_sweep))
    return updates_a_sweep * (sweeps - 1) / (min(seconds_of(call, sweeps) for _ in range(2)) - short)


def our_rate(model, chains, thin, keep_states=False, method="gibbs"):
    def run(draws):
        settings = {"chains": chains, "thin": thin, "keep_states": keep_states, "cores": 1}
        pmi.simulate(model, draws, tune=0, method=method, **settings, **QUIET)

    run(1)
    draws = 1
    while (taken := seconds_of(run, draws)) < SECONDS_A_RUN:
        draws = int(draws * min(8, 1.2 * SECONDS_A_RUN / taken)) + 1
    return model.graph.n_nodes * chains * thin * draws / min(taken, *(seconds_of(run, draws) for _ in range(2)))


def sweeps():
    rows = []
    for name, model, chains, special in workloads():
        # Handing a million spins to a peer as a dimod model takes minutes; their rates on the smaller torus stand.
        calls = {**special, **(peers.on_any_graph(model, chains) if model.graph.n_nodes < 10**5 else {})}
        rates = {peer: peer_rate(call, model.graph.n_nodes * chains) for peer, call in calls.items()}
        print(name, {peer: round(rate / 1e6) for peer, rate in rates.items()}, file=sys.stderr)
        peer, best = max(rates.items(), key=lambda item: item[1])
        ours = [our_rate(model, chains, 100), our_rate(model, chains, 1), our_rate(model, chains, 1, True)]
        rows.append(
            [
                name,
                f"{peer}, {best / 1e6:,.0f}",
                *(f"{r / 1e6:,.0f} ({r / best:.1f}×)" for r in ours),
            ]
        )
    print_table(
        [
            "Million updates a second",
            "Fastest peer",
            "`thin=100`",
            "`thin=1`",
            "and every state kept",
        ],
        rows,
    )


def states():
    rng = np.random.default_rng(0)
    grid = pmi.lattice((256, 256), periodic=True)
    items = pmi.complete(25)
    potts = pmi.PottsModel(1.0, n_states=6, graph=grid)
    mcising = peer_rate(peers.on_lattice(grid.shape, 0.44)["mcising"], grid.n_nodes)
    thrml = peer_rate(peers.potts_by_thrml(grid, 6, 1.0), grid.n_nodes, expected=5e6)
    image = pmi.PottsModel(1.0, rng.normal(size=(256, 256, 6)), n_states=6, graph=grid)
    lake = pmi.PottsModel(1.28, n_states=6, graph=pmi.lattice((100, 100)))
    ordinal = pmi.OrdinalModel(rng.normal(0, 0.03, items.n_edges), rng.normal(size=(25, 5)), graph=items)
    rows = [
        ["mcising, two states, Metropolis", f"{mcising / 1e6:,.0f}", ""],
        ["thrml, Potts", f"{thrml / 1e6:,.1f}", ""],
    ]
    for name, model, chains, method in (
        ("Potts", potts, 1, "gibbs"),
        ("Potts, a field a site and state", image, 1, "gibbs"),
        ("Potts, 100×100 at J = 1.28, a cluster move and a sweep", lake, 1, "cluster"),
        ("Ordinal, 25 dense items, 1,024 chains", ordinal, 1024, "gibbs"),
    ):
        rates = [our_rate(model, chains, thin, method=method) for thin in (100, 1)]
        rows.append([name, *(f"{rate / 1e6:,.0f} ({rate / mcising:.1f}×)" for rate in rates)])
    print_table(["Million updates a second, six states", "`thin=100`", "`thin=1`"], rows)


def critical():
    def ours(draws):
        result = pmi.simulate(torus(64, CRITICAL), draws, tune=100, chains=1, cores=1, keep_states=False, **QUIET)
        return result["posterior"]["energy"].values, result["posterior"]["magnetization"].values

    rates = {}
    for name, series in {**peers.cluster_series(64, CRITICAL), "pymc-ising": ours}.items():
        series(10)
        start = time.process_time()
        energy, magnetization = series(40_000)
        seconds = time.process_time() - start
        rates[name] = min(float(az.ess(np.reshape(x, (1, -1)))) for x in (energy, np.abs(magnetization))) / seconds
    print({name: round(rate) for name, rate in rates.items()}, file=sys.stderr)
    own = rates.pop("pymc-ising")
    peer, best = max(rates.items(), key=lambda item: item[1])
    row = ["64×64 critical point", f"{peer}, {best:,.0f}", f"{own:,.0f} ({own / best:.1f}×)"]
    print_table(["Effective samples a second", "Fastest peer", "pymc-ising"], [row])


def pymc():
    logging.getLogger("pymc").setLevel(logging.ERROR)
    graph = pmi.lattice((64, 64), periodic=True)

    def draws_a_second(draws):
        """Of the whole call, less that of a call with hardly any draws."""

        def seconds(count):
            options = {"tune": 0, "chains": 1, "cores": 1, "compute_convergence_checks": False, **QUIET}
            return best_seconds(lambda: pm.sample(count, **options), 2, time.process_time)

        return draws / (seconds(draws + 1) - seconds(1))

    rows = []
    noise = np.random.default_rng(0).normal(size=graph.shape)
    for name, J, data in (("J = 0.3", 0.3, None), ("J = 0.3, a Normal child", 0.3, noise), ("J = 0.4", 0.4, None)):
        rates = []
        for is_stock in (True, False):
            with pm.Model():
                x = 2 * pm.Bernoulli("x", 0.5, shape=graph.shape) - 1 if is_stock else pmi.Ising("x", J, graph=graph)
                if is_stock:
                    pm.Potential("pairs", J * (x * (pt.roll(x, 1, 0) + pt.roll(x, 1, 1))).sum())
                if data is not None:
                    pm.Normal("y", x, observed=data)
                rates.append(draws_a_second(30 if is_stock else 10_000))
        rows.append([name, f"{rates[0]:,.1f}", f"{rates[1]:,.0f} ({rates[1] / rates[0]:,.0f}×)"])
    print_table(["`pm.sample` draws a second, 64×64", "`BinaryGibbsMetropolis`", "`IsingGibbs`"], rows)


def threads():
    rows = []
    potts = pmi.PottsModel(1.0, n_states=6, graph=pmi.lattice((1024, 1024), periodic=True))
    cases = [("one 2048×2048 torus", torus(2048), 1), ("3-regular, 64 chains", regular(), 64)]
    for name, model, chains in (*cases, ("one 1024×1024 Potts torus, six states", potts, 1)):
        updates = model.graph.n_nodes * chains
        thin = (2 * 10**7 if model is potts else 5 * 10**8) // updates

        def rate(cores, model=model, chains=chains, thin=thin, updates=updates):
            settings = {"chains": chains, "thin": thin, "cores": cores, "keep_states": False, "method": "gibbs"}
            draws = 32 if chains == 1 else 4
            return (
                draws
                * thin
                * updates
                / seconds_of(lambda n: pmi.simulate(model, n, tune=0, **settings, **QUIET), draws, time.perf_counter)
            )

        rate(2)
        # Taken in turn, since a shared machine's speed drifts.
        one, two = np.median([[rate(1), rate(2)] for _ in range(5)], axis=0)
        rows.append([name, f"{one / 1e6:,.0f}", f"{two / 1e6:,.0f} ({two / one:.2f}×)"])
    print_table(["Million updates a second", "One thread", "Two threads"], rows)


SIZE_PROBE = """
import sys, threading, time, psutil
from pymc_ising import IsingModel, lattice, simulate
process, side, seen = psutil.Process(), int(sys.argv[1]), []
def watch():
    while True:
        seen.append(process.memory_info().rss)
        time.sleep(0.002)
threading.Thread(target=watch, daemon=True).start()
imports, start = process.memory_info().rss, time.perf_counter()
simulate(IsingModel(0.44, graph=lattice((side, side), periodic=True)), 1, tune=0, chains=1, method="gibbs")
print(f"{time.perf_counter() - start:.2f} {(max(seen) - imports) / 1e6:.0f}")
"""


def size():
    def probe(side):
        return subprocess.check_output([sys.executable, "-c", SIZE_PROBE, str(side)], text=True).split()

    probe(64)
    rows = [[f"{side}×{side}", *probe(side)] for side in (64, 512, 1024, 2048)]
    print_table(["Build and first sweep, in a new process", "Seconds", "MB above the imports"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweeps, states, critical, pymc, threads, size)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
        print()
