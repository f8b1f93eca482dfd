"""The container: a ZIP archive of one JSON manifest and the arrays that it points to."""

import io
import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._base.checks import TooLargeError
from .._base.memory import check_memory
from .replacing import write_whole

FORMAT = "pymc-ising"
# The newest version that can be read. A kind is written in version 1 unless its content names another.
VERSION = 2
MANIFEST = "manifest.json"
_ARRAY = "$array"
# Besides its own errors, zipfile raises all of these on damaged bytes.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError)


def write_archive(content: dict[str, Any], path: Path) -> None:
    """Write JSON-like content, in which arrays may stand anywhere."""
    write_whole(path, lambda file: _write(content, file))


def read_archive(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if not (start := file.read(4)) or not b"PK\x03\x04".startswith(start):
            raise foreign(path) if start else damaged(path, "it is empty")
        try:
            archive = zipfile.ZipFile(file)
            size = sum(member.file_size for member in archive.infolist())
            check_memory(3.0 * size, f"Loading {str(path)!r}", "Use a larger machine.")
            manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else None
        except TooLargeError:
            raise
        except _DAMAGE as error:
            raise damaged(path, error) from error
        _check_format(manifest, path)
        try:
            return _with_arrays(manifest, archive)
        except _DAMAGE as error:
            raise damaged(path, error) from error


def damaged(path: Path, cause: Exception | str) -> ValueError:
    detail = f"{cause} is absent" if isinstance(cause, KeyError) else str(cause).rstrip(".")
    return ValueError(f"{str(path)!r} is cut off or damaged ({detail}). Copy it or save it again.")


def foreign(path: Path) -> ValueError:
    return ValueError(f"{str(path)!r} is not a pymc-ising file: `load` reads only what `save` wrote.")


def _check_format(manifest: object, path: Path) -> None:
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise foreign(path)
    version = manifest.get("version")
    if type(version) is not int or version < 1:
        raise damaged(path, f"its format version is {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{str(path)!r} is in format version {version}, newer than the version {VERSION} that this pymc-ising "
            "reads. Upgrade pymc-ising."
        )


def _write(content: dict[str, Any], file: IO[bytes]) -> None:
    arrays: dict[str, np.ndarray] = {}
    manifest = _without_arrays({"format": FORMAT, "version": 1, **content}, "", arrays)
    # A ZipInfo of our own has a fixed date, so equal objects give equal files.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def _without_arrays(value: Any, place: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[name := f"{place[1:]}.npy"] = np.asarray(value, order="C")
        return {_ARRAY: name}
    if isinstance(value, dict):
        return {key: _without_arrays(entry, f"{place}/{key}", arrays) for key, entry in value.items()}
    return value


def _with_arrays(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    if _ARRAY in value:
        return _read_array(archive, value[_ARRAY])
    return {key: _with_arrays(entry, archive) for key, entry in value.items()}


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """The member is read whole first: that checks its CRC, so no damaged header is ever believed."""
    with archive.open(name) as member:
        whole = io.BytesIO(member.read())
    np.lib.format.read_magic(whole)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(whole)
    if dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {dtype}, not numbers")
    values = np.frombuffer(whole.getvalue(), dtype, offset=whole.tell())
    if len(values) != math.prod(shape):
        raise ValueError(f"{name} has {len(values)} values for the shape {shape}")
    return values.reshape(shape, order="F" if fortran_order else "C").astype(dtype.newbyteorder("="), order="C")
