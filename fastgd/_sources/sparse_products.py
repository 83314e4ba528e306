"""The moments pass over a sparse matrix, in time that follows its stored entries."""

import math
from dataclasses import dataclass

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Pairs
from fastgd._sources.basis import Basis
from fastgd._sources.compressed import Stored, dense_columns
from fastgd._sources.products import Products
from fastgd._sources.rows import Block
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array
from fastgd._sources.threads import fold, split

DENSE_SHARE = 0.1  # of the entries; a fuller matrix is summed faster as dense blocks
PRODUCT_ROWS = 2**15  # in one running sum: more would add rounding, beyond the kernel's WIDE_NOISE in 106 bits
WHOLE_TOTAL = 2**21  # of a block's whole entries; more would leave their products with y short of 106 bits


@dataclass(slots=True)
class _Sums:
    """The products over some rows. The full columns are the ones, y, and any with a shift."""

    corner: Pairs  # the lower triangle of the products of the full columns
    edge: Pairs  # each other column's products with those
    half: Array  # the others' products with each other are half + half.T, in their places among [1, X, y]
    counted: int = 0
    is_exact: bool = True

    def add_block(self, block: Block, stored: Stored, basis: Basis) -> None:
        """Add some rows, whose full columns are in the block and the basis."""
        growth = kernel.whole_total(stored[2]) if self.is_exact and block[2] is None else math.inf
        exactly = self.half.dtype == np.complex128
        self.is_exact = exactly or growth <= WHOLE_TOTAL
        (rows, variables), width = block[0][0].shape, len(self.corner)

        def panel(height: int) -> kernel.Panel:
            return kernel.Panel(variables, width - 1 - variables, min(height, rows), basis, self.is_exact)

        if self.is_exact:
            kernel.add_exact_products(full := panel(kernel.EXACT_HEIGHT), block, 0, self.corner)
        else:
            band = kernel.Band(full := panel(kernel.products_height(width, variables)), 0, width, None)
            band.add(block)
            kernel.accumulate(self.corner, band.finish())
        self.counted += full.counted
        if exactly:
            kernel.add_exact_sparse_products(full, block, *stored, self.edge, self.half)
        else:
            norms = np.sqrt(self.corner.real.diagonal())
            kernel.add_sparse_products(panel(kernel.SPARSE_HEIGHT), block, *stored, self.edge, self.half, norms, growth)

    def absorb(self, other: "_Sums") -> None:
        kernel.accumulate(self.corner, other.corner)
        kernel.accumulate(self.edge, other.edge)
        if self.half.dtype == np.complex128:
            kernel.accumulate(self.half, other.half)
        else:
            with np.errstate(all="ignore"):  # the caller looks for what is not finite
                self.half += other.half
        self.counted, self.is_exact = self.counted + other.counted, self.is_exact and other.is_exact

    def assemble(self, full: Array) -> Pairs:
        """Return the products of [1, X, y], given the places of the full columns there."""
        p, sums = len(self.edge), self.half.astype(np.complex128, copy=False)
        kernel.add_transpose(sums)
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
    factor = None if is_as_stored else np.ldexp(~is_shifted, -basis.exponent[:p], dtype=np.float64)

    def work(task: slice) -> _Sums:
        half = np.zeros((len(is_full), len(is_full)), np.complex128 if exactly else np.float64)
        sums = _Sums(np.zeros((len(full), len(full)), np.complex128), np.zeros((p, len(full)), np.complex128), half)
        for step in rows.matrix.steps(task):
            stored = rows.matrix.by_rows(step)
            block = rows.block_with([dense_columns(stored, is_shifted)], step)
            sums.add_block(block, stored if factor is None else kernel.scale_entries(*stored, factor), full_basis)
        return sums

    total: list[_Sums] = []
    tasks = split(rows.n_rows, 12 + entries * (4 + (8 if exactly else 1) * entries), p * p / 4, PRODUCT_ROWS)
    fold(work, tasks, lambda _, sums: total[0].absorb(sums) if total else total.append(sums), rows.n_jobs)
    return Products(total[0].assemble(full), total[0].counted, basis, total[0].is_exact)
