"""What `simulate` promises besides the right distribution."""

import hashlib
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import pymc_ising as pmi
from pymc_ising._simulation import parallel
from tests import oracle

SMALL = oracle.random_ising(pmi.lattice((3, 4)))
LARGE = pmi.lattice((256, 300), periodic=True)
CASES = {
    "packed team": (pmi.IsingModel(0.44, graph=LARGE), {"chains": 1, "method": "gibbs"}),
    "blocks team": (oracle.random_ising(LARGE), {"chains": 1, "method": "gibbs"}),
    "Potts team": (pmi.PottsModel(1.0, [0.1, 0, 0], n_states=3, graph=LARGE), {"chains": 1, "method": "gibbs"}),
    "ordinal team": (pmi.OrdinalModel(0.1, [-0.4, -0.9], n_states=3, graph=LARGE), {"chains": 1, "method": "gibbs"}),
    "lanes": (SMALL, {"chains": 70, "method": "gibbs"}),
    "dense": (oracle.random_ising(pmi.complete(40), scale=0.1), {"method": "gibbs"}),
    "wolff": (pmi.IsingModel(0.44, graph=pmi.lattice((32, 32))), {"method": "cluster"}),
    "swendsen-wang": (SMALL, {"method": "cluster"}),
    "tempering": (SMALL, {"method": "tempering"}),
    "exact": (SMALL, {"chains": 40}),
    "coupling": (pmi.IsingModel(0.2, graph=pmi.lattice((40, 40))), {"method": "exact"}),
    "rbm": (oracle.random_rbm(50, 40, scale=0.2), {"chains": 12, "method": "gibbs"}),
}


def run(case, **changes):
    model, settings = CASES[case]
    return pmi.simulate(model, 20, **{"tune": 40, "thin": 2, "random_seed": 3, **settings, **changes})


def assert_same(first, second):
    for group in ("posterior", "last_state", "sample_stats"):
        for name in first[group].data_vars if hasattr(first, group) else ():
            xr.testing.assert_equal(first[group][name], second[group][name])


@pytest.mark.parametrize("case", CASES)
def test_threads_and_rounds_change_no_draw(case, monkeypatch):
    alone = run(case, cores=1)
    monkeypatch.setattr(parallel, "_THREADS_FROM_WORK", 0)
    assert_same(alone, run(case, cores=2))
    monkeypatch.setattr(parallel, "_FIRST_ROUND_WORK", 1)
    monkeypatch.setattr(parallel, "_LOCAL_SECONDS", 0)
    assert_same(alone, run(case, cores=3))
    energies = alone["posterior"]["energy"].values
    assert len(np.unique(energies, axis=0)) == len(energies)
    assert not np.array_equal(energies, run(case, random_seed=4)["posterior"]["energy"])
    np.testing.assert_array_equal(energies, run(case, keep_states=False)["posterior"]["energy"])


@pytest.mark.parametrize("case", ["Potts team", "ordinal team"])
def test_a_team_adds_up_the_whole_energy(case, monkeypatch):
    monkeypatch.setattr(parallel, "_THREADS_FROM_WORK", 0)
    draws = run(case, tune=0, thin=1, cores=2)["posterior"]
    np.testing.assert_allclose(draws["energy"][0, -2:], CASES[case][0].energy(draws["x"].values[0, -2:]))


def test_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for case in ("lanes", "tempering", "exact", "rbm"):
            assert_same(run(case), run(case, executor=pool))
        pool.submit(os._exit, 1).exception()
        with pytest.raises(BrokenExecutor):
            run("dense", executor=pool)


@pytest.mark.slow
def test_dask_cluster():
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        for case in ("dense", "tempering"):
            assert_same(run(case), run(case, executor=client.get_executor()))


@pytest.mark.parametrize(("failure", "raised"), [(OSError, OSError), (KeyboardInterrupt, RuntimeError)])
def test_a_worker_that_fails_late_is_an_error(failure, raised, monkeypatch):
    def fail():
        raise failure

    class Flaky(ThreadPoolExecutor):
        calls = 0

        def submit(self, *arguments):
            self.calls += 1
            return super().submit(fail) if self.calls == 14 else super().submit(*arguments)

    monkeypatch.setattr(parallel, "_FIRST_ROUND_WORK", 1)
    monkeypatch.setattr(parallel, "_REMOTE_SECONDS", 0)
    with Flaky(2) as pool, pytest.raises(raised):
        run("dense", tune=0, executor=pool)


