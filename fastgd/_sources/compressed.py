"""Read a CSR or CSC matrix a bounded block at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.rows import BLOCK_VALUES
from fastgd._sources.table import FLOAT64, Array

Stored = tuple[Array, Array, Array]  # where each row starts, the entries' columns, and their values


class Compressed:
    """Any other format, and CSC with unsorted indices, is first converted to CSR."""

    def __init__(self, matrix: Any) -> None:
        in_place = matrix.format == "csr" or (matrix.format == "csc" and matrix.has_sorted_indices)
        self._matrix = matrix if in_place else matrix.tocsr()
        self.is_csr = self._matrix.format == "csr"
        self.n_rows, self.n_columns = matrix.shape
        self.row_entries = int(self._matrix.indptr[-1]) / max(self.n_rows, 1)
        if not self.is_csr:
            kernel.check_columns(*self._structure(), self.n_rows)

    @property
    def is_canonical(self) -> bool:
        return self._matrix.has_canonical_format

    def steps(self, task: slice) -> Iterator[slice]:
        """Cut rows into blocks whose entries outweigh the cost of visiting each column."""
        step = int(max(BLOCK_VALUES, (8 if self.is_csr else 32) * self.n_columns) / (self.row_entries + 3)) + 1
        return (slice(start, min(start + step, task.stop)) for start in range(task.start, task.stop, step))

    def multiplied_steps(self, task: slice, shift: Floats | None = None) -> Iterator[slice]:
        """The same for `multiply`, which needs no cutting where it reads the values as they lie."""
        return iter([task]) if self._is_read_in_place(shift) else self.steps(task)

    def _is_read_in_place(self, shift: Floats | None) -> bool:
        return shift is None and self._matrix.dtype == FLOAT64 and self._matrix.data.flags.c_contiguous

    def _structure(self) -> tuple[Array, Array]:
        indices = np.ascontiguousarray(self._matrix.indices)
        return np.ascontiguousarray(self._matrix.indptr, indices.dtype), indices

    def by_rows(self, rows: slice) -> Stored:
        starts, indices = self._structure()
        if self.is_csr:
            starts = starts[rows.start : rows.stop + 1]
            places: Any = slice(starts[0], starts[-1])
            indices = indices[places]
        else:
            starts, indices, places = kernel.gather_rows(starts, indices, rows.start, rows.stop)
        return starts, indices, np.ascontiguousarray(self._matrix.data[places], FLOAT64)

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
        back: tuple[Floats | None, Floats] | None = None,
    ) -> None:
        """Add X[rows] @ slopes to the residuals, for each target. `shift` is first taken from the stored entries.

        `back` is (weights, gradients), and asks to add X[rows].T @ (weights * residuals) to the gradients too.
        """
        if self.is_csr or not self._is_read_in_place(shift):
            starts, indices, values = self.by_rows(rows)
            values = values if shift is None else values - shift[indices]
            multiply = functools.partial(kernel.multiply_csr, starts, indices, values)
        else:
            multiply = functools.partial(kernel.multiply_csc, *self._structure(), self._matrix.data, rows.start)
        for k in range(len(slopes)):
            multiply(slopes[k], residuals[k], *(() if back is None else (back[0], back[1][k])))
