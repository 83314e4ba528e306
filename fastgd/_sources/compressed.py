"""Read a CSR or CSC matrix a bounded block at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats
from fastgd._sources.rows import BLOCK_VALUES
from fastgd._sources.table import FLOAT64, Array

MOST_EDGES = 24  # remembered of a CSC matrix, since each thread's next block begins where its last one ended
PACKED_ENTRIES, PACKED_SHARE = 8, 0.8  # entries a column, and the share of columns in use, under which packing pays


class Compressed:
    """Any other format, and CSC with unsorted indices, is first converted to CSR."""

    def __init__(self, matrix: Any) -> None:
        self.n_rows, self.n_columns = matrix.shape
        self._open(matrix if matrix.format in ("csr", "csc") else matrix.tocsr())
        if not (self.is_csr or kernel.are_sorted_and_sound(self._starts, self._indices, self.n_rows)):
            kernel.check_indices(self._starts, self._indices, self.n_rows)
            self._open(matrix.tocsr())

    def _open(self, matrix: Any) -> None:
        self._matrix, self.is_csr = matrix, matrix.format == "csr"
        self._values = np.require(matrix.data, matrix.dtype.newbyteorder("="), ["C", "A"])
        self._indices = np.ascontiguousarray(matrix.indices[: len(self._values)])
        self._starts = starts = np.ascontiguousarray(matrix.indptr, self._indices.dtype)
        lines = self.n_rows if self.is_csr else self.n_columns
        kernel.require_sound(len(starts) == lines + 1 and 0 == starts[0] <= starts[-1] <= len(self._indices))
        self._indices = self._indices[: starts[-1]]
        self.row_entries = len(self._indices) / max(self.n_rows, 1)
        self._edges: dict[int, Array] = {}
        self._checked: set[tuple[int, int]] = set()  # ranges of CSR rows

    def hold_by_rows_if_small(self) -> None:
        """Convert a CSC matrix that is no more than a block. Many passes repay that, since short columns are slow."""
        if not self.is_csr and self.n_rows <= self.block_rows:
            self._open(self._matrix.tocsr())

    def packed(self) -> tuple[Array, Any] | None:
        """Return the columns that have entries and a matrix of those, if the others would be much of a pass's work."""
        if not self.is_csr or len(self._indices) > PACKED_ENTRIES * self.n_columns:
            return None
        self._row_starts(slice(0, self.n_rows))
        used = kernel.renumber(self._indices, self.n_columns, places := np.empty_like(self._indices))
        if not 0 < len(used) < PACKED_SHARE * self.n_columns:
            return None
        return used, self._rebuilt(self._values, places, len(used))

    def flipped(self) -> Any:
        """Return the transpose, which shares the entries."""
        return self._rebuilt(self._values, self._indices, self.n_columns).T

    def _rebuilt(self, values: Array, indices: Array, n_columns: int) -> Any:
        return type(self._matrix)((values[: len(indices)], indices, self._starts.copy()), (self.n_rows, n_columns))

    def select(self, rows: Array) -> Any:
        """Return a copy of some rows. The indices must have been checked."""
        return self._rebuilt(self._values, self._indices, self.n_columns)[rows]

    def merge_duplicates(self) -> bool:
        """Read a copy from now on, if any value is stored as several entries. The indices must have been checked."""
        if self._matrix.has_canonical_format or (
            self.is_csr and not kernel.has_duplicates(self._starts, self._indices, self.n_columns)
        ):
            return False
        merged = self._rebuilt(self._values.astype(FLOAT64), self._indices.copy(), self.n_columns)
        merged.sum_duplicates()
        self._open(merged)
        return True

    @property
    def block_rows(self) -> int:
        """Few enough to convert, but enough for their entries to outweigh the cost of visiting each column."""
        return int(max(BLOCK_VALUES, (8 if self.is_csr else 32) * self.n_columns) / (self.row_entries + 3)) + 1

    @property
    def in_place(self) -> bool:
        """Whether `by_rows` copies nothing."""
        return self.is_csr and self._values.dtype == FLOAT64

    def steps(self, task: slice) -> Iterable[slice]:
        step = self.block_rows
        return (slice(start, min(start + step, task.stop)) for start in range(task.start, task.stop, step))

    @property
    def arrays(self) -> tuple[bool, int, Array, Array, Array]:
        """The matrix as `kernel.StoredPass` takes it."""
        return self.is_csr, self.n_rows, self._starts, self._indices, self._values

    def add_extent(self, rows: slice, weights: Floats | None, extent: kernel.StoredExtent) -> None:
        values = kernel.Values(self._values)
        if self.is_csr:
            extent.add_csr(self._row_starts(rows), self._indices, values, weights)
        else:
            extent.add_csc(self._edge(rows.start), self._edge(rows.stop), self._indices, rows.start, values, weights)

    def _row_starts(self, rows: slice) -> Array:
        """Return where some CSR rows start. They are checked only now, by the thread whose cache will want them."""
        starts = self._starts[rows.start : rows.stop + 1]
        if (rows.start, rows.stop) not in self._checked:
            kernel.check_indices(starts, self._indices, self.n_columns)
            self._checked.add((rows.start, rows.stop))
        return starts

    def _edge(self, row: int) -> Array:
        """Return where each column of a CSC matrix reaches that row."""
        if row in (0, self.n_rows):
            return self._starts[1:] if row else self._starts[:-1]
        if (edge := self._edges.get(row)) is None:
            self._remember(row, edge := kernel.find_row(self._starts, self._indices, row))
        return edge

    def _remember(self, row: int, edge: Array) -> None:
        if len(self._edges) >= MOST_EDGES:
            self._edges = {}
        self._edges[row] = edge

    def by_rows(self, rows: slice) -> kernel.Entries:
        """Return the rows as CSR, in float64."""
        if self.is_csr:
            starts = self._row_starts(rows)
            places = slice(starts[0], starts[-1])
            return kernel.Entries(starts, self._indices[places], np.asarray(self._values[places], FLOAT64))
        columns = self._edge(rows.start), self._starts[1:], self._indices, kernel.Values(self._values)
        stored = kernel.gather_rows(*columns, rows.start, rows.stop, edge := np.empty_like(self._starts[1:]))
        self._remember(rows.stop, edge)
        return stored

    def dense(self, rows: slice) -> Floats:
        start, stop, step = rows.indices(self.n_rows)
        if step > 1:  # a sample, of a few rows
            return np.vstack([self.dense(slice(i, i + 1)) for i in range(start, stop, step)])
        return dense_columns(self.by_rows(slice(start, stop)), np.ones(self.n_columns, bool))


def dense_columns(stored: kernel.Entries, is_chosen: Array) -> Floats:
    (chosen,) = is_chosen.nonzero()
    out = np.zeros((len(stored.starts) - 1, len(chosen)))
    if len(chosen):
        place = np.full(len(is_chosen), -1)
        place[chosen] = np.arange(len(chosen))
        kernel.scatter(*stored, place, out)
    return out
