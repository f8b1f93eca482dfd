"""Imports point down only."""

import ast
import importlib.util
from pathlib import Path

import pytest

import pymc_ising

ROOT = Path(pymc_ising.__file__).parent
LAYERS = [
    {"_base", "_kernels"},
    {"_models", "_exact", "_samplers", "_markov"},
    {
        "_symbolic",
        "_inference",
        "_learn",
        "_compat",
        "pytensor",
        "arviz",
        "arviz_base",
        "arviz_stats",
        "xarray",
    },
    {"_pymc", "pymc"},
    {"_diagnose", "_storage", "plots", "estimators", "matplotlib", "sklearn"},
    {"__init__"},
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names}


def imported_parts(source, package):
    """The top-level part of our package, or the library, behind each import."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = ""
            if isinstance(node, ast.ImportFrom):
                prefix = importlib.util.resolve_name("." * node.level + (node.module or ""), package) + "."
            for alias in node.names:
                parts = [*(prefix + alias.name).split("."), "__init__"]
                is_ours = parts[0] == "pymc_ising"
                yield (parts[1] if parts[1] in LAYER_OF else "__init__") if is_ours else parts[0]


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda path: path.relative_to(ROOT).as_posix())
def test_imports_point_down(path):
    place = path.relative_to(ROOT.parent).with_suffix("").parts
    imported = imported_parts(path.read_text(encoding="utf-8"), ".".join(place[:-1]))
    assert [name for name in imported if LAYER_OF.get(name, 0) > LAYER_OF[place[1]]] == []


def test_every_form_of_import_is_seen():
    source = "import pymc.step_methods\nfrom .. import plots, sample\ndef f():\n    from .._pymc.steps import x"
    assert list(imported_parts(source, "pymc_ising._base")) == ["pymc", "plots", "__init__", "_pymc"]
