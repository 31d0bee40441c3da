"""Fixtures for tests of the `cuml` engine. tests/conftest.py registers them."""

import sys
from pathlib import Path

import pytest

from gasvm_gpu.engines.cuml import cuml, require_cuml
from gasvm_gpu.errors import EngineUnavailableError
from tests.emulator.fixtures import has_real_gpu

PACKAGES = Path(__file__).with_name("packages")


def _forget_modules():
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in ("cuml", "rmm")}


@pytest.fixture
def cuml_on_path(emulator, monkeypatch):
    """The emulated card. `import cuml` will find the stand-in, and run it afresh."""
    real = _forget_modules()
    monkeypatch.syspath_prepend(PACKAGES)
    yield emulator
    _forget_modules()
    sys.modules.update(real)


@pytest.fixture
def cuml_library(request):
    """cuML where it runs, and on a machine with no GPU the stand-in, on the emulator."""
    if has_real_gpu():
        try:
            require_cuml()
        except EngineUnavailableError as error:
            pytest.skip(str(error))
    else:
        request.getfixturevalue("cuml_on_path")
    return cuml()
