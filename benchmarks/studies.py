"""Networks with covariates and waves on real data: accuracy, speed, prediction and likelihoods.

python benchmarks/studies.py PART [--seeds 1 2 3]

Times are CPU seconds for two chains on one core, with the defaults of `sample` unless a part says otherwise.
`study_verdicts.py` has the simulations with known truths.
"""

import argparse
import logging
import sys
import time
from pathlib import Path

from common import data_file, print_table

sys.path.insert(0, str(Path(__file__).parents[1]))

# isort: split
import numpy as np
import pandas as pd
import pymc as pm
from networks import elpd

import pymc_ising as pmi
from tests.network.studies import bell_thresholds, draw_waves

DIARY = {"id": "date", "time": "beep"}


def read(name):
    return pd.read_csv(data_file(name) or sys.exit())


def timed(work, *arguments, **options):
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def sample(model, seed, **options):
    return timed(pmi.sample, model=model, **{"chains": 2, "cores": 1, "progressbar": False} | options, random_seed=seed)


def summary(idata, names):
    tables = [pmi.edge_table(idata, name) for name in names]
    errors = ", ".join(f"{table['inclusion_mcse'].max():.3f}" for table in tables)
    present = ", ".join(f"{(table['evidence'] == 'present').sum()} of {len(table)}" for table in tables)
    return errors, present, "ising_warning" in idata["posterior"].attrs


def reference(seeds):
    """Each pair is a sequence of two waves."""
    pairs, exact = read("mood_pairs.csv"), read("mood_lagged.csv")
    waves = [pairs.iloc[:, :6].set_axis(pairs.columns[6:], axis=1), pairs.iloc[:, 6:]]
    priors = {"coupling": pm.Normal.dist(0, 1), "lagged": pm.Normal.dist(0, 1), "thresholds": pm.Normal.dist(0, 10)}
    model = pmi.network_model(pd.concat(waves, keys=[0, 1], names=["t", "pair"]), id="pair", time="t", priors=priors)
    exact["first"] = exact["first"].str.removesuffix("_before")
    rows = []
    for seed in seeds:
        idata, seconds = sample(model, seed)
        found = pd.concat([pmi.edge_table(idata).assign(kind="J"), pmi.edge_table(idata, "lagged").assign(kind="B")])
        both = exact.merge(found, on=["kind", "first", "second"], validate="1:1")
        errors = (
            (both["inclusion_x"] - both["inclusion_y"]).abs(),
            (both["mean_x"] - both["mean_y"]).abs() / both["sd_x"],
        )
        rows.append([seed, len(both), *(f"{error.max():.3f}" for error in errors), f"{seconds:.0f}"])
    print_table(["Seed", "Edges", "Worst error of inclusion", "Of a mean, in sds", "CPU s"], rows)


def diary(seeds):
    model = pmi.network_model(read("mood_diary.csv"), **DIARY)
    runs = {seed: sample(model, seed) for seed in seeds}
    rows = [[seed, f"{seconds:.0f}", *summary(idata, ["J", "lagged"])] for seed, (idata, seconds) in runs.items()]
    print_table(["Seed", "CPU s", "Worst MCSE of inclusion: J, lagged", "Present", "Warned"], rows)


def bfi(seeds):
    answers, people = read("bfi.csv"), read("bfi_people.csv")
    rows = []
    for seed in seeds:
        for covariates in ([], ["age", "gender"]):
            idata, seconds = sample(pmi.network_model(answers, covariates=people[covariates]), seed)
            rows.append([seed, covariates, f"{seconds:.0f}", *summary(idata, ["J", *["effects"] * bool(covariates)])])
    print_table(["Seed", "Covariates", "CPU s", "Worst MCSE of inclusion", "Present", "Warned"], rows)
    print(pmi.edge_table(idata, "effects").query("evidence == 'present'")[["first", "second", "weight"]].round(2))


def simulated_panel(n_people, seed):
    """50 beeps of ten items with seven levels: a chain at the same time, self-loops, two cross-lags, and levels."""
    rng = np.random.default_rng(seed)
    J = 0.25 * (np.eye(10, k=1) + np.eye(10, k=-1))
    lagged = 0.2 * np.eye(10)
    lagged[0, 3] = lagged[5, 2] = 0.15
    frame = draw_waves(bell_thresholds(7, J, lagged, 0.55), J, lagged, rng.normal(0, 0.5, (n_people, 10)), 50, rng, 15)
    return pmi.network_model(frame, id="id", time="wave", levels=range(7))


