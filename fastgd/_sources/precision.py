"""Sum the products of the columns in float64, then again in 106 bits wherever float64 was not enough."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Pairs, Wide
from fastgd._sources.basis import Basis
from fastgd._sources.products import Products, exact_products, float_products
from fastgd._sources.rows import Rows
from fastgd._sources.sparse import SparseRows
from fastgd._sources.sparse_products import stored_products, suits_stored_products
from fastgd._sources.table import Array
from fastgd._sources.threads import share

SMALL = 2e6  # rows × columns²; under it, 106 bits cost less than finding out whether they are needed
AMPLIFICATION = 1e4  # of float64's rounding, into a coefficient: errors are then near 1e-12, and 3e-11 if rows repeat
SPARSE_AMPLIFICATION = 100  # less, since the sums of stored entries run on for longer, and so round more
UNEXPLAINED = 1e-6  # of y; below it, the residual sum of squares would cancel
DEPENDENT_SHARE = 0.3  # of the columns; beyond it, summing everything again is the cheaper way
THREADED_FACTOR = 400  # columns; a smaller factor is done before threads have met
RETRIES = 8  # at setting one more column aside, each at the cost of a factorisation


def cholesky(gram: Pairs, size: int, threshold: float, n_jobs: int | None, barred: Sequence[int] = ()) -> Any:
    threads = n_jobs if size > THREADED_FACTOR else 1
    return kernel.Cholesky(gram, size, threshold, lambda work, tasks: share(work, tasks, threads), barred)


def sum_products(rows: Rows, recipes: Array | None) -> Products:
    """Return the products of [1, terms, y], each direction accurate relative to its own size."""
    products = first_pass(rows, rows.guess_basis(recipes))
    if not kernel.is_well_placed(products.sums):
        basis = rows.safe_basis(recipes)
        rows = rows.with_weightless_at(basis.shift)
        products = first_pass(rows, basis)
        if not np.isfinite(products.sums).all():
            raise ValueError("The polynomial terms of X overflow float64. Use a lower degree.")
    return refine(rows, products)


def first_pass(rows: Rows, basis: Basis) -> Products:
    if isinstance(rows, SparseRows) and suits_stored_products(rows, basis):
        return stored_products(rows, basis, exactly=rows.n_rows * (rows.matrix.row_entries + 4) ** 2 < SMALL / 8)
    return exact_products(rows, basis) if _is_small(rows, basis) else float_products(rows, basis)


def _is_small(rows: Rows, basis: Basis) -> bool:
    return rows.n_rows * (rows.width(basis) + 8) ** 2 < SMALL


def _is_enough(factor: Any) -> bool:
    return not factor.passed_over() and factor.least_unexplained() > UNEXPLAINED


def refine(rows: Rows, products: Products) -> Products:
    """Sum again what the first pass left too coarse.

    A column that others nearly explain has its information in what they leave over. So that residual is formed from
    the rows, in 106 bits, and its products replace the column's. The rest keep their float64 sums, whose errors then
    no longer reach the small directions.
    """
    sums, basis = products.sums, products.basis
    if products.is_exact:
        return products
    width = len(sums)
    size = width - rows.n_targets
    if isinstance(rows, SparseRows) and suits_stored_products(rows, basis):
        factor = cholesky(sums, size, 1 / SPARSE_AMPLIFICATION, rows.n_jobs)
        if factor.amplification <= SPARSE_AMPLIFICATION and _is_enough(factor):
            return products._replace(factor=factor)
        return stored_products(rows, basis, exactly=True)
    barred: list[int] = []
    while True:
        factor = cholesky(sums, size, 1 / AMPLIFICATION, rows.n_jobs, barred)
        dependent = factor.passed_over()
        if factor.amplification <= AMPLIFICATION and _is_enough(factor) and not barred:
            return products._replace(factor=factor)
        if (
            _is_small(rows, basis)
            or len(dependent) > DEPENDENT_SHARE * width
            or len(barred) > min(RETRIES, rows.n_rows // width)
        ):
            return exact_products(rows, basis)
        if factor.amplification <= AMPLIFICATION:
            break
        barred.append(factor.weakest)

    dependent += range(size, width)
    own = np.arange(len(dependent)), dependent
    explained = np.zeros((len(dependent), width))
    explained[:, :size] = factor.solve(sums[dependent], 1).real
    norms = np.sqrt(sums.diagonal().real)
    explained[abs(explained) * norms < 1e-10 * norms[dependent, None]] = 0  # any mixture is valid, and zeros are free
    mixtures = -explained
    mixtures[own] = explained[own] = 1

    band = exact_products(rows, basis, mixtures).sums
    corner = band[:, width:].copy()
    kernel.mirror(corner)
    _replace(sums, dependent, band[:, :width], corner)
    restored = Wide(explained) @ Wide(sums)
    _replace(sums, dependent, restored.pairs, (Wide(explained) @ restored.T).pairs)
    return products


def _replace(sums: Pairs, columns: list[int], band: Pairs, corner: Pairs) -> None:
    sums[columns], sums[:, columns] = band, band.T
    sums[np.ix_(columns, columns)] = corner
