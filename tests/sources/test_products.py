"""The moments pass, cut into bands and stripes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
