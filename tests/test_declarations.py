"""What the package imports is declared with a lower bound. `.ci/run lowest` tries those bounds."""

import re
import sys
import tomllib
from pathlib import Path

from .test_layers import LAYER_OF, ROOT, imported_parts

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def test_every_import_is_declared_with_a_lower_bound():
    extras = PROJECT["optional-dependencies"]
    requirements = [*PROJECT["dependencies"], *extras["sklearn"], *extras["dimod"]]
    declared = {re.match(r"([\w-]+)>=", each)[1].replace("scikit-learn", "sklearn") for each in requirements}
    imported = set()
    for path in ROOT.rglob("*.py"):
        package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
        imported.update(imported_parts(path.read_text(encoding="utf-8"), package))
    assert imported - declared - sys.stdlib_module_names - {*LAYER_OF} == set()
