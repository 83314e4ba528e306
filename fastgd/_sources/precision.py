"""Sum the products of the columns in float64, then again in 106 bits wherever float64 was not enough."""

import math
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._sources.basis import Basis
from fastgd._sources.dependent import resum_dependent
from fastgd._sources.products import Products, exact_products, float_products
from fastgd._sources.rows import Rows
from fastgd._sources.sparse import SparseRows
from fastgd._sources.sparse_products import stored_products, suits_stored_products
from fastgd._sources.table import Array

SMALL = 2e6  # rows × columns²; under it, 106 bits cost less than finding out whether they are needed
AMPLIFICATION = 1e4  # of float64's rounding, into a coefficient: errors are then near 1e-12, and 3e-11 if rows repeat
UNEXPLAINED = 1e-6  # of y; below it, the residual sum of squares would cancel
STORED_LIMITS = 100, 1e-3  # the same two for stored entries, whose sums run on for longer, and so round more
DEPENDENT_SHARE = 0.3  # of the columns; beyond it, summing everything again is the cheaper way
SQUARE_SHARE = 0.12  # the same for columns that all the others help explain, each of which costs more
RETRIES, SQUARE_RETRIES = 8, 2  # at setting columns aside, each at the cost of a factor: for tall X, and for square
SPREAD_OUT = 6  # times the typical column's part in the weakest direction: the most that chance gives any one
MARGIN = 1.4  # on the amplification: more sets more columns aside, and less takes more retries
STEADY = 1e-7  # the least eigenvalue of a factor that serves as well after the sums are mended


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
        work = rows.n_rows * (rows.matrix.row_entries + 4) ** 2 + rows.width(basis) ** 2
        return stored_products(rows, basis, exactly=work < SMALL / 8)
    is_wide = rows.n_rows < (1 - DEPENDENT_SHARE) * rows.width(basis)  # float64 would only prove too coarse
    return exact_products(rows, basis) if is_wide or _is_small(rows, basis) else float_products(rows, basis)


def _is_small(rows: Rows, basis: Basis) -> bool:
    return rows.n_rows * (rows.width(basis) + 8) ** 2 < SMALL


def refine(rows: Rows, products: Products, amplification: float = AMPLIFICATION) -> Products:
    """Sum again what the first pass left too coarse. A caller that corrects its answer may bear more amplification."""
    sums, basis = products.sums, products.basis
    if products.is_exact:
        return products
    size = len(sums) - rows.n_targets
    is_stored = isinstance(rows, SparseRows) and suits_stored_products(rows, basis)
    most, least = STORED_LIMITS if is_stored else (amplification, UNEXPLAINED)
    factor = kernel.Cholesky(sums, size, 1 / most, rows.n_jobs)
    if factor.amplification <= most and not factor.passed_over() and factor.least_unexplained() > least:
        return products._replace(factor=factor)
    if isinstance(rows, SparseRows) and is_stored:
        return stored_products(rows, basis, exactly=True)

    barred: list[int] = []
    first = factor
    for _ in range(1 + min(RETRIES, max(rows.n_rows // len(sums), SQUARE_RETRIES))):
        if barred:
            factor = kernel.Cholesky(sums, size, 1 / AMPLIFICATION, rows.n_jobs, barred)
        if _is_small(rows, basis) or len(factor.passed_over()) > DEPENDENT_SHARE * len(sums):
            break
        if factor.amplification <= AMPLIFICATION:
            y_is_explained = factor.least_unexplained() <= UNEXPLAINED
            still_serves = resum_dependent(rows, sums, basis, factor, y_is_explained=y_is_explained)
            if still_serves and 0 not in barred:  # the shortest slopes leave the intercept free, so a solve keeps it
                return products._replace(factor=factor)
            return products._replace(factor=first if first.smallest > STEADY and not first.passed_over() else None)
        barred += _weak_columns(factor, rows.n_rows)
    return exact_products(rows, basis)


def _weak_columns(factor: Any, n_rows: int) -> list[int]:
    """Return the columns to set aside next.

    With hardly more rows than columns, no few are to blame. The least singular value then grows in step with the spare
    rows, of which any column that is set aside gives one more.
    """
    spare = max(n_rows - factor.rank, 0) + 2
    count = spare * (math.sqrt(MARGIN * factor.amplification / AMPLIFICATION) - 1)
    is_spread_out = factor.amplification * factor.smallest < SPREAD_OUT / math.sqrt(factor.rank)
    if not (is_spread_out and n_rows < 2 * factor.rank and count < factor.rank * SQUARE_SHARE):
        return [factor.weakest]
    return [factor.weakest, *factor.passed_over(), *factor.kept().nonzero()[0][-math.ceil(count) :].tolist()]
