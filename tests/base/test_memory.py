import sys
import tracemalloc
from contextlib import contextmanager

import psutil
import pytest

import pymc_ising as pmi
from pymc_ising._base import memory

MB = 10**6
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")


@contextmanager
def ulimit(name, spare):
    """Leave this process `spare` bytes more than it has now."""
    process, resource = psutil.Process(), getattr(psutil, f"RLIMIT_{name}")
    before, usage = process.rlimit(resource), process.memory_info()
    process.rlimit(resource, ((usage.vms if name == "AS" else usage.data) + spare, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource, before)


@on_linux
@pytest.mark.parametrize("name", ["AS", "DATA"])
def test_a_graph_past_ulimit_is_refused_before_any_memory_is_taken(name):
    tracemalloc.start()
    try:
        with ulimit(name, 500 * MB), pytest.raises(ValueError, match=r"1\.0 GB, and 0\.5 GB are free"):
            pmi.complete(8000)
        assert tracemalloc.get_traced_memory()[1] < MB
    finally:
        tracemalloc.stop()


@on_linux
def test_the_dense_kernels_matrices_are_checked():
    model = pmi.IsingModel(0.0, graph=pmi.Graph(4000, [(i, j) for i in range(300) for j in range(300, 4000)]))
    with ulimit("AS", 150 * MB), pytest.raises(ValueError, match=r"4,000 nodes.* would take 0\.[23] GB"):
        pmi.simulate(model, 1, tune=0, chains=1, cores=1, method="gibbs")


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 900, "memory.current": 700, "memory.stat": "active_file 40\ninactive_file 60"}),
        ("0::/job/step", {"job/memory.max": 800, "job/memory.current": 500, "job/step/memory.max": "max"}),
        (
            "5:cpu:/docker/1\n4:memory:/docker/1",
            {
                "memory/memory.limit_in_bytes": 900,
                "memory/memory.usage_in_bytes": 700,
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100",
            },
        ),
    ],
)
def test_what_a_container_already_uses_is_not_free(own, files, tmp_path, monkeypatch):
    for name, content in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_ALL_GROUPS", tmp_path)
    assert memory.available_bytes() == 300
