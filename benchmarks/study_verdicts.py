"""How often verdicts on networks over time are wrong, beside those on a cross-section of the same network.

python benchmarks/study_verdicts.py calibration|levels|covariates [--replicates 6]

The true networks are posterior draws from a fit to eight items of `mood_diary.csv`, so they have many weak edges.
People's usual levels are Normal, with half the variance of their answers and a correlation of 0.4 between items. Each
data set gets one chain of 300 draws. As in `verdicts.py`, "present" is wrong if the truth is zero, and "absent" if its
standardised weight is above 0.05.
"""

import argparse
import itertools
import logging
import sys
import time
import warnings

from common import print_table
from studies import DIARY, read, sample

# isort: split
import numpy as np
import pandas as pd
import pytensor

import pymc_ising as pmi
from tests.network.studies import draw_rows, draw_waves
from tests.symbolic.backends import NUMPY

ITEMS = ["Relaxed", "Irritated", "Satisfied", "Enthusiastic", "Suspicious", "Cheerful", "Doubt", "Strong"]
NAMES = list("abcdefgh")
PAIRS = np.triu_indices(len(ITEMS), 1)
SHORT = {"draws": 300, "tune": 300, "chains": 1, "compute_convergence_checks": False}
SWEEPS = 60


class Truth:
    def __init__(self, posterior, draw, scores):
        self.scores = scores
        self.levels = {name: range(top + 1) for name, top in zip(NAMES, scores.max(axis=0), strict=True)}
        self.J = np.zeros((len(ITEMS),) * 2)
        self.J[PAIRS] = self.J[PAIRS[::-1]] = posterior["J"].values[0, draw]
        self.lagged = posterior["lagged"].values[0, draw]
        thresholds = np.pad(posterior["thresholds"].values[0, draw], [(0, 0), (1, 0)])
        self.thresholds = np.where(np.arange(thresholds.shape[1]) <= scores.max(axis=0)[:, None], thresholds, -np.inf)

    def frame(self, n_people, n_waves, rng, has_levels=False, has_lags=True, fields=0.0):
        lagged = self.lagged * has_lags
        fields = fields + np.tile(self.scores.mean(axis=0) @ (self.lagged - lagged), (n_people, 1))
        if has_levels:
            normals = np.sqrt(0.4) * rng.normal(size=(n_people, 1)) + np.sqrt(0.6) * rng.normal(size=fields.shape)
            signs = np.sign(np.corrcoef(self.scores.T)[0])
            levels = np.sqrt(0.5) * self.scores.std(axis=0) * signs * normals
            fields += levels @ (np.linalg.inv(np.cov(self.scores.T)) - lagged)
        if n_waves == 1:
            rows = draw_rows(self.thresholds, self.J, fields + self.scores.mean(axis=0) @ lagged, rng, SWEEPS)
            return pd.DataFrame(rows, columns=NAMES)
        return draw_waves(self.thresholds, self.J, lagged, fields, n_waves, rng, SWEEPS)

    def judge(self, frame, seed, true, **options):
        """One row for each edge of the networks in `true`."""
        waves = {"id": "id", "time": "wave"} if "wave" in frame else {}
        idata, _ = sample(pmi.network_model(frame, levels=self.levels, **waves, **options), seed, **SHORT)
        tables = [pmi.edge_table(idata, name).assign(network=name, truth=np.ravel(own)) for name, own in true.items()]
        return pd.concat(tables).assign(warned="ising_warning" in idata["posterior"].attrs, seed=seed)


def truths(count):
    table = read("mood_diary.csv")
    idata, _ = sample(pmi.network_model(table[["date", "beep", *ITEMS]], **DIARY), 0, **SHORT)
    scores = (table[ITEMS] - table[ITEMS].min()).to_numpy()
    return [Truth(idata["posterior"], 299 - 25 * number, scores) for number in range(count)]


