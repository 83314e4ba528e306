"""A polynomial's products, of which the kernel sums only the distinct ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures

from fastgd._sources.basis import Basis
from fastgd._sources.products import float_products
from fastgd._sources.reading import read_rows
from fastgd._sources.terms import terms_of


@pytest.mark.parametrize("dtype", [np.float64, np.float16], ids=["in place", "converted"])
@pytest.mark.parametrize(
    ("variables", "degree", "targets", "interaction_only"),
    [(1, 2, 1, False), (1, 9, 2, False), (2, 2, 1, False), (3, 4, 6, False), (32, 2, 1, False), (5, 3, 1, True)],
)
def test_products_are_those_of_the_terms(build, variables, degree, targets, interaction_only, dtype):
    rng = np.random.default_rng([variables, degree])
    X, y = rng.uniform(-1, 1, (4101, variables)).astype(dtype), rng.normal(size=(4101, targets))
    weights = rng.integers(0, 3, 4101)
    basis = Basis.plain(variables + targets, terms_of(variables, degree, interaction_only).recipes)
    products = float_products(read_rows(X, y, weights), basis)
    terms = PolynomialFeatures(degree, interaction_only=interaction_only).fit_transform(X.astype(float))
    columns = np.hstack([terms, y])
    assert_allclose(products.sums.real, (columns.T * weights) @ columns, atol=1e-10)
    assert products.n_rows == np.count_nonzero(weights)


@pytest.mark.parametrize("dtype", [np.float64, np.float16], ids=["in place", "converted"])
@pytest.mark.parametrize("degree", range(2, 10))
def test_products_of_a_curve_are_those_of_its_powers(build, degree, dtype):
    rng = np.random.default_rng(degree)
    x, y = rng.uniform(-1, 1, (20_003, 1)).astype(dtype), rng.normal(size=20_003)
    basis = Basis(np.array([0.25, -3]), np.array([1, 2], np.intc), 0, terms_of(1, degree).recipes)
    products = float_products(read_rows(x, y), basis)
    columns = np.column_stack([((x.astype(float) - 0.25) / 2) ** np.arange(degree + 1), (y + 3) / 4])
    assert_allclose(products.sums.real, columns.T @ columns, rtol=1e-12)
    assert products.n_rows == len(y)
