from tests.pymc.conftest import _compile_nothing, default_backend

__all__ = ["_compile_nothing", "default_backend"]