def test_ctrl_c_returns_the_draws_so_far(monkeypatch):
    whole, run_round, calls = run("dense", tune=0, thin=1), parallel._run_round, iter(range(8))

    def interrupted(*arguments):
        results = run_round(*arguments)
        if next(calls) == 7:
            raise KeyboardInterrupt
        return results

    monkeypatch.setattr(parallel, "_FIRST_ROUND_WORK", 1)
    monkeypatch.setattr(parallel, "_LOCAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "_run_round", interrupted)
    with pytest.warns(UserWarning, match="7 of 20 draws"):
        part = run("dense", tune=0, thin=1)
    np.testing.assert_array_equal(part["posterior"]["x"], whole["posterior"]["x"][:, :7])
    np.testing.assert_array_equal(part["last_state"]["x"], whole["posterior"]["x"][:, 6])


def test_ctrl_c_need_not_wait_for_a_long_draw(monkeypatch):
    whole = run("tempering", tune=0, thin=70)
    run_round = parallel._run_round
    lengths = []

    def interrupted(pool, workers, groups, work):
        lengths.append(work.draws * work.thin)
        if sum(lengths) > 15 * 70 + 30:
            raise KeyboardInterrupt
        return run_round(pool, workers, groups, work)

    monkeypatch.setattr(parallel, "_FIRST_ROUND_WORK", 1)
    monkeypatch.setattr(parallel, "_LOCAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "_run_round", interrupted)
    with pytest.warns(UserWarning, match="15 of 20 draws"):
        part = run("tempering", tune=0, thin=70)
    assert max(lengths) == 1
    np.testing.assert_array_equal(part["posterior"]["x"], whole["posterior"]["x"][:, :15])
    np.testing.assert_array_equal(part["last_state"]["x"], whole["posterior"]["x"][:, 14])
    for name in ("swap_rate", "round_trips"):
        assert part["sample_stats"][name].any()
        np.testing.assert_allclose(part["sample_stats"][name], whole["sample_stats"][name][:, :15])


@pytest.mark.parametrize(
    "model",
    [
        pmi.IsingModel(40.0, graph=pmi.complete(5)).to_encoding("binary"),
        pmi.RBMModel(np.full((3, 3), 40), encoding="spin"),
    ],
)
def test_a_run_goes_on_from_its_last_states(model):
    first = pmi.simulate(model, 5, chains=16, method="gibbs", keep_states=False, random_seed=0)
    assert set(first["posterior"].data_vars) == {"energy", "magnetization"}
    second = pmi.simulate(model, 5, chains=16, method="gibbs", initial=first, random_seed=1)
    ends = [result["posterior"]["magnetization"].values[:, -1] for result in (first, second)]
    assert len(set(ends[0])) == 2
    np.testing.assert_array_equal(*ends)


def test_labels_and_arviz():
    model = pmi.IsingModel(0.3, graph=pmi.complete(["a", "b", "c"]), encoding="binary")
    result = pmi.simulate(model, 50, clamp=pd.Series({"c": "no", "a": "yes", "b": None}), random_seed=0)
    means = result["posterior"]["x"].mean(["chain", "draw"]).to_series()
    assert (means["a"], means["c"]) == (1, 0)
    assert 0 < means["b"] < 1
    assert list(az.summary(result, var_names=["energy"]).index) == ["energy"]


@pytest.mark.parametrize("method", ["auto", "gibbs", "cluster", "tempering", "exact"])
@pytest.mark.parametrize("model", [SMALL, oracle.random_rbm(3, 2, "spin")])
def test_everything_clamped(model, method):
    clamp = -np.ones(model.graph.shape if model is SMALL else 5)
    assert (pmi.simulate(model, 3, tune=2, method=method, clamp=clamp)["posterior"]["magnetization"] == -1).all()


def test_symmetry_is_recorded():
    symmetric = pmi.IsingModel(SMALL.J, graph=SMALL.graph).to_encoding("binary")
    flags = [pmi.simulate(model, 1)["posterior"].attrs["ising_symmetric"] for model in (symmetric, SMALL)]
    assert flags == [1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draws": 10**12}, "`thin`.*`keep_states"),
        ({"draws": 0}, "draws"),
        ({"thin": 1.5}, "thin"),
        ({"method": "metropolis"}, "one of"),
        ({"beta": np.nan}, "finite"),
        ({"initial": np.zeros((3, 4))}, "binary"),
        ({"initial": np.ones((3, 3, 4))}, "each of the 4 chains"),
        ({"initial": np.full((3, 4), np.nan)}, "missing"),
        ({"clamp": np.ones((4, 3))}, "shape"),
        ({"clamp": np.ones((2, 3, 4))}, "one state"),
        ({"executor": 4}, "Executor"),
        ({"random_seed": -1}, "random_seed"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pmi.simulate(SMALL, **arguments)


def fingerprint():
    results = [run(case)["last_state"] for case in CASES if case != "exact"]
    return hashlib.sha256(b"".join(r[name].values.tobytes() for r in results for name in r.data_vars)).hexdigest()


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="it asks the compiler for older x86 processors")
@pytest.mark.thorough
def test_draws_do_not_depend_on_the_instruction_set(tmp_path):
    features = "+avx2,+fma,+bmi,+bmi2,+popcnt"
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", f"import {__name__} as tests; print(tests.fingerprint())"]
    output = subprocess.check_output(command, env=os.environ | older, cwd=Path(__file__).parents[2], text=True)
    assert output.split()[-1] == fingerprint()