def calibration(truth, rng, seed):
    true = {"J": truth.J[PAIRS], "lagged": truth.lagged}
    yield "A cross-section of 1,000", truth.judge(truth.frame(1000, 1, rng), seed, {"J": true["J"]})
    frame = truth.frame(1000, 2, rng)
    yield "1,000 people × 2 waves", truth.judge(frame, seed, true)
    gappy = frame.assign(**frame[NAMES].mask(rng.random((len(frame), len(NAMES))) < 0.2))
    yield "The same, with 20% of cells missing", truth.judge(gappy, seed, true)
    yield "One diary, 200 days × 6 beeps", truth.judge(truth.frame(200, 6, rng), seed, true, person=False)


def levels(truth, rng, seed):
    """People differ, and their answers carry over or do not."""
    for has_lags, (n_people, n_waves) in itertools.product((True, False), ((500, 3), (250, 5), (40, 26))):
        frame = truth.frame(n_people, n_waves, rng, has_levels=True, has_lags=has_lags)
        true = {"J": truth.J[PAIRS], "lagged": has_lags * truth.lagged}
        name = f"{n_people} people × {n_waves} waves{', no lags' * (not has_lags)}"
        yield name, truth.judge(frame, seed, true)
        if n_waves == 5 and not has_lags:
            yield f"{name}, `person=False`", truth.judge(frame, seed, true, person=False)


def covariates(truth, rng, seed):
    """Two stable covariates, each with a standardised effect of ±0.3 on two items."""
    effects = np.zeros((2, len(ITEMS)))
    effects.flat[np.append(rng.permutation(8)[:2], 8 + rng.permutation(8)[:2])] = rng.choice([-0.3, 0.3], 4)
    effects /= truth.scores.std(axis=0)
    for n_people, n_waves in ((1000, 1), (1000, 2), (250, 5), (100, 11)):
        stable = np.column_stack([rng.normal(size=n_people), rng.choice([-1, 1], n_people)])
        frame = truth.frame(n_people, n_waves, rng, has_levels=n_waves > 2, fields=stable @ effects)
        found = truth.judge(frame, seed, {"effects": effects}, covariates=np.tile(stable, (n_waves, 1)))
        yield f"{n_people:,} people × {n_waves} waves{', with levels' * (n_waves > 2)}", found


def report(edges):
    rows = []
    for key, own in edges.groupby(["design", "network"], sort=False):
        is_zero, present, absent = own["truth"] == 0, own["evidence"] == "present", own["evidence"] == "absent"
        is_notable = (own["truth"] * own["weight"] / own["mean"]).abs() > 0.05
        counts = [
            f"{(verdict & wrong).sum()} of {verdict.sum()}"
            for verdict, wrong in ((present, is_zero), (absent, is_notable))
        ]
        expected = (1 - own["inclusion"][present]).sum()
        covered = ((own["lower"] <= own["truth"]) & (own["truth"] <= own["upper"])).mean()
        likely = own["inclusion"].between(0.6, 0.9)
        middle = f"{(~is_zero)[likely].mean():.2f} ({own['inclusion'][likely].mean():.2f})"
        size = own["mean"] @ own["truth"] / (own["truth"] @ own["truth"]) if own["truth"].any() else np.nan
        warned = own.groupby("seed")["warned"].first().sum()
        verdicts = [counts[0], f"{expected:.1f}", counts[1], middle]
        rows.append([*key, len(own), *verdicts, f"{covered:.1%}", f"{size:.2f}", warned])
    header = ["Design", "Network", "Edges", "Wrongly present", "Expected", "Wrongly absent"]
    header += ["Real at an inclusion of 0.6–0.9 (stated)", "In the 95% interval", "Slope of the mean on the truth"]
    print_table([*header, "Runs that warned"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (calibration, levels, covariates)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--replicates", type=int, default=6, choices=range(1, 13))
    parser.add_argument("--keep", help="a CSV file for every edge's row")
    arguments = parser.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    # Compiling would take as long as these short runs.
    pytensor.config.mode = NUMPY
    found = []
    for seed, truth in enumerate(truths(arguments.replicates)):
        for design, edges in parts[arguments.part](truth, np.random.default_rng(seed), seed):
            found.append(edges.assign(design=design))
            print(f"{time.process_time():.0f} s: replicate {seed}, {design}", file=sys.stderr, flush=True)
            if arguments.keep:
                pd.concat(found).to_csv(arguments.keep, index=False)
    report(pd.concat(found, ignore_index=True))
