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


def potts_by_thrml(graph, n_states, J):
    """Block Gibbs on a lattice's checkerboard. JAX compiles once for any number of sweeps."""
    import jax
    import jax.numpy as jnp
    import thrml
    from thrml.models.discrete_ebm import CategoricalEBMFactor, CategoricalGibbsConditional

    nodes = [thrml.CategoricalNode() for _ in range(graph.n_nodes)]
    parity = np.indices(graph.shape).sum(axis=0).ravel() % 2
    colours = [thrml.Block([nodes[i] for i in np.flatnonzero(parity == colour)]) for colour in range(2)]
    ends = [thrml.Block([nodes[i] for i in end]) for end in graph.edges.T]
    factor = CategoricalEBMFactor(ends, jnp.broadcast_to(J * jnp.eye(n_states), (graph.n_edges, n_states, n_states)))
    conditionals = [CategoricalGibbsConditional(n_states)] * 2
    program = thrml.FactorSamplingProgram(thrml.BlockGibbsSpec(colours, []), conditionals, [factor], [])

    @jax.jit
    def run(sweeps):
        def sweep(number, state):
            key = jax.random.fold_in(jax.random.key(0), number)
            return thrml.sample_blocks(key, state, [], program, [None, None])[0]

        return jax.lax.fori_loop(0, sweeps, sweep, [jnp.zeros(len(colour.nodes), jnp.uint8) for colour in colours])

    return lambda sweeps: jax.block_until_ready(run(sweeps))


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
