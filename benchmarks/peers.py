"""Each peer's calls, as functions of a number of sweeps. Temperatures are 1 / J, since their couplings are 1."""

import dwave.samplers
import mcising
import numpy as np
import openjij
import peapods


def on_any_graph(model, chains=1):
    bqm = model.to_dimod()
    converted = openjij.BinaryQuadraticModel(dict(bqm.linear), dict(bqm.quadratic), 0.0, "SPIN", sparse=True)
    annealer = dwave.samplers.SimulatedAnnealingSampler()

    def by_openjij(sweeps):
        openjij.SASampler().sample(converted, schedule=[[1.0, sweeps]], num_reads=chains)

    def by_dwave(rule):
        settings = {"beta_schedule_type": "custom", "proposal_acceptance_criteria": rule, "num_reads": chains}
        return lambda sweeps: annealer.sample(bqm, beta_schedule=np.ones(sweeps), **settings)

    return {
        "openjij": by_openjij,
        "dwave-samplers": by_dwave("Metropolis"),
        "dwave-samplers Gibbs": by_dwave("Gibbs"),
    }


def on_lattice(shape, strength, couplings="ferro"):
    system = peapods.Ising(shape, couplings=couplings, temperatures=np.array([1 / strength]))
    calls = {
        f"peapods {mode}": lambda sweeps, mode=mode: system.sample(sweeps, mode, warmup_ratio=0.99, sequential=True)
        for mode in ("metropolis", "gibbs")
    }
    if couplings == "ferro":
        simulation = mcising.IsingSimulation(shape[0], 1.0, 0.0, 0.0, 0.0, 1)
        calls["mcising"] = lambda sweeps: simulation.sweep(sweeps, temperature=1 / strength)
    return calls


def cluster_series(side, strength):
    """Calls that return the energy and the magnetisation of each of so many draws."""

    def by_mcising(algorithm, interval):
        simulation = mcising.IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 1, algorithm)
        simulation.sweep(2000, temperature=1 / strength)

        def series(draws):
            result = simulation.production_sweeps(draws, interval, temperature=1 / strength, store_configs=False)
            return np.asarray(result["energies"]), np.asarray(result["magnetizations"])

        return series

    return {
        **{f"mcising Wolff, {interval} a draw": by_mcising("wolff", interval) for interval in (3, 10)},
        "mcising Swendsen-Wang": by_mcising("swendsen_wang", 1),
    }
