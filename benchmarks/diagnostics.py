"""`diagnose`: its speed, and its verdicts over seeds. python benchmarks/diagnostics.py [speed] [verdicts]"""

import sys
import time

from common import best_seconds, data_file, print_table

# isort: split
import numpy as np
import pandas as pd

import pymc_ising as pmi

SEEDS = 30


def torus(side, J, b=0.0):
    return pmi.IsingModel(J, b, graph=pmi.lattice((side, side), periodic=True))


def run(model, seed, **options):
    return pmi.simulate(model, **{"method": "gibbs", "progressbar": False, "random_seed": seed} | options)


def speed():
    signs = np.ones((4, 256, 256)) * np.array([1, -1, 1, -1])[:, None, None]
    cases = {"healthy": (0.3, None), "mirror images, which take a second pass": (0.6, signs)}
    rows = []
    for name, (J, initial) in cases.items():
        result, times = run(torus(256, J), 0, initial=initial), []
        for dtype in ("int8", "int64"):
            result["posterior"]["x"] = result["posterior"]["x"].astype(dtype)
            times.append(f"{best_seconds(lambda r=result: pmi.diagnose(r), 2, time.process_time):.2f}")
        rows.append((name, *times))
    print_table(["256×256, 4 chains of 1,000 draws", "int8 (CPU s)", "int64 (CPU s)"], rows)


def verdicts():
    clear_pixels = np.random.default_rng(0).normal(0, 3, (64, 64))
    cases = [
        ("healthy: 16×16, J = 0.3", torus(16, 0.3), {}),
        ("short: the same, b = 0.1, 2 chains of 300", torus(16, 0.3, 0.1), {"chains": 2, "draws": 300}),
        ("healthy: 64×64, many certain sites", torus(64, 0.3, clear_pixels), {}),
        ("healthy: 16×16, critical, cluster moves", torus(16, 0.44), {"method": "cluster"}),
        ("stuck: dense ferromagnet", pmi.IsingModel(1.0, graph=pmi.complete(40)), {}),
        ("slow: 64×64, critical", torus(64, 0.44), {}),
    ]
    if (edges := data_file("uai_Grids_12_edges.csv")) and (nodes := data_file("uai_Grids_12_nodes.csv")):
        edges, fields = pd.read_csv(edges), pd.read_csv(nodes)["h"].to_numpy()
        graph = pmi.Graph(len(fields), edges.iloc[:, :2].to_numpy())
        glass = pmi.IsingModel(edges["J"].to_numpy(), fields, graph=graph)
        cases += [(f"stuck: UAI grid 12, chains={n}", glass, {"chains": n}) for n in (4, 2, 1)]
    rows = [
        (name, sum(pmi.diagnose(run(model, seed, **options)).ok for seed in range(SEEDS)))
        for name, model, options in cases
    ]
    print_table(["Gibbs, 4 chains of 1,000 draws unless said", f"Passed, of {SEEDS} seeds"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "verdicts"]:
        {"speed": speed, "verdicts": verdicts}[part]()
        print()
