"""PyMC's own features, on the routes that sample a private copy of the model."""

import inspect
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pymc_ising as pmi
from pymc_ising._compat import inference_data, result_groups
from pymc_ising._pymc.copies import lowered_model

from ..symbolic.backends import NUMPY

GRAPH = pmi.complete(["sad", "tired", "tense"])
ROWS = (np.random.default_rng(0).random((40, 3)) < 0.4).astype(int)
GAPS = np.where(np.arange(120).reshape(40, 3) % 20 == 0, np.nan, ROWS)
COORDS = {"edge": GRAPH.edge_labels, "item": GRAPH.labels}
SHORT = {"tune": 5, "chains": 1, "progressbar": False, "compute_convergence_checks": False, "random_seed": 1}

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(missing cells|log_likelihood|cannot be trusted|experimental|deprecated)"
)
any_route = pytest.mark.parametrize("method", ["exchange", "langevin"])


def small_model(observed=ROWS, **options):
    with pm.Model(coords=COORDS) as model:
        pmi.Ising("x", pm.Normal("J"), pm.Normal("b"), graph=GRAPH, encoding="binary", observed=observed, **options)
    return model


@pytest.fixture
def zarr_trace(tmp_path):
    zarr = pytest.importorskip("zarr")
    from pymc.backends import zarr as backend

    if not getattr(backend, "_zarr_available", True):
        pytest.skip(f"this PyMC cannot use zarr {zarr.__version__}")
    return backend.ZarrTrace(str(tmp_path / "trace.zarr"), draws_per_chunk=500)


@pytest.mark.parametrize("method", [pytest.param("exchange", marks=pytest.mark.slow), "langevin"])
def test_a_zarr_trace_gives_the_same_result(method, zarr_trace, tmp_path):
    options = {**SHORT, "draws": 50, "method": method, "model": small_model(GAPS), method: {"steps": 1}}
    stored = pmi.sample(trace=zarr_trace, **options)
    plain = pmi.sample(**options)
    pmi.save(stored, tmp_path / "draws.nc")
    for result in (stored, pmi.load(tmp_path / "draws.nc")):
        np.testing.assert_array_equal(result["posterior"]["x_unobserved"], plain["posterior"]["x_unobserved"])
        assert sorted(pmi.diagnose(result).problems) == sorted(pmi.diagnose(plain).problems)
        assert result["posterior"].attrs["ising_sweeps"] == plain["posterior"].attrs["ising_sweeps"]
    assert zarr_trace.posterior.attrs["ising_method"] == method


def test_statistics_are_read_under_the_prefixes_of_a_zarr_trace():
    """This one needs no zarr, so it runs on both PyMC lines."""
    with pm.Model():
        pmi.Ising("x", 0.1, graph=GRAPH)
        groups = result_groups(pm.sample(400, **SHORT))
    stats = groups["sample_stats"]
    stats = stats.rename({name: f"sampler_0__{name}" for name in stats})
    assert pmi.diagnose(inference_data({**groups, "sample_stats": stats})).ok
    diverging = stats["sampler_0__x_flip_rate"] >= 0
    stats = stats.assign(sampler_1__diverging=~diverging, sampler_2__diverging=diverging)
    [problem] = pmi.diagnose(inference_data({**groups, "sample_stats": stats})).problems
    assert "400 divergences" in problem


def test_a_healthy_run_in_a_zarr_trace_passes(zarr_trace):
    with pm.Model():
        pmi.Ising("x", 0.1, graph=GRAPH)
        assert pmi.diagnose(pm.sample(400, trace=zarr_trace, **SHORT)).ok


def test_a_zarr_trace_that_is_returned_is_judged_too(zarr_trace):
    with small_model():
        trace = pmi.sample(3, method="exchange", trace=zarr_trace, return_inferencedata=False, **SHORT)
    assert trace.posterior.attrs["ising_sweeps"] == 0


def hierarchy(dists):
    """The same model from `pymc` or from `pymc.dims`."""
    with pm.Model(coords=COORDS) as model:
        scale = dists.HalfNormal("scale")
        J = dists.Deterministic("J", scale * dists.Normal("z", dims=("edge",)), dims=("edge",))
        b = dists.Uniform("b", -3, 3, dims=("item",), initval=np.full(3, 0.5))
        dists.Normal("other", b.sum(), 2)
        pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=GAPS)
    return model


@pytest.mark.slow
@any_route
def test_priors_from_pymc_dims_give_the_same_draws(method):
    import pymc.dims as pmd

    options = {**SHORT, "method": method, method: {"steps": 1}}
    with_dims, plain = (pmi.sample(3, model=hierarchy(dists), **options)["posterior"] for dists in (pmd, pm))
    assert with_dims["J"].dims == ("chain", "draw", "edge")
    for name in ("J", "b", "other"):
        np.testing.assert_allclose(with_dims[name], plain[name], rtol=1e-4)


