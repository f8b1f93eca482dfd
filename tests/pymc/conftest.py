import logging

import pytensor
import pytest

from tests.symbolic.backends import NUMPY


@pytest.fixture(autouse=True)
def _compile_nothing(request, caplog):
    """Compiling would take most of the time. Tests that ask for `default_backend` do compile."""
    caplog.set_level(logging.WARNING, "pymc")
    if "default_backend" in request.fixturenames:
        yield
        return
    with pytensor.config.change_flags(mode=NUMPY):
        yield


@pytest.fixture
def default_backend():
    """numba on PyMC 6, and C on PyMC 5."""
