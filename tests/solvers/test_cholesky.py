"""The float64 factor, at sizes on both sides of each build's strips and tasks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgd import _native


def columns(width):
    rng = np.random.default_rng(width)
    return rng.normal(size=(2 * width + 5, width)) * 10 ** rng.uniform(-3, 3, width)


def gram_of(X):
    return (X.T @ X).astype(np.complex128)


@pytest.mark.parametrize("targets", [1, 40])
@pytest.mark.parametrize("size", [1, 3, 4, 11, 12, 31, 32, 33, 36, 37, 97, 450])
def test_one_round_gives_the_regression(build, size, targets):
    X = columns(size + targets)
    X /= np.linalg.norm(X, axis=0)
    gram, (expected, unexplained) = gram_of(X), np.linalg.lstsq(X[:, :size], X[:, size:])[:2]
    factor = _native.kernel.Cholesky(gram, size, 1e-9, None)
    assert_allclose(factor.solve(gram[size:], 1).real, expected.T, atol=1e-13)
    assert factor.least_unexplained() == pytest.approx(unexplained.min())
    assert factor.rank == size


def test_dependent_and_barred_columns_are_passed_over(build):
    X = columns(80)
    X[:, 5], X[:, 32], X[:, 70] = 0, 3 * X[:, 31], X[:, 2] - X[:, 40]
    gram, kept = gram_of(X), ~np.isin(range(79), [5, 32, 47, 70])
    factor = _native.kernel.Cholesky(gram, 79, 1e-13, None, [47])
    assert factor.passed_over() == [32, 47, 70]
    assert_array_equal(factor.kept(), kept)
    assert_allclose(factor.solve(gram[79:], 2).real[0], np.linalg.lstsq(X[:, :79] * kept, X[:, 79])[0] * kept, 1e-6)


def test_threads_leave_no_mark():
    gram = gram_of(columns(700))
    solutions = [_native.kernel.Cholesky(gram, 693, 1e-9, n_jobs).solve(gram[693:], 2) for n_jobs in (1, 2, 5)]
    assert_array_equal(solutions[1:], solutions[:2])
