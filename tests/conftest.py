import importlib
import os
import sys
from pathlib import Path

import pytest

from fastgd import _native


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(params=_native.builds())
def build(request, monkeypatch):
    """Run a test once on each build of the kernel that this processor has."""
    current, chosen = _native.kernel, importlib.import_module(f"fastgd._native.{request.param}")
    for name, module in list(sys.modules.items()):
        if name.startswith("fastgd.") and vars(module).get("kernel") is current:
            monkeypatch.setattr(module, "kernel", chosen)
    return request.param
