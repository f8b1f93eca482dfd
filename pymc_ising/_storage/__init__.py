"""Layer 4: models and fits in files, without pickle."""

import os
from pathlib import Path
from typing import Any

from .archive import damaged, read_archive, write_archive
from .kinds import Saved, describe, rebuild

__all__ = ["load", "save"]


def save(obj: Saved, path: str | os.PathLike) -> None:
    """Write a model or a fit to a file, replacing any that is there.

    The file is a ZIP archive of JSON and NumPy arrays, and holds no code. It is written under another name and
    then renamed, so a crash leaves the old file whole.

    Parameters
    ----------
    obj
        A `Graph`, `IsingModel`, `RBMModel` or `LabelledRBMModel`, or the result of `fit_younes`, `fit_cd` or
        `fit_markov_chain`. A learner's fit is saved with all that `resume` needs, but without its data.
    path
        The file's name, which is used as it is. ``.npz`` is a fitting suffix.
    """
    if isinstance(obj, str | os.PathLike):
        raise TypeError("The object comes first and the path second: `save(obj, path)`.")
    write_archive(describe(obj), _as_path(path))


def load(path: str | os.PathLike) -> Any:
    """Read a file that `save` wrote.

    Raises
    ------
    ValueError
        If the file is cut off or damaged, was not written by `save`, or is in a newer format.
    """
    file = _as_path(path)
    content = read_archive(file)
    try:
        return rebuild(content)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(file, error) from error


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file's name, not a {type(path).__name__}.")
    return Path(path).expanduser()