def test_edges_are_selected_through_pymc_dims():
    import pymc.dims as pmd

    if not hasattr(pmd, "Bernoulli"):
        pytest.skip("this `pymc.dims` has no Bernoulli")
    tables = []
    for dists in (pmd, pm):
        with pm.Model(coords=COORDS):
            J = dists.Bernoulli("included", 0.3, dims=("edge",)) * dists.Normal("slab", dims=("edge",))
            pmi.Ising("x", dists.Deterministic("J", J, dims=("edge",)), graph=GRAPH, encoding="binary", observed=ROWS)
            tables.append(pmi.edge_table(pmi.sample(10, langevin={"steps": 1}, **SHORT)))
    pd.testing.assert_frame_equal(*tables)


def test_a_lowered_model_has_the_same_density():
    import pymc.dims as pmd

    with pm.Model(coords={**COORDS, "group": range(2)}) as model:
        shift = pmd.Data("shift", np.array([0.5, 1.0]), dims=("group",))
        b = pmd.ZeroSumNormal("b", core_dims="item")
        J = pmd.LogNormal("J", shift, dims=("group", "edge"))
        pmd.Normal("y", J.sum("edge"), observed=shift)
        pmd.Potential("tilt", b.isel(item=0))
        pmi.Ising("x", J, b, graph=GRAPH, encoding="binary", observed=ROWS[:2])
    point = {
        name: value + np.random.default_rng(1).random(value.shape) for name, value in model.initial_point().items()
    }
    np.testing.assert_allclose(lowered_model(model).compile_logp()(point), model.compile_logp()(point))


def test_a_step_built_on_pymc_dims_is_refused():
    import pymc.dims as pmd

    with small_model():
        step = pm.NUTS([pmd.Normal("other", dims=("item",))])
        with pytest.raises(ValueError, match=r"'other' here, as they come from `pymc\.dims`"):
            pmi.sample(method="exchange", step=step)


@any_route
@pytest.mark.parametrize("argument", ["compile_kwargs", "backend"])
def test_the_back_end_reaches_every_step(method, argument, monkeypatch):
    if argument not in inspect.signature(pm.sample).parameters:
        pytest.skip(f"this PyMC has no `{argument}`")
    mode = NUMPY.excluding("a mode of its own")
    modes = []
    compile = pm.pytensorf.compile

    def recording(*inputs, **settings):
        if sys._getframe(1).f_globals["__name__"] == "pymc_ising._pymc.compiled":
            modes.append(settings.get("mode"))
        return compile(*inputs, **settings)

    monkeypatch.setattr(pm.pytensorf, "compile", recording)
    given = mode if argument == "backend" else {"mode": mode, "on_unused_input": "ignore"}
    idata_kwargs = {"log_likelihood": True}
    pmi.sample(2, method=method, model=small_model(GAPS), idata_kwargs=idata_kwargs, **{argument: given}, **SHORT)
    assert mode in modes
    assert None not in modes


@pytest.mark.parametrize("method", ["exact", "exchange", "langevin"])
def test_idata_kwargs_label_the_log_likelihood(method):
    people = [f"p{row}" for row in range(40)]
    idata_kwargs = {"log_likelihood": True, "dims": {"x": ["person", "item"]}, "coords": {"person": people}}
    idata = pmi.sample(2, method=method, model=small_model(), idata_kwargs=idata_kwargs, nuts_sampler="pymc", **SHORT)
    groups = result_groups(idata)
    last = groups["posterior"].isel(chain=0, draw=-1)
    model = pmi.IsingModel(last["J"], last["b"], graph=GRAPH, encoding="binary")
    assert groups["log_likelihood"]["x"].dims == ("chain", "draw", "person")
    np.testing.assert_allclose(
        groups["log_likelihood"]["x"].sel(person="p7")[0, -1], pmi.log_likelihood(model, ROWS[7])
    )


def test_total_size_is_served_exactly_or_refused_with_a_cure():
    model = small_model(total_size=400)
    assert pmi.sample(2, model=model, nuts_sampler="pymc", **SHORT)["posterior"].attrs["ising_method"] == "exact"
    with pytest.raises(ValueError, match=r"does without it\. Observe all the rows and leave `total_size` out"):
        pmi.sample(method="langevin", model=model)
    with pm.Model():
        rows = pm.Minibatch(np.ones((50, 40)), batch_size=5)
        pmi.Ising("x", pm.Normal("J"), graph=pmi.complete(40), observed=rows, total_size=50)
        with pytest.raises(ValueError, match=r"out of reach\. Observe all the rows") as caught:
            pmi.sample()
    assert "sample" not in str(caught.value)
