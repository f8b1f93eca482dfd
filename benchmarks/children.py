"""Likelihoods in which one observation depends on several sites.

Arguments: any of blur, counts, regression, logistic, poisson.

Times are CPU seconds inside `pm.sample`'s loop, after tuning, so they leave out compiling.
"""

import logging
import sys
import time

from common import print_table  # isort: skip

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import scipy.sparse
from pytensor.tensor.signal import convolve2d

import pymc_ising as pmi
from pymc_ising._compat import arviz_statistics

SIDE = 64
TAPS = np.array([0.25, 0.5, 0.25])
KERNEL = np.outer(TAPS, TAPS)
BAND = scipy.sparse.diags_array(TAPS, offsets=[0, 1, 2], shape=(SIDE - 2, SIDE))
MATRIX = scipy.sparse.csr_matrix(scipy.sparse.kron(BAND, BAND))
IMAGE = np.where(np.hypot(*np.ogrid[-32:32, -32:32]) % 20 < 10, 1.0, -1.0)


def slices(x):
    return sum(KERNEL[i, j] * x[i : SIDE - 2 + i, j : SIDE - 2 + j] for i in range(3) for j in range(3))


BLURS = {
    "shifted slices": slices,
    "a sparse matrix": lambda x: pytensor.sparse.structured_dot(MATRIX, x.reshape((-1, 1)) * 1.0).reshape((62, 62)),
    "a convolution": lambda x: convolve2d(x, KERNEL, mode="valid"),
    "a dense matrix": lambda x: (pt.as_tensor(MATRIX.toarray()) @ x.ravel()).reshape((62, 62)),
}


RESPONSES = {
    "Normal": lambda rng, mean: rng.normal(mean, 1.0),
    "logistic": lambda rng, log_odds: rng.binomial(1, 1 / (1 + np.exp(-log_odds))),
    "Poisson": lambda rng, predictor: rng.poisson(np.exp(predictor / 2)),
}


def timed(draws, tune, **settings):
    """The result, and the seconds of all the draws."""
    clock = []
    quiet = {"progressbar": False, "compute_convergence_checks": False, "nuts_sampler": "pymc", "random_seed": 1}
    result = pm.sample(
        draws, tune=tune, chains=1, callback=lambda **_: clock.append(time.process_time()), **quiet, **settings
    )
    return result, clock[-1] - clock[-1 - draws]


def seconds_a_step(step, point, steps):
    step.step(point)
    start = time.process_time()
    for _ in range(steps):
        step.step(point)
    return (time.process_time() - start) / steps


def blur():
    rng = np.random.default_rng(0)
    rows = []
    for name, mean in {"none: a site-wise child": lambda x: x, **BLURS}.items():
        clean = slices(IMAGE) if name in BLURS else IMAGE
        draws = 20 if "dense" in name else 1000
        with pm.Model():
            x = pmi.Ising("x", 0.4, graph=pmi.lattice(IMAGE.shape))
            pm.Normal("y", mean(x), pm.HalfNormal("sigma"), observed=rng.normal(clean, 0.5))
            step = pmi.IsingGibbs([x])
            result, seconds = timed(draws, max(draws // 4, 40), step=step)
        point = {"x": result["posterior"]["x"].values[0, -1], "sigma_log__": np.array(np.log(0.5))}
        ess = arviz_statistics().ess(result["posterior"]["sigma"].values) / seconds if draws > 100 else np.nan
        rows.append((name, seconds / draws, seconds_a_step(step, point, 200), step.sweeps, ess))
    print_table(
        [
            "Blur written as",
            "ms a draw",
            "Of which the field's step",
            "Its sweeps",
            "Effective draws of sigma a second",
        ],
        [
            (name, f"{1e3 * draw:.2f} ({draw / rows[0][1]:.1f}×)", f"{1e3 * own:.2f}", sweeps, f"{ess:.0f}")
            for name, draw, own, sweeps, ess in rows
        ],
    )


def counts():
    data = np.random.default_rng(0).poisson(10 * np.exp(slices(IMAGE)))
    times = []
    for draws in (3, 300):
        with pm.Model():
            x = pmi.Ising("x", 0.4, graph=pmi.lattice(IMAGE.shape))
            pm.Poisson("y", pm.HalfNormal("gain", 20) * pt.exp(slices(x)), observed=data)
            step = pmi.IsingGibbs([x])
            if not times:
                step._coupled_sweeps = None
            times.append(timed(draws, draws, step=step)[1] / draws)
    row = ("Poisson counts", f"{1e3 * times[0]:.0f}", f"{1e3 * times[1]:.2f} ({times[0] / times[1]:.0f}×)")
    print_table(["ms a draw", "Site by site", "A colour at a time"], [row])


def regression(kind="Normal"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1000))
    truth = np.zeros(1000)
    for start in (100, 400, 700):
        truth[start : start + 8] = rng.normal(0, 0.5, 8)
    y = RESPONSES[kind](rng, X @ truth)
    rows = []
    for name, draws, tune in [("`BinaryGibbsMetropolis`", 500, 150), ("`IsingGibbs`", 500, 150)]:
        with pm.Model():
            if rows:
                x = pmi.Ising("x", 3.0, -4.0, graph=pmi.lattice(1000), encoding="binary")
            else:
                x = pm.Bernoulli("x", 0.5, shape=1000, initval=np.zeros(1000, int))
                pm.Potential("prior", 3.0 * (x[1:] * x[:-1]).sum() - 4.0 * x.sum())
            beta = pm.Normal("beta", 0, 0.5, shape=1000)
            if kind == "Normal":
                pm.Normal("y", X @ (beta * x), pm.HalfNormal("other"), observed=y)
            elif kind == "logistic":
                pm.Bernoulli("y", logit_p=pm.Normal("other") + X @ (beta * x), observed=y)
            else:
                pm.Poisson("y", pt.exp(pm.Normal("other") + X @ (beta * x) / 2), observed=y)
            result, seconds = timed(draws, tune)
        rows.append((name, seconds, result["posterior"]["x"].values.astype(float), result["posterior"]["other"].values))
    inclusion = rows[1][2].mean(axis=(0, 1))
    unsure = np.flatnonzero(np.abs(inclusion - 0.5) < 0.45)
    ess = arviz_statistics().ess
    table = []
    for name, seconds, x, other in rows:
        # An indicator that never moved has told nothing of its probability.
        each = [ess(x[..., site], method="mean") if x[..., site].std() else 1.0 for site in unsure]
        rates = np.array([min(each), np.median(each), ess(x.sum(axis=-1)), ess(other)], float) / seconds
        table.append((name, f"{1e3 * seconds / x.shape[1]:.0f}", *(f"{rate:.2f}" for rate in rates)))
    header = [f"Worst of {len(unsure)} unsure indicators", "Their median", "Number included", "sigma or intercept"]
    print_table([f"{kind}: effective draws a second", "ms a draw", *header], table)


def logistic():
    regression("logistic")


def poisson():
    regression("Poisson")


if __name__ == "__main__":
    logging.getLogger("pymc").setLevel(logging.ERROR)
    for work in sys.argv[1:] or ["blur", "counts", "regression", "logistic", "poisson"]:
        globals()[work]()
