"""A digest of the source that a module depends on, for the keys of compiled code."""

import ast
import hashlib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

_ROOT = Path(__file__).parents[2]


@cache
def source_digest(*modules: str) -> str:
    """A hash of these modules, and of every module of the package that they import, directly or not.

    Imports under ``if TYPE_CHECKING`` do not count. Call it at import: later, an upgrade may have replaced the files.
    """
    hashes: dict[str, bytes] = {}
    waiting = list(modules)
    while waiting:
        if (module := waiting.pop()) not in hashes:
            hashes[module], imported = _read(module)
            waiting += imported
    return hashlib.sha256(b"".join(hashes[module] for module in sorted(hashes))).hexdigest()[:16]


@cache
def _read(module: str) -> tuple[bytes, list[str]]:
    """A module's own hash, and what it imports from the package, which is always by relative name."""
    path = _path(module)
    assert path is not None
    source = path.read_bytes()
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    imported = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            imported += [f"{parent}.{one.name}" if _path(f"{parent}.{one.name}") else parent for one in node.names]
    return hashlib.sha256(source).digest(), imported


def _path(module: str) -> Path | None:
    stem = _ROOT.joinpath(*module.split("."))
    return next((path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file()), None)
