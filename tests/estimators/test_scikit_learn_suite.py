"""The installed scikit-learn's own tests of LinearRegression and Ridge, with fastgd's classes in their place."""

import importlib.util
import inspect
import re
from unittest import mock

import numpy as np
import pytest
from sklearn import linear_model

import fastgd

pytestmark = pytest.mark.filterwarnings("ignore")  # they are not written for warnings as errors

SWAPPED = {"LinearRegression": fastgd.LinearRegression, "Ridge": fastgd.Ridge}
EXCEPTIONS = {
    "test_inplace_data_preprocessing[True-None]": "it expects copy_X=False to overwrite X, and fastgd never does",
    "test_inplace_data_preprocessing[False-None]": "it expects copy_X=False to overwrite X, and fastgd never does",
    "test_ridge_array_api_support_tag[Ridge]": "it expects Array API dispatch, and fastgd reads only main memory",
}


def listed(names, values, *, parametrize=pytest.mark.parametrize, **options):
    """Some of the tests take their cases from a generator, which pytest deprecates."""
    return parametrize(names, list(values), **options)


def load_swapped(name):
    spec = importlib.util.find_spec(f"sklearn.linear_model.tests.{name}")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(linear_model, **SWAPPED), mock.patch("pytest.mark.parametrize", listed):
        spec.loader.exec_module(module)
    return module


def uses_swapped(function, module):
    """Tell whether a function names either class, itself or through the module's other functions."""
    words = set(re.findall(r"\w+", inspect.getsource(function))) - {function.__name__}
    helpers = [value for word in words if inspect.isfunction(value := vars(module).get(word))]
    return bool(words & SWAPPED.keys()) or any(
        uses_swapped(helper, module) for helper in helpers if helper.__module__ == module.__name__
    )


BASE, RIDGE = load_swapped("test_base"), load_swapped("test_ridge")
BORROWED = {
    name: test
    for module in (BASE, RIDGE)
    for name, test in vars(module).items()
    if name.startswith("test_") and uses_swapped(test, module)
}
globals().update(BORROWED)
ols_ridge_dataset = RIDGE.ols_ridge_dataset


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(params=[np.float32, np.float64])
def global_dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def expect_the_exceptions(request):
    if reason := EXCEPTIONS.get(request.node.name):
        request.applymarker(
            pytest.mark.xfail(reason=reason, raises=(AssertionError, pytest.fail.Exception), strict=True)
        )


def test_the_classes_were_swapped():
    assert BASE.LinearRegression is RIDGE.LinearRegression is fastgd.LinearRegression
    assert RIDGE.Ridge is fastgd.Ridge
    assert linear_model.Ridge is not fastgd.Ridge
    assert {"test_linear_regression", "test_ridge_regression", "test_dense_sparse"} <= BORROWED.keys()
