"""Speed and quality of the learners and of AIS. Name the parts to run, or none for all."""

import argparse
import time
import tracemalloc
import warnings

from common import best_seconds, data_file, print_table  # isort: skip

import numpy as np
import pandas as pd

import pymc_ising as pmi

QUIET = {"progressbar": False, "random_seed": 0}


def cpu_seconds(work):
    return best_seconds(work, clock=time.process_time)


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def arrays(name, *keys):
    path = data_file(name)
    if path is None:
        raise FileNotFoundError(name)
    with np.load(path) as archive:
        return [archive[key] for key in keys]


def published_rbm():
    return pmi.RBMModel(*arrays("rbm_cd25_500.npz", "W", "visible_bias", "hidden_bias"))


def speed():
    """784 x 500, batches of 100, one thread. scikit-learn gets each float type, and its best counts."""
    from sklearn.neural_network import BernoulliRBM

    rows, model = arrays("binarized_mnist.npz", "x_trn")[0], published_rbm()
    training, sweeping = [], []
    for dtype in (np.float32, np.float64):
        some = rows[:10_000].astype(dtype)
        peer = BernoulliRBM(500, learning_rate=0.05, batch_size=100, n_iter=1, random_state=0)
        training.append(len(some) / cpu_seconds(lambda peer=peer, some=some: peer.fit(some)))
        peer.components_, peer.intercept_hidden_ = model.W.T.astype(dtype), model.b_hidden.astype(dtype)
        peer.intercept_visible_ = model.b_visible.astype(dtype)

        def sweep(peer=peer, state=some[:100]):
            for _ in range(100):
                state = peer.gibbs(state)

        sweeping.append(100 * 100 / cpu_seconds(sweep))
    learn = {"n_hidden": 500, "epochs": 1, "batch_size": 100}
    ours = [
        len(rows) / cpu_seconds(lambda: pmi.fit_younes(rows, **learn, **QUIET)),
        len(rows) / cpu_seconds(lambda: pmi.fit_cd(rows, **learn, **QUIET)),
        100 * 500 / cpu_seconds(lambda: pmi.simulate(model, 500, tune=0, chains=100, method="gibbs", cores=1, **QUIET)),
    ]
    names = ["`fit_younes`, rows a second", "`fit_cd`, rows a second", "`simulate`, 100 chains, sweeps a second"]
    peers = [max(training), max(training), max(sweeping)]
    print_table(
        ["Work", "pymc-ising", "`BernoulliRBM`", "Ratio"],
        [[n, f"{o:,.0f}", f"{p:,.0f}", f"{o / p:.1f}"] for n, o, p in zip(names, ours, peers, strict=True)],
    )


def memory():
    rows, table = arrays("binarized_mnist.npz", "x_trn")[0], []
    pmi.fit_younes(rows[:1000], n_hidden=500, epochs=1, **QUIET)
    for n_rows in (6000, 60_000):
        tracemalloc.start()
        pmi.fit_younes(rows[:n_rows], n_hidden=500, epochs=1, **QUIET)
        table.append([f"{n_rows:,}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f}"])
        tracemalloc.stop()
    print_table(["Rows", "Peak MB beyond the data"], table)


def ais():
    """Salakhutdinov and Murray's RBM: their estimates are log Z = 451.28, and -86.34 on the test rows."""
    (train, test), model, table = arrays("binarized_mnist.npz", "x_trn", "x_tst"), published_rbm(), []
    for name, options in (
        ("AIS, `data` the training rows", {"data": train}),
        ("AIS, no `data`", {}),
        ("Reverse AIS, `data` the test rows", {"data": test, "method": "reverse_ais"}),
    ):
        log_z, seconds = timed(lambda options=options: pmi.log_partition(model, **options, **QUIET))
        score = pmi.log_likelihood(model, test, log_z=log_z).mean()
        table.append([name, f"{log_z.value:.2f} ± {log_z.stderr:.2f}", f"{score:.2f}", f"{seconds:.0f}"])
    print_table(["Method", "log Z", "Test log-likelihood", "CPU seconds"], table)


def small():
    """16 hidden units, 50 epochs, defaults. PyDeep's centred RBM has -142.56, and -142.09 flipped."""
    (train, test), table = arrays("mnist_threshold.npz", "x_train", "x_test"), []
    for name, flip in (("as they are", 0), ("flipped", 1)):
        fit, seconds = timed(lambda flip=flip: pmi.fit_younes(train ^ flip, n_hidden=16, epochs=50, **QUIET))
        table.append([name, f"{pmi.log_likelihood(fit.model, test ^ flip).mean():.2f}", f"{seconds:.0f}"])
    print_table(["Pixels", "Exact test log-likelihood", "CPU seconds"], table)


