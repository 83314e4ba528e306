import contextlib
import functools
import importlib
import itertools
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


@pytest.fixture
def without_short_paths():
    """A context in which every build's short paths decline, so that small problems take the general ones."""

    @contextlib.contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            for name, entry in itertools.product(
                _native.builds(),
                (
                    "short_pass",
                    "short_descent",
                    "short_fit",
                    "short_line",
                    "short_scale",
                    "short_spread",
                    "plain_products",
                ),
            ):
                patch.setattr(f"fastgd._native.{name}.{entry}", lambda *_: None)
            yield

    return context


@pytest.fixture
def watch(monkeypatch):
    """Return a list that says, for each later call of these functions of a module, whether it answered or declined."""

    def start(module, *names):
        answered = []

        def watched(original, *arguments, **options):
            result = original(*arguments, **options)
            answered.append(result is not None)
            return result

        for name in names:
            monkeypatch.setattr(module, name, functools.partial(watched, getattr(module, name)))
        return answered

    return start
