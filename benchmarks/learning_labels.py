"""RBMs as classifiers of MNIST digits. Name the parts to run, or none for both."""

from learning import QUIET, arrays, run  # isort: skip
from common import print_table  # isort: skip

import numpy as np

import pymc_ising as pmi

SEEDS = range(5)


def digits():
    return arrays("mnist_threshold.npz", "x_train", "y_train", "x_test", "y_test")


def spread(values, decimals=1):
    return f"{np.mean(values):.{decimals}f} ± {np.std(values, ddof=1):.{decimals}f}"


def pair():
    """7 against 8 after 20 epochs: mean ± standard deviation over three seeds."""
    x, y, x_test, y_test = digits()
    train, test, table = np.isin(y, (7, 8)), np.isin(y_test, (7, 8)), []
    for n_hidden in (16, 64):
        for name, learner in (("CD-1", pmi.fit_cd), ("Younes", pmi.fit_younes)):
            accuracies, scores = [], []
            for seed in SEEDS[:3]:
                options = QUIET | {"random_seed": seed}
                model = learner(x[train], y=y[train], n_hidden=n_hidden, epochs=20, **options).model
                accuracies.append(100 * np.mean(model.predict(x_test[test]) == y_test[test]))
                log_z = pmi.log_partition(model, data=x[train], **options)
                scores.append(pmi.log_likelihood(model, x_test[test], y=y_test[test], log_z=log_z).mean())
            table.append([n_hidden, name, spread(accuracies, 2), spread(scores), log_z.method])
    print_table(["Hidden units", "Learner", "Test accuracy, %", "Test log p(v, y)", "log Z"], table)


def few():
    """Ten labels for each digit and 100 hidden units: mean ± standard deviation over five draws of the labels."""
    from sklearn.linear_model import LogisticRegression

    x, y, x_test, y_test = digits()
    accuracies = {}
    for seed in SEEDS:
        rng, options = np.random.default_rng(seed), QUIET | {"random_seed": seed}
        picked = np.concatenate([rng.choice(np.flatnonzero(y == digit), 10, replace=False) for digit in range(10)])
        some = np.ma.masked_array(y, ~np.isin(np.arange(len(y)), picked))
        features = pmi.fit_younes(x, n_hidden=100, epochs=5, **options).model
        fits = {
            "The 100 rows alone": pmi.fit_younes(x[picked], y=y[picked], n_hidden=100, epochs=100, **options),
            "Unlabelled rows first, then the 100 alone": pmi.fit_younes(
                x[picked], y=y[picked], initial=features, epochs=20, **options
            ),
            "Unlabelled rows first, then beside the 100": pmi.fit_younes(
                x, y=some, initial=features, epochs=1, **options
            ),
            "Unlabelled rows beside the 100 throughout": pmi.fit_younes(x, y=some, n_hidden=100, epochs=5, **options),
        }
        models = {name: fit.model for name, fit in fits.items()}
        models["Logistic regression on the 100 rows' pixels"] = LogisticRegression(max_iter=500).fit(
            x[picked], y[picked]
        )
        for name, model in models.items():
            accuracies.setdefault(name, []).append(100 * np.mean(model.predict(x_test) == y_test))
    print_table(["Training", "Test accuracy, %"], [[name, spread(found)] for name, found in accuracies.items()])


if __name__ == "__main__":
    run({"pair": pair, "few": few}, __doc__)
