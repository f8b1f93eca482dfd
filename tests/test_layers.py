"""The package's structure: imports point down, and only the families know which kind of model they are."""

import ast
import graphlib
import importlib.util
import re
from collections import Counter
from pathlib import Path

import pytest

import pymc_ising

ROOT = Path(pymc_ising.__file__).parent
LAYERS = [
    {"_base", "_kernels"},
    {"_exact", "_samplers", "_markov"},
    {"_families"},
    {"_models", "_symbolic", "_simulation", "_likelihood", "_learn", "_diagnose", "_results", "_compat", "_mcmc"}
    | {"_studies", "pytensor", "arviz", "arviz_base", "arviz_stats"},
    {"_pymc", "pymc"},
    {"_storage", "plots", "estimators", "matplotlib", "sklearn"},
    {"__init__"},
]
MODULES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in sorted(ROOT.rglob("*.py"))}
KINDS = re.compile(
    r"(Ising|RBM|Potts|Ordinal|Pairwise|Graph|Categorical)(Model|Family|RV|Gibbs)|'(Ising|RBM|Potts|Ordinal|Pairwise)'"
    r"|attr\(.*'(graph|W|n_hidden)'|\.graph is None"
)
# These read a user's arguments.
MAY_ASK_THE_KIND = ("_families.", "_models.", "_pymc.distributions", "_pymc.categorical", "_learn.start", "plots.")
MAY_ASK_THE_KIND += ("_pymc.pairwise",)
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


def tree_of(name):
    return ast.parse(MODULES[name].read_text(encoding="utf-8"))


def imported_modules(name):
    """Imports inside functions count too."""
    for node in ast.walk(tree_of(name)):
        if isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
            for alias in node.names:
                options = (f"{source}.{alias.name}", f"{source}.{alias.name}.__init__", source, f"{source}.__init__")
                yield from [option for option in options if option in MODULES][:1]


def test_no_import_cycles():
    imports = {name: set(imported_modules(name)) for name in MODULES}
    assert "pymc_ising._families.family" in imports["pymc_ising._families.binary"]
    graphlib.TopologicalSorter(imports).prepare()


def questions_of_kind(tree):
    for node in ast.walk(tree):
        is_call = isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith(("instance", "subclass", "attr"))
        if (is_call or isinstance(node, ast.Compare | ast.MatchClass)) and KINDS.search(ast.unparse(node)):
            yield ast.unparse(node)


def test_only_families_and_argument_parsing_ask_the_kind():
    others = [name for name in MODULES if not name.removeprefix("pymc_ising.").startswith(MAY_ASK_THE_KIND)]
    assert [(name, question) for name in others for question in questions_of_kind(tree_of(name))] == []


@pytest.mark.parametrize(
    "source", ["isinstance(m, RBMModel)", "f.name == 'RBM'", "field.graph is None", "hasattr(m, 'graph')"]
)
def test_every_form_of_the_question_is_seen(source):
    assert list(questions_of_kind(ast.parse(source))) == [source]


def test_no_class_name_has_two_meanings():
    classes = (node for name in MODULES for node in ast.walk(tree_of(name)) if isinstance(node, ast.ClassDef))
    assert [name for name, count in Counter(node.name.lstrip("_") for node in classes).items() if count > 1] == []


def test_the_samplers_of_posteriors_know_no_graph_library():
    for name in (name for name in MODULES if "._mcmc." in name):
        imported = set(imported_parts(MODULES[name].read_text(encoding="utf-8"), name.rpartition(".")[0]))
        assert imported.isdisjoint({"pytensor", "arviz", "xarray", "_compat", "_symbolic"}), name
