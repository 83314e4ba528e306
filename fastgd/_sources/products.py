"""The moments pass: the weighted product of every pair of the columns [1, terms, y]."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs
from fastgd._sources.basis import Basis
from fastgd._sources.rows import Rows
from fastgd._sources.table import Array
from fastgd._sources.threads import fold, share, split

BAND = 528  # rows of the products that one task sums; each band reads X again, but bounds a thread's memory
EXACT_EFFORT = 5  # times that of float64
WORTH_HALVING, SHORTEST_HALVED = 40, 4e6  # cycles for each of a task's sums, and besides, from which it is halved

Task = tuple[int, int, slice]  # the band's first and last row, and the rows of X


class Products(NamedTuple):
    sums: Pairs
    n_rows: int  # that have weight
    basis: Basis
    is_exact: bool = False  # whether all were summed in 106 bits
    factor: Any = None  # the Cholesky factor of the sums, if one was made and still holds


@functools.lru_cache(maxsize=64)
def plain_basis(columns: int, less_the_first: bool = False, *, is_rough: bool = False) -> Basis:
    """Return one that neither shifts nor scales. It is kept, since the kernel reuses its buffers for the same basis."""
    return Basis.plain(columns)._replace(origin=int(less_the_first), is_rough=is_rough)


def float_products(rows: Rows, basis: Basis) -> Products:
    width, variables = rows.width(basis), rows.X.n_columns
    if rows.in_place and kernel.suits_one_call(rows.n_rows, width, basis.recipes is None):
        return Products(*kernel.sum_block(rows.whole(), rows.n_rows, rows.n_targets, basis, rows.n_jobs), basis)
    height = kernel.products_height(width, variables, basis.is_rough)
    monomials = kernel.repeated_monomials(variables, basis.recipes, rows.n_rows)

    def work(task: Task) -> tuple[Array, int]:
        first, last, chosen = task
        panel = kernel.Panel(variables, rows.n_targets, min(height, rows.n_rows), basis)
        band = kernel.Band(panel, first, last, monomials)
        for step in rows.reads(chosen, height):
            band.add(rows.block(step))
        return band.finish(), panel.counted

    sums, counted = _sum_bands(rows, work, 0, width, 1)
    if monomials:
        monomials.fill_triangle(sums)
    return Products(_mirrored(sums, rows.n_jobs), counted, basis)


def exact_products(rows: Rows, basis: Basis, mixtures: Floats | None = None) -> Products:
    """Sum in 106 bits: everything, or only the products of some combinations with the columns and with each other."""
    width, spare = rows.width(basis), 0 if mixtures is None else len(mixtures)
    height = min(kernel.EXACT_HEIGHT, rows.n_rows)

    def work(task: Task) -> tuple[Array, int]:
        first, last, chosen = task
        panel = kernel.Panel(rows.X.n_columns, rows.n_targets, height, basis, True, spare)
        band = np.zeros((last - first, last), np.complex128)
        for step in rows.reads(chosen, height):
            kernel.add_exact_products(panel, rows.block(step), first, band, mixtures)
        return band, panel.counted

    sums, counted = _sum_bands(rows, work, width if spare else 0, width + spare, EXACT_EFFORT)
    return Products(sums if spare else _mirrored(sums, rows.n_jobs), counted, basis, True)


def _sum_bands(
    rows: Rows, work: Callable[[Task], tuple[Array, int]], top: int, bottom: int, effort: float
) -> tuple[Pairs, int]:
    """Sum the rows from `top` to `bottom` of a lower triangle."""
    tasks: list[Task] = []
    for first in reversed(range(top, bottom, BAND)):
        last = min(first + BAND, bottom)
        cost, size = effort * kernel.products_cost(first, last), (last - first) * last
        parts = split(rows.n_rows, cost, size)
        if first == top:
            parts[-1:] = _tapered(parts[-1], (WORTH_HALVING * size + SHORTEST_HALVED) / cost)
        tasks += [(first, last, chosen) for chosen in parts]
    if len(tasks) == 1:
        band, counted = work(tasks[0])
        sums = band.astype(np.complex128, order="C", copy=False)
    else:
        sums, counted = np.zeros((bottom - top, bottom), np.complex128), 0

        def absorb(task: Task, result: tuple[Array, int]) -> None:
            nonlocal counted
            kernel.accumulate(sums[task[0] - top : task[1] - top], result[0])
            counted += result[1] if task[0] == top else 0

        fold(work, tasks, absorb, rows.n_jobs)
    return sums, counted


def _tapered(rows: slice, longest: float) -> list[slice]:
    """Halve the last task again and again, so that the threads finish together even if one runs slowly."""
    if rows.stop - rows.start <= longest:
        return [rows]
    middle = (rows.start + rows.stop) // 2
    return [slice(rows.start, middle), *_tapered(slice(middle, rows.stop), longest)]


def _mirrored(sums: Pairs, n_jobs: int | None) -> Pairs:
    share(lambda first: kernel.mirror(sums, first, first + BAND), range(0, len(sums), BAND)[::-1], n_jobs)
    return sums
