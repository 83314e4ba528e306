"""The passes over a SciPy sparse matrix, in time that follows its stored entries."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs, Wide
from fastgd._sources.basis import Basis
from fastgd._sources.rows import BLOCK_VALUES, SAMPLE_ROWS, Rows, join_column_sums, no_column_sums, not_finite
from fastgd._sources.table import FLOAT64, Array, Lazy, Table
from fastgd._sources.threads import fold, share, split

DENSE_SHARE = 0.1  # of the entries; a fuller matrix is summed faster as dense blocks
FAR = 1e3  # spreads from zero
PRODUCT_ROWS = 2**15  # in one running 106-bit sum, whose rounding must stay under the kernel's WIDE_NOISE

Stored = tuple[Array, Array, Array]  # row starts, column indices and values


class SparseRows(Rows):
    """Polynomial terms are dense, so for them the parent class makes one block of rows dense at a time."""

    __slots__ = ("_is_full", "matrix", "row_entries")

    def __init__(self, matrix: Any, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        in_place = matrix.format == "csr" or (matrix.format == "csc" and matrix.has_sorted_indices)
        self.matrix = matrix if in_place else matrix.tocsr()
        self.row_entries = self.matrix.nnz / max(matrix.shape[0], 1)
        self._is_full: Array | bool = False  # which columns have an entry in every row, once column_sums has seen
        super().__init__(Table([Lazy(self._dense)], *matrix.shape, [matrix.dtype]), y, weights, n_jobs)

    def sums_exactly(self, basis: Basis) -> bool:
        return basis.recipes is None and self.row_entries < DENSE_SHARE * self.X.n_columns

    def _stored(self, rows: slice) -> Stored:
        matrix = self.matrix
        if matrix.format == "csc":
            places, starts = kernel.find_rows(matrix.indptr, matrix.indices, rows.start, rows.stop)
            pieces = matrix.data[places], matrix.indices[places] - rows.start, starts
            matrix = type(matrix)(pieces, (rows.stop - rows.start, matrix.shape[1])).tocsr()
            rows = slice(0, matrix.shape[0])
        starts = matrix.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        indices = np.ascontiguousarray(matrix.indices[entries])
        return np.ascontiguousarray(starts, indices.dtype), indices, np.ascontiguousarray(matrix.data[entries], FLOAT64)

    def _dense(self, rows: slice) -> Floats:
        chosen = range(self.n_rows)[rows]
        out = np.zeros((len(chosen), self.X.n_columns))
        if chosen.step == 1:
            kernel.scatter(*self._stored(slice(chosen.start, chosen.stop)), out)
        else:
            for place, row in enumerate(chosen):
                kernel.scatter(*self._stored(slice(row, row + 1)), out[place : place + 1])
        return out

    def _stored_steps(self, task: slice) -> Iterator[slice]:
        height = int(max(BLOCK_VALUES, 8 * self.X.n_columns) / (self.row_entries + 2 + self.n_targets)) + 1
        for start in range(task.start, task.stop, height):
            yield slice(start, min(start + height, task.stop))

    def _stored_tasks(self, repeats: int = 1) -> list[slice]:
        return split(self.n_rows, repeats * (10 + 4 * self.row_entries), 2 * self.X.n_columns)

    def _weights(self, rows: slice, basis: Basis) -> Floats:
        if self.weights is None:
            return np.broadcast_to(4.0**-basis.weight_exponent, rows.stop - rows.start)
        self._require_weights(rows)
        return np.ldexp(self.weights[rows], -2 * basis.weight_exponent, dtype=FLOAT64)

    def _targets(self, rows: slice) -> Floats:
        return np.empty((rows.stop - rows.start, 0)) if self.y is None else self.y.dense(rows)

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        if self.X.n_columns * SAMPLE_ROWS > 8 * BLOCK_VALUES:
            return self.safe_basis(recipes)
        return super().guess_basis(recipes)

    def require_finite(self) -> None:
        for rows in self._stored_steps(slice(0, self.n_rows)):
            starts, indices, values = self._stored(rows)
            if not (finite := np.isfinite(values)).all():
                entry = int(np.argmin(finite))
                row = rows.start + int(np.searchsorted(starts, starts[0] + entry, side="right")) - 1
                raise not_finite("X", self.X, values[entry], row, indices[entry])
        self.only_y().require_finite()

    def exact_products(self, basis: Basis, mixtures: Floats | None = None) -> tuple[Pairs, int]:
        if not self.sums_exactly(basis):
            return super().exact_products(basis, mixtures)
        width = self.width(basis)
        factor = np.ldexp(1.0, -np.append(np.intc(0), basis.exponent))
        offset = np.append(1, -basis.shift) * factor
        full = np.flatnonzero((offset != 0) | (np.arange(width) > self.X.n_columns))
        slot = np.full(width, -1, np.intp)
        slot[full] = np.arange(len(full))

        def work(task: slice) -> Pairs:
            half = np.zeros((width, width), np.complex128)
            for rows in self._stored_steps(task):
                y, weights = self._targets(rows), self._weights(rows, basis)
                kernel.add_sparse_products(*self._stored(rows), y, weights, factor, offset, slot, full, half)
            return half

        tasks = split(self.n_rows, 4 * (self.row_entries + len(full)) ** 2, width**2, PRODUCT_ROWS)
        half = Wide.zeros(width, width)
        fold(work, tasks, lambda _, part: kernel.accumulate(half.pairs, part), self.n_jobs)
        with np.errstate(all="ignore"):  # the caller looks for what is not finite
            sums = np.ascontiguousarray((half + half.T).pairs)
        return sums, self.n_rows if self.weights is None else np.count_nonzero(self.weights)

    def _linear_form(self, theta: Floats, basis: Basis) -> tuple[Floats, Floats]:
        """Return the intercepts and slopes that act on X as it is stored."""
        p = self.X.n_columns
        slopes = np.ldexp(theta[:, -p:], -basis.exponent[:p])
        return (theta[:, 0] if theta.shape[1] > p else 0) - (slopes * basis.shift[:p]).sum(axis=1), slopes

    def _start_residuals(self, rows: slice, intercepts: Floats, basis: Basis) -> Floats:
        if self.y is None:
            return np.repeat(intercepts[:, None], rows.stop - rows.start, axis=1)
        y = basis.select(slice(self.X.n_columns, None))
        return np.subtract(intercepts[:, None], np.ldexp(self.y.dense(rows) - y.shift, -y.exponent).T, order="C")

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        if basis is not None and basis.recipes is not None:
            return super().residuals(theta, basis, dtype)
        known = basis or Basis.plain(self.X.n_columns + self.n_targets)
        intercepts, slopes = self._linear_form(theta, known)
        out = np.empty((self.n_rows, len(theta)), dtype)

        def work(task: slice) -> None:
            for rows in self._stored_steps(task):
                stored, residuals = self._stored(rows), self._start_residuals(rows, intercepts, known)
                for target_slopes, target_residuals in zip(slopes, residuals, strict=True):
                    kernel.sparse_residuals(*stored, target_slopes, target_residuals)
                if not np.isfinite(residuals).all():
                    self.require_finite()
                out[rows] = residuals.T

        share(work, self._stored_tasks(len(theta)), self.n_jobs)
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        if basis is not None and basis.recipes is not None:
            return super().gradient(theta, basis, loss_only=loss_only)
        p, known = self.X.n_columns, basis or Basis.plain(self.X.n_columns + self.n_targets)
        # A column such as a timestamp's is shifted entry by entry, since taking the shift out afterwards would cancel.
        far = known.shift[:p] * (self._is_full & (abs(known.shift[:p]) > np.ldexp(FAR, known.exponent[:p])))
        if any_far := far.any() and self.matrix.has_canonical_format:
            known = known._replace(shift=np.append(known.shift[:p] - far, known.shift[p:]))
        intercepts, slopes = self._linear_form(theta, known)

        def work(task: slice) -> Floats:
            sums = np.zeros((len(theta), 2 + p))
            for rows in self._stored_steps(task):
                (starts, indices, values), weights = self._stored(rows), self._weights(rows, known)
                stored = starts, indices, values - far[indices] if any_far else values
                for k, residuals in enumerate(self._start_residuals(rows, intercepts, known)):
                    kernel.sparse_residuals(*stored, slopes[k], residuals, weights, sums[k])
            return sums

        sums = self.add_up(work, self._stored_tasks(len(theta)))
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
            for rows in self._stored_steps(task):
                kernel.add_sparse_extent(*self._stored(rows), self._weights(rows, basis), factor, zero, sums)
            return sums.T

        stored = self.add_up(work, self._stored_tasks(), join_column_sums)
        others = self.only_y().column_sums(basis.select(slice(p, None)))
        has_zeros = stored[5] < (self.n_rows if self.weights is None else np.count_nonzero(self.weights))
        self._is_full = ~has_zeros
        with np.errstate(all="ignore"):
            weight = np.where(has_zeros, others[0, 0] - stored[4], 0)
            zeros = [
                weight * zero,
                weight * zero**2,
                np.where(has_zeros, zero, np.inf),
                np.where(has_zeros, zero, -np.inf),
            ]
            return np.hstack([others[:, :1], join_column_sums(stored[:4], np.array(zeros)), others[:, 1:]])
