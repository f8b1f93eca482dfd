"""What first_run.py times: a small posterior, a simulation, a learner and a Markov chain."""

import numpy as np
import pandas as pd
import pymc as pm

import pymc_ising as pmi

graph = pmi.complete(["sad", "tired", "worried", "sleepless"])
truth = pmi.IsingModel([1.5, 0, 0, 1, 0, 1.5], b=-1, graph=graph, encoding="binary")
answers = pd.DataFrame(pm.draw(pmi.Ising.dist(truth), 500, random_seed=1), columns=graph.labels)

with pm.Model(coords={"edge": graph.edge_labels, "item": graph.labels}):
    J = pm.Normal("J", 0, 1, dims="edge")
    b = pm.Normal("b", 0, 1, dims="item")
    pmi.Ising("x", J=J, b=b, graph=graph, encoding="binary", observed=answers)
    idata = pmi.sample(chains=2, cores=1, nuts_sampler="pymc", random_seed=1)
print(pmi.diagnose(idata))

magnet = pmi.IsingModel(0.44, graph=pmi.lattice((64, 64), periodic=True))
draws = pmi.simulate(magnet, random_seed=1)  # picks cluster moves at this coupling
print(np.abs(draws["posterior"]["magnetization"].values).mean())

machine = pmi.fit_younes(answers, n_hidden=2, random_seed=1).model
print(pmi.log_likelihood(machine, answers).mean())

print(pmi.fit_markov_chain(["sun", "sun", "rain", "rain", "sun", "rain"]).transition)
