"""Compiled code is keyed on all its source. `.ci/upgrade` tries a real upgrade."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytensor.tensor as pt
import pytest

import pymc_ising
from pymc_ising._base import sources
from pymc_ising._symbolic import python_op, totals

ROOT = Path(pymc_ising.__file__).parent
MODULES = {
    "__init__": "",
    "constants": "FACTOR = 2",
    "unused": "",
    "parts": """
from typing import NamedTuple
from ._kernels.compile import inlined
from .constants import FACTOR
class Old(NamedTuple):
    x: int
@inlined
def scale(pair):
    return FACTOR * pair.x
""",
    "loops": """
from typing import TYPE_CHECKING
from . import parts
from ._kernels.compile import kernel
if TYPE_CHECKING:
    from . import unused
@kernel
def run(pair):
    return parts.scale(pair)
""",
}


@pytest.fixture
def package(tmp_path):
    """A few modules of our own making, around the real cache."""
    for name in ("_base/sources.py", "_kernels/compile.py"):
        (tmp_path / "toy" / name).parent.mkdir(parents=True)
        shutil.copy(ROOT / name, tmp_path / "toy" / name)
    for name, source in MODULES.items():
        (tmp_path / "toy" / f"{name}.py").write_text(source)
    return tmp_path / "toy"


def run(package, name="Old"):
    """The kernel's result, and whether it came from the cache."""
    code = f"from toy import loops, parts; print(loops.run(parts.{name}(7)), len(loops.run.stats.cache_hits))"
    variables = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    output = subprocess.check_output([sys.executable, "-Bc", code], cwd=package.parent, env=variables)
    return tuple(map(int, output.split()))


def test_a_kernel_is_compiled_again_only_if_its_source_changes(package):
    assert run(package) == (14, 0)
    (package / "unused.py").write_text("CHANGED = True")
    (package / "loops.py").write_text(MODULES["loops"])
    assert run(package) == (14, 1)
    (package / "constants.py").write_text("FACTOR = 3")
    assert run(package) == (21, 0)
    (package / "parts.py").write_text(MODULES["parts"].replace("Old", "New"))
    assert run(package, "New") == (21, 0)
    assert len(list(package.glob("__pycache__/*.nb?"))) == 2


def test_processes_that_start_together_compile_a_kernel_once(package):
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(run, [package] * 2)) == [(14, 0), (14, 1)]


def test_compiling_is_announced_and_loading_is_not(package):
    code = "import logging; logging.basicConfig(level='INFO'); from toy import loops, parts; loops.run(parts.Old(7))"
    command = [sys.executable, "-Bc", code + "; loops.run(parts.Old(0.5))"]
    outputs = [subprocess.check_output(command, cwd=package.parent, stderr=subprocess.STDOUT) for _ in range(2)]
    assert [output.count(b"INFO:pymc.ising:Compiling kernels") for output in outputs] == [1, 0]


@pytest.mark.parametrize(
    "change",
    [
        "del caching.IndexDataCacheFile",
        "caching.FunctionCache.__init__ = lambda self, function: None",
        "caching.FunctionCache.load_overload = caching.FunctionCache.save_overload = lambda self: None",
        "caching.CacheImpl._locator_classes = []",
    ],
    ids=["class gone", "index moved", "other arguments", "no folder"],
)
def test_kernels_run_without_a_cache_if_numbas_differs(package, change):
    code = f"from numba.core import caching; {change}; from toy import loops, parts; print(loops.run(parts.Old(7)))"
    result = subprocess.run([sys.executable, "-Bc", code], cwd=package.parent, capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr.count("cannot be cached")) == ("14", 1), result.stderr


def test_an_ops_key_holds_the_source_of_its_module_and_of_the_families(monkeypatch):
    node = totals.WithTotal()(pt.vector(), pt.scalar()).owner
    key = python_op._call_from_numba(node.op, node)[1]
    monkeypatch.setattr(totals.WithTotal, "source_key", "another version")
    assert python_op._call_from_numba(node.op, node)[1] != key

    read = sources._read
    draw = pymc_ising._pymc.variables.SeededDraw
    assert sources.source_digest.__wrapped__(draw.__module__) == draw.source_key
    monkeypatch.setattr(sources, "_read", lambda name: (b"new", []) if name.endswith("_families.ising") else read(name))
    assert sources.source_digest.__wrapped__(draw.__module__) != draw.source_key


def test_nothing_uses_numbas_own_cache_or_hides_an_import_from_the_key():
    for path in ROOT.rglob("*.py"):
        source = path.read_text(encoding="utf-8")
        assert "cache=True" not in source, path
        assert not any(line.startswith(("import pymc_ising", "from pymc_ising")) for line in source.splitlines()), path
