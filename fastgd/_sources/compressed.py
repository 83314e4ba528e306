"""Read a CSR or CSC matrix a bounded block at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.rows import BLOCK_VALUES
from fastgd._sources.table import FLOAT64, Array

Stored = tuple[Array, Array, Array]  # where each line starts, the entries' indices along it, and their values


class Compressed:
    """Any other format, and CSC with unsorted indices, is first converted to CSR."""

    def __init__(self, matrix: Any) -> None:
        in_place = matrix.format == "csr" or (matrix.format == "csc" and matrix.has_sorted_indices)
        self._matrix = matrix if in_place else matrix.tocsr()
        self.is_csr = self._matrix.format == "csr"
        self.n_rows, self.n_columns = matrix.shape
        self.row_entries = int(self._matrix.indptr[-1]) / max(self.n_rows, 1)

    @property
    def is_canonical(self) -> bool:
        return self._matrix.has_canonical_format

    def steps(self, task: slice) -> Iterator[slice]:
        """Cut rows into blocks whose entries outweigh the cost of visiting each column."""
        return _cut(task, max(BLOCK_VALUES, 8 * self.n_columns) / (self.row_entries + 3))

    def multiplied_steps(self, task: slice) -> Iterator[slice]:
        """The same for `multiply`, which reads CSC by columns, and so takes all its rows at once."""
        return self.steps(task) if self.is_csr else iter([task])

    def _lines(self, lines: slice) -> Stored:
        starts = self._matrix.indptr[lines.start : lines.stop + 1]
        entries = slice(starts[0], starts[-1])
        indices = np.ascontiguousarray(self._matrix.indices[entries])
        values = np.ascontiguousarray(self._matrix.data[entries], FLOAT64)
        return np.ascontiguousarray(starts, indices.dtype), indices, values

    def by_rows(self, rows: slice) -> Stored:
        if self.is_csr:
            return self._lines(rows)
        indices = np.ascontiguousarray(self._matrix.indices)
        column_starts = np.ascontiguousarray(self._matrix.indptr, indices.dtype)
        starts, columns, places = kernel.gather_rows(column_starts, indices, rows.start, rows.stop)
        return starts, columns, self._matrix.data[places].astype(FLOAT64, copy=False)

    def dense(self, rows: slice) -> Floats:
        start, stop, step = rows.indices(self.n_rows)
        if step > 1:
            return np.vstack([self.dense(slice(row, row + 1)) for row in range(start, stop, step)])
        out = np.zeros((stop - start, self.n_columns))
        kernel.scatter(*self.by_rows(slice(start, stop)), out)
        return out

    def multiply(
        self,
        rows: slice,
        slopes: Floats,
        residuals: Floats,
        shift: Floats | None = None,
        back: tuple[Floats, Floats] | None = None,
    ) -> None:
        """Add X[rows] @ slopes to the residuals, for each target. `shift` is first taken from the stored entries.

        `back` is (weights, gradients), and asks to add X[rows].T @ (weights * residuals) to the gradients too.
        """
        if self.is_csr:
            starts, indices, values = self._lines(rows)
            values = values if shift is None else values - shift[indices]
            for k in range(len(slopes)):
                both = () if back is None else (back[0], back[1][k])
                kernel.add_sparse_dots(starts, indices, values, slopes[k], residuals[k], *both)
            return
        for k in range(len(slopes)):
            for columns, stored in self._column_blocks(shift):
                kernel.add_sparse_combination(*stored, slopes[k, columns], residuals[k])
            if back is not None:
                weighted = back[0] * residuals[k]
                for columns, stored in self._column_blocks(shift):
                    kernel.add_sparse_dots(*stored, weighted, back[1][k, columns])

    def _column_blocks(self, shift: Floats | None) -> Iterator[tuple[slice, Stored]]:
        width = BLOCK_VALUES * self.n_columns / (self.row_entries * self.n_rows + 1)
        for columns in _cut(slice(0, self.n_columns), width):
            starts, indices, values = self._lines(columns)
            if shift is not None:
                values = values - np.repeat(shift[columns], np.diff(starts))
            yield columns, (starts, indices, values)


def _cut(whole: slice, length: float) -> Iterator[slice]:
    step = int(length) + 1
    return (slice(start, min(start + step, whole.stop)) for start in range(whole.start, whole.stop, step))
