"""The passes over a SciPy sparse matrix, in time that follows its stored entries."""

from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._sources import faults
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import Compressed
from fastgd._sources.products import Products
from fastgd._sources.rows import BLOCK_VALUES, SAMPLE_ROWS, Rows, join_column_sums, no_column_sums
from fastgd._sources.table import FLOAT64, Array, Lazy, Table
from fastgd._sources.threads import add_up, fold, share, split

CSC_ROWS = 2**19  # in one task, which must find its rows in every column, and holds a residual for each
DENSE_SHARE = 0.1  # of the entries; a fuller matrix is summed faster as dense blocks
FAR = 1e3  # spreads from zero, at which a column's shift would cancel if it were taken out after the sums
PRODUCT_ROWS = 2**15  # in one running 106-bit sum, whose rounding must stay under the kernel's WIDE_NOISE


class SparseRows(Rows):
    """Polynomial terms are dense, so for them the parent class makes one block of rows dense at a time."""

    __slots__ = ("_is_full", "matrix")

    def __init__(self, matrix: Any, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.matrix = Compressed(matrix)
        self._is_full: Array | bool = False  # which columns have an entry in every row, once column_sums has seen
        super().__init__(
            Table([Lazy(self.matrix.dense)], matrix.shape[0], matrix.shape[1], [matrix.dtype]), y, weights, n_jobs
        )

    def _tasks(self, basis: Basis | None, repeats: int = 1) -> list[slice]:
        if basis is not None and basis.recipes is not None:
            return super()._tasks(basis, repeats)
        row_cost = repeats * (20 + 4 * self.matrix.row_entries)
        if self.matrix.is_csr:
            return split(self.n_rows, row_cost, 2 * self.X.n_columns)
        return split(self.n_rows, row_cost, 30 * self.X.n_columns, CSC_ROWS)

    def _weights(self, rows: slice, basis: Basis) -> Floats:
        if self.weights is None:
            return np.ones(rows.stop - rows.start)
        faults.require_weights(self.weights, rows)
        return np.ldexp(self.weights[rows], -2 * basis.weight_exponent, dtype=FLOAT64)

    def _count_weighted(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """A shift fills its column, so a guess that shifts more columns than can be half full is not to be trusted."""
        p = self.X.n_columns
        basis = self._survey(slice(0, min(SAMPLE_ROWS, 1 + 4 * BLOCK_VALUES // p)), recipes)
        too_many = np.count_nonzero(basis.shift[:p]) > 2 * self.matrix.row_entries + 8
        return self.safe_basis(recipes) if too_many and recipes is None else basis

    def safe_basis(self, recipes: Array | None = None) -> Basis:
        basis = super().safe_basis(recipes)
        if recipes is None:
            basis.shift[: self.X.n_columns] *= self._is_full
        return basis

    def require_finite(self) -> None:
        for rows in self.matrix.steps(slice(0, self.n_rows)):
            starts, indices, values = self.matrix.by_rows(rows)
            if not (finite := np.isfinite(values)).all():
                entry = int(np.argmin(finite))
                row = rows.start + int(np.searchsorted(starts, starts[0] + entry, side="right")) - 1
                raise faults.not_finite("X", self.X, values[entry], row, indices[entry])
        self.only_y().require_finite()

    def suits_stored_products(self, basis: Basis) -> bool:
        return basis.recipes is None and self.matrix.row_entries < DENSE_SHARE * self.X.n_columns

    def stored_products(self, basis: Basis) -> Products:
        """Return the products, always in 106 bits: finding the entries costs more than the arithmetic."""
        width = self.width(basis)
        factor = np.ldexp(1.0, -np.append(np.intc(0), basis.exponent))
        offset = np.append(1, -basis.shift) * factor
        full = np.flatnonzero((offset != 0) | (np.arange(width) > self.X.n_columns))
        slot = np.full(width, -1, np.intp)
        slot[full] = np.arange(len(full))

        def work(task: slice) -> Pairs:
            assert self.y is not None
            half = np.zeros((width, width), np.complex128)
            for rows in self.matrix.steps(task):
                y, weights = self.y.dense(rows), self._weights(rows, basis)
                kernel.add_sparse_products(*self.matrix.by_rows(rows), y, weights, factor, offset, slot, full, half)
            return half

        tasks = split(self.n_rows, 4 * (self.matrix.row_entries + len(full)) ** 2, width**2, PRODUCT_ROWS)
        half = Wide.zeros(width, width)
        fold(work, tasks, lambda _, part: kernel.accumulate(half.pairs, part), self.n_jobs)
        with np.errstate(all="ignore"):  # the caller looks for what is not finite
            return Products(np.ascontiguousarray((half + half.T).pairs), self._count_weighted(), basis, True)

    def _as_stored(self, theta: Floats, basis: Basis) -> tuple[Floats, Floats]:
        """Return the intercepts and slopes that act on X as it is stored."""
        p = self.X.n_columns
        slopes = np.ldexp(theta[:, -p:], -basis.exponent[:p])
        return (theta[:, 0] if theta.shape[1] > p else 0) - (slopes * basis.shift[:p]).sum(axis=1), slopes

    def _start_residuals(self, rows: slice, intercepts: Floats, basis: Basis) -> Floats:
        """Return the intercepts less y, as (targets, rows)."""
        residuals = np.empty((len(intercepts), rows.stop - rows.start))
        residuals[:] = intercepts[:, None]
        if self.y is not None:
            own = basis.select(slice(self.X.n_columns, None))
            residuals -= ((self.y.dense(rows) - own.shift) * np.ldexp(1.0, -own.exponent)).T
        return residuals

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        if basis is not None and basis.recipes is not None:
            return super().residuals(theta, basis, dtype)
        known, out = basis or Basis.plain(self.width(None) - 1), np.empty((self.n_rows, len(theta)), dtype)
        intercepts, slopes = self._as_stored(theta, known)

        def work(task: slice) -> None:
            for rows in self.matrix.multiplied_steps(task):
                residuals = self._start_residuals(rows, intercepts, known)
                self.matrix.multiply(rows, slopes, residuals)
                if not np.isfinite(residuals).all():
                    self.require_finite()
                out[rows] = residuals.T

        share(work, self._tasks(None, len(theta)), self.n_jobs)
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        if basis is not None and basis.recipes is not None:
            return super().gradient(theta, basis, loss_only=loss_only)
        p, known = self.X.n_columns, basis or Basis.plain(self.width(None) - 1)
        far = known.shift[:p] * (self._is_full & (abs(known.shift[:p]) > np.ldexp(FAR, known.exponent[:p])))
        entrywise = far if far.any() and self.matrix.is_canonical else None
        if entrywise is not None:
            known = known._replace(shift=np.append(known.shift[:p] - far, known.shift[p:]))
        intercepts, slopes = self._as_stored(theta, known)

        @np.errstate(all="ignore")
        def work(task: slice) -> Floats:
            sums = np.zeros((len(theta), 2 + p))  # of the weighted residuals times [residuals, 1, X]
            for rows in self.matrix.multiplied_steps(task, entrywise):
                residuals = self._start_residuals(rows, intercepts, known)
                weights = None if self.weights is None else self._weights(rows, known)
                self.matrix.multiply(rows, slopes, residuals, entrywise, None if loss_only else (weights, sums[:, 2:]))
                weighted = residuals if weights is None else residuals * weights
                sums[:, 1] += np.einsum("ti->t", weighted)
                sums[:, 0] += np.einsum("ti,ti->t", weighted, residuals)
            return sums

        sums = add_up(work, self._tasks(None, len(theta)), self.n_jobs)
        if not np.isfinite(sums[:, 0]).all():
            self.require_finite()
        sums[:, 2:] = np.ldexp(sums[:, 2:] - sums[:, 1:2] * known.shift[:p], -known.exponent[:p])
        return sums[:, 0], sums[:, -theta.shape[1] :]

    def column_sums(self, basis: Basis) -> Floats:
        if basis.recipes is not None:
            return super().column_sums(basis)
        p = self.X.n_columns
        factor = np.ldexp(1.0, -basis.exponent[:p])
        zero = -basis.shift[:p] * factor

        def work(task: slice) -> Floats:
            sums = np.vstack([no_column_sums(p), np.zeros((2, p))]).T.copy()
            for rows in self.matrix.steps(task):
                kernel.add_sparse_extent(*self.matrix.by_rows(rows), self._weights(rows, basis), factor, zero, sums)
            return sums.T

        stored = add_up(work, self._tasks(None), self.n_jobs, join_column_sums)
        others = self.only_y().column_sums(basis.select(slice(p, None)))
        self._is_full = stored[5] >= self._count_weighted()
        with np.errstate(all="ignore"):
            weight = others[0, 0] - stored[4]
            zeros = np.where(self._is_full, no_column_sums(1), [weight * zero, weight * zero**2, zero, zero])
            return np.hstack([others[:, :1], join_column_sums(stored[:4], zeros), others[:, 1:]])
