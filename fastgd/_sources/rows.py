"""Rows in memory, and the passes over them."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from fastgd._native import kernel
from fastgd._native.wide import Floats, Pairs
from fastgd._sources.basis import Basis, Extent, exponent_of
from fastgd._sources.table import FLOAT64, Array, Lazy, Table, name_column
from fastgd._sources.threads import fold, share, split

Block = tuple[list[Array], list[Array], Array | None]

BLOCK_VALUES = 2**18  # read in one call: bounds a converted block, and the wait for Ctrl-C
SAMPLE_ROWS = 32  # from which the basis is guessed; a poor guess costs a second pass
BAND = 528  # rows of the products that one task sums; each band reads X again, but bounds a thread's memory
SMALL_PANEL = 2560  # values, so that the panel stays in the first cache
SHORT_PANEL = 32  # rows; fewer would spend more on setting up than on them
LONG_ROW = 8  # values; shorter rows fill vectors better as columns
TALL_PANEL = 256  # rows, over which the cost of adding up a tile's lanes is spread


class Rows:
    """X, with y and weights if there are any. Every pass reads them where they lie, a block at a time."""

    __slots__ = ("X", "n_jobs", "n_rows", "n_targets", "weights", "y")

    def __init__(self, X: Table, y: Table | None, weights: Array | None, n_jobs: int | None) -> None:
        self.X, self.y, self.weights, self.n_jobs = X, y, weights, n_jobs
        self.n_rows = X.n_rows
        self.n_targets = 0 if y is None else y.n_columns

    def with_y(self, y: Table | None) -> Self:
        rows = copy.copy(self)
        rows.y, rows.n_targets = y, 0 if y is None else y.n_columns
        return rows

    def only_y(self) -> "Rows":
        return Rows(Table([np.empty((self.n_rows, 0))], self.n_rows, 0, [FLOAT64]), self.y, self.weights, self.n_jobs)

    def with_weightless_at(self, values: Floats) -> "Rows":
        """Return rows in which those of weight 0 hold the given [X, y], and so cannot overflow, whatever they held."""
        weights, p = self.weights, self.X.n_columns
        if weights is None or weights.all():
            return self

        def masked(table: Table, fill: Floats) -> Table:
            part = Lazy(lambda rows: np.where(weights[rows, None] > 0, table.dense(rows), fill))
            return Table([part], self.n_rows, table.n_columns, [FLOAT64])

        return Rows(masked(self.X, values[:p]), self.y and masked(self.y, values[p:]), weights, self.n_jobs)

    def block(self, rows: slice) -> Block:
        y, weights = self.y, self.weights
        return self.X.take(rows), [] if y is None else y.take(rows), None if weights is None else weights[rows]

    def whole(self) -> Block:
        """Return all the rows as one block, in less time than slicing takes."""
        X, y = self.X.parts, [] if self.y is None else self.y.parts
        return (X, y, self.weights) if kernel.reads_in_place(X + y) else self.block(slice(None))

    def steps(self, task: slice) -> Iterator[slice]:
        """Cut a task into blocks that are small enough to convert."""
        height = max(BLOCK_VALUES // self.width(None) // TALL_PANEL, 1) * TALL_PANEL
        for start in range(task.start, task.stop, height):
            yield slice(start, min(start + height, task.stop))

    def _reads(self, task: slice) -> Iterable[slice]:
        """Cut a task into the blocks that go to the kernel: one, if nothing is converted."""
        in_place = self.X.in_place and (self.y is None or self.y.in_place)
        return (task,) if in_place else self.steps(task)

    def width(self, basis: Basis | None) -> int:
        """Return the number of columns in [1, terms, y]."""
        higher = 0 if basis is None or basis.recipes is None else len(basis.recipes)
        return 1 + self.X.n_columns + higher + self.n_targets

    def sums_exactly(self, basis: Basis) -> bool:
        """Tell whether the 106-bit pass is the fastest on offer."""
        return False

    def guess_basis(self, recipes: Array | None = None) -> Basis:
        """Return a basis from a few rows spread through the data."""
        sample = self.block(slice(0, None, self.n_rows // (SAMPLE_ROWS + 1) + 1))
        return Basis(*kernel.survey(self.X.n_columns, self.n_targets, sample, SAMPLE_ROWS), recipes)

    def safe_basis(self, recipes: Array | None = None) -> Basis:
        """Return a basis from all the rows, for data that misled the guess."""
        self.require_finite()
        heaviest = 0 if self.weights is None else int(np.argmax(self.weights))
        row = self.block(slice(heaviest, heaviest + 1))
        shift, _, weight_exponent = kernel.survey(self.X.n_columns, self.n_targets, row, 1)
        least, most = self.column_sums(Basis.plain(len(shift)))[2:, 1:]
        reach = np.where(most > least, most / 2 - least / 2, abs(shift))
        return Basis(shift, exponent_of(reach), weight_exponent, recipes)

    def require_finite(self) -> None:
        """Raise for the first value that is not finite. Such values show in the sums, so this is called only then."""
        for rows in self.steps(slice(0, self.n_rows)):
            for label, table in (("X", self.X), ("y", self.y)):
                if table is not None and not np.isfinite(values := table.dense(rows)).all():
                    row, column = np.argwhere(~np.isfinite(values))[0]
                    raise not_finite(label, table, values[row, column], rows.start + row, column)
            self._require_weights(rows)

    def _require_weights(self, rows: slice) -> None:
        if self.weights is not None and not (valid := (self.weights[rows] >= 0) & (self.weights[rows] < np.inf)).all():
            row = rows.start + int(np.argmin(valid))
            weight = self.weights[row]
            what = "Negative values in data passed to `sample_weight`" if weight < 0 else "Input sample_weight contains"
            value = f": {weight}" if weight < 0 else " NaN" if np.isnan(weight) else " infinity"
            raise ValueError(f"{what}{value} at row {row}. Weights must be finite, and zero or more.")

    def products(self, basis: Basis) -> tuple[Pairs, int]:
        """Return the weighted products of [1, terms, y], summed in float64, and the number of rows that have weight."""
        width = self.width(basis)
        height = TALL_PANEL // 2 if SMALL_PANEL // TALL_PANEL < width < 48 else TALL_PANEL

        def work(first: int, last: int, rows: slice) -> tuple[Array, int]:
            panel = kernel.Panel(self.X.n_columns, self.n_targets, min(height, self.n_rows), basis)
            band = np.zeros((2, last - first, -(-last // 4) * 4))
            for step in self._reads(rows):
                kernel.add_products(panel, self.block(step), first, band)
            return (band.sum(axis=0) if panel.carried else band[0])[:, :last], panel.counted

        return self._sum_bands(work, 0, width, 1)

    def exact_products(self, basis: Basis, mixtures: Floats | None = None) -> tuple[Pairs, int]:
        """Return the same in 106 bits; or only the products of some combinations with the columns and each other."""
        width, spare = self.width(basis), 0 if mixtures is None else len(mixtures)
        height = min(kernel.EXACT_HEIGHT, self.n_rows)

        def work(first: int, last: int, rows: slice) -> tuple[Array, int]:
            panel = kernel.Panel(self.X.n_columns, self.n_targets, height, basis, True, spare)
            band = np.zeros((last - first, last), np.complex128)
            for step in self._reads(rows):
                kernel.add_exact_products(panel, self.block(step), first, band, mixtures)
            return band, panel.counted

        return self._sum_bands(work, width if spare else 0, width + spare, 5)

    def _sum_bands(
        self, work: Callable[[int, int, slice], tuple[Array, int]], top: int, bottom: int, effort: float
    ) -> tuple[Pairs, int]:
        """Sum the rows from `top` to `bottom` of a lower triangle. The whole of one comes back symmetric."""
        tasks = []
        for first in range(top, bottom, BAND):
            last = min(first + BAND, bottom)
            cost = effort * (last + (last - first) * (last + first) / 32)
            tasks += [(first, last, rows) for rows in split(self.n_rows, cost, (last - first) * last)]
        if len(tasks) == 1:
            band, counted = work(*tasks[0])
            sums = band.astype(np.complex128, copy=False)
        else:
            sums, counted = np.zeros((bottom - top, bottom), np.complex128), 0

            def absorb(task: tuple[int, int, slice], result: tuple[Array, int]) -> None:
                nonlocal counted
                kernel.accumulate(sums[task[0] - top : task[1] - top], result[0])
                counted += result[1] if task[0] == top else 0

            fold(lambda task: work(*task), tasks, absorb, self.n_jobs)
        if top == 0:
            kernel.mirror(sums)
        return sums, counted

    def _panel(self, basis: Basis | None) -> Any:
        width = self.width(basis)
        height = max(SMALL_PANEL // width, TALL_PANEL // 2 if self.X.by_columns else SHORT_PANEL)
        height = min(height, self.n_rows)
        return kernel.Panel(self.X.n_columns, self.n_targets, height, basis)

    def _line_panel(self, basis: Basis | None) -> Any:
        """Return a panel for the residual and gradient loops, which read float64 where it lies if they can."""
        X, contiguous = self.X, None if basis else self.X.contiguous
        if contiguous == "rows" and X.n_columns >= LONG_ROW:
            return kernel.Panel(0, self.n_targets, min(SMALL_PANEL // X.n_columns, self.n_rows))
        if contiguous == "columns":
            return kernel.Panel(0, self.n_targets, min(max(SMALL_PANEL // X.n_columns, TALL_PANEL), self.n_rows))
        return self._panel(basis)

    def _tasks(self, basis: Basis | None, repeats: int = 1) -> list[slice]:
        width = self.width(basis)
        return split(self.n_rows, width * (3 + repeats) / 4, width)

    def residuals(self, theta: Floats, basis: Basis | None = None, dtype: np.dtype = FLOAT64) -> Array:
        """Return X_b @ theta.T - y, or the predictions if there is no y. theta may begin with an intercept."""
        out = np.empty((self.n_rows, len(theta)), dtype)

        finite = []

        def work(task: slice) -> None:
            panel = self._line_panel(basis)
            for step in self._reads(task):
                finite.append(kernel.write_residuals(panel, self.block(step), theta, out[step]))

        share(work, self._tasks(basis, len(theta)), self.n_jobs)
        if not all(finite):
            self.require_finite()
        return out

    def gradient(self, theta: Floats, basis: Basis | None = None, *, loss_only: bool = False) -> tuple[Floats, Floats]:
        """Return sum(w * r ** 2) and X_b.T @ (w * r) for each target, where r is the residual."""
        targets, size = theta.shape
        slopes = self.width(basis) - 1 - self.n_targets

        def work(task: slice) -> Floats:
            panel, sums = self._line_panel(basis), np.zeros((targets, 1 if loss_only else slopes + 10))
            for step in self._reads(task):
                kernel.add_gradient(panel, self.block(step), theta, sums)
            return sums

        total = self.add_up(work, self._tasks(basis, targets))
        if not math.isfinite(total[0, 0]) or (targets > 1 and not np.isfinite(total[:, 0]).all()):
            self.require_finite()
        return total[:, 0], total[:, 2 + slopes - size : 2 + slopes]

    def add_up(
        self, work: Callable[[slice], Floats], tasks: list[slice], combine: Callable[..., Any] = np.add
    ) -> Floats:
        if len(tasks) == 1:
            return work(tasks[0])
        total: list[Floats] = []

        def absorb(_: slice, result: Floats) -> None:
            with np.errstate(all="ignore"):  # the caller looks for what is not finite
                total[:] = [combine(total[0], result) if total else result]

        fold(work, tasks, absorb, self.n_jobs)
        return total[0]

    def column_sums(self, basis: Basis) -> Floats:
        """Return the weighted sum, weighted sum of squares, minimum and maximum of each column of [1, terms, y]."""

        def work(task: slice) -> Floats:
            panel, sums = self._panel(basis), no_column_sums(self.width(basis))
            for step in self._reads(task):
                kernel.add_extent(panel, self.block(step), sums)
            return sums

        return self.add_up(work, self._tasks(basis), join_column_sums)

    def extent(self) -> Extent:
        for find_basis in (self.guess_basis, self.safe_basis):
            basis = find_basis()
            sums = self.column_sums(basis)
            weight, (total, squares, least, most) = sums[0, 0], sums[:, 1:]
            if weight == 0 and find_basis == self.safe_basis:
                raise no_weight()
            with np.errstate(all="ignore"):
                mean, squares = total / weight, squares / weight
                variance = squares - mean**2
                if ((squares < 1e100) & ((variance > 1e-3 * squares + 1e-100) | (least == most))).all():
                    break
        std = np.sqrt(np.maximum(variance, 0)) * (most > least)
        offset, std, span = np.ldexp([mean, std, most - least], basis.exponent)
        return Extent(np.ldexp(weight, 2 * basis.weight_exponent), basis.shift, offset, std, span)


def no_column_sums(width: int) -> Floats:
    return np.repeat([[0], [0], [np.inf], [-np.inf]], width, axis=1)


def join_column_sums(a: Floats, b: Floats) -> Floats:
    joined = a + b
    joined[2], joined[3] = np.minimum(a[2], b[2]), np.maximum(a[3], b[3])
    return joined


def no_weight() -> ValueError:
    return ValueError("Sample weights must contain at least one non-zero number: every row has weight zero.")


def not_finite(label: str, table: Table, value: float, row: int, column: int) -> ValueError:
    what = "NaN (a missing value)" if np.isnan(value) else "infinity"
    named = table.names is not None and table.names[column] not in (None, "")
    where = f"row {row}" if table.is_vector and not named else f"row {row}, {name_column(table.names, column)}"
    return ValueError(f"Input {label} contains {what} at {where}. Drop that row, or fill the value in.")