def tuned(n_rows):
    """Settings for 500 hidden units, chosen by shorter runs that held out 5,000 of the training rows."""
    epochs = 100
    updates = epochs * n_rows / 100
    return {
        "epochs": epochs,
        "chains": 200,
        "k": 3,
        "weight_decay": 7e-4,
        "learning_rate": lambda update: 0.01 * (1 - update / updates) + 1e-4,
    }


def large():
    """500 hidden units. The published figure for CD-25 is -86.34."""
    train, test = arrays("binarized_mnist.npz", "x_trn", "x_tst")
    fit, seconds = timed(lambda: pmi.fit_younes(train, n_hidden=500, **tuned(len(train)), **QUIET))
    forward = pmi.log_partition(fit.model, data=train, steps=30_000, **QUIET)
    reverse = pmi.log_partition(fit.model, data=test, steps=30_000, method="reverse_ais", **QUIET)
    scores = [pmi.log_likelihood(fit.model, test, log_z=log_z) for log_z in (forward, reverse)]
    print_table(
        ["Test log-likelihood, AIS", "Reverse AIS", "CPU minutes of training"],
        [[*(f"{score.mean():.2f} ± {score.stderr:.2f}" for score in scores), f"{seconds / 60:.1f}"]],
    )


def moments(rows):
    """Each column's mean, then each pair's mean product."""
    rows = rows.astype(np.float32)
    return rows.mean(axis=0, dtype=float), (rows.T @ rows)[np.triu_indices(rows.shape[1], 1)] / len(rows)


def tables():
    """Default fits. An error is in standard errors of the data's own mean, and the model's is from 2 million draws."""
    if (path := data_file("maxent_example50.csv")) is not None:
        spikes = pd.read_csv(path)
        fit, seconds = timed(lambda: pmi.fit_younes(spikes, **QUIET))
        draws = pmi.simulate(fit.model, 31_250, chains=64, thin=5, method="gibbs", cores=1, **QUIET)
        found, table = moments(draws["posterior"]["x"].values.reshape(-1, 50)), []
        for name, ours, seen in zip(("Means", "Pair products"), found, moments(spikes.to_numpy()), strict=True):
            errors = (ours - seen) / np.sqrt(np.maximum(seen * (1 - seen), 1 / len(spikes)) / len(spikes))
            table.append([name, len(errors), f"{np.sqrt(np.mean(errors**2)):.2f}", f"{np.abs(errors).max():.2f}"])
        print_table(["maxent_example50.csv", "Count", "Root mean square error", "Largest error"], table)
        print(f"{seconds:.1f} CPU seconds; warnings: {fit.problems}")
    if (path := data_file("ability.csv")) is not None:
        answers = pd.read_csv(path)
        fit, seconds = timed(lambda: pmi.fit_younes(answers, **QUIET))
        rates = answers.mean()
        independent = (answers * np.log(rates) + (1 - answers) * np.log(1 - rates)).sum(axis=1).mean()
        scores = pmi.log_likelihood(fit.model, answers)
        print(
            f"ability.csv: {len(scores):,} rows, log-likelihood {scores.mean():.3f} a row against {independent:.3f} "
            f"for independent items; {seconds:.1f} CPU seconds; warnings: {fit.problems}"
        )


def clustered():
    """The mushrooms, with defaults. An RBM's means are exact, and the others come from long tempering."""
    [rows], table = arrays("mushrooms.npz", "train"), []
    for n_hidden in (20, 0):
        for seed in range(5):
            options = {**QUIET, "n_hidden": n_hidden, "random_seed": seed}
            fit, seconds = timed(lambda options=options: pmi.fit_younes(rows, **options))
            if n_hidden:
                means, error = pmi.marginals(fit.model, progressbar=False), 0.0
            else:
                draws = pmi.simulate(fit.model, 2500, tune=200, thin=10, chains=8, method="tempering", cores=1, **QUIET)
                by_chain = draws["posterior"]["x"].values.mean(axis=1)
                means, error = by_chain.mean(axis=0), by_chain.std(axis=0, ddof=1).max() / np.sqrt(8)
            miss = np.abs(means - rows.mean(axis=0)).max()
            table.append([n_hidden, seed, f"{miss:.3f} ± {error:.3f}", f"{seconds:.0f}", len(fit.problems)])
    print_table(["Hidden units", "Seed", "Largest miss of a column's mean", "CPU seconds", "Warnings"], table)


PARTS = {part.__name__: part for part in (speed, memory, ais, tables, clustered, small, large)}


def run(parts, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="part", help=", ".join(parts))
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    # The timed runs are short.
    warnings.filterwarnings("ignore", "The fit has not converged")
    for name in names:
        print(f"\n## {name}\n", flush=True)
        try:
            parts[name]()
        except FileNotFoundError:
            continue  # `data_file` has said why.


if __name__ == "__main__":
    run(PARTS, __doc__)
