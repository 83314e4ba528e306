"""The passes over a SciPy sparse matrix, in time that follows its stored entries."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources import faults
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import Compressed, dense_columns
from fastgd._sources.rows import SAMPLE_ROWS, Rows, join_column_sums, no_column_sums
from fastgd._sources.table import FLOAT64, SMALL_WIDE, Array, Lazy, Table
from fastgd._sources.threads import add_up, split

EXTENT_ROWS = 2**20  # in one task: longer float64 sums leave more rounding
SAMPLE_ENTRIES = 2**21  # from which the basis is guessed, at most: Ctrl-C waits for them


class _Prepared(NamedTuple):
    """A pass, and what it was set up for. An iteration makes the same one at every step."""

    stored_pass: Any
    wanted: int
    targets: int
    basis: Basis | None
    y: Table | None


class _SparseTable(Table):
    """Blocks of rows, or of columns, that are made dense as they are read."""

    def __init__(self, matrix: Compressed, dtype: np.dtype) -> None:
        super().__init__([Lazy(matrix.dense)], matrix.n_rows, matrix.n_columns, [dtype])
        self._matrix = matrix

    def transposed(self, rows: Array | None) -> Table:
        if self.n_rows * self.n_columns <= SMALL_WIDE:
            return super().transposed(rows)
        flipped, chosen = Compressed(self._matrix.flipped()), np.arange(self.n_rows) if rows is None else rows
        return Table(
            [Lazy(lambda columns: flipped.dense(columns)[:, chosen])], self.n_columns, len(chosen), self.dtypes
        )


class SparseRows(Rows):
    """Polynomial terms are dense, so for them the parent class makes one block of rows dense at a time."""

    __slots__ = ("_is_full", "_last", "matrix")

    def __init__(self, matrix: Any, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.matrix = Compressed(matrix)
        self._is_full = np.zeros(matrix.shape[1], bool)  # whether it has an entry in every row, once column_sums knows
        self._last: _Prepared | None = None
        super().__init__(_SparseTable(self.matrix, matrix.dtype), y, weights, n_jobs)

    def _weights(self, rows: slice, exponent: int) -> Floats | None:
        if self.weights is None:
            return None
        faults.require_weights(self.weights, rows)
        return np.ldexp(np.asarray(self.weights[rows], FLOAT64), -2 * exponent)

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """A shift fills its column, so only those over half full get one. A sample that shows too many has misled."""
        most = int(SAMPLE_ENTRIES / (self.matrix.row_entries + 1)) + 2
        p, sample = self.X.n_columns, slice(0, min(SAMPLE_ROWS, most, self.n_rows))
        if recipes is not None:
            return self._survey(sample, recipes)
        stored = self.matrix.by_rows(sample)
        is_full = np.ones(p + self.n_targets, bool)
        is_full[:p] = 2 * np.bincount(stored.columns, minlength=p) > sample.stop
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

    def packed(self) -> tuple[Array, SparseRows]:
        """Return some columns, among them all that have entries, and rows of those alone that suit many passes."""
        self.matrix.hold_by_rows_if_small()
        if not (packed := self.matrix.packed()):
            return np.arange(self.X.n_columns), self
        if not np.isfinite(packed[1].data).all():
            self.require_finite()  # while the columns have the user's numbers
        return packed[0], SparseRows(packed[1], self.y, self.weights, self.n_jobs)

    def transposed(self) -> SparseRows:
        """Return the columns as CSR rows: a copy, unless they are CSC. The indices must have been checked."""
        return SparseRows(self.matrix.flipped().tocsr(), None, None, self.n_jobs)

    def _weighed(self, basis: Basis | None) -> Rows:
        """Entries cannot be masked where they lie, so this is a copy."""
        assert self.weights is not None
        (kept,) = self.weights.nonzero()
        y = self.y and Table([self.y.dense(slice(None))[kept]], len(kept), self.n_targets, [FLOAT64])
        rows = SparseRows(self.matrix.select(kept), y, self.weights[kept], self.n_jobs)
        rows._is_full = self._is_full
        return rows

    def _prepare(self, wanted: int, targets: int, basis: Basis | None, rows: slice, n_jobs: int | None) -> Any:
        height, of_y = min(kernel.SPARSE_HEIGHT, self.n_rows), basis and basis.select(slice(self.X.n_columns, None))
        make_panel = functools.partial(kernel.Panel, 0, self.n_targets, height, of_y)
        block, basis, is_full = self.block_with([], rows), basis or Basis.plain(self.X.n_columns), self._is_full
        return kernel.StoredPass(wanted, self.matrix.arrays, rows, make_panel, block, targets, basis, is_full, n_jobs)

    def _pass(self, wanted: int, theta: Floats, basis: Basis | None, other: Array | None = None) -> Floats:
        """theta may have more rows than there are targets. Those are then zeros."""
        if basis is not None and basis.recipes is not None:
            return super()._pass(wanted, theta, basis, other)
        theta, last = np.ascontiguousarray(theta), self._last
        if last and last.wanted == wanted and last.targets == len(theta) and last.basis is basis and last.y is self.y:
            return last.stored_pass.run(theta, other)
        if self._has_y_and_weights_in_place:
            stored_pass = self._prepare(wanted, len(theta), basis, slice(0, self.n_rows), self.n_jobs)
            self._last = _Prepared(stored_pass, wanted, len(theta), basis, self.y)
            return stored_pass.run(theta, other)
        return self.only_y()._in_steps(
            lambda step, its: self._prepare(wanted, len(theta), basis, step, 1).run(theta, its), wanted, other
        )

    @property
    def _has_y_and_weights_in_place(self) -> bool:
        y, weights = [] if self.y is None else self.y.parts, [] if self.weights is None else [self.weights]
        return kernel.reads_in_place(y + weights)

    @property
    def needs_no_copy(self) -> bool:
        """Whether the entries by rows, y and the weights can all be read where they lie."""
        return self.matrix.in_place and self._has_y_and_weights_in_place

    def _column_sums(self, basis: Basis) -> Floats:
        if basis.recipes is not None:
            return super()._column_sums(basis)
        p = self.X.n_columns
        factor = kernel.times_two_to(1.0, -basis.exponent[:p])
        zero = -basis.shift[:p] * factor

        def work(task: slice) -> Floats:
            extent = kernel.StoredExtent(factor, zero)
            for step in [task] if self.weights is None else self.only_y().steps(task):
                self.matrix.add_extent(step, self._weights(step, basis.weight_exponent), extent)
            return extent.finish()

        tasks = split(self.n_rows, 4 * self.matrix.row_entries + 1, 8 * p, EXTENT_ROWS)
        stored = add_up(work, tasks, self.n_jobs, join_column_sums)
        if self.matrix.merge_duplicates():  # their parts say nothing of a value's size
            return self._column_sums(basis)
        others = self.only_y()._column_sums(basis.select(slice(p, None)))
        self._is_full = stored[5] >= (self.n_rows if self.weights is None else np.count_nonzero(self.weights))
        with np.errstate(all="ignore"):
            weight = others[0, 0] - stored[4]
            zeros = np.where(self._is_full, no_column_sums(1), [weight * zero, weight * zero**2, zero, zero])
            return np.hstack([others[:, :1], join_column_sums(stored[:4], zeros), others[:, 1:]])
