"""Models, fits and draws in files, without pickle."""

import os
from pathlib import Path
from typing import Any

from .._compat import InferenceData
from .archive import damaged, read_archive, write_archive
from .draws import SIGNATURE, read_draws, write_draws
from .kinds import Saved, describe, rebuild

__all__ = ["load", "save"]


def save(obj: Saved | InferenceData, path: str | os.PathLike) -> None:
    """Write a model, a fit or a posterior to a file, replacing any that is there.

    Draws go to netCDF, and all else to a ZIP archive of JSON and NumPy arrays. Neither holds code. The file is written
    under another name and then renamed, so a full disk, Ctrl-C or a crash leaves the old one whole.

    Parameters
    ----------
    obj
        A `Graph`, a model with known parameters such as an `IsingModel`, or the result of `fit_younes`, `fit_cd` or
        `fit_markov_chain`. Or the result of `sample`, `pymc.sample` or `simulate`, with its attributes and labels.
        A learner's fit is saved with all that `resume` needs, but without its data.
    path
        The file's name, which is used as it is. The usual suffixes are ``.nc`` for draws and ``.npz`` for everything
        else.
    """
    if isinstance(obj, str | os.PathLike):
        raise TypeError("The object comes first and the path second: `save(obj, path)`.")
    if isinstance(obj, InferenceData):
        write_draws(obj, _as_path(path))
    else:
        write_archive(describe(obj), _as_path(path))


def load(path: str | os.PathLike) -> Any:
    """Read a file that `save` wrote.

    Raises
    ------
    ValueError
        If the file is truncated or damaged, was not written by `save`, or is in a newer format.
    """
    file = _as_path(path)
    with file.open("rb") as stream:
        holds_draws = stream.read(len(SIGNATURE)) == SIGNATURE
    if holds_draws:
        return read_draws(file)
    content = read_archive(file)
    try:
        return rebuild(content)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(file, error) from error


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"`path` must be a file's name, not a {type(path).__name__}.")
    return Path(path).expanduser()
