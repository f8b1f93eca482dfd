"""Gibbs sweeps of full tables, beside adabmDCA: python benchmarks/tables.py [PYTHON]

PYTHON is the interpreter of an environment that has adabmDCA 1.0.0, which pulls in PyTorch. It runs this file too.
"""

from common import best_seconds, print_table  # isort: skip

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

N_STATES = 21
N_CHAINS = 2000


def parameters(n_sites):
    """Random tables, whose sum at a site has an sd of 1. Chains use all their rows, the worst case for a cache."""
    rng = np.random.default_rng(0)
    J = rng.normal(0, n_sites**-0.5, (n_sites * (n_sites - 1) // 2, N_STATES, N_STATES))
    return J.astype(np.float32), rng.normal(size=(n_sites, N_STATES)).astype(np.float32)


def adabm_seconds(n_sites, method):
    """Through the scripted sampler that its training uses."""
    import torch
    from adabmDCA.sampling import prepare_sampler

    torch.set_num_threads(1)
    J, b = parameters(n_sites)
    matrix = np.zeros((n_sites, N_STATES, n_sites, N_STATES), np.float32)
    first, second = np.triu_indices(n_sites, 1)
    matrix[first, :, second], matrix[second, :, first] = J, J.swapaxes(1, 2)
    model = {"bias": torch.from_numpy(b), "coupling_matrix": torch.from_numpy(matrix)}
    chains = torch.eye(N_STATES)[torch.randint(N_STATES, (N_CHAINS, n_sites))]
    sample = prepare_sampler(method, torch.device("cpu"))
    return best_seconds(lambda: sample(chains, model, 1, 1.0), 5 if n_sites < 100 else 1, time.process_time)


def own_seconds(n_sites):
    """CPU time of a sweep and of taking in new parameters, and wall time of a sweep on two threads."""
    import pymc_ising as pmi
    from pymc_ising._samplers import Chains

    J, b = parameters(n_sites)
    family = pmi.PairwiseModel(J, b)._family
    samplers = [family.sampler("gibbs", N_CHAINS) for _ in range(2)]
    chains = Chains.start(N_CHAINS, n_sites, np.random.default_rng(0), family.space)
    halves = [chains.copy(slice(half, None, 2)) for half in range(2)]

    def set_parameters(sampler=samplers[0]):
        J[0] *= -1
        sampler.set_parameters(J.ravel(), b.ravel())

    set_parameters(samplers[1])
    setting = best_seconds(set_parameters, 5, time.process_time)
    sweep = best_seconds(lambda: samplers[0].advance(chains, 1), 5, time.process_time)
    with ThreadPoolExecutor(2) as pool:
        shared = best_seconds(lambda: list(pool.map(lambda one, half: one.advance(half, 1), samplers, halves)), 5)
    return sweep, setting, shared


def main(peer=None):
    peers = subprocess.check_output([peer, __file__, "--peer"], text=True).splitlines() if peer else ["nan nan"] * 2
    rows = []
    for n_sites, line in zip((53, 200), peers, strict=True):
        sweep, setting, shared = own_seconds(n_sites)
        others = [f"{1e6 * other / N_CHAINS:,.0f} ({other / sweep:.0f}×)" for other in map(float, line.split())]
        own = [f"{1e6 * seconds / N_CHAINS:.1f}" for seconds in (sweep, shared)]
        rows.append([f"{n_sites} sites", *others, *own, f"{1e3 * setting:.1f} ms"])
    header = ["µs per chain and sweep", "adabmDCA, Gibbs", "adabmDCA, Metropolis", "pymc-ising", "Two threads"]
    print_table([*header, "New parameters"], rows)


if __name__ == "__main__":
    if sys.argv[1:] == ["--peer"]:
        for size in (53, 200):
            print(adabm_seconds(size, "gibbs"), adabm_seconds(size, "metropolis"))
    else:
        main(*sys.argv[1:])
