import pytensor
import pytest


@pytest.fixture(autouse=True)
def _compile_nothing(request):
    """Compiling would take most of the time. The slow tests use the default backend."""
    if request.node.get_closest_marker("slow"):
        yield
    else:
        with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
            yield
