"""The passes over a SciPy sparse matrix, in time that follows its stored entries."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources import faults
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import COLUMN_ENTRIES, Compressed, dense_columns
from fastgd._sources.rows import SAMPLE_ROWS, Rows, join_column_sums, no_column_sums
from fastgd._sources.table import FLOAT64, Array, Lazy, Table
from fastgd._sources.threads import add_up, split

CSC_ROWS = 2**16, 2**19  # least and most in a task: few keep its residuals in the cache, many repay each column
FAR = 1e3  # spreads from zero, at which a column's shift would cancel if it were taken out after the sums


class _Reading(NamedTuple):
    """A basis as the passes apply it."""

    basis: Basis | None
    of_y: Basis | None
    factor: Floats
    shift: Floats
    entrywise: Floats | None  # the shifts of full columns that lie so far out that each entry must be shifted instead


class SparseRows(Rows):
    """Polynomial terms are dense, so for them the parent class makes one block of rows dense at a time."""

    __slots__ = ("_is_full", "_last_reading", "matrix")

    def __init__(self, matrix: Any, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.matrix = Compressed(matrix)
        self._is_full: Array | bool = False  # which columns have an entry in every row, once column_sums has seen
        self._last_reading: _Reading | None = None
        super().__init__(
            Table([Lazy(self.matrix.dense)], matrix.shape[0], matrix.shape[1], [matrix.dtype]), y, weights, n_jobs
        )

    def _tasks(self, basis: Basis | None, repeats: int = 2) -> list[slice]:
        """`repeats` counts the products with X or its transpose."""
        if basis is not None and basis.recipes is not None:
            return super()._tasks(basis, repeats)
        row_cost = repeats * (2 * self.matrix.row_entries + (8 if self.matrix.is_csr else 2))
        if self.matrix.is_csr:
            return split(self.n_rows, row_cost, 2 * self.X.n_columns)
        repaying = int(COLUMN_ENTRIES * self.X.n_columns / (self.matrix.row_entries or 1))
        return split(self.n_rows, row_cost, 30 * self.X.n_columns, min(max(repaying, CSC_ROWS[0]), CSC_ROWS[1]))

    def _weights(self, rows: slice, exponent: int) -> Floats | None:
        if self.weights is None:
            return None
        faults.require_weights(self.weights, rows)
        return np.ldexp(self.weights[rows], -2 * exponent, dtype=FLOAT64)

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """A shift fills its column, so only those over half full get one. A sample that shows too many has misled."""
        p, sample = self.X.n_columns, slice(0, min(SAMPLE_ROWS, self.n_rows))
        if recipes is not None:
            return self._survey(sample, recipes)
        stored = self.matrix.by_rows(sample)
        is_full = np.ones(p + self.n_targets, bool)
        is_full[:p] = 2 * np.bincount(stored[1], minlength=p) > sample.stop
        full = dense_columns(stored, is_full[:p])
        shift, exponent, *_ = Basis.plain(len(is_full))
        shift[is_full], exponent[is_full], weight_exponent = kernel.survey(
            full.shape[1], self.n_targets, self.block_with([full], sample), sample.stop
        )
        exponent[:p] *= shift[:p] != 0  # so that whole entries stay whole
        has_misled = np.count_nonzero(shift[:p]) > 2 * self.matrix.row_entries + 8
        return self.safe_basis() if has_misled else Basis(shift, exponent, weight_exponent)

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

    def _reading(self, basis: Basis | None) -> _Reading:
        """Work out once, for all the passes of an iteration, how to read the stored entries in a basis."""
        p = self.X.n_columns
        if basis is None:
            return _Reading(None, None, np.ones(p), np.zeros(p), None)
        if self._last_reading is None or self._last_reading.basis is not basis:
            factor, shift = np.ldexp(1.0, -basis.exponent[:p]), basis.shift[:p]
            far = shift * (self._is_full & (abs(shift) * factor > FAR))
            shifts = (shift - far, far) if far.any() and self.matrix.is_canonical else (shift, None)
            self._last_reading = _Reading(basis, basis.select(slice(p, None)), factor, *shifts)
        return self._last_reading

    def _multiply(self, theta: Floats, basis: Basis | None, with_gradient: bool, out: Array | None = None) -> Floats:
        """Return each target's weighted residuals times [themselves, 1] and perhaps X. Write them to any `out`."""
        reading = self._reading(basis)
        stored = kernel.StoredTheta(np.ascontiguousarray(theta), reading.factor, reading.shift, reading.entrywise)
        height = min(kernel.SPARSE_HEIGHT, self.matrix.block_rows, self.n_rows)

        def work(task: slice) -> Floats:
            panel = kernel.Panel(0, self.n_targets, height, reading.of_y)
            sums, block = stored.new_sums(with_gradient), self.block_with([], task)
            self.matrix.multiply(task, stored, panel, block, sums, None if out is None else out[task])
            return sums

        tasks = self._tasks(None, (len(theta) + 1) // 2 * (1 + with_gradient))
        sums = stored.finish(add_up(work, tasks, self.n_jobs))
        if not all(map(math.isfinite, sums[:, 0])):
            self.require_finite()
        return sums

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        if basis is not None and basis.recipes is not None:
            return super().residuals(theta, basis, dtype)
        self._multiply(theta, basis, False, out := np.empty((self.n_rows, len(theta)), dtype))
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        if basis is not None and basis.recipes is not None:
            return super().gradient(theta, basis, loss_only=loss_only)
        sums = self._multiply(theta, basis, not loss_only)
        return sums[:, 0], sums[:, -theta.shape[1] :]

    def column_sums(self, basis: Basis) -> Floats:
        if basis.recipes is not None:
            return super().column_sums(basis)
        p = self.X.n_columns
        factor = np.ldexp(1.0, -basis.exponent[:p])
        zero = -basis.shift[:p] * factor

        def work(task: slice) -> Floats:
            sums = np.column_stack([*no_column_sums(p), np.zeros((p, 2)), factor, zero])
            self.matrix.add_extent(task, self._weights(task, basis.weight_exponent), sums)
            return sums.T[:6]

        stored = add_up(work, self._tasks(None), self.n_jobs, join_column_sums)
        others = self.only_y().column_sums(basis.select(slice(p, None)))
        self._is_full = stored[5] >= (self.n_rows if self.weights is None else np.count_nonzero(self.weights))
        with np.errstate(all="ignore"):
            weight = others[0, 0] - stored[4]
            zeros = np.where(self._is_full, no_column_sums(1), [weight * zero, weight * zero**2, zero, zero])
            return np.hstack([others[:, :1], join_column_sums(stored[:4], zeros), others[:, 1:]])
