"""The moments pass, cut into bands and strips."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgd._sources.basis import Basis
from fastgd._sources.products import exact_products, float_products, plain_basis
from fastgd._sources.reading import read_rows

pytestmark = pytest.mark.usefixtures("build")


@pytest.mark.parametrize("products", [float_products, exact_products])
@pytest.mark.parametrize("n_jobs", [1, 2, 7])
@pytest.mark.parametrize(("n", "p"), [(3, 46), (768, 46), (769, 46), (350, 131), (41, 601)])
def test_every_product_of_whole_numbers_is_right(products, n_jobs, n, p):
    columns = np.random.default_rng(p).integers(-99, 100, (n, p + 2)).astype(float)
    columns[:, 0], weights = 1, (np.arange(n) % 3) ** 2.0  # whose roots are whole too
    found = products(read_rows(columns[:, 1:-1], columns[:, -1], weights, n_jobs), plain_basis(p + 1))
    assert_array_equal(found.sums, columns.T * weights @ columns)
    assert found.n_rows == np.count_nonzero(weights)


def test_the_bands_leave_no_mark_on_the_sums():
    X = np.random.default_rng(0).normal(size=(900, 330))
    alone, *shared = (float_products(read_rows(X, n_jobs=n_jobs), plain_basis(330)).sums for n_jobs in (1, 2, 3, 64))
    for sums in shared:
        assert_array_equal(sums, alone)


LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "float32 rows": lambda X: X.astype(np.float32),
    "float32 columns": lambda X: X.astype(np.float32, order="F"),
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "integers": lambda X: X.astype(np.int16),
    "converted": lambda X: X.astype(np.float16),
    "mixed frame": lambda X: pd.DataFrame(X).astype({X.shape[1] - 1: np.float32}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n", "p", "targets", "origin"),
    [(515, 61, 1, 0), (130, 203, 0, 203), (130, 206, 2, 3), (4301, 194, 3, 0), (4230, 197, 0, 9), (4099, 531, 1, 0)],
)
def test_packing_shifts_and_scales_every_layout(layout, n, p, targets, origin):
    rng = np.random.default_rng(n)
    values = rng.integers(-99, 100, (n, p + targets)).astype(float)
    shift, exponent = rng.integers(-9, 9, p + targets).astype(float), rng.integers(-3, 3, p + targets, np.intc)
    rows = read_rows(LAYOUTS[layout](values[:, :p].copy()), values[:, p:] if targets else None)
    columns = np.column_stack([np.ones(n), np.ldexp(values - shift, -exponent)])
    if origin:
        columns[:, 1:] -= columns[:, [origin]]
    assert_array_equal(float_products(rows, Basis(shift, exponent, origin=origin)).sums, columns.T @ columns)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n", "p"), [(129, 64), (4225, 70), (9001, 203), (4099, 531)])
def test_rough_products_of_small_whole_numbers_are_right(layout, n, p):
    columns = np.random.default_rng(n).integers(-9, 10, (n, p + 2)).astype(float)
    columns[:, 0] = 1
    rows = read_rows(LAYOUTS[layout](columns[:, 1:-1].copy()), columns[:, -1])
    assert_array_equal(float_products(rows, plain_basis(p + 1, is_rough=True)).sums, columns.T @ columns)


def test_the_length_of_the_rounds_leaves_no_mark_on_the_sums():
    X = np.random.default_rng(0).normal(size=(4200, 530))
    alone, shared = (float_products(read_rows(X, n_jobs=n_jobs), plain_basis(530)).sums for n_jobs in (1, 12))
    assert_array_equal(shared, alone)
