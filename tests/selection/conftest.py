"""The fixtures of the other PyMC tests."""

from tests.pymc.conftest import _compile_nothing, default_backend  # noqa: F401
