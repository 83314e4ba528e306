"""Read a CSR or CSC matrix a bounded block at a time."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.rows import BLOCK_VALUES
from fastgd._sources.table import FLOAT32, FLOAT64, Array

EDGES_KEPT = 24  # rows of a CSC matrix whose place in each column is remembered, since each pass cuts at the same rows

Stored = tuple[Array, Array, Array]  # where each row starts, the entries' columns, and their values


class Piece(NamedTuple):
    """Some rows, as the kernel's loops for their format take them, and those loops."""

    rows: slice
    arrays: tuple[Any, ...]
    multiply: Callable[..., None]
    add_extent: Callable[..., None]


class Compressed:
    """Any other format, and CSC with unsorted indices, is first converted to CSR."""

    def __init__(self, matrix: Any) -> None:
        self.n_rows, self.n_columns = matrix.shape
        self._open(matrix if matrix.format in ("csr", "csc") else matrix.tocsr())
        if not (self.is_csr or kernel.has_sorted_indices(self._starts, self._indices)):
            self._open(matrix.tocsr())
        self.row_entries = int(self._starts[-1]) / max(self.n_rows, 1)
        self._edges: dict[int, Array] = {}

    def _open(self, matrix: Any) -> None:
        """Check the indices once, for all the loops that will trust them."""
        self._matrix, self._values, self.is_csr = matrix, matrix.data, matrix.format == "csr"
        self._indices = np.ascontiguousarray(matrix.indices)
        self._starts = np.ascontiguousarray(matrix.indptr, self._indices.dtype)
        lines, length = matrix.shape if self.is_csr else matrix.shape[::-1]
        stored = self._indices[: len(self._values)]
        if len(self._starts) != lines + 1 or not kernel.has_valid_indices(self._starts, stored, length):
            raise ValueError("The sparse X has indices out of range; X.check_format() tells more. Rebuild the matrix.")

    @property
    def is_canonical(self) -> bool:
        return self._matrix.has_canonical_format

    def steps(self, task: slice) -> Iterable[slice]:
        """Cut rows into blocks whose entries outweigh the cost of visiting each column."""
        step = int(max(BLOCK_VALUES, (8 if self.is_csr else 32) * self.n_columns) / (self.row_entries + 3)) + 1
        return (slice(start, min(start + step, task.stop)) for start in range(task.start, task.stop, step))

    def pieces(self, task: slice, shift: Floats | None = None) -> Iterable[Piece]:
        """Return the rows in one piece if they can be read where they lie. `shift` is taken from the stored entries."""
        if shift is not None or self._values.dtype not in (FLOAT64, FLOAT32) or not self._values.flags.c_contiguous:
            return (self._converted(rows, shift) for rows in self.steps(task))
        if self.is_csr:
            return [Piece(task, self._stored(task), kernel.multiply_csr, kernel.add_csr_extent)]
        arrays = self._edge(task.start), self._edge(task.stop), self._indices, task.start, self._values
        return [Piece(task, arrays, kernel.multiply_csc, kernel.add_csc_extent)]

    def _converted(self, rows: slice, shift: Floats | None) -> Piece:
        starts, indices, values = self.by_rows(rows)
        arrays = starts, indices, values if shift is None else values - shift[indices]
        return Piece(rows, arrays, kernel.multiply_csr, kernel.add_csr_extent)

    def _edge(self, row: int) -> Array:
        """Return where each column of a CSC matrix reaches that row."""
        if row in (0, self.n_rows):
            return self._starts[1:] if row else self._starts[:-1]
        if (edge := self._edges.get(row)) is None:
            if len(self._edges) >= EDGES_KEPT:
                self._edges = {}
            edge = self._edges[row] = kernel.find_row(self._starts, self._indices, row)
        return edge

    def _stored(self, rows: slice) -> Stored:
        if self.is_csr:
            starts = self._starts[rows.start : rows.stop + 1]
            places = slice(starts[0], starts[-1])
            return starts, self._indices[places], self._values[places]
        bounds = self._edge(rows.start), self._edge(rows.stop)
        starts, indices, sources = kernel.gather_rows(*bounds, self._indices, rows.start, rows.stop)
        return starts, indices, self._values[sources]

    def by_rows(self, rows: slice) -> Stored:
        """Return the rows as CSR, in float64."""
        starts, indices, values = self._stored(rows)
        return starts, indices, np.ascontiguousarray(values, FLOAT64)

    def dense(self, rows: slice) -> Floats:
        start, stop, _ = rows.indices(self.n_rows)
        out = np.zeros((stop - start, self.n_columns))
        kernel.scatter(*self.by_rows(slice(start, stop)), np.arange(self.n_columns), out)
        return out
