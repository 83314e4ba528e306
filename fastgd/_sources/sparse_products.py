"""The moments pass over a sparse matrix, in time that follows its stored entries."""

import math

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Pairs
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import dense_columns
from fastgd._sources.products import Products
from fastgd._sources.rows import Block
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array
from fastgd._sources.threads import MOST_ROWS, fold, share, split

DENSE_SHARE = 0.1  # of the entries; a fuller matrix is summed faster as dense blocks
EXACT_ROWS = 2**15  # in one running sum of 106 bits: more would add rounding, beyond the kernel's WIDE_NOISE
FLOAT_ROWS = 2**21  # in one task in float64, whose long sums the kernel begins anew
BAND = 256  # rows of the products that one task assembles: fewer would not repay a thread
WHOLE_TOTAL = 2**21  # of a block's whole entries; more would leave their products with y short of 106 bits


class _Sums:
    """The products over some rows. The full columns are the ones, y, and any with a shift."""

    half: Array  # the other columns' products with each other are half + half.T, in their places among [1, X, y]

    def __init__(self, p: int, size: int, full: int, exactly: bool) -> None:
        self.corner: Pairs = np.zeros((full, full), np.complex128)  # the lower triangle of the full columns' products
        self.edge: Pairs = np.zeros((p, full), np.complex128)  # each other column's products with those
        self.counted, self.is_exact = 0, True
        self._floats = None if exactly else kernel.EntryProducts(p, size)
        if exactly:
            self.half = np.zeros((size, size), np.complex128)

    def add_block(self, block: Block, stored: kernel.Entries, basis: Basis) -> None:
        """Add some rows, whose full columns are in the block and the basis."""
        growth = kernel.whole_total(stored.values) if self.is_exact and block[2] is None else math.inf
        self.is_exact = self._floats is None or growth <= WHOLE_TOTAL
        (rows, variables), width = block[0][0].shape, len(self.corner)

        def panel(height: int) -> kernel.Panel:
            return kernel.Panel(variables, width - 1 - variables, min(height, rows), basis, self.is_exact)

        if self.is_exact:
            corner = np.zeros_like(self.corner)
            kernel.add_exact_products(full := panel(kernel.EXACT_HEIGHT), block, 0, corner)
            kernel.accumulate(self.corner, corner)
        else:
            band = kernel.Band(full := panel(kernel.products_height(width, variables)), 0, width, None)
            band.add(block)
            kernel.accumulate(self.corner, band.finish())
        self.counted += full.counted
        if self._floats is None:
            kernel.add_exact_sparse_products(full, block, *stored, self.edge, self.half)
        else:
            norms = np.sqrt(corner.real.diagonal()) if self.is_exact else np.zeros(width)
            self._floats.add(panel(kernel.SPARSE_HEIGHT), block, *stored, self.edge, norms, growth)

    def finish(self) -> _Sums:
        if self._floats is not None:
            self.half, self._floats = self._floats.finish(), None
        return self

    def absorb(self, other: _Sums) -> None:
        kernel.accumulate(self.corner, other.corner)
        kernel.accumulate(self.edge, other.edge)
        if self.half.dtype == np.complex128:
            kernel.accumulate(self.half, other.half)
        else:
            with np.errstate(all="ignore"):  # the caller looks for what is not finite
                self.half += other.half
        self.counted, self.is_exact = self.counted + other.counted, self.is_exact and other.is_exact

    def assemble(self, full: Array, n_jobs: int | None) -> Pairs:
        """Return the products of [1, X, y], given the places of the full columns there."""
        p, half = len(self.edge), self.half
        sums = half if half.dtype == np.complex128 else np.empty(half.shape, np.complex128)
        tops, threads = range(0, len(sums), BAND), n_jobs if p > 2 * BAND else 1
        share(lambda top: kernel.add_transpose(half, sums, top, top + BAND), tops, threads)
        kernel.mirror(self.corner)
        sums[1 : 1 + p, full], sums[full, 1 : 1 + p] = self.edge, self.edge.T
        sums[full[:, None], full] = self.corner
        return sums


def suits_stored_products(rows: SparseRows, basis: Basis) -> bool:
    return basis.recipes is None and rows.matrix.row_entries < DENSE_SHARE * rows.X.n_columns


def stored_products(rows: SparseRows, basis: Basis, *, exactly: bool) -> Products:
    """Return the products: in 106 bits if asked, or if the entries are small whole numbers, as indicators are."""
    p, entries = rows.X.n_columns, rows.matrix.row_entries
    is_full = np.concatenate([[True], basis.shift[:p] != 0, [True] * rows.n_targets])
    (full,), is_shifted, full_basis = is_full.nonzero(), is_full[1 : 1 + p], basis.select(is_full[1:])
    is_as_stored = len(full) == 1 + rows.n_targets and not basis.exponent[:p].any()
    factor = None if is_as_stored else np.ldexp(np.where(is_shifted, 0.0, 1.0), -basis.exponent[:p])
    height = MOST_ROWS if is_as_stored and rows.needs_no_copy else min(rows.matrix.block_rows, MOST_ROWS)

    def work(task: slice) -> _Sums:
        sums, start = _Sums(p, len(is_full), len(full), exactly), task.start
        while start < task.stop:
            step = slice(start, min(start + (min(height, EXACT_ROWS) if sums.is_exact else height), task.stop))
            stored, start = rows.matrix.by_rows(step), step.stop
            block = rows.block_with([dense_columns(stored, is_shifted)], step)
            sums.add_block(block, stored if factor is None else kernel.scale_entries(*stored, factor), full_basis)
        return sums.finish()

    total: list[_Sums] = []
    row_cost = 12 + entries * (4 + (8 if exactly else 1) * entries)
    tasks = split(rows.n_rows, row_cost, p * p / 4, EXACT_ROWS if exactly else FLOAT_ROWS)
    fold(work, tasks, lambda _, sums: total[0].absorb(sums) if total else total.append(sums), rows.n_jobs)
    return Products(total[0].assemble(full, rows.n_jobs), total[0].counted, basis, total[0].is_exact)
