import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from fastgd import _native


def python(*arguments, build=""):
    environment = os.environ | {"FASTGD_BUILD": build}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120)


def test_the_demonstration_prints_three_answers_that_agree():
    run = python("-W", "error", "-m", "fastgd")
    assert run.returncode == 0, run.stderr
    assert f"build: {_native.builds()[-1]} " in run.stdout
    rows = {words[0]: words[2:-1] for words in map(str.split, run.stdout.splitlines()) if words[-1:] == ["ms"]}
    normal, kernel, reference = ([float(word) for word in rows[name]] for name in ("normal", "kernel", "reference"))
    assert_allclose(kernel[:4], reference[:4], atol=2e-6)
    assert_allclose(kernel[:4], normal[:4], atol=1e-3)
    assert_allclose(normal[:4], [4, 3, -2, 0.5], atol=0.01)
    assert len(normal) == len(kernel) == len(reference) == 5  # the last is the time


@pytest.mark.parametrize("name", _native.builds())
def test_a_build_can_be_forced(name):
    run = python("-c", "import fastgd; fastgd.show_config(); print(fastgd._native.kernel.__name__)", build=name)
    assert f"build: {name} " in run.stdout
    assert run.stdout.split()[-1] == f"fastgd._native.{name}"


def test_an_unknown_build_is_refused_with_the_choices():
    error = python("-c", "import fastgd", build="sse9").stderr.splitlines()[-1]
    assert error.startswith("ImportError: FASTGD_BUILD='sse9'")
    assert "baseline" in error


def test_the_five_functions_load_no_heavy_package():
    script = """
import sys, fastgd
X_b, y = [[1, 0], [1, 1], [1, 2]], [1, 3, 5]
theta = fastgd.gradient_descent(X_b, y, fastgd.normal_equation(X_b, y), 0.1)
fastgd.residual(theta, X_b, y), fastgd.loss(theta, X_b, y), fastgd.gradient(theta, X_b, y)
print(sorted({"sklearn", "matplotlib", "pandas", "dask"} & set(sys.modules)))
"""
    assert python("-c", script).stdout == "[]\n"