def panel(seeds):
    runs = {seed: sample(simulated_panel(100, seed), seed) for seed in seeds}
    rows = [[seed, f"{seconds:.0f}", *summary(idata, ["J", "lagged"])] for seed, (idata, seconds) in runs.items()]
    print_table(["Seed", "CPU s", "Worst MCSE of inclusion", "Present (9 and 12 are true)", "Warned"], rows)


def scaling(seeds):
    """One chain with the shortest warm-up, whose length the sampler decides, and then 20 draws of eight steps."""
    stamps = []
    options = {"draws": 21, "tune": 1, "chains": 1, "langevin": {"steps": 8}, "compute_convergence_checks": False}
    options["callback"] = lambda **_: stamps.append(time.process_time())
    for n_people in (50, 100, 200, 400):
        _, seconds = sample(simulated_panel(n_people, seeds[0]), seeds[0], **options)
        step = (stamps[-1] - stamps[-21]) / 160
        print(f"{50 * n_people:,} rows: {1000 * step:.1f} ms a step, {seconds:.0f} s in all", flush=True)


def prediction(seeds):
    """Half of `bfi.csv` predicts the other half, beside least squares on the same columns."""
    table = read("bfi.csv").join(read("bfi_people.csv")[["age", "gender"]])
    fitted, new = table.iloc[::2], table.iloc[1::2]
    model = pmi.network_model(fitted, covariates=["age", "gender"])
    idata, _ = sample(model, seeds[0], draws=200, tune=300, compute_convergence_checks=False)
    expected, seconds = timed(pmi.predict, idata, new, progressbar=False, random_seed=0)
    complete, new = fitted.dropna().assign(one=1), new.dropna().assign(one=1)
    linear = {
        item: new.drop(columns=item) @ np.linalg.lstsq(complete.drop(columns=item), complete[item], rcond=None)[0]
        for item in expected
    }
    shares = [
        1 - ((new - own) ** 2).mean()[list(expected)] / new.var()[list(expected)]
        for own in (expected, pd.DataFrame(linear))
    ]
    stated, summing = timed(pmi.centrality, idata)
    row = [*(f"{own.mean():.3f}" for own in (*shares, stated["predictability"])), f"{seconds:.0f}", f"{summing:.1f}"]
    print_table(["Mean R² of new rows", "By least squares", "Predictability", "`predict`, s", "`centrality`, s"], [row])


def likelihood(seeds):
    """Annealing against exact sums on four items of the diary, and then on all twelve."""
    table = read("mood_diary.csv")
    options = {"extend_inferencedata": False, "progressbar": False}
    rows = []
    for items in (["Relaxed", "Irritated", "Satisfied", "Doubt"], list(table.columns[2:])):
        model = pmi.network_model(table[["date", "beep", *items]], **DIARY)
        idata, _ = sample(model, 1, draws=200, tune=300, compute_convergence_checks=False)
        is_small = len(items) == 4
        exact = elpd(pmi.compute_log_likelihood(idata, model, method="exact", **options)["x"]) if is_small else np.nan
        for seed in seeds:
            found, seconds = timed(pmi.compute_log_likelihood, idata, model, method="ais", random_seed=seed, **options)
            stated = found["x"].attrs["ising_elpd_mcse"]
            rows.append(
                [len(items), seed, f"{exact:.1f}", f"{elpd(found['x']):.1f}", f"{stated:.2f}", f"{seconds:.0f}"]
            )
    print_table(["Items", "Seed", "Exact elpd", "Annealed", "Stated error", "CPU s"], rows)


def quadratic(seeds):
    """The score of held-out rows of `boredom.csv`, whose items have seven levels, after a fit to 60 others."""
    table = read("boredom.csv").drop(columns="language")
    rows = []
    for seed in seeds:
        shuffled = table.sample(frac=1, random_state=seed)
        row = [seed]
        for is_quadratic in (False, True):
            model = pmi.network_model(shuffled[:60], levels=range(1, 8), quadratic=is_quadratic)
            idata, _ = sample(model, seed, draws=200, tune=300, chains=1, compute_convergence_checks=False)
            chances = pmi.predict(idata, shuffled[60:], probabilities=True, progressbar=False)
            is_chosen = (
                shuffled[60:][chances.columns.get_level_values(0)].to_numpy()
                == chances.columns.get_level_values(1).to_numpy()
            )
            row.append(f"{np.log(chances.to_numpy()[is_chosen]).mean():.3f}")
        rows.append(row)
    print_table(["Seed", "Mean log probability of a cell: free thresholds", "Quadratic"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (reference, diary, bfi, panel, scaling, prediction, likelihood, quadratic)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    parts[arguments.part](arguments.seeds)
