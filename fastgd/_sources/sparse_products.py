"""The moments pass over a sparse matrix, in time that follows its stored entries."""

from typing import NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Pairs, Wide
from fastgd._sources.basis import Basis
from fastgd._sources.products import Products
from fastgd._sources.sparse import SparseRows
from fastgd._sources.table import Array
from fastgd._sources.threads import fold, split

DENSE_SHARE = 0.1  # of the entries; a fuller matrix is summed faster as dense blocks
PRODUCT_ROWS = 2**15  # in one running sum: more would add rounding, beyond the kernel's WIDE_NOISE in 106 bits


class _Part(NamedTuple):
    corner: Pairs  # the lower triangle of the products of the full columns
    edge: Pairs  # each other column's products with those
    half: Array  # the others' products with each other are half + half.T
    counted: int
    is_whole: bool


def suits_stored_products(rows: SparseRows, basis: Basis) -> bool:
    return basis.recipes is None and rows.matrix.row_entries < DENSE_SHARE * rows.X.n_columns


def stored_products(rows: SparseRows, basis: Basis, *, exactly: bool) -> Products:
    """Return the products. Those of the full columns, which are the ones, y and any with a shift, are in 106 bits.

    So are the others if asked, or in effect if they hold small whole numbers, as indicators and counts do.
    """
    p, width = rows.X.n_columns, rows.width(basis)
    is_full = np.append(basis.shift[:p] != 0, np.ones(rows.n_targets, bool))
    full = np.append(0, 1 + np.flatnonzero(is_full))
    sums, corner, edge = Wide.zeros(width, width), Wide.zeros(len(full), len(full)), Wide.zeros(p, len(full))
    counted, is_whole = 0, rows.weights is None

    def absorb(_: slice, part: _Part) -> None:
        nonlocal counted, is_whole
        kernel.accumulate(corner.pairs, part.corner)
        kernel.accumulate(edge.pairs, part.edge)
        kernel.accumulate(sums.pairs[1 : 1 + p], part.half, 1)
        counted, is_whole = counted + part.counted, is_whole and part.is_whole

    entries = rows.matrix.row_entries
    tasks = split(rows.n_rows, 30 + entries * (20 + (6 if exactly else 1) * entries), width**2 / 2, PRODUCT_ROWS)
    fold(lambda task: _sum_task(rows, task, basis, is_full, exactly), tasks, absorb, rows.n_jobs)
    with np.errstate(all="ignore"):  # the caller looks for what is not finite
        pairs = np.ascontiguousarray((sums + sums.T).pairs)
    kernel.mirror(corner.pairs)
    pairs[1 : 1 + p, full], pairs[full, 1 : 1 + p] = edge.pairs, edge.pairs.T
    pairs[full[:, None], full] = corner.pairs
    return Products(pairs, counted, basis, exactly or is_whole)


def _sum_task(rows: SparseRows, task: slice, basis: Basis, is_full: Array, exactly: bool) -> _Part:
    assert rows.y is not None
    p, width = rows.X.n_columns, 1 + int(is_full.sum())
    shifted = width - 1 - rows.n_targets
    place = np.where(is_full[:p], np.cumsum(is_full[:p]) - 1, -1)
    factor = np.ldexp(~is_full[:p], -basis.exponent[:p], dtype=np.float64)
    panel = kernel.Panel(shifted, rows.n_targets, min(kernel.EXACT_HEIGHT, rows.n_rows), basis.select(is_full), True)
    corner, half = np.zeros((width, width), np.complex128), np.zeros((p, p), np.complex128 if exactly else np.float64)
    edge, is_whole = np.zeros((p, width), np.complex128), True
    for step in rows.matrix.steps(task):
        stored, dense = rows.matrix.by_rows(step), np.zeros((step.stop - step.start, shifted))
        if shifted:
            kernel.scatter(*stored, place, dense)
        block = [dense], rows.y.take(step), None if rows.weights is None else rows.weights[step]
        kernel.add_exact_products(panel, block, 0, corner)
        is_whole &= kernel.add_sparse_products(panel, block, *stored, factor, edge, half)
    return _Part(corner, edge, half, panel.counted // 2, is_whole)  # the panel has seen each row twice
