"""X's columns as rows: the two passes that the dual route makes."""

import math
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Wide
from fastgd._sources.basis import Basis, exponent_of
from fastgd._sources.precision import AMPLIFICATION, first_pass, refine
from fastgd._sources.products import Products, exact_products
from fastgd._sources.rows import SAMPLE_ROWS, Proxy, Rows
from fastgd._sources.table import Array
from fastgd._sources.threads import share

ROW_RATIO = 30  # of the longest row to the shortest; beyond it, float64's rounding of the one swamps the other
CORRECTABLE = 1e8  # amplification of float64's rounding, up to which one correction from the rows gains the digits back


class Flipped:
    """Some rows of X, less the origin's if there is one, over 2 ** exponent: Z. `products` is Z @ Z.T.

    The exponent keeps both the products and a penalty of about 4 ** penalty_exponent in range.
    `factor`, if the rows are plainly independent, is the Cholesky factor of the products after a row and column of
    zeros. If `is_coarse`, what is solved from the products needs one correction by `exact_products_with`. That happens
    only with a penalty, since it costs the singular values some digits.
    """

    def __init__(self, rows: Rows, chosen: Array, origin: int | None, penalty_exponent: int | None) -> None:
        self._columns = Proxy(rows.X.transposed(chosen if len(chosen) < rows.n_rows else None), rows)
        self._origin = origin
        products = self._first_pass(-math.inf if penalty_exponent is None else penalty_exponent - 100)
        self.origin_row = np.zeros(rows.X.n_columns)
        if origin is not None:
            self.origin_row = rows.X.dense(slice(chosen[origin], chosen[origin] + 1))[0]
        self._origin_squares = np.sum(np.ldexp(self.origin_row, -self.exponent) ** 2)
        rounding = (4 * rows.X.eps.min()) ** 2  # under the floor, what is left of a row may be only that
        floor = (kernel.WIDE_NOISE + rounding) * products.sums.diagonal().real + rounding * self._origin_squares

        products = refine(self._columns, products, AMPLIFICATION if penalty_exponent is None else CORRECTABLE)
        factor = products.factor
        is_independent = factor and factor.rank == len(chosen) - (origin is not None) and factor.clears(floor)
        is_coarse = factor and factor.amplification > AMPLIFICATION
        if is_coarse and not is_independent:
            products = refine(self._columns, products)
        self.products, self.floor = Wide(products.sums[1:, 1:]), floor[1:]
        self.factor: Any = factor if is_independent else None
        self.is_coarse = bool(is_coarse and is_independent)

    def _first_pass(self, least_exponent: float) -> Products:
        """Choose the exponent, and return the products of [0, Z]."""
        count, origin = self._columns.X.n_columns, 0 if self._origin is None else 1 + self._origin
        for find_size in (self._guess_size, self._measure_size):
            self.exponent = int(max(int(exponent_of(find_size())), least_exponent))
            self._basis = Basis(np.zeros(count), np.full(count, self.exponent, np.intc), origin=origin)
            products = first_pass(self._columns, self._basis)
            squares = products.sums.diagonal().real[1:]
            if 1e-100 < squares.max() < 1e100:
                break
        self._is_uneven = squares.max() > ROW_RATIO**2 * squares.min(where=squares > 0, initial=np.inf)
        if self._is_uneven and not products.is_exact:
            products = exact_products(self._columns, self._basis)
        products.sums[0] = products.sums[:, 0] = 0  # the ones play no part here
        return products

    def exact_products_with(self, shares: Floats) -> Wide:
        """Return shares @ Z @ Z.T in 106 bits, from the rows themselves."""
        mixtures = np.insert(shares, 0, 0, axis=1)
        return Wide(exact_products(self._columns, self._basis, mixtures).sums[:, 1 : mixtures.shape[1]])

    def _guess_size(self) -> Any:
        return abs(self._columns.X.dense(slice(0, SAMPLE_ROWS))).max()

    def _measure_size(self) -> Any:
        self._columns.require_finite()
        return abs(self._columns.column_sums(Basis.plain(self._columns.X.n_columns))[2:, 1:]).max()

    def combine(self, shares: Wide, *, exactly: bool) -> Floats:
        """Return shares @ Z."""
        if exactly or self._is_uneven:
            return self._combine_exactly(shares)
        if self._origin_squares > ROW_RATIO**2 * self.products.high.diagonal().max():
            return self._columns.residuals(shares.high.copy(), self._basis).T
        # An origin this near can be taken out afterwards, which lets X be read where it lies.
        on_rows = np.ldexp(shares.high, -self.exponent)
        if self._origin is not None:
            on_rows[:, self._origin] -= on_rows.sum(axis=1)
        combined = self._columns.residuals(on_rows).T
        rounding = 1e-15 * abs(on_rows).sum(axis=1, keepdims=True) * abs(self.origin_row)
        return np.where(abs(combined) < rounding, 0, combined)  # as a constant column's must be

    def _combine_exactly(self, shares: Wide) -> Floats:
        columns, combined = self._columns, np.empty((len(shares), self._columns.n_rows))
        origin = np.ldexp(self.origin_row, -self.exponent)

        def work(step: slice) -> None:
            block = np.multiply(columns.X.dense(step).T, 2.0**-self.exponent, order="C")
            Z = np.full(block.shape, -origin[step], np.complex128)
            kernel.accumulate(Z, block)
            combined[:, step] = (shares @ Wide(Z)).high

        share(work, list(columns.steps(slice(0, columns.n_rows))), columns.n_jobs)
        return combined
