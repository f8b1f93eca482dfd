"""Where the optional real data sets are."""

import os
from pathlib import Path

import pytest

DATA_FOLDER = Path(os.environ.get("PYMC_ISING_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name):
    path = DATA_FOLDER / name
    if not path.exists():
        pytest.skip(f"{name} is absent: set PYMC_ISING_DATA to the folder that holds it")
    return path
